"""The custom CNN of Schall et al. (2024), their Figure 3, and its recipes."""

from functools import cache
from typing import Any

from .images import HEIGHT, WIDTH
from .metrics import LEAST_RECALL
from .training import WindowRecipe, keras, tensorflow

FILTERS = 16
_QUICK: dict[str, Any] = {
    "windows_a_class": 4_000,
    "validate_on": "recordings",
    "validation_share": 0.2,
    "least_recall": LEAST_RECALL,
    "epochs": 30,
}
# At the two short profiles, all three of the paper's networks have these windows and this rule.
SHARED = {"quick": _QUICK, "standard": _QUICK | {"windows_a_class": 6_000}}


def _short_recipe(profile: str, window_passes: int) -> WindowRecipe:
    """Return a recipe that keeps the last weights, for which the rate has fallen to zero."""
    return WindowRecipe(
        **SHARED[profile],
        window_passes=window_passes,
        batch_size=32,
        learning_rate=0.003,
        most_validations=6,
        keep="last",
    )


RECIPES = {
    "quick": _short_recipe("quick", 25_000),
    "standard": _short_recipe("standard", 64_000),
    "paper": WindowRecipe(  # Table 4
        windows_a_class=30_000,
        validation_share=0.3,
        batch_size=16,
        learning_rate=0.0001,
        epochs=100,
        halve_after=10,
        stop_after=20,
    ),
}


def build(n_outputs: int) -> Any:
    """Return the untrained network: five convolutions and three dense layers.

    It takes a batch of `images.cnn_images` with one more axis, (batch, 90, 30, 1). It gives the
    probability of each of its `n_outputs`, which are the call classes and then Noise.
    """
    layers, l2 = keras().layers, keras().regularizers.L2(0.001)

    def convolution(filters: int, size: int, **options: Any) -> Any:
        return layers.Conv2D(filters, size, activation="relu", **options)

    return keras().Sequential(
        [
            keras().Input((HEIGHT, WIDTH, 1), dtype="uint8"),
            layers.Rescaling(1 / 255),
            convolution(FILTERS, 3, padding="same", kernel_initializer="he_normal"),
            batch_normalization(),
            convolution(FILTERS, 3),
            batch_normalization(),
            convolution(FILTERS, 5, strides=2, padding="same"),
            layers.MaxPooling2D(),
            batch_normalization(),
            layers.Dropout(0.3),
            convolution(2 * FILTERS, 3, strides=2, padding="same"),
            layers.MaxPooling2D(),
            batch_normalization(),
            convolution(4 * FILTERS, 3, strides=2, padding="same"),
            layers.Dropout(0.3),
            layers.Flatten(),
            layers.Dense(128, kernel_regularizer=l2),
            layers.BatchNormalization(),
            layers.ReLU(),
            layers.Dense(2 * FILTERS, activation="relu", kernel_regularizer=l2),
            layers.Dropout(0.3),
            layers.Dense(n_outputs, activation="softmax"),
        ],
        name="cnn",
    )


def batch_normalization(**options: Any) -> Any:
    """Return Keras's batch normalisation for images, as one fused operation, which is quicker."""
    return _fused_layer()(**options)


@cache
def _fused_layer() -> Any:
    tf = tensorflow()

    # Weight files know a layer by the name of its class.
    class BatchNormalization(keras().layers.BatchNormalization):  # type: ignore[misc]
        def call(self, inputs: Any, training: bool = False) -> Any:
            scale = self.gamma if self.scale else tf.ones_like(self.beta)
            if not training:
                averages = (self.moving_mean, self.moving_variance)
                return self._fused(inputs, scale, self.beta, *averages, is_training=False)[0]
            outputs, mean, variance = self._fused(inputs, scale, self.beta)
            count = tf.cast(tf.reduce_prod(tf.shape(inputs)[:-1]), variance.dtype)
            variance *= (count - 1) / count  # Keras keeps the variance without Bessel's correction
            for average, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
                average.assign(self.momentum * average + (1 - self.momentum) * value)
            return outputs

        def _fused(self, *tensors: Any, is_training: bool = True) -> Any:
            return tf.compat.v1.nn.fused_batch_norm(
                *tensors, epsilon=self.epsilon, is_training=is_training
            )

    return BatchNormalization
