"""The front end of the paper's CNN: a grey spectrogram of 90 × 30 pixels for each window.

`literal_image` makes one image, step by step as the authors' code does. It computes a million
cells and keeps 2,700, so `fast_images` makes all images of a recording with less work:

- Neighbouring windows share five sixths of their audio, so they can share one spectrogram, with a
  hop length of 25 samples and an FFT of 512 points.
- Lanczos resizing is linear. It is therefore one matrix product for frequency and one for time,
  and the grey scale can be applied after it.
- The authors restart their filter in every window. It then rings for about two seconds, which can
  be the loudest part of the image if there is strong sound below 5 Hz. The first frames of each
  window are therefore filtered separately, and only the other frames are shared.
"""

from functools import cache

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from scipy import fft

from .errors import InputError
from .windows import HOP, SAMPLE_RATE, WINDOW, Array, count_windows, cut_windows

HEIGHT, WIDTH = 90, 30
WIN_LENGTH, HOP_LENGTH, N_FFT = 256, 6, 3570
_HAMMING = np.hamming(WIN_LENGTH + 1)[:-1]  # periodic
WHITE_PERCENTILE = 98


def cnn_images(samples: ArrayLike, *, exact: bool = False) -> NDArray[np.uint8]:
    """Return the image that the paper's CNN sees of each window.

    Parameters
    ----------
    samples : array, shape (n,)
        One recording at 250 Hz, as from `read_audio`. Its gain does not matter.
    exact : bool
        Follow the authors' steps exactly, one window at a time. The default shares one spectrogram
        between the windows, and differs by less than one grey level on average.

    Returns
    -------
    uint8 array, shape (windows, 90, 30)
        Row 0 is 125 Hz, and loud is dark. Digital silence is white.

    Examples
    --------
    >>> cnn_images(np.zeros(20 * 250)).shape
    (3, 90, 30)
    """
    audio = check_samples(samples)
    if not exact:
        return fast_images(audio)
    images = [literal_image(window) for window in cut_windows(audio)]
    return np.array(images, dtype=np.uint8).reshape(-1, HEIGHT, WIDTH)


def literal_image(window: Array) -> NDArray[np.uint8]:
    """Return the (90, 30) image of 3,750 samples: loud is dark, and row 0 is 125 Hz."""
    filtered = band_pass(normalise(window))
    inverted = 1 - stft_magnitude(filtered, window=_HAMMING, hop_length=HOP_LENGTH, n_fft=N_FFT)
    black, white = inverted.min(), np.percentile(inverted, WHITE_PERCENTILE)
    if white == black:  # digital silence
        return np.full((HEIGHT, WIDTH), 255, dtype=np.uint8)
    grey = (255 * np.minimum(1, (inverted - black) / (white - black))).astype(np.uint8)
    image = Image.fromarray(np.ascontiguousarray(grey[::-1]))
    # Pillow rounds between the two directions, and its versions differ in which comes first.
    for size in ((image.width, HEIGHT), (WIDTH, HEIGHT)):
        image = image.resize(size, Image.Resampling.LANCZOS)
    return np.asarray(image)


def check_samples(samples: ArrayLike) -> Array:
    """Return `samples` as an array, if they are one channel of finite numbers."""
    audio = np.asarray(samples)
    if audio.ndim != 1 or audio.dtype.kind not in "fiu":
        raise InputError(
            f"samples must be one channel of numbers, got {audio.dtype} of shape {audio.shape}."
        )
    if not np.isfinite(audio).all():
        raise InputError("samples must be finite, but hold NaN or infinity.")
    return audio


def normalise(windows: Array) -> NDArray[np.float64]:
    """Remove each window's mean and scale its peak to 1, along the last axis."""
    centred = windows - windows.mean(axis=-1, keepdims=True, dtype=np.float64)
    return np.asarray(centred / np.maximum(np.abs(centred).max(axis=-1, keepdims=True), 1e-24))


@cache
def _sections() -> NDArray[np.float64]:
    return np.asarray(scipy.signal.butter(20, [5, 124], "bandpass", fs=SAMPLE_RATE, output="sos"))


def band_pass(samples: Array) -> NDArray[np.float64]:
    """Filter the last axis to 5–124 Hz with a Butterworth filter of order 20, forward only."""
    return np.asarray(scipy.signal.sosfilt(_sections(), samples), dtype=np.float64)


def stft_magnitude(
    samples: Array, *, window: Array, hop_length: int, n_fft: int | None = None
) -> NDArray[np.float64]:
    """Compute the magnitude of the short-time Fourier transform (STFT), with shape (..., f, t).

    Only frames whose `window` lies wholly within the samples are kept. An `n_fft` that is longer
    than the window pads each frame with zeros.
    """
    import librosa  # it takes seconds to load, and the fast front ends do not need it

    n_fft = n_fft or len(window)
    margin = (n_fft - len(window)) // 2  # librosa centres the window in the FFT
    padded = np.pad(samples, [*[(0, 0)] * (samples.ndim - 1), (margin, margin)])
    spectra = librosa.stft(
        padded,
        n_fft=n_fft,
        hop_length=hop_length,
        win_length=len(window),
        window=window,
        center=False,
    )
    return np.asarray(np.abs(spectra))


_FAST_HOP_LENGTH, _FAST_N_FFT = 25, 512
_FRAMES = (WINDOW - WIN_LENGTH) // _FAST_HOP_LENGTH + 1  # in a window
_UNSHARED = 15  # frames at the start of a window
_BATCH = 96  # windows; more would spill out of the processor's cache
_THINNING = (5, 3)  # of frames and bins, where the percentile that sets white is estimated
_TINY = np.finfo(np.float32).tiny
# The filter rings longest at its upper edge, where a sound takes about this long to decay.
MEMORY_S = 20.0

