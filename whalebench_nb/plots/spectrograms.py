"""Spectrograms: of calls, of windows with their labels, of networks' inputs, and with scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from scipy import signal

from ..audio.timescale import to_true
from ..datasets.examples import CREDIT, Example
from ..images import cnn_images
from ..labels import EXCLUDED, MERGES, NOISE, label_windows
from ..models.animal_spot import animal_spot_inputs
from ..models.base import Scores
from ..models.koogu import koogu_inputs
from ..published import block_name
from ..windows import SAMPLE_RATE, WINDOW, WINDOW_S, Array
from .style import LEGEND_ROW, PALETTE, WIDTH, WINDOW_COLOURS, class_label, figure, model_label

_ORIGIN_STYLE = {
    "color": "white", "fontsize": 8.5, "ha": "right", "va": "top",
    "bbox": {"facecolor": "black", "alpha": 0.6, "pad": 1.5, "lw": 0},
}  # fmt: skip
_RANGE_DB = (-3, 30)  # around the median
_GALLERY_S, _SONG_HZ = 28, (10, 40)


def draw_spectrogram(
    ax: Any, samples: Array, start_s: float, end_s: float, rate: int = SAMPLE_RATE
) -> None:
    """Draw the spectrogram from `start_s` to `end_s` on `ax`, with frames of 256 samples."""
    first = max(0, round(start_s * rate) - SAMPLE_RATE)
    segment = samples[first : round(end_s * rate) + SAMPLE_RATE]
    segment = np.pad(segment, (0, max(0, 256 - len(segment))))
    hz, times_s, power = signal.spectrogram(segment, SAMPLE_RATE, "hann", 256, 240, 512)
    db = 10 * np.log10(power + 1e-24)
    low, high = np.median(db[(hz > 10) & (hz < 45)]) + np.array(_RANGE_DB) - 5
    extent = (*to_true(rate).seconds(first / SAMPLE_RATE + times_s[[0, -1]]), 0, rate / 2)
    ax.imshow(db, origin="lower", aspect="auto", extent=extent, cmap="magma", vmin=low, vmax=high)
    ax.set(xlim=(start_s, end_s), facecolor="black")


def draw_annotations(
    ax: Any, calls: pd.DataFrame, rate: int = SAMPLE_RATE, *, colour: Any = None
) -> None:
    """Draw the box of each call that is in view. A call with no band spans all frequencies.

    A box of a `colour` gets a white edge, so that it shows on the dark background.
    """
    edges = [("cyan", 1)] if colour is None else [("white", 2.6), (colour, 1.4)]
    first_s, last_s = ax.get_xlim()
    shown = calls[(calls["end_s"] > first_s) & (calls["start_s"] < last_s)]
    whole_band = {"low_hz": 0, "high_hz": rate / 2}
    for call in shown[shown["label"] != EXCLUDED].fillna(whole_band).itertuples():
        size = (call.end_s - call.start_s, call.high_hz - call.low_hz)
        for ec, lw in edges:
            ax.add_patch(Rectangle((call.start_s, call.low_hz), *size, fill=False, ec=ec, lw=lw))


def _start_around(example: Example, length_s: float) -> float:
    middle_s = example.calls[["start_s", "end_s"]].iloc[0].mean()
    return float(np.clip(middle_s - length_s / 2, 0, len(example.samples) / SAMPLE_RATE - length_s))


def gallery(examples: Mapping[str, Example]) -> Figure:
    """Draw a spectrogram of each call type, with the box of its annotation.

    This is the paper's Figure 2.

    Parameters
    ----------
    examples : dict of Example
        The result of `example_calls`, or a part of it.

    Returns
    -------
    Figure
        A panel for each example, which names its site-year or says that it is simulated.

    Examples
    --------
    >>> import whalebench_nb as wb
    >>> wb.plots.gallery(wb.example_calls())  # doctest: +SKIP
    """
    real = not all(example.simulated for example in examples.values())
    source = f"Real clips and their boxes: {CREDIT}" if real else "Data: SIMULATED audio"
    columns = min(2, len(examples))
    rows = -(-len(examples) // columns)
    size = (WIDTH, 0.7 + 2.05 * rows)
    with figure(rows, columns, size=size, source=source, squeeze=False) as (fig, axes):
        for ax in axes.flat[len(examples) :]:
            ax.remove()
        for ax, (label, example) in zip(axes.flat, examples.items(), strict=False):
            start_s = _start_around(example, _GALLERY_S)
            draw_spectrogram(ax, example.samples, start_s, start_s + _GALLERY_S)
            draw_annotations(ax, example.calls)
            if label in MERGES["ABZ"]:
                ax.set(ylim=_SONG_HZ)
            ax.set_title(class_label(label, 30), loc="left", fontsize=10)
            origin = block_name(example.source.partition(" (")[0])
            ax.text(0.98, 0.97, origin, transform=ax.transAxes, **_ORIGIN_STYLE)
            ax.set(xlabel="Time (s)", ylabel="Frequency (Hz)" * ax.get_subplotspec().is_first_col())
    return fig


def window_labels(example: Example, calls: pd.DataFrame | None = None) -> Figure:
    """Draw the spectrogram of a clip above its windows, each coloured by its label.

    Parameters
    ----------
    example : Example
        One of the clips from `example_calls`.
    calls : DataFrame, optional
        Annotations to use in place of the clip's, with the columns `start_s`, `end_s`, `low_hz`,
        `high_hz` and `label`.

    Returns
    -------
    Figure
        The lower panel has a bar for each window, which is a call, partial or Noise window. Dotted
        lines mark the start and the end of each call.

    Examples
    --------
    >>> import whalebench_nb as wb
    >>> wb.plots.window_labels(wb.example_calls()["Z"])  # doctest: +SKIP
    """
    calls = example.calls if calls is None else calls
    duration_s = len(example.samples) / SAMPLE_RATE
    labels = label_windows(calls, duration_s)
    kinds = np.select([labels[NOISE] == 1, labels["partial"] == 1], [NOISE, "partial"], "call")
    options = {"sharex": True, "height_ratios": [1, 1.2]}
    with figure(2, 1, size=(WIDTH, 5), source=f"Data: {example.source}", **options) as (fig, axes):
        draw_spectrogram(axes[0], example.samples, 0, duration_s)
        draw_annotations(axes[0], calls)
        axes[0].set(ylabel="Frequency (Hz)")
        colours = [WINDOW_COLOURS[kind] for kind in kinds]
        axes[1].barh(labels.index, WINDOW_S, left=labels["start_s"], height=0.7, color=colours)
        for edge_s in calls[["start_s", "end_s"]].to_numpy().ravel():
            axes[1].axvline(edge_s, color="black", lw=0.8, ls=":")
        axes[1].set(xlabel="Time (s)", ylabel="Window", ylim=(len(labels), -1))
        axes[1].yaxis.get_major_locator().set_params(integer=True)
        handles = [Patch(color=colour, label=kind) for kind, colour in WINDOW_COLOURS.items()]
        axes[1].legend(handles=handles, frameon=False, loc="upper right")
    return fig


def model_inputs(example: Example) -> Figure:
    """Draw the input that each of the paper's three networks gets for one window.

    Parameters
    ----------
    example : Example
        One of the clips from `example_calls`. The window is the 15 s around its call.

    Returns
    -------
    Figure
        A panel each for the CNN, ANIMAL-SPOT and Koogu. Louder sound is darker.
    """
    first = round(_start_around(example, WINDOW_S) * SAMPLE_RATE)
    window = example.samples[first : first + WINDOW]
    inputs = {  # each image, with a row per frequency from low to high, and its lowest frequency
        "cnn": (255 - cnn_images(window)[0, ::-1], 0),
        "animal-spot": (animal_spot_inputs(window[None])[0].T, 5),
        "koogu": (koogu_inputs(window[None])[0], 5),
    }
    source = f"Data: {example.source}"
    with figure(1, 3, size=(WIDTH, 3.3), source=source, sharey=True) as (fig, axes):
        for ax, (name, (image, low_hz)) in zip(axes, inputs.items(), strict=True):
            extent = (0, WINDOW_S, low_hz, SAMPLE_RATE / 2)
            # The scale starts at a low percentile, so that padding does not darken the image.
            style = {"origin": "lower", "aspect": "auto", "vmin": np.percentile(image, 20)}
            ax.imshow(image, "Greys", extent=extent, interpolation="none", **style)
            shape = f"{len(image)} bins × {image.shape[1]} frames"
            ax.set_title(f"{model_label(name)}\n{shape}", fontsize=9.5)
            ax.set_xlabel("Time (s)")
        axes[0].set(ylabel="Frequency (Hz)", ylim=(0, SAMPLE_RATE / 2))
    return fig


def frame_scores(
    samples: Array,
    scores: Scores,
    classes: Sequence[str],
    calls: pd.DataFrame,
    *,
    source: str,
    span_s: tuple[float, float] | None = None,
    rate: int = SAMPLE_RATE,
) -> Figure:
    """Draw a clip with a box on each of `calls`, above each class's score.

    Parameters
    ----------
    samples : array
        The clip.
    scores : Scores
        What a model's `scores` gave for the clip.
    classes : sequence of str
        The class of each column of the scores.
    calls : DataFrame
        The boxes to draw, with `start_s`, `end_s`, `low_hz`, `high_hz` and `label`.
    source : str
        Where the audio and the model are from. It is printed under the figure.
    span_s : (float, float), optional
        The start and the end of the part to draw, in seconds.
    rate : int
        The sampling rate of the clip, in Hz.

    Returns
    -------
    Figure
        The spectrogram, and the scores below it.
    """
    start_s, end_s = span_s or (0, len(samples) / rate)
    middles_s = scores.start_s + scores.hop_s * np.arange(len(scores.values)) + scores.span_s / 2
    shown = (start_s - scores.span_s <= middles_s) & (middles_s <= end_s + scores.span_s)
    options = {"sharex": True, "height_ratios": [2, 1]}
    size = (WIDTH, 4.4 + LEGEND_ROW * len(classes))
    with figure(2, 1, size=size, source=source, **options) as (fig, (above, below)):
        draw_spectrogram(above, samples, start_s, end_s, rate)
        for number, name in enumerate(classes):
            colour = PALETTE[number % 7]
            values = scores.values[shown, number]
            below.plot(middles_s[shown], values, c=colour, label=class_label(name, 60))
            draw_annotations(above, calls[calls["label"] == name], rate, colour=colour)
        above.set(ylabel="Frequency (Hz)")
        below.set(xlabel="Time (s)", ylabel="Score", xlim=(start_s, end_s))
        fig.legend(loc="outside upper left", frameon=False, labelspacing=0.3)
    return fig
