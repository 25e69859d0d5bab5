"""Messages and progress bars on standard error, as plain text that works in notebooks and logs."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


class _Lines:
    """Gives each state of a bar a line of its own, for a log that cannot redraw."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)

    def flush(self) -> None:
        pass


def say(message: str) -> None:
    """Write a line to standard error, clear of any progress bar."""
    tqdm.write(message, file=sys.stderr)


def progress(
    items: Iterable[Any] | None, label: str, *, unit: str, total: int | None = None
) -> "tqdm[Any]":
    """Return a bar that appears once the work has taken a second, and clears itself."""
    options: dict[str, Any] = {"file": sys.stderr, "mininterval": 0.2, "delay": 1}
    if "ipykernel" in sys.modules:  # which redraws one line, and stores every state
        options |= {"position": 0, "mininterval": 2}
    elif not sys.stderr.isatty():
        options |= {"position": 0, "mininterval": 10, "maxinterval": 60, "file": _Lines()}
    return tqdm(
        items, desc=label, unit=unit, total=total, unit_scale=unit == "B", leave=False, **options
    )
