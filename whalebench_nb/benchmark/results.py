"""A RUN folder: its finished folds, and the rule that they share data, settings and seed."""

import os
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, overload

import pandas as pd

from .._utils.files import locked, remove_leftovers, write_csv
from .._version import __version__
from ..audio.library import site_year_of
from ..errors import InputError, require_choice
from ..labels import ALL_MERGES
from ..published import site_years
from ..windows import SAMPLE_RATE
from .fold import (
    ALL_ALIKE,
    FORMAT_VERSION,
    METRIC_NAMES,
    PAPER_RULE,
    RECORD,
    Fold,
    list_metrics,
    name_data,
    name_overrides,
    name_settings,
    rate_in,
    read_fold,
    settings_in_use,
)

RESULTS = "results.csv"


class Run(Sequence[Fold]):
    """The finished folds of a run folder, ordered by model and block."""

    def __init__(self, path: Path, folds: Sequence[Fold]) -> None:
        self.path, self._folds = path, list(folds)

    @overload
    def __getitem__(self, index: int) -> Fold: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Fold]: ...
    def __getitem__(self, index: int | slice) -> Fold | Sequence[Fold]:
        return self._folds[index]

    def __len__(self) -> int:
        return len(self._folds)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, {len(self)} folds)"

    def fold(self, model: str, block: str) -> Fold:
        """Return the fold of `model` that holds out `block`."""
        require_choice("model", model, sorted({fold.model_name for fold in self}))
        folds = {fold.block: fold for fold in self if fold.model_name == model}
        require_choice("block", block, folds)
        return folds[block]

    @property
    def results(self) -> pd.DataFrame:
        """A row a fold, as in `results.csv`."""
        return pd.DataFrame(
            {
                "model": fold.model_name,
                "block": fold.block,
                "seed": fold.seed,
                "profile": fold.profile,
                **fold.metrics,
                "all_alike": fold.record["checks"]["all_alike"],
                "calls_labelling_no_window": fold.record["checks"]["calls_labelling_no_window"],
                "simulated": fold.simulated,
                "format_version": FORMAT_VERSION,
            }
            for fold in self
        )

    @property
    def summary(self) -> pd.DataFrame:
        """Each metric's mean and sample standard deviation over blocks, as in Table 5."""
        by_model = self.results.groupby("model")[list(METRIC_NAMES)]
        table = by_model.agg(["mean", "std"]).rename(columns=METRIC_NAMES, level=0).T
        return table.rename_axis(index=["metric", "statistic"])

    @property
    def budgets(self) -> dict[str, int]:
        """The most window passes that a fold of each model was trained for, where it says so."""
        passes = [(fold.model_name, fold.record["training"].get("window_passes")) for fold in self]
        return dict(sorted(pair for pair in passes if isinstance(pair[1], int)))

    @property
    def departures(self) -> list[str]:
        """How the run departs from the paper's full protocol; empty if it does not."""
        return list(self._departures())

    def describe(self) -> str:
        """Say what was run on what, and whether that is the full protocol."""
        data, departures = self[0].record["data"], self.departures
        hours = {fold.block: fold.hours for fold in self}
        lines = [
            f"Data:     {name_data(data['name'], simulated=self[0].simulated)}, {len(hours)} of "
            f"{len(data['blocks'])} blocks held out, {sum(hours.values()):.1f} hours"
        ]
        for settings, folds in groupby(self, name_settings):
            models = dict.fromkeys(fold.model_name for fold in folds)
            lines.append(f"Models:   {', '.join(models)}, {settings}")
        if departures:
            lines.append(f"Protocol: Not the full protocol: {'; '.join(departures)}.")
        else:
            lines.append("Protocol: Full protocol.")
        return "\n".join([*lines, *(f"Note:     {note}" for note in self._notes())])

    def _notes(self) -> Iterator[str]:
        for model, rows in self.results.groupby("model"):
            if f"{PAPER_RULE}f" in rows and rows[f"{PAPER_RULE}f"].notna().any():
                means = list_metrics(rows.filter(like=PAPER_RULE).mean(), PAPER_RULE)
                yield f"{model} by the paper's rule, the most probable class: mean {means}."
            if undefined := rows.loc[rows["f"].isna(), "block"].tolist():
                yield (
                    f"The mean F of {model} is over {rows['f'].count()} of its {len(rows)} blocks. "
                    f"These have no call window or no Noise window: {', '.join(undefined)}."
                )
            for block in rows.loc[rows["all_alike"], "block"]:
                yield f"{model} on {block}: {ALL_ALIKE}"

    def _departures(self) -> Iterator[str]:
        data, settings = self[0].record["data"], self[0].record["settings"]
        blocks = sorted(site_year_of(name) or "" for name in data["blocks"])
        if self[0].simulated:
            yield "the data is simulated"
        elif blocks != sorted(site_years().index):
            yield "the blocks are not the Antarctic library's 11 site-years"
        if "sample_hours" in data:
            yield "the data is a sample of the library"
        if self[0].rate != SAMPLE_RATE:
            yield f"the audio is analysed at {self[0].rate} Hz, not {SAMPLE_RATE}"
        if data["files_failed"]:
            yield "some of the data could not be used"
        for profile in sorted({fold.profile for fold in self if not fold.detections_from}):
            if profile != "paper":
                yield f"the profile is {profile!r}, not 'paper'"
        for model, changes in sorted({(fold.model_name, name_overrides(fold)) for fold in self}):
            if changes:
                yield f"{model} was trained with {changes}"
        if names := sorted({fold.model_name for fold in self if f"{PAPER_RULE}f" in fold.metrics}):
            yield (
                f"the thresholds of {', '.join(names)} were chosen on separate validation "
                "recordings, where the paper takes the most probable class"
            )
        if settings["merge"] != sorted(ALL_MERGES):
            yield "the call types are not merged into the paper's three classes"
        for model in sorted({fold.model_name for fold in self if fold.detections_from}):
            yield f"{model} was trained elsewhere, perhaps on the held-out blocks"
        for model, count in self.results["model"].value_counts().sort_index().items():
            if count < len(data["blocks"]):
                yield f"{model} has {count} of {len(data['blocks'])} folds"


