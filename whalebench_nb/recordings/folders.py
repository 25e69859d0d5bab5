"""Reads `DATA/<block>/` folders: finds the files, and gives each recording its calls.

Every file and every row is either used or named in a `Problem`.
"""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ..errors import InputError
from ..progress import progress
from ..windows import RATE, WINDOW
from .audio import AUDIO_SUFFIXES, AudioInfo, check_audio
from .clock import start_from_name
from .pairing import pair_tables
from .raven import TABLE_SUFFIXES
from .recording import Dataset, Problem, Recording

_ROUNDING_S = 0.5  # by which a box may pass the end of its file unremarked
_TO_CONVERT = {
    **dict.fromkeys((".sud", ".wac", ".w4v"), "a recorder's own format. Convert it to WAV."),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "a spreadsheet workbook. Save it as CSV."),
}


def read_dataset(path: str | os.PathLike[str]) -> Dataset:
    """Read a folder that has a subfolder for each block, with audio and Raven tables in it.

    A file that cannot be used does not stop the rest: it is listed in `problems`.
    """
    root = Path(path)
    if not root.is_dir():
        raise InputError(f"{root}: {'not a folder' if root.exists() else 'no such folder'}.")
    problems: list[Problem] = []
    by_block: dict[str, list[Path]] = {}
    for file in _walk(root, problems):
        suffix, (block, *inside) = file.suffix.lower(), file.relative_to(root).parts
        if suffix in _TO_CONVERT:
            problems.append(Problem(f"{file}: {_TO_CONVERT[suffix]}", failed=bool(inside)))
        elif inside and suffix in AUDIO_SUFFIXES + TABLE_SUFFIXES:
            by_block.setdefault(block, []).append(file)
        elif suffix in AUDIO_SUFFIXES or file.name.lower().endswith(".selections.txt"):
            problems.append(Problem(f"{file}: left out, as it is not inside a block's folder."))

    blocks = {}
    for block, files in progress(sorted(by_block.items()), "Reading", unit="block"):
        if recordings := _read_block(root, block, files, problems):
            blocks[block] = recordings
    return Dataset(root, blocks, problems)


def _walk(folder: Path, problems: list[Problem], above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files under `folder` in a fixed order, following links but not in circles."""
    if (real := folder.resolve()) in above:
        return
    try:
        entries = sorted(folder.iterdir(), key=lambda entry: entry.name)
    except OSError as error:
        problems.append(Problem(f"{folder}: {error.strerror}."))
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir():
            yield from _walk(entry, problems, (*above, real))
        else:
            yield entry


def _read_block(
    root: Path, block: str, files: list[Path], problems: list[Problem]
) -> list[Recording]:
    audio = [file for file in files if file.suffix.lower() in AUDIO_SUFFIXES]
    tables = [file for file in files if file.suffix.lower() in TABLE_SUFFIXES]
    recordings = []
    paired = pair_tables(audio, tables, problems)
    for path, selections in progress(paired.items(), block, unit="file"):
        try:
            info = check_audio(path)
            calls = _calls_within(path, info, selections, problems)
        except InputError as error:
            problems.append(Problem(str(error)))
            continue
        if info.fault:
            problems.append(Problem(f"{path}: {info.fault}"))
        if info.n_samples < WINDOW:
            problems.append(Problem(f"{path}: shorter than a 15 s window.", failed=False))
        name, duration_s = path.relative_to(root).as_posix(), info.n_samples / RATE
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        start = start_from_name(path.name)
        recordings.append(Recording(path, name, block, duration_s, start, calls, sha256))
    return recordings


def _calls_within(
    path: Path, info: AudioInfo, selections: pd.DataFrame, problems: list[Problem]
) -> pd.DataFrame:
    """Keep the selections that lie in the audio, once each, and cut them at its end."""

    def without(unwanted: pd.Series, why: str, *, failed: bool = True) -> pd.DataFrame:
        for table, rows in selections[unwanted].groupby("table"):
            more = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
            where = f"{table}, line {rows['line'].iloc[0]}{more}"
            problems.append(Problem(f"{where}: left out, {why}.", failed))
        return selections[~unwanted]

    duration_s = info.n_samples / RATE
    # A mono file cut from an array keeps its old channel number in the table.
    elsewhere = (selections["channel"] != 1) & (info.channels > 1)
    if len(selections) and elsewhere.all():
        raise InputError(f"{path}: left out, as none of its selections is on channel 1.")
    selections = without(elsewhere, "as only channel 1 is read", failed=False)
    late = selections["start_s"] >= duration_s
    selections = without(late, f"as {path.name} ends before it, at {duration_s:g} s")
    repeated = selections.duplicated(["start_s", "end_s", "low_hz", "high_hz", "label"])
    selections = without(repeated, "as it repeats another selection", failed=False)

    if cut := int((selections["end_s"] > duration_s + _ROUNDING_S).sum()):
        message = f"{path}: calls that run past its end, and are cut there: {cut}."
        problems.append(Problem(message, failed=False))

    calls = selections.assign(
        end_s=selections["end_s"].clip(upper=duration_s), call_type=selections["label"]
    )
    calls = calls[["start_s", "end_s", "low_hz", "high_hz", "label", "call_type"]]
    return calls.sort_values(["start_s", "end_s"], kind="stable", ignore_index=True)
