"""A simulated year at one mooring, and an analyst who knows its truth.

A table of the truth has a row for each call: `file`, `label`, `start_s`, `end_s` and `level_db`.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile

from .._utils.console import progress
from ..audio.recording import SIMULATED_PREFIX
from ..events.matching import overlapping
from ..monitoring.results import Scan
from ..simulation.calls import fin_pulse, song_pitch, z_call
from ..simulation.scene import render
from ..simulation.sites import SITES, TimeSlot
from ..simulation.synthesis import Rng, Waveform, gain, mix_into
from ..windows import SAMPLE_RATE

_PERIOD = timedelta(hours=23)  # not 24, so that the recordings cover every hour of the day
_FILE_S, _OUTAGE_DAYS = 240, range(212, 273)
# Each class's mean number of callers by month, its interval, and the level of the farthest caller.
_WHALES = {
    "ABZ": ((0, 0.5, 1.5, 2.5, 2, 1.2, 1.2, 0.8, 0.6, 0.6, 0.3, 0), 65, -46),
    "20Hz20Plus": ((0, 0.3, 1, 1.5, 1, 0.4, 0, 0, 0, 0, 0, 0), 13, -43),
}


def simulate_mooring(root: Path, *, seed: int = 0) -> tuple[Path, pd.DataFrame]:
    """Write a year of recordings into `root/sim-mooring`, and return that folder and its truth.

    The recorder runs for 4 minutes every 23 hours, and fails in August and September.
    The noise and the chorus are loudest in autumn, when most whales call.
    """
    site = next(site for site in SITES if site.name == "kerguelen2014")
    new_year, rng = datetime(site.year, 1, 1, tzinfo=UTC), np.random.default_rng(seed)
    starts = [new_year + number * _PERIOD for number in range(timedelta(days=365) // _PERIOD)]
    starts = [start for start in starts if (start - new_year).days not in _OUTAGE_DAYS]
    (folder := root / f"{SIMULATED_PREFIX}mooring").mkdir()
    truth = []
    for start in progress(starts, "Simulating", unit="file"):
        track = render(site, TimeSlot(start, _FILE_S), [], rng).samples
        name = f"{start:%Y%m%d_%H%M%S}.wav"
        truth += [{"file": name, **call} for call in _add_whales(track, start, rng)]
        soundfile.write(folder / name, track, SAMPLE_RATE, "FLOAT")
    return folder, pd.DataFrame(truth)


def _add_whales(track: Waveform, start: datetime, rng: Rng) -> Iterator[dict[str, Any]]:
    """Add whales that lie evenly on a disc around the mooring, and yield their calls."""
    for label, (callers, interval_s, farthest_db) in _WHALES.items():
        for _ in range(rng.poisson(callers[start.month - 1])):
            call = (
                z_call(song_pitch(start.year), rng, lower_units_db=0)
                if label == "ABZ"
                else fin_pulse(rng, upper_hz=99, upper_db=-15)
            )
            sound = call.samples / call.samples[: round(call.length_s * SAMPLE_RATE)].std()
            whale_db = farthest_db - 10 * np.log10(rng.uniform(0.003, 1))
            for at_s in np.arange(rng.uniform(0, interval_s), _FILE_S - call.length_s, interval_s):
                mix_into(track, sound * gain(level_db := whale_db + rng.normal()), at_s)
                times = {"start_s": at_s, "end_s": at_s + call.length_s}
                yield {"label": label, **times, "level_db": level_db}


def matches(detections: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """Return the positions of each `detection` and true `call` of one class that overlap."""
    true, found = (t.assign(file=t["file"].str.split("/").str[-1]) for t in (truth, detections))
    return pd.DataFrame(overlapping(true, found, ["file", "label"])._asdict())


def judge_by_truth(table: Path, truth: pd.DataFrame) -> None:
    """Fill in the verdicts of a sample's table: a detection that overlaps a call is right."""
    sample = pd.read_csv(table, sep="\t")
    start_s, length_s = sample["File Offset (s)"], sample["End Time (s)"] - sample["Begin Time (s)"]
    rows = {"file": sample["Begin File"], "label": sample["Detected As"], "start_s": start_s}
    right = matches(pd.DataFrame(rows | {"end_s": start_s + length_s}), truth)["detection"]
    sample["Verdict"] = np.where(sample.index.isin(right), "y", "n")
    sample.to_csv(table, sep="\t", index=False)


def true_calls(scan: Scan, calls: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """Give the true calls their `deployment` and month's `period`, and the scan's scale of levels.

    The scales differ a little, since the scan measures a call in its detected box. The difference
    is taken from the clearer half of the detections in `calls`.
    """
    pairs = matches(calls, truth).drop_duplicates("detection", keep=False)
    found = calls.iloc[pairs["detection"]]
    found = found.assign(offset_db=found["level_db"] - truth["level_db"].to_numpy()[pairs["call"]])
    clear = found[found["snr_db"] >= found.groupby("label")["snr_db"].transform("median")]
    offsets_db = truth["label"].map(clear.groupby("label")["offset_db"].median())
    files = scan.timeline.segments.set_index(scan.timeline.segments["file"].str.split("/").str[-1])
    files = files.loc[truth["file"].str.split("/").str[-1]].set_axis(truth.index)
    starts = pd.to_datetime(files["unix"] + truth["start_s"], unit="s").dt.to_period("M")
    where = {"deployment": files["deployment"], "period": starts.dt.start_time.dt.tz_localize(UTC)}
    return truth.assign(level_db=truth["level_db"] + offsets_db, **where)


def true_rates(rates: pd.DataFrame, calls: pd.DataFrame, *, above: bool = True) -> pd.Series:
    """Return the rate of the `true_calls` above the stated level, for each row of monthly rates."""
    keys = ["deployment", "period", "label"]
    pairs = rates[[*keys, "above_db"]].reset_index(names="row").merge(calls, on=keys)
    counts = pairs["row"][(pairs["level_db"] >= pairs["above_db"]) | (not above)].value_counts()
    return 3600 * counts.reindex(rates.index, fill_value=0) / rates["effort_s"]
