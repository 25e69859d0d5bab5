import pytest

import whalebench_nb as wb
from whalebench_nb.benchmark.fold import columns_of
from whalebench_nb.chapters.runs import (
    read_result,
    stored_run,
)
from whalebench_nb.models.registry import BUILT_IN


@pytest.mark.parametrize("name", ["simulated", "simulated-unmerged", "simulated-standard"])
def test_stored_windows_give_the_stored_scores_at_todays_recipes(name):
    for fold in stored_run(name):
        result = read_result(f"{name}-{fold.model_name}")
        scores = wb.window_scores(*(columns_of(fold.scores, one) for one in ("truth", "predicted")))
        assert scores.f == pytest.approx(result.table.set_index("block")["f"][fold.block], abs=1e-6)
        assert fold.record["data"]["fingerprint"] == result.origin["data_fingerprint"]
        if fold.model_name in BUILT_IN:
            settings = fold.record["settings"]
            recipes, profile = wb.make_model(fold.model_name).settings, settings["profile"]
            assert settings["model"][profile] == recipes[profile]


def test_every_standard_fold_is_stored():
    folds = stored_run("simulated-standard").results.groupby("model").size()
    assert folds.to_dict() == {"animal-spot": 11, "cnn": 11, "koogu": 11}


def test_the_standard_networks_trained_on_equal_windows():
    run = stored_run("simulated-standard")
    for fold in run:
        assert (
            fold.record["training"]["windows"]
            == run.fold("cnn", fold.block).record["training"]["windows"]
        )
