"""Figures of folds: learning curves, confusion, the worst mistakes, and predictions over time."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..audio.timescale import to_true
from ..benchmark.fold import Fold, columns_of
from ..datasets.folders import Dataset
from ..datasets.plan import Data, open_data
from ..errors import InputError, require_choice
from ..labels import NOISE
from ..windows import WINDOW_S
from .spectrograms import draw_annotations, draw_spectrogram
from .style import (
    GREY,
    PALETTE,
    WIDTH,
    block_label,
    class_label,
    date_axis,
    figure,
    in_paper_order,
    literal,
    model_colours,
    model_label,
    name_held_out,
    source_of,
)

_N_MISTAKES = 3  # of each kind
_SEVERAL_CLASSES = (
    "\n\nA window can have two annotated or two predicted\n"
    "classes, so a row need not add up to 100%."
)
_DAY_S = 86_400
_ANNOTATED_COLOUR = "0.78"
_ROW_TITLE: dict[str, Any] = {"fontsize": 10.5, "weight": "bold", "pad": 5}
_N_BINS = 12  # for each block, in the overview
_MIN_SEASON_S = 90 * _DAY_S  # shorter blocks are not drawn by month


def learning_curves(fold: Fold) -> Figure:
    """Draw the loss and the accuracy after each epoch, for training and for validation.

    Parameters
    ----------
    fold : Fold
        The result of `run_fold`, or a fold of a run.

    Returns
    -------
    Figure
        Two panels. If the model records no loss or no accuracy, that panel says so.

    Examples
    --------
    >>> import whalebench_nb as wb
    >>> fold = wb.run_fold(None, "sim-casey2014")  # doctest: +SKIP
    >>> wb.plots.learning_curves(fold)  # doctest: +SKIP
    """
    history = fold.history
    with figure(1, 2, size=(WIDTH, 3), source=source_of(fold)) as (fig, axes):
        fig.suptitle(f"{model_label(fold.model_name)} trained without {name_held_out(fold)}")
        epochs = history.get("epoch", np.arange(1, len(history) + 1))
        for ax, name in zip(axes, ("loss", "accuracy"), strict=True):
            ax.set(xlabel="Epoch", ylabel=name.capitalize())
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
            curves = {"training": name, "validation": f"val_{name}"}
            for colour, (label, column) in zip(PALETTE, curves.items(), strict=False):
                if column in history:
                    has_value = history[column].notna()  # not every epoch is validated
                    values = history.loc[has_value, column]
                    ax.plot(epochs[has_value], values, "o-", color=colour, label=label, ms=3)
            if ax.lines:
                ax.legend(frameon=False)
            else:
                ax.text(0.5, 0.5, f"The model records no {name}.", ha="center", color=GREY)
                ax.set_axis_off()
    return fig


def confusion(fold: Fold) -> Figure:
    """Draw the confusion matrix of a fold on its held-out block.

    Parameters
    ----------
    fold : Fold
        The result of `run_fold`, or a fold of a run.

    Returns
    -------
    Figure
        A row for each annotated class, and a column for each predicted class. A cell gives a number
        of windows, and its share of the windows that are annotated with the row's class. A window
        can have several classes, so a row need not add up to 100%.
    """
    counts, totals = fold.confusion, fold.record["checks"]["windows"]
    names = [class_label(name, 12) for name in counts.index]
    shares = counts.div([totals[name] or np.nan for name in counts.index], axis=0).to_numpy()
    size = (max(WIDTH, 1.5 + 1.05 * len(names)), 2.5 + 0.7 * len(names))
    with figure(1, 1, size=size, source=source_of(fold)) as (fig, ax):
        ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (row, column), share in np.ndenumerate(shares):
            text = "absent" if np.isnan(share) else f"{share:.1%}\n{counts.iat[row, column]:,}"
            colour = "white" if share > 0.55 else GREY if np.isnan(share) else "black"
            ax.text(column, row, text, ha="center", va="center", color=colour)
        ax.set_xticks(range(len(names)), names)
        ax.set_yticks(range(len(names)), names)
        adds_up = (counts.sum(axis=1) == [totals[name] for name in counts.index]).all()
        ax.set(xlabel="Predicted" + _SEVERAL_CLASSES * (not adds_up), ylabel="Annotated")
        ax.set_title(f"{model_label(fold.model_name)} on {name_held_out(fold)}")
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
    return fig


def mistakes(fold: Fold, data: Data = None) -> Figure:
    """Draw spectrograms of a fold's worst false alarms and worst misses.

    Parameters
    ----------
    fold : Fold
        The result of `run_fold`, or a fold of a run.
    data : path or Dataset, optional
        The data that the fold was tested on. It is needed because a fold stores no audio. None
        means the simulated site-years.

    Returns
    -------
    Figure
        On the left, the three false alarms with the highest scores. On the right, the three misses
        with the lowest scores. Each annotated call has a box.

    Examples
    --------
    >>> import whalebench_nb as wb
    >>> fold = wb.run_fold("recordings", "east")  # doctest: +SKIP
    >>> wb.plots.mistakes(fold, "recordings")  # doctest: +SKIP
    """
    if data is None and not fold.simulated:
        raise InputError(
            f"Pass the folder {fold.record['data']['name']!r}, which holds the audio, as `data`."
        )
    reading = {} if isinstance(data, Dataset) else dict(fold.record["data"].get("reading", {}))
    # The record has only the name of the table of reviewed spans, so it cannot be read again.
    reviewed_table = reading.pop("reviewed", None)
    dataset = open_data(data, **reading)
    recordings = {recording.file: recording for recording in dataset.recordings}
    if dataset.fingerprint != fold.fingerprint and not reviewed_table:
        raise InputError(
            f"{dataset.path}: is not the data {fold.record['data']['name']!r} that this fold was "
            "tested on, or it has changed since."
        )
    rate = dataset.reading.rate
    window_s = to_true(rate).seconds(WINDOW_S)
    by_kind = worst_windows(fold.scores, window_s)
    with figure(_N_MISTAKES, 2, size=(WIDTH, 7.6), source=source_of(fold)) as (fig, axes):
        fig.suptitle(f"{model_label(fold.model_name)} on {name_held_out(fold)}")
        for column, (kind, worst) in zip(axes.T, by_kind.items(), strict=True):
            for ax, window in zip(column, worst.itertuples(), strict=False):
                if window.file not in recordings:
                    raise InputError(f"{dataset.path / window.file}: not in this data folder.")
                recording = recordings[window.file]
                span_s = (window.start_s, window.start_s + window_s)
                draw_spectrogram(ax, recording.samples(), *span_s, rate)
                draw_annotations(ax, recording.calls, rate)
                title = f"{kind}, score {window.score:.2g}\n{class_label(window.label, 30)}"
                ax.set_title(title, fontsize=9.5)
                ax.set_xlabel(literal(f"Seconds into {Path(window.file).stem}"), fontsize=8)
            for ax in column[len(worst) :]:
                ax.text(0.5, 0.5, "no more", ha="center", color=GREY, transform=ax.transAxes)
                ax.set_axis_off()
        for ax in axes[:, 0]:
            ax.set(ylabel="Frequency (Hz)")
    return fig


def worst_windows(scores: pd.DataFrame, window_s: float = WINDOW_S) -> dict[str, pd.DataFrame]:
    """Return the false alarms with the highest scores, and the misses with the lowest.

    The chosen windows of one kind do not overlap, and come from different files where possible.
    """
    y_score = columns_of(scores, "score")
    classes = y_score.columns
    y_true, y_pred = (columns_of(scores, kind) == 1 for kind in ("truth", "predicted"))
    mistakes_by_kind = {
        "False alarm": y_pred[classes].mul(y_true[NOISE], axis=0),
        "Missed": y_true[classes] & ~y_pred[classes],
    }
    worst = {}
    for kind, is_mistake in mistakes_by_kind.items():
        cells = y_score.where(is_mistake).melt(
            var_name="label", value_name="score", ignore_index=False
        )
        windows = cells.dropna().join(scores[["file", "start_s"]]).reset_index(drop=True)
        ranked = windows.sort_values("score", ascending=kind == "Missed", kind="stable")
        worst[kind] = _first_without_overlap(ranked, window_s)
    return worst


def _first_without_overlap(ranked: pd.DataFrame, window_s: float) -> pd.DataFrame:
    """Take windows from the top. After each, the rest of its file goes to the end of the queue."""
    queue = ranked
    chosen: list[int] = []
    while len(queue) and len(chosen) < _N_MISTAKES:
        chosen.append(queue.index[0])
        same_file = queue["file"] == queue["file"].iloc[0]
        overlaps = (queue["start_s"] - queue["start_s"].iloc[0]).abs() < window_s
        queue = pd.concat([queue[~same_file], queue[same_file & ~overlaps]])
    return ranked.loc[chosen]


def timelines(folds: Sequence[Fold], block: str | None = None, *, bin_s: float = 3600) -> Figure:
    """Draw the share of windows with each class over time, as annotated and as predicted.

    This is the paper's Figure S1. Partial windows are left out, and time with no recording stays
    empty.

    Parameters
    ----------
    folds : Run or sequence of Fold
        The folds of one or more models.
    block : str, optional
        The held-out block to draw, with a row for each model over the shaded annotations. If the
        start of a file is unknown, the files are laid end to end. Without a block, the figure is
        an overview with a row for each block, by month if every block covers a season.
    bin_s : float
        For one block, the period that one bar covers, in seconds.

    Returns
    -------
    Figure
        Grey bars show the annotations, and coloured dots show each model's predictions.

    Examples
    --------
    >>> import whalebench_nb as wb
    >>> run = wb.load_run("runs/simulated")  # doctest: +SKIP
    >>> wb.plots.timelines(run, "sim-casey2014")  # doctest: +SKIP
    """
    if not len(folds):
        raise InputError("Figure S1 needs at least one fold.")
    if not bin_s > 0:
        raise InputError(f"`bin_s` must be above 0, got {bin_s}.")
    if block is None:
        return _overview(folds)
    require_choice("block", block, sorted({fold.block for fold in folds}))
    return _one_block([fold for fold in folds if fold.block == block], bin_s)


def _one_block(folds: Sequence[Fold], bin_s: float) -> Figure:
    by_model = {fold.model_name: fold for fold in folds}
    models, classes = in_paper_order(by_model), [*folds[0].record["classes"], NOISE]
    colours, unit_s = model_colours(models), _DAY_S if _is_dated(folds[0]) else 3600
    bins = _window_times(folds[0]) // bin_s
    shares = {name: _shares_over_time(fold, bins) for name, fold in by_model.items()}
    truth = shares[models[0]]["truth"]
    x = (truth.index.to_numpy() + 0.5) * bin_s / unit_s
    width = 0.85 * (np.quantile(np.diff(x), 0.25) if len(x) > 1 else bin_s / unit_s)

    row_height = 0.75 if len(models) == 1 else 0.46
    size = (WIDTH, 1.45 + len(classes) * (0.3 + row_height * len(models)))
    options: dict[str, Any] = {"source": source_of(*folds), "sharex": True, "squeeze": False}
    with figure(len(classes) * len(models), 1, size=size, **options) as (fig, axes):
        for rows, name in zip(axes.reshape(len(classes), -1), classes, strict=True):
            top = _upper_limit(shares[model].xs(name, axis=1, level=1) for model in models)
            rows[0].set_title(class_label(name), loc="left", fontsize=10, weight="bold", pad=3)
            for ax, model in zip(rows, models, strict=True):
                y = shares[model]["predicted", name]
                ax.bar(x, truth[name], width, color=_ANNOTATED_COLOUR, lw=0)
                ax.vlines(x, 0, y, color=colours[model], lw=1.3 if len(x) < 60 else 0.5)
                style = {"color": colours[model], "ms": 3.5 if len(x) < 60 else 1.5}
                ax.plot(x, y, "o", clip_on=False, label=model, **style)
                _percent_axis(ax, top)
                ax.set_ylabel(model_label(model, 8), rotation=0, ha="right", va="center")
        axes[-1, 0].set(xlabel="Hours of recording, files end to end")
        if _is_dated(folds[0]):
            date_axis(axes[-1, 0])
        recorded_s = np.median([file["duration_s"] for file in folds[0].record["files"]])
        bar_span = f"a recording of {recorded_s / 60:.3g} min"
        if len(x) != len(folds[0].record["files"]) or recorded_s > bin_s:
            bar_span = f"the audio in a period of {bin_s / 60:g} min"
        fig.get_layout_engine().set(h_pad=0.02, hspace=0)  # type: ignore[union-attr, call-arg]
        fig.suptitle(
            f"{name_held_out(folds[0])}: share of the windows with each class\n"
            f"Grey bars: annotated. Coloured dots: predicted.\nEach bar is {bar_span}.",
            fontsize=10.5,
        )
    return fig


def _overview(folds: Sequence[Fold]) -> Figure:
    blocks = sorted({fold.block for fold in folds})
    colours = model_colours(in_paper_order(fold.model_name for fold in folds))
    classes = [*folds[0].record["classes"], NOISE]
    times = {fold.block: _window_times(fold) for fold in folds}
    by_month = all(map(_is_dated, folds)) and all(
        times_s.max() - times_s.min() >= _MIN_SEASON_S for times_s in times.values()
    )
    # The figure is narrow, so that its labels stay large when a phone shrinks it to fit.
    size = (max(4.6, 0.5 + len(classes)), 2.3 + 0.2 * len(colours) + 0.8 * len(blocks))
    options: dict[str, Any] = {"source": source_of(*folds), "sharex": True, "squeeze": False}
    with figure(len(blocks), len(classes), size=size, **options) as (fig, axes):
        for row, block in zip(axes, blocks, strict=True):
            bins = _months(times[block]) if by_month else _equal_bins(times[block])
            shares = {
                fold.model_name: _shares_over_time(fold, bins).reindex(range(1, _N_BINS + 1))
                for fold in folds
                if fold.block == block
            }
            truth = next(iter(shares.values()))["truth"]
            for ax, name in zip(row, classes, strict=True):
                ax.bar(truth.index, truth[name], 1, color=_ANNOTATED_COLOUR, lw=0)
                for model, table in shares.items():
                    style = {"color": colours[model], "lw": 1.1, "ms": 2.5, "label": model}
                    ax.plot(table["predicted", name], ".-", clip_on=False, **style)
                _percent_axis(ax, 1)
                ax.tick_params(labelright=ax is row[-1])
            row[0].set_title(block_label(block), loc="left", **_ROW_TITLE).set_in_layout(False)
            row[1].set_title(" ", pad=_ROW_TITLE["pad"])  # keeps room for that wider title
        for ax, name in zip(axes[0], classes, strict=True):
            above = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": "center"}
            ax.annotate(class_label(name, 12), (0.5, 1), (0, 24), va="bottom", **above)
        for ax in axes[-1]:
            ticks = {2: "Feb", 9: "Sep"} if by_month else {3: "start", 10: "end"}
            ax.set_xticks(list(ticks), list(ticks.values()))
            ax.set_xlim(0.5, _N_BINS + 0.5)
        handles = [
            Line2D([], [], color=colour, label=model_label(name))
            for name, colour in colours.items()
        ]
        period = "month" if by_month else "twelfth of a block's audio"
        fig.legend(
            handles=[Patch(color=_ANNOTATED_COLOUR, label="Annotated"), *handles],
            title=f"Share of the windows with each class,\nin each {period}",
            loc="outside upper center",
            ncols=2,
            frameon=False,
            columnspacing=1.2,
        )
    return fig


def _is_dated(fold: Fold) -> bool:
    """Say whether every held-out file has a known start time."""
    return all(file["start_utc"] for file in fold.record["files"])


def _window_times(fold: Fold) -> pd.Series:
    """Return the start of each window that is not partial, in seconds.

    They count from 1970 if the fold `_is_dated`. Otherwise the files are laid end to end.
    """
    windows = fold.scores[fold.scores["partial"] == 0]
    return windows["file"].map(_file_starts(fold)) + windows["start_s"] + _gaps(windows, fold)


def _shares_over_time(fold: Fold, periods: pd.Series) -> pd.DataFrame:
    """Return the share of each period's windows that have each class.

    `periods` gives the period of each window, and is indexed as `_window_times` is. The columns of
    the result are `("truth", class)` and `("predicted", class)`.
    """
    flags = {kind: columns_of(fold.scores, kind) for kind in ("truth", "predicted")}
    return pd.concat(flags, axis=1).loc[periods.index].groupby(periods).mean()


def _gaps(windows: pd.DataFrame, fold: Fold) -> pd.Series:
    """Return the seconds that a duty cycle within its file has skipped before each window."""
    gaps = pd.Series(0.0, windows.index)
    for file in fold.record["files"]:
        if "stretches" in file:
            starts_s = windows.loc[windows["file"] == file["file"], "start_s"]
            offsets = np.array([offset_s for offset_s, _ in file["stretches"]])
            starts = [datetime.fromisoformat(start).timestamp() for _, start in file["stretches"]]
            skipped = np.array(starts) - starts[0] - offsets
            gaps[starts_s.index] = skipped[np.searchsorted(offsets, starts_s, "right") - 1]
    return gaps


def _file_starts(fold: Fold) -> pd.Series:
    files = pd.DataFrame(fold.record["files"]).set_index("file")
    if not _is_dated(fold):
        return np.cumsum(files["duration_s"]) - files["duration_s"]
    starts = pd.to_datetime(files["start_utc"], format="ISO8601", utc=True)
    return (starts - pd.Timestamp(0, tz="UTC")).dt.total_seconds()


def _months(times_s: pd.Series) -> pd.Series:
    return pd.to_datetime(times_s, unit="s").dt.month


def _equal_bins(times_s: pd.Series) -> pd.Series:
    return 1 + (times_s.rank(method="first") - 1) * _N_BINS // len(times_s)


def _upper_limit(tables: Iterable[pd.DataFrame]) -> float:
    """Return a round upper limit for the shares in `tables`."""
    highest = max(table.max().max() for table in tables)
    return next((limit for limit in (0.05, 0.1, 0.2, 0.5) if highest <= limit), 1)


def _percent_axis(ax: Any, top: float) -> None:
    ax.set(ylim=(0, top), yticks=[top])
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.tick_params(axis="y", labelsize=10, pad=1, left=False, labelleft=False, labelright=True)
    ax.grid(axis="y", color="0.9")
    ax.tick_params(axis="x", length=2)
