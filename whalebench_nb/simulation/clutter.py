"""More confusers, for the starter preset: broad families of sound, not particular sources.

A model that is to leave the simulation must have met a little of everything.
"""

import numpy as np

from ..windows import RATE
from .confusers import Confuser, from_afar, now_and_then, silence
from .synthesis import Rng, Wave, add, band_noise, gain, harmonics, times, tone, wander


def engine(duration_s: float, rng: Rng) -> Wave:
    """A small boat: a stack of fading lines that jumps whenever the throttle moves."""
    n_samples = len(times(duration_s))
    changes = np.fromiter(now_and_then(duration_s, rng.uniform(8, 60), rng), float)
    speeds = rng.uniform(4, 30) * np.exp(rng.normal(0, 0.08, len(changes) + 1))
    hz = speeds[np.searchsorted(changes, times(duration_s))]
    hz *= 1 + rng.uniform(0, 0.012) * wander(n_samples, rng.uniform(0.5, 3), rng)
    track = silence(duration_s)
    for number in range(1, int(120 / hz.min()) + 1):
        fading = rng.uniform(1, 4) * wander(n_samples, rng.uniform(2, 15), rng)
        track += tone(number * hz, rng, db=rng.normal(0, 6) + fading)
    return track


def whines(duration_s: float, rng: Rng) -> Wave:
    """Tones of 3 to 40 s at any pitch, which wobble, glide or hold; none like a blue whale's."""
    track = silence(duration_s)
    for start_s in now_and_then(duration_s, rng.uniform(12, 60), rng):
        n_samples, hz = round(3 * 13 ** rng.random() * RATE), 10 * 12 ** rng.random()
        steady = rng.random() < 0.3 and not 22 < hz < 31
        depth = 0 if steady else rng.uniform(0.06, 0.2)
        contour = hz * np.exp(depth * wander(n_samples, rng.uniform(1, 4), rng))
        contour *= np.geomspace(1, 1 if steady else rng.uniform(0.9, 1.6), n_samples)
        levels = rng.normal(0, 6, rng.integers(1, 4)) - rng.uniform(0, 12)
        add(track, harmonics(contour, levels, rng, ramp_s=0.3), start_s)
    return track


def thumps(duration_s: float, rng: Rng) -> Wave:
    """Clicks, knocks and splashes: short noise in bands of any width, with no sweep."""
    track, longest_s = silence(duration_s), rng.uniform(0.3, 3)
    for start_s in now_and_then(duration_s, 2 * 10 ** rng.random(), rng):
        t, low = times(rng.uniform(0.08, longest_s)), 4 * 22 ** rng.random()
        high = low * 1.3 * 12 ** rng.random()
        if low > 12 and high < min(90, 3.5 * low):  # which a short call becomes on a long way
            low, high = (low / 3, high) if rng.random() < 0.5 else (low, 3 * high)
        noise = band_noise(len(t) + RATE, (low, high), rng, tilt_db=-rng.uniform(0, 15))[: len(t)]
        decay = gain(np.interp(t / t[-1], [0, 0.1, 1], [-20, 0, -25]) + rng.normal(0, 5))
        add(track, noise * decay, start_s)
    return track


def ringing(duration_s: float, rng: Rng) -> Wave:
    """Knocks on a mooring that rings at several pitches at once, now some and now others."""
    track, modes_hz = silence(duration_s), 7 * 17 ** rng.random(rng.integers(6, 16))
    for start_s in now_and_then(duration_s, 3 * 8 ** rng.random(), rng):
        t, level_db = times(rng.uniform(0.3, 1.8)), rng.normal(0, 4)
        for hz in modes_hz * rng.normal(1, 0.04, len(modes_hz)):
            db = level_db + rng.normal(0, 4) - 20 * t / t[-1]
            add(track, tone(np.full(len(t), hz), rng, db=db), start_s + rng.uniform(0, 0.2))
    return track


