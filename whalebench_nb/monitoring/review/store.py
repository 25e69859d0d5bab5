"""The one review of a scan: `review.json`, which only grows.

A verdict or an annotated span belongs to a time in a recording, which is known by its content. So
it holds at any threshold, after a move, and when recordings are added.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from ..._utils.files import locked, plain, read_json, validated, write_json
from ...errors import InputError
from ...events.calls import CallRule
from ...events.matching import optimal_matching, overlapping
from ..scan.folder import StoredScan
from .precision import Estimate
from .verdicts import CORRECT, TABLE, is_random_part, read_sample

FORMAT_VERSION = 2
RECORD = "review.json"
SOUND = ["content", "label"]  # with a time, these tell one detection from all others
_ADVICE = "Move it to another folder, and give the judged tables and spans to `review` again."
_POINT_S = 0.5  # on either side of a label that has no length


@dataclass(frozen=True)
class Verdict:
    """A row of a sample. A blank `verdict` is kept too, to tell if the others are a random part.

    `annotation` is the judge's own label, if that is another class. `place` is the row's number in
    a shuffled table, and `threshold` that at which the sample was drawn.
    """

    sample: str
    content: str
    label: str
    verdict: Literal["y", "n", "?", ""]
    annotation: str = ""
    start_s: float | None = None
    end_s: float | None = None
    low_hz: float | None = None
    high_hz: float | None = None
    begin_s: float | None = None
    score: float | None = None
    threshold: float | None = None
    place: float | None = None
    weight: float = 1.0


@dataclass(frozen=True)
class Call:
    """An annotated call, timed from the start of its recording."""

    start_s: float
    end_s: float
    label: str
    low_hz: float | None = None
    high_hz: float | None = None


@dataclass(frozen=True)
class Span:
    """A clip that was exported. It has no `calls` until all of them have been annotated."""

    clip: str
    content: str
    start_s: float
    end_s: float
    calls: list[Call] | None = None


@dataclass
class Review:
    """All verdicts and spans of a scan, in the order in which they were stored."""

    verdicts: list[Verdict]
    spans: list[Span]

    def add_verdicts(self, rows: pd.DataFrame) -> None:
        """Append the rows of a sample's table that say something new."""
        last = {(old.sample, old.content, old.label, old.begin_s): old for old in self.verdicts}
        records = plain(rows.filter(names_of(Verdict)).to_dict("records"))
        for new in TypeAdapter(list[Verdict]).validate_python(records):
            old = last.get((new.sample, new.content, new.label, new.begin_s))
            if old is None or (new.verdict and new != old):
                self.verdicts.append(new)

    def add_spans(self, spans: Sequence[Span]) -> None:
        """Append the spans that say something new."""
        last = {replace(span, calls=None): span for span in self.spans}
        for new in spans:
            old = last.get(replace(new, calls=None))
            if old is None or (new.calls is not None and new != old):
                self.spans.append(new)

    def annotated(self) -> list[Span]:
        """Return the annotated spans. Of two that hold the same audio, the later one counts."""
        spans = [span for span in self.spans if span.calls is not None]
        return [spans[row] for row in latest(table_of(spans, Span), ["content"]).index]

    def judge(self, calls: pd.DataFrame) -> pd.DataFrame:
        """Give each of a scan's detections its last `verdict`, and its cell for sampling.

        `correct` is 1 or 0 where the verdict is part of a random sample, and otherwise NaN.
        """
        calls = calls.reset_index(drop=True)
        rows = table_of(self.verdicts, Verdict)
        rows = rows.assign(is_random=is_random_part(rows))[rows["verdict"] != ""]
        given = closest(rows.dropna(subset="start_s"), calls, SOUND).groupby("detection")
        last = given.agg({"verdict": "last", "annotation": "last", "weight": "last"})
        last = last.assign(is_random=given["is_random"].any()).reindex(calls.index)
        is_random, band = last["is_random"].eq(True), np.zeros(len(calls), int)
        for label, limits in rows[rows["is_random"]].groupby("label")["threshold"]:
            of_class, starts = calls["label"] == label, np.unique(limits.fillna(-np.inf))
            band[of_class] = np.searchsorted(starts, calls["score"][of_class] + 1e-6)
        return calls.assign(
            month=month_of(calls["start_utc"]),
            band=band,
            verdict=last["verdict"].fillna(""),
            annotation=last["annotation"].fillna(""),
            is_random=is_random,
            correct=last["verdict"].map(CORRECT).where(is_random).astype(float),
            weight=last["weight"],
        )

    def recalls(self, scan: StoredScan, calls: pd.DataFrame) -> dict[str, Estimate]:
        """Return the share of each class's annotated calls that one of the `calls` overlaps."""
        truth = pd.DataFrame(
            {**vars(call), "span": number, "content": span.content}
            for number, span in enumerate(self.annotated())
            for call in span.calls or ()
            if span.content in scan.numbers and call.label in scan.model["classes"]
        )
        if truth.empty:
            return {}
        is_point = truth["end_s"] == truth["start_s"]
        truth.loc[is_point, ["start_s", "end_s"]] += [-_POINT_S, _POINT_S]
        # The scan's own time axis finds a detection that began in the file before.
        by_file = truth.groupby(truth["content"].map(scan.numbers))
        truth = pd.concat(scan.timeline.on_axis(number, rows) for number, rows in by_file)
        found = calls.assign(
            start_s=calls["at_s"], end_s=calls["at_s"] + calls["end_s"] - calls["start_s"]
        )
        matched = optimal_matching(overlapping(truth, found, ["label"]))
        truth["found"] = np.isin(np.arange(len(truth)), matched.call)
        counts = truth.groupby(["label", "span"])["found"].agg(found="sum", calls="size")
        return {
            name: Estimate.of_clips(spans["found"], spans["calls"], spans["calls"].sum())
            for name, spans in counts.groupby("label")
        }


