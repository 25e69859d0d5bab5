"""Keeps the rows that lie in their audio, once each, and says what became of the others."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from .audio import AudioInfo
from .problems import Problem, of_rows

_ROUNDING_S = 0.5  # by which a box may pass the end of its file unremarked


def on_other_channels(
    rows: pd.DataFrame, infos: Mapping[str, AudioInfo], channel: int
) -> pd.Series:
    """Flag the rows of other channels. A mono file cut from an array keeps its old number."""
    several = np.array([infos[audio].channels > 1 for audio in rows["audio"]], bool)
    return (rows["channel"].fillna(channel) != channel) & several


def within_audio(
    rows: pd.DataFrame, infos: Mapping[str, AudioInfo], channel: int, problems: list[Problem]
) -> pd.DataFrame:
    """Return the timed `rows` that are calls on `channel`, cut at the end of their file."""

    def without(unwanted: pd.Series, why: str, *, failed: bool) -> pd.DataFrame:
        problems.extend(of_rows(rows[unwanted], f"left out, {why}", failed=failed))
        return rows[~unwanted]

    rows = rows[~rows["no_call"]]
    elsewhere = on_other_channels(rows, infos, channel)
    rows = without(elsewhere, f"as only channel {channel} is read", failed=False)

    rows = rows.assign(ends_at=np.array([infos[one].duration_s for one in rows["audio"]], float))
    late = rows["start_s"] >= rows["ends_at"]
    for (audio, ends_at), lost in rows[late].groupby(["audio", "ends_at"]):
        why = f"left out, as {Path(audio).name} ends before it, at {ends_at:g} s"
        problems.extend(of_rows(lost, why, failed=True))
    rows = rows[~late]

    # The library's repeated tables need not agree on the band.
    bands = rows[["low_hz", "high_hz"]].mask(rows["of_library"] & rows["dataset"].eq(""), axis=0)
    repeated = rows[["audio", "start_s", "end_s", "label", "score"]].join(bands).duplicated()
    rows = without(repeated, "as it repeats another selection", failed=False)

    over = rows["end_s"] > rows["ends_at"] + _ROUNDING_S
    problems.extend(of_rows(rows[over], "runs past its file's end, and is cut there", failed=False))
    rows = rows.assign(end_s=rows["end_s"].clip(upper=rows["ends_at"]))
    return rows.sort_values(["start_s", "end_s"], kind="stable")
