"""Scores a scan against annotations: the sweep over thresholds, and the confusion matrix."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._utils.console import say
from .._utils.files import atomic, locked, n_in_common, write_csv
from ..audio.library import inaudible
from ..audio.problems import some_of
from ..audio.recording import Recording
from ..datasets.folders import Dataset
from ..datasets.plan import Data, open_checked
from ..errors import InputError, warn
from ..events.calls import Boxes
from ..events.matching import is_scored, optimal_matching, overlapping, precision_recall_f
from ..events.metrics import MACRO, MICRO, best_of, check_iou, event_confusion
from ..labels import EXCLUDED, MERGES, UNSURE, class_of, classes_in
from .scan.folder import StoredScan
from .scan.recordings import content_of
from .scan.rules import SWEPT, Rules, write_rules

SWEEP_FILES = ["sweep.csv", "sweep.png", SWEPT]
_STEPS = 100


@dataclass(frozen=True)
class _Truth:
    """The annotations of a scan's files, on the scan's timeline."""

    files: list[int]  # the numbers of the annotated files
    calls: pd.DataFrame
    unreviewed: pd.DataFrame  # the unreviewed audio, and the boxes with an uncertain label
    cuts_s: NDArray[np.float64]  # the ends of files at which a call was cut, and then infinity

    def cut(self, detections: pd.DataFrame) -> pd.DataFrame:
        """Cut the detections where a true call was cut."""
        limit_s = self.cuts_s[np.searchsorted(self.cuts_s, detections["start_s"], "right")]
        return detections.assign(end_s=np.minimum(detections["end_s"], limit_s))


def sweep(
    scan: StoredScan, data: Data, rules: Rules, *, iou: float, areas: bool, beta: float
) -> pd.DataFrame:
    """Count hits, false alarms and misses at each threshold, for `Scan.sweep`."""
    check_iou(iou)
    if not 0 < beta < np.inf:
        raise InputError(f"beta must be above 0, got {beta}.")
    truth = _truth_on_timeline(scan, data)
    thresholds, parts = _thresholds(scan, truth), defaultdict(list)
    for name, frames in scan.frames(dict.fromkeys(rules, thresholds[0]), truth.files):
        parts[name].append(frames)
    rows = []
    for name, rule in rules.items():
        frames, calls = Boxes.joined(parts.pop(name, [])), truth.calls[truth.calls["label"] == name]
        for threshold in thresholds:
            frames = frames.reaching(threshold)
            detections = truth.cut(scan.timeline.calls(frames, rule))
            pairs = overlapping(calls, detections, ["run"], areas=areas)
            tp = len(optimal_matching(pairs.where((pairs.iou >= iou) & (pairs.iou > 0))).detection)
            n_scored = is_scored(detections, calls, truth.unreviewed, by=["run"]).sum()
            rows.append((name, threshold, tp, n_scored - tp, len(calls) - tp))
    table = _with_averages(
        pd.DataFrame(rows, columns=["label", "threshold", "tp", "fp", "fn"]), beta
    )
    table.attrs |= {"beta": beta, "iou": iou, "areas": areas, "source": scan.source}
    return table


def _thresholds(scan: StoredScan, truth: _Truth) -> list[float]:
    """Return hundredths, or equal steps over scores that are no probabilities."""
    low, high = 0.0, 1.0
    for part in scan.timeline.score_chunks(truth.files):
        finite = part.scores.values[np.isfinite(part.scores.values)]
        low, high = finite.min(initial=low), finite.max(initial=high)
    return [float(f"{value:.6g}") for value in np.linspace(float(low), float(high), _STEPS + 1)[1:]]


def _with_averages(counts: pd.DataFrame, beta: float) -> pd.DataFrame:
    measures = ["precision", "recall", "f_beta"]
    pooled = counts.groupby("threshold")[["tp", "fp", "fn"]].sum().reset_index()
    table = pd.concat([counts, pooled.assign(label=MICRO)], ignore_index=True)
    columns = precision_recall_f(table["tp"], table["fp"], table["fn"], beta)
    table = table.assign(**dict(zip(measures, columns, strict=True)))
    means = table[table["label"] != MICRO].groupby("threshold")[measures].mean().reset_index()
    return pd.concat([table, pooled.merge(means).assign(label=MACRO)], ignore_index=True)


def save_sweep(scan: StoredScan, table: pd.DataFrame, rules: Rules) -> tuple[pd.DataFrame, Rules]:
    """Write the `SWEEP_FILES`. Return the sweep's best rows, and `rules` with their thresholds."""
    from ..plots import sweep as draw

    best = best_of(table).query("tp > 0")
    if best.empty:
        raise InputError(f"{scan.path}: no detection matches a true call at any threshold.")
    chosen, n_true = dict(rules), (table["tp"] + table["fn"]).groupby(table["label"]).max()
    for name, rule in rules.items():
        if name in best.index:
            chosen[name] = replace(rule, threshold=float(best.loc[name, "threshold"]))
        else:
            cause = "was found" if n_true.get(name) else "is annotated"
            say(f"note: no call of {name} {cause}, so its threshold stays.")
    with locked(scan.path):
        write_csv(scan.path / SWEEP_FILES[0], table.round(6))
        with atomic(scan.path / SWEEP_FILES[1]) as temporary:
            draw(table).savefig(temporary, dpi=120)
        write_rules(scan.path / SWEPT, scan.model, chosen, **table.attrs)
    return best, chosen


