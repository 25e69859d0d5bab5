"""Tables with a header and a row a call: BioDCASE's, and whatever a script or a person makes."""

import re
from typing import Any

import numpy as np

from ...errors import InputError
from ...labels import marks_noise
from ...storage import without_guard
from ..library import BIODCASE_LABELS, SUBMISSION_LABELS
from ..reading import Reading
from .rows import (
    LABEL_COLUMNS,
    Selections,
    audio_column,
    choose_labels,
    file_name,
    make_rows,
    scores_of,
)
from .text import TextTable, column_key, is_blank


def _names(stems: str, endings: str) -> list[str]:
    return [f"{stem}{end}" for end in endings.split(",") for stem in stems.split()]


# In order of preference. A heading with any other unit, such as ms or kHz, is not taken.
_IN_SECONDS = "s,times,sec,secs,seconds,timesec,timeseconds,time,"
_ON_THE_CLOCK = "datetime,utc,datetimeutc,timeutc"
_START = "start begin onset callstart eventstart detectionstart selectionstart reviewedstart"
_END = "end stop offset callend eventend detectionend selectionend reviewedend"
START = [*_names(_START, _IN_SECONDS), "tstart", "tmin", *_names(_START, _ON_THE_CLOCK), "utc"]
END = [*_names(_END, _IN_SECONDS), "tend", "tmax", *_names(_END, _ON_THE_CLOCK)]
LENGTH = _names("duration length deltatime", "s,sec,seconds,")
FILE = [
    *_names("audio sound wav", "path"), "filepath", "path", "beginpath", "file", "filename",
    *_names("audio sound wav begin", "file,filename,files"), "recording",
]  # fmt: skip
_BAND = "hz,freqhz,frequencyhz,freq,frequency"
LOW = [*_names("low min", _BAND), "fmin", "freqmin", "flow"]
HIGH = [*_names("high max", _BAND), "fmax", "freqmax", "fhigh"]
_OTHER_LABELS = ("Labels", "Annotations", "Call", "Tag", "Category")
_TIMED = re.compile("start|begin|onset|end|stop|from|time|duration|length|^t(o|min|max)$|until")
_LIKE_A_DATE = re.compile(r"\d{1,4}[-/]\d\d?[-/]\d|\d\d?\.\d\d?\.\d{2,4} ")
_DAMAGED_NAME = re.compile(r"\d[.,]\d+E\+\d+|(?=.{15,16}$)\d+[.,]\d+|\d{1,2}", re.IGNORECASE)


def is_plain(keys: list[str]) -> bool:
    """Say whether these column keys head a table of calls."""
    return not set(START).isdisjoint(keys) and not {*END, *LENGTH}.isdisjoint(keys)


def is_list_of_files(keys: list[str]) -> bool:
    """Say whether these column keys head a table that names files, and gives no times."""
    return not set(FILE).isdisjoint(keys) and not any(map(_TIMED.search, keys))


def looks_like_calls(keys: list[str]) -> bool:
    """Say whether these column keys have labels and some kind of start."""
    labelled = not set(map(column_key, LABEL_COLUMNS)).isdisjoint(keys)
    return labelled and any(re.search("start|begin|onset", key) for key in keys)


def read_plain(table: TextTable, reading: Reading) -> Selections:
    """Read the calls, timed in seconds from their file's start or by the clock."""
    wanted = reading.label_column
    if wanted is None and not table.find(*LABEL_COLUMNS):
        wanted = next((name for name in _OTHER_LABELS if table.find(name)), None)
    column, remarks = choose_labels(table, wanted)
    is_biodcase = all(table.find(name) for name in ("filename", "annotation", "start_datetime"))
    codes = BIODCASE_LABELS | (SUBMISSION_LABELS if is_biodcase else {})
    labels = [codes.get(label.casefold(), label) for label in _names_in(table, column)]
    named = table.column(*FILE)
    paths = _names_in(table, audio_column(table) if named is None else named)
    if any(paths) and "" in paths:
        line = table.lines[paths.index("")]
        raise InputError(f"{table.path}, line {line}: names no file, where other rows do.")
    if damaged := next((name for name in paths if _DAMAGED_NAME.fullmatch(file_name(name))), None):
        remarks.append(
            f"{table.path}: the file name {damaged!r} is a number, which a spreadsheet may have "
            "rounded or stripped of its zeros."
        )

    for line, row in zip(table.lines, table.rows, strict=True):
        if row[0].rstrip(":").casefold() in ("total", "totals", "sum"):
            raise InputError(f"{table.path}, line {line}: a row of totals is no call. Delete it.")

    start, end, length = (table.column(*names) for names in (START, END, LENGTH))
    times = _times(table, reading, start, end, length)
    cells = zip(paths, labels, table.text(start), table.text(end), strict=True)
    no_call = [
        bool(path) and (start is None or not label or marks_noise(label)) and all(map(is_blank, at))
        for path, label, *at in cells
    ]
    for line in np.compress(no_call, table.lines):
        table.faults.pop(line, None)
    rows = make_rows(
        table,
        path=paths,
        dataset=_names_in(table, table.column("dataset", "deployment", "block")),
        **times,
        low_hz=table.numbers(table.column(*LOW)),
        high_hz=table.numbers(table.column(*HIGH)),
        label=labels,
        score=scores_of(table),
        channel=table.numbers(table.column("Channel")),
        no_call=no_call,
        of_library=is_biodcase,
    )
    source = None if column is None else table.header[column]
    return Selections(rows, "BioDCASE" if is_biodcase else "CSV", source, remarks)


def _names_in(table: TextTable, column: int | None) -> list[str]:
    return [without_guard(cell) for cell in table.text(column)]


def _times(
    table: TextTable, reading: Reading, start: int | None, end: int | None, length: int | None
) -> dict[str, Any]:
    if start is None:
        return {}
    by_clock = any(word in column_key(table.header[start]) for word in ("date", "utc")) or any(
        map(_LIKE_A_DATE.match, table.text(start))
    )

    def read(column: int) -> Any:
        if by_clock:
            return np.array(table.times(column, reading.clock))
        return np.array(table.numbers(column, required=True))

    first = read(start)
    last = first + table.numbers(length, required=True) if end is None else read(end)
    if by_clock:
        return {"start_unix": first, "end_unix": last}
    return {"start_s": first, "end_s": last.round(9)}
