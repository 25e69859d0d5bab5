"""Installs the package beside the lowest versions that it declares, and uses it elsewhere."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support import write_tone_data

CARRIED = """
import whalebench_nb as wb
from whalebench_nb.chapters.runs import stored_run

print(wb.__file__, len(wb.published.site_years()), len(stored_run()[0].scores) > 0)
"""


@pytest.fixture(scope="module")
def venv(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean") / "venv"
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    install = [sys.executable, "-m", "uv", "pip", "install", "--python", folder / "bin/python"]
    lowest = ["--resolution", "lowest-direct", "--requirement", root / "pyproject.toml"]
    subprocess.run([*install, "--quiet", *lowest], check=True)
    yield folder
    shutil.rmtree(folder)


def wheel(root, folder):
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, root]
    subprocess.run(build, check=True)
    return next(folder.glob("*.whl"))


def git(root, _):
    return f"git+{root.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git])
def test_benchmark_batch_and_detect_run_from_a_clean_install(source, root, venv, tmp_path):
    environment = {name: os.environ[name] for name in os.environ.keys() - {"PYTHONPATH"}}

    def run(program, *arguments, status=0):
        command = [venv / "bin" / program, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr[-3000:]
        return done.stderr if status else done.stdout

    run("pip", "uninstall", "--yes", "whalebench-nb")
    run("pip", "install", "--no-compile", source(root, tmp_path))
    where, *carried = run("python", "-c", CARRIED).split()
    assert where.startswith(str(venv)) and carried == ["11", "True"]

    assert "numpy==1.26.0" in run("pip", "freeze")
    assert "--profile" in run("whalebench", "benchmark", "--help")
    assert "Missing" in run("whalebench", "detect", status=2)

    write_tone_data(tmp_path / "data")
    for command, block in (("benchmark", "east"), ("batch", "west")):
        printed = run("whalebench", command, "data", "--test", block, "--out", "run", "--json")
    assert [fold["f"] > 0.9 for fold in json.loads(printed)["folds"]] == [True, True]
    assert (tmp_path / "run/cnn/west/fold.ipynb").exists()
    run("whalebench", "simulate", "whales", "--preset", "starter", "--hours", 0.4)
    found = json.loads(run("whalebench", "detect", "whales", "--out", "found", "--json"))
    assert found["starter"] and found["calls"] and (tmp_path / "found/report.html").exists()
    assert "dask" not in run("pip", "freeze")
    shared = json.loads(
        run("whalebench", "detect", "whales", "--out", "two", "--workers", 2, "--json")
    )
    assert shared["calls"] == found["calls"]
    on_cluster = ("detect", "whales", "--out", "three", "--scheduler", "inproc://none")
    assert "needs Dask" in run("whalebench", *on_cluster, status=2)
