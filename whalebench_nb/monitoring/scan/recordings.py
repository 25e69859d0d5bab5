"""The recordings of a scan: what `run.json` says of each, and the deployment that it belongs to.

It also finds the recordings that follow each other without a gap, and the audio that a scan holds
twice, so that its calls and its effort count once.
"""

import bisect
import hashlib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, lru_cache
from pathlib import Path, PurePath, PurePosixPath
from typing import Annotated, Any, NamedTuple, Self

import pandas as pd
from pydantic import AfterValidator, StringConstraints

from ..._utils.files import n_in_common
from ...audio.library import site_year_of
from ...audio.timestamps import CLOCKS_AGREE_S, Clock
from ...errors import InputError, option

_SAMPLED = 2**16  # bytes
_clock = cache(Clock)
Span = tuple[float, float]
Key = Annotated[str, StringConstraints(pattern="^[0-9a-f]+$")]
Time = Annotated[str, AfterValidator(lambda text: datetime.fromisoformat(text).isoformat())]
_SENSITIVITY_DB = (60, 280)
_ABOVE_SITE_YEARS = re.compile(r"((.*/)?(train|validation|evaluation|test)/)?(audio|raw)")
_YEAR, _MONTH, _DAY = r"(19[5-9]\d|20\d\d)", r"(0[1-9]|1[0-2])", r"(0?[1-9]|[12]\d|3[01])"
_MONTH_NAME = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_DATE = (  # with "-" for any separator
    rf"{_YEAR}(-?({_MONTH}|{_MONTH_NAME})(-?{_DAY}([-t]?\d\d(-?\d\d){{0,2}}z?)?)?|-?[0-3]\d\d"
    rf"|-[wq]?\d\d?)?|(\d\d?-){{1,2}}{_YEAR}|({_DAY}-?)?{_MONTH_NAME}(-?({_YEAR}|\d\d))?"
)
_DATES = re.compile(rf"({_DATE})(-(to-)?({_DATE}))?")
_SDS_CHANNEL = re.compile(r"[A-Z0-9]{3}\.[A-Z]")  # as in YEAR/NET/STATION/HDH.D
_AFTER_A_DATE = re.compile(r"\d{1,3}|audio|data|raw|wav|flac|recordings")


class ScannedFile(NamedTuple):
    """One recording of a scan. Its `outcome` is "scanned" or "failed"."""

    deployment: str
    file: str
    path: str  # where the audio was
    home: str  # the folder of its deployment
    outcome: str = "failed"
    content: str = ""  # identifies the recording, wherever it is moved
    raw: Key | None = None  # the key of its raw scores
    follows: Key | None = None  # the `raw` of the file that ends where this one starts
    join: Key | None = None  # the key of the scores across that join
    rate: int = 0
    duration_s: float = 0.0
    # For each segment of unbroken audio, its offset in seconds and its start in UTC, if known.
    stretches: Sequence[tuple[float, Time | None]] = ()
    clock: Mapping[str, str] = {}  # the `time_format` and `timezone` that were given
    problems: Sequence[str] = ()  # why it failed, or what of it was lost
    dead: Sequence[Span] = ()  # where the samples do not change
    repeated: Sequence[Span] = ()  # what another file holds too
    clipped: float = 0.0  # the share of the samples at full scale, if it is notable
    sound: str = ""  # a hash of the samples, which shows a copy if the start is unknown
    measured: bool = False  # whether its raw file has the spectrogram in which calls are measured
    scanned_as: tuple[str, str] | None = None  # the names in its key, if they have changed since
    sensor: str = ""  # the SEED code of the channel that is read, in a seismic file
    channel: int = 0  # that sensor's number in this file, if it is not the scan's `channel`

    def as_stored(self) -> dict[str, Any]:
        """Return the entry of `run.json`, without the fields that most files do not need."""
        needed = self._fields[: self._fields.index("dead")]
        return {key: value for key, value in self._asdict().items() if value or key in needed}

    def is_whole(self) -> bool:
        """Say whether a stored entry has a name within its path, and the times of any scores."""
        is_named = self.file.count("/") < self.path.count("/") + self.path.count("\\")
        return is_named and (not self.raw or (self.rate > 0 and bool(self.stretches)))

    def is_present(self) -> bool:
        """Say whether the recording that was scanned is still at its path."""
        return bool(self.content) and content_of(Path(self.path)) == self.content

    def spans(self) -> Iterator[tuple[float, float, float]]:
        """Yield each segment's offset, its length, and its start since 1970 or NaN."""
        ends = [*(offset_s for offset_s, _ in self.stretches[1:]), self.duration_s]
        for (offset_s, start), end_s in zip(self.stretches, ends, strict=False):
            unix = datetime.fromisoformat(start).timestamp() if start else float("nan")
            yield offset_s, end_s - offset_s, unix


