"""Brings a scan up to date: scans the recordings that its folder does not hold yet."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from ..._utils.console import progress, say
from ..._utils.files import locked, remove_leftovers
from ..._utils.parallel import Cluster
from ...audio.headers import SoundTrapLog
from ...audio.problems import some_of
from ...audio.reading import NOTABLE_CLIPPING, ReadingOptions
from ...audio.timescale import to_true
from ...audio.timestamps import unknown_starts
from ...errors import InputError, NewerFormatError, option, warn
from ...windows import WINDOW_S
from ..scan.folder import RECORD, RECORD_COPY, RESULTS, StoredScan, read_scan
from ..scan.raw_scores import FOLDER, SPECTROGRAM, raw_path, read_metadata, remove_raw
from ..scan.recordings import ScannedFile, Site, back_to_back, clock_of, key_of, repeated_spans
from .inputs import find_inputs, name_inputs, with_sensors
from .model import ModelChoice, keep_copy, model_of_scan, open_detector

Score = Callable[[Sequence[Any], str], Iterator[tuple[Any, Any]]]  # as `Scanner.run`


def update_scan(
    paths: Sequence[Path],
    model: ModelChoice,
    folder: Path,
    reading: ReadingOptions,
    site: Site = Site(),  # noqa: B008 (it is frozen)
    *,
    module: str | None = None,
    cluster: Cluster | None = None,
) -> tuple[StoredScan, int]:
    """Add the audio in `paths` to `folder`. Return the scan, and how many files were scanned."""
    inputs, unread = find_inputs(paths)
    existed = folder.exists()
    detector = None if _holds_scan(folder) else open_detector(model, module)
    with cluster.connect() if cluster else nullcontext() as workers, locked(folder):
        if is_new := not _holds_scan(folder):
            detector = detector or open_detector(model, module)
            before = StoredScan(folder, detector.record, reading.channel, [], [])
        else:
            before = _resumed(folder, reading.channel)
            model = model_of_scan(before, model)
        inputs, left_out = with_sensors(inputs, before, reading)
        unread += [problem for problem in left_out if problem.failed]
        if is_new:
            before.store()
        keep_copy(before, model)
        remove_leftovers(folder, RECORD)

        def score(tasks: Sequence[Any], label: str) -> Iterator[tuple[Any, Any]]:
            if tasks:  # or neither the model nor its libraries are loaded
                from .inference import Scanner

                chosen = detector.model if is_new and detector else model
                yield from Scanner(before, chosen, module, workers).run(tasks, label)

        scan, scanned = _scan_files(inputs, before, score, reading, site)
        scan = replace(scan, unread=[*(problem.message for problem in unread), *scan.unread])
        if is_new and not scanned:
            shutil.rmtree(folder / FOLDER if existed else folder, ignore_errors=True)
            (folder / RECORD).unlink(missing_ok=True)
            raise InputError("\n  ".join(scan.failures[:20]))
        scan = replace(scan, files=_joined(scan, score))
        scan.store()
        # Scores that no record lists stay, as an interrupted scan may still use them.
        remove_raw(folder, _keys(before) - _keys(scan))
    for message in [*(each.message for each in left_out if not each.failed), *_warnings(scan)]:
        warn(message)
    undated = [entry.file for entry in scan.files if entry.raw and not entry.stretches[0][1]]
    for remark in scan.remarks + ([unknown_starts(undated)] if undated else []):
        say(f"note: {remark}")
    return scan, scanned


def _holds_scan(folder: Path) -> bool:
    """Say whether `folder` holds a scan. Refuse it if a new one would overwrite a file."""
    if folder.is_file():
        raise InputError(f"{folder}: is a file. Name a folder for the results.")
    if (folder / RECORD).exists() or (folder / RECORD_COPY).exists():
        return True
    if taken := [name for name in (*RESULTS, FOLDER) if (folder / name).exists()]:
        raise InputError(f"{folder}: holds a {taken[0]} that no scan wrote. Name another folder.")
    return False


def _resumed(folder: Path, channel: int) -> StoredScan:
    """Open a scan for more work, by the copy of its record if the record is damaged."""
    try:
        scan = read_scan(folder)
    except NewerFormatError:
        raise
    except InputError:
        try:
            scan = read_scan(folder, RECORD_COPY)
        except InputError:
            raise InputError(
                f"{folder / RECORD}: damaged or no scan's, and {RECORD_COPY} holds no copy of it. "
                "Restore it from a backup, or name another folder."
            ) from None
        warn(f"{folder / RECORD}: was damaged or missing, and is restored from its copy.")
    if scan.channel != channel:
        raise InputError(
            f"{folder}: holds the scores of channel {scan.channel}. Name another folder."
        )
    return scan


def _keys(scan: StoredScan) -> set[str]:
    return {key for entry in scan.files for key in (entry.raw, entry.join) if key}


def _scan_files(
    inputs: Sequence[ScannedFile],
    before: StoredScan,
    score: Score,
    reading: ReadingOptions,
    site: Site,
) -> tuple[StoredScan, int]:
    """Return the scan with its earlier files and `inputs`, and how many of those were scanned."""
    inputs, renamed = name_inputs(inputs, before, site)
    earlier = {(entry.deployment, entry.file): entry for entry in before.files}
    # A deployment keeps its clock and its site, also under a new name.
    clocks = {entry.deployment: entry.clock for entry in before.files}
    heirs = {new: old for new, old in renamed.items() if new not in clocks}
    given = {name: value for name, value in reading.choices().items() if "time" in name}
    files, sites, waiting = {}, dict(before.sites), []
    for found in progress(inputs, "Checking", unit="file"):
        name, key = heirs.get(found.deployment, found.deployment), (found.deployment, found.file)
        sites[found.deployment] = before.site(name).updated(site)
        was = earlier.get(key, found._replace(clock=clocks.get(name, {})))
        entry = _with_key(found._replace(clock={**was.clock, **given}, scanned_as=was.scanned_as))
        metadata = read_metadata(raw_path(before.path, entry.raw))
        if metadata and _is_current(entry, metadata):
            files[key] = _filled_in(entry, metadata)
        else:
            waiting.append(entry)

    kept, renewed, several, scanned = [], [], [], 0
    for entry, result in score(waiting, "Scanning"):
        was = earlier.get(key := (entry.deployment, entry.file), entry._replace(raw=None))
        if not isinstance(result, str):
            files[key], scanned = _filled_in(entry, result), scanned + 1
            renewed += [entry.file] * (was.raw not in (None, entry.raw))
            several += [entry.file] * (result["channels"] > 1 and not entry.sensor)
        elif was.raw:  # stored scores go only when new ones have replaced them
            files[key] = was
            kept.append(f"{result} Its earlier scores are kept.")
        else:
            files[key] = entry._replace(raw=None, problems=[result])
    if several and reading.channel == 1:
        warn(f"Only channel 1 is read of {some_of(several)}. {option('channel')} chooses another.")
    if renewed:
        say(f"note: changed or touched since their scan, and scanned anew: {some_of(renewed)}.")

    here, gone = {entry.content for entry in files.values() if entry.raw}, []
    paths = {found.path for found in inputs}
    for key in sorted(earlier.keys() - files.keys()):
        if (entry := earlier[key]).path not in paths and Path(entry.path).exists():
            files[key] = entry
        elif entry.raw and entry.content not in here:  # or it has moved, or held nothing
            files[key] = entry
            gone.append(entry.file)
    if gone:
        warn(f"No longer there, and kept as they were scanned: {some_of(gone)}.")
    in_order = [files[key] for key in sorted(files)]
    return replace(before, files=in_order, unread=sorted(kept), sites=sites), scanned


def _with_key(entry: ScannedFile) -> ScannedFile:
    """Give a file the key of its raw scores, which changes when the file does."""
    version = (entry.content, Path(entry.path).stat().st_mtime_ns) if entry.content else ()
    channel = [entry.channel] if entry.channel else []
    return entry._replace(raw=key_of(*(entry.scanned_as or entry[:2]), *version, *channel))


def _is_current(entry: ScannedFile, metadata: Mapping[str, Any]) -> bool:
    """Say whether raw scores can be used again.

    Those with no `channels` are from 0.1.0, which chose no sensor and saw no gap in a log.
    """
    if "channels" in metadata:
        return SPECTROGRAM in metadata
    has_gaps = len(SoundTrapLog(Path(entry.path)).segments(metadata["rate"])) > 1
    return SPECTROGRAM in metadata and not (entry.sensor or has_gaps)


def _filled_in(entry: ScannedFile, metadata: Mapping[str, Any]) -> ScannedFile:
    start, clipped = clock_of(entry).start_of(Path(entry.path)), metadata.get("clipped", 0)
    for problem in metadata["problems"]:
        if not problem["failed"]:
            warn(problem["message"])
    return entry._replace(
        outcome="scanned",
        rate=metadata["rate"],
        duration_s=metadata["duration_s"],
        stretches=metadata["stretches"] or [(0.0, start and start.isoformat())],
        problems=[problem["message"] for problem in metadata["problems"] if problem["failed"]],
        sound="" if start or metadata["stretches"] else metadata.get("sound", ""),
        measured=True,
        dead=metadata.get("dead", ()),
        clipped=round(clipped, 4) if clipped >= NOTABLE_CLIPPING else 0.0,
    )


def _joined(scan: StoredScan, score: Score) -> list[ScannedFile]:
    """Score the joins that are new. Return the files with their joins and their repeated spans."""
    spans = repeated_spans(scan.files)
    files = [
        entry._replace(follows=None, join=None, repeated=spans.get(number, ()))
        for number, entry in enumerate(scan.files)
    ]
    waiting = []
    for later, earlier in back_to_back(files).items():
        join = key_of(files[earlier].raw, files[later].raw)
        files[later] = files[later]._replace(follows=files[earlier].raw, join=join)
        if not read_metadata(raw_path(scan.path, join)):
            waiting.append((files[earlier], files[later]))
    # Where the audio has gone since, each file's own scores must do.
    failed = {
        later.join for (_, later), result in score(waiting, "Joining") if isinstance(result, str)
    }
    return [entry._replace(join=None) if entry.join in failed else entry for entry in files]


def _warnings(scan: StoredScan) -> Iterator[str]:
    window_s = to_true(scan.analysis_rate).seconds(WINDOW_S)
    if short := [entry.file for entry in scan.files if entry.raw and entry.duration_s < window_s]:
        yield f"Shorter than {window_s:g} s, and padded: {some_of(short)}."
    by_clock = defaultdict(list)
    for entry in (entry for entry in scan.files if entry.raw):
        start = datetime.fromisoformat(text) if (text := entry.stretches[0][1]) else None
        by_clock[clock_of(entry)].append((entry.deployment, Path(entry.path), start))
    for clock, files in by_clock.items():
        yield from clock.doubts(files)
