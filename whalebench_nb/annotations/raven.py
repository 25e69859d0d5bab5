"""Raven selection tables."""

import csv
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._utils.files import atomic
from ..audio.library import call_type_of
from ..audio.problems import Problem
from ..audio.reading import ReadingOptions
from ..errors import InputError
from .rows import (
    LABEL_COLUMNS,
    Selections,
    audio_column,
    choose_labels,
    dates_of,
    file_name,
    make_rows,
    scores_of,
)
from .text import NOT_PLAIN_TEXT, TextTable, mostly, number

_ROUNDING_S = 0.001  # a file offset has fewer decimals than the times
_RATES_AGREE = 0.005
_REMEDY = "Add that measurement in Raven and save the table again."


def is_raven(keys: list[str]) -> bool:
    """Check whether these column keys head a Raven table."""
    return "begintimes" in keys


def read_raven(table: TextTable, reading: ReadingOptions, *, in_library: bool) -> Selections:
    """Read a Raven table. One of the library covers a site-year, and its name is its label."""
    begin = np.array(table.numbers(table.column("Begin Time (s)"), required=True))
    if (column := table.column("End Time (s)")) is not None:
        end = np.array(table.numbers(column, required=True))
    elif (column := table.column("Delta Time (s)")) is not None:
        end = begin + table.numbers(column, required=True)
    else:
        raise InputError(f"{table.path}: there is no column 'End Time (s)'.")

    call_type = call_type_of(table.path.name)
    if call_type and (
        in_library or not table.find(*LABEL_COLUMNS, reading.label_column or "Label")
    ):
        labels, source = [call_type] * len(begin), None
        message = f"{table.path}: has no label column. By its name, its calls are {call_type!r}."
        problems = [Problem(message, failed=False)] if table.rows and not in_library else []
    else:
        column, problems = choose_labels(table, reading.label_column)
        labels, call_type = table.text(column), None
        source = None if column is None else table.header[column]

    given = (table.text(table.column(name)) for name in ("Begin Path", "Begin File"))
    paths = [whole or name for whole, name in zip(*given, strict=True)]
    times = _times(table, reading, paths, begin, end, in_library=in_library)
    if not any(paths):  # a column that Raven does not write, so the times are each file's own
        paths = table.text(audio_column(table))
    rows = make_rows(
        table,
        path=paths,
        **times,
        low_hz=table.numbers(table.column("Low Freq (Hz)", "Low Frequency (Hz)")),
        high_hz=table.numbers(table.column("High Freq (Hz)", "High Frequency (Hz)")),
        label=labels,
        score=scores_of(table),
        channel=table.numbers(table.column("Channel")),
        of_library=call_type is not None,
    )
    return Selections(_drop_repeated_views(rows, table), "Raven", source, problems)


def write_selections(
    path: Path, calls: pd.DataFrame, *, extra: dict[str, str], decimals: int = 3
) -> None:
    """Write calls as a Raven table, in which text stays text if a spreadsheet opens it.

    `extra` has further columns of `calls`, each with its heading.
    """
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
    table.insert(2, "Channel", calls.get("channel", 1))
    for name in table.select_dtypes(exclude="number"):
        guard = "./" if name in ("Begin File", "Begin Path") else "'"  # which Raven must still find
        table[name] = table[name].map({cell: _as_text(cell, guard) for cell in set(table[name])})
    with atomic(path) as temporary:
        options = {"float_format": f"%.{decimals}f", "quoting": csv.QUOTE_NONE, "quotechar": "\0"}
        table.to_csv(temporary, sep="\t", index=False, lineterminator="\n", **options)


def _as_text(cell: str, guard: str) -> str:
    cell = re.sub(r"[\t\r\n]", " ", cell)
    return guard + cell if NOT_PLAIN_TEXT.match(cell) and np.isnan(number(cell)) else cell


