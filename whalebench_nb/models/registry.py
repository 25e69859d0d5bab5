"""Makes and loads models by name: the built-in ones, or a user's `package.module:name`."""

import ast
import copy
import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError

from ..errors import InputError, option, require_choice
from .animal_spot import AnimalSpot
from .base import Model, set_rate
from .cnn import CNN
from .fcn.model import FCN
from .folder import model_folder, read_card, read_rate
from .koogu import Koogu
from .network import Network

BUILT_IN: dict[str, Callable[[], Model]] = {
    "cnn": CNN,
    "animal-spot": AnimalSpot,
    "koogu": Koogu,
    "fcn": FCN,
}


def configured_model(model: str | Model, profile: str, settings: Mapping[str, Any]) -> Model:
    """Return a model to fit, with `settings` in place of those fields of its recipe."""
    made = make_model(model)
    if settings:
        if not isinstance(made, Network):
            raise InputError(
                f"The model {made.name!r} has no recipe, so {', '.join(settings)} cannot be set. "
                "Settings apply to the built-in networks and their subclasses."
            )
        override(made, profile, settings)
    return made


def make_model(model: str | Model) -> Model:
    """Make a model that has not been trained yet.

    Parameters
    ----------
    model : str or Model
        The name of a built-in model: "cnn", "animal-spot", "koogu" or "fcn". Or an object, which
        is checked and returned. Or `package.module:name`, where the name is a class, a function
        that returns a model, or an object to copy.

    Returns
    -------
    Model
        A built-in one also has `recipes`, and `build(n_outputs)` for its Keras network.

    Examples
    --------
    >>> make_model("cnn").recipes["paper"].learning_rate
    0.0001
    """
    if isinstance(model, str) and ":" not in model:
        require_choice("model", model, [*BUILT_IN, "package.module:name"])
        return BUILT_IN[model]()
    made: Any = _import(model) if isinstance(model, str) else model
    if isinstance(made, type) or (callable(made) and not hasattr(made, "fit")):
        try:
            inspect.signature(made).bind()
        except TypeError:
            raise InputError(
                f"The model {model!r} needs arguments. Name a function that makes it."
            ) from None
        made = made()
    elif isinstance(model, str):
        made = copy.deepcopy(made)  # so that no fold sees what another has learnt

    label = repr(model) if isinstance(model, str) else type(made).__name__
    if missing := [name for name in ("name", "fit", "scores") if not hasattr(made, name)]:
        raise InputError(f"{label} is not a model: it has no {', '.join(missing)}.")
    check_model_name(made.name, label)
    if made.name in BUILT_IN and type(made) is not BUILT_IN[made.name]:
        raise InputError(f"{label} has the name {made.name!r} of a built-in model. Choose another.")
    return cast(Model, made)


def check_fitted(model: Model, classes: Sequence[str]) -> None:
    """Raise an `InputError` unless `fit` has left the model with some of `classes`."""
    if missing := [name for name in ("classes", "thresholds") if not hasattr(model, name)]:
        raise InputError(f"The model {model.name!r} has no `{missing[0]}` after fit().")
    if not len(model.classes) or set(model.classes) - set(classes):
        raise InputError(
            f"The model {model.name!r} scores the classes {list(model.classes)}, "
            f"but the data has {list(classes)}."
        )


def check_model_name(name: object, owner: str) -> None:
    """Raise an `InputError` unless `name` can be the name of a folder in a run."""
    if not (isinstance(name, str) and re.fullmatch(r"\w([\w .+()=,-]*[\w)])?", name)):
        raise InputError(
            f"{owner} has the name {name!r}, which cannot name a folder. "
            "Use letters, digits, '-' and '_'."
        )


def load_model(folder: str | os.PathLike[str], *, model: str | Model | None = None) -> Model:
    """Load a trained model.

    Parameters
    ----------
    folder : path
        A model folder, as `train` writes it. "starter" is the model that comes with the package,
        and "starter-1" and "starter-2" are the earlier ones.
    model : str or Model, optional
        The code of a model that is not built in, as for `make_model`. You must give it again,
        because a stored model never causes an import.

    Returns
    -------
    Model
        The model, ready to score audio.
    """
    folder = model_folder(folder)
    if model is None:
        model = read_card(folder)["name"]
        if model not in BUILT_IN:
            raise InputError(
                f"{folder}: {model!r} is not a built-in model. Name its code with "
                f"{option('model', 'package.module:name', flag='--module')}."
            )
    empty = make_model(model)
    loaded = empty.load(folder) or empty
    set_rate(loaded, read_rate(folder))
    return loaded


def _import(spec: str) -> Any:
    module_name, _, name = spec.partition(":")
    if not all(part.isidentifier() for part in [*module_name.split("."), name]):
        raise InputError(f"The model {spec!r} is not of the form package.module:name.")
    # `python -m` looks in the current folder, and the `whalebench` script should do the same.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise InputError(f"The model {spec!r} cannot be imported: {error}.") from None
    if not hasattr(module, name):
        raise InputError(f"The model {spec!r} does not exist: {module_name} has no {name!r}.")
    return getattr(module, name)


_WORDS = {"true": True, "false": False, "none": None}


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Convert texts of the form `NAME=VALUE` to a dictionary.

    >>> parse_overrides(["learning_rate=1e-4", "keep=last", "tenth_from=10,30", "cosine=true"])
    {'learning_rate': 0.0001, 'keep': 'last', 'tenth_from': (10, 30), 'cosine': True}
    """
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        name, _, text = (part.strip() for part in assignment.partition("="))
        if not (name and text):
            raise InputError(f"{assignment!r} is not of the form NAME=VALUE, as in epochs=10.")
        if name in overrides:
            raise InputError(f"The setting {name!r} is given twice.")
        try:
            overrides[name] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            overrides[name] = _WORDS.get(text.lower(), text)
    return overrides


def override(network: Network, profile: str, overrides: Mapping[str, Any]) -> None:
    """Change fields of one profile's recipe in this `network`, after checking each of them."""
    require_choice("profile", profile, network.recipes)
    recipe = network.recipes[profile]
    for name, value in overrides.items():
        require_choice(f"setting of {network.name}", name, sorted(vars(recipe)))
        # pydantic would take True for the number 1.
        if isinstance(value, bool) and not isinstance(getattr(recipe, name), bool):
            raise InputError(f"The setting {name} cannot be {value!r}.")
    values = vars(recipe) | dict(overrides)
    if not isinstance(values["tenth_from"], list | tuple):
        values["tenth_from"] = [values["tenth_from"]]
    try:
        changed = TypeAdapter(type(recipe)).validate_python(values)
    except ValidationError as error:
        fault = error.errors()[0]
        name, cause = str(fault["loc"][0]), fault["msg"].removeprefix("Input ")
        raise InputError(f"The setting {name} {cause}, got {fault['input']!r}.") from None
    network.recipes = {**network.recipes, profile: changed}
