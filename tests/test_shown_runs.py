"""Which folds a chapter shows."""

import shutil

import pandas as pd
import pytest

import whalebench_nb as wb
from whalebench_nb.benchmark.notebook import execute
from whalebench_nb.chapters import runs
from whalebench_nb.chapters.runs import FOLDER, STANDARD, stored_run

TONES = "support:ToneDetector"


def test_a_run_keeps_its_own_folds_and_gets_the_reference_under_other_names(tmp_path):
    shutil.copytree(FOLDER / "simulated/cnn/sim-casey2014", tmp_path / "cnn/sim-casey2014")
    run = runs.given_run(tmp_path)
    f = runs.beside_reference(run).results.set_index("model")["f"]
    assert len(run) == 1 and not runs.on_library(run)
    assert f.to_dict() == {"cnn": run[0].metrics["f"]} | {
        f"stored-{model}": stored_run(STANDARD).fold(model, "sim-casey2014").metrics["f"]
        for model in ("cnn", "animal-spot", "koogu")
    }
    assert len(runs.beside_reference(stored_run(STANDARD))) == len(stored_run(STANDARD))


def test_a_choice_trains_what_is_missing_and_is_never_ignored(data, tmp_path, monkeypatch):
    def show(folder=None, **given):
        return runs.run_to_show(folder, **{"data": None, "reading": {}, "out": None} | given)

    monkeypatch.setenv("WHALEBENCH_RUN", books_run := str(FOLDER / "simulated"))
    assert show(books_run, seed=None, settings={}).path == FOLDER / "simulated"
    run = show(books_run, data=data, model=TONES, seed=4, profile="standard", out=tmp_path / "run")
    assert set(run.results[["model", "seed", "profile"]].itertuples(index=False, name=None)) == {
        ("tones", 4, "standard")
    }
    assert len(runs.beside_reference(run)) == len(run) == 3
    assert show(run.path).results.equals(run.results)
    with pytest.raises(wb.InputError, match="`seed` cannot apply"):
        show(run.path, seed=0)


def test_timelines_draws_figure_s1_for_an_own_model_and_keeps_its_table(data, tmp_path):
    chapter, out = FOLDER.parents[1] / "book/timelines.ipynb", tmp_path / "run"
    given = {"data": str(data), "model": TONES, "seed": 2, "out": str(out)}
    execute(chapter, tmp_path / "s1.ipynb", given)
    table = pd.read_csv(out / "figure-s1.csv")
    assert set(table["model"]) == {"tones"} and set(table["block"]) == set(
        wb.open_data(data).blocks
    )
    assert table["annotated"].max() > 0 and table["predicted"].equals(table["annotated"])
    assert (out / "figure-s1.png").exists() and set(wb.load_run(out).results["seed"]) == {2}
