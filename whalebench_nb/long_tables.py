"""Work on a table some rows at a time, where all at once would take several copies of it."""

from collections.abc import Iterator
from typing import Any

ROWS_AT_ONCE = 20_000


def in_parts(table: Any) -> Iterator[Any]:
    """Yield a DataFrame's rows in order. An empty one is one part."""
    for first in range(0, max(1, len(table)), ROWS_AT_ONCE):
        yield table.iloc[first : first + ROWS_AT_ONCE]
