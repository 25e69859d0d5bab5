"""One function a figure. Each returns a matplotlib Figure that says what data it shows."""

from .fold import confusion, learning_curves
from .results import metrics

__all__ = ["confusion", "learning_curves", "metrics"]
