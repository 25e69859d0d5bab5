"""The fcn's examples: segments of the recordings, their features, and random crops of those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..._utils.cache import cached_for
from ...audio.recording import Recording
from ...labels import marks_noise
from ...training import Batch, pick_validation
from ...windows import WHOLE_BAND, Array, to_samples
from ..base import for_each_recording
from .front_end import FRAME_S, apply_gain, count_frames
from .recipe import AnyFrontEnd, Design, FrameRecipe

_SEGMENT_S = (60, 300)
_MOST_AT_ONCE = 150_000  # frames
_FEWEST_SEGMENTS = 20  # a small data set gets shorter ones
_ALL_CORE_S, _LONGEST_FLANK_S = 2, 7  # a window within a call must still reach its core
_SHORTEST_CALL = 4  # frames, so that no crop steps over a call or its middle
_SHORTEST_SONG_S = 5
_GAIN_HZ = (5, 15, 35, 70, 124)
_TRANSIENT = 1  # in the units of the front end, about 6 dB above the background


@dataclass(frozen=True, eq=False)
class ConcatenatedFeatures:
    """Segments of spectrogram that are joined end to end, with one row for each frame.

    Attributes
    ----------
    frames : array, shape (frames, bins)
        The output of the front end.
    targets : array, shape (frames, 4 × classes)
        Four groups of columns: whether the frame lies in a call, whether it lies in the core of a
        call, and the logs of that call's low and high frequency, or zeros.
    known : array, shape (frames, 1)
        0 where a frame is neither a call nor Noise.
    calls : DataFrame
        The calls, with times that count from the first frame.
    """

    frames: Array
    targets: Array
    known: Array
    calls: pd.DataFrame

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def hours(self) -> float:
        """The total duration."""
        return len(self) * FRAME_S / 3600

    def count_calls(self, classes: Sequence[str]) -> dict[str, int]:
        """Return the number of calls of each class."""
        return {name: int((self.calls["label"] == name).sum()) for name in classes}


def flank_s(length_s: Any, share: float) -> Any:
    """Return how much at either end of a box is not its core. A short call is all core.

    >>> flank_s(np.array([1, 12, 60]), 0.3).tolist()
    [0.0, 3.0, 7.0]
    """
    return np.clip(share * (length_s - _ALL_CORE_S), 0, _LONGEST_FLANK_S)


def split_segments(
    recordings: Sequence[Recording],
    classes: Sequence[str],
    recipe: FrameRecipe,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the segments to train on, and those of other recordings to validate on."""
    segments, counts = _cut(recordings, classes)
    share, most_hours = recipe.validation_share, recipe.most_hours
    is_validation = pick_validation(segments["recording"].to_numpy(), counts, share, rng)
    hours = (segments["last"] - segments["first"]).to_numpy() * FRAME_S / 3600
    training, validation = (
        segments[part][_limit_hours(hours[part], counts[part, :-1], limit, rng)]
        for part, limit in ((~is_validation, most_hours), (is_validation, most_hours / 4))
    )
    return training, validation


