"""A reimplementation of ANIMAL-SPOT (Bergler et al. 2022), as Schall et al. (2024) set it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray
from pydantic import PositiveInt

from ..cnn import SHARED, batch_normalization
from ..images import band_pass, normalise, stft_magnitude
from ..training import WindowRecipe, keras
from ..windows import Array, cut_windows
from .cnn import CNN

FRAMES, BINS = 60, 90
N_FFT, HOP_LENGTH = 256, 62
_HANN = np.hanning(N_FFT + 1)[:-1]  # periodic
_KEPT = slice(5, 127)  # bins, for 5 to 124 Hz
_FULL_SCALE = 32768  # the authors' clips are 16-bit, which sets the level of the floor in dB

Power = NDArray[np.float64]


def animal_spot_inputs(
    windows: Array, rng: np.random.Generator | None = None
) -> NDArray[np.float32]:
    """Return (windows, 60 frames, 90 bins) from 0 to 1. With `rng`, augment each at random."""
    emphasised = scipy.signal.lfilter([1, -0.98], 1, band_pass(_FULL_SCALE * normalise(windows)))
    magnitudes = stft_magnitude(emphasised, window=_HANN, hop_length=HOP_LENGTH)
    powers = magnitudes.swapaxes(1, 2) ** 2 / np.sum(_HANN**2)
    inputs = [_to_input(power if rng is None else _augmented(power, rng), rng) for power in powers]
    return np.array(inputs, dtype=np.float32)


def _augmented(power: Power, rng: np.random.Generator) -> Power:
    """Change the gain, scale the pitch by 0.5 to 1.5, and the length by 0.5 to 2."""
    n_frames, n_bins = power.shape
    power = power * 10 ** (rng.integers(-6, 3) / 10)
    pitch, stretch = np.exp(rng.uniform(np.log([0.5, 0.5]), np.log([1.5, 2])))
    scaled = _resized(power, round(n_bins * pitch), axis=1)[:, :n_bins]
    shifted = np.full_like(power, np.median(power))
    shifted[:, : scaled.shape[1]] = scaled
    return _resized(shifted, round(n_frames * stretch), axis=0)


def _to_input(power: Power, rng: np.random.Generator | None) -> Power:
    """Convert to decibels, scale to 0–1, and pad or crop to 60 frames, centred or at random."""
    db = 10 * np.log10(np.maximum(_resized(power[:, _KEPT], BINS, axis=1), 1e-10))
    scaled = (db - db.min()) / (np.ptp(db) or 1)
    spare = abs(len(scaled) - FRAMES)
    offset = spare // 2 if rng is None else int(rng.integers(spare + 1))
    if len(scaled) >= FRAMES:
        return np.asarray(scaled[offset : offset + FRAMES])
    return np.asarray(np.pad(scaled, ((offset, spare - offset), (0, 0))))


def _resized(power: Power, size: int, *, axis: int) -> Power:
    """Resize by nearest neighbour."""
    return np.asarray(power.take(np.arange(size) * power.shape[axis] // size, axis=axis))


FILTERS = 64


@dataclass(frozen=True, kw_only=True)
class AnimalSpotRecipe(WindowRecipe):
    """ANIMAL-SPOT's recipe.

    Attributes
    ----------
    first_stride : int
        The stride of the first residual block. The tool offers 1 and 2 without max pooling, and
        the paper does not say which it used. A stride of 2 takes a quarter of the arithmetic.
    filters : int
        The width of the first stage. Each later stage is twice as wide as the one before.
    """

    first_stride: PositiveInt = 1
    filters: PositiveInt = FILTERS
    design_fields = ("first_stride", "filters")


def _short_recipe(profile: str, window_passes: int) -> AnimalSpotRecipe:
    """Return a recipe with the CNN's windows and rule, and about the CNN's processor time."""
    return AnimalSpotRecipe(
        **SHARED[profile],
        first_stride=2,
        filters=16,
        window_passes=window_passes,
        batch_size=32,
        learning_rate=0.002,
        weight_decay=0.3,
        augmented_share=0,
        most_validations=1,
    )


RECIPES = {
    "quick": _short_recipe("quick", 16_000),
    "standard": _short_recipe("standard", 42_000),
    "paper": AnimalSpotRecipe(  # Table 4
        windows_a_class=30_000,
        validation_share=0.18,
        batch_size=16,
        learning_rate=16 * 0.00001,  # the tool multiplies the given rate by the batch size
        beta_1=0.5,
        epsilon=1e-8,
        epochs=100,
        validate_every=2,
        keep="accuracy",
        # Patiences of 8 and 20 epochs are 4 and 10 validations, and each must be exceeded.
        halve_after=5,
        stop_after=11,
        min_gain=0.001,
    ),
}


class AnimalSpot(CNN):
    """ResNet-18 without its first pooling, on a 60 × 90 spectrogram that training augments."""

    name = "animal-spot"
    recipes = RECIPES
    context_s = 0.0

    def _windows(self, samples: NDArray[np.float32]) -> Array:
        return cut_windows(samples)

    _training_windows = _windows  # a view of the samples, which is not worth caching

    def _prepare(self, windows: Array, rng: np.random.Generator | None) -> Array:
        return animal_spot_inputs(windows, rng)[..., None]

    def build(self, n_outputs: int) -> Any:
        layers = keras().layers
        stages = [self.design.get("filters", FILTERS) * 2**stage for stage in range(4)]
        inputs = keras().Input((FRAMES, BINS, 1))
        x = layers.ReLU()(_convolved(inputs, stages[0], size=7, stride=2))
        first_stride = self.design.get("first_stride", 1)
        for stage, filters in enumerate(stages):
            x = _residual_block(x, filters, stride=2 if stage else first_stride)
            x = _residual_block(x, filters, stride=1)
        limit = stages[-1] ** -0.5
        head = layers.Dense(
            n_outputs,
            activation="softmax",
            kernel_initializer=_uniform_by_fan_in(),
            bias_initializer=keras().initializers.RandomUniform(-limit, limit),
        )
        return keras().Model(inputs, head(layers.GlobalAveragePooling2D()(x)), name="animal_spot")


def _residual_block(x: Any, filters: int, *, stride: int) -> Any:
    layers = keras().layers
    inner = layers.ReLU()(_convolved(x, filters, size=3, stride=stride))
    inner = _convolved(inner, filters, size=3, stride=1)
    shortcut = x if stride == 1 else _convolved(x, filters, size=1, stride=stride)
    return layers.ReLU()(layers.Add()([inner, shortcut]))


def _convolved(x: Any, filters: int, *, size: int, stride: int) -> Any:
    """Convolve and normalise."""
    layers = keras().layers
    # With a stride, Keras's "same" pads one side more than the other, unlike PyTorch. And on an
    # input that is smaller than the kernel, oneDNN takes a hundred times as long for the gradient.
    if is_padded := stride > 1 or min(x.shape[1:3]) < size:
        x = layers.ZeroPadding2D(size // 2)(x)
    x = layers.Conv2D(
        filters,
        size,
        strides=stride,
        padding="valid" if is_padded else "same",
        use_bias=False,
        kernel_initializer=_uniform_by_fan_in(),
    )(x)
    return batch_normalization(momentum=0.9, epsilon=1e-5)(x)


def _uniform_by_fan_in() -> Any:
    """Uniform within ±1/√fan_in, as in PyTorch."""
    return keras().initializers.VarianceScaling(1 / 3, "fan_in", "uniform")
