"""The fcn in Keras: its layers, first weights and loss. Time is the first axis, batch the second.

A shift in time is then a view and not a copy, and a convolution is three matrix products. Keras's
dilated `Conv1D` is many times slower on a long recording, where TensorFlow uses oneDNN.
Weight files identify a layer by the name of its class, so a layer with weights keeps its name.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...training import keras, tensorflow
from ...windows import WHOLE_BAND, Array
from .examples import ConcatenatedFeatures
from .recipe import AnyFrontEnd, Design

tf = tensorflow()
Layer: Any = keras().layers.Layer
_BAND_MARGIN = 0.08  # around the boxes' bands, as a share, for a change of pitch
_LONG_CALL_S = 10


def build_network(design: Design, n_classes: int) -> Any:
    """Return an untrained network."""
    layers = keras().layers

    def dense(width: int, scale: float, **options: Any) -> Any:
        initializer = keras().initializers.VarianceScaling(scale)
        return layers.Dense(width, kernel_initializer=initializer, **options)

    frames = keras().Input((None, design.front_end.width))
    x = dense(design.channels, 0.5)(Emphasis()(frames))
    for number, dilation in enumerate(design.dilations):
        if design.loudest and number == len(design.dilations) // 2:
            pooling = RunningMaximum(design.loudest)
            pooled = pooling(dense(design.channels // 4, 1)(layers.ReLU()(x)))
            x = layers.Add()([x, dense(design.channels, 0.1)(pooled)])
        if number in (1, 4):
            x = layers.Dropout(design.dropout, noise_shape=(1, None, None))(x)
        x = Dilated(dilation)(x)
    return keras().Model(frames, dense(3 * n_classes, 0.01)(layers.ReLU()(x)), name="fcn")


def first_weights(
    network: Any, front_end: AnyFrontEnd, features: ConcatenatedFeatures, off_band: float
) -> list[Array]:
    """Return weights with which each class starts as rare, and in its median band."""
    _, *trunk, kernel, bias = network.get_weights()
    n_classes, log_bands = len(bias) // 3, []
    kernel[:, n_classes:] = 0
    for number in range(n_classes):
        bands = features.targets[:, 2 * n_classes + number :: n_classes].astype(float)
        log_bands.append(bands[bands[:, 1] > 0] if bands.any() else np.log([WHOLE_BAND]))
        bias[number::n_classes] = (-2, *np.median(log_bands[-1], axis=0))
    return [bin_weights(front_end, features.calls, log_bands, off_band), *trunk, kernel, bias]


def bin_weights(
    front_end: AnyFrontEnd, calls: pd.DataFrame, log_bands: Iterable[Array], off_band: float
) -> Array:
    """Return 1 for the bins within the classes' bands, and `off_band` for the others.

    A long call raises the mean that PCEN divides it by. So if all classes are long, a PCEN
    spectrogram gets 0 where the same one is there with another background.
    """
    hz = np.log(np.concatenate(front_end.frequencies))
    weights = np.full(len(hz), off_band, float)
    for bands in log_bands:
        low, high = np.quantile(bands[:, 0], 0.1), np.quantile(bands[:, 1], 0.9)
        weights[(low - _BAND_MARGIN <= hz) & (hz <= high + _BAND_MARGIN)] = 1
    if (calls["end_s"] - calls["start_s"]).groupby(calls["label"]).median().min() >= _LONG_CALL_S:
        others = {view.n_fft for view in front_end.parts if view.background != "pcen"}
        kept = [view.background != "pcen" or view.n_fft not in others for view in front_end.parts]
        weights *= np.repeat(kept, list(map(len, front_end.frequencies)))
    return weights


def _shifted(x: Any, by: int) -> list[Any]:
    """Return `x` as it was `by` frames before, as it is, and as it will be, with zeros outside."""
    padded = tf.pad(x, [(by, by), (0, 0), (0, 0)])
    return [padded[: -2 * by], x, padded[2 * by :]]


def _rows(x: Any) -> Any:
    return tf.reshape(x, [-1, x.shape[-1]])


def _like(rows: Any, x: Any) -> Any:
    return tf.reshape(rows, [tf.shape(x)[0], tf.shape(x)[1], rows.shape[-1]])


class Emphasis(Layer):  # type: ignore[misc]
    """Scales each frequency bin by a fixed weight, which is set before training."""

    def build(self, shape: Sequence[int]) -> None:
        self.scale = self.add_weight(
            shape=shape[-1:], initializer="ones", trainable=False, name="scale"
        )

    def call(self, x: Any) -> Any:
        return x * self.scale


class Dilated(Layer):  # type: ignore[misc]
    """A residual block: a ReLU and a dilated convolution, whose result is added to the input."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation

    def build(self, shape: Sequence[int]) -> None:
        width = shape[-1]
        initializer = keras().initializers.RandomNormal(stddev=0.5 / (3 * width) ** 0.5)
        self.kernel = self.add_weight(
            shape=(3, width, width), initializer=initializer, name="kernel"
        )
        self.bias = self.add_weight(shape=(width,), initializer="zeros", name="bias")

    def compute_output_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return shape

    def call(self, x: Any) -> Any:
        def convolve(active: Any, kernel: Any) -> Any:
            taps = [_rows(tap) for tap in _shifted(active, self.dilation)]
            weights = tf.unstack(kernel)

            def gradients(upstream: Any) -> tuple[Any, Any]:  # autodiff would pad every slice
                back = zip(_shifted(upstream, self.dilation)[::-1], weights, strict=True)
                input_gradient = tf.add_n(
                    [tf.matmul(_rows(a), b, transpose_b=True) for a, b in back]
                )
                kernel_gradient = [
                    tf.matmul(tap, _rows(upstream), transpose_a=True) for tap in taps
                ]
                return _like(input_gradient, x), tf.stack(kernel_gradient)

            return _like(tf.add_n(list(map(tf.matmul, taps, weights))), x), gradients

        kernel = tf.convert_to_tensor(self.kernel)
        return x + tf.nn.bias_add(tf.custom_gradient(convolve)(tf.nn.relu(x), kernel), self.bias)


