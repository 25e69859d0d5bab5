"""The steps that the paper's front ends begin with: levelling, and a 5 to 124 Hz filter."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from ..windows import RATE


def level(windows: NDArray[Any]) -> NDArray[np.float64]:
    """Remove each window's mean and scale its peak to 1, along the last axis."""
    centred = windows - windows.mean(axis=-1, keepdims=True, dtype=np.float64)
    return np.asarray(centred / np.maximum(np.abs(centred).max(axis=-1, keepdims=True), 1e-24))


@cache
def _sections() -> NDArray[np.float64]:
    return np.asarray(signal.butter(20, [5, 124], "bandpass", fs=RATE, output="sos"))


def band_pass(samples: NDArray[Any]) -> NDArray[np.float64]:
    """Filter along the last axis with a Butterworth of order 20, forward only, from rest."""
    return np.asarray(signal.sosfilt(_sections(), samples), dtype=np.float64)
