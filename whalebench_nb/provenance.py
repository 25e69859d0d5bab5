"""What software and hardware a result came from."""

import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from ._version import __version__
from .threads import cores

_LIBRARIES = ("numpy", "scipy", "pandas", "soxr", "pillow", "tensorflow", "keras")


def library_versions() -> dict[str, str]:
    """Return the versions that can change a score, without importing anything."""
    versions = {"whalebench": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def hardware() -> str:
    """Describe the processor."""
    name = platform.processor() or platform.machine()
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            name = found[1]
    return f"{name}, {cores()} core{'s' * (cores() > 1)}"
