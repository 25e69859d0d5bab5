"""The audio files of a folder, by name, by folder and by time."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from .._utils.files import n_in_common
from ..annotations.formats import recording_name
from ..annotations.rows import path_parts
from ..audio.library import site_year_of
from ..audio.problems import stem_of
from ..audio.reading import AudioInfo, ReadingOptions, probe_audio, stretches_of
from ..audio.seismic import choose_sensors
from ..audio.timestamps import CLOCKS_AGREE_S, Clock
from ..errors import InputError
from ..events.matching import overlapping
from .layouts import Deployment

UNNAMED = "(unnamed)"  # the audio of a table that has only dates and times. It holds every time.
_INSTANT_S = 1e-5
Within = Collection[Deployment]


class RecordingIndex:
    """The audio of some deployments under `root`. The files need not exist.

    Names are compared in any letter case, with or without the suffix. A search keeps `within` some
    deployments, unless none is given.
    """

    def __init__(self, root: Path, sites: Sequence[Deployment], reading: ReadingOptions) -> None:
        self.root, self.deployments, self.reading = root, sites, reading
        self.deployment_of = {path: site for site in sites for path in site.audio}
        channel = reading.code or reading.channel if sites else 1
        self.sensors, self.sensor_problems = choose_sensors(self.deployment_of, channel)
        self._by_key = {deployment_key(site.name): site for site in sites if site.audio}
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._with_folder: dict[str, set[Deployment]] = defaultdict(set)
        self._spans_of: dict[Deployment, list[tuple[float, float, str]]] = {}
        self._infos: dict[Path, AudioInfo | None] = {}
        for path, site in self.deployment_of.items():
            for key in {name_key(path.name), stem_key(path.name)}:
                self._by_name[key].append(path)
            for folder in _folders_of(path):
                self._with_folder[folder].add(site)

    def named(self, *names: str) -> set[Deployment]:
        """Return the deployments that have one of these names, in any of their spellings."""
        keys = map(deployment_key, filter(None, names))
        return {self._by_key[key] for key in keys if key in self._by_key}

    def knows(self, folder: str) -> bool:
        """Check whether a name is that of a deployment, or of any folder that holds audio."""
        return name_key(folder) in self._with_folder or bool(self.named(folder))

    def lies_beside(self, path: Path, folders: Sequence[str]) -> bool:
        """Check whether the last of `folders` holds audio of a file's deployment, but not it."""
        key = name_key(folders[-1]) if folders else None
        is_there = key is not None and self.deployment_of[path] in self._with_folder.get(key, ())
        return is_there and key not in _folders_of(path)

    def channel_of(self, path: Path) -> int:
        """Return the channel that is read. A sensor has its own number in each seismic file."""
        return sensor.number if (sensor := self.sensors.get(path)) else int(self.reading.channel)

    def info(self, path: Path) -> AudioInfo | None:
        """Return what a file's header says, unless the file is missing or damaged."""
        if path not in self._infos:
            self._infos[path] = None
            with suppress(InputError):
                self._infos[path] = probe_audio(path, self.channel_of(path))
        return self._infos[path]

    def find(self, written: str, table: Path, within: Within = ()) -> list[Path]:
        """Return the files that best fit a name or a path, as it is written in `table`.

        Among files of that name, the folders in the path decide, and then nearness to the table.
        """
        *folders, name = path_parts(name_key(written))
        # The audio may have been converted to another format since it was annotated.
        for key in (name, stem_key(name)):
            if paths := self._among(self._by_name.get(key, []), within):
                if len(paths) == 1:
                    return paths
                fits = {path: (path_fit(path, folders), nearness(path, table)) for path in paths}
                best = max(fits.values())
                return [path for path in paths if fits[path] == best]
        # The library's tables of Greenwich name longer files than there are, with the same time.
        sites = [site for site in within if site.is_library or site_year_of(site.name)]
        return self._among(self._by_time_stamp.get(_time_stamp(name), []), sites) if sites else []

    def named_like(self, table: Path, within: Within = ()) -> list[Path]:
        """Return the files that `table` is named after, as `a.fin.selections.txt` is after `a`."""
        names = (table.stem, *_name_prefixes(recording_name(table)))
        found = (
            self.find(name, table, within) for name in names if stem_key(name) in self._by_name
        )
        return next(filter(None, found), [])

    def recording_during(self, rows: pd.DataFrame, within: Within) -> pd.Series:
        """Return the files that hold each row's start, or a part of a span, indexed by row."""
        sites = within or self.deployments
        self._spans_of |= {
            site: [*self._spans(site)] for site in sites if site not in self._spans_of
        }
        found = sorted(span for site in sites for span in self._spans_of[site])
        spans = pd.DataFrame(found, columns=["start_s", "end_s", "audio"])
        # Neighbours may seem to overlap a little, and then the later one has the time.
        following = spans["start_s"].shift(-1)
        is_neighbour = (spans["end_s"] - following).between(0, CLOCKS_AGREE_S)
        spans = spans.assign(end_s=spans["end_s"].mask(is_neighbour, following), all=0)
        start = rows["start_unix"].dropna()
        end = np.fmax(rows["end_unix"].where(rows["is_span"])[start.index], start + _INSTANT_S)
        times = pd.DataFrame({"start_s": start, "end_s": end, "all": 0})
        pairs = overlapping(spans, times, ["all"])
        audio = spans["audio"].iloc[pairs.call].set_axis(start.index[pairs.detection])
        return audio[~audio.reset_index().duplicated().to_numpy()]

    def _among(self, paths: list[Path], within: Within) -> list[Path]:
        return [path for path in paths if not within or self.deployment_of[path] in within]

    def _spans(self, site: Deployment) -> Iterator[tuple[float, float, str]]:
        """Yield each unbroken stretch's start and end since 1970, and its file."""
        for path in site.audio:
            if path.name == UNNAMED:
                yield -4e9, 8e9, str(path)
            elif info := self.info(path):
                stretches = stretches_of(path, info, self.reading.clock)
                ends_s = [*(later.offset_s for later in stretches[1:]), info.frames / info.rate]
                for stretch, end_s in zip(stretches, ends_s, strict=False):
                    yield stretch.start_utc.timestamp(), stretch.zero + end_s, str(path)

    @cached_property
    def _by_time_stamp(self) -> dict[object, list[Path]]:
        paths = defaultdict(list)
        for path in self.deployment_of:
            paths[_time_stamp(path.name)].append(path)
        return dict(paths)


