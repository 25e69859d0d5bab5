"""Sounds that are no blue or fin whale, but can be taken for one. All of them count as Noise.

Each function fills a track of `duration_s` with one kind of sound, at an arbitrary level.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..windows import RATE
from .propagation import Multipath
from .synthesis import Band, Rng, Wave, add, band_noise, gain, harmonics, times, tone, wander


def icequakes(duration_s: float, rng: Rng) -> Wave:
    """Clusters of broadband cracks with a sharp onset, which die away in 1 to 30 s."""
    track = silence(duration_s)
    for cluster_s in now_and_then(duration_s, 200, rng):
        for delay_s in np.cumsum([0, *rng.exponential(12, rng.integers(1, 6))]):
            t = times(30 ** rng.random())
            band = (rng.uniform(4, 20), rng.uniform(50, 120))
            crack = band_noise(len(t), band, rng, tilt_db=-rng.uniform(0, 12))
            decay = gain(-30 * t / t[-1] - rng.uniform(0, 12))
            add(track, crack * decay, cluster_s + delay_s)
    return track


def iceberg_tremor(duration_s: float, rng: Rng) -> Wave:
    """Gliding stacks of up to 30 overtones on 0.5 to 6 Hz, for about half a minute each."""
    track, fundamental = silence(duration_s), rng.uniform(0.7, 5)
    for start_s in now_and_then(duration_s, 120, rng):
        n_samples = round(rng.uniform(20, 45) * RATE)
        hz = np.clip(fundamental * np.exp(0.07 * wander(n_samples, 8, rng)), 0.5, 6)
        levels = rng.normal(0, 3, 31) - 0.5 * np.arange(31)
        add(track, harmonics(hz, levels, rng, ramp_s=3), start_s)
    return track


def earthquakes(duration_s: float, rng: Rng) -> Wave:
    """A rumble at 2 to 40 Hz that swells and dies over 20 to 200 s."""
    track = silence(duration_s)
    for start_s in now_and_then(duration_s, 1200, rng):
        t = times(20 * 10 ** rng.random())
        swell = gain(np.interp(t / t[-1], [0, 0.25, 1], [-30, 0, -30]))
        add(track, band_noise(len(t), (2, 40), rng, tilt_db=-12) * swell, start_s)
    return track


def airguns(duration_s: float, rng: Rng) -> Wave:
    """A survey's shots over 7 to 80 Hz, every 8 to 20 s, smeared to seconds by the range."""
    track, period_s = silence(duration_s), rng.uniform(8, 20)
    t = times(rng.uniform(1, 4))
    envelope = gain(np.interp(t / t[-1], [0, 0.2, 1], [-20, 0, -25]))
    shot = band_noise(len(t), (7, 80), rng, tilt_db=-rng.uniform(3, 15)) * envelope
    for start_s in np.arange(rng.uniform(0, period_s), duration_s, period_s):
        add(track, shot * gain(rng.normal(0, 1)), start_s + rng.normal(0, 0.05))
    return track


def ship(duration_s: float, rng: Rng) -> Wave:
    """Lines at multiples of a 5 to 15 Hz blade rate over broadband noise, swelling for hours."""
    t = times(duration_s)
    blade_hz = rng.uniform(5, 15) * (1 + 0.001 * wander(len(t), 30, rng))
    lines = harmonics(blade_hz, rng.normal(0, 4, 24) - 0.5 * np.arange(24), rng)
    hiss = band_noise(len(t), (8, 115), rng, tilt_db=-5)
    passage_s = rng.uniform(0.5, 3) * 3600
    from_closest = (t - duration_s / 2) / passage_s - rng.uniform(-0.3, 0.3)
    swell = 1 / np.hypot(1, 6 * from_closest)
    return np.asarray((lines / lines.std() + hiss / hiss.std()) * swell)


def strumming(duration_s: float, rng: Rng) -> Wave:
    """The mooring line in a current: multiples of about 1.4 Hz, the second and fourth strongest."""
    n_samples = len(times(duration_s))
    hz = rng.uniform(1.2, 1.6) * (1 + 0.005 * wander(n_samples, 20, rng))
    levels = [-12, 0, -12, 0, -14, -14, *(rng.normal(-34, 4, 14))]
    return np.asarray(harmonics(hz, levels, rng) * gain(3 * wander(n_samples, 15, rng)))


def mooring_knocks(duration_s: float, rng: Rng) -> Wave:
    """Broadband bursts about 5 s apart with weaker ones between, strongest under 10 Hz."""
    track, period_s, t = silence(duration_s), rng.uniform(4.5, 5.5), times(0.8)
    for number, start_s in enumerate(np.arange(rng.uniform(0, 5), duration_s, period_s / 2)):
        knock = band_noise(len(t), (3, 100), rng, tilt_db=-28) * gain(-35 * t)
        add(track, knock * gain(rng.normal(-10 * (number % 2), 1.5)), start_s)
    return track


