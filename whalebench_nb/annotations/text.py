"""Delimited text as Raven, scripts and spreadsheets save it.

Every cell is read as text, since a general CSV reader turns the label `NA` into a missing value
and lets a lone quotation mark swallow the rows after it.
"""

import csv
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from bs4 import UnicodeDammit

from ..audio.problems import TABLES_TO_CONVERT
from ..errors import InputError

MOST_BYTES = 500_000_000
HEADER_WITHIN = 40  # lines; LFDCS writes over 20 before its header
SEPARATORS = "\t;,|"
BLANKS = ("", "na", "n/a", "nan", "null", "-")  # the ways to write no number
# The start of text that a spreadsheet would run or unquote. An apostrophe before it prevents that.
NOT_PLAIN_TEXT = re.compile(r"'*\s*[=+@\"-]")
_SIGNATURES = {b"PK\x03\x04": ".xlsx", b"\xd0\xcf\x11\xe0": ".xls", b"SQLite format": ".sqlite"}
_PLAIN = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,' \u2019])\d{3}(\1\d{3})*((?!\1)[.,]\d*)?")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class NoHeaderError(InputError):
    """The file is not the kind of table that was looked for, or no table at all."""


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """Reduce a heading to what matters in it.

    >>> column_key(" Begin  Time (s)")
    'begintimes'
    """
    return re.sub(r"[\W_]", "", name).casefold()


def mostly(flags: Iterable[object]) -> bool:
    """Check whether half of the cells agree, so that no odd one decides what a column means."""
    values = list(map(bool, flags))
    return any(values) and 2 * sum(values) >= len(values)


@dataclass(frozen=True)
class TextTable:
    """Rows of text cells under a header, each with its line number in the file.

    `faults` gathers, by line, the first thing found wrong as the cells are interpreted.
    """

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    faults: dict[int, str] = field(default_factory=dict)
    separator: str = "\t"

    def find(self, *names: str) -> list[int]:
        """Return the columns that have one of `names`, in the order of `names`."""
        keys = [column_key(heading) for heading in self.header]
        return [i for name in names for i, key in enumerate(keys) if key == column_key(name)]

    def column(self, *names: str) -> int | None:
        """Return the first column that has one of `names`. Its namesakes must agree with it."""
        for name in names:
            if found := self.find(name):
                if any(self.text(other) != self.text(found[0]) for other in found[1:]):
                    raise InputError(f"{self.path}: two different columns are named {name!r}.")
                return found[0]
        return None

    def text(self, column: int | None) -> list[str]:
        """Return a column's cells, all blank if there is no such column."""
        return ["" if column is None or column >= len(row) else row[column] for row in self.rows]

    def numbers(self, column: int | None, *, required: bool = False) -> list[float]:
        """Return a column's numbers. A blank is NaN, and a fault if every cell is `required`."""
        if column is None:
            return [math.nan] * len(self.rows)
        cells = [cell.replace("\u2212", "-") for cell in self.text(column)]
        marks = {_decimal_mark(cell) for cell in cells if not _EITHER.fullmatch(cell)}
        if self.separator == "," and "," not in marks and not all(map(_EITHER.fullmatch, cells)):
            marks.add(".")  # where commas part the cells, "1,234" among whole numbers is in doubt
        values = []
        for line, cell in zip(self.lines, cells, strict=True):
            value = number(cell)
            if _EITHER.fullmatch(cell) and marks - {"", _decimal_mark(cell)}:
                reason = "could be either of two numbers, going by the other rows"
                self.fault(line, column, cell, f"{reason}. Save it without thousands separators")
            elif not math.isfinite(value) and (required or cell.casefold() not in BLANKS):
                self.fault(line, column, cell, "is not a number")
            values.append(value if math.isfinite(value) else math.nan)
        return values

    def fault(self, line: int, column: int, cell: str, reason: str) -> None:
        """Note what is wrong with a cell."""
        self.faults.setdefault(line, f"{self.header[column]} is {cell[:60]!r}, which {reason}")


