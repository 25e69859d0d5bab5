"""A finished fold, in memory and in its folder, and its description."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from .._utils.files import read_json, validated
from ..audio.library import COPIED_BOXES
from ..audio.recording import is_simulated
from ..errors import InputError
from ..labels import NOISE
from ..models.base import PROFILES, Model
from ..models.network import Network
from ..models.registry import load_model
from ..windows import SAMPLE_RATE

FORMAT_VERSION = 1
RECORD, SCORES, MODEL, NOTEBOOK = "fold.json", "scores.parquet", "model", "fold.ipynb"
METRIC_NAMES = {"tcr": "TCR", "nmr": "NMR", "cmr": "CMR", "f": "F"}
COMPARED = METRIC_NAMES | {"tcr_at_1pct_nmr": "TCR at 1% NMR"}
PAPER_RULE = "paper_rule_"  # before a metric's name, where a model has used thresholds instead
ALL_ALIKE = "Every window got the same prediction, so the metrics show no skill."
_ANEW = "Move this fold's folder out of the run, and the same command runs it anew."


def fold_folder(run: Path, model_name: str, block: str) -> Path:
    """Return where a run keeps a fold, which no name can steer out of it."""
    for name in (model_name, block):
        if Path(name).name != name or not name or name.startswith(".") or "\0" in name:
            raise InputError(f"{run}: {name!r} cannot name a folder in it. Rename it.")
    return run / model_name / block


def is_finished(folder: Path) -> bool:
    """Say whether a fold's folder has the file that is written last."""
    return (folder / RECORD).exists()


def columns_of(scores: pd.DataFrame, kind: str) -> pd.DataFrame:
    """Return the `truth`, `score` or `predicted` columns of a fold's scores, named by class."""
    names = [name for name in scores.columns if name.startswith(f"{kind}_")]
    return scores[names].rename(columns=lambda name: name.removeprefix(f"{kind}_"))


def name_data(name: str, *, simulated: bool) -> str:
    """Name a data folder, so that simulated audio never passes for real audio."""
    return f"{name} (SIMULATED audio)" if simulated else name


def list_metrics(metrics: dict[str, float], prefix: str = "") -> str:
    """List the four metrics whose names start with `prefix`."""
    values = {shown: metrics[prefix + name] for name, shown in METRIC_NAMES.items()}
    return ", ".join(f"{name} {value:.3f}" for name, value in values.items()).replace("nan", "-")


def rate_in(record: dict[str, Any]) -> int:
    """Return the sampling rate in a fold's record, which lists only what is not at its default."""
    return int(record["data"].get("reading", {}).get("rate", SAMPLE_RATE))


