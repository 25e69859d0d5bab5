"""Writes the simulated site-years as WAV files and Raven tables."""

import io
import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from .._utils.cache import cache_folder
from .._utils.console import progress
from .._utils.files import atomic, holds_nothing, locked, read_json, write_json
from ..annotations.raven import write_selections
from ..audio.recording import SIMULATED_PREFIX
from ..errors import InputError, check_seed, option, require_choice
from ..published import site_years
from ..windows import SAMPLE_RATE
from . import starter
from .calls import plan_calls
from .scene import Scene, render
from .sites import SITES, Site, TimeSlot
from .synthesis import Rng

# Increase this with any change to the audio, because it is in the name of the cached copy.
SIMULATION_VERSION = 1
FORMAT_VERSION = 1
MANIFEST = "simulation.json"
_DRAFT = ".whalebench-draft"  # is hidden, so that a part of a simulation is never read as data
DEFAULT_NAME = f"simulated-v{SIMULATION_VERSION}"
PRESETS = {"site-years": 22.0, "full-size": 1880.0, "starter": 22.0}  # with their default hours
_HOURS = (0.1, 10_000)
_FILES_PER_YEAR, _FILE_S = 24, (90, 3600)
Scenes = Iterator[tuple[TimeSlot, Scene]]


def default_data() -> Path:
    """Return the folder of the default simulation, which is generated into the cache once."""
    return simulate(cache_folder() / DEFAULT_NAME)


def simulate(
    out: str | os.PathLike[str],
    *,
    hours: float | None = None,
    seed: int = 0,
    preset: str = "site-years",
) -> Path:
    """Write simulated recordings of the 11 site-years, with their annotations.

    Parameters
    ----------
    out : path
        A new or empty folder. If it already holds the same simulation, nothing is changed. If the
        same simulation was interrupted there, it is finished.
    hours : float, optional
        The total length of the recordings, from 0.1 to 10,000. The default is 22, or 1,880 for
        the preset "full-size".
    seed : int
        The random seed. The same seed gives the same recordings.
    preset : {"site-years", "full-size", "starter"}
        "site-years" divides the hours evenly, and gives each site-year at least one call per
        minute. "full-size" gives each site-year its share of the real library's hours, and its
        real rate of calls. "starter" is the starter model's training data: one block of files that
        vary much more.

    Returns
    -------
    Path
        The folder `out`. It has a folder of WAV files and Raven tables for each block.

    Examples
    --------
    >>> import whalebench_nb as wb
    >>> folder = wb.simulate("simulated", hours=2)  # doctest: +SKIP
    >>> len(wb.open_data(folder).blocks)  # doctest: +SKIP
    11
    """
    require_choice("preset", preset, PRESETS)
    out, seed = Path(out), check_seed(seed)
    hours = PRESETS[preset] if hours is None else hours
    if not _HOURS[0] <= hours <= _HOURS[1]:
        raise InputError(
            f"{option('hours')} must be from {_HOURS[0]} to {_HOURS[1]:,}, got {hours}."
        )
    settings: dict[str, Any] = {
        "simulation_version": SIMULATION_VERSION,
        "hours": float(hours),
        "seed": seed,
    }
    settings |= {} if preset == "site-years" else {"preset": preset}
    settings |= {"preset_version": starter.VERSION} if preset == "starter" else {}
    if _has_settings(out, settings):
        return out

    def is_free() -> bool:
        is_empty = not out.exists() or (out.is_dir() and holds_nothing(out))
        return is_empty or _has_settings(out / _DRAFT, settings)

    if is_free():
        with locked(out, wait=True, waiting=f"note: waiting for the job that is simulating {out}."):
            if is_free():  # unless a parallel job has filled it meanwhile
                _fill(out, settings, _blocks(preset, hours * 3600, seed))
    if not _has_settings(out, settings):
        raise InputError(f"{out}: exists and holds something else. Name a new or empty folder.")
    return out


