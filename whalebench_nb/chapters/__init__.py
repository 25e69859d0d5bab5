"""Everything that a chapter of the book imports besides `whalebench_nb` itself.

It is part of the package because a notebook in Colab has no other file beside it. It follows the
book and makes no promise: any name may change with the next release. A program should use only
`whalebench_nb`.
"""

from importlib import import_module
from typing import Any

# A module is loaded when one of its names is first asked for.
_NAMES = {
    ".cells": (
        "Check",
        "are_defaults",
        "built_fold",
        "choose_block",
        "join",
        "say",
        "show_origin",
        "slider",
    ),
    ".runs": (
        "STANDARD",
        "beside_reference",
        "fetch_run",
        "fetch_sample",
        "given_run",
        "keep",
        "on_library",
        "read_result",
        "run_to_show",
        "stored_run",
    ),
    ".season": ("judge_by_truth", "simulate_mooring", "true_calls", "true_rates"),
    ".studies": ("BASELINE", "ablation_study", "recall_by_snr", "single_call_study"),
    "..audio.library": ("contents",),
    "..benchmark.notebook": ("read_parameters",),
    "..datasets.inspection": ("list_problems",),
    "..events.calls": ("Boxes",),
    "..labels": ("MERGES", "class_name", "class_of", "classes_in"),
    "..plots.spectrograms": ("draw_annotations", "draw_spectrogram"),
    "..plots.style": (
        "block_label",
        "class_label",
        "in_paper_order",
        "model_colours",
        "model_label",
        "source_of",
        "style",
    ),
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(_MODULE_OF[name], __name__)
    return module if name == "style" else getattr(module, name)
