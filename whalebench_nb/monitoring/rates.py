"""Call rates by day, week or month: raw, corrected for misses, and corrected for false alarms too.

Each deployment, month and class has its own precision and its own probability of detection. The
reference page "Call rates" has the method and its assumptions.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..audio.timescale import to_true
from ..errors import require_choice
from ..events.calls import CallRule
from ..windows import Array
from . import added_calls
from .added_calls import Trial, half_found_db, poorly_cut
from .review.precision import Estimate
from .review.store import Review, month_of, read_review
from .scan.folder import StoredScan
from .scan.timeline import to_utc

Month = tuple[str, str, int]  # a deployment, a class and `month_of`
COLUMNS = [
    "deployment", "period", "label", "effort_s", "calls", "calls_per_h", "noise_db",
    "standardised_per_h", "corrected_per_h", "corrected_low", "corrected_high",
    "precision", "verdicts", "p_detection", "chorus_db", "above_db", "calls_above", "note",
]  # fmt: skip
PERIODS = {"day": "D", "week": "W", "month": "M"}
STEPS = {"day": "D", "week": "W-MON", "month": "MS"}  # from the start of a period to the next
_MOST_DAYS = {"day": 45, "week": 200}  # for which each period is the default
_N_DRAWS, _LOWEST_P, _LITTLE_EFFORT = 1000, 0.05, 0.25
_ALIKE_DB = 12  # Uncalibrated deployments whose noise differs by more do not share a level.
_MEASURABLE_DB = 2  # At a lower SNR, the level of a call is too uncertain to count calls by it.
_UNDATED = pd.Timestamp("1678-01-01", tz="UTC")  # stands for an unknown time while grouping
LITTLE_EFFORT = "little effort"
NOTES = {
    "not measured": "The probability of detection has not been measured yet, which `whalebench "
    "rates` or `review` does. That needs the scanned audio and the model.",
    "no known call": "The class has no detection, or none that was accepted, so there is no call "
    "with which to measure the probability of detection.",
    "too noisy": f"Under {_LOWEST_P:.0%} of the calls above the stated level would be detected.",
    "no verdicts": "Too few of the month's detections have been judged. "
    "The next `export --sample` goes to such months.",
    "none confirmed": "Every judged detection that the rate rests on was false.",
    LITTLE_EFFORT: "Under a quarter as much was recorded as in the deployment's usual period.",
}


def notes_in(table: pd.DataFrame) -> dict[str, str]:
    """Return the notes that a table of rates has, each with its explanation."""
    return {key: why for key, why in NOTES.items() if table["note"].str.contains(key).any()}


@dataclass(frozen=True)
class Evidence:
    """What the rates rest on, but for the verdicts.

    `hours` is the hourly presence, with each hour's `period`, `month`, `above_db` and
    `calls_above`. `background` has `noise_db` and `chorus_db` by deployment, label and period.
    """

    by: str
    hours: pd.DataFrame
    background: pd.DataFrame
    p_detection: dict[Month, Estimate]
    trials: list[Trial]


@dataclass(frozen=True)
class Rates:
    """The table of rates, and what went into it.

    `best` is the table with the best `kind` of `rate` that each class has, from `low` to `high`.
    `calls` are the detections with their verdicts.
    """

    table: pd.DataFrame
    by: str
    best: pd.DataFrame
    trials: list[Trial]
    review: Review
    calls: pd.DataFrame


def call_rates(
    scan: StoredScan, rules: Mapping[str, CallRule], calls: pd.DataFrame, by: str | None
) -> Rates:
    """Compute the rates of the `calls` that `rules` gave, from what the scan has stored."""
    evidence, review = gather_evidence(scan, rules, calls, by), read_review(scan)
    best = estimate_rates(evidence, judged := review.judge(calls))
    table = best[COLUMNS].copy()
    table.attrs |= {"by": evidence.by, "model": scan.model_name}
    return Rates(table, evidence.by, best, evidence.trials, review, judged)


def gather_evidence(
    scan: StoredScan, rules: Mapping[str, CallRule], calls: pd.DataFrame, by: str | None
) -> Evidence:
    """Measure the background, choose the stated levels, and count the detections above them."""
    by = _default_period(scan.timeline.segments) if by is None else by
    require_choice("period", by, PERIODS)
    stored, bands = added_calls.read_trials(scan), added_calls.class_bands(scan, calls)
    narrow = _chorus_bands(scan, calls, bands)
    background, outcomes, trials = {}, {}, []
    for deployment in scan.deployments:
        minutes = added_calls.noise_by_minute(scan, deployment, bands | narrow)
        periods, gain = _period_of(to_utc(minutes["unix"]), by), scan.gain_db(deployment)
        for name in rules:
            noise_db = minutes[f"noise_{name}"] + gain
            levels = {"noise_db": noise_db, "chorus_db": _chorus_db(minutes, name)}
            background[deployment, name] = pd.DataFrame(levels).groupby(periods).median()
            if stored:
                found = calls[(calls["deployment"] == deployment) & (calls["label"] == name)]
                found = found.assign(level_db=found["level_db"] - gain)
                found = found.drop_duplicates(["content", "start_s"])  # of a file under two dates
            for month, part in minutes[noise_db.notna()].groupby("month") if stored else ():
                if trial := stored.get(added_calls.trial_key(scan, name, part)):
                    added = added_calls.outcome_of(scan, trial, rules[name], found)
                    outcomes[deployment, name, month] = added, noise_db[part.index]
                    trials.append(trial)
    for name in {month[1] for month in outcomes}:
        of_class = {month: pair for month, pair in outcomes.items() if month[1] == name}
        poor = poorly_cut(pd.concat([added for added, _ in of_class.values()], ignore_index=True))
        for month, (added, noise_db) in of_class.items():
            if not (is_poor := added["known"].isin(poor)).all():
                outcomes[month] = added[~is_poor], noise_db
    above_db = _stated_levels(scan, outcomes)
    p_detection = {
        month: added_calls.probability_of_detection(added, noise_db, above_db[month[:2]])
        for month, (added, noise_db) in outcomes.items()
    }
    hours = scan.presence(calls)
    hours = hours.assign(
        period=_period_of(hours["hour_utc"], by),
        month=month_of(hours["hour_utc"]),
        above_db=_of_each(hours, above_db),
        calls_above=scan.presence(calls[calls["level_db"] >= _of_each(calls, above_db)])["calls"],
    )
    levels = pd.concat(background, names=["deployment", "label", "period"])
    return Evidence(by, hours, levels, p_detection, trials)


def _of_each(rows: pd.DataFrame, values: Mapping[tuple[str, str], float]) -> Array:
    """Return the value of each row's deployment and class, or NaN."""
    keys = pd.MultiIndex.from_frame(rows[["deployment", "label"]])
    return np.asarray(pd.Series(values).reindex(keys) if values else np.full(len(rows), np.nan))


