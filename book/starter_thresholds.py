"""Chooses the starter model's thresholds on simulated audio that it was not trained on."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

import whalebench_nb as wb
from whalebench_nb.events.calls import Boxes
from whalebench_nb.events.matching import greedy_matching, overlapping
from whalebench_nb.labels import class_of
from whalebench_nb.models.fcn.front_end import FRAME_S
from whalebench_nb.models.fcn.model import FCN

HOURS = 20
# How many missed calls are as bad as one false alarm.
FALSE_ALARM_COST = {"ABZ": 0.35, "20Hz20Plus": 0.5, "DDswp": 0.75}
CANDIDATES = np.arange(0.1, 0.91, 0.025).round(3).tolist()


def count_errors(model: FCN, data: Path) -> pd.DataFrame:
    """Count each class's misses and false alarms at each candidate threshold.

    A detection finds at most one call that it overlaps. One on a doubtful call is not counted.
    """
    recordings = wb.open_data(data).recordings
    scores = [model.scores(recording.samples()).values for recording in recordings]
    boxes = pd.concat(recording.calls.assign(run=run) for run, recording in enumerate(recordings))
    doubtful, rows = boxes[boxes["label"] == "?"], []
    for column, name in enumerate(model.classes):
        truth = boxes[boxes["label"].map(class_of) == name]
        for threshold in CANDIDATES:
            found = []
            for run, values in enumerate(scores):
                start_s = FRAME_S * np.arange(len(values))
                frames = Boxes.of_frames(start_s, start_s + FRAME_S, values[:, column], run=run)
                found.append(frames.reaching(threshold).calls(model.call_rules[name]))
            calls = Boxes.joined(found).table()
            hits = greedy_matching(overlapping(truth, calls, ["run"]), np.arange(len(calls)))
            excused = np.union1d(hits.detection, overlapping(doubtful, calls, ["run"]).detection)
            rows.append((name, threshold, len(truth) - len(hits.call), len(calls) - len(excused)))
    return pd.DataFrame(rows, columns=["label", "threshold", "misses", "false_alarms"])


def choose_thresholds(model: FCN) -> None:
    """Give each class the threshold at which its smoothed errors cost least."""
    with tempfile.TemporaryDirectory() as folder:
        errors = count_errors(model, wb.simulate(folder, hours=HOURS, seed=1, preset="starter"))
    print(errors.pivot(index="threshold", columns="label").to_string())
    for name, rows in errors.groupby("label"):
        cost = rows["misses"] + FALSE_ALARM_COST[str(name)] * rows["false_alarms"]
        best = ndimage.gaussian_filter1d(cost.to_numpy(), 2, mode="nearest").argmin()
        model.training["call_rules"][name]["threshold"] = CANDIDATES[best]
