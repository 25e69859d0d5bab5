"""The CNN's images of many windows at once, from one spectrogram that they share.

The literal recipe computes a million cells a window and keeps 2,700. Three things save that work:

- Neighbouring windows share five sixths of their audio, so they share their frames, taken every
  25 samples with a 512-point FFT.
- Lanczos resizing is linear, so it is one matrix product for frequency and one for time, and the
  grey scale can be applied after it.
- The recipe restarts its filter in every window. That rings for about two seconds, and the ringing
  can be the loudest thing in the picture where there is strong sound under 5 Hz. So the first
  frames of each window are filtered on their own, and only the rest are shared.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image
from scipy import fft

from ..windows import HOP, WINDOW, count_windows
from . import cnn_literal as literal
from .cnn_literal import FRAME, HEIGHT, TAPER, WIDTH
from .conditioning import band_pass

STEP, N_FFT = 25, 512
_FRAMES = (WINDOW - FRAME) // STEP + 1  # in a window
_OWN = 15  # of them, at its start, that are not shared
_BATCH = 96  # windows; more would spill out of the processor's cache
_THINNING = (5, 3)  # of frames and bins, where the percentile that sets white is estimated
_TINY = np.finfo(np.float32).tiny
# The filter rings longest at its upper edge, and takes about this long to forget a sound.
MEMORY_S = 20.0

Floats = NDArray[np.float32]


def fast_images(samples: NDArray[Any]) -> NDArray[np.uint8]:
    """Return the (windows, 90, 30) images of a recording."""
    images = np.empty((count_windows(len(samples)), HEIGHT, WIDTH), dtype=np.uint8)
    if not len(images):
        return images
    filtered = band_pass(samples - samples[:WINDOW].mean(dtype=np.float64))
    for first in range(0, len(images), _BATCH):
        stretch = slice(first * HOP, (first + _BATCH - 1) * HOP + WINDOW)
        raw = samples[stretch].astype(np.float64)
        images[first : first + _BATCH] = _batch_images(raw, filtered[stretch])
    return images


def _batch_images(samples: NDArray[np.float64], filtered: NDArray[np.float64]) -> NDArray[np.uint8]:
    n_windows, hops_a_window = count_windows(len(samples)), WINDOW // HOP
    hops = samples[: (n_windows + hops_a_window - 1) * HOP].reshape(-1, HOP)

    def over_hops(per_hop: NDArray[np.float64]) -> NDArray[np.float64]:
        return sliding_window_view(per_hop, hops_a_window)

    means = over_hops(hops.mean(axis=1)).mean(axis=1)
    silent = over_hops(hops.max(axis=1)).max(axis=1) == over_hops(hops.min(axis=1)).min(axis=1)
    openings = hops[:n_windows, : (_OWN - 1) * STEP + FRAME] - means[:, None]
    own = _magnitudes(band_pass(openings))
    shared = _magnitudes(filtered[: hops.size])

    def per_window(of_own: Floats, of_shared: Floats, every: int = 1) -> Floats:
        """Join (windows, own frames, k) and (all frames, k) into (windows, frames, k)."""
        rest = sliding_window_view(of_shared, _FRAMES, axis=0)[:: HOP // STEP].swapaxes(1, 2)
        return np.concatenate([of_own[:, ::every], rest[:, _OWN::every]], axis=1)

    loudest = _peaks(per_window(_peaks(own), _peaks(shared))[..., 0])[:, 0]
    frames, bins = _THINNING
    cells = per_window(own[..., 1::bins], shared[:, 1::bins], frames).reshape(n_windows, -1)
    rank = cells.shape[1] * (100 - literal.WHITE_PERCENTILE) // 100
    quiet = np.partition(cells, rank, axis=1)[:, rank]

    to_rows, to_columns = _resizing_matrices()
    small = (to_columns @ per_window(own @ to_rows, shared @ to_rows)).swapaxes(1, 2)
    span = np.maximum(loudest - quiet, _TINY)
    # Truncating here matches, on average, the recipe's truncating and then rounding.
    grey = 255 * ((loudest[:, None, None] - small) / span[:, None, None])
    grey[silent] = 255
    return np.asarray(np.clip(grey, 0, 255), dtype=np.uint8)


def _magnitudes(filtered: NDArray[np.float64]) -> Floats:
    """Return the (..., frames, bins) magnitude spectrogram along the last axis."""
    frames = sliding_window_view(filtered.astype(np.float32), FRAME, axis=-1)[..., ::STEP, :]
    padded = np.zeros((*frames.shape[:-1], N_FFT), dtype=np.float32)
    np.multiply(frames, TAPER.astype(np.float32), out=padded[..., :FRAME])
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
    literal_frames = np.arange(0, WINDOW - FRAME + 1, literal.STEP)
    rows = _resizing(fft.rfftfreq(N_FFT), fft.rfftfreq(literal.N_FFT), HEIGHT)
    columns = _resizing(STEP * np.arange(_FRAMES), literal_frames, WIDTH)
    return np.ascontiguousarray(rows[:, ::-1]), np.ascontiguousarray(columns.T)


def _resizing(coarse: NDArray[Any], fine: NDArray[Any], size: int) -> Floats:
    """Spread each `coarse` cell over the recipe's `fine` grid, and resize it as Pillow does."""
    spread = np.array([np.interp(fine, coarse, cell) for cell in np.eye(len(coarse))], np.float32)
    resized = Image.fromarray(spread).resize((size, len(coarse)), Image.Resampling.LANCZOS)
    return np.asarray(resized, dtype=np.float32)
