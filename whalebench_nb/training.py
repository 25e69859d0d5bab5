"""Draws training and validation windows, and trains a Keras network on them by a recipe."""

import math
import os
import platform
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from .errors import InputError
from .labels import INAUDIBLE, MERGES, NOISE, label_windows
from .windows import HOP, WINDOW, Array

Batch = tuple[Array, Array, Array]
Loss = Callable[[Any, Any, Any], Any]  # from targets, outputs and weights to loss and accuracy
Share = Annotated[float, Field(ge=0, le=1)]
BelowOne = Annotated[float, Field(ge=0, lt=1)]
MOST_VALIDATION_WINDOWS = 2_000  # of each class, and of Noise
_MOST_VALIDATION_SHARE = 2 / 3  # of any class
_RECALIBRATION_BATCHES = 30


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of one profile of one network.

    Attributes
    ----------
    validation_share : float
        The share of the examples that is set aside for validation.
    batch_size, learning_rate, beta_1, epsilon, weight_decay, clip_norm : int, float
        Adam's settings.
    cosine : bool
        Whether the rate warms up briefly, and then falls to zero along a cosine.
    epochs : int
        The most epochs to run.
    window_passes : int, optional
        A budget: training ends once so many windows have been shown, and the rate falls to zero
        over the last third. Such a run is too short for batch normalisation's running averages,
        so they are measured anew before each validation.
    augmented_share : float
        How much of each batch is augmented, if the front end has an augmentation.
    validate_every : int
        In epochs.
    most_validations : int, optional
        A limit on their number, since a small data set has many short epochs.
    keep : {"loss", "accuracy", "last"}
        The validation figure whose best weights are kept; or keep the last ones.
    halve_after, stop_after : int, optional
        Validations in a row without progress before the rate is halved, or training ends.
    min_gain : float
        What counts as progress, for halving the rate.
    tenth_from : tuple of int
        Epochs, counted from 0, from each of which the rate is a tenth of what it was.
    """

    __pydantic_config__ = ConfigDict(allow_inf_nan=False)

    validation_share: BelowOne
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    epochs: PositiveInt
    beta_1: BelowOne = 0.9
    epsilon: PositiveFloat = 1e-7
    weight_decay: NonNegativeFloat | None = None
    clip_norm: PositiveFloat | None = None
    cosine: bool = False
    window_passes: PositiveInt | None = None
    augmented_share: Share = 1
    validate_every: PositiveInt = 1
    most_validations: PositiveInt | None = None
    keep: Literal["loss", "accuracy", "last"] = "loss"
    halve_after: PositiveInt | None = None
    stop_after: PositiveInt | None = None
    min_gain: NonNegativeFloat = 0
    tenth_from: tuple[NonNegativeInt, ...] = ()

    def settings(self) -> dict[str, Any]:
        """Return what is not at its default, so that a new option leaves stored runs resumable."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: value for field, value in values if value != field.default}


@dataclass(frozen=True, kw_only=True)
class WindowRecipe(Recipe):
    """The recipe of a network that classifies windows. The defaults are the paper's choices.

    Attributes
    ----------
    windows_a_class : int
        How many windows of each call class are drawn, if there are so many.
    noise_share : float, optional
        The share of Noise among the windows. Without it, Noise is drawn like one more class.
    validate_on : {"windows", "recordings"}
        What is set aside for validation. Windows that are chosen at random overlap the training
        windows, so they flatter the network.
    least_recall : float, optional
        Thresholds are chosen on the validation windows by `metrics.choose_thresholds`, with this
        value. Without it, the paper's rule decides.
    """

    windows_a_class: PositiveInt
    noise_share: Annotated[float, Field(gt=0, lt=1)] | None = None
    validate_on: Literal["windows", "recordings"] = "windows"
    least_recall: BelowOne | None = None
    design_fields: ClassVar[tuple[str, ...]] = ()

    def design(self) -> dict[str, Any]:
        """Return the fields that shape the network or its input, which a saved model needs."""
        changed = self.settings()
        return {name: changed[name] for name in self.design_fields if name in changed}


class HasCalls(Protocol):
    """What drawing windows needs to know of a recording."""

    @property
    def calls(self) -> pd.DataFrame: ...

    @property
    def duration_s(self) -> float: ...


