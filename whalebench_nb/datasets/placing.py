"""Places the rows of tables in recordings. Annotations, spans and detections all go this way.

A row belongs to the file that it names. If it names none, it belongs to the file that its table is
named after, or else to the file that was recording at its date and time. Folders keep recordings
of one name apart, whether they stand in a row's path or hold its table.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._utils.files import n_in_common
from ..annotations.formats import recording_name
from ..annotations.raven import times_from_samples
from ..annotations.rows import Selections, make_rows, path_parts
from ..annotations.text import TextTable
from ..audio.library import site_year_of
from ..audio.problems import Problem, row_problems, some_of
from ..audio.reading import stretches_of
from ..audio.timestamps import CLOCKS_AGREE_S, seconds_into
from ..errors import InputError, option
from .index import UNNAMED, RecordingIndex, Within, name_key, nearness, path_fit
from .layouts import Deployment

TELL_APART = "Say which is which, by a column 'dataset' or by a folder for each"
_OUTCOME = ["name", "audio", "deployment", "absent", "assumed", "is_doubtful", "kind"]
_OVERRUN_S = 0.5  # by which a box may pass the end of its file without being reported
_STRAY_ROWS = ("elephantisland2014", 5)  # of the library, which start an hour into a short file


class Table(NamedTuple):
    """A table that was read. One that lies apart from the audio has `folders` of its own."""

    path: Path
    selections: Selections
    place: Path  # where it lies among the audio, or would lie if it were moved there
    deployment: Deployment | None = None
    folders: Sequence[str] = ()


class Placed(NamedTuple):
    """All rows in their order, the files that a doubtful row may belong to, and what was assumed.

    A row has the `name` that its table gives its recording, and either that recording's `audio`
    and `deployment`, or the reason that it is `absent`. If it `is_doubtful`, it may belong to one
    of the files all the same. `in_array` says that its recording has several channels.
    """

    rows: pd.DataFrame
    doubtful: set[Path]
    problems: list[Problem]


@dataclass
class _Claim:
    """The rows of one table that name their recording in the same way, and what became of them."""

    table: Table
    rows: NDArray[np.int64]
    dataset: str
    written: str  # the path
    name: str = ""
    paths: Sequence[Path] = ()
    absent: str = ""
    assumed: str = ""
    is_doubtful: bool = False

    def __post_init__(self) -> None:
        *self.parents, self.file = path_parts(self.written)
        self.is_absolute = bool(re.match(r"[\\/]|\w:", self.written))
        outer = [self.dataset] if self.dataset else list(self.table.folders)
        inner = [] if self.is_absolute else [name for name in self.parents if name.strip(".")]
        self.stated = inner if set(inner[:1]) & set(outer) else outer + inner  # within some data

    def folders(self, index: RecordingIndex) -> list[str]:
        """Return the folders that the rows give for their file, but for its deployment."""
        is_folder = self.dataset and not index.named(self.dataset)
        return [self.dataset, *self.parents] if is_folder else self.parents


def place_rows(tables: Sequence[Table], index: RecordingIndex) -> Placed:
    """Find the recording of each row, and time the row in seconds from that recording's start."""
    rows, by_path = _joined(tables), {str(table.path): table for table in tables}
    groups = rows.groupby(["table", "dataset", "path"], sort=False).indices
    claims = [_Claim(by_path[table], at, *names) for (table, *names), at in groups.items()]
    claims.sort(key=lambda claim: claim.rows[0])
    _leave_out_other_blocks(claims, index)
    claims = list(_with_files(claims, rows, index))
    _keep_apart(claims, index)

    found = pd.DataFrame([_outcome(claim, index) for claim in claims], columns=_OUTCOME)
    found = found.astype(dict.fromkeys(_OUTCOME, str) | {"is_doubtful": bool})
    found = found.loc[found.index.repeat([len(claim.rows) for claim in claims])]
    found.index = np.concatenate([np.empty(0, int), *(claim.rows for claim in claims)])
    rows, assumed = _timed(rows.join(found).sort_index(kind="stable", ignore_index=True), index)
    doubtful = {path for claim in claims if claim.is_doubtful for path in claim.paths}
    problems = [problem for table in tables for problem in table.selections.problems]
    return Placed(rows, doubtful, problems + assumed)