def load_run(path: str | os.PathLike[str]) -> Run:
    """Open a run folder, finished or not.

    Parameters
    ----------
    path : path
        The folder that was given to `run_fold` as `out`.

    Returns
    -------
    Run
        A sequence of its finished folds, with `results` (a row a fold) and `summary` (Table 5).
    """
    path = Path(path)
    if not (folds := finished_folds(path)):
        cause = "it holds no finished fold" if path.is_dir() else "no such folder"
        raise InputError(f"{path}: not a run folder: {cause}.")
    for fold in folds[1:]:
        if change := _difference(_identity(folds[0].record), _identity(fold.record)):
            raise InputError(f"{path}: mixes two runs. {fold.folder} has {change}.")
    return Run(path, folds)


def check_compatible(path: Path, record: dict[str, Any]) -> None:
    """Refuse a folder that cannot take a fold whose record has these settings, code and data."""
    existing = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{path}: cannot be written, as {existing} is no writable folder.")
    for fold in finished_folds(path):
        change = _difference(_identity(record), _identity(fold.record))
        if fold.model_name == record["model"] and not change:
            code = record["code"].get("sha256")
            if settings_in_use(fold.record["settings"]) != settings_in_use(record["settings"]):
                change = f"other settings of the model {fold.model_name!r}"
                if (release := fold.record["versions"]["whalebench"]) != __version__:
                    change += f", from release {release}"
            elif fold.record.get("code", {}).get("sha256", code) != code:
                change = f"other code of the model {fold.model_name!r}"
        if change:
            raise InputError(
                f"{path}: holds a run with {change}. One folder holds one data set, one seed and "
                "one version of each model, so choose another. Nothing was changed."
            )


def write_results(path: Path) -> None:
    """Bring `results.csv` up to date with the folds, also those that other jobs just finished."""
    with locked(path, wait=True):
        remove_leftovers(path, RESULTS)
        write_csv(path / RESULTS, Run(path, finished_folds(path)).results)


def finished_folds(path: Path) -> list[Fold]:
    """Return the folds that a folder holds, if any."""
    folders = sorted(record.parent for record in path.glob(f"*/*/{RECORD}"))
    return [read_fold(folder) for folder in folders if not folder.name.startswith(".")]


def _identity(record: dict[str, Any]) -> dict[str, Any]:
    shared = {name: record["settings"][name] for name in ("profile", "seed", "merge")}
    return {"rate": rate_in(record), "data": record["data"]["fingerprint"], **shared}


def _difference(ours: dict[str, Any], theirs: dict[str, Any]) -> str | None:
    for name, value in theirs.items():
        if value != ours[name]:
            return "other data" if name == "data" else f"{name} {value!r}, not {ours[name]!r}"
    return None
