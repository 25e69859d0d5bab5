"""Lays a scan's recordings along one axis, so that all of their scores can be handled at once.

Back-to-back files touch there, and make one `run`. Whatever else there is lies apart. The axis
also gives the effort: the seconds that were recorded, so that a gap is never taken for a silence.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._utils.console import progress
from ...audio.timescale import to_true
from ...events.calls import Boxes, CallRule, decide
from ...models.base import Scores
from .raw_scores import raw_path, read_scores
from .recordings import ScannedFile, Span

_JOIN_USED_S = 10  # on either side of a join, where its scores replace those of the two files
_APART_S = 60
_SLACK_S, _CUT_S = 0.01, 0.5
_LENGTH_S = {"hour": 3600, "day": 86_400}
_UNDATED = np.iinfo(np.int64).max
_SEGMENT = np.dtype([
    ("number", "i8"), ("segment", "i8"), ("deployment", "O"), ("file", "O"), ("rate", "i8"),
    ("offset_s", "f8"), ("length_s", "f8"), ("unix", "f8"), ("run", "i8"), ("at_s", "f8"),
])  # fmt: skip


@dataclass(frozen=True)
class ScoreChunk:
    """Scores that are timed from `at_s`. Those centred within `used` count, cut to `audio`."""

    scores: Scores
    at_s: float
    used: Span
    audio: Span
    run: int
    rate: int

    def frames(self, column: int, threshold: float | None, band: Span) -> Boxes:
        """Return a class's frames that reach `threshold`, or in which it is the most probable."""
        scores, values = self.scores, self.scores.values
        rows = np.flatnonzero(decide(values, column, threshold))
        start_s = self.at_s + scores.start_s + rows * scores.hop_s
        middle_s = start_s + scores.span_s / 2
        # Frames with room between them stand for that room too, or no two would ever merge.
        extra_s = max(0, scores.hop_s - scores.span_s) / 2
        end_s = (start_s + scores.span_s + extra_s).clip(*self.audio)
        start_s = (start_s - extra_s).clip(*self.audio)
        used = (self.used[0] <= middle_s) & (middle_s <= self.used[1]) & (end_s - start_s > 1e-3)
        rows, usual = rows[used], np.array(band, np.float32)
        bands = (
            np.tile(usual, (len(rows), 1)) if scores.bands is None else scores.bands[rows, column]
        )
        bands = np.minimum(
            np.where(np.isnan(bands), usual, bands), [self.rate / 2 - 1, self.rate / 2]
        )
        return Boxes.of_frames(start_s[used], end_s[used], values[rows, column], bands, self.run)


