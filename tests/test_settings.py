"""A setting either works or is an error, and each part reads the data as a fold does."""

import json
import shutil
import sys
import tracemalloc
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import soundfile

import whalebench_nb as wb
from whalebench_nb._utils.provenance import hardware
from whalebench_nb.benchmark.scoring import predict_windows
from whalebench_nb.chapters.studies import single_call_study
from whalebench_nb.cli.reviewing import describe_training
from whalebench_nb.events.matching import overlapping

from support import Listener, ToneDetector, short_cnn, write_recording, write_tone_data


def test_a_flag_with_two_values_is_an_error(whalebench, tmp_path):
    status, _, errors = whalebench("benchmark", "--out", tmp_path, "--seed", 1, "--seed=2")
    assert status == 2 and "--seed takes one value, and is given 1 and 2" in errors


@pytest.mark.parametrize(
    "arguments",
    [
        ["export", "found", "--seed", "1"],
        ["benchmark", "--out", "run", "--detections-timezone", "UTC-5"],
        ["benchmark", "--out", "run", "--detections", ".", "--set", "epochs=1"],
    ],
)
def test_a_flag_that_would_have_no_effect_is_an_error(whalebench, arguments):
    status, _, errors = whalebench(*arguments)
    assert status == 2 and arguments[-2] in errors


def test_train_says_what_it_learnt_from_and_how_well():
    model = Listener()
    model.trained_on = {"hours": 1.5, "files": 3}
    model.training = {"calls": {"ABZ": 40}, "validation_f1": {"ABZ": 0.75}}
    text = "\n".join(describe_training(model))
    assert "1.50 reviewed hours in 3 files" in text and text.split()[-2:] == ["40", "0.750"]


def test_one_class_gets_no_ranking_of_classes(whalebench, tmp_path):
    (table := tmp_path / "a.csv").write_text("start,end,label,score\n1,2,fin,0.5")
    printed = whalebench("score", "events", table, table)[1]
    assert "F1" in printed and "mAP" not in printed


def test_the_hardware_names_a_graphics_card(monkeypatch):
    tensorflow = Mock()
    tensorflow.config.get_visible_devices.return_value = ["a device"]
    tensorflow.config.experimental.get_device_details.return_value = {"device_name": "Tesla T4"}
    monkeypatch.setitem(sys.modules, "tensorflow", tensorflow)
    assert hardware().endswith(", Tesla T4")


def test_an_edited_recipe_stays_with_its_model_and_is_recorded():
    model = wb.make_model("cnn")
    model.recipes["paper"] = replace(model.recipes["paper"], epochs=1)
    assert model.overrides("paper") == {"epochs": 1}
    assert wb.make_model("cnn").recipes["paper"].epochs == 100


def test_a_changed_threshold_of_an_fcn_applies_to_detect_and_is_saved(tmp_path):
    model = wb.load_model("starter")
    samples = wb.example_calls()["20Hz"].samples
    assert len(wb.detect(samples, model=model))
    model.thresholds = dict.fromkeys(model.classes, 1.0)
    model.save(tmp_path)
    assert wb.detect(samples, model=model).empty and wb.detect(samples, model=tmp_path).empty


def test_two_folds_that_are_reopened_with_one_object_keep_their_own_models(data, tmp_path):
    thresholds = {
        block: wb.run_fold(data, block, model=ToneDetector(), out=tmp_path / "run").model.thresholds
        for block in ("east", "west")
    }
    model = ToneDetector()
    folds = [wb.run_fold(data, one, model=model, out=tmp_path / "run") for one in thresholds]
    models = [fold.model for fold in folds]
    assert [one.thresholds for one in models] == list(thresholds.values())
    assert thresholds["east"] != thresholds["west"]


def test_train_saves_into_the_current_folder_and_counts_reviewed_hours(data, tmp_path, monkeypatch):
    rows = "".join(f"{path.name},0,180\n" for path in data.glob("*/*.wav"))
    (data / "reviewed.csv").write_text(f"file,start_s,end_s\n{rows}")
    (tmp_path / "model").mkdir()
    monkeypatch.chdir(tmp_path / "model")
    wb.train(data, model=short_cnn(), out=".")
    assert wb.load_model(".").trained_on["hours"] == pytest.approx(3 * 180 / 3600)


def test_the_study_of_single_calls_reads_the_channel_and_the_reviewed_spans(data):
    for path in data.glob("*/*.wav"):
        samples, _ = soundfile.read(path)
        soundfile.write(path, np.column_stack([samples[::-1], samples]), 250)
        table = path.with_name(f"{path.stem}.Table.1.selections.txt")
        table.write_text(table.read_text().replace("Spectrogram 1\t1", "Spectrogram 1\t2"))
    rows = "".join(f"{path.name},0,100\n" for path in data.glob("*/*.wav"))
    (data / "reviewed.csv").write_text(f"file,start_s,end_s\n{rows}")
    with pytest.warns(wb.InputWarning, match="in no reviewed span"):
        table = single_call_study(wb.open_data(data, channel=2), model="support:Listener")
    assert (table["f1"] == 1).all()


def test_mistakes_are_not_drawn_from_other_data(data, tmp_path):
    fold = wb.run_fold(data, "east", model=ToneDetector())
    other = write_tone_data(tmp_path / "other")
    write_recording(next(other.glob("east/*.wav")), duration_s=200, seed=9)
    with pytest.raises(wb.InputError, match="not the data 'data'"):
        wb.plots.mistakes(fold, other)


def test_window_counts_leave_out_the_calls_that_slow_audio_cannot_hold(tmp_path):
    path = write_recording(
        tmp_path / "a/x.wav", [(20.3, 21, "A"), (50.3, 51, "D")], rate=100, duration_s=90
    )
    table = path.with_name("x.Table.1.selections.txt")
    table.write_text(table.read_text().replace("20\t30\tD", "55\t65\tD"))
    assert wb.window_counts(tmp_path)["call"].tolist() == [6]


def test_a_score_that_equals_the_threshold_is_a_call_in_the_benchmark_too(data):
    model = Listener()
    model.thresholds = dict.fromkeys(model.classes, 0.7)
    model.scores = lambda samples: wb.Scores(0, 1, 1, np.full((200, 2), 0.7, np.float32))
    table = predict_windows(model, wb.open_data(data).recordings[0], list(model.classes))
    assert table["predicted_ABZ"].all()


def test_one_long_box_does_not_pair_every_call_with_every_detection():
    calls = pd.DataFrame({"start_s": 10.0 * np.arange(6000), "file": "a"}).eval(
        "end_s = start_s + 1"
    )
    truth = pd.concat([pd.DataFrame({"start_s": [0], "end_s": 60_000, "file": "a"}), calls])
    tracemalloc.start()
    pairs = overlapping(truth, calls, ["file"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(pairs.iou) == 2 * len(calls) and peak < 2e7


def test_batch_uses_its_own_python_whatever_kernel_is_installed(
    data, tmp_path, monkeypatch, whalebench
):
    (folder := tmp_path / "jupyter/kernels/python3").mkdir(parents=True)
    kernel = {"argv": ["/removed/python"], "display_name": "old", "language": "python"}
    (folder / "kernel.json").write_text(json.dumps(kernel))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    tables = shutil.copytree(data, tmp_path / "found", ignore=shutil.ignore_patterns("*.wav"))
    options = ["--detections", tables, "--detections-label-column", "Annotation", "--test", "east"]
    assert whalebench("batch", data, *options, "--out", tmp_path / "run")[0] == 0
    assert wb.load_run(tmp_path / "run")[0].metrics["f"] == 1
