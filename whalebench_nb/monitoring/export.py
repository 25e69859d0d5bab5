"""Writes a scan's calls in the formats of other programs, and never over a person's edits."""

import errno
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import numpy as np
import pandas as pd

from .._utils.cache import file_hash
from .._utils.files import locked, read_json, remove_leftovers, write_csv, write_json
from ..annotations.audacity import write_audacity
from ..annotations.raven import write_selections
from ..audio.library import BIODCASE_LABELS, SUBMISSION_LABELS, site_year_of
from ..audio.problems import some_of, stem_of
from ..errors import InputError, option, require_choice, warn
from .scan.folder import StoredScan
from .scan.recordings import ScannedFile, numbered
from .scan.rules import EXPORTED, Rules

FORMAT_VERSION = 1
_DRAFT, _EDITED = ".whalebench-draft", "edited"
_RAVEN = {
    "score": "Score",
    "mean_score": "Mean Score",
    "path": "Begin Path",
    "name": "Begin File",
    "offset_s": "File Offset (s)",
    "detector": "Detector",
    "snr_db": "SNR (dB)",
    "level_db": "Level (dB)",
    "level_unit": "Level Unit",
    "peak_hz": "Peak Freq (Hz)",
    "interval_s": "Interval (s)",
}
Written = tuple[pd.DataFrame, list[str]]  # the calls that were written, and what was left out
_BY_FILE = {"raven": ".Table.1.selections.txt", "audacity": ".labels.txt"}


@dataclass(frozen=True)
class Export:
    """What an export has written, `StoredScan.summary` of its calls, and what it left out."""

    folder: Path
    files: list[str]
    summary: pd.DataFrame
    failures: list[str]
    calls: pd.DataFrame | None = None  # None if the files were up to date
    rates: Any = None  # the `Rates` of these calls, in an export of the CSV tables


def export(scan: StoredScan, rules: Rules, form: str, out: Path | None = None) -> Export:
    """Write the calls that `rules` give for another program, by default below the scan's folder."""
    require_choice("format", form, ["csv", *_WRITERS])
    folder, calls = out or scan.path / form, scan.calls_by(rules)
    if folder.resolve() == scan.path.resolve():
        raise InputError(f"{folder}: is the scan's own folder. Name another for {form}.")
    with drafting(folder) as draft:
        calls, failures = _WRITERS[form](scan, calls, draft)
        files = publish(draft, scan, rules, {"format": form, "calls": len(calls)})
    return Export(folder, files, scan.summary(calls), failures)


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """Lock the folder of an export, and yield a hidden folder in it to write the files into."""
    if folder.is_file():
        raise InputError(f"{folder}: is a file. Name a folder for the export.")
    with locked(folder):
        remove_leftovers(folder, "*.json")
        for leftover in folder.glob(f"{_DRAFT}*"):
            shutil.rmtree(leftover, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=folder) as draft:
            yield Path(draft)


def publish(draft: Path, scan: StoredScan, rules: Rules, about: Mapping[str, Any]) -> list[str]:
    """Record the files of a draft in `export.json`, move them beside it, and return their names.

    The record also has the hashes of the files that are replaced, so that neither version passes
    for edited after a kill. In the scan's own folder, an edited file is moved out of the way.
    """
    folder, record = draft.parent, last_export(draft.parent)
    written = filter(Path.is_file, sorted(draft.rglob("*")))
    new = {path.relative_to(draft).as_posix(): _hash(path) for path in written}
    unedited = unedited_files(folder, record)
    for name, digest in new.items():
        if name not in unedited and (path := folder / name).exists() and _hash(path) != digest:
            if folder.resolve() != scan.path.resolve():
                raise InputError(
                    f"{path}: has been edited, or is no export, so nothing is written over it. "
                    f"Move it, or name another folder with {option('out')}."
                )
            _set_aside(path)
    with_audio = {Path(entry.path).parent for entry in scan.files if about["format"] != "csv"}
    if any((folder / name).absolute().parent in with_audio for name in new):
        raise InputError(f"{folder}: beside the audio, detections would pass for annotations.")
    if suffix := _BY_FILE.get(about["format"]):  # the tables of recordings that were renamed
        for name in [name for name in unedited if name not in new and name.endswith(suffix)]:
            (folder / name).unlink()
            del unedited[name]
    content = {
        "notice": scan.notice,
        "model": scan.model_name,
        "fingerprint": scan.model["fingerprint"],
        "rules": rules,
        "level_units": _level_units(scan),
        **about,
        "files": unedited | new,
        "replaced": {name: old for name, old in unedited.items() if new.get(name, old) != old},
    }
    write_json(folder / EXPORTED, content, version=FORMAT_VERSION)
    for name in new:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(draft / name, folder / name)
    return list(new)


def last_export(folder: Path) -> dict[str, Any]:
    """Return the record of the last export into `folder`, which is empty if there was none."""
    if not (path := folder / EXPORTED).exists():
        return {"files": {}}
    record = read_json(path, version=FORMAT_VERSION, advice="Delete this file alone.")
    return record if isinstance(record.get("files"), dict) else record | {"files": {}}


def unedited_files(folder: Path, record: Mapping[str, Any]) -> dict[str, str]:
    """Return the hash of each file that is as an export left it."""
    names = (name for name in record["files"] if ".." not in name.split("/"))
    found = {name: _hash(folder / name) for name in names if (folder / name).is_file()}
    return {
        name: digest
        for name, digest in found.items()
        if digest in (record["files"][name], record.get("replaced", {}).get(name))
    }


