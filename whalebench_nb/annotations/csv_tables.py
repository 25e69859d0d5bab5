"""CSV tables with a row for each call, in any of the layouts of `tool_layouts.py`."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..audio.library import BIODCASE_LABELS, SUBMISSION_LABELS
from ..audio.problems import Problem
from ..audio.reading import RATES, ReadingOptions
from ..audio.timestamps import Clock
from ..errors import InputError
from ..windows import WINDOW_S, Array
from .rows import (
    LABEL_COLUMNS,
    SCORE_COLUMNS,
    Selections,
    audio_column,
    choose_labels,
    dates_of,
    file_name,
    is_background,
    make_rows,
    scores_of,
)
from .text import BLANKS, TextTable, column_key, mostly, number
from .tool_layouts import BIODCASE, PLAIN, ToolLayout

_OTHER_LABELS = ("Labels", "Annotations", "Call", "Tag", "Category")
_MONTHS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_DATE = rf"(\d\d?)[-/. ](\d\d?|{_MONTHS})[-/. ](\d{{4}}|\d\d) "
_LIKE_A_DATE = re.compile(rf"\d{{1,4}}[-/]\d\d?[-/]\d|{_DATE}")
_YEAR_LAST = re.compile(rf"{_DATE}(\d\d?)(:[\d:.,]+) ?([AP]M)?(.*)")
_DAMAGED_NAME = re.compile(r"\d[.,]\d+E\+\d+|(?=.{15,16}$)\d+[.,]\d+|\d{1,2}", re.IGNORECASE)
_UNIX_TIMES = (3e8, 4e9)  # 1979 to 2096. No file is that many seconds long.
_NEAR_ITS_FILE_S = 25 * 86_400  # swapping day and month moves a date further than this
_WRAP = 2**32  # PAMGuard keeps only 32 bits of a sample's number


def read_csv_table(table: TextTable, reading: ReadingOptions, layout: ToolLayout) -> Selections:
    """Read calls that are timed in seconds from their file's start, or by date and time."""
    labels, source, problems = _labels(table, layout, reading.label_column)
    paths = _paths(table, layout)
    if damaged := next((name for name in paths if _DAMAGED_NAME.fullmatch(file_name(name))), None):
        doubt = "is a number, which a spreadsheet may have rounded or stripped of its zeros"
        problems.append(Problem(f"{table.path}: the file name {damaged!r} {doubt}.", failed=False))
    for line, row in zip(table.lines, table.rows, strict=True):
        if row[0].rstrip(":").casefold() in ("total", "totals", "sum"):
            raise InputError(f"{table.path}, line {line}: a row of totals is no call. Delete it.")

    start, end = table.column(*layout.start), table.column(*layout.end)
    times = {} if start is None else _times(table, layout, reading.clock, paths, start, end)
    cells = zip(paths, labels, table.text(start), table.text(end), strict=True)
    no_call = [
        bool(path)
        and all(time.casefold() in BLANKS for time in at)
        and (start is None or not label or is_background(label))
        for path, label, *at in cells
    ]
    for line in np.compress(no_call, table.lines):
        table.faults.pop(line, None)
    if source is None and layout is PLAIN:
        _refuse_scores_by_class(table, *times.values())
    rows = make_rows(
        table,
        path=paths,
        dataset=table.text(table.column(*layout.dataset)),
        **times,
        low_hz=table.numbers(table.column(*layout.low)),
        high_hz=table.numbers(table.column(*layout.high)),
        label=labels,
        score=scores_of(table),
        channel=_channels(table, layout),
        no_call=no_call,
        of_library=layout is BIODCASE,
    )
    return Selections(rows, layout.name, source, problems)


def _paths(table: TextTable, layout: ToolLayout) -> list[str]:
    named = table.column(*layout.file)
    paths = table.text(audio_column(table) if named is None else named)
    if any(paths) and "" in paths:
        line = table.lines[paths.index("")]
        raise InputError(f"{table.path}, line {line}: names no file, where other rows do.")
    cells = zip(table.text(table.column(*layout.folder)), paths, strict=True)
    return [f"{folder}/{path}" if folder and path else path for folder, path in cells]


