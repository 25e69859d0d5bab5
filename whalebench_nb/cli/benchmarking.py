"""The commands that score detectors: in the benchmark, against each other, or from their tables."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click import argument, option

from .._utils.console import say
from ..errors import InputError, warn
from .command import CLOCK, READING, Command, Result, app, as_text, shared

_OF_DETECTIONS = ("detections_label_column", "detections_timezone")
_EVENT_METRICS = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
_RANKING = {"map": "mAP", "mrr": "MRR"}


@app.command()
@argument("data", type=Path, required=False)
@option("--out", type=Path, required=True, metavar="RUN", help="The run folder. A run resumes.")
@option(
    "--model",
    multiple=True,
    metavar="M",
    help="cnn (the default), animal-spot, koogu, fcn or package.module:name. Repeatable.",
)
@option("--test", multiple=True, metavar="BLOCK", help="Hold out only this block. Repeatable.")
@shared("profile", "set", "seed", "merge")
@option(
    "--detections",
    multiple=True,
    metavar="[NAME=]PATH",
    help="Score another tool's table of detections, or a folder of them. Repeatable.",
)
@shared(*READING, *_OF_DETECTIONS, "workers", "scheduler")
def benchmark(data: Path | None, out: Path, **given: Any) -> Result:
    """Hold out each block in turn, train on the rest, and print Table 5.

    DATA is a folder of blocks. The default is the simulated site-years.
    """
    from .._utils.parallel import Cluster
    from ..audio.problems import failures_among
    from ..benchmark.cross_validation import run_benchmark
    from ..benchmark.scoring import from_option
    from ..datasets.detections import label_column_of_truth
    from ..datasets.inspection import list_notes
    from ..datasets.plan import make_plan, open_data
    from ..models.registry import parse_overrides

    reading, tools = {name: given[name] for name in READING}, dict.fromkeys(given["detections"])
    of_tools = {name.removeprefix("detections_"): given[name] for name in _OF_DETECTIONS}
    if not tools and any(of_tools.values()):
        raise InputError("--detections-label-column and --detections-timezone need --detections.")
    if tools and not given["model"] and given["overrides"]:
        raise InputError("--set changes the training of a network, and --detections trains none.")
    tables, column = [from_option(text).path for text in tools], reading["label_column"]
    if data and column and not label_column_of_truth(column, data, tables):
        reading["label_column"], of_tools["label_column"] = None, of_tools["label_column"] or column
    names = dict.fromkeys(given["model"] or ([] if tools else ["cnn"]))
    models = [*names, *(from_option(text, **of_tools) for text in tools)]
    choices = {name: given[name] for name in ("profile", "seed", "merge")}
    choices["settings"] = parse_overrides(given["overrides"])
    cluster = Cluster(given["workers"], given["scheduler"])
    plan = make_plan(open_data(data, **reading), **choices)
    notebooks = click.get_current_context().info_name == "batch"
    run = run_benchmark(plan, models, given["test"], out, notebooks=notebooks, cluster=cluster)
    for note in list_notes(plan.dataset):
        say(f"note: {note}")
    return _table_5(run, failures_among(plan.dataset.problems))


_BATCH = "Like benchmark, but run each fold as a notebook, with papermill."
app.add_command(
    Command("batch", callback=benchmark.callback, params=benchmark.params[:-1], help=_BATCH)
)


def _table_5(run: Any, failures: list[str]) -> Result:
    from ..benchmark.fold import COMPARED, METRIC_NAMES, PAPER_RULE
    from ..metrics import ALWAYS_NOISE_F

    content = {
        "folds": run.results.to_dict("records"),
        "summary": {
            model: {name: column[shown].to_dict() for name, shown in METRIC_NAMES.items()}
            for model, column in run.summary.items()
        },
        "full_protocol": not run.departures,
        "departures": run.departures,
        "problems": failures,
    }
    more = {"partial_as_noise_f": "F, partial as Noise", f"{PAPER_RULE}f": "F, paper's rule"}
    folds = run.results.set_index(["model", "block"]).filter([*COMPARED, *more])
    text = (
        f"{as_text(folds.rename(columns=COMPARED | more))}\n\n"
        f"Table 5: over the held-out blocks. Always answering Noise gives F = {ALWAYS_NOISE_F}.\n"
        f"{as_text(run.summary)}\n\n{run.describe()}"
    )
    return Result(content, text, failures)


@app.command()
@argument("runs", type=Path, nargs=-1, required=True, metavar="RUN...")
@option("--baselines", is_flag=True, help="Add the book's stored results on the same data.")
def compare(runs: tuple[Path, ...], baselines: bool) -> Result:
    """Compare the models of runs on the same data, over blocks and seeds."""
    from ..benchmark.comparison import compare
    from ..benchmark.fold import COMPARED

    found = compare(runs, baselines=baselines)
    means = found.summary.pivot_table("mean", "model", "metric", dropna=False)[list(COMPARED)]
    means = means.sort_values("f", ascending=False).rename(columns=COMPARED)
    text = "The data is SIMULATED audio.\n\n" * found.simulated + (
        "Means over the held-out blocks, from the highest F to the lowest:\n\n"
        f"{as_text(means.rename_axis(index=None, columns=None))}\n\n"
        "Their 95% intervals, from low to high:\n\n"
        f"{as_text(found.summary.set_index(['model', 'metric']))}\n\n"
        "Paired differences, model minus other, with 95% intervals:\n\n"
        f"{as_text(found.differences.set_index(['model', 'other', 'metric']))}\n\n"
        "If an interval includes 0, these blocks do not show which of the two is better.\n"
        "The folds share training data, so the intervals underestimate the uncertainty."
    )
    if found.summary["seeds"].min() == 1:
        text += "\nA model with one seed has no seed_std. Run it again with --seed in a new folder."
    tables = ("results", "summary", "differences")
    content = {name: getattr(found, name).to_dict("records") for name in tables}
    return Result(content | {"simulated": found.simulated}, text)


@app.group()
def score() -> None:
    """Score any tool's predictions."""


