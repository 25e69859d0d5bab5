"""The fcn's front end: spectrograms in which each frequency bin is divided by its background.

The background changes slowly, so it is estimated once for each *cell* of 3 s. Every step uses a
fixed amount of audio on either side of a frame. A frame therefore does not depend on the gain of
the recording, or on which border between cells the audio was cut at.

`FirstFrontEnd` estimates the background at every frame, which is slow. Stored models use it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from math import ceil, gcd
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pydantic import ConfigDict, PositiveInt
from scipy import fft, ndimage

from ...windows import SAMPLE_RATE, Array

Floats = NDArray[np.float32]
HOP_LENGTH = 25
FRAME_S = HOP_LENGTH / SAMPLE_RATE
FADE = 40  # samples at either end that are ignored, because some files fade in and out
BATCH = 256  # rows, which fit the processor's cache
_SPACINGS = (47, 37, 29, 23, 11, 5)  # primes, so that no periodic song lines up with them
Number = int | float  # A whole number stays one when a design is stored again.
_CELL = 30  # frames
_CELL_S = _CELL * FRAME_S
_BACKGROUND_HOP = 3  # frames between the spectra that a background is estimated from
_BURST_RADIUS = 2  # cells. A sound that is shorter than twice this makes nothing a dropout.
# Audio that is 16 dB below the audio within this time is a dropout, and not background. The factor
# applies to the root of the amplitude.
_DROPOUT, _DROPOUT_RADIUS_S = 0.4, 60
_DROPOUT_RADIUS = round(_DROPOUT_RADIUS_S / _CELL_S)
# A bin whose amplitude is this share of the mean of all bins is empty, as it is above the Nyquist
# frequency of a slow recorder.
_EMPTY = 3e-3
_NOISE_VALUE = 0.7  # about the value of the background in a frame, which is subtracted
_CELLS_AT_ONCE = 64  # which fit the processor's cache


def count_frames(n_samples: int) -> int:
    """Return how many frames cover `n_samples`. The last may reach past the end."""
    return -(-n_samples // HOP_LENGTH)


def amplitudes(samples: Floats, frames: range, n_fft: int, bins: slice) -> Floats:
    """Return the spectra that are centred on `frames`. The recording is mirrored at its ends."""
    start = frames[0] * HOP_LENGTH + (HOP_LENGTH - n_fft) // 2
    stop = start + (frames[-1] - frames[0]) * HOP_LENGTH + n_fft
    fade = FADE if len(samples) > 4 * FADE else 0
    low, high = max(start, fade), min(stop, len(samples) - fade)
    audio = np.pad(samples[low:high], (low - start, stop - high), "reflect")
    windows = sliding_window_view(audio, n_fft)[:: HOP_LENGTH * frames.step]
    amplitude = np.empty((len(frames), bins.stop - bins.start), np.float32)
    for at in range(0, len(windows), BATCH):
        spectra = fft.rfft(windows[at : at + BATCH] * _hann(n_fft))
        np.abs(spectra[:, bins], out=amplitude[at : at + BATCH])
    return amplitude


@cache
def _hann(n_fft: int) -> Floats:
    return np.hanning(n_fft + 1)[:-1].astype(np.float32)


def running_mean(values: Array, radius: int) -> Callable[[int, int], Array]:
    """Return a function that gives, from one row up to another, the means within `radius` rows."""
    totals = np.zeros((len(values) + 1, values.shape[1]))
    for at in range(0, len(values), BATCH):  # all at once, the sums would leave the cache
        sums = totals[at : at + BATCH + 1]
        sums[1:] = values[at : at + BATCH]
        np.cumsum(sums, axis=0, out=sums)

    def means(first: int, last: int) -> Array:
        rows = np.arange(first, last)
        high, low = np.minimum(rows + radius + 1, len(values)), np.maximum(rows - radius, 0)
        return np.asarray((totals[high] - totals[low]) * (1 / (high - low)[:, None]))

    return means


def running_median(
    values: Floats, is_signal: NDArray[np.bool_], first: int, last: int, radius: int
) -> Floats:
    """Estimate each column's median within `radius` rows, by repeated medians of three.

    An exact running median would take longer than all the rest of the fcn.
    """
    spacings = [radius * share // sum(_SPACINGS) for share in _SPACINGS]
    count, left = len(values), sum(spacings)
    level, spare = values.copy(), np.empty_like(values)
    level[~is_signal] = np.nan  # which fmin and fmax ignore

    def mirrored(begin: int, end: int) -> Floats:
        if begin >= 0 and end <= count:
            return level[begin:end]
        rows = np.arange(begin, end) % (2 * count)
        return level[np.minimum(rows, 2 * count - 1 - rows)]

    for by in spacings:
        left -= by
        for at in range(max(0, first - left), stop := min(count, last + left), BATCH):
            end = min(at + BATCH, stop)
            before, middle, after = (mirrored(at + shift, end + shift) for shift in (-by, 0, by))
            capped = np.fmin(np.fmax(before, after), middle)
            np.fmax(np.fmin(before, after), capped, out=spare[at:end])
        level, spare = spare, level
    return level[first:last]


class Spectrogram(NamedTuple):
    """The settings of one spectrogram.

    Attributes
    ----------
    n_fft : int
        The length of the FFT, and of its Hann window.
    low_hz, high_hz : float
        The band to keep.
    background : {"median", "pcen", "flat"}
        What each bin is divided by. "median" is its running median, which neither a near whale nor
        a burst of noise can raise. "flat" is one median for all bins. Both are followed by a log.
        "pcen" is per-channel energy normalisation with a centred running mean of the power, so it
        compares a sound with the loudest sounds around it.
    background_s : float
        The background is estimated from so many seconds on either side of a frame.
    hop : int
        A spectrum is computed once in so many frames, and the frames between are interpolated. It
        is a divisor of 30.
    """

    n_fft: PositiveInt
    low_hz: Number
    high_hz: Number
    background: Literal["median", "pcen", "flat"]
    background_s: Number
    hop: PositiveInt

    @property
    def reach(self) -> int:
        """The number of cells on either side of a cell that can change it."""
        return ceil(self.background_s / _CELL_S) + _DROPOUT_RADIUS + _BURST_RADIUS + 1


SHORT = Spectrogram(256, 5, 124, "median", 120, hop=1)
LONG = Spectrogram(1024, 12, 46, "median", 250, hop=5)
SHORT_PCEN = SHORT._replace(background="pcen", background_s=30)


class _FirstSpectrogram(NamedTuple):
    """A spectrogram of `FirstFrontEnd`. "mean" is a running mean of the roots of the amplitudes."""

    n_fft: PositiveInt
    low_hz: Number
    high_hz: Number
    background: Literal["median", "mean"]
    background_s: Number


def _bins(view: Spectrogram | _FirstSpectrogram) -> slice:
    """Return the bins of the FFT that lie in a spectrogram's band."""
    low, high = (round(hz * view.n_fft / SAMPLE_RATE) for hz in (view.low_hz, view.high_hz))
    return slice(low, high + 1)


