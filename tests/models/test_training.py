from dataclasses import replace

import numpy as np
import pytest

from whalebench_nb.models.backend import keras, start_afresh
from whalebench_nb.models.training import Examples, Recipe, train

RECIPE = Recipe(
    windows_a_class=0, validation_share=0, batch_size=16, learning_rate=0.01, epochs=100
)
INPUTS = np.random.default_rng(0).normal(500, 0.1, (160, 1)).astype(np.float32)
TARGETS = np.hstack([INPUTS > 500, INPUTS <= 500]).astype(np.float32)


def fit(recipe, validation_targets):
    start_afresh(0)
    layers = keras().layers
    dense = layers.Dense(2, activation="softmax", kernel_initializer="zeros")
    network = keras().Sequential([keras().Input((1,)), layers.BatchNormalization(), dense])
    examples = Examples(INPUTS, TARGETS), Examples(INPUTS, validation_targets)
    return network, train(network, *examples, recipe, np.random.default_rng(0))


def test_a_plateau_halves_the_rate_then_stops_and_restores_the_best_weights():
    # The validation labels are the opposite, so every epoch after the first is worse.
    recipe = replace(RECIPE, halve_after=2, stop_after=5, window_passes=10**6)
    network, history = fit(recipe, 1 - TARGETS)
    assert history["learning_rate"].tolist() == [0.01, 0.01, 0.01, 0.005, 0.005, 0.0025]
    loss = -np.mean(np.log((np.asarray(network(INPUTS)) * (1 - TARGETS)).sum(axis=1)))
    assert loss == pytest.approx(history["val_loss"][0], rel=1e-3)


def test_a_budget_is_kept_and_leaves_usable_normalisation():
    _, history = fit(replace(RECIPE, window_passes=400), TARGETS)
    assert history["window_passes"].tolist() == [160, 320, 400]
    assert history["learning_rate"].iloc[-1] < RECIPE.learning_rate / 5
    assert history["val_accuracy"].iloc[-1] > 0.9  # 0.5 with the running averages
