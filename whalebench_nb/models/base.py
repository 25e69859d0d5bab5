"""The interface of a model, and how any model is called, at any sampling rate.

A built-in network slows its recordings by itself, and gives true seconds and hertz. A user's model
is written for 250 Hz, so it gets slowed recordings, and what it gives is in slowed units.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._utils.console import progress
from .._utils.parallel import thread_map
from ..audio.recording import Recording
from ..audio.timescale import rate_of, to_slowed, to_true, whole_band
from ..errors import InputError
from ..events.calls import CallRule
from ..labels import EXCLUDED
from ..windows import SAMPLE_RATE, Array

PROFILES = ("quick", "standard", "paper")


@dataclass(frozen=True, eq=False)
class Scores:
    """A model's scores along one recording, in evenly spaced frames.

    Attributes
    ----------
    start_s, hop_s, span_s : float
        Frame i covers `span_s` seconds from `start_s + i * hop_s`.
    values : array, shape (frames, classes)
        Higher means more likely. The columns follow the model's `classes`; Noise has none.
    bands : array, shape (frames, classes, 2), optional
        The low and high frequency of the detected sound, in Hz.
    """

    start_s: float
    hop_s: float
    span_s: float
    values: Array
    bands: Array | None = None


class Model(Protocol):
    """The interface of a model. Any object with these members will do, without inheriting.

    Attributes
    ----------
    name : str
        Names the model's rows and its folder in a run.
    classes : sequence of str
        The call classes that it scores, known after `fit`.
    thresholds : mapping of class to float, or None
        A class is predicted where its score reaches its threshold. None stands for a model with
        one label a frame: its scores are probabilities, what they leave of 1 is the probability
        of Noise, and the most probable wins.
    context_s : float
        How much audio on either side of a frame can change that frame's score.

    Notes
    -----
    A model may also offer any of the following.

    - `settings`: a dict for JSON that tells one configuration from another.
    - `history`: a DataFrame with a row for each epoch.
    - `training`: a dict for JSON about what `fit` used. A fold stores these first three.
    - `call_rules`: for each class, the `CallRule` that joins its frames into single calls.
    - `thread_safe`: True if `scores` may run on several threads at once.
    - A keyword argument `checkpoints` of `fit`, with which an interrupted training can resume.

    Your own model can always assume 250 Hz. If the data is opened at another `rate`, the model gets
    recordings that are slowed to 250 Hz, and its results are converted back.
    """

    name: str
    classes: Sequence[str]
    thresholds: Mapping[str, float] | None

    @property
    def context_s(self) -> float: ...

    def fit(
        self, recordings: Sequence[Recording], *, classes: Sequence[str], profile: str, seed: int
    ) -> object:
        """Learn from `recordings`, forgetting any earlier fit.

        The model does its own sampling, and splits off its own validation data.
        """

    def scores(self, samples: NDArray[np.float32]) -> Scores:
        """Score one recording, at the sampling rate of those that `fit` was given."""

    def save(self, folder: Path) -> None:
        """Write what `load` needs into `folder`, which exists."""

    def load(self, folder: Path) -> Model | None:
        """Restore what `save` wrote: in place, or by returning a model as a class method does."""


def checked_scores(scores: Scores, n_classes: int) -> Scores:
    """Validate the result of a model's `scores`, and return it with its arrays as floats."""
    if not all(hasattr(scores, name) for name in ("start_s", "hop_s", "span_s", "values")):
        raise InputError(f"must return Scores, not {type(scores).__name__}.")
    times = (scores.start_s, scores.hop_s, scores.span_s)
    if any(np.ndim(time) or not np.isfinite(time) for time in times) or min(times[1:]) <= 0:
        raise InputError("must give start_s, hop_s and span_s as numbers, the last two above 0.")
    values = np.asarray(scores.values)
    values = values if values.dtype == np.float32 else values.astype(np.float64)
    if values.ndim != 2 or values.shape[1] != n_classes or not len(values):
        raise InputError(f"gave values of shape {values.shape}, not (frames, {n_classes}).")
    if np.isnan(values).any():
        raise InputError("gave scores that are NaN.")
    bands = getattr(scores, "bands", None)
    start_s, hop_s, span_s = map(float, times)
    return Scores(start_s, hop_s, span_s, values, None if bands is None else np.asarray(bands))


def map_with(model: object) -> Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]:
    """Return a `map` for work with `model`, which uses threads only if it is `thread_safe`."""
    return thread_map if getattr(model, "thread_safe", False) is True else map


