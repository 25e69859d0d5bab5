"""A MODEL folder: `model.json`, and whatever the model saves beside it."""

import json
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from .._utils.cache import file_hash
from .._utils.files import atomic, read_json, validated, write_json
from ..audio.timescale import ANALYSIS_RATES, rate_of
from ..errors import InputError
from ..windows import SAMPLE_RATE
from .base import Model, optional_dict

FORMAT_VERSION = 2
CARD = "model.json"
WEIGHTS = "model.weights.h5"
CHECKSUM = "weights_sha256"
STARTER = "starter"
SHIPPED = Path(__file__).parent  # `starter` is the newest, and the earlier ones have a number


@dataclass
class _Rate:
    rate: Annotated[int, Field(strict=True, ge=ANALYSIS_RATES[0], le=ANALYSIS_RATES[1])]


@dataclass
class _TrainedOn:
    blocks: list[str] = field(default_factory=list)
    bands: dict[str, tuple[float, float]] = field(default_factory=dict)


@dataclass
class _NetworkCard:
    """What a built-in network needs of its `model.json`."""

    classes: Annotated[list[str], Field(min_length=1)]
    thresholds: dict[str, float] | None
    settings: dict[str, Any]
    training: dict[str, Any]
    trained_on: _TrainedOn


def write_card(
    model: Model, folder: Path, *, trained_on: dict[str, Any], checksum: bool = False
) -> None:
    """Write the `model.json` that describes `model`, perhaps with its weights' `checksum`."""
    card = {
        "rate": rate_of(model),
        **({CHECKSUM: file_hash(folder / WEIGHTS)} if checksum else {}),
        "name": model.name,
        "settings": optional_dict(model, "settings"),
        "classes": list(model.classes),
        "thresholds": None if model.thresholds is None else dict(model.thresholds),
        "trained_on": trained_on,
        "training": optional_dict(model, "training"),
    }
    write_json(folder / CARD, card, version=FORMAT_VERSION)


def save_model(model: Model, folder: Path, *, trained_on: dict[str, Any]) -> None:
    """Write a MODEL folder, whole or not at all, where there is none or an empty one."""

    def write(target: Path) -> None:
        model.save(target)
        if not (target / CARD).exists():
            write_card(model, target, trained_on=trained_on)
        elif read_rate(target) != rate_of(model):
            raise InputError(
                f"The model {model.name!r} saves a {CARD} of its own, so its rate cannot be "
                "stored. Give that file another name."
            )

    if folder.is_dir():  # It is filled, since it may be in use or on another disk than its parent.
        with tempfile.TemporaryDirectory(prefix=".whalebench-", dir=folder) as draft:
            write(Path(draft))
            for path in sorted(Path(draft).iterdir(), key=lambda path: path.name == CARD):
                path.replace(folder / path.name)
    else:
        with atomic(folder) as temporary:
            temporary.mkdir()
            write(temporary)


def model_folder(name: str | os.PathLike[str]) -> Path:
    """Return the folder that `name` stands for. A starter's name means the package's own."""
    starters = [path.name for path in SHIPPED.glob(f"{STARTER}*")]
    if name in starters and not Path(name, CARD).exists():
        return SHIPPED / name
    folder = Path(name)
    if folder.name in (CARD, WEIGHTS) and folder.is_file():
        return folder.parent
    if not folder.is_dir():
        raise InputError(f"{folder}: no such model folder. `whalebench train` makes one.")
    return folder


def read_card(folder: Path) -> dict[str, Any]:
    """Read a folder's `model.json`, which must be one that whalebench wrote."""
    card = read_json(folder / CARD, version=FORMAT_VERSION)
    validated(str, card.get("name"), folder / CARD)
    return card


def read_network_card(folder: Path, name: str) -> dict[str, Any]:
    """Read the `model.json` of the network with this `name`, and check its entries."""
    card = read_card(folder)
    if card["name"] != name:
        raise InputError(f"{folder}: holds the model {card['name']!r}, not {name!r}.")
    validated(_NetworkCard, card, folder / CARD)
    return card


def optional_card(folder: Path) -> dict[str, Any]:
    """Return `model.json`, or nothing for a user's model that has none, or one of another kind."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        if isinstance((card := json.loads((folder / CARD).read_bytes()))["trained_on"], dict):
            return dict(card)
    return {}


def read_rate(folder: Path) -> int:
    """Return a stored model's sampling rate."""
    if optional_card(folder).get("format_version", 1) == 1:
        return SAMPLE_RATE
    return validated(_Rate, read_card(folder), folder / CARD).rate


def check_weights(folder: Path, card: Mapping[str, Any]) -> None:
    """Refuse weights that are not those that were saved, which may load and score all the same."""
    if CHECKSUM in card and file_hash(folder / WEIGHTS) != card[CHECKSUM]:
        raise InputError(
            f"{folder / WEIGHTS}: damaged, as it has changed since it was saved. If you changed "
            f"it yourself, take {CHECKSUM} out of {CARD}."
        )
