"""The folder that `detect` writes, and the calls that its raw scores give at any threshold."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._utils.files import atomic, read_json, validated, write_json
from ..._utils.provenance import library_versions
from ...audio.library import is_audible
from ...audio.problems import some_of
from ...audio.reading import read_spans
from ...audio.recording import is_simulated
from ...audio.timescale import check_rate, whole_band
from ...errors import InputError, require_choice, warn
from ...events.calls import Boxes, CallRule
from ...models.base import Scores
from ...windows import SAMPLE_RATE
from .levels import MEASUREMENTS, long_term_tables, measure_calls
from .raw_scores import FOLDER, raw_path, read_scores
from .recordings import ScannedFile, Site, Span, clock_of, is_date, locate, name_deployments
from .rules import Rules, Threshold, choose_rules
from .timeline import Timeline, count_presence

# Version 2 added the model's `rate`. Since version 3, folders that are dates are no deployments.
FORMAT_VERSION = 3
RECORD, TRIALS = "run.json", "added.json"
RECORD_COPY = f"{FOLDER}/{RECORD}"
DETECTIONS, HOURLY, DAILY, REPORT = RESULTS = (
    "detections.csv", "presence.csv", "presence-daily.csv", "report.html",
)  # fmt: skip
COLUMNS = [
    "deployment", "file", "channel", "start_s", "end_s", "low_hz", "high_hz", "label", "score",
    "start_utc", "end_utc", *MEASUREMENTS,
]  # fmt: skip
_ANEW = "Run `whalebench detect` again, which restores it from its copy."
_UNUSED = {
    "dead": "are dead, as the samples do not change, and count as no effort",
    "repeated": "are also in another file, and count only there",
}
_UNMEASURED = (
    "{count:,} recordings were scanned by an earlier release, so their calls and their "
    "noise have no measurements. To fill them in, run `detect` again with the same audio, model "
    "and folder."
)
STARTER_NAME = "the starter fcn"
_STARTER = (
    "These detections are the starter model's. It learnt from simulated audio alone: check a "
    "sample before you count on them."
)


@dataclass(frozen=True)
class _ModelRecord:
    """What `run.json` must say of the model."""

    name: str
    fingerprint: str | None
    starter: bool
    simulated: bool
    classes: list[str]
    bands: dict[str, Span]
    rules: dict[str, CallRule]


@dataclass(frozen=True, eq=False)
class StoredScan:
    """A scan's record and raw scores. It knows nothing of reviews, rates or exports."""

    path: Path
    model: dict[str, Any] = field(repr=False)
    channel: int = field(repr=False)
    files: list[ScannedFile] = field(repr=False)
    unread: list[str] = field(repr=False)
    sites: dict[str, Site] = field(default_factory=dict, repr=False)

    def calls(
        self,
        threshold: Threshold = None,
        *,
        gap_s: float | None = None,
        shortest_s: float | None = None,
    ) -> pd.DataFrame:
        """Keep the frames that reach a threshold, and then merge them into calls.

        Parameters
        ----------
        threshold : float, dict of class to float, path or "model", optional
            A path names the `thresholds.json` of a sweep. By default the scan's current
            thresholds, which `export` and `sweep` set. At first these are the model's own.
        gap_s : float, optional
            Frames of one class at most this far apart are one call. A long gap gives songs.
        shortest_s : float, optional
            What is shorter after merging is dropped. Both default to the scan's current rule.

        Returns
        -------
        DataFrame
            A row for each call, with the columns that `detect` returns.
        """
        if self.unmeasured:
            warn(f"{self.path}: {self.unmeasured}")
        return self.calls_by(self.rules(threshold, gap_s, shortest_s))[COLUMNS]

    def presence(
        self, calls: pd.DataFrame | None = None, *, by: str = "hour", deployment: str | None = None
    ) -> pd.DataFrame:
        """Count calls by hour or day of UTC, beside the seconds that were recorded.

        Dead audio is no effort, and audio that two files hold counts once.

        Parameters
        ----------
        calls : DataFrame, optional
            The calls to count. By default `calls()`.
        by : {"hour", "day"}
            The unit of time.
        deployment : str, optional
            Count only in this deployment.

        Returns
        -------
        DataFrame
            `deployment`, `hour_utc` or `day_utc`, `label`, `calls` and `effort_s`. An hour that was
            not recorded has no row, nor has a class that the sampling rate cannot hold. Files
            whose start is unknown are counted in a row with no time.
        """
        require_choice("unit of time", by, ("hour", "day"))
        calls, effort = self.calls() if calls is None else calls, self.timeline.effort
        if deployment is not None:
            require_choice("deployment", deployment, self.deployments)
            effort = effort[effort["deployment"] == deployment]
        return count_presence(calls, effort, self.audible, by=by)

    def summary(self, calls: pd.DataFrame) -> pd.DataFrame:
        """Return each deployment's files, hours and calls. A class that it cannot hold is NaN."""
        segments, effort = self.timeline.segments.groupby("deployment"), self.timeline.effort
        seconds = (effort["length_s"] * effort["weight"]).groupby(effort["deployment"]).sum().abs()
        sizes = pd.DataFrame({"files": segments["number"].nunique(), "hours": seconds / 3600})
        counts = calls.groupby(["deployment", "label"]).size().to_dict()
        rows = [
            {name: counts.get((place, name), 0) for rate in rates for name in self.audible(rate)}
            for place, rates in segments["rate"].unique().items()
        ]
        by_class = pd.DataFrame(rows, sizes.index, self.model["classes"], dtype=object)
        return pd.concat([sizes, by_class], axis=1)

    def long_term(
        self, deployment: str, calls: pd.DataFrame | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Compute a deployment's long-term spectrogram, in at most 600 equal intervals of time.

        Parameters
        ----------
        deployment : str
            One of `deployments`.
        calls : DataFrame, optional
            The calls to count. By default `calls()`.

        Returns
        -------
        levels : DataFrame
            The mean level in each interval, with a column for each frequency in Hz. The intervals
            are in UTC or, if the start of any file is unknown, in hours of audio laid end to end.
            An interval that holds many short files has the mean of 25 of them.
        counts : DataFrame
            The number of calls in the same intervals, with a column for each detected class.
        """
        require_choice("deployment", deployment, self.deployments)
        calls = self.calls() if calls is None else calls
        levels, counts = long_term_tables(self.timeline, calls, deployment)
        return levels + self.gain_db(deployment), counts

    def scores(self, file: str, deployment: str | None = None) -> Scores:
        """Return the raw scores of one file, as the model gave them.

        Parameters
        ----------
        file : str
            The file's name, as in the column `file` of `calls()`.
        deployment : str, optional
            Needed if several deployments have a file of this name.

        Returns
        -------
        Scores
            A score for each frame and class.
        """
        named = [entry for entry in self.files if entry.raw and entry.file == file]
        found = [entry for entry in named if deployment in (None, entry.deployment)]
        if len(found) != 1 or len(found[0].stretches) > 1:
            why = "no such file was scanned" if not found else "it has gaps, and so no one grid"
            why = "several deployments have one, so name one" if len(found) > 1 else why
            raise InputError(f"{self.path}: no scores for {file!r}: {why}.")
        parts = [part for _, part in read_scores(raw_path(self.path, found[0].raw))]
        values = np.concatenate([part.values for part in parts])
        bands = [part.bands.astype(np.float32) for part in parts if part.bands is not None]
        return replace(parts[0], values=values, bands=np.concatenate(bands) if bands else None)

    def read(self, number: int, start_s: float, end_s: float) -> NDArray[np.float32]:
        """Read a part of a recording at the analysis rate, if it is still the scanned one."""
        if not (entry := self.files[number]).is_present():
            raise InputError(f"{entry.path}: the recording that was scanned is no longer there.")
        span = (Path(entry.path), start_s, min(end_s, entry.duration_s))
        return read_spans([span], entry.channel or self.channel, self.analysis_rate)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Each recording's number in `files` by its `content`. Of copies, the one that counts."""
        copies_first = sorted(enumerate(self.files), key=lambda pair: not pair[1].repeated)
        return {entry.content: number for number, entry in copies_first if entry.raw}

    @property
    def channel_name(self) -> int | str:
        """The scanned channel: its number, or its code if a seismometer's was chosen by that."""
        codes = (entry.sensor.rpartition(".")[2] for entry in self.files if entry.channel)
        return next(codes, self.channel)

    @property
    def model_folder(self) -> Path:
        """The scan's own copy of its model. A scan of an earlier release may have none yet."""
        return self.path / FOLDER / "model"

    @cached_property
    def analysis_rate(self) -> int:
        """The model's sampling rate, at which the audio was analysed, in Hz."""
        return check_rate(self.model.get("rate", SAMPLE_RATE))

    @cached_property
    def deployments(self) -> list[str]:
        """The names of the deployments that have scanned audio."""
        return sorted(self.timeline.segments["deployment"].unique())

    def site(self, deployment: str) -> Site:
        """Return the calibration and the position that were given for a deployment."""
        return self.sites.get(deployment, Site())

    def gain_db(self, deployment: str) -> float:
        """Return what a deployment's calibration adds to a level in dB re full scale."""
        return self.site(deployment).full_scale_db or 0.0

    def utc_offset_h(self, deployment: str) -> int:
        """Return the whole hours by which a deployment's local time is ahead of UTC.

        That is by the time zone of its file names or, if they are in UTC, by its longitude.
        """
        segments = self.timeline.segments
        first = segments[segments["deployment"] == deployment].iloc[0]
        zone = clock_of(self.files[first["number"]]).zone
        if offset := datetime.fromtimestamp(np.nan_to_num(first["unix"]), zone).utcoffset():
            return round(offset.total_seconds() / 3600)
        return round((self.site(deployment).longitude or 0) / 15)

    @cached_property
    def unmeasured(self) -> str:
        """How to fill in the measurements, if any recording lacks them. Otherwise empty."""
        count = sum(bool(entry.raw) and not entry.measured for entry in self.files)
        return _UNMEASURED.format(count=count) if count else ""

    @property
    def failures(self) -> list[str]:
        """A message for each file that could not be read, or not to its end."""
        return [*self.unread, *(message for entry in self.files for message in entry.problems)]

    @property
    def remarks(self) -> list[str]:
        """What the user should know about audio that was read: dead, repeated or clipped."""
        odd = [entry for entry in self.files if entry.dead or entry.repeated or entry.clipped]
        remarks = []
        for kind, what in _UNUSED.items():
            if files := [entry for entry in odd if getattr(entry, kind)]:
                seconds = sum(end - start for entry in files for start, end in getattr(entry, kind))
                names = some_of(entry.file for entry in files)
                remarks.append(f"{seconds:,.0f} s of audio {what}: {names}.")
        if clipped := [f"{entry.file} ({entry.clipped:.1%})" for entry in odd if entry.clipped]:
            remarks.append(f"Clipped samples can hide calls: {some_of(clipped)}.")
        return remarks

    @property
    def model_name(self) -> str:
        """The model's name, which says so if it is the starter."""
        simulated = " trained on SIMULATED audio" * self.model["simulated"]
        return STARTER_NAME if self.model["starter"] else f"{self.model['name']}{simulated}"

    @property
    def notice(self) -> str:
        """The warning that goes with results of the starter model. Otherwise empty."""
        return _STARTER if self.model["starter"] else ""

    @cached_property
    def simulated(self) -> bool:
        """Whether any of the audio is simulated."""
        return is_simulated(part for entry in self.files for part in Path(entry.path).parts[-3:-1])

    @property
    def source(self) -> str:
        """The line under a figure of this scan, which names the model and simulated data."""
        return f"Model: {self.model_name}{'; data: SIMULATED audio' * self.simulated}"

    @cached_property
    def timeline(self) -> Timeline:
        """The recordings, laid along one time axis."""
        return Timeline(self.path, self.files, self.analysis_rate)

    def audible(self, rate: int) -> list[str]:
        """Return the classes that a recording at `rate` can hold."""
        bands = self.model["bands"]
        return [
            name
            for name in self.model["classes"]
            if is_audible(name, rate, bands.get(name), analysis_rate=self.analysis_rate)
        ]

    def rules(
        self,
        threshold: Threshold = None,
        gap_s: float | None = None,
        shortest_s: float | None = None,
    ) -> dict[str, CallRule]:
        """Return each class's current rule, changed by any of the arguments of `calls`."""
        return choose_rules(self.path, self.model, threshold, gap_s, shortest_s)

    def frames(
        self, thresholds: Mapping[str, float | None], files: Iterable[int] | None = None
    ) -> Iterator[tuple[str, Boxes]]:
        """Yield the frames that reach their class's threshold, a part at a time."""
        classes = self.model["classes"]
        audible = {rate: self.audible(rate) for rate in {entry.rate for entry in self.files}}
        for part in self.timeline.score_chunks(files):
            for name in set(audible[part.rate]).intersection(thresholds):
                band = self.model["bands"].get(name) or whole_band(self.analysis_rate)
                frames = part.frames(classes.index(name), thresholds[name], band)
                yield name, self.timeline.without_unused(frames)

    def boxes(self, rules: Rules, files: Iterable[int] | None = None) -> pd.DataFrame:
        """Return the calls on the timeline."""
        found = defaultdict(list)
        for name, frames in self.frames({name: rules[name].threshold for name in rules}, files):
            if len(frames):
                found[name].append(frames.merged(0))
        return pd.concat(
            self.timeline.calls(Boxes.joined(found[name]), rule).assign(label=name)
            for name, rule in rules.items()
        )

    def calls_by(self, rules: Rules) -> pd.DataFrame:
        """Return the measured calls, also with `at_s`, and their file's `number` and `content`."""
        boxes = measure_calls(self.timeline, self.boxes(rules).reset_index(drop=True))
        calls = self.timeline.in_files(boxes)
        gains_db = {name: self.gain_db(name) for name in self.deployments}
        channels = np.array([entry.channel or self.channel for entry in self.files])
        calls = calls.assign(
            channel=channels[calls["number"]],
            level_db=(calls["level_db"] + calls["deployment"].map(gains_db).astype(float)).round(1),
            content=np.array([entry.content for entry in self.files], object)[calls["number"]],
        )[[*COLUMNS, "mean_score", "at_s", "number", "content"]]
        calls.attrs["model"] = self.model_name
        return calls

    def calls_in_clips(
        self, folder: Path, key: str, lengths_s: Sequence[float], rules: Rules
    ) -> pd.DataFrame:
        """Return the calls in what `scan_clips` wrote, timed from the start of their `clip`."""
        offsets_s = np.cumsum([0, *lengths_s])
        stretches = [(offset_s, None) for offset_s in offsets_s[:-1]]
        clips = ScannedFile("", "", "", "", raw=key, rate=self.analysis_rate, measured=True)
        clips = clips._replace(duration_s=offsets_s[-1], stretches=stretches)
        scan = StoredScan(folder, self.model, self.channel, [clips], [])
        calls = scan.calls_by(rules)
        calls["clip"] = scan.timeline.rows_at(calls["at_s"])
        calls[["start_s", "end_s"]] -= offsets_s[calls["clip"].to_numpy(), None]
        return calls

    def store(self) -> None:
        """Write `run.json` and its copy."""
        content = {
            "notice": self.notice,
            "model": self.model,
            "channel": self.channel,
            "versions": library_versions(),
            "unread": self.unread,
            "sites": {name: site for name, site in self.sites.items() if site != Site()},
            "files": [entry.as_stored() for entry in self.files],
        }
        write_json(self.path / RECORD, content, version=FORMAT_VERSION)
        with atomic(self.path / RECORD_COPY) as temporary:
            shutil.copyfile(self.path / RECORD, temporary)


def open_scan(scan: StoredScan | str | os.PathLike[str]) -> StoredScan:
    """Open a scan that has finished recordings, as it is on the disk now."""
    opened = read_scan(scan.path if isinstance(scan, StoredScan) else Path(scan))
    if not any(entry.raw for entry in opened.files):
        raise InputError(f"{opened.path}: no recording is finished. Run `whalebench detect` again.")
    return opened


def read_scan(folder: Path, record: str = RECORD) -> StoredScan:
    """Open a scan folder, which may have been interrupted."""
    if not (folder / record).is_file():
        why = f"has no {RECORD}, so `detect` did not write it"
        raise InputError(f"{folder}: {why if folder.exists() else 'no such folder'}.")
    content = read_json(path := folder / record, version=FORMAT_VERSION, advice=_ANEW)
    scan = validated(StoredScan, content | {"path": folder}, path, _ANEW)
    model = validated(_ModelRecord, scan.model, path, _ANEW)
    if set(model.classes) - set(model.rules) or not all(map(ScannedFile.is_whole, scan.files)):
        raise InputError(f"{path}: damaged. {_ANEW}")
    return scan if content["format_version"] > 2 else _without_dates(scan)


def _without_dates(scan: StoredScan) -> StoredScan:
    """Merge the deployments of an older scan that are only dates, unless their sites differ."""
    places, sites = {}, defaultdict(set)
    for entry in scan.files:
        path = (PurePosixPath if entry.path.startswith("/") else PureWindowsPath)(entry.path)
        home, file = locate(path, path.parents[entry.file.count("/")])
        if home != entry.home and any(map(is_date, type(path)(entry.home).parts)):
            places[entry.path] = home, file
        sites[home].add(scan.site(entry.deployment))
    places = {path: place for path, place in places.items() if len(sites[place[0]]) == 1}
    others = {entry.home: entry.deployment for entry in scan.files if entry.path not in places}
    names = name_deployments((home for home, _ in places.values()), others, others.values())
    files, merged = list(scan.files), dict(scan.sites)
    for number, entry in enumerate(files):
        if entry.path in places:
            (home, file), was = places[entry.path], (entry.deployment, entry.file)
            merged[names[home]] = scan.site(entry.deployment)
            files[number] = entry._replace(
                deployment=names[home], file=file, home=home, scanned_as=was
            )
    return replace(scan, files=files, sites=merged)
