"""Raven selection tables."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import InputError, warn
from ..storage import atomic
from .audio import AUDIO_SUFFIXES
from .text_table import TextTable, read_text_table

COLUMNS = ["file", "start_s", "end_s", "low_hz", "high_hz", "label"]
TABLE_SUFFIXES = (".txt", ".tsv", ".csv")
_LABEL_COLUMNS = (
    "Annotation", "Species", "Class", "Sound type", "Tags", "Common Name", "Label", "Call type",
)  # fmt: skip
_NAME_ENDING = re.compile(r"(\.Table\.\d+)?(\.selections)?\.(txt|tsv|csv)$", re.IGNORECASE)


def read_annotations(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a Raven selection table.

    Returns
    -------
    DataFrame
        A row a selection: `file`, `start_s`, `end_s`, `low_hz`, `high_hz` and `label`. Times
        count from the start of `file`. Where the table names no file, `file` is the audio
        beside the table that has its name or, failing that, the name without a suffix.
    """
    path = Path(path)
    selections, remarks = read_selections(path)
    for remark in remarks:
        warn(remark)
    stem = recording_name(path)
    beside = sorted(other.name for other in path.parent.iterdir() if other.stem == stem)
    own = next((name for name in beside if name.lower().endswith(AUDIO_SUFFIXES)), stem)
    return selections.assign(file=selections["file"].replace("", own))[COLUMNS]


def recording_name(table: Path) -> str:
    """Return the name of the recording that a table is named after.

    >>> recording_name(Path("7817.230831000000.Table.1.selections.txt"))
    '7817.230831000000'
    """
    return _NAME_ENDING.sub("", table.name)


def read_selections(path: Path) -> tuple[pd.DataFrame, list[str]]:
    """Return the selections, and remarks for the user.

    `file` is blank where the table does not name one. Further columns give its `path` as written,
    the `channel`, the `line`, and whether Raven timed the row `in_sequence` after other files.
    """
    table = read_text_table(
        path,
        is_header=lambda keys: "begintimes" in keys,
        kind="a Raven selection table, as it has no column 'Begin Time (s)'",
    )
    if (end_column := table.column("End Time (s)")) is None:
        raise InputError(f"{path}: there is no column 'End Time (s)'.")
    labels, remarks = _labels(table)
    given = (table.text(table.column(name)) for name in ("Begin Path", "Begin File"))
    paths = [whole or name for whole, name in zip(*given, strict=True)]
    rows = pd.DataFrame(
        {
            "file": pd.Series([re.split(r"[\\/]", name)[-1] for name in paths], dtype=str),
            "start_s": table.numbers(table.column("Begin Time (s)"), required=True),
            "end_s": table.numbers(end_column, required=True),
            "low_hz": table.numbers(table.column("Low Freq (Hz)", "Low Frequency (Hz)")),
            "high_hz": table.numbers(table.column("High Freq (Hz)", "High Frequency (Hz)")),
            "label": pd.Series(labels, dtype=str),
            "channel": np.nan_to_num(table.numbers(table.column("Channel")), nan=1),
            "line": table.lines,
            "path": pd.Series(paths, dtype=str),
            "in_sequence": False,
        }
    )
    for row in rows[(rows["end_s"] < rows["start_s"]) | (rows["start_s"] < 0)].itertuples():
        raise InputError(
            f"{path}, line {row.line}: a selection cannot run from {row.start_s} s "
            f"to {row.end_s} s."
        )
    return _one_row_a_selection(_timed_within_files(rows, table), table), remarks


def write_selections(path: Path, calls: pd.DataFrame, *, extra: dict[str, str]) -> None:
    """Write one recording's calls. `extra` maps further columns of `calls` to their headings."""
    headings = {
        "start_s": "Begin Time (s)",
        "end_s": "End Time (s)",
        "low_hz": "Low Freq (Hz)",
        "high_hz": "High Freq (Hz)",
        "label": "Annotation",
        **extra,
    }
    table = calls[list(headings)].rename(columns=headings)
    table.insert(0, "Selection", range(1, len(table) + 1))
    table.insert(1, "View", "Spectrogram 1")
    table.insert(2, "Channel", 1)
    with atomic(path) as temporary:
        table.to_csv(temporary, sep="\t", index=False, float_format="%.3f", lineterminator="\n")


def _labels(table: TextTable) -> tuple[list[str], list[str]]:
    """Return the labels from the fullest candidate column, or the first of equals, and remarks."""
    candidates = table.find(*_LABEL_COLUMNS)
    filled = [column for column in candidates if any(table.text(column))]
    filled.sort(key=lambda column: table.text(column).count(""))
    remarks = []
    if table.rows and not candidates:
        remarks.append(
            f"{table.path}: the selections have no labels, as there is no column named "
            f"{', '.join(_LABEL_COLUMNS[:-1])} or {_LABEL_COLUMNS[-1]}."
        )
    if len(filled) > 1:
        first, *others = (repr(table.header[column]) for column in filled)
        remarks.append(f"{table.path}: labels are taken from {first}, not {' or '.join(others)}.")
    return table.text(filled[0] if filled else None), remarks


def _timed_within_files(rows: pd.DataFrame, table: TextTable) -> pd.DataFrame:
    """Undo Raven's way of timing a sequence of files from the start of the first."""
    n_files = rows["path"].nunique()
    for line in rows.loc[(rows["file"] == "") & (n_files > 1), "line"]:
        raise InputError(f"{table.path}, line {line}: names no file, where other rows do.")
    offset_column = table.column("File Offset (s)")
    if offset_column is None:
        if n_files > 1:
            raise InputError(
                f"{table.path}: covers several files but has no column 'File Offset (s)'. "
                "Add that measurement in Raven and save the table again."
            )
        return rows
    offsets = pd.Series(table.numbers(offset_column, required=True))
    shift = rows["start_s"] - offsets
    shift = shift.where(shift.abs() > 0.001, 0)  # the offset is rounded more than the times
    if shift.any() and not rows["file"].any():
        raise InputError(
            f"{table.path}: 'File Offset (s)' shows that it covers several files, but it has no "
            "column 'Begin File'. Add that measurement in Raven and save the table again."
        )
    times = rows[["start_s", "end_s"]].sub(shift, axis=0).round(9)
    return rows.assign(start_s=times["start_s"], end_s=times["end_s"], in_sequence=shift != 0)


def _one_row_a_selection(rows: pd.DataFrame, table: TextTable) -> pd.DataFrame:
    """Raven lists a selection once for each view. Keep the spectrogram's row, which has a band."""
    views = pd.Series(table.text(table.column("View")), dtype=str).str.casefold()
    keyed = rows.assign(selection=table.text(table.column("Selection")), view=views)
    key = ["selection", "channel", "path", "start_s", "end_s"]
    keyed["repeat"] = keyed.groupby([*key, "view"]).cumcount()  # within one view: another call
    preferred = keyed.iloc[np.argsort(~views.str.startswith("spec").to_numpy(bool), kind="stable")]
    kept = preferred.drop_duplicates([*key, "repeat"]).index.sort_values()
    return rows.loc[kept].reset_index(drop=True)
