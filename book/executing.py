"""Executes a notebook with papermill, unless all that its outputs depend on is unchanged."""

import hashlib
import json
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import nbformat
import psutil

import whalebench_nb as wb
from whalebench_nb._utils.files import atomic
from whalebench_nb.benchmark.notebook import execute, own_kernel

from notebooks import code_of, read

PACKAGE = Path(wb.__file__).parent
_STAMP = "whalebench_build"  # in an executed notebook's metadata


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def hash_of(folder: Path, *, but: Collection[str] = ()) -> str:
    """Hash the names and contents of a folder's files, apart from the named files and folders."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        is_hidden = any(part.startswith((".", "__pycache__")) for part in parts)
        if path.is_file() and not is_hidden and not set(but) & set(parts):
            digest.update(json.dumps(parts).encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


@cache
def installation() -> str:
    """Hash the package, the stored results and the versions of all libraries."""
    libraries = sorted(f"{each.name} {each.version}" for each in metadata.distributions())
    return key_of(hash_of(PACKAGE, but=["fold.ipynb"]), hash_of(wb.published.DATA), libraries)


@dataclass(frozen=True, eq=False)
class Job:
    """A notebook to execute into `target`. `inputs` identifies the data and folds that it reads."""

    name: str
    source: Path
    target: Path
    parameters: Mapping[str, Any] = field(default_factory=dict)
    inputs: object = None

    @cached_property
    def key(self) -> str:
        return key_of(code_of(read(self.source)), self.parameters, self.inputs, installation())

    @property
    def is_current(self) -> bool:
        return stamp_of(self.target).get("key") == self.key


def stamp_of(executed: Path) -> dict[str, Any]:
    """Return the `key` and the processor `seconds` of a notebook's last execution, if any."""
    with suppress(OSError, ValueError, KeyError):
        return dict(json.loads(executed.read_bytes())["metadata"][_STAMP])
    return {}


def run_jobs(jobs: Iterable[Job]) -> float:
    """Execute the jobs that are not current, and return their processor seconds.

    They share one kernel, so the libraries are imported once.
    """
    total = 0.0
    with own_kernel() as kernel:
        for job in jobs:
            if job.is_current:
                continue
            started = time.perf_counter()
            execute(job.source, job.target, job.parameters, kernel)
            seconds = sum(psutil.Process(kernel.provisioner.pid).cpu_times()[:4]) - total
            total += seconds
            notebook = read(job.target)
            notebook.metadata[_STAMP] = {"key": job.key, "seconds": round(seconds, 1)}
            with atomic(job.target) as temporary:
                nbformat.write(notebook, temporary)
            report(job.name, seconds, time.perf_counter() - started)
    return total


def report(step: str, processor_s: float, clock_s: float) -> None:
    print(f"{processor_s:6.0f} s of processor time, {clock_s:4.0f} s in all: {step}", flush=True)
