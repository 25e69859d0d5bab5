"""`review`: adds what a person judged or annotated to a scan, and updates its results."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from .._utils.files import read_json
from ..audio.problems import some_of
from ..errors import InputError, option, warn
from ..events.calls import CallRule
from ..events.matching import overlapping
from ..labels import class_of, marks_noise
from .added_calls import measure
from .results import update_results
from .review import spans
from .review.precision import (
    check_precision,
    precision_by_step,
    precision_from_each_step,
    thresholds_for,
)
from .review.sample import model_key
from .review.store import Span, adding_to_review, read_review
from .review.verdicts import CORRECT, is_random_part, read_sample, text_to_rule
from .scan.folder import StoredScan, open_scan
from .scan.rules import Rules
from .scanning.model import ModelChoice

ScanChoice = StoredScan | str | os.PathLike[str] | None


def review(
    table: str | os.PathLike[str],
    *,
    scan: ScanChoice = None,
    precision: float | None = None,
    label_column: str | None = None,
    model: ModelChoice = None,
) -> pd.DataFrame:
    """Add a judged sample or annotated spans to a scan's review, and estimate precision or recall.

    The estimate rests on all that has been reviewed so far. The scan's rates and its report are
    brought up to date, for which the probability of detection is measured in the audio.

    Parameters
    ----------
    table : path
        The table of `export_sample` with its verdicts, or the folder of `export_spans`.
    scan : Scan or path, optional
        The scan, if it has been moved since the export.
    precision : float, optional
        The precision that you want. Each row is then for the lowest threshold that reaches it.
    label_column : str, optional
        Where the spans' tables have their labels, if not in a column of a usual name.
    model : Model, optional
        The model of the scan, if that has your own code. A built-in one is found by itself.

    Returns
    -------
    DataFrame
        A row a class. A sample gives `threshold`, `detections`, `judged` and `precision`, and
        spans give `calls`, `found` and `recall`. `low` and `high` are the 95% interval.
    """
    check_precision(precision)
    if folder := spans_folder(Path(table)):
        return review_spans(folder, scan, label_column)
    return thresholds_for(review_sample(Path(table), scan, model), precision)


def spans_folder(path: Path) -> Path | None:
    """Return the folder of clips that `path` is, or that it lies in."""
    for folder in (path, *path.parents[:2]) if path.exists() else ():
        if (folder / spans.RECORD).is_file():
            return folder
    if path.is_dir():
        raise InputError(
            f"{path}: has no {spans.RECORD}. Name a folder of spans, or the table of a sample."
        )
    return None


def review_spans(folder: Path, given: ScanChoice, label_column: str | None) -> pd.DataFrame:
    """Store the calls annotated in a folder of spans, and return each class's recall."""
    annotated = spans.read_spans(folder, label_column)
    if (scan := store_spans(folder, annotated, given)) is None:
        raise InputError(
            f"{folder}: no scan was found with the recordings that these spans were drawn from. "
            f"If it has been moved, name it with {option('scan')}."
        )
    labels = {call.label for span in annotated for call in by_class(span, scan).calls or ()}
    if unknown := [name for name in labels - set(scan.model["classes"]) if not marks_noise(name)]:
        names, classes = some_of(map(repr, sorted(unknown))), some_of(scan.model["classes"])
        warn(f"{folder}: the calls labelled {names} give no recall. The model has {classes}.")
    rows = {
        name: (recall.n, round(recall.value * recall.n), recall.value, recall.low, recall.high)
        for name, recall in read_review(scan).recalls(scan, scan.calls_by(scan.rules())).items()
    }
    update_results(scan)
    columns = ["calls", "found", "recall", "low", "high"]
    return pd.DataFrame(list(rows.values()), pd.Index(rows, name="label"), columns)


def review_sample(
    table: Path, given: ScanChoice, model: ModelChoice, module: str | None = None
) -> pd.DataFrame:
    """Store the verdicts of a sample, and return the precision from each step's score up."""
    rows = read_judged(table)
    if stored := store_verdicts(table, rows, given):
        scan, drawn_by = stored
        calls = scan.calls_by(current := scan.rules())
        # A sample from under the current threshold shows the precision down there too.
        rules = current | {
            name: rule
            for name, rule in drawn_by.items()
            if (rule.threshold or 0) < (current[name].threshold or 0)
        }
        judged = read_review(scan).judge(calls if rules == current else scan.calls_by(rules))
        steps = precision_by_step(judged)
        unused = judged["label"][(judged["verdict"] != "") & ~judged["is_random"]]
        measure(scan, calls, model, module)
        update_results(scan)
    else:
        warn(
            f"{table}: the review is not stored, as no scan was found with the detections that it "
            f"was drawn from. If the scan has been moved, name it with {option('scan')}."
        )
        is_random = is_random_part(rows)
        steps, unused = _without_scan(rows, is_random), rows["label"][~is_random]
    if len(unused):
        warn(
            f"{table}: the judged detections of {some_of(sorted(set(unused)))} are not a random "
            "part of their sample, as they stand out by score or by time. They give no estimate "
            "until the other rows are judged too."
        )
    return steps