def confusion(
    scan: StoredScan, data: Data, rules: Rules, *, iou: float, areas: bool
) -> pd.DataFrame:
    """Count the calls by predicted and by true class, for `Scan.confusion`."""
    truth = _truth_on_timeline(scan, data)
    detections = truth.cut(scan.boxes(rules, truth.files).reset_index(drop=True))
    scored = detections[is_scored(detections, truth.calls, truth.unreviewed, by=["run"])]
    tables = (table.assign(file=table["run"]) for table in (truth.calls, scored))
    return event_confusion(*tables, iou=iou, areas=areas)


def _truth_on_timeline(scan: StoredScan, data: Data) -> _Truth:
    """Put the calls of the annotated recordings on the scan's timeline, labelled by class."""
    dataset = open_checked(data, channel=scan.channel_name, rate=scan.analysis_rate, whole=True)
    numbers = _scanned_recordings(scan, dataset)
    merge = set(MERGES).intersection(scan.model["classes"])
    tables, cuts_s = [], [np.inf]
    for number, recording in numbers.items():
        if recording.channel != (channel := scan.files[number].channel or scan.channel):
            raise InputError(f"{scan.path}: holds the scores of channel {channel} alone.")
        calls, rate = recording.calls, scan.files[number].rate
        labels = calls["call_type"].map(lambda call_type: class_of(call_type, merge))
        not_scanned = set(scan.model["classes"]) - set(scan.audible(rate))
        too_high = inaudible(calls, rate, merge, analysis_rate=scan.analysis_rate)
        labels = labels.mask(labels.isin(not_scanned) | too_high, UNSURE[0])
        tables.append(scan.timeline.on_axis(number, calls.assign(label=labels)))
        cuts_s += tables[-1].loc[calls["end_s"] == recording.duration_s, "end_s"].tolist()
    # Where two files are joined, scores reach into the neighbour, which may not be annotated.
    others = scan.timeline.segments[~scan.timeline.segments["number"].isin(numbers)]
    spans = {"start_s": others["at_s"], "end_s": others["at_s"] + others["length_s"]}
    tables.append(pd.DataFrame(spans | {"run": others["run"], "label": EXCLUDED}))
    rows = pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
    rows = rows.reindex(columns=["run", "start_s", "end_s", "low_hz", "high_hz", "label"])

    classes = classes_in(rows["label"], ())
    if set(classes).isdisjoint(scan.model["classes"]):
        raise InputError(
            f"{dataset.path}: has none of the model's classes, {some_of(scan.model['classes'])}. "
            f"It has {some_of(classes) or 'none at all'}."
        )
    if unknown := [name for name in classes if name not in scan.model["classes"]]:
        warn(f"{dataset.path}: has classes that the model does not know: {some_of(unknown)}.")
    unreviewed = rows[rows["label"].isin([EXCLUDED, *UNSURE])]
    return _Truth(list(numbers), rows[rows["label"].isin(classes)], unreviewed, np.sort(cuts_s))


def _scanned_recordings(scan: StoredScan, dataset: Dataset) -> dict[int, Recording]:
    """Return the data's recordings by their number in the scan.

    They are compared by content, since audio may be renamed for annotation. Among copies of one
    file, the one whose path ends most alike is taken.
    """
    by_content: dict[str, list[int]] = defaultdict(list)
    for number, file in enumerate(scan.files):
        if file.raw:
            by_content[file.content].append(number)
    found, missing = {}, []
    for recording in dataset.recordings:
        copies = [
            number for number in by_content[content_of(recording.path)] if number not in found
        ]
        backward = recording.path.absolute().as_posix()[::-1]
        paths = (Path(scan.files[number].path).as_posix()[::-1] for number in copies)
        likeness = [n_in_common(backward, path) for path in paths]
        if copies:
            found[copies[int(np.argmax(likeness))]] = recording
        else:
            missing.append(recording.file)
    if not found:
        raise InputError(f"{dataset.path}: none of its recordings was scanned into {scan.path}.")
    if missing:
        warn(f"{dataset.path}: left out, as not scanned into {scan.path}: {some_of(missing)}.")
    if count := sum(bool(file.raw) for file in scan.files) - len(found):
        say(f"note: {count:,} scanned recordings have no annotations, and are left out.")
    return found
