"""From scored frames to calls, by BirdBox's rule: filter first, and merge afterwards.

The other way round, a weak frame between two calls would join them into one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import ConfigDict

from ..windows import WHOLE_BAND, Array

DEFAULT_GAP_S = 0.1
_ROUNDING_S = 1e-6


@dataclass(frozen=True)
class CallRule:
    """How one class's frames become calls.

    Frames that reach `threshold` are kept, those at most `gap_s` apart are joined, and what is
    then shorter than `shortest_s` is dropped. With no threshold, a frame counts for its most
    probable class. A model that marks only the core of a long call has it widened by `margin_s`.
    Last, calls at most `song_gap_s` apart are joined.
    """

    __pydantic_config__ = ConfigDict(extra="forbid")

    threshold: float | None
    gap_s: float = DEFAULT_GAP_S
    shortest_s: float = 0.0
    margin_s: float = 0.0
    song_gap_s: float = 0.0


@dataclass(frozen=True, eq=False)
class Boxes:
    """One class's frames, or the calls made of them, in order of their start.

    Each `run` is unbroken audio, and has a part of the time axis to itself. `score` is the
    highest of a box's `members`, and `total` their sum.
    """

    run: Array
    start_s: Array
    end_s: Array
    low_hz: Array
    high_hz: Array
    score: Array
    total: Array
    members: Array

    @classmethod
    def of_frames(
        cls, start_s: Array, end_s: Array, score: Array, bands: Array | None = None, run: int = 0
    ) -> Self:
        """Return frames of one run. `bands` has a row for each."""
        ones = np.ones(len(score), np.int32)
        low, high = np.outer(WHOLE_BAND, ones) if bands is None else bands.T
        hz = (low.astype(np.float32), high.astype(np.float32))
        return cls(run * ones, start_s, end_s, *hz, score, score, ones)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the boxes of all `parts`."""
        parts = parts or [cls.of_frames(*np.empty((3, 0)))]
        whole = cls(*map(np.concatenate, zip(*(part._columns() for part in parts), strict=True)))
        in_order = (whole.start_s[1:] >= whole.start_s[:-1]).all()
        return whole if in_order else whole.take(np.argsort(whole.start_s, kind="stable"))

    def __len__(self) -> int:
        return len(self.score)

    def take(self, rows: Array) -> Self:
        """Return the boxes that a mask or some indices pick."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return type(self)(*(column[rows] for column in self._columns()))

    def reaching(self, threshold: float) -> Self:
        """Return the boxes whose score is at least `threshold`."""
        return self.take(_reaches(self.score, threshold))

    def merged(self, gap_s: float) -> Self:
        """Join each box to the call before it, if it starts within `gap_s` of that call's end."""
        if not len(self):
            return self
        pause_s = self.start_s[1:] - np.maximum.accumulate(self.end_s)[:-1]
        apart = (pause_s > gap_s + _ROUNDING_S) | (self.run[1:] != self.run[:-1])
        first = np.flatnonzero(np.append(True, apart))
        return type(self)(
            self.run[first],
            self.start_s[first],
            np.maximum.reduceat(self.end_s, first),
            np.fmin.reduceat(self.low_hz, first),
            np.fmax.reduceat(self.high_hz, first),
            np.maximum.reduceat(self.score, first),
            np.add.reduceat(self.total, first),
            np.add.reduceat(self.members, first),
        )

    def calls(self, rule: CallRule) -> Self:
        """Make calls of boxes that are filtered already."""
        calls = self.merged(rule.gap_s)
        calls = calls.take(calls.end_s - calls.start_s >= rule.shortest_s - _ROUNDING_S)
        calls = calls._widened(rule) if rule.margin_s and len(calls) else calls
        return calls.merged(rule.song_gap_s) if rule.song_gap_s else calls

    def _widened(self, rule: CallRule) -> Self:
        """Neighbours stay over a gap apart."""
        room_s = (self.start_s[1:] - self.end_s[:-1] - rule.gap_s - DEFAULT_GAP_S) / 2
        room_s = np.where(self.run[1:] == self.run[:-1], room_s, np.inf).clip(0, rule.margin_s)
        start_s = self.start_s - np.append(rule.margin_s, room_s)
        return replace(self, start_s=start_s, end_s=self.end_s + np.append(room_s, rule.margin_s))

    def table(self) -> pd.DataFrame:
        """Return a row a box."""
        names = ("run", "start_s", "end_s", "low_hz", "high_hz", "score")
        columns = {name: getattr(self, name) for name in names}
        return pd.DataFrame(columns | {"mean_score": self.total / self.members})

    def _columns(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]


def decide(values: Array, column: int, threshold: float | None) -> NDArray[np.bool_]:
    """Flag the frames or windows in which one class is predicted.

    With no `threshold` the scores are probabilities, the remainder of 1 is that of Noise, and the
    most probable class is predicted. Noise wins a tie.

    >>> values = np.array([[0.6, 0.1], [0.3, 0.1]])
    >>> decide(values, 0, None).tolist(), decide(values, 0, 0.3).tolist()
    ([True, False], [True, True])
    """
    if threshold is not None:
        return _reaches(values[:, column], threshold)
    noise = 1 - values.sum(axis=1, dtype=np.float64)
    return np.asarray((values.argmax(axis=1) == column) & (values[:, column] > noise))


def _reaches(scores: Array, threshold: float) -> NDArray[np.bool_]:
    """Compare in the scores' own precision, so that a stored 0.7 reaches a threshold of 0.7."""
    return np.asarray(scores >= scores.dtype.type(threshold))
