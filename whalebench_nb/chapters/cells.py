"""What a chapter's cells use: checks, sliders, computed sentences, and the choice of a fold."""

import base64
import html
import inspect
import io
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import numpy as np
from IPython.display import HTML, Markdown, display
from matplotlib.figure import Figure

from ..benchmark.cross_validation import run_fold
from ..benchmark.fold import Fold
from ..benchmark.results import Run, load_run
from ..datasets.folders import Dataset
from ..datasets.plan import make_plan
from ..errors import require_choice
from ..labels import ALL_MERGES
from .runs import StoredResult, describe_origins, stored_origins

CORRECT, WRONG, UNANSWERED = "Correct", "Not right yet", "Not answered yet"
Value = TypeVar("Value")
# The handler is an attribute, and not a script, so that the same HTML works in Colab.
_ON_INPUT = (
    "const box = this.closest('.slider'), frames = box.querySelectorAll('img');"
    "frames.forEach((frame, i) => frame.style.display = i == this.value ? 'block' : 'none');"
    "const shown = frames[this.value].dataset.value;"
    "box.querySelector('output').value = shown; this.setAttribute('aria-valuetext', shown);"
)


@dataclass(frozen=True)
class Check:
    """Compares an answer with the expected one when it is called, and prints the verdict.

    Parameters
    ----------
    expected : number, array, text, set or function
        The right answer. A function takes the answer, and returns whether it is right.
    hint : str
        What to tell the student after a wrong answer.
    tolerance : float
        How far a number may be from the expected one.

    Examples
    --------
    >>> check = Check(125, hint="It is half of the sampling rate.")
    >>> check(...)
    Not answered yet. Replace each `...` with your code, and run the cell again.
    >>> check(250)
    Not right yet. It is half of the sampling rate.
    >>> check(250 / 2)
    Correct: 125
    """

    expected: Any | Callable[[Any], bool]
    hint: str
    tolerance: float = 1e-6

    def __call__(self, answer: Any) -> None:
        parts = answer if isinstance(answer, list | tuple) else [answer]
        if any(part is Ellipsis for part in parts):
            print(f"{UNANSWERED}. Replace each `...` with your code, and run the cell again.")
        elif not self._is_correct(answer):
            print(f"{WRONG}. {self.hint}")
        elif isinstance(answer, int | float | np.number):
            number_format = ",.4g" if abs(float(answer)) < 1000 else ",.0f"
            print(f"{CORRECT}: {answer:{number_format}}")
        else:
            print(f"{CORRECT}: {answer}" if isinstance(answer, str) else f"{CORRECT}.")

    def _is_correct(self, answer: Any) -> bool:
        try:
            if callable(self.expected):
                return bool(self.expected(answer))
            if isinstance(self.expected, set):
                return set(answer) == self.expected
            if isinstance(self.expected, str):
                return isinstance(answer, str) and answer == self.expected
            return np.shape(answer) == np.shape(self.expected) and np.allclose(
                answer, self.expected, rtol=0, atol=self.tolerance, equal_nan=True
            )
        except (TypeError, ValueError, AttributeError, KeyError):  # the answer has the wrong type
            return False


def say(*sentences: str) -> None:
    """Show computed sentences, in Markdown, as one paragraph. Empty strings are left out."""
    display(Markdown(" ".join(filter(None, sentences))))


def join(items: Iterable[object]) -> str:
    """Join items with commas and "and", as in a sentence.

    >>> join(["A", "B", "Z"]), join(["A"])
    ('A, B and Z', 'A')
    """
    *first, last = [str(item) for item in items] or ["none"]
    return f"{', '.join(first)} and {last}" if first else last


def show_origin(*results: Run | StoredResult) -> None:
    """Show the command, commit, hardware and data of results, in a box that the reader can open."""
    details = [
        describe_origins(result) if isinstance(result, Run) else result.describe()
        for result in results
    ]
    stored = all(isinstance(result, StoredResult) or stored_origins(result) for result in results)
    summary = f"Where {'these stored' if stored else 'these'} results come from"
    text = html.escape("\n\n".join(details))
    display(
        HTML(f'<details class="origin"><summary>{summary}</summary><pre>{text}</pre></details>')
    )


def slider(
    draw: Callable[[Value], Figure],
    values: Sequence[Value],
    *,
    label: str,
    start: Value,
    show: Callable[[Value], str] = str,
) -> Any:
    """Draw a figure for each of `values`, and return them with a slider that chooses one.

    `draw` makes the figure for one value, always of the same size. `start` is the value that is
    shown first, and `show` turns a value into text. The slider needs no kernel and no network.
    """
    first, label = list(values).index(start), html.escape(label)
    texts = [html.escape(show(value)) for value in values]
    frames = "".join(
        f'<img alt="The figure for this setting. {label}: {text}" data-value="{text}" '
        f'style="display: {"block" if number == first else "none"}; width: 100%" '
        f'src="data:image/webp;base64,{_as_base64_webp(draw(value))}">'
        for number, (value, text) in enumerate(zip(values, texts, strict=True))
    )
    return HTML(
        f'<div class="slider" style="max-width: 640px"><label style="display: block">{label}: '
        f'<output style="font-weight: bold">{texts[first]}</output>'
        f'<input type="range" min="0" max="{len(values) - 1}" value="{first}" autocomplete="off" '
        f'aria-label="{label}" aria-valuetext="{texts[first]}" '
        f'style="display: block; width: 100%; height: 2.2em" oninput="{_ON_INPUT}">'
        f"</label>{frames}</div>"
    )


def _as_base64_webp(fig: Figure) -> str:
    buffer = io.BytesIO()
    fig.savefig(buffer, format="webp", dpi=140, pil_kwargs={"quality": 80})
    plt.close(fig)
    return base64.b64encode(buffer.getvalue()).decode()


def choose_block(blocks: Iterable[str], block: str | None, usual: str = "kerguelen2014") -> str:
    """Return `block`. None stands for the `usual` site-year if it is there, or else the last."""
    names = list(blocks)
    if block is None:
        return next((name for name in names if usual in name), names[-1])
    require_choice("block", str(block), names)
    return str(block)


def are_defaults(**options: Any) -> bool:
    """Say whether these options of `run_fold` are those of the stored results."""
    defaults = inspect.signature(run_fold).parameters
    return all(value in ({}, defaults[name].default) for name, value in options.items())


def built_fold(
    dataset: Dataset, block: str, *, model: str, out: Any, **options: Any
) -> Fold | None:
    """Return the fold that `run_fold` would train, if the build of the book has trained it."""
    if out is not None or not (folder := os.environ.get("WHALEBENCH_RUN")):
        return None
    plan = make_plan(dataset, merge=ALL_MERGES, **options)
    untrained = plan.make_model(model)
    wanted = (untrained.name, block, plan.settings(untrained), dataset.fingerprint)
    for fold in load_run(folder):
        if (fold.model_name, fold.block, fold.record["settings"], fold.fingerprint) == wanted:
            return fold
    return None
