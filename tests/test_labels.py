import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import whalebench_nb as wb
from whalebench_nb.labels import best_coverage, check_merge, classes_in, labels_no_window


def table(*calls):
    return pd.DataFrame(calls, columns=["start_s", "end_s", "label"])


def coverage(call, first):
    a, b = round(250 * call[0]), round(250 * call[1])
    return max(0, min(b, first + 3749) - max(a, first) + 1) / min(b - a + 1, 3750)


# Sample counts on and beside the grid, where an off-by-one would show.
samples = st.integers(0, 15_000) | st.builds(
    lambda hops, off: max(0, 625 * hops + off), st.integers(0, 24), st.integers(-2, 2)
)
calls = st.lists(
    st.builds(
        lambda first, length, label: (first / 250, (first + length) / 250, label),
        samples,
        samples,
        st.sampled_from(["x", "y"]),
    ),
    max_size=5,
)


@given(calls, samples)
def test_labels_follow_the_coverage_formula(calls, n_samples):
    labels = wb.label_windows(table(*calls), n_samples / 250, classes=["x", "y"])
    firsts = range(0, n_samples - 3749, 625)
    expected = []
    for first in firsts:
        x, y = (any(coverage(c, first) == 1 for c in calls if c[2] == name) for name in "xy")
        noise = all(coverage(call, first) == 0 for call in calls)
        expected.append([first / 250, x, y, noise, not (x or y or noise)])
    assert labels.to_numpy().tolist() == expected
    assert labels_no_window(table(*calls), n_samples / 250).tolist() == [
        all(coverage(call, first) < 1 for first in firsts) for call in calls
    ]
    best = [
        [max((coverage(c, first) for c in calls if c[2] == name), default=0) for name in "xy"]
        for first in firsts
    ]
    assert best_coverage(table(*calls), np.arange(len(firsts)), "xy").tolist() == best


def test_reference_vector(shared):
    folder = shared / "vectors" / "labels"
    labels = wb.label_windows(pd.read_csv(folder / "calls.csv"), 150)
    pd.testing.assert_frame_equal(labels, pd.read_csv(folder / "expected.csv"), check_exact=True)


def test_library_types_are_merged_unless_named():
    calls = table((1, 2, "Z"), (3, 4, "Dswp"), (5, 6, "Minke"))
    first = wb.label_windows(calls, 15).iloc[0].to_dict()
    assert first == {"start_s": 0, "ABZ": 1, "DDswp": 1, "Minke": 1, "Noise": 0, "partial": 0}
    apart = wb.label_windows(calls, 15, classes=["A", "Z", "DDswp"])
    assert apart.loc[0, ["A", "Z", "DDswp"]].tolist() == [0, 1, 1]


@pytest.mark.parametrize("label", ["", "?", None, "Minke"])
def test_a_call_of_no_wanted_class_is_not_noise(label):
    labels = wb.label_windows(table((1, 2, label)), 15, classes=["ABZ"])
    assert labels.loc[0, ["ABZ", "Noise", "partial"]].tolist() == [0, 0, 1]


@pytest.mark.parametrize("label", ["Noise", "noise"])
def test_a_box_labelled_noise_is_background(label):
    assert wb.label_windows(table((1, 2, label)), 15).iloc[0].to_dict() == {
        "start_s": 0,
        "Noise": 1,
        "partial": 0,
    }


def test_merges_are_independent_switches():
    labels = ["A", "B", "D", "20Hz", "?"]
    assert classes_in(labels, check_merge("ABZ, DDswp")) == ["20Hz", "ABZ", "DDswp"]
    assert classes_in(labels, check_merge("none")) == ["20Hz", "A", "B", "D"]
    with pytest.raises(wb.InputError, match="Valid names: 20Hz20Plus, ABZ, DDswp"):
        check_merge(["AB"])


@pytest.mark.parametrize(
    ("calls", "duration_s", "message"),
    [
        (table((5, 4, "A")), 30, "from 5.0 s to 4.0 s"),
        (table((float("nan"), 4, "A")), 30, "from nan s"),
        (table((1, 4, "A")).drop(columns="label"), 30, "no column label"),
        (table((1, 4, "A"), (1, 4, "A")).assign(file=["a", "b"]), 30, "several files"),
        (table((1, 4, "partial")), 30, "cannot be a class"),
        (table(), -1, "duration_s"),
    ],
)
def test_bad_input_is_named(calls, duration_s, message):
    with pytest.raises(wb.InputError, match=message):
        wb.label_windows(calls, duration_s)
