"""Measures the probability of detection in each month's own audio (Helble et al. 2013).

The clearest calls of the scan are cut out, added to random clips of the month at known levels, and
detected again. The clips' raw scores are stored, so the result follows any later threshold.
"""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage, signal
from threadpoolctl import threadpool_limits

from .._utils.console import progress
from .._utils.files import locked, read_json, validated, write_json
from ..audio.timescale import to_true, whole_band
from ..errors import InputError, warn
from ..events.calls import CallRule
from ..events.matching import overlapping
from ..models.base import map_with
from .review.precision import Estimate
from .review.store import is_trained_on, month_of, read_review
from .scan.folder import TRIALS, StoredScan
from .scan.levels import measure_noise
from .scan.raw_scores import raw_path
from .scan.recordings import key_of
from .scan.timeline import to_utc
from .scanning.inference import scan_clips
from .scanning.model import ModelChoice, load_detector

FORMAT_VERSION = 1
FOLDER = "added"
N_KNOWN = 8  # calls of a class that are cut out
# The clips last this share of the scanned audio, within limits for the scan and for one trial.
_SHARE, _LEAST_S, _MOST_A_TRIAL_S, _CLIP_MINUTES = 0.4, 2 * 3600, 2.5 * 3600, 3
_SNR_RANGE_DB = (-10, 10)  # around the median SNR of the class's detections
_SPACING, _LEAST_SPACING_S = 4, 10  # between added calls: in lengths of a call, and in seconds
_SCATTER_DB = 4  # A call that is fainter than the stated level by more is not taken to reach it.
_LONGEST_MARGIN_S, _N_FFT = 10, 256


@dataclass(frozen=True)
class Trial:
    """The calls of one class that were added to one month's audio.

    `known` are the calls that were cut out, and `confirmed` is whether a judge had accepted them.
    `clips` and `calls` are tables, by column. Their levels are in dB re full scale.
    """

    key: str
    label: str
    known: list[tuple[str, float, float]]
    confirmed: bool
    clips: dict[str, list[str | float]]
    calls: dict[str, list[float]]


def read_trials(scan: StoredScan) -> dict[str, Trial]:
    """Return the stored trials, by the key of their class and their month's audio."""
    if not (path := scan.path / TRIALS).exists():
        return {}
    advice = "Delete it, and `rates` measures the probability of detection again."
    record = read_json(path, version=FORMAT_VERSION, advice=advice)
    return validated(dict[str, Trial], record.get("trials"), path, advice)


def class_bands(scan: StoredScan, calls: pd.DataFrame) -> dict[str, tuple[float, float]]:
    """Return each class's band in the training data, or else the median band of its detections."""
    usual = calls.groupby("label")[["low_hz", "high_hz"]].median().T.to_dict("list")
    known = usual | scan.model["bands"]
    whole = whole_band(scan.analysis_rate)
    return {name: tuple(known.get(name, whole)) for name in scan.model["classes"]}


def noise_by_minute(
    scan: StoredScan, deployment: str, bands: Mapping[str, tuple[float, float]]
) -> pd.DataFrame:
    """Return `measure_noise` with each minute's `month`. A class that it cannot hold gets NaN."""
    minutes = measure_noise(scan.timeline, deployment, bands)
    for rate in minutes["rate"].unique():
        for name in set(scan.model["classes"]) - set(scan.audible(rate)):
            minutes.loc[minutes["rate"] == rate, f"noise_{name}"] = np.nan
    return minutes.assign(month=month_of(to_utc(minutes["unix"])))


def trial_key(scan: StoredScan, label: str, minutes: pd.DataFrame) -> str:
    """Return a key that changes with a month's audio, but not with its names or its place."""
    numbers = scan.timeline.segments["number"].to_numpy()[minutes["row"].unique()]
    contents = sorted(scan.files[number].content for number in numbers)
    return key_of(label, int(minutes["month"].iloc[0]), contents)


