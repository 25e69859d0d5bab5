"""Where generated and downloaded files are kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """Return `WHALEBENCH_CACHE`, or else the user's cache folder."""
    folder = os.environ.get("WHALEBENCH_CACHE") or platformdirs.user_cache_dir("whalebench")
    return Path(folder).expanduser()
