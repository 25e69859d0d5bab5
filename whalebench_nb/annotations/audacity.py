"""Audacity label tracks: `start end label` with no header, and a band on a line of its own."""

import math
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from .._utils.files import atomic
from ..errors import InputError
from .rows import Selections, make_rows
from .text import HEADER_WITHIN, SEPARATORS, TextTable, mostly, number, split

_HEADER = [
    f"the {name}" for name in ("start", "end", "label", "low frequency", "high frequency", "score")
]
_BAND = "\\"


def read_audacity(path: Path, lines: list[str]) -> Selections | None:
    """Read an Audacity label track, or return None if the lines are none."""
    if (separator := _separator(lines) if any(map(str.strip, lines)) else "\t") is None:
        return None
    table = TextTable(path, _HEADER, [], [])
    has_scores = separator != " " and _has_scores(lines, separator)
    for line, cells in _filled(lines, separator):
        if cells[0] == _BAND:
            if not table.rows or any(table.rows[-1][3:5]):
                raise InputError(f"{path}, line {line}: a frequency band under no label.")
            table.rows[-1][3:5] = cells[1:3]
        elif table.rows or any(map(_is_number, cells[:2])):  # else a title
            score = cells.pop(3) if has_scores else ""
            words = list(filter(None, cells[2:]))
            if separator == "," and len(words) > 1 and _is_number(words[0]):
                raise InputError(
                    f"{path}, line {line}: its commas could be decimal marks or separators. "
                    "Save it with tabs."
                )
            label = " ".join(words) if separator in " \t" else f"{separator} ".join(words)
            table.rows.append([*cells[:2], label, "", "", score])
            table.lines.append(line)
    start, end = (table.numbers(column, required=True) for column in (0, 1))
    # A bound of -1 is not set.
    low, high = ([hz if hz >= 0 else math.nan for hz in table.numbers(column)] for column in (3, 4))
    scores = [number(cell) for cell in table.text(5)]
    columns = {"low_hz": low, "high_hz": high, "label": table.text(2), "score": scores}
    return Selections(make_rows(table, start_s=start, end_s=end, **columns), "Audacity")


def _has_scores(lines: list[str], separator: str) -> bool:
    """Check whether the labels are followed by a score from 0 to 1, as BirdNET writes it."""
    rows = [cells for _, cells in _filled(lines, separator) if any(map(_is_number, cells[:2]))]
    labels = [cells for cells in rows if cells[0] != _BAND]
    return any(cells[3] not in ("0", "1") for cells in labels) and mostly(
        not _is_number(cells[2]) and 0 <= number(cells[3]) <= 1 and not any(cells[4:])
        for cells in labels
    )


def write_audacity(path: Path, calls: pd.DataFrame) -> None:
    """Write one recording's calls as an Audacity label track."""
    lines = (
        f"{call.start_s:.6f}\t{call.end_s:.6f}\t{' '.join(call.label.split())}\n"
        f"{_BAND}\t{call.low_hz:.6f}\t{call.high_hz:.6f}\n"
        for call in calls.itertuples()
    )
    with atomic(path) as temporary:
        temporary.write_bytes("".join(lines).encode())


def _is_number(cell: str) -> bool:
    return not math.isnan(number(cell))


def _filled(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    for line, text in enumerate(lines, start=1):
        if any(cells := text.split() if separator == " " else split(text, separator)):
            yield line, [*cells, "", "", ""]


def _separator(lines: list[str]) -> str | None:
    """Return the separator of the first line that starts with two numbers, if it has no header."""
    for place, text in enumerate(lines[:HEADER_WITHIN]):
        for separator in (*SEPARATORS, " "):
            for _, cells in _filled([text], separator):
                if all(map(_is_number, cells[:2])):
                    above = [cells for _, cells in _filled(lines[:place], separator)]
                    is_headed = separator != " " and above and _are_headings(above[-1], cells)
                    return None if is_headed else separator
    return None


def _are_headings(above: list[str], cells: list[str]) -> bool:
    """Unknown columns may be anything, such as a start and a length, or milliseconds."""
    words = [cell for cell in above if cell and not _is_number(cell)]
    return all(above[:2]) and len(words) == sum(map(bool, above)) >= sum(map(bool, cells))
