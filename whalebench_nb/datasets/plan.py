"""The data and the settings that all folds of a run share, checked before any work starts."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from .._utils.files import plain
from ..audio.reading import ReadingOptions
from ..audio.recording import Recording, inaudible_calls
from ..audio.timescale import to_true
from ..errors import InputError, check_seed, option, require_choice, warn
from ..labels import INAUDIBLE, check_merge, class_of, classes_in
from ..models.base import PROFILES, Model, optional_dict
from ..windows import SAMPLE_RATE, WINDOW_S
from .folders import Dataset, read_dataset
from .inspection import list_problems

Data = str | os.PathLike[str] | Dataset | None


@dataclass(frozen=True, eq=False)
class Plan:
    """A data set, with the profile, the seed, the merges and the changes to the recipe."""

    dataset: Dataset
    profile: str
    seed: int
    merge: list[str]
    overrides: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def classes(self) -> list[str]:
        """The call classes of the whole data set."""
        return self.classes_of(self.dataset.recordings)

    def classes_of(self, recordings: Iterable[Recording]) -> list[str]:
        """Return the call classes that occur in `recordings`."""
        return classes_in(
            (name for recording in recordings for name in self._labels(recording)), self.merge
        )

    def split(self, *blocks: str) -> tuple[list[Recording], list[Recording]]:
        """Return the training recordings and the held-out ones, labelled by class."""
        merged = [
            replace(recording, calls=recording.calls.assign(label=self._labels(recording)))
            for recording in self.dataset.recordings
        ]
        return (
            [recording for recording in merged if recording.block not in blocks],
            [recording for recording in merged if recording.block in blocks],
        )

    def test_blocks(self, names: Sequence[str] | None, *, trains: bool = True) -> list[str]:
        """Return the blocks to hold out, all by default, once each is known to make a fold."""
        blocks, path = self.dataset.blocks, self.dataset.path
        if trains and len(blocks) < 2:
            raise InputError(
                f"{path}: holding one block out takes at least two, and there is only "
                f"{', '.join(blocks)}. Give each a subfolder, or set {option('block_by')} to "
                "month, year or file."
            )
        chosen = list(dict.fromkeys(names or blocks))
        window_s = to_true(self.dataset.reading.rate).seconds(WINDOW_S)
        for name in chosen:
            require_choice("block", name, blocks)
            if all(recording.duration_s < window_s for recording in blocks[name]):
                raise InputError(
                    f"{path / name}: no recording is as long as a {window_s:g} s window."
                )
            others = (recording for recording in self.dataset.recordings if recording.block != name)
            if trains and not any(self.classes_of([recording]) for recording in others):
                raise InputError(f"{path}: no labelled calls to train on outside {name!r}.")
        if not self.classes:
            raise InputError(f"{path}: has no labelled calls.")
        return chosen

    def make_model(self, model: str | Model) -> Model:
        """Return a model to fit, with the plan's changes to its recipe."""
        from ..models.registry import configured_model  # reading data needs no network

        return configured_model(model, self.profile, self.overrides)

    def settings(self, model: object) -> dict[str, Any]:
        """Return the `settings` of `fold.json`."""
        from ..models.network import Network

        shared: dict[str, Any] = {"profile": self.profile, "seed": self.seed, "merge": self.merge}
        if isinstance(model, Network) and (changed := model.overrides(self.profile)):
            shared["overrides"] = changed
        return dict(plain(shared | {"model": optional_dict(model, "settings")}))

    def _labels(self, recording: Recording) -> pd.Series:
        """Return each call's class. An inaudible call is neither a class nor Noise."""
        labels = recording.calls["call_type"].map(lambda kind: class_of(kind, self.merge))
        return labels.mask(inaudible_calls(recording, self.merge), INAUDIBLE)


def as_path(name: str | os.PathLike[str] | int) -> Path:
    """Return a folder's path. papermill passes one that is called 2014 as a number."""
    return Path(str(name) if isinstance(name, int) else name)


def open_data(
    data: Data = None,
    *,
    channel: int | str = 1,
    label_column: str | None = None,
    block_by: str = "folder",
    reviewed: str | os.PathLike[str] | None = None,
    time_format: str | None = None,
    timezone: str | None = None,
    rate: int = SAMPLE_RATE,
) -> Dataset:
    """Read a data folder, to pass wherever `data` is asked for.

    Parameters
    ----------
    data : path or None
        A folder of audio and tables, or the Antarctic library in either layout. None means the
        simulated site-years.
    channel : int or str
        Counted from 1, as in Raven, or the code of a seismometer's channel, such as `"HDH"`.
    label_column : str, optional
        Where the tables have their labels, if not in a column of a usual name.
    block_by : {"folder", "month", "year", "file"}
        What is held out as one. Months and years are those of each file's start in UTC.
    reviewed : path, optional
        A table of the spans that were looked through; the rest is not used. By default
        `reviewed.csv` in `data`, if there is one.
    time_format : str, optional
        How the files' names give their start, such as `"%y-%j-%H%M"`.
    timezone : str, optional
        The recorder's clock, if not UTC: `"UTC-5"`, or a name such as `"Pacific/Auckland"`.
    rate : int
        The sampling rate of the analysis, in Hz. Calls must lie under half of it. Windows keep
        their length in samples, so at 1000 Hz a window lasts 3.75 s.

    Returns
    -------
    Dataset
        With `blocks`, `recordings`, `problems` and `notes`. A bad file does not stop the rest.
    """
    reading = ReadingOptions(
        channel=channel,
        label_column=label_column,
        block_by=block_by,
        reviewed=None if reviewed is None else as_path(reviewed),
        time_format=time_format,
        timezone=timezone,
        rate=rate,
    )
    if not isinstance(data, Dataset):
        return read_dataset(_folder_of(data), reading)
    if reading.choices():
        raise InputError(f"{data.path}: is open already. Give its folder to read it another way.")
    return data


def _folder_of(data: str | os.PathLike[str] | None) -> Path:
    if data is not None:
        return as_path(data)
    from ..simulation.writing import default_data

    return default_data()


def make_plan(
    data: Data,
    *,
    profile: str,
    seed: int,
    merge: Iterable[str],
    settings: Mapping[str, Any] | None = None,
) -> Plan:
    """Check the settings, read the data, and warn of whatever in it is left out."""
    require_choice("profile", profile, PROFILES)
    seed, merges = check_seed(seed), check_merge(merge)
    if not isinstance(settings, Mapping | None):
        example = "{'learning_rate': 0.0001}"
        raise InputError(f"settings must be a dictionary, such as {example}, got {settings!r}.")
    return Plan(open_checked(data), profile, seed, merges, dict(settings or {}))


def open_checked(
    data: Data, *, channel: int | str = 1, rate: int = SAMPLE_RATE, whole: bool = False
) -> Dataset:
    """Read the data unless it is open already, and warn of whatever in it is left out."""
    if isinstance(data, Dataset):
        dataset = data
    else:
        reading = ReadingOptions(channel=channel, rate=rate)
        dataset = read_dataset(_folder_of(data), reading, whole=whole)
    problems = list_problems(dataset)
    if not dataset.blocks:
        found = "".join(f"\n  {problem}" for problem in problems[:-1][:5])
        raise InputError(f"{problems[-1]}{found}")
    for problem in problems:
        warn(problem)
    return dataset