def choose_windows(
    recordings: Sequence[HasCalls],
    classes: Sequence[str],
    recipe: WindowRecipe,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Return the rows of `window_pool` that a recipe uses, with a column `validation`."""
    pool = window_pool(recordings, classes, rng)
    if pool["label"].nunique() < 2:
        raise InputError(
            "A network needs windows of two classes to learn from, Noise included, but the "
            f"training recordings give only {sorted(set(pool['label'])) or 'none'}."
        )
    if recipe.validate_on == "windows":
        drawn = _draw_training(pool, classes, recipe, rng).assign(validation=False)
        for rows in drawn.groupby("label").indices.values():
            count = round(recipe.validation_share * len(rows))
            drawn.loc[rng.choice(rows, count, replace=False), "validation"] = True
        return drawn
    train_pool, validation_pool = _split_pool(pool, [*classes, NOISE], recipe.validation_share, rng)
    wanted = dict.fromkeys([*classes, NOISE], min(recipe.windows_a_class, MOST_VALIDATION_WINDOWS))
    parts = [
        _draw_training(train_pool, classes, recipe, rng).assign(validation=False),
        draw_windows(validation_pool, wanted, rng).assign(validation=True),
    ]
    return pd.concat(parts).sort_values(["recording", "window"], ignore_index=True)


def window_pool(
    recordings: Sequence[HasCalls], classes: Sequence[str], rng: np.random.Generator
) -> pd.DataFrame:
    """List the windows that may be trained on, which the partial ones may not.

    The columns are `recording` (an index into `recordings`), `window`, `call_type` and `label`.
    A window with several call types gets one of them at random.
    """
    class_of = {kind: name for name in classes for kind in (name, *MERGES.get(name, ()))}
    class_of[NOISE] = NOISE
    kinds = np.array(list(class_of), dtype=object)
    apart = {kind: f"only {kind}" for kind in kinds[:-1]}  # or "ABZ" would take in A, B and Z
    pools = []
    for number, recording in enumerate(recordings):
        calls = recording.calls
        pairs = zip(calls["call_type"], calls["label"], strict=True)
        calls = calls.assign(
            label=[apart.get(kind, kind) if label != INAUDIBLE else label for kind, label in pairs]
        )
        labels = label_windows(calls, recording.duration_s, classes=list(apart.values()))
        flags = labels.drop(columns=["start_s", "partial"]).to_numpy()
        usable = np.flatnonzero(flags.any(axis=1))
        chosen = (flags[usable] * (1 + rng.random(flags[usable].shape))).argmax(axis=1)
        pools.append(
            pd.DataFrame({"recording": number, "window": usable, "call_type": kinds[chosen]})
        )
    pool = pd.concat(pools, ignore_index=True)
    return pool.assign(label=pool["call_type"].map(class_of))


def draw_windows(
    pool: pd.DataFrame, wanted: Mapping[str, int], rng: np.random.Generator
) -> pd.DataFrame:
    """Draw the `wanted` number of each class without replacement, or all that it has.

    A merged class is split evenly over its call types, and one that is short passes its deficit
    to the others. The rows keep the pool's order.
    """
    drawn: list[int] = []
    for name, left in wanted.items():
        by_type = pool[pool["label"] == name].groupby("call_type").groups
        scarcest_first = sorted(by_type.values(), key=len)
        for done, rows in enumerate(scarcest_first):
            share = min(len(rows), left // (len(scarcest_first) - done))
            drawn.extend(rng.choice(rows, share, replace=False))
            left -= share
    return pool.loc[sorted(drawn)].reset_index(drop=True)


def _draw_training(
    pool: pd.DataFrame, classes: Sequence[str], recipe: WindowRecipe, rng: np.random.Generator
) -> pd.DataFrame:
    """Draw the recipe's windows. If Noise is too scarce for its share, fewer calls are drawn."""
    wanted = dict.fromkeys([*classes, NOISE], recipe.windows_a_class)
    if recipe.noise_share:
        has = pool["label"].value_counts().reindex(list(wanted), fill_value=0)
        calls = has[list(classes)].clip(upper=recipe.windows_a_class)
        noise = calls.sum() * recipe.noise_share / (1 - recipe.noise_share)
        kept = has[NOISE] / noise if 0 < has[NOISE] < noise else 1
        wanted = {**np.ceil(kept * calls).astype(int), NOISE: math.ceil(noise) or has[NOISE]}
    return draw_windows(pool, wanted, rng)


def _split_pool(
    pool: pd.DataFrame, outputs: Sequence[str], share: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Split the windows into two tables that share no audio, for training and for validation."""
    length = np.clip(len(pool) // 20, 24, 120)  # windows in a stretch: one to five minutes
    stretch = pool["window"] // length
    counts = pd.crosstab([pool["recording"], stretch], pool["label"])
    counts = counts.reindex(columns=outputs, fill_value=0)
    recording_of = counts.index.get_level_values(0).to_numpy()
    chosen = counts.index[pick_validation(recording_of, counts.to_numpy(), share, rng)]
    is_validation = pd.MultiIndex.from_arrays([pool["recording"], stretch]).isin(chosen)
    # The last windows of a stretch reach into the next one, which may be on the other side.
    reached = [pool["recording"], (pool["window"] + WINDOW // HOP - 1) // length]
    ends = pd.MultiIndex.from_arrays(reached)
    apart = (ends.isin(chosen) == is_validation) | ~ends.isin(counts.index)
    return pool[apart & ~is_validation], pool[apart & is_validation]


def pick_validation(
    recording_of: Array, counts: Array, share: float, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Flag the stretches to validate on: whole recordings, with about `share` of each class.

    `recording_of` numbers the recording of each stretch. `counts` has a row for each stretch, and
    a column for each class, with Noise last. Single stretches are chosen only if whole recordings
    cannot give both calls and Noise, as when there is only one recording.
    """
    numbers, group = np.unique(recording_of, return_inverse=True)
    by_recording = np.zeros((len(numbers), counts.shape[1]))
    np.add.at(by_recording, group, counts)
    chosen = _rows_with_share(by_recording, share, rng)
    has = by_recording[chosen].sum(axis=0) > 0
    return chosen[group] if has[:-1].any() and has[-1] else _rows_with_share(counts, share, rng)


def _rows_with_share(counts: Array, share: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Flag random rows that hold about `share` of each column. The best of ten tries is kept."""
    shares = counts[:, counts.any(axis=0)] / counts.sum(axis=0)[counts.any(axis=0)]

    def error(taken: Array) -> float:
        if (taken > _MOST_VALIDATION_SHARE).any():
            return math.inf
        return float(np.sum((taken - share) ** 2) + np.sum(taken == 0) * (share > 0))

    def attempt() -> NDArray[np.bool_]:
        chosen, taken = np.zeros(len(shares), bool), np.zeros(shares.shape[1])
        for row in rng.permutation(len(shares)):
            if error(taken + shares[row]) < error(taken):
                chosen[row], taken = True, taken + shares[row]
        return chosen

    return min((attempt() for _ in range(10)), key=lambda rows: error(shares[rows].sum(axis=0)))


@cache
def tensorflow() -> Any:
    """Import TensorFlow, which takes seconds, with settings that the environment can overrule."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # or the first job takes it all
    os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")  # which fails on many network disks
    if platform.machine().lower() in ("x86_64", "amd64"):
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # it trains a third faster
    # An operation that is split adds its terms in another order for each number of threads, and
    # training magnifies that. So operations run side by side, but each on one thread.
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    if threads := os.environ.get("WHALEBENCH_THREADS"):
        os.environ.setdefault("TF_NUM_INTEROP_THREADS", threads)
    stderr = os.dup(2)  # Its C++ part prints notices there before it reads the log level.
    with tempfile.TemporaryFile() as notices:
        os.dup2(notices.fileno(), 2)
        try:
            import tensorflow as tf
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
    tf.get_logger().setLevel("ERROR")
    return tf


def keras() -> Any:
    """Import Keras."""
    tensorflow()
    import keras

    return keras


def reset_keras(seed: int) -> None:
    """Free earlier networks, seed Keras, and make TensorFlow's operations deterministic."""
    keras().backend.clear_session()
    keras().utils.set_random_seed(seed)
    tensorflow().config.experimental.enable_op_determinism()


@dataclass
class Progress:
    """What a schedule has learnt from the validations so far."""

    best: float = -math.inf
    last_gain: float = -math.inf
    since_best: int = 0
    since_gain: int = 0
    halvings: int = 0


class Schedule:
    """Gives each step its learning rate, follows the validations, and says when to stop."""

    def __init__(self, recipe: Recipe, *, steps_an_epoch: int, batch_size: int) -> None:
        self.steps = recipe.epochs * steps_an_epoch
        if recipe.window_passes:
            self.steps = min(self.steps, math.ceil(recipe.window_passes / batch_size))
        self._recipe, self._steps_an_epoch = recipe, steps_an_epoch
        self.progress = Progress()
        rarest = self.steps / steps_an_epoch / (recipe.most_validations or math.inf)
        self._validate_every = max(recipe.validate_every, math.ceil(rarest))

    def validates_after(self, steps: int) -> bool:
        """Say whether validation is due at the end of the epoch that ends after so many steps."""
        return steps == self.steps or steps // self._steps_an_epoch % self._validate_every == 0

    def rate(self, step: int) -> float:
        """Return the learning rate of a step, counted from 0."""
        recipe, epoch = self._recipe, step // self._steps_an_epoch
        drops = sum(epoch >= first for first in recipe.tenth_from)
        ramp = min(1, 3 * (1 - step / self.steps)) if recipe.window_passes else 1
        if recipe.cosine:
            along = (step + 0.5) / self.steps
            ramp *= min(1, 15 * along) * (1 + math.cos(math.pi * along)) / 2
        return float(recipe.learning_rate * 0.5**self.progress.halvings * 0.1**drops * ramp)

    def is_best(self, *, loss: float, accuracy: float) -> bool:
        """Take note of a validation, and say whether these are the weights to keep so far."""
        recipe, seen = self._recipe, self.progress
        if recipe.keep == "last":
            return False
        merit = accuracy if recipe.keep == "accuracy" else -loss
        seen.since_gain += 1
        if merit > seen.last_gain + recipe.min_gain:
            seen.last_gain, seen.since_gain = merit, 0
        elif seen.since_gain == recipe.halve_after:
            seen.halvings, seen.since_gain = seen.halvings + 1, 0
        seen.since_best += 1
        if merit >= seen.best:
            seen.best, seen.since_best = merit, 0
        return seen.since_best == 0

    @property
    def exhausted(self) -> bool:
        """Whether training should end early."""
        return self.progress.since_best == self._recipe.stop_after


class Examples(Protocol):
    """What a network is trained or validated on, in batches of inputs, targets and weights."""

    def __len__(self) -> int: ...

    def in_order(self, size: int) -> Iterator[Batch]: ...

    def shuffled(
        self, size: int, rng: np.random.Generator, *, augmented: float
    ) -> Iterator[Batch]: ...


@dataclass(frozen=True)
class Windows:
    """Windows, each with a row of targets and a weight in the loss.

    `prepare` turns a batch of windows into the network's input, and augments it if it is given
    a random generator.
    """

    windows: Array
    targets: Array
    weights: Array
    prepare: Callable[[Array, np.random.Generator | None], Array] = lambda windows, rng: windows

    def __len__(self) -> int:
        return len(self.windows)

    def in_order(self, size: int) -> Iterator[Batch]:
        """Yield every example once, as it is."""
        for first in range(0, len(self), size):
            rows = slice(first, first + size)
            yield self.prepare(self.windows[rows], None), self.targets[rows], self.weights[rows]

    def shuffled(self, size: int, rng: np.random.Generator, *, augmented: float) -> Iterator[Batch]:
        """Yield whole batches in a random order, with a share of each batch augmented.

        A last batch of one would upset normalisation.
        """
        order = rng.permutation(len(self))
        for rows in order[: len(order) // size * size].reshape(-1, size):
            parts = zip(np.split(rows, [round(augmented * size)]), (rng, None), strict=True)
            inputs = [self.prepare(self.windows[part], how) for part, how in parts if len(part)]
            yield np.concatenate(inputs), self.targets[rows], self.weights[rows]


def window_loss(loss_function: Any) -> Loss:
    """Add accuracy to a Keras loss. A window is correct if its most probable class is true."""
    tf = tensorflow()

    def compute_loss(targets: Any, outputs: Any, weights: Any) -> Any:
        hits = tf.floor(tf.gather(targets, tf.argmax(outputs, axis=1), batch_dims=1))
        return tf.stack([loss_function(targets, outputs, weights), tf.reduce_mean(hits)])

    return compute_loss


class Training:
    """Trains a network by a recipe. `run` does it all, and `epochs` one epoch at a time."""

    def __init__(
        self,
        network: Any,
        compute_loss: Loss,
        train_set: Examples,
        validation_set: Examples,
        recipe: Recipe,
        rng: np.random.Generator,
    ) -> None:
        self.network, self.recipe, self.rng = network, recipe, rng
        self.train_set, self.validation_set = train_set, validation_set
        self._size = size = min(recipe.batch_size, len(train_set))
        self.schedule = Schedule(recipe, steps_an_epoch=len(train_set) // size, batch_size=size)
        self.optimizer, self._step, self._evaluate = _compiled_steps(network, compute_loss, recipe)
        self.done = 0  # steps
        self.best_weights: list[Array] = []
        self.history: list[dict[str, float]] = []

    def run(self) -> pd.DataFrame:
        """Train to the end, and return the history, with a row for each epoch."""
        for _ in self.epochs():
            pass
        return pd.DataFrame(self.history)

    def epochs(self, after_step: Callable[[], object] = lambda: None) -> Iterator[None]:
        """Pause after each epoch, and leave the network with the weights that the recipe keeps."""
        recipe, schedule, size = self.recipe, self.schedule, self._size
        recalibrate = _batch_norm_recalibration(self.network)
        while self.done < schedule.steps and not schedule.exhausted:
            batch_metrics = []
            for batch in self.train_set.shuffled(size, self.rng, augmented=recipe.augmented_share):
                rate = schedule.rate(self.done)
                batch_metrics.append(self._step(*batch, np.asarray(rate, np.float32)).numpy())
                after_step()
                self.done += 1
                if self.done == schedule.steps:
                    break
            is_due = schedule.validates_after(self.done)
            if is_due and recipe.window_passes:
                recalibrate(self.train_set.shuffled(size, self.rng, augmented=0))
            loss, accuracy = np.mean(batch_metrics, axis=0).tolist()
            val_loss, val_accuracy = self._validate() if is_due else (math.nan, math.nan)
            self.history.append(
                {
                    "epoch": len(self.history) + 1,
                    "window_passes": self.done * size,
                    "learning_rate": rate,
                    "loss": loss,
                    "accuracy": accuracy,
                    "val_loss": val_loss,
                    "val_accuracy": val_accuracy,
                }
            )
            yield
        if self.best_weights:
            self.network.set_weights(self.best_weights)

    def _validate(self) -> tuple[float, float]:
        """Return the validation loss and accuracy, and take note of the best weights."""
        if not len(self.validation_set):
            return math.nan, math.nan
        count, size = len(self.validation_set), self._size
        metrics = [self._evaluate(*batch).numpy() for batch in self.validation_set.in_order(size)]
        sizes = np.diff([*range(0, count, size), count])
        loss, accuracy = np.average(metrics, axis=0, weights=sizes).tolist()
        if self.schedule.is_best(loss=loss, accuracy=accuracy):
            self.best_weights = self.network.get_weights()
        return loss, accuracy


def _compiled_steps(
    network: Any, compute_loss: Loss, recipe: Recipe
) -> tuple[Any, Callable[..., Any], Callable[..., Any]]:
    """Return the optimizer, a step and an evaluation. Both give a batch's loss and accuracy."""
    tf = tensorflow()
    optimizer = keras().optimizers.Adam(
        beta_1=recipe.beta_1,
        epsilon=recipe.epsilon,
        weight_decay=recipe.weight_decay,
        global_clipnorm=recipe.clip_norm,
    )
    optimizer.build(network.trainable_variables)

    def evaluate(inputs: Any, targets: Any, weights: Any, training: bool = False) -> Any:
        return compute_loss(targets, network(inputs, training=training), weights)

    def step(inputs: Any, targets: Any, weights: Any, rate: Any) -> Any:
        optimizer.learning_rate.assign(rate)
        with tf.GradientTape() as tape:
            metrics = evaluate(inputs, targets, weights, training=True)
            penalised = metrics[0] + sum(network.losses)
        variables = network.trainable_variables
        optimizer.apply(tape.gradient(penalised, variables), variables)
        return metrics

    return (
        optimizer,
        tf.function(step, autograph=False),
        tf.function(evaluate, autograph=False, reduce_retracing=True),
    )


def _batch_norm_recalibration(network: Any) -> Callable[[Iterator[Batch]], None]:
    """Return a function that sets batch normalisation's averages from some training batches.

    Each layer's running average starts at a guess and forgets 1% of it a batch, so after a few
    hundred batches it still describes earlier weights, and the network answers at random.
    """
    averages = [
        (layer, value)
        for layer in _all_layers(network)
        if isinstance(layer, keras().layers.BatchNormalization)
        for value in (layer.moving_mean, layer.moving_variance)
    ]
    forward = tensorflow().function(lambda x: network(x, training=True), autograph=False)

    def recalibrate(batches: Iterator[Batch]) -> None:
        for _, value in averages:
            value.assign(np.zeros(value.shape, np.float32))
        count = 0
        for count, (inputs, *_) in enumerate(batches, start=1):
            forward(inputs)
            if count == _RECALIBRATION_BATCHES:
                break
        for layer, value in averages:  # undo the pull of the zeros that they started from
            value.assign(value / (1 - layer.momentum**count))

    return recalibrate


def _all_layers(network: Any) -> Iterator[Any]:
    for layer in getattr(network, "layers", ()):
        yield layer
        yield from _all_layers(layer)