def _hash(path: Path) -> str:
    return file_hash(path)[:16]


def _set_aside(path: Path) -> None:
    (folder := path.with_name(_EDITED)).mkdir(exist_ok=True)
    taken = [other.stem for other in folder.iterdir()]
    stem = numbered(path.stem, taken) if path.stem in taken else path.stem
    target = path.rename(folder / f"{stem}{path.suffix}")
    warn(f"{path}: had been edited, so it is kept as {target}.")


def _level_units(scan: StoredScan) -> dict[str, str]:
    return {name: scan.site(name).level_unit for name in scan.deployments}


def as_iso(times: pd.Series, unit: Literal["ms", "us"] = "ms") -> Any:
    """Write times in UTC, all in one form. An unknown one is blank."""
    text = np.datetime_as_string(times.dt.tz_localize(None).to_numpy(), unit)
    return pd.Series(np.char.add(text, "+00:00"), times.index, object).where(times.notna(), "")


def _by_file(scan: StoredScan, calls: pd.DataFrame, folder: Path, form: str) -> Written:
    """Write a table for each scanned file, under a name that no other has."""

    def place(entry: ScannedFile) -> PurePosixPath:
        *folders, name = entry.file.split("/")
        home = Path(entry.home).name
        below = folders[folders.index(home) + 1 :] if home in folders else folders
        return PurePosixPath(entry.deployment, *below, name)

    places = {number: place(entry) for number, entry in enumerate(scan.files) if entry.raw}
    stems = Counter(str(name.parent / stem_of(name.name)).casefold() for name in places.values())
    rows, failures = calls.groupby("number").indices, []
    table = for_raven(scan, calls) if form == "raven" else calls
    write = (
        partial(write_selections, extra=_RAVEN, decimals=6) if form == "raven" else write_audacity
    )
    for number, name in places.items():
        if name.is_absolute() or ".." in name.parts:
            raise InputError(f"{scan.path}: damaged, as it names a file {str(name)!r}.")
        stem = name.parent / stem_of(name.name)
        path = folder / f"{stem if stems[str(stem).casefold()] == 1 else name}{_BY_FILE[form]}"
        try:
            write(path, table.iloc[rows.get(number, [])])
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
            failures.append(f"{scan.files[number].path}: its table's name would be too long.")
            calls = calls[calls["number"] != number]
    return calls, failures


def for_raven(scan: StoredScan, calls: pd.DataFrame, *, combined: bool = False) -> pd.DataFrame:
    """Add the columns by which Raven finds the audio.

    A `combined` table is timed along the sequence of all files, the silent ones too.
    """
    units = {name: unit.replace("µ", "u") for name, unit in _level_units(scan).items()}
    table = calls.assign(
        path=[scan.files[number].path for number in calls["number"]],
        name=[file.rpartition("/")[2] for file in calls["file"]],
        offset_s=calls["start_s"],
        detector=scan.model_name,
        level_unit=calls["deployment"].map(units),
    )
    if combined:
        before_s = np.cumsum([0, *(entry.duration_s for entry in scan.files)])[calls["number"]]
        table[["start_s", "end_s"]] += before_s[:, None]
    return table


def _combined(scan: StoredScan, calls: pd.DataFrame, folder: Path) -> Written:
    table = for_raven(scan, calls, combined=True)
    write_selections(folder / "detections.selections.txt", table, extra=_RAVEN, decimals=6)
    return calls, []


def _biodcase(scan: StoredScan, calls: pd.DataFrame, folder: Path) -> Written:
    undated, failures = calls["start_utc"].isna(), []
    if undated.any():
        what = (
            "a submission is timed in UTC, and the start of these files is unknown: "
            f"{some_of(calls['file'][undated].unique())}. "
            f"Detect again with {option('time_format')}."
        )
        if undated.all():
            raise InputError(f"{scan.path}: {what}")
        failures.append(f"{undated.sum():,} calls, since {what}")
    calls = calls[~undated]
    codes = {label: code for code, label in (BIODCASE_LABELS | SUBMISSION_LABELS).items()}
    keys = Counter(_submitted(entry.deployment, entry.file) for entry in scan.files if entry.raw)
    if twice := [name for (_, name), count in keys.items() if count > 1]:
        raise InputError(
            f"{scan.path}: a submission cannot tell apart the files of one deployment that are "
            f"called {some_of(twice)}. Give `detect` the folder that has one folder for each site."
        )
    names = list(map(_submitted, calls["deployment"], calls["file"]))
    table = {
        "dataset": [dataset for dataset, _ in names],
        "filename": [name for _, name in names],
        "annotation": calls["label"].map(lambda label: codes.get(label, label)),
        "start_datetime": as_iso(calls["start_utc"], "us"),
        "end_datetime": as_iso(calls["end_utc"], "us"),
        "low_frequency": calls["low_hz"],
        "high_frequency": calls["high_hz"],
        "score": calls["score"],
    }
    write_csv(folder / "submission.csv", pd.DataFrame(table))
    return calls, failures


def _submitted(deployment: str, file: str) -> tuple[str, str]:
    """Return a file's `dataset` and `filename`. A folder may name the library's site-year."""
    *folders, name = file.split("/")
    return next(filter(site_year_of, folders), deployment), name


_WRITERS: dict[str, Callable[[StoredScan, pd.DataFrame, Path], Written]] = {
    "raven": partial(_by_file, form="raven"),
    "raven-combined": _combined,
    "audacity": partial(_by_file, form="audacity"),
    "biodcase": _biodcase,
}
