"""Decides which audio was looked at. Only there does the absence of a call mean Noise."""

from collections import defaultdict
from collections.abc import Collection
from enum import Enum
from pathlib import Path

from .layouts import Source
from .pairing import Pairing


class Standing(Enum):
    """What is said of a recording, whether it is used, and whether data is lost if it is not."""

    ANNOTATED = ("", True, False)
    ONLY_REVIEWED = ("reviewed and with no table, so all Noise", True, False)
    UNREVIEWED = ("left out, as it is in no reviewed span", False, False)
    SPOILT = ("left out, as a table of it cannot be used", False, True)
    UNANNOTATED = (
        "left out, as no table covers it "
        "(if it holds no calls, list it as reviewed or give it an empty table)",
        False,
        True,
    )

    def __init__(self, remark: str, used: bool, failed: bool) -> None:
        self.remark, self.used, self.failed = remark, used, failed


def sort_audio(
    source: Source, pairing: Pairing, reviewed: Collection[Path] | None
) -> dict[Standing, list[Path]]:
    """Return a source's audio by its standing."""
    # A site-year none of whose rows finds its audio must not turn into pure noise.
    has_rows = any(path in pairing.covered for path in source.audio)
    has_no_calls = bool(source.tables) and all(table in pairing.empty for table in source.tables)
    throughout = source.layout != "own" and (has_rows or has_no_calls)

    def standing(path: Path) -> Standing:
        if pairing.is_spoilt(path):
            return Standing.SPOILT
        if reviewed is not None and path not in reviewed:
            return Standing.UNREVIEWED
        if throughout or path in pairing.covered:
            return Standing.ANNOTATED
        return Standing.UNANNOTATED if reviewed is None else Standing.ONLY_REVIEWED

    found = defaultdict(list)
    for path in source.audio:
        found[standing(path)].append(path)
    return dict(found)
