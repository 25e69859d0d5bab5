"""The paper's CNN as a model that can be benchmarked and stored, and as a class to derive from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .. import cnn
from .._utils.cache import cached
from .._utils.parallel import thread_map
from ..audio.recording import Recording
from ..audio.timescale import to_true
from ..errors import InputError, check_seed, require_choice
from ..images import MEMORY_S, cnn_images
from ..labels import NOISE
from ..metrics import ENOUGH_RECORDINGS, choose_thresholds
from ..training import (
    Training,
    WindowRecipe,
    Windows,
    choose_windows,
    keras,
    reset_keras,
    tensorflow,
    window_loss,
)
from ..windows import HOP_S, WINDOW, WINDOW_S, Array, cut_windows
from .base import Scores, common_rate, describe_fit, for_each_recording
from .folder import read_network_card
from .network import Checkpoints, Network, train

_ON_ALL = 0.6  # of the training of a small data set


class CNN(Network):
    """The paper's CNN, and the class from which to derive a Keras network of your own.

    A subclass needs a `name` and a method `build`. It gets the paper's images, the same training
    windows, the recipes with `--set`, thresholds from the validation recordings, and storage.

    Attributes
    ----------
    recipes : dict of profile to recipe
        How the network is trained at "quick", "standard" and "paper".
    network : keras.Model
        The trained network, after `fit` or `load`.
    thresholds : dict of class to float, or None
        What `fit` has chosen. It is None where the paper's rule predicts the most probable class.
    history : DataFrame
        The losses and accuracies, with a row for each epoch.

    Examples
    --------
    >>> class Linear(CNN):
    ...     name = "linear"
    ...
    ...     def build(self, n_outputs):
    ...         from keras import Input, Sequential, layers
    ...
    ...         steps = [Input((90, 30, 1)), layers.Rescaling(1 / 255), layers.Flatten()]
    ...         return Sequential([*steps, layers.Dense(n_outputs, activation="softmax")])
    >>> Linear().recipes["quick"].batch_size
    32
    """

    name = "cnn"
    context_s = MEMORY_S
    recipes: Mapping[str, WindowRecipe] = cnn.RECIPES
    paper_threshold: float | None = None  # None predicts the most probable class
    _scoring_batch = 32

    def __init__(self) -> None:
        super().__init__()
        self.design: dict[str, Any] = {}  # see `WindowRecipe.design`

    def build(self, n_outputs: int) -> Any:
        """Return the untrained Keras network.

        Parameters
        ----------
        n_outputs : int
            The number of call classes, and one for Noise.

        Returns
        -------
        keras.Model
            It takes images of shape (90, 30, 1) with values from 0 to 255, and ends in a softmax.
        """
        return cnn.build(n_outputs)

    def fit(
        self,
        recordings: Sequence[Recording],
        *,
        classes: Sequence[str],
        profile: str,
        seed: int,
        checkpoints: Checkpoints | None = None,
    ) -> None:
        """Train on windows of `recordings`, and choose the thresholds on the validation windows.

        A small data set cannot spare its validation recordings. So if they are few, the last part
        of the training comes after the thresholds are chosen, and draws from all recordings.
        """
        require_choice("profile", profile, self.recipes)
        recipe, rng = self.recipes[profile], np.random.default_rng(seed)
        slowed, outputs = [recording.slowed() for recording in recordings], [*classes, NOISE]
        drawn = choose_windows(slowed, classes, recipe, rng)
        train_set, validation_set = self._examples(slowed, drawn, classes, recipe)

        reset_keras(seed)
        self.design = recipe.design()
        self._set_network(self._checked_network(len(outputs)), classes)
        loss = window_loss(self._loss())
        validated = drawn[drawn["validation"]]
        first, last = _stages(recipe, n_validated := validated["recording"].nunique())
        training = Training(self.network, loss, train_set, validation_set, first, rng)
        self.history = train(training, checkpoints)

        labels = validated["label"].to_numpy(object)
        truth = pd.DataFrame(labels[:, None] == outputs, columns=outputs)
        self.thresholds = self._choose_thresholds(truth, validation_set, recipe, n_validated)
        if last:
            of_all = choose_windows(slowed, classes, last, rng)
            train_set, validation_set = self._examples(slowed, of_all, classes, last)
            training = Training(self.network, loss, train_set, validation_set, last, rng)
            more = train(training, checkpoints)
            more[["epoch", "window_passes"]] += self.history[["epoch", "window_passes"]].max()
            self.history = pd.concat([self.history, more], ignore_index=True)
        self.training = _count_windows(drawn, classes, recipe)
        self.training["window_passes"] = int(self.history["window_passes"].iloc[-1])
        if recipe.least_recall is not None:
            self.training["thresholds"] = self.thresholds
        if last:
            self.training["epochs_on_all"] = len(more)
        if self.design:
            self.training["design"] = self.design
        self.analysis_rate = common_rate(recordings)
        self.trained_on = describe_fit(recordings, profile, seed)

    def scores(self, samples: NDArray[np.float32]) -> Scores:
        """Return each window's probability of each call class."""
        self._require_fit()
        values = self._probabilities(self._windows(samples))
        scores = Scores(start_s=0.0, hop_s=HOP_S, span_s=WINDOW_S, values=values)
        return to_true(self.analysis_rate).convert(scores)

    def load(self, folder: Path) -> Self:
        """Restore a saved network, and return it."""
        card = read_network_card(Path(folder), self.name)
        tensorflow()  # so that a failure to import it is not taken for damaged weights
        self.design = card["training"].get("design", {})
        self._restore(Path(folder), card)
        return self

    # ANIMAL-SPOT and Koogu replace some of the next six methods.

    def _windows(self, samples: NDArray[np.float32]) -> Array:
        """Return a recording's windows, in the form in which training keeps them in memory."""
        return cnn_images(samples)

    def _training_windows(self, samples: NDArray[np.float32]) -> Array:
        """Return `_windows` from the cache, since every fold but one trains on this recording."""
        return cached(samples, "cnn", lambda: cnn_images(samples))

    def _prepare(self, windows: Array, rng: np.random.Generator | None) -> Array:
        """Turn a batch of windows into the network's input, augmented if there is an `rng`."""
        return windows[..., None]

    def _targets(
        self, drawn: pd.DataFrame, recordings: Sequence[Recording], classes: Sequence[str]
    ) -> Array:
        """Return a row for each drawn window, with a column for each class and for Noise."""
        return np.asarray(drawn["label"].to_numpy(object)[:, None] == [*classes, NOISE])

    def _weights(self, targets: Array, recipe: WindowRecipe) -> Array:
        return np.ones(len(targets))

    def _loss(self) -> Any:
        return keras().losses.CategoricalCrossentropy()

    def _examples(
        self,
        recordings: Sequence[Recording],
        drawn: pd.DataFrame,
        classes: Sequence[str],
        recipe: WindowRecipe,
    ) -> list[Windows]:
        """Return the drawn windows for training, and those for validation."""
        blank = self._windows(np.zeros(0, np.float32))
        windows = _gather(recordings, drawn, self._training_windows, blank)
        targets = self._targets(drawn, recordings, classes).astype(np.float32)
        parts = (~drawn["validation"].to_numpy(), drawn["validation"].to_numpy())
        weights = self._weights(targets, recipe).astype(np.float32)
        return [Windows(windows[i], targets[i], weights[i], self._prepare) for i in parts]

    def _choose_thresholds(
        self, truth: pd.DataFrame, validation: Windows, recipe: WindowRecipe, n_recordings: int
    ) -> dict[str, float] | None:
        if recipe.least_recall is not None:
            scores = pd.DataFrame(self._probabilities(validation.windows), columns=self.classes)
            return choose_thresholds(
                truth, scores, least_recall=recipe.least_recall, n_recordings=n_recordings
            )
        threshold = self.paper_threshold
        return None if threshold is None else dict.fromkeys(self.classes, threshold)

    def _probabilities(self, windows: Array) -> NDArray[np.float32]:
        size, values = self._scoring_batch, np.empty((len(windows), len(self.classes)), np.float32)

        def fill(first: int) -> None:
            inputs = self._prepare(windows[first : first + size], None)
            values[first : first + size] = self._predict(inputs).numpy()[:, :-1]

        list(thread_map(fill, range(0, len(windows), size)))
        return values

    def _checked_network(self, n_outputs: int) -> Any:
        """Build the network, and try it on a window of noise, since it may be a user's."""
        network, noise = self.build(n_outputs), np.random.default_rng(0).normal(size=WINDOW)
        inputs = self._prepare(self._windows(noise.astype(np.float32)), None)
        shape = getattr(network, "input_shape", None)
        if shape is None or tuple(shape[1:]) != inputs.shape[1:]:
            raise InputError(
                f"build() of {self.name!r} must return a Keras network that begins with "
                f"keras.Input({inputs.shape[1:]})."
            )
        outputs = np.asarray(network(inputs))
        is_softmax = self.paper_threshold is not None or np.isclose(outputs.sum(), 1, atol=1e-3)
        if outputs.shape != (1, n_outputs) or not is_softmax:
            raise InputError(
                f"The network of {self.name!r} must end in Dense(n_outputs, activation='softmax')."
            )
        return network

    def _load_weights(self, path: Path, classes: Sequence[str]) -> None:
        network = self.build(len(classes) + 1)
        network.load_weights(path)
        self._set_network(network, classes)

    def _set_network(self, network: Any, classes: Sequence[str]) -> None:
        tf = tensorflow()
        self.network, self.classes = network, list(classes)
        signature = [tf.TensorSpec(network.input_shape, network.inputs[0].dtype)]
        self._predict = tf.function(
            lambda inputs: network(inputs, training=False), signature, autograph=False
        )


