"""Calls by hour or day, beside the seconds that were recorded, so that a gap is never a silence."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from .timeline import to_utc

_LENGTH_S = {"hour": 3600, "day": 86_400}
_UNDATED = np.iinfo(np.int64).max


def count_presence(
    calls: pd.DataFrame, stretches: pd.DataFrame, audible: Callable[[int], list[str]], *, by: str
) -> pd.DataFrame:
    """Return the rows of `presence.csv`. A call counts where it starts."""
    length_s, keys = _LENGTH_S[by], ["deployment", "slot", "label"]
    effort = _effort(stretches, length_s)
    heard = [(rate, name) for rate in effort["rate"].unique() for name in audible(rate)]
    effort = effort.merge(pd.DataFrame(heard, columns=["rate", "label"]))
    table = effort.groupby(keys)[["effort_s"]].sum().round(3)

    starts = pd.to_datetime(calls["start_utc"], utc=True, format="ISO8601")
    slots = ((starts - pd.Timestamp(0, tz="UTC")).dt.total_seconds() // length_s).to_numpy()
    slots = np.where(np.isnan(slots), _UNDATED, np.nan_to_num(slots).astype(np.int64))
    counts = calls.assign(slot=slots).groupby(keys).size()
    table.insert(0, "calls", counts.reindex(table.index, fill_value=0))
    table = table.reset_index()
    times = to_utc(table["slot"].where(table["slot"] != _UNDATED) * float(length_s))
    return table.assign(slot=times).rename(columns={"slot": f"{by}_utc"})


def _effort(stretches: pd.DataFrame, length_s: int) -> pd.DataFrame:
    """Cut the stretches at each full hour or day."""
    start = stretches["unix"].to_numpy()
    end, dated = start + stretches["length_s"].to_numpy(), ~np.isnan(start)
    first = np.where(dated, start // length_s, 0).astype(np.int64)
    counts = np.where(dated, np.ceil((end - 1e-4) / length_s) - first, 1).astype(int).clip(1)
    rows = np.repeat(np.arange(len(stretches)), counts)
    slots = first[rows] + np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    within = np.minimum(end[rows], (slots + 1) * length_s) - np.maximum(
        start[rows], slots * length_s
    )
    own = stretches.iloc[rows]
    return own[["deployment", "rate"]].assign(
        slot=np.where(dated[rows], slots, _UNDATED),
        effort_s=np.where(dated[rows], within, own["length_s"]),
    )
