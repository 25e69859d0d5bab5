"""Times three models from 250 Hz audio on disk to scores, in one run."""

import argparse
import hashlib
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

import whalebench_nb as wb
from whalebench_nb.stored_results import current_commit, store_result

AN_HOUR = "moby-fin/jan02/93-002-1114.ch07.wav"
HOURS = {"fcn": 1, "cnn": 1, "animal-spot": 0.1}  # which takes long enough over less


def ready(name):
    """Return a model of three classes. Its weights do not change its speed."""
    if name == "fcn":
        return wb.load_model("starter")
    model = wb.make_model(name)
    model._adopt(model.build(4), ["a", "b", "c"])
    return model


def seconds(model, path):
    started = time.perf_counter()
    model.scores(wb.read_audio(path))
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path, help="the folder with moby-fin")
    parser.add_argument("--store", action="store_true", help="write data/results/models.json")
    options = parser.parse_args()
    commit = current_commit() if options.store else None

    samples, rows = wb.read_audio(options.real / AN_HOUR), []
    with tempfile.TemporaryDirectory() as folder:
        for name, hours in HOURS.items():
            path, model = Path(folder, f"{name}.wav"), ready(name)
            soundfile.write(path, samples[: round(hours * 3600 * 250)], 250)
            _, *runs = (seconds(model, path) for _ in range(6))
            rows.append(
                {"model": name, "hours": hours, "times_real_time": hours * 3600 / np.median(runs)}
            )
    table = pd.DataFrame(rows)
    table["fcn_times_as_fast"] = table["times_real_time"][0] / table["times_real_time"]
    print(table.to_string(index=False, float_format="{:.1f}".format))
    if commit:
        fingerprint = hashlib.sha256((options.real / AN_HOUR).read_bytes()).hexdigest()
        command = "python tests/speed/models.py REAL"
        store_result("models", table, command=command, commit=commit, fingerprint=fingerprint)


if __name__ == "__main__":
    main()
