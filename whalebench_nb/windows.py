"""The benchmark's grid: 15 s windows, 2.5 s apart, on audio at 250 Hz.

The grid starts afresh in each file. The tail is dropped and nothing is padded.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
SAMPLE_RATE = 250
WINDOW_S = 15.0
HOP_S = 2.5
WINDOW = round(WINDOW_S * SAMPLE_RATE)
HOP = round(HOP_S * SAMPLE_RATE)
WHOLE_BAND = (5.0, 124.0)  # Hz: the band of the analysis, and of a call that has no band


def to_samples(seconds: ArrayLike) -> NDArray[np.int64]:
    """Return the nearest sample to each time."""
    return np.asarray(np.rint(np.asarray(seconds, dtype=float) * SAMPLE_RATE), dtype=np.int64)


def count_windows(n_samples: int) -> int:
    """Return how many whole windows a file of `n_samples` holds.

    >>> count_windows(150 * SAMPLE_RATE), count_windows(14 * SAMPLE_RATE)
    (55, 0)
    """
    return max(0, (n_samples - WINDOW) // HOP + 1)


def window_starts(n_samples: int) -> NDArray[np.float64]:
    """Return the start of each window, in seconds.

    >>> window_starts(21 * SAMPLE_RATE).tolist()
    [0.0, 2.5, 5.0]
    """
    return HOP_S * np.arange(count_windows(n_samples), dtype=np.float64)


def cut_windows(samples: Array) -> Array:
    """Return a read-only view of `samples` with shape (windows, 3750)."""
    if len(samples) < WINDOW:
        return np.empty((0, WINDOW), dtype=samples.dtype)
    return sliding_window_view(samples, WINDOW)[::HOP]
