"""Blocked cross-validation: trains on all blocks but one, tests on that one, stores the fold."""

import inspect
import os
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from .._utils.console import progress
from .._utils.files import atomic, locked, plain, remove_leftovers, write_json
from .._utils.parallel import Cluster
from .._utils.provenance import describe_code, hardware, library_versions
from ..audio.recording import Recording
from ..datasets.download import read_receipt
from ..datasets.folders import Dataset
from ..datasets.plan import Data, Plan, as_path, make_plan
from ..errors import InputError, warn
from ..labels import ALL_MERGES
from ..models.base import Model, describe_fit, fit_model, history_of, map_with, optional_dict
from ..models.folder import save_model
from ..models.network import resumable
from ..models.registry import check_fitted
from .fold import (
    ALL_ALIKE,
    FORMAT_VERSION,
    MODEL,
    NOTEBOOK,
    RECORD,
    SCORES,
    Fold,
    fold_folder,
    is_finished,
    own_copy,
    read_fold,
)
from .notebook import TEMPLATE, execute
from .results import Run, check_compatible, load_run, write_results
from .scoring import Detections, evaluate, predict_windows


def run_fold(
    data: Data,
    test_block: str,
    *,
    model: str | Model | Detections = "cnn",
    out: str | os.PathLike[str] | None = None,
    profile: str = "quick",
    seed: int = 0,
    merge: Iterable[str] = ALL_MERGES,
    settings: Mapping[str, Any] | None = None,
) -> Fold:
    """Train a model on every block but `test_block`, and score it on that one.

    Parameters
    ----------
    data : path, Dataset or None
        A folder with a subfolder for each block, or what `open_data` has read. None means the
        simulated site-years.
    test_block : str
        The block to hold out.
    model : str, Model or Detections
        A built-in name, `package.module:name`, or an object, which is fitted in place. Another
        tool's `Detections` are scored without any training.
    out : path, optional
        A run folder to store the fold in. If the fold is finished there, it is read back.
    profile : {"quick", "standard", "paper"}
        How long to train.
    seed : int
        One seed gives one result on one machine.
    merge : iterable of {"20Hz20Plus", "ABZ", "DDswp"}
        Which of the library's call types to join. `()` keeps all seven apart.
    settings : dict, optional
        Fields of the profile's recipe to change, such as `{"learning_rate": 0.0001}`. The fold
        records them. A model that is given as an object keeps the changes.

    Returns
    -------
    Fold
        With `metrics`, `scores`, `history` and `model`. A later fold does not change its model.

    Examples
    --------
    >>> fold = run_fold(None, "sim-casey2014", model="fcn")  # doctest: +SKIP
    >>> fold.metrics["f"]  # doctest: +SKIP
    """
    plan = make_plan(data, profile=profile, seed=seed, merge=merge, settings=settings)
    candidate, block = _Candidate(plan, model), str(test_block)
    run = None if out is None else as_path(out)
    candidate.check([block], run)
    if run is None:
        return candidate.train_and_test(block, None, {})

    folder = fold_folder(run, candidate.name, block)
    with locked(folder, wait=True, waiting=f"note: waiting for the job that is running {folder}."):
        if is_finished(folder):
            check_compatible(run, candidate.record)  # it may be that of the job that was waited for
            fold = read_fold(folder, candidate.model)
        else:
            remove_leftovers(folder, MODEL, SCORES, RECORD)
            settings, code = candidate.record["settings"], candidate.record["code"]
            key = (plan.dataset.fingerprint, block, settings, code)
            with resumable(candidate.model, folder / MODEL, key) as fit_options:
                fold = candidate.train_and_test(block, folder, fit_options)
                with locked(run, wait=True):  # another job may claim the run until a fold is stored
                    check_compatible(run, candidate.record)
                    _store(fold, folder, candidate.model, plan.split(block)[0])
    write_results(run)
    return fold


