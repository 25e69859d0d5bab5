"""Figures of a run of `detect`: presence through the season and the day, and the long view."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import matplotlib.dates as mdates
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..detection.presence import count_presence
from ..detection.raw import raw_path, read_spectra
from ..detection.spectra import COLUMN_S, N_BINS
from ..errors import InputError, require_choice
from ..long_tables import in_parts
from ..recordings.problems import some_of
from ..windows import RATE
from .style import GREY, PALETTE, date_axis, figure, literal

if TYPE_CHECKING:
    from ..detection import Scan

_HOURLY_UNDER = pd.Timedelta(days=4)
_MOST_DAYS, _MOST_GAPS = 800, 30
_MOST_COLUMNS, _MOST_A_COLUMN, _FEWEST_OF_A_CYCLE = 600, 25, 50
_MOST_MARKS = 20_000
_UNRECORDED = "0.88"


def season(
    scan: "Scan", calls: pd.DataFrame | None = None, *, deployment: str | None = None
) -> Figure:
    """Draw each class's calls per recorded hour, day by day, above the hours recorded.

    A few days are drawn hour by hour. Several years are drawn week by week, and so are months with
    many short gaps. `calls` replaces those at the run's own thresholds, and `deployment` is needed
    where there are several.
    """
    table = _dated_presence(scan, calls, deployment := _chosen(scan, deployment))
    unit, step = _unit_for(table["hour_utc"])
    sums = table.groupby([table["hour_utc"].dt.floor(step), "label"])[["calls", "effort_s"]].sum()
    first, last = sums.index.levels[0][[0, -1]]
    edges = pd.date_range(first, last + pd.Timedelta(step), freq=step)
    sums = sums.unstack().reindex(edges[:-1])
    with _presence_axes(scan, sums, mdates.date2num(edges), f"{deployment}, by {unit}") as (
        fig,
        ax,
    ):
        date_axis(ax)
    return fig


def _unit_for(hours: pd.Series) -> tuple[str, str]:
    """Return the name and the length of a bar that is wide enough to see between the gaps."""
    if np.ptp(hours) < _HOURLY_UNDER:
        return "hour", "1h"
    days = hours.dt.floor("D").drop_duplicates().sort_values()
    gaps = (days.diff() > pd.Timedelta("1D")).sum()
    return ("week", "7D") if np.ptp(days).days > _MOST_DAYS or gaps > _MOST_GAPS else ("day", "1D")


def hours_of_day(
    scan: "Scan", calls: pd.DataFrame | None = None, *, deployment: str | None = None
) -> Figure:
    """Draw each class's calls per recorded hour by the hour of the day, in UTC. See `season`."""
    table = _dated_presence(scan, calls, deployment := _chosen(scan, deployment))
    sums = table.groupby([table["hour_utc"].dt.hour, "label"])[["calls", "effort_s"]].sum()
    sums, title = sums.unstack().reindex(range(24)), f"{deployment}, by hour of day"
    with _presence_axes(scan, sums, np.arange(25), title) as (fig, ax):
        ax.set(xlabel="Hour of the day (UTC)", xticks=range(0, 25, 3))
    return fig


