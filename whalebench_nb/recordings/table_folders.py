"""Finds and reads tables that come without their audio, as a detector's do."""

from dataclasses import replace
from pathlib import Path

from ..errors import InputError, warn
from .folders import REVIEWED
from .layouts import walk
from .problems import Problem
from .reading import Reading
from .tables.formats import TABLE_SUFFIXES, is_named_by_raven, read_selections
from .tables.rows import NoLabelColumnError, Selections
from .tables.text import NoHeaderError


def tables_under(folder: Path) -> list[Path]:
    """Return what may be tables of calls. A score would be wrong without one that is unreached."""
    unreached: list[Problem] = []
    files = [one for one in walk(folder, unreached) if one.suffix.lower() in TABLE_SUFFIXES]
    if unreached:
        raise InputError(unreached[0].message)
    return [one for one in files if one.name.casefold() != REVIEWED]


def read_if_table(
    file: Path, reading: Reading, *, named: bool, labelled: bool = False, in_library: bool = False
) -> Selections | None:
    """Read a table, or pass over some other text that lies among them, unless the user `named` it.

    `--label-column` may be meant for other tables. Then this one must be `labelled` as usual, or
    may have no labels.
    """
    try:
        try:
            return read_selections(file, reading, in_library=in_library)
        except NoLabelColumnError:
            selections = read_selections(file, replace(reading, label_column=None))
            if labelled and selections.label_column is None:
                raise
            return selections
    except NoHeaderError as error:
        if named or is_named_by_raven(file) or file.suffix.lower() != ".txt":
            raise
        warn(str(error))
        return None
