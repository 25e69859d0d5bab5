"""The commands that review a scan, compute its rates, and train a model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from click import argument, option

from ..errors import InputError, require_choice, warn
from .command import CLOCK, Result, app, as_text, shared
from .detecting import of_scan, rules_as_text, scan_folder

_READING = ("channel", "label_column", "reviewed", *CLOCK)
_RATE_HEADINGS = {
    "effort_s": "hours", "calls_per_h": "raw", "standardised_per_h": "standardised",
    "corrected_per_h": "corrected", "corrected_low": "95% from", "corrected_high": "to",
    "noise_db": "noise", "chorus_db": "chorus", "note": "note",
}  # fmt: skip
_TRAINING_HEADINGS = {
    "calls": "training calls",
    "validation_calls": "validation calls",
    "validation_f1": "validation F1",
    "windows": "windows",
}


@app.command()
@argument("table", type=Path)
@option("--precision", default=0.9, metavar="P", help="The precision that you want.")
@option("--scan", type=Path, metavar="DIR", help="What `detect` wrote, if it has been moved.")
@shared("label_column", "module")
def review(
    table: Path, precision: float, scan: Path | None, label_column: str | None, module: str | None
) -> Result:
    """Add a judged sample or annotated spans to a scan, and correct its rates.

    TABLE is the judged table of `export --sample`, or the folder of `export --spans`.
    """
    from ..monitoring.review.precision import check_precision, thresholds_for
    from ..monitoring.reviewing import review_sample, review_spans, spans_folder

    check_precision(precision)
    if folder := spans_folder(table):
        recalls = review_spans(folder, scan, label_column)
        text = f"Recall, with its 95% interval:\n\n{as_text(recalls)}"
        return Result({"classes": recalls.to_dict("index")}, text)
    steps = review_sample(table, scan, None, module)
    overall, wanted = thresholds_for(steps, None), thresholds_for(steps, precision)
    content = {"classes": overall.to_dict("index"), "for_precision": wanted.to_dict("index")}
    whole = wanted.astype({"detections": "Int64", "judged": "Int64"})
    text = (
        f"Precision, with its 95% interval:\n\n{as_text(overall)}\n\n"
        f"The lowest thresholds that reach {precision:g}:\n\n"
        + as_text(whole.astype(object).where(wanted.notna()))
    )
    return Result(content | {"wanted": precision, "steps": steps.to_dict("records")}, text)


@app.command()
@scan_folder
@option("--by", metavar="PERIOD", help="day, week or month; else by the recordings' span.")
@shared("module")
def rates(folder: Path, by: str | None, module: str | None) -> Result:
    """Calls per hour: raw, corrected for misses, and for false alarms too."""
    from ..monitoring.added_calls import measure
    from ..monitoring.rates import PERIODS, notes_in
    from ..monitoring.results import update_results, with_dates_as_text
    from ..monitoring.scan.folder import open_scan

    require_choice("period", by or "month", PERIODS)
    scan = open_scan(folder)
    measure(scan, scan.calls_by(scan.rules()), module=module)
    written = update_results(scan, by=by, with_rates=True)
    table, by = with_dates_as_text(written.rates.table), written.rates.by
    shown = table.set_index(["deployment", "label", "period"]).sort_index()[list(_RATE_HEADINGS)]
    shown = shown.assign(effort_s=shown["effort_s"] / 3600).rename(columns=_RATE_HEADINGS)
    lines = [f"Calls per hour, by {by}:\n\n{as_text(shown.dropna(axis=1, how='all'), 2)}\n"]
    levels = table[["deployment", "label", "above_db"]].dropna().drop_duplicates()
    for name, label, level in sorted(levels.itertuples(index=False)):
        unit = scan.site(name).level_unit
        lines.append(f"{label} in {name} counts the calls above {level:g} {unit}.")
    lines += (f"{key}: {why}" for key, why in notes_in(table).items())
    if scan.unmeasured:
        warn(scan.unmeasured)
    content = {"by": by, "rates": table.to_dict("records"), "path": folder, "files": written.files}
    return of_scan(scan, content, "\n".join([*lines, f"In {folder}: {', '.join(written.files)}"]))


@app.command()
@argument("data", type=Path, required=False)
@option("--out", type=Path, required=True, metavar="MODEL", help="A new or empty folder.")
@option(
    "--model",
    default="fcn",
    metavar="M",
    help="fcn, cnn, animal-spot, koogu or package.module:name.",
)
@option("--from", "start_from", metavar="MODEL", help="An fcn to fine-tune, or 'starter'.")
@option("--verdicts", type=Path, metavar="TABLE", help="A judged sample, with or without DATA.")
@option("--rate", type=int, metavar="HZ", help="Of the analysis: 250, or that of --from.")
@shared("profile", "set", "seed", "merge", *_READING)
def train(
    data: Path | None, out: Path, rate: int | None, overrides: Sequence[str], **given: Any
) -> Result:
    """Train one model on all of the data, or fine-tune one on a review.

    DATA is annotated audio, or a reviewed scan, or a folder of its spans.
    """
    from ..audio.problems import failures_among
    from ..audio.reading import ReadingOptions
    from ..datasets.folders import read_dataset
    from ..models.base import optional_dict
    from ..models.registry import parse_overrides
    from ..monitoring.scanning.model import rate_of_choice, rules_of
    from ..monitoring.train import check_unused, reviewed_folder, train

    if data is None and given["verdicts"] is None:
        raise InputError("Name DATA to train on, or a judged sample with --verdicts.")
    is_annotated = data is not None and reviewed_folder(data) is None
    if rate is None:
        rate = rate_of_choice(given["start_from"])
    elif not is_annotated and rate != rate_of_choice(given["start_from"]):
        raise InputError("--rate applies only to annotated audio. A model keeps its own rate.")
    settings = parse_overrides(overrides)
    check_unused(out)
    reading = ReadingOptions(rate=rate, **{name: given.pop(name) for name in _READING})
    dataset = read_dataset(data, reading, whole=True) if data and is_annotated else None
    model = train(dataset or data, out=out, settings=settings, **given)
    content = {"path": out, "name": model.name, "classes": list(model.classes)}
    content |= {"thresholds": model.thresholds, "rules": (rules := rules_of(model))}
    if verdicts := optional_dict(model, "training").get("verdicts"):
        content["verdicts"] = verdicts
    text = "".join(f"{line}\n" for line in describe_training(model))
    text += f"\n{model.name} is in {out}. `detect` will make calls by these rules:\n\n"
    failures = failures_among(dataset.problems if dataset else ())
    return Result(content, text + rules_as_text(rules), failures)


def describe_training(model: Any) -> Iterator[str]:
    """Yield what a model records of its training data and its validation."""
    import pandas as pd

    from ..models.base import history_of, optional_dict

    trained_on, training = optional_dict(model, "trained_on"), optional_dict(model, "training")
    if "hours" in trained_on:
        yield "Trained on {hours:.2f} reviewed hours in {files:,} files.".format(**trained_on)
    tables = {key: value for key, value in training.items() if isinstance(value, dict)}
    if counts := {name: tables[key] for key, name in _TRAINING_HEADINGS.items() if key in tables}:
        yield as_text(pd.DataFrame(counts))
    accuracies = pd.Series(history_of(model).get("val_accuracy"), dtype=float).dropna()
    if len(accuracies):
        yield f"The last validation accuracy is {accuracies.iloc[-1]:.3f}."
    if scores := tables.get("verdicts"):
        table = as_text(pd.DataFrame(scores).drop(columns="changed"))
        yield f"\nThe verdicts, and the F1 on those set aside:\n\n{table}"
