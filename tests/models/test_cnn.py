import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import whalebench_nb as wb
from whalebench_nb.cnn import RECIPES
from whalebench_nb.datasets.folders import read_dataset
from whalebench_nb.models import cnn as cnn_module
from whalebench_nb.models.cnn import CNN


def test_the_network_has_the_papers_size():
    network = CNN().build(4)
    assert network.count_params() == 61_828
    assert sum(np.prod(weight.shape) for weight in network.trainable_weights) == 61_412


def test_it_learns(cnn_run):
    *_, fold = cnn_run
    assert fold.metrics["f"] > 0.95


def test_the_paper_profile_runs_and_records_short_classes(data, monkeypatch):
    monkeypatch.setitem(RECIPES, "paper", replace(RECIPES["paper"], epochs=2))
    model = CNN()
    model.fit(read_dataset(data).recordings, classes=["ABZ", "Minke"], profile="paper", seed=0)
    assert model.history["learning_rate"].tolist() == [0.0001, 0.0001]
    assert model.training["windows_wanted"] == 30_000
    assert model.thresholds is None and "thresholds" not in model.training
    assert model.training["windows"]["Minke"] == 0
    assert model.training["short_classes"] == ["ABZ", "Minke", "Noise"]


def test_a_small_data_set_ends_its_training_on_all_recordings(data, monkeypatch):
    stages, train = [], cnn_module.train
    monkeypatch.setattr(cnn_module, "train", lambda *given: stages.append(given) or train(*given))
    fold = wb.run_fold(data, "west", settings={"epochs": 5})
    sizes = [(len(stage.train_set), len(stage.validation_set)) for stage, _ in stages]
    (n_first, n_validation), (n_last, n_none) = sizes
    assert n_last == n_first + n_validation and n_validation > n_none == 0
    assert fold.history["epoch"].tolist() == [1, 2, 3, 4, 5]
    assert fold.history["val_loss"].isna().tolist() == [False] * 2 + [True] * 3
    assert fold.history["window_passes"].is_monotonic_increasing
    assert "the last 3 epochs trained on them too" in fold.describe()


@pytest.mark.parametrize(
    ("profile", "n_validated", "passes"),
    [("quick", 7, [10_016, 14_984]), ("quick", 8, [25_000]), ("paper", 2, [None])],
)
def test_the_stages_share_one_budget(profile, n_validated, passes):
    stages = filter(None, cnn_module._stages(RECIPES[profile], n_validated))
    assert [stage.window_passes for stage in stages] == passes


def test_a_recipe_that_asks_for_the_best_epoch_is_not_divided():
    recipe = replace(RECIPES["quick"], keep="loss")
    assert cnn_module._stages(recipe, 2) == (recipe, None)


def test_a_stored_model_gives_the_stored_scores(cnn_run):
    data, run, fold = cnn_run
    model = wb.load_model(run / "cnn/west/model")
    scores = model.scores(wb.read_audio(next(data.glob("west/*.wav"))))
    assert (model.classes, scores.hop_s, scores.span_s) == (["ABZ", "DDswp"], 2.5, 15)
    np.testing.assert_array_equal(scores.values, fold.scores[["score_ABZ", "score_DDswp"]])
    assert model.scores(np.zeros(1000, np.float32)).values.shape == (0, 2)
    card = json.loads((run / "cnn/west/model/model.json").read_text())
    assert card["trained_on"]["blocks"] == ["east", "north"]


def test_damaged_weights_are_named(cnn_run, tmp_path):
    folder = shutil.copytree(cnn_run[1] / "cnn/west/model", tmp_path / "model")
    (folder / "model.weights.h5").write_bytes(b"half")
    with pytest.raises(wb.InputError, match=r"model\.weights\.h5: missing, damaged"):
        wb.load_model(folder)


def test_it_must_be_fitted_first():
    with pytest.raises(wb.InputError, match="not been fitted"):
        CNN().scores(np.zeros(4000, np.float32))


def test_a_fold_records_its_thresholds_and_what_the_papers_rule_gives(cnn_run):
    *_, fold = cnn_run
    table, thresholds = fold.scores, fold.record["training"]["thresholds"]
    probabilities = table[["score_ABZ", "score_DDswp"]].to_numpy()
    most_probable = np.column_stack([probabilities, 1 - probabilities.sum(axis=1)]).argmax(axis=1)
    assert table["predicted_ABZ"].tolist() == (table["score_ABZ"] >= thresholds["ABZ"]).tolist()
    assert table["paper_ABZ"].tolist() == (most_probable == 0).tolist()
    false_alarms = (most_probable < 2)[table["truth_Noise"] == 1].mean()
    assert fold.metrics["paper_rule_nmr"] == pytest.approx(false_alarms)


class Linear(wb.CNN):
    name, shape, activation = "linear", (90, 30, 1), "softmax"

    def build(self, n_outputs):
        from keras import Input, Sequential, layers

        steps = [Input(self.shape), layers.Rescaling(1 / 255, -1), layers.Flatten()]
        return Sequential([*steps, layers.Dense(n_outputs, activation=self.activation)])


def test_a_subclass_needs_only_a_name_and_build(data, tmp_path):
    fold = wb.run_fold(data, "west", model=Linear, out=tmp_path, settings={"epochs": 20})
    assert len(fold.history) == 20 and fold.metrics["f"] > 0.9
    loaded = wb.load_model(tmp_path / "linear/west/model", model=Linear)
    scores = loaded.scores(wb.read_audio(next(data.glob("west/*.wav"))))
    np.testing.assert_array_equal(scores.values, fold.scores[["score_ABZ", "score_DDswp"]])
    assert loaded.thresholds == fold.record["training"]["thresholds"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [({"shape": (30, 90, 1)}, r"Input\(\(90, 30, 1\)\)"), ({"activation": None}, "softmax")],
)
def test_a_subclass_with_the_wrong_input_or_output_is_told_so(data, fault, message):
    with pytest.raises(wb.InputError, match=message):
        wb.run_fold(data, "west", model=type("Wrong", (Linear,), fault))
