"""Where generated files are kept, and the arrays that the folds of a benchmark share.

An array is named by a hash of what it was made from, of its settings, and of the code that made
it. So none goes stale, and the folder can be moved, shared or deleted at any moment.
"""

import hashlib
import math
import os
import shutil
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path

import numpy as np
import platformdirs

from .._version import __version__
from ..errors import InputError
from ..windows import Array
from .files import atomic

LIMIT, DEFAULT_GB = "WHALEBENCH_CACHE_GB", 20
_KEPT_FREE = 2e9  # bytes, so that the cache never takes the room of a result
_SHARDS = 16  # Each folder gets its share of the limit, so that adding an array lists only one.
_CLOCK_STEP_S = 2  # of the coarsest file systems
_SOURCES = ("audio/*.py", "models/cnn.py", "models/fcn/*.py", "images.py", "windows.py")
_LIBRARIES = ("numpy", "scipy", "pillow", "soundfile", "soxr")


def cache_folder() -> Path:
    """Return `WHALEBENCH_CACHE`, or else the user's cache folder."""
    folder = os.environ.get("WHALEBENCH_CACHE") or platformdirs.user_cache_dir("whalebench")
    return Path(folder).expanduser()


def arrays_folder() -> Path:
    """Return the part of the cache that holds decoded audio and features."""
    return cache_folder() / "arrays"


def cached(source: Array | Path, settings: object, make: Callable[[], Array]) -> Array:
    """Return `make()`, which must follow from the content of `source` and `settings` alone."""
    return cached_for(source)(settings, make)


def cached_for(source: Array | Path) -> Callable[[object, Callable[[], Array]], Array]:
    """Return `cached` for several arrays of one source, which is then hashed once."""
    if isinstance(source, Path):
        content = file_hash(source)
    else:
        content = source.dtype.str + hashlib.sha256(np.ascontiguousarray(source).data).hexdigest()

    def fetch(settings: object, make: Callable[[], Array]) -> Array:
        key = hashlib.sha256(repr((content, settings, _code())).encode()).hexdigest()[:32]
        path = arrays_folder() / key[0] / f"{key}.npz"
        # A zip file has a checksum, so a damaged array is made anew like a missing one.
        with (
            suppress(Exception),
            zipfile.ZipFile(path) as archive,
            archive.open("array.npy") as file,
        ):
            stored: Array = np.lib.format.read_array(file, allow_pickle=False)
            if not file.read(1):
                return stored
        array = make()
        if not isinstance(source, Path) or file_hash(source) == content:
            _add(path, array)
        return array

    return fetch


def file_hash(path: Path) -> str:
    """Return a file's SHA-256, which is computed again only if the file has been touched."""
    try:
        facts = path.stat()
        if time.time() - facts.st_ctime < _CLOCK_STEP_S:  # the next change might not show
            return _hash_of.__wrapped__(path)
        return _hash_of(path, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


@lru_cache(maxsize=2**15)
def _hash_of(path: Path, *_: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def limit_bytes() -> float:
    """Return the size at which no more arrays are added."""
    given = os.environ.get(LIMIT) or DEFAULT_GB
    with suppress(ValueError):
        if 0 <= float(given) < math.inf:
            return float(given) * 1e9
    raise InputError(f"{LIMIT} must be a number of gigabytes, 0 or more, got {given!r}.")


def cached_bytes(shard: str = "*") -> int:
    """Return the size of the arrays on disk."""
    total = 0
    for path in arrays_folder().glob(f"{shard}/*"):
        with suppress(OSError):
            total += path.stat().st_size
    return total


def clear_cache() -> None:
    """Delete the arrays. A running job makes again whichever it needs."""
    shutil.rmtree(arrays_folder(), ignore_errors=True)


def _add(path: Path, array: Array) -> None:
    """Store an array if there is room. Without it the work is slower, and no different."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        room = limit_bytes() / _SHARDS - cached_bytes(path.parent.name)
        if array.nbytes <= min(room, shutil.disk_usage(path.parent).free - _KEPT_FREE):
            with atomic(path) as temporary:
                np.savez(temporary, array=array)


@cache
def _code() -> str:
    """Hash the release, the code that makes arrays, and the versions of its libraries."""
    package = Path(__file__).parents[1]
    sources = sorted(path for pattern in _SOURCES for path in package.glob(pattern))
    digest = hashlib.sha256(repr((__version__, *map(metadata.version, _LIBRARIES))).encode())
    for path in sources:
        digest.update(path.read_bytes())
    return digest.hexdigest()
