"""Koogu's front end, as Schall et al. (2024) set it."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, signal

from ..windows import RATE
from .conditioning import level

BINS, FRAMES = 120, 438
_FRAME, _STEP = 250, 8
_TAPER = signal.windows.hann(_FRAME, sym=True)
_KEPT = slice(5, 125)  # bins of 1 Hz


def koogu_inputs(windows: NDArray[Any]) -> NDArray[np.float32]:
    """Return (windows, 120 bins, 438 frames) of power density in dB. Row 0 is 5 Hz."""
    frames = sliding_window_view(level(windows), _FRAME, axis=-1)[:, ::_STEP]
    density = 2 * np.abs(fft.rfft(frames * _TAPER)[..., _KEPT]) ** 2 / (RATE * np.sum(_TAPER**2))
    return np.ascontiguousarray(10 * np.log10(density + 1e-10).swapaxes(1, 2), dtype=np.float32)
