"""`detect`: scans what a folder does not hold yet, and writes the calls of all that it holds."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile
from numpy.typing import NDArray

from ..cluster import Cluster
from ..errors import InputError, warn
from ..features.conditioning import check_samples
from ..locks import locked, remove_leftovers
from ..progress import progress, say
from ..recordings import Reading
from ..recordings.clock import Clock
from ..recordings.problems import Problem, some_of
from ..windows import RATE, WINDOW_S
from .detector import Detector, ModelChoice, open_detector
from .export import Export, export
from .files import ScannedFile, back_to_back, content_of, key_of
from .inputs import Input, find_inputs, name_deployments
from .raw import FOLDER, finished_raw, raw_path, remove_raw
from .results import RESULTS
from .scan import COLUMNS, RECORD, Scan, read_scan
from .sharing import Listeners

Audio = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | NDArray[Any]
_clock = cache(Clock)


def detect(
    audio: Audio,
    *,
    model: ModelChoice = None,
    out: str | os.PathLike[str] | None = None,
    channel: int = 1,
    time_format: str | None = None,
    timezone: str | None = None,
) -> pd.DataFrame:
    """Find the calls in recordings.

    Parameters
    ----------
    audio : path, several paths, or an array
        Files and folders; or samples at 250 Hz, as from `read_audio`. A file that cannot be read
        gives a warning, and does not stop the rest.
    model : path or Model, optional
        A MODEL folder or a fitted model. By default the starter, which learnt from simulated
        audio alone.
    out : path, optional
        A folder for the raw scores, the tables and the report, which `load_scan` opens. Only new
        or changed files are scanned into it.
    channel, time_format, timezone
        As in `open_data`.

    Returns
    -------
    DataFrame
        A row a call: `deployment`, `file`, `channel`, `start_s`, `end_s`, `low_hz`, `high_hz`,
        `label`, `score`, `start_utc` and `end_utc`. Its `attrs["model"]` says what found them.
    """
    reading = Reading(channel, time_format=time_format, timezone=timezone)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "found") if out is None else Path(out)
        paths = _paths(audio, Path(scratch), out)
        outcome = run_detection(paths, model, folder, reading, with_tables=out is not None)
        for message in [*outcome.scan.failures, *outcome.notes]:
            warn(message)
        if outcome.scan.model["starter"]:
            say(outcome.scan.notice)
        return outcome.tables.calls[COLUMNS] if outcome.tables else outcome.scan.calls()


def _paths(audio: Audio, scratch: Path, out: object) -> list[Path]:
    if isinstance(audio, np.ndarray):
        if out is not None:
            raise InputError("`out` keeps the scores of files. Write the samples to one first.")
        (path := scratch / "samples" / "samples.wav").parent.mkdir()
        soundfile.write(path, check_samples(audio).astype(np.float32), RATE, "FLOAT")
        return [path]
    return [Path(audio)] if isinstance(audio, str | os.PathLike) else [Path(one) for one in audio]


@dataclass
class Outcome:
    """A run folder after one call, how many files that call scanned, and what it has to say."""

    scan: Scan
    scanned: int = 0
    tables: Export | None = None
    notes: list[str] = field(default_factory=list)


def run_detection(
    paths: Sequence[Path],
    model: ModelChoice,
    folder: Path,
    reading: Reading,
    module: str | None = None,
    cluster: Cluster | None = None,
    *,
    with_tables: bool = True,
) -> Outcome:
    """Bring `folder` up to date with the audio in `paths`."""
    unread: list[Problem] = []
    inputs = find_inputs(paths, unread)
    is_new, existed = _check_free(folder), folder.exists()
    detector = open_detector(model, module)
    with cluster.connect() if cluster else nullcontext() as workers, locked(folder):
        before = _claim(folder, detector, reading)
        remove_leftovers(folder, RECORD)
        listeners = Listeners(detector, folder, reading.channel, workers, model, module)
        outcome = Outcome(replace(before, files=[], unread=[one.message for one in unread]))
        _scan_all(inputs, before, listeners, reading, outcome)
        # Scores that `run.json` never listed are an interrupted run's, which may yet go on.
        replaced = set(_keys(before))
        del inputs, before
        scan = outcome.scan
        if is_new and not any(one.raw for one in scan.files):
            shutil.rmtree(folder / FOLDER if existed else folder, ignore_errors=True)
            (folder / RECORD).unlink(missing_ok=True)
            raise InputError("\n  ".join(scan.failures[:20]))
        _join_all(scan, listeners)
        scan.store()
        replaced.difference_update(_keys(scan))
        remove_raw(folder, replaced)
        if with_tables:
            outcome.tables = export(scan, scan.rules(), is_locked=True)
    outcome.notes += _remarks(scan, reading)
    return outcome


def _keys(scan: Scan) -> Iterator[str]:
    return (key for one in scan.files for key in (one.raw, one.join) if key)


def _check_free(folder: Path) -> bool:
    """Say whether `folder` is yet to become a run's, which must not cost anyone a file."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file. Name a folder for the results.")
    if (folder / RECORD).exists():
        return False
    if taken := [name for name in (*RESULTS, FOLDER) if (folder / name).exists()]:
        raise InputError(f"{folder}: holds a {taken[0]} that is no run's. Name another folder.")
    return True


