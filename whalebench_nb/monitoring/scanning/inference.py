"""Runs any model along audio of any length, a chunk at a time, to the last second.

Scans files, and the joins between them, into raw scores, on threads or on a cluster. The work is
in slowed seconds (see `timescale`), and the scores are stored in true ones.
"""

import hashlib
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..._utils.console import progress
from ..._utils.files import plain
from ..._utils.parallel import Workers, prefetch
from ...audio.reading import AudioStream, probe_audio, read_spans
from ...audio.timescale import rate_of, to_slowed, to_true
from ...errors import InputError
from ...models.base import Model, Scores, map_with, slowed_context_s, slowed_scores
from ...models.fcn.front_end import FADE
from ...models.fcn.model import FCN
from ...windows import HOP_S, SAMPLE_RATE, WINDOW, to_samples
from ..scan.folder import StoredScan
from ..scan.levels import storing_spectra
from ..scan.raw_scores import RawWriter, raw_path, writing_raw
from ..scan.recordings import ScannedFile
from .model import ModelChoice, load_choice

Samples = NDArray[np.float32]
CHUNK_S = 4 * 3600  # a shorter file reaches the model whole, as it does in the benchmark
JOIN_CONTEXT_S = 30  # on either side of a join
_PIECE_S, _PIECES_AHEAD = 600, 12  # so that reading goes on while the model scores a chunk
_TASKS_A_JOB = 500  # enough that loading the model is a small part of a job
_SLACK = 1e-6
Task = TypeVar("Task", ScannedFile, tuple[ScannedFile, ScannedFile])  # a file, or a join
Outcome = dict[str, Any] | str  # the metadata of the raw scores, or an error message


@dataclass(frozen=True)
class Scanner:
    """Writes raw scores into a scan's folder."""

    scan: StoredScan
    model: ModelChoice
    module: str | None
    workers: Workers | None

    def run(self, tasks: Sequence[Task], label: str) -> Iterator[tuple[Task, Outcome]]:
        """Yield each task with its outcome, in any order."""
        with progress(None, label, unit="file", total=len(tasks)) as bar:
            bar.unit_scale = True
            if self.workers is None:
                yield from zip(tasks, self._run_here(tasks, bar.update), strict=True)
                return
            at_once = len(self.workers)
            count = min(len(tasks), math.ceil(len(tasks) / (_TASKS_A_JOB * at_once)) * at_once)
            shares = [tasks[first::count] for first in range(count)]
            worker = Scanner(replace(self.scan, files=[]), None, self.module, None)
            jobs = [partial(worker._job, share) for share in shares]
            for done, outcomes in self.workers.run(jobs, self.scan.path):
                bar.update(len(outcomes))
                yield from zip(shares[done], outcomes, strict=True)

    def _job(self, tasks: Sequence[Task]) -> list[Outcome]:
        return list(self._run_here(tasks, lambda _: None))

    def _run_here(
        self, tasks: Sequence[Task], advance: Callable[[float], object]
    ) -> Iterator[Outcome]:
        model, scan = load_choice(self.scan, self.model, self.module), self.scan
        stopped, counting = threading.Event(), threading.Lock()

        def count(share: float) -> None:
            if stopped.is_set():  # or a long file would hold up Ctrl-C
                raise InterruptedError
            with counting:
                advance(share)

        def run_task(task: Task) -> Outcome:
            try:
                if isinstance(task, ScannedFile):
                    channel, target = task.channel or scan.channel, raw_path(scan.path, task.raw)
                    return scan_file(model, Path(task.path), channel, target, count)
                count(1)
                return scan_join(model, *task, scan.channel, raw_path(scan.path, task[1].join))
            except InputError as error:
                return str(error)

        try:
            yield from map_with(model)(run_task, tasks)
        finally:
            stopped.set()


