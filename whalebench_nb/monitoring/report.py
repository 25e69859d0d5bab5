"""The report of a scan: one HTML file that holds its own figures and sounds, so it can be sent."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._version import __version__
from ..audio.timescale import to_true
from ..events.calls import CallRule
from . import pages
from .pages import SUNSET_DEGREES, by_date_and_hour, coloured, image_url, round_ticks, sun_elevation
from .rates import LITTLE_EFFORT, STEPS, Rates, notes_in
from .review.precision import precision_by_step, thresholds_for
from .scan.folder import StoredScan
from .scan.levels import MEASUREMENTS, MINUTE_S
from .scan.recordings import key_of
from .scan.timeline import to_utc
from .scanning.model import starter_name

_MOST_DEPLOYMENTS, _MOST_CLASSES, _AROUND_S = 24, 8, 8
_SAMPLES = {"Highest score": 1.0, "Median score": 0.5, "Lowest score": 0.0}
_YELLOW_TO_RED = [(255, 237, 160), (253, 141, 60), (128, 0, 38)]
_NIGHT = np.array([29, 58, 110])
_LOG_BINS, _TICK_BINS = np.geomspace(5, 124, 240), np.array([5, 10, 20, 26, 40, 100])
_DATE_TICKS = {0.9: ("h", "%Hh"), 80: ("D", "%d %b"), 1100: ("M", "%b"), np.inf: ("Y", "%Y")}
# An image or a sound of the last report, which the next one takes over if it needs the same.
_KEPT = re.compile(r"<!--kept (\w+)-->(.*?)<!--/kept-->", re.DOTALL)


def write_report(
    scan: StoredScan,
    rules: Mapping[str, CallRule],
    calls: pd.DataFrame,
    rates: Rates,
    tables: Sequence[str],
    path: Path,
) -> None:
    """Write the report on the `calls` that `rules` gave. It links to the files named `tables`."""
    kept = dict(_KEPT.findall(path.read_text("utf-8", "replace"))) if path.exists() else {}

    def part(draw: Callable[[], Any], *made_from: object) -> dict[str, Any]:
        key = key_of(__version__, json.dumps(made_from, default=str))
        return {"key": key, "html": kept.get(key), "drawn": None if key in kept else draw()}

    judged, segments = rates.calls, scan.timeline.segments
    precisions = thresholds_for(precision_by_step(judged), None).dropna(subset="precision")
    all_false = list(precisions.index[precisions["precision"] == 0])
    shown = [name for name in sorted(judged["label"].unique()) if name not in all_false]
    drawn = scan.deployments[:_MOST_DEPLOYMENTS]
    page = pages.render(
        "report.html",
        scan=scan,
        rules=rules,
        rates=rates,
        tables=tables,
        summary=scan.summary(calls),
        dates=_dates(segments),
        undated=segments.loc[segments["unix"].isna(), "number"].nunique(),
        file_rates=sorted(segments["rate"].unique()),
        searched=sorted(rates.table["label"].unique()),
        figure={name: _panels(scan, rates, name, drawn) for name in shown[:_MOST_CLASSES]},
        all_false=all_false,
        precisions=precisions.to_dict("index"),
        recalls=rates.review.recalls(scan, calls),
        spans=[span for span in rates.review.annotated() if span.content in scan.numbers],
        verdicts={
            "stored": sum(bool(row.verdict) for row in rates.review.verdicts),
            "used": judged["correct"].count(),
            "unsure": judged["verdict"].eq("?").sum(),
            "not_random": (judged["verdict"].isin(["y", "n"]) & ~judged["is_random"]).sum(),
        },
        notes=notes_in(rates.table),
        is_measured=calls["level_db"].notna().any(),
        deployments=[_deployment(scan, calls, rates, name, shown, part) for name in drawn],
        samples=dict(_samples(scan, calls, shown[:_MOST_CLASSES], part)),
        speed=pages.playing_speed(scan.analysis_rate),
        noise_s=to_true(scan.analysis_rate).seconds(MINUTE_S),
        version=__version__,
        starter=starter_name(scan.model["fingerprint"]),
    )
    path.write_text(page, encoding="utf-8")


def _dates(segments: pd.DataFrame) -> str:
    """Return words such as "from 1 March 2014 to 3 May 2014", or nothing if no date is known."""
    ends = segments["unix"] + segments["length_s"] - 0.001
    first, last = map(pages.date_as_text, to_utc(pd.Series([segments["unix"].min(), ends.max()])))
    return (
        "" if ends.isna().all() else f"on {first}" if first == last else f"from {first} to {last}"
    )


def _date_ticks(first: pd.Timestamp, end: pd.Timestamp) -> list[tuple[float, str]]:
    """Label at most six hours, days, months or years, each at the middle of the time it names."""
    days = (end - first) / pd.Timedelta(days=1)
    unit, form = next(ticks for most_days, ticks in _DATE_TICKS.items() if days <= most_days)
    periods = pd.period_range(first.tz_localize(None), end.tz_localize(None), freq=unit)
    middles = (periods.start_time + (periods.end_time - periods.start_time) / 2).tz_localize("UTC")
    middles = middles[(middles >= first) & (middles <= end)]
    form += " %Y" * (unit == "M" and days > 370)
    step = -(-len(middles) // (6 if len(form) < 4 else 4)) or 1
    return [
        (round(100 * ((at - first) / (end - first)), 2), f"{at:{form}}") for at in middles[::step]
    ]


def _panels(scan: StoredScan, rates: Rates, label: str, names: Sequence[str]) -> dict[str, Any]:
    """Return one class's part of the opening figure, with positions in percent of each axis."""
    rows = rates.best[(rates.best["label"] == label) & rates.best["deployment"].isin(names)]
    kind, rows = rows["kind"].max(), rows.dropna(subset="period")
    rows = rows.assign(is_little=rows["note"].str.contains(LITTLE_EFFORT))
    usual = rows[~rows["is_little"]]
    # Neither a period with little effort nor a very wide interval sets the scale.
    top = np.nan_to_num(min(1.05 * usual["high"].max(), 2.2 * usual["rate"].max())) or 1
    chorus_db = np.nan_to_num([min(0, rows["chorus_db"].min()), max(6, rows["chorus_db"].max())])
    panels = []
    for name, series in rows.groupby("deployment"):
        ends = series["period"] + pd.tseries.frequencies.to_offset(STEPS[rates.by])
        first, end = series["period"].min(), ends.max()
        marks = series.assign(
            x=100 * (series["period"] - first) / (end - first),
            width=100 * (ends - series["period"]) / (end - first),
            **{
                f"y_{key}": (100 * series[key] / top).clip(upper=100)
                for key in ("rate", "low", "high")
            },
            y_chorus=np.interp(series["chorus_db"], chorus_db, [0, 100]),
            y_effort=100 * series["effort_s"] / series["effort_s"].max(),
        )
        marks = marks.round(dict.fromkeys(marks.select_dtypes(float), 2))
        panels.append(
            {
                "name": name,
                "years": "–".join(map(str, sorted({first.year, series["period"].max().year}))),
                "marks": marks.to_dict("records"),
                "x": _date_ticks(first, end),
                "hours": series["effort_s"].max() / 3600,
                "above_db": series["above_db"].max(),
            }
        )
    return {"kind": kind, "panels": panels, "y": round_ticks(0, top, 4), "chorus_db": chorus_db}