def _fill(out: Path, settings: dict[str, Any], blocks: Mapping[str, Scenes]) -> None:
    """Write the blocks into a draft, and then move them out. Finished blocks are kept."""
    if not _has_settings(draft := out / _DRAFT, settings):
        shutil.rmtree(draft, ignore_errors=True)
        write_json(draft / MANIFEST, settings, version=FORMAT_VERSION)
    files: dict[str, Any] = {}
    for name, scenes in blocks.items():
        if not (done := draft / f"{name}.json").exists():
            shutil.rmtree(draft / name, ignore_errors=True)
            written = dict(write_scene(draft / name, slot, scene) for slot, scene in scenes)
            write_json(done, {"files": written}, version=FORMAT_VERSION)
        files |= read_json(done, version=FORMAT_VERSION)["files"]
    for folder in [draft / name for name in blocks if (draft / name).exists()]:
        folder.rename(out / folder.name)
    write_json(out / MANIFEST, settings | {"files": files}, version=FORMAT_VERSION)
    shutil.rmtree(draft)


def _has_settings(folder: Path, settings: dict[str, Any]) -> bool:
    if not (folder / MANIFEST).is_file():
        return False
    manifest = read_json(folder / MANIFEST, version=FORMAT_VERSION)
    return all(manifest.get(name) == value for name, value in ({"preset": None} | settings).items())


def _blocks(preset: str, total_s: float, seed: int) -> dict[str, Scenes]:
    """Return a generator of recordings for each block."""

    def starter_scenes() -> Scenes:
        scenes = starter.starter_scenes(total_s, np.random.default_rng(seed))
        yield from progress(
            scenes, "Simulating", unit="file", total=round(total_s / starter.FILE_S)
        )

    def site_scenes(number: int, site: Site) -> Scenes:
        rng, site_s = np.random.default_rng([seed, number]), total_s / len(SITES)
        if preset == "full-size":
            real_hours = site_years()["hours"]
            site_s = total_s * real_hours[site.name] / real_hours.sum()
            site = replace(site, min_calls_per_hour=0)
        slots = _slots(site, site_s, rng)
        planned = zip(slots, plan_calls(site, slots, rng), strict=True)
        label = f"Simulating site-year {number + 1} of {len(SITES)}"
        for slot, calls in progress(planned, label, unit="file", total=len(slots)):
            yield slot, render(site, slot, calls, rng)

    if preset == "starter":
        return {f"{SIMULATED_PREFIX}{starter.BLOCK}": starter_scenes()}
    return {
        SIMULATED_PREFIX + site.name: site_scenes(number, site) for number, site in enumerate(SITES)
    }


def write_scene(folder: Path, slot: TimeSlot, scene: Scene) -> tuple[str, dict[str, Any]]:
    """Write a recording and its table, and return its name and entry in the manifest."""
    folder.mkdir(parents=True, exist_ok=True)
    stem = f"{slot.start:%Y-%m-%dT%H-%M-%S}_000"
    soundfile.write(
        sound := io.BytesIO(), scene.samples, SAMPLE_RATE, subtype="PCM_16", format="WAV"
    )
    with atomic(folder / f"{stem}.wav") as temporary:
        temporary.write_bytes(sound.getvalue())
    table = folder / f"{stem}.Table.1.selections.txt"
    write_selections(table, scene.boxes, extra={"snr_db": "Box SNR (dB)"})
    entry = {"confusers": scene.confusers, "unboxed_calls": scene.unboxed_calls}
    return f"{folder.name}/{stem}.wav", entry


def _slots(site: Site, total_s: float, rng: Rng) -> list[TimeSlot]:
    """Divide the year into equal parts, and start one recording at a random hour of each."""
    n_files = max(1, round(total_s / np.clip(total_s / _FILES_PER_YEAR, *_FILE_S)))
    edges = np.linspace(0, 365 * 24, n_files + 1).astype(int)
    hours = rng.integers(edges[:-1], edges[1:] - 1).tolist()
    new_year = datetime(site.year, 1, 1, tzinfo=UTC)
    return [TimeSlot(new_year + timedelta(hours=hour), round(total_s / n_files)) for hour in hours]
