"""Reads a data folder: gives each annotated recording its calls and its block.

Only where a table covers a recording does the lack of a call mean Noise. Every file and every row
is either used or named in a `Problem`.
"""

import hashlib
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from .._utils.cache import file_hash
from .._utils.console import progress
from ..annotations.formats import JUDGED_SAMPLE, is_named_by_raven, read_selections
from ..annotations.rows import unify_labels
from ..annotations.text import NoHeaderError, read_lines
from ..annotations.tool_layouts import BIODCASE, TOOLS
from ..audio.problems import Problem, by_suffix, row_problems, some_of, stem_of
from ..audio.reading import AudioInfo, ReadingOptions, check_audio, stretches_of
from ..audio.recording import SIMULATED_PREFIX, Recording, inaudible_calls, is_simulated
from ..audio.timescale import to_true
from ..audio.timestamps import Stretch
from ..errors import InputError, option
from ..labels import EXCLUDED
from ..windows import SAMPLE_RATE, WINDOW, WINDOW_S, to_samples
from .index import RecordingIndex
from .layouts import Deployment, find_layout, unedited_exports, walk_folder
from .placing import (
    Table,
    faults_of,
    on_other_channels,
    place_rows,
    placement_problems,
    raise_first,
    within_audio,
)

REVIEWED = "reviewed.csv"
Span = tuple[float, float]
_PERIOD_FORMATS = {"month": "%Y-%m", "year": "%Y"}
_CALL_COLUMNS = ["start_s", "end_s", "low_hz", "high_hz", "label"]
_UNEDITED = "passed over, as it holds exported detections that nobody has corrected"
_UNCOVERED = (
    "left out, as no table covers it "
    "(if it holds no calls, list it as reviewed or give it an empty table)"
)