def _default_period(segments: pd.DataFrame) -> str:
    """Choose the period that gives the longest deployment a readable number of rows."""
    starts = segments.groupby("deployment")["unix"]
    days = (starts.max() - starts.min()).fillna(0).max() / 86_400
    return next((by for by, most in _MOST_DAYS.items() if days <= most), "month")


def _period_of(times: pd.Series, by: str) -> pd.Series:
    """Return the start of the period in which each time lies. A week starts on Monday."""
    starts = times.dt.tz_localize(None).dt.to_period(PERIODS[by]).dt.start_time
    return starts.dt.tz_localize("UTC").fillna(_UNDATED).rename("period")


def _chorus_bands(
    scan: StoredScan, calls: pd.DataFrame, bands: Mapping[str, tuple[float, float]]
) -> dict[str, tuple[float, float]]:
    """Return 2 Hz at each class's peak frequency, and 2 Hz on either side of the class's band."""
    surest = calls[calls["score"] >= calls.groupby("label")["score"].transform("median")]
    peaks_hz = surest.groupby("label")["peak_hz"].median().dropna()
    narrow: dict[str, tuple[float, float]] = {}
    step_hz = to_true(scan.analysis_rate).hertz(1)
    for name, (low_hz, high_hz) in bands.items():
        peak_hz = np.clip(peaks_hz.get(name, (low_hz + high_hz) / 2), low_hz, high_hz)
        middles_hz = {"below": low_hz - 2 * step_hz, "at": peak_hz, "above": high_hz + 3 * step_hz}
        narrow |= {f"{at} {name}": (hz - step_hz, hz + step_hz) for at, hz in middles_hz.items()}
    return narrow


def _chorus_db(minutes: pd.DataFrame, name: str) -> pd.Series:
    """Return how far the background at a class's peak frequency stands above its neighbours."""
    below, at, above = (minutes[f"noise_{side} {name}"] for side in ("below", "at", "above"))
    return (at - (below + above) / 2).where(minutes[f"noise_{name}"].notna())


