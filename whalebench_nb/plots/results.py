"""Figures of metrics: of models by block, over thresholds, and over the share of Noise."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from ..audio.library import site_year_of
from ..audio.recording import is_simulated
from ..benchmark.fold import Fold, columns_of, name_data
from ..benchmark.results import Run
from ..errors import InputError, warn
from ..events.metrics import MACRO, MICRO, best_of
from ..metrics import ALWAYS_NOISE_F, tcr_at_nmr
from ..published import benchmark_results, corrected_results
from .style import (
    GREY,
    LEGEND_ROW,
    PALETTE,
    WIDTH,
    WINDOW_COLOURS,
    block_label,
    class_label,
    figure,
    in_paper_order,
    model_colours,
    model_label,
    source_of,
)

_PANELS = {
    "tcr": "A  TCR: calls found ↑",
    "nmr": "B  NMR: false alarms ↓",
    "cmr": "C  CMR: calls confused ↓",
    "f": "D  F: fitness ↑",
}
_AVERAGES = {MICRO: ("All calls pooled (micro)", "--"), MACRO: ("Mean of classes (macro)", ":")}
_MARKERS = "os^vP"
_NMRS = np.geomspace(0.002, 1, 28)  # the points of a trade-off curve
_BOX_STYLE = {
    "widths": 0.56,
    "showfliers": False,
    "patch_artist": True,
    "boxprops": {"facecolor": "0.93", "edgecolor": "0.6"},
    **{f"{part}props": {"color": "0.6"} for part in ("whisker", "cap")},
    "medianprops": {"color": GREY},
}
_PUBLISHED_STYLE: dict[str, Any] = {"c": "black", "marker": "D", "mfc": "white", "ms": 5, "lw": 1.2}
_IMBALANCE_PANELS = {
    "accuracy": "A  Accuracy",
    "precision": "B  Precision",
    "call_recall": "C  Recall of the calls",
}


def metrics(run: Sequence[Fold] | pd.DataFrame, *, published: bool = False) -> Figure:
    """Draw each model's TCR, NMR, CMR and F on the held-out blocks, as box plots.

    This is the paper's Figure 4.

    Parameters
    ----------
    run : Run, sequence of Fold or DataFrame
        The folds, or rows as in `results.csv`, which may be pooled from several machines.
    published : bool
        Also draw the mean and the standard deviation that Schall et al. (2024) give for each of
        their three networks. F is drawn twice: as printed, and recomputed from the other three
        means. They are drawn only beside a run on the real Antarctic library.

    Returns
    -------
    Figure
        A panel for each metric, with a dot for each held-out block.

    Examples
    --------
    >>> import whalebench_nb as wb
    >>> wb.plots.metrics(wb.load_run("runs/library"), published=True)  # doctest: +SKIP
    """
    if isinstance(run, pd.DataFrame):
        results, source = _read_rows(run)
    else:
        results, source = Run(Path(), run).results, source_of(*run)
    blocks = sorted(results["block"].unique())
    if published and (is_simulated(blocks) or not all(map(site_year_of, blocks))):
        warn("The published results are left out, as this run is not on the Antarctic library.")
        published = False
    paper = corrected_results() if published else pd.DataFrame()
    models = in_paper_order([*results["model"], *paper.columns])
    styles = {
        block: {"color": PALETTE[i % 7], "marker": _MARKERS[i // 7 % len(_MARKERS)], "ls": ""}
        for i, block in enumerate(blocks)
    }
    # A block keeps its place across a box, so that it can be followed from panel to panel.
    offsets = dict(zip(blocks, np.linspace(-0.26, 0.26, len(blocks) + 2)[1:-1], strict=True))
    ticks = [model_label(name, 8) for name in models]
    size = (max(5.9, 1.4 + 1.3 * len(models)), 6.2 + 0.105 * len(blocks))
    options = {"height_ratios": [2.6, 2.6, 0.45 + 0.105 * len(blocks)]}
    with figure(3, 2, size=size, source=source, **options) as (fig, axes):
        for ax, (name, title) in zip(axes[:2].flat, _PANELS.items(), strict=True):
            by_model = [results.loc[results["model"] == model, name].dropna() for model in models]
            ax.boxplot(by_model, positions=range(len(models)), **_BOX_STYLE)
            ax.set_xticks(range(len(models)), ticks)
            for model, block, value in results[["model", "block", name]].to_numpy():
                x = models.index(model) + offsets[block]
                ax.plot(x, value, mec="white", mew=0.4, ms=5.5, clip_on=False, **styles[block])
            for model, column in paper.items():
                mean, spread = column[name.upper()]
                ax.errorbar(models.index(model) + 0.43, mean, spread, capsize=2, **_PUBLISHED_STYLE)
            ax.set_xlim(-0.45, len(models) - (0.4 if published else 0.55))
            ax.set_title(title, loc="left", fontsize=11, pad=8)
        axes[0, 0].set_ylim(0, 1)
        for ax in (axes[0, 1], axes[1, 0]):
            ax.set_ylim(0, max(0.05, ax.get_ylim()[1]))
        label = "Always answering Noise"
        baseline = axes[1, 1].axhline(ALWAYS_NOISE_F, color=GREY, ls="--", lw=1, label=label)
        handles = [
            Line2D([], [], label=block_label(block), **style) for block, style in styles.items()
        ]
        handles.append(baseline)
        if published:
            printed = benchmark_results().loc["F", "mean"]
            places = [models.index(model) + 0.43 for model in printed.index]
            label = "Published mean ± SD,\nwith F recomputed"
            handles.append(Line2D([], [], label=label, **_PUBLISHED_STYLE))
            handles += axes[1, 1].plot(places, printed, "kx", label="F as printed")
        axes[1, 1].set_ylim(top=1)
        for ax in axes[2]:
            ax.remove()
        legend_ax = fig.add_subplot(axes[0, 0].get_gridspec()[2, :])
        legend_ax.set_axis_off()
        legend_ax.legend(handles=handles, loc="center", ncols=2, frameon=False, labelspacing=0.3)
    return fig


def _read_rows(rows: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Check rows of `results.csv`, perhaps of several runs, and return them with a footnote."""
    needed = ("model", "block", "seed", "profile", *_PANELS)
    if missing := [name for name in needed if name not in rows]:
        raise InputError(f"The rows lack the columns {', '.join(missing)} of results.csv.")
    if rows.empty or not all(pd.api.types.is_numeric_dtype(rows[name]) for name in _PANELS):
        raise InputError("Figure 4 needs at least one row, with a number for each metric.")
    rows = rows.astype(dict.fromkeys(("model", "block", "profile", "seed"), str))
    data = name_data("pooled rows", simulated=is_simulated(rows["block"]))
    profiles, seeds = (", ".join(rows[name].unique()) for name in ("profile", "seed"))
    return rows, f"Data: {data}; profile {profiles}, seed {seeds}"


