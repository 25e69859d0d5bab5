"""Decides which recording each row of a table belongs to, among those of all blocks."""

import re
from pathlib import Path

import pandas as pd

from .clock import Clock
from .finding import NO_FILE, SEVERAL, AudioIndex
from .layouts import Source
from .library import site_year_of
from .problems import Problem, of_rows, some_of
from .tables.formats import recording_name
from .tables.rows import Selections, file_name


def _source_key(name: str) -> str:
    return site_year_of(name) or name.casefold()


class Matcher:
    """Finds rows' audio, and notes in `problems` those that have none.

    Attributes
    ----------
    unplaced : list
        The problems of rows that may well lie in the audio, though it cannot be told where.
    doubtful : set
        The recordings that such rows may belong to.
    """

    def __init__(self, sources: list[Source], clock: Clock, problems: list[Problem]) -> None:
        self.unplaced: list[Problem] = []
        self.doubtful: set[Path] = set()
        self._problems = problems
        self._everywhere = AudioIndex([path for one in sources for path in one.audio], clock)
        self._indices = {
            one: AudioIndex(one.audio, clock, trust_stamps=one.layout != "own") for one in sources
        }
        self._by_key = {_source_key(one.name): one for one in sources if one.audio}

    def index(self, home: Source | None) -> AudioIndex:
        """Return the audio of one source, or of all."""
        return self._indices[home] if home else self._everywhere

    def source_named(self, name: str) -> Source | None:
        """Return the source that has this name, in any of its spellings."""
        return self._by_key.get(_source_key(name))

    def match(
        self, table: Path, selections: Selections, home: Source | None, at: Path
    ) -> tuple[pd.Series, list[Path]]:
        """Return each row's audio, blank if it has none, and the recordings that `table` covers."""
        rows, namesakes = selections.rows, self.index(home).named_like(at)
        audio = pd.Series("", rows.index, dtype=str)
        by_clock = len(rows) > 0 and rows["start_s"].isna().all() and not namesakes
        if rows["path"].any() or by_clock:
            for dataset, part in rows.groupby("dataset", sort=False):
                source = self.source_named(dataset)
                if source is None and dataset and self._is_elsewhere(dataset, selections):
                    why = f"left out, as the block {dataset!r} is not in the data"
                    self._problems += of_rows(part, why, failed=True)
                elif part["path"].any():
                    audio[part.index] = self._by_name(part, table, at, source or home)
                else:
                    audio[part.index] = self._by_time(part, self.index(source or home))
                self._note_stranger(table, dataset, audio[part.index])
            return audio, [Path(one) for one in audio.unique() if one]
        if len(namesakes) == 1:
            return audio.mask(audio == "", str(namesakes[0])), namesakes
        if len(rows) or not (home and home.layout != "own"):
            # Any text with two numbers at the start of a line passes for a label track.
            failed = len(rows) > 0 and (selections.kind != "Audacity" or len(namesakes) > 1)
            self._lost(table, len(rows), [recording_name(table)], namesakes, home, failed=failed)
        return audio, []

    def _is_elsewhere(self, dataset: str, selections: Selections) -> bool:
        """Say whether a `dataset` that names no source is another one, whose names may recur here.

        It may instead be this one under another name, or a mere remark.
        """
        if any(dataset in path.parts for path in self._everywhere.audio):
            return False
        names = selections.rows["dataset"].unique()
        in_library = site_year_of(dataset) and any(map(site_year_of, self._by_key))
        keyed = selections.kind == "BioDCASE" and len(names) > 1
        return bool(in_library or keyed or any(map(self.source_named, names)))

    def _note_stranger(self, table: Path, dataset: str, audio: pd.Series) -> None:
        first = next((Path(one) for one in audio if one), None)
        if dataset and first and not self.source_named(dataset) and dataset not in first.parts:
            what = f"no block is called {dataset!r}, so its rows are matched without that"
            self._problems.append(Problem(f"{table}: {what}.", failed=False))

    def _by_name(self, rows: pd.DataFrame, table: Path, at: Path, home: Source | None) -> pd.Series:
        counts, dataset = rows.groupby("path", sort=False).size(), rows["dataset"].iloc[0]
        in_sequence = rows["in_sequence"].any() or rows["first_sample"].notna().any()
        found, renamed, missing = {}, [], {}
        for written, count in counts.items():
            folders = reversed(re.split(r"[\\/]", written)[:-1])
            index = self.index(home or next(filter(None, map(self.source_named, folders)), None))
            paths = index.find(f"{dataset}/{written}" if dataset else written, at)
            if not paths:
                paths = index.stamped_like(file_name(written))
                if not paths and len(counts) == 1 and not in_sequence:
                    paths = index.named_like(at)
                renamed += [(written, paths[0].name)] if len(paths) == 1 else []
            if len(paths) == 1:
                found[written] = str(paths[0])
            elif paths:
                self._lost(table, count, [written], paths, home, failed=True)
            else:
                missing[written] = count
        if renamed:
            more = f" The same goes for {len(renamed) - 1:,} more." if len(renamed) > 1 else ""
            message = "{}: names {}, which is not here. It is used for {}.{}"
            self._problems.append(Problem(message.format(table, *renamed[0], more), failed=False))
        if missing:
            self._lost(table, sum(missing.values()), list(missing), [], home, failed=True)
        return pd.Series(
            [found.get(written, "") for written in rows["path"]], rows.index, dtype=str
        )

    def _by_time(self, rows: pd.DataFrame, index: AudioIndex) -> pd.Series:
        places = index.recording_at(rows["start_unix"].to_numpy())
        faulty = rows["fault"] != ""
        undated = rows[faulty & (places < 0)]
        why = "left out, as several recordings hold its time. Add a column 'file' or 'dataset'"
        unplaced = [
            *of_rows(undated, "".join(undated["fault"][:1]), failed=True),
            *of_rows(rows[places == SEVERAL], why, failed=True),
        ]
        if unplaced:
            spoken_of = [index.audio[place] for place in set(places) if place >= 0]
            self.doubtful.update(spoken_of or index.audio)
        self.unplaced += unplaced
        why = "left out, as no recording with a known start holds its time"
        self._problems += [
            *unplaced,
            *of_rows(rows[~faulty & (places == NO_FILE)], why, failed=True),
        ]
        paths = [str(index.audio[place]) if place >= 0 else "" for place in places]
        return pd.Series(paths, rows.index, dtype=str)

    def _lost(
        self,
        table: Path,
        count: int,
        names: list[str],
        candidates: list[Path],
        home: Source | None,
        *,
        failed: bool,
    ) -> None:
        where = "in this block" if home else "in the data"
        cause = f"could be {some_of(candidates)}" if candidates else f"is not {where}"
        audio = some_of(f"'{name}'" for name in names)
        message = f"{table}: {count:,} selections left out, as their audio {audio} {cause}."
        self._problems.append(problem := Problem(message, failed))
        if candidates and count:
            self.unplaced.append(problem)
