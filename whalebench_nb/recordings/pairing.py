"""Decides which recording each annotation table, or each of its rows, belongs to."""

from collections import defaultdict
from pathlib import Path

import pandas as pd

from ..errors import InputError
from .finding import NO_FILE, SEVERAL, AudioIndex, nearness
from .layouts import Source
from .library import site_year_of
from .problems import Problem, of_rows, some_of
from .reading import Reading
from .tables.audacity import no_labels
from .tables.formats import is_named_by_raven, read_selections, recording_name
from .tables.rows import Selections, file_name
from .tables.text import NoHeaderError


def source_key(name: str) -> str:
    """Reduce a block's name to what its spellings share."""
    return site_year_of(name) or name.casefold()


class Pairing:
    """Gathers tables' rows, each with the `audio` that it belongs to.

    Attributes
    ----------
    covered : dict
        For each recording that a table speaks of, those tables.
    spoilt : set
        The recordings with a table or a row that cannot be used: their calls would count as noise.
    unplaced : list
        The problems of rows that may well lie in the audio, though it cannot be told where.
    """

    def __init__(self, sources: list[Source], reading: Reading, problems: list[Problem]) -> None:
        self.covered: dict[Path, list[Path]] = defaultdict(list)
        self.spoilt: set[Path] = set()
        self.unplaced: list[Problem] = []
        self.label_columns: set[str] = set()
        self._reading, self._problems = reading, problems
        self._parts = [no_labels(Path()).rows.assign(audio="")]
        self._places: dict[Path, Path] = {}
        self._scored: set[Path] = set()
        self._empty: set[Path] = set()
        self._source_of = {str(path): one.name for one in sources for path in one.audio}
        self._everywhere = AudioIndex(
            [path for one in sources for path in one.audio], reading.clock
        )
        self._indices = {
            one: AudioIndex(one.audio, reading.clock, trust_stamps=one.layout != "own")
            for one in sources
        }
        self._by_key = {source_key(one.name): one for one in sources}

    def index(self, home: Source | None) -> AudioIndex:
        """Return the audio of one source, or of all."""
        return self._indices[home] if home else self._everywhere

    def source_named(self, name: str) -> Source | None:
        """Return the source that has this name, in any of its spellings."""
        return self._by_key.get(source_key(name))

    def are_empty(self, tables: list[Path]) -> bool:
        """Say whether there are tables, and all were read and have no rows."""
        return bool(tables) and self._empty.issuperset(tables)

    def read(self, table: Path, home: Source | None) -> None:
        """Take in a file that may be a table: of the source `home`, or of any audio."""
        index, layout = self.index(home), home.layout if home else "own"
        try:
            selections = read_selections(table, self._reading, in_library=layout == "original")
        except InputError as error:
            is_table = is_named_by_raven(table) or not isinstance(error, NoHeaderError)
            if layout != "own":
                # An empty file of the original release hides no calls; a CSV has a whole site's.
                mentioned = layout == "original" and index.mentioned_in(table)
                is_empty = layout == "original" and table.is_file() and not table.stat().st_size
                self.spoilt.update(mentioned or ([] if is_empty else index.audio))
            elif is_table:
                self.spoilt.update(index.named_like(table), index.mentioned_in(table))
            if home or is_table or index.named_like(table):
                self._problems.append(Problem(str(error), failed=is_table or layout != "own"))
            return
        rows = selections.rows
        is_vague = selections.kind == "CSV" and not selections.label_column
        if is_vague and not (rows["path"].any() or index.named_like(table)):
            what = "passed over, as it has times but neither labels nor files"
            self._problems.append(Problem(f"{table}: {what}.", failed=False))
        else:
            self.add(table, selections, home)

    def add(
        self, table: Path, selections: Selections, home: Source | None, at: Path | None = None
    ) -> None:
        """Take in a table's rows. One from another folder tree counts as lying `at` in this one."""
        self._problems.extend(Problem(remark, failed=False) for remark in selections.remarks)
        self._places[table] = at = at or table
        rows, index = selections.rows, self.index(home)
        if rows["path"].any():
            audio = self._by_name(rows, table, at, home)
        elif rows["start_unix"].notna().any() and not index.named_like(at):
            audio = self._by_time(rows, index)
        else:
            paths = index.named_like(at)
            audio = pd.Series(str(paths[0]) if len(paths) == 1 else "", rows.index, dtype=str)
            if len(paths) == 1:
                self.covered[paths[0]].append(table)
            elif len(rows) or not (home and home.layout != "own"):
                # Any text with two numbers at the start of a line passes for a label track.
                failed = len(rows) > 0 and (selections.kind != "Audacity" or len(paths) > 1)
                self._lost(table, len(rows), [recording_name(table)], paths, home, failed)
        for path in map(Path, audio[audio != ""].unique()):
            if table not in self.covered[path]:
                self.covered[path].append(table)
        if rows.empty:
            self._empty.add(table)
        elif selections.label_column:
            self.label_columns.add(selections.label_column)
        if selections.kind != "Raven" and rows["score"].notna().any():
            self._scored.add(table)
        self._parts.append(rows.assign(audio=audio)[audio != ""])

    def rows(self, *, analysts_first: bool = False) -> pd.DataFrame:
        """Return all rows, with their `audio` and its `source`.

        Of several tables with one name, the farther are some other file's. `analysts_first` also
        leaves out a detector's output where a recording has other tables.
        """
        unwanted = {
            (str(table), str(audio))
            for audio, tables in self.covered.items()
            for table in self._outranked(audio, tables, analysts_first)
        }
        rows = pd.concat([one for one in self._parts if len(one)] or self._parts, ignore_index=True)
        wanted = [pair not in unwanted for pair in zip(rows["table"], rows["audio"], strict=True)]
        rows = rows.loc[wanted]
        return rows.assign(source=rows["audio"].map(self._source_of))

    def _outranked(self, audio: Path, tables: list[Path], analysts_first: bool) -> list[Path]:
        def near(table: Path) -> tuple[bool, int]:
            return nearness(audio, self._places[table])

        outranked = []
        for table in tables:
            namesakes = [other for other in tables if other.name == table.name]
            if len(namesakes) > 1 and near(table) != near(nearest := max(namesakes, key=near)):
                problem = Problem(f"{table}: left out, as {nearest} is nearer to {audio.name}.")
            elif analysts_first and table in self._scored and not self._scored.issuperset(tables):
                why = "as it has scores like a detector's output, and the audio has other tables"
                problem = Problem(f"{table}: passed over, {why}.", failed=False)
            else:
                continue
            self._problems.append(problem)
            outranked.append(table)
        return outranked

    def _by_name(self, rows: pd.DataFrame, table: Path, at: Path, home: Source | None) -> pd.Series:
        counts = rows.groupby(["dataset", "path"], sort=False).size()
        several_sets = rows["dataset"].nunique() > 1
        found, renamed, missing = {}, [], {}
        for (dataset, written), count in counts.items():
            source = self.source_named(dataset) if dataset else None
            index = self.index(source or home)
            paths = index.find(f"{dataset}/{written}" if dataset else written, at)
            if source is None and several_sets and len(self._indices) > 1:
                paths = [path for path in paths if dataset in path.parts]  # or it is a namesake
            elif not paths and (paths := index.stamped_like(file_name(written))):
                renamed.append((written, paths[0].name))
            elif not paths and len(counts) == 1 and not self._in_sequence(rows):
                paths = index.named_like(at)
                renamed.extend((written, path.name) for path in paths[:1])
            if len(paths) == 1:
                found[dataset, written] = str(paths[0])
            elif paths:
                self._lost(table, count, [written], paths, home, failed=True)
            else:
                missing[f"{dataset}/{written}" if dataset else written] = count
        if renamed:
            more = f" The same goes for {len(renamed) - 1:,} more." if len(renamed) > 1 else ""
            message = "{}: names {}, which is not here. It is used for {}.{}"
            self._problems.append(Problem(message.format(table, *renamed[0], more), failed=False))
        if missing:
            self._lost(table, sum(missing.values()), list(missing), [], home, failed=True)
        pairs = zip(rows["dataset"], rows["path"], strict=True)
        return pd.Series([found.get(pair, "") for pair in pairs], rows.index, dtype=str)

    @staticmethod
    def _in_sequence(rows: pd.DataFrame) -> bool:
        return bool(rows["in_sequence"].any() or rows["first_sample"].notna().any())

    def _by_time(self, rows: pd.DataFrame, index: AudioIndex) -> pd.Series:
        places = index.recording_at(rows["start_unix"].fillna(-1e18).to_numpy())
        faulty = rows["fault"] != ""
        unplaced = [
            Problem(f"{row.table}, line {row.line}: {row.fault}.")
            for row in rows[faulty & (places < 0)].itertuples()
        ]
        why = "left out, as several recordings hold its time. Add a column 'file'"
        unplaced += of_rows(rows[places == SEVERAL], why, failed=True)
        if unplaced:  # any of the recordings that the table speaks of may lack a call
            self.spoilt.update(index.audio[place] for place in set(places) if place >= 0)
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
        failed: bool,
    ) -> None:
        where = "in this block" if home else "in the data"
        cause = f"could be {some_of(candidates)}" if candidates else f"is not {where}"
        audio = some_of(f"'{name}'" for name in names)
        message = f"{table}: {count:,} selections left out, as their audio {audio} {cause}."
        self._problems.append(problem := Problem(message, failed))
        if candidates and count:
            self.unplaced.append(problem)
