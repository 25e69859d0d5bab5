"""Metrics: pure functions of tables."""

from .events import EventScores, event_scores
from .intervals import mean_interval
from .windows import WindowScores, fitness, tcr_at_nmr, window_scores

__all__ = [
    "EventScores",
    "WindowScores",
    "event_scores",
    "fitness",
    "mean_interval",
    "tcr_at_nmr",
    "window_scores",
]
