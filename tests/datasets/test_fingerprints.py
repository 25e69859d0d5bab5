"""Stored runs and results are tied to their data by its fingerprint, so that must never change."""

import pytest

import whalebench_nb as wb
from whalebench_nb.datasets.inspection import describe_dataset

REAL = {
    "moby-fin": "605c1880388aa16a1db86a9be49c85fc0b1c929cd3316c0cb50372dd258f3655",
    "moby-blue": "e13a572c4b418dbd91a55eadac3fdd473b43949f23609c1554ff51e23dab8b15",
    "right-whale": "8c4188bf2f1c3bba70c5f09e3234dc1b7be5b009b7a7c95a321c8fb7a9c3905a",
}


@pytest.mark.parametrize(
    ("name", "rate", "files", "hours", "calls"),
    [
        ("moby-fin", 250, 11, 15.70, 2269),
        ("moby-blue", 250, 6, 5.94, 375),
        ("right-whale", 1000, 5, 1.25, 73),
    ],
)
def test_real_folders_are_read_whole_and_as_ever(shared, name, rate, files, hours, calls):
    dataset = wb.open_data(shared / "data" / name, rate=rate)
    found = describe_dataset(dataset)
    blocks = found["blocks"].values()
    assert (dataset.fingerprint, found["problems"]) == (REAL[name], [])
    assert sum(block["files"] for block in blocks) == files
    assert sum(block["hours"] for block in blocks) == pytest.approx(hours, abs=0.01)
    assert sum(sum(block["calls"].values()) for block in blocks) == calls