def measure(
    scan: StoredScan, calls: pd.DataFrame, model: ModelChoice = None, module: str | None = None
) -> None:
    """Run the trials that are missing or out of date. `calls` are the scan's detections."""
    calls = read_review(scan).judge(calls).dropna(subset="level_db")
    calls["level_db"] -= calls["deployment"].map(scan.gain_db).astype(float)
    clearest = {name: _clearest(calls, name) for name in calls["label"].unique()}
    months, snrs_db = _months(scan, calls, [name for name, rows in clearest.items() if len(rows)])
    stored = read_trials(scan)
    kept = {key: trial for key, trial in stored.items() if _holds(scan, trial, calls)}
    stale = [key for key, (name, _) in months.items() if _is_outdone(kept.get(key), clearest[name])]
    if not stale and kept == stored:
        return
    try:
        if not os.access(scan.path, os.W_OK):
            raise InputError(f"{scan.path}: cannot be written.")
        detector = load_detector(scan, model, module) if stale else None
    except InputError as error:
        warn(f"The probability of detection is not measured. {error}")
        return
    known = {name: _cut_out(scan, clearest[name]) for name in {months[key][0] for key in stale}}

    lengths_s = _share_out(scan, months, calls, clearest)

    def run(key: str) -> Trial | None:
        name, minutes = months[key]
        return _run_trial(scan, detector, key, known[name], minutes, lengths_s[key], snrs_db[name])

    with locked(scan.path, wait=True), threadpool_limits(1):
        done = progress(
            map_with(detector)(run, stale), "Adding calls", unit="month", total=len(stale)
        )
        new = {key: trial for key, trial in zip(stale, done, strict=True) if trial}
        renewed = {trial.label for trial in new.values()}  # whose replaced months can go
        trials = {
            k: trial for k, trial in kept.items() if k in months or trial.label not in renewed
        } | new
        write_json(scan.path / TRIALS, {"trials": trials}, version=FORMAT_VERSION)
        used = {_path(scan, trial.key) for trial in trials.values()}
        for path in set((scan.path / FOLDER).rglob("*.npz")) - used:
            path.unlink()
    if lacking := len(months.keys() - trials.keys()):
        warn(
            f"{scan.path}: {lacking:,} months of a class have no probability of detection, as "
            "their audio is too short, or is no longer where it was scanned."
        )


def _months(
    scan: StoredScan, calls: pd.DataFrame, names: Sequence[str]
) -> tuple[dict[str, tuple[str, pd.DataFrame]], dict[str, list[float]]]:
    """Return the class and the minutes of each trial, and the SNRs of each class's detections."""
    months: dict[str, tuple[str, pd.DataFrame]] = {}
    snrs_db: dict[str, list[float]] = defaultdict(list)
    bands = class_bands(scan, calls)
    for deployment in scan.deployments if names else ():
        minutes = noise_by_minute(scan, deployment, bands)
        for name in names:
            usable = minutes.assign(noise_db=minutes[f"noise_{name}"]).dropna(subset="noise_db")
            months |= {trial_key(scan, name, m): (name, m) for _, m in usable.groupby("month")}
            rows = calls[(calls["deployment"] == deployment) & (calls["label"] == name)]
            if len(usable):
                noise_db = np.interp(rows["at_s"], usable["at_s"], usable["noise_db"])
                snrs_db[name] += (rows["level_db"] - noise_db).tolist()
    return months, snrs_db


def _share_out(
    scan: StoredScan,
    months: Mapping[str, tuple[str, pd.DataFrame]],
    calls: pd.DataFrame,
    clearest: Mapping[str, pd.DataFrame],
) -> dict[str, float]:
    """Return the seconds of audio for each trial.

    A class of long calls gets more, as fewer fit in. A month with no sign of the class gets less.
    """
    shares, verdicts = {}, calls.groupby(["deployment", "label", "month"])["verdict"].agg(set)
    for key, (name, minutes) in months.items():
        deployment = scan.timeline.segments["deployment"].iloc[minutes["row"].iloc[0]]
        given = verdicts.get((deployment, name, minutes["month"].iloc[0]), {"n"})
        is_absent = "n" in given and "y" not in given
        shares[key] = np.sqrt(_spacing_s(scan, clearest[name])) * (0.25 if is_absent else 1)
    least_s, most_s = to_true(scan.analysis_rate).seconds(np.array([_LEAST_S, _MOST_A_TRIAL_S]))
    total_s = max(_SHARE * scan.timeline.segments["length_s"].sum(), least_s)
    total = sum(shares.values())
    return {key: min(most_s, total_s * share / total) for key, share in shares.items()}


