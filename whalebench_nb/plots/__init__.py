"""One function a figure. Each returns a matplotlib Figure that says what data it shows."""

from .of_calls import frame_scores, sweep
from .of_curves import tradeoff
from .of_fold import confusion, learning_curves
from .of_imbalance import imbalance, window_shares
from .of_mistakes import mistakes
from .of_run import metrics
from .of_scan import hours_of_day, long_term, season
from .of_sound import gallery, model_inputs, window_labels
from .of_time import timelines

__all__ = [
    "confusion",
    "frame_scores",
    "gallery",
    "hours_of_day",
    "imbalance",
    "learning_curves",
    "long_term",
    "metrics",
    "mistakes",
    "model_inputs",
    "season",
    "sweep",
    "timelines",
    "tradeoff",
    "window_labels",
    "window_shares",
]