def read_lines(path: Path) -> list[str]:
    """Return a file's lines, whichever of the usual encodings and line ends it has."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: not a file.")
        if (size := path.stat().st_size) > MOST_BYTES:
            raise InputError(f"{path}: has {size:,} bytes, over the limit of {MOST_BYTES:,}.")
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    for signature, suffix in _SIGNATURES.items():
        if raw.startswith(signature):
            raise InputError(f"{path}: {TABLES_TO_CONVERT[suffix]}")
    # Unicode comes first, because a statistical guess misreads a short label among many digits.
    text = UnicodeDammit(raw, user_encodings=[json.detect_encoding(raw), "cp1252"]).unicode_markup
    text = unicodedata.normalize("NFC", re.sub("[\0\x1a\ufeff\u200b]", "", text or ""))
    return re.split(r"\r\r\n|\r\n|\r|\n", text)


def find_table(
    path: Path, lines: list[str], is_header: Callable[[list[str]], object]
) -> TextTable | None:
    """Read the table under the first line whose column keys `is_header` accepts, if one does."""
    for place, line in enumerate(lines[:HEADER_WITHIN], start=1):
        headers = {separator: split(line, separator) for separator in SEPARATORS}
        # A heading or two may hold another separator, but the true one parts the most.
        for separator, header in sorted(headers.items(), key=lambda pair: -len(pair[1])):
            if is_header([column_key(heading) for heading in header]):
                return _read_rows(path, header, lines, place, separator)
    return None


def keys_at_top(path: Path) -> list[str]:
    """Return the column keys of all that could be a file's headings, or none if it is no text."""
    with suppress(InputError):
        top = "\t".join(read_lines(path)[:HEADER_WITHIN])
        return [column_key(cell) for cell in re.split(f"[{SEPARATORS}]", top)]
    return []


def _read_rows(
    path: Path, header: list[str], lines: list[str], place: int, separator: str
) -> TextTable:
    table = TextTable(path, header, [], [], separator=separator)
    headings = list(filter(None, header))
    while place < len(lines):
        count = _lines_in_row(lines, place, separator)
        row = split("\n".join(lines[place : place + count]), separator)
        if any(row[len(header) :]):
            raise InputError(
                f"{path}, line {place + 1}: {len(row)} cells under {len(header)} headings."
            )
        if list(filter(None, row)) not in ([], headings):  # which recur in tables pasted together
            table.rows.append(row)
            table.lines.append(place + 1)
        place += count
    return table


def _lines_in_row(lines: list[str], first: int, separator: str) -> int:
    """Count a row's lines: a spreadsheet quotes a cell that holds a line break."""
    if lines[first].count('"') % 2 == 0:
        return 1
    reader = csv.reader(lines[first : first + 50], delimiter=separator, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        return 1
    # Two stray quotation marks in notes would enclose whole rows, with their separators.
    in_a_row = max(1, lines[first].count(separator))
    encloses_rows = any(cell.count(separator) >= in_a_row for cell in cells)
    return 1 if encloses_rows else reader.line_num


def split(line: str, separator: str) -> list[str]:
    """Return a line's cells, without stray spaces and what only marks them as text."""
    cells = line.split(separator)
    if '"' in line:
        try:
            cells = next(
                csv.reader([line], delimiter=separator, strict=True, skipinitialspace=True)
            )
        except csv.Error:
            cells = [re.sub(r'^"(.*)"$', r"\1", cell.strip()) for cell in cells]
    if "'" in line:
        cells = [cell.removeprefix("'") if NOT_PLAIN_TEXT.match(cell) else cell for cell in cells]
    return [" ".join(cell.split()) for cell in cells]


def _decimal_mark(cell: str) -> str:
    marks = re.findall("[.,]", cell)
    return marks[-1] if marks and marks.count(marks[-1]) == 1 else ""


def number(cell: str) -> float:
    """Return a cell's number, with a decimal point or comma; NaN if it holds none."""
    if _PLAIN.fullmatch(cell):
        return float(cell.replace(",", "."))
    if grouped := _GROUPED.fullmatch(cell):
        return float(cell.replace(grouped[1], "").replace(",", "."))
    return math.nan
