"""Writing files whole or not at all, and JSON files that carry their format's version."""

import csv
import json
import math
import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .errors import InputError

_RUNS = re.compile(r"\s*[=+@-]")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden name beside `path`, for a file or a folder, and rename it on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name keeps its ending, by which Keras and papermill choose a format.
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        if temporary.is_dir():
            shutil.rmtree(temporary)
        temporary.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Have `folder` to oneself. The lock ends with the process, however that ends.

    Windows and some network disks have no such locks, and go without.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":
        yield
        return
    import fcntl

    handle = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"{folder}: another run is writing to it. Wait for that."
                ) from None
        yield
    finally:
        os.close(handle)


def plain(value: Any) -> Any:
    """Return `value` as it would come back from strict JSON, in which NaN is null.

    >>> plain({"f": float("nan"), "band": (20, 30)})
    {'f': None, 'band': [20, 30]}
    """
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def write_json(path: Path, content: Mapping[str, Any], *, version: int) -> None:
    """Write `content` as strict JSON, headed by its `format_version`."""
    text = json.dumps(plain({"format_version": version, **content}), indent=2)
    with atomic(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def write_csv(path: Path, table: Any) -> None:
    """Write a DataFrame, with an apostrophe before any text that a spreadsheet would run."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _RUNS.match(cell) else cell

    texts = table.select_dtypes(exclude=["number", "bool"])
    safe = table.assign(**{name: texts[name].map(inert) for name in texts}).rename(columns=inert)
    # A spreadsheet may part cells at semicolons and tabs too, but not within quotation marks.
    risky = any(re.search(r"[;\t\r]", str(cell)) for cell in {*table, *texts.to_numpy().flat})
    quoting = csv.QUOTE_NONNUMERIC if risky else None
    with atomic(path) as temporary:
        safe.to_csv(temporary, index=False, lineterminator="\n", quoting=quoting)


def without_guard(cell: str) -> str:
    """Take off the apostrophe that `write_csv` puts on."""
    return cell[1:] if cell.startswith("'") and _RUNS.match(cell, 1) else cell


def read_json(path: Path, *, version: int, keys: tuple[str, ...] = ()) -> dict[str, Any]:
    """Read a JSON file of format `version` or older, which must hold `keys`."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path}: damaged, not valid JSON ({error}).") from None
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise InputError(f"{path}: not written by whalebench, as it has no format_version.")
    if content["format_version"] > version:
        raise InputError(
            f"{path}: format version {content['format_version']} is newer than this whalebench "
            f"reads ({version}). Upgrade whalebench."
        )
    if missing := [key for key in keys if key not in content]:
        raise InputError(f"{path}: damaged, it lacks {', '.join(missing)}.")
    return content
