"""Reads a recording's start from its header or its name, and dates and times from tables."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from ..errors import InputError, option
from ..windows import Array
from .headers import Segment, SoundTrapLog, stated_start
from .problems import some_of

# Whole runs of digits only, since serial numbers are as long as dates. Two digits of a year are
# read only in the names of recorders that are known to write the year first.
_MS = (
    r"(?:[._](?P<fraction>\d{3}(?=Z?\.[A-Za-z0-9]+$)"
    r"|\d{1,9}(?=Z|\+\d|-(?:0\d|1[0-2]):?[03]0(?!\d))))?"
    r"(?!\d)(?:[ _-]?(?P<half>[AP]M)(?![A-Za-z0-9]))?(?:(?P<utc>Z|[ _-]?(?:UTC|GMT))(?![a-z]))?"
    r"(?P<shift>[+-](?:0\d|1[0-4])(?:00|30|45)(?!\d)|\+\d+(?:[:_-](?:00|30|45)(?!\d))?"
    r"|-(?:0[1-9]|1[0-2])(?::[03]0|(?=\.[A-Za-z0-9]+$)))?"
)
_DATE = r"(?P<y>(?:19|20)\d\d)(?P<a>[-_.]?)(?P<mo>\d\d)(?P=a)(?P<d>\d\d)"
_TIME = r"(?P<h>\d\d)(?P<b>[-:_.]?)(?P<mi>\d\d)(?P=b)(?P<s>\d\d)"
_SHORT = r"(?P<y>\d\d)(?P<mo>\d\d)(?P<d>\d\d){}(?P<h>\d\d)(?P<mi>\d\d)(?P<s>\d\d)"
_FIELDS = ("y", "mo", "d", "h", "mi", "s")
_STAMPS = [
    re.compile(pattern + _MS)
    for pattern in (
        rf"(?<!\d){_DATE}[_T$ .-]?{_TIME}",
        r"(?<!\d)" + _SHORT.format("T"),
        r"(?:(?<!\d)\d{3,10}\.|(?<!\d)\d{7,10}_)" + _SHORT.format(""),  # SoundTrap, SanctSound
        r"(?<!\d)" + _SHORT.format("_") + r"(?=.*\.(?i:x\.\w+)$)",  # HARP
        r"^(?i:sg)\d{3}_.*?(?<!\d)" + _SHORT.format("[-_]"),  # Seaglider
        r"(?i:wispr|^nrs\d).*?(?<!\d)" + _SHORT.format("[-_]"),  # WISPR, Noise Reference Stations
        r"^(?i:sanctsound)_.*?_" + _SHORT.format(""),
    )
]
_HEX_SECONDS = re.compile(r"(?=\d*[A-F])[56][0-9A-F]{7}(?=\.\w+$)", re.IGNORECASE)  # AudioMoth
_LOCAL = re.compile(
    r"(?<![A-Za-z])([AECMP][SD]T|A[KECW][SD]T|NZ[SD]T|[CE]ES?T|SAST|[BHJK]ST"
    r"|(?i:local(time)?))[_ .-]"
)
# Anywhere in a name, as in UTCm5 or GMT+05:30. After a dash, a longer number is a date.
_OFFSET = re.compile(
    r"(?<![a-z])(?:UTC|GMT)(?:(?P<sign>[mp+])|-(?=(?:\d|0\d|1[0-4])(?:[03]0)?(?!\d)))"
    r"(?P<size>\d+(?:[:h.]\d\d?(?!\d))?)",
    re.IGNORECASE,
)
_YEARS = range(1940, 2100)
NO_TIMES = "none"  # the time format that takes no start from any name
CLOCKS_AGREE_S = 2.0  # by which the time in a file's name may be off
_SEAMLESS_S = 0.5  # by which a segment may miss the end of the one before
_RESET_DAYS = 3650  # between two recordings of one deployment
# How the parts of a split file are named: a_60.0s-120.0s.wav, a_part2.wav or a_002.wav.
_SPAN = re.compile(r"[_ -](\d{1,7}(?:\.\d+)?)(?:s[_-]|-)(\d+(?:\.\d+)?)s(?![a-z])")
_NUMBERED = re.compile(r"(.*?)(\d{1,6})((?:[_ -]?of[_ -]?\d+)?\.\w+)")
_PART = re.compile(r"(?i)(?<![a-z])(part|pt|seg|segment|chunk|split|piece|slice|clip)[_ .-]?$")
_CHANNEL = re.compile(r"(?i)(?<![a-z])(c|ch|chan|channel|h|hyd|hydrophone|mic)[_ -]?\d")
_IN_A_CELL = re.compile(
    r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)[T _]+(\d\d?):(\d\d):(\d\d)([.,]\d+)?"
    r" ?(Z|UTC|(?:UTC)?[+-]\d\d?(?::?\d\d)?)?",
    re.IGNORECASE,
)
_DIRECTIVES = {
    **dict.fromkeys("ymdHIMS", r"\d\d"),
    "Y": r"\d{4}", "j": r"\d{3}", "f": r"\d{1,6}", "b": "[A-Za-z]{3}", "p": "[AaPp][Mm]",
    "z": r"(?:Z|[+-]\d\d:?\d\d)", "%": "%",
}  # fmt: skip
_SPLIT = (
    "Name the parts of a recording with their spans, as in NAME_60s-120s.wav, and give each "
    "hydrophone of an array its own folder."
)
_Starts = list[tuple[datetime, Path]]


class Stretch(NamedTuple):
    """Unbroken recording, from `offset_s` into a file. A file with gaps has several."""

    offset_s: float
    start_utc: datetime

    @property
    def zero(self) -> float:
        """When the file would have begun had it no gaps, in seconds since 1970."""
        return self.start_utc.timestamp() - self.offset_s


def unbroken(segments: Iterable[Segment]) -> tuple[Stretch, ...]:
    """Join the segments that follow each other without a gap."""
    stretches: list[Stretch] = []
    for stretch in map(Stretch._make, segments):
        if not stretches or abs(stretch.zero - stretches[-1].zero) > _SEAMLESS_S:
            stretches.append(stretch)
    return tuple(stretches)


def seconds_into(stretches: Sequence[Stretch], unix: Array) -> Array:
    """Convert times since 1970 to seconds into a file. One in a gap moves to the gap's end."""
    number = np.searchsorted(
        [stretch.start_utc.timestamp() for stretch in stretches[1:]], unix, "right"
    )
    zeros = np.array([stretch.zero for stretch in stretches])
    ends = np.array([*(stretch.offset_s for stretch in stretches[1:]), np.inf])
    return np.asarray(np.minimum(unix - zeros[number], ends[number]).round(6))


