"""What software and hardware a result came from."""

import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from ._version import __version__

THREAD_LIMITS = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OPENBLAS_NUM_THREADS")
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
    return f"{name}, {cores()} cores"


def cores() -> int:
    """Return how many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
