"""What all figures share: their look, and the line that says where their data came from."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.pyplot as plt
import seaborn as sns
from matplotlib import dates
from matplotlib.figure import Figure

from ..benchmark import Fold
from ..benchmark.description import name_data, name_settings

PALETTE = sns.color_palette("colorblind")
GREY = "0.35"
WINDOW_COLOURS = {"call": PALETTE[0], "partial": PALETTE[1], "Noise": "0.8"}


@contextmanager
def figure(
    rows: int, columns: int, *, size: tuple[float, float], source: str, **options: Any
) -> Iterator[tuple[Figure, Any]]:
    """Yield a figure and its axes in the book's style, with `source` as a footnote."""
    with sns.axes_style("ticks", {"axes.spines.top": False, "axes.spines.right": False}):
        fig, axes = plt.subplots(rows, columns, figsize=size, layout="constrained", **options)
        plt.close(fig)  # or a notebook would show it twice: once open, and once returned
        fig.supxlabel(literal(source), fontsize=9, color=GREY)
        yield fig, axes


def literal(name: str) -> str:
    """Keep matplotlib from reading dollar signs in a user's names as a formula."""
    return name.replace("$", r"\$")


def source_of(fold: Fold) -> str:
    """Name the data, the profile and the seed of a fold's run."""
    data = name_data(fold.record["data"]["name"], simulated=fold.simulated)
    return f"Data: {data}; {name_settings(fold.record)}"


def date_axis(ax: Any) -> None:
    """Label an axis that counts days from 1970."""
    ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=13))
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    ax.set_xlabel("UTC")
