"""Says what is in a data folder, an audio file or an annotation table."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..labels import UNSURE
from .audio import check_audio
from .clock import start_from_name
from .raven import TABLE_SUFFIXES, read_selections
from .recording import Dataset, Recording


def describe_dataset(dataset: Dataset) -> dict[str, Any]:
    """Return the files, hours and calls of each block, with labels unmerged, and the problems."""
    blocks = {
        name: {
            "files": len(recordings),
            "hours": sum(recording.duration_s for recording in recordings) / 3600,
            "calls": _count(label for one in recordings for label in one.calls["call_type"]),
        }
        for name, recordings in dataset.blocks.items()
    }
    return {"blocks": blocks, "problems": list_problems(dataset)}


def list_problems(dataset: Dataset) -> list[str]:
    """Return the problems of single files, and those of the data as a whole."""
    messages = [problem.message for problem in dataset.problems]
    labels = _count(label for one in dataset.recordings for label in one.calls["call_type"])
    if unsure := sum(labels.get(label, 0) for label in UNSURE):
        messages.append(
            f"{dataset.path}: {unsure} selections have a blank or '?' label. Their windows count "
            "neither as calls nor as noise."
        )
    for spelling, count in Counter(label.casefold() for label in labels).items():
        if count > 1:
            alike = " and ".join(repr(label) for label in labels if label.casefold() == spelling)
            messages.append(f"{dataset.path}: the labels {alike} count as different classes.")
    first_with: dict[str, Recording] = {}
    for one in dataset.recordings:
        if (first := first_with.setdefault(one.sha256, one)).block != one.block:
            messages.append(
                f"{one.path}: the same audio as {first.path}, so a fold trains on what it is "
                "tested on. Keep it in one block."
            )
    if not dataset.blocks:
        messages.append(
            f"{dataset.path}: no annotated recordings. Expected a folder for each block, "
            "with audio and Raven tables in it."
        )
    return messages


def describe_file(path: Path) -> dict[str, Any]:
    """Describe one audio file or one table."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    if path.suffix.lower() in (*TABLE_SUFFIXES, ".xlsx", ".xls"):
        selections, remarks = read_selections(path)
        calls = _count(selections["label"])
        return {"selections": len(selections), "calls": calls, "problems": remarks}
    info, start = check_audio(path), start_from_name(path.name)
    return {
        "rate_hz": info.rate,
        "channels": info.channels,
        "duration_s": info.frames / info.rate,
        "start_utc": start and start.isoformat(),
        "problems": [f"{path}: {info.fault}"] if info.fault else [],
    }


def _count(labels: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(labels).items()))