def run_benchmark(
    plan: Plan,
    models: Sequence[str | Detections],
    blocks: Sequence[str] | None,
    run: Path,
    *,
    notebooks: bool = False,
    cluster: Cluster | None = None,
) -> Run:
    """Check every fold, and then run the unfinished ones: by `run_fold`, or as `notebooks`."""
    candidates, jobs = [_Candidate(plan, model) for model in models], {}
    if len({candidate.name for candidate in candidates}) < len(candidates):
        raise InputError(f"Two of the models have one name: {[each.name for each in candidates]}.")
    options = {"out": str(run), "profile": plan.profile, "seed": plan.seed, "merge": plan.merge}
    options["settings"] = plain(plan.overrides)
    for model, candidate in zip(models, candidates, strict=True):
        for block in candidate.check(blocks, run):
            folder = fold_folder(run, candidate.name, block)
            if notebooks and not (is_finished(folder) and (folder / NOTEBOOK).exists()):
                parameters = _notebook_parameters(plan.dataset, block, model) | options
                jobs[folder] = partial(execute, TEMPLATE, folder / NOTEBOOK, parameters)
            elif not is_finished(folder):
                jobs[folder] = partial(_run_job, plan.dataset, block, model=model, **options)
    if cluster and jobs:
        with cluster.connect() as workers:
            ended = workers.run(list(jobs.values()), run)
            list(progress(ended, "Folds", unit="fold", total=len(jobs)))
    else:
        for job in progress(jobs.values(), "Folds", unit="fold"):
            job()
    for folder in jobs:
        if not is_finished(folder):
            raise InputError(f"{folder}: its job has ended, but left no fold. Use a shared disk.")
        remove_leftovers(folder, NOTEBOOK)
    for candidate in candidates:  # in case the code or the data has changed under the jobs
        check_compatible(run, candidate.record)
    write_results(run)
    return load_run(run)


def _run_job(*args: Any, **options: Any) -> None:
    """Run a fold and return nothing, as a worker cannot send a trained network back."""
    run_fold(*args, **options)


def _notebook_parameters(dataset: Dataset, block: str, model: str | Detections) -> dict[str, Any]:
    data = {"data": str(dataset.path), "test_block": block, "reading": dataset.reading.choices()}
    if isinstance(model, str):
        return data | {"model": model}
    tables = {"detections": str(model.path), "detections_reading": model.reading}
    return data | {"model": model.name} | tables


