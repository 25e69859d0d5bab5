"""Turns a model's frames or another tool's detections into window predictions, and scores them."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..audio.library import BIODCASE_LABELS, HIGHEST_HZ, has_copied_boxes
from ..audio.problems import some_of
from ..audio.recording import Recording, copied_boxes
from ..audio.timescale import to_slowed, to_true
from ..datasets.detections import read_detections, require_column
from ..datasets.plan import Plan, as_path
from ..errors import InputError, warn
from ..events.calls import decide
from ..labels import (
    NOISE,
    class_of,
    classes_in,
    excluded_windows,
    label_windows,
    labels_no_window,
    marks_noise,
    window_ranges,
)
from ..metrics import tcr_at_nmr, window_scores
from ..models.base import Model, Scores, check_thresholds, checked_scores, slowed_scores
from ..models.cnn import CNN
from ..models.registry import BUILT_IN, check_model_name
from ..windows import HOP_S, WINDOW_S, count_windows, to_samples, window_starts
from .fold import PAPER_RULE, columns_of

_TOLERANCE = 1e-6  # for rounding, in probabilities and in frame times (as a share of a hop)
_DETECTION_COLUMNS = ["start_s", "end_s", "label", "score"]


def predict_windows(model: Model, recording: Recording, classes: Sequence[str]) -> pd.DataFrame:
    """Run a model on one recording, and return that recording's rows of `scores.parquet`."""
    starts = window_starts(int(to_samples(recording.slowed().duration_s)))
    values = _window_scores(model, recording, starts)
    score = pd.DataFrame(values.astype(np.float64), columns=list(model.classes))
    predicted = pd.DataFrame(_decide(model, values), columns=list(model.classes))
    table = window_table(recording, classes, score, predicted)
    if isinstance(model, CNN) and "thresholds" in model.training:  # unlike in the paper
        by_paper = {name: decide(values, i, model.paper_threshold) for i, name in enumerate(score)}
        for name in classes:
            table[f"paper_{name}"] = np.zeros(len(table), np.int8) + by_paper.get(name, False)
    return table


def window_table(
    recording: Recording, classes: Sequence[str], score: pd.DataFrame, predicted: pd.DataFrame
) -> pd.DataFrame:
    """Join the scores and predictions of a recording's windows with their true labels.

    A class that has no column in `score` gets the score 0, and is never predicted.
    """
    slowed = recording.slowed()
    truth = label_windows(slowed.calls, slowed.duration_s, classes=classes)
    start_s = to_true(recording.analysis_rate).seconds(truth["start_s"])
    score = score.reindex(columns=classes, fill_value=0.0)
    predicted = predicted.reindex(columns=classes, fill_value=False)
    predicted[NOISE] = ~predicted.any(axis=1)
    return pd.concat(
        [
            pd.DataFrame({"file": recording.file, "start_s": start_s}),
            truth["partial"].astype("int8"),
            truth[[*classes, NOISE]].astype("int8").add_prefix("truth_"),
            score.add_prefix("score_"),
            predicted.astype("int8").add_prefix("predicted_"),
        ],
        axis=1,
    )


def _window_scores(
    model: Model, recording: Recording, starts: NDArray[np.float64]
) -> NDArray[np.float64]:
    if not len(starts):
        return np.empty((0, len(model.classes)))
    scores = model.scores(recording.samples())
    try:
        return pool_frames(slowed_scores(model, scores), starts, len(model.classes))
    except InputError as error:
        raise InputError(f"{recording.path}: the model {model.name!r} {error}") from None


def pool_frames(scores: Scores, starts: NDArray[np.float64], n_classes: int) -> NDArray[np.float64]:
    """Give each window the highest score among the frames that lie wholly inside it.

    Where none does, as with frames longer than a window, it takes the frame nearest its centre.
    """
    values = checked_scores(scores, n_classes).values
    offset = (starts - scores.start_s) / scores.hop_s
    room = (WINDOW_S - scores.span_s) / scores.hop_s
    first = np.maximum(np.ceil(offset - _TOLERANCE), 0).astype(int)
    last = np.minimum(np.floor(offset + room + _TOLERANCE), len(values) - 1).astype(int)
    nearest = np.clip(np.rint(offset + room / 2), 0, len(values) - 1).astype(int)
    distance_s = np.abs(nearest - offset - room / 2) * scores.hop_s
    if (too_far := distance_s > WINDOW_S + scores.span_s).any():
        raise InputError(
            f"gave no score near the window at {starts[too_far.argmax()]:g} s. "
            "Check its start_s, hop_s and span_s."
        )
    last_frame_s = scores.start_s + (len(values) - 1) * scores.hop_s
    if last_frame_s > starts[-1] + 2 * WINDOW_S + scores.span_s:
        raise InputError("gave scores far past the end. Check its start_s, hop_s and span_s.")
    empty = first > last
    first[empty] = last[empty] = nearest[empty]
    return np.array([values[a : b + 1].max(axis=0) for a, b in zip(first, last, strict=True)])


