"""Reads tables that lie apart from a data folder: one table, a truth, or any tool's detections."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from .._utils.console import progress
from ..annotations.formats import is_named_by_raven, read_selections
from ..annotations.rows import NoLabelColumnError, Selections, file_name, unify_labels
from ..annotations.text import NoHeaderError, column_key, keys_at_top
from ..audio.problems import (
    TABLE_SUFFIXES,
    TABLES_TO_CONVERT,
    Problem,
    failures_among,
    is_audio,
    is_sidecar,
    row_problems,
    some_of,
)
from ..audio.reading import ReadingOptions
from ..errors import InputError, option, warn
from ..events.matching import is_scored
from ..labels import EXCLUDED, UNSURE, class_of, classes_in
from .folders import REVIEWED, Dataset, FolderReader
from .index import UNNAMED, RecordingIndex, deployment_key, name_key, stem_key
from .layouts import Deployment, find_layout, walk_folder, with_suffix
from .placing import (
    TELL_APART,
    Table,
    faults_of,
    on_other_channels,
    place_rows,
    placement_problems,
    raise_first,
    within_audio,
)

_COLUMNS = ["file", "start_s", "end_s", "low_hz", "high_hz", "label"]
_MOST_WARNINGS = 5


def read_annotations(
    path: str | os.PathLike[str],
    *,
    label_column: str | None = None,
    time_format: str | None = None,
    timezone: str | None = None,
) -> pd.DataFrame:
    """Read a Raven table, an Audacity label track, a plain CSV, or a table of a known tool.

    Parameters
    ----------
    path : path
        The table. Its content, and not its name, tells its format.
    label_column : str, optional
        Where the labels are, if not in a column of a usual name.
    time_format, timezone : str, optional
        As in `open_data`, for a table that is timed by the clock.

    Returns
    -------
    DataFrame
        A row a selection: `file`, `start_s`, `end_s`, `low_hz`, `high_hz` and `label`. Times
        count from the start of `file`. Where the table names no file, `file` is the audio
        beside the table that has its name or, failing that, the name without a suffix. Where it
        spans several data sets or folders, `file` is `dataset/filename` or `folder/filename`.
    """
    reading = ReadingOptions(label_column=label_column, time_format=time_format, timezone=timezone)
    selections = read_single_table(Path(path), reading)
    for problem in selections.problems:
        warn(problem.message)
    rows = selections.rows
    folders = rows["name"].str.replace("[^/]*$", "", regex=True)
    files = rows["name"].mask((rows["path"] == "") & (rows["audio"] != ""), rows["audio"])
    files = files.map(file_name).astype(str)
    calls = rows.assign(file=folders + files if folders.nunique() > 1 else files)[_COLUMNS]
    calls.attrs["folder"] = folders.iloc[0] if folders.nunique() == 1 else ""  # for `event_scores`
    return calls


def read_single_table(
    path: Path, reading: ReadingOptions, *, any_start: bool = False
) -> Selections:
    """Read a table's calls, timed by the audio beside it or in `wav/`, or else from `any_start`."""
    selections, folder = read_selections(path, reading), path.parent
    nearby = filter(is_audio, [*sorted(folder.glob("*")), *sorted(folder.glob("wav/*"))])
    site = Deployment(folder.resolve().name, audio=list(nearby))
    index = RecordingIndex(folder, [site], reading)
    rows, _, problems = place_rows([Table(path, selections, path, site)], index)
    if any_start:
        [rows] = _from_first_row(rows.assign(audio=rows["name"]))
    else:
        _require_files(rows)
    raise_first(rows, faults_of(rows))
    rows = rows[~rows["no_call"]].reset_index(drop=True)
    labels, assumed = unify_labels(rows)
    return replace(selections, rows=rows.assign(label=labels), problems=[*problems, *assumed])


