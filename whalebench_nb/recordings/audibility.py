"""Which calls a recording at under 250 Hz cannot hold."""

from collections.abc import Collection

import pandas as pd

from ..labels import MERGES, class_of
from ..windows import RATE
from .library import HIGHEST_HZ


def inaudible_types(rate: int) -> list[str]:
    """Return the library's call types whose band does not lie under half of `rate`.

    >>> inaudible_types(100), inaudible_types(240)
    (['D', '20Plus', 'Dswp'], [])
    """
    return [kind for kind, highest_hz in HIGHEST_HZ.items() if highest_hz > rate / 2]


def inaudible_classes(rate: int) -> set[str]:
    """Return those call types, and the merged classes that have no other members."""
    kinds = set(inaudible_types(rate))
    return kinds | {name for name, members in MERGES.items() if kinds.issuperset(members)}


def inaudible(calls: pd.DataFrame, rate: int, merge: Collection[str] = ()) -> pd.Series:
    """Flag the calls that cannot be heard. A merged class can be if any of its members can.

    A box under half the rate shows that its call is there, whatever its type.
    """
    if rate >= RATE:
        return pd.Series(False, calls.index)
    classes = inaudible_classes(rate)
    by_class = calls["call_type"].map(lambda kind: class_of(kind, merge)).isin(classes)
    return (by_class & ~(calls["high_hz"] <= rate / 2)) | (calls["low_hz"] >= rate / 2)
