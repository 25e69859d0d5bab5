"""Metrics: pure functions of tables."""

from .windows import WindowScores, fitness, tcr_at_nmr, window_scores

__all__ = ["WindowScores", "fitness", "tcr_at_nmr", "window_scores"]
