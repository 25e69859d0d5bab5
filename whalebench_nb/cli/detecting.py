"""The commands that run a model over recordings, and turn its scores into calls."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import argument, option

from .._utils.console import say
from ..errors import InputError
from .command import CLOCK, Result, app, as_text, shared

if TYPE_CHECKING:
    from ..monitoring.export import Export
    from ..monitoring.scan.folder import StoredScan
    from ..monitoring.scan.rules import Rules, Threshold

scan_folder = argument("folder", type=Path, metavar="DIR")
against_truth = shared("truth", "iou", "2d", "gap", "shortest", "label_column", "reviewed", *CLOCK)


@app.command()
@argument("audio", type=Path, nargs=-1, required=True)
@option("--out", type=Path, required=True, metavar="DIR", help="The results. A run resumes in it.")
@option("--model", metavar="MODEL", help="What `train` wrote. Else DIR's own, or the starter.")
@option(
    "--sensitivity",
    type=float,
    metavar="DB",
    help="In dB re full scale per µPa, for levels in dB re 1 µPa.",
)
@option("--position", metavar="LAT,LON", help="For local time and night in the report.")
@shared("module", "channel", *CLOCK, "workers", "scheduler")
def detect(
    audio: Sequence[Path], out: Path, model: str | None, module: str | None, **given: Any
) -> Result:
    """Scan recordings, and write their raw scores, calls, presence and a report."""
    from .._utils.parallel import Cluster
    from ..audio.reading import ReadingOptions
    from ..monitoring.results import measure_new_months, update_results
    from ..monitoring.scan.recordings import Site
    from ..monitoring.scanning.update import update_scan

    site = Site.of(given.pop("sensitivity"), given.pop("position"))
    cluster = Cluster(given.pop("workers"), given.pop("scheduler"))
    reading = ReadingOptions(**given)
    scan, scanned = update_scan(audio, model, out, reading, site, module=module, cluster=cluster)
    measure_new_months(scan, model, module)
    written = update_results(scan)
    if reused := sum(bool(entry.raw) for entry in scan.files) - scanned:
        say(f"note: {scanned:,} files scanned; the scores of {reused:,} were there already.")
    return _exported(scan, scan.rules(), written, scan.failures, scanned=scanned, reused=reused)


@app.command()
@scan_folder
@option("--beta", default=1.0, metavar="B", help="The weight of recall against precision.")
@against_truth
def sweep(folder: Path, beta: float, iou: float, areas: bool, **given: Any) -> Result:
    """Precision, recall and F-beta over thresholds. The best become the scan's own."""
    from ..monitoring import evaluation
    from ..monitoring.results import update_results

    scan, rules, truth, failures = _with_truth(folder, **given)
    table = evaluation.sweep(scan, truth, rules, iou=iou, areas=areas, beta=beta)
    best, chosen = evaluation.save_sweep(scan, table, rules)
    update_results(scan, chosen)
    files = evaluation.SWEEP_FILES
    text = (
        f"The best F{beta:g} of {scan.model_name}, at an IoU of {iou:g}:\n\n{as_text(best)}\n\n"
        f"In {folder}: {', '.join(files)}. The scan now uses these thresholds."
    )
    return of_scan(scan, {"best": best.to_dict("index"), "files": files}, text, failures)


@app.command()
@scan_folder
@shared("threshold")
@against_truth
def confusion(folder: Path, iou: float, areas: bool, **given: Any) -> Result:
    """Which class each true call was taken for, with a background row and column."""
    from ..monitoring import evaluation

    scan, rules, truth, failures = _with_truth(folder, **given)
    counts = evaluation.confusion(scan, truth, rules, iou=iou, areas=areas)
    return of_scan(scan, {"confusion": counts.to_dict("index")}, as_text(counts), failures)


def _with_truth(
    folder: Path,
    truth: Path,
    gap: float | None,
    shortest: float | None,
    threshold: Sequence[str] = (),
    **given: Any,
) -> tuple["StoredScan", "Rules", Any, list[str]]:
    """Return a scan, its rules, its annotated audio, and what of that could not be used."""
    from ..audio.problems import failures_among
    from ..audio.reading import ReadingOptions
    from ..datasets.folders import read_dataset
    from ..monitoring.scan.folder import open_scan

    scan = open_scan(folder)
    rules = scan.rules(_thresholds(threshold), gap, shortest)
    reading = ReadingOptions(scan.channel_name, rate=scan.analysis_rate, **given)
    dataset = read_dataset(truth, reading, whole=True)
    return scan, rules, dataset, failures_among(dataset.problems)


