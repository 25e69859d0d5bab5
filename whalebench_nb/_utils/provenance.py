"""What software, hardware and code a result came from."""

import ast
import dis
import hashlib
import inspect
import platform
import re
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from .._version import __version__
from .parallel import cores

_LIBRARIES = ("numpy", "scipy", "pandas", "soxr", "pillow", "tensorflow", "keras")


def library_versions() -> dict[str, str]:
    """Return the versions that can change a score, without importing anything."""
    versions = {"whalebench": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def hardware() -> str:
    """Describe the processor, and any graphics card that TensorFlow has been given."""
    name = platform.processor() or platform.machine()
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            name = found[1]
    parts = [name, f"{cores()} core{'s' * (cores() > 1)}"]
    if tensorflow := sys.modules.get("tensorflow"):
        for device in tensorflow.config.get_visible_devices("GPU"):
            details = tensorflow.config.experimental.get_device_details(device)
            parts.append(details.get("device_name", "a GPU"))
    return ", ".join(parts)


def describe_code(model: object) -> dict[str, str]:
    """Return the `code` of `fold.json`: the release and, for a user's class, its name and hash."""
    kind = type(model)
    if _package_of(kind) == _package_of(describe_code):
        return {"release": __version__}
    source = "\n".join(_sources(kind, _package_of(kind), set()))
    return {
        "release": __version__,
        "module": kind.__module__,
        "qualname": kind.__qualname__,
        "sha256": hashlib.sha256(source.encode()).hexdigest(),
    }


def _sources(item: Any, package: str, seen: set[Any]) -> Iterator[str]:
    """Yield the text of a constant, or of a user's class or function and of all that it uses."""
    item = inspect.unwrap(getattr(item, "fget", item))
    if isinstance(item, str | int | float):
        yield repr(item)
    elif isinstance(item, tuple):
        for part in item:
            yield from _sources(part, package, seen)
    elif isinstance(item, type | FunctionType) and item not in seen and _is_own(item, package):
        seen.add(item)
        if isinstance(item, type):
            members = sorted(vars(item).items())
            used = [value for name, value in members if callable(value) or name[:2] != "__"]
            yield from _sources((*item.__bases__, *used), package, seen)
        else:
            yield _source_of(item.__code__)
            used = [item.__globals__.get(name) for name in _global_names(item.__code__)]
            used += [*inspect.getclosurevars(item).nonlocals.values(), item.__defaults__]
            yield from _sources(tuple(used), package, seen)


@cache  # the file may be edited while its old code still runs
def _source_of(code: CodeType) -> str:
    """Return a function's source without comments, or its bytecode if Python kept no source."""
    try:
        return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(code))))
    except (OSError, SyntaxError):
        parts = [_source_of(each) if inspect.iscode(each) else each for each in code.co_consts]
        return repr((code.co_code, code.co_names, parts))


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _global_names(inner)


def _is_own(item: Any, package: str) -> bool:
    """Say whether a class or function is in the model's `package`, or else in no library."""
    file = getattr(sys.modules.get(item.__module__), "__file__", None) or ""
    is_installed = file.startswith((sys.prefix, sys.base_prefix))
    is_library = is_installed or _package_of(item) in ("builtins", _package_of(describe_code))
    return _package_of(item) == package or not is_library


def _package_of(item: Any) -> str:
    return str(item.__module__).partition(".")[0]
