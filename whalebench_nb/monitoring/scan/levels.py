"""Sound levels: the spectrogram that a scan stores, and the calls and the noise measured in it.

It has a frame every half second and a bin for each hertz. Each minute also gets its mean spectrum
(Welch's method), and the spectrum of its background noise. These are slowed units (see
`timescale`): at 1000 Hz a bin is 4 Hz wide, and a "minute" lasts 15 s.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..._utils.console import progress
from ...audio.timescale import to_slowed, to_true
from ...windows import SAMPLE_RATE
from .raw_scores import RawReader, RawWriter, opening_raw
from .recordings import Span
from .timeline import Timeline

Samples = NDArray[np.float32]
N_FFT, HOP_LENGTH = 250, 125
N_BINS = N_FFT // 2
FRAME_S, MINUTE_S = HOP_LENGTH / SAMPLE_RATE, 60
CHUNK_S = 60 * MINUTE_S  # The spectrogram is stored in such parts. The last takes the rest.
_FRAMES_A_MINUTE = round(MINUTE_S / FRAME_S)
_WINDOW = np.sin(np.pi * (np.arange(N_FFT) + 0.5) / N_FFT).astype(np.float32)
_FLOOR = 1e-20
_BATCH = 600  # frames, which fit the processor's cache
# In Gaussian noise the power of a bin is exponentially distributed. These two are in units of its
# mean: the 20th percentile, and the mean of the values that are under `_OUTLIER`.
_OUTLIER = 3
_LOW_QUANTILE, _CLIPPED_MEAN = -np.log(0.8), 1 - _OUTLIER / np.expm1(_OUTLIER)
_LOUD, _LEAKAGE_BINS = 12, 4  # A sound of this many times the noise leaks into so many bins.
_SILENT, _IGNORED = 1e-12, 1e6  # powers, in audio whose peak is 1
MEASUREMENTS = ["snr_db", "level_db", "peak_hz", "interval_s"]
LOWEST_SNR_DB = -20
_LEAKAGE_S = 0.25  # The window spreads a call's energy this far beyond each of its ends.
_MOST_COLUMNS, _MOST_A_COLUMN, _FEWEST_OF_A_CYCLE = 600, 25, 50  # of the long-term spectrogram


def storing_spectra(blocks: Iterable[Samples], raw: RawWriter, segment: int) -> Iterator[Samples]:
    """Yield the `blocks` of one segment as they are, and add their spectra to `raw`."""
    means: list[NDArray[np.float16]] = []
    noises: list[NDArray[np.float16]] = []

    def store(samples: Samples) -> None:
        peak = float(np.abs(samples).max()) or 1.0
        power, gain_db = _spectrogram(samples / peak), 20 * np.log10(peak)
        raw.add_spectrogram(to_db(power) + np.float32(gain_db), segment, len(means))
        firsts = np.arange(0, len(power), _FRAMES_A_MINUTE)
        counts = np.diff(firsts, append=len(power))[:, None]
        means.append((to_db(np.add.reduceat(power, firsts) / counts) + gain_db).astype(np.float16))
        batches = np.array_split(firsts, -(-len(power) // _BATCH))
        noise = np.concatenate([_background(power, batch) for batch in batches])
        noises.append((to_db(noise) + gain_db).astype(np.float16))

    buffer, n_buffered = [], 0
    for block in blocks:
        buffer.append(block)
        n_buffered += len(block)
        while n_buffered >= (CHUNK_S + MINUTE_S) * SAMPLE_RATE:
            chunk, rest = np.split(np.concatenate(buffer), [CHUNK_S * SAMPLE_RATE])
            store(chunk)
            buffer, n_buffered = [rest], len(rest)
        yield block
    store(np.concatenate(buffer))
    raw.add(f"spectra{segment}", np.concatenate(means))
    raw.add(f"noise{segment}", np.concatenate(noises))


def to_db(power: Any) -> Any:
    """Convert a power to decibels."""
    return 10 / math.log(10) * np.log(power + _FLOOR)  # four times as fast as `log10`


def to_power(decibels: Any) -> Any:
    """Convert decibels to a power."""
    return 10 ** (np.asarray(decibels, float) / 10)


def _spectrogram(samples: Samples) -> NDArray[np.float32]:
    """Return the power per hertz, with shape (frames, bins). Frame k is centred on hop k.

    With a sine window at this overlap every sample has the same weight, so energy is preserved.
    """
    from scipy import fft  # which is slow to import, and needed only to scan

    margin = (N_FFT - HOP_LENGTH) // 2
    padded = np.pad(samples, (margin, margin + 1 + -len(samples) % HOP_LENGTH), "reflect")
    # `scipy.signal.spectrogram` gives the same values, and would make a scan a tenth slower.
    frames = sliding_window_view(padded, N_FFT)[::HOP_LENGTH]
    power = np.empty((len(frames), N_BINS), np.float32)
    for at in range(0, len(frames), _BATCH):
        centred = frames[at : at + _BATCH] - frames[at : at + _BATCH].mean(axis=1, keepdims=True)
        np.abs(fft.rfft(centred * _WINDOW)[:, :N_BINS], out=power[at : at + _BATCH])
    return np.asarray(np.square(power, out=power) * (2 / SAMPLE_RATE / (_WINDOW**2).sum()))


def _background(power: NDArray[np.float32], firsts: NDArray[np.intp]) -> NDArray[np.float32]:
    """Return the mean power of each minute and bin, without calls and other passing sounds.

    The estimate starts from a low percentile, and then averages the frames that are not far above
    it, nor next to a loud sound. A last, shorter minute reaches back for more frames. A minute of
    dead audio is NaN.
    """
    length = min(_FRAMES_A_MINUTE, len(power))
    frames = power[np.minimum(firsts, len(power) - length)[:, None] + np.arange(length)]
    frames[frames.max(axis=2) < _SILENT] = _IGNORED
    independent = np.sort(frames[:, ::2], axis=1)
    noise = independent[:, independent.shape[1] // 5] / np.float32(_LOW_QUANTILE)
    noise = _clipped_mean(frames, noise)
    noise = _clipped_mean(frames, noise)
    is_loud = np.pad(frames > _LOUD * noise[:, None], [(0, 0), (0, 0), (_LEAKAGE_BINS,) * 2])
    shifted = (is_loud[..., shift : shift + N_BINS] for shift in range(2 * _LEAKAGE_BINS + 1))
    noise = _clipped_mean(frames, noise, ~reduce(np.logical_or, shifted))
    return np.where(noise < np.sqrt(_IGNORED), noise, np.nan)


def _clipped_mean(frames: Any, noise: Any, is_allowed: Any = None) -> Any:
    """Improve an estimate of the noise, wherever over a tenth of the frames can be used."""
    is_noise = frames <= _OUTLIER * noise[:, None]
    if is_allowed is not None:
        is_noise &= is_allowed
    weights = is_noise.astype(np.float32)
    total, count = np.einsum("mfb,mfb->mb", frames, weights), np.einsum("mfb->mb", weights)
    mean = total / np.maximum(count, 1) / np.float32(_CLIPPED_MEAN)
    return np.where(count > frames.shape[1] / 10, mean, noise)


def begins_with(raw_file: Path, samples: Samples) -> bool:
    """Say whether a scanned recording begins with the same sound as `samples`."""
    with opening_raw(raw_file) as raw:
        stored_db = to_db(raw.spectrogram(0, 0))
    count = max(1, min(len(stored_db), len(samples) // HOP_LENGTH) - 4)  # the ends are padded
    stored_db, given_db = stored_db[:count], to_db(_spectrogram(samples))[:count]
    return bool(np.abs(stored_db - given_db)[stored_db >= np.median(stored_db)].max() < 1)


def measure_calls(timeline: Timeline, boxes: pd.DataFrame) -> pd.DataFrame:
    """Add the `MEASUREMENTS` to calls on the timeline. Levels are in dB re full scale.

    A call that crosses the end of a file, or of an hour in a long file, is measured on the side
    that holds its middle. The calls of a file that has no stored spectrogram get NaN.
    """
    segments = timeline.segments
    limits = boxes[["start_s", "end_s", "low_hz", "high_hz"]].to_numpy(float, copy=True)
    rows = timeline.rows_at(limits[:, :2].mean(axis=1))
    limits[:, :2] -= segments["at_s"].to_numpy()[rows, None]
    numbers, places = segments["number"].to_numpy(), segments["segment"].to_numpy()
    slow = to_slowed(timeline.analysis_rate)
    limits = np.hstack([slow.seconds(limits[:, :2]), slow.hertz(limits[:, 2:])])
    values = np.full((len(boxes), 3), np.nan)
    for row, calls in progress(_groups(rows), "Measuring", unit="file"):
        if path := timeline.spectrogram_path(numbers[row]):
            with opening_raw(path) as raw:
                values[calls] = _measure_segment(raw, places[row], limits[calls])
    values[:, 2] = to_true(timeline.analysis_rate).hertz(values[:, 2])
    snr_db, level_db, peak_hz = values.round(1).T
    intervals = boxes.groupby(["label", "run"])["start_s"].diff().round(3).to_numpy()
    interval_s = np.where(np.isnan(level_db), np.nan, intervals)
    return boxes.assign(snr_db=snr_db, level_db=level_db, peak_hz=peak_hz, interval_s=interval_s)


def _groups(keys: NDArray[np.intp]) -> list[tuple[int, NDArray[np.intp]]]:
    """Return each key with the positions that have it."""
    order = np.argsort(keys, kind="stable")
    distinct, firsts = np.unique(keys[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False))


def _measure_segment(
    raw: RawReader, segment: int, limits: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Measure the boxes of one segment, with one chunk of its spectrogram in memory at a time."""
    noise_db, middles_s = raw.array(f"noise{segment}"), limits[:, :2].mean(axis=1)
    minutes = np.minimum(middles_s // MINUTE_S, len(noise_db) - 1).astype(int)
    chunks = np.minimum(middles_s // CHUNK_S, raw.count_chunks(segment) - 1).astype(int)
    values = np.empty((len(limits), 3))
    for chunk, calls in _groups(chunks):
        power, offset_s = raw.spectrogram(segment, chunk), chunk * CHUNK_S
        for call, noise in zip(calls, to_power(noise_db[minutes[calls]]), strict=True):
            start_s, end_s, *band = limits[call].tolist()
            values[call] = _measure(power, noise, start_s - offset_s, end_s - offset_s, *band)
    return values


def _measure(
    power: NDArray[np.float32],
    noise: NDArray[np.float64],
    start_s: float,
    end_s: float,
    low_hz: float,
    high_hz: float,
) -> tuple[float, float, float]:
    """Return the SNR, the level and the peak frequency of the sound in a box, above `noise`."""
    length_s, bins = len(power) * FRAME_S, _bins(low_hz, high_hz)
    if np.isnan(noise_power := noise[bins].mean() * max(1, high_hz - low_hz)):
        return np.nan, np.nan, np.nan
    from_s, to_s = max(0, start_s - _LEAKAGE_S), min(length_s, end_s + _LEAKAGE_S)
    first, last = int(from_s // FRAME_S), int(-(-to_s // FRAME_S))
    edges_s = np.minimum(np.maximum(FRAME_S * np.arange(first, last + 1), from_s), to_s)
    energy = (power[first:last, bins] - noise[bins]) * (edges_s[1:] - edges_s[:-1])[:, None]

    # A box can be longer than its call. The call then lasts as long as 90% of the energy suggests.
    cumulative = np.append(0, np.maximum(energy.sum(axis=1), 0).cumsum())
    early_s, late_s = np.interp([0.05 * cumulative[-1], 0.95 * cumulative[-1]], cumulative, edges_s)
    box_s = min(end_s, length_s) - max(start_s, 0)
    duration_s = min(box_s, max(FRAME_S, (late_s - early_s) / 0.9))

    spectrum = energy.sum(axis=0)
    snr = max(spectrum.sum() / duration_s / noise_power, 10 ** (LOWEST_SNR_DB / 10))
    return to_db(snr), to_db(snr * noise_power), bins.start + _peak(spectrum)


def _bins(low_hz: float, high_hz: float) -> slice:
    low = min(max(0, round(low_hz)), N_BINS - 1)
    return slice(low, min(max(low, round(high_hz)) + 1, N_BINS))


def _peak(spectrum: NDArray[np.float64]) -> float:
    """Return the position of the highest bin, refined by parabolic interpolation."""
    top = int(spectrum.argmax())
    if not 0 < top < len(spectrum) - 1 or spectrum[top] <= 0:
        return top
    left, right = np.log(np.maximum(spectrum[[top - 1, top + 1]] / spectrum[top], 0.01))
    return float(top + (left - right) / (2 * (left + right)))


def measure_noise(timeline: Timeline, deployment: str, bands: Mapping[str, Span]) -> pd.DataFrame:
    """Return the noise level in each minute of a deployment, in dB re full scale.

    The columns are those of `Timeline.minutes`, and `noise_<name>` for each of `bands`. The level
    is NaN in dead or repeated audio, and where it was not stored.
    """
    rate = timeline.analysis_rate
    minutes = timeline.minutes(deployment, to_true(rate).seconds(MINUTE_S))
    segments = timeline.segments
    numbers, places, rates = (segments[name].to_numpy() for name in ("number", "segment", "rate"))
    levels = np.full((len(minutes), len(bands)), np.nan, np.float32)
    for row, rows in progress(_groups(minutes["row"].to_numpy()), "Reading noise", unit="file"):
        if not (path := timeline.spectrogram_path(numbers[row])):
            continue
        with opening_raw(path) as raw:
            noise_db = raw.array(f"noise{places[row]}")
        for column, band in enumerate(bands.values()):
            held = band[0], min(band[1], min(rates[row], rate) / 2)
            low_hz, high_hz = map(to_slowed(rate).hertz, held)
            density = to_power(noise_db[: len(rows), _bins(low_hz, high_hz)]).mean(axis=1)
            levels[rows[: len(density)], column] = to_db(density * max(1, high_hz - low_hz))
    middles_s = minutes["at_s"] + minutes["length_s"] / 2
    levels[timeline.is_unused(middles_s, middles_s)] = np.nan
    return minutes.assign(**{f"noise_{name}": levels[:, at] for at, name in enumerate(bands)})


def long_term_tables(
    timeline: Timeline, calls: pd.DataFrame, deployment: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the mean levels and the counts of calls that `Scan.long_term` describes."""
    segments = timeline.segments[timeline.segments["deployment"] == deployment]
    is_dated, lengths_s = segments["unix"].notna().all(), segments["length_s"]
    segments = segments.assign(x_s=segments["unix"] if is_dated else lengths_s.cumsum() - lengths_s)
    scale = to_true(timeline.analysis_rate)
    edges_s = _column_edges(segments, scale.seconds(MINUTE_S))
    edges = pd.to_datetime(edges_s, unit="s", utc=True) if is_dated else edges_s / 3600
    index = pd.IntervalIndex.from_breaks(edges, closed="left")
    levels = pd.DataFrame(_mean_spectra(timeline, segments, edges_s), index)
    if (bin_hz := scale.hertz(1)) != 1:
        levels = levels.rename(columns=scale.hertz) - 10 * np.log10(bin_hz)
    counts = {}
    for name, rows in calls[calls["deployment"] == deployment].groupby("label", observed=True):
        if is_dated:
            x_s = (rows["start_utc"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        else:
            x_s = rows["file"].map(segments.groupby("file")["x_s"].min()) + rows["start_s"]
        counts[name] = np.bincount(_column_of(x_s, edges_s), minlength=len(index))
    return levels, pd.DataFrame(counts, index)


def _column_edges(segments: pd.DataFrame, minute_s: float) -> NDArray[np.float64]:
    """Divide a deployment's time into equal columns, and return their edges in seconds."""
    starts_s, lengths_s = segments["x_s"], segments["length_s"]
    first_s, last_s = starts_s.min(), (starts_s + lengths_s).max()
    count = int(np.clip((last_s - first_s) // minute_s, 1, _MOST_COLUMNS))
    period_s = np.median(np.diff(np.sort(starts_s))) if len(segments) > _FEWEST_OF_A_CYCLE else 0
    if period_s > 2 * lengths_s.median():  # narrower columns would draw a duty cycle as stripes
        count = min(count, max(1, int((last_s - first_s) / period_s)))
    return np.linspace(first_s, last_s, count + 1, dtype=np.float64)


def _column_of(x_s: Any, edges_s: NDArray[np.float64]) -> NDArray[np.intp]:
    return np.asarray(np.searchsorted(edges_s[1:-1], x_s, side="right"))


def _mean_spectra(timeline: Timeline, segments: pd.DataFrame, edges_s: NDArray[np.float64]) -> Any:
    """Return the (column, bin) mean level in dB, which is NaN where nothing was recorded."""
    scale = to_true(rate := timeline.analysis_rate)
    hz, minute_s = scale.hertz(np.arange(N_BINS)), scale.seconds(MINUTE_S)
    total, minutes = np.zeros((2, len(edges_s) - 1, N_BINS))
    shuffled = segments.sample(frac=1, random_state=0)
    rank = shuffled.groupby(_column_of(shuffled["x_s"], edges_s)).cumcount()
    is_long = segments["length_s"] > (edges_s[1] - edges_s[0]) / 10
    for segment in segments[(rank.reindex(segments.index) < _MOST_A_COLUMN) | is_long].itertuples():
        with opening_raw(timeline.raw_path(segment.number)) as raw:
            spectra = raw.array(f"spectra{segment.segment}")
        middles_s = np.minimum(minute_s * (np.arange(len(spectra)) + 0.5), segment.length_s)
        columns = _column_of(segment.x_s + middles_s, edges_s)
        # Resampling cuts a little under half of either rate.
        highest_hz = rate / 2 if segment.rate == rate else 0.47 * min(segment.rate, rate)
        in_band = hz < highest_hz
        distinct, firsts, counts = np.unique(columns, return_index=True, return_counts=True)
        total[distinct] += np.add.reduceat(spectra, firsts, dtype=float) * in_band
        minutes[distinct] += counts[:, None] * in_band
    return np.where(minutes == 0, np.nan, total / np.maximum(minutes, 1))
