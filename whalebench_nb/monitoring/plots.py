"""The figures of a scan, which `wb.plots` offers."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.dates as mdates
import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ..audio.problems import some_of
from ..errors import InputError, option, require_choice
from ..plots.style import GREY, PALETTE, WIDTH, class_label, date_axis, figure, literal
from ..windows import Array
from .pages import SUNSET_DEGREES, by_date_and_hour, sun_elevation
from .rates import LITTLE_EFFORT, STEPS
from .results import Scan

_HOURLY_UNDER = pd.Timedelta(days=4)
_MOST_DAYS, _MOST_GAPS, _MOST_MARKERS, _MOST_CLASSES = 800, 30, 40, 8
_LOWEST_BIN, _TICK_BINS = 5, (5, 10, 15, 20, 26, 40, 60, 100)
# The colours are fitted to this band. Above it, a recorder's filter would use up their range.
_CONTRAST_BINS = slice(10, 100)
_COLOURS = ListedColormap(colormaps["YlOrRd"](np.linspace(0.12, 1, 128)))  # no calls is not white
_UNRECORDED, _NIGHT = "0.88", "#1d3a6e"


def rates(
    scan: Scan, table: pd.DataFrame | None = None, *, deployment: str | None = None
) -> Figure:
    """Draw each class's raw, standardised and corrected rates, above the noise in its band.

    Parameters
    ----------
    scan : Scan
        From `load_scan`.
    table : DataFrame, optional
        The rates to draw, such as `scan.rates("week")`. By default `scan.rates()`.
    deployment : str, optional
        Needed if the scan has several.

    Returns
    -------
    Figure
        Two panels for each class that was detected, and one for the hours recorded. A grey line
        marks a period with little effort.
    """
    deployment = _choose_deployment(scan, deployment)
    table = scan.rates() if table is None else table
    by = table.attrs.get("by", "day")
    table = _dated(table[table["deployment"] == deployment], "period", deployment)
    step = pd.tseries.frequencies.to_offset(STEPS[by])
    starts = pd.date_range(table["period"].min(), table["period"].max() + step, freq=step)
    edges, names = mdates.date2num(starts), _detected(table)
    unit = scan.site(deployment).level_unit.replace("dB ", "dB\n")
    options = {"sharex": True, "height_ratios": [2.2, 1] * len(names) + [0.8]}
    size = (WIDTH, 2.2 + 2.7 * len(names))
    with figure(2 * len(names) + 1, 1, size=size, source=scan.source, **options) as (fig, axes):
        for name, above, below in zip(names, axes[::2], axes[1::2], strict=False):
            rows = table[table["label"] == name].set_index("period").reindex(starts[:-1])
            _draw_rates(above, rows, (edges[:-1] + edges[1:]) / 2, _class_colour(scan, name))
            above.set_title(class_label(name, 60), loc="left", fontsize=10, pad=3)
            _draw_noise(below, rows["noise_db"], edges)
            below.set_ylabel(f"Noise, {unit}", fontsize=9)
        hours = table.groupby("period")["effort_s"].max().reindex(starts[:-1], fill_value=0) / 3600
        axes[-1].stairs(hours, edges, fill=True, color=GREY)
        axes[-1].set(xlim=edges[[0, -1]])
        axes[-1].set_ylabel("Hours\nrecorded", fontsize=9)
        date_axis(axes[-1])
        _set_title(fig, f"{deployment}, by {by}")
        fig.align_ylabels()
    return fig


def _detected(table: pd.DataFrame) -> list[str]:
    """Return the classes that have calls or, if none has, all of them."""
    counts = table.groupby("label")["calls"].sum()
    return list((counts[counts > 0] if counts.any() else counts).index[:_MOST_CLASSES])


def _draw_rates(ax: Any, rows: pd.DataFrame, middles: Array, colour: Any) -> None:
    is_few = len(rows) <= _MOST_MARKERS
    style = {"marker": "o", "ms": 4 if is_few else 1.5, "lw": 1.5 if is_few else 0.8}
    ax.plot(middles, rows["calls_per_h"], c="0.5", ls="--", mfc="white", label="Raw", **style)
    if rows["standardised_per_h"].notna().any():
        ax.plot(middles, rows["standardised_per_h"], c="black", label="Standardised", **style)
    if rows["corrected_per_h"].notna().any():
        ax.plot(middles, rows["corrected_per_h"], c=colour, label="Corrected, 95%", **style)
        limits = rows["corrected_low"], rows["corrected_high"]
        ax.vlines(middles, *limits, color=colour, alpha=0.45, lw=2.5 if is_few else 1)
    for middle in middles[rows["note"].str.contains(LITTLE_EFFORT, na=False)]:
        ax.axvline(middle, color=_UNRECORDED, lw=6 if is_few else 1, zorder=0)
    ax.set(ylabel="Calls per hour", ylim=(0, 1.2 * max(ax.get_ylim()[1], 0.1)))
    options = {"fontsize": 9, "columnspacing": 1, "borderaxespad": 0, "handletextpad": 0.4}
    ax.legend(loc="upper left", ncols=3, frameon=False, **options)


def _draw_noise(ax: Any, noise_db: pd.Series, edges: Array) -> None:
    if noise_db.isna().all():
        ax.set_yticks([])
        ax.text(0.5, 0.5, "Not measured", ha="center", color=GREY, transform=ax.transAxes)
        return
    lowest_db = noise_db.min() - 4
    ax.stairs(noise_db.fillna(lowest_db), edges, baseline=lowest_db, fill=True, color="0.75")
    ax.set_ylim(lowest_db, noise_db.max() + 2)


def date_by_hour(
    scan: Scan, calls: pd.DataFrame | None = None, *, deployment: str | None = None
) -> Figure:
    """Draw each class's calls per recorded hour, by date and by hour of the day in local time.

    If `detect` was given a `position`, the night is shaded. Local time is that of the `timezone`
    of the file names or, if they are in UTC, of the longitude. A long deployment, or one with few
    recorded hours, is drawn week by week.

    Parameters
    ----------
    scan : Scan
        From `load_scan`.
    calls : DataFrame, optional
        The calls to count. By default `scan.calls()`.
    deployment : str, optional
        Needed if the scan has several.

    Returns
    -------
    Figure
        A panel for each class that was detected. Hours that were not recorded are white.
    """
    deployment = _choose_deployment(scan, deployment)
    table, site = _dated_presence(scan, calls, deployment), scan.site(deployment)
    grids, edges = by_date_and_hour(scan, calls, deployment)
    offset_h = scan.utc_offset_h(deployment)
    names, zone = _detected(table), f"UTC{offset_h:+d}".replace("-", "−") if offset_h else "UTC"
    options = {"sharex": True, "squeeze": False}
    size = (WIDTH, 1.2 + 2.1 * len(names))
    with figure(len(names), 1, size=size, source=scan.source, **options) as (fig, axes):
        for ax, name in zip(axes.flat, names, strict=True):
            top = max(1, np.nanquantile(grids[name], 0.99, method="higher"))
            mesh = ax.pcolormesh(edges, range(25), grids[name], cmap=_COLOURS, vmin=0, vmax=top)
            extend = "max" if np.nanmax(grids[name]) > top else "neither"
            fig.colorbar(mesh, label="Calls per hour", aspect=14, pad=0.02, extend=extend)
            if site.latitude is not None and site.longitude is not None:
                _shade_night(ax, edges, offset_h, site.latitude, site.longitude)
            ax.set(ylabel=f"Hour ({zone})", yticks=range(0, 25, 6), ylim=(0, 24))
            ax.set_title(class_label(name, 52), loc="left", fontsize=10, pad=3)
        date_axis(ax)
        if np.ptp(edges) < 4:  # or the axis would show hours
            days = [f"{day:%d %b %Y}" for day in mdates.num2date(edges[:-1])]
            ax.set_xticks(edges[:-1] + 0.5, days)
        ax.set(xlabel="Date", xlim=edges[[0, -1]])
        _set_title(fig, f"{deployment}{'' if site.latitude is None else ' (shaded: night)'}")
    return fig


def _shade_night(ax: Any, edges: Array, offset_h: int, latitude: float, longitude: float) -> None:
    days, hours = np.arange(edges[0], edges[-1] + 1), np.linspace(0, 24, 97)
    elevation = sun_elevation(days + (hours[:, None] - offset_h) / 24, latitude, longitude)
    ax.contourf(days, hours, elevation, [-91, SUNSET_DEGREES], colors=_NIGHT, alpha=0.2)
    ax.contour(
        days, hours, elevation, [SUNSET_DEGREES], colors=_NIGHT, linewidths=0.7, linestyles="-"
    )


def season(
    scan: Scan, calls: pd.DataFrame | None = None, *, deployment: str | None = None
) -> Figure:
    """Draw each class's calls per recorded hour, day by day, above the hours recorded.

    A few days are drawn hour by hour. Several years are drawn week by week, and so are months with
    many short gaps.

    Parameters
    ----------
    scan : Scan
        From `load_scan`.
    calls : DataFrame, optional
        The calls to count. By default `scan.calls()`.
    deployment : str, optional
        Needed if the scan has several.

    Returns
    -------
    Figure
        A panel for each class, and one for the effort.
    """
    table = _dated_presence(scan, calls, deployment := _choose_deployment(scan, deployment))
    unit, step = _unit_for(table["hour_utc"])
    sums = table.groupby([table["hour_utc"].dt.floor(step), "label"])[["calls", "effort_s"]].sum()
    first, last = sums.index.levels[0][[0, -1]]
    edges = pd.date_range(first, last + pd.Timedelta(step), freq=step)
    sums = sums.unstack().reindex(edges[:-1])
    title = f"{deployment}, by {unit}"
    with _presence_axes(scan, sums, mdates.date2num(edges), title) as (fig, ax):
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
    scan: Scan, calls: pd.DataFrame | None = None, *, deployment: str | None = None
) -> Figure:
    """Draw each class's calls per recorded hour by the hour of the day, in UTC.

    Parameters
    ----------
    scan : Scan
        From `load_scan`.
    calls : DataFrame, optional
        The calls to count. By default `scan.calls()`.
    deployment : str, optional
        Needed if the scan has several.

    Returns
    -------
    Figure
        A panel for each class, and one for the effort.
    """
    table = _dated_presence(scan, calls, deployment := _choose_deployment(scan, deployment))
    sums = table.groupby([table["hour_utc"].dt.hour, "label"])[["calls", "effort_s"]].sum()
    sums, title = sums.unstack().reindex(range(24)), f"{deployment}, by hour of day"
    with _presence_axes(scan, sums, np.arange(25), title) as (fig, ax):
        ax.set(xlabel="Hour of the day (UTC)", xticks=range(0, 25, 3))
    return fig


def long_term(
    scan: Scan, calls: pd.DataFrame | None = None, *, deployment: str | None = None
) -> Figure:
    """Draw a deployment's long-term spectrogram, above a row of detections for each class.

    If the start of any file is unknown, the files are laid end to end.

    Parameters
    ----------
    scan : Scan
        From `load_scan`.
    calls : DataFrame, optional
        The calls to count. By default `scan.calls()`.
    deployment : str, optional
        Needed if the scan has several.

    Returns
    -------
    Figure
        The spectrogram, and a row for each class that was detected.
    """
    deployment = _choose_deployment(scan, deployment)
    levels, counts = scan.long_term(deployment, calls)
    names = [name for name in scan.model["classes"] if name in counts]
    edges = levels.index.left.append(levels.index.right[-1:])
    is_dated = isinstance(edges, pd.DatetimeIndex)
    edges = mdates.date2num(edges) if is_dated else edges.to_numpy()

    options = {"sharex": True, "squeeze": False, "height_ratios": [3] + [0.4] * len(names)}
    size = (WIDTH, 4.5 + 0.7 * len(names))
    with figure(1 + len(names), 1, size=size, source=scan.source, **options) as (fig, axes):
        top, *rows = axes.flat
        _draw_levels(fig, top, levels, edges, scan.site(deployment).level_unit)
        _set_title(fig, f"{deployment} (light grey: not recorded)")
        for ax, name in zip(rows, names, strict=True):
            colour = _class_colour(scan, name)
            ax.stairs(counts[name], edges, fill=True, color=colour, lw=0.4, ec=colour)
            ax.set_title(class_label(name, 60), loc="left", fontsize=10, pad=3)
            ax.set(ylabel="Calls", yticks=[0, counts[name].max()])
        axes[-1, 0].set(xlabel="Hours of audio, end to end", xlim=edges[[0, -1]])
        if is_dated:
            date_axis(axes[-1, 0])
        fig.align_ylabels(axes)
    return fig


def _draw_levels(
    fig: Figure, ax: Any, table: pd.DataFrame, edges: NDArray[np.float64], unit: str
) -> None:
    """Draw the spectrogram on a logarithmic frequency axis, which widens the band of the songs."""
    levels, hz = np.ma.masked_invalid(table.T), table.columns
    typical = levels[_CONTRAST_BINS].compressed()
    low, high = np.percentile(typical, [10, 99.5]) if len(typical) else (0, 1)
    extent = (edges[0], edges[-1], hz[_LOWEST_BIN] - hz[1] / 2, hz[-1] + hz[1] / 2)
    options = {"cmap": "magma", "vmin": low, "vmax": high, "interpolation": "nearest"}
    image = ax.imshow(levels[_LOWEST_BIN:], origin="lower", aspect="auto", extent=extent, **options)
    ax.set(yscale="log", ylim=extent[2:], ylabel="Frequency (Hz)", facecolor=_UNRECORDED)
    ax.set_yticks(ticks_hz := hz.take(_TICK_BINS), map("{:g}".format, ticks_hz))
    ax.set_yticks([], minor=True)
    fig.colorbar(image, location="top", aspect=40, pad=0.02, label=f"Level ({unit}, in 1 Hz)")


def _set_title(fig: Figure, title: str) -> None:
    """Put a title at the top left of a figure."""
    fig.suptitle(literal(textwrap.fill(title, 62)), x=0.02, ha="left", fontsize=11)


def _choose_deployment(scan: Scan, deployment: str | None) -> str:
    """Check the name of a deployment, or return the scan's only one."""
    names = scan.deployments
    if deployment is None and len(names) > 1:
        raise InputError(f"{scan.path}: has several deployments. Name one of {some_of(names)}.")
    require_choice("deployment", chosen := deployment or names[0], names)
    return str(chosen)


