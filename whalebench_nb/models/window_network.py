"""What the Keras window classifiers share: sampling, training, scoring and storing."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError, require_choice
from ..labels import NOISE
from ..progress import progress
from ..recordings import Recording
from ..storage import atomic, plain
from ..windows import HOP_S, WINDOW_S, cut_windows
from .backend import keras, start_afresh, tensorflow
from .folder import WEIGHTS, read_card, write_card
from .interface import Scores, describe_fit
from .recipe import Recipe
from .sampling import draw_windows, pick_validation, window_pool
from .training import Examples, train


class WindowNetwork(ABC):
    """A network that classifies 15 s windows. A subclass adds a front end and layers.

    As it stands it gives each window one label, and learns by plain cross-entropy.
    """

    name: str
    context_s = 0.0
    recipes: Mapping[str, Recipe]
    _earlier_recipes: Sequence[Mapping[str, Recipe]] = ()  # of releases whose runs may resume
    _scoring_batch = 16

    def __init__(self) -> None:
        self.classes: Sequence[str] = []
        self.thresholds: Mapping[str, float] | None = None
        self.history = pd.DataFrame()
        self.training: dict[str, Any] = {}
        self.network: Any = None
        self._trained_on: dict[str, Any] = {}

    @property
    def settings(self) -> dict[str, Any]:
        """The recipes."""
        return _settings_of(self.recipes)

    def resume_with(self, settings: Mapping[str, Any]) -> None:
        """Go back to an earlier release's recipes, if those are the stored `settings`."""
        for recipes in self._earlier_recipes:
            if plain(_settings_of(recipes)) == settings:
                self.recipes = recipes

    def _windows(self, samples: NDArray[np.float32]) -> NDArray[Any]:
        """Return a recording's windows, in the form in which training keeps them in memory."""
        return cut_windows(samples)

    @abstractmethod
    def _prepare(self, windows: NDArray[Any], rng: np.random.Generator | None) -> NDArray[Any]:
        """Turn a batch of windows into the network's input, augmented if there is an `rng`."""

    def _quotas(self, pool: pd.DataFrame, outputs: Sequence[str], recipe: Recipe) -> dict[str, int]:
        """Return how many windows of each class to draw from `pool`."""
        return dict.fromkeys(outputs, recipe.windows_a_class)

    def _targets(
        self, drawn: pd.DataFrame, recordings: Sequence[Recording], classes: Sequence[str]
    ) -> NDArray[Any]:
        """Return a row for each drawn window, with a column for each class and for Noise."""
        return np.asarray(drawn["label"].to_numpy(object)[:, None] == [*classes, NOISE])

    def _weights(self, targets: NDArray[Any]) -> NDArray[Any]:
        return np.ones(len(targets))

    def _loss(self) -> Any:
        return keras().losses.CategoricalCrossentropy()

    @abstractmethod
    def build(self, n_outputs: int) -> Any:
        """Return the untrained Keras network, with an output for each class and for Noise."""

    def fit(
        self, recordings: Sequence[Recording], *, classes: Sequence[str], profile: str, seed: int
    ) -> None:
        """Draw windows of each class and of Noise from `recordings`, and train on them."""
        require_choice("profile", profile, self.recipes)
        recipe, rng = self.recipes[profile], np.random.default_rng(seed)
        outputs = [*classes, NOISE]
        pool = window_pool(recordings, classes, rng)
        if pool["label"].nunique() < 2:
            raise InputError(
                f"{self.name} needs windows of two classes to learn from, Noise included, but the "
                f"training recordings give only {sorted(set(pool['label'])) or 'none'}."
            )
        drawn = draw_windows(pool, self._quotas(pool, outputs, recipe), rng)
        held = pick_validation(drawn["label"], recipe.validation_share, rng)
        by_recording = progress(drawn.groupby("recording")["window"], "Features", unit="file")
        windows = np.concatenate(
            [self._windows(recordings[number].samples())[rows] for number, rows in by_recording]
        )
        targets = self._targets(drawn, recordings, classes).astype(np.float32)
        weights = self._weights(targets).astype(np.float32)
        training, validation = (
            Examples(windows[part], targets[part], weights[part], self._prepare)
            for part in (~held, held)
        )
        del windows

        start_afresh(seed)
        self._adopt(self.build(len(outputs)), classes)
        self.history = train(self.network, self._loss(), training, validation, recipe, rng)
        counts = drawn["label"].value_counts().reindex(outputs, fill_value=0)
        self.training = {
            "windows": counts.to_dict(),
            "short_classes": list(counts.index[counts < recipe.windows_a_class]),
            "windows_wanted": recipe.windows_a_class,
            "window_passes": int(self.history["window_passes"].iloc[-1]),
        }
        self._trained_on = describe_fit(recordings, profile, seed)

    def scores(self, samples: NDArray[np.float32]) -> Scores:
        """Return each window's probability of each call class."""
        self._require_fit()
        windows, size = self._windows(samples), self._scoring_batch
        values = np.empty((len(windows), len(self.classes)), dtype=np.float32)
        for first in range(0, len(windows), size):
            inputs = self._prepare(windows[first : first + size], None)
            values[first : first + size] = self._predict(inputs)[:, :-1]
        return Scores(start_s=0.0, hop_s=HOP_S, span_s=WINDOW_S, values=values)

    def save(self, folder: Path) -> None:
        """Write the weights and `model.json`.

        The layers are rebuilt in code on loading: a `.keras` file does not open in an older Keras.
        """
        self._require_fit()
        with atomic(Path(folder) / WEIGHTS) as temporary:
            self.network.save_weights(temporary)
        write_card(self, Path(folder), trained_on=self._trained_on)

    def load(self, folder: Path) -> Self:
        """Restore a saved network, and return it."""
        card, weights = read_card(Path(folder)), Path(folder) / WEIGHTS
        if card["name"] != self.name:
            raise InputError(f"{folder}: holds the model {card['name']!r}, not {self.name!r}.")
        network = self.build(len(card["classes"]) + 1)
        try:
            network.load_weights(weights)
        except (OSError, ValueError, KeyError):
            raise InputError(f"{weights}: missing, damaged, or of another network.") from None
        self._adopt(network, card["classes"])
        self.training, self._trained_on = card["training"], card["trained_on"]
        return self

    def _adopt(self, network: Any, classes: Sequence[str]) -> None:
        tf = tensorflow()
        self.network, self.classes = network, list(classes)
        signature = [tf.TensorSpec(network.input_shape, network.inputs[0].dtype)]
        self._predict = tf.function(
            lambda inputs: network(inputs, training=False), signature, autograph=False
        )

    def _require_fit(self) -> None:
        if self.network is None:
            raise InputError(f"The model {self.name!r} has not been fitted or loaded yet.")


def _settings_of(recipes: Mapping[str, Recipe]) -> dict[str, Any]:
    return {profile: recipe.settings() for profile, recipe in recipes.items()}