def _spacing_s(scan: StoredScan, known: pd.DataFrame) -> float:
    usual_s = (known["end_s"] - known["start_s"]).median()
    return float(max(_SPACING * usual_s, to_true(scan.analysis_rate).seconds(_LEAST_SPACING_S)))


def _path(scan: StoredScan, key: str) -> Path:
    return raw_path(scan.path / FOLDER, key)


def _clearest(calls: pd.DataFrame, label: str) -> pd.DataFrame:
    """Rank a class's confirmed calls or, until one of its detections is judged, its best scores.

    Those come first that no other detection overlaps, and the clearest of each recording.
    """
    rows = calls[calls["label"] == label]
    is_judged = rows["verdict"].isin(["y", "n"]).any()
    rows = rows[rows["verdict"] == "y"] if is_judged else rows.nlargest(10 * N_KNOWN, "score")
    rows = rows.sort_values("snr_db", ascending=False, kind="stable")
    pairs = overlapping(calls[calls["content"].isin(rows["content"])], rows, ["content"])
    is_mixed = np.bincount(pairs.detection, minlength=len(rows)) > 1
    # Each fault counts as so many decibels less.
    faults = 2 * is_mixed + rows.groupby(["content", is_mixed]).cumcount()
    return rows.iloc[np.argsort((3 * faults - rows["snr_db"]).to_numpy(), kind="stable")]


def _holds(scan: StoredScan, trial: Trial, calls: pd.DataFrame) -> bool:
    """Say whether a trial's scores are there, and no verdict speaks against its calls."""
    rows = calls[calls["label"] == trial.label]
    known = pd.DataFrame(trial.known, columns=["content", "start_s", "end_s"])
    is_rejected = len(overlapping(known, rows[rows["verdict"] == "n"], ["content"]).iou) > 0
    is_doubtful = not trial.confirmed and set(rows["verdict"]) & {"y", "n"} == {"n"}
    return _path(scan, trial.key).exists() and not (is_rejected or is_doubtful)


def _is_outdone(trial: Trial | None, clearest: pd.DataFrame) -> bool:
    """Say whether there is no trial, or at least twice as many confirmed calls as it had."""
    n_confirmed = min(N_KNOWN, (clearest["verdict"] == "y").sum())
    return trial is None or n_confirmed >= max(1, 2 * len(trial.known) * trial.confirmed)


