"""Writes files so that none is ever seen half written, and reads the JSON files back.

A file is written under a hidden name and then renamed, and a folder has one writer at a time.
"""

import csv
import errno
import json
import math
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import is_dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from ..errors import InputError, NewerFormatError
from .console import say

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LONGEST_ENDING = 200  # bytes, so that the hidden name is allowed wherever the final one is
_TAG_LENGTH = 8  # hexadecimal digits, which keep the files of two writers apart
T = TypeVar("T")
_FORMULA = re.compile(r"\s*[=+@-]")
# A spreadsheet may part cells at semicolons and tabs too, but not within quotation marks.
_SEPARATOR = re.compile(r"[;\t\r]")
_LOCK = ".whalebench-lock"  # a file, since NFS cannot lock a folder


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden name beside `path`, for a file or a folder, and rename it on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name keeps its ending, by which Keras and papermill choose a format.
    ending = os.fsencode(path.name)[-_LONGEST_ENDING:].decode(errors="ignore")
    temporary = path.with_name(f".{uuid.uuid4().hex[:_TAG_LENGTH]}.{ending}")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
    finally:
        _remove(temporary)


def remove_leftovers(folder: Path, *patterns: str) -> None:
    """Remove what `atomic` left in killed processes. The caller must hold the folder's lock."""
    for pattern in patterns:
        for path in folder.glob(f".{'[0-9a-f]' * _TAG_LENGTH}.{pattern}"):
            _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def plain(value: Any) -> Any:
    """Return `value` as it would come back from strict JSON, in which NaN is null.

    >>> plain({"f": float("nan"), "band": (20, 30)})
    {'f': None, 'band': [20, 30]}
    """
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        value = value.tolist()
    if is_dataclass(value) and not isinstance(value, type):
        value = vars(value)
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def write_json(path: Path, content: Mapping[str, Any], *, version: int) -> None:
    """Write `content` as strict JSON, headed by its `format_version`."""
    text = json.dumps(plain({"format_version": version, **content}), indent=2, allow_nan=False)
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write(text + "\n")
        file.flush()
        try:
            os.fsync(file.fileno())  # or a power cut could cost the record of days of work
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
                raise


def read_json(path: Path, *, version: int, advice: str = "") -> dict[str, Any]:
    """Read a JSON file of format `version` or older. `advice` says what to do if it is damaged."""
    try:
        content = json.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path}: damaged, not valid JSON ({error}). {advice}".strip()) from None
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise InputError(f"{path}: not written by whalebench, as it has no format_version.")
    check_version(path, content["format_version"], version)
    return content


def validated(kind: type[T], content: object, path: Path, advice: str = "") -> T:
    """Return what was read from `path` as the dataclass or other type that it must have."""
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(kind).validate_python(content)
    except ValidationError as error:
        entry = ".".join(map(str, error.errors()[0]["loc"])) or "an entry"
        message = f"{path}: damaged, as {entry} is missing or wrong. {advice}"
        raise InputError(message.strip()) from None


def check_version(path: Path, found: int, version: int) -> None:
    """Refuse a file that a later release wrote in a format of its own."""
    if found > version:
        raise NewerFormatError(
            f"{path}: format version {found} is newer than this whalebench reads ({version}). "
            "Upgrade whalebench."
        )


def write_csv(path: Path, table: Any) -> None:
    """Write a DataFrame, with an apostrophe before any text that a spreadsheet would run."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    texts = table.select_dtypes(exclude=["number", "bool", "datetimetz"])
    cells = {name: column.unique() for name, column in texts.items()}
    is_risky = any(_SEPARATOR.search(str(cell)) for cell in chain(table, *cells.values()))
    guarded = [name for name in cells if any(inert(cell) is not cell for cell in cells[name])]
    table = table.assign(**{name: table[name].map(inert) for name in guarded})
    quoting = csv.QUOTE_NONNUMERIC if is_risky else None
    with atomic(path) as temporary:
        table.rename(columns=inert).to_csv(
            temporary, index=False, lineterminator="\n", quoting=quoting
        )


@contextmanager
def locked(folder: Path, *, wait: bool = False, waiting: str = "") -> Iterator[None]:
    """Lock `folder` against other writers. The lock ends with the process, however that ends.

    If another process has the lock, `wait` for it and print the message `waiting`, or else raise
    an `InputError`. On a network disk without file locks, the work goes on unlocked: a marker file
    in their place would outlive a killed job, and stop every later one.
    """
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, mode=0o666, fallback_to_soft=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise InputError(f"{folder}: another run is writing to it. Wait for that.") from None
        if waiting:
            say(waiting)
        lock.acquire()
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP):
            raise
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()


def n_in_common(*paths: Any) -> int:
    """Count the first letters, or the first folders of a list, in which all `paths` agree."""
    return len(os.path.commonprefix(paths))  # noqa: RUF071 (it need not end at a separator)


def holds_nothing(folder: Path) -> bool:
    """Say whether a folder is empty, but for what whalebench keeps there while it writes."""
    return all(path.name.startswith(".whalebench-") for path in folder.iterdir())
