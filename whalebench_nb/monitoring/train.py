"""`train`: one model from all of a data folder, or a model fine-tuned on all that was reviewed."""

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile

from .._utils.console import progress, say
from ..audio.problems import some_of
from ..audio.reading import probe_audio, read_spans
from ..audio.recording import Recording
from ..audio.timescale import rate_of, to_true
from ..datasets.plan import Data, make_plan, open_checked
from ..errors import InputError, check_seed, option, warn
from ..events.calls import Boxes
from ..labels import ALL_MERGES, EXCLUDED, check_merge, class_of, classes_in
from ..models.base import Model, describe_fit, fit_model, optional_dict
from ..models.fcn.model import FCN
from ..models.folder import save_model
from ..models.network import resumable
from ..models.registry import check_fitted, configured_model, load_model, make_model
from .review import spans
from .review.store import SOUND, Call, Span, Verdict, latest, read_review, table_of
from .review.verdicts import CORRECT
from .reviewing import read_judged, store_spans, store_verdicts
from .scan.folder import RECORD, StoredScan, open_scan
from .scan.recordings import content_of
from .scanning.model import check_class_count

_FEWEST_FOR_A_THRESHOLD, _FEWEST_CALLS = 50, 5
_SET_ASIDE_EVERY = 5  # recordings with verdicts
_CONTEXT_S, _POINT_S = 40, 12  # on either side of an example, and of a label with no length


@dataclass(frozen=True, eq=False)
class Example:
    """A span or a judged detection. `verdict` is that detection's class, and whether it is right.

    `path` has the audio: the recording with this `checksum`, or a clip that starts `offset_s` in.
    """

    span: Span
    path: Path
    block: str
    checksum: str = ""
    channel: int = 1
    offset_s: float = 0
    verdict: tuple[str, bool] | None = None


Clips = Mapping[Example, Recording]


def train(
    data: Data = None,
    *,
    model: str | Model = "fcn",
    out: str | os.PathLike[str] | None = None,
    start_from: str | os.PathLike[str] | Model | None = None,
    verdicts: str | os.PathLike[str] | None = None,
    profile: str = "quick",
    seed: int = 0,
    merge: Iterable[str] = ALL_MERGES,
    settings: Mapping[str, Any] | None = None,
) -> Model:
    """Train a model on every block of a data set, or fine-tune one on all that was reviewed.

    Parameters
    ----------
    data : path, Dataset or None
        A folder of annotated audio, for which one block is enough. The model gets the `rate` that
        was given to `open_data`. It may also be a scan, or a folder of its spans. Both stand for
        the scan's whole review: its verdicts, and its spans with the empty ones.
    model : str or Model
        A built-in name, `package.module:name`, or an object.
    out : path, optional
        A new or empty folder to store the model in.
    start_from : path, "starter" or Model, optional
        An fcn to fine-tune, which takes fewer calls. The result has its sampling rate, and its
        threshold for each class that has too few calls to choose a new one. It has the classes of
        `data` and, after learning from a review, those of `start_from` too.
    verdicts : path, optional
        The judged table of `export_sample`. It too stands for its scan's whole review, and `data`
        may then be left out.
    profile, seed, merge, settings
        As in `run_fold`.

    Returns
    -------
    Model
        After learning from verdicts, `pd.DataFrame(model.training["verdicts"])` has each class's
        F1 before and after, on verdicts that were set aside.
    """
    made, folder = make_model(model), None if out is None else Path(out).resolve()
    if out is not None:
        check_unused(Path(out))
        if not hasattr(made, "save"):
            raise InputError(f"The model {made.name!r} cannot be stored: no save().")
    start = None if start_from is None else _fcn_to_fine_tune(start_from, made)
    made = FCN(recipes=made.recipes, start=start) if start and isinstance(made, FCN) else made
    if verdicts is not None and start is None:
        start_option = option("start_from", "starter", flag="--from")
        raise InputError(f"Verdicts improve a model that you name, for example {start_option}.")
    made, seed = configured_model(made, profile, dict(settings or {})), check_seed(seed)
    files, classes, reviewed = [], [], reviewed_folder(data) if data else None
    if reviewed is None and (data is not None or verdicts is None):
        dataset = open_checked(data, rate=rate_of(start), whole=True)
        plan = make_plan(dataset, profile=profile, seed=seed, merge=merge)
        files, classes = plan.split()[0], plan.classes
    known = list(start.classes) if start else []
    examples = find_examples(reviewed, Path(verdicts) if verdicts else None, known)
    with tempfile.TemporaryDirectory() as scratch:
        merge = known or check_merge(merge)
        clips, aside = _set_aside(write_examples(examples, Path(scratch), rate_of(start), merge))
        recordings = [*files, *clips.values()]
        labels = [label for clip in clips.values() for label in clip.calls["label"]]
        classes = sorted({*classes, *(known if clips else ()), *classes_in(labels, ())})
        _check_learnable(recordings, classes, str(dataset.path if files else verdicts or reviewed))
        audio = [(each.sha256, each.calls.to_csv()) for each in recordings]
        key = (audio, classes, profile, seed, optional_dict(made, "settings"))
        with resumable(made, folder, key) as options:
            fit_model(made, recordings, classes=classes, profile=profile, seed=seed, **options)
            check_fitted(made, classes)
            validated = optional_dict(made, "training").get("validation_calls", {})
            if start and isinstance(made, FCN):
                _keep_thresholds(made, start, clips)
                _record_review(made, start, files, clips, aside)
            new = [name for name in validated if name not in known]
            if few := [name for name in new if validated[name] < _FEWEST_CALLS]:
                warn(f"Under five calls were left to choose the threshold of {some_of(few)} on.")
            if folder is not None:
                check_unused(folder)
                save_model(made, folder, trained_on=describe_fit(recordings, profile, seed))
    return made


