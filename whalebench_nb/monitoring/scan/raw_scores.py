"""The raw scores and spectra of one recording or join: a zip file of arrays, which numpy opens."""

import json
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._utils.files import atomic, check_version, plain, remove_leftovers
from ...errors import InputError, NewerFormatError
from ...models.base import Scores
from ...windows import Array

FORMAT_VERSION = 1
FOLDER, _METADATA = "raw", "about.json"
SPECTROGRAM = "spectrogram_top_db"  # in the metadata of a file that has a spectrogram
_STEP_DB = 0.5


def raw_path(folder: Path, key: str | None) -> Path:
    """Return the path of a raw file. Subfolders keep an archive's folders small."""
    return folder / FOLDER / str(key)[:2] / f"{key}.npz"


class RawWriter:
    """Adds parts as they come, so that a long file's scores are never all in memory."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.metadata: dict[str, Any] = {"format_version": FORMAT_VERSION, "parts": []}

    def add_scores(self, scores: Scores, segment: int = 0) -> None:
        """Store scores that are timed from the start of their `segment`."""
        number = len(self.metadata["parts"])
        self.add(f"values{number}", scores.values)
        if scores.bands is not None:
            self.add(f"bands{number}", scores.bands.astype(np.float16))
        times = {name: getattr(scores, name) for name in ("start_s", "hop_s", "span_s")}
        self.metadata["parts"].append({"stretch": segment, **times})

    def add_spectrogram(self, decibels: NDArray[np.float32], segment: int, chunk: int) -> None:
        """Store a chunk of a spectrogram as bytes, which count steps down from its top level."""
        top_db = float(np.ceil(decibels.max()))
        steps = np.minimum((top_db - decibels) / _STEP_DB + 0.5, 255).astype(np.uint8)
        self.add(f"spectrogram{segment}_{chunk}", steps)
        self.metadata.setdefault(SPECTROGRAM, {}).setdefault(str(segment), []).append(top_db)

    def add(self, name: str, array: Array) -> None:
        """Store any array of numbers."""
        with self.archive.open(f"{name}.npy", "w") as member:
            np.save(member, array, allow_pickle=False)


class RawReader:
    """Reads the arrays of an open raw file, whose `metadata` is its `about.json`."""

    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self.archive = archive
        self.metadata: dict[str, Any] = json.loads(archive.read(_METADATA))
        check_version(path, self.metadata["format_version"], FORMAT_VERSION)

    def __contains__(self, name: str) -> bool:
        return f"{name}.npy" in self.archive.NameToInfo

    def array(self, name: str) -> Array:
        """Read one array."""
        with self.archive.open(f"{name}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    def count_chunks(self, segment: int) -> int:
        """Return the number of chunks in which a segment's spectrogram is stored."""
        return len(self.metadata[SPECTROGRAM][str(segment)])

    def spectrogram(self, segment: int, chunk: int) -> NDArray[np.float32]:
        """Read a chunk of a spectrogram as power per hertz, with shape (frames, bins)."""
        decibels = self.metadata[SPECTROGRAM][str(segment)][chunk] - _STEP_DB * np.arange(256)
        powers = (10 ** (decibels / 10)).astype(np.float32)
        return np.asarray(powers.take(self.array(f"spectrogram{segment}_{chunk}")))


@contextmanager
def writing_raw(path: Path) -> Iterator[RawWriter]:
    """Write a raw file whole, or not at all."""
    with atomic(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        yield (writer := RawWriter(archive))
        archive.writestr(_METADATA, json.dumps(plain(writer.metadata)))


def read_metadata(path: Path) -> dict[str, Any] | None:
    """Return the metadata of a raw file, or None if the file is missing or damaged."""
    try:
        with opening_raw(path) as raw:
            return None if raw.archive.testzip() else raw.metadata
    except NewerFormatError:
        raise
    except InputError:
        return None


def remove_raw(folder: Path, keys: Iterable[str]) -> None:
    """Delete the raw scores with these `keys`, and what killed writers have left."""
    for key in keys:
        raw_path(folder, key).unlink(missing_ok=True)
    remove_leftovers(folder / FOLDER, "*.json")
    for part in (folder / FOLDER).glob("??"):
        remove_leftovers(part, "*.npz")


def read_scores(path: Path) -> Iterator[tuple[int, Scores]]:
    """Yield each part, with the number of its segment."""
    with opening_raw(path) as raw:
        for number, part in enumerate(raw.metadata["parts"]):
            values = raw.array(f"values{number}")
            bands = raw.array(f"bands{number}") if f"bands{number}" in raw else None
            scores = Scores(part["start_s"], part["hop_s"], part["span_s"], values)
            yield part["stretch"], replace(scores, bands=bands)


@contextmanager
def opening_raw(path: Path) -> Iterator[RawReader]:
    """Open a raw file. Any damage to it becomes an `InputError`."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield RawReader(archive, path)
    except InputError:
        raise
    except Exception:  # which depends on where the damage is
        what = "missing or damaged. Run `whalebench detect` again, which redoes only that"
        raise InputError(f"{path}: these raw scores are {what}.") from None