def _stated_levels(
    scan: StoredScan, outcomes: Mapping[Month, tuple[pd.DataFrame, pd.Series]]
) -> dict[tuple[str, str], float]:
    """Return the level above which calls count: where half are found in the median month.

    The calibrated deployments share one level for a class. So do the others, if they are alike.
    """
    limits = pd.DataFrame(
        [
            (*month[:2], scan.site(month[0]).level_unit, noise_db.median(), half_found_db(added))
            for month, (added, noise_db) in outcomes.items()
        ],
        columns=["deployment", "label", "unit", "noise_db", "snr_db"],
    )
    limits["snr_db"] = limits["snr_db"].clip(lower=_MEASURABLE_DB)
    levels: dict[tuple[str, str], float] = {}
    for (name, _), rows in limits.groupby(["label", "unit"]):
        own_db = (rows["noise_db"] + rows["snr_db"]).groupby(rows["deployment"]).median()
        is_shared = scan.gain_db(own_db.index[0]) or np.ptp(own_db) <= _ALIKE_DB
        shared_db = (rows["noise_db"] + rows["snr_db"]).median()
        levels |= {
            (d, name): float(round(shared_db if is_shared else own_db[d])) for d in own_db.index
        }
    return levels


def estimate_rates(evidence: Evidence, calls: pd.DataFrame) -> pd.DataFrame:
    """Return the table of `Rates.best`. `calls` are the detections from `Review.judge`."""
    of_series, tables = calls.groupby(["deployment", "label"]).indices, []
    is_judged = calls["correct"].notna().groupby(calls["label"]).any()
    has_calls = calls["verdict"].eq("y").groupby(calls["label"]).any() | ~is_judged
    measured = {name for _, name, _ in evidence.p_detection}
    for (deployment, name), hours in evidence.hours.groupby(["deployment", "label"]):
        found = calls.iloc[of_series.get((deployment, name), [])]
        # A month whose counted detections have no verdict takes those on its fainter ones.
        is_counted = found["level_db"] >= (above_db := hours["above_db"].iloc[0])
        is_evidence = is_counted & found["correct"].notna()
        found = found[is_counted | ~is_evidence.groupby(found["month"]).transform("any")]
        p_detection = {
            m: evidence.p_detection.get((deployment, name, m)) for m in hours["month"].unique()
        }
        kind = "raw"
        if name in measured:
            kind = "corrected" if is_judged.get(name) else "standardised"
        table = _series(hours, found, p_detection, kind, evidence.by)
        if not has_calls.get(name, False) and name not in measured:
            table["note"] = table["note"].str.replace("not measured", "no known call")
        tables.append(table.assign(deployment=deployment, label=name, above_db=above_db, kind=kind))
    table = pd.concat(tables or [pd.DataFrame({"period": to_utc(pd.Series(dtype=float))})])
    table = table.reindex(columns=[*COLUMNS, "kind", "rate", "low", "high"])
    table[["noise_db", "chorus_db"]] = evidence.background.reindex(
        pd.MultiIndex.from_frame(table[["deployment", "label", "period"]])
    ).to_numpy(float)
    table["period"] = table["period"].where(table["period"] != _UNDATED)
    decimals = {name: 1 if name.endswith("_db") else 4 for name in table.select_dtypes(float)}
    return table.sort_values(COLUMNS[:3], ignore_index=True).round(decimals)