def check_unused(folder: Path) -> None:
    """Raise an `InputError` unless a model can be written to `folder` without loss."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: exists and is not empty. Name a new or empty folder.")
    # The checkpoints are kept beside the folder.
    places = [next(path for path in folder.resolve().parents if path.exists()), folder]
    if not all(path.is_dir() and os.access(path, os.W_OK) for path in places if path.exists()):
        raise InputError(
            f"{folder}: cannot be written. It and its parent must be writable folders."
        )


def _fcn_to_fine_tune(choice: str | os.PathLike[str] | Model, made: Model) -> FCN:
    start = load_model(choice) if isinstance(choice, str | os.PathLike) else choice
    if not (isinstance(made, FCN) and isinstance(start, FCN) and start.network):
        where = f"{choice}: holds {start.name!r}. " * (start is not choice and start.name != "fcn")
        raise InputError(f"{where}Only an fcn can be fine-tuned, and only from a fitted fcn.")
    return start


def _check_learnable(recordings: Sequence[Recording], classes: Sequence[str], source: str) -> None:
    if not any(recording.calls["label"].isin(classes).any() for recording in recordings):
        raise InputError(f"{source}: has no labelled calls.")
    check_class_count(classes, source)
    if all(info.dead_s >= info.frames / info.rate for info in (each.info for each in recordings)):
        raise InputError(f"{source}: all of its audio is constant, so nothing can be learnt.")


def _set_aside(clips: Clips) -> tuple[Clips, Clips]:
    """Part the clips to learn from and the verdicts on some recordings that have no span."""
    annotated = {example.span.content for example in clips if not example.verdict}
    # In the order of their paths, as their hashes change when the same audio is saved again.
    in_order = (example.span.content for example in sorted(clips, key=lambda each: each.path))
    judged = [content for content in dict.fromkeys(in_order) if content not in annotated]
    aside = set(judged[_SET_ASIDE_EVERY - 1 :: _SET_ASIDE_EVERY])
    learnt = {key: clip for key, clip in clips.items() if key.span.content not in aside}
    return learnt, {key: clip for key, clip in clips.items() if key not in learnt}


def _keep_thresholds(made: FCN, start: FCN, clips: Clips) -> None:
    """Give a class its old threshold if too few calls were left to choose one, or its old rule."""
    rules, kept = made.training["call_rules"], []
    for name in sorted(set(start.classes).intersection(rules)):
        n_learnt, n_left = (made.training[key][name] for key in ("calls", "validation_calls"))
        # Judged detections show no missed call and few false alarms, so they choose no threshold.
        n_judged = sum(example.verdict == (name, True) for example in clips)
        if n_left * (1 - n_judged / max(1, n_learnt + n_left)) < _FEWEST_FOR_A_THRESHOLD:
            old = asdict(start.call_rules[name])
            rules[name] |= old if n_learnt < _FEWEST_CALLS else {"threshold": old["threshold"]}
            kept.append(name)
    if kept:
        say(f"The thresholds of {some_of(kept)} stay: too few calls to choose new ones.")


def _record_review(
    made: FCN, start: FCN, files: Sequence[Recording], clips: Clips, aside: Clips
) -> None:
    """Record the audio that was learnt from, and the F1 on the verdicts that were set `aside`."""
    made.trained_on["audio"] = [
        *start.trained_on.get("audio", ()),
        *([content_of(Path(file.path)), 0, file.duration_s] for file in files),
        *([example.span.content, example.span.start_s, example.span.end_s] for example in clips),
    ]
    verdicts, scores = [example.verdict for example in [*clips, *aside] if example.verdict], {}
    for name in sorted({name for name, _ in verdicts}):
        tested = [example for example in aside if example.verdict and example.verdict[0] == name]
        y_true = np.array([example.verdict == (name, True) for example in tested], bool)
        row = {"correct": verdicts.count((name, True)), "false": verdicts.count((name, False))}
        scores[name] = row | {"f1_before": np.nan, "f1_after": np.nan, "changed": True}
        for key, model in {"f1_before": start, "f1_after": made}.items() if y_true.any() else ():
            y_pred = np.array([_detects(model, name, each, aside[each]) for each in tested])
            scores[name][key] = 2 * (y_true & y_pred).sum() / (y_true.sum() + y_pred.sum())
    if scores:
        made.training["verdicts"] = pd.DataFrame.from_dict(scores, "index").to_dict()


def _detects(model: FCN, name: str, example: Example, clip: Recording) -> bool:
    """Say whether a model finds a call of a class where a judged detection is."""
    scores, rule = model.scores(clip.samples()), model.call_rules[name]
    times_s = scores.hop_s * np.arange(len(scores.values)) - lead_s(example, rate_of(model))
    values = scores.values[:, list(model.classes).index(name)]
    frames = Boxes.of_frames(times_s, times_s + scores.span_s, values)
    calls = frames.reaching(rule.threshold or 0).calls(rule)
    length_s = example.span.end_s - example.span.start_s
    return bool(((calls.end_s > 0) & (calls.start_s < length_s)).any())


def reviewed_folder(data: object) -> Path | None:
    """Return the path of `data`, if that is a scan or a folder of spans."""
    path = Path(str(getattr(data, "path", data)))
    return path if (path / RECORD).is_file() or (path / spans.RECORD).is_file() else None


def find_examples(folder: Path | None, table: Path | None, classes: Sequence[str]) -> list[Example]:
    """Return the whole review of the scans that a folder and a judged table belong to.

    Verdicts are returned only for the `classes` that a model has already.
    """
    scans, loose = [], []
    if folder and (folder / RECORD).is_file():
        scans.append(open_scan(folder))
    elif folder:  # The clips themselves are used, so that they can be trained on anywhere.
        annotated = spans.read_spans(folder)
        scans += filter(None, [store_spans(folder, annotated, None)])
        files = {clip.clip: Path(clip.file) for clip in spans.read_clips(folder).spans}
        for span in annotated:
            block = files[span.clip].parent.name
            loose.append(Example(span, folder / span.clip, block, offset_s=span.start_s))
    if table and (stored := store_verdicts(table, rows := read_judged(table), None)):
        scans.append(stored[0])
    elif table:
        loose += _of_table(table, rows, classes)
    unique = {scan.path.resolve(): scan for scan in scans}.values()
    found = [*(example for scan in unique for example in _of_scan(scan, classes)), *loose]
    usable = (example for example in found if not example.verdict or example.verdict[0] in classes)
    return list({(e.span.content, e.span.start_s, e.verdict): e for e in usable}.values())


def _of_scan(scan: StoredScan, classes: Sequence[str]) -> Iterator[Example]:
    def as_example(span: Span, verdict: tuple[str, bool] | None = None) -> Example:
        file = scan.files[scan.numbers[span.content]]
        channel = file.channel or scan.channel
        return Example(span, Path(file.path), file.deployment, file.content, channel, 0, verdict)

    review, calls = read_review(scan), scan.calls_by(scan.rules())
    yield from (as_example(span) for span in review.annotated() if span.content in scan.numbers)
    rows, of_file = table_of(review.verdicts, Verdict), calls.groupby("content").indices
    rows = latest(rows[(rows["verdict"] != "") & rows["content"].isin(scan.numbers)], SOUND)
    for row in rows[rows["verdict"].isin(CORRECT)].itertuples():
        # Where another class was detected, this verdict does not say whether that is a call.
        near = calls.iloc[of_file.get(row.content, [])]
        others = near.loc[~near["label"].isin([row.label, row.annotation]), ["start_s", "end_s"]]
        unknown = [Call(start_s, end_s, EXCLUDED) for start_s, end_s in others.to_numpy()]
        span = _as_span(row, row.content, classes, unknown)
        yield as_example(span, (row.label, row.verdict == "y"))


def _of_table(table: Path, rows: pd.DataFrame, classes: Sequence[str]) -> Iterator[Example]:
    """Yield the verdicts of a table whose scan is gone."""
    if not rows["content"].any():
        warn(f"{table}: its scan was not found, so it is not certain that this is its audio.")
    for row in rows[rows["verdict"].isin(CORRECT)].fillna({"channel": 1}).itertuples():
        if not (row.path and row.start_s < row.end_s):
            raise InputError(f"{table}: learning needs each row's Begin Path and its times.")
        path, verdict = Path(row.path), (row.label, row.verdict == "y")
        span = _as_span(row, row.content or content_of(path), classes, [])
        yield Example(span, path, path.parent.name, span.content, int(row.channel), 0, verdict)


def _as_span(row: Any, content: str, classes: Sequence[str], more: list[Call]) -> Span:
    label = class_of(row.label if row.verdict == "y" else row.annotation, classes)
    calls = [Call(row.start_s, row.end_s, label, row.low_hz, row.high_hz)] * (label in classes)
    return Span("", content, row.start_s, row.end_s, calls + more)


def write_examples(
    examples: Sequence[Example], folder: Path, rate: int, merge: Collection[str]
) -> Clips:
    """Write each example whose audio is still the one that was reviewed, and return its clip."""
    clips, gone = {}, set()
    for number, example in enumerate(progress(examples, "Reading the reviewed audio", unit="clip")):
        if example.path.is_file() and example.checksum in ("", content_of(example.path)):
            clips[example] = _write_clip(example, folder / f"{number}.wav", rate, merge)
        else:
            gone.add(str(example.path))
    what = f"The audio that was reviewed is no longer at {some_of(sorted(gone))}"
    if gone and not clips:
        raise InputError(f"{what}. Put it back, or run `detect` again on its new place.")
    if gone:
        warn(f"{what}, so it is not trained on.")
    return clips


def lead_s(example: Example, rate: int) -> float:
    """Return how long after the start of its clip an example starts."""
    return float(min(example.span.start_s - example.offset_s, to_true(rate).seconds(_CONTEXT_S)))


def _write_clip(example: Example, path: Path, rate: int, merge: Collection[str]) -> Recording:
    context_s, point_s = to_true(rate).seconds(np.array([_CONTEXT_S, _POINT_S]))
    span, duration_s = example.span, probe_audio(example.path, example.channel).duration_s
    first_s = span.start_s - lead_s(example, rate)
    last_s = min(span.end_s + context_s, example.offset_s + duration_s)
    if first_s >= last_s:
        raise InputError(f"{example.path}: is shorter than the audio that was reviewed.")
    part = (example.path, first_s - example.offset_s, last_s - example.offset_s)
    soundfile.write(path, read_spans([part], example.channel, rate), rate, "FLOAT")
    # The audio around what was reviewed is only context, and so is that around a point label.
    points_s = [call.start_s for call in span.calls or () if call.start_s == call.end_s]
    unknown = [(first_s, span.start_s), (span.end_s, last_s)]
    unknown += [(at_s - point_s, at_s + point_s) for at_s in points_s]
    calls = table_of([*(span.calls or ()), *(Call(*times, EXCLUDED) for times in unknown)], Call)
    calls[["start_s", "end_s"]] = calls[["start_s", "end_s"]].clip(first_s, last_s) - first_s
    calls = calls[calls["start_s"] < calls["end_s"]].reset_index(drop=True)
    labels = [class_of(label, merge) for label in calls["label"]]
    calls = calls.assign(call_type=calls["label"], label=labels)
    info = replace(probe_audio(path), analysis_rate=rate)
    key = f"{span.content} {span.start_s}"
    return Recording(path, path.name, example.block, info.duration_s, None, calls, key, info=info)