@app.command()
@scan_folder
@shared("threshold", "gap", "shortest")
@option(
    "--format",
    "form",
    metavar="F",
    help="csv (the default), raven, raven-combined, audacity, biodcase.",
)
@option("--sample", type=int, metavar="N", help="N detections to judge, for precision.")
@option("--spans", type=int, metavar="N", help="N clips to annotate, for recall.")
@option("--out", type=Path, metavar="FOLDER", help="If not within DIR.")
@shared("seed")
def export(
    folder: Path, form: str | None, sample: int | None, seed: int, out: Path | None, **given: Any
) -> Result:
    """Filter the raw scores, then merge them into calls, and write those."""
    from ..monitoring.export import export
    from ..monitoring.results import update_results
    from ..monitoring.scan.folder import open_scan

    rule = _thresholds(given["threshold"]), given["gap"], given["shortest"]
    is_new_rule = rule != (None, None, None)
    if given["spans"] is not None:
        if is_new_rule or form is not None or sample is not None:
            raise InputError("--spans writes audio alone, and takes only --seed and --out.")
        return _export_spans(folder, given["spans"], seed, out)
    if seed and sample is None:
        raise InputError("--seed chooses the random sample, so it needs --sample or --spans.")
    scan, form = open_scan(folder), (form or ("csv" if sample is None else "raven")).lower()
    rules = scan.rules(*rule)
    if sample is not None:
        if not form.startswith("raven"):
            raise InputError("--sample writes a Raven table, and takes no other --format.")
        result = _export_sample(scan, rules, sample, seed, out)
    elif form == "csv":
        result = _exported(scan, rules, update_results(scan, rules, out=out), [])
    else:
        written = export(scan, rules, form, out)
        result = _exported(scan, rules, written, written.failures)
    if is_new_rule and not out:
        update_results(scan, rules)
        say("note: every command now uses this rule. `--threshold model` restores the model's own.")
    return result


def _thresholds(options: Sequence[str]) -> "Threshold":
    """Read the values of `--threshold`: a number, CLASS=NUMBER for some, a file, or "model"."""
    limits = {}
    for text in options:
        name, equals, number = text.rpartition("=")
        try:
            limits[name if equals else ""] = float(number)
        except ValueError:
            if len(options) == 1 and (text == "model" or Path(text).exists()):
                return text
            advice = "give a number, CLASS=NUMBER, a sweep's thresholds.json, or 'model'."
            raise InputError(f"--threshold {text}: {advice}") from None
    if "" in limits and len(options) > 1:
        raise InputError("--threshold: give one number for all classes, or CLASS=NUMBER for each.")
    return limits.get("", limits or None)


def _exported(
    scan: "StoredScan", rules: "Rules", written: "Export", failures: list[str], **more: int
) -> Result:
    summary, files = written.summary, written.files
    n_calls = int(summary.iloc[:, 2:].sum().sum())
    content = {"calls": n_calls, "rules": rules, "deployments": summary.to_dict("index")}
    content |= {"path": written.folder, "files": files, "problems": failures}
    text = f"{n_calls:,} calls by {scan.model_name}.\n\n{as_text(summary, 2)}\n"
    if summary.isna().any(axis=None):
        text += "A dash marks a class that the recordings' rate cannot hold.\n"
    named = ", ".join(files) if len(files) <= 5 else f"{len(files):,} tables"
    text += f"\n{rules_as_text(rules)}\n\nIn {written.folder}: {named}"
    if scan.unmeasured:
        say(f"note: {scan.unmeasured}")
    return of_scan(scan, more | content, text, failures)


def _export_sample(
    scan: "StoredScan", rules: "Rules", count: int, seed: int, out: Path | None
) -> Result:
    from ..monitoring.review.sample import PAGE, write_sample
    from ..monitoring.review.verdicts import TABLE

    folder, calls = write_sample(scan, rules, count, seed, out)
    content = {"calls": len(calls), "rules": rules, "path": folder, "files": [TABLE, PAGE]}
    content |= {"deployments": scan.summary(calls).to_dict("index"), "problems": []}
    text = (
        f"{len(calls):,} detections by {scan.model_name} are in {folder}. Judge them in {PAGE}, "
        f"or in {TABLE} with Raven. Then give the saved table to `whalebench review`."
    )
    return of_scan(scan, content, text)


def _export_spans(scan: Path, count: int, seed: int, out: Path | None) -> Result:
    from ..monitoring.review.spans import export_spans, read_clips

    folder = export_spans(scan, count, seed=seed, out=out)
    clips = [span.clip for span in read_clips(folder).spans]
    text = (
        f"{len(clips):,} clips are in {folder}. Mark every call in each, in Raven or Audacity, "
        f"and save the table beside its clip. Then run:\n\nwhalebench review {folder}"
    )
    return Result({"path": folder, "files": clips}, text)


def of_scan(
    scan: "StoredScan", content: Mapping[str, Any], text: str, failures: Sequence[str] = ()
) -> Result:
    """Return a result that names the scan's model, and remind the user if that is the starter."""
    if scan.notice:
        say(f"note: {scan.notice}")
    model = {"model": scan.model_name, "starter": scan.model["starter"]}
    return Result({**model, **content}, text, failures)


def rules_as_text(rules: "Rules") -> str:
    """Format each class's rule for making calls as a table."""
    import pandas as pd

    table = pd.DataFrame(map(vars, rules.values()), list(rules)).astype(float)
    return str(table.to_string(float_format="{:g}".format, na_rep="most probable"))
