"""The calls of blue and fin whales, as they leave the whale.

`book/reference/simulation.md` gives the source of each figure.
"""

from dataclasses import dataclass

import numpy as np

from ..windows import RATE
from .synthesis import Band, Rng, Wave, add, times, tone

_FIN_CONTOUR_HZ = (32, 30, 26, 21, 19, 17.7, 16.9, 16.5, 16.2, 16.1)  # at steps of 0.1 s


@dataclass(frozen=True)
class Call:
    """A call's sound, and the length and band of its main part, on which its SNR is reckoned."""

    samples: Wave
    length_s: float
    band: Band


def song_pitch(year: float) -> float:
    """Return the frequency of the blue whale's unit A on a date such as 2014.5.

    It falls along the line of Gavrilov et al. (2012). Around that line it sinks by 0.4 Hz from
    March to December, and recovers over the summer.

    >>> round(song_pitch(2014.5), 1)
    26.0
    """
    seasonal = np.interp(year, [2 / 12, 11 / 12], [0.2, -0.2], period=1)
    return float(27.666 - 0.135 * (year - 2002.196) + seasonal)


def z_call(pitch_hz: float, rng: Rng, *, lower_units_db: float = 0) -> Call:
    """Return a whole Z-call: the tone A, the fall B and the low tone C.

    The main part is unit A. `lower_units_db` is what the path gives to B and C, or takes.
    """
    a_s = rng.uniform(6, 8)
    end_s = a_s + 2 + rng.uniform(8.5, 10)
    t = times(end_s)
    sag = 0.2 * (pitch_hz - 26)  # unit C drifts less than unit A
    hz = np.interp(
        t,
        [0, a_s, a_s + 2, a_s + 2.5, end_s],
        [pitch_hz, pitch_hz, 19 + sag, 18.8 + sag, 18.4 + sag],
    )
    b_db, c_db = min(0, lower_units_db - 9), min(-3, lower_units_db - 13)
    db = np.interp(
        t,
        [0, rng.uniform(0.55, 0.9) * a_s, a_s, a_s + 1, a_s + 2, end_s - 3, end_s],
        [-rng.uniform(6, 13), 0, -1, b_db, c_db, c_db, c_db - 6],
    )
    return Call(tone(hz, rng, db=db, ramp_s=0.3), a_s, (pitch_hz - 2, pitch_hz + 2))


def d_call(rng: Rng) -> Call:
    """Return a blue whale's D-call: a downsweep of a few seconds, no two alike."""
    top = float(np.clip(rng.normal(74, 10), 48, 112))
    bottom = float(np.clip(rng.normal(41, 10), 22, top - 12))
    length_s = float(np.clip(rng.lognormal(np.log(2.7), 0.45), 1, 8))
    along = times(length_s) / length_s
    crest = rng.uniform(0.1, 0.25) * (rng.random() < 0.35)  # some rise before they fall
    fallen = np.clip((along - crest) / (1 - crest), 0, 1) ** rng.uniform(0.8, 1.5)
    hz = top - (top - bottom) * fallen - 4 * np.clip(crest - along, 0, 1) / max(crest, 0.1)
    hz += rng.uniform(0, 1) * np.sin(np.pi * rng.integers(2, 6) * along)
    db = np.interp(along, [0, rng.uniform(0.2, 0.7), 1], [-8, 0, -8])
    return Call(tone(hz, rng, db=db, ramp_s=0.15), length_s, (bottom - 3, top + 3))


def fin_pulse(rng: Rng, *, upper_hz: float, upper_db: float, narrow: bool = False) -> Call:
    """Return a fin whale's 20 Hz pulse, or the `narrow` note that some alternate it with.

    The upper note sounds with it, `upper_db` above. The main part is the low sweep.
    """
    length_s = 0.9 * rng.uniform(0.92, 1.08)
    along = times(length_s) / length_s
    if narrow:
        hz, db = 19.5 - along, np.interp(along, [0, 0.5, 1], [-6, 0, -6])
    else:
        hz = np.interp(along, np.linspace(0, 1, 10), _FIN_CONTOUR_HZ) * rng.normal(1, 0.015)
        db = np.interp(0.9 * along, [0, 0.1, 0.5, 0.8, 0.9], [-8, 0, 0, -8, -12])
    samples = tone(hz, rng, db=db)
    add(samples, tone(upper_hz + 0.5 - 2 * times(0.5), rng, db=upper_db, ramp_s=0.1), 0.05)
    return Call(samples, len(samples) / RATE, (15, 32))


def fin_downsweep(rng: Rng) -> Call:
    """Return a fin whale's 40 Hz call: a short downsweep, steepest early."""
    bottom = rng.uniform(36, 47)
    top = bottom + rng.uniform(9, 40)
    length_s = 0.2 * 5 ** rng.random()
    hz = bottom + (top - bottom) * (1 - times(length_s) / length_s) ** rng.uniform(1.2, 2)
    return Call(tone(hz, rng), length_s, (bottom - 5, top + 3))
