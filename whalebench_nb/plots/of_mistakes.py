"""The windows that a fold's model got most wrong."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from ..benchmark import Fold
from ..benchmark.fold import columns_of
from ..benchmark.plan import Data
from ..errors import InputError
from ..labels import NOISE
from ..recordings import Dataset
from ..recordings.audio import decode
from ..simulation import default_data
from ..windows import WINDOW_S
from .of_sound import draw_spectrogram
from .style import GREY, figure, literal, source_of

_EACH = 3


def mistakes(fold: Fold, data: Data = None) -> Figure:
    """Draw the most confident false alarms and the clearest misses, from the fold's `data`."""
    if data is None and not fold.simulated:
        raise InputError(f"Give the folder {fold.record['data']['name']!r}, which holds the audio.")
    root = data.path if isinstance(data, Dataset) else Path(data or default_data())
    channel = fold.record["data"].get("reading", {}).get("channel", 1)
    with figure(2, _EACH, size=(8.5, 5.6), source=source_of(fold), sharey=True) as (fig, axes):
        fig.suptitle(literal(f"{fold.model_name} on {fold.block}"))
        for row, (kind, worst) in zip(axes, worst_windows(fold.scores).items(), strict=True):
            for ax, window in zip(row, worst.itertuples(), strict=False):
                samples = decode(root / window.file, channel)[0]
                draw_spectrogram(ax, samples, window.start_s, window.start_s + WINDOW_S)
                title = f"{kind}: {window.label}, score {window.score:.2g}"
                ax.set_title(literal(title), fontsize=10)
                ax.set_xlabel(literal(f"Seconds into\n{Path(window.file).stem}"), fontsize=9)
            for ax in row[len(worst) :]:
                ax.text(0.5, 0.5, "no more", ha="center", color=GREY, transform=ax.transAxes)
                ax.set_axis_off()
            row[0].set(ylabel="Frequency (Hz)")
    return fig


def worst_windows(scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the false alarms with the highest scores, and the misses with the lowest.

    No two of a kind overlap, and other files come before a second window of the same one.
    """
    values = columns_of(scores, "score")
    truth, said = (columns_of(scores, kind) == 1 for kind in ("truth", "predicted"))
    wrong = {
        "False alarm": said[values.columns].mul(truth[NOISE], axis=0),
        "Missed": truth[values.columns] & ~said[values.columns],
    }
    worst = {}
    for kind, flags in wrong.items():
        cells = values.where(flags).melt(var_name="label", value_name="score", ignore_index=False)
        left = cells.dropna().join(scores[["file", "start_s"]]).reset_index(drop=True)
        left = left.sort_values("score", ascending=kind == "Missed", kind="stable")
        ranked = left
        chosen: list[int] = []
        while len(left) and len(chosen) < _EACH:
            chosen.append(left.index[0])
            same_file = left["file"] == left["file"].iloc[0]
            overlaps = (left["start_s"] - left["start_s"].iloc[0]).abs() < WINDOW_S
            left = pd.concat([left[~same_file], left[same_file & ~overlaps]])
        worst[kind] = ranked.loc[chosen]
    return worst