class Clock:
    """Reads the times of files and of tables, from a clock that may not be on UTC.

    `time_format` says how names give their time, as for `strptime`. `zone` is the clock's time
    zone, such as `"UTC-5"` or `"Pacific/Auckland"`.
    """

    def __init__(self, time_format: str | None = None, zone: str | None = None) -> None:
        self._format, self._is_off = time_format, time_format == NO_TIMES
        self._pattern = None if time_format is None or self._is_off else _pattern_of(time_format)
        self.zone = None if zone is None else _zone_of(str(zone))

    def start_of(self, path: Path) -> datetime | None:
        """Return a file's start in UTC: from a SoundTrap's log, its header, or else its name."""
        if logged := SoundTrapLog(path).start:
            return logged
        if self._is_later_part(path):
            return None
        named, stated = self._written_in(path.name), None
        if (header := stated_start(path)) and (found := _IN_A_CELL.fullmatch(header[0])):
            with suppress(ValueError):
                stated = _time_in(found) + timedelta(0, _fraction_in(found))
        if stated and named:
            if stated.year < 2000 or (named.tzinfo and not stated.tzinfo):
                stated = named  # the clock was not set, or only the name has its zone
            elif self._offset_in(path.name):  # which a tool may have added to the header already
                stated = named.replace(tzinfo=named.tzinfo or stated.tzinfo)
            elif first := _first_part(path, stated):
                stated += named.replace(tzinfo=None) - first
        return self._certain(stated or named, path.name)

    def in_name(self, name: str) -> datetime | None:
        """Return the first time in a file's name, or None if there is none that is certain.

        >>> Clock().in_name("7817.230831000000.wav").isoformat()
        '2023-08-31T00:00:00+00:00'
        >>> Clock("%y-%j-%H%M", "UTC-5").in_name("93-001-1217.ch04.wav").isoformat()
        '1993-01-01T17:17:00+00:00'
        """
        return self._certain(self._written_in(name), name)

    def doubts(self, files: Iterable[tuple[str, Path, datetime | None]]) -> Iterator[str]:
        """Yield what a user should check, given each recording's deployment, path and start."""
        parts, dated = [], defaultdict(list)
        for deployment, path, start in files:
            if start:
                dated[deployment].append((start, path))
            elif self._is_later_part(path):
                parts.append(path.name)
        if parts:
            yield f"No UTC, as they seem to be later parts of one file: {some_of(parts)}. {_SPLIT}"
        paths = [path for starts in dated.values() for _, path in starts]
        if misfits := [path.name for path in paths if self._misses(path.name)]:
            names = f"{len(misfits):,} names, such as {misfits[0]}"
            yield f"{option('time_format')} does not fit {names}. They are read as usual."
        in_hex = (path for path in paths if _HEX_SECONDS.match(path.name) and not self._format)
        if guessed := next((path.name for path in in_hex if not stated_start(path)), None):
            yield (
                f"Names such as {guessed} are read as an early AudioMoth writes them, as seconds "
                "since 1970 in hexadecimal. If another recorder wrote them, give "
                f"{option('time_format', NO_TIMES)}."
            )
        for deployment, starts in dated.items():
            starts.sort()
            yield from _reset_clock(starts)
            yield from self._same_starts(starts)
            yield from self._daylight_saving(deployment, starts)

    def _same_starts(self, starts: _Starts) -> Iterator[str]:
        """Find different audio with one start, whose names are alike up to their time."""
        names = []
        for _, together in groupby(starts, key=lambda pair: (pair[0], pair[1].parent)):
            for earlier, path in pairwise(path for _, path in together):
                (head, rest), other = self._around_time(path.stem), self._around_time(earlier.stem)
                if head == other[0] and path.stem != earlier.stem and not _CHANNEL.search(rest):
                    with suppress(OSError):
                        names += [] if filecmp.cmp(earlier, path, shallow=False) else [path.name]
        if names:
            yield f"Other audio in the same folder has the start of {some_of(names)}. {_SPLIT}"

    def _daylight_saving(self, deployment: str, starts: _Starts) -> Iterator[str]:
        if not isinstance(self.zone, ZoneInfo):
            return
        local = ((start.astimezone(self.zone), path) for start, path in starts)
        offsets = dict.fromkeys(
            re.sub(r"(?<=[+-])0|00$", "", f"UTC{start:%z}")
            for start, path in local
            if self._written_in(path.name) == start.replace(tzinfo=None)
        )
        if len(offsets) > 1:
            yield (
                f"The recordings of {deployment} span a change of daylight saving in {self.zone}, "
                "which was applied. Most recorders keep the offset that they were set to: for "
                f"those, give a fixed zone such as {option('timezone', next(iter(offsets)))}."
            )

    def _misses(self, name: str) -> bool:
        """Check whether the user gave a format, and `name` does not have it."""
        return self._pattern is not None and not (self._pattern.search(name) and self.in_name(name))

    def without_time(self, name: str) -> str:
        """Return what is left of a name without its time, which is the same for one recorder.

        >>> Clock().without_time("7817.230831000000.wav")
        '7817..wav'
        """
        return _SPAN.sub("", "".join(self._around_time(name)))

    def in_cell(self, cell: str, *, utc: bool = False) -> float:
        """Return a table's date and time in seconds since 1970, or raise ValueError with why not.

        One without a zone is on the recorder's clock, unless its column says `utc`.
        """
        if not (found := _IN_A_CELL.fullmatch(cell)):
            if _IN_A_CELL.fullmatch(f"{cell}:00") or re.fullmatch(r"\d\d:\d\d[.,]\d", cell):
                raise ValueError("has lost its seconds or its date, as in a spreadsheet")
            if re.match(r"\d\d?[-/.]\d\d?[-/.]\d\d", cell):
                raise ValueError("leaves day and month in doubt. Write it as 2015-04-03 21:32:03")
            raise ValueError("is not a date and time such as 2015-04-03 21:32:03")
        try:
            written = _time_in(found)
            whole = self._in_utc(written.replace(tzinfo=written.tzinfo or (UTC if utc else None)))
        except (ValueError, OverflowError) as error:
            raise ValueError(f"is no certain time ({error})") from None
        return whole.timestamp() + _fraction_in(found)

    def _around_time(self, name: str) -> tuple[str, str]:
        """Return what comes before and after the time in a name. With no time, all is before."""
        if self._pattern and (match := self._pattern.search(name)):
            return name[: match.start()], name[match.end() :]
        if stamp := _first_stamp(name):
            return name[: stamp.start("y")], name[stamp.end() :]
        return _HEX_SECONDS.sub("", name), ""

    def _is_later_part(self, path: Path) -> bool:
        """Check whether a file is a numbered part that has only the start of the whole."""
        if not (numbered := _NUMBERED.fullmatch(path.name)):
            return False
        before, digits, after = numbered.groups()
        is_part, header = bool(_PART.search(before)), stated_start(path)
        unnumbered, number = before[:-1] + after, int(digits)
        is_dated = self._written_in(path.name) or self._written_in(unnumbered)
        if not ((is_part or self._around_time(unnumbered)[1] == after) if is_dated else header):
            return False
        lower = [*range(min(2, number)), *([number - 1] if digits[0] == "0" else [])]
        names = {f"{before}{n:0{width}}{after}" for n in lower for width in (1, len(digits))}
        if any(
            each.exists() and stated_start(each) == header for each in map(path.with_name, names)
        ):
            return True
        return is_part and number > 1 and not header

    def _certain(self, written: datetime | None, name: str) -> datetime | None:
        """Return a start in UTC, unless it is in doubt. A part's name may add its offset."""
        if written is None or written.year not in _YEARS:
            return None
        if not (written.tzinfo or self.zone) and _LOCAL.search(name):
            return None
        with suppress(ValueError):
            return self._in_utc(written) + timedelta(seconds=self._offset_in(name))
        return None

    def _offset_in(self, name: str) -> float:
        """Return where a part begins, if its name gives its span in seconds."""
        before, after = self._around_time(name)
        span = _SPAN.search(after or before)
        return float(span[1]) if span and float(span[1]) < float(span[2]) else 0

    def _written_in(self, name: str) -> datetime | None:
        """Return the time in a name, with the zone that the name states."""
        try:
            written = None if self._is_off else self._stamp_in(name)
            if written and not written.utcoffset() and (stated := _OFFSET.search(name)):
                sign = "+" if (stated["sign"] or "-") in "+pP" else "-"
                zone = _zone_of(sign + stated["size"].lower().replace("h", ":"))
                # A time that ends in Z is in UTC, whatever the recorder's clock showed.
                is_utc = written.tzinfo and re.search(r"\dZ", name)
                written = written if is_utc else written.replace(tzinfo=zone)
        except (ValueError, OverflowError):
            return None
        return written

    def _stamp_in(self, name: str) -> datetime | None:
        if self._pattern and self._format and (match := self._pattern.search(name)):
            return datetime.strptime(match[0], self._format)
        if first := _first_stamp(name):
            year, month, day, hour, minute, second = map(int, first.group(*_FIELDS))
            year, micro = year + 2000 * (year < 100), int(f"{first['fraction'] or ''}000000"[:6])
            if first["half"] and 1 <= hour <= 12:
                hour = hour % 12 + 12 * (first["half"] == "PM")
            zone = self._zone_in(first)
            return datetime(year, month, day, hour, minute, second, micro, zone)
        seconds = _HEX_SECONDS.match(name)
        return datetime.fromtimestamp(int(seconds[0], 16), UTC) if seconds else None

    def _zone_in(self, stamp: re.Match[str]) -> tzinfo | None:
        shift = stamp["shift"]
        if not shift or shift == "-0000":
            return UTC if stamp["utc"] else None
        if not re.fullmatch(r"[+-]\d\d?(\D?(00|30|45))?", shift):
            raise ValueError("what follows the time is no zone")
        if shift[0] == "+" or stamp["utc"] or stamp["fraction"] or "T" in stamp[0] or ":" in shift:
            return _zone_of(shift[0] + re.sub("[_-]", ":", shift[1:]))
        if self.zone is None:
            raise ValueError("what follows the time may be a zone, or a running number")
        return None

    def _in_utc(self, written: datetime) -> datetime:
        if written.tzinfo is None:
            written = written.replace(tzinfo=self.zone or UTC)
            if written.utcoffset() != written.replace(fold=1).utcoffset():
                raise ValueError("the clocks change in that hour")
        return written.astimezone(UTC)


