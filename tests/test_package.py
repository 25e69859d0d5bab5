import subprocess
import sys

import pytest

import whalebench_nb as wb
from whalebench_nb._utils.files import atomic


def modules_after(code):
    script = f"{code}\nimport sys\nprint(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(done.stdout.split())


def test_no_public_name_loads_tensorflow():
    loaded = modules_after("from whalebench_nb import *")
    assert {"whalebench_nb.plots", "whalebench_nb.models.cnn"} <= loaded
    assert not loaded & {"tensorflow", "keras", "papermill"}


def test_detect_with_an_fcn_does_not_load_tensorflow(data, tmp_path):
    audio, out = str(data / "east"), str(tmp_path / "out")
    code = f"import whalebench_nb as wb\nwb.detect({audio!r}, out={out!r})"
    assert not modules_after(code) & {"tensorflow", "keras"}
    assert (tmp_path / "out/report.html").exists()


def test_help_and_scoring_stay_light(tmp_path):
    (table := tmp_path / "t.csv").write_text("x,Noise\n1,0\n0,1\n")
    run = "from whalebench_nb.cli import app\nassert not app({}, standalone_mode=False)"
    assert "pandas" not in modules_after(run.format(["--help"]))
    scoring = modules_after(run.format(["score", "windows", str(table), str(table)]))
    assert not scoring & {"tensorflow", "matplotlib"}


def test_the_core_stands_alone():
    core = {"windows", "labels", "images", "cnn", "training", "metrics"}
    loaded = modules_after("; ".join(f"import whalebench_nb.{name}" for name in core))
    ours = {name.split(".")[1] for name in loaded if name.startswith("whalebench_nb.")}
    assert ours == core | {"errors"}
    assert not loaded & {"tensorflow", "librosa", "matplotlib", "soundfile"}


def test_published_tables_hold_together():
    sites = wb.published.site_years()
    assert len(sites) == 11
    assert sites["hours"].sum() == pytest.approx(1880.25, abs=2)
    assert sites.loc["rosssea2014", "A":].tolist() == [104, 0, 0, 0, 0, 0, 0]
    # The printed F has CMR where the corrected one has 1 - CMR.
    means = wb.published.benchmark_results().xs("mean", level="statistic").T
    printed = wb.fitness(means["TCR"], means["NMR"], 1 - means["CMR"])
    assert (printed - means["F"]).abs().max() < 0.015


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    (path := tmp_path / "results.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(path) as temporary:
        temporary.write_text("ha")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
