"""Builds the book: runs the folds through papermill, makes pages of them, calls Jupyter Book."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

import whalebench_nb as wb
from whalebench_nb.benchmark.jobs import run_benchmark
from whalebench_nb.benchmark.pages import write_pages
from whalebench_nb.benchmark.plan import make_plan
from whalebench_nb.cluster import Cluster
from whalebench_nb.labels import ALL_MERGES
from whalebench_nb.threads import cores

import colab

ROOT = Path(__file__).resolve().parent.parent
MOST_JOBS = 4  # each takes over a gigabyte


def train(data: Path | None) -> wb.Run:
    """Run the CNN's folds, once for each data set."""
    plan = make_plan(data, profile="quick", seed=0, merge=ALL_MERGES)
    name = f"{plan.dataset.name}-{plan.dataset.fingerprint[:8]}"
    run, cluster = ROOT / "runs" / "book" / name, Cluster(min(cores(), MOST_JOBS))
    return run_benchmark(plan, ["cnn"], None, run, notebooks=True, cluster=cluster)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of blocks; else the simulation")
    parser.add_argument("--run", type=Path, help="a finished run to show, with no training")
    options = parser.parse_args()
    try:
        run = wb.load_run(options.run) if options.run else train(options.data)
        shutil.rmtree(ROOT / "book" / "folds", ignore_errors=True)
        write_pages(run, ROOT / "book" / "folds")
    except wb.InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2

    # From nothing, so that no page of an earlier build's folds is left behind.
    shutil.rmtree(ROOT / "_build", ignore_errors=True)
    jupyter_book = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()"]
    environment = os.environ | {"WHALEBENCH_RUN": str(run.path.resolve())}
    if options.data:
        environment["WHALEBENCH_DATA"] = str(options.data.resolve())
    command = [*jupyter_book, "build", str(ROOT), "--all", "-W", "--keep-going"]
    if failure := subprocess.run(command, env=environment, check=False).returncode:
        return failure
    if repository := colab.find_repository(ROOT):
        colab.publish(ROOT, ROOT / "_build" / "html", repository)
    else:
        print("No notebooks for Colab were written: they install from git.", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