def _labels(
    table: TextTable, layout: ToolLayout, wanted: str | None
) -> tuple[list[str], str | None, list[Problem]]:
    """Return the labels, the heading of their column, and any doubt about that choice."""
    if wanted is None and layout.label is not None:
        columns = [column for column in table.find(*layout.label) if any(table.text(column))]
        cells = zip(table.text(None), *map(table.text, columns), strict=True)
        labels = [next(filter(None, row), "") for row in cells]
        problems = [Problem(f"{table.path}: {layout.doubt}.", failed=False)] if layout.doubt else []
    else:
        if wanted is None and not table.find(*LABEL_COLUMNS):
            wanted = next((name for name in _OTHER_LABELS if table.find(name)), None)
        column, problems = choose_labels(table, wanted)
        labels, columns = table.text(column), [] if column is None else [column]
    is_submission = all(table.find(name) for name in BIODCASE.marks)
    codes = BIODCASE_LABELS | (SUBMISSION_LABELS if is_submission else {})
    source = table.header[columns[0]] if columns else None
    return [codes.get(label.casefold(), label) for label in labels], source, problems


def _channels(table: TextTable, layout: ToolLayout) -> NDArray[np.float64]:
    """Return channels that count from 1. A row on several channels has none."""
    numbers = np.array(table.numbers(table.column(*layout.channel)))
    if layout.channel_numbers == "bitmap":
        mantissa, exponent = np.frexp(numbers)
        return np.where(mantissa == 0.5, exponent, np.nan)
    return np.asarray(numbers + (layout.channel_numbers == "from 0"))


def _times(
    table: TextTable,
    layout: ToolLayout,
    clock: Clock,
    paths: list[str],
    start: int,
    end: int | None,
) -> dict[str, Any]:
    cells = list(filter(None, table.text(start)))
    is_unix = mostly(_UNIX_TIMES[0] < number(cell) < _UNIX_TIMES[1] for cell in cells)
    is_dated = not is_unix and (
        layout.by_clock
        or any(word in column_key(table.header[start]) for word in ("date", "utc"))
        or mostly(map(_LIKE_A_DATE.match, cells))
    )
    dated = _with_year_first(table, layout, clock, paths, start, end) if is_dated else table

    def read(column: int) -> Any:
        if is_dated:
            return dates_of(dated, column, clock)
        return np.array(table.numbers(column, required=True))

    first = read(start)
    is_readable = ~np.isin(table.lines, list(table.faults))
    if (fraction := table.column(*layout.fraction)) is not None:
        parts = np.nan_to_num(table.numbers(fraction)) / layout.fractions_a_second
        first += np.where(first % 1, 0, parts)
        end = None if table.find(*layout.length) else end  # which has only whole seconds too
    last = first + _lengths_s(table, layout) if end is None else read(end)
    if layout.may_lack_end and end is not None:
        is_open = np.isin(np.char.lower(np.array(table.text(end), str)), BLANKS) & is_readable
        lengths_s = (last - first)[last - first <= layout.longest_call_s]
        last[is_open] = first[is_open] + (np.median(lengths_s) if len(lengths_s) else WINDOW_S)
        for line in np.compress(is_open, table.lines):
            del table.faults[line]
    if is_dated or is_unix:
        return {"start_unix": first, "end_unix": last}
    return {"start_s": first, "end_s": last.round(9)}


def _lengths_s(table: TextTable, layout: ToolLayout) -> NDArray[np.float64]:
    lengths = np.array(table.numbers(table.column(*layout.length), required=True))
    if layout.samples_and_seconds is None or not len(lengths):
        return lengths
    # The tool may have resampled the audio, so its rate need not be that of the files.
    instants = np.array([table.numbers(table.column(name)) for name in layout.samples_and_seconds])
    samples, seconds = instants[:, np.isfinite(instants[0]) & (instants[1] > 0)]
    if not len(samples) or not (rate := _rate_of(samples, seconds)):
        raise InputError(
            f"{table.path}: its durations are in samples, and it does not show their rate. "
            "Save it without thousands separators, or with the columns 'start_utc' and 'end_utc'."
        )
    return np.asarray(lengths / rate)