def read_detections(path: Path, dataset: Dataset, reading: ReadingOptions) -> pd.DataFrame:
    """Read the detections in a data set's recordings, sorted and cut to the audio as calls are."""
    rows = _place_tables(path, dataset.index, reading)
    absent = [problem.message for problem in placement_problems(rows)]
    if not rows["audio"].any() and not rows["no_call"].all():
        raise InputError(f"{path}: none of its detections is in {dataset.path}. {absent[-1]}")
    covered = set(rows["audio"])
    labels = dict.fromkeys(label for each in dataset.recordings for label in each.calls["label"])
    rows = _as_calls(_in_data(rows, dataset, path), path, dataset.reading.channel, labels)
    raise_first(rows, _unscored(rows))
    durations_s = {str(recording.path): recording.duration_s for recording in dataset.recordings}
    rows, problems = within_audio(rows, durations_s)
    for message in [*absent, *failures_among(problems)]:
        warn(message)
    uncovered = [
        block
        for block, recordings in dataset.blocks.items()
        if any(len(recording.calls) for recording in recordings)
        and covered.isdisjoint(str(recording.path) for recording in recordings)
    ]
    if uncovered:
        warn(f"{path}: names no recording of {some_of(uncovered)}, so all there counts as Noise.")
    return rows


def read_event_tables(
    truth: Path,
    predicted: Path,
    reading: ReadingOptions,
    reading_predicted: ReadingOptions,
    *,
    merge: Collection[str],
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Return true calls and detections for `event_scores`, and what of the truth is not used.

    The rows keep their order and their repeats, since both affect BioDCASE's rule.
    """
    found = list(walk_folder(truth)) if truth.is_dir() else []
    if any(isinstance(file, Path) and is_audio(file) for file in found):
        dataset = FolderReader(truth, found, reading, whole=True).read()
        if not dataset.blocks:
            causes = [problem.message for problem in dataset.problems[:5]]
            raise InputError("\n  ".join([f"{truth}: has no annotated recordings.", *causes]))
        _warn_of(problem for problem in dataset.problems if not problem.failed)
        calls, failures = _calls(dataset), failures_among(dataset.problems)
        rows = _place_tables(predicted, dataset.index, reading_predicted)
        n_read, detections = (~rows["no_call"]).sum(), _in_data(rows, dataset, predicted)
        n_unreviewed = n_read - (~detections["no_call"]).sum()
    else:
        calls, index = _read_truth(truth, reading)
        rows = _place_tables(predicted, index, reading_predicted)
        if any(path.name != UNNAMED for path in index.deployment_of):
            _require_files(rows)
        # A detection in a recording that the truth does not name is a false alarm.
        detections = rows.assign(audio=rows["audio"].mask(rows["audio"] == "", "/" + rows["name"]))
        arrays = calls["audio"][calls["in_array"]]
        detections["in_array"] |= rows["audio"].isin(arrays) & (rows["channel"] > 1)
        calls, detections = _from_first_row(calls, detections)
        calls, n_unreviewed, failures = _as_calls(calls, truth, reading.channel), 0, []
    _warn_of(placement_problems(rows[rows["audio"] != ""]))
    if not rows["audio"].any() and len(names := rows["name"][~rows["no_call"]].unique()):
        warn(f"{predicted}: names no recording of the truth. It has {some_of(names[:3])}.")
    detections = _as_calls(detections, predicted, reading.channel, list(calls["label"].unique()))
    if (unscored := _unscored(detections)).any():
        reason = f"{max(unscored)}. So the detections are not ranked"
        _warn_of(row_problems(detections[unscored != ""], reason))

    # A true call is cut at the end of its file, so a detection of it is cut there too.
    cuts_s = calls["end_s"].where(calls["end_s"] == calls.get("duration_s")).groupby(calls["audio"])
    limit_s = detections["audio"].map(cuts_s.max()).astype(float)
    limit_s = limit_s.where(detections["start_s"] < limit_s)
    detections["end_s"] = detections["end_s"].clip(upper=limit_s)
    calls, detections = (
        side.assign(file=side["audio"], label=[class_of(name, merge) for name in side["label"]])
        for side in (calls, detections)
    )
    true_classes = classes_in(calls["label"], merge)
    if len(true_classes) == 1 and not detections["label"].any():  # as in the benchmark
        detections["label"] = true_classes[0]
    scored = is_scored(detections, calls, calls[calls["label"].isin([EXCLUDED, *UNSURE])])
    if count := n_unreviewed + (~scored).sum():
        warn(f"{predicted}: left out, as in audio that is not annotated: {count:,} detections.")
    return calls, detections[scored], failures


def _calls(dataset: Dataset) -> pd.DataFrame:
    """Return the calls of all recordings, with their `audio`, its length and its deployment."""
    sites = dataset.index.deployment_of
    parts = [
        each.calls.assign(
            audio=str(each.path), deployment=sites[each.path].name, duration_s=each.duration_s
        )
        for each in dataset.recordings
    ]
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)


def _read_truth(path: Path, reading: ReadingOptions) -> tuple[pd.DataFrame, RecordingIndex]:
    """Read calls that have no audio, and index the recordings that they name."""
    root = path if path.is_dir() else path.parent
    rows = _place_tables(path, RecordingIndex(root, [], reading), reading, labelled=True)
    is_keyed = (rows["kind"] == "BioDCASE").any()
    sites: dict[str, Deployment] = {}
    files: dict[str, tuple[str, str]] = {}
    spelled: dict[tuple[str, ...], Path] = {}
    for name, site_name in rows[["name", "deployment"]].drop_duplicates().to_numpy():
        new = Deployment(site_name, "BioDCASE" if is_keyed else "named")
        site = sites.setdefault(deployment_key(site_name), new)
        key = site.name, *map(stem_key, name.removeprefix(site_name).split("/"))
        if key not in spelled:
            site.audio.append(spelled.setdefault(key, root / name))
        files[name] = str(spelled[key]), site.name
    rows[["audio", "deployment"]] = pd.DataFrame([files[name] for name in rows["name"]], rows.index)
    return rows, RecordingIndex(root, list(sites.values()), reading)


def _place_tables(
    path: Path, index: RecordingIndex, reading: ReadingOptions, *, labelled: bool = False
) -> pd.DataFrame:
    """Place the rows of a table or a folder. A bad one stops it, as a score would be wrong."""
    if not (tables := list(_read_tables(_calls_in(path), index, reading, labelled))):
        raise InputError(f"{path}: holds no table of {'calls' if labelled else 'detections'}.")
    rows, _, problems = place_rows(tables, index)
    raise_first(rows, rows["fault"].mask(rows["is_doubtful"], rows["absent"]))
    folders = rows["name"].map(
        {name: name_key(name).rpartition("/")[0] or None for name in set(rows["name"])}
    )
    n_folders = folders.groupby([rows["audio"], rows["label"]]).transform("nunique")
    for name in rows["audio"][(n_folders > 1) & (rows["audio"] != "")].map(file_name):
        raise InputError(f"{path}: has several recordings called {name!r}. {TELL_APART}.")
    _warn_of(problems)
    return rows


def _read_tables(
    path: Path, index: RecordingIndex, reading: ReadingOptions, labelled: bool
) -> Iterator[Table]:
    """Yield the tables. A folder may be laid out as data is, and may hold other text."""
    files, original, root = [path], [], path if path.is_dir() else path.parent
    if path.is_dir():
        found = list(walk_folder(path))
        for problem in (problem for problem in found if isinstance(problem, Problem)):
            raise InputError(problem.message)
        for file in with_suffix(found, TABLES_TO_CONVERT):
            warn(f"{file}: not read, as it is {TABLES_TO_CONVERT[file.suffix.lower()]}")
        sites = find_layout(path, found).deployments
        original = [table for site in sites if site.layout == "original" for table in site.tables]
        files = [table for site in sites if site.is_library for table in site.tables] or [
            file
            for file in with_suffix(found, TABLE_SUFFIXES)
            if not (file.name.casefold() == REVIEWED or is_sidecar(file.name))
        ]
    for file in progress(files, "Reading tables", unit="table"):
        if reading.reviewed and file != path and file.resolve() == reading.reviewed.resolve():
            continue
        try:
            selections = read_selections(file, reading, in_library=file in original)
        except NoLabelColumnError:  # The user may have meant the column for other tables.
            selections = read_selections(file, replace(reading, label_column=None))
            if labelled and selections.label_column is None:
                raise
        except NoHeaderError as error:
            if file == path or is_named_by_raven(file) or file.suffix.lower() != ".txt":
                raise
            warn(str(error))
            continue
        folders, place = file.relative_to(root).parts[:-1], index.root / file.relative_to(root)
        names = [] if index.named_like(place) else [file.stem]
        names += [*folders[::-1], file.resolve().parent.name]
        deployment = next((site for name in names for site in index.named(name)), None)
        yield Table(file, selections, place, deployment, folders)


def _in_data(rows: pd.DataFrame, dataset: Dataset, path: Path) -> pd.DataFrame:
    """Return the rows in annotated recordings, unless they were pooled with the annotations."""
    tables = {Path(table).resolve() for table in rows["table"].unique()}
    annotations = {
        audio: {Path(name).resolve() for name in names}
        for audio, names in dataset.tables_of.items()
    }
    if both := sorted(tables & set().union(*annotations.values())):
        if any(annotations.get(audio, set()) - tables for audio in rows["audio"].unique()):
            raise InputError(
                f"{both[0]}: lies in the data, so it would count as the truth too. Move it out of "
                f"{dataset.path}."
            )
        warn(f"{path}: is read as the annotations too, so it is scored against itself.")
    return rows[rows["audio"].isin([str(recording.path) for recording in dataset.recordings])]


def _as_calls(
    rows: pd.DataFrame, path: Path, channel: int, truth: Collection[str] | None = None
) -> pd.DataFrame:
    """Return the calls on `channel`, with their labels spelled as those of the `truth` are."""
    raise_first(rows, faults_of(rows))
    rows, noun = rows[~rows["no_call"]], "calls" if truth is None else "detections"
    if (elsewhere := on_other_channels(rows, channel)).any():
        message = (
            f"{path}: {elsewhere.sum():,} of {len(rows):,} {noun} are not on channel {channel}"
        )
        if elsewhere.all():
            advice = f"Channels count from 1; give {option('channel')}, or drop the column."
            raise InputError(f"{message}. {advice}")
        warn(f"{message}, and are left out.")
    labels, assumed = unify_labels(rows, truth or ())
    _warn_of(assumed)
    return rows.assign(label=labels)[~elsewhere]


def _unscored(rows: pd.DataFrame) -> pd.Series:
    """Return a fault for each row with no score, if others have one: it could rank anywhere."""
    is_odd = rows["score"].isna() & rows["score"].notna().any()
    return is_odd.map({True: "its score is no number, where other rows have one", False: ""})


def _from_first_row(*sides: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Where all rows of a recording have dates, any start of it will do, so take the first."""
    rows = pd.concat([side.loc[~side["no_call"], ["audio", "start_unix"]] for side in sides])
    dates = rows.groupby("audio")["start_unix"]
    starts = np.floor(dates.min())[dates.count() == dates.size()]
    for side in sides:
        start = side["audio"].map(starts).astype(float)
        yield side.assign(
            start_s=(side["start_unix"] - start).round(6).fillna(side["start_s"]),
            end_s=(side["end_unix"] - start).round(6).fillna(side["end_s"]),
        )


def _require_files(rows: pd.DataFrame) -> None:
    is_lost = (rows["audio"] == "") & rows["name"].str.endswith(UNNAMED) & (rows["fault"] == "")
    fault = "it names no file, and no one recording is known to hold its time. Add a column 'file'"
    raise_first(rows, is_lost.map({True: fault, False: ""}))


def _warn_of(problems: Iterable[Problem]) -> None:
    messages = [problem.message for problem in problems]
    for message in messages[:_MOST_WARNINGS]:
        warn(message)
    if len(messages) > _MOST_WARNINGS:
        warn(f"There are {len(messages) - _MOST_WARNINGS:,} more such warnings.")


def _calls_in(path: Path) -> Path:
    """Return the table of calls among those that `detect` or `export` wrote, or else `path`."""
    is_ours = (path / "export.json").is_file() and (path / "detections.csv").is_file()
    return path / "detections.csv" if is_ours else path


def require_column(path: Path, name: str) -> None:
    """Raise an `InputError` unless a table at `path` has the column that the user named."""
    if not _has_column(_calls_in(path), name):
        raise InputError(f"{path}: there is no column {name!r}.")


def label_column_of_truth(name: str | None, truth: Path, detections: list[Path]) -> str | None:
    """Return the label column that the user named, unless only the detections have it."""
    if name and any(_has_column(path, name) for path in detections):
        return name if _has_column(truth, name) else None
    return name


def _has_column(path: Path, name: str) -> bool:
    tables = with_suffix(walk_folder(path), TABLE_SUFFIXES)
    return any(column_key(name) in keys_at_top(table) for table in tables)