def _dated_presence(scan: Scan, calls: pd.DataFrame | None, deployment: str) -> pd.DataFrame:
    """Return the hourly presence of a deployment's recordings that have a known start."""
    return _dated(scan.presence(calls, deployment=deployment), "hour_utc", deployment)


def _dated(table: pd.DataFrame, column: str, deployment: str) -> pd.DataFrame:
    """Return the rows whose time is known, of which there must be one."""
    table = table.dropna(subset=column)
    if table.empty:
        why = f"no recording has a known start. Give {option('time_format')}"
        raise InputError(f"{deployment}: {why}.")
    return table


def _class_colour(scan: Scan, name: str) -> Any:
    """Return the colour that a class has in all figures of a scan."""
    return PALETTE[scan.model["classes"].index(name) % 7]


@contextmanager
def _presence_axes(
    scan: Scan, sums: pd.DataFrame, edges: Any, title: str
) -> Iterator[tuple[Figure, Any]]:
    """Draw a panel for each class and one for effort, and yield the figure and that last panel."""
    hours = sums["effort_s"] / 3600
    rates, names = sums["calls"] / hours.where(hours > 0), list(hours.columns)
    options = {"sharex": True, "height_ratios": [1] * len(names) + [0.6]}
    size = (WIDTH, 2.1 + 1.25 * len(names))
    with figure(len(names) + 1, 1, size=size, source=scan.source, **options) as (fig, axes):
        for ax, name in zip(axes, [*names, None], strict=True):
            values = hours.max(axis=1) if name is None else rates[name]
            top = 1.05 * values.fillna(0).max() or 1
            ax.stairs(values.isna() * top, edges, fill=True, color=_UNRECORDED)
            colour = _class_colour(scan, name) if name else GREY
            ax.stairs(values.fillna(0), edges, fill=True, color=colour)
            ax.set(xlim=(edges[0], edges[-1]), ylim=(0, top))
            ax.set_ylabel("Calls per hour" if name else "Hours")
            heading = class_label(name, 60) if name else "Effort: the hours recorded"
            ax.set_title(heading, loc="left", fontsize=10, pad=3)
        _set_title(fig, f"{title} (light grey: not recorded)")
        fig.align_ylabels()
        yield fig, axes[-1]
