"""Reads a table of calls in the format that its content shows, or a table of windows."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ..audio.problems import unreadable_name
from ..audio.reading import ReadingOptions
from ..errors import InputError, warn
from ..labels import NOISE, NOT_CLASSES
from .audacity import read_audacity
from .csv_tables import read_csv_table
from .raven import is_raven, read_raven
from .rows import LABEL_COLUMNS, Selections
from .text import NoHeaderError, TextTable, column_key, find_table, read_lines
from .tool_layouts import FILE, PLAIN, TOOLS, layout_of, mark_non_calls

JUDGED_SAMPLE = "a judged sample"
_TIMED = re.compile("start|begin|onset|end|stop|from|time|duration|length|^t(o|min|max)$|until")
_NAME_ENDING = re.compile(
    r"(\.Table\.\d+)?([._ -](selections|labels?|annotations?|detections))?\.(txt|tsv|csv)$",
    re.IGNORECASE,
)


def read_selections(
    path: Path, reading: ReadingOptions, *, in_library: bool = False, of_spans: bool = False
) -> Selections:
    """Read a Raven table, an Audacity label track, a plain CSV, or a table of a known tool.

    `in_library` says that it is of the library's original release, and `of_spans` that it lists
    reviewed spans, for which names of files are enough. Other text raises a `NoHeaderError`.
    """
    if message := unreadable_name(path):
        raise InputError(message)
    lines = read_lines(path)
    if table := find_table(path, lines, is_raven):
        selections = read_raven(table, reading, in_library=in_library)
        if table.find("Verdict") and table.find("Detected As"):  # from `export --sample`
            selections = replace(selections, kind=JUDGED_SAMPLE)
        return selections if in_library or of_spans else mark_non_calls(selections, table, PLAIN)
    must_be_raven = in_library or is_named_by_raven(path)
    if not any(map(str.strip, lines)) and (
        must_be_raven or of_spans or path.suffix.lower() != ".txt"
    ):
        size = f"{path.stat().st_size} bytes"
        raise NoHeaderError(f"{path}: the file is empty ({size}). A table has a header.")
    if not in_library:
        table = find_table(path, lines, layout_of)
        if table or (of_spans and (table := find_table(path, lines, _lists_files))):
            layout = layout_of([column_key(heading) for heading in table.header]) or PLAIN
            if of_spans:
                _check_all_reviewed(table)
                return read_csv_table(table, reading, layout)
            return mark_non_calls(read_csv_table(table, reading, layout), table, layout)
        if table := find_table(path, lines, _looks_like_calls):
            raise InputError(
                f"{path}: its times are in no known columns. Name them 'start_s' and 'end_s', in "
                f"seconds, or 'start_utc' and 'end_utc'. It has {', '.join(table.header)}."
            )
    # A Raven table that has lost its header begins with numbers too.
    if not must_be_raven and (labels := read_audacity(path, lines)):
        return labels
    raise NoHeaderError(
        f"{path}: not a table of annotations. It has neither Raven's column 'Begin Time (s)', nor "
        "columns such as 'start_s' and 'end_s', nor the lines of an Audacity label track, nor the "
        f"columns of {', '.join(layout.name for layout in TOOLS)}."
    )


def _lists_files(keys: list[str]) -> bool:
    return not set(FILE).isdisjoint(keys) and not any(map(_TIMED.search, keys))


def _looks_like_calls(keys: list[str]) -> bool:
    labelled = not set(map(column_key, LABEL_COLUMNS)).isdisjoint(keys)
    return labelled and any(re.search("start|begin|onset", key) for key in keys)


def _check_all_reviewed(table: TextTable) -> None:
    for column in table.find("reviewed", "checked", "done", "annotated", "status"):
        heading = table.header[column]
        for line, cell in zip(table.lines, table.text(column), strict=True):
            if cell.casefold() in ("", "no", "n", "false", "0", "todo"):
                raise InputError(
                    f"{table.path}, line {line}: {heading} is {cell!r}, but every row counts as "
                    "reviewed. Delete the rows that are not."
                )


def is_named_by_raven(table: Path) -> bool:
    """Check whether a file has the kind of name that Raven gives its tables."""
    return bool(re.search(r"\.selections\.|\.table\.\d", table.name.lower()))


def recording_name(table: Path) -> str:
    """Return the name of the recording that a table is named after.

    >>> recording_name(Path("7817.230831000000.Table.1.selections.txt"))
    '7817.230831000000'
    """
    return _NAME_ENDING.sub("", table.name)


def read_window_table(path: Path, *, classes: Sequence[str] = ()) -> pd.DataFrame:
    """Read a table with a row for each window, and a 0/1 column for each class and for Noise.

    Row numbers, `file`, `start_s` and `partial` are ignored. Headings are spelled as `classes` are.
    """
    table = find_table(path, read_lines(path), lambda keys: column_key(NOISE) in keys)
    if table is None:
        raise InputError(f"{path}: not a table of windows, as it has no column {NOISE!r}.")
    skipped = {"", "unnamed0", *map(column_key, NOT_CLASSES)}
    spelling = {name.casefold(): name for name in (*classes, NOISE)}
    columns = {}
    for column, heading in enumerate(table.header):
        heading = heading.lstrip("# ")  # numpy writes the header as a comment
        if column_key(heading) in skipped:
            continue
        name = heading if heading in classes else spelling.get(heading.casefold(), heading)
        if name in columns:
            raise InputError(f"{path}: two columns are named {name!r}.")
        cells = table.text(column)
        flags = [_flag(cell) for cell in cells]
        is_text = any(cells) and not any(character.isdigit() for character in "".join(cells))
        if is_text and set(flags) == {None} and name not in spelling.values():
            warn(f"{path}: the column {heading!r} holds text, and is passed over.")
            continue
        if None in flags:
            row = flags.index(None)
            raise InputError(
                f"{path}, line {table.lines[row]}: {heading} is {cells[row]!r}, not 0 or 1."
            )
        columns[name] = flags
    return pd.DataFrame(columns, dtype="int8")


def _flag(cell: str) -> int | None:
    if cell.casefold() in ("false", "true"):
        return int(cell.casefold() == "true")
    return int(cell[0]) if re.fullmatch(r"[01]([.,]0*)?([eE][+-]?0+)?", cell) else None