def _times(
    table: TextTable,
    reading: ReadingOptions,
    paths: list[str],
    begin: Any,
    end: Any,
    *,
    in_library: bool,
) -> dict[str, Any]:
    """Undo Raven's way of timing a sequence of files from the start of the first."""
    times = {"start_s": begin, "end_s": end}
    several = len(set(paths)) > 1
    if several and "" in paths:
        line = table.lines[paths.index("")]
        raise InputError(f"{table.path}, line {line}: names no file, where other rows do.")
    if in_library and "" in paths:
        raise InputError(f"{table.path}: has no column 'Begin File'. {_REMEDY}")
    offset, sample = table.column("File Offset (s)"), table.column("Beg File Samp (samples)")

    if sample is not None and any(paths) and (in_library or offset is None):
        ends_in, begins_in = (table.text(table.column(f"{edge} File")) for edge in ("End", "Begin"))
        last = table.numbers(table.column("End File Samp (samples)"))
        within = [
            bool(name) and name == other for name, other in zip(ends_in, begins_in, strict=True)
        ]
        first = table.numbers(sample, required=True)
        samples = {"first_sample": first, "last_sample": np.where(within, last, np.nan)}
        return times | samples | {"in_sequence": True}
    if offset is not None:
        shift = begin - table.numbers(offset, required=True)
        shift[~(np.abs(shift) > _ROUNDING_S)] = 0
        if shift.any() and not any(paths):
            raise InputError(
                f"{table.path}: 'File Offset (s)' shows that it covers several files, but it has "
                f"no column 'Begin File'. {_REMEDY}"
            )
        within_file = {name: (value - shift).round(9) for name, value in times.items()}
        return within_file | {"in_sequence": shift != 0}
    if not (several or (in_library and paths) or _dates_lag(table, reading, paths, begin)):
        return times
    if (date := table.column("Begin Date Time")) is None:
        raise InputError(
            f"{table.path}: covers several files but has no column 'File Offset (s)' or "
            f"'Beg File Samp (samples)'. {_REMEDY}"
        )
    start = dates_of(table, date, reading.clock)
    return times | {"start_unix": start, "end_unix": start + (end - begin), "in_sequence": True}


def times_from_samples(rows: pd.DataFrame, audio_rate: float) -> tuple[pd.DataFrame, list[Problem]]:
    """Divide by the audio's rate, unless that is 0 or the tables were made at another."""
    length_s, samples = rows["end_s"] - rows["start_s"], rows["last_sample"] - rows["first_sample"]
    ratios = (samples / length_s).where((samples > 0) & (length_s > 0))
    usable = (ratios / ratios.dropna().quantile(0.5, "nearest")).between(0.8, 1.25)  # no odd row
    n_samples, seconds, rate = samples[usable].sum(), length_s[usable].sum(), audio_rate
    problems = []
    # Each row's count may be a sample off.
    if abs(n_samples - rate * seconds) > max(_RATES_AGREE * rate * seconds, usable.sum()):
        rate = np.rint(n_samples / seconds)
        message = (
            f"{rows['table'].iloc[0]}: this and any like tables count samples at {rate:g} Hz, so "
            f"audio at {audio_rate:g} Hz is a resampled copy. They are read at {rate:g} Hz."
        )
        problems += [Problem(message, failed=False)] if audio_rate else []
    rate = rate or np.nan
    start = rows["first_sample"] / rate
    end = (rows["last_sample"] / rate).fillna(start + length_s)
    # In the first file of a sequence, Raven's own times are right, and finer.
    is_first = ((start - rows["start_s"]).abs() <= max(_ROUNDING_S, 1 / rate)) & ~rows["of_library"]
    times = pd.DataFrame({"start_s": start, "end_s": end}).round(9)
    return times.mask(is_first, rows[["start_s", "end_s"]], axis=0), problems


def _dates_lag(table: TextTable, reading: ReadingOptions, paths: list[str], begin: Any) -> bool:
    """Check whether the dates show that a table's one file came after others in a sequence.

    Raven also gives dates to files whose start it does not know, and those show nothing.
    """
    start = reading.clock.in_name(file_name(paths[0])) if paths else None
    if start is None:
        return False
    dates = dates_of(replace(table, faults={}), table.column("Begin Date Time"), reading.clock)
    offsets = dates - start.timestamp()
    return mostly((offsets >= 0) & (offsets < begin - 1))


def _drop_repeated_views(rows: pd.DataFrame, table: TextTable) -> pd.DataFrame:
    """Raven lists a selection once for each view. Keep the spectrogram's row, which has a band."""
    if len(set(cells := table.text(table.column("View")))) < 2:
        return rows
    views = pd.Series(cells, dtype=str).str.casefold()
    keyed = rows.assign(selection=table.text(table.column("Selection")), view=views)
    key = ["selection", "channel", "path", "start_s", "end_s"]
    keyed["repeat"] = keyed.groupby([*key, "view"], dropna=False).cumcount()  # another call
    preferred = keyed.iloc[np.argsort(~views.str.startswith("spec").to_numpy(bool), kind="stable")]
    kept = preferred.drop_duplicates([*key, "repeat"]).index.sort_values()
    return rows.loc[kept].reset_index(drop=True)