def _deployment(
    scan: StoredScan,
    calls: pd.DataFrame,
    rates: Rates,
    name: str,
    shown: Sequence[str],
    part: Callable[..., dict[str, Any]],
) -> dict[str, Any]:
    """Return the values and the images of one deployment's section."""
    segments = scan.timeline.segments[scan.timeline.segments["deployment"] == name]
    rows = rates.table[(rates.table["deployment"] == name) & rates.table["label"].isin(shown)]
    found = calls[(calls["deployment"] == name) & calls["label"].isin(shown)]
    audio = [scan.files[number].raw for number in segments["number"]], segments["unix"].tolist()
    return {
        "name": name,
        "site": scan.site(name),
        "dates": _dates(segments),
        "long_term": part(partial(_long_term, scan, name, found[:0]), audio, scan.site(name)),
        "by_hour": _by_hour(scan, name, found) if segments["unix"].notna().any() else {},
        "rates": {label: of_class.to_dict("records") for label, of_class in rows.groupby("label")},
        "quartiles": {
            label: of_class[MEASUREMENTS].quantile([0.5, 0.25, 0.75]).to_dict("list")
            for label, of_class in found.dropna(subset="level_db").groupby("label")
        },
    }


def _long_term(scan: StoredScan, name: str, calls: pd.DataFrame) -> dict[str, Any]:
    """Draw the long-term spectrogram, on a logarithmic axis of frequency."""
    levels, _ = scan.long_term(name, calls)
    # Above these bins, a recorder's filter would use up the range of the colours.
    low, high = pd.Series(levels.iloc[:, 10:100].to_numpy().ravel()).quantile([0.1, 0.995])
    shares = (levels.to_numpy().T[_LOG_BINS.round().astype(int)] - low) / max(high - low, 1)
    first, end = levels.index[0].left, levels.index[-1].right
    places = np.interp(np.log(_TICK_BINS), np.log(_LOG_BINS[[0, -1]]), [0, 100]).round(2)
    is_dated = isinstance(first, pd.Timestamp)
    return {
        "url": image_url(coloured(shares).repeat(-(-600 // len(levels)), axis=1)),
        "x": _date_ticks(first, end) if is_dated else round_ticks(first, end),
        "y": list(zip(places, map("{:g}".format, levels.columns[_TICK_BINS]), strict=True)),
        "range_db": (low, high),
        "is_dated": is_dated,
    }


def _by_hour(scan: StoredScan, name: str, calls: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Draw each class's rate by date and by the hour in local time, and shade the night."""
    grids, edges = by_date_and_hour(scan, calls, name)
    site, offset_h, images = scan.site(name), scan.utc_offset_h(name), {}
    first, end = pd.to_datetime(edges[[0, -1]], unit="D", utc=True)
    for label in sorted(calls["label"].unique())[:_MOST_CLASSES]:
        top = max(1, np.quantile(np.nan_to_num(grids[label]), 0.995))
        rgb = coloured(grids[label] / top, _YELLOW_TO_RED).repeat(4, axis=0)
        if site.latitude is not None and site.longitude is not None:
            hours_utc = (np.arange(96)[:, None] + 0.5) / 4 - offset_h
            days = (edges[:-1] + edges[1:]) // 2 + hours_utc / 24
            is_night = sun_elevation(days, site.latitude, site.longitude) < SUNSET_DEGREES
            rgb[is_night] += 0.25 * (_NIGHT - rgb[is_night])
        axes = {"x": _date_ticks(first, end), "y": [(h / 0.24, str(h)) for h in range(0, 25, 6)]}
        images[label] = {"url": image_url(rgb, "png"), "top": top, **axes}
    return images


def _samples(
    scan: StoredScan,
    calls: pd.DataFrame,
    shown: Sequence[str],
    part: Callable[..., dict[str, Any]],
) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """Yield each class with its detections of the highest, the median and the lowest score."""
    for label in shown:
        ranked = calls[calls["label"] == label].sort_values("score", kind="stable")
        kinds = {round(at * (len(ranked) - 1)): kind for kind, at in reversed(_SAMPLES.items())}
        samples = []
        for rank in sorted(kinds, reverse=True):
            call = ranked.iloc[rank].to_dict()
            draw = partial(pages.detection_media, scan, call, [_AROUND_S])
            media = part(draw, call["content"], label, call["start_s"], call["end_s"])
            samples.append({"kind": kinds[rank], "call": call, "media": media})
        yield label, samples
