"""Delimited text as Raven, scripts and spreadsheets save it.

Every cell is read as text, since a general CSV reader turns the label `NA` into a missing value
and lets a lone quotation mark swallow the rows after it.
"""

import codecs
import csv
import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError

_HEADER_WITHIN = 20  # lines
_SEPARATORS = "\t;,|"
_PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,' \u2019])\d{3}(\1\d{3})*((?!\1)[.,]\d*)?")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class NoHeaderError(InputError):
    """The file is not the kind of table that was looked for, or no table at all."""


def column_key(name: str) -> str:
    """Reduce a heading to what matters in it.

    >>> column_key(" Begin  Time (s)")
    'begintimes'
    """
    return re.sub(r"[\W_]", "", name).casefold()


@dataclass(frozen=True)
class TextTable:
    """Rows of text cells under a header, each with its line number in the file."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]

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
        return ["" if column is None else row[column] for row in self.rows]

    def numbers(self, column: int | None, *, required: bool = False) -> list[float]:
        """Return a column's numbers, with NaN for blanks unless every cell is `required`."""
        if column is None:
            return [math.nan] * len(self.rows)
        cells = [cell.replace("\u2212", "-") for cell in self.text(column)]
        marks = {_decimal_mark(cell) for cell in cells if not _EITHER.fullmatch(cell)}
        values = []
        for line, cell in zip(self.lines, cells, strict=True):
            where = f"{self.path}, line {line}: {self.header[column]} is {cell!r}"
            if _EITHER.fullmatch(cell) and marks - {"", _decimal_mark(cell)}:
                raise InputError(
                    f"{where}, where other rows use another decimal mark, so it could be either "
                    "of two numbers. Save the table without thousands separators."
                )
            value = _number(cell)
            is_blank = cell.casefold() in ("", "na", "n/a", "nan", "null", "-")
            if not math.isfinite(value) and (required or not is_blank):
                raise InputError(f"{where}, which is not a number.")
            values.append(value)
        return values


def read_text_table(path: Path, *, is_header: Callable[[list[str]], bool], kind: str) -> TextTable:
    """Read the table under the first line whose column keys satisfy `is_header`.

    `kind` describes the table, for the message when there is no such line.
    """
    lines = re.split(r"\r*\n|\r", read_text(path))
    for number, line in enumerate(lines[:_HEADER_WITHIN], start=1):
        for separator in _SEPARATORS:
            header = _split(line, separator)
            if is_header([column_key(heading) for heading in header]):
                return _read_rows(path, header, lines, number, separator)
    raise NoHeaderError(f"{path}: not {kind}.")


def _read_rows(
    path: Path, header: list[str], lines: list[str], number: int, separator: str
) -> TextTable:
    table = TextTable(path, header, [], [])
    while number < len(lines):
        count = _lines_in_row(lines, number, separator)
        row = _split("\n".join(lines[number : number + count]), separator)
        if any(row[len(header) :]):
            raise InputError(
                f"{path}, line {number + 1}: {len(row)} cells under {len(header)} headings."
            )
        row = (row + [""] * len(header))[: len(header)]
        if any(row) and row != header:  # the header recurs in tables pasted together
            table.rows.append(row)
            table.lines.append(number + 1)
        number += count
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
    encloses_rows = any(cell.count(separator) >= lines[first].count(separator) for cell in cells)
    return 1 if encloses_rows else reader.line_num


def _split(line: str, separator: str) -> list[str]:
    cells = line.split(separator)
    if '"' in line:
        try:
            cells = next(
                csv.reader([line], delimiter=separator, strict=True, skipinitialspace=True)
            )
        except csv.Error:
            cells = [re.sub(r'^"(.*)"$', r"\1", cell.strip()) for cell in cells]
    return [" ".join(cell.split()) for cell in cells]


def read_text(path: Path) -> str:
    """Return a file's text, whichever of the usual encodings it is in."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if not raw:
        raise NoHeaderError(f"{path}: the file is empty (0 bytes). A table has at least a header.")
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path}: a spreadsheet workbook. Save it as CSV or tab-separated text.")
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif 0 in raw[:2]:
        encodings = ["utf-16-be" if raw[0] == 0 else "utf-16-le"]
    else:
        encodings = ["utf-8", "cp1252"]
    for encoding in encodings:
        try:
            text = raw.decode(encoding).rstrip("\x1a\0")
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return unicodedata.normalize("NFC", re.sub("[\ufeff\u200b]", "", text))
    raise NoHeaderError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252.")


def _decimal_mark(cell: str) -> str:
    marks = re.findall("[.,]", cell)
    return marks[-1] if marks and marks.count(marks[-1]) == 1 else ""


def _number(cell: str) -> float:
    if _PLAIN.fullmatch(cell):
        return float(cell.replace(",", "."))
    if grouped := _GROUPED.fullmatch(cell):
        return float(cell.replace(grouped[1], "").replace(",", "."))
    return math.nan
