"""Figures of how much of the audio is Noise, and of what follows from that."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..benchmark.description import name_data
from .style import PALETTE, WINDOW_COLOURS, figure, literal

_PANELS = {
    "accuracy": "Accuracy",
    "false_classification_rate": "False classification rate",
    "mean_recall": "Mean recall, Noise included",
    "call_recall": "Mean recall of the calls",
}


def _data_of(table: pd.DataFrame) -> str:
    first = table.iloc[0]
    return f"Data: {name_data(first['data'], simulated=first['simulated'])}"


def window_shares(counts: pd.DataFrame) -> Figure:
    """Draw each block's shares of call, partial and Noise windows, from `window_counts`."""
    kinds = counts[list(WINDOW_COLOURS)]
    shares = kinds.div(kinds.sum(axis=1), axis=0).sort_values("call")
    size = (8, 1.5 + 0.3 * len(shares))
    with figure(1, 1, size=size, source=_data_of(counts)) as (fig, ax):
        names, lefts = [literal(name) for name in shares.index], shares.cumsum(axis=1) - shares
        for kind, colour in WINDOW_COLOURS.items():
            ax.barh(names, shares[kind], left=lefts[kind], color=colour, label=kind)
        ax.set(xlabel="Share of the block's windows", xlim=(0, 1))
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        fig.legend(loc="outside upper center", ncols=3, frameon=False)
    return fig


def imbalance(study: pd.DataFrame) -> Figure:
    """Draw the paper's Figure 1 from `imbalance_study`: the mean over seeds, and their range."""
    seeds = ", ".join(map(str, study["seed"].unique()))
    source = f"{_data_of(study)}; profile {study['profile'].iloc[0]}, seeds {seeds}"
    with figure(2, 2, size=(8, 6), source=source, sharex=True, sharey=True) as (fig, axes):
        for ax, (name, title) in zip(axes.flat, _PANELS.items(), strict=True):
            trained = study.groupby("train_noise")
            for (share, rows), colour, marker in zip(trained, PALETTE, "os", strict=False):
                over_seeds = rows.groupby("test_noise")[name]
                low, mean, high = over_seeds.min(), over_seeds.mean(), over_seeds.max()
                ax.fill_between(mean.index, low, high, color=colour, alpha=0.2, lw=0)
                label = f"trained with {share:.0%} Noise"
                ax.plot(mean, marker=marker, ms=4, color=colour, label=label)
            ax.set(title=title, ylim=(-0.02, 1.02), xlabel="Noise in the test set")
            ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            ax.label_outer()
        fig.legend(handles=axes[0, 0].lines, loc="outside upper center", ncols=2, frameon=False)
    return fig
