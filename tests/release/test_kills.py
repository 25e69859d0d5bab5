"""Twenty kills at random moments, across `benchmark` and `detect` with the real networks."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import results_in, start, write_recording, write_tone_data

KILLS = 10  # of each command


def folds(root):
    data = write_tone_data(root / "data")
    return "benchmark", data, "--model", "cnn", "--model", "fcn", "--test", "east"


def scan(root):
    for hour in range(120):
        name = f"201403{1 + hour // 24:02}_{hour % 24:02}0000.wav"
        write_recording(root / "audio" / name, [(hour, hour + 8, "A")], duration_s=3600)
    return "detect", root / "audio"


def finished(folder):
    """Return when each piece of finished work was written."""
    pieces = [*folder.glob("*/*/fold.json"), *folder.glob("raw/*/[!.]*.npz")]
    return {path: path.stat().st_mtime_ns for path in pieces}


@pytest.mark.parametrize("make", [folds, scan])
def test_kills_lose_nothing_and_change_no_result(make, tmp_path, capsys):
    command, started = make(tmp_path), time.perf_counter()
    assert start(*command, "--out", tmp_path / "whole", stderr=None).wait() == 0
    whole_s, rng = time.perf_counter() - started, random.Random(0)

    moments, outs = [], []
    while len(moments) < KILLS:  # if a run gets to its end, the next kills go to a fresh one
        outs.append(out := tmp_path / f"out{len(outs)}")
        done, status = {}, None
        while status is None:
            process = start(*command, "--out", out, stderr=None, start_new_session=True)
            moment = rng.uniform(0.05, 0.6) * whole_s if len(moments) < KILLS else None
            try:
                status = process.wait(moment)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                moments.append(f"{moment:.0f}")
            assert done.items() <= (done := finished(out)).items()
        assert status == 0
        assert results_in(Path(out)) == results_in(tmp_path / "whole")
    with capsys.disabled():
        print(f" {command[0]} takes {whole_s:.0f} s; killed after {', '.join(moments)} s")