def _series(
    hours: pd.DataFrame,
    calls: pd.DataFrame,
    p_detection: Mapping[int, Estimate | None],
    kind: str,
    by: str,
) -> pd.DataFrame:
    """Return the rates of one class in one deployment. A week may have parts in two months."""
    rng = np.random.default_rng(0)
    of_month = calls.groupby("month").indices
    months, shares, found = {}, {}, {}
    for month, p in p_detection.items():
        precision, verdicts, draws = _precision(calls.iloc[of_month.get(month, [])], rng)
        usable = p if p and p.value >= _LOWEST_P else None
        note = "" if usable else "too noisy" if p else "not measured"
        if usable and (kind != "corrected" or (month in of_month and not precision > 0)):
            note = "none confirmed" if precision == 0 else "no verdicts"
        months[month] = {
            "precision": precision,
            "verdicts": verdicts,
            "p_detection": p.value if p else np.nan,
            "note": note,
        }
        shares[month] = draws if kind == "corrected" else np.ones(_N_DRAWS)
        found[month] = usable.draw(rng, _N_DRAWS) if usable else np.ones(_N_DRAWS)
    sums = hours.groupby(["period", "month"])[["effort_s", "calls", "calls_above"]].sum()
    parts = sums.reset_index().join(pd.DataFrame.from_dict(months, "index"), on="month")
    parts["standardised"] = parts["calls_above"] / parts["p_detection"].where(
        lambda p: p >= _LOWEST_P
    )
    precision = parts["precision"].mask(parts["calls_above"] == 0, 0)
    parts["corrected"] = parts["standardised"] * (precision if kind == "corrected" else np.nan)

    periods = parts.groupby("period")
    table = periods[["effort_s", "calls", "calls_above", "verdicts"]].sum().round(3)
    table[["precision", "p_detection"]] = periods[["precision", "p_detection"]].mean()
    recorded_h = table["effort_s"].where(table["effort_s"] > 0) / 3600
    for name in ("calls", "standardised", "corrected"):
        is_whole = periods[name].count() == periods.size()
        table[f"{name}_per_h"] = periods[name].sum().where(is_whole) / recorded_h
    table["rate"] = table["calls_per_h" if kind == "raw" else f"{kind}_per_h"]

    counted = "calls" if kind == "raw" else "calls_above"
    scales = parts["period"].map(dispersion_of(hours, counted, by)).to_numpy(float)[:, None]
    true = parts[[counted]].to_numpy() * [shares[month] for month in parts["month"]]
    draws = rng.gamma(true / scales + 0.5, scales) / [found[month] for month in parts["month"]]
    draws = np.add.reduceat(draws, np.flatnonzero(~parts["period"].duplicated()))
    low, high = np.quantile(draws, [0.025, 0.975], axis=1) / recorded_h.to_numpy()
    table["low"], table["high"] = np.minimum(low, table["rate"]), np.maximum(high, table["rate"])
    if kind == "corrected":
        table["corrected_low"], table["corrected_high"] = table["low"], table["high"]
    is_little = table["effort_s"] < _LITTLE_EFFORT * table["effort_s"].median()
    notes = zip(periods["note"].max(), np.where(is_little, LITTLE_EFFORT, ""), strict=True)
    table["note"] = ["; ".join(filter(None, both)) for both in notes]
    if hours["above_db"].isna().all():
        table["calls_above"] = np.nan
    return table.reset_index()


def _precision(calls: pd.DataFrame, rng: np.random.Generator) -> tuple[float, int, Array]:
    """Return the precision of a month's detections, its verdicts, and plausible true values.

    Only the detections that were not judged are uncertain. Those in a band of scores that has no
    verdict may all be true or all be false, and if they are most, there is no estimate.
    """
    true, covered, draws = 0.0, 0, np.zeros(_N_DRAWS)
    correct, weights, bands = (calls[name].to_numpy() for name in ("correct", "weight", "band"))
    for band in np.unique(bands):
        size, judged = (bands == band).sum(), (bands == band) & ~np.isnan(correct)
        if judged.any():
            found = Estimate.of_weighted(correct[judged], weights[judged])
            true, covered = true + found.value * size, covered + size
            draws += correct[judged].sum() + (size - found.n) * found.draw(rng, _N_DRAWS)
        else:
            draws += size * rng.beta(0.5, 0.5, _N_DRAWS)
    value = true / covered if covered and covered >= len(calls) / 2 else np.nan
    return value, int((~np.isnan(correct)).sum()), draws / len(calls) if len(calls) else draws + 1


def dispersion_of(hours: pd.DataFrame, column: str, by: str) -> pd.Series:
    """Return the variance of each period's count, as a multiple of that of independent calls.

    This is Pearson's statistic over the hours of a day, or over the days of a week or month. A
    period gets its own value or that of all periods together, whichever is larger.
    """
    unit = hours["hour_utc"].dt.floor("h" if by == "day" else "D").fillna(_UNDATED)
    units = hours.groupby(["period", unit])[[column, "effort_s"]].sum()
    periods = units.index.get_level_values("period")
    # If no period has two units, only the differences between the periods are left to judge by.
    groups = periods if periods.has_duplicates else np.zeros(len(units))
    totals = units.groupby(groups).transform("sum")
    expected = totals[column] * units["effort_s"] / totals["effort_s"]
    squares = ((units[column] - expected) ** 2 / expected).groupby(groups)
    freedom = (squares.count() - 1).clip(lower=0)
    pooled = max(1, squares.sum().sum() / max(1, freedom.sum()))
    by_period = (squares.sum() / freedom.where(freedom > 0)).reindex(periods.unique())
    return by_period.fillna(pooled).clip(lower=pooled)
