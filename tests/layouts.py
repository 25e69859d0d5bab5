"""Writes a data set out again in each of the Antarctic library's two layouts."""

import shutil
from datetime import timedelta

import pandas as pd
import soundfile

CODES = {
    "A": "bma", "B": "bmb", "Z": "bmz", "D": "bmd", "20Hz": "bp20", "20Plus": "bp20plus",
    "Dswp": "bpd",
}  # fmt: skip
TABLE_NAMES = {
    "A": "Bm.Ant-A", "B": "Bm.Ant-B", "Z": "Bm.Ant-Z", "D": "Bm.D", "20Hz": "Bp.20Hz",
    "20Plus": "Bp.20Plus", "Dswp": "Bp.Downsweep",
}  # fmt: skip
BIODCASE_COLUMNS = [
    "dataset", "filename", "annotation", "annotator", "low_frequency", "high_frequency",
    "start_datetime", "end_datetime",
]  # fmt: skip
RAVEN_COLUMNS = [
    "Selection", "View", "Channel", "Begin File", "End File", "Begin Time (s)", "End Time (s)",
    "Beg File Samp (samples)", "End File Samp (samples)", "Begin Date Time", "Delta Time (s)",
    "Low Freq (Hz)", "High Freq (Hz)",
]  # fmt: skip


def write_biodcase(dataset, root):
    for number, (block, recordings) in enumerate(dataset.blocks.items()):
        split = root / "2026_BioDCASE_development_set" / ("validation" if number % 2 else "train")
        (split / "audio" / block).mkdir(parents=True)
        (split / "annotations").mkdir(exist_ok=True)
        rows = []
        for one in recordings:
            name = f"{one.start_utc:%Y-%m-%dT%H-%M-%S}_000.wav"
            shutil.copyfile(one.path, split / "audio" / block / name)
            for call in one.calls.itertuples():
                times = (one.start_utc + timedelta(seconds=s) for s in (call.start_s, call.end_s))
                box = (call.low_hz, call.high_hz, *(time.isoformat() for time in times))
                rows.append((block, name, CODES[call.label], "simulator", *box))
        table = pd.DataFrame(rows[::-1], columns=BIODCASE_COLUMNS)
        table.to_csv(split / "annotations" / f"{block}.csv", index=False)
    return root


def write_original(dataset, root, *, tables_rate=None, columns=RAVEN_COLUMNS):
    """Times run on through a site-year's files, as Raven has them."""
    (root / "01-Documentation").mkdir(parents=True)
    (root / "01-Documentation/folderStructure.csv").write_text("Folder,SampleRate\na,250\n")
    for block, recordings in dataset.blocks.items():
        (root / block / "wav").mkdir(parents=True)
        rows, before_s = {kind: [] for kind in TABLE_NAMES}, 0
        for one in recordings:
            name = f"{one.start_utc:%Y%m%d_%H%M%S}.wav"
            shutil.copyfile(one.path, root / block / "wav" / name)
            rate = tables_rate or soundfile.info(one.path).samplerate
            for call in one.calls.itertuples():
                ends = (call.start_s, call.end_s)
                date = f"{one.start_utc + timedelta(seconds=ends[0]):%Y/%m/%d  %H:%M:%S.%f}"
                times = (*(round(before_s + s, 4) for s in ends), *(round(s * rate) for s in ends))
                rest = (date, round(ends[1] - ends[0], 4), call.low_hz, call.high_hz)
                row = (len(rows[call.label]) + 1, "Spectrogram 1", 1, name, name, *times, *rest)
                rows[call.label].append(row)
            before_s += one.duration_s - 0.143
        for kind, own in rows.items():
            path = root / block / f"Site.{TABLE_NAMES[kind]}.selections.txt"
            pd.DataFrame(own, columns=RAVEN_COLUMNS)[columns].to_csv(path, sep="\t", index=False)
    return root
