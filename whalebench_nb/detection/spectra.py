"""A spectrum for each minute of audio, gathered while it is scanned, for the long-term picture."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, signal

from ..windows import RATE

COLUMN_S = 60
N_BINS = RATE // 2
_TAPER = signal.get_window("hann", RATE).astype(np.float32)


class Spectra:
    """Listens to the blocks that pass through it."""

    def __init__(self) -> None:
        self._columns: list[NDArray[Any]] = []

    def tap(self, blocks: Iterable[NDArray[np.float32]]) -> Iterator[NDArray[np.float32]]:
        """Yield `blocks` as they are."""
        rest = np.empty(0, np.float32)
        for block in blocks:
            rest = np.concatenate([rest, block])
            whole = len(rest) - len(rest) % (COLUMN_S * RATE)
            self._add(rest[:whole].reshape(-1, COLUMN_S, RATE))
            rest = rest[whole:]
            yield block
        if len(rest) >= RATE:
            self._add(rest[: len(rest) - len(rest) % RATE].reshape(1, -1, RATE))

    def decibels(self) -> NDArray[np.float16]:
        """Return a row a minute: the power in each hertz, against full scale."""
        return np.concatenate([np.empty((0, N_BINS), np.float16), *self._columns])

    def _add(self, seconds: NDArray[np.float32]) -> None:
        if len(seconds):
            amplitude = np.abs(fft.rfft(seconds * _TAPER)[..., :N_BINS])
            power = np.square(amplitude, dtype=float).mean(axis=1) * 2 / RATE / (_TAPER**2).sum()
            self._columns.append((10 * np.log10(power + 1e-20)).astype(np.float16))
