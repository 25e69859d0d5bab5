"""Checks the corrected rates against a year of real calls that were mixed into real noise.

python book/true_season.py MIXTURES...
"""

import argparse
import hashlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import whalebench_nb as wb
from whalebench_nb.chapters.season import matches, true_calls, true_rates
from whalebench_nb.monitoring import added_calls
from whalebench_nb.monitoring.rates import estimate_rates, gather_evidence
from whalebench_nb.monitoring.review import store
from whalebench_nb.monitoring.review.sample import draw_sample
from whalebench_nb.monitoring.review.spans import read_clips

from storing import current_commit, store_result

VERDICTS, SPANS = 400, 60
# So many reviews share one measurement of the probability of detection, which is the slow part.
REVIEWS, REVIEWS_A_MEASUREMENT = 100, 34


def true_season(audio: Path) -> pd.DataFrame:
    """Review the starter's scan of a folder many times, and then that of a fine-tuned starter.

    Parameters
    ----------
    audio : Path
        A folder of dated recordings. The CSV file of its name lists their calls, with `file`,
        `label`, `start_s`, `end_s` and `level_db`.

    Returns
    -------
    DataFrame
        A row for each `model`, `deployment` and class that has calls, from `summarise`. `scan_s`
        and `measuring_s` are the processor seconds of the scan and of its added calls.
    """
    truth = pd.read_csv(audio.with_suffix(".csv"))
    with tempfile.TemporaryDirectory() as scratch:
        first = check_model(audio, truth, "starter", Path(scratch, "first"))
        (Path(scratch, "first") / store.RECORD).unlink()  # so that it learns from the spans alone
        annotate_spans(spans := wb.export_spans(Path(scratch, "first"), SPANS), truth)
        wb.train(spans, start_from="starter", out=(model := Path(scratch, "model")))
        second = check_model(audio, truth, model, Path(scratch, "second"))
    return pd.concat([first.assign(model="starter"), second.assign(model="fine-tuned")])


def check_model(audio: Path, truth: pd.DataFrame, model: str | Path, out: Path) -> pd.DataFrame:
    """Scan the audio, and summarise many reviews of that scan."""
    started = time.process_time()
    wb.detect(audio, model=model, out=out)
    scan_s = time.process_time() - started
    rates = pd.concat(reviews(wb.load_scan(out), truth), ignore_index=True)
    return summarise(rates).assign(scan_s=scan_s, measuring_s=rates["measuring_s"].max())


def reviews(scan: Any, truth: pd.DataFrame, count: int = REVIEWS) -> Iterator[pd.DataFrame]:
    """Yield the monthly rates after each of `count` separate reviews, beside the true rates."""
    calls = store.Review([], []).judge(scan.calls_by(rules := scan.rules()))
    is_right = calls.index.to_series().isin(matches(calls, truth)["detection"])
    truth = true_calls(scan, calls, truth)
    for seed in range(count):
        sample = draw_sample(calls[~store.is_trained_on(scan, calls)], VERDICTS, seed)
        verdicts = np.where(is_right[sample.index], "y", "n")
        rows = sample.assign(sample="", verdict=verdicts, begin_s=sample["at_s"], weight=1)
        (review := store.Review([], [])).add_verdicts(rows)
        if seed % REVIEWS_A_MEASUREMENT == 0:
            shutil.rmtree(scan.path / added_calls.FOLDER, ignore_errors=True)
            with store.adding_to_review(scan) as stored:
                stored.verdicts = review.verdicts
            started = time.process_time()
            added_calls.measure(scan, calls)
            measuring_s = time.process_time() - started
            evidence = gather_evidence(scan, rules, calls, "month")
            hours = evidence.hours[evidence.hours["label"].isin(truth["label"])]
            evidence = replace(evidence, hours=hours)
        rates = estimate_rates(evidence, review.judge(calls))
        true = {"true": true_rates(rates, truth), "true_all": true_rates(rates, truth, above=False)}
        yield rates.assign(review=seed, measuring_s=measuring_s, **true)


def summarise(rates: pd.DataFrame) -> pd.DataFrame:
    """Compare each series of `reviews` with the truth. A blank rate counts as a failure.

    `r` and `raw_r` are the mean correlations of the corrected and the raw rate with the true rate
    above the stated level, over the months with whales. `r_all` is that with the rate of all calls.
    `peak_right` is the share of the reviews whose peak is within a month of the true one.
    `covered` and `ratio` are the share of the intervals that hold the truth, and the median of
    upper end over lower end, in the months with whales. `invented` is the number of intervals in
    the other months that exclude zero.
    """
    rows = []
    for (deployment, label), series in rates.groupby(["deployment", "label"]):
        has_whales = series["true_all"] > 0
        if not has_whales.any():
            continue
        months = series[has_whales].fillna({"corrected_per_h": 0})
        by_review, low, high = (
            months.groupby("review"),
            months["corrected_low"],
            months["corrected_high"],
        )
        pairs = {"r": ("corrected_per_h", "true"), "r_all": ("corrected_per_h", "true_all")}
        pairs["raw_r"] = ("calls_per_h", "true")
        correlations = {
            name: np.mean([one[a].corr(one[b]) for _, one in by_review])
            for name, (a, b) in pairs.items()
        }
        peak, true_peak = (
            months["period"].dt.month[by_review[name].idxmax()].to_numpy()
            for name in ("corrected_per_h", "true")
        )
        rows.append(
            {"deployment": deployment, "label": label, "months": months["period"].nunique()}
            | correlations
            | {
                "peak_right": np.mean(np.abs(peak - true_peak) <= 1),
                "covered": months["true"].between(low, high).mean(),
                "ratio": (high / low).fillna(np.inf).median(),
                "invented": (series["corrected_low"][~has_whales] > 0).sum(),
            }
        )
    return pd.DataFrame(rows)


def annotate_spans(folder: Path, truth: pd.DataFrame) -> None:
    """Write a table beside each clip of `export_spans` that holds a call or a part of one."""
    for clip in read_clips(folder).spans:
        calls = truth[truth["file"].str.endswith(Path(clip.file).name)]
        calls = calls[(calls["end_s"] > clip.start_s) & (calls["start_s"] < clip.end_s)]
        if len(calls):
            times = calls[["start_s", "end_s"]].clip(clip.start_s, clip.end_s) - clip.start_s
            table = (folder / clip.clip).with_suffix(".csv")
            times.assign(label=calls["label"]).to_csv(table, index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description="Check the corrected rates, and store the result.")
    parser.add_argument("mixtures", type=Path, nargs="+", help="a folder of mixtures for each seed")
    folders, commit = [one / "moorings" for one in parser.parse_args().mixtures], current_commit()
    table = pd.concat(true_season(audio).assign(seed=audio.parent.name) for audio in folders)
    truth = b"".join(audio.with_suffix(".csv").read_bytes() for audio in folders)
    command = "python book/true_season.py MIXTURES..."
    fingerprint = hashlib.sha256(truth).hexdigest()
    store_result("true-season", table, command=command, commit=commit, fingerprint=fingerprint)


if __name__ == "__main__":
    main()
