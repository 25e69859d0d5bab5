"""One function for each figure. Each returns a matplotlib Figure that names its data."""

from importlib import import_module
from typing import Any

# A module is loaded when one of its figures is first asked for.
_FIGURES = {
    ".folds": ("confusion", "learning_curves", "mistakes", "timelines"),
    ".results": ("imbalance", "metrics", "sweep", "tradeoff", "window_shares"),
    ".spectrograms": ("frame_scores", "gallery", "model_inputs", "window_labels"),
    "..monitoring.plots": ("date_by_hour", "hours_of_day", "long_term", "rates", "season"),
}
_MODULE_OF = {name: module for module, names in _FIGURES.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