def unknown_starts(names: Sequence[str]) -> str:
    """Tell the user that these recordings have no start, which is not a fault."""
    return (
        f"The start of {len(names):,} recordings is unknown, as for {names[0]}, so they have no "
        f"UTC. Give {option('time_format')} or {option('timezone')} if their names hold it."
    )


def _reset_clock(starts: _Starts) -> Iterator[str]:
    """Name the recordings from 1970, or the fewer ones on either side of a gap of ten years."""
    days = np.diff([start.timestamp() for start, _ in starts], prepend=np.inf) / 86_400
    cut = int(days.argmax())
    odd = min(starts[:cut], starts[cut:], key=len) if days[cut] > _RESET_DAYS else []
    if odd := [pair for pair in starts if pair[0].year <= 1970] or odd:
        yield (
            f"Dated {odd[0][0].year}, far from any likely date, as after a reset of the recorder's "
            f"clock: {some_of(path.name for _, path in odd)}. Their times are used as they are."
        )


def _first_part(path: Path, stated: datetime) -> datetime | None:
    """Return the time in the name of another file with this header, if it is named after that."""
    if not (stamp := _first_stamp(name := path.name)):
        return None
    for time in (stated.timetuple(), stated.utctimetuple()):
        for (start, end), value in zip(map(stamp.span, _FIELDS), time, strict=False):
            name = name[:start] + f"{value:04}"[start - end :] + name[end:]
        if name != path.name and stated_start(path.with_name(name)) == stated_start(path):
            return datetime(*time[:6])
    return None