def check_thresholds(model: Model) -> NDArray[np.float64] | None:
    """Return a model's thresholds in the order of its classes, if it has any."""
    if model.thresholds is None:
        return None
    given = model.thresholds if isinstance(model.thresholds, Mapping) else {}
    limits = np.array([given.get(name, np.nan) for name in model.classes], dtype=float)
    if np.isnan(limits).any():
        raise InputError(
            f"The model {model.name!r} needs `thresholds`: a dict with a number for each of "
            f"{', '.join(model.classes)}, or None."
        )
    return limits


def common_rate(recordings: Sequence[Recording]) -> int:
    """Return the rate at which all of `recordings` are analysed."""
    rate, *others = sorted({recording.analysis_rate for recording in recordings}) or [SAMPLE_RATE]
    if others:
        raise InputError(f"The recordings mix {rate} and {others[0]} Hz. Open them at one rate.")
    return rate


def describe_fit(recordings: Sequence[Recording], profile: str, seed: int) -> dict[str, Any]:
    """Return the `trained_on` entry of `model.json`, with each label's median band."""
    boxes = [recording.calls for recording in recordings if len(recording.calls)]
    bands = pd.concat(boxes).groupby("label")[["low_hz", "high_hz"]].median() if boxes else None
    limits = whole_band(common_rate(recordings))
    usual = {} if bands is None else bands.dropna().clip(*limits).round(1).T.to_dict("list")
    return {
        "blocks": sorted({recording.block for recording in recordings}),
        "files": len(recordings),
        "hours": sum(map(_reviewed_s, recordings)) / 3600,
        "profile": profile,
        "seed": seed,
        "bands": {name: band for name, band in usual.items() if band[0] < band[1]},
    }


def _reviewed_s(recording: Recording) -> float:
    excluded = recording.calls[recording.calls["label"] == EXCLUDED]
    return float(recording.duration_s - (excluded["end_s"] - excluded["start_s"]).sum())


def optional_dict(model: object, name: str) -> dict[str, Any]:
    """Return the model's `settings` or `training`, unless it uses that name for something else."""
    value = getattr(model, name, None)
    return dict(value) if isinstance(value, Mapping) else {}


def history_of(model: object) -> dict[str, list[Any]]:
    """Return the model's `history` by column, if it is a table or the result of Keras's `fit`."""
    history = getattr(model, "history", None)
    if isinstance(history, pd.DataFrame):
        return dict(history.to_dict("list"))
    columns = history if isinstance(history, Mapping) else getattr(history, "history", None)
    if not isinstance(columns, Mapping) or len({np.shape(c)[:1] for c in columns.values()}) != 1:
        return {}
    return {name: list(values) for name, values in columns.items() if np.ndim(values)}


def for_each_recording(work: Callable[[int], None], numbers: Iterable[int]) -> None:
    """Do `work`, whose order must not matter, on each of the recordings with these `numbers`.

    Each job takes its own order, so that folds that start together fill the cache for each other.
    """
    order = list(numbers)
    random.SystemRandom().shuffle(order)
    for _ in progress(thread_map(work, order), "Features", unit="file", total=len(order)):
        pass


def fit_model(model: Model, recordings: Sequence[Recording], **options: Any) -> None:
    """Call a model's `fit`, and leave the model with the rate of `recordings`."""
    if _slows_by_itself(model):
        model.fit(recordings, **options)
    else:
        model.fit([recording.slowed() for recording in recordings], **options)
        set_rate(model, common_rate(recordings))


def set_rate(model: Any, rate: int) -> None:
    """Note a model's rate on it. A model at 250 Hz needs no such attribute."""
    if rate_of(model) != rate:
        model.analysis_rate = rate


def slowed_scores(model: Model, scores: Scores) -> Scores:
    """Check the scores that `model` gave, and return them in slowed units."""
    return to_slowed(_rate_of_units(model)).convert(checked_scores(scores, len(model.classes)))


def slowed_context_s(model: Model) -> float:
    """Return a model's `context_s` in slowed seconds. Without one, all of the audio is context."""
    return float(to_slowed(_rate_of_units(model)).seconds(getattr(model, "context_s", math.inf)))


def true_rule(model: Model, rule: CallRule) -> CallRule:
    """Convert one of a model's `call_rules` to true seconds."""
    return rule if _slows_by_itself(model) else to_true(rate_of(model)).convert(rule)


def _rate_of_units(model: Model) -> int:
    return rate_of(model) if _slows_by_itself(model) else SAMPLE_RATE


def _slows_by_itself(model: Model) -> bool:
    return getattr(model, "slows_by_itself", False)
