"""Figures that compare models at every threshold, and at every loudness."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..benchmark import Fold
from ..benchmark.fold import columns_of
from ..metrics import tcr_at_nmr
from .style import GREY, PALETTE, figure, literal, source_of

_NMRS = np.geomspace(0.002, 1, 28)


def tradeoff(folds: Sequence[Fold]) -> Figure:
    """Draw each model's TCR against its NMR, as one threshold moves. Both are means over blocks.

    `folds` is a run, or any list of folds. A dot marks where the model's own thresholds put it.
    """
    with figure(1, 1, size=(7, 4.4), source=source_of(folds[0])) as (fig, ax):
        for number, name in enumerate(sorted({fold.model_name for fold in folds})):
            own = [fold for fold in folds if fold.model_name == name]
            tables = [[columns_of(one.scores, kind) for kind in ("truth", "score")] for one in own]
            curves = pd.DataFrame([[tcr_at_nmr(*two, nmr=nmr) for nmr in _NMRS] for two in tables])
            ax.plot(_NMRS, curves.mean(), c=PALETTE[number % 7], label=literal(name))
            chosen = pd.DataFrame([one.metrics for one in own])[["nmr", "tcr"]].mean()
            ax.plot(*chosen, "o", c=PALETTE[number % 7], mec="white", ms=8)
        ax.axvline(0.01, c=GREY, ls=":", lw=1)
        ax.set(xscale="log", xlabel="NMR: false alarms", ylabel="TCR: calls found", ylim=(0, 1))
        ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
        ax.legend(frameon=False, loc="upper left")
    return fig


def recall_by_snr(table: pd.DataFrame, *, source: str, fewest_calls: int = 20) -> Figure:
    """Draw the table of the study of that name, with a panel a class."""
    table = table[table["calls"] >= fewest_calls]
    classes, models = (sorted(table[name].unique()) for name in ("label", "model"))
    options = {"sharex": True, "sharey": True, "squeeze": False}
    with figure(1, len(classes), size=(9, 3.6), source=source, **options) as (fig, axes):
        for ax, label in zip(axes[0], classes, strict=True):
            for number, name in enumerate(models):
                own = table[(table["label"] == label) & (table["model"] == name)]
                style = {"c": PALETTE[number % 7], "marker": "osD^v"[number % 5], "ms": 4}
                ax.plot(own["snr_db"], own["found"] / own["calls"], label=literal(name), **style)
            ax.set(title=literal(label), xlabel="SNR of the box (dB)", ylim=(-0.02, 1.02))
        axes[0, 0].set(ylabel="Share of calls found")
        fig.legend(handles=axes[0, 0].lines, loc="outside upper right", ncols=4, frameon=False)
    return fig