def long_term(
    scan: "Scan", calls: pd.DataFrame | None = None, *, deployment: str | None = None
) -> Figure:
    """Draw a deployment's spectrum through time, with a mark for its detections. See `season`.

    Where a file's start is unknown, the files are laid end to end. A column of the picture that
    holds many short files is the mean of 25 of them.
    """
    deployment, stretches = _chosen(scan, deployment), scan.timeline.stretches
    own = stretches[stretches["deployment"] == deployment]
    is_dated = own["unix"].notna().all()
    own = own.assign(x_s=own["unix"] if is_dated else own["length_s"].cumsum() - own["length_s"])
    first_s, last_s = own["x_s"].min(), (own["x_s"] + own["length_s"]).max()
    count = int(np.clip((last_s - first_s) // COLUMN_S, 1, _MOST_COLUMNS))
    period_s = np.median(np.diff(np.sort(own["x_s"]))) if len(own) > _FEWEST_OF_A_CYCLE else 0
    if period_s > 2 * own["length_s"].median():
        count = min(count, max(1, int((last_s - first_s) / period_s)))  # or a duty cycle is stripes
    width_s = (last_s - first_s) / count
    total, minutes = np.zeros((count, N_BINS)), np.zeros((count, N_BINS))
    shuffled = own.sample(frac=1, random_state=0)
    turn = shuffled.groupby((shuffled["x_s"] - first_s) // width_s).cumcount().reindex(own.index)
    for one in own[(turn < _MOST_A_COLUMN) | (own["length_s"] > width_s / 10)].itertuples():
        spectra = read_spectra(raw_path(scan.path, scan.files[one.number].raw or ""), one.stretch)
        middles_s = np.minimum(COLUMN_S * (np.arange(len(spectra)) + 0.5), one.length_s)
        columns = np.minimum((one.x_s - first_s + middles_s) // width_s, count - 1).astype(int)
        # Resampling cuts a little under half of either rate.
        held = np.arange(N_BINS) < (N_BINS if one.rate == RATE else 0.47 * min(one.rate, RATE))
        distinct, firsts, counts = np.unique(columns, return_index=True, return_counts=True)
        total[distinct] += np.add.reduceat(spectra, firsts, dtype=float) * held
        minutes[distinct] += counts[:, None] * held
    levels = np.ma.masked_where(minutes == 0, total / np.maximum(minutes, 1))[:, 4:].T

    calls = scan.calls() if calls is None else calls
    starts_s = None if is_dated else own.groupby("file")["x_s"].min()
    # A mark for each column and hertz, or a season's calls would take minutes to draw.
    is_many = (calls["deployment"] == deployment).sum() >= _MOST_MARKS

    def marks_of(some: pd.DataFrame) -> pd.DataFrame:
        some = some[some["deployment"] == deployment]
        if is_dated:
            x_s = (some["start_utc"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        else:
            x_s = some["file"].map(starts_s).astype(float) + some["start_s"]
        x_s = first_s + width_s * ((x_s - first_s) // width_s + 0.5) if is_many else x_s
        hz = (some["low_hz"] * some["high_hz"]).pow(0.5).round()
        return some[["label"]].assign(x_s=x_s, hz=hz).drop_duplicates()

    marks = pd.concat(map(marks_of, in_parts(calls)))
    unit_s = 86_400 if is_dated else 3600  # matplotlib counts days from 1970
    with figure(1, 1, size=(9, 4), source=scan.source) as (fig, ax):
        low, high = np.percentile(levels.compressed(), [2, 99.5]) if levels.count() else (0, 1)
        extent = (first_s / unit_s, last_s / unit_s, 3.5, N_BINS - 0.5)
        options = {"cmap": "bone", "vmin": low, "vmax": high, "interpolation": "nearest"}
        image = ax.imshow(levels, origin="lower", aspect="auto", extent=extent, **options)
        fig.colorbar(image, label="dB re full scale, in 1 Hz", pad=0.01)
        for name, own_marks in marks.drop_duplicates().groupby("label"):
            x, colour = own_marks["x_s"] / unit_s, _colour(scan, name)
            ax.scatter(x, own_marks["hz"], 14, [colour], ec="white", lw=0.3, label=literal(name))
        if len(marks):
            fig.legend(loc="outside upper right", ncols=4, frameon=False, markerscale=2)
        ax.set(ylabel="Frequency (Hz)", xlabel="Hours of audio, end to end", xlim=extent[:2])
        ax.set_facecolor("#f3e9d8")
        ax.set_title(literal(f"{deployment} (beige: not recorded)"), loc="left")
        if is_dated:
            date_axis(ax)
    return fig


def _chosen(scan: "Scan", deployment: str | None) -> str:
    names = list(scan.timeline.stretches["deployment"].unique())
    if deployment is None and len(names) > 1:
        raise InputError(f"{scan.path}: has several deployments. Name one of {some_of(names)}.")
    require_choice("deployment", chosen := deployment or names[0], names)
    return str(chosen)


def _dated_presence(scan: "Scan", calls: pd.DataFrame | None, deployment: str) -> pd.DataFrame:
    calls, stretches = scan.calls() if calls is None else calls, scan.timeline.stretches
    timed = calls[["deployment", "label", "start_utc"]]
    own = (table[table["deployment"] == deployment] for table in (timed, stretches))
    table = count_presence(next(own), next(own), scan.audible, by="hour").dropna(subset="hour_utc")
    if table.empty:
        raise InputError(f"{deployment}: no recording has a known start. Give --time-format.")
    return table


def _colour(scan: "Scan", name: str) -> Any:
    return PALETTE[scan.model["classes"].index(name) % 7]


@contextmanager
def _presence_axes(
    scan: "Scan", sums: pd.DataFrame, edges: Any, title: str
) -> Iterator[tuple[Figure, Any]]:
    """Draw a panel for each class and one for effort, and yield the figure and that last panel."""
    hours = sums["effort_s"] / 3600
    rates, names = sums["calls"] / hours, list(hours.columns)
    options = {"sharex": True, "height_ratios": [1] * len(names) + [0.6]}
    size = (9, 2.1 + 1.15 * len(names))
    with figure(len(names) + 1, 1, size=size, source=scan.source, **options) as (fig, axes):
        for ax, name in zip(axes, [*names, None], strict=True):
            values = hours.max(axis=1) if name is None else rates[name]
            top = 1.05 * values.max() or 1
            ax.stairs(values.isna() * top, edges, fill=True, color=_UNRECORDED)
            ax.stairs(
                values.fillna(0), edges, fill=True, color=_colour(scan, name) if name else GREY
            )
            ax.set(xlim=(edges[0], edges[-1]), ylim=(0, top))
            ax.set_ylabel(f"{literal(name)}\ncalls / h" if name else "Hours\nrecorded")
        axes[0].set_title(literal(f"{title} (light grey: not recorded)"), loc="left")
        fig.align_ylabels()
        yield fig, axes[-1]
