import inspect
import math
import re
from itertools import groupby
from pathlib import Path

import nbformat
import pytest

import whalebench_nb as wb
from whalebench_nb.benchmark.notebook import TEMPLATE
from whalebench_nb.chapters.runs import read_result

from support import table_of

ROOT = Path(__file__).resolve().parent.parent
PYTHON_PAGE = (ROOT / "book/reference/python.md").read_text(encoding="utf-8")
CHAPTERS = [*ROOT.glob("book/*.ipynb"), *ROOT.glob("book/reference/*.ipynb")]
PUBLIC = [getattr(module, name) for module in (wb, wb.plots) for name in module.__all__]
PUBLIC += [wb.published.benchmark_results, wb.published.site_years]
FUNCTIONS = [function for function in PUBLIC if inspect.isfunction(inspect.unwrap(function))]
LESSONS = sorted(path for path in ROOT.glob("book/*.ipynb") if path.stem != "intro")


def test_the_documented_model_runs_and_reloads(data, tmp_path):
    for table in map(table_of, data.glob("*/*.wav")):
        table.write_text(table.read_text().replace("20\t30\tD", "55\t65\tD"))
    page = {}
    exec(re.findall(r"```python\n(.*?)```", PYTHON_PAGE, re.DOTALL)[1], page)
    fold = wb.run_fold(data, "east", model=page["BandEnergy"](), out=tmp_path / "run")
    assert fold.metrics["tcr_at_1pct_nmr"] == 1
    stored = wb.load_model(fold.folder / "model", model=page["BandEnergy"])
    assert stored.thresholds == fold.model.thresholds


def test_every_public_name_is_on_the_python_page():
    missing = [name for name in wb.__all__ if not re.search(rf"`{name}[`(.]", PYTHON_PAGE)]
    assert not missing


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_every_public_function_documents_its_parameters_and_its_result(function):
    summary, *parts = re.split(r"\n\n(\w[\w ]+)\n-{3,}\n", inspect.getdoc(function))
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    assert summary.splitlines()[0].endswith(".")
    lines = re.findall(r"^(\S[^:\n]*)", sections.get("Parameters", ""), re.MULTILINE)
    documented = {name.strip("* ") for line in lines for name in line.split(",")}
    assert documented == set(inspect.signature(function).parameters)
    assert sections["Returns"].strip()


@pytest.mark.parametrize("path", [TEMPLATE, *CHAPTERS], ids=lambda path: path.stem)
def test_notebooks_have_no_outputs_and_their_figures_have_captions_and_alt_text(path):
    for cell in nbformat.read(path, 4).cells:
        assert not cell.get("outputs")
        if cell.cell_type == "code" and re.search(r"^wb\.plots\.", cell.source, re.MULTILINE):
            assert cell.metadata["mystnb"]["figure"]["caption"]
            assert cell.metadata["mystnb"]["image"]["alt"]


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_chapter_has_objectives_and_each_exercise_a_check_and_a_solution(path):
    cells = nbformat.read(path, 4).cells
    assert all(part in cells[0].source for part in ("You will learn", "Time:", "Builds on:"))
    code = [cell for cell in cells if cell.cell_type == "code"]
    roles = ("check", "exercise", "solution")
    tags = [tag for cell in code for tag in cell.metadata.get("tags", ()) if tag in roles]
    assert [tag for tag, _ in groupby(tags)] in (2 * [*roles], 3 * [*roles])


def test_the_course_plans_give_each_chapter_its_own_time():
    plans = (ROOT / "book/teaching.md").read_text(encoding="utf-8")
    times = re.findall(r"\]\(([\w-]+\.ipynb)\) \((\d+)", plans)
    times += [pair[::-1] for pair in re.findall(r"\| (\d+) \| \[.*?\]\((.*?)\)", plans)]
    assert len(times) > 20
    for chapter, minutes in times:
        stated = "two hours" if minutes == "120" else f"about {minutes} minutes"
        assert stated in nbformat.read(ROOT / "book" / chapter, 4).cells[0].source, chapter


@pytest.mark.parametrize("whale", ["fin", "blue"])
@pytest.mark.parametrize("model", ["cnn", "fcn"])
def test_the_readme_repeats_the_stored_results(whale, model):
    seeds = (read_result(f"moby-{whale}-{model}{seed}").table for seed in ("", "-seed1", "-seed2"))
    means = sum(table[["tcr", "nmr", "f", "tcr_at_1pct_nmr"]].mean() for table in seeds) / 3
    row = f"{whale} whales | `{model}` | " + " | ".join(f"{value:.2f}" for value in means)
    assert row in (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_readme_repeats_the_stored_speeds():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    scale = read_result("scale").table.set_index(["command", "audio", "hours"]).sort_index()
    scan = scale.loc["detect", "1-hour files", 110]
    assert f"scans 110 simulated hours in {scan['seconds']:.0f} seconds" in readme
    assert f"under {math.ceil(10 * scan['peak_gb']) / 10} GB of memory" in readme
    stages = read_result("stages").table.query("rate == 250 and stage == 'end to end'")
    seconds = stages.set_index("part")["seconds_an_hour"]
    assert f"model is {seconds['cnn'] / seconds['fcn']:.1f} times as fast as the CNN" in readme
    assert f"of the table {seconds['cnn'] / seconds['fcn, default design']:.1f} times" in readme
