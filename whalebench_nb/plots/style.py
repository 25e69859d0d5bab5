"""What all figures share: their look, and the line that says where their data came from."""

import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle, groupby
from typing import Any

import matplotlib.pyplot as plt
import seaborn as sns
from matplotlib import dates
from matplotlib.figure import Figure

from ..benchmark.fold import Fold, name_data, name_settings
from ..labels import class_name
from ..published import block_name

PALETTE: list[Any] = list(sns.color_palette("colorblind"))
_STYLE: Any = {"axes.spines.top": False, "axes.spines.right": False, "font.family": "DejaVu Sans"}
GREY = "0.35"
WINDOW_COLOURS = {"call": PALETTE[0], "partial": PALETTE[1], "Noise": "0.8"}
# A figure of this width, in inches, can still be read on a phone with text of 10 points.
WIDTH = 5.6
DPI = 150
LEGEND_ROW = 0.2  # in inches
_MODELS = {  # the printed name, and the index in the palette
    "cnn": ("CNN", 0),
    "animal-spot": ("ANIMAL-SPOT", 1),
    "koogu": ("Koogu", 2),
    "fcn": ("fcn", 4),
}
_STORED = "stored-"  # before the name of a model whose folds come with the book


@contextmanager
def figure(
    rows: int, columns: int, *, size: tuple[float, float], source: str, **options: Any
) -> Iterator[tuple[Figure, Any]]:
    """Yield a figure and its axes in the book's style, with `source` as a footnote."""
    # A notebook sets itself up for the first figure, and the end of a style would undo that.
    fig = plt.figure(figsize=size, dpi=DPI, layout="constrained", facecolor="white")
    plt.close(fig)  # otherwise a notebook would show it twice
    with sns.axes_style("ticks"), plt.rc_context(_STYLE):
        axes = fig.subplots(rows, columns, **options)
        footnote = textwrap.fill(source, round(14 * size[0]))
        fig.supxlabel(literal(footnote), fontsize=9, color=GREY)
        yield fig, axes


def source_of(*folds: Fold) -> str:
    """Return the footnote for folds: their data, profile and seed, by model if those differ."""
    data = name_data(folds[0].record["data"]["name"], simulated=folds[0].simulated)
    settings = {fold.model_name: name_settings(fold) for fold in folds}
    if len(set(settings.values())) == 1:
        return f"Data: {data}; {name_settings(folds[0])}"
    groups = groupby(in_paper_order(settings), settings.get)
    return "; ".join([f"Data: {data}", *(f"{', '.join(names)}: {text}" for text, names in groups)])


def name_held_out(fold: Fold) -> str:
    """Name the held-out block of a fold for a title, and say whether it is simulated."""
    return block_label(fold.block) + ", simulated" * fold.simulated


def literal(name: str) -> str:
    """Escape dollar signs, which matplotlib would read as the start of a formula."""
    return name.replace("$", r"\$")


def class_label(label: str, width: int = 80) -> str:
    """Return the full name of a class, wrapped to lines of about `width` characters."""
    unbroken = class_name(label).replace(" Hz", "\N{NO-BREAK SPACE}Hz")
    lines = textwrap.fill(unbroken, width, break_long_words=False)
    return literal(lines.replace("\N{NO-BREAK SPACE}", " "))


def model_label(name: str, width: int = 80) -> str:
    """Return the name of a model as the paper prints it, in lines of about `width` characters."""
    model = name.removeprefix(_STORED)
    printed = "stored " * (model != name) + (_MODELS[model][0] if model in _MODELS else model)
    return literal(textwrap.fill(printed, width, break_long_words=False))


def in_paper_order(models: Iterable[str]) -> list[str]:
    """List each model once: the built-in ones, others in the given order, and then stored ones."""
    place = {name: number for number, name in enumerate(_MODELS)}
    place |= {_STORED + name: len(_MODELS) + 1 + number for name, number in place.items()}
    return sorted(dict.fromkeys(models), key=lambda name: place.get(name, len(_MODELS)))


def block_label(block: str, width: int = 80) -> str:
    """Return the printed name of a block, wrapped to lines of about `width` characters."""
    return literal(textwrap.fill(block_name(block), width, break_long_words=False))


def model_colours(names: Iterable[str]) -> dict[str, Any]:
    """Give each model a colour. A built-in model has the same one in every figure."""
    spare, numbers = cycle([9, 3, 5, 6, 8]), {}
    for name in (names := list(names)):
        model = name.removeprefix(_STORED)
        is_free = model in _MODELS and (model == name or model not in names)
        numbers[name] = _MODELS[model][1] if is_free else next(spare)
    return {name: PALETTE[number] for name, number in numbers.items()}


class _DatesFromFirst(dates.ConciseDateFormatter):
    """Prints the month or the day of the first tick in the corner, and not that of the last."""

    def format_ticks(self, values: Any) -> list[str]:
        return list(super().format_ticks(values[::-1]))[::-1]  # type: ignore[no-untyped-call]


def date_axis(ax: Any) -> None:
    """Label the x axis with dates. Its values must be days since 1970."""
    ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=8))
    ax.xaxis.set_major_formatter(_DatesFromFirst(locator))  # type: ignore[no-untyped-call]
    ax.set_xlabel("UTC")
