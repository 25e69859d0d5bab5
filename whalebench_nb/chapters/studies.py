"""The studies of Part II: ablations of the fcn, recall of faint calls, and single calls."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import soxr
from scipy import signal

from ..audio.recording import Recording
from ..benchmark.cross_validation import run_fold
from ..benchmark.fold import Fold, columns_of
from ..benchmark.scoring import predict_windows
from ..datasets.plan import Data, make_plan
from ..errors import InputError
from ..events.matching import is_scored
from ..events.metrics import event_scores
from ..labels import ALL_MERGES, EXCLUDED, NOISE, window_ranges
from ..metrics import window_scores
from ..models.fcn.front_end import LONG, SHORT, SHORT_PCEN, FrontEnd, Spectrogram
from ..models.fcn.model import FCN
from ..models.fcn.recipe import RECIPES, Design
from ..models.registry import make_model
from ..monitoring.results import detect
from ..windows import SAMPLE_RATE, count_windows, to_samples

BASELINE = "Complete fcn"
# Faster playback raises the pitch. Each of these is a column of the result.
SPEED_FACTORS = {"tcr_4pct_lower": 0.96, "tcr_4pct_higher": 1.04}
_BIN_EDGES_DB = (-np.inf, 1, 2, 3, 4, 6, 9, np.inf)
_NMR = 0.01


def _with_spectrograms(*spectrograms: Spectrogram) -> FCN:
    return FCN(Design(FrontEnd(spectrograms)))


def variants() -> dict[str, FCN]:
    """Return the untrained models, under the names that they have in the stored results."""
    return {
        BASELINE: FCN(),
        "Median as the only normalisation": _with_spectrograms(SHORT, LONG),
        "PCEN as the only normalisation": _with_spectrograms(
            SHORT_PCEN, LONG._replace(background="pcen")
        ),
        "No normalisation of each band": _with_spectrograms(
            SHORT._replace(background="flat"), LONG._replace(background="flat")
        ),
        "No long-window spectrogram": _with_spectrograms(SHORT, SHORT_PCEN),
        "No pitch-shift augmentation": FCN(
            recipes={"quick": replace(RECIPES["quick"], pitch_shift=0)}
        ),
    }


def ablation_study(data: Data, *, seed: int = 0) -> pd.DataFrame:
    """Run the benchmark with the fcn and with each of its ablations, at the `quick` profile.

    The result has a row for each `variant` and held-out `block`, with `tcr`, `nmr`, `f` and
    `tcr_at_1pct_nmr`. `tcr_4pct_lower` and `tcr_4pct_higher` are the TCR after the pitch of the
    held-out audio has been changed by 4%.
    """
    plan = make_plan(data, profile="quick", seed=seed, merge=ALL_MERGES)
    rows = []
    for name in variants():
        for block in plan.test_blocks(None):
            fold = run_fold(plan.dataset, block, model=variants()[name], seed=seed)
            metrics = {key: fold.metrics[key] for key in ("tcr", "nmr", "f", "tcr_at_1pct_nmr")}
            shifted = dict(_tcr_by_pitch(fold, plan.split(block)[1]))
            rows.append({"variant": name, "block": block, **metrics, **shifted})
    return pd.DataFrame(rows)


class _ResampledRecording(Recording):
    """A recording whose audio is resampled to last `duration_s`, which changes its pitch."""

    def samples(self) -> Any:
        samples = super().samples()
        return soxr.resample(samples, len(samples) / self.duration_s, SAMPLE_RATE)


def _tcr_by_pitch(fold: Fold, recordings: Iterable[Recording]) -> Iterator[tuple[str, float]]:
    """Yield the TCR at each playback speed. The model and its thresholds are not changed."""
    for column, factor in SPEED_FACTORS.items():
        windows = pd.concat(
            [
                predict_windows(fold.model, _at_speed(recording, factor), fold.record["classes"])
                for recording in recordings
            ],
            ignore_index=True,
        )
        y_true, y_pred = columns_of(windows, "truth"), columns_of(windows, "predicted")
        yield column, window_scores(y_true, y_pred).tcr


def _at_speed(recording: Recording, factor: float) -> Recording:
    calls = recording.calls.assign(**(recording.calls[["start_s", "end_s"]] / factor))
    resampled = _ResampledRecording(**vars(recording))
    return replace(resampled, duration_s=recording.duration_s / factor, calls=calls)


def recall_by_snr(folds: Iterable[Fold], data: Data) -> pd.DataFrame:
    """Count the annotated calls and the calls that each model finds, by class and by SNR.

    So that the models can be compared, the threshold of each class is set to give an NMR of 1% on
    the held-out block. A call is found if the median score of its windows is above the threshold.

    The result has a row for each `model`, `label` and bin of SNR, with the median `snr_db` of the
    bin, its number of `calls`, and the number `found`.
    """
    folds = list(folds)
    plan = make_plan(data, profile="quick", seed=0, merge=folds[0].record["settings"]["merge"])
    if any(fold.fingerprint != plan.dataset.fingerprint for fold in folds):
        raise InputError(f"{plan.dataset.path}: is not the data of these folds.")
    calls = {
        recording.file: _calls_with_snr(recording)
        for block in {fold.block for fold in folds}
        for recording in plan.split(block)[1]
    }
    rows = [row for fold in folds for row in _outcomes(fold, calls)]
    table = pd.DataFrame(rows, columns=["model", "label", "snr_db", "found"]).dropna()
    table["bin"] = np.searchsorted(_BIN_EDGES_DB, table["snr_db"], "right")
    measures = {
        "snr_db": ("snr_db", "median"),
        "calls": ("found", "size"),
        "found": ("found", "sum"),
    }
    return (
        table.groupby(["model", "label", "bin"]).agg(**measures).reset_index().drop(columns="bin")
    )


def _calls_with_snr(recording: Recording) -> pd.DataFrame:
    """Return the calls that label a window, with their SNR.

    The SNR is the mean power in a call's box, divided by the median power of all boxes of that
    length and band in the file.
    """
    samples, calls = recording.samples(), recording.calls.dropna(subset=["low_hz", "high_hz"])
    begin, stop = window_ranges(calls, count_windows(int(to_samples(recording.duration_s))))
    calls = calls.assign(begin=begin, stop=stop)[begin < stop]
    if calls.empty:
        return calls.assign(snr_db=[])
    hz, times_s, power = signal.spectrogram(
        samples, SAMPLE_RATE, "hann", SAMPLE_RATE, SAMPLE_RATE - SAMPLE_RATE // 10
    )
    snr_db = []
    for call in calls.itertuples():
        band = power[(call.low_hz - 0.5 <= hz) & (hz <= call.high_hz + 0.5)].sum(axis=0)
        first, last = np.searchsorted(times_s, [call.start_s, call.end_s]).clip(0, len(times_s) - 1)
        means = pd.Series(band).rolling(max(1, last - first)).mean()
        snr_db.append(10 * np.log10(means.iloc[max(first, last - 1)] / means.median()))
    return calls.assign(snr_db=snr_db)


def _outcomes(fold: Fold, calls: dict[str, pd.DataFrame]) -> Iterator[tuple[str, str, float, bool]]:
    """Yield the model, the class and the SNR of each call, and whether it is found."""
    noise_windows = fold.scores[fold.scores[f"truth_{NOISE}"] == 1]
    thresholds = {
        name: noise_windows[f"score_{name}"].quantile(1 - _NMR) for name in fold.record["classes"]
    }
    for file, windows in fold.scores.groupby("file"):
        for call in calls[file].itertuples():
            if call.label in thresholds:
                score = np.median(windows[f"score_{call.label}"].to_numpy()[call.begin : call.stop])
                yield fold.model_name, call.label, call.snr_db, score > thresholds[call.label]


def single_call_study(data: Data, *, model: str = "fcn", seed: int = 0) -> pd.DataFrame:
    """Hold out each block in turn, and score the single calls by BioDCASE's rule.

    The thresholds are the model's own, and so come from the training blocks alone.

    The result has a row for each held-out `block` and `class`, with the columns of `event_scores`.
    """
    plan, tables = make_plan(data, profile="quick", seed=seed, merge=ALL_MERGES), []
    for block in plan.test_blocks(None):
        training, held_out = plan.split(block)
        fitted = make_model(model)
        fitted.fit(training, classes=plan.classes_of(training), profile=plan.profile, seed=seed)
        calls = pd.concat(recording.calls.assign(file=recording.file) for recording in held_out)
        detections = pd.concat(
            detect(recording.path, model=fitted, channel=recording.channel).assign(
                file=recording.file
            )
            for recording in held_out
        )
        scored = is_scored(detections, calls, calls[calls["label"] == EXCLUDED])
        scores = event_scores(calls, detections[scored])
        tables.append(scores.by_class.reset_index().assign(block=block, seed=seed, f1=scores.f1))
    return pd.concat(tables, ignore_index=True)