def names_of(kind: type) -> list[str]:
    """Return the names of a dataclass's fields."""
    return [field.name for field in fields(kind)]


def table_of(items: Sequence[Any], kind: type) -> pd.DataFrame:
    """Return verdicts, spans or calls as a table, in which a missing number is NaN."""
    numbers = {field.name: float for field in fields(kind) if field.type in (float, float | None)}
    return pd.DataFrame(map(vars, items), columns=names_of(kind)).astype(numbers)


def latest(rows: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Drop the rows that a later one overlaps."""
    pairs = overlapping(rows, rows, by)
    return rows.drop(rows.index[pairs.call[(pairs.call < pairs.detection) & (pairs.iou > 1e-3)]])


def closest(rows: pd.DataFrame, calls: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Return the `rows` that overlap a detection, with the position of the best `detection`.

    A row comes once for each copy of its recording.
    """
    pairs = pd.DataFrame(overlapping(rows, calls, by)._asdict()).sort_values("call")
    best = pairs[pairs["iou"] == pairs.groupby("call")["iou"].transform("max")]
    return rows.iloc[best["call"]].assign(detection=best["detection"].to_numpy())


def month_of(times: pd.Series) -> pd.Series:
    """Return each time's month as a number such as 201903, or 0 if the time is unknown."""
    return (100 * times.dt.year + times.dt.month).fillna(0).astype(int)


def is_trained_on(scan: StoredScan, rows: pd.DataFrame) -> Any:
    """Flag the detections or spans that reach into audio which the scan's model was trained on."""
    columns = ["content", "start_s", "end_s"]
    audio = pd.DataFrame(scan.model.get("trained_audio", ()), columns=columns)
    pairs = overlapping(audio, rows, ["content"])
    return np.isin(np.arange(len(rows)), pairs.detection[pairs.iou > 1e-6])


def read_review(scan: StoredScan) -> Review:
    """Read a scan's review, which is empty if nothing has been reviewed."""
    if not (path := scan.path / RECORD).exists():
        return Review([], [])
    record = read_json(path, version=FORMAT_VERSION, advice=_ADVICE)
    try:
        record = plain(_from_format_1(record, scan)) if record["format_version"] == 1 else record
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError(f"{path}: damaged. {_ADVICE}") from None
    return validated(Review, record, path, _ADVICE)


@contextmanager
def adding_to_review(scan: StoredScan) -> Iterator[Review]:
    """Yield a scan's review, and store it afterwards. Two judges wait for each other."""
    with locked(scan.path, wait=True, waiting=f"Waiting for another run in {scan.path}."):
        yield (review := read_review(scan))
        write_json(scan.path / RECORD, vars(review), version=FORMAT_VERSION)


def _from_format_1(record: dict[str, Any], scan: StoredScan) -> dict[str, Any]:
    """Convert a review that knew its verdicts only by their scores, and no span's extent."""
    verdicts, spans = [], []
    for label, sample in record["samples"].items():
        rule, rows = CallRule(**sample["rule"]), pd.DataFrame(sample["verdicts"])
        weights = rows["step_size"] / rows.groupby("step_from")["score"].transform("size")
        rows = rows.assign(
            sample="format 1",
            label=label,
            verdict=rows["correct"].map({1: "y", 0: "n"}).fillna(""),
            threshold=rule.threshold,
            weight=(weights / weights.mean()).mask(rows["proportional"], 1.0),
        )
        rows = rows.merge(_by_score(scan, label, rule), how="left").fillna({"content": ""})
        rows["begin_s"] = rows["at_s"].fillna(-1.0 - rows.index.to_series())
        verdicts += rows.filter(names_of(Verdict)).to_dict("records")
    calls = pd.DataFrame(record["spans"]["calls"] if record["spans"] else {"span": []})
    for clip, rows in calls.groupby("span"):
        extent = {"start_s": rows["start_s"].min(), "end_s": rows["end_s"].max()}
        where = {"clip": clip, "content": rows["content"].iloc[0], **extent}
        spans.append(where | {"calls": rows[["start_s", "end_s", "label"]].to_dict("records")})
    return {"verdicts": verdicts, "spans": spans}


def _by_score(scan: StoredScan, label: str, rule: CallRule) -> pd.DataFrame:
    """Return the detections that a score names. Of equal ones, the sample's own table decides."""
    calls = scan.calls_by({label: rule})
    is_drawn = np.zeros(len(calls), bool)
    with suppress(InputError, OSError):
        drawn = read_sample(scan.path / "sample" / TABLE)
        is_drawn[closest(drawn, calls, ["score"])["detection"]] = True
    calls = calls[is_drawn | ~calls.duplicated("score", keep=False)]
    return calls.drop_duplicates("score", keep=False)