def _cut(recordings: Sequence[Recording], classes: Sequence[str]) -> tuple[pd.DataFrame, Array]:
    """Return the reviewed segments, with their calls of each class and frames of Noise."""
    total_s = sum(recording.duration_s for recording in recordings)
    length_s = np.clip(total_s / _FEWEST_SEGMENTS, *_SEGMENT_S)
    rows, counts = [], []
    for number, recording in enumerate(recordings):
        n_frames = count_frames(int(to_samples(recording.duration_s)))
        n_parts = max(1, round(recording.duration_s / length_s))
        edges = np.linspace(0, n_frames, n_parts + 1).astype(int)
        begin, stop = _frame_spans(recording.calls, n_frames)
        labels, is_noise = recording.calls["label"].to_numpy(object), np.ones(n_frames, bool)
        for row in np.flatnonzero([not marks_noise(str(label)) for label in labels]):
            is_noise[begin[row] : stop[row]] = False
        middles = ((begin + stop) // 2)[:, None]
        for first, last in pairwise(edges):
            inside = (first <= middles) & (middles < last) & (labels[:, None] == list(classes))
            if is_noise[first:last].any() or inside.any():
                rows.append((number, first, last))
                counts.append([*inside.sum(axis=0), is_noise[first:last].sum()])
    table = pd.DataFrame(rows, columns=["recording", "first", "last"], dtype=int)
    return table, np.reshape(counts, (-1, len(classes) + 1))


def _limit_hours(hours: Array, counts: Array, limit: float, rng: np.random.Generator) -> Array:
    """Select up to `limit` hours of segments: half from all, and half from each class in turn."""
    pools = [np.flatnonzero(column) for column in counts.T]
    turns = np.full(len(hours), np.inf)
    for pool, pace in [(np.arange(len(hours)), 1), *((pool, len(pools)) for pool in pools)]:
        turns[pool] = np.minimum(turns[pool], pace * rng.permutation(len(pool)))
    order = np.argsort(turns, kind="stable")
    return np.isin(np.arange(len(hours)), order[np.cumsum(hours[order]) <= limit])


def concatenate_features(
    recordings: Sequence[Recording],
    parts: Sequence[pd.DataFrame],
    classes: Sequence[str],
    front_end: AnyFrontEnd,
    flank_share: float,
) -> list[ConcatenatedFeatures]:
    """Return the features of each table of segments. No recording is read more than once."""
    arrays, placed = [], []
    for number, table in enumerate(parts):
        lengths = table["last"] - table["first"]
        placed.append(table.assign(part=number, at=lengths.cumsum() - lengths))
        widths = (front_end.width, 4 * len(classes), 1)
        arrays.append([np.zeros((lengths.sum(), width), np.float16) for width in widths])
    by_recording = dict(iter(pd.concat(placed).groupby("recording")))
    found: dict[int, list[tuple[int, float, float, str]]] = {}

    def fill(number: int) -> None:
        samples, table = recordings[number].samples(), recordings[number].calls
        frame_targets = _frame_targets(table, count_frames(len(samples)), classes, flank_share)
        boxes = table.loc[table["label"].isin(classes), ["start_s", "end_s", "label"]].to_numpy()
        middles = boxes[:, :2].astype(float).mean(axis=1) / FRAME_S
        segments = by_recording[number][["first", "last", "part", "at"]].to_numpy().tolist()
        spans, found[number] = [(first, last) for first, last, *_ in segments], []
        for (first, last, part, at), frames in zip(
            segments, _frames_of(samples, spans, front_end), strict=True
        ):
            values = (frames, *(array[first:last] for array in frame_targets))
            for array, value in zip(arrays[part], values, strict=True):
                array[at : at + len(value)] = value
            shift_s, here = (at - first) * FRAME_S, (first <= middles) & (middles < last)
            found[number] += [(part, a + shift_s, b + shift_s, name) for a, b, name in boxes[here]]

    for_each_recording(fill, by_recording)
    calls = [call for number in sorted(found) for call in found[number]]
    columns = ["start_s", "end_s", "label"]
    return [
        ConcatenatedFeatures(
            frames,
            targets,
            known,
            pd.DataFrame([call[1:] for call in calls if call[0] == part], columns=columns),
        )
        for part, (frames, targets, known) in enumerate(arrays)
    ]


def _frames_of(
    samples: Array, spans: Sequence[tuple[int, int]], front_end: AnyFrontEnd
) -> Iterator[Array]:
    """Yield the frames of each span, in half precision to save memory."""
    cached, n_frames = cached_for(samples), count_frames(len(samples))

    def frames(first: int, last: int) -> Array:
        settings = (front_end, first, last)
        return cached(settings, lambda: front_end.frames(samples, first, last).astype(np.float16))

    # One pass over a file is quicker than many with their surroundings, if most of it is used.
    is_most = 2 * sum(last - first for first, last in spans) > n_frames
    whole = frames(0, n_frames) if is_most and n_frames <= _MOST_AT_ONCE else None
    for first, last in spans:
        yield frames(first, last) if whole is None else whole[first:last]


def _frame_spans(calls: pd.DataFrame, n_frames: int) -> tuple[Array, Array]:
    start, end = (calls[name].to_numpy(float) / FRAME_S for name in ("start_s", "end_s"))
    extra = np.maximum(0, _SHORTEST_CALL - (end - start)) / 2
    begin = np.clip(np.rint(start - extra), 0, max(n_frames - 1, 0)).astype(int)
    return begin, np.clip(np.rint(end + extra), begin + 1, max(n_frames, 1)).astype(int)


def _frame_targets(
    calls: pd.DataFrame, n_frames: int, classes: Sequence[str], flank_share: float
) -> tuple[Array, Array]:
    """Return a recording's `targets` and `known`."""
    targets, known = np.zeros((n_frames, 4, len(classes)), np.float16), np.ones((n_frames, 1), bool)
    begin, stop = _frame_spans(calls, n_frames)
    bands = np.log(calls[["low_hz", "high_hz"]].to_numpy(float).clip(*WHOLE_BAND))
    bands[np.isnan(bands).any(axis=1)] = 0
    for row, label in enumerate(calls["label"]):
        frames = slice(begin[row], stop[row])
        if label in classes:
            of_class = targets[:, :, list(classes).index(label)]
            of_class[frames, 0], of_class[frames, 2:] = 1, bands[row]
            flank = round(flank_s((stop[row] - begin[row]) * FRAME_S, flank_share) / FRAME_S)
            of_class[begin[row] + flank : stop[row] - flank, 1] = 1
        elif not marks_noise(str(label)):
            known[frames] = False
    return targets.reshape(n_frames, -1), known


class Crops:
    """Examples that are cut from `features`. The network sees one frame in every `stride`.

    Half of the random crops contain a call, and every class is drawn equally often.
    """

    def __init__(
        self, features: ConcatenatedFeatures, design: Design, recipe: FrameRecipe, count: int
    ) -> None:
        self._features, self._frequencies = features, design.front_end.frequencies
        self._recipe, self._count = recipe, count
        self._steps = np.arange(0, round(recipe.crop_s / FRAME_S), design.stride)[:, None]
        self._n_classes = features.targets.shape[1] // 4
        middles = (features.calls["start_s"] + features.calls["end_s"]) / 2 / FRAME_S
        self._calls = [group.to_numpy(int) for _, group in middles.groupby(features.calls["label"])]
        lengths_s = features.calls["end_s"] - features.calls["start_s"]
        is_song = lengths_s.groupby(features.calls["label"]).transform("median") >= _SHORTEST_SONG_S
        self._song = middles[is_song].to_numpy(int)
        self._known = np.flatnonzero(features.known[::10]) * 10

    def __len__(self) -> int:
        return self._count if len(self._known) else 0

    def in_order(self, size: int) -> Iterator[Batch]:
        """Yield crops that are spread evenly over the features, without augmentation."""
        last = max(0, len(self._features) - self._steps.max())
        starts = np.linspace(0, last, len(self)).astype(int)
        for first in range(0, len(starts), size):
            yield self._cut(starts[first : first + size] + self._steps)

    def shuffled(self, size: int, rng: np.random.Generator, *, augmented: float) -> Iterator[Batch]:
        """Yield an epoch's batches of random crops."""
        crowded_share = self._recipe.crowded_share * bool(len(self._song))
        for first in range(0, len(self) - size + 1, size):
            pools = [
                self._calls[rng.integers(len(self._calls))] if number % 2 else self._known
                for number in range(first, first + size)
            ]
            frames, targets, known = self._cut(self._rows_around(pools, rng))
            for crop in range(round(augmented * size)):
                if crowded_share and rng.random() < crowded_share:
                    for _ in range(rng.integers(1, 4)):
                        self._add_singer(frames[:, crop], targets[:, crop], rng)
                if rng.random() < self._recipe.mixed_share:
                    self._mix(frames[:, crop], rng)
                for _ in range(rng.poisson(self._recipe.swells)):
                    self._random_gain(frames[:, crop], rng)
                self._distort(frames[:, crop], targets[:, crop], rng)
            yield frames, targets, known

    def _rows_around(self, pools: Sequence[Array], rng: np.random.Generator) -> Array:
        """Return the rows of a crop around a random frame of each pool, at a random tempo."""
        anchors = np.array([pool[rng.integers(len(pool))] for pool in pools])
        tempo = 1 + self._recipe.tempo_shift * rng.uniform(-1, 1, len(pools))
        steps = self._steps - rng.uniform(0, self._steps.max(), len(pools))
        return np.asarray(anchors + np.rint(steps * tempo), int)

    def _cut(self, rows: Array) -> Batch:
        """Return crops with time as the first axis. They wrap around at the ends."""
        rows, features = rows % len(self._features), self._features
        frames, targets, known = (
            array[rows].astype(np.float32)
            for array in (features.frames, features.targets, features.known)
        )
        return frames, targets, known

    def _other_crop(self, pool: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Return a crop around a frame of `pool`, with its targets and its known frames."""
        frames, targets, known = self._cut(self._rows_around([pool], rng))
        return frames[:, 0], targets[:, 0], known[:, 0]

    def _mix(self, frames: Array, rng: np.random.Generator) -> None:
        """Mix a crop with the transient sounds of another crop, leaving out its calls."""
        other, targets, known = self._other_crop(self._known, rng)
        other *= known * (1 - targets[:, : self._n_classes].max(axis=1, keepdims=True))
        _overlay(frames, other, rng.uniform(0.5, 1))

    def _add_singer(self, frames: Array, targets: Array, rng: np.random.Generator) -> None:
        """Add the calls of a crop that has song, with their targets."""
        other, other_targets, _ = self._other_crop(self._song, rng)
        other *= other_targets[:, : self._n_classes].max(axis=1, keepdims=True)
        _overlay(frames, other, 1)
        np.maximum(targets, other_targets, out=targets)

    def _random_gain(self, frames: Array, rng: np.random.Generator) -> None:
        """Apply a random broadband gain to a part of a crop, as a knock or a fault would."""
        length = round((len(frames) / 3) ** rng.random()) + 1
        part, hz = frames[rng.integers(len(frames)) :][:length], np.concatenate(self._frequencies)
        db = np.interp(hz, _GAIN_HZ, rng.uniform(-8, 14) * rng.uniform(0.4, 1.2, len(_GAIN_HZ)))
        part[:] = apply_gain(part, db)

    def _distort(self, frames: Array, targets: Array, rng: np.random.Generator) -> None:
        """Shift the pitch of a crop, change its contrast, and add noise."""
        recipe = self._recipe
        ratio = 1 + recipe.pitch_shift * rng.uniform(-1, 1)
        contrast = 1 + recipe.contrast_shift * rng.uniform(-1, 1)
        noise = _noise(frames.size)[rng.integers(frames.size) :][: frames.size]
        shifted = frames[:, self._bins_at(ratio)]
        frames[:] = contrast * shifted + recipe.noise * noise.reshape(frames.shape)
        bands = targets[:, 2 * self._n_classes :]
        bands += np.log(ratio) * (bands > 0)

    def _bins_at(self, ratio: float) -> Array:
        """Return the bin that each bin takes its value from, to raise the pitch by `ratio`."""
        sources, first = [], 0
        for hz in self._frequencies:
            sources.append(first + np.interp(hz / ratio, hz, np.arange(len(hz))))
            first += len(hz)
        return np.asarray(np.rint(np.concatenate(sources)), int)


def _overlay(frames: Array, other: Array, contrast: float) -> None:
    """Lay the transient sounds of `other` over `frames`, in place."""
    # The quiet values are lowered out of reach, because a mask would take six times as long.
    quiet = (other <= _TRANSIENT) * np.float32(1e6)
    np.maximum(frames, other * contrast - quiet, out=frames)


@cache
def _noise(size: int) -> Array:
    """Return a pool of noise from which to slice `size` values, because drawing it is slow."""
    return np.random.default_rng(0).standard_normal(2 * size, np.float32)