@dataclass(frozen=True, eq=False)
class Dataset:
    """The annotated recordings of a data folder, by block, and what was wrong in it.

    Attributes
    ----------
    path : Path
        The data folder.
    blocks : dict
        Each block's recordings.
    problems : list
        What is not used as it stands: each has a `message`, and is `failed` if data is lost by it.
    notes : list of str
        How the folder was understood.
    unannotated : list of Path
        The audio that is left out because no table covers it.
    """

    path: Path
    blocks: dict[str, list[Recording]] = field(repr=False)
    problems: list[Problem] = field(repr=False)
    reading: ReadingOptions = field(repr=False)
    notes: list[str] = field(repr=False)
    unannotated: list[Path] = field(repr=False)
    index: RecordingIndex = field(repr=False)
    tables_of: dict[str, set[str]] = field(repr=False)  # the tables that annotate each audio file

    @property
    def recordings(self) -> list[Recording]:
        """The recordings of all blocks."""
        return [recording for block in self.blocks.values() for recording in block]

    @property
    def name(self) -> str:
        """The folder's name."""
        return self.path.resolve().name

    @property
    def simulated(self) -> bool:
        """Whether any block is simulated."""
        return is_simulated(self.blocks)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the names, the audio and the calls. Moving the folder leaves it alone.

        Stored runs are resumed by it, so it must stay the same in every release.
        """
        digest = hashlib.sha256()
        for recording in self.recordings:
            calls = recording.slowed().calls
            times = (to_samples(calls[name]).tolist() for name in ("start_s", "end_s"))
            bands = (map("{:.2f}".format, calls[name]) for name in ("low_hz", "high_hz"))
            boxes = sorted(zip(*times, *bands, calls["call_type"], strict=True))
            entry = [recording.file, recording.sha256, boxes, *_reading_differences(recording)]
            digest.update(json.dumps(entry).encode())
        return digest.hexdigest()


def _reading_differences(recording: Recording) -> Iterator[str]:
    """Yield what sets a recording apart from the same file read plainly, if anything does."""
    if recording.block != recording.file.partition("/")[0]:
        yield f"block {recording.block}"
    if recording.channel != 1:
        yield f"channel {recording.channel}"
    if recording.info.recovered:
        yield "read past its header"
    if recording.analysis_rate != SAMPLE_RATE:
        yield f"rate {recording.analysis_rate}"
    if inaudible_calls(recording).any():
        yield "some calls inaudible"


def read_dataset(
    path: str | os.PathLike[str], reading: ReadingOptions | None = None, *, whole: bool = False
) -> Dataset:
    """Read a folder of audio and tables. If it is used `whole`, audio need not lie in a block."""
    root = Path(path)
    if not root.is_dir():
        raise InputError(f"{root}: {'not a folder' if root.exists() else 'no such folder'}.")
    return FolderReader(root, list(walk_folder(root)), reading or ReadingOptions(), whole).read()


class FolderReader:
    """The steps of reading the files that were `found` in one folder."""

    def __init__(
        self, root: Path, found: list[Path | Problem], reading: ReadingOptions, whole: bool
    ) -> None:
        self.root, self.reading, exports = root, reading, set(unedited_exports(found))
        found = [f for f in found if isinstance(f, Problem) or exports.isdisjoint(f.parents)]
        found += [Problem(f"{folder}: {_UNEDITED}.", failed=False) for folder in sorted(exports)]
        self.layout = find_layout(root, found, as_one=whole or reading.block_by != "folder")
        self.index = RecordingIndex(root, self.layout.deployments, reading)
        self.problems = [*self.layout.problems, *self.index.sensor_problems]
        self.distrusted: set[Path] = set()  # audio whose calls may be in a table that is not used
        named = (table for table in self.layout.loose_tables if table.name.casefold() == REVIEWED)
        self.spans_table = reading.reviewed or next(named, None)
        self.reviewed = self._read_spans(self.spans_table) if self.spans_table else None

    def read(self) -> Dataset:
        """Return the data set. A file that cannot be used does not stop the rest."""
        tables = list(self._read_tables())
        rows = self._place(tables)
        tables_of: dict[str, set[str]] = defaultdict(set)
        for audio, table in rows[["audio", "table"]].drop_duplicates().to_numpy():
            tables_of[audio].add(table)
        annotated, unannotated = self._sort_audio(tables, set(map(Path, tables_of)))
        infos = self._read_audio(annotated)
        for audio in self._with_bad_rows(rows[rows["audio"].isin(infos)]):
            del infos[audio]
        rows = self._calls(rows[rows["audio"].isin(infos) & ~rows["no_call"]], infos)

        clock = self.reading.clock
        stretches = {Path(file): stretches_of(Path(file), infos[file], clock) for file in infos}
        calls_of = dict(iter(rows[_CALL_COLUMNS].groupby(rows["audio"])))
        blocks = defaultdict(list)
        for path, block in self._blocks(stretches).items():
            calls = calls_of.get(str(path), rows[_CALL_COLUMNS][:0])
            recording = self._recording(path, block, infos[str(path)], stretches[path], calls)
            blocks[block].append(recording)
        return Dataset(
            path=self.root,
            blocks=dict(sorted(blocks.items())),
            problems=list(dict.fromkeys(self.problems)),
            reading=self.reading,
            notes=list(self._describe(tables, tables_of, rows)),
            unannotated=unannotated,
            index=self.index,
            tables_of=dict(tables_of),
        )

    def _read_spans(self, path: Path) -> dict[Path, list[Span]]:
        """Read the spans that an analyst has reviewed. A file with no times is reviewed whole."""
        selections = read_selections(path, replace(self.reading, label_column=None), of_spans=True)
        table = Table(path, replace(selections, rows=selections.rows.assign(is_span=True)), path)
        rows, spans = place_rows([table], self.index).rows, defaultdict(list)
        raise_first(rows, faults_of(rows).where(rows["audio"] != "", rows["fault"]))
        for name in rows["dataset"][rows["path"] == ""].unique():
            if name and not self.index.named(name):
                raise InputError(f"{path}: names the block {name!r}, which is not in the data.")
        for row in rows[rows["audio"] != ""].fillna({"start_s": 0, "end_s": np.inf}).itertuples():
            spans[Path(row.audio)].append((row.start_s, row.end_s))
        if not spans or selections.rows.empty:
            raise InputError(f"{path}: none of its spans lies in any of the recordings.")
        self.problems += placement_problems(rows)
        return dict(spans)

    def _read_tables(self) -> Iterator[Table]:
        """Yield the tables of calls, and report the other files of text."""
        # Where folders are not blocks, the tables may have a folder of any name to themselves.
        by_folder, spans = self.reading.block_by == "folder", self.spans_table
        found = [
            (path, site if site.audio or by_folder else None)
            for site in self.layout.deployments
            for path in site.tables
        ]
        loose = (path for path in self.layout.loose_tables if path.name.casefold() != REVIEWED)
        found += [(path, None) for path in loose]
        for path, site in progress(found, "Reading tables", unit="table"):
            if spans and path.exists() and path.samefile(spans):
                continue
            try:
                in_library = site is not None and site.layout == "original"
                selections = read_selections(path, self.reading, in_library=in_library)
            except InputError as error:
                self._distrust(path, site, error)
                continue
            is_labelled = selections.label_column or selections.kind != "CSV"
            if selections.kind == JUDGED_SAMPLE:
                reason = "it is a sample of detections, so other calls would count as Noise"
            elif not (is_labelled or self._named(path, site)):
                reason = f"it has no labels. If it lists calls, give {option('label_column')}"
            else:
                yield Table(path, selections, path, site)
                continue
            self._report([path], f"passed over, as {reason}", failed=False)

    def _named(self, table: Path, site: Deployment | None = None) -> list[Path]:
        return self.index.named_like(table, [site] if site else [])

    def _distrust(self, table: Path, site: Deployment | None, error: InputError) -> None:
        """Report a file that cannot be read, and distrust the recordings that it may be about."""
        named, in_library = self._named(table, site), site is not None and site.is_library
        is_table = in_library or is_named_by_raven(table) or not isinstance(error, NoHeaderError)
        if is_table or site or named or table.suffix.lower() != ".txt":  # else it is prose
            self.problems.append(Problem(str(error), failed=is_table))
        lines = ["unreadable"]
        with suppress(InputError):
            lines = read_lines(table) if is_table else []
        for cell in {cell.strip() for line in lines for cell in re.split(r'[\t;,|"\\/]', line)}:
            named += self.index.find(cell, table, [site] if site else [])
        # A table of the library may hold calls of any file of its site-year, unless it is empty.
        if site and (site.layout == "BioDCASE" or (in_library and any(lines) and not named)):
            named = site.audio
        self.distrusted.update(named if is_table else ())

    def _place(self, tables: list[Table]) -> pd.DataFrame:
        """Return the rows that have a recording, without a detector's where there are others."""
        scored = {str(t.path): t for t in tables if t.selections.rows["score"].notna().any()}
        loose = {name for name, table in scored.items() if not table.deployment}
        loose -= {
            name for name in loose if is_named_by_raven(Path(name)) and self._named(Path(name))
        }
        placed = place_rows([table for table in tables if str(table.path) not in loose], self.index)
        if loose and not placed.rows["audio"].any():  # An analyst may grade calls.
            placed = place_rows(tables, self.index)
        rows, self.distrusted = placed.rows, self.distrusted | placed.doubtful
        self.problems += [*placement_problems(rows), *placed.problems]
        rows = rows[rows["audio"] != ""]
        suspects = loose | {name for name in scored if scored[name].selections.kind != "Raven"}
        is_suspect = rows["table"].isin(suspects)
        doubt = "has scores, like a detector's output, and is the truth only if no other table is"
        self.problems += [Problem(f"{name}: {doubt}.", failed=False) for name in sorted(suspects)]
        return rows[~is_suspect | is_suspect.groupby(rows["audio"]).transform("all")]

    def _sort_audio(self, tables: list[Table], covered: set[Path]) -> tuple[list[Path], list[Path]]:
        """Return the annotated audio, and the audio that no table covers."""
        empty = {table.path for table in tables if table.selections.rows.empty}
        annotated, unannotated = [], []
        for site in self.layout.deployments:
            # A site-year none of whose rows finds its audio must not turn into pure noise.
            has_no_calls = site.tables and empty.issuperset(site.tables)
            if site.is_library and (has_no_calls or not covered.isdisjoint(site.audio)):
                covered = covered.union(site.audio)
            bad = [path for path in site.audio if path in self.distrusted]
            self._report(bad, "left out, as a table of it cannot be used")
            paths = [path for path in site.audio if path not in self.distrusted]
            if self.reviewed is None:
                self._report(bare := [path for path in paths if path not in covered], _UNCOVERED)
                unannotated += bare
                annotated += [path for path in paths if path in covered]
            else:
                outside = [path for path in paths if path not in self.reviewed]
                self._report(outside, "left out, as it is in no reviewed span", failed=False)
                annotated += (paths := [path for path in paths if path in self.reviewed])
                bare = [path for path in paths if path not in covered]
                self._report(bare, "reviewed and with no table, so all Noise", failed=False)
        return annotated, unannotated

    def _read_audio(self, paths: list[Path]) -> dict[str, AudioInfo]:
        infos = {}
        for path in progress(paths, "Reading audio", unit="file"):
            try:
                if self.index.sensors.get(path, True):  # or else it lacks the sensor that is read
                    info = check_audio(path, self.index.channel_of(path))
                    infos[path] = replace(info, analysis_rate=self.reading.rate)
                    self.problems += info.problems
            except InputError as error:
                self.problems.append(Problem(str(error)))
        short = [path for path, info in infos.items() if info.n_samples < WINDOW]
        window_s = to_true(self.reading.rate).seconds(WINDOW_S)
        self._report(short, f"shorter than a {window_s:g} s window", failed=False)
        dead = [path for path, info in infos.items() if info.dead_s >= info.frames / info.rate]
        self._report(dead, "constant: its samples never change, so it holds no sound", failed=False)
        return {str(path): info for path, info in infos.items()}

    def _with_bad_rows(self, rows: pd.DataFrame) -> set[str]:
        """Return the recordings with a bad row, which may be a call, or no row on the channel."""
        faults, channel = faults_of(rows), self.reading.channel
        faulty = rows[faults != ""]
        for (_, fault), same in faulty.groupby(["table", faults], sort=False):
            self.problems += row_problems(same, fault)
        self._report(faulty["audio"].unique(), "left out, as a row of its table cannot be used")
        elsewhere = on_other_channels(rows, channel).groupby(rows["audio"]).all()
        reason = f"left out, as none of its selections is on channel {channel}"
        self._report(elsewhere.index[elsewhere], reason)
        return {*faulty["audio"], *elsewhere.index[elsewhere]}

    def _calls(self, rows: pd.DataFrame, infos: dict[str, AudioInfo]) -> pd.DataFrame:
        """Return the calls on the channel, in the audio and in the reviewed spans."""
        labels, assumed = unify_labels(rows)
        rows = rows.assign(written=rows["label"], label=labels)
        elsewhere = on_other_channels(rows, self.reading.channel)
        reason = f"left out, as only channel {self.reading.channel} is read"
        self.problems += [*assumed, *row_problems(rows[elsewhere], reason, failed=False)]
        durations_s = {file: info.duration_s for file, info in infos.items()}
        rows, problems = within_audio(rows[~elsewhere], durations_s)
        self.problems += problems
        if (spans := self.reviewed) is None:
            return rows
        times = rows[["audio", "start_s", "end_s"]].itertuples(index=False)
        inside = np.fromiter((_meets(spans[Path(file)], *at) for file, *at in times), bool)
        reason = "left out, as it is in no reviewed span"
        self.problems += row_problems(rows[~inside], reason, failed=False)
        return rows[inside]

    def _blocks(self, stretches: dict[Path, tuple[Stretch, ...]]) -> dict[Path, str]:
        """Name each file's block. By month or by year, a file with no known start has none."""
        by, sites = self.reading.block_by, self.index.deployment_of
        starts = {path: found[0].start_utc for path, found in stretches.items() if found}
        doubts = self.reading.clock.doubts((sites[p].name, p, start) for p, start in starts.items())
        self.problems += [Problem(doubt, failed=False) for doubt in doubts]
        if by == "folder":
            return {path: sites[path].name for path in stretches}
        if by == "file":
            names = _distinct_names([path.relative_to(self.root) for path in stretches])
            blocks = dict(zip(stretches, names, strict=True))
        else:
            blocks = {path: start.strftime(_PERIOD_FORMATS[by]) for path, start in starts.items()}
            options = f"{option('time_format')} or {option('timezone')}"
            undated = (path for path in stretches if path not in starts)
            self._report(undated, f"left out, as its start is unknown (give {options})")
        folders = [self.root.resolve().name, *(site.name for site in sites.values())]
        prefix = SIMULATED_PREFIX if is_simulated(folders) else ""
        return {path: prefix + name.removeprefix(prefix) for path, name in blocks.items()}

    def _recording(
        self,
        path: Path,
        block: str,
        info: AudioInfo,
        stretches: tuple[Stretch, ...],
        calls: pd.DataFrame,
    ) -> Recording:
        """Make a recording, whose calls also mark its gaps and its unreviewed audio."""
        excluded = [(stretch.offset_s, stretch.offset_s) for stretch in stretches[1:]]
        if self.reviewed is not None:
            excluded += _unreviewed(self.reviewed[path], info.duration_s)
        if excluded:
            marks = pd.DataFrame(excluded, columns=["start_s", "end_s"], dtype=float)
            marks = marks.assign(label=EXCLUDED).reindex(columns=calls.columns)
            calls = pd.concat([calls, marks]) if len(calls) else marks
            calls = calls.sort_values(["start_s", "end_s"], kind="stable")
        return Recording(
            path,
            path.relative_to(self.root).as_posix(),
            block,
            info.duration_s,
            stretches[0].start_utc if stretches else None,
            calls.assign(call_type=calls["label"]).reset_index(drop=True),
            file_hash(path),
            self.index.channel_of(path),
            info,
        )

    def _describe(
        self, tables: list[Table], tables_of: dict[str, set[str]], rows: pd.DataFrame
    ) -> Iterator[str]:
        """Say how the folder was understood."""
        if self.spans_table:
            yield f"Only the spans in {self.spans_table} count as reviewed."
        if kinds := sorted({site.layout for site in self.layout.deployments if site.is_library}):
            outcome = "so a file that no row names is Noise"
            yield f"This is the library's {' and '.join(kinds)} layout, {outcome}."
        in_use = set().union(*tables_of.values())
        used = {table.path: table.selections for table in tables if str(table.path) in in_use}
        if blank := [p.name for p in used if used[p].kind == "Audacity" and used[p].rows.empty]:
            yield f"Empty files count as label tracks with no calls: {some_of(blank)}."
        formats = {selections.kind for selections in used.values()} - {BIODCASE.name}
        if tools := [tool.name for tool in TOOLS if tool.name in formats]:
            yield f"Tables were recognised as those of {some_of(tools)}."
        if self.layout.others:
            yield f"Not audio or annotations, and not read: {by_suffix(self.layout.others)}."
        if columns := {each.label_column for each in used.values() if len(each.rows)} - {None}:
            yield f"Labels are from the column {some_of(sorted(map(repr, columns)))}."
        for label, written in rows.groupby("label")["written"].unique().items():
            if list(written) != [label]:
                yield f"Rows labelled {' or '.join(map(repr, written))} count as {label!r}."

    def _report(self, files: Iterable[Path | str], state: str, *, failed: bool = True) -> None:
        paths = list(map(Path, files))
        if len(paths) == 1:
            self.problems.append(Problem(f"{paths[0]}: {state}.", failed))
        elif paths:
            names = some_of(path.relative_to(self.root).as_posix() for path in paths)
            message = f"{self.root}: each of {len(paths):,} recordings is {state}: {names}."
            self.problems.append(Problem(message, failed))


def _meets(spans: list[Span], start_s: float, end_s: float) -> bool:
    return any(start <= end_s and start_s <= end for start, end in spans)


def _unreviewed(reviewed: list[Span], duration_s: float) -> Iterator[Span]:
    """Yield the parts of a recording that lie in no reviewed span.

    >>> list(_unreviewed([(30, 50), (-5, 10), (10, 20)], 60))
    [(20, 30), (50, 60)]
    """
    reached: float = 0
    for start, end in [*sorted(reviewed), (duration_s, duration_s)]:
        if reached < min(start, duration_s):
            yield reached, min(start, duration_s)
        reached = max(reached, end)


def _distinct_names(files: list[Path]) -> list[str]:
    """Name files by their stems, or by their paths where a stem recurs in any letter case."""
    stems, names, used = Counter(stem_of(file.name).casefold() for file in files), [], set()
    for file in files:
        stem = stem_of(file.name)
        name = stem if stems[stem.casefold()] == 1 else "_".join(file.parts)
        while name.casefold() in used:
            name += "_"
        used.add(name.casefold())
        names.append(name)
    return names