def clock_of(file: ScannedFile) -> Clock:
    """Return the clock that a file's name is read with."""
    return _clock(file.clock.get("time_format"), file.clock.get("timezone"))


def key_of(*parts: object) -> str:
    """Return a name that changes with any of `parts`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def content_of(path: Path) -> str:
    """Hash a file's size, start, middle and end, which is quick even for a disk of them.

    The hash is empty if the file cannot be read.
    """
    try:
        if not path.is_file():
            return ""
        size = path.stat().st_size
        digest = hashlib.sha256(str(size).encode())
        with path.open("rb") as file:
            for place in (0, size // 2, max(0, size - _SAMPLED)):
                file.seek(place)
                digest.update(file.read(_SAMPLED))
    except OSError:
        return ""
    return digest.hexdigest()[:24]


def back_to_back(files: Sequence[ScannedFile]) -> dict[int, int]:
    """Return, by the number of a file, that of the file which ends where it starts.

    Where recorders share a schedule, a file goes on from the one whose path is most like its own.
    """
    groups = defaultdict(list)
    for number, entry in enumerate(files):
        if entry.raw and entry.stretches[0][1]:
            (*_, start), *_ = spans = list(entry.spans())
            end = sum(spans[-1][1:])
            groups[entry.deployment, entry.rate, entry.sensor].append((end, start, number))
    candidates = []
    for group in map(sorted, groups.values()):
        ends = [end for end, *_ in group]
        for _, start, later in group:
            first = bisect.bisect_left(ends, start - CLOCKS_AGREE_S)
            for end, began, earlier in group[first : bisect.bisect(ends, start + CLOCKS_AGREE_S)]:
                if began < start:
                    likeness = n_in_common(files[earlier].file, files[later].file)
                    candidates.append((-likeness, abs(end - start), earlier, later))
    earlier_of: dict[int, int] = {}
    followed = set()
    for *_, earlier, later in sorted(candidates):
        if earlier not in followed and later not in earlier_of:
            earlier_of[later] = earlier
            followed.add(earlier)
    return earlier_of


def repeated_spans(files: Sequence[ScannedFile]) -> dict[int, list[Span]]:
    """Return, by the number of a file, the spans of it that an earlier file holds too.

    A file is a copy if it has the content and the start of another one, in any deployment. Two
    files overlap only if they come from one recorder: they have one seismic sensor, or lie in one
    folder with names that differ only in the time and the suffix. Other files may be of other
    hydrophones.
    """
    columns = ["number", "content", "recorder", "slack_s", "offset_s", "length_s", "start"]
    rows = pd.DataFrame(_rows(files), columns=columns).astype(dict.fromkeys(columns[3:], float))
    is_copy = rows.duplicated(["content", "offset_s", "start"])
    repeated_s = rows["length_s"].where(is_copy, 0)

    dated = rows[~is_copy & rows["start"].notna()]
    dated = dated.sort_values(["start", "length_s"], ascending=[True, False], kind="stable")
    ends = (dated["start"] + dated["length_s"]).groupby(dated["recorder"]).cummax()
    overlap_s = ends.groupby(dated["recorder"]).shift() - dated["start"]
    repeated_s.update(overlap_s[overlap_s > dated["slack_s"]].clip(upper=dated["length_s"]))

    spans: dict[int, list[Span]] = {}
    for row in rows.assign(repeated_s=repeated_s)[repeated_s > 0].itertuples():
        spans.setdefault(row.number, []).append((row.offset_s, row.offset_s + row.repeated_s))
    return spans


def _rows(files: Sequence[ScannedFile]) -> Iterator[tuple[float, ...]]:
    """Yield a row for each segment. Names are hashed, to keep an archive's table small."""
    for number, entry in enumerate(files):
        path = PurePosixPath(entry.file)
        name = clock_of(entry).without_time(path.name).rpartition(".")[0]
        recorder = hash((entry.deployment, entry.sensor or (str(path.parent), name)))
        slack_s = 1 / entry.rate if entry.sensor and entry.rate else CLOCKS_AGREE_S
        for span in entry.spans() if entry.raw else ():
            yield number, hash(entry.sound or entry.content), recorder, slack_s, *span


