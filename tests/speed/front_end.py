"""Times the CNN's fast front end against the literal recipe, and measures how far they differ."""

import argparse
import hashlib
import time
from pathlib import Path

import numpy as np
import pandas as pd

import whalebench_nb as wb
from whalebench_nb.stored_results import current_commit, store_result

AN_HOUR = "moby-fin/jan02/93-002-1114.ch07.wav"


def timed(samples, *, exact):
    started = time.perf_counter()
    images = wb.cnn_images(samples, exact=exact)
    return images.astype(int), time.perf_counter() - started


def compare(name, samples):
    literal, literal_s = timed(samples, exact=True)
    runs = [timed(samples, exact=False) for _ in range(5)]
    fast_s = np.median([seconds for _, seconds in runs])
    return {
        "audio": name,
        "windows": len(literal),
        "literal_s": literal_s,
        "fast_s": fast_s,
        "times_faster": literal_s / fast_s,
        "mean_grey_difference": np.abs(runs[0][0] - literal).mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path, help="the folder with moby-fin and library-clips")
    parser.add_argument("--store", action="store_true", help="write data/results/front-end.json")
    options = parser.parse_args()
    commit = current_commit() if options.store else None

    clips = sorted(options.real.glob("library-clips/*.wav"))
    audio = {clip.stem: wb.read_audio(clip) for clip in clips}
    audio["an hour of moby-fin"] = wb.read_audio(options.real / AN_HOUR)[: 3600 * 250]
    table = pd.DataFrame(compare(name, samples) for name, samples in audio.items())
    print(table.to_string(index=False, float_format="{:.3f}".format))
    if commit:
        content = b"".join(path.read_bytes() for path in [*clips, options.real / AN_HOUR])
        command = "python tests/speed/front_end.py REAL"
        fingerprint = hashlib.sha256(content).hexdigest()
        store_result("front-end", table, command=command, commit=commit, fingerprint=fingerprint)


if __name__ == "__main__":
    main()
