"""The build executes again what has changed, and nothing else."""

import os
import shutil
import subprocess
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import whalebench_nb as wb
from whalebench_nb.benchmark.notebook import TEMPLATE
from whalebench_nb.chapters.runs import FOLDER

import build
import executing
import fold_pages
from notebooks import read, take_outputs

ROOT = Path(__file__).resolve().parent.parent
CODE = {"plain": "1", "audio": "'WHALEBENCH_DATA'", "folds": "'WHALEBENCH_RUN'"}


class Book:
    """Three chapters that note when they are executed, and one stored fold."""

    def __init__(self, root):
        self.root, self.run, self.inputs = root, root / "run", {"WHALEBENCH_DATA": "first"}
        shutil.copytree(FOLDER / "simulated/cnn/sim-casey2014", self.run / "cnn/sim-casey2014")
        (root / "book").mkdir()
        for name, code in CODE.items():
            self.write(name, code)

    def write(self, name, code, text="Some text."):
        note = f"open({str(self.root / f'{name}.ran')!r}, 'w').close()"
        cells = [new_markdown_cell(text), new_code_cell(note), new_code_cell(code)]
        notebook = new_notebook(cells=cells, metadata=read(TEMPLATE).metadata)
        nbformat.write(notebook, self.root / f"book/{name}.ipynb")

    def executed(self, *skipped):
        build.execute_notebooks(self.root, self.run, [], self.inputs, skipped)
        names = sorted(path.stem for path in self.root.glob("*.ran"))
        for name in names:
            (self.root / f"{name}.ran").unlink()
        return names

    def page(self, name):
        notebook = read(self.root / f"book/{name}.ipynb")
        take_outputs(notebook, self.root / f"_build/executed/book/{name}.ipynb")
        return notebook.cells[0].source, [o.data["text/plain"] for o in notebook.cells[2].outputs]


@pytest.fixture
def book(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(build, "write_pages", lambda *_: 0)
    return Book(tmp_path)


def test_only_what_a_change_concerns_is_executed_again(book, monkeypatch, capsys):
    assert book.executed() == ["audio", "folds", "plain"]
    assert capsys.readouterr().out.count("s of processor time") == 3
    book.write("plain", "1", "Better text.")
    assert book.executed() == [] and book.page("plain") == ("Better text.", ["1"])
    book.write("plain", "2")
    assert book.executed("plain") == [] and book.page("plain")[1] == []
    assert book.executed() == ["plain"] and book.page("plain")[1] == ["2"]
    book.inputs["WHALEBENCH_DATA"] = "second"
    assert book.executed() == ["audio"]
    shutil.copytree(FOLDER / "simulated/cnn/sim-casey2017", book.run / "cnn/sim-casey2017")
    assert book.executed() == ["folds"]
    monkeypatch.setattr(executing, "installation", lambda: "another package")
    assert book.executed("audio", "folds") == ["plain"] and book.page("audio")[1] == []


def test_a_chapter_that_fails_is_named_and_the_others_are_kept(book):
    book.write("plain", "raise KeyError('no whale')")
    with pytest.raises(wb.InputError, match=r"plain\.failed\.ipynb.*no whale"):
        book.executed()
    for path in book.root.glob("*.ran"):
        path.unlink()
    book.write("plain", "1")
    assert book.executed() == ["plain"]


def test_the_package_and_the_stored_results_are_in_every_key(tmp_path, monkeypatch):
    keys = set()
    monkeypatch.setattr(executing, "PACKAGE", tmp_path / "package")
    monkeypatch.setattr(wb.published, "DATA", tmp_path / "data")
    for file in ("package/cnn.py", "data/results/a.json", "package/__pycache__/cnn.pyc"):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text("new")
        keys.add(executing.installation.__wrapped__())
    assert len(keys) == 2


def test_folds_are_trained_anew_after_a_change_to_a_model_but_not_to_a_plot(
    data, tmp_path, monkeypatch
):
    def folder(model="cnn", profile="quick"):
        return fold_pages.training_jobs(wb.open_data(data), [model], profile, tmp_path)[0]

    def edit(file):
        (package / file).parent.mkdir(parents=True, exist_ok=True)
        (package / file).write_text("changed")

    monkeypatch.setattr(fold_pages, "PACKAGE", package := tmp_path / "package")
    first = folder()
    edit("plots/folds.py")
    assert folder() == first != folder(profile="standard")
    edit("cnn.py")
    assert (second := folder()) != first
    min(data.glob("*/*.wav")).unlink()
    assert folder() != second

    own = folder("support:ToneDetector")
    monkeypatch.setattr("support.ToneDetector.threshold_db", 3, raising=False)
    assert folder("support:ToneDetector") != own


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_uses_a_conda_environment_that_has_the_package_and_makes_no_second(tmp_path):
    def commands():
        environment = {"PATH": os.environ["PATH"], "CONDA_PREFIX": str(tmp_path)}
        command = ["make", "--dry-run", "--always-make", "book", "REPOSITORY=https://a.test/b"]
        return subprocess.check_output(command, cwd=ROOT, env=environment, text=True)

    assert "-m venv .venv" in commands()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/whalebench").touch()
    assert "venv" not in commands() and f"{tmp_path}/bin/python book/build.py" in commands()
    assert '--repository "https://a.test/b"' in commands()
