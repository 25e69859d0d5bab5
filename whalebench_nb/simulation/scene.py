"""Mixes one file from its background and its planned calls, and draws the analyst's boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import signal

from ..windows import RATE
from .background import background
from .bouts import PlannedCall
from .sites import Site, Slot
from .synthesis import Rng, Spectrum, Wave, add, gain, in_band

_RECORDER_GAIN = 0.006  # puts a middling site some 40 dB under full scale
_ROLL_OFF = signal.butter(8, 104, fs=RATE, output="sos")


@dataclass(frozen=True)
class Scene:
    """A recording, its boxes, and what else is in it."""

    samples: Wave
    boxes: pd.DataFrame
    confusers: list[str]
    unboxed_calls: int


def render(site: Site, slot: Slot, calls: Sequence[PlannedCall], rng: Rng) -> Scene:
    """Return one file of a site-year."""
    return mix(*background(site, slot, rng), site, slot, calls, rng)


def mix(
    track: Wave,
    confusers: list[str],
    site: Site,
    slot: Slot,
    calls: Sequence[PlannedCall],
    rng: Rng,
) -> Scene:
    """Add the calls to a background, and record it."""
    noise = Spectrum(track)
    for planned in calls:
        call, arriving = planned.call, planned.multipath.carry(planned.call.samples)
        # A short call's level is reckoned over its box, as an analyst would measure it.
        margin_s = _margin_s(site, planned)
        boxed = in_band(arriving, call.band)[: round((call.length_s + margin_s) * RATE)]
        power = np.sum(boxed**2) / ((call.length_s + 2 * margin_s) * RATE)
        scale = np.sqrt(noise.power(call.band) / power) * gain(planned.level_db)
        add(track, arriving * scale, planned.start_s)

    boxes = pd.DataFrame(
        [_box(site, slot, planned, rng) for planned in calls if planned.label],
        columns=["start_s", "end_s", "low_hz", "high_hz", "label", "snr_db"],
    ).sort_values("start_s")
    samples = _record(track, site, boxes, rng, faulty="electronics" in confusers)
    return Scene(samples, boxes, confusers, len(calls) - len(boxes))


def _margin_s(site: Site, planned: PlannedCall) -> float:
    """Analysts box song more tightly than they box short calls."""
    is_song = planned.call.band[1] < 30
    return site.box_margin_s * (0.4 if is_song else 1)


def _box(
    site: Site, slot: Slot, planned: PlannedCall, rng: Rng
) -> tuple[float, float, float, float, str | None, float]:
    length_s, (low_hz, high_hz) = planned.call.length_s, planned.call.band
    if planned.label == "B":
        length_s, low_hz = length_s + rng.uniform(0.8, 2), rng.uniform(17, 21)
    elif planned.label == "Z":  # the box ends where unit C is lost in the noise
        length_s, low_hz = length_s + rng.uniform(3.5, 8), rng.uniform(15, 16)
    elif planned.label == "20Plus":
        high_hz = site.upper_note_hz + 4
    before_s, after_s = _margin_s(site, planned) * rng.uniform(0.6, 1.4, 2)
    start_s = max(0, planned.start_s - before_s)
    end_s = min(slot.duration_s, planned.start_s + length_s + after_s)
    snr_db = 10 * np.log10(1 + gain(planned.level_db) ** 2)
    return start_s, end_s, low_hz, high_hz, planned.label, snr_db


def _record(track: Wave, site: Site, boxes: pd.DataFrame, rng: Rng, *, faulty: bool) -> Wave:
    """Pass the sound through the recorder. A `faulty` one drops out once, and has a DC offset."""
    samples = _RECORDER_GAIN * (signal.sosfilt(_ROLL_OFF, track) if site.rolls_off else track)
    if faulty:
        start_s = rng.uniform(0, len(track) / RATE)
        end_s = start_s + rng.uniform(0.2, 2)
        if not ((boxes["start_s"] < end_s) & (boxes["end_s"] > start_s)).any():
            samples[round(start_s * RATE) : round(end_s * RATE)] = 0
        samples += rng.choice([-1, 1]) * rng.uniform(0.01, 0.05)
    return np.asarray(samples / max(1, np.abs(samples).max() / 0.99))
