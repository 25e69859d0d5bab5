"""The steps of the workflow that runs the full protocol, with one job for each site-year.

Every step can be run again, and continues from what is in its `--out` folder.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import cast

import whalebench_nb as wb
from whalebench_nb._utils.files import atomic
from whalebench_nb.benchmark.fold import NOTEBOOK, RECORD, fold_folder, is_finished, read_fold
from whalebench_nb.benchmark.results import write_results
from whalebench_nb.chapters.runs import SIMULATED, STANDARD, read_result, stored_run
from whalebench_nb.cli.command import SOME_FAILED
from whalebench_nb.datasets.download import find_site_years, library_url, remote_archive
from whalebench_nb.models.folder import CARD
from whalebench_nb.models.network import Network
from whalebench_nb.training import WindowRecipe
from whalebench_nb.windows import HOP_S

OUT_OF_TIME = 1
ROUND_MINUTES = 330  # of the 360 that a job may last
SETUP_MINUTES = 45  # allowed in each round for downloading the library and reading it
MOST_ROUNDS = 3  # for each of which every job downloads the whole library again


def run_on_library(command: list[str], library: Path, minutes: float) -> int:
    """Download the library and run a `whalebench` command on it, both within `minutes`."""
    deadline, md5 = time.monotonic() + 60 * minutes, os.environ.get("LIBRARY_MD5")
    download = ["download", str(library), *(["--md5", md5] if md5 else [])]
    for arguments in (download, [*command, str(library)]):
        with subprocess.Popen([sys.executable, "-m", "whalebench_nb", *arguments]) as process:
            try:
                status = process.wait(deadline - time.monotonic())
            except subprocess.TimeoutExpired:
                process.terminate()
                print(
                    f"Not finished after {minutes:g} minutes. Run the job again, and it continues "
                    "from its last checkpoint.",
                    file=sys.stderr,
                )
                return OUT_OF_TIME
        # A file that cannot be used does not stop the protocol. The results record it.
        if status not in (0, SOME_FAILED):
            return status
    return 0


def fold_hours(model: str, profile: str) -> float:
    """Estimate the processor hours of one fold on the library, from the stored simulated folds."""
    folds = [fold for name in (STANDARD, SIMULATED) for fold in stored_run(name)]
    record = next(fold.record for fold in folds if fold.model_name == model)
    seconds = record["timings"].get("fit_cpu_s", record["timings"]["fit_s"])
    recipes = cast(Network, wb.make_model(model)).recipes
    if not isinstance(recipe := recipes[profile], WindowRecipe):  # its epochs have a fixed size
        return float(seconds * recipe.epochs / recipes[record["settings"]["profile"]].epochs / 3600)
    windows = (len(record["classes"]) + 1) * recipe.windows_a_class * (1 - recipe.validation_share)
    passes = min(recipe.epochs * windows, recipe.window_passes or math.inf)
    # Scoring a window takes about a third as long as training on it.
    passes += wb.published.site_years()["hours"].max() * 3600 / HOP_S / 3
    if recipe.design() != record["training"].get("design", {}):
        # The stored network is cut down. The full one was timed at scoring, beside the CNN.
        stages = read_result("stages").table.query("rate == 250 and stage == 'end to end'")
        scoring_s = stages.set_index("part")["seconds_an_hour"]
        record = next(fold.record for fold in folds if fold.model_name == "cnn")
        seconds = record["timings"]["fit_cpu_s"] * scoring_s[model] / scoring_s["cnn"]
    return float(passes * seconds / record["training"]["window_passes"] / 3600)


def print_hours(options: argparse.Namespace) -> int:
    """State how long a fold takes, and refuse one that a runner cannot finish."""
    hours = fold_hours(options.model, options.profile)
    rounds = math.ceil(60 * hours / (ROUND_MINUTES - SETUP_MINUTES))
    estimate = (
        f"A fold of {options.model} at {options.profile} takes about {hours:.1f} hours on one "
        f"core, which is {rounds} round{'s' * (rounds > 1)} of its job."
    )
    if rounds > MOST_ROUNDS:
        raise wb.InputError(
            f"{estimate} The workflow allows {MOST_ROUNDS}, because every job downloads the "
            "library again in each. Choose the profile standard, or run it on a cluster."
        )
    print(estimate)
    return 0


def print_site_years(_: argparse.Namespace) -> int:
    """Print the site-years of the archive as a JSON list."""
    with remote_archive(library_url()) as archive:
        names = {site.name for site in find_site_years(archive, library_url())}
    print(json.dumps(sorted(names)))
    return 0


def run_fold(options: argparse.Namespace) -> int:
    """Hold out one site-year, and train and test through papermill."""
    folder = fold_folder(options.out, wb.make_model(options.model).name, options.site_year)
    if is_finished(folder) and (folder / NOTEBOOK).exists():
        print(f"The fold of {options.site_year} is already finished.")
        return 0
    command = ["batch", "--test", options.site_year, "--model", options.model]
    command += ["--profile", options.profile, "--out", str(options.out)]
    return run_on_library(command, options.library, options.minutes)


def train_detector(options: argparse.Namespace) -> int:
    """Train an fcn on all site-years, for `whalebench detect --model`."""
    if (options.out / CARD).exists():
        print("The model is already trained.")
        return 0
    command = ["train", "--model", "fcn", "--profile", options.profile, "--out", str(options.out)]
    return run_on_library(command, options.library, options.minutes)


def gather(options: argparse.Namespace) -> int:
    """Copy the folds of all jobs into one run folder, and check that none is missing."""
    for record in sorted(options.folds.rglob(RECORD)):
        fold = read_fold(record.parent)
        if not is_finished(target := fold_folder(options.out, fold.model_name, fold.block)):
            with atomic(target) as temporary:
                shutil.copytree(record.parent, temporary)
    run = wb.load_run(options.out)  # which refuses folds of different data or settings
    if missing := set(run[0].record["data"]["blocks"]) - {fold.block for fold in run}:
        raise wb.InputError(
            f"{options.folds}: has no finished fold for {', '.join(sorted(missing))}. Run their "
            "jobs again."
        )
    write_results(options.out)
    print(run.summary.round(3).to_string(), run.describe(), sep="\n\n")
    return 0


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    steps = parser.add_subparsers(required=True)
    listing = steps.add_parser("site-years", help=print_site_years.__doc__)
    fold = steps.add_parser("fold", help=run_fold.__doc__)
    fold.add_argument("site_year", help="the site-year to hold out")
    fold.add_argument("--model", default="cnn")
    hours = steps.add_parser("hours", help=print_hours.__doc__)
    hours.add_argument("--model", default="cnn", choices=["cnn", "animal-spot", "koogu", "fcn"])
    hours.add_argument("--profile", default="standard", choices=["quick", "standard", "paper"])
    detector = steps.add_parser("detector", help=train_detector.__doc__)
    for step in (fold, detector):
        step.add_argument("--profile", default="standard")
        step.add_argument("--library", type=Path, default="runs/library", help="where to put it")
        step.add_argument("--minutes", type=float, default=ROUND_MINUTES, help="when to stop")
    gathering = steps.add_parser("gather", help=gather.__doc__)
    gathering.add_argument("folds", type=Path, help="a folder with the jobs' folds, at any depth")
    for step in (fold, detector, gathering):
        step.add_argument("--out", type=Path, required=True)
    listing.set_defaults(step=print_site_years)
    hours.set_defaults(step=print_hours)
    fold.set_defaults(step=run_fold)
    detector.set_defaults(step=train_detector)
    gathering.set_defaults(step=gather)
    options = parser.parse_args(arguments)
    try:
        return int(options.step(options))
    except (wb.InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
