"""Pairs detections with true calls by how much they overlap.

Both are tables with `start_s` and `end_s`, and for an overlap of areas `low_hz` and `high_hz`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..windows import Array

IOU = 0.3  # BioDCASE's limit
_DECIMALS = 9  # so that an IoU of exactly 0.3 is not changed by rounding
_POINT_S = 1e-6  # the length of a detection that marks only an instant


class Pairs(NamedTuple):
    """Row numbers of detections and of true calls, and the IoU of each pair."""

    detection: Array
    call: Array
    iou: Array

    def where(self, kept: Array) -> Self:
        """Return the pairs that a mask or some indices pick."""
        return type(self)(*(column[kept] for column in self))


def overlapping(
    truth: pd.DataFrame, detections: pd.DataFrame, by: Sequence[str], *, areas: bool = False
) -> Pairs:
    """Return every pair that agrees in the columns `by` and overlaps in time.

    With `areas` the IoU is of time × frequency, for the pairs in which both have a band.
    """
    if truth.empty or detections.empty:
        return Pairs(np.empty(0, int), np.empty(0, int), np.empty(0))
    found, call = _neighbours(truth, detections, by)

    def extents(low: str, high: str) -> Array:
        a, b = (table[[low, high]].to_numpy(float) for table in (detections, truth))
        a, b = a[found], b[call]
        shared = np.minimum(a[:, 1], b[:, 1]) - np.maximum(a[:, 0], b[:, 0])
        return np.array([np.maximum(shared, 0), a[:, 1] - a[:, 0], b[:, 1] - b[:, 0]])

    sizes = in_time = extents("start_s", "end_s")
    if areas:
        in_hz = extents("low_hz", "high_hz")
        sizes = in_time * np.where((in_hz[1:] > 0).all(axis=0), in_hz, 1)
    shared, union = sizes[0], sizes[1] + sizes[2] - sizes[0]
    iou = np.divide(shared, union, out=np.zeros(len(union)), where=union > 0)
    return Pairs(found, call, iou.round(_DECIMALS)).where(in_time[0] > 0)


def _neighbours(
    truth: pd.DataFrame, detections: pd.DataFrame, by: Sequence[str]
) -> tuple[Array, Array]:
    """Lay the groups end to end on one axis, where a search finds each detection's neighbours."""
    both = pd.concat([table[[*by, "start_s", "end_s"]] for table in (truth, detections)])
    groups = both.groupby(list(by), sort=False, dropna=False)
    number = groups.ngroup().to_numpy()
    first, last = groups["start_s"].min().to_numpy(), groups["end_s"].max().to_numpy()
    shift = (np.cumsum(last - first + 1) - last)[number]
    start, end = (both[name].to_numpy(float) + shift for name in ("start_s", "end_s"))

    # Calls of a similar length are searched together. Otherwise one very long box would make every
    # call after its start a neighbour of every detection.
    n_true, found, calls = len(truth), [], []
    size = np.log2(np.maximum(end[:n_true] - start[:n_true], 1)) // 3
    for alike in (np.flatnonzero(size == value) for value in np.unique(size)):
        order = alike[np.argsort(start[alike], kind="stable")]
        begin = np.searchsorted(np.maximum.accumulate(end[order]), start[n_true:])
        counts = np.maximum(np.searchsorted(start[order], end[n_true:], "right") - begin, 0)
        places = np.arange(counts.sum()) + np.repeat(begin - np.cumsum(counts) + counts, counts)
        found.append(np.repeat(np.arange(len(detections)), counts))
        calls.append(order[places])
    return np.concatenate(found), np.concatenate(calls)


def is_scored(
    detections: pd.DataFrame,
    calls: pd.DataFrame,
    unreviewed: pd.DataFrame,
    *,
    by: Sequence[str] = ("file", "label"),
) -> NDArray[np.bool_]:
    """Flag the detections that can be scored, where only a part of the audio was reviewed.

    A detection that reaches into unreviewed audio may be of a call that nobody annotated, so it is
    left out. It is kept if it overlaps an annotated call, which would otherwise count as missed.
    `by` are the columns in which a detection and its call must agree. The first is the recording.

    >>> boxes = pd.DataFrame({"file": "a", "label": "Z", "start_s": [1, 8, 9], "end_s": [2, 9, 12]})
    >>> unreviewed = pd.DataFrame({"file": ["a"], "start_s": 8.5, "end_s": 60})
    >>> is_scored(boxes, boxes[2:], unreviewed).tolist()
    [True, False, True]
    """
    ends_s = np.maximum(detections["end_s"], detections["start_s"] + _POINT_S)
    detections, scored = detections.assign(end_s=ends_s), np.ones(len(detections), bool)
    scored[overlapping(unreviewed, detections, by[:1]).detection] = False
    doubtful = np.flatnonzero(~scored)
    scored[doubtful[overlapping(calls, detections.iloc[doubtful], by).detection]] = True
    return scored


def greedy_matching(pairs: Pairs, turn: Array) -> Pairs:
    """Match each detection, in the order of `turn`, to the best unmatched call, as BioDCASE does.

    Of equally good calls it takes the earliest row.
    """
    pairs = pairs.where(np.lexsort((pairs.call, -pairs.iou, turn[pairs.detection])))
    served, taken, kept = set(), set(), []
    candidates = zip(pairs.detection.tolist(), pairs.call.tolist(), strict=True)
    for place, (detection, call) in enumerate(candidates):
        if detection not in served and call not in taken:
            served.add(detection)
            taken.add(call)
            kept.append(place)
    return pairs.where(np.array(kept, int))


def optimal_matching(pairs: Pairs) -> Pairs:
    """Choose the most pairs, and of those the largest total IoU, as BirdBox does."""
    from scipy import optimize, sparse  # slow to import, and scoring by BioDCASE's rule needs none

    if not len(pairs.iou):
        return pairs
    rows, columns = (np.unique(side, return_inverse=True)[1] for side in pairs[:2])
    size = rows.max() + columns.max() + 2
    links = sparse.coo_matrix((np.ones(len(rows)), (rows, size - 1 - columns)), (size, size))
    cluster = sparse.csgraph.connected_components(links, directed=False)[1][rows]
    alone = np.bincount(cluster)[cluster] == 1
    kept, contested = [np.flatnonzero(alone)], np.flatnonzero(~alone)
    for members in pd.Series(contested).groupby(cluster[contested]).indices.values():
        rivals = contested[members]
        row, column = (np.unique(side[rivals], return_inverse=True)[1] for side in (rows, columns))
        places = np.full((row.max() + 1, column.max() + 1), -1)
        places[row, column] = rivals
        worth = np.where(places < 0, 0, len(rivals) + pairs.iou[places])
        chosen = places[optimize.linear_sum_assignment(worth, maximize=True)]
        kept.append(chosen[chosen >= 0])
    return pairs.where(np.sort(np.concatenate(kept)))


def precision_recall_f(tp: Any, fp: Any, fn: Any, beta: float = 1) -> tuple[Any, Any, Any]:
    """Return precision, recall and F-beta. A 0/0 is NaN, and makes F NaN too.

    >>> [round(float(value), 4) for value in precision_recall_f(2, 1, 0, beta=2)]
    [0.6667, 1.0, 0.9091]
    """
    with np.errstate(invalid="ignore"):
        precision, recall = np.divide(tp, tp + fp), np.divide(tp, tp + fn)
        f = np.divide((1 + beta**2) * tp, (1 + beta**2) * tp + beta**2 * fn + fp)
    return precision, recall, f + 0 * (precision + recall)
