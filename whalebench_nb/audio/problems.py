"""Tells which files are audio or tables, and reports the files and rows that cannot be used."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

import pandas as pd

_SEISMIC = {**dict.fromkeys((".mseed", ".miniseed", ".msd"), "miniSEED"), ".sac": "SAC"}
AUDIO_SUFFIXES = (
    ".wav", ".flac", ".aif", ".aiff", ".aifc", ".ogg", ".mp3", ".rf64",
    ".wave", ".bwf", ".w64", ".caf", ".au", ".snd", ".oga", ".opus", ".mp2",
    ".nist", ".sph", ".voc", ".ircam", ".paf", ".pvf", ".avr", ".htk", ".svx", ".8svx", ".sds",
    *_SEISMIC,
)  # fmt: skip
TABLE_SUFFIXES = (".txt", ".tsv", ".csv")
AUDIO_TO_CONVERT = {
    **dict.fromkeys((".sud", ".wac", ".w4v"), "a recorder's own format. Convert it to WAV."),
    **dict.fromkeys((".m4a", ".aac", ".wma"), "a format that is not read. Convert it."),
}
TABLES_TO_CONVERT = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "a spreadsheet workbook. Save it as CSV."),
    **dict.fromkeys(
        (".sqlite3", ".sqlite", ".mdb", ".accdb"),
        "a database, such as PAMGuard writes. Export its table of calls as CSV.",
    ),
    ".pgdf": "a binary file of PAMGuard. Export its detections as CSV.",
}
TO_CONVERT = AUDIO_TO_CONVERT | TABLES_TO_CONVERT
_SIDECAR = re.compile(r".*\.(temp|accel|log)\.(csv|xml)|config\.txt|.*_summary\.txt", re.IGNORECASE)
# A record's number, quality, codes and year; or the mark of version 3.
_SEED_RECORD = re.compile(rb"[\d \0]{6}[DRQM][ \0].{12,13}[\x07\x08]|MS\x03", re.DOTALL)
_MOST_NAMED = 20


def seismic_format(path: Path) -> str | None:
    """Return "miniSEED" or "SAC" for such a file. Archives give them no suffix that tells."""
    if (suffix := path.suffix.lower()) in (*AUDIO_SUFFIXES, *TABLE_SUFFIXES, ".xml"):
        return _SEISMIC.get(suffix)
    with suppress(OSError):
        if not path.is_file():
            return None
        with path.open("rb") as file:
            head = file.read(632)
        if _SEED_RECORD.match(head):
            return "miniSEED"
        for order in ("little", "big"):  # SAC's header has its version and its number of samples
            version, n_samples = (int.from_bytes(head[at : at + 4], order) for at in (304, 316))
            if version in (6, 7) and 0 <= path.stat().st_size - 632 - 4 * n_samples <= 176:
                return "SAC"
    return None


def is_audio(path: Path) -> bool:
    """Check whether a file is one that `read_audio` is meant to read."""
    return path.suffix.lower() in AUDIO_SUFFIXES or seismic_format(path) is not None


def stem_of(name: str) -> str:
    """Return a recording's name without its suffix, if it has that of an audio format.

    >>> stem_of("a.1.WAV"), stem_of("XX.OB1.00.HDH.D.2021.063")
    ('a.1', 'XX.OB1.00.HDH.D.2021.063')
    """
    return PurePath(name).stem if name.lower().endswith(AUDIO_SUFFIXES) else PurePath(name).name


def is_sidecar(name: str) -> bool:
    """Check whether a file name is that of a recorder's log or settings.

    >>> is_sidecar("5100.210304100000.temp.csv"), is_sidecar("CONFIG.TXT"), is_sidecar("calls.csv")
    (True, True, False)
    """
    return bool(_SIDECAR.fullmatch(name))


@dataclass(frozen=True)
class Problem:
    """A file or a row that cannot be used as it is, and whether data is lost by it."""

    message: str
    failed: bool = True


def by_suffix(paths: Iterable[Path]) -> str:
    """Name the first file with each suffix, and count the others.

    >>> by_suffix(map(Path, ["a.xml", "b.xml", "c.dat"]))
    'a.xml and 1 more like it, c.dat'
    """
    kinds = defaultdict(list)
    for path in paths:
        kinds[path.suffix.lower()].append(path.name)
    return some_of(
        first + f" and {len(more):,} more like it" * bool(more) for first, *more in kinds.values()
    )


def failures_among(problems: Iterable[Problem]) -> list[str]:
    """Return the messages of the problems by which data is lost."""
    return [problem.message for problem in problems if problem.failed]


def unreadable_name(path: Path) -> str | None:
    """Return a message if a path is not valid UTF-8, as after a copy from another system."""
    shown = str(path).encode(errors="replace").decode()
    return None if shown == str(path) else f"{shown}: its name is not in UTF-8. Rename it."


def some_of(names: Iterable[object]) -> str:
    """Join the first 20 names, and count the rest.

    >>> some_of(range(23))[-17:]
    '18, 19 and 3 more'
    """
    listed = [str(name) for name in names]
    more = f" and {len(listed) - _MOST_NAMED:,} more" if len(listed) > _MOST_NAMED else ""
    return ", ".join(listed[:_MOST_NAMED]) + more


def row_problems(rows: pd.DataFrame, remark: str, *, failed: bool = True) -> Iterator[Problem]:
    """Yield one problem for each table that `rows` are from, with their first line and number."""
    for table, lines in rows.groupby("table", sort=False)["line"]:
        more = f" and {len(lines) - 1:,} more" if len(lines) > 1 else ""
        yield Problem(f"{table}, line {lines.min()}{more}: {remark}.", failed)
