"""Plans a site-year's calls: who sings when, how loud, and what the analyst makes of it.

Bouts are added until the boxed calls reach Table 1's proportions. Levels are S/N: the call's
power over the background's, in the call's main part.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from .calls import Call, d_call, fin_downsweep, fin_pulse, song_pitch, z_call
from .propagation import Multipath, level_above_farthest
from .sites import Site, Slot
from .synthesis import Rng

# The faintest call that gets a box. These put the median (S + N) / N near 2.3 and 3 dB.
_FAINTEST_SONG_DB, _FAINTEST_OTHER_DB = -4.5, -2.5
# Shares of the calls by season, from summer on.
_SONG_SEASONS = (0.05, 0.20, 0.59, 0.16)
_FIN_SEASONS = (0.10, 0.60, 0.28, 0.02)
_SWEEP_SEASONS = (0.35, 0.35, 0.10, 0.20)


@dataclass
class PlannedCall:
    """A call in a file. `label` is None for one too faint for the analyst."""

    call: Call
    start_s: float
    level_db: float
    multipath: Multipath
    lower_units_db: float
    label: str | None


@dataclass(frozen=True)
class Note:
    """One call of a bout: its start, its sound and its level against the rest of the bout."""

    start_s: float
    call: Call
    level_db: float = 0
    lower_units_db: float = 0


Bout = Callable[[Slot, Rng], Iterator[Note]]


def plan_calls(site: Site, slots: Sequence[Slot], rng: Rng) -> list[list[PlannedCall]]:
    """Return the calls of each file."""
    wanted = site.call_counts(sum(slot.duration_s for slot in slots) / 3600)
    files: list[list[PlannedCall]] = [[] for _ in slots]

    def fill(label: str, quota: int, bout: Bout, seasons: Sequence[float], faintest: float) -> None:
        chances = np.array([seasons[slot.season] for slot in slots])
        while quota:
            number = rng.choice(len(slots), p=chances / chances.sum())
            slot, multipath = slots[number], Multipath.draw(rng)
            bout_db = min(faintest - 0.5 + level_above_farthest(rng), site.loudest_db)
            for note in bout(slot, rng):
                if not quota or note.start_s + note.call.length_s + 1 > slot.duration_s:
                    break
                level_db = bout_db + note.level_db + rng.normal(0, 1.2)
                boxed = label if level_db >= faintest else None
                quota -= boxed is not None
                files[number].append(
                    PlannedCall(
                        note.call, note.start_s, level_db, multipath, note.lower_units_db, boxed
                    )
                )

    fill("A", sum(wanted[kind] for kind in "ABZ"), blue_song, _SONG_SEASONS, _FAINTEST_SONG_DB)
    _label_by_units([call for file in files for call in file if call.label], wanted)
    for label, upper_db in (("20Hz", (-30, -20)), ("20Plus", (-9, -2))):
        song = partial(fin_song, upper_hz=site.upper_note_hz, upper_db=upper_db)
        fill(label, wanted[label], song, _FIN_SEASONS, _FAINTEST_OTHER_DB)
    for label, bout in (("D", d_calls), ("Dswp", fin_downsweeps)):
        fill(label, wanted[label], bout, _SWEEP_SEASONS, _FAINTEST_OTHER_DB)
    return files


def blue_song(slot: Slot, rng: Rng) -> Iterator[Note]:
    """A Z-call every 60 to 65 s, with a breath after 5 to 10 of them."""
    pitch_hz, period_s = rng.normal(song_pitch(slot.year), 0.07), rng.uniform(60, 65)
    lower_db, at_s, before_breath = rng.normal(0, 2.5), rng.uniform(1, 62), rng.integers(1, 11)
    while True:
        for _ in range(before_breath):
            yield Note(at_s, z_call(pitch_hz, rng, lower_units_db=lower_db), 0, lower_db)
            at_s += period_s + rng.normal(0, 0.3)
        at_s, before_breath = at_s + rng.uniform(60, 150), rng.integers(5, 11)


def fin_song(
    slot: Slot, rng: Rng, *, upper_hz: float, upper_db: tuple[float, float]
) -> Iterator[Note]:
    """Pulses in a steady rhythm, in songs of 5 to 15 minutes between breaths of 1 to 3."""
    alternates = rng.random() < 0.25  # with a narrow, weaker note
    gaps_s = (8.5, 9.3) if alternates else ((14,), (14, 12.5), (14, 12.5, 12.5))[rng.integers(3)]
    pulse = partial(fin_pulse, upper_hz=rng.normal(upper_hz, 0.5), upper_db=rng.uniform(*upper_db))
    at_s = rng.uniform(1, 14) if rng.random() < 0.5 else rng.uniform(1, 0.8 * slot.duration_s)
    breath_s = at_s + rng.uniform(60, 900)  # the song may have begun before the file
    for number in count():
        narrow = alternates and number % 2 == 1
        yield Note(at_s, pulse(rng, narrow=narrow), -5 * narrow)
        at_s += gaps_s[number % len(gaps_s)] + rng.normal(0, 0.1)
        if at_s > breath_s:
            at_s += rng.uniform(60, 180)
            breath_s = at_s + rng.uniform(300, 900)


def d_calls(slot: Slot, rng: Rng) -> Iterator[Note]:
    """D-calls at irregular intervals, with a median of 35 s."""
    at_s = rng.uniform(1, 0.6 * slot.duration_s)
    while True:
        call = d_call(rng)
        yield Note(at_s, call, rng.normal(0, 1.5))
        at_s += max(call.length_s + 1, rng.lognormal(np.log(35), 1.28))


def fin_downsweeps(slot: Slot, rng: Rng) -> Iterator[Note]:
    """40 Hz calls in small groups, 1 to 7 s apart."""
    at_s = rng.uniform(1, 0.6 * slot.duration_s)
    while True:
        for _ in range(rng.integers(1, 5)):
            yield Note(at_s, fin_downsweep(rng), rng.normal(0, 1.5))
            at_s += rng.uniform(1.2, 7)
        at_s += rng.uniform(20, 150)


def _label_by_units(song: list[PlannedCall], wanted: dict[str, int]) -> None:
    """Call a Z-call Z where its lower units stand out most, B where less, and A otherwise.

    Where the lines are drawn is the analyst's habit, and is set so as to give Table 1.
    """
    clearest_first = sorted(song, key=lambda call: -(call.level_db + call.lower_units_db))
    labels = [kind for kind in "ZBA" for _ in range(wanted[kind])]
    for call, label in zip(clearest_first, labels, strict=True):
        call.label = label
