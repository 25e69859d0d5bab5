"""Runs any model along audio of any length, a chunk at a time, to the last second."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..features.fcn import FADE
from ..models import Model, Scores
from ..models.interface import checked_scores
from ..windows import RATE, WINDOW

Samples = NDArray[np.float32]
CHUNK_S = 4 * 3600  # a shorter file reaches the model whole, as it does in the benchmark
_SLACK = 1e-6


def scan_audio(model: Model, blocks: Iterable[Samples]) -> Iterator[Scores]:
    """Yield the scores of one unbroken recording in parts, timed from its start.

    Chunks overlap by the model's `context_s`, and start on its grid of frames.
    """
    context_s = float(getattr(model, "context_s", math.inf))
    held: list[Samples] = []
    n_held = offset = done = 0  # `done` frames of the held audio have been given already
    wanted = RATE * (CHUNK_S + 2 * context_s)
    for block in blocks:
        held.append(block)
        if (n_held := n_held + len(block)) <= wanted:
            continue
        audio = np.concatenate(held)
        scores = _scores(model, audio)
        ready = _frames_by(scores, len(audio) / RATE - context_s - scores.span_s)
        yield _part(scores, done, ready, offset)
        cut, passed = _cut_before(scores, ready, context_s)
        held, n_held, offset, done = [audio[cut:]], n_held - cut, offset + cut, ready - passed
        wanted = n_held + RATE * CHUNK_S
    if offset + n_held >= WINDOW:
        yield _part(_to_the_end(model, np.concatenate(held), context_s), done, None, offset)
    elif n_held:
        scores = _scores(model, _padded(np.concatenate(held), WINDOW - n_held))
        yield _part(scores, 0, max(1, _frames_by(scores, n_held / RATE)), 0)


def _scores(model: Model, audio: Samples) -> Scores:
    try:
        scores = checked_scores(model.scores(audio), len(model.classes))
        if scores.bands is not None and scores.bands.shape != (*scores.values.shape, 2):
            raise InputError(f"gave bands of shape {scores.bands.shape}, not (frames, classes, 2).")
        if scores.start_s + (len(scores.values) - 1) * scores.hop_s > 2 * len(audio) / RATE:
            raise InputError("gave scores far past the end. Check its start_s, hop_s and span_s.")
    except InputError as error:
        raise InputError(f"the model {model.name!r} {error}") from None
    return scores


def _frames_by(scores: Scores, time_s: float) -> int:
    """Return how many frames start before `time_s`."""
    count = math.ceil((time_s - scores.start_s) / scores.hop_s - _SLACK)
    return max(0, min(count, len(scores.values)))


def _cut_before(scores: Scores, frame: int, context_s: float) -> tuple[int, int]:
    """Return a sample on the grid that leaves `frame` its context, and the frames before it."""
    hop = Fraction(scores.hop_s * RATE).limit_denominator(10_000)
    latest = frame * scores.hop_s - context_s - scores.span_s - abs(scores.start_s)
    periods = math.floor(max(0, latest) * RATE / hop.numerator)
    return periods * hop.numerator, periods * hop.denominator


def _part(scores: Scores, first: int, last: int | None, offset: int) -> Scores:
    return replace(
        scores,
        start_s=scores.start_s + first * scores.hop_s + offset / RATE,
        values=scores.values[first:last],
        bands=None if scores.bands is None else scores.bands[first:last],
    )


def _to_the_end(model: Model, audio: Samples, context_s: float) -> Scores:
    """Score `audio`, with one more frame where a grid of windows would drop its tail."""
    duration_s = len(audio) / RATE
    scores = _scores(model, audio)
    count = len(scores.values)
    if scores.start_s + (count - 1) * scores.hop_s + scores.span_s >= duration_s - 1 / RATE:
        return scores
    cut, passed = _cut_before(scores, count, max(context_s, WINDOW / RATE))
    longer = _scores(model, _padded(audio[cut:], math.ceil(scores.hop_s * RATE)))
    tail = _part(longer, count - passed, count - passed + 1, 0)
    bands = None if scores.bands is None else np.concatenate([scores.bands, tail.bands])
    return replace(scores, values=np.concatenate([scores.values, tail.values]), bands=bands)


def _padded(audio: Samples, more: int) -> Samples:
    """Mirror the audio past its end. A fade at either end would thump, so it is mirrored over."""
    fade = FADE if len(audio) > 4 * FADE else 0
    return np.pad(audio[fade : len(audio) - fade], (fade, fade + more), "reflect")