Floats = NDArray[np.float32]


def fast_images(samples: Array) -> NDArray[np.uint8]:
    """Return the (windows, 90, 30) images of a recording."""
    images = np.empty((count_windows(len(samples)), HEIGHT, WIDTH), dtype=np.uint8)
    if not len(images):
        return images
    filtered = band_pass(samples - samples[:WINDOW].mean(dtype=np.float64))
    for first in range(0, len(images), _BATCH):
        span = slice(first * HOP, (first + _BATCH - 1) * HOP + WINDOW)
        raw = samples[span].astype(np.float64)
        images[first : first + _BATCH] = _batch_images(raw, filtered[span])
    return images


def _batch_images(samples: NDArray[np.float64], filtered: NDArray[np.float64]) -> NDArray[np.uint8]:
    n_windows, hops_a_window = count_windows(len(samples)), WINDOW // HOP
    hops = samples[: (n_windows + hops_a_window - 1) * HOP].reshape(-1, HOP)

    def over_hops(per_hop: NDArray[np.float64]) -> NDArray[np.float64]:
        return sliding_window_view(per_hop, hops_a_window)

    means = over_hops(hops.mean(axis=1)).mean(axis=1)
    silent = over_hops(hops.max(axis=1)).max(axis=1) == over_hops(hops.min(axis=1)).min(axis=1)
    openings = hops[:n_windows, : (_UNSHARED - 1) * _FAST_HOP_LENGTH + WIN_LENGTH] - means[:, None]
    unshared = _magnitudes(band_pass(openings))
    shared = _magnitudes(filtered[: hops.size])

    def per_window(of_unshared: Floats, of_shared: Floats, every: int = 1) -> Floats:
        """Join (windows, unshared frames, k) and (all frames, k) into (windows, frames, k)."""
        rest = sliding_window_view(of_shared, _FRAMES, axis=0).swapaxes(1, 2)
        rest = rest[:: HOP // _FAST_HOP_LENGTH]
        return np.concatenate([of_unshared[:, ::every], rest[:, _UNSHARED::every]], axis=1)

    peak = _peaks(per_window(_peaks(unshared), _peaks(shared))[..., 0])[:, 0]
    frames, bins = _THINNING
    cells = per_window(unshared[..., 1::bins], shared[:, 1::bins], frames).reshape(n_windows, -1)
    rank = cells.shape[1] * (100 - WHITE_PERCENTILE) // 100
    quiet = np.partition(cells, rank, axis=1)[:, rank]

    to_rows, to_columns = _resizing_matrices()
    small = (to_columns @ per_window(unshared @ to_rows, shared @ to_rows)).swapaxes(1, 2)
    span = np.maximum(peak - quiet, _TINY)
    # Truncating here matches, on average, the recipe's truncating and then rounding.
    grey = 255 * ((peak[:, None, None] - small) / span[:, None, None])
    grey[silent] = 255
    return np.asarray(np.clip(grey, 0, 255), dtype=np.uint8)


def _magnitudes(filtered: NDArray[np.float64]) -> Floats:
    """Return the (..., frames, bins) magnitude spectrogram along the last axis."""
    frames = sliding_window_view(filtered.astype(np.float32), WIN_LENGTH, axis=-1)
    frames = frames[..., ::_FAST_HOP_LENGTH, :]
    padded = np.zeros((*frames.shape[:-1], _FAST_N_FFT), dtype=np.float32)
    np.multiply(frames, _HAMMING.astype(np.float32), out=padded[..., :WIN_LENGTH])
    return np.asarray(np.abs(fft.rfft(padded, overwrite_x=True)))


def _peaks(magnitudes: Floats) -> Floats:
    """Return the peak along the last axis, (..., 1). A parabola finds it between the cells."""
    top = magnitudes.argmax(axis=-1, keepdims=True)
    last = magnitudes.shape[-1] - 1
    neighbours = (np.abs(top - 1), top, last - np.abs(last - top - 1))  # mirrored at the ends
    below, at, above = (np.take_along_axis(magnitudes, cell, -1) for cell in neighbours)
    return np.asarray(at + (above - below) ** 2 / np.maximum(8 * (2 * at - below - above), _TINY))


@cache
def _resizing_matrices() -> tuple[Floats, Floats]:
    """Return the (bins, 90) and (30, frames) matrices that stand for the flip and the resize."""
    literal_frames = np.arange(0, WINDOW - WIN_LENGTH + 1, HOP_LENGTH)
    rows = _resizing(fft.rfftfreq(_FAST_N_FFT), fft.rfftfreq(N_FFT), HEIGHT)
    columns = _resizing(_FAST_HOP_LENGTH * np.arange(_FRAMES), literal_frames, WIDTH)
    return np.ascontiguousarray(rows[:, ::-1]), np.ascontiguousarray(columns.T)


def _resizing(coarse: Array, fine: Array, size: int) -> Floats:
    """Spread each `coarse` cell over the recipe's `fine` grid, and resize it as Pillow does."""
    spread = np.array([np.interp(fine, coarse, cell) for cell in np.eye(len(coarse))], np.float32)
    resized = Image.fromarray(spread).resize((size, len(coarse)), Image.Resampling.LANCZOS)
    return np.asarray(resized, dtype=np.float32)