class _Stack:
    """Spectrograms whose bins stand side by side in a frame."""

    __pydantic_config__ = ConfigDict(extra="forbid")

    @property
    def parts(self) -> Sequence[Spectrogram | _FirstSpectrogram]:
        """The settings of each spectrogram."""
        [views] = vars(self).values()
        return tuple(views)

    @property
    def frequencies(self) -> list[Array]:
        """The frequencies of the bins of each spectrogram, in Hz."""
        sizes = ((view.n_fft, _bins(view)) for view in self.parts)
        return [np.arange(n_fft)[bins] * SAMPLE_RATE / n_fft for n_fft, bins in sizes]

    @property
    def width(self) -> int:
        """The number of values in a frame."""
        return sum(map(len, self.frequencies))

    def _columns(self, frames: Floats) -> list[Floats]:
        """Return each spectrogram's part of `frames`, as views."""
        return np.split(frames, np.cumsum([len(hz) for hz in self.frequencies])[:-1], axis=-1)


@dataclass(frozen=True)
class FrontEnd(_Stack):
    """Stacked spectrograms: a short window for pulses and sweeps, and a long window for tones."""

    spectrograms: tuple[Spectrogram, ...] = (SHORT, LONG, SHORT_PCEN)
    period = _CELL  # Audio that is cut at a multiple of so many frames keeps its frames.

    @property
    def context_s(self) -> float:
        """How much audio on either side can change a frame."""
        return max(
            (view.reach + 1) * _CELL_S + (view.n_fft / 2 + FADE) / SAMPLE_RATE
            for view in self.spectrograms
        )

    def frames(
        self, samples: Floats, first: int = 0, last: int | None = None, step: int = 1
    ) -> Floats:
        """Return every `step`th frame of a recording, from `first` up to `last`.

        Noise lies around 0. This is fastest if `first` and `step` are multiples of 3.
        """
        n_frames = count_frames(len(samples))
        last = n_frames if last is None else min(last, n_frames)
        if last <= first:
            return np.empty((0, self.width), np.float32)
        hop, cells = gcd(first, step, _BACKGROUND_HOP), range(first // _CELL, ceil(last / _CELL))
        out = np.empty((len(cells), _CELL // hop, self.width), np.float32)
        spectra: dict[tuple[Any, ...], _Spectra] = {}
        for view, columns in zip(self.spectrograms, self._columns(out), strict=True):
            key = (view.n_fft, view.low_hz, view.high_hz, view.hop)
            if key not in spectra or spectra[key].reach < view.reach:
                spectra[key] = _Spectra(samples, view, cells, hop if view.hop == 1 else view.hop)
            spectra[key].normalise(view, columns)
        skipped = cells.start * _CELL
        rows = slice((first - skipped) // hop, ceil((last - skipped) / hop), step // hop)
        return out.reshape(-1, self.width)[rows]


class _Spectra:
    """The amplitudes of some `cells` of a recording, with those that their background needs."""

    def __init__(self, samples: Floats, view: Spectrogram, cells: range, hop: int) -> None:
        n_cells, self.reach = ceil(count_frames(len(samples)) / _CELL), view.reach
        begin, end = max(0, cells.start - self.reach), min(n_cells, cells.stop + self.reach)
        self._first, self._last = cells.start - begin, cells.stop - begin
        # One spectrum more closes the last cell, for interpolation.
        frames, self._per_cell = range(begin * _CELL, end * _CELL + 1, hop), _CELL // hop
        self._amplitude = amplitudes(samples, frames, view.n_fft, _bins(view))
        by_cell = self._amplitude[:-1].reshape(end - begin, self._per_cell, -1)
        self._sampled = by_cell[:, :: max(1, _BACKGROUND_HOP // hop)]
        self._means = np.einsum("crb->cb", self._sampled) / np.float32(self._sampled.shape[1])
        loudness = np.sqrt(self._means).mean(axis=1, keepdims=True)
        steady = ndimage.minimum_filter1d(loudness, 2 * _BURST_RADIUS + 1, axis=0)
        self._is_signal = _is_signal(loudness, steady, _DROPOUT_RADIUS)
        self._medians: dict[int, Floats] = {}  # by radius

    def normalise(self, view: Spectrogram, out: Floats) -> None:
        """Write the frames of the cells into `out`, whose shape is (cells, frames, bins)."""
        inverse = (1 / self._background(view)).astype(np.float32)[:, None]
        closed = sliding_window_view(self._amplitude, self._per_cell + 1, axis=0)
        cells = closed[:: self._per_cell].swapaxes(1, 2)[self._first : self._last]
        is_interpolated = view.hop > 1
        for at in range(0, len(out), _CELLS_AT_ONCE):
            batch = slice(at, at + _CELLS_AT_ONCE)
            values = cells[batch, : None if is_interpolated else -1] * inverse[batch]
            values = _compress(np.square(values, out=values), view.background)
            if is_interpolated:
                values = _interpolation(self._per_cell, out.shape[1]) @ values
            out[batch] = values

    def _background(self, view: Spectrogram) -> Array:
        """Return the amplitude of the background in each cell and bin."""
        radius, rows = ceil(view.background_s / _CELL_S), (self._first, self._last)
        if view.background == "pcen":
            power = np.einsum("crb,crb->cb", self._sampled, self._sampled) * self._is_signal
            spectra = running_mean(self._is_signal, radius)(*rows) * self._sampled.shape[1]
            level = np.sqrt(running_mean(power, radius)(*rows).clip(0) / (spectra + 1e-25))
        else:
            if radius not in self._medians:
                is_signal = self._is_signal[:, 0]
                self._medians[radius] = running_median(self._means, is_signal, *rows, radius)
            level = self._medians[radius]
        if view.background == "flat":
            return _floored(level.mean(axis=1, keepdims=True), 0)
        return _floored(level, _EMPTY)


def _is_signal(loudness: Floats, steady: Floats, radius: int) -> NDArray[np.bool_]:
    """Flag the rows that are no dropout, beside the `steady` loudness within `radius` rows."""
    return np.asarray(loudness > _DROPOUT * running_mean(steady, radius)(0, len(steady)))


def _floored(level: Array, share: float) -> Array:
    """Add a share of the mean to each bin, so that no empty bin or silence is amplified."""
    overall = level.mean(axis=1, keepdims=True)
    return np.where(overall > 0, level + share * overall, np.inf)


def _compress(ratio: Floats, background: str) -> Floats:
    """Compress, in place, the ratio of the power to its background, so that noise lies around 0."""
    if background == "pcen":  # with a gain of 1, a bias of 2 and a power of 0.5
        ratio += 2
        np.sqrt(ratio, out=ratio)
        ratio *= 2
        ratio -= 3.4
    else:
        ratio += 0.01 if background == "flat" else 1
        np.log(ratio, out=ratio)
        ratio -= _NOISE_VALUE
    return ratio


@cache
def _interpolation(n_spectra: int, n_frames: int) -> Floats:
    """Return the matrix that interpolates a cell's frames from its spectra and the next one."""
    places = np.arange(n_frames)[:, None] * n_spectra / n_frames
    return np.asarray((1 - np.abs(places - np.arange(n_spectra + 1))).clip(0), np.float32)


def apply_gain(frames: Floats, db: Array) -> Floats:
    """Return frames with a gain of `db` in each bin, over an unchanged background."""
    power = np.maximum(np.exp(frames + _NOISE_VALUE) - 1, 0)
    return _compress(power * (10 ** (db / 10)).astype(np.float32), "median")


@dataclass(frozen=True)
class FirstFrontEnd(_Stack):
    """The front end of `starter-1`, and of the other models of format version 1."""

    views: tuple[_FirstSpectrogram, ...]
    period = 1

    @property
    def context_s(self) -> float:
        """How much audio on either side can change a frame."""
        radii = (view.background_s + (view.n_fft / 2 + FADE) / SAMPLE_RATE for view in self.views)
        return max(radii) + _DROPOUT_RADIUS_S

    def frames(
        self, samples: Floats, first: int = 0, last: int | None = None, step: int = 1
    ) -> Floats:
        """Return every `step`th frame of a recording, from `first` up to `last`."""
        n_frames = count_frames(len(samples))
        last = n_frames if last is None else min(last, n_frames)
        out = np.empty((last - first, self.width), np.float32)
        dropout_radius = round(_DROPOUT_RADIUS_S / FRAME_S)
        for view, columns in zip(self.views, self._columns(out), strict=True):
            radius = round(view.background_s / FRAME_S)
            begin = max(0, first - radius - dropout_radius)
            end = min(n_frames, last + radius + dropout_radius)
            amplitude = amplitudes(samples, range(begin, end), view.n_fft, _bins(view))
            roots, rows = np.sqrt(amplitude), (first - begin, last - begin)
            loudness = roots.mean(axis=1, keepdims=True)
            is_signal = _is_signal(loudness, loudness, dropout_radius)
            if view.background == "median":
                level = running_median(amplitude, is_signal[:, 0], *rows, radius)
            else:
                share = running_mean(is_signal, radius)(*rows) + 1e-25
                mean = running_mean(roots * is_signal, radius)(*rows) / share
                level = np.square(mean, dtype=np.float32)
            ratio = amplitude[slice(*rows)] / _floored(level, _EMPTY)
            columns[:] = _compress(np.square(ratio, out=ratio), "median")
        return out[::step]