def _joined(tables: Sequence[Table]) -> pd.DataFrame:
    """Concatenate the rows. An empty table gets one that is no call, to cover its recording."""
    parts = []
    for table in tables:
        if len(table.selections.rows):
            parts.append(table.selections.rows)
        elif not (table.deployment and table.deployment.is_library):
            blank = TextTable(table.path, [], [[]], [1])
            parts.append(make_rows(blank, start_s=0, end_s=0, no_call=True, is_span=True))
    return pd.concat(parts or [make_rows(TextTable(Path(), [], [], []))], ignore_index=True)


def _outcome(claim: _Claim, index: RecordingIndex) -> tuple[object, ...]:
    audio, site = "", claim.name.partition("/")[0] if "/" in claim.name else ""
    if not claim.absent:
        audio, site = str(claim.paths[0]), index.deployment_of[claim.paths[0]].name
    kind = claim.table.selections.kind
    return claim.name, audio, site, claim.absent, claim.assumed, claim.is_doubtful, kind


def _leave_out_other_blocks(claims: list[_Claim], index: RecordingIndex) -> None:
    """Mark the rows of a block that is not here, since its file names may recur in one that is.

    If no row names a block that is here, the two sides may only call the same ones otherwise.
    """
    sharing = {claim.table.path for claim in claims if index.named(*claim.stated)}
    has_site_years = any(site_year_of(site.name) for site in index.deployments)
    has_keys = any(site.layout == "BioDCASE" for site in index.deployments)
    has_names = any(site.layout == "named" and site.name for site in index.deployments)
    for claim in claims:
        table = claim.table
        names = [claim.dataset] if table.deployment or claim.dataset else claim.stated
        unknown = next((name for name in names if name and not index.knows(name)), None)
        if unknown is None or index.named(*names):
            continue
        is_key = has_keys and table.selections.kind == "BioDCASE"
        is_other = table.path in sharing if table.deployment else bool(sharing) or is_key
        if is_other or (has_site_years and site_year_of(unknown)):
            claim.absent = f"the block {unknown!r} is not in the data"
        elif claim.dataset or has_names:
            claim.assumed = f"no block is called {unknown!r}, so it is matched without that"


def _with_files(
    claims: list[_Claim], rows: pd.DataFrame, index: RecordingIndex
) -> Iterator[_Claim]:
    """Give each claim its name and its file, or else the reason that it has none."""
    n_claims, namesakes = Counter(claim.table.path for claim in claims), defaultdict(list)
    for claim in claims:
        namesakes[claim.is_absolute, *claim.stated, claim.file].append(claim.parents)
    is_dated, in_sequence = rows["start_s"].isna().to_numpy(), rows["in_sequence"].to_numpy()
    for claim in claims:
        table, file = claim.table, claim.file or recording_name(claim.table.path)
        only_dates = not claim.file and is_dated[claim.rows].all()
        file = UNNAMED if only_dates and not index.reading.clock.in_name(file) else file
        # Of a path on another computer, only the folders that tell it from its namesakes count.
        n_shared = n_in_common(*namesakes[claim.is_absolute, *claim.stated, claim.file])
        claim.name = "/".join([*claim.stated, *claim.parents[n_shared:] * claim.is_absolute, file])
        of_table = {table.deployment} if table.deployment else set()
        within = index.named(claim.dataset) or of_table | index.named(*claim.parents)
        paths = index.find("/".join([*claim.folders(index), file]), table.place, within)
        has_several_files = in_sequence[claim.rows].any() or n_claims[table.path] > 1
        if not claim.file or not (paths or has_several_files):
            paths = index.named_like(table.place, within)
            if claim.file and paths:
                claim.assumed = f"names {file}, which is not here. It is used for {paths[0].name}"
        claim.paths = [path for path in paths if not index.lies_beside(path, claim.stated)]
        if claim.absent or len(claim.paths) == 1:
            yield claim
        elif claim.paths:
            reason = f"there are several recordings called {file!r}, and it could be "
            yield replace(claim, absent=f"{reason}{some_of(paths)}. {TELL_APART}", is_doubtful=True)
        elif only_dates:
            yield from _by_time(claim, rows.iloc[claim.rows], within, index)
        else:
            place = "this block" if within else "the data"
            yield replace(claim, absent=f"the audio {{}} is not in {place}")


