"""Runs the studies that are too slow for a build, or need real recordings, and stores them."""

import argparse
import importlib
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd

import whalebench_nb as wb
from whalebench_nb.chapters.runs import STANDARD, stored_run
from whalebench_nb.chapters.studies import (
    ablation_study,
    recall_by_snr,
    single_call_study,
)
from whalebench_nb.datasets.plan import open_data
from whalebench_nb.labels import ALL_MERGES
from whalebench_nb.models.registry import BUILT_IN
from whalebench_nb.windows import SAMPLE_RATE

from storing import current_commit, store_folds, store_result

RUNS = Path(__file__).resolve().parent.parent / "runs" / "studies"
CORRELATION = "spectrogram-correlation"


def benchmark(
    name: str,
    real: Path,
    commit: str,
    *,
    data: str | None,
    model: str,
    profile: str = "quick",
    merge: bool = True,
    seed: int = 0,
    rate: int | None = None,
) -> None:
    """Hold out each block in turn, and store the result again after each fold.

    The run folder is kept in `runs/`, so that an interrupted study goes on where it stopped. The
    folds of the first seed are stored too, as baselines for `compare`.
    """
    dataset = wb.open_data(data and real / data, rate=rate or SAMPLE_RATE)
    command: list[Any] = ["whalebench benchmark", data and f"REAL/{data}", f"--model {model}"]
    command += [profile != "quick" and f"--profile {profile}", not merge and "--merge none"]
    command += [seed and f"--seed {seed}", rate and f"--rate {rate}", "--out RUN"]
    shown = " ".join(part for part in command if part)
    out, merges = RUNS / f"{name}-{commit[:10]}", ALL_MERGES if merge else ()
    detector = model
    if model == CORRELATION:
        detector, shown = chapter_model(CORRELATION), f"make results STUDY={name}"
    for block in dataset.blocks:
        wb.run_fold(
            dataset, block, model=detector, out=out, profile=profile, seed=seed, merge=merges
        )
        run = wb.load_run(out)
        if name.endswith(model):
            store_folds(name.removesuffix(f"-{model}"), run)
        table = results_table(run)
        store_result(name, table, command=shown, commit=commit, fingerprint=dataset.fingerprint)


def chapter_model(tag: str) -> Any:
    """Return the detector that "Benchmark your own detector" builds in the cells with this tag."""
    cells = nbformat.read(Path(__file__).with_name("own-detector.ipynb"), 4).cells
    sources = [cell.source for cell in cells if tag in cell.metadata.get("tags", ())]
    (path := RUNS / "own_detector.py").parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n\n".join(sources), encoding="utf-8")
    sys.path.append(str(RUNS))
    return importlib.import_module(path.stem).SpectrogramCorrelation


def results_table(run: wb.Run) -> pd.DataFrame:
    """Return a run's results, with the length of each fold's training."""
    return run.results.drop(columns="format_version").assign(
        window_passes=[fold.record["training"].get("window_passes") for fold in run],
        fit_cpu_s=[fold.record["timings"]["fit_cpu_s"] for fold in run],
    )


def imbalance(name: str, real: Path, commit: str, *, data: str | None, profile: str) -> None:
    """Run the study behind Figure 1."""
    dataset = open_data(data and real / data)
    command = f"wb.imbalance_study({data and f'REAL/{data}'!r}, profile={profile!r})"
    table = wb.imbalance_study(dataset, profile=profile)
    store_result(name, table, command=command, commit=commit, fingerprint=dataset.fingerprint)


def on_data(
    name: str,
    real: Path,
    commit: str,
    *,
    study: Callable[..., pd.DataFrame],
    data: str,
) -> None:
    """Run a study of Part II on one real set."""
    dataset, command = open_data(real / data), f"{study.__name__}('REAL/{data}')"
    table = study(dataset)
    store_result(name, table, command=command, commit=commit, fingerprint=dataset.fingerprint)


def faintness(name: str, real: Path, commit: str) -> None:
    """Sort the calls of the stored folds by their SNR."""
    fcn = [fold for fold in stored_run() if fold.model_name == "fcn"]
    dataset, command = (
        open_data(),
        "recall_by_snr([*standard_folds, *fcn_folds], None)",
    )
    table = recall_by_snr([*stored_run(STANDARD), *fcn], dataset)
    store_result(name, table, command=command, commit=commit, fingerprint=dataset.fingerprint)


STUDIES: dict[str, Callable[[str, Path, str], None]] = {
    **{
        f"{data or 'simulated'}-{model}": partial(benchmark, data=data, model=model)
        for model in (*BUILT_IN, CORRELATION)
        for data in ("moby-blue", "moby-fin", None)
        if data or model not in ("animal-spot", "koogu")  # which are stored at `standard`
    },
    **{
        f"{data or 'simulated'}-{model}-seed{seed}": partial(
            benchmark, data=data, model=model, seed=seed
        )
        for model in ("cnn", "fcn")
        for data in ("moby-blue", "moby-fin")
        for seed in (1, 2)
    },
    **{
        f"simulated-standard-{model}": partial(
            benchmark, data=None, model=model, profile="standard"
        )
        for model in ("cnn", "animal-spot", "koogu")
    },
    **{
        f"simulated-unmerged-{model}": partial(benchmark, data=None, model=model, merge=False)
        for model in ("cnn", "fcn")
    },
    **{
        f"ablations-{data}": partial(on_data, study=ablation_study, data=data)
        for data in ("moby-blue", "moby-fin")
    },
    **{
        f"single-calls-{data}": partial(on_data, study=single_call_study, data=data)
        for data in ("moby-blue", "moby-fin")
    },
    **{
        f"right-whale-{rate}hz-seed{seed}": partial(
            benchmark, data="right-whale", model="fcn", seed=seed, rate=rate
        )
        for rate, seed in ((1000, 0), (1000, 1), (1000, 2), (250, 0))
    },
    "recall-by-snr": faintness,
    "imbalance-moby-fin": partial(imbalance, data="moby-fin", profile="quick"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "real", type=Path, help="the folder with moby-blue, moby-fin and right-whale"
    )
    parser.add_argument("--study", choices=STUDIES, nargs="+", help="only these")
    options = parser.parse_args()
    commit = current_commit()
    for name in options.study or STUDIES:
        STUDIES[name](name, options.real, commit)


if __name__ == "__main__":
    main()
