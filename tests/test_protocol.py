"""The steps of the full protocol's workflow. tests/release runs them with real networks."""

import json
import subprocess
from pathlib import Path

import pytest

import whalebench_nb as wb

import protocol
from library_server import biodcase_members, serving, zip64
from support import ToneDetector, wait_for


@pytest.fixture
def server(data, monkeypatch, tmp_path):
    with serving(zip64(biodcase_members(wb.open_data(data)))) as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("WHALEBENCH_LIBRARY_URL", server.url)
        monkeypatch.setenv("LIBRARY_MD5", server.md5)
        monkeypatch.chdir(tmp_path)
        yield server


def test_the_site_years_are_listed_with_one_request(server, capsys):
    assert protocol.main(["site-years"]) == 0
    assert json.loads(capsys.readouterr().out) == ["east", "north", "west"]
    assert len(server.requests) == 1


@pytest.mark.parametrize("model", ["cnn", "animal-spot", "koogu", "fcn"])
def test_the_plan_states_the_hours_and_refuses_what_a_runner_cannot_finish(model, capsys):
    assert protocol.main(["hours", "--model", model, "--profile", "standard"]) == 0
    assert "hours on one core" in capsys.readouterr().out
    is_too_long = model in ("animal-spot", "koogu")
    assert protocol.main(["hours", "--model", model, "--profile", "paper"]) == 2 * is_too_long
    assert ("run it on a cluster" in capsys.readouterr().err) == is_too_long


@pytest.mark.parametrize("model", ["animal-spot", "koogu"])
def test_the_hours_at_paper_are_those_of_the_full_network(model):
    assert protocol.fold_hours(model, "paper") > 10 * protocol.fold_hours("cnn", "paper")


def test_a_job_that_runs_out_of_time_is_finished_by_the_next(server, monkeypatch, capfd):
    command = ["fold", "west", "--model", "support:Gated", "--profile", "quick", "--out", "run"]
    (gate := Path("gate")).mkdir()
    wait = subprocess.Popen.wait

    def out_of_time_in_training(process, timeout=None):
        if timeout and "batch" in process.args:
            wait_for(lambda: any(gate.iterdir()))
            timeout = 0
        return wait(process, timeout)

    with monkeypatch.context() as patch:
        patch.setattr(subprocess.Popen, "wait", out_of_time_in_training)
        assert protocol.main(command) == protocol.OUT_OF_TIME
    assert "Run the job again" in capfd.readouterr().err
    assert not Path("run/tones/west/fold.json").exists()
    (gate / "open").touch()
    assert protocol.main(command) == 0 and wb.load_run("run")[0].metrics["f"] == 1

    server.requests.clear()
    assert protocol.main([*command, "--library", "on-a-new-runner"]) == 0 and not server.requests


def test_a_failed_download_fails_the_job(server, capfd):
    server.faults = iter([403])
    assert protocol.main(["detector", "--out", "model"]) == 2
    assert "answers 403" in capfd.readouterr().err


def test_gathering_needs_every_fold_with_the_same_settings(data, tmp_path, capsys):
    def gather(out):
        return protocol.main(["gather", str(tmp_path / "folds"), "--out", str(tmp_path / out)])

    for block in ("east", "north"):
        wb.run_fold(data, block, model=ToneDetector(), out=tmp_path / "folds" / block)
    assert gather("run") == 2 and "no finished fold for west" in capsys.readouterr().err
    wb.run_fold(data, "west", model=ToneDetector(), out=tmp_path / "folds/west")
    assert gather("run") == 0 and wb.load_run(tmp_path / "run").results["f"].tolist() == [1] * 3
    assert len((tmp_path / "run/results.csv").read_text().splitlines()) == 1 + 3
    wb.run_fold(data, "west", model=ToneDetector(), out=tmp_path / "folds/another", seed=1)
    assert gather("mixed") == 2 and "mixes two runs" in capsys.readouterr().err
