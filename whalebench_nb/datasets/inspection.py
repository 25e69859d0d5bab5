"""Describes a data folder, an audio file or an annotation table, for `whalebench inspect`."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from ..audio import library
from ..audio.library import above_band, inaudible_types, rate_to_hold
from ..audio.problems import TABLE_SUFFIXES, TO_CONVERT, some_of
from ..audio.reading import NOTABLE_CLIPPING, AudioInfo, ReadingOptions, check_audio, stretches_of
from ..audio.recording import Recording, copied_boxes, inaudible_calls
from ..audio.timescale import ANALYSIS_RATES, to_true, whole_band
from ..audio.timestamps import unknown_starts
from ..errors import InputError, option
from ..labels import EXCLUDED, UNSURE
from ..windows import SAMPLE_RATE, WINDOW_S
from .detections import read_single_table
from .folders import Dataset, read_dataset


def describe(path: Path, reading: ReadingOptions) -> dict[str, Any]:
    """Describe a data folder, an audio file or a table."""
    if path.is_dir():
        return describe_dataset(read_dataset(path, reading))
    return describe_file(path, reading)


def describe_dataset(dataset: Dataset) -> dict[str, Any]:
    """Count each block's files, hours and calls, and say how it was read and what is wrong."""
    blocks = {
        name: {
            "files": len(recordings),
            "hours": sum(recording.duration_s for recording in recordings) / 3600,
            "calls": _count(_call_types(recordings)),
        }
        for name, recordings in dataset.blocks.items()
    }
    found = {
        "expected": _expected(dataset),
        "unannotated": [path.relative_to(dataset.path).as_posix() for path in dataset.unannotated],
    }
    notes = [*_extent(dataset), *list_notes(dataset)]
    present = {key: value for key, value in found.items() if value}
    return {"blocks": blocks, **present, "notes": notes, "problems": list_problems(dataset)}


def _expected(dataset: Dataset) -> dict[str, Any]:
    """Go by the names in the folder, so that a site-year that was left out still shows."""
    names = {library.site_year_of(site.name): site.name for site in dataset.index.deployments}
    if dataset.reading.block_by != "folder" or not any(names):
        return {}
    return {
        names.get(site_year, site_year): {
            "files": int(row["files"]),
            "hours": int(row["hours"]),
            "calls": {kind: int(row[kind]) for kind in library.HIGHEST_HZ},
        }
        for site_year, row in library.contents().iterrows()
    }


def _extent(dataset: Dataset) -> Iterator[str]:
    if (rate := dataset.reading.rate) != SAMPLE_RATE:
        window_s, (low_hz, high_hz) = to_true(rate).seconds(WINDOW_S), whole_band(rate)
        yield (
            f"At {rate} Hz a window lasts {window_s:g} s, and the analysis covers {low_hz:g} to "
            f"{high_hz:g} Hz."
        )
    if starts := [recording.start_utc for recording in dataset.recordings if recording.start_utc]:
        first, last = (f"{start:%Y-%m-%d %H:%M:%S}" for start in (min(starts), max(starts)))
        yield f"The first recording starts at {first} UTC, and the last at {last} UTC."


def list_notes(dataset: Dataset) -> list[str]:
    """Return how the data was understood, and what its audio cannot show."""
    recordings, reading = dataset.recordings, dataset.reading
    undated = [each.path.name for each in recordings if not each.start_utc]
    infos = {recording.file: recording.info for recording in recordings}
    notes = [*dataset.notes, *([unknown_starts(undated)] if undated else [])]
    notes += _describe_audio(infos, reading, set(_call_types(recordings)))
    if count := sum(int(copied_boxes(recording).sum()) for recording in dataset.recordings):
        notes.append(
            f"Known fault: {library.COPIED_BOXES}. This data has {count:,} of them. They are kept, "
            "as in the paper, and that fold also reports its metrics without them."
        )
    return notes


def _describe_audio(
    infos: dict[str, AudioInfo], reading: ReadingOptions, call_types: Container[str]
) -> Iterator[str]:
    """Name the call types that a rate cannot hold, further channels, and dead or clipped audio."""
    for rate, count in sorted(Counter(info.rate for info in infos.values()).items()):
        if kinds := [kind for kind in inaudible_types(rate) if kind in call_types]:
            yield f"{count:,} recordings at {rate} Hz cannot hold {', '.join(kinds)}."
    most = max((info.channels for info in infos.values() if not info.sensor), default=1)
    if most > 1 and reading.channel == 1:
        yield f"Only channel 1 of {most} is read. {option('channel')} chooses another."
    if dead := {file: info.dead_s for file, info in infos.items() if info.dead}:
        seconds = sum(dead.values())
        yield f"{seconds:,.0f} s of audio are dead, as the samples do not change: {some_of(dead)}."
    if clipped := [
        (file, info) for file, info in infos.items() if info.clipped >= NOTABLE_CLIPPING
    ]:
        shares = (f"{info.clipped:.1%} of {file}" for file, info in clipped)
        yield f"Samples are clipped: {some_of(shares)}."