class _Candidate:
    """What a fold tests: a `model` to train, or another tool's detections, which have none."""

    def __init__(self, plan: Plan, given: str | Model | Detections) -> None:
        self.plan = plan
        self.detector: Model | Detections
        self.model: Model | None = None
        if isinstance(given, Detections):
            given.read_for(plan)
            self.detector, self.predict = given, given.predict_windows
        else:
            self.detector = self.model = plan.make_model(given)
            self.predict = partial(predict_windows, self.model)
        self.is_callers_object, self.name = self.model is given, self.detector.name
        # This part of `fold.json` is made before `fit` can change the model, as when resuming.
        self.record: dict[str, Any] = {
            "model": self.name,
            "settings": plan.settings(self.detector),
            "code": describe_code(self.detector),
            "data": _describe_data(plan.dataset),
        }

    def check(self, names: Sequence[str] | None, run: Path | None) -> list[str]:
        """Return the blocks to hold out, once their folds are known to fit the run folder."""
        blocks = self.plan.test_blocks(names, trains=self.model is not None)
        if run is None:
            return blocks
        for method in ("save", "load"):
            if self.model is not None and not hasattr(self.model, method):
                raise InputError(f"The model {self.name!r} cannot be stored: no {method}().")
        check_compatible(run, self.record)
        folders = [fold_folder(run, self.name, block) for block in blocks]
        finished = [read_fold(folder) for folder in folders if is_finished(folder)]
        for fold in finished:  # its weights may have been deleted to save room, but not its scores
            _ = fold.scores
        if any(map(self._may_differ_from, finished)):
            warn(
                f"{run / self.name}: folds that were finished earlier are not run again. If the "
                "model has changed since, choose another folder."
            )
        return blocks

    def _may_differ_from(self, stored: Fold) -> bool:
        """Say whether a user's model can have changed in a way that its record would not show."""
        if "sha256" not in self.record["code"]:
            return False
        has_arguments = bool(inspect.signature(type(self.model)).parameters)
        return "code" not in stored.record or (
            has_arguments and not self.record["settings"]["model"]
        )

    def train_and_test(self, block: str, folder: Path | None, options: Mapping[str, Any]) -> Fold:
        """Fit the model with the extra `options` on the other blocks, and score `block`."""
        plan, detector, model = self.plan, self.detector, self.model
        training, held_out = plan.split(block)
        started, started_cpu = time.perf_counter(), time.process_time()
        if model is not None:
            classes = plan.classes_of(training)  # not even these come from the held-out block
            fit_model(
                model, training, classes=classes, profile=plan.profile, seed=plan.seed, **options
            )
            check_fitted(model, plan.classes)
            model = own_copy(model) if self.is_callers_object else model
        fitted, fit_cpu_s = time.perf_counter(), time.process_time() - started_cpu
        tables = map_with(detector)(partial(self.predict, classes=plan.classes), held_out)
        shown = progress(tables, f"Scoring {block}", unit="file", total=len(held_out))
        scores = pd.concat(list(shown), ignore_index=True)
        timings = {"fit_s": fitted - started, "score_s": time.perf_counter() - fitted}

        untrained = [name for name in plan.classes if name not in detector.classes]
        record = {
            "format_version": FORMAT_VERSION,
            **self.record,
            "block": block,
            "classes": plan.classes,
            **evaluate(scores, held_out, untrained),
            "training": optional_dict(detector, "training"),
            "history": history_of(detector),
            "files": [_describe_file(recording) for recording in held_out],
            "timings": timings | {"fit_cpu_s": fit_cpu_s},
            "versions": library_versions(),
            "hardware": hardware(),
        }
        if record["checks"]["all_alike"]:
            warn(f"{self.name} on {block}: {ALL_ALIKE}")
        return Fold(plain(record), folder, lambda: scores, lambda: model)


def _describe_data(dataset: Dataset) -> dict[str, Any]:
    reading = dataset.reading.choices()
    if "reviewed" in reading:
        reading["reviewed"] = Path(reading["reviewed"]).name
    description = {
        "name": dataset.name,
        "fingerprint": dataset.fingerprint,
        "blocks": list(dataset.blocks),
        "files_failed": any(problem.failed for problem in dataset.problems),
        "reading": reading,
    }
    with suppress(InputError):  # a user's own file of the receipt's name is no reason to stop
        if hours := read_receipt(dataset.path).get("hours"):
            description["sample_hours"] = hours
    return description


def _describe_file(recording: Recording) -> dict[str, Any]:
    description: dict[str, Any] = {
        "file": recording.file,
        "duration_s": recording.duration_s,
        "start_utc": recording.start_utc and recording.start_utc.isoformat(),
    }
    if len(stretches := recording.info.stretches) > 1:
        description["stretches"] = [(at.offset_s, at.start_utc.isoformat()) for at in stretches]
    return description


def _store(fold: Fold, folder: Path, model: Model | None, training: Sequence[Recording]) -> None:
    """Write a fold. `fold.json` comes last, and marks it finished."""
    shutil.rmtree(folder / MODEL, ignore_errors=True)  # left by an interrupted attempt
    if model is not None:
        trained_on = describe_fit(training, fold.profile, fold.seed)
        save_model(model, folder / MODEL, trained_on=trained_on)
    with atomic(folder / SCORES) as temporary:
        fold.scores.to_parquet(temporary, index=False)
    write_json(folder / RECORD, fold.record, version=FORMAT_VERSION)