def _rate_of(samples: Array, seconds: Array) -> float | None:
    """Return the rate at which these seconds give these wrapped sample numbers, if there is one.

    >>> seconds = np.array([50_000.5, 200_000.25])
    >>> _rate_of((48_000 * seconds).astype(np.int64).astype(np.int32).astype(float), seconds)
    48000.0
    """
    chosen = np.argsort(seconds)[np.linspace(0, len(seconds) - 1, min(len(seconds), 9), dtype=int)]
    samples, seconds = samples[chosen] % _WRAP, seconds[chosen].clip(max=_UNIX_TIMES[0])
    possible = [
        np.arange(sample, RATES[1] * second, _WRAP) / second
        for sample, second in zip(samples, seconds, strict=True)
    ]
    rates = np.unique(np.rint(2 * np.concatenate([[0], *possible])) / 2)
    errors = np.abs((np.outer(rates, seconds) - samples + _WRAP / 2) % _WRAP - _WRAP / 2)
    best = np.median(errors, axis=1).argmin()
    is_within_a_second = np.median(errors[best]) <= rates[best]
    return float(rates[best]) if rates[best] >= RATES[0] and is_within_a_second else None


def _with_year_first(
    table: TextTable, layout: ToolLayout, clock: Clock, paths: list[str], *columns: int | None
) -> TextTable:
    """Rewrite dates such as 03/04/2021, if it is certain which number is the day.

    The tool settles it, or else the names of the rows' files, or else a day past the 12th.
    """
    if not any(map(_YEAR_LAST.fullmatch, table.text(columns[0]))):
        return table

    def rewritten(cell: str, month: int, day: int) -> str:
        if not (date := _YEAR_LAST.fullmatch(cell)):
            return cell
        hour = int(date[4]) % 12 + 12 * (date[6] == "PM") if date[6] else int(date[4])
        named = date[2].isalpha() and f"{_MONTHS.split('|').index(date[2]) + 1}-{date[1]}"
        month_and_day = named or f"{date[month]}-{date[day]}"
        return f"{('20' + date[3])[-4:]}-{month_and_day} {hour}{date[5]}{date[7]}"

    def in_order(*order: int) -> TextTable:
        rows = [
            [rewritten(cell, *order) if at in columns else cell for at, cell in enumerate(row)]
            for row in table.rows
        ]
        return replace(table, rows=rows)

    readings = in_order(1, 2), in_order(2, 1)
    if layout.month_first:
        return readings[0]
    in_name = {path: clock.in_name(file_name(path)) for path in set(paths)}
    file_starts = np.array([(time := in_name[path]) and time.timestamp() for path in paths], float)
    starts = np.array([dates_of(replace(each, faults={}), columns[0], clock) for each in readings])
    is_near, n_valid = np.abs(starts - file_starts) < _NEAR_ITS_FILE_S, np.isfinite(starts).sum(1)
    if mostly(is_near[best := is_near.sum(axis=1).argmax()]):
        return readings[best]
    # Only one order may fit every date, or else the two give the same times.
    n_dates = np.isfinite(starts).any(axis=0).sum()
    are_same = np.array_equal(starts[0], starts[1], equal_nan=True)
    is_certain = are_same or (n_valid == n_dates).sum() == 1
    return readings[n_valid.argmax()] if is_certain else table


def _refuse_scores_by_class(table: TextTable, start: Any = (), end: Any = ()) -> None:
    """Refuse a table that has a row for every window of the audio, and a column for each class."""
    if len(start) < 3:
        return
    lengths = pd.Series(end - start).round(3)
    if (lengths == lengths.median()).mean() < 0.8 or (start[1:] <= end[:-1] + 1e-3).mean() < 0.6:
        return
    names = (*PLAIN.start, *PLAIN.end, *PLAIN.length, *PLAIN.low, *PLAIN.high, *PLAIN.channel)
    known = table.find(*names, *SCORE_COLUMNS, "", "Unnamed: 0", "id", "index")
    for column, heading in enumerate(table.header):
        if column not in known and mostly(np.isfinite([*map(number, table.text(column))])):
            raise InputError(
                f"{table.path}: has a row for every window, and the column {heading!r} holds its "
                "score. Keep only the rows above your threshold, and give them the columns "
                "'label' and 'score'."
            )