def drumming(duration_s: float, rng: Rng) -> Wave:
    """Trains of like pulses above 35 Hz, as fish and some whales make."""
    length_s, hz, period_s = rng.uniform(0.08, 0.7), rng.uniform(50, 115), rng.uniform(0.3, 1.5)
    contour = np.geomspace(hz * rng.uniform(0.9, 1.4), hz / 1.2, round(length_s * RATE))
    pulse, track = tone(contour, rng, ramp_s=0.04), silence(duration_s)
    for start_s in now_and_then(duration_s, rng.uniform(15, 80), rng):
        for number in range(rng.integers(6, 30)):
            add(track, pulse * gain(rng.normal(0, 2)), start_s + number * (length_s + period_s))
    return from_afar(track, rng)


def other_song(duration_s: float, rng: Rng) -> Wave:
    """One short unit above 45 Hz in a steady rhythm, which blue and fin whales' sweeps lack."""
    n_samples, low = round(rng.uniform(0.2, 1.4) * RATE), 46 + 60 * rng.random() ** 2
    hz = np.geomspace(low * rng.uniform(1.1, 2), low, n_samples)
    unit, track = tone(hz if rng.random() < 0.75 else hz[::-1], rng), silence(duration_s)
    period_s, start_s = rng.uniform(4, 18), rng.uniform(-0.3, 0.6) * duration_s
    for number in range(rng.integers(8, 50)):
        add(track, unit * gain(rng.normal(0, 2)), start_s + period_s * rng.normal(number, 0.05))
    return from_afar(track, rng)


def gusts(duration_s: float, rng: Rng) -> Wave:
    """Flow, surf or rain: noise in a wide band, whose level flickers."""
    n_samples, low = len(times(duration_s)), 3 * 20 ** rng.random()
    noise = band_noise(n_samples, (low, low * rng.uniform(3, 20)), rng, tilt_db=-rng.uniform(0, 25))
    flicker = sum(rng.uniform(1, 5) * wander(n_samples, one, rng) for one in (0.5, 3, 20))
    return np.asarray(noise * gain(flicker))


def machinery(duration_s: float, rng: Rng) -> Wave:
    """A pump or a disk that runs for some seconds at regular times: a rattle over a few lines.

    Most also have a motor, which spins up, holds its speed, and runs down again.
    """
    n_samples, period_s = round(3.5 * 7 ** rng.random() * RATE), rng.uniform(50, 200)
    run = band_noise(n_samples, (5, 120), rng) * gain(rng.uniform(-25, 0))
    run *= gain(5 * wander(n_samples, 0.3, rng))
    for hz in rng.uniform(8, 120, rng.integers(3, 9)):
        run += tone(np.full(n_samples, hz), rng, db=rng.normal(-8, 6))
    if rng.random() < 0.7:
        t, (up_s, down_s) = times(n_samples / RATE), rng.uniform(0.3, 1.4, 2)
        speed = np.interp(t, [0, up_s, t[-1] - down_s, t[-1]], [0.4, 1, 1, rng.uniform(0.3, 0.8)])
        run = run * gain(-rng.uniform(0, 35)) + tone(rng.uniform(45, 118) * speed, rng, ramp_s=0.3)
    track = silence(duration_s)
    for start_s in np.arange(rng.uniform(0, min(period_s, duration_s)), duration_s, period_s):
        add(track, run, start_s)
    return track


def _all_year(chance: float) -> tuple[float, float, float, float]:
    return chance, chance, chance, chance


CLUTTER = {
    "engine": Confuser(engine, (5, 120), (0, 25), _all_year(0.18)),
    "whines": Confuser(whines, (5, 120), (-3, 20), _all_year(0.2)),
    "thumps": Confuser(thumps, (5, 120), (0, 22), _all_year(0.35)),
    "ringing": Confuser(ringing, (5, 120), (-3, 15), _all_year(0.25)),
    "drumming": Confuser(drumming, (35, 120), (-3, 15), _all_year(0.12)),
    "other song": Confuser(other_song, (45, 120), (-3, 16), _all_year(0.25)),
    "gusts": Confuser(gusts, (5, 120), (0, 15), _all_year(0.25)),
    "machinery": Confuser(machinery, (5, 120), (0, 28), _all_year(0.2)),
}
