"""The paper's Figure S1: the truth and the predictions over time."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..benchmark import Fold
from ..errors import InputError, require_choice
from ..labels import NOISE
from ..metrics.timelines import shares_over_time
from .style import PALETTE, date_axis, figure, literal, source_of

_MARKERS = "ox+s^"
_DAY_S = 86_400


def timelines(folds: Sequence[Fold], block: str, *, bin_s: float = 3600) -> Figure:
    """Draw the share of a block's windows that have each class, by the truth and by each model.

    `folds` is a run, or any list of folds. Partial windows are left out, and time with no
    recording stays empty. If a file's start is unknown, the files are laid end to end.
    """
    require_choice("block", block, sorted({fold.block for fold in folds}))
    if not bin_s > 0:
        raise InputError(f"bin_s must be above 0, got {bin_s}.")
    folds = [fold for fold in folds if fold.block == block]
    starts_s, on_calendar = _file_starts(folds[0])
    names = [*folds[0].record["classes"], NOISE]

    def shares(fold: Fold, kind: str) -> pd.DataFrame:
        windows = fold.scores[fold.scores["partial"] == 0]
        at_s = windows["file"].map(starts_s) + windows["start_s"] + _gaps_before(windows, fold)
        table = shares_over_time(windows[[f"{kind}_{name}" for name in names]], at_s, bin_s)
        return table.set_axis(names, axis=1).set_axis(
            table.index / (_DAY_S if on_calendar else 3600)
        )

    truth = shares(folds[0], "truth")
    predicted = {fold.model_name: shares(fold, "predicted") for fold in folds}
    size, source = (8.5, 1.3 + 1.15 * len(names)), source_of(folds[0])
    marker_size = 4.5 if len(truth) < 200 else 2
    with figure(len(names), 1, size=size, source=source, sharex=True) as (fig, axes):
        for ax, name in zip(axes, names, strict=True):
            ax.plot(truth[name], "_-", color="black", ms=2 * marker_size, mew=2, label="truth")
            for number, (model, table) in enumerate(predicted.items()):
                marker = _MARKERS[number % len(_MARKERS)]
                colour = PALETTE[number % len(PALETTE)]
                ax.plot(table[name], marker=marker, color=colour, ms=marker_size, lw=1, label=model)
            ax.set(ylabel=literal(name), ylim=(-0.08, 1.08), yticks=[0, 0.5, 1])
        axes[-1].set(xlabel="Hours of recording, files end to end")
        if on_calendar:
            date_axis(axes[-1])
        axes[0].set_title(
            literal(f"{block}: share of windows in each {bin_s / 60:g} min"), loc="left"
        )
        fig.legend(handles=axes[0].lines, loc="outside right upper", frameon=False)
    return fig


def _gaps_before(windows: pd.DataFrame, fold: Fold) -> pd.Series:
    """Return the seconds that a duty cycle within its file has skipped before each window."""
    gaps = pd.Series(0.0, windows.index)
    for file in fold.record["files"]:
        if "stretches" in file:
            own = windows.loc[windows["file"] == file["file"], "start_s"]
            offsets = np.array([offset_s for offset_s, _ in file["stretches"]])
            starts = [datetime.fromisoformat(start).timestamp() for _, start in file["stretches"]]
            skipped = np.array(starts) - starts[0] - offsets
            gaps[own.index] = skipped[np.searchsorted(offsets, own, "right") - 1]
    return gaps


def _file_starts(fold: Fold) -> tuple[pd.Series, bool]:
    """Return each file's start in seconds, and whether these count from 1970."""
    files = pd.DataFrame(fold.record["files"]).set_index("file")
    if files["start_utc"].isna().any():
        return np.cumsum(files["duration_s"]) - files["duration_s"], False
    starts = pd.to_datetime(files["start_utc"], format="ISO8601", utc=True)
    return (starts - pd.Timestamp(0, tz="UTC")).dt.total_seconds(), True
