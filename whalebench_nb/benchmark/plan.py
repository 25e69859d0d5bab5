"""The data and the settings that all folds of a run share, checked before any work starts."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import InputError, check_seed, require_choice, warn
from ..labels import check_merge, class_of, classes_in
from ..models import Model
from ..models.interface import PROFILES, optional_dict
from ..recordings import Dataset, Recording, read_dataset
from ..recordings.inspection import list_problems
from ..simulation import default_data
from ..storage import plain
from ..windows import WINDOW_S

Data = str | os.PathLike[str] | Dataset | None


@dataclass(frozen=True, eq=False)
class Plan:
    """A data set, with the profile, the seed and the merges to run on it."""

    dataset: Dataset
    profile: str
    seed: int
    merge: list[str]

    @cached_property
    def classes(self) -> list[str]:
        """The call classes of the whole data set."""
        return self.classes_of(self.dataset.recordings)

    def classes_of(self, recordings: Iterable[Recording]) -> list[str]:
        """Return the call classes that occur in `recordings`."""
        return classes_in(
            (kind for one in recordings for kind in one.calls["call_type"]), self.merge
        )

    def split(self, *blocks: str) -> tuple[list[Recording], list[Recording]]:
        """Return the training recordings and the held-out ones, labelled by class."""
        merged = [
            replace(one, calls=one.calls.assign(label=one.calls["call_type"].map(self._class_of)))
            for one in self.dataset.recordings
        ]
        return (
            [one for one in merged if one.block not in blocks],
            [one for one in merged if one.block in blocks],
        )

    def test_blocks(self, names: Sequence[str] | None) -> list[str]:
        """Return the blocks to hold out, all by default, once each is known to make a fold."""
        blocks, path = self.dataset.blocks, self.dataset.path
        chosen = list(dict.fromkeys(names or blocks))
        for name in chosen:
            require_choice("block", name, blocks)
            if all(one.duration_s < WINDOW_S for one in blocks[name]):
                raise InputError(f"{path / name}: no recording is as long as a 15 s window.")
            if not self.classes_of(one for one in self.dataset.recordings if one.block != name):
                raise InputError(f"{path}: no labelled calls to train on outside {name!r}.")
        return chosen

    def settings(self, model: Model) -> dict[str, Any]:
        """Return the `settings` of `fold.json`."""
        shared = {"profile": self.profile, "seed": self.seed, "merge": self.merge}
        return dict(plain(shared | {"model": optional_dict(model, "settings")}))

    def _class_of(self, label: str) -> str:
        return class_of(label, self.merge)


def as_path(name: str | os.PathLike[str] | int) -> Path:
    """Return a folder's path. papermill passes one that is called 2014 as a number."""
    return Path(str(name) if isinstance(name, int) else name)


def open_data(data: Data) -> Dataset:
    """Read a data folder, or the simulated site-years if there is none."""
    if isinstance(data, Dataset):
        return data
    return read_dataset(default_data() if data is None else as_path(data))


def make_plan(data: Data, *, profile: str, seed: int, merge: Iterable[str]) -> Plan:
    """Check the settings, read the data, and warn of whatever in it is left out."""
    require_choice("profile", profile, PROFILES)
    seed, merges = check_seed(seed), check_merge(merge)
    dataset = open_data(data)
    problems = list_problems(dataset)
    if len(dataset.blocks) < 2:
        found = "".join(f"\n  {problem}" for problem in problems[:5])
        raise InputError(
            f"{dataset.path}: holding one block out takes at least two, each a subfolder with "
            f"audio and Raven tables. Found {', '.join(dataset.blocks) or 'none'}.{found}"
        )
    for problem in problems:
        warn(problem)
    return Plan(dataset, profile, seed, merges)
