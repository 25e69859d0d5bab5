"""Figures of a whole run."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..benchmark import Run
from ..metrics import fitness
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


def metrics(run: Run) -> Figure:
    """Draw the paper's Figure 4: the four metrics, with a box a model and a dot a block."""
    results = run.results
    models, blocks = list(results["model"].unique()), sorted(results["block"].unique())
    styles = {
        block: {"color": PALETTE[i % 7], "marker": _MARKERS[i // 7 % len(_MARKERS)], "ls": ""}
        for i, block in enumerate(blocks)
    }
    # A block keeps its place across a box, so that it can be followed from panel to panel.
    offsets = dict(zip(blocks, np.linspace(-0.25, 0.25, len(blocks) + 2)[1:-1], strict=True))
    with figure(2, 2, size=(8.5, 6.2), source=source_of(run[0])) as (fig, axes):
        for ax, (name, title) in zip(axes.flat, _PANELS.items(), strict=True):
            by_model = [results.loc[results["model"] == one, name].dropna() for one in models]
            ax.boxplot(by_model, positions=range(len(models)), **_BOXES)
            ax.set_xticks(range(len(models)), models)
            for model, block, value in results[["model", "block", name]].to_numpy():
                x = models.index(model) + offsets[block]
                ax.plot(x, value, mec="white", mew=0.5, ms=7, clip_on=False, **styles[block])
            ax.set(ylabel=name.upper(), xlim=(-0.6, len(models) - 0.4))
            ax.set_title(title, loc="left")
        axes[0, 0].set_ylim(0, 1)
        for ax in (axes[0, 1], axes[1, 0]):
            ax.set_ylim(0, max(0.05, ax.get_ylim()[1]))
        always_noise = fitness(tcr=0, nmr=0, cmr=0)
        baseline = axes[1, 1].axhline(always_noise, color=GREY, ls="--", lw=1, label="always Noise")
        axes[1, 1].set_ylim(min(always_noise, results["f"].fillna(1).min()) - 0.03, 1)
        handles = [Line2D([], [], label=literal(block), **style) for block, style in styles.items()]
        fig.legend(
            handles=[*handles, baseline], loc="outside right center", title="Held out",
            frameon=False, fontsize=9,
        )  # fmt: skip
    return fig