def _by_time(
    claim: _Claim, rows: pd.DataFrame, within: Within, index: RecordingIndex
) -> Iterator[_Claim]:
    """Share rows among the files that hold their time. A span goes to every one that it meets."""
    audio = index.recording_during(rows, within)
    several = audio.index.duplicated(keep=False) & ~rows["is_span"][audio.index].to_numpy()
    paths = []
    for file, held in audio[~several].groupby(audio[~several].to_numpy()):
        yield replace(claim, rows=held.index.to_numpy(), paths=[Path(file)])
        paths.append(Path(file))
    doubts = rows["fault"].drop(audio.index[~several])  # as a row with no date may be in any file
    doubts[audio.index[several]] = (
        "several recordings hold its time. Add a column 'file' or 'dataset'"
    )
    paths = paths or [path for site in within or index.deployments for path in site.audio]
    for doubt, lost in doubts.groupby(doubts):
        absent = doubt or "no recording with a known start holds its time"
        yield replace(
            claim, rows=lost.index.to_numpy(), paths=paths, absent=absent, is_doubtful=bool(doubt)
        )


def _keep_apart(claims: list[_Claim], index: RecordingIndex) -> None:
    """Give a recording to the nearest of the tables of one name, and to a table's best path."""
    rivals = defaultdict(list)
    for claim in claims:
        if not claim.absent:
            rivals[claim.paths[0], claim.table.path.name].append(claim)
    for (path, _), same in rivals.items():
        for claim, rival in permutations(same, 2):
            folders = [name_key("/".join(each.folders(index))) for each in (claim, rival)]
            fit, rival_fit = (path_fit(path, names.split("/")) for names in folders)
            competes = claim.table is rival.table and all(folders) and folders[0] != folders[1]
            is_farther = nearness(path, claim.table.place) < nearness(path, rival.table.place)
            if is_farther or (competes and fit < rival_fit):
                claim.absent, claim.is_doubtful = f"it is not of {path}, but of a namesake", False
            elif competes and fit == rival_fit < np.inf and not claim.absent:
                claim.absent = (
                    f"the table has several recordings called {path.name!r}. {TELL_APART}"
                )
                claim.is_doubtful = True


def _timed(rows: pd.DataFrame, index: RecordingIndex) -> tuple[pd.DataFrame, list[Problem]]:
    """Convert sample numbers and dates to seconds. Absent audio may have its start in its name."""
    files = rows["audio"].mask(rows["audio"] == "", f"{index.root}/" + rows["name"])
    is_sampled = rows["first_sample"].notna()
    is_elsewhere = rows["channel"].fillna(index.reading.channel) != index.reading.channel
    needed = files[is_sampled | is_elsewhere].unique()
    infos = {file: info for file in needed if (info := index.info(Path(file)))}

    times, problems = rows[["start_s", "end_s"]].to_numpy(copy=True), []
    if is_sampled.any():
        rates = files.map({file: info.rate for file, info in infos.items()}).astype(float).fillna(0)
        for (_, rate), part in rows[is_sampled].groupby(["deployment", rates]):
            times[part.index], assumed = times_from_samples(part, rate)
            problems += assumed
    dates = rows[["start_unix", "end_unix"]].to_numpy()
    for file, at in files.groupby(files.where(rows["start_unix"].notna())).indices.items():
        stretches = stretches_of(Path(file), index.info(Path(file)), index.reading.clock)
        times[at] = seconds_into(stretches, dates[at]) if stretches else np.nan
        start, end = times[at].T
        times[at[(start >= -CLOCKS_AGREE_S) & (start < 0) & (end > 0)], 0] = 0
    rows[["start_s", "end_s"]] = np.where(rows[["is_span"]], times.clip(min=0), times)
    lengths_s = (rows["end_unix"] - rows["start_unix"]).fillna(rows["end_s"] - rows["start_s"])
    if (is_empty := rows["of_library"] & (rows["fault"] == "") & (lengths_s <= 0)).any():
        problems += row_problems(rows[is_empty], "left out, as it has no length", failed=False)
        rows["no_call"] |= is_empty

    # A mono file that was cut from an array keeps its old channel number. Without the audio, a
    # deployment is an array if any of its tables or recordings has rows on several channels.
    shown = [rows["channel"].groupby(key).transform("nunique") for key in (rows["table"], files)]
    n_channels = files.map({file: info.channels for file, info in infos.items()}).astype(float)
    rows["in_array"] = (
        n_channels.fillna(np.fmax(*shown).groupby(rows["deployment"]).transform("max")) > 1
    )
    return rows, problems