@score.command()
@argument("truth", type=Path)
@argument("predicted", type=Path)
def windows(truth: Path, predicted: Path) -> Result:
    """TCR, NMR, CMR and F for two tables with a row for each window.

    Both have a 0/1 column for each class, and one for Noise.
    """
    from ..annotations.formats import read_window_table
    from ..labels import NOISE
    from ..metrics import window_scores

    y_true = read_window_table(truth)
    y_pred = read_window_table(predicted, classes=list(y_true))
    try:
        scores = window_scores(y_true, y_pred)
    except InputError as error:
        raise InputError(f"{truth} and {predicted}: {error}") from None
    if not scores.windows[NOISE] or not scores.windows.drop(NOISE).any():
        warn(f"{truth}: F is undefined, as it takes both call windows and Noise windows.")
    metrics = scores.as_dict()
    text = "".join(f"{name.upper():<4}{value:.4f}\n" for name, value in metrics.items())
    text += f"\n{as_text(scores.confusion)}"
    if scores.absent:
        text += f"\n\nAbsent from the truth, and left out of the means: {', '.join(scores.absent)}."
    return Result(metrics | {"absent_classes": scores.absent}, text)


@score.command()
@argument("truth", type=Path)
@argument("predicted", type=Path)
@shared("iou", "merge", "channel", "label_column", *CLOCK, *_OF_DETECTIONS)
def events(truth: Path, predicted: Path, iou: float, merge: str, **given: Any) -> Result:
    """Precision, recall and F1 of single calls, by BioDCASE's rule.

    It also scores their ranking, their number and their timing. TRUTH and PREDICTED are tables of
    calls, or folders of them.
    """
    from ..audio.reading import ReadingOptions
    from ..datasets.detections import label_column_of_truth, read_event_tables, require_column
    from ..events.metrics import event_scores
    from ..labels import UNSURE, check_merge

    column, zone = map(given.pop, _OF_DETECTIONS)
    if column:
        require_column(predicted, column)
    both = ReadingOptions(**given)
    calls, detections, failures = read_event_tables(
        truth,
        predicted,
        replace(both, label_column=label_column_of_truth(both.label_column, truth, [predicted])),
        replace(both, label_column=column or both.label_column, timezone=zone or both.timezone),
        merge=check_merge(merge),
    )
    scores = event_scores(calls, detections, iou=iou, merge=merge)
    if scores.by_class.empty:
        raise InputError(f"{truth}: holds no labelled call to score against.")
    if unsure := int(detections["label"].isin(UNSURE).sum()):
        warn(f"{predicted}: left out, as they have no label: {unsure:,} detections.")
    if not scores.f1 and detections["file"].isin(calls["file"]).any():
        warn(f"{predicted}: nothing matches. Check the labels and, for clock times, --timezone.")

    by_class, counts = scores.by_class, ["tp", "fp", "fn"]
    content = {
        "classes": by_class[counts].to_dict("index"),
        **{name: getattr(scores, name) for name in _EVENT_METRICS | _RANKING},
        "measures": by_class.drop(columns=counts).to_dict("index"),
        "other_classes": scores.other_classes,
    }
    # mAP and MRR rank the classes of a file, and one class is always first.
    is_ranked = len(by_class) > 1 and not math.isnan(scores.map)
    shown = _EVENT_METRICS | (_RANKING if is_ranked else {})
    text = "".join(f"{heading:<10}{content[name]:.4f}\n" for name, heading in shown.items())
    text += f"\n{as_text(by_class.dropna(axis=1, how='all').astype(object).T)}"
    if others := ", ".join(f"{name} {count:,}" for name, count in scores.other_classes.items()):
        text += f"\n\nDetections of classes that the truth lacks, and not scored: {others}."
    return Result(content, text, failures)