def list_problems(dataset: Dataset) -> list[str]:
    """Return the problems of single files, and those of the data as a whole."""
    messages = [problem.message for problem in dataset.problems]
    labels = _count(_call_types(dataset.recordings))
    if unsure := sum(labels.get(label, 0) for label in UNSURE):
        messages.append(
            f"{dataset.path}: {unsure} selections have a blank or '?' label. Their windows count "
            "neither as calls nor as noise."
        )
    n_inaudible = _count(
        kind
        for recording in dataset.recordings
        for kind in recording.calls.loc[inaudible_calls(recording), "call_type"]
    )
    if n_inaudible:
        counts = ", ".join(f"{count} {kind}" for kind, count in n_inaudible.items())
        messages.append(
            f"{dataset.path}: some calls are inaudible, as they lie above half their audio's "
            f"rate: {counts}. They are not scored, unless they are merged into an audible class."
        )
    faster = [each for each in dataset.recordings if each.info.rate > dataset.reading.rate]
    if boxes := [_held_boxes(recording) for recording in faster if len(recording.calls)]:
        messages += _boxes_above_band(dataset.path, pd.concat(boxes), dataset.reading.rate)
    first_with: dict[str, Recording] = {}
    for recording in dataset.recordings:
        if (first := first_with.setdefault(recording.sha256, recording)).block != recording.block:
            messages.append(
                f"{recording.path}: the same audio as {first.path}, so a fold trains on what it is "
                "tested on. Keep it in one block."
            )
    if not dataset.blocks:
        messages.append(f"{dataset.path}: no annotated recordings, which take audio and a table.")
    return messages


def _held_boxes(recording: Recording) -> pd.DataFrame:
    """Return the boxes as far as the file holds them, since no analysis rate can give more."""
    calls = recording.calls[~above_band(recording.calls, recording.info.rate)]
    return calls.assign(high_hz=calls["high_hz"].clip(upper=recording.info.rate / 2))


def _boxes_above_band(path: Path, boxes: pd.DataFrame, rate: int) -> Iterator[str]:
    """Report the boxes that lie mostly above the band, with the rate that would hold them."""
    above = boxes[above_band(boxes, rate)]
    if above.empty:
        return
    counts = some_of(
        f"{count:,} {label}".strip() for label, count in _count(above["label"]).items()
    )
    needed = rate_to_hold(above["high_hz"], rate)
    advice = f"{option('rate', needed)} would hold them"
    if needed > ANALYSIS_RATES[1]:
        advice = f"They need a rate of {needed} Hz, and the highest is {ANALYSIS_RATES[1]} Hz"
    n_boxes = (boxes["label"] != EXCLUDED).sum()
    yield (
        f"{path}: {len(above):,} of {n_boxes:,} boxes lie mostly above "
        f"{rate / 2:g} Hz, where an analysis at {rate} Hz ends: {counts}. {advice}."
    )


def describe_file(path: Path, reading: ReadingOptions) -> dict[str, Any]:
    """Describe an audio file's format and start, or count a table's calls."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    if advice := TO_CONVERT.get(path.suffix.lower()):
        raise InputError(f"{path}: {advice}")
    if path.suffix.lower() in TABLE_SUFFIXES:
        selections = read_single_table(path, reading, any_start=True)
        rows, column = selections.rows, selections.label_column
        notes = [f"Read as {selections.kind}{f', with labels from {column!r}' if column else ''}."]
        problems = [problem.message for problem in selections.problems]
        problems += _boxes_above_band(path, rows, reading.rate)
        counts = {"selections": len(rows), "calls": _count(rows["label"])}
        return counts | {"notes": notes, "problems": problems}
    info = check_audio(path, reading.code or reading.channel)
    stretches = stretches_of(path, info, reading.clock)
    start = stretches[0].start_utc if stretches else None
    found: dict[str, Any] = {
        "rate_hz": info.sensor.rate if info.sensor and info.sensor.rate % 1 else info.rate,
        "channels": info.channels,
        "duration_s": info.frames / info.rate,
        "start_utc": start and start.isoformat(),
    }
    notes = [*_describe_audio({path.name: info}, reading, library.HIGHEST_HZ)]
    if info.sensor:
        found["sensor"] = info.sensor.id
        notes += [f"Its channels are {some_of(info.sensors)}."] * (info.channels > 1)
    if len(stretches) > 1:
        found["stretches"] = {
            f"{part.offset_s:g}": part.start_utc.isoformat() for part in stretches
        }
    problems = [problem.message for problem in info.problems]
    problems += reading.clock.doubts([("", path, start)])
    return found | {"notes": notes, "problems": problems}


def _call_types(recordings: Iterable[Recording]) -> Iterator[str]:
    return (call_type for recording in recordings for call_type in recording.calls["call_type"])


def _count(labels: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(label for label in labels if label != EXCLUDED).items()))
