"""Finds a folder's audio and tables, and recognises the library's two layouts among them."""

import json
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from .._utils.cache import file_hash
from ..annotations.raven import is_raven
from ..annotations.rows import LABEL_COLUMNS
from ..annotations.text import column_key, keys_at_top
from ..audio.library import HIGHEST_HZ, call_type_of, site_year_of
from ..audio.problems import (
    AUDIO_SUFFIXES,
    AUDIO_TO_CONVERT,
    TABLE_SUFFIXES,
    TO_CONVERT,
    Problem,
    is_audio,
    is_sidecar,
    some_of,
    unreadable_name,
)

_LIBRARY_PAPERS = re.compile(r"0\d-(Documentation|\w+Settings)", re.IGNORECASE)
_FOR_TABLES = re.compile(r"(raven)?(annotation|label|selection|table)+s?(tables?)?|raven")


@dataclass(eq=False)
class Deployment:
    """One deployment's audio and tables, which make a block unless the user asks otherwise."""

    name: str
    layout: Literal["custom", "BioDCASE", "original", "named"] = "custom"  # the last has no audio
    audio: list[Path] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)

    @property
    def is_library(self) -> bool:
        """Whether it has one of the library's layouts, in which all of the audio is annotated."""
        return self.layout in ("BioDCASE", "original")


@dataclass(frozen=True)
class Layout:
    """A folder's deployments, the tables that belong to none, and the files that are not read."""

    deployments: list[Deployment]
    loose_tables: list[Path]
    others: list[Path]
    problems: list[Problem]


# A part of the library: its site-years, the folders that it takes up, and what is amiss in it.
_Part = tuple[list[Deployment], set[Path], list[str]]


def walk_folder(root: Path) -> Iterator[Path | Problem]:
    """Yield the files under `root` in a fixed order, and a problem for what cannot be reached.

    Links are followed, but not in circles. What `detect` and `export` have written is skipped, so
    that detections are not read as annotations, nor clips as recordings.
    """
    pending: list[tuple[Path, tuple[Path, ...]]] = [(root, ())]
    while pending:
        path, above = pending.pop()
        try:
            if message := unreadable_name(path):
                yield Problem(message)
            elif not path.suffix and path.is_symlink() and not path.exists():
                yield Problem(f"{path}: a link to a folder or file that is not there.")
            elif not path.is_dir():
                yield path
            elif (real := path.resolve()) not in above and not (above and _is_output(path)):
                names = sorted((entry.name for entry in path.iterdir()), reverse=True)
                shown = (name for name in names if name[0] != "." and name != "__MACOSX")
                above += (real,)
                pending += [(path / name, above) for name in shown]
        except OSError as error:
            yield Problem(f"{path}: {error.strerror}.")


def _is_output(folder: Path) -> bool:
    """Check whether a folder holds exported clips, or a scan and no recordings."""

    def holds_spans(inner: Path) -> bool:
        return (inner / "spans.json").is_file() and any(inner.glob("span-*.wav"))

    for record in (folder / "run.json", folder / "raw" / "run.json"):  # The second is a copy.
        with suppress(OSError, ValueError):
            # Only the keys are kept, since the record of an archive lists very many files.
            keys = json.loads(record.read_bytes(), object_hook=set)
            if isinstance(keys, set) and keys >= {"format_version", "notice"}:
                audio = with_suffix(folder.rglob("*"), AUDIO_SUFFIXES)
                return all(holds_spans(file.parent) for file in audio)
    return holds_spans(folder)