@dataclass(frozen=True)
class Site:
    """The calibration and the position of one deployment. Either may be unknown.

    Attributes
    ----------
    full_scale_db : float or None
        The sound pressure that gives a sample of 1, in dB re 1 µPa.
    latitude, longitude : float or None
        In degrees north and east.
    """

    full_scale_db: float | None = None
    latitude: float | None = None
    longitude: float | None = None

    @classmethod
    def of(cls, sensitivity: float | None, position: str | Sequence[float] | None) -> Self:
        """Check the user's arguments. The sensitivity is taken with either sign."""
        low, high = _SENSITIVITY_DB
        if sensitivity is not None and not low <= abs(sensitivity) <= high:
            raise InputError(
                f"{option('sensitivity', sensitivity)}: give the sensitivity of the whole recorder "
                f"in dB re full scale per µPa, such as -170. It must be from -{high} to -{low}."
            )
        site = cls(None if sensitivity is None else abs(float(sensitivity)))
        if position is None:
            return site
        try:
            parts = position.split(",") if isinstance(position, str) else position
            latitude, longitude = map(float, parts)
        except (TypeError, ValueError):
            latitude = longitude = float("nan")
        if not (abs(latitude) <= 90 and -180 <= longitude <= 360):
            raise InputError(
                f"{option('position', position)}: give the latitude and the longitude in degrees "
                "north and east, such as -63.8,111.8."
            )
        return replace(site, latitude=latitude, longitude=(longitude + 180) % 360 - 180)

    def updated(self, given: "Site") -> "Site":
        """Return this site with the values that `given` has."""
        known = {name: float(value) for name, value in vars(given).items() if value is not None}
        return replace(self, **known)

    def conflicts_with(self, given: "Site") -> bool:
        """Say whether `given` would change a value that is known."""
        return self.updated(given) != given.updated(self)

    @property
    def level_unit(self) -> str:
        """The unit of this deployment's levels."""
        return "dB re full scale" if self.full_scale_db is None else "dB re 1 µPa"


def is_date(name: str) -> bool:
    """Say whether a folder's name is only a date, or a range of dates.

    >>> [is_date(name) for name in ("2021", "2021_03", "March 2021", "2021-01_to_2021-06")]
    [True, True, True, True]
    >>> [is_date(name) for name in ("5678", "67416073", "casey2017", "2021-north")]
    [False, False, False, False]
    """
    return bool(_DATES.fullmatch(re.sub(r"[-_. ]+", "-", name.casefold())))


def locate(path: PurePath, root: PurePath) -> tuple[str, str]:
    """Return the folder that stands for a recording's deployment, and the recording's name.

    That is a site-year of the library, a station of a seismic archive, or else the first folder
    under the input folder `root`. Folders that are only dates do not count.

    >>> from pathlib import PurePosixPath as P
    >>> locate(P("/d/north/card/a.wav"), P("/d")), locate(P("/d/2021/03/a.wav"), P("/d/2021"))
    (('/d/north', 'north/card/a.wav'), ('/d', '2021/03/a.wav'))
    """
    home, top = _home_of(path.parent, root)
    return home, "/".join(path.parts[len(top.parts) :])


@lru_cache(maxsize=1024)
def _home_of(folder: PurePath, root: PurePath) -> tuple[str, PurePath]:
    """Return the deployment's folder, and the folder from which its recordings are named."""
    depth, parts = len(root.parts), folder.parts
    if _SDS_CHANNEL.fullmatch(folder.name):
        return str(root / folder.parent.name), root
    for at in range(depth, len(parts)):
        above = "/".join(parts[depth:at]).casefold()
        if not is_date(parts[at]) and (
            site_year_of(parts[at]) or _ABOVE_SITE_YEARS.fullmatch(above)
        ):
            return str(root.joinpath(*parts[depth : at + 1])), root
    is_dated = [False]
    for name in parts[1:]:
        follows = is_dated[-1] and bool(_AFTER_A_DATE.fullmatch(name.casefold()))
        is_dated.append(follows or is_date(name))
    if below := [parts[at] for at in range(depth, len(parts)) if not is_dated[at]]:
        return str(root / below[0]), root
    while is_dated[len(root.parts) - 1]:
        root = root.parent
    return str(root), root


def name_deployments(
    homes: Iterable[str], earlier: Mapping[str, str], in_use: Collection[str]
) -> dict[str, str]:
    """Name each folder after itself, with as many of its parents as keep it apart from others.

    A folder keeps its `earlier` name, and a new one gets none that is `in_use`.
    """
    names, taken = dict(earlier), {name.casefold() for name in in_use}
    new = {home: PurePath(home).parts for home in dict.fromkeys(homes) if home not in names}

    def tail(parts: Sequence[str], count: int) -> str:
        return "/".join(parts[1:][-count:]) or "audio"

    @cache
    def tails(count: int) -> Counter[str]:
        return Counter(tail(parts, count).casefold() for parts in new.values())

    for home, parts in new.items():
        for count in range(1, len(parts) + 1):
            name = tail(parts, count)
            if name.casefold() not in taken and tails(count)[name.casefold()] == 1:
                break
        else:
            name = numbered(name, taken)
        names[home] = name
        taken.add(name.casefold())
    return names


def numbered(name: str, in_use: Collection[str]) -> str:
    """Return `name` with the first number from 2 that makes it new."""
    taken = {other.casefold() for other in in_use}
    names = (f"{name}-{number}" for number in itertools.count(2))
    return next(new for new in names if new.casefold() not in taken)