def training_windows(
    recordings: Sequence[Recording],
    *,
    classes: Sequence[str],
    profile: str,
    seed: int,
    validation: bool = False,
) -> tuple[NDArray[np.float32], NDArray[np.str_]]:
    """Return the windows that the paper's three networks train on, with their labels.

    Call it in the `fit` of a model of any other kind, with the arguments that `fit` was given.
    Your model then learns from the very same windows as the built-in networks.

    Parameters
    ----------
    recordings : sequence of Recording
        The training recordings.
    classes : sequence of str
        The call classes.
    profile : {"quick", "standard", "paper"}
        Its recipe says how many windows are drawn, and how many of them are Noise.
    seed : int
        One seed gives one choice of windows.
    validation : bool
        Return the validation windows instead, on which `choose_thresholds` finds an operating
        point. At "quick" and "standard" they come from recordings that training does not use.

    Returns
    -------
    windows : float32 array, shape (n, 3750)
        The samples of each window, at 250 Hz.
    labels : str array, shape (n,)
        The class of each window, or "Noise".
    """
    require_choice("profile", profile, cnn.RECIPES)
    slowed = [recording.slowed() for recording in recordings]
    rng = np.random.default_rng(check_seed(seed))
    drawn = choose_windows(slowed, classes, cnn.RECIPES[profile], rng)
    drawn = drawn[drawn["validation"] == validation]
    windows = _gather(slowed, drawn, cut_windows, np.empty((0, WINDOW), np.float32))
    return windows, drawn["label"].to_numpy(str)