def _time_in(cell: re.Match[str]) -> datetime:
    year, month, day, hour, minute, second = map(int, cell.groups()[:6])
    zone = _zone_of(cell[8]) if cell[8] else None
    return datetime(year, month, day, hour, minute, second, tzinfo=zone)


def _fraction_in(cell: re.Match[str]) -> float:
    return float((cell[7] or "0").replace(",", "."))


def _first_stamp(name: str) -> re.Match[str] | None:
    stamps = (found for pattern in _STAMPS if (found := pattern.search(name)))
    return min(stamps, key=lambda found: found.start("y"), default=None)


def _zone_of(name: str) -> tzinfo:
    name = name.strip().replace("−", "-")
    offset = re.fullmatch(r"(?:UTC|GMT|Z)?(?:([+-]?)(\d\d?)(?::?([0-5]\d))?)?", name, re.IGNORECASE)
    with suppress(ValueError, KeyError, OSError):
        if offset is None:
            return ZoneInfo(name)
        shift = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
        return timezone(-shift if offset[1] == "-" else shift)
    raise InputError(
        f"Unknown time zone {name!r}. Give an offset such as UTC-5 or +05:30, "
        "or a name such as Pacific/Auckland."
    )


def _pattern_of(time_format: str) -> re.Pattern[str]:
    """Give each field its full width, which `strptime` alone does not."""
    parts = re.split("%(.?)", time_format)
    fields = parts[1::2]
    if any(part not in _DIRECTIVES or (part != "%" and fields.count(part) > 1) for part in fields):
        known = " ".join(f"%{name}" for name in _DIRECTIVES)
        raise InputError(f"The time format {time_format!r} may use each of these once: {known}.")
    given = set(fields)
    if not (given & {"Y", "y"} and ("j" in given or ("d" in given and given & {"m", "b"}))):
        raise InputError(f"The time format {time_format!r} needs a year and a day, as in %y%m%d.")
    body = "".join(_DIRECTIVES[part] if i % 2 else re.escape(part) for i, part in enumerate(parts))
    after = "" if parts[-1] else r"(?!\d)"
    return re.compile(("" if parts[0] else r"(?<!\d)") + body + after)