def _decide(model: Model, values: NDArray[np.float64]) -> NDArray[np.bool_]:
    thresholds = check_thresholds(model)
    if thresholds is None:
        values = values.astype(np.float64)
        if ((values < -_TOLERANCE) | (values > 1 + _TOLERANCE)).any():
            raise InputError(
                f"The model {model.name!r} has no thresholds, so its scores must be probabilities, "
                f"but they run from {values.min():.3g} to {values.max():.3g}."
            )
    limits = [None] * values.shape[1] if thresholds is None else thresholds.tolist()
    return np.column_stack([decide(values, column, limit) for column, limit in enumerate(limits)])


def evaluate(
    scores: pd.DataFrame, recordings: Sequence[Recording], untrained: Sequence[str]
) -> dict[str, Any]:
    """Return the `metrics`, `confusion` and `checks` of `fold.json`."""
    recordings = [recording.slowed() for recording in recordings]
    truth, predicted = columns_of(scores, "truth"), columns_of(scores, "predicted")
    # Partial windows have no true class, so they enter only when they are made Noise.
    headline = window_scores(truth, predicted)
    excluded = np.concatenate(
        [excluded_windows(recording.calls, recording.duration_s) for recording in recordings]
    )
    partial = scores["partial"].mask(excluded, 0)
    as_noise = window_scores(truth.assign(**{NOISE: truth[NOISE] | partial}), predicted)
    ranked = columns_of(scores, "score").assign(**dict.fromkeys(untrained, -np.inf))
    metrics = {
        **headline.as_dict(),
        "tcr_at_1pct_nmr": tcr_at_nmr(truth, ranked, nmr=0.01),
        "partial_as_noise_nmr": as_noise.nmr,
        "partial_as_noise_f": as_noise.f,
        **headline.tcr_by_class.add_prefix("tcr_"),
        **headline.nmr_by_class.add_prefix("nmr_"),
    }
    if len((by_paper := columns_of(scores, "paper")).columns):
        paper = window_scores(truth, by_paper.assign(**{NOISE: ~by_paper.any(axis=1)}))
        metrics |= {PAPER_RULE + name: value for name, value in paper.as_dict().items()}
    calls = [(_calls_of(recording), recording.duration_s) for recording in recordings]
    checks = {
        "windows": headline.windows.to_dict(),
        "partial_windows": int(partial.sum()),
        "excluded_windows": int(excluded.sum()),
        "calls": sum(len(table) for table, _ in calls),
        "calls_labelling_no_window": sum(int(labels_no_window(*pair).sum()) for pair in calls),
        "absent_classes": headline.absent,
        "untrained_classes": list(untrained),
        "all_alike": len(predicted.drop_duplicates()) == 1,
    }
    copied = sum(int(copied_boxes(recording).sum()) for recording in recordings)
    if copied or has_copied_boxes([recordings[0].block]):
        checks["copied_dswp_boxes"] = copied
    if copied:
        metrics |= _metrics_without_copied_boxes(recordings, predicted, ranked)
    return {"metrics": metrics, "confusion": headline.confusion.to_numpy(), "checks": checks}


def _metrics_without_copied_boxes(
    recordings: Sequence[Recording], predicted: pd.DataFrame, ranked: pd.DataFrame
) -> dict[str, float]:
    """Score the same predictions against windows that are labelled without the copied boxes."""
    classes = [name for name in predicted if name != NOISE]
    tables = [
        label_windows(each.calls[~copied_boxes(each)], each.duration_s, classes=classes)
        for each in recordings
    ]
    truth = pd.concat(tables, ignore_index=True)
    metrics = window_scores(truth, predicted).as_dict()
    metrics["tcr_at_1pct_nmr"] = tcr_at_nmr(truth, ranked, nmr=0.01)
    return {f"without_copied_dswp_{name}": value for name, value in metrics.items()}


def _calls_of(recording: Recording) -> pd.DataFrame:
    labels = recording.calls["label"]
    return recording.calls[labels.isin(classes_in(labels, merge=()))]