def name_key(name: str) -> str:
    """Normalise the letter case, the spacing and the accents of a name, for comparison."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def stem_key(name: str) -> str:
    """Normalise a name as `name_key` does, and remove its suffix if that is one of audio."""
    return stem_of(name_key(name))


def deployment_key(name: str) -> str:
    """Normalise a deployment's name. The library's two layouts spell a site-year differently."""
    return site_year_of(name) or name_key(name)


def path_fit(path: Path, folders: Sequence[str]) -> float:
    """Count the last `folders` that are those of a file. If all are, nothing fits better."""
    count = n_in_common(_folders_of(path)[::-1], [name_key(name) for name in reversed(folders)])
    return np.inf if count == len(folders) else count


def nearness(path: Path, table: Path) -> tuple[bool, int]:
    """Rank how close two files lie in the folder tree."""
    folders = _folders_of(path), _folders_of(table)
    return folders[0] == folders[1], n_in_common(*folders)


def _folders_of(path: Path) -> list[str]:
    return name_key(path.absolute().as_posix()).split("/")[:-1]


def _time_stamp(name: str) -> object:
    return Clock(zone="UTC").in_name(name.upper()) or name


def _name_prefixes(name: str) -> Iterator[str]:
    """Yield a table's name, and what is left as words are taken off its end, the longest first.

    A cut is always before a word, because a number may be what tells two recordings apart.

    >>> list(_name_prefixes("m1_0930_annot_2023.fin"))
    ['m1_0930_annot_2023.fin', 'm1_0930_annot_2023', 'm1_0930']
    """
    yield name
    for cut in reversed(list(re.finditer(r"\.(?=\D*$)|[._ -](?=[^\W\d_]{3,}(?![^\W_]))", name))):
        yield name[: cut.start()]
