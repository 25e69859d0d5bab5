"""The one training loop of the Keras networks, and the recipes that steer it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..progress import progress
from .backend import keras, tensorflow

Array = NDArray[Any]
_SETTLING_BATCHES = 30


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a network is trained.

    Attributes
    ----------
    windows_a_class : int
        How many windows to draw of each class, Noise included.
    validation_share : float
        The share of them that is set aside for validation.
    batch_size, learning_rate : int, float
        Adam's settings.
    epochs : int
        The most epochs to run.
    window_passes : int, optional
        A budget: training ends once so many windows have been shown, and the rate falls to zero
        over the last third. Such a run is too short for batch normalisation's running averages,
        so they are measured anew before each validation.
    halve_after, stop_after : int, optional
        Epochs without a lower validation loss before the rate is halved, or training ends.
    """

    windows_a_class: int
    validation_share: float
    batch_size: int
    learning_rate: float
    epochs: int
    window_passes: int | None = None
    halve_after: int | None = None
    stop_after: int | None = None


@dataclass(frozen=True)
class Examples:
    """Windows as a network takes them, with a row of targets each."""

    inputs: Array
    targets: Array

    def __len__(self) -> int:
        return len(self.inputs)

    def batches(self, size: int) -> Iterator[tuple[Array, Array]]:
        """Yield every example once, in order."""
        for first in range(0, len(self), size):
            yield self.inputs[first : first + size], self.targets[first : first + size]

    def shuffled(self, size: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        """Yield whole batches in a random order: a last batch of one would upset normalisation."""
        order = rng.permutation(len(self))
        for rows in order[: len(order) // size * size].reshape(-1, size):
            yield self.inputs[rows], self.targets[rows]


class Patience:
    """Follows the validation loss, and says when to halve the rate and when to stop."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._best, self._waited = recipe, math.inf, 0
        self.rate_factor = 1.0

    def is_best(self, loss: float) -> bool:
        """Take note of an epoch's validation loss, and say whether it is the lowest yet."""
        improved = loss < self._best
        self._best, self._waited = (loss, 0) if improved else (self._best, self._waited + 1)
        halve_after = self._recipe.halve_after
        if halve_after and self._waited and self._waited % halve_after == 0:
            self.rate_factor /= 2
        return improved

    @property
    def exhausted(self) -> bool:
        """Whether training should end."""
        return self._waited == self._recipe.stop_after


def train(
    network: Any, training: Examples, validation: Examples, recipe: Recipe, rng: np.random.Generator
) -> pd.DataFrame:
    """Train `network`, leave it with the weights that validated best, and return its history."""
    size = min(recipe.batch_size, len(training))
    steps = recipe.epochs * (len(training) // size)
    if recipe.window_passes:
        steps = min(steps, math.ceil(recipe.window_passes / size))
    step, evaluate = _compiled_steps(network)
    settle = _settler(network) if recipe.window_passes else None
    patience, best_weights, done = Patience(recipe), None, 0
    history: list[dict[str, float]] = []

    with progress(None, "Training", unit="batch", total=steps) as bar:
        while done < steps and not patience.exhausted:
            outcomes = []
            for inputs, targets in training.shuffled(size, rng):
                ramp = min(1, 3 * (1 - done / steps)) if recipe.window_passes else 1
                rate = recipe.learning_rate * patience.rate_factor * ramp
                outcomes.append(step(inputs, targets, np.asarray(rate, np.float32)).numpy())
                bar.update()
                if (done := done + 1) == steps:
                    break
            if settle:
                settle(training.shuffled(size, rng))
            loss, accuracy = np.mean(outcomes, axis=0).tolist()
            val_loss, val_accuracy = _validate(evaluate, validation)
            history.append(
                {
                    "epoch": len(history) + 1,
                    "window_passes": done * size,
                    "learning_rate": rate,
                    "loss": loss,
                    "accuracy": accuracy,
                    "val_loss": val_loss,
                    "val_accuracy": val_accuracy,
                }
            )
            if len(validation) and patience.is_best(val_loss):
                best_weights = network.get_weights()
    if best_weights is not None:
        network.set_weights(best_weights)
    return pd.DataFrame(history)


def _compiled_steps(network: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return a training step and an evaluation. Each gives a batch's loss and accuracy."""
    tf, optimizer = tensorflow(), keras().optimizers.Adam()
    optimizer.build(network.trainable_variables)
    cross_entropy = keras().losses.CategoricalCrossentropy()

    def judge(inputs: Any, targets: Any, training: bool = False) -> Any:
        outputs = network(inputs, training=training)
        hits = tf.gather(targets, tf.argmax(outputs, axis=1), batch_dims=1)
        return tf.stack([cross_entropy(targets, outputs), tf.reduce_mean(hits)])

    def step(inputs: Any, targets: Any, rate: Any) -> Any:
        optimizer.learning_rate.assign(rate)
        with tf.GradientTape() as tape:
            outcome = judge(inputs, targets, training=True)
            penalised = outcome[0] + sum(network.losses)
        weights = network.trainable_variables
        optimizer.apply(tape.gradient(penalised, weights), weights)
        return outcome

    return (
        tf.function(step, autograph=False),
        tf.function(judge, autograph=False, reduce_retracing=True),
    )


def _validate(evaluate: Callable[..., Any], validation: Examples) -> tuple[float, float]:
    if not len(validation):
        return math.nan, math.nan
    totals = sum(len(batch[0]) * evaluate(*batch).numpy() for batch in validation.batches(64))
    loss, accuracy = (np.asarray(totals) / len(validation)).tolist()
    return loss, accuracy


def _settler(network: Any) -> Callable[[Iterator[tuple[Array, Array]]], None]:
    """Return a function that sets batch normalisation's averages from some training batches.

    Each layer's running average starts at a guess and forgets 1% of it a batch, so after a few
    hundred batches it still describes earlier weights, and the network answers at random.
    """
    layers = [one for one in network.layers if isinstance(one, keras().layers.BatchNormalization)]
    averages = [(one, value) for one in layers for value in (one.moving_mean, one.moving_variance)]
    forward = tensorflow().function(lambda x: network(x, training=True), autograph=False)

    def settle(batches: Iterator[tuple[Array, Array]]) -> None:
        for _, value in averages:
            value.assign(np.zeros(value.shape, np.float32))
        count = 0
        for count, (inputs, _) in enumerate(batches, start=1):
            forward(inputs)
            if count == _SETTLING_BATCHES:
                break
        for layer, value in averages:  # undo the pull of the zeros that they started from
            value.assign(value / (1 - layer.momentum**count))

    return settle