class Detections:
    """The detections of another tool, which `run_fold` scores in place of a model.

    Detections label windows by the same rule as annotated calls. Every row counts, so apply the
    tool's threshold first. If there is a column of scores, it ranks the windows for TCR at 1% NMR.

    Parameters
    ----------
    path : path
        A table in any format of annotations, or a folder of them.
    name : str, optional
        The name in the results and in a run folder. By default it is the name of `path`.
    label_column, timezone : str, optional
        As in `open_data`, for these tables alone. By default they are read as the data is.

    Examples
    --------
    >>> run_fold("my-data", "site-a", model=Detections("found.csv"))  # doctest: +SKIP
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        label_column: str | None = None,
        timezone: str | None = None,
    ) -> None:
        given = {"label_column": label_column, "timezone": timezone}
        self.reading: dict[str, Any] = {key: value for key, value in given.items() if value}
        self.path = as_path(path)
        if not self.path.exists():
            raise InputError(f"{self.path}: no such file or folder.")
        source = self.path.resolve()
        stem = re.sub(r"[^\w.-]+", "-", source.name if source.is_dir() else source.stem).strip(".-")
        self.name = name or (f"{stem}-detections" if stem in BUILT_IN else stem or "detections")
        check_model_name(self.name, "Detections")
        if self.name in BUILT_IN:
            raise InputError(f"{self.name!r} is the name of a built-in model. Choose another.")
        self.classes: Sequence[str] = []
        self.training: dict[str, Any] = {"detections_from": source.name}
        if self.reading:
            self.training["detections_reading"] = self.reading
        self.settings: dict[str, Any] = {}
        self._rows: dict[str, pd.DataFrame] = {}  # in slowed seconds
        self._no_detection = 0.0

    def read_for(self, plan: Plan) -> None:
        """Read the tables, and give each recording of the data its detections."""
        if plan.overrides:
            names = ", ".join(plan.overrides)
            raise InputError(f"{self.name!r} has no recipe, so {names} cannot be set.")
        if self.reading.get("label_column"):
            require_column(self.path, self.reading["label_column"])
        reading = replace(plan.dataset.reading, **self.reading)
        rows = read_detections(self.path, plan.dataset, reading)
        rows = rows.assign(label=self._classes_of(rows, plan), score=rows["score"].fillna(1))
        rows = rows[rows["label"].isin(plan.classes)]
        by_audio = dict(iter(rows[_DETECTION_COLUMNS].groupby(rows["audio"])))
        recordings = [
            recording for recording in plan.dataset.recordings if str(recording.path) in by_audio
        ]
        slow, true = to_slowed(reading.rate), to_true(reading.rate)
        self._rows = {each.file: slow.convert(by_audio[str(each.path)]) for each in recordings}
        self._no_detection = float(rows["score"].min() - 1) if (rows["score"] <= 0).any() else 0.0
        self.classes = plan.classes

        missed = sum(
            labels_no_window(self._rows[recording.file], recording.slowed().duration_s).sum()
            for recording in recordings
        )
        if missed > len(rows) / 2:
            warn(
                f"{self.path}: {missed:,} of {len(rows):,} detections label no window. One of "
                f"about {true.seconds(WINDOW_S):g} s must start on the benchmark's grid, at a "
                f"multiple of {true.seconds(HOP_S):g} s."
            )
        content = sorted(
            (file, *row) for file, table in self._rows.items() for row in table.values.tolist()
        )
        self.settings = {"sha256": hashlib.sha256(repr(content).encode()).hexdigest()}

    def _classes_of(self, rows: pd.DataFrame, plan: Plan) -> pd.Series:
        """Match the labels to the data's classes, in any letter case and in BioDCASE's codes."""
        known = {
            name.casefold(): class_of(name, plan.merge) for name in (*HIGHEST_HZ, *plan.classes)
        }
        known = {code: class_of(kind, plan.merge) for code, kind in BIODCASE_LABELS.items()} | known
        if len(plan.classes) == 1 and not rows["label"].any():
            known[""] = plan.classes[0]
        classes = rows["label"].map(lambda label: known.get(label.casefold(), label))
        unknown = [name for name in classes if name not in plan.classes and not marks_noise(name)]
        if unknown:
            labels = some_of(map(repr, dict.fromkeys(unknown)))
            problem = f"{len(unknown):,} detections have a label that is no class: {labels}"
            message = f"{self.path}: {problem}. The classes are {', '.join(plan.classes)}."
            if len(unknown) == len(rows):
                raise InputError(message)
            warn(message)
        return classes

    def predict_windows(self, recording: Recording, classes: Sequence[str]) -> pd.DataFrame:
        """Return a recording's rows of `scores.parquet`, with each window's highest score."""
        n_windows = count_windows(int(to_samples(recording.slowed().duration_s)))
        scores = np.full((n_windows, len(self.classes)), self._no_detection)
        if (rows := self._rows.get(recording.file)) is not None:
            ranges = zip(*window_ranges(rows, n_windows), rows["label"], rows["score"], strict=True)
            for begin, stop, label, score in ranges:
                part = scores[begin:stop, self.classes.index(label)]
                np.maximum(part, score, out=part)
        table = pd.DataFrame(scores, columns=list(self.classes))
        return window_table(recording, classes, table, table > self._no_detection)


def from_option(text: str, **reading: str | None) -> Detections:
    """Read the command line's `PATH` or `NAME=PATH`."""
    name, equals, path = text.partition("=")
    if equals and not Path(text).exists():
        return Detections(path, name=name, **reading)
    return Detections(text, **reading)
