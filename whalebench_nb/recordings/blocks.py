"""Gives each recording its block: its folder's, or by month, year or file."""

from collections import Counter
from datetime import datetime
from pathlib import Path

from .recording import SIMULATED_PREFIX, is_simulated

_FORMATS = {"month": "%Y-%m", "year": "%Y"}


def name_blocks(
    root: Path, sources: dict[Path, str], starts: dict[Path, datetime | None], by: str
) -> dict[Path, str]:
    """Return each file's block. By month or year, a file with no known start has none."""
    if by == "folder":
        return {path: sources[path] for path in starts}
    if by == "file":
        names = _distinct_names([path.relative_to(root) for path in starts])
        blocks = dict(zip(starts, names, strict=True))
    else:
        blocks = {path: f"{start:{_FORMATS[by]}}" for path, start in starts.items() if start}
    if is_simulated([root.resolve().name, *sources.values()]):  # which the names must still show
        return {
            path: SIMULATED_PREFIX + name.removeprefix(SIMULATED_PREFIX)
            for path, name in blocks.items()
        }
    return blocks


def _distinct_names(files: list[Path]) -> list[str]:
    """Name files by their stems, or by their paths where a stem recurs in any letter case."""
    stems, names, used = Counter(file.stem.casefold() for file in files), [], set()
    for file in files:
        name = file.stem if stems[file.stem.casefold()] == 1 else "_".join(file.parts)
        while name.casefold() in used:
            name += "_"
        used.add(name.casefold())
        names.append(name)
    return names
