"""Finds the recordings to scan, and names each as the earlier runs of its scan did."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..._utils.console import progress, say
from ...audio.problems import AUDIO_TO_CONVERT, Problem, by_suffix, is_audio, unreadable_name
from ...audio.reading import ReadingOptions, read_spans
from ...audio.seismic import choose_sensors
from ...audio.timescale import to_true
from ...datasets.layouts import walk_folder
from ...errors import InputError, warn
from ..scan.folder import StoredScan
from ..scan.levels import begins_with
from ..scan.raw_scores import raw_path
from ..scan.recordings import ScannedFile, Site, content_of, locate, name_deployments, numbered

_COMPARED_S, _MOST_COMPARED = 600, 3  # to tell changed files from another card's


def find_inputs(given: Sequence[Path]) -> tuple[list[ScannedFile], list[Problem]]:
    """Return each audio file once, as yet with no deployment, and the problems."""
    places: dict[str, tuple[str, str]] = {}
    problems: list[Problem] = []
    others = []
    for named in given:
        if message := unreadable_name(root := Path(os.path.abspath(named))):  # noqa: PTH100 (links stay)
            raise InputError(message)
        if not root.exists():
            raise InputError(f"{named}: no such file or folder.")
        for path in walk_folder(root) if root.is_dir() else [root]:
            if isinstance(path, Problem):
                problems.append(path)
            elif advice := AUDIO_TO_CONVERT.get(path.suffix.lower()):
                problems.append(Problem(f"{path}: {advice}"))
            elif path == root or is_audio(path):
                places.setdefault(str(path), locate(path, root.parent if path == root else root))
            elif not path.name.endswith(".log.xml"):  # which is read with its audio
                others.append(path)
    if not places:
        causes = "".join(f"\n  {problem.message}" for problem in problems[:5])
        kinds = ".wav, .flac, .aif and others"
        raise InputError(f"{', '.join(map(str, given))}: holds no audio ({kinds}).{causes}")
    if others:
        say(f"note: not audio, and not read: {by_suffix(others)}.")
    found = [
        ScannedFile("", file, path, home, content=content_of(Path(path)))
        for path, (home, file) in progress(places.items(), "Looking", unit="file")
    ]
    return found, problems


def with_sensors(
    inputs: Sequence[ScannedFile], before: StoredScan, reading: ReadingOptions
) -> tuple[list[ScannedFile], list[Problem]]:
    """Give each seismic file its station's sensor, and leave out the files that lack it."""
    paths, known = (Path(found.path) for found in inputs), {entry.sensor for entry in before.files}
    sensors, problems = choose_sensors(paths, reading.code or reading.channel, known - {""})
    by_path, kept = {str(path): sensor for path, sensor in sensors.items()}, []
    for found in inputs:
        if sensor := by_path.get(found.path):
            number = 0 if sensor.number == reading.channel else sensor.number
            kept.append(found._replace(sensor=sensor.id, channel=number))
        elif found.path not in by_path:
            kept.append(found)
    return kept, problems


def name_inputs(
    inputs: Sequence[ScannedFile], before: StoredScan, site: Site
) -> tuple[list[ScannedFile], dict[str, str]]:
    """Give the files their deployments. Also return the earlier name of each renamed deployment."""
    away = dict(_deployments_away(inputs, before, site))
    earlier = [entry for entry in before.files if entry.deployment not in away]
    by_path = {entry.path: entry for entry in earlier}
    new = [found for found in inputs if found.path not in by_path]
    names = {entry.home: entry.deployment for entry in earlier}
    in_use = {entry.deployment for entry in before.files}

    gone = {
        entry.content: entry
        for entry in (before.files if new else ())
        if entry.raw and (entry.deployment in away or not Path(entry.path).exists())
    }
    moved_from = {found.home: gone[found.content] for found in new if found.content in gone}
    for home, was in moved_from.items():  # a folder that has moved takes its name along
        if Path(home).name == Path(was.home).name:
            names.setdefault(home, was.deployment)

    new_homes = {found.home for found in new}
    for entry in before.files:
        if entry.deployment in away and entry.home in new_homes and entry.home not in names:
            in_use.add(name := numbered(entry.deployment, in_use))
            names[entry.home] = name
            warn(
                f"{entry.home}: {away[entry.deployment]} So these recordings are the deployment "
                f"{name!r}, and {entry.deployment!r} is kept as it was scanned."
            )
    names = name_deployments((found.home for found in new), names, in_use)

    def named(found: ScannedFile) -> ScannedFile:
        known = by_path.get(found.path)  # perhaps by way of another input
        if known is None:
            return found._replace(deployment=names[found.home])
        return found._replace(deployment=known.deployment, file=known.file, home=known.home)

    renamed = {names[home]: was.deployment for home, was in moved_from.items()}
    return list(map(named, inputs)), renamed


def _deployments_away(
    inputs: Sequence[ScannedFile], before: StoredScan, site: Site
) -> Iterator[tuple[str, str]]:
    """Yield the deployments whose folder now holds another one, each with the evidence."""
    contents, homes = {found.path: found.content for found in inputs}, {f.home for f in inputs}
    same: Counter[str] = Counter()
    changed = defaultdict(list)
    for entry in before.files:
        if entry.raw and contents.get(entry.path) == entry.content:
            same[entry.deployment] += 1
        elif entry.raw and contents.get(entry.path) and not entry.problems:
            changed[entry.deployment].append(entry)
    scanned = {(entry.path, entry.content) for entry in before.files if entry.raw}
    for name in sorted({e.deployment for e in before.files if e.home in homes} | set(changed)):
        is_back = any((entry.path, contents[entry.path]) in scanned for entry in changed[name])
        # One changed file among unchanged ones has been replaced, and is no other card.
        if is_back or len(changed[name]) > max(same[name], bool(same)):
            compared = changed[name][:_MOST_COMPARED]
            if is_back or not any(_is_same_sound(entry, before) for entry in compared):
                yield name, "holds other recordings under the scanned names, as another card would."
        elif not same[name] and before.site(name).conflicts_with(site):
            yield name, "its earlier recordings have another sensitivity or position."


def _is_same_sound(entry: ScannedFile, scan: StoredScan) -> bool:
    """Say whether a changed file may be the scanned recording, as when it has only grown."""
    rate = scan.analysis_rate
    length_s = min(to_true(rate).seconds(_COMPARED_S), next(entry.spans())[1])
    try:
        samples = read_spans([(Path(entry.path), 0, length_s)], entry.channel or scan.channel, rate)
    except InputError:
        return True  # it cannot be scanned either, so its earlier scores are kept
    with suppress(InputError):
        return begins_with(raw_path(scan.path, entry.raw), samples)
    return False
