import os
from pathlib import Path

import hypothesis
import matplotlib
import pytest

import whalebench_nb as wb
from whalebench_nb.cli import main

from support import write_tone_data

matplotlib.use("Agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

TESTS = Path(__file__).resolve().parent


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """Keep the user's cache and the network out of it, and let subprocesses find `support`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WHALEBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("WHALEBENCH_OFFLINE", "1")
        for name in ("WHALEBENCH_CLIPS", "WHALEBENCH_CACHE_GB", "WHALEBENCH_THREADS"):
            patch.delenv(name, raising=False)
        patch.setenv("PYTHONPATH", str(TESTS), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def shared():
    folder = TESTS.parent.parent / "shared"
    if not (folder / "vectors").is_dir():
        pytest.skip("the reference vectors and real recordings are not in ../shared")
    return folder


@pytest.fixture
def whalebench(capfd):
    """Run the command line, and return its exit status, its output and its errors."""

    def call(*args):
        with pytest.raises(SystemExit) as ending:
            main([str(arg) for arg in args])
        return ending.value.code, *capfd.readouterr()

    return call


@pytest.fixture
def data(tmp_path):
    """Three small blocks with two easy classes, free to be changed."""
    return write_tone_data(tmp_path / "data")


@pytest.fixture(scope="session")
def cnn_run(tmp_path_factory):
    """The data, the run folder and the fold of a CNN that holds out `west`. Not to be changed."""
    root = tmp_path_factory.mktemp("cnn")
    data = write_tone_data(root / "data")
    return data, root / "run", wb.run_fold(data, "west", out=root / "run", seed=1)
