"""Results that take too long, or too scarce data, to compute while the book is built.

Each is a table in `data/results/`, with the command, commit, hardware and data that gave it.
"""

import subprocess
from dataclasses import dataclass
from typing import Any

import pandas as pd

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
