"""The model of a scan: what its record says of it, and the copy that it keeps.

The networks are imported where they are needed, since a scan that is up to date needs none.
"""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._utils.cache import file_hash
from ..._utils.console import say
from ..._utils.files import atomic, plain, remove_leftovers
from ...audio.recording import is_simulated
from ...audio.timescale import rate_of, to_true
from ...errors import InputError, option
from ...events.calls import CallRule
from ...models.base import Model, check_thresholds, optional_dict, set_rate, true_rule
from ...models.folder import (
    CARD,
    CHECKSUM,
    SHIPPED,
    STARTER,
    model_folder,
    optional_card,
    read_rate,
)
from ...windows import SAMPLE_RATE
from ..scan.folder import StoredScan

ModelChoice = str | os.PathLike[str] | Model | None
MOST_CLASSES = 100


@dataclass(frozen=True)
class Detector:
    """A model, and the `model` entry of `run.json` for it."""

    model: Model
    record: dict[str, Any]


def open_detector(model: ModelChoice, module: str | None = None) -> Detector:
    """Load a MODEL folder, the starter by default, or take a fitted object."""
    from ...models.registry import load_model

    model = STARTER if model is None else model
    if isinstance(model, str | os.PathLike):
        fitted = load_model(model, model=module)
        trained_on = optional_card(model_folder(model)).get("trained_on", {})
    else:
        fitted, trained_on = model, optional_dict(model, "trained_on")
        if not (hasattr(model, "scores") and len(getattr(model, "classes", ()))):
            raise InputError(f"{type(model).__name__} is not a model that has been fitted.")
    check_class_count(fitted.classes, f"The model {fitted.name!r}")
    record = {
        "name": fitted.name,
        "fingerprint": fingerprint_of(model),
        "starter": fitted.name == "fcn" and trained_on.get("blocks") == ["sim-starter"],
        "simulated": is_simulated(trained_on.get("blocks", ())),
        "classes": list(fitted.classes),
        "bands": trained_on.get("bands", {}),
        "rules": rules_of(fitted),
    }
    if rate_of(fitted) != SAMPLE_RATE:
        record["rate"] = rate_of(fitted)
    if trained_on.get("audio"):
        record["trained_audio"] = trained_on["audio"]
    if trained_on.get("fine_tuned_from"):
        record["fine_tuned"] = True
    return Detector(fitted, plain(record))


def model_of_scan(scan: StoredScan, given: ModelChoice = None) -> ModelChoice:
    """Return the model that a scan goes on with: `given` if it is the scan's own, or else its copy.

    "starter" stands for the starter with which the scan was begun, so a command can be repeated.
    """
    fingerprint = scan.model["fingerprint"]
    if fingerprint and (given is None or (given == STARTER and scan.model["starter"])):
        if scan.model["starter"] and (name := starter_name(fingerprint)) != STARTER:
            say(
                f"note: this scan was begun with {name or 'an earlier starter'}, and goes on with "
                "it. A scan into a new folder uses the newest starter."
            )
        if _has_copy(scan):
            return scan.model_folder
        if name := starter_name(fingerprint):
            return SHIPPED / name
    if given is None:
        raise InputError(
            f"{scan.path}: has no copy of its model, {scan.model_name}. "
            f"Name it with {option('model')}."
        )
    is_same = fingerprint and fingerprint_of(given) == fingerprint
    if not is_same or rate_of_choice(given) != scan.analysis_rate:
        raise InputError(
            f"{scan.path}: holds the scores of another model, "
            f"{starter_name(fingerprint) or scan.model_name}. "
            "Give that one again, or name another folder."
        )
    return given


def _has_copy(scan: StoredScan) -> bool:
    folder = scan.model_folder
    return folder.is_dir() and fingerprint_of(folder) == scan.model["fingerprint"]


