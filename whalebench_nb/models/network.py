"""What all the Keras networks share: recipes, storage, and a training that can be resumed.

An interrupted training goes on after its last epoch, with the same result.
"""

import hashlib
import inspect
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from glob import escape
from pathlib import Path
from types import MappingProxyType
from typing import Any, cast

import numpy as np
import pandas as pd

from .._utils.console import progress, say
from .._utils.files import atomic, remove_leftovers
from .._utils.provenance import library_versions
from ..errors import InputError, warn
from ..training import Progress, Recipe, Training
from ..windows import SAMPLE_RATE
from .base import Model
from .folder import WEIGHTS, check_weights, read_rate, write_card

_OVERHEAD = 8192  # bytes, more than HDF5 adds for an array or a layer
FORMAT_VERSION = 1  # of a checkpoint


class Network:
    """The base of the built-in models. A subclass adds a front end, layers and sampling."""

    name: str
    thread_safe = slows_by_itself = True
    recipes: Mapping[str, Recipe] = MappingProxyType({})

    def __init__(self) -> None:
        self._usual_recipes = self.recipes
        self.recipes = dict(self.recipes)  # so that a change stays with this object
        self.classes: Sequence[str] = []
        self.thresholds: Mapping[str, float] | None = None
        self.history = pd.DataFrame()
        self.training: dict[str, Any] = {}
        self.network: Any = None
        self.trained_on: dict[str, Any] = {}
        self.analysis_rate = SAMPLE_RATE  # of the recordings that it was fitted on

    @property
    def settings(self) -> dict[str, Any]:
        """The recipes."""
        return {profile: recipe.settings() for profile, recipe in self.recipes.items()}

    def overrides(self, profile: str) -> dict[str, Any]:
        """Return the fields in which a profile's recipe differs from the model's usual one."""
        if profile not in self.recipes or profile not in self._usual_recipes:
            return {}
        usual, fields = vars(self._usual_recipes[profile]), vars(self.recipes[profile])
        return {name: fields[name] for name in sorted(fields) if fields[name] != usual.get(name)}

    def save(self, folder: Path) -> None:
        """Write the weights and `model.json`.

        The layers are rebuilt in code on loading: a `.keras` file does not open in an older Keras.
        """
        self._require_fit()
        with atomic(Path(folder) / WEIGHTS) as temporary:
            # HDF5 crashes the process on a full disk, so first see that there is room.
            sizes = (weights.nbytes + _OVERHEAD for weights in self.network.get_weights())
            temporary.write_bytes(bytes(sum(sizes) + _OVERHEAD * len(self.network.layers)))
            self.network.save_weights(temporary)
        write_card(cast(Model, self), Path(folder), trained_on=self.trained_on, checksum=True)

    def _restore(self, folder: Path, card: Mapping[str, Any]) -> None:
        try:
            self._load_weights(folder / WEIGHTS, card["classes"])
        except Exception:  # damage can make HDF5 raise almost anything
            what = "missing, damaged, or of another network"
            raise InputError(f"{folder / WEIGHTS}: {what}.") from None
        check_weights(folder, card)
        self.thresholds, self.analysis_rate = card["thresholds"], read_rate(folder)
        self.training, self.trained_on = card["training"], card["trained_on"]

    def _load_weights(self, path: Path, classes: Sequence[str]) -> None:
        raise NotImplementedError

    def _require_fit(self) -> None:
        if not self.classes:
            raise InputError(f"The model {self.name!r} has not been fitted or loaded yet.")


@dataclass(frozen=True)
class Checkpoints:
    """The checkpoints of one training, which are hidden files beside its `model_folder`.

    `key` describes the data and the settings, so that no other training resumes from them.
    """

    model_folder: Path
    key: str

    def path_for(self, training: Training) -> Path:
        """Return the checkpoint of a new training, named by all that it starts from."""
        start = (training.recipe, len(training.train_set), training.rng.bit_generator.state)
        digest = hashlib.sha256(repr((self.key, start, library_versions())).encode())
        for variable in _variables(training):
            digest.update(variable.numpy().tobytes())
        name = f".{self.model_folder.name}.checkpoint-{digest.hexdigest()[:16]}.npz"
        return self.model_folder.with_name(name)

    def remove(self) -> None:
        """Delete the checkpoints, once the model is stored."""
        name = f".{escape(self.model_folder.name)}.checkpoint-*.npz"
        remove_leftovers(self.model_folder.parent, name)
        for path in self.model_folder.parent.glob(name):
            path.unlink(missing_ok=True)


@contextmanager
def resumable(
    model: Model | None, model_folder: Path | None, key: object
) -> Iterator[dict[str, Any]]:
    """Yield the extra arguments for `model.fit`: `checkpoints`, if it takes that argument.

    The checkpoints are deleted when the `with` block ends without an error.
    """
    if model and model_folder and "checkpoints" in inspect.signature(model.fit).parameters:
        checkpoints = Checkpoints(model_folder.absolute(), repr(key))
        yield {"checkpoints": checkpoints}
        checkpoints.remove()
    else:
        yield {}


def train(training: Training, checkpoints: Checkpoints | None) -> pd.DataFrame:
    """Run a `Training` with a progress bar and a checkpoint for each epoch. Return its history."""
    path = checkpoints.path_for(training) if checkpoints else None
    if path and path.exists():
        restore_checkpoint(training, path)
    total = training.schedule.steps - training.done
    with progress(None, "Training", unit="batch", total=total) as bar:
        for _ in training.epochs(after_step=bar.update):
            if path:
                save_checkpoint(training, path)
    return pd.DataFrame(training.history)


def save_checkpoint(training: Training, path: Path) -> None:
    """Store the variables, the best weights so far, and how far the training has come."""
    state = {
        "format_version": FORMAT_VERSION,
        "done": training.done,
        "history": training.history,
        "rng": training.rng.bit_generator.state,
        "schedule": asdict(training.schedule.progress),
    }
    arrays = [*(variable.numpy() for variable in _variables(training)), *training.best_weights]
    with atomic(path) as temporary:
        np.savez(temporary, *arrays, state=np.frombuffer(json.dumps(state).encode(), np.uint8))


def restore_checkpoint(training: Training, path: Path) -> None:
    """Bring a training that has not begun to where it was saved."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            state = json.loads(stored["state"].tobytes())
            arrays = [stored[f"arr_{number}"] for number in range(len(stored.files) - 1)]
    except Exception:  # which depends on where the damage is
        warn(f"{path} is damaged, so this training starts again.")
        return
    variables = _variables(training)
    for variable, array in zip(variables, arrays, strict=False):
        variable.assign(array)
    training.best_weights = arrays[len(variables) :]
    training.done, training.history = state["done"], state["history"]
    training.rng.bit_generator.state = state["rng"]
    training.schedule.progress = Progress(**state["schedule"])
    say(f"Training goes on after epoch {len(training.history)}.")


def _variables(training: Training) -> list[Any]:
    """Return what training changes. The network's variables include the state of its dropout."""
    return [*training.network.variables, *training.optimizer.variables]
