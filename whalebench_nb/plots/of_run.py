"""Figures of a whole run."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..benchmark import Run
from ..benchmark.description import name_data
from ..errors import InputError
from ..metrics.windows import ALWAYS_NOISE_F
from ..recordings.recording import is_simulated
from .style import GREY, PALETTE, figure, literal, source_of

_PANELS = {
    "tcr": "A  TCR: calls found ↑",
    "nmr": "B  NMR: false alarms ↓",
    "cmr": "C  CMR: calls mixed up ↓",
    "f": "D  F: fitness ↑",
}
_MARKERS = "osD^v"
_BOXES = {
    "widths": 0.6,
    "showfliers": False,
    "patch_artist": True,
    "boxprops": {"facecolor": "0.93", "edgecolor": GREY},
    **{f"{part}props": {"color": GREY} for part in ("median", "whisker", "cap")},
}


def metrics(run: Run | pd.DataFrame) -> Figure:
    """Draw the paper's Figure 4: the four metrics, with a box a model and a dot a block.

    `run` is a run, or rows as in `results.csv`, which may be pooled from several machines.
    """
    budgets: dict[str, int] = {}
    if isinstance(run, pd.DataFrame):
        source = _source_of_rows(run)
        results = run.astype({"model": str, "block": str})
    else:
        results, source, budgets = run.results, source_of(run[0]), run.budgets
    models, blocks = list(results["model"].unique()), sorted(results["block"].unique())
    styles = {
        block: {"color": PALETTE[i % 7], "marker": _MARKERS[i // 7 % len(_MARKERS)], "ls": ""}
        for i, block in enumerate(blocks)
    }
    # A block keeps its place across a box, so that it can be followed from panel to panel.
    offsets = dict(zip(blocks, np.linspace(-0.25, 0.25, len(blocks) + 2)[1:-1], strict=True))
    ticks = [f"{one}\n{budgets[one]:,}\npasses" if one in budgets else one for one in models]
    size = (max(9, 3 + 2 * len(models)), 6.6)
    with figure(2, 2, size=size, source=source) as (fig, axes):
        for ax, (name, title) in zip(axes.flat, _PANELS.items(), strict=True):
            by_model = [results.loc[results["model"] == one, name].dropna() for one in models]
            ax.boxplot(by_model, positions=range(len(models)), **_BOXES)
            ax.set_xticks(range(len(models)), ticks, fontsize=9)
            for model, block, value in results[["model", "block", name]].to_numpy():
                x = models.index(model) + offsets[block]
                ax.plot(x, value, mec="white", mew=0.5, ms=7, clip_on=False, **styles[block])
            ax.set(ylabel=name.upper(), xlim=(-0.6, len(models) - 0.4))
            ax.set_title(title, loc="left", pad=9)
        axes[0, 0].set_ylim(0, 1)
        for ax in (axes[0, 1], axes[1, 0]):
            ax.set_ylim(0, max(0.05, ax.get_ylim()[1]))
        baseline = axes[1, 1].axhline(
            ALWAYS_NOISE_F, color=GREY, ls="--", lw=1, label="always Noise"
        )
        axes[1, 1].set_ylim(min(ALWAYS_NOISE_F, results["f"].fillna(1).min()) - 0.03, 1)
        handles = [Line2D([], [], label=literal(block), **style) for block, style in styles.items()]
        fig.legend(
            handles=[*handles, baseline], loc="outside right center", title="Held out",
            frameon=False, fontsize=9,
        )  # fmt: skip
    return fig


def _source_of_rows(rows: pd.DataFrame) -> str:
    needed = ("model", "block", "seed", "profile", *_PANELS)
    if missing := [name for name in needed if name not in rows]:
        raise InputError(f"The rows lack the columns {', '.join(missing)} of results.csv.")
    if rows.empty or not all(pd.api.types.is_numeric_dtype(rows[name]) for name in _PANELS):
        raise InputError("Figure 4 takes at least one row, with a number for each metric.")
    data = name_data("pooled rows", simulated=is_simulated(map(str, rows["block"])))
    profiles, seeds = (", ".join(map(str, rows[one].unique())) for one in ("profile", "seed"))
    return f"Data: {data}; profile {profiles}, seed {seeds}"
