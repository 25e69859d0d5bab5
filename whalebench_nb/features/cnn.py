"""The CNN's front end: a small grey spectrogram of each window."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..progress import progress
from ..windows import cut_windows
from .cnn_fast import fast_images
from .cnn_literal import HEIGHT, WIDTH, literal_image
from .conditioning import check_samples


def cnn_images(samples: ArrayLike, *, exact: bool = False) -> NDArray[np.uint8]:
    """Return the image that the paper's CNN sees of each window.

    Parameters
    ----------
    samples : array, shape (n,)
        One recording at 250 Hz, as from `read_audio`. Its gain does not matter.
    exact : bool
        Follow the authors' recipe to the letter, a window at a time. The default shares one
        spectrogram between the windows, and differs by under one grey level on average.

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
    windows = progress(cut_windows(audio), "Literal images", unit="window")
    images = [literal_image(window) for window in windows]
    return np.array(images, dtype=np.uint8).reshape(-1, HEIGHT, WIDTH)
