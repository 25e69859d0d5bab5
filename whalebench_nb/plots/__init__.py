"""One function a figure. Each returns a matplotlib Figure that says what data it shows."""

from .of_fold import confusion, learning_curves
from .of_imbalance import imbalance, window_shares
from .of_mistakes import mistakes
from .of_run import metrics
from .of_sound import gallery, model_inputs, window_labels
from .of_time import timelines

__all__ = [
    "confusion",
    "gallery",
    "imbalance",
    "learning_curves",
    "metrics",
    "mistakes",
    "model_inputs",
    "timelines",
    "window_labels",
    "window_shares",
]
