"""Decides which recording each annotation table, or each of its rows, belongs to."""

import os
import unicodedata
from collections import defaultdict
from pathlib import Path

import pandas as pd

from ..errors import InputError
from .raven import read_selections, recording_name
from .recording import Problem
from .text_table import NoHeaderError


def pair_tables(
    audio: list[Path], tables: list[Path], problems: list[Problem]
) -> dict[Path, pd.DataFrame]:
    """Return the selections of each recording that has been annotated, with their `table`.

    A recording is left out when no table covers it, or when one of its tables is unreadable:
    its calls would otherwise count as noise.
    """
    index = _AudioIndex(audio)
    found: dict[Path, list[pd.DataFrame]] = defaultdict(list)
    spoilt = set()
    for table in tables:
        try:
            for path, rows in _read_table(table, index, problems):
                found[path].append(rows.assign(table=str(table)))
        except InputError as error:
            named_after = index.nearest(recording_name(table), table)
            is_other_text = isinstance(error, NoHeaderError) and (
                ".selections." not in table.name.lower()
            )
            problems.append(Problem(str(error), failed=not is_other_text))
            if not is_other_text:
                spoilt.update(named_after)

    for path in audio:
        if path in spoilt:
            problems.append(Problem(f"{path}: left out, as its table cannot be used."))
        elif path not in found:
            problems.append(
                Problem(
                    f"{path}: left out, as no Raven table covers it. If it holds no calls, "
                    "give it a table with only a header."
                )
            )
    return {
        path: pd.concat([rows for rows in found[path] if len(rows)] or found[path][:1])
        for path in audio
        if path in found and path not in spoilt
    }


class _AudioIndex:
    """A block's audio files by name, with or without the suffix and in any letter case."""

    def __init__(self, audio: list[Path]) -> None:
        self._by_name = defaultdict(list)
        for path in audio:
            self._by_name[self._key(path.name)].append(path)
            self._by_name[self._key(path.stem)].append(path)

    @staticmethod
    def _key(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()

    def nearest(self, name: str, table: Path) -> list[Path]:
        """Return the files called `name` that share the most folders with `table`."""
        paths = self._by_name.get(self._key(name), [])
        if not paths and name.lower().endswith(".wav"):  # compressed since it was annotated
            paths = self._by_name.get(self._key(name[:-4]), [])
        nearness = [
            (path.parent == table.parent, len(os.path.commonpath([path, table]))) for path in paths
        ]
        return [path for path, near in zip(paths, nearness, strict=True) if near == max(nearness)]


def _read_table(
    table: Path, index: _AudioIndex, problems: list[Problem]
) -> list[tuple[Path, pd.DataFrame]]:
    selections, remarks = read_selections(table)
    problems.extend(Problem(remark, failed=False) for remark in remarks)
    groups = list(selections.groupby("file", sort=False)) or [("", selections)]
    pairs = []
    for file, rows in groups:
        name = file or recording_name(table)
        paths = index.nearest(name, table)
        if not paths and len(groups) == 1:  # audio and table were renamed together
            paths = index.nearest(recording_name(table), table)
        if len(paths) == 1:
            pairs.append((paths[0], rows.drop(columns="file")))
            continue
        cause = f"could be {' or '.join(map(str, paths))}" if paths else "is not in this block"
        message = f"{table}: {len(rows)} selections left out, as their audio {name!r} {cause}."
        problems.append(Problem(message, failed=len(rows) > 0))
    return pairs
