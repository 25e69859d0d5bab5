"""Reads and writes JSON files that carry their format's version."""

import errno
import json
import math
import os
from collections.abc import Mapping
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from ..errors import InputError, NewerFormatError
from .staging import atomic

T = TypeVar("T")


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


def read_json(
    path: Path,
    *,
    version: int,
    keys: tuple[str, ...] = (),
    advice: str = "",
) -> dict[str, Any]:
    """Read a JSON file of format `version` or older, which must hold `keys`.

    `advice` says what to do if it is damaged.
    """
    try:
        content = json.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path}: damaged, not valid JSON ({error}). {advice}".strip()) from None
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise InputError(f"{path}: not written by whalebench, as it has no format_version.")
    check_version(path, content["format_version"], version)
    if missing := [key for key in keys if key not in content]:
        raise InputError(f"{path}: damaged, it lacks {', '.join(missing)}. {advice}".strip())
    return content


def validated(kind: type[T], content: object, path: Path, advice: str = "") -> T:
    """Return what was read from `path` as the dataclass or other type that it must have."""
    from pydantic import ValidationError

    try:
        return cast(T, _adapter(kind).validate_python(content))
    except ValidationError as error:
        entry = ".".join(map(str, error.errors()[0]["loc"])) or "entry"
        raise InputError(f"{path}: damaged, it lacks a valid {entry}. {advice}".strip()) from None


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def check_version(path: Path, found: int, version: int) -> None:
    """Refuse a file that a later release wrote in a format of its own."""
    if found > version:
        raise NewerFormatError(
            f"{path}: format version {found} is newer than this whalebench reads ({version}). "
            "Upgrade whalebench."
        )
