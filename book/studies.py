"""Runs the studies that are too slow for a build, or need real recordings, and stores them."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import whalebench_nb as wb
from whalebench_nb.benchmark.plan import open_data
from whalebench_nb.models.registry import BUILT_IN
from whalebench_nb.provenance import THREAD_LIMITS
from whalebench_nb.stored_results import current_commit, store_folds, store_result


def benchmark(
    name: str,
    real: Path,
    commit: str,
    *,
    data: str | None,
    model: str,
    merge: bool = True,
    seed: int = 0,
) -> None:
    """Run the command as a user would, so that its time includes starting up.

    The folds on simulated audio are kept as well, for the chapters that draw their windows.
    """
    options = ["--model", model, *([] if merge else ["--merge", "none"])]
    options += ["--seed", str(seed)] if seed else []
    limits = [f"{one}={os.environ[one]}" for one in THREAD_LIMITS if one in os.environ]
    shown = [*limits, "whalebench", "benchmark", *([f"REAL/{data}"] if data else []), *options]
    with tempfile.TemporaryDirectory() as out:
        arguments = ["benchmark", *([str(real / data)] if data else []), *options, "--out", out]
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "whalebench_nb", *arguments], check=True)
        seconds, run = time.perf_counter() - started, wb.load_run(out)
        if data is None and not seed:
            store_folds(name.removesuffix(f"-{model}"), run)
    table = run.results.drop(columns="format_version").assign(
        window_passes=[fold.record["training"]["window_passes"] for fold in run],
        command_s=seconds,
    )
    command = " ".join([*shown, "--out", "RUN"])
    fingerprint = run[0].record["data"]["fingerprint"]
    store_result(name, table, command=command, commit=commit, fingerprint=fingerprint)


def imbalance(name: str, real: Path, commit: str, *, data: str | None) -> None:
    """Run the study behind Figure 1."""
    dataset = open_data(data and real / data)
    command = f"wb.imbalance_study({data and f'REAL/{data}'!r})"
    table = wb.imbalance_study(dataset)
    store_result(name, table, command=command, commit=commit, fingerprint=dataset.fingerprint)


STUDIES = {
    **{
        f"{data or 'simulated'}-{model}": partial(benchmark, data=data, model=model)
        for model in BUILT_IN
        for data in ("moby-blue", "moby-fin", None)
    },
    **{
        f"{data or 'simulated'}-{model}-seed{seed}": partial(
            benchmark, data=data, model=model, seed=seed
        )
        for model in ("cnn",)
        for data in ("moby-blue", "moby-fin", None)
        for seed in (1, 2)
    },
    "simulated-unmerged-cnn": partial(benchmark, data=None, model="cnn", merge=False),
    "imbalance-simulated": partial(imbalance, data=None),
    "imbalance-moby-fin": partial(imbalance, data="moby-fin"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path, help="the folder with moby-blue and moby-fin")
    parser.add_argument("--study", choices=STUDIES, help="only this one")
    options = parser.parse_args()
    commit = current_commit()
    for name in [options.study] if options.study else STUDIES:
        STUDIES[name](name, options.real, commit)


if __name__ == "__main__":
    main()
