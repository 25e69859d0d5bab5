"""Finds the recordings to scan, and gives each its deployment and its name."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..recordings.audio import AUDIO_SUFFIXES
from ..recordings.layouts import AUDIO_TO_CONVERT, walk
from ..recordings.problems import Problem, unreadable_name


@dataclass(frozen=True)
class Input:
    """An audio file: where it is, the folder of its deployment, and its path within the input."""

    path: Path
    home: Path
    file: str


def find_inputs(given: Sequence[Path], problems: list[Problem]) -> list[Input]:
    """Return each audio file once, in order. A folder directly under an input is a deployment."""
    found: dict[Path, Input] = {}
    for root in given:
        if message := unreadable_name(root.absolute()):
            raise InputError(message)
        if not root.exists():
            raise InputError(f"{root}: no such file or folder.")
        for one in _under(Path(os.path.abspath(root)), problems):  # noqa: PTH100 (links stay)
            found.setdefault(one.path, one)
    if not found:
        causes = "".join(f"\n  {one.message}" for one in problems[:5])
        kinds = ", ".join(AUDIO_SUFFIXES)
        raise InputError(f"{', '.join(map(str, given))}: holds no audio ({kinds}).{causes}")
    return list(found.values())


def _under(root: Path, problems: list[Problem]) -> Iterator[Input]:
    is_folder = root.is_dir()
    for path in walk(root, problems) if is_folder else [root]:
        suffix = path.suffix.lower()
        if suffix in AUDIO_TO_CONVERT:
            problems.append(Problem(f"{path}: {AUDIO_TO_CONVERT[suffix]}"))
        elif not is_folder:
            yield Input(path, path.parent, path.name)
        elif suffix in AUDIO_SUFFIXES:
            parts = path.relative_to(root).parts
            yield Input(path, root / parts[0] if len(parts) > 1 else root, "/".join(parts))


def name_deployments(homes: Sequence[Path], earlier: Mapping[Path, str]) -> dict[Path, str]:
    """Name each folder after itself, with as many of its parents as keep it apart from others.

    A folder keeps its `earlier` name.
    """
    names = dict(earlier)
    new = [home for home in dict.fromkeys(homes) if home not in names]

    def tail(home: Path, count: int) -> str:
        return "/".join(home.parts[1:][-count:]) or "audio"

    for home in new:
        for count in range(1, len(home.parts) + 1):
            rivals = [*names.values(), *(tail(other, count) for other in new if other != home)]
            if (name := tail(home, count)).casefold() not in map(str.casefold, rivals):
                break
        else:
            name = f"{name}-{len(names) + 1}"
        names[home] = name
    return names