class RunningMaximum(Layer):  # type: ignore[misc]
    """Max pooling over time with a stride of 1, at each of several increasing radii.

    It lets the network compare a sound with the strongest sound nearby, for example an echo with
    its call.
    """

    def __init__(self, radii: Sequence[int]) -> None:
        super().__init__()
        self.radii = tuple(radii)

    def compute_output_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return (*shape[:-1], shape[-1] * len(self.radii))

    def call(self, x: Any) -> Any:
        maxima, covered = [], 0
        for radius in self.radii:
            while covered < radius:  # each round triples the span
                by = min(2 * covered + 1, radius - covered)
                x, covered = _largest_of_three(x, by), covered + by
            maxima.append(x)
        return tf.concat(maxima, axis=-1)


def _largest_of_three(x: Any, by: int) -> Any:
    padded = tf.concat([tf.tile(x[:1], [by, 1, 1]), x, tf.tile(x[-1:], [by, 1, 1])], axis=0)
    return tf.maximum(tf.maximum(padded[: -2 * by], padded[2 * by :]), x)


def _by_window(x: Any, hop: int, hops: int) -> Any:
    """Return the maximum in each window of `hops` × `hop` frames."""
    blocks = tf.reduce_max(tf.reshape(x, [-1, hop, tf.shape(x)[1], x.shape[2]]), axis=1)
    count = tf.shape(blocks)[0] - hops + 1
    return tf.reduce_max(tf.stack([blocks[first : first + count] for first in range(hops)]), axis=0)


def _mean(values: Any, weights: Any) -> Any:
    weights = weights * tf.ones_like(values)
    return tf.reduce_sum(values * weights) / (tf.reduce_sum(weights) + 1)


def frame_loss(*, window_weight: float, hop: int, hops: int) -> Any:
    """Return a function that computes the loss of a batch, and its accuracy over frames.

    The loss has three terms:

    - the cross-entropy of each frame, whose target is 1 in the core of a call;
    - the absolute error of the predicted band, in the frames of a call;
    - the cross-entropy of each window's highest score, which is what the benchmark scores. In a
      Noise window this is hard-negative mining, and a faint call needs only one good frame.
    """
    cross_entropy = tf.nn.sigmoid_cross_entropy_with_logits

    def compute_loss(targets: Any, outputs: Any, known: Any) -> Any:
        logits, *band = tf.split(outputs, 3, axis=-1)
        inside, core, *true_band = tf.split(targets, 4, axis=-1)
        frame_term = _mean(cross_entropy(core, logits) * (1 + core), known)
        errors = tf.abs(band[0] - true_band[0]) + tf.abs(band[1] - true_band[1])
        band_term = _mean(errors, known * tf.cast(true_band[1] > true_band[0], tf.float32))

        window_flags = _by_window(tf.concat([inside, core, 1 - known], axis=-1), hop, hops)
        touched, has_core = tf.split(window_flags[..., :-1], 2, axis=-1)
        clear = (1 - touched + has_core) * (1 - window_flags[..., -1:])
        window_term = _mean(cross_entropy(has_core, _by_window(logits, hop, hops)), clear)

        correct = tf.cast(tf.equal(logits > 0, core > 0), tf.float32)
        loss = frame_term + 0.1 * band_term + window_weight * window_term
        return tf.stack([loss, _mean(correct, known)])

    return compute_loss