def settings_in_use(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the model's part of a fold's `settings`, without the recipes of other profiles."""
    return {
        name: value
        for name, value in settings["model"].items()
        if name == settings["profile"] or name not in PROFILES or not isinstance(value, dict)
    }


@dataclass(frozen=True, eq=False)
class Fold:
    """One model, trained on all blocks but one and tested on that one.

    Attributes
    ----------
    record : dict
        What `fold.json` holds.
    folder : Path or None
        Where the fold is stored, if it is.
    """

    record: dict[str, Any]
    folder: Path | None
    _get_scores: Callable[[], pd.DataFrame] = field(repr=False)
    _get_model: Callable[[], Model | None] = field(repr=False)

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={self.metrics[name]:.3f}" for name in METRIC_NAMES)
        return f"Fold({self.model_name!r}, {self.block!r}, {shown})"

    @property
    def model_name(self) -> str:
        """The model's name."""
        return str(self.record["model"])

    @property
    def block(self) -> str:
        """The held-out block."""
        return str(self.record["block"])

    @property
    def profile(self) -> str:
        """How long the model was trained."""
        return str(self.record["settings"]["profile"])

    @property
    def seed(self) -> int:
        """The random seed."""
        return int(self.record["settings"]["seed"])

    @property
    def rate(self) -> int:
        """The sampling rate of the analysis, in Hz."""
        return rate_in(self.record)

    @property
    def fingerprint(self) -> str:
        """The hash of the data, as `Dataset.fingerprint` gives it."""
        return str(self.record["data"]["fingerprint"])

    @property
    def hours(self) -> float:
        """The length of the held-out block."""
        return float(sum(file["duration_s"] for file in self.record["files"]) / 3600)

    @property
    def detections_from(self) -> str | None:
        """The tables of another tool that the fold scores, if it trained no model."""
        source: str | None = self.record["training"].get("detections_from")
        return source

    @property
    def simulated(self) -> bool:
        """Whether any of the data is simulated."""
        return is_simulated(self.record["data"]["blocks"])

    @property
    def metrics(self) -> dict[str, float]:
        """`tcr`, `nmr`, `cmr`, `f`, `tcr_at_1pct_nmr` and the rest; NaN where undefined."""
        stored = self.record["metrics"]
        return {name: math.nan if value is None else value for name, value in stored.items()}

    @property
    def confusion(self) -> pd.DataFrame:
        """Counts of windows, with the truth in rows and the prediction in columns."""
        names = [*self.record["classes"], NOISE]
        table = pd.DataFrame(self.record["confusion"], names, names)
        return table.rename_axis(index="truth", columns="predicted")

    @property
    def by_class(self) -> pd.DataFrame:
        """Each call class's true windows, its recall, and its false alarms per Noise window."""
        metrics, windows = self.metrics, self.record["checks"]["windows"]
        rows = {
            name: (windows[name], metrics[f"tcr_{name}"], metrics[f"nmr_{name}"])
            for name in self.record["classes"]
        }
        return pd.DataFrame.from_dict(rows, "index", columns=["windows", "tcr", "nmr"])

    @property
    def history(self) -> pd.DataFrame:
        """The model's training, a row an epoch. Empty if the model keeps none."""
        return pd.DataFrame(self.record["history"]).infer_objects()

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for every window of the held-out block, as in `scores.parquet`."""
        return self._get_scores()

    @cached_property
    def model(self) -> Model:
        """The trained model."""
        if self.detections_from or (model := self._get_model()) is None:
            raise InputError(f"The fold has no model. It scores {self.detections_from}.")
        return model

    def describe(self) -> str:
        """Say what was run on what, and what a reader of the metrics should know."""
        record, checks = self.record, self.record["checks"]
        blocks, passes = len(record["data"]["blocks"]), record["training"].get("window_passes")
        training = f"on {blocks - 1} of {blocks} blocks, "
        training += f"{passes:,} window passes " if passes else ""
        if "fit_cpu_s" in (timings := record["timings"]):
            training += f"in {timings['fit_cpu_s']:.0f} processor seconds ({record['hardware']})"
        else:
            training += f"in {timings['fit_s']:.0f} s ({record['hardware']})"
        if self.detections_from:
            training = f"elsewhere. Its detections are from {self.detections_from}"
        lines = [
            f"Data:     {name_data(record['data']['name'], simulated=self.simulated)}",
            f"Model:    {self.model_name}, {name_settings(self)}",
            f"Trained:  {training}",
            f"Held out: {self.block}, {self.hours:.1f} hours with {checks['calls']:,} calls",
            f"Windows:  {checks['windows'][NOISE]:,} Noise, {checks['partial_windows']:,} partial, "
            + ", ".join(f"{checks['windows'][name]:,} {name}" for name in record["classes"]),
        ]
        if "sha256" in (code := record.get("code", {})) and not self.detections_from:
            lines.append(f"Code:     {code['module']}:{code['qualname']}, {code['sha256'][:8]}")
        if changes := name_overrides(self):
            lines.append(f"Settings: the recipe was changed to {changes}.")
        return "\n".join([*lines, *(f"Note:     {note}" for note in _notes(self))])


def name_settings(fold: Fold) -> str:
    """Name the profile and the seed, and the sampling rate unless it is the paper's."""
    rate = "" if fold.rate == SAMPLE_RATE else f", at {fold.rate} Hz"
    return f"profile {fold.profile}, seed {fold.seed}{rate}"


def name_overrides(fold: Fold) -> str:
    """List the fields of the recipe that were changed for a fold, as NAME=VALUE."""
    overrides = fold.record["settings"].get("overrides", {})
    return ", ".join(f"{name}={value}" for name, value in overrides.items())


def _notes(fold: Fold) -> Iterator[str]:
    checks, training, metrics = fold.record["checks"], fold.record["training"], fold.metrics
    if f"{PAPER_RULE}f" in metrics:
        yield "Unlike in the paper, thresholds were chosen on separate validation recordings."
        yield f"With these thresholds: {list_metrics(metrics)}."
        yield f"By the paper's rule, the most probable class: {list_metrics(metrics, PAPER_RULE)}."
    if count := training.get("epochs_on_all"):
        yield f"Few recordings could validate, so the last {count} epochs trained on them too."
    if checks["all_alike"]:
        yield ALL_ALIKE
    if fold.record["data"]["files_failed"]:
        yield "Some of the data could not be used: `whalebench inspect` lists it."
    if count := checks.get("copied_dswp_boxes"):
        yield f"Known fault: {COPIED_BOXES}. This block has {count:,} of them."
        yield f"With the copied boxes, as in the paper: {list_metrics(metrics)}."
        yield f"Without the copied boxes: {list_metrics(metrics, 'without_copied_dswp_')}."
    if count := checks.get("excluded_windows"):
        yield f"Windows that were not reviewed or span a gap, and are not scored: {count:,}."
    if names := checks["absent_classes"]:
        yield f"Absent here, and left out of the means: {', '.join(names)}."
    if names := checks["untrained_classes"]:
        yield f"Not in the training blocks, and never predicted: {', '.join(names)}."
    if count := checks["calls_labelling_no_window"]:
        yield f"Calls that miss the grid, and label no window: {count}."
    if {"windows", "windows_wanted"} <= set(training) and (names := training.get("short_classes")):
        counts = ", ".join(f"{name} {training['windows'][name]:,}" for name in names)
        yield f"Short of the {training['windows_wanted']:,} training windows wanted: {counts}."


@dataclass
class _Settings:
    profile: str
    seed: int
    merge: list[str]
    model: dict[str, Any]


@dataclass
class _Data:
    name: str
    fingerprint: str
    blocks: list[str]
    files_failed: bool


@dataclass
class _Checks:
    windows: dict[str, int]
    partial_windows: int
    calls: int
    calls_labelling_no_window: int
    absent_classes: list[str]
    untrained_classes: list[str]
    all_alike: bool


@dataclass
class _Record:
    """What `fold.json` holds in every release. It may hold more."""

    model: str
    block: str
    settings: _Settings
    data: _Data
    classes: list[str]
    metrics: dict[str, float | None]
    confusion: list[list[int]]
    checks: _Checks
    training: dict[str, Any]
    history: dict[str, list[Any]]
    files: list[dict[str, Any]]
    timings: dict[str, float]
    versions: dict[str, str]
    hardware: str


def read_fold(folder: Path, model: Model | None = None) -> Fold:
    """Open a stored fold. Its scores, and its weights into `model`, are read when first used."""
    path = folder / RECORD
    record = read_json(path, version=FORMAT_VERSION, advice=_ANEW)
    if lacking := METRIC_NAMES.keys() - validated(_Record, record, path, _ANEW).metrics:
        raise InputError(f"{path}: damaged, as {min(lacking)} is missing. {_ANEW}")
    return Fold(
        record,
        folder,
        partial(_read_scores, folder),
        lambda: load_model(folder / MODEL, model=None if model is None else own_copy(model)),
    )


def _read_scores(folder: Path) -> pd.DataFrame:
    """Read the window scores of a stored fold."""
    try:
        return pd.read_parquet(folder / SCORES)
    except (OSError, ValueError):
        raise InputError(f"{folder / SCORES}: missing or damaged. {_ANEW}") from None


def own_copy(model: Model) -> Model:
    """Copy a model, so that fitting or loading another fold into it leaves this fold's alone."""
    try:
        return copy.copy(model) if isinstance(model, Network) else copy.deepcopy(model)
    except (TypeError, ValueError, RuntimeError):  # it holds what cannot be copied, such as a lock
        return copy.copy(model)
