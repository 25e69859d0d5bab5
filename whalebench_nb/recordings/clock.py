"""A recording's start, from the time stamp in its file name."""

import re
from datetime import UTC, datetime

# Whole runs of digits only, since serial numbers are as long as dates.
_STAMP = re.compile(
    r"(?<!\d)((?:19|20)\d\d)(-?)(\d\d)\2(\d\d)[_T$ -](\d\d)([-:]?)(\d\d)\6(\d\d)"
    r"(?:[._](\d{3})(?=\.[A-Za-z0-9]+$))?(?!\d)"
)


def start_from_name(name: str) -> datetime | None:
    """Return the first date and time in `name` that has a four-digit year, taken as UTC.

    >>> start_from_name("200_2013-12-25_06-00-00.wav").isoformat()
    '2013-12-25T06:00:00+00:00'
    >>> start_from_name("file1.wav") is None
    True
    """
    match = _STAMP.search(name)
    if match is None:
        return None
    year, month, day, hour, minute, second = map(int, match.group(1, 3, 4, 5, 7, 8))
    try:
        return datetime(year, month, day, hour, minute, second, 1000 * int(match[9] or 0), UTC)
    except ValueError:
        return None
