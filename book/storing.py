"""Writes stored results into `data/results`, from where `chapters.read_result` reads them."""

import subprocess

import pandas as pd

from whalebench_nb._utils.files import write_json
from whalebench_nb._utils.provenance import hardware, library_versions
from whalebench_nb.benchmark.fold import RECORD, SCORES, columns_of, fold_folder
from whalebench_nb.benchmark.results import Run
from whalebench_nb.chapters.runs import FOLDER, FORMAT_VERSION, ORIGIN
from whalebench_nb.errors import InputError
from whalebench_nb.published import DATA


def current_commit() -> str:
    """Return the checkout's commit. A result can name it only if the package is unchanged."""

    def git(*args: str) -> str:
        return subprocess.check_output(["git", "-C", DATA.parent, *args], text=True).strip()

    if git("status", "--porcelain", "whalebench_nb"):
        raise InputError("The package has uncommitted changes. Commit them, then store results.")
    return git("rev-parse", "HEAD")


def store_result(
    name: str, table: pd.DataFrame, *, command: str, commit: str, fingerprint: str
) -> None:
    """Write a result into the checkout."""
    origin = (command, commit, hardware(), fingerprint, library_versions())
    content = dict(zip(ORIGIN, origin, strict=True)) | {"rows": table.round(6).to_dict("records")}
    write_json(FOLDER / f"{name}.json", content, version=FORMAT_VERSION)


def store_folds(name: str, run: Run) -> None:
    """Write a run's folds into the checkout, without their weights."""
    for fold in run:
        target = fold_folder(FOLDER / name, fold.model_name, fold.block)
        target.mkdir(parents=True, exist_ok=True)
        scores = [f"score_{label}" for label in columns_of(fold.scores, "score")]
        table = fold.scores.astype(dict.fromkeys(scores, "float32"))
        table.to_parquet(target / SCORES, index=False, compression="zstd", use_dictionary=["file"])
        write_json(target / RECORD, fold.record, version=fold.record["format_version"])
