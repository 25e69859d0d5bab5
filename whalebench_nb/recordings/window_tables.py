"""Text tables with a row a window and a 0/1 column a class."""

from pathlib import Path

import pandas as pd

from ..errors import InputError
from ..labels import NOISE, NOT_CLASSES
from .text_table import column_key, read_text_table

_FLAGS = {"true": 1, "false": 0} | {
    f"{flag}{decimals}": flag for flag in (0, 1) for decimals in ("", ".0", ",0", ".00", ",00")
}


def read_window_table(path: Path) -> pd.DataFrame:
    """Read the class columns. Row numbers, `file`, `start_s` and `partial` are passed over."""
    table = read_text_table(
        path,
        is_header=lambda keys: column_key(NOISE) in keys,
        kind=f"a table of windows, as it has no column {NOISE!r}",
    )
    skipped = {"", "unnamed0", *map(column_key, NOT_CLASSES)}
    columns = {}
    for column, heading in enumerate(table.header):
        if column_key(heading) in skipped:
            continue
        name = NOISE if column_key(heading) == column_key(NOISE) else heading
        if name in columns:
            raise InputError(f"{path}: two columns are named {name!r}.")
        cells = table.text(column)
        flags = [_FLAGS.get(cell.casefold()) for cell in cells]
        if None in flags:
            row = flags.index(None)
            raise InputError(
                f"{path}, line {table.lines[row]}: {heading} is {cells[row]!r}, not 0 or 1."
            )
        columns[name] = flags
    return pd.DataFrame(columns, dtype="int8")
