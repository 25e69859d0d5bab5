"""Exports random spans of a scan's audio as clips, and reads the calls annotated in them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from ..._utils.console import progress
from ..._utils.files import atomic, plain, read_json, validated, write_json
from ...audio.problems import TABLE_SUFFIXES, some_of
from ...datasets.detections import read_annotations
from ...datasets.layouts import with_suffix
from ...errors import InputError, check_seed, warn
from ...events.matching import overlapping
from ..pages import wav_bytes
from ..scan.folder import StoredScan, open_scan
from ..scan.recordings import content_of
from .sample import choose_folder
from .store import Call, Span, adding_to_review, is_trained_on, names_of, read_review, table_of

FORMAT_VERSION = 2  # which added each clip's `checksum`, and dropped the key of all recordings
RECORD = "spans.json"
SPAN_S = 120
_UNLIKELY = 0.01


@dataclass(frozen=True)
class Clip(Span):
    """A span in `spans.json`, with the file that it is from and the checksum of its clip."""

    file: str = ""
    checksum: str = ""


@dataclass(frozen=True)
class Clips:
    """The contents of `spans.json`."""

    scan: str
    spans: list[Clip]


def export_spans(
    scan: StoredScan | str | os.PathLike[str],
    count: int,
    *,
    span_s: float = SPAN_S,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
) -> Path:
    """Write random spans of the scanned audio as clips, for you to annotate.

    They give recall, and examples for `train`. Mark every call in each clip, without looking at
    the detections. Save the table beside the clip and with its name, as Raven does, and then pass
    the folder to `review`.

    Parameters
    ----------
    scan : Scan or path
        What `detect` wrote.
    count : int
        How many spans to draw. None is annotated already, and the model was trained on none.
    span_s : float
        The usual length of a span. Each recording is cut into equal spans of about this length.
    seed : int
        Chooses the spans.
    out : path, optional
        A new or empty folder. By default `spans` in the scan's folder, then `spans-2`, and so on.

    Returns
    -------
    Path
        The folder, with `span-001.wav` and so on. The numbers go on from those of the scan's
        earlier clips. Its `spans.json` says where each clip is from.
    """
    review = read_review(scan := open_scan(scan))
    drawn = _draw_spans(scan, review.annotated(), count, span_s, seed)

    def is_written(folder: Path) -> bool:
        clips = read_clips(folder).spans if (folder / RECORD).is_file() else []
        return [(clip.content, clip.start_s, clip.end_s) for clip in clips] == drawn

    if is_written(folder := choose_folder(scan.path / "spans", out, is_written)):
        return folder
    earlier = [path.name for path in scan.path.glob("spans*/span-*.wav")]
    earlier += [span.clip for span in review.spans]
    first = 1 + max((int("0" + "".join(filter(str.isdecimal, n))) for n in earlier), default=0)
    spans = [Span(f"span-{number:03}.wav", *span) for number, span in enumerate(drawn, first)]
    with atomic(folder.resolve()) as draft:
        draft.mkdir()
        clips = [_write_clip(scan, span, draft) for span in progress(spans, "Writing", unit="clip")]
        record = Clips(str(scan.path.resolve()), clips)
        content = TypeAdapter(Clips).dump_python(record, exclude_none=True)
        write_json(draft / RECORD, content, version=FORMAT_VERSION)
    if os.access(scan.path, os.W_OK):
        with adding_to_review(scan) as review:  # so that no later clip gets one of these names
            review.add_spans(spans)
    return folder


def _draw_spans(
    scan: StoredScan, annotated: Sequence[Span], count: int, span_s: float, seed: int
) -> list[tuple[str, float, float]]:
    """Cut the recorded audio into spans of about `span_s`, and return `count` in random order."""
    if count < 1:
        raise InputError(f"Recall takes at least one span, got {count}.")
    if not 1 <= span_s < np.inf:
        raise InputError(f"A span must last at least one second, got {span_s}.")
    segments = scan.timeline.segments
    n_spans = (segments["length_s"] / span_s).round().clip(lower=1).astype(int)
    spans = segments.assign(length_s=segments["length_s"] / n_spans)
    spans = spans.loc[segments.index.repeat(n_spans), ["number", "offset_s", "at_s", "length_s"]]
    into_s = spans.groupby(level=0).cumcount() * spans["length_s"]
    spans["start_s"], at_s = spans["offset_s"] + into_s, spans["at_s"] + into_s
    spans["end_s"] = spans["start_s"] + spans["length_s"]
    spans["content"] = [scan.files[number].content for number in spans["number"]]
    is_used = scan.timeline.is_unused(at_s, at_s + spans["length_s"]) | is_trained_on(scan, spans)
    pairs = overlapping(table_of(annotated, Span), spans, ["content"])
    is_used[pairs.detection[pairs.iou > 1e-6]] = True
    if is_used.all():
        raise InputError(f"{scan.path}: all of its audio is dead, annotated or trained on.")
    rows = np.random.default_rng(check_seed(seed)).permutation(np.flatnonzero(~is_used))[:count]
    return list(spans.iloc[rows][["content", "start_s", "end_s"]].itertuples(False, None))


def _write_clip(scan: StoredScan, span: Span, folder: Path) -> Clip:
    samples = scan.read(number := scan.numbers[span.content], span.start_s, span.end_s)
    (folder / span.clip).write_bytes(wav_bytes(samples, scan.analysis_rate, "PCM_24"))
    return Clip(**vars(span), file=scan.files[number].file, checksum=content_of(folder / span.clip))


def read_clips(folder: Path) -> Clips:
    """Read the `spans.json` of a folder of clips."""
    return validated(Clips, read_json(folder / RECORD, version=FORMAT_VERSION), folder / RECORD)


def read_spans(folder: Path, label_column: str | None = None) -> list[Span]:
    """Return the spans that were annotated, with their calls timed in the scanned recordings."""
    clips = {clip.clip: clip for clip in read_clips(folder).spans}
    for name, clip in clips.items():
        if clip.checksum and content_of(folder / name) not in (clip.checksum, ""):
            raise InputError(
                f"{folder / name}: is not the clip that was exported into this folder. Keep each "
                "set of clips, with its tables, in the folder that it came in."
            )
    if not (paths := with_suffix(sorted(folder.rglob("[!.]*")), TABLE_SUFFIXES)):
        raise InputError(f"{folder}: has no table yet. Annotate the clips, and save a table there.")
    calls = pd.concat(_read_table(path, clips, label_column) for path in paths)
    n_tables = calls.groupby("clip")["table"].nunique()
    if twice := list(n_tables.index[n_tables > 1]):
        raise InputError(f"{folder}: two tables have calls of {some_of(twice)}. Remove one.")
    named = {*calls["clip"], *(f"{path.name.partition('.')[0]}.wav" for path in paths)}
    spans = []
    for name in _looked_at(folder, list(clips), named):
        rows = plain(calls.loc[calls["clip"] == name, names_of(Call)].to_dict("records"))
        span = Span(name, clips[name].content, clips[name].start_s, clips[name].end_s)
        spans.append(replace(span, calls=[Call(**row) for row in rows]))
    return spans


def _looked_at(folder: Path, names: list[str], with_table: set[str]) -> list[str]:
    """Take a clip with no table as empty, unless so many end the list that the analyst stopped."""
    has_table = np.isin(names, list(with_table))
    done = 1 + np.flatnonzero(has_table).max(initial=-1)
    if done and (1 - has_table.sum() / (done + 2)) ** (len(names) - done) >= _UNLIKELY:
        return names
    warn(
        f"{folder}: the last {len(names) - done:,} clips have no table, so they are taken as not "
        f"annotated yet. If they hold no call, save an empty table for {names[-1]}."
    )
    return names[:done]


def _read_table(path: Path, clips: dict[str, Clip], label_column: str | None) -> pd.DataFrame:
    calls = read_annotations(path, label_column=label_column)
    names = [f"{Path(name).stem}.wav" for name in calls["file"]]
    if unknown := sorted(set(names) - set(clips)):
        raise InputError(
            f"{path}: its calls are in {some_of(unknown)}, which is none of this folder's clips. "
            f"Name the table after its clip, such as {Path(next(iter(clips))).stem}.txt."
        )
    first_s = np.array([clips[name].start_s for name in names])
    if (first_s + calls["start_s"] > [clips[name].end_s for name in names]).any():
        raise InputError(f"{path}: a call starts after the end of its clip.")
    times = {edge: first_s + calls[edge] for edge in ("start_s", "end_s")}
    return calls.assign(clip=names, table=str(path), **times)
