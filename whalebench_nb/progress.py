"""Progress bars on standard error, as plain text so that they work in notebooks and logs."""

import sys
from collections.abc import Iterable
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(
    items: Iterable[T] | None, label: str, *, unit: str, total: int | None = None
) -> "tqdm[Any]":
    """Return a bar that appears once the work has taken a second, and clears itself."""
    return tqdm(
        items,
        desc=label,
        unit=unit,
        total=total,
        file=sys.stderr,
        leave=False,
        delay=1,
        mininterval=0.2 if sys.stderr.isatty() else 5,
    )