def _claim(folder: Path, detector: Detector, reading: Reading) -> Scan:
    if not (folder / RECORD).exists():
        (scan := Scan(folder, detector.record, reading.channel, [], [])).store()
        return scan
    scan, own = read_scan(folder), detector.record
    if scan.model["fingerprint"] != own["fingerprint"] or own["fingerprint"] is None:
        raise InputError(
            f"{folder}: holds the scores of another model, {scan.model_name}. Give that one "
            "again, or name another folder."
        )
    if scan.channel != reading.channel:
        raise InputError(
            f"{folder}: holds the scores of channel {scan.channel}. Name another folder."
        )
    return scan


def _scan_all(
    inputs: Sequence[Input], before: Scan, listeners: Listeners, reading: Reading, outcome: Outcome
) -> None:
    """Fill `outcome` with the files of `inputs`, and with those that earlier runs have scanned."""
    files = {(one.deployment, one.file): one for one in _named(inputs, before)}
    given = {name: value for name, value in reading.choices().items() if name != "channel"}
    clocks = {one.deployment: one.clock | given for one in before.files}
    for one in files.values():  # a deployment has one clock, which a later run need not repeat
        one.clock = clocks.get(one.deployment, given)

    sizes = [_look_up(one, before) for one in progress(files.values(), "Looking", unit="file")]
    waiting = list(compress(files.values(), sizes))
    if changed := [
        one.file
        for one in before.files
        if one.raw and files.get((one.deployment, one.file), one).raw != one.raw
    ]:
        say(f"note: changed or touched since their scan, and scanned anew: {some_of(changed)}.")
    for one, heard in listeners.hear(waiting, list(filter(None, sizes)), "Scanning", "B"):
        if isinstance(heard, str):
            one.raw, one.problems = None, [heard]
        else:
            _fill_in(one, heard)
            outcome.scanned += 1

    here, gone = {one.content for one in files.values()}, []
    for one in before.files:
        if (one.deployment, one.file) in files:
            continue
        is_gone = not Path(one.path).exists()
        if is_gone and (one.content in here or not one.raw):  # it has moved, or held nothing
            continue
        files[one.deployment, one.file] = one
        gone += [one.file] * is_gone
    if gone:
        outcome.notes.append(f"No longer there, and kept as they were scanned: {some_of(gone)}.")
    outcome.scan.files.extend(files[key] for key in sorted(files))


def _named(inputs: Sequence[Input], before: Scan) -> Iterator[ScannedFile]:
    """Name the files as earlier runs did. A folder that has moved takes its name along."""
    by_path = {one.path: one for one in before.files}
    new = [one for one in inputs if one.path not in by_path]
    earlier = {one.home: one.deployment for one in before.files}
    gone = {home for home in earlier if not Path(home).exists()}
    was_in = {one.content: one.home for one in before.files if one.home in gone}
    for found in new if gone else ():
        path = Path(found.path)
        if found.home not in earlier and path.is_file() and os.access(path, os.R_OK):
            old = was_in.get(content_of(path))
            if old in earlier and Path(old).name == Path(found.home).name:
                earlier[found.home] = earlier.pop(old)
    names = name_deployments([one.home for one in new], earlier)
    for found in inputs:
        if known := by_path.get(found.path):  # perhaps by way of another input
            yield ScannedFile(known.deployment, known.file, known.path, known.home)
        else:
            yield ScannedFile(names[found.home], found.file, found.path, found.home)


def _look_up(one: ScannedFile, scan: Scan) -> int:
    """Fill in a file from its raw scores if it has some, or else return its size."""
    path, one.raw = Path(one.path), key_of(one.deployment, one.file)
    try:
        if not path.is_file():
            return 1  # for the reader to say what it is instead
        one.content, facts = content_of(path), path.stat()
    except OSError:
        return 1
    one.raw = key_of(one.deployment, one.file, one.content, facts.st_mtime_ns)
    if about := finished_raw(raw_path(scan.path, one.raw)):
        _fill_in(one, about)
        return 0
    return max(1, facts.st_size)


def _fill_in(one: ScannedFile, about: dict[str, Any]) -> None:
    start = _clock(one.clock.get("time_format"), one.clock.get("timezone")).start_of(Path(one.path))
    one.outcome, one.rate, one.duration_s = "scanned", about["rate"], about["duration_s"]
    one.stretches = about["stretches"] or [[0.0, start and start.isoformat()]]
    for problem in about["problems"]:
        if problem["failed"]:
            one.problems.append(problem["message"])
        else:
            warn(problem["message"])


def _join_all(scan: Scan, listeners: Listeners) -> None:
    for one in scan.files:
        one.follows = one.join = None
    waiting = []
    for earlier, later in back_to_back(scan.files):
        later.follows, later.join = earlier.raw, key_of(earlier.raw, later.raw)
        if not finished_raw(raw_path(scan.path, later.join)):
            waiting.append((earlier, later))
    for (_, later), heard in listeners.hear(waiting, [1] * len(waiting), "Joining", "file"):
        if isinstance(heard, str):  # the audio has gone since, and each file's own scores must do
            later.join = None


def _remarks(scan: Scan, reading: Reading) -> Iterable[str]:
    files = [one for one in scan.files if one.raw]
    if short := [one.file for one in files if one.duration_s < WINDOW_S]:
        yield f"Shorter than {WINDOW_S:g} s, and padded: {some_of(short)}."
    if others := [one.file for one in files if reading.clock.misses(Path(one.file).name)]:
        yield f"--time-format does not fit {len(others):,} names, such as {others[0]}."