def scan_audio(model: Model, blocks: Iterable[Samples]) -> Iterator[Scores]:
    """Yield the scores of one unbroken recording in parts, timed from its start.

    Chunks overlap by the model's `context_s`, and start on its grid of frames.
    """
    context_s = slowed_context_s(model)
    buffer: list[Samples] = []
    n_buffered = offset = done = 0  # `done` frames of the buffer have been given already
    wanted = SAMPLE_RATE * (CHUNK_S + 2 * context_s)
    for block in blocks:
        buffer.append(block)
        if (n_buffered := n_buffered + len(block)) <= wanted:
            continue
        audio = np.concatenate(buffer)
        scores = _scores(model, audio)
        ready = _frames_by(scores, len(audio) / SAMPLE_RATE - context_s - scores.span_s)
        yield _part(scores, done, ready, offset)
        cut, passed = _cut_before(scores, ready, context_s, _period(model))
        buffer, n_buffered = [audio[cut:]], n_buffered - cut
        offset, done = offset + cut, ready - passed
        wanted = n_buffered + SAMPLE_RATE * CHUNK_S
    if offset + n_buffered >= WINDOW:
        yield _part(_to_the_end(model, np.concatenate(buffer), context_s), done, None, offset)
    elif n_buffered:
        scores = _scores(model, _padded(np.concatenate(buffer), WINDOW - n_buffered))
        yield _part(scores, 0, max(1, _frames_by(scores, n_buffered / SAMPLE_RATE)), 0)


def _scores(model: Model, audio: Samples) -> Scores:
    try:
        scores = slowed_scores(model, model.scores(audio))
        if scores.bands is not None and scores.bands.shape != (*scores.values.shape, 2):
            raise InputError(f"gave bands of shape {scores.bands.shape}, not (frames, classes, 2).")
        if scores.start_s + (len(scores.values) - 1) * scores.hop_s > 2 * len(audio) / SAMPLE_RATE:
            raise InputError("gave scores far past the end. Check its start_s, hop_s and span_s.")
    except InputError as error:
        raise InputError(f"the model {model.name!r} {error}") from None
    return scores


def _frames_by(scores: Scores, time_s: float) -> int:
    """Return how many frames start before `time_s`."""
    count = math.ceil((time_s - scores.start_s) / scores.hop_s - _SLACK)
    return max(0, min(count, len(scores.values)))


def _period(model: Model) -> int:
    """Return the number of frames at whose multiples the audio can be cut."""
    return model.design.front_end.period if isinstance(model, FCN) else 1


def _cut_before(scores: Scores, frame: int, context_s: float, period: int = 1) -> tuple[int, int]:
    """Return a sample on the grid that leaves `frame` its context, and the frames before it."""
    hop = Fraction(scores.hop_s * SAMPLE_RATE).limit_denominator(10_000)
    latest = frame * scores.hop_s - context_s - scores.span_s - abs(scores.start_s)
    periods = math.floor(max(0, latest) * SAMPLE_RATE / hop.numerator / period) * period
    return periods * hop.numerator, periods * hop.denominator


def _part(scores: Scores, first: int, last: int | None, offset: int) -> Scores:
    return replace(
        scores,
        start_s=scores.start_s + first * scores.hop_s + offset / SAMPLE_RATE,
        values=scores.values[first:last],
        bands=None if scores.bands is None else scores.bands[first:last],
    )


def _to_the_end(model: Model, audio: Samples, context_s: float) -> Scores:
    """Score `audio`, with one more frame where a grid of windows would drop its tail."""
    duration_s = len(audio) / SAMPLE_RATE
    scores = _scores(model, audio)
    count = len(scores.values)
    if scores.start_s + (count - 1) * scores.hop_s + scores.span_s >= duration_s - 1 / SAMPLE_RATE:
        return scores
    cut, passed = _cut_before(scores, count, max(context_s, WINDOW / SAMPLE_RATE))
    longer = _scores(model, _padded(audio[cut:], math.ceil(scores.hop_s * SAMPLE_RATE)))
    tail = _part(longer, count - passed, count - passed + 1, 0)
    bands = None if scores.bands is None else np.concatenate([scores.bands, tail.bands])
    return replace(scores, values=np.concatenate([scores.values, tail.values]), bands=bands)


def _padded(audio: Samples, more: int) -> Samples:
    """Mirror the audio past its end. A fade at either end would thump, so it is mirrored over."""
    fade = FADE if len(audio) > 4 * FADE else 0
    return np.pad(audio[fade : len(audio) - fade], (fade, fade + more), "reflect")


