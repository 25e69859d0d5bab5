"""The four metrics of Schall et al. (2024), on tables with a row a window.

TCR is the mean recall of the call classes. NMR is the number of false alarms per Noise window.
CMR is the mean share of one call class that is taken for another. F joins the three.
The truth comes before the prediction, and either may have several classes in a window.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .errors import InputError
from .labels import NOISE, NOT_CLASSES

LEAST_RECALL = 0.4
DEFAULT_THRESHOLD = 0.5  # for a class with no call to validate on
ENOUGH_RECORDINGS = 8  # to validate on. Thresholds differ greatly from one recording to the next.
_TIE = 0.015  # a difference of recall that validation cannot measure


@dataclass(frozen=True, eq=False)
class WindowScores:
    """The metrics of one set of windows.

    Attributes
    ----------
    tcr, nmr, cmr, f : float
        Without any call window TCR, CMR and F are NaN; without any Noise window, NMR and F.
    confusion : DataFrame
        Counts of windows, with the truth in rows and the prediction in columns.
    windows : Series
        How many windows truly have each class. With several labels a window, this is not the
        sum of a row of `confusion`.
    tcr_by_class, nmr_by_class : Series
        Each call class's recall, and its false alarms per Noise window.
    absent : list of str
        The call classes with no true window, which are left out of the means.
    """

    tcr: float
    nmr: float
    cmr: float
    f: float
    confusion: pd.DataFrame = field(repr=False)
    windows: pd.Series = field(repr=False)
    tcr_by_class: pd.Series = field(repr=False)
    nmr_by_class: pd.Series = field(repr=False)
    absent: list[str] = field(repr=False)

    def as_dict(self) -> dict[str, float]:
        """Return the four metrics by their names."""
        return {"tcr": self.tcr, "nmr": self.nmr, "cmr": self.cmr, "f": self.f}


def fitness(tcr: float, nmr: float, cmr: float) -> float:
    """Compute the benchmark's fitness F, in which false alarms count twice.

    Parameters
    ----------
    tcr, nmr, cmr : float
        The true classification rate, the noise misclassification rate and the call
        misclassification rate.

    Returns
    -------
    float
        (TCR + 2 × (1 − NMR) + (1 − CMR)) / 4, which is 1 for a perfect detector.

    Examples
    --------
    >>> fitness(tcr=0, nmr=0, cmr=0)  # always answering Noise
    0.75
    """
    return (tcr + 2 * (1 - nmr) + (1 - cmr)) / 4


ALWAYS_NOISE_F = fitness(tcr=0, nmr=0, cmr=0)


def window_scores(truth: pd.DataFrame, predicted: pd.DataFrame) -> WindowScores:
    """Score predicted windows against the truth.

    Parameters
    ----------
    truth, predicted : DataFrame
        A 0/1 column for each class and for `Noise`. Columns pair up by name and rows by
        position. `file`, `start_s` and `partial` are passed over, so a table from
        `label_windows` will do: its partial windows have no class, and count for nothing.

    Returns
    -------
    WindowScores
        With `tcr`, `nmr`, `cmr`, `f` and the `confusion` matrix.

    Examples
    --------
    >>> truth = pd.DataFrame({"ABZ": [1, 1, 0, 0], "Noise": [0, 0, 1, 1]})
    >>> window_scores(truth, pd.DataFrame({"ABZ": [1, 0, 0, 0], "Noise": [0, 1, 1, 1]}))
    WindowScores(tcr=0.5, nmr=0.0, cmr=0.0, f=0.875)
    """
    calls, others = _call_classes(truth, "truth"), _call_classes(predicted, "prediction")
    if set(calls) != set(others):
        raise InputError(f"The truth has the classes {calls}, but the prediction has {others}.")
    if len(truth) != len(predicted):
        raise InputError(
            f"The truth has {len(truth)} windows, but the prediction has {len(predicted)}."
        )
    names = [*calls, NOISE]
    y_true, y_pred = _flags(truth[names], "truth"), _flags(predicted[names], "prediction")
    if (both := y_true[:, -1] & y_true[:, :-1].any(axis=1)).any():
        raise InputError(f"Window {both.argmax() + 1} of the truth is both Noise and a call.")

    # A class that is also true in the window is not a confusion.
    counts = y_true.T.astype(np.int64) @ (y_pred & ~y_true)
    np.fill_diagonal(counts, (y_true & y_pred).sum(axis=0))
    confusion = pd.DataFrame(
        counts, pd.Index(names, name="truth"), pd.Index(names, name="predicted")
    )
    windows = pd.Series(y_true.sum(axis=0), names)
    shares = confusion.div(windows.where(windows > 0), axis=0)

    recall = pd.Series(np.diag(shares)[:-1], calls, dtype=float)
    false_alarms = shares.loc[NOISE, calls].rename(None).rename_axis(None)
    confused = shares.loc[calls, calls].mask(np.eye(len(calls), dtype=bool)).sum(axis=1)
    present = windows[calls] > 0
    tcr = float(recall[present].mean())
    nmr = float(false_alarms.sum(skipna=False))
    cmr = float(confused[present].mean() / max(1, len(calls) - 1))
    absent = [name for name in calls if not present[name]]
    return WindowScores(
        tcr, nmr, cmr, fitness(tcr, nmr, cmr), confusion, windows, recall, false_alarms, absent
    )


def tcr_at_nmr(truth: pd.DataFrame, scores: pd.DataFrame, *, nmr: float = 0.01) -> float:
    """Return the highest TCR with NMR at most `nmr`, over one threshold for all call classes.

    `scores` has a column for each call class of `truth`. The threshold is chosen on these very
    windows, so the result is a point on their curve, and no way to predict.
    """
    calls = _call_classes(truth, "truth")
    y_true, is_noise = _flags(truth[calls], "truth"), truth[NOISE].to_numpy(bool)
    values = scores[calls].to_numpy(float)
    present = y_true.any(axis=0)
    if not (present.any() and is_noise.any()):
        return math.nan
    allowed = math.floor(nmr * is_noise.sum() + 1e-9)
    on_noise = np.sort(values[is_noise], axis=None)[::-1]
    found = values > (on_noise[allowed] if allowed < len(on_noise) else -np.inf)
    return float(((found & y_true).sum(axis=0)[present] / y_true.sum(axis=0)[present]).mean())


def choose_thresholds(
    truth: pd.DataFrame,
    scores: pd.DataFrame,
    *,
    least_recall: float = LEAST_RECALL,
    n_recordings: int | None = None,
) -> dict[str, float]:
    """Choose each class's threshold on validation windows. Every built-in model uses this rule.

    A class first gets the threshold that adds most to F, or the middle one of those that are
    nearly as good. But F is often highest if a faint class is never predicted, so a threshold is
    then lowered until its class has the `least_recall`. That may cost at most a third of the lead
    that F had over a detector that never speaks. A class is not made to speak where it would be
    hardly better than a guess.

    Parameters
    ----------
    truth : DataFrame
        A 0/1 column for each class and for `Noise`, with a row for each validation window.
    scores : DataFrame
        A column for each call class. Higher means more likely, on any scale.
    least_recall : float
        The share of each class's windows that should be found. At 0, only F counts.
    n_recordings : int, optional
        How many recordings the windows come from. Give it only for calibrated probabilities.
        With n under 8, the first threshold lies only n / 8 of the way from 0.5 to the best one.

    Returns
    -------
    dict of class to float
        A class is predicted where its score reaches its threshold. One that cannot be validated,
        for want of its own windows or of Noise, gets 0.5.

    Examples
    --------
    >>> truth = pd.DataFrame({"ABZ": [1] * 50 + [0] * 50, "Noise": [0] * 50 + [1] * 50})
    >>> choose_thresholds(truth, pd.DataFrame({"ABZ": [0.5] * 50 + [0.25] * 50}))
    {'ABZ': 0.375}
    """
    names = list(scores.columns)
    y_true = _flags(truth.reindex(columns=[*names, NOISE], fill_value=0), "truth")
    present = np.flatnonzero(y_true[:, :-1].any(axis=0) & y_true[:, -1].any()).tolist()
    curves = {names[i]: _gain_curve(y_true, i, scores[names[i]].to_numpy(float)) for i in present}

    trust = min(1, (n_recordings or math.inf) / ENOUGH_RECORDINGS)

    def operating_point(recall: float) -> pd.DataFrame:
        rows = {}
        for name, curve in curves.items():  # whose thresholds fall from row to row
            best = curve.loc[curve["is_best"], "threshold"]
            first = trust * best.iloc[len(best) // 2] + (1 - trust) * DEFAULT_THRESHOLD
            is_enough = (curve["recall"] >= recall) & (curve["recall"] >= 2 * curve["nmr"])
            threshold = min([first, *curve.loc[is_enough, "threshold"].iloc[:1]])
            rows[name] = threshold, curve["gain"][(curve["threshold"] - threshold).abs().idxmin()]
        return pd.DataFrame(rows, index=["threshold", "gain"]).T

    lead = operating_point(0)["gain"].sum()
    points = (operating_point(recall) for recall in np.linspace(least_recall, 0, 21))
    chosen = next(point for point in points if point["gain"].sum() >= lead - abs(lead) / 3)
    return {name: float(chosen["threshold"].get(name, DEFAULT_THRESHOLD)) for name in names}


def _gain_curve(
    y_true: NDArray[np.bool_], column: int, scores: NDArray[np.float64]
) -> pd.DataFrame:
    """Return one class's recall, NMR and what it adds to F, at ever lower thresholds."""
    is_call, is_noise = y_true[:, column], y_true[:, -1]
    shares = np.linspace(0, 1, 101)
    levels = np.unique(
        [np.quantile(scores[rows], shares, method="lower") for rows in (is_call, is_noise)]
    )
    above_all = levels[-1] + (np.ptp(levels) / 100 or 1)
    thresholds = np.array([above_all, *(levels[1:] + levels[:-1])[::-1] / 2])
    y_pred = scores[:, None] >= thresholds
    calls = [rows for rows in y_true[:, :-1].T if rows.any()]
    confused = sum((y_pred & ~is_call[:, None])[rows].mean(axis=0) for rows in calls)
    recall, nmr = y_pred[is_call].mean(axis=0), y_pred[is_noise].mean(axis=0)
    found = (recall - confused / max(1, y_true.shape[1] - 2)) / len(calls)
    curve = pd.DataFrame({"threshold": thresholds, "recall": recall, "nmr": nmr})
    curve["gain"] = (found - 2 * nmr) / 4
    return curve.assign(is_best=curve["gain"] >= curve["gain"].max() - _TIE / len(calls) / 4)


def _call_classes(table: pd.DataFrame, role: str) -> list[str]:
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"The {role} must be a DataFrame, got {type(table).__name__}.")
    if NOISE not in table:
        raise InputError(f"The {role} has no column {NOISE!r}.")
    if table.columns.has_duplicates:
        raise InputError(f"The {role} has two columns of one name.")
    # "Unnamed: 0" is what pandas calls the row numbers in a CSV file that it wrote.
    return [name for name in table.columns if name not in (NOISE, *NOT_CLASSES, "Unnamed: 0")]


def _flags(table: pd.DataFrame, role: str) -> NDArray[np.bool_]:
    for name, column in table.items():
        if len(bad := column[~(column.eq(0) | column.eq(1)) | column.isna()]):
            raise InputError(f"Column {name!r} of the {role} holds {bad.iloc[0]}, not 0 or 1.")
    return np.asarray(table, dtype=bool)
