"""A real scheduler and real workers, each a process, on this machine's loopback address."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import Client

import whalebench_nb as wb
from whalebench_nb._utils import parallel as module

from fold_pages import write_pages
from support import Listener, results_in, start, wait_for, write_recording

TONES = ("--model", "support:ToneDetector")
GATED = ("--model", "support:Gated", "--test", "east", "--out", "run")


class Dask:
    def __init__(self, folder, workers):
        self.folder, self.processes = folder, []
        record = folder / "scheduler.json"
        self.start("scheduler", "--port", 0, "--scheduler-file", record)
        wait_for(lambda: record.exists() and record.read_text().endswith("}"))
        self.address = json.loads(record.read_text())["address"]
        for _ in range(workers):
            self.start("worker", self.address, "--nthreads", 1)
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(workers)

    def start(self, *arguments):
        local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        command = [sys.executable, "-m", "dask", *map(str, arguments), *local]
        self.processes.append(subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL))

    def close(self):
        for process in self.processes:
            with suppress(psutil.NoSuchProcess):
                for each in psutil.Process(process.pid).children(recursive=True):
                    each.kill()
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with closing(Dask(tmp_path_factory.mktemp("dask"), workers=2)) as running:
        yield running


@pytest.fixture(autouse=True)
def _elsewhere_than_the_workers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("gate").mkdir()


@pytest.fixture(params=["workers", "scheduler"])
def where(request):
    if request.param == "workers":
        return ("--workers", 2)
    return ("--scheduler", request.getfixturevalue("dask").address)


def jobs_begun():
    return [int(path.name) for path in Path("gate").glob("[0-9]*")]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_benchmark_equals_a_serial_run(data, where, whalebench):
    table = wb.read_annotations(next(data.glob("east/*.txt")))
    table.assign(file="20140301_120000.wav").to_csv("tool.csv", index=False)
    options = ("benchmark", "data", *TONES, "--detections", "tool.csv", "--test", "east")
    options += ("--test", "west")
    serial = whalebench(*options, "--out", "serial")
    shared = whalebench(*options, "--out", "shared", *where)
    assert shared[:2] == serial[:2] and shared[0] == 0
    assert results_in(Path("shared")) == results_in(Path("serial")) != {}


def test_a_network_trains_to_the_same_bits_on_a_worker(data, dask, whalebench):
    command = ("benchmark", data, "--test", "west", "--set", "window_passes=64", "--out")
    assert whalebench(*command, "serial")[0] == 0
    assert whalebench(*command, "shared", "--scheduler", dask.address)[0] == 0
    [serial], [shared] = wb.load_run("serial"), wb.load_run("shared")
    assert "1 core" in shared.record["hardware"]
    pd.testing.assert_frame_equal(shared.scores, serial.scores, check_exact=True)


def test_detect_equals_a_serial_run(where, whalebench):
    for minute in range(5):
        write_recording(Path(f"audio/a/20140301_120{minute}00.wav"), [(55, 60, "A"), (0, 3, "A")])
    Path("audio/a/broken.wav").write_text("no audio")
    Path("model").mkdir()
    Listener().save(Path("model"))
    options = ("detect", "audio", "--model", "model", "--module", "support:Listener")
    assert whalebench(*options, "--out", "serial")[0] == 3
    status, _, errors = whalebench(*options, "--out", "shared", *where)
    assert status == 3 and "broken.wav: not audio" in errors
    assert results_in(Path("shared")) == results_in(Path("serial"))
    assert len(pd.read_csv("shared/detections.csv")) == 6  # four are joined across files


def test_a_killed_worker_costs_only_time(data, dask):
    command = start("benchmark", "data", *GATED, "--scheduler", dask.address)
    [first] = wait_for(jobs_begun)
    psutil.Process(first).parent().kill()
    wait_for(lambda: len(jobs_begun()) == 2 and has_ended(first))
    Path("gate/open").touch()
    assert command.wait(120) == 0 and wb.load_run("run")[0].metrics["f"] == 1
    assert Path("gate", str(first)).read_text() == "1"


def test_a_scheduler_that_dies_ends_the_command_with_a_message(data, tmp_path):
    with closing(Dask(tmp_path, workers=1)) as own:
        command = start("benchmark", "data", *GATED, "--scheduler", own.address)
        wait_for(jobs_begun)
        own.processes[0].kill()
        errors = command.communicate(timeout=120)[1]
    assert command.returncode == 2 and "run the command again" in errors
    assert "Traceback" not in errors


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_processes_end_with_the_command(data, how):
    command = start("benchmark", "data", *GATED, "--workers", 2)
    [job] = wait_for(jobs_begun)
    command.send_signal(how)
    assert wait_for(lambda: has_ended(job)) and command.wait(60) != 0


@pytest.mark.parametrize(
    ("models", "message"),
    [(["Broken", "Deaf"], "RuntimeError: out of ideas"), (["Deaf", "Doomed"], "A job was killed")],
)
def test_a_job_that_cannot_finish_is_reported_and_finished_work_is_kept(
    data, whalebench, models, message
):
    options = [f"--model=support:{model}" for model in models] + ["--test", "east"]
    status, _, errors = whalebench("benchmark", "data", *options, "--out", "run", "--workers", 1)
    assert status == 2 and message in errors and "same prediction" in errors
    assert [fold.model_name for fold in wb.load_run("run")] == ["deaf"]


def test_a_worker_must_have_this_release_and_see_the_folders(dask, tmp_path, monkeypatch):
    with module.Cluster(scheduler=dask.address).connect() as workers:
        assert list(workers.run([os.getcwd], tmp_path)) == [(0, str(tmp_path))]
        monkeypatch.setattr(Path, "cwd", lambda: tmp_path / "only-here")
        with pytest.raises(wb.InputError, match=r"only-here: a worker does not see it"):
            list(workers.run([os.getcwd], tmp_path))
        monkeypatch.setattr(module, "__version__", "99")
        with pytest.raises(wb.InputError, match=r"has whalebench .*, not 99"):
            list(workers.run([os.getcwd], tmp_path))


def test_options_that_cannot_work_say_why(data, whalebench, monkeypatch):
    def error(*options):
        status, _, errors = whalebench("benchmark", "data", *TONES, "--out", "run", *options)
        assert status == 2 and not Path("run").exists()
        return errors

    monkeypatch.setattr(module, "_CONNECT_S", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert "cannot be reached" in error("--scheduler", address)
        assert "not both" in error("--scheduler", address, "--workers", 2)
    assert "at least 1" in error("--workers", 0)
    assert "needs an address" in error("--scheduler", "")
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install 'dask[distributed]'" in error("--scheduler", address)


def test_the_documented_array_job_fills_one_run(data, whalebench):
    page = (Path(__file__).parents[2] / "book/reference/cluster.md").read_text(encoding="utf-8")
    [script] = re.findall(r"```bash\n(.*?)```", page, re.DOTALL)
    script = script.replace("model cnn", "model support:ToneDetector").replace("/cnn/", "/tones/")
    data.rename("library")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    tasks = [
        subprocess.Popen(
            ["bash", "-c", script], env=os.environ | {"PATH": path, "SLURM_ARRAY_TASK_ID": n}
        )
        for n in "01"
    ]
    assert [task.wait(300) for task in tasks] == [0, 0]
    options = ("--test", "east", "--test", "north", "--profile", "paper", "--out", "serial")
    assert whalebench("benchmark", "library", *TONES, *options)[0] == 0
    assert results_in(Path("run")) == results_in(Path("serial"))
    write_pages(wb.load_run("run"), Path("pages"))
    assert len(list(Path("pages").iterdir())) == 2
