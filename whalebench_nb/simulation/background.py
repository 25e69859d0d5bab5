"""Everything in a recording but the nearby whales: ambient noise, chorus and confusers."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import ndimage, signal

from ..windows import RATE
from .calls import fin_pulse, song_pitch, z_call
from .confusers import CONFUSERS, Confuser
from .sites import Site, Slot
from .synthesis import Band, Rng, Spectrum, Wave, gain, in_band, shaped_noise, times, wander

REFERENCE_BAND = (32.0, 38.0)
# By season, from summer on. Sea ice quietens the winter, and the fin chorus peaks in autumn.
_AMBIENT_DB = (2, 3, -4, -2)
_BLUE_CHORUS_DB = (-2, 2, 1, -2)
_FIN_CHORUS_DB = (-5, 3, 0, -6)
_VOICES = 8


def background(site: Site, slot: Slot, rng: Rng) -> tuple[Wave, list[str]]:
    """Return a file's background, and the names of the confusers in it."""
    track = ambient(site, slot, rng)
    floor = Spectrum(track)
    track += chorus(site, slot, floor.density(REFERENCE_BAND), rng)
    return track, add_confusers(track, floor, CONFUSERS, site, slot, rng)


def add_confusers(
    track: Wave, floor: Spectrum, kinds: Mapping[str, Confuser], site: Site, slot: Slot, rng: Rng
) -> list[str]:
    """Mix into `track` those of `kinds` that chance puts in this file, and name them."""
    present = [
        name
        for name, confuser in kinds.items()
        if rng.random() < confuser.chance[slot.season] * site.prone_to.get(name, 1)
    ]
    for name in present:
        track += _confuser_over(floor, kinds[name], slot, rng)
    return present


def ambient(site: Site, slot: Slot, rng: Rng) -> Wave:
    """Return wind, waves and far-off ice: noise that falls with frequency, and breathes."""
    n_samples = len(times(slot.duration_s))
    hz = np.array([0.5, 3, 8, 15, 35, 90, 125])
    db = (site.slope_db + rng.normal(0, 0.2)) * np.log2(np.maximum(hz, 8) / 35)
    db[:3] += [-25, rng.normal(-3, 3), rng.normal(0, 2)]
    level_db = site.level_db + _AMBIENT_DB[slot.season] + rng.normal(0, 2)
    breathing = 0.7 * wander(n_samples, 40, rng) + 0.4 * wander(n_samples, 4, rng)
    return np.asarray(shaped_noise(n_samples, hz, db, rng) * gain(level_db + breathing))


def chorus(site: Site, slot: Slot, reference: float, rng: Rng) -> Wave:
    """Return the song of distant whales, blended from many calls so that it drifts with theirs.

    `reference` is the ambient noise's power per hertz at 32 to 38 Hz.
    """
    pitch_hz = song_pitch(slot.year)

    def blend(voice: Callable[[], Wave], calls_a_second: float, band: Band, db: float) -> Wave:
        track = np.zeros(len(times(slot.duration_s)))
        for _ in range(_VOICES):
            call = voice()
            onsets = np.zeros(len(track) + len(call) - 1)
            count = 1 + rng.poisson(calls_a_second / _VOICES * len(onsets) / RATE)
            onsets[rng.integers(len(onsets), size=count)] = gain(rng.normal(0, 3, count))
            track += signal.oaconvolve(onsets, call, mode="valid")
        scale = np.sqrt(reference / Spectrum(track).density(band))
        return np.asarray(track * scale * gain(db + rng.normal(0, 1.5)))

    blue = blend(
        lambda: z_call(rng.normal(pitch_hz, 0.15), rng, lower_units_db=3).samples,
        2,
        (pitch_hz - 0.5, pitch_hz + 0.5),
        site.blue_chorus_db + _BLUE_CHORUS_DB[slot.season],
    )
    fin = blend(
        lambda: fin_pulse(rng, upper_hz=rng.normal(site.upper_note_hz, 0.7), upper_db=-15).samples,
        15,
        (17, 25),
        site.fin_chorus_db + _FIN_CHORUS_DB[slot.season],
    )
    return blue + fin - 0.8 * in_band(fin, (28, 60))  # real choruses end near 28 Hz


def _confuser_over(floor: Spectrum, confuser: Confuser, slot: Slot, rng: Rng) -> Wave:
    track = confuser.make(slot.duration_s, rng)
    loudest = ndimage.uniform_filter1d(in_band(track, confuser.band) ** 2, RATE).max()
    scale = np.sqrt(floor.power(confuser.band) / loudest) if loudest > 0 else 0
    return np.asarray(track * scale * gain(rng.uniform(*confuser.level_db)))