def bio_duck(duration_s: float, rng: Rng) -> Wave:
    """The minke whale's trains of 3 to 12 pulses above 50 Hz, 0.3 s apart, about every 3 s."""
    track, n_pulses, low_hz = silence(duration_s), rng.integers(3, 13), rng.uniform(50, 70)
    train = silence(0.3 * n_pulses)
    for number in range(n_pulses):
        add(train, tone(np.linspace(120, low_hz, RATE // 10), rng, ramp_s=0.02), 0.3 * number)
    period_s = max(3.1, 0.3 * n_pulses + 1)
    for bout_s in now_and_then(duration_s, 200, rng):
        for number in range(rng.integers(10, 40)):
            add(track, train, bout_s + number * period_s)
    return from_afar(track, rng)


def minke_downsweeps(duration_s: float, rng: Rng) -> Wave:
    """Single sweeps from 130 to 60 Hz in 0.2 to 0.3 s."""
    track = silence(duration_s)
    for start_s in now_and_then(duration_s, 40, rng):
        add(track, tone(np.geomspace(130, 60, round(rng.uniform(0.2, 0.3) * RATE)), rng), start_s)
    return from_afar(track, rng)


def humpback(duration_s: float, rng: Rng) -> Wave:
    """A repeated phrase of moans and sweeps, 0.5 to 3 s each, down to 40 Hz, with harmonics."""
    units = []
    for _ in range(rng.integers(2, 5)):
        n_samples = round(rng.uniform(0.5, 3) * RATE)
        start_hz = rng.uniform(42, 95)
        hz = np.geomspace(start_hz, max(42, start_hz * rng.uniform(0.7, 1.4)), n_samples)
        unit = harmonics(hz + 0.7 * wander(n_samples, 0.4, rng), [0, -3], rng, ramp_s=0.1)
        units += [unit, silence(rng.uniform(1, 3))]
    phrase = np.concatenate([*units, silence(rng.uniform(2, 6))])
    track = silence(duration_s)
    for start_s in np.arange(rng.uniform(0, 10), duration_s, len(phrase) / RATE):
        add(track, phrase * gain(rng.normal(0, 1.5)), start_s)
    return from_afar(track, rng)


def sei(duration_s: float, rng: Rng) -> Wave:
    """Sweeps of about 1.1 s within 34 to 87 Hz, down or up, and often in pairs."""
    track = silence(duration_s)
    for start_s in now_and_then(duration_s, 70, rng):
        n_samples = round(rng.uniform(0.7, 1.5) * RATE)
        hz = np.geomspace(rng.uniform(65, 87), rng.uniform(34, 50), n_samples)
        sweep = tone(hz if rng.random() < 0.7 else hz[::-1], rng, ramp_s=0.1)
        for number in range(rng.integers(1, 3)):
            add(track, sweep, start_s + 3.5 * number)
    return from_afar(track, rng)


def electronics(duration_s: float, rng: Rng) -> Wave:
    """The recorder itself: a fixed tone, clicks, and a disk that spins up at regular times."""
    track = 0.25 * tone(np.full(len(times(duration_s)), rng.uniform(20, 110)), rng)
    for at_s in now_and_then(duration_s, 30, rng):
        add(track, np.array([rng.uniform(3, 8)]), at_s)
    whirr = tone(np.interp(times(6), [0, 2.5], [15, rng.uniform(60, 90)]), rng, ramp_s=0.5)
    period_s = rng.uniform(90, 200)
    for start_s in np.arange(rng.uniform(0, min(period_s, duration_s)), duration_s, period_s):
        add(track, whirr, start_s)
    return track


@dataclass(frozen=True)
class Confuser:
    """A kind of sound, and how it occurs.

    Its loudest second lies `level_db` (a range) above the ambient noise within `band`. `chance`
    is the share of recordings that hold it at an ordinary site, in summer, autumn, winter, spring.
    """

    make: Callable[[float, Rng], Wave]
    band: Band
    level_db: tuple[float, float]
    chance: tuple[float, float, float, float]


CONFUSERS = {
    "icequakes": Confuser(icequakes, (10, 80), (3, 22), (0.45, 0.4, 0.1, 0.2)),
    "iceberg tremor": Confuser(iceberg_tremor, (5, 60), (0, 14), (0.12, 0.12, 0.06, 0.08)),
    "earthquakes": Confuser(earthquakes, (5, 40), (4, 22), (0.08, 0.08, 0.08, 0.08)),
    "airguns": Confuser(airguns, (7, 80), (3, 14), (0.12, 0.06, 0.02, 0.04)),
    "ship": Confuser(ship, (8, 115), (-3, 10), (0.12, 0.05, 0.01, 0.03)),
    "strumming": Confuser(strumming, (1, 9), (10, 30), (0.1, 0.1, 0.1, 0.1)),
    "mooring knocks": Confuser(mooring_knocks, (3, 40), (3, 14), (0.06, 0.06, 0.06, 0.06)),
    "bio-duck": Confuser(bio_duck, (50, 120), (-2, 10), (0.01, 0.08, 0.35, 0.15)),
    "minke downsweeps": Confuser(minke_downsweeps, (60, 120), (0, 10), (0.06, 0.06, 0.06, 0.06)),
    "humpback": Confuser(humpback, (40, 120), (-2, 10), (0.08, 0.12, 0.02, 0.02)),
    "sei": Confuser(sei, (34, 87), (-1, 10), (0.08, 0.06, 0.01, 0.01)),
    "electronics": Confuser(electronics, (15, 110), (-4, 6), (0.07, 0.07, 0.07, 0.07)),
}


def silence(duration_s: float) -> Wave:
    """Return an empty track."""
    return np.zeros(round(duration_s * RATE))


def now_and_then(duration_s: float, mean_gap_s: float, rng: Rng) -> Iterator[float]:
    """Yield at least one random time, in order, and none in the last tenth."""
    count = max(1, rng.poisson(duration_s / mean_gap_s))
    yield from np.sort(rng.uniform(0, 0.9 * duration_s, count)).tolist()


def from_afar(track: Wave, rng: Rng) -> Wave:
    """Give another species the same echoes as the calls have, lest echoes tell them apart."""
    return Multipath.draw(rng).carry(track)[: len(track)]
