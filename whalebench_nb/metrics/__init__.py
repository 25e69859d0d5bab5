"""Metrics: pure functions of tables."""

from .intervals import mean_interval
from .windows import WindowScores, fitness, tcr_at_nmr, window_scores

__all__ = ["WindowScores", "fitness", "mean_interval", "tcr_at_nmr", "window_scores"]
