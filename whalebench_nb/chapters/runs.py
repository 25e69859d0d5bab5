"""The results and the audio that a chapter shows: the reader's own, stored, or fetched for Colab.

A stored result takes too long, or too scarce data, to compute while the book is built. It is a
table in `data/results/`, with the command, commit, hardware and data that gave it. Those on the
simulated site-years also have their folds there, as run folders without weights.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from .._utils.cache import cache_folder
from .._utils.files import atomic, read_json, write_csv
from ..audio.library import site_year_of
from ..benchmark.cross_validation import run_fold
from ..benchmark.fold import Fold
from ..benchmark.results import Run, load_run
from ..datasets.download import library_sample
from ..datasets.plan import Data, as_path, open_data
from ..errors import InputError, warn
from ..published import DATA

FORMAT_VERSION = 1
FOLDER = DATA / "results"
SIMULATED, STANDARD = "simulated", "simulated-standard"  # the quick folds, and the standard ones
ORIGIN = ("command", "commit", "hardware", "data_fingerprint", "versions")
Folder = str | os.PathLike[str] | None


@dataclass(frozen=True, eq=False)
class StoredResult:
    """A table, and where it came from."""

    table: pd.DataFrame
    origin: dict[str, Any]

    def describe(self) -> str:
        """Name the command, the commit, the hardware and the data."""
        origin = self.origin
        return (
            f"Command:  {origin['command']}\n"
            f"Commit:   {origin['commit'][:10]}\n"
            f"Hardware: {origin['hardware']}\n"
            f"Data:     fingerprint {origin['data_fingerprint'][:12]}"
        )


def read_result(name: str) -> StoredResult:
    """Read a stored result."""
    content = read_json(FOLDER / f"{name}.json", version=FORMAT_VERSION)
    return StoredResult(pd.DataFrame(content["rows"]), {key: content[key] for key in ORIGIN})


def stored_run(name: str = SIMULATED) -> Run:
    """Open stored folds on the simulated site-years."""
    return load_run(FOLDER / name)


def stored_origins(run: Run) -> dict[str, str]:
    """Return the name of each stored result that has folds in `run`, with the name of its model."""
    return {
        f"{fold.folder.parent.parent.name}-{fold.model_name}": fold.model_name
        for fold in run
        if fold.folder and fold.folder.is_relative_to(FOLDER)
    }


def describe_origins(run: Run) -> str:
    """Describe a run, and say where any stored folds in it came from."""
    stored = stored_origins(run)
    origins = [f"Stored:   {stored[name]}\n{read_result(name).describe()}" for name in stored]
    return "\n\n".join([run.describe(), *origins])


def given_run(folder: Folder) -> Run:
    """Open exactly the folds in `folder`. None is `run` if that is here, else the stored folds."""
    if folder is None and not Path("run").is_dir():
        return stored_run()
    return load_run(as_path("run" if folder is None else folder))


def run_to_show(
    folder: Folder, *, data: Data, reading: Mapping[str, Any], out: Folder, **choices: Any
) -> Run:
    """Open the run in `folder`, or train a fold for each block if anything else is chosen.

    `choices` are arguments of `run_fold`, and None or {} stands for the default. The folds that
    `out` already has are not trained again, and those of other models in it are returned too.
    """
    choices = {name: value for name, value in choices.items() if value not in (None, {})}
    chosen = [*["data"] * (data is not None), *["reading"] * bool(reading), *choices]
    # The book's own folds are only a default, which any choice replaces.
    is_named = folder not in (None, os.environ.get("WHALEBENCH_RUN"))
    if is_named and chosen:
        raise InputError(
            f"`run_folder` shows finished folds, so `{chosen[0]}` cannot apply. To train the folds "
            "that a folder lacks, give it as `out`."
        )
    if is_named or (not chosen and out is None):
        return given_run(folder)
    dataset = open_data(data, **reading)
    folds = [run_fold(dataset, block, out=out, **choices) for block in dataset.blocks]
    return Run(Path(), folds) if out is None else load_run(as_path(out))


def beside_reference(run: Run) -> Run:
    """Add the three stored networks as `stored-cnn` and so on, if they had the same test."""
    tests = set(map(_test_of, run))
    stored = [fold for fold in stored_run(STANDARD) if _test_of(fold) in tests]
    reference = [
        replace(fold, record=fold.record | {"model": f"stored-{name}"})
        for name in ("cnn", "animal-spot", "koogu")
        for fold in stored
        if fold.model_name == name and not any(fold.record == shown.record for shown in run)
    ]
    return Run(run.path, [*run, *reference])


def _test_of(fold: Fold) -> tuple[Any, ...]:
    return fold.fingerprint, fold.rate, fold.block, *fold.record["classes"]


def on_library(run: Run) -> bool:
    """Say whether a run was tested on the real Antarctic library, or on a sample of it."""
    return not run[0].simulated and all(site_year_of(fold.block) for fold in run)


def keep(out: Folder, name: str, result: Any) -> None:
    """Save a table or a figure in the folder `out`, if there is one. `name` ends in its format."""
    if out is None:
        return
    if (path := as_path(out) / name).suffix == ".csv":
        write_csv(path, result)
    else:
        with atomic(path) as temporary:
            result.savefig(temporary)


def fetch_run(url: str, *, sha256: str) -> Path:
    """Download the zipped folds of a published book into the cache, and return their folder."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    folder, name = cache_folder() / "book", sha256[:16]
    try:
        pooch.retrieve(url, sha256, f"{name}.zip", folder, pooch.Unzip(extract_dir=name))
    except OSError as error:
        raise InputError(f"{url}: cannot be fetched ({type(error).__name__}).") from None
    except ValueError:
        raise InputError(
            f"{url}: its checksum has changed. If the book has been published again, open this "
            "notebook again from its page."
        ) from None
    return folder / name


def fetch_sample(hours: float, url: str | None = None, *, sha256: str = "") -> Path | None:
    """Return the library's sample, from its copy beside a published book if `url` names one.

    If it cannot be fetched, warn and return None, which stands for the simulation.
    """
    try:
        if url:
            return fetch_run(url, sha256=sha256) / f"library-{hours:.15g}h"
        return library_sample(hours)
    except InputError as error:
        warn(f"{error} The simulated site-years are used in place of the library's sample.")
        return None
