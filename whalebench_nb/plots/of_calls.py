"""Figures of single calls: a model's scores along a clip, and a sweep over thresholds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from ..detection.judging import MACRO, MICRO, best_of
from ..models import Scores
from ..windows import RATE
from .of_sound import draw_spectrogram
from .style import GREY, PALETTE, figure, literal


def frame_scores(
    samples: NDArray[Any],
    scores: Scores,
    classes: Sequence[str],
    calls: pd.DataFrame,
    *,
    source: str,
    span_s: tuple[float, float] | None = None,
) -> Figure:
    """Draw a clip with a box on each of `calls`, above each class's score.

    `source` says where the audio and the model are from, and `span_s` picks a part of the clip.
    """
    start_s, end_s = span_s or (0, len(samples) / RATE)
    middles_s = scores.start_s + scores.hop_s * np.arange(len(scores.values)) + scores.span_s / 2
    shown = (start_s - scores.span_s <= middles_s) & (middles_s <= end_s + scores.span_s)
    options = {"sharex": True, "height_ratios": [2, 1]}
    with figure(2, 1, size=(9, 4.8), source=source, **options) as (fig, (above, below)):
        draw_spectrogram(above, samples, start_s, end_s)
        for number, name in enumerate(classes):
            colour = PALETTE[number % 7]
            below.plot(
                middles_s[shown], scores.values[shown, number], c=colour, label=literal(name)
            )
            for call in calls[calls["label"] == name].itertuples():
                draw_box(above, call, colour)
        above.set(ylabel="Frequency (Hz)")
        below.set(xlabel="Time (s)", ylabel="Score", xlim=(start_s, end_s))
        fig.legend(loc="outside upper right", ncols=4, frameon=False)
    return fig


def draw_box(ax: Any, call: Any, colour: Any) -> None:
    """Outline a call so that it shows on light and dark alike."""
    size = (call.end_s - call.start_s, call.high_hz - call.low_hz)
    for edge, width in (("white", 2.6), (colour, 1.4)):
        ax.add_patch(Rectangle((call.start_s, call.low_hz), *size, fill=False, ec=edge, lw=width))


def sweep(table: pd.DataFrame) -> Figure:
    """Draw precision, recall and F-beta from `Scan.sweep`. A dot marks each best threshold."""
    titles = {"precision": "Precision", "recall": "Recall"}
    titles["f_beta"] = f"F{table.attrs['beta']:g}" if "beta" in table.attrs else "F-beta"
    classes = [name for name in table["label"].unique() if name not in (MICRO, MACRO)]
    styles: dict[str, dict[str, Any]] = {
        name: {"c": PALETTE[number % 7]} for number, name in enumerate(classes)
    }
    if len(classes) > 1:
        styles |= {MICRO: {"c": GREY, "ls": "--"}, MACRO: {"c": GREY, "ls": ":"}}
    best, source = best_of(table), table.attrs.get("source", "")
    with figure(1, 3, size=(9, 3.6), source=source, sharey=True, sharex=True) as (fig, axes):
        for ax, (measure, title) in zip(axes, titles.items(), strict=True):
            for name, style in styles.items():
                own = table[table["label"] == name]
                ax.plot(own["threshold"], own[measure], label=literal(name), **style)
                if name in best.index:
                    ax.plot(*best.loc[name, ["threshold", measure]], "o", c=style["c"], ms=5)
            ax.set(title=title, xlabel="Threshold", ylim=(0, 1.02))
        fig.legend(
            *axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=5, frameon=False
        )
    return fig