def _stages(recipe: WindowRecipe, n_validated: int) -> tuple[WindowRecipe, WindowRecipe | None]:
    """Divide the training between the time before the thresholds and, if need be, after them.

    Few recordings cannot choose an epoch either, so the first part ends with its last weights. A
    recipe that was changed to let validation steer the training is left whole.
    """
    budget: dict[str, Any] = {"epochs": recipe.epochs, "window_passes": recipe.window_passes}
    after: dict[str, Any] = {name: int(_ON_ALL * size) for name, size in budget.items() if size}
    before = {name: budget[name] - size for name, size in after.items()}
    if recipe.window_passes:  # in whole batches, or each of the two parts would round up
        before["window_passes"] += -before["window_passes"] % recipe.batch_size
        after["window_passes"] = recipe.window_passes - before["window_passes"]
    is_small = recipe.validate_on == "recordings" and 0 < n_validated < ENOUGH_RECORDINGS
    chooses_epoch = recipe.keep != "last" and recipe.most_validations != 1
    is_steered = chooses_epoch or recipe.halve_after or recipe.stop_after
    if not is_small or is_steered or recipe.least_recall is None or min(after.values()) < 2:
        return recipe, None
    return replace(recipe, **before, keep="last"), replace(recipe, **after, validation_share=0)


def _count_windows(
    drawn: pd.DataFrame, classes: Sequence[str], recipe: WindowRecipe
) -> dict[str, Any]:
    """Count the drawn windows by class, and name the classes that have fewer than were wanted."""
    training, validation = (
        drawn["label"][rows].value_counts().reindex([*classes, NOISE], fill_value=0)
        for rows in (~drawn["validation"], drawn["validation"])
    )
    has = training + validation if recipe.validate_on == "windows" else training
    is_short = (has.drop(NOISE) if recipe.noise_share else has) < recipe.windows_a_class
    return {
        "windows": training.to_dict(),
        "validation_windows": validation.to_dict(),
        "short_classes": list(is_short.index[is_short]),
        "windows_wanted": recipe.windows_a_class,
    }


def _gather(
    recordings: Sequence[Recording],
    drawn: pd.DataFrame,
    windows_of: Callable[[NDArray[np.float32]], Array],
    blank: Array,
) -> Array:
    """Read the drawn windows into an array whose rows are like those of `blank`."""
    places, rows = drawn.groupby("recording").indices, drawn["window"].to_numpy()
    windows = np.empty((len(drawn), *blank.shape[1:]), blank.dtype)

    def fill(number: int) -> None:
        windows[places[number]] = windows_of(recordings[number].samples())[rows[places[number]]]

    for_each_recording(fill, places)
    return windows
