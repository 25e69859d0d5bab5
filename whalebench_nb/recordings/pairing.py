"""Decides which recording each annotation table, or each of its rows, belongs to."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import pandas as pd

from ..errors import InputError
from .raven import read_selections, recording_name
from .recording import Problem
from .text_table import NoHeaderError, read_text


def pair_tables(
    audio: list[Path], tables: list[Path], problems: list[Problem]
) -> dict[Path, pd.DataFrame]:
    """Return the selections of each recording that has been annotated, with their `table`.

    A recording is left out when no table covers it, or when one of its tables is unreadable:
    its calls would otherwise count as noise.
    """
    index = _AudioIndex(audio)
    found: dict[Path, list[tuple[Path, pd.DataFrame]]] = defaultdict(list)
    spoilt: set[Path] = set()
    for table in tables:
        try:
            for path, rows in _read_table(table, index, problems):
                found[path].append((table, rows))
        except InputError as error:
            is_table = ".selections." in table.name.lower() or not isinstance(error, NoHeaderError)
            problems.append(Problem(str(error), failed=is_table))
            if is_table:
                spoilt.update(index.named_like(table), index.mentioned_in(table))

    paired = {}
    for path in audio:
        if path in spoilt:
            problems.append(Problem(f"{path}: left out, as a table of it cannot be used."))
        elif path in found:
            paired[path] = _joined(path, found[path], problems)
        else:
            advice = "If it holds no calls, give it a table with only a header."
            problems.append(Problem(f"{path}: left out, as no Raven table covers it. {advice}"))
    return paired


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _nearness(audio: Path, table: Path) -> tuple[bool, int]:
    return audio.parent == table.parent, len(os.path.commonpath([audio, table]))


class _AudioIndex:
    """A block's audio files by name, with or without the suffix and in any letter case."""

    def __init__(self, audio: list[Path]) -> None:
        self._audio, self._by_name = audio, defaultdict(list)
        for path in audio:
            self._by_name[_key(path.name)].append(path)
            self._by_name[_key(path.stem)].append(path)

    def find(self, written: str, table: Path) -> list[Path]:
        """Return the files that best fit a name or path as `table` gives it.

        Among files of that name, the folders in the path decide, and then nearness to the table.
        """
        *folders, name = re.split(r"[\\/]", _key(written))
        # The audio may have been compressed since it was annotated.
        paths = self._by_name.get(name) or self._by_name.get(name.removesuffix(".wav"), [])

        def fit(path: Path) -> tuple[int, tuple[bool, int]]:
            pairs = zip(reversed(path.parent.parts), reversed(folders), strict=False)
            alike = takewhile(lambda pair: _key(pair[0]) == pair[1], pairs)
            return len(list(alike)), _nearness(path, table)

        best = max(map(fit, paths), default=None)
        return [path for path in paths if fit(path) == best]

    def named_like(self, table: Path) -> list[Path]:
        """Return the files that `table` is named after, as `a.fin.selections.txt` is after `a`."""
        name = recording_name(table)
        # Only words are taken off: a number may be what tells two recordings apart.
        while not (paths := self.find(name, table)) and re.search(r"\.[^.\d]*$", name):
            name = name.rpartition(".")[0]
        return paths

    def mentioned_in(self, table: Path) -> list[Path]:
        """Return the files that any cell of an unreadable table names."""
        cells = set()
        with suppress(InputError):
            cells = {
                Path(cell.strip()).stem
                for cell in re.split(r'[\t\r\n;,|"\\/]', _key(read_text(table)))
            }
        return [path for path in self._audio if _key(path.stem) in cells]


def _read_table(
    table: Path, index: _AudioIndex, problems: list[Problem]
) -> Iterator[tuple[Path, pd.DataFrame]]:
    selections, remarks = read_selections(table)
    problems.extend(Problem(remark, failed=False) for remark in remarks)
    groups = list(selections.groupby("path", sort=False)) or [("", selections)]
    for written, rows in groups:
        paths = index.find(written, table) if written else index.named_like(table)
        is_of_one_file = len(groups) == 1 and not rows["in_sequence"].any()
        if not paths and is_of_one_file and len(paths := index.named_like(table)) == 1:
            message = (
                f"{table}: names {written}, which is not here. It is used for {paths[0].name}."
            )
            problems.append(Problem(message, failed=False))
        if len(paths) == 1:
            yield paths[0], rows
            continue
        name = written or recording_name(table)
        cause = f"could be {' or '.join(map(str, paths))}" if paths else "is not in this block"
        message = f"{table}: {len(rows)} selections left out, as their audio '{name}' {cause}."
        problems.append(Problem(message, failed=len(rows) > 0))


def _joined(
    audio: Path, tables: list[tuple[Path, pd.DataFrame]], problems: list[Problem]
) -> pd.DataFrame:
    """Pool a recording's tables. Of several with one name, the farther are some other file's."""
    parts = []
    for table, rows in tables:
        nearest = max(
            (other for other, _ in tables if other.name == table.name),
            key=lambda other: _nearness(audio, other),
        )
        if _nearness(audio, table) == _nearness(audio, nearest):
            parts.append(rows.assign(table=str(table)))
        else:
            problems.append(Problem(f"{table}: left out, as {nearest} is nearer to {audio.name}."))
    return pd.concat([rows for rows in parts if len(rows)] or parts[:1])
