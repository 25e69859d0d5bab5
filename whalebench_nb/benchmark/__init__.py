"""Folds, run folders, and their execution through papermill."""

from .fold import Fold
from .run_folder import Run, load_run
from .running import run_fold

__all__ = ["Fold", "Run", "load_run", "run_fold"]