def unedited_exports(found: Iterable[Path | Problem]) -> Iterator[Path]:
    """Yield the folders of `export` in which nobody has corrected a table or added a file."""
    for record in (path for path in with_suffix(found, [".json"]) if path.name == "export.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            hashes, folder = json.loads(record.read_bytes())["files"], record.parent
            files = filter(Path.is_file, set(folder.rglob("[!.]*")) - {record})
            names = (file.relative_to(folder).as_posix() for file in files)
            if all(file_hash(folder / name).startswith(hashes[name]) for name in names):
                yield folder


def with_suffix(files: Iterable[object], suffixes: Container[str]) -> list[Path]:
    """Return the files that have one of `suffixes`, in any letter case."""
    return [file for file in files if isinstance(file, Path) and file.suffix.lower() in suffixes]


def find_layout(root: Path, found: list[Path | Problem], *, as_one: bool = False) -> Layout:
    """Sort what `walk_folder` found. With `as_one`, audio in no subfolder is a deployment too."""
    files = [file for file in found if isinstance(file, Path)]
    problems = [problem for problem in found if isinstance(problem, Problem)]
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        by_folder[file.parent].append(file)
    deployments: dict[str, Deployment] = {}
    taken: set[Path] = set()
    for sites, folders, doubts in (*_biodcase(files, by_folder), *_original(root, by_folder)):
        taken |= folders
        problems += [Problem(doubt, failed=False) for doubt in doubts]
        for site in sites:  # which may lie in two of the splits
            known = deployments.setdefault(site.name, Deployment(site.name, site.layout))
            known.audio += site.audio
            known.tables += site.tables

    loose, others = Deployment(root.resolve().name or "data"), []
    for file in files:
        (*folders_above, _), suffix = file.relative_to(root).parts, file.suffix.lower()
        is_papers = taken and any(map(_LIBRARY_PAPERS.fullmatch, folders_above))
        if is_papers or not taken.isdisjoint(file.parents):
            continue
        if suffix in TO_CONVERT:
            failed = bool(folders_above) or suffix in AUDIO_TO_CONVERT
            problems.append(Problem(f"{file}: {TO_CONVERT[suffix]}", failed))
        elif is_sidecar(file.name) or not (suffix in TABLE_SUFFIXES or is_audio(file)):
            others.append(file)
        else:
            name = next(iter(folders_above), None)
            site = deployments.setdefault(name, Deployment(name)) if name else loose
            (site.tables if suffix in TABLE_SUFFIXES else site.audio).append(file)

    for name, site in list(deployments.items()):
        if not (site.audio or site.is_library) and _FOR_TABLES.fullmatch(column_key(name)):
            loose.tables += deployments.pop(name).tables
    sites = [deployments[name] for name in sorted(deployments)]
    if loose.audio and (as_one or not any(site.audio for site in sites)):
        sites.append(Deployment(loose.name, audio=loose.audio))
    elif loose.audio:
        names = some_of(file.name for file in loose.audio)
        problems.append(Problem(f"{root}: left out, as not inside a block's folder: {names}."))
    return Layout(sites, loose.tables, others, problems)


def biodcase_splits(files: Iterable[Path]) -> dict[Path, list[Deployment]]:
    """Group files as BioDCASE does: `annotations/NAME.csv` beside `audio/NAME/` or `raw/NAME/`.

    Returns the deployments of each split's folder. One may lack its audio or its table.
    """
    splits: dict[Path, dict[str, Deployment]] = defaultdict(dict)

    def deployment(split: Path, name: str) -> Deployment:
        key = site_year_of(name) or name.casefold()
        return splits[split].setdefault(key, Deployment(name, "BioDCASE"))

    files = list(files)
    for file in with_suffix(files, AUDIO_SUFFIXES):
        for folder in file.parents:
            if folder.parent.name.lower() in ("audio", "raw"):
                deployment(folder.parent.parent, folder.name).audio.append(file)
                break
    for file in with_suffix(files, (".csv",)):
        if file.parent.name.lower() == "annotations":
            deployment(file.parent.parent, file.stem).tables.append(file)
    return {split: list(deployments.values()) for split, deployments in splits.items()}


def _biodcase(files: list[Path], by_folder: dict[Path, list[Path]]) -> Iterator[_Part]:
    for split, sites in biodcase_splits(files).items():
        if any(_is_biodcase(site) for site in sites if site.audio and site.tables):
            used = {file for site in sites for file in site.audio + site.tables}
            folders = {file.parent for file in used}
            texts = (with_suffix(by_folder[folder], TABLE_SUFFIXES) for folder in sorted(folders))
            others = some_of(file.name for files in texts for file in files if file not in used)
            doubt = f"{split}: left out, as not part of the library's layout: {others}."
            folders |= {split / name for name in ("audio", "raw", "annotations")}
            yield sites, folders, [doubt] if others else []


def _is_biodcase(site: Deployment) -> bool:
    """A user's deployment may be laid out alike, and not be annotated throughout."""
    keys = keys_at_top(site.tables[0])
    if site_year_of(site.name):
        return not is_raven(keys)
    return {"dataset", "filename", "annotation", "startdatetime"}.issubset(keys)


def _original(root: Path, by_folder: dict[Path, list[Path]]) -> Iterator[_Part]:
    """Yield the site-years that are a folder with `wav/` and a table for each call type."""
    for folder, files in by_folder.items():
        if folder == root or folder.name.lower() != "wav":
            continue
        site, audio = folder.parent, with_suffix(files, AUDIO_SUFFIXES)
        name = site.name or site.resolve().name
        texts = with_suffix(by_folder.get(site, []), [".txt"])
        stems = tuple(f"{file.stem}." for file in audio)
        tables = [
            text for text in texts if call_type_of(text.name) and not text.name.startswith(stems)
        ]
        if not tables or not _is_original(name, tables, texts):
            continue
        inner = (each for each in by_folder if site in each.parents and each != folder)
        others = [f"{each.relative_to(site).as_posix()}/" for each in inner]
        doubts, kinds = [], [call_type_of(table.name) for table in tables]
        if others := sorted(others + [text.name for text in texts if text not in tables]):
            reason = "no benchmark class or not part of the library's layout"
            doubts.append(f"{site}: left out, as {reason}: {some_of(others)}.")
        if missing := ", ".join(kind for kind in HIGHEST_HZ if kind not in kinds):
            doubts.append(f"{site}: has no table for {missing}. Any such calls count as Noise.")
        # `Ant-A..selections.txt` overlaps `Ant-A.selections.txt`, which has the published count.
        a_tables = {".." in text.name: text for text in tables if call_type_of(text.name) == "A"}
        if site_year_of(name) == "kerguelen2005" and len(a_tables) > 1:
            tables.remove(a_tables[True])
            doubts.append(f"{a_tables[True]}: left out, because it overlaps {a_tables[False]}.")
        yield [Deployment(name, "original", audio, tables)], {site}, doubts


def _is_original(name: str, tables: list[Path], texts: list[Path]) -> bool:
    """A user's folder may look alike, but has labels in a column, and may not cover all audio."""
    n_kinds = len({call_type_of(table.name) for table in tables})
    if site_year_of(name) and n_kinds > len(HIGHEST_HZ) / 2:
        return True
    found = [keys for keys in map(keys_at_top, texts) if is_raven(keys)]
    is_labelled = any(column_key(name) in keys for name in LABEL_COLUMNS for keys in found)
    return not is_labelled and bool(found or site_year_of(name))
