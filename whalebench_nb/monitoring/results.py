"""`detect`, the `Scan` that users open, and the tables and the report in its folder.

What is slow to import is imported where it is used, so that a scan that is up to date ends quickly.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import soundfile

from .._utils.cache import file_hash
from .._utils.console import say
from .._utils.files import write_csv
from .._version import __version__
from ..audio.reading import ReadingOptions
from ..errors import InputError, warn
from ..windows import Array
from .export import Export, as_iso, drafting, last_export, publish, unedited_files
from .scan.folder import COLUMNS, DAILY, DETECTIONS, HOURLY, REPORT, TRIALS, StoredScan, open_scan
from .scan.levels import MEASUREMENTS
from .scan.raw_scores import raw_path
from .scan.recordings import Site, key_of
from .scan.rules import CURRENT, EXPORTED, Rules, Threshold, write_rules
from .scanning.model import ModelChoice, rate_of_choice
from .scanning.update import update_scan

if TYPE_CHECKING:
    from ..datasets.plan import Data

RATES = "rates.csv"
Audio = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | Array


class Scan(StoredScan):
    """The folder that `detect` wrote. Only the first `rates` needs the model and the audio.

    Attributes
    ----------
    path : Path
        The folder.
    model : dict
        The model's `name`, its `classes`, and whether it is the `starter`.
    channel : int
        The channel that was scanned.

    Examples
    --------
    >>> scan = load_scan("found")  # doctest: +SKIP
    >>> scan.calls(0.8), scan.rates(by="month")  # doctest: +SKIP
    """

    def rates(
        self, by: str | None = None, *, threshold: Threshold = None, model: ModelChoice = None
    ) -> pd.DataFrame:
        """Compute the call rates of each deployment and class, with the noise beside them.

        The first call measures the probability of detection in the audio, and stores it.

        Parameters
        ----------
        by : {"day", "week", "month"}, optional
            The period, in UTC. By default a day for up to 45 days of recordings, a week for up to
            200, and otherwise a month.
        threshold : float, dict of class to float, path or "model", optional
            As in `calls`. By default, the rates are those of the calls in `detections.csv`.
        model : Model, optional
            The model of the scan, if that has your own code. A built-in one is found by itself.

        Returns
        -------
        DataFrame
            `deployment`, the start of the `period`, `label`, `effort_s`, `calls`, `calls_per_h`
            and `noise_db`. `standardised_per_h` is the rate of the calls above the level
            `above_db`, corrected for misses. `corrected_per_h` is corrected for false alarms too,
            and has a 95% interval from `corrected_low` to `corrected_high`. They rest on the
            month's `precision`, `verdicts` and `p_detection`. `chorus_db` is the chorus, and
            `note` says why a rate is NaN.
        """
        from .added_calls import measure
        from .rates import call_rates

        if self.unmeasured:
            warn(f"{self.path}: {self.unmeasured}")
        calls = self.calls_by(rules := self.rules(threshold))
        measure(self, calls, model)
        return call_rates(self, rules, calls, by).table

    def sweep(
        self, truth: "Data", *, iou: float = 0.3, areas: bool = False, beta: float = 1
    ) -> pd.DataFrame:
        """Compute precision, recall and F-beta at each of 100 thresholds.

        Parameters
        ----------
        truth : path or Dataset
            The scanned audio with its annotations. Files that it lacks are left out.
        iou : float
            The least overlap of a detection and its call.
        areas : bool
            Whether that is of time × frequency, and not of time alone.
        beta : float
            How many times as much recall weighs as precision.

        Returns
        -------
        DataFrame
            `label`, `threshold`, `tp`, `fp`, `fn`, `precision`, `recall` and `f_beta`. The label
            "(micro)" pools the counts of all classes, and "(macro)" averages over them.
        """
        from .evaluation import sweep

        return sweep(self, truth, self.rules(), iou=iou, areas=areas, beta=beta)

    def confusion(
        self, truth: "Data", threshold: Threshold = None, *, iou: float = 0.3, areas: bool = False
    ) -> pd.DataFrame:
        """Count how the detections match the annotated calls, class by class.

        Parameters
        ----------
        truth, iou, areas
            As in `sweep`.
        threshold : float, dict of class to float, path or "model", optional
            As in `calls`.

        Returns
        -------
        DataFrame
            The rows are the predicted classes, and the columns are the true ones. "(background)"
            counts the calls that have no match.
        """
        from .evaluation import confusion

        return confusion(self, truth, self.rules(threshold), iou=iou, areas=areas)


def load_scan(path: str | os.PathLike[str]) -> Scan:
    """Open the folder that `detect` wrote.

    Parameters
    ----------
    path : path
        The folder that was given to `detect` as `out`.

    Returns
    -------
    Scan
        Its calls at any threshold, their presence and their rates.
    """
    return Scan(**vars(open_scan(path)))


def detect(
    audio: Audio,
    *,
    model: ModelChoice = None,
    out: str | os.PathLike[str] | None = None,
    channel: int | str = 1,
    time_format: str | None = None,
    timezone: str | None = None,
    sensitivity: float | None = None,
    position: Sequence[float] | None = None,
) -> pd.DataFrame:
    """Find the calls in recordings.

    Parameters
    ----------
    audio : path, several paths, or an array
        Files and folders; or samples at the model's rate, which is 250 Hz unless it was trained
        at another. A file that cannot be read gives a warning, and does not stop the rest.
    model : path or Model, optional
        A MODEL folder or a fitted model. By default the model that `out` was begun with, of which
        it keeps a copy. A new scan uses the starter, which learnt from simulated audio alone.
    out : path, optional
        A folder for the raw scores, the tables and the report, which `load_scan` opens. Only new
        or changed files are scanned into it.
    channel, time_format, timezone
        As in `open_data`.
    sensitivity : float, optional
        The sensitivity of the hydrophone with its recorder, in dB re full scale per µPa, such as
        -170. With it, levels are in dB re 1 µPa. Without it, they are in dB re full scale.
    position : (float, float), optional
        The latitude and the longitude in degrees north and east, for local time and night in the
        report. `out` remembers both arguments for each deployment in `audio`.

    Returns
    -------
    DataFrame
        A row for each call: `deployment`, `file`, `channel`, `start_s`, `end_s`, `low_hz`,
        `high_hz`, `label`, `score`, `start_utc`, `end_utc`, `snr_db`, `level_db`, `peak_hz` and
        `interval_s`. Its `attrs["model"]` names the model that found them.

    Examples
    --------
    >>> calls = detect("recordings", out="found", sensitivity=-170)  # doctest: +SKIP
    >>> calls.groupby("label")["level_db"].median()  # doctest: +SKIP
    """
    reading = ReadingOptions(channel, time_format=time_format, timezone=timezone)
    site = Site.of(sensitivity, position)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "found") if out is None else Path(out)
        paths = _paths(audio, model, Path(scratch), out)
        scan, _ = update_scan(paths, model, folder, reading, site)
        for message in scan.failures:
            warn(message)
        if scan.notice:
            say(scan.notice)
        measure_new_months(scan, model)
        calls = None if out is None else update_results(scan).calls
        return scan.calls() if calls is None else calls[COLUMNS]


def _paths(audio: Audio, model: ModelChoice, scratch: Path, out: object) -> list[Path]:
    if isinstance(audio, np.ndarray):
        from ..images import check_samples

        if out is not None:
            raise InputError("`out` keeps the scores of files. Write the samples to one first.")
        (path := scratch / "samples" / "samples.wav").parent.mkdir()
        soundfile.write(
            path, check_samples(audio).astype(np.float32), rate_of_choice(model), "FLOAT"
        )
        return [path]
    return [Path(audio)] if isinstance(audio, str | os.PathLike) else list(map(Path, audio))


def measure_new_months(scan: StoredScan, model: ModelChoice, module: str | None = None) -> None:
    """Keep the probability of detection up to date, once a scan has it and its files change."""
    added = scan.path / TRIALS
    scores = (raw_path(scan.path, entry.raw) for entry in scan.files if entry.raw)
    if added.exists() and max(path.stat().st_mtime for path in scores) > added.stat().st_mtime:
        from .added_calls import measure

        measure(scan, scan.calls_by(scan.rules()), model, module)


def update_results(
    scan: StoredScan,
    rules: Rules | None = None,
    *,
    by: str | None = None,
    with_rates: bool = False,
    out: Path | None = None,
) -> Export:
    """Make `rules` the scan's current ones, and bring its tables and its report up to date.

    `with_rates` adds `rates.csv`, which is then kept up to date by the same period. With `out`, the
    files go into that folder, and the scan stays as it is.
    """
    folder = out or scan.path
    with drafting(folder) as draft:
        scan = open_scan(scan)
        rules, record = rules or scan.rules(), last_export(folder)
        if folder.resolve() == scan.path.resolve():
            write_rules(folder / CURRENT, scan.model, rules)
        stored = [path for path in sorted(scan.path.glob("*.json")) if path.name != EXPORTED]
        made_from = key_of(__version__, rules, [file_hash(path) for path in stored])
        is_current = record.get("made_from") == made_from and not with_rates
        if is_current and unedited_files(folder, record) == record["files"]:
            summary = pd.DataFrame(**record["summary"], dtype=object).infer_objects()
            return Export(folder, list(record["files"]), summary.rename_axis("deployment"), [])

        from .rates import call_rates
        from .report import write_report

        calls, by = scan.calls_by(rules), by if with_rates else record.get("rates_by")
        rates, summary = call_rates(scan, rules, calls, by), scan.summary(calls)
        # Until a scan of the first release is measured, its table keeps the columns that it had.
        is_measured = any(entry.measured for entry in scan.files)
        tables = {
            DETECTIONS: calls[COLUMNS if is_measured else COLUMNS[: -len(MEASUREMENTS)]],
            HOURLY: scan.presence(calls),
            DAILY: scan.presence(calls, by="day"),
        }
        about = {
            "format": "csv",
            "calls": len(calls),
            "made_from": made_from,
            "summary": summary.to_dict("split"),
        }
        if with_rates or by:
            tables[RATES], about["rates_by"] = with_dates_as_text(rates.table), rates.by
        for name, table in tables.items():
            times = {column: as_iso(table[column]) for column in table if column.endswith("_utc")}
            write_csv(draft / name, table.assign(**times))
        if (folder / REPORT).is_file():  # whose sounds stay while the audio is away
            shutil.copyfile(folder / REPORT, draft / REPORT)
        write_report(scan, rules, calls, rates, list(tables), draft / REPORT)
        return Export(folder, publish(draft, scan, rules, about), summary, [], calls, rates)


def with_dates_as_text(rates: pd.DataFrame) -> pd.DataFrame:
    """Give each period as the date on which it starts. An unknown one is blank."""
    return rates.assign(period=rates["period"].dt.strftime("%Y-%m-%d").fillna(""))