def _without_scan(rows: pd.DataFrame, is_random: pd.Series) -> pd.DataFrame:
    """Estimate precision from a table alone, in which each row stands for some detections."""
    thresholds = pd.to_numeric(rows["rule"].str.partition("/")[0], errors="coerce").fillna(0)
    correct = rows["verdict"].map(CORRECT).where(is_random)
    more = {"correct": correct, "detections": rows["stands_for"], "band": 1}
    return precision_from_each_step(rows.assign(step=rows["step"].fillna(thresholds), **more))


def store_spans(folder: Path, annotated: list[Span], given: ScanChoice) -> StoredScan | None:
    """Add spans to the review of the scan that has their recordings, and return that scan."""
    for scan in _scans(given, folder.resolve().parent, Path(spans.read_clips(folder).scan)):
        if any(span.content in scan.numbers for span in annotated):
            with adding_to_review(scan) as stored:
                stored.add_spans([by_class(span, scan) for span in annotated])
            return scan
    return None


def by_class(span: Span, scan: StoredScan) -> Span:
    """Give each call of a span the class of the scan's model that its label belongs to."""
    classes = scan.model["classes"]
    calls = [replace(call, label=class_of(call.label, classes)) for call in span.calls or ()]
    return replace(span, calls=calls)


def read_judged(table: Path) -> pd.DataFrame:
    """Read a sample's table, which must have a verdict."""
    if not (rows := read_sample(table))["verdict"].isin(CORRECT).any():
        raise InputError(f"{table}: has no verdict yet. Write y or n in the column Verdict.")
    return rows


def store_verdicts(
    table: Path, rows: pd.DataFrame, given: ScanChoice
) -> tuple[StoredScan, Rules] | None:
    """Add a sample's rows to the review of their scan. Return it, and the rules that gave them."""
    folder = table.resolve().parent
    for scan in _scans(given, folder.parent, folder, *map(Path, set(rows["scan"]) - {""})):
        if not set(rows["model"]) <= {"", model_key(scan)}:
            continue
        if not (rules := _rules_of(rows, scan, folder)):
            continue
        calls = scan.calls_by(rules)
        if (found := _placed(rows, calls))["score"].isna().all():
            continue
        if lost := int(((found["verdict"] != "") & found["score"].isna()).sum()):
            warn(f"{table}: {lost:,} verdicts are on detections that the scan no longer has.")
        limits = {name: rule.threshold for name, rule in rules.items()}
        with adding_to_review(scan) as stored:
            before = stored.judge(calls)["verdict"]
            stored.add_verdicts(found.assign(threshold=found["label"].map(limits)))
            after = stored.judge(calls)["verdict"]
        if changed := int(((before != "") & (before != after)).sum()):
            warn(f"{table}: {changed:,} detections had another verdict. The later one counts.")
        return scan, rules
    if given is not None:
        raise InputError(f"{table}: is not a sample of the detections of this scan.")
    return None


def _scans(given: ScanChoice, *places: Path) -> Iterator[StoredScan]:
    """Yield the scan that was given, or else those in `places`."""
    if given is not None:
        yield open_scan(given)
    for place in dict.fromkeys(places if given is None else ()):
        with suppress(InputError, OSError):
            yield open_scan(place)


def _rules_of(rows: pd.DataFrame, scan: StoredScan, folder: Path) -> Rules:
    """Return the rules that gave a sample. The first release kept them beside the table."""
    texts = rows[rows["label"].isin(scan.model["classes"])].groupby("label")["rule"].first()
    with suppress(TypeError, ValueError):
        return {name: text_to_rule(text) for name, text in texts.items()}
    for place in (folder, scan.path / "sample"):
        with suppress(KeyError, TypeError, ValueError):
            rules = read_json(place / "export.json", version=1)["rules"]
            return {name: CallRule(**rules[name]) for name in texts.index}
    return scan.rules("model")


def _placed(rows: pd.DataFrame, calls: pd.DataFrame) -> pd.DataFrame:
    """Give each row the recording, the times and the score of its detection, or else no score.

    A table of an earlier release names its recordings only by name, so its scores must agree too.
    """
    by = "content" if rows["content"].any() else "name"
    if by == "name":
        names = rows["name"].where(rows["name"] != "", rows["path"])
        rows = rows.assign(name=names.map(_name))
        calls = calls.assign(name=calls["file"].map(_name))
    timed = rows.dropna(subset=["start_s", "end_s"])
    pairs = pd.DataFrame(overlapping(timed, calls, [by, "label"])._asdict())
    scores = timed["score"].to_numpy()[pairs["call"]]
    decimals = next((n for n in range(6) if np.array_equal(scores.round(n), scores)), 6)
    differs = np.abs(scores - calls["score"].to_numpy()[pairs["detection"]]) > 10.0**-decimals
    best = pairs[~differs].sort_values("iou").groupby("call")["detection"].last()
    found = calls.iloc[best][["content", "start_s", "end_s", "score"]]
    return found.set_axis(timed.index[best.index]).combine_first(rows.drop(columns="score"))


def _name(path: str) -> str:
    """Return a file's name, as it is after any editor has saved it."""
    return " ".join(unicodedata.normalize("NFC", PureWindowsPath(path).name).split())
