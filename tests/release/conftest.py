"""What `make check` needs besides Python. A missing tool fails the check, and never skips it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def site():
    folder = ROOT / "_build" / "html"
    assert (folder / "index.html").exists(), "Build the book first: make book"
    return folder


@pytest.fixture(scope="session")
def tool():
    """Find a program by an environment variable, or else on the PATH."""

    def find(variable, *names):
        for name in [os.environ[variable]] if variable in os.environ else names:
            path = shutil.which(name)
            if path and not subprocess.run([path, "--version"], capture_output=True).returncode:
                return path
        pytest.fail(f"{names[0]} is missing. Install it, or set {variable} to its path.")

    return find