def keep_copy(scan: StoredScan, model: ModelChoice) -> None:
    """Copy the model into a locked scan, unless the scan has it or the model cannot be saved."""
    copy, model = scan.model_folder, STARTER if model is None else model
    if not scan.model["fingerprint"] or _has_copy(scan):
        return
    shutil.rmtree(copy, ignore_errors=True)
    remove_leftovers(copy.parent, copy.name)
    with atomic(copy) as temporary:
        temporary.mkdir()
        if not isinstance(model, str | os.PathLike):
            return model.save(temporary)
        for path in _files_of(folder := model_folder(model)):
            target = temporary / path.relative_to(folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)


def load_detector(scan: StoredScan, model: ModelChoice = None, module: str | None = None) -> Model:
    """Return a scan's model, ready to score: its own copy, or `model` if that is the same one."""
    return load_choice(scan, model_of_scan(scan, model), module)


def load_choice(scan: StoredScan, model: ModelChoice, module: str | None) -> Model:
    """Load a model that is known to be the scan's, unless it is loaded."""
    from ...models.registry import BUILT_IN, load_model

    if model is not None and not isinstance(model, str | os.PathLike):
        return model
    if module is None and scan.model["name"] not in BUILT_IN:
        raise InputError(
            f"{scan.path}: its model {scan.model['name']!r} is not a built-in one. Name its code "
            "with --module package.module:name, or in Python give the model itself as `model`."
        )
    loaded = load_model(model or scan.model_folder, model=module)
    set_rate(loaded, scan.analysis_rate)
    return loaded


def starter_name(fingerprint: str | None) -> str | None:
    """Return the name of the starter that has this fingerprint, if the package has one."""
    folders = sorted(SHIPPED.glob(f"{STARTER}*"))
    return next((folder.name for folder in folders if fingerprint_of(folder) == fingerprint), None)


def rate_of_choice(model: ModelChoice) -> int:
    """Return the sampling rate of a model, without loading it."""
    if isinstance(model, str | os.PathLike):
        return read_rate(model_folder(model))
    return rate_of(model)


def check_class_count(classes: Sequence[str], whose: str) -> None:
    """Refuse more classes than a scan and its report can hold."""
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"{whose} has {len(classes):,} classes, over the limit of {MOST_CLASSES}. Every label "
            "is a class, so check that the labels are not notes or numbers."
        )


def rules_of(model: Model) -> dict[str, CallRule]:
    """Return a model's own rules for single calls, or else rules with its thresholds."""
    thresholds = check_thresholds(model)
    limits = [None] * len(model.classes) if thresholds is None else thresholds.tolist()
    plain_rules = map(to_true(rate_of(model)).convert, map(CallRule, limits))
    rules = dict(zip(model.classes, plain_rules, strict=True))
    custom = optional_dict(model, "call_rules").items()
    return rules | {
        name: true_rule(model, rule) for name, rule in custom if isinstance(rule, CallRule)
    }


def fingerprint_of(model: ModelChoice) -> str | None:
    """Return a hash of a model's files. A model that cannot be saved has none."""
    if isinstance(model, str | os.PathLike):
        digest = hashlib.sha256()
        for path in _files_of(model_folder(model)):
            digest.update(_card_hash(path) if path.name == CARD else bytes.fromhex(file_hash(path)))
        return digest.hexdigest()
    if model is None or not hasattr(model, "save"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder))
        return fingerprint_of(folder)


def _files_of(folder: Path) -> list[Path]:
    files = filter(Path.is_file, sorted(folder.rglob("*")))
    return [path for path in files if not path.name.startswith(".") and path.suffix != ".md"]


def _card_hash(path: Path) -> bytes:
    """Hash a `model.json` as if it had no checksum, which does not change the model."""
    content = path.read_bytes()
    with suppress(ValueError, KeyError, TypeError):  # it has none, or is a user's own kind of file
        del (card := json.loads(content))[CHECKSUM]
        content = f"{json.dumps(card, indent=2)}\n".encode()
    return hashlib.sha256(content).digest()
