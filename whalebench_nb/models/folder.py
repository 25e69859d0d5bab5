"""A MODEL folder: `model.json`, and whatever the model saves beside it."""

from pathlib import Path
from typing import Any

from ..storage import read_json, write_json
from .interface import Model, optional_dict

FORMAT_VERSION = 1
CARD = "model.json"
WEIGHTS = "model.weights.h5"


def write_card(model: Model, folder: Path, *, trained_on: dict[str, Any]) -> None:
    """Write the `model.json` that describes `model`."""
    thresholds = model.thresholds
    card = {
        "name": model.name,
        "settings": optional_dict(model, "settings"),
        "classes": list(model.classes),
        "thresholds": None if thresholds is None else dict(thresholds),
        "trained_on": trained_on,
        "training": optional_dict(model, "training"),
    }
    write_json(folder / CARD, card, version=FORMAT_VERSION)


def read_card(folder: Path) -> dict[str, Any]:
    """Read a folder's `model.json`."""
    keys = ("name", "settings", "classes", "thresholds", "trained_on", "training")
    return read_json(folder / CARD, version=FORMAT_VERSION, keys=keys)
