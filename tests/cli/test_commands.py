import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import whalebench_nb as wb
from whalebench_nb.plots import style

from layouts import write_biodcase
from support import snapshot, table_of

TONES = ("--model", "support:ToneDetector")


def test_python_m_is_the_same_program():
    command = [sys.executable, "-m", "whalebench_nb", "inspect", "nowhere"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (2, "error: nowhere: no such file or folder.\n")


def test_inspect_a_folder(whalebench, data):
    code, out, _ = whalebench("inspect", data, "--json")
    block = {"files": 1, "hours": 200 / 3600, "calls": {"A": 2, "D": 2}}
    assert code == 0
    found = json.loads(out)
    assert (found["blocks"], found["problems"]) == (
        dict.fromkeys(["east", "north", "west"], block),
        [],
    )
    assert "total 3 0.17 6 6" in " ".join(whalebench("inspect", data)[1].split())


def test_inspect_sets_the_library_beside_a_whole_copy(whalebench, data, tmp_path):
    (data / "east").rename(data / "rosssea2014")
    out = whalebench("inspect", write_biodcase(wb.open_data(data), tmp_path / "library"))[1]
    assert "rosssea2014 1/176* 0/176* 2/104* 0/0 0/0 2/0* 0/0 0/0 0/0" in " ".join(out.split())
    assert "casey2014 0/194*" in " ".join(out.split())


def test_inspect_one_file(whalebench, data):
    audio = next(data.glob("east/*.wav"))
    assert whalebench("inspect", audio)[1] == (
        "rate_hz: 250\nchannels: 1\nduration_s: 200.0\nstart_utc: 2014-03-01T12:00:00+00:00\n"
    )
    assert whalebench("inspect", table_of(audio))[1] == (
        "selections: 4\ncalls: A 2, D 2\n\n"
        "Notes:\n- Read as Raven, with labels from 'Annotation'.\n"
    )


def test_simulate_writes_what_inspect_reads(whalebench, tmp_path):
    code, out, _ = whalebench("simulate", tmp_path / "sim", "--hours", 0.11, "--json")
    blocks = json.loads(out)["blocks"]
    assert (code, len(blocks)) == (0, 11)
    assert sum(block["hours"] for block in blocks.values()) == pytest.approx(0.11)


def test_benchmark_prints_table_5_and_resumes(whalebench, data, tmp_path):
    run = tmp_path / "run"
    code, out, _ = whalebench("benchmark", data, "--out", run, *TONES, "--test", "east")
    assert code == 0 and "Table 5" in out and "Not the full protocol" in out
    first = snapshot(run / "tones/east")
    code, out, err = whalebench(
        "benchmark", data, "--out", run, *TONES, "--model", "support:Deaf", "--json"
    )
    result = json.loads(out)
    assert (code, len(result["folds"]), result["full_protocol"]) == (0, 6, False)
    assert result["summary"]["tones"]["f"] == {"mean": 1, "std": 0}
    assert result["summary"]["deaf"]["f"]["mean"] == 0.75
    assert "warning: deaf on east: Every window" in err
    assert snapshot(run / "tones/east") == first


def test_a_bad_file_is_listed_and_the_run_goes_on(whalebench, data, tmp_path):
    (data / "east/flat.wav").write_bytes(b"")
    code, out, err = whalebench("benchmark", data, "--out", tmp_path / "run", *TONES)
    assert code == 3 and "Table 5" in out
    assert "flat.wav" in err.partition("The run went on without:")[2]


@pytest.mark.parametrize("command", ["benchmark", "batch"])
@pytest.mark.parametrize(
    ("options", "valid"),
    [
        (["--test", "east", "--test", "south"], "east, north, west"),
        (["--sede", "1"], "--out, --model, --test, --profile, --set, --seed, --merge"),
        (["-p", "sede", "1"], "--out, --model, --test, --profile, --set, --seed, --merge"),
        (["--profile", "quik"], "quick, standard, paper"),
        (["--model", "cn"], "cnn"),
    ],
)
def test_a_wrong_name_stops_with_the_valid_ones(
    whalebench, data, tmp_path, command, options, valid
):
    code, out, err = whalebench(command, data, "--out", tmp_path / "run", *options)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert f"Valid names: {valid}" in err
    assert not (tmp_path / "run").exists()


def test_an_output_that_is_a_file_is_refused(whalebench, data, tmp_path):
    (taken := tmp_path / "taken").write_text("mine")
    for args in (
        ["benchmark", data, "--out", taken],
        ["simulate", taken],
        ["simulate", taken / "x"],
    ):
        code, _, err = whalebench(*args)
        assert code == 2 and str(taken) in err
    assert taken.read_text() == "mine"


def test_score_windows(whalebench, tmp_path):
    truth, predicted = tmp_path / "truth.csv", tmp_path / "predicted.csv"
    np.savetxt(truth, [[1, 0, 0], [1, 0, 0], [0, 0, 1]], delimiter=",", header="a,b,Noise")
    predicted.write_text("\ufeffnoise;B;a;Notes\r\nFALSE;0;1,0;sure\r\n0;1;0\r\n1;0;0\r\n")
    code, out, _ = whalebench("score", "windows", truth, predicted, "--json")
    assert code == 0
    assert json.loads(out) == {"tcr": 0.5, "nmr": 0, "cmr": 0.5, "f": 0.75, "absent_classes": ["b"]}
    assert "F   0.7500" in whalebench("score", "windows", truth, predicted)[1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,Noise\n1,0\n0.4,1\n", "predicted.csv, line 3: a is '0.4', not 0 or 1"),
        ("a,Noise\n1,0\n", "predicted.csv: The truth has 2 windows, but the prediction has 1"),
        ("a,b\n1,0\n0,1\n", "predicted.csv: not a table of windows"),
    ],
)
def test_score_windows_names_a_bad_table(whalebench, tmp_path, content, message):
    (truth := tmp_path / "truth.csv").write_text(",a,Noise\n0,1,0\n1,0,1\n")
    (predicted := tmp_path / "predicted.csv").write_text(content)
    code, _, err = whalebench("score", "windows", truth, predicted)
    assert code == 2 and message in err


def test_letters_that_the_output_cannot_hold_are_escaped(tmp_path):
    (table := tmp_path / "a.txt").write_text("1\t2\t鯨", "utf-8")
    command = [sys.executable, "-m", "whalebench_nb", "inspect", table]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert b"calls: \\u9be8 1" in printed


def test_letters_that_the_font_lacks_give_one_warning(whalebench, tmp_path, monkeypatch):
    def draw(*_, **__):
        for name in ("Île 鯨", "Île 鯨", "海"):
            with style.figure(1, 1, size=(1, 1), source=name) as (figure, _):
                figure.savefig(io.BytesIO(), dpi=20)
        raise wb.InputError("drawn")

    monkeypatch.setattr("whalebench_nb.benchmark.comparison.compare", draw)
    assert whalebench("compare", tmp_path)[2].count("font") == 1


def test_ctrl_c_ends_a_command_with_the_usual_status(whalebench, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr("whalebench_nb._utils.cache.cached_bytes", interrupt)
    assert whalebench("cache") == (130, "", "")