def _cut_out(scan: StoredScan, ranked: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the first calls that can be read, each with its `sound` at a level of 0 dB."""
    scale, known = to_true(rate := scan.analysis_rate), []
    options = {"nperseg": _N_FFT, "noverlap": _N_FFT * 3 // 4}
    for call in ranked.to_dict("records"):
        # A box may hold only the loudest part of a call, so some time around it is kept too.
        margin_s = min(call["end_s"] - call["start_s"], scale.seconds(_LONGEST_MARGIN_S))
        first_s = max(0, call["start_s"] - scale.seconds(30))
        with suppress(InputError):
            samples = scan.read(call["number"], first_s, call["end_s"] + scale.seconds(30))
            hz, _, stft = signal.stft(np.pad(samples, (0, _N_FFT)), rate, **options)
            power = ndimage.uniform_filter(np.abs(stft) ** 2, (1, 3)) + 1e-30
            gain = np.clip(1 - 3 * np.median(power, axis=1, keepdims=True) / power, 0, 1)  # Wiener
            gain[(hz < 0.65 * call["low_hz"]) | (hz > 1.2 * call["high_hz"])] = 0
            from_s = max(first_s, call["start_s"] - margin_s / 2)
            first, last = (round((t - first_s) * rate) for t in (from_s, call["end_s"] + margin_s))
            sound = signal.istft(stft * gain, rate, **options)[1][first:last]
            sound *= signal.windows.tukey(len(sound), 0.2) * 10 ** (-call["level_db"] / 20)
            known.append(call | {"sound": sound, "lead_s": call["start_s"] - from_s})
        if len(known) == N_KNOWN:
            break
    return known


def _draw_clips(
    scan: StoredScan, minutes: pd.DataFrame, length_s: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Return random clips of a month, spread over it, which last about `length_s` in all."""
    parts = minutes.groupby(["row", minutes.groupby("row").cumcount() // _CLIP_MINUTES])
    clips = parts.agg({"at_s": "first", "length_s": "sum", "noise_db": "mean"}).reset_index("row")
    clips = clips[clips["length_s"] >= clips["length_s"].median() / 2].reset_index(drop=True)
    segments = scan.timeline.segments.iloc[clips["row"]].reset_index(drop=True)
    clips["content"] = [scan.files[number].content for number in segments["number"]]
    clips["start_s"] = segments["offset_s"] + clips["at_s"] - segments["at_s"]
    clips["end_s"] = clips["start_s"] + clips["length_s"]
    if not (is_learnt := is_trained_on(scan, clips)).all():
        clips = clips[~is_learnt]
    count = max(1, round(length_s / clips["length_s"].mean()))
    rows = ((np.arange(count) + rng.random(count)) * len(clips) / count).astype(int)
    return clips.iloc[rng.permutation(rows)][["content", "start_s", "end_s", "noise_db"]]


def _run_trial(
    scan: StoredScan,
    model: Any,
    key: str,
    known: list[dict[str, Any]],
    minutes: pd.DataFrame,
    length_s: float,
    detected_db: Sequence[float],
) -> Trial | None:
    """Add calls to clips of a month, and store their scores. Return None if the audio is gone."""
    if not known:
        return None
    # Not seeded by `key`, which changes when the same audio is saved again.
    rng = np.random.default_rng(int(key_of(known[0]["label"], int(minutes["month"].iloc[0])), 16))
    rate = scan.analysis_rate
    clips, audio, slots = [], [], []
    for clip in _draw_clips(scan, minutes, length_s, rng).to_dict("records"):
        with suppress(InputError):
            audio.append(scan.read(scan.numbers[clip["content"]], clip["start_s"], clip["end_s"]))
            clips.append(clip | {"end_s": clip["start_s"] + len(audio[-1]) / rate})
    for number, samples in enumerate(audio):
        spacing_s = _spacing_s(scan, pd.DataFrame(known, columns=["start_s", "end_s"]))
        room = len(samples) - max(len(call["sound"]) for call in known)
        firsts = np.arange(rng.uniform(0, min(room, spacing_s * rate)), room, spacing_s * rate)
        slots += [(number, int(first)) for first in firsts] if room > 0 else []
    if not slots:
        return None
    # The SNRs are spread evenly. Those of one clip are alike, as if one whale called there.
    order = np.array(slots)[:, 0] + rng.uniform(0, max(3, len(audio) / 2), len(slots))
    range_db = np.median(detected_db) + np.array(_SNR_RANGE_DB)
    snrs_db = np.interp((order.argsort().argsort() + 0.5) / len(slots), [0, 1], range_db).round(2)
    added = []
    for (number, first), snr_db in zip(slots, snrs_db, strict=True):
        call = known[which := int(rng.integers(len(known)))]
        sound = call["sound"] * 10 ** ((clips[number]["noise_db"] + snr_db) / 20)
        audio[number][first : first + len(sound)] += sound
        start_s = round(first / rate + call["lead_s"], 3)
        end_s = round(start_s + call["end_s"] - call["start_s"], 3)
        added.append((number, start_s, end_s, snr_db, which))
    sources = [(call["content"], call["start_s"], call["end_s"]) for call in known]
    scan_clips(model, audio, scan.path / FOLDER, name := key_of(key, sources, added))
    columns = ["clip", "start_s", "end_s", "snr_db", "known"]
    tables = pd.DataFrame(clips), pd.DataFrame(added, columns=columns)
    confirmed = known[0]["verdict"] == "y"
    return Trial(name, known[0]["label"], sources, confirmed, *(t.to_dict("list") for t in tables))


def outcome_of(scan: StoredScan, trial: Trial, rule: CallRule, calls: pd.DataFrame) -> pd.DataFrame:
    """Return the added calls, with how many detections each gave and their `measured_db` of SNR.

    `calls` are the scan's own detections of the class, in dB re full scale. Where an added call
    and a real one make a single detection, the louder of them has been found.
    """
    clips = pd.DataFrame(trial.clips)
    added = pd.DataFrame(trial.calls).astype({"clip": int, "known": int})
    of_clip = clips.iloc[added["clip"]].reset_index(drop=True)
    lengths_s = (clips["end_s"] - clips["start_s"]).tolist()
    after = scan.calls_in_clips(scan.path / FOLDER, trial.key, lengths_s, {trial.label: rule})
    now = overlapping(added, after, ["clip"])
    in_file = added[["start_s", "end_s"]].add(of_clip["start_s"], axis=0)
    before = overlapping(in_file.assign(content=of_clip["content"]), calls, ["content"])
    level_db = (added["snr_db"] + of_clip["noise_db"]).to_numpy()
    is_louder = calls["level_db"].to_numpy()[before.detection] > level_db[before.call]
    n_now, n_before, n_louder = (
        np.bincount(rows, minlength=len(added))
        for rows in (now.call, before.call, before.call[is_louder])
    )
    measured = pd.Series(after["level_db"].to_numpy()[now.detection]).groupby(now.call).max()
    found = np.maximum(n_now - n_before, n_now > n_louder)
    names = [f"{trial.label} {trial.known[number]}" for number in added["known"]]
    return added.assign(found=found, measured_db=measured - of_clip["noise_db"], known=names)


def poorly_cut(added: pd.DataFrame) -> set[str]:
    """Return the known calls of a class that are found much less than the others when loud.

    Their level was mostly that of some other sound, which was cut out with them.
    """
    loud = added[added["snr_db"] > added["snr_db"].median()]
    is_found = (loud["found"] > 0) & (loud["measured_db"] > loud["snr_db"] - _SCATTER_DB)
    shares = is_found.groupby(loud["known"]).agg(["mean", "size"])
    return set(shares.index[(shares["mean"] < shares["mean"].median() / 2) & (shares["size"] >= 8)])


def half_found_db(added: pd.DataFrame) -> float:
    """Return the SNR at which half as many calls are found as of the loudest quarter."""
    is_found = added["found"] > 0
    at_best = is_found[added["snr_db"] >= added["snr_db"].quantile(0.75)].mean()
    return float(added["snr_db"].quantile(max(0, 1 - is_found.mean() / (at_best or 1))))


def probability_of_detection(added: pd.DataFrame, noise_db: pd.Series, level_db: float) -> Estimate:
    """Return the detections above `level_db` for each call above it, in a month with this noise.

    Whales that are spread evenly over an area give ten times as many calls at 10 dB less, so the
    added calls are weighted like that. Each is used at all of the month's noise levels.
    """
    snr_db, measured_db = added["snr_db"].to_numpy(), added["measured_db"].to_numpy()
    needed_db = level_db - noise_db.quantile(np.linspace(0.025, 0.975, 20)).to_numpy()[:, None]
    limit_db = needed_db.clip(snr_db.min(), max(snr_db.min(), snr_db.max() - 6))
    untried = 10 ** (np.minimum(needed_db - limit_db, 0) / 10)  # fainter than all, and so missed
    weights = 10 ** (-snr_db / 10)
    is_top = snr_db >= snr_db.max() - 3  # which stand for all louder calls too
    weights[is_top] *= 2
    weights = weights / (weights * (snr_db >= limit_db)).sum(axis=1, keepdims=True)
    is_counted = (measured_db >= limit_db) & (snr_db >= limit_db - _SCATTER_DB)
    found = (untried * weights * is_counted).mean(axis=0) * added["found"]
    calls = (weights * (snr_db >= limit_db)).mean(axis=0)
    clips = pd.DataFrame({"found": found, "calls": calls}).groupby(added["clip"]).sum()
    return Estimate.of_clips(clips["found"], clips["calls"], int((calls > 0).sum()))
