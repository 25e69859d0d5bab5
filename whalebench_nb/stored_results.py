"""Results that take too long, or too scarce data, to compute while the book is built.

Each is a table in `data/results/`, with the command, commit, hardware and data that gave it.
"""

import shutil
import subprocess
from dataclasses import dataclass
from typing import Any

import pandas as pd

from .benchmark.fold import RECORD, SCORES, columns_of
from .benchmark.run_folder import Run
from .errors import InputError
from .provenance import hardware, library_versions
from .published import DATA
from .storage import read_json, write_json

FORMAT_VERSION = 1
FOLDER = DATA / "results"
_ORIGIN = ("command", "commit", "hardware", "data_fingerprint", "versions")


@dataclass(frozen=True, eq=False)
class StoredResult:
    """A table, and where it came from."""

    table: pd.DataFrame
    origin: dict[str, Any]

    def describe(self) -> str:
        """Name the command, the commit, the hardware and the data."""
        origin = self.origin
        return (
            f"Command:  {origin['command']}\n"
            f"Commit:   {origin['commit'][:10]}\n"
            f"Hardware: {origin['hardware']}\n"
            f"Data:     fingerprint {origin['data_fingerprint'][:12]}"
        )


def read_result(name: str) -> StoredResult:
    """Read a stored result."""
    content = read_json(FOLDER / f"{name}.json", version=FORMAT_VERSION, keys=(*_ORIGIN, "rows"))
    return StoredResult(pd.DataFrame(content["rows"]), {key: content[key] for key in _ORIGIN})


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
    content = dict(zip(_ORIGIN, origin, strict=True)) | {"rows": table.round(6).to_dict("records")}
    write_json(FOLDER / f"{name}.json", content, version=FORMAT_VERSION)


def store_folds(name: str, run: Run) -> None:
    """Write a run's folds into the checkout, without their weights and with rounded scores."""
    for fold in run:
        source, target = (one / fold.model_name / fold.block for one in (run.path, FOLDER / name))
        target.mkdir(parents=True, exist_ok=True)
        decimals = {f"score_{one}": 2 for one in columns_of(fold.scores, "score")}
        fold.scores.round(decimals).to_parquet(target / SCORES, index=False, compression="zstd")
        shutil.copyfile(source / RECORD, target / RECORD)
