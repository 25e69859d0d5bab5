import json
from dataclasses import fields

import numpy as np
import pytest

import whalebench_nb as wb
from whalebench_nb.models.registry import BUILT_IN, override, parse_overrides

from support import ToneDetector

SHORT = {"window_passes": 16, "windows_a_class": 8, "batch_size": 4}


@pytest.mark.parametrize("model", BUILT_IN)
@pytest.mark.parametrize("profile", ["quick", "standard", "paper"])
def test_every_field_of_every_recipe_can_be_set_from_its_own_text(model, profile):
    network = wb.make_model(model)
    recipe = network.recipes[profile]
    texts = [f"{field.name}={getattr(recipe, field.name)}" for field in fields(recipe)]
    override(network, profile, parse_overrides(texts))
    assert network.recipes[profile] == recipe and network.recipes[profile] is not recipe


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("window_passes=1e4", "window_passes", 10_000),
        (" learning_rate = 1 ", "learning_rate", 1.0),
        ("window_passes=none", "window_passes", None),
        ("tenth_from=3", "tenth_from", (3,)),
        ("tenth_from=[3, 5]", "tenth_from", (3, 5)),
        ("cosine=TRUE", "cosine", True),
    ],
)
def test_a_value_takes_the_type_of_its_field(text, name, value):
    network = wb.make_model("cnn")
    override(network, "quick", parse_overrides([text]))
    changed = getattr(network.recipes["quick"], name)
    assert changed == value and type(changed) is type(value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "learningrate=1"], "Did you mean 'learning_rate'"),
        (["--set", "epochs"], "NAME=VALUE"),
        (["--set", "epochs=2", "--set", "epochs=3"], "given twice"),
        (["--set", "epochs=2.5"], "epochs should be a valid integer"),
        (["--set", "epochs=true"], "epochs cannot be True"),
        (["--set", "learning_rate=0,001"], "learning_rate should be a valid number"),
        (["--set", "learning_rate=-1"], "greater than 0, got -1"),
        (["--set", "validation_share=1"], "less than 1"),
        (["--set", "keep=best"], "'loss', 'accuracy' or 'last'"),
        (["--model", "cnn", "--model", "fcn", "--set", "crop_s=60"], "setting of cnn 'crop_s'"),
        (["--model", "support:ToneDetector", "--set", "epochs=2"], "has no recipe"),
    ],
)
def test_a_bad_setting_is_refused_before_any_training(whalebench, data, tmp_path, options, message):
    status, _, errors = whalebench("benchmark", data, "--out", tmp_path / "run", *options)
    assert status == 2 and message in errors
    assert not (tmp_path / "run").exists()


def test_a_run_uses_and_records_its_settings_and_takes_no_others(whalebench, data, tmp_path):
    run = tmp_path / "run"
    options = [f"--set={name}={value}" for name, value in SHORT.items()]
    assert whalebench("benchmark", data, "--out", run, "--test", "east", *options)[0] == 0
    [fold] = wb.load_run(run)
    assert fold.history["window_passes"].iloc[-1] == 16
    changes = "batch_size=4, window_passes=16, windows_a_class=8"
    assert f"cnn was trained with {changes}" in wb.load_run(run).departures
    assert changes in fold.describe()
    assert wb.run_fold(data, "east", out=run, settings=SHORT).record == fold.record
    with pytest.raises(wb.InputError, match="other settings of the model 'cnn'"):
        wb.run_fold(data, "west", out=run)
    assert wb.make_model("cnn").recipes["quick"].window_passes == 25_000


def test_a_run_from_before_the_standard_profile_can_be_finished(data, tmp_path):
    recipes = wb.make_model("cnn").settings
    earlier = type("Earlier", (ToneDetector,), {"settings": {"quick": recipes["quick"]}})
    wb.run_fold(data, "east", model=earlier, out=tmp_path / "run")
    later = type("Later", (ToneDetector,), {"settings": recipes})
    wb.run_fold(data, "west", model=later, out=tmp_path / "run")
    assert len(wb.load_run(tmp_path / "run")) == 2


@pytest.mark.parametrize(
    ("model", "design"),
    [
        ("animal-spot", {"first_stride": 2, "filters": 16}),
        ("koogu", {"hop_length": 62, "dropout": 0}),
    ],
)
def test_a_standard_model_is_loaded_with_the_shape_that_it_was_trained_in(
    data, tmp_path, model, design
):
    trained = wb.train(data, model=model, out=tmp_path / "m", profile="standard", settings=SHORT)
    card = json.loads((tmp_path / "m/model.json").read_text())
    assert card["training"]["design"] == design and card["training"]["window_passes"] == 16
    samples = np.random.default_rng(0).standard_normal(5000).astype(np.float32)
    loaded = wb.load_model(tmp_path / "m")
    np.testing.assert_array_equal(loaded.scores(samples).values, trained.scores(samples).values)