def tradeoff(folds: Sequence[Fold]) -> Figure:
    """Draw each model's TCR against its NMR as the threshold changes.

    Parameters
    ----------
    folds : Run or sequence of Fold
        The folds of one or more models.

    Returns
    -------
    Figure
        A curve for each model, which is the mean over its held-out blocks. A dot marks the result
        at the thresholds that the model chose, and a dotted line marks an NMR of 1%.
    """
    colours = model_colours(in_paper_order(fold.model_name for fold in folds))
    with figure(1, 1, size=(WIDTH, 4.4), source=source_of(*folds)) as (fig, ax):
        for name, colour in colours.items():
            model_folds = [fold for fold in folds if fold.model_name == name]
            curves = pd.DataFrame([_tcr_curve(fold) for fold in model_folds])
            ax.plot(_NMRS, curves.mean(), c=colour, label=model_label(name))
            by_block = pd.DataFrame([fold.metrics for fold in model_folds])
            ax.plot(*by_block[["nmr", "tcr"]].mean(), "o", c=colour, mec="white", ms=8)
        ax.axvline(0.01, c=GREY, ls=":", lw=1)
        ax.set(xscale="log", xlabel="NMR: false alarms", ylabel="TCR: calls found", ylim=(0, 1))
        ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
        fig.legend(loc="outside upper left", ncols=3, frameon=False)
    return fig


def _tcr_curve(fold: Fold) -> list[float]:
    y_true, y_score = columns_of(fold.scores, "truth"), columns_of(fold.scores, "score")
    return [tcr_at_nmr(y_true, y_score, nmr=nmr) for nmr in _NMRS]


def sweep(table: pd.DataFrame) -> Figure:
    """Draw precision, recall and F-beta over the thresholds of a sweep.

    Parameters
    ----------
    table : DataFrame
        From `Scan.sweep`.

    Returns
    -------
    Figure
        A panel for each metric, and a line for each class. A dot marks its best threshold.
    """
    titles = {"precision": "Precision", "recall": "Recall"}
    titles["f_beta"] = f"F{table.attrs['beta']:g}" if "beta" in table.attrs else "F-beta"
    classes = [name for name in table["label"].unique() if name not in (MICRO, MACRO)]
    styles: dict[str, dict[str, Any]] = {
        name: {"c": PALETTE[number % 7], "label": class_label(name, 28)}
        for number, name in enumerate(classes)
    }
    if len(classes) > 1:
        for name, (label, line_style) in _AVERAGES.items():
            styles[name] = {"c": GREY, "ls": line_style, "label": label}
    best, source = best_of(table), table.attrs.get("source", "")
    size = (WIDTH, 5.4 + LEGEND_ROW * len(classes))
    with figure(3, 1, size=size, source=source, sharey=True, sharex=True) as (fig, axes):
        for ax, (measure, title) in zip(axes, titles.items(), strict=True):
            for name, style in styles.items():
                rows = table[table["label"] == name]
                ax.plot(rows["threshold"], rows[measure], **style)
                if name in best.index:
                    ax.plot(*best.loc[name, ["threshold", measure]], "o", c=style["c"], ms=5)
            ax.set(ylabel=title, ylim=(0, 1.04))
        axes[-1].set(xlabel="Threshold")
        handles, labels = axes[0].get_legend_handles_labels()
        fig.legend(
            handles, labels, loc="outside upper left", ncols=2, frameon=False, columnspacing=1
        )
    return fig


