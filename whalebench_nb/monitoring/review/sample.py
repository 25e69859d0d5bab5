"""Draws a random sample of a scan's detections, as a Raven table and as a page to judge it in."""

import os
from collections.abc import Callable, Mapping
from itertools import count as counting
from pathlib import Path

import numpy as np
import pandas as pd

from ..._utils.console import progress
from ..._utils.files import atomic
from ...annotations.raven import write_selections
from ...errors import InputError, check_seed, option, warn
from ...events.calls import CallRule
from ..export import for_raven
from ..pages import detection_media, playing_speed, render
from ..scan.folder import StoredScan, open_scan
from ..scan.recordings import key_of
from ..scan.rules import Threshold
from .precision import CELL
from .store import is_trained_on, read_review
from .verdicts import HEADINGS, TABLE, rule_to_text

PAGE = "review.html"
_AROUND_S = (10, 75)  # on either side of a detection. Blue whales repeat after about 70 s.


def export_sample(
    scan: StoredScan | str | os.PathLike[str],
    count: int,
    *,
    threshold: Threshold = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
) -> Path:
    """Draw random detections for you to judge, in a browser or in Raven.

    Parameters
    ----------
    scan : Scan or path
        What `detect` wrote.
    count : int
        How many detections to draw. They go to the deployments, months and classes that have the
        fewest verdicts so far.
    threshold : float, dict of class to float, path or "model", optional
        As in `Scan.calls`.
    seed : int
        Chooses the sample.
    out : path, optional
        A new or empty folder. By default `sample` in the scan's folder, then `sample-2`, and so on.

    Returns
    -------
    Path
        The Raven table. The page `review.html` is beside it. Pass the judged table to `review`.
    """
    scan = open_scan(scan)
    return write_sample(scan, scan.rules(threshold), count, seed, out)[0] / TABLE


def write_sample(
    scan: StoredScan,
    rules: Mapping[str, CallRule],
    count: int,
    seed: int,
    out: str | os.PathLike[str] | None,
) -> tuple[Path, pd.DataFrame]:
    """Write a sample of the detections that `rules` give. Return its folder and its detections."""
    calls = read_review(scan).judge(scan.calls_by(rules))
    calls = draw_sample(calls[~is_trained_on(scan, calls)], count, seed)
    drawn = calls[["content", "label", "start_s"]].to_numpy().tolist()
    key = key_of(scan.model["fingerprint"], drawn)[:8]

    def is_written(folder: Path) -> bool:
        return (folder / TABLE).is_file() and f"-{key}".encode() in (folder / TABLE).read_bytes()

    folder = choose_folder(scan.path / "sample", out, is_written)
    if not is_written(folder):
        name = f"{folder.name if out is None else 'sample'}-{key}"
        with atomic(folder.resolve()) as draft:
            _write_table(scan, rules, calls.assign(sample=name), draft / TABLE)
            _write_page(scan, calls, name, draft)
    return folder, calls


def choose_folder(
    usual: Path, out: str | os.PathLike[str] | None, is_written: Callable[[Path], bool]
) -> Path:
    """Return `out`, or else `usual` with the first number, that is free or has this very export."""
    numbered = (usual.with_name(f"{usual.name}-{n}") if n > 1 else usual for n in counting(1))
    for folder in numbered if out is None else [Path(out)]:
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            return folder
        if is_written(folder):
            return folder
    raise InputError(f"{out}: exists and is not empty. Name another with {option('out')}.")


def draw_sample(calls: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Return `count` of the detections of `Review.judge` that have no verdict, in random order."""
    if count < 1:
        raise InputError(f"A sample takes at least one detection, got {count}.")
    rng = np.random.default_rng(check_seed(seed))
    cell = calls.groupby(CELL).ngroup()
    n_judged, cell = calls["is_random"].groupby(cell).sum(), cell[~calls["is_random"]]
    if cell.empty:
        raise InputError(f"No detection is left to judge. Try a lower {option('threshold')}.")
    # The cells take turns, and one that has verdicts already joins that much later.
    turns = cell.groupby(cell).cumcount() + cell.map(n_judged + rng.random(len(n_judged)))
    drawn = []
    for number, share in cell[turns.nsmallest(count).index].value_counts().sort_index().items():
        # One from each of `share` equal groups, so that faint and loud detections are both drawn.
        ranked = calls.loc[cell.index[cell == number]].sort_values(["level_db", "score"])
        edges = np.arange(share + 1) * len(ranked) // share
        rows = ranked.iloc[rng.integers(edges[:-1], edges[1:])]
        drawn.append(rows.assign(stands_for=len(ranked) / share))
    return pd.concat(drawn).sample(frac=1, random_state=rng)


def _write_table(
    scan: StoredScan, rules: Mapping[str, CallRule], calls: pd.DataFrame, path: Path
) -> None:
    rows = for_raven(scan, calls, combined=True).assign(
        scan=str(scan.path.resolve()),
        model=model_key(scan),
        rule=[rule_to_text(rules[label]) for label in calls["label"]],
        size=len(calls),
        detected_as=calls["label"],
        verdict="",
    )
    write_selections(path, rows, extra=HEADINGS, decimals=6)


def model_key(scan: StoredScan) -> str:
    """Return the short text by which a table names the model and the channel of its scan."""
    return f"model-{key_of(scan.model['fingerprint'], scan.channel)[:8]}"


def _write_page(scan: StoredScan, calls: pd.DataFrame, name: str, folder: Path) -> None:
    rows = progress(calls.to_dict("records"), "Drawing spectrograms", unit="detection")
    items = [{"label": call["label"], **detection_media(scan, call, _AROUND_S)} for call in rows]
    if missing := sum("sound" not in item for item in items):
        if missing == len(items):
            raise InputError(
                f"{scan.path}: the audio is no longer where it was scanned, so there is nothing "
                "to judge. Connect its disk, or run `detect` again on its new place."
            )
        warn(
            f"{scan.path}: the audio of {missing:,} of the {len(items):,} detections is no longer "
            f"where it was scanned, so {PAGE} takes no verdict on them."
        )
    page = render(
        "review.html",
        items=items,
        classes=scan.model["classes"],
        table=(folder / TABLE).read_text("utf-8"),
        name=name,
        speed=playing_speed(scan.analysis_rate),
        simulated=scan.simulated,
    )
    (folder / PAGE).write_text(page, encoding="utf-8")
