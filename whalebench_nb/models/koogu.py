"""A reimplementation of Koogu (Madhusudhana 2022), as Schall et al. (2024) set it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import PositiveInt

from ..audio.recording import Recording
from ..cnn import SHARED, batch_normalization
from ..images import normalise, stft_magnitude
from ..labels import NOISE, best_coverage
from ..training import BelowOne, Share, WindowRecipe, keras, tensorflow
from ..windows import SAMPLE_RATE, WINDOW_S, Array, cut_windows
from .cnn import CNN

BINS, HOP_LENGTH = 120, 8
N_FFT = 250
_HANN = np.hanning(N_FFT)
_KEPT = slice(5, 125)  # bins of 1 Hz


def n_frames(hop_length: int) -> int:
    """Return the number of frames in a window: 438 with the paper's hop length."""
    return (round(WINDOW_S * SAMPLE_RATE) - N_FFT) // hop_length + 1


def koogu_inputs(windows: Array, *, hop_length: int = HOP_LENGTH) -> NDArray[np.float32]:
    """Return (windows, 120 bins, frames) of power density in dB. Row 0 is 5 Hz."""
    magnitudes = stft_magnitude(normalise(windows), window=_HANN, hop_length=hop_length)
    density = 2 * magnitudes[:, _KEPT] ** 2 / (SAMPLE_RATE * np.sum(_HANN**2))
    return np.ascontiguousarray(10 * np.log10(density + 1e-10), dtype=np.float32)


BLOCKS, GROWTH, DROPOUT = (4, 4, 4, 2), 8, 0.05
_LEAST_COVERAGE = 1 / 3


@dataclass(frozen=True, kw_only=True)
class KooguRecipe(WindowRecipe):
    """Koogu's recipe.

    Attributes
    ----------
    hop_length : int
        The number of samples between two frames of the spectrogram. The paper's 8 is an overlap
        of 97%. The cost of a window is proportional to its number of frames.
    class_balance : float
        The exponent of the class weights in the loss. At 1, as in the original tool, every class
        has the same total weight, however rare it is. At 0, every window has the same weight.
    dropout : float
        The share of each convolution's outputs that training drops.
    """

    hop_length: PositiveInt = HOP_LENGTH
    class_balance: Share = 1
    dropout: BelowOne = DROPOUT
    design_fields = ("hop_length", "dropout")


def _short_recipe(profile: str, window_passes: int) -> KooguRecipe:
    """Return a recipe with the CNN's windows and rule, and about the CNN's processor time."""
    return KooguRecipe(
        **SHARED[profile],
        hop_length=62,
        class_balance=0.5,
        dropout=0,
        window_passes=window_passes,
        batch_size=16,
        learning_rate=0.004,
        most_validations=1,
    )


RECIPES = {
    "quick": _short_recipe("quick", 3_000),
    "standard": _short_recipe("standard", 9_600),
    "paper": KooguRecipe(  # Table 4
        windows_a_class=30_000,
        validation_share=0.15,
        batch_size=64,
        learning_rate=0.01,
        epochs=60,
        validate_every=5,
        keep="last",
        tenth_from=(10, 30, 50),
    ),
}


class Koogu(CNN):
    """A quasi-DenseNet on a 120 × 438 spectrogram, which can give a window several labels."""

    name = "koogu"
    recipes = RECIPES
    context_s = 0.0
    paper_threshold = 0.5
    _scoring_batch = 4

    @property
    def _hop_length(self) -> int:
        return int(self.design.get("hop_length", HOP_LENGTH))

    def _windows(self, samples: NDArray[np.float32]) -> Array:
        return cut_windows(samples)

    _training_windows = _windows  # a view of the samples, which is not worth caching

    def _prepare(self, windows: Array, rng: np.random.Generator | None) -> Array:
        return koogu_inputs(windows, hop_length=self._hop_length)[..., None]

    def _targets(
        self, drawn: pd.DataFrame, recordings: Sequence[Recording], classes: Sequence[str]
    ) -> Array:
        """A call that the window's edge cuts gives a soft target, from a third of it on."""
        coverage = np.vstack(
            [
                best_coverage(recordings[number].calls, rows.to_numpy(), classes)
                for number, rows in drawn.groupby("recording")["window"]
            ]
        )
        return np.column_stack([coverage * (coverage >= _LEAST_COVERAGE), drawn["label"] == NOISE])

    def _weights(self, targets: Array, recipe: WindowRecipe) -> Array:
        """Weight each window by how rare its class is, going by its largest target."""
        largest = targets.argmax(axis=1)
        balanced = len(targets) / (targets.shape[1] * np.bincount(largest)[largest])
        return np.asarray(balanced ** cast(KooguRecipe, recipe).class_balance)

    def _loss(self) -> Any:
        return keras().losses.BinaryCrossentropy()

    def build(self, n_outputs: int) -> Any:
        layers, dropout = keras().layers, self.design.get("dropout", DROPOUT)
        inputs = keras().Input((BINS, n_frames(self._hop_length), 1))
        x = _convolution(16, 3)(inputs)
        for number, units in enumerate(BLOCKS, start=1):
            chain = [x]  # quasi-dense: a unit reads only the one before it
            for _ in range(units):
                chain.append(_unit(chain[-1], GROWTH, 3, dropout))
            x = layers.Concatenate()(chain)
            if number < len(BLOCKS):
                x = _unit(x, x.shape[-1], 1, dropout)
                x = layers.ZeroPadding2D([(0, -length % 3) for length in x.shape[1:3]])(x)
                x = layers.AveragePooling2D(3)(x)
        x = layers.ReLU()(layers.BatchNormalization(scale=False, epsilon=1e-8)(x))
        x = layers.Dense(16, use_bias=False)(layers.GlobalAveragePooling2D()(x))
        x = layers.BatchNormalization(scale=False, epsilon=1e-8)(x)
        return keras().Model(inputs, layers.Dense(n_outputs, activation="sigmoid")(x), name="koogu")


def _unit(x: Any, filters: int, size: int, dropout: float) -> Any:
    x = keras().layers.ReLU()(batch_normalization(scale=False)(x))
    x = _convolution(filters, size)(x)
    return _quick_dropout()(dropout)(x) if dropout else x


def _convolution(filters: int, size: int) -> Any:
    return keras().layers.Conv2D(
        filters, size, padding="same", use_bias=False, kernel_initializer="variance_scaling"
    )


@cache
def _quick_dropout() -> Any:
    tf = tensorflow()

    class Dropout(keras().layers.Dropout):  # type: ignore[misc]
        """Draws 16 random bits for each value instead of 32, and turns none into a float."""

        def call(self, inputs: Any, training: bool = False) -> Any:
            if not training:
                return inputs
            seed, size = tf.cast(self.seed_generator.next(), tf.int32), tf.size(inputs)
            words = tf.random.stateless_uniform([(size + 1) // 2], seed, None, None, tf.uint32)
            draws = tf.reshape(tf.bitcast(words, tf.int16), [-1])[:size]
            kept = tf.reshape(draws >= round((self.rate - 0.5) * 2**16), tf.shape(inputs))
            return inputs * (tf.cast(kept, inputs.dtype) * (1 / (1 - self.rate)))

    return Dropout
