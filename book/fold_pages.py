"""Trains the folds of the book, and turns the folds of any run into pages."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import whalebench_nb as wb
from whalebench_nb._utils.cache import file_hash
from whalebench_nb._utils.provenance import describe_code, library_versions
from whalebench_nb.benchmark.fold import NOTEBOOK, SCORES, fold_folder, is_finished
from whalebench_nb.benchmark.notebook import TEMPLATE
from whalebench_nb.simulation.writing import DEFAULT_NAME

from executing import PACKAGE, Job, hash_of, key_of, run_jobs
from notebooks import read, tagged, take_outputs, without, write_if_changed

# A change in these parts of the package cannot change the scores of a fold.
_NOT_IN_TRAINING = ("chapters", "cli", "data", "monitoring", "plots", NOTEBOOK)


def training_jobs(
    dataset: wb.Dataset, models: Sequence[str], profile: str, runs: Path
) -> tuple[Path, list[Job]]:
    """Return a run folder in `runs`, and a job for each of its folds.

    The folder is named after all that the scores depend on, so no stale fold is read back.
    """
    made = {model: wb.make_model(model) for model in models}
    names = [model.name for model in made.values()]
    code = hash_of(PACKAGE, but=_NOT_IN_TRAINING), [describe_code(each) for each in made.values()]
    key = key_of(dataset.fingerprint, code, library_versions())
    run = runs / "-".join([dataset.name, *names, profile, key[:10]])
    shared = {"data": str(dataset.path.resolve()), "profile": profile, "out": str(run)}
    jobs = []
    for model, name in zip(made, names, strict=True):
        for block in dataset.blocks:
            if not is_finished(folder := fold_folder(run, name, block)):
                (folder / NOTEBOOK).unlink(missing_ok=True)
            parameters = shared | {"model": model, "test_block": block}
            jobs.append(Job(f"{name} on {block}", TEMPLATE, folder / NOTEBOOK, parameters))
    return run, jobs


def fingerprint(fold: wb.Fold) -> str:
    """Hash the results of a stored fold."""
    assert fold.folder
    return key_of(fold.record, file_hash(fold.folder / SCORES))


def write_pages(run: wb.Run, folder: Path, executed: Path | None = None) -> float:
    """Make `folder` hold a page for each fold, and return the processor seconds of the notebooks.

    A page is the fold's own notebook. Without one, it is made from the fold's stored results, which
    takes neither audio nor training, and is kept in `executed` for the next build.
    """
    pages, jobs = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        write_if_changed(from_results := Path(scratch, NOTEBOOK), _notebook_from_results())
        for fold in run:
            name = re.sub(r"[^a-z0-9]+", "-", f"{fold.model_name}-{fold.block}".lower()).strip("-")
            while name in pages:
                name += "_"
            own = fold_folder(run.path, fold.model_name, fold.block) / NOTEBOOK
            pages[name] = fold, (notebook := read(TEMPLATE))
            if not take_outputs(notebook, own):
                pages[name] = fold, read(from_results)
                given = {"test_block": fold.block, "model": fold.model_name, "out": str(run.path)}
                target = Path(executed or scratch, f"{name}.ipynb")
                jobs[name] = Job(f"page {name}", from_results, target, given, fingerprint(fold))
        seconds = run_jobs(jobs.values())
        for name, job in jobs.items():
            take_outputs(pages[name][1], job.target)

    several_models = len({fold.model_name for fold in run}) > 1
    for name, (fold, notebook) in pages.items():
        _prepare_page(notebook, fold, several_models)
        write_if_changed(folder / f"{name}.ipynb", notebook)
    for path in folder.glob("*.ipynb"):
        if path.stem not in pages:
            path.unlink()
    return seconds


def _notebook_from_results() -> Any:
    notebook = read(TEMPLATE)
    tagged(notebook, "run-fold").source = "fold = wb.load_run(out).fold(model, test_block)"
    notebook.cells = without(notebook, "needs-audio")
    return notebook


def _prepare_page(notebook: Any, fold: wb.Fold, name_model: bool) -> None:
    """Give the page its title, and show the fold's own settings without the builder's paths."""
    site_year = wb.published.block_name(fold.block)
    if site_year != fold.block:
        notebook.metadata["whalebench"] = {"search_terms": [site_year, fold.block]}
    title = site_year + ", simulated" * fold.simulated + f" ({fold.model_name})" * name_model
    heading = re.sub(r"([\\`*_{}\[\]<>#$&])", r"\\\1", " ".join(title.split()))
    notebook.cells[0].source = f"# {heading}\n" + notebook.cells[0].source.partition("\n")[2]
    data, settings = fold.record["data"], fold.record["settings"]
    shown = {
        "data": None if data["name"] == DEFAULT_NAME else data["name"],
        "test_block": fold.block,
        "model": fold.model_name,
        **{name: settings[name] for name in ("profile", "seed", "merge")},
        "settings": settings.get("overrides", {}),
        "out": "run",
        "reading": data.get("reading", {}),
        "detections": fold.detections_from,
        "detections_reading": fold.record["training"].get("detections_reading", {}),
    }
    lines = (f"{name} = {value!r}" for name, value in shown.items())
    tagged(notebook, "parameters").source = "\n".join(lines)
    for cell in notebook.cells:
        if cell.cell_type == "code":  # warnings name files
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
