"""What the ocean does to a call on its way: it weakens it, and repeats it."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from ..windows import RATE
from .synthesis import Rng, Wave, add, gain, times

_SPREADING_DB = 17  # a decade of range; between spherical and cylindrical spreading
_LATEST_S = 5.0


def level_above_farthest(rng: Rng) -> float:
    """Return how much louder a caller is than one at the edge of hearing, in dB.

    Callers are spread evenly over a disc, so most are far away and faint.
    """
    return float(-_SPREADING_DB * np.log10(np.sqrt(1 - rng.random())))


@dataclass(frozen=True)
class Multipath:
    """The impulse response from one caller to the hydrophone, fixed through a bout."""

    response: Wave

    @classmethod
    def draw(cls, rng: Rng) -> "Multipath":
        """Draw two to five arrivals, the echoes 3 to 15 dB down, and a tail of scattered sound."""
        t = times(_LATEST_S + 2)
        tail = rng.standard_normal(len(t)) * np.exp(-t / rng.uniform(0.5, 2))
        response = tail * gain(rng.uniform(-16, -8)) / np.linalg.norm(tail)
        response[0] = 1
        for delay_s in rng.uniform(0.3, _LATEST_S, rng.integers(1, 5)):
            # Rough ice and seabed smear an echo, the more the later it comes.
            echo = rng.standard_normal(1 + round(rng.uniform(0, 0.1) * delay_s * RATE))
            add(response, echo / np.linalg.norm(echo) * gain(-rng.uniform(3, 15)), delay_s)
        return cls(response)

    def carry(self, sound: Wave) -> Wave:
        """Return `sound` as it arrives, echoes included."""
        return np.asarray(signal.fftconvolve(sound, self.response))
