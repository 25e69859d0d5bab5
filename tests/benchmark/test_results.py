import json
import shutil

import pandas as pd
import pytest

import whalebench_nb as wb

from support import ToneDetector, snapshot, write_recording


@pytest.fixture
def run(data, tmp_path):
    for block in ("east", "west"):
        wb.run_fold(data, block, model=ToneDetector, out=tmp_path / "run")
    return tmp_path / "run"


def test_a_stored_fold_reads_back_whole(cnn_run):
    _, run, fold = cnn_run
    assert sorted(path.relative_to(run).as_posix() for path in snapshot(run)) == [
        "cnn/west/fold.json",
        "cnn/west/model/model.json",
        "cnn/west/model/model.weights.h5",
        "cnn/west/scores.parquet",
        "results.csv",
    ]
    [stored] = wb.load_run(run)
    assert stored.record == fold.record
    assert stored.record["files"][0]["start_utc"] == "2014-03-03T12:00:00+00:00"
    pd.testing.assert_frame_equal(stored.scores, fold.scores)
    results = pd.read_csv(run / "results.csv")
    assert list(results)[:9] == [
        "model", "block", "seed", "profile", "tcr", "nmr", "cmr", "f", "tcr_at_1pct_nmr",
    ]  # fmt: skip
    assert results.loc[0, "f"] == pytest.approx(fold.metrics["f"])


def test_a_finished_fold_is_read_back_and_not_trained(data, run):
    before, model = snapshot(run), ToneDetector()
    fold = wb.run_fold(data, "east", model=model, out=run)
    assert not hasattr(model, "heard") and snapshot(run) == before
    assert fold.model.classes == ["ABZ", "DDswp"]


def test_a_change_that_no_record_can_show_is_warned_of(data, tmp_path):
    class Tuned(ToneDetector):
        def __init__(self, gain):
            self.gain = gain

    wb.run_fold(data, "east", model=Tuned(1), out=tmp_path / "run")
    with pytest.warns(wb.InputWarning, match="finished earlier"):
        wb.run_fold(data, "east", model=Tuned(2), out=tmp_path / "run")


def test_thresholds_are_named_as_a_departure_only_by_folds_that_used_them(run):
    assert "paper's rule" not in wb.load_run(run).describe() + wb.load_run(run)[0].describe()
    record = json.loads((path := run / "tones/east/fold.json").read_text())
    paper_rule = {"tcr": 0.6, "nmr": 0.2, "cmr": 0.0, "f": 0.8}
    record["metrics"] |= {f"paper_rule_{name}": value for name, value in paper_rule.items()}
    path.write_text(json.dumps(record))
    edited = wb.load_run(run)
    assert any("thresholds of tones" in departure for departure in edited.departures)
    for text in (edited.describe(), edited[0].describe()):
        assert "TCR 0.600, NMR 0.200, CMR 0.000, F 0.800" in text


def test_an_interrupted_fold_is_not_listed_and_is_done_again(data, run):
    (run / "tones/east/fold.json").unlink()
    assert [fold.block for fold in wb.load_run(run)] == ["west"]
    wb.run_fold(data, "east", model=ToneDetector, out=run)
    assert pd.read_csv(run / "results.csv")["block"].tolist() == ["east", "west"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 1}, "seed 0, not 1"),
        ({"profile": "paper"}, "profile 'quick', not 'paper'"),
        ({"merge": ()}, "merge"),
        ({"model": type("Wide", (ToneDetector,), {"settings": {"hz": 2}})}, "other settings"),
        ({"model": type("Edited", (ToneDetector,), {"context_s": 2.0})}, "other code"),
        ({}, "other data"),
    ],
)
def test_other_settings_are_refused_and_change_nothing(data, run, options, message):
    before = snapshot(run)
    if not options:
        write_recording(data / "east/more.wav")
    with pytest.raises(wb.InputError, match=message):
        wb.run_fold(data, "north", **{"model": ToneDetector, "out": run} | options)
    assert snapshot(run) == before


def test_folds_of_two_runs_do_not_pass_for_one(data, run, tmp_path):
    wb.run_fold(data, "north", model=ToneDetector, out=tmp_path / "other", seed=5)
    shutil.copytree(tmp_path / "other/tones/north", run / "tones/north")
    with pytest.raises(wb.InputError, match=r"mixes two runs.*seed 5"):
        wb.load_run(run)


def test_a_stored_model_causes_no_import(run):
    with pytest.raises(wb.InputError, match="'tones' is not a built-in model"):
        _ = wb.load_run(run)[0].model
    model = wb.load_model(run / "tones/east/model", model="support:ToneDetector")
    card = json.loads((run / "tones/east/model/model.json").read_text())
    assert model.thresholds == card["thresholds"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format_version": 1, "mod', "damaged, not valid JSON"),
        ('{"format_version": 1}', "damaged, as model is missing or wrong"),
        ('{"format_version": 99}', "version 99 is newer"),
        ("[]", "not written by whalebench"),
    ],
)
def test_a_damaged_or_newer_fold_is_named(run, content, message):
    (run / "tones/east/fold.json").write_text(content)
    with pytest.raises(wb.InputError, match=rf"fold\.json: .*{message}"):
        wb.load_run(run)


def test_what_is_no_run_is_named(tmp_path):
    with pytest.raises(wb.InputError, match="no finished fold"):
        wb.load_run(tmp_path)


def test_the_summary_is_the_mean_and_sample_deviation(data, run):
    record = json.loads((path := run / "tones/east/fold.json").read_text())
    record["metrics"]["f"] = 0.8
    path.write_text(json.dumps(record))
    assert wb.load_run(run).summary.loc["F", "tones"].tolist() == pytest.approx([0.9, 0.02**0.5])


def test_only_the_whole_library_at_the_paper_profile_is_the_full_protocol(run, tmp_path):
    assert wb.load_run(run).departures == [
        "the blocks are not the Antarctic library's 11 site-years",
        "the profile is 'quick', not 'paper'",
        "tones has 2 of 3 folds",
    ]
    names = wb.published.site_years().index
    for name in names:
        write_recording(tmp_path / "library" / name / "a.wav", [(20, 24, "A")])
    for name in names:
        wb.run_fold(
            tmp_path / "library", name, model=ToneDetector, out=tmp_path / "full", profile="paper"
        )
    assert wb.load_run(tmp_path / "full").departures == []
