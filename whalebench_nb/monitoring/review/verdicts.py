"""The table of a sample: the columns that it adds to a Raven table, and reading its verdicts."""

from dataclasses import astuple
from pathlib import Path

import numpy as np
import pandas as pd

from ...annotations.raven import is_raven
from ...annotations.text import TextTable, find_table, read_lines
from ...errors import InputError, warn
from ...events.calls import CallRule
from ...labels import class_of
from ..scan.recordings import key_of

TABLE = "sample.selections.txt"
# The table shows no score and no level, which would influence the judge.
HEADINGS = {
    "path": "Begin Path", "name": "Begin File", "offset_s": "File Offset (s)",
    "content": "Recording", "scan": "Scan", "model": "Model", "rule": "Rule", "sample": "Sample",
    "size": "Sample Size", "stands_for": "Stands For",
    "detected_as": "Detected As",  # since the judge may correct the label
    "verdict": "Verdict",  # last, so that it can be typed at the end of a line
}  # fmt: skip
_TEXT = {name: HEADINGS[name] for name in ("path", "name", "content", "scan", "model", "rule")} | {
    "sample": "Sample", "label": "Detected As", "annotation": "Annotation", "verdict": "Verdict",
}  # fmt: skip
_NUMBERS = {
    "place": "Selection", "channel": "Channel", "start_s": "File Offset (s)",
    "begin_s": "Begin Time (s)", "end_s": "End Time (s)",
    "low_hz": "Low Freq (Hz)", "high_hz": "High Freq (Hz)",
    "size": "Sample Size", "stands_for": "Stands For",
    # Earlier releases wrote these in place of the last two.
    "score": "Score", "step": "Step From", "step_size": "Step Size", "step_drawn": "Step Drawn",
}  # fmt: skip
_VERDICTS = {
    **dict.fromkeys(("y", "yes", "1", "true", "t", "tp", "right", "correct", "ok"), "y"),
    **dict.fromkeys(("n", "no", "0", "false", "f", "fp", "wrong", "incorrect"), "n"),
    **dict.fromkeys(("?", "unsure"), "?"),
    "": "",
}
CORRECT = {"y": 1.0, "n": 0.0}
_BY_CHANCE = 2.8  # standard deviations, which a random part exceeds once in 200 times


def rule_to_text(rule: CallRule) -> str:
    """Write a rule as one cell of a table.

    >>> rule_to_text(CallRule(0.5))
    '0.5 / 0.1 / 0.0 / 0.0 / 0.0'
    """
    return " / ".join(map(str, astuple(rule)))


def text_to_rule(text: str) -> CallRule:
    """Read what `rule_to_text` wrote."""
    threshold, *lengths_s = text.split("/")
    return CallRule(None if "None" in threshold else float(threshold), *map(float, lengths_s))


def read_sample(path: Path) -> pd.DataFrame:
    """Read a sample's table, with a row for each detection. `verdict` is y, n, ? or blank."""
    table = find_table(path, read_lines(path), is_raven)
    needed = [("Verdict",), ("Detected As",), ("Stands For", "Step Size")]
    if table is None or not all(table.find(*names) for names in needed):
        raise InputError(
            f"{path}: not the table of a sample, with the columns that `export --sample` wrote."
        )
    if not len(table.lines):
        raise InputError(f"{path}: has only its headings, and no row of the sample.")
    rows = _rows_of(table) if table.find("Stands For") else _of_earlier_release(_rows_of(table))
    if added := int(rows["stands_for"].isna().sum()):
        warn(f"{path}: left out, as they are not part of the sample: {added:,} rows.")
    # Raven lists a selection once for each view, and the verdict may be in any of them.
    rows = rows.dropna(subset="stands_for").sort_values("verdict", kind="stable")
    keys = ["sample", "place", "label"]
    if (rows[rows["verdict"] != ""].groupby(keys)["verdict"].nunique() > 1).any():
        raise InputError(f"{path}: a selection is listed twice, with two verdicts.")
    rows = rows.drop_duplicates(keys, keep="last").sort_index().reset_index(drop=True)
    samples = rows.groupby("sample")["size"]
    if lost := int((samples.first() - samples.size()).clip(lower=0).sum()):
        warn(
            f"{path}: {lost:,} rows of the sample are not there. If they were false, put them back."
        )
    return rows.assign(place=rows["place"].where(rows["step"].isna()))  # those were not shuffled


def _rows_of(table: TextTable) -> pd.DataFrame:
    rows = pd.DataFrame(
        {name: table.text(table.column(heading)) for name, heading in _TEXT.items()}
        | {name: table.numbers(table.column(heading)) for name, heading in _NUMBERS.items()}
    ).astype(dict.fromkeys(_TEXT, str))
    for line, verdict in zip(table.lines, rows["verdict"], strict=True):
        if verdict.casefold() not in _VERDICTS:
            table.faults.setdefault(line, f"the verdict {verdict!r} is neither y, n nor ?")
    for line, fault in table.faults.items():
        raise InputError(f"{table.path}, line {line}: {fault}.")
    verdicts = rows["verdict"].str.casefold().map(_VERDICTS)
    # A call of another class is a false detection of this one, whether the judge wrote y or n.
    pairs = zip(rows["annotation"], rows["label"], strict=True)
    is_same = [not new or class_of(new, [old]).casefold() == old.casefold() for new, old in pairs]
    return rows.assign(
        verdict=verdicts.where(is_same | (verdicts != "y").to_numpy(), "n"),
        annotation=rows["annotation"].mask(is_same, ""),
        end_s=rows["start_s"] + rows["end_s"] - rows["begin_s"],
        weight=1.0,
    )


def _of_earlier_release(rows: pd.DataFrame) -> pd.DataFrame:
    """Complete a table that was drawn by steps of the score. The first release's were unequal."""
    stands_for = rows["step_size"] / rows["step_drawn"]
    steps = rows.dropna(subset="step_size").drop_duplicates(["label", "step"])
    weights = stands_for / stands_for.groupby(rows["label"]).transform("mean")
    return rows.assign(
        sample=key_of(sorted(set(steps["step_size"].tolist())), steps["step_drawn"].sum().item()),
        size=steps["step_drawn"].sum(),
        stands_for=stands_for,
        weight=weights.where(rows["rule"] == "", 1.0),
    )


def is_random_part(rows: pd.DataFrame) -> pd.Series:
    """Flag the rows of each sample and class whose judged detections can be a random part of it.

    The first rows of a shuffled table are. Any others must not stand out by score or by time.
    """
    keys, flags = ["sample", "label", "content", "begin_s"], pd.Series(True, rows.index)
    is_judged = (rows["verdict"] != "").groupby([rows[key] for key in keys], dropna=False)
    for _, part in rows.assign(judged=is_judged.transform("any")).groupby(keys[:2]):
        drawn = part.drop_duplicates(keys)
        judged, n, k = drawn["judged"], len(drawn), drawn["judged"].sum()
        if 0 < k < n and not drawn["place"][judged].max() < drawn["place"][~judged].min():
            ranks = drawn[["score", "begin_s"]].astype(float).rank()[judged]
            z = (ranks.mean() - (n + 1) / 2) / np.sqrt((n - k) * (n + 1) / (12 * k))
            flags[part.index] = not (z.abs() > _BY_CHANCE).any()  # the rank-sum test
    return flags