def window_shares(counts: pd.DataFrame) -> Figure:
    """Draw the shares of call, partial and Noise windows in each block.

    Parameters
    ----------
    counts : DataFrame
        The result of `window_counts`.

    Returns
    -------
    Figure
        A stacked bar for each block, in the order of the share of call windows.

    Examples
    --------
    >>> import whalebench_nb as wb
    >>> wb.plots.window_shares(wb.window_counts())  # doctest: +SKIP
    """
    kinds = counts[list(WINDOW_COLOURS)]
    shares = kinds.div(kinds.sum(axis=1), axis=0).sort_values("call")
    size = (WIDTH, 1.5 + 0.26 * len(shares))
    with figure(1, 1, size=size, source=_source_of(counts)) as (fig, ax):
        rows, lefts = range(len(shares)), shares.cumsum(axis=1) - shares
        for kind, colour in WINDOW_COLOURS.items():
            ax.barh(rows, shares[kind], left=lefts[kind], color=colour, label=kind)
        ax.set_yticks(rows, [block_label(name) for name in shares.index])
        ax.set(xlabel="Share of the block's windows", xlim=(0, 1))
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        fig.legend(loc="outside upper center", ncols=3, frameon=False)
    return fig


def imbalance(study: pd.DataFrame) -> Figure:
    """Draw accuracy, precision and recall against the share of Noise in the test set.

    This is the paper's Figure 1, with precision in place of the false classification rate.

    Parameters
    ----------
    study : DataFrame
        The result of `imbalance_study`, or your own table with its columns `seed`, `train_noise`,
        `test_noise`, `accuracy`, `precision`, `call_recall`, `data`, `simulated` and `profile`.

    Returns
    -------
    Figure
        A panel for each metric, with a line for each share of Noise in training. A line is the mean
        over the seeds, and its band goes from the lowest to the highest of them.

    Examples
    --------
    >>> import whalebench_nb as wb
    >>> wb.plots.imbalance(wb.imbalance_study(seeds=[0]))  # doctest: +SKIP
    """
    seeds = study["seed"].unique()
    seeds_text = f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"
    source = f"{_source_of(study)}; profile {study['profile'].iloc[0]}, {seeds_text}"
    model = model_label(study["model"].iloc[0] if "model" in study else "cnn", 24)
    with figure(2, 2, size=(WIDTH, 5.4), source=source) as (fig, axes):
        for ax, (name, title) in zip(axes.flat, _IMBALANCE_PANELS.items(), strict=False):
            lines = zip(study.groupby("train_noise"), PALETTE, "osD^v", strict=False)
            for (share, rows), colour, marker in lines:
                label = f"{model} trained\nwith {share:.0%} Noise"
                style = {"color": colour, "marker": marker, "ms": 5, "label": label}
                sns.lineplot(
                    rows, x="test_noise", y=name, errorbar=("pi", 100), legend=False, ax=ax, **style
                )
            ax.set(xlabel="Noise in the test set", xlim=(0, 1.03), xticks=[0.1, 0.5, 0.9])
            ax.set(ylabel="", ylim=(0, 1.02))
            ax.set_title(title, loc="left", fontsize=11)
            ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        shares = sorted(study["test_noise"].unique())
        axes[0, 0].plot(shares, shares, "--", color=GREY, lw=1, label="Always answering\nNoise")
        band = Patch(color=GREY, alpha=0.2, lw=0, label=f"Lowest to highest\nof {len(seeds)} seeds")
        handles = [*axes[0, 0].lines, *[band] * (len(seeds) > 1)]
        axes[1, 1].set_axis_off()
        axes[1, 1].legend(handles=handles, loc="center", frameon=False, labelspacing=0.9)
    return fig


def _source_of(table: pd.DataFrame) -> str:
    return f"Data: {name_data(table['data'].iloc[0], simulated=table['simulated'].iloc[0])}"
