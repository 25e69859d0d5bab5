"""The CNN's image of one window, step by step as the authors' code makes it."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image
from scipy import fft, signal

from .conditioning import band_pass, level

HEIGHT, WIDTH = 90, 30
FRAME, STEP, N_FFT = 256, 6, 3570
TAPER = signal.get_window("hamming", FRAME)
WHITE_PERCENTILE = 98


def literal_image(window: NDArray[Any]) -> NDArray[np.uint8]:
    """Return the (90, 30) image of 3,750 samples: loud is dark, and row 0 is 125 Hz."""
    frames = sliding_window_view(band_pass(level(window)), FRAME)[::STEP]
    inverted = 1 - np.abs(fft.rfft(frames * TAPER, N_FFT)).T
    black, white = inverted.min(), np.percentile(inverted, WHITE_PERCENTILE)
    if white == black:  # digital silence
        return np.full((HEIGHT, WIDTH), 255, dtype=np.uint8)
    grey = (255 * np.minimum(1, (inverted - black) / (white - black))).astype(np.uint8)
    picture = Image.fromarray(np.ascontiguousarray(grey[::-1]))
    # Pillow rounds between the two directions, and its versions differ in which comes first.
    for size in ((picture.width, HEIGHT), (WIDTH, HEIGHT)):
        picture = picture.resize(size, Image.Resampling.LANCZOS)
    return np.asarray(picture)