class Timeline:
    """`segments` has a row for each unbroken part of each scanned file, in order of `at_s`."""

    def __init__(self, folder: Path, files: Sequence[ScannedFile], analysis_rate: int) -> None:
        self._folder, self._files, self.analysis_rate = folder, files, analysis_rate
        self.segments = pd.DataFrame(np.fromiter(self._rows(), _SEGMENT))

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        run, at_s = -1, 0.0
        for number, entry in self._in_order():
            for segment, (offset_s, length_s, unix) in enumerate(entry.spans()):
                if segment or not entry.follows:
                    run, at_s = run + 1, np.ceil(at_s) + _APART_S
                names = (number, segment, entry.deployment, entry.file, entry.rate)
                yield (*names, offset_s, length_s, unix, run, at_s)
                at_s += length_s

    def _in_order(self) -> Iterator[tuple[int, ScannedFile]]:
        firsts, after = [], {}
        for number, entry in enumerate(self._files):
            if entry.follows:
                after[entry.follows] = number
            elif entry.raw:
                firsts.append(number)
        for first in firsts:
            at: int | None = first
            while at is not None:
                yield at, (entry := self._files[at])
                at = after.pop(entry.raw or "", None)

    def score_chunks(self, numbers: Iterable[int] | None = None) -> Iterator[ScoreChunk]:
        """Yield the scores of the files with these `numbers`, or of all, and of their joins."""
        table = self.segments
        file, at_s, length_s, run = (
            table[name].to_numpy() for name in ("number", "at_s", "length_s", "run")
        )
        is_first = table["segment"].to_numpy() == 0
        is_joined = is_first & np.array([bool(entry.join) for entry in self._files], bool)[file]
        used_s = to_true(self.analysis_rate).seconds(_JOIN_USED_S)
        reach = np.minimum(used_s, np.minimum(length_s, np.roll(length_s, 1)) / 2)
        reach = np.append(is_joined * reach, 0)  # of the join, if any, that starts each segment
        is_wanted = is_first if numbers is None else is_first & np.isin(file, list(numbers))
        for first in progress(np.flatnonzero(is_wanted), "Reading scores", unit="file"):
            entry = self._files[file[first]]
            for _, scores in read_scores(raw_path(self._folder, entry.join)) if entry.join else ():
                used = (at_s[first] - reach[first], at_s[first] + reach[first])
                audio = (at_s[first - 1], at_s[first] + length_s[first])
                yield ScoreChunk(scores, at_s[first], used, audio, int(run[first]), entry.rate)
            for segment, scores in read_scores(raw_path(self._folder, entry.raw)):
                row = first + segment
                start_s, end_s = at_s[row], at_s[row] + length_s[row]
                used = (  # a hop of overlap, since the grids need not agree
                    start_s + reach[row] - scores.hop_s if reach[row] else -np.inf,
                    end_s - reach[row + 1] + scores.hop_s if reach[row + 1] else np.inf,
                )
                yield ScoreChunk(scores, start_s, used, (start_s, end_s), int(run[row]), entry.rate)

    def calls(self, frames: Boxes, rule: CallRule) -> pd.DataFrame:
        """Return the calls that filtered `frames` make, none of which reaches out of the audio."""
        calls = frames.calls(rule).table()
        first_s, last_s = self._run_spans[calls["run"]].T
        calls = calls.assign(
            start_s=np.maximum(calls["start_s"], first_s), end_s=np.minimum(calls["end_s"], last_s)
        )
        if self._unused.empty:
            return calls
        # A call at the end of an overlap is in both files. It counts in the one where it starts.
        (resumed_s, ended_s), reach_s = self._overlap_ends, rule.gap_s + _CUT_S
        starts_s, ends_s = np.append(calls["start_s"], np.inf), np.append(calls["end_s"], -np.inf)
        rest = np.searchsorted(ends_s[:-1], resumed_s, "right")
        first = np.searchsorted(starts_s, ended_s) - 1
        is_cut = (starts_s[rest] <= resumed_s + reach_s) & (ends_s[first] >= ended_s - reach_s)
        return calls.drop(rest[is_cut & (rest != first)]).reset_index(drop=True)

    @cached_property
    def _overlap_ends(self) -> NDArray[np.float64]:
        """Where each repeated part ends on the axis, and where the file that it repeats does."""
        ends = [
            part.assign(
                unix=(part["unix"] + part["length_s"]).round(2),
                at_s=part["at_s"] + part["length_s"],
            )
            for part in (self._unused, self.segments)
        ]
        pairs = ends[0].dropna(subset="unix").merge(ends[1], on=["deployment", "unix"])
        return np.asarray(pairs[["at_s_x", "at_s_y"]], float).T

    @cached_property
    def _run_spans(self) -> NDArray[np.float64]:
        ends = self.segments.assign(end_s=self.segments["at_s"] + self.segments["length_s"])
        return np.asarray(ends.groupby("run").agg({"at_s": "min", "end_s": "max"}))

    @cached_property
    def _unused(self) -> pd.DataFrame:
        """The parts of `segments` that are dead or repeated, in their order and their columns."""
        rows = []
        for number, entry in enumerate(self._files):
            if not (spans := sorted(map(tuple, [*entry.dead, *entry.repeated]))):
                continue
            for segment in self.segments.iloc[self._rows_of[number]].to_dict("records"):
                done_s, last_s = segment["offset_s"], segment["offset_s"] + segment["length_s"]
                for start_s, end_s in spans:
                    start_s, end_s = max(start_s, done_s), min(end_s, last_s)
                    if start_s < end_s:
                        into_s, done_s = start_s - segment["offset_s"], end_s
                        moved = {name: segment[name] + into_s for name in ("unix", "at_s")}
                        rows.append(segment | moved | {"length_s": end_s - start_s})
        return pd.DataFrame(rows, columns=self.segments.columns).sort_values("at_s")

    @cached_property
    def effort(self) -> pd.DataFrame:
        """`segments` with a `weight` of 1, and their unused parts with a `weight` of -1."""
        parts = (self.segments.assign(weight=1), self._unused.assign(weight=-1))
        return pd.concat([part for part in parts if len(part)], ignore_index=True)

    def without_unused(self, frames: Boxes) -> Boxes:
        """Drop the frames that lie wholly in dead or repeated audio."""
        if self._unused.empty:
            return frames
        return frames.take(~self.is_unused(frames.start_s, frames.end_s))

    def is_unused(self, start_s: Any, end_s: Any) -> NDArray[np.bool_]:
        """Flag the spans that lie wholly in dead or repeated audio."""
        if self._unused.empty:
            return np.zeros(len(start_s), bool)
        starts_s, ends_s = self._unused_spans
        span = np.searchsorted(starts_s, start_s + _SLACK_S, "right") - 1
        return np.asarray((span >= 0) & (end_s <= ends_s[span] + _SLACK_S))

    def minutes(self, deployment: str, minute_s: float) -> pd.DataFrame:
        """Cut a deployment's segments into minutes, of which each segment's last may be shorter.

        The columns are `row` in `segments`, `rate`, `unix`, `at_s` and `length_s`.
        """
        segments = self.segments[self.segments["deployment"] == deployment]
        counts = np.ceil(segments["length_s"] / minute_s - 1e-4).clip(lower=1).astype(int)
        minutes = segments[["rate", "unix", "at_s", "length_s"]].loc[segments.index.repeat(counts)]
        offset_s = minute_s * minutes.groupby(level=0).cumcount().to_numpy()
        minutes = minutes.reset_index(names="row")
        return minutes.assign(
            unix=minutes["unix"] + offset_s,
            at_s=minutes["at_s"] + offset_s,
            length_s=np.minimum(minutes["length_s"] - offset_s, minute_s),
        )

    def raw_path(self, number: int) -> Path:
        """Return the raw file of a recording."""
        return raw_path(self._folder, self._files[number].raw)

    def spectrogram_path(self, number: int) -> Path | None:
        """Return the raw file of a recording, if that has a spectrogram."""
        return self.raw_path(number) if self._files[number].measured else None

    @cached_property
    def _unused_spans(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        starts_s, lengths_s = self._unused[["at_s", "length_s"]].to_numpy(float).T
        spans = Boxes.of_frames(starts_s, starts_s + lengths_s, lengths_s).merged(_SLACK_S)
        return spans.start_s, spans.end_s

    def rows_at(self, times_s: Any) -> NDArray[np.intp]:
        """Return the segment in which each time lies."""
        starts = self.segments["at_s"].to_numpy()
        return np.asarray(np.searchsorted(starts, np.asarray(times_s) + 1e-6, "right") - 1)

    def in_files(self, boxes: pd.DataFrame) -> pd.DataFrame:
        """Time each box from the start of the file in which it begins, and in UTC."""
        boxes = boxes.reset_index(drop=True)
        segments = self.segments.iloc[self.rows_at(boxes["start_s"])].reset_index(drop=True)
        placed = {name: segments[name] for name in ("deployment", "file", "number")}
        placed["at_s"] = boxes["start_s"]
        for edge in ("start", "end"):
            since_s = (boxes[f"{edge}_s"] - segments["at_s"]).round(6).clip(lower=0)
            placed[f"{edge}_s"] = (segments["offset_s"] + since_s).round(6)
            placed[f"{edge}_utc"] = to_utc(segments["unix"] + since_s)
        decimals = {"low_hz": 1, "high_hz": 1, "score": 6, "mean_score": 6}
        boxes = boxes.astype(dict.fromkeys(decimals, float)).round(decimals).assign(**placed)
        order = ["deployment", "file", "start_s", "label"]
        return boxes.sort_values(order, kind="stable", ignore_index=True)

    def on_axis(self, number: int, calls: pd.DataFrame) -> pd.DataFrame:
        """Time the calls of one file along the timeline."""
        segments = self.segments.iloc[self._rows_of[number]]
        which = segments["offset_s"].searchsorted(calls["start_s"].to_numpy(), "right") - 1
        shift_s = (segments["at_s"] - segments["offset_s"]).to_numpy()[which]
        return calls.assign(
            start_s=calls["start_s"] + shift_s,
            end_s=calls["end_s"] + shift_s,
            run=segments["run"].to_numpy()[which],
        )

    @cached_property
    def _rows_of(self) -> dict[int, NDArray[np.intp]]:
        return dict(self.segments.groupby("number").indices)


def to_utc(unix: pd.Series) -> pd.Series:
    """Turn seconds since 1970 into times, to the millisecond."""
    known = unix.notna()
    milliseconds = (unix.where(known, 0) * 1000).round().astype("int64")
    return pd.to_datetime(milliseconds, unit="ms", utc=True).where(known)


def count_presence(
    calls: pd.DataFrame, segments: pd.DataFrame, audible: Callable[[int], list[str]], *, by: str
) -> pd.DataFrame:
    """Return the rows of `presence.csv` for a timeline's `effort`. Calls count where they start."""
    length_s, keys = _LENGTH_S[by], ["deployment", "slot", "label"]
    effort = _effort(segments, length_s)
    pairs = [(rate, name) for rate in effort["rate"].unique() for name in audible(rate)]
    effort = effort.merge(pd.DataFrame(pairs, columns=["rate", "label"]))
    table = effort.groupby(keys)[["effort_s"]].sum().round(3).abs()
    counts = calls.assign(slot=_slots(calls["start_utc"], length_s)).groupby(keys).size()
    table.insert(0, "calls", counts.reindex(table.index, fill_value=0))
    table = table.reset_index()
    times = to_utc(table["slot"].where(table["slot"] != _UNDATED) * float(length_s))
    return table.assign(slot=times).rename(columns={"slot": f"{by}_utc"})


def _slots(times: pd.Series, length_s: int) -> NDArray[np.int64]:
    since = pd.to_datetime(times, utc=True, format="ISO8601") - pd.Timestamp(0, tz="UTC")
    slots = (since.dt.total_seconds() // length_s).to_numpy()
    return np.where(np.isnan(slots), _UNDATED, np.nan_to_num(slots).astype(np.int64))


def _effort(segments: pd.DataFrame, length_s: int) -> pd.DataFrame:
    """Cut the segments at each full hour or day, and add up the seconds in each."""
    start = segments["unix"].to_numpy()
    end, dated = start + segments["length_s"].to_numpy(), ~np.isnan(start)
    first = np.where(dated, start // length_s, 0).astype(np.int64)
    counts = np.where(dated, np.ceil((end - 1e-4) / length_s) - first, 1).astype(int).clip(1)
    rows = np.repeat(np.arange(len(segments)), counts)
    slots = first[rows] + np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    within = np.clip([start[rows], end[rows]], slots * length_s, (slots + 1) * length_s)
    repeated = segments.iloc[rows]
    recorded_s = np.where(dated[rows], within[1] - within[0], repeated["length_s"])
    cut = repeated[["deployment", "rate"]].assign(
        slot=np.where(dated[rows], slots, _UNDATED),
        effort_s=recorded_s * repeated["weight"].to_numpy(),
    )
    return cut.groupby(["deployment", "rate", "slot"], as_index=False).sum()