def scan_clips(model: Model, clips: Iterable[Samples], folder: Path, key: str) -> None:
    """Write the raw scores and spectra of clips, for `StoredScan.calls_in_clips`."""
    with writing_raw(raw_path(folder, key)) as raw:
        for segment, clip in enumerate(clips):
            _scan_segment(model, [clip], raw, segment)


def _scan_segment(model: Model, blocks: Iterable[Samples], raw: RawWriter, segment: int) -> None:
    for scores in scan_audio(model, storing_spectra(blocks, raw, segment)):
        raw.add_scores(to_true(rate_of(model)).convert(scores), segment)


def scan_file(
    model: Model, path: Path, channel: int, target: Path, advance: Callable[[float], None]
) -> dict[str, Any]:
    """Write a file's raw scores and spectra, and return their metadata.

    `advance` is called with each share of the file that is done.
    """
    rate = rate_of(model)
    header = replace(probe_audio(path, channel), analysis_rate=rate)
    stream = AudioStream(path, channel, rate)
    digest = hashlib.sha256()

    def blocks() -> Iterator[Samples]:
        with closing(prefetch(_gathered(stream), _PIECES_AHEAD)) as pieces:
            for piece in pieces:
                digest.update(piece.tobytes())
                yield piece
                advance(len(piece) / max(1, header.n_samples))

    offsets_s = np.array([part.offset_s for part in header.stretches[1:]])
    edges = to_samples(to_slowed(rate).seconds(offsets_s)).tolist()
    with writing_raw(target) as raw:
        for segment, pairs in groupby(_by_segment(blocks(), edges), key=lambda pair: pair[0]):
            try:
                _scan_segment(model, (block for _, block in pairs), raw, segment)
            except InputError as error:
                raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
        if not raw.metadata["parts"]:
            raise InputError(f"{path}: too short to hold one sample at {rate} Hz.")
        info = stream.info
        raw.metadata |= {
            "rate": info.rate,
            "channels": info.channels,
            "duration_s": info.frames / info.rate,
            "stretches": [[part.offset_s, part.start_utc.isoformat()] for part in info.stretches],
            "problems": plain(info.problems),
            "sound": digest.hexdigest()[:24],
            "dead": info.dead,
            "clipped": info.clipped,
        }
    return raw.metadata


def _gathered(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """Join the blocks into pieces: at a high rate, each is only seconds long."""
    buffer, count = [], 0
    for block in blocks:
        buffer.append(block)
        if (count := count + len(block)) >= _PIECE_S * SAMPLE_RATE:
            yield np.concatenate(buffer)
            buffer, count = [], 0
    if count:
        yield np.concatenate(buffer)


def _by_segment(blocks: Iterable[Samples], edges: list[int]) -> Iterator[tuple[int, Samples]]:
    """Cut the blocks at the gaps of a file, and number the segments."""
    at = 0
    for block in blocks:
        first, last = np.searchsorted(edges, [at, at + len(block) - 1], "right").tolist()
        parts = np.split(block, [edge - at for edge in edges[first:last]])
        yield from ((number, part) for number, part in enumerate(parts, first) if len(part))
        at += len(block)


def scan_join(
    model: Model, earlier: ScannedFile, later: ScannedFile, channel: int, target: Path
) -> dict[str, Any]:
    """Score the end of one file and the start of the next as one, timed from the join.

    Each file keeps the scores that it has alone, so a new neighbour costs only this.
    """
    if not (earlier.is_present() and later.is_present()):
        raise InputError("the recordings that were scanned are no longer there.")
    offset_s, length_s, _ = list(earlier.spans())[-1]
    scale = to_true(rate := rate_of(model))
    context_s, hop_s = scale.seconds(JOIN_CONTEXT_S), scale.seconds(HOP_S)
    from_s = offset_s + max(0, length_s - context_s) // hop_s * hop_s
    spans = [
        (Path(earlier.path), from_s, earlier.duration_s),
        (Path(later.path), 0, min(context_s, next(later.spans())[1])),
    ]
    with writing_raw(target) as raw:
        for scores in scan_audio(model, [read_spans(spans, later.sensor or channel, rate)]):
            raw.add_scores(scale.convert(scores))
        for part in raw.metadata["parts"]:
            part["start_s"] += from_s - earlier.duration_s
    return raw.metadata