def on_other_channels(rows: pd.DataFrame, channel: int) -> pd.Series:
    """Flag the rows that are on another channel of a recording with several."""
    return rows["in_array"] & (rows["channel"].fillna(channel) != channel)


def placement_problems(rows: pd.DataFrame) -> Iterator[Problem]:
    """Report the rows that have no recording, and those for which something was `assumed`."""
    guessed = rows[(rows["assumed"] != "") & (rows["audio"] != "")]
    for assumed, same in guessed.groupby("assumed", sort=False):
        yield from row_problems(same, assumed, failed=False)
    for (_, reason), lost in rows[rows["absent"] != ""].groupby(["table", "absent"], sort=False):
        # Any text with two numbers at the start of a line looks like a label track.
        is_track = (lost["kind"] == "Audacity") & ~lost["is_doubtful"]
        failed = not (is_track | lost["is_span"]).all()
        reason = reason.replace("{}", some_of(map(repr, lost["name"].unique())))
        yield from row_problems(lost, f"left out, as {reason}", failed=failed)


def faults_of(rows: pd.DataFrame) -> pd.Series:
    """Return why each placed row cannot be used, or an empty string if it can."""
    faults = rows["fault"].to_numpy(object, copy=True)
    start, end = rows[["start_s", "end_s"]].to_numpy().T
    for at in np.flatnonzero((faults == "") & ~rows["no_call"] & ~((start >= 0) & (end >= start))):
        if np.isfinite(end[at] - start[at]):
            faults[at] = f"a selection cannot run from {start[at]} s to {end[at]} s"
        elif np.isfinite(rows["first_sample"].iloc[at]):
            faults[at] = "it is timed in samples, and the rate of its audio is unknown"
        else:
            advice = f"Give {option('time_format')} or {option('timezone')}"
            faults[at] = (
                f"it is timed by the clock, and the start of its audio is unknown. {advice}"
            )
    return pd.Series(faults, rows.index, dtype=object)


def raise_first(rows: pd.DataFrame, faults: pd.Series) -> None:
    """Raise an `InputError` that names the first row with a fault, if there is one."""
    for row, fault in faults[faults != ""].items():
        raise InputError(f"{rows['table'][row]}, line {rows['line'][row]}: {fault}.")


def within_audio(
    rows: pd.DataFrame, durations_s: Mapping[str, float]
) -> tuple[pd.DataFrame, list[Problem]]:
    """Keep each call once, cut it at the end of its file, and sort the calls by time."""
    rows = rows.assign(duration_s=rows["audio"].map(durations_s).astype(float))
    late = rows["start_s"] >= rows["duration_s"]
    site_year = rows["deployment"][late].map(site_year_of).reindex(rows.index)
    stray = rows["of_library"] & (site_year == _STRAY_ROWS[0]) & (rows["start_s"] > 1800)
    stray &= stray.sum() <= _STRAY_ROWS[1]
    reason = "left out, as it starts long after its file's end, a known fault of the library"
    problems = list(row_problems(rows[stray], reason, failed=False))
    for (audio, duration_s), lost in rows[late & ~stray].groupby(["audio", "duration_s"]):
        reason = f"left out, as {Path(audio).name} ends before it, at {duration_s:g} s"
        problems += row_problems(lost, reason)
    rows = rows[~late]

    # The library's repeated tables need not agree on the band.
    bands = rows[["low_hz", "high_hz"]].mask(rows["of_library"] & rows["dataset"].eq(""), axis=0)
    repeated = rows[["audio", "start_s", "end_s", "label", "score"]].join(bands).duplicated()
    reason = "left out, as it repeats another selection"
    problems += row_problems(rows[repeated], reason, failed=False)
    rows = rows[~repeated]

    cut = rows[(rows["end_s"] > rows["duration_s"] + _OVERRUN_S) & ~rows["is_span"]]
    problems += row_problems(cut, "runs past its file's end, and is cut there", failed=False)
    rows = rows.assign(end_s=rows["end_s"].clip(upper=rows["duration_s"]))
    return rows.sort_values(["start_s", "end_s"], kind="stable"), problems
