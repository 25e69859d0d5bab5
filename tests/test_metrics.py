import json
import math
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import whalebench_nb as wb
from whalebench_nb.metrics import tcr_at_nmr


def table(rows, classes="abc"):
    """A window for each string of class letters; an empty one is Noise."""
    flags = {name: [int(name in row) for row in rows] for name in classes}
    return pd.DataFrame(flags | {"Noise": [int(not row) for row in rows]})


windows = st.sampled_from(["", "", "a", "b", "c", "ab", "bc", "abc"])


@pytest.mark.parametrize("name", ["single", "multi", "unmerged"])
def test_reference_vectors(shared, name):
    folder = shared / "vectors" / "windows"
    scores = wb.window_scores(
        *(pd.read_csv(folder / f"{name}.{part}.csv") for part in ("truth", "predicted"))
    )
    expected = json.loads((folder / "expected.json").read_text())[name]
    assert {key: getattr(scores, key) for key in expected} == pytest.approx(expected, abs=1e-8)


def test_a_case_worked_by_hand():
    truth = table(["a", "a", "ab", "b", "", "", "", ""], "ab")
    scores = wb.window_scores(truth, table(["a", "b", "b", "b", "", "", "", "ab"], "ab"))
    assert scores.confusion.to_numpy().tolist() == [[1, 1, 0], [0, 2, 0], [1, 1, 3]]
    assert (scores.tcr, scores.nmr, scores.cmr) == pytest.approx((2 / 3, 1 / 2, 1 / 6))
    assert scores.f == pytest.approx(5 / 8)
    assert scores.nmr_by_class.to_dict() == {"a": 0.25, "b": 0.25}


@given(st.lists(st.tuples(windows, windows), min_size=2, max_size=30))
def test_metrics_follow_their_definitions(pairs):
    present = [name for name in "abc" if any(name in true for true, _ in pairs)]
    on_noise = [said for true, said in pairs if not true]
    assume(present and on_noise)

    def share(name, other):
        rows = [(true, said) for true, said in pairs if name in true]
        return np.mean(
            [other in said and (other == name or other not in true) for true, said in rows]
        )

    truth, predicted = (table(rows) for rows in zip(*pairs, strict=True))
    scores = wb.window_scores(truth, predicted[["Noise", "c", "a", "b"]])
    assert scores.tcr == pytest.approx(np.mean([share(name, name) for name in present]))
    assert scores.nmr == pytest.approx(np.mean([len(said) for said in on_noise]))
    mix_ups = [share(t, p) for t, p in permutations("abc", 2) if t in present]
    assert scores.cmr == pytest.approx(np.mean(mix_ups))
    assert wb.window_scores(truth, truth).f == 1
    assert wb.window_scores(truth, table([""] * len(pairs))).f == 0.75


def test_absent_classes_leave_the_means_but_can_still_be_predicted():
    scores = wb.window_scores(table(["a", "a", "", ""]), table(["a", "b", "c", ""]))
    assert (scores.tcr, scores.nmr, scores.cmr, scores.absent) == (0.5, 0.5, 0.25, ["b", "c"])


def test_one_class_has_no_mix_ups():
    assert wb.window_scores(table(["a", ""], "a"), table(["", "a"], "a")).cmr == 0


def test_what_cannot_be_measured_is_nan():
    no_calls = wb.window_scores(table(["", ""]), table(["a", ""]))
    assert no_calls.nmr == 0.5 and math.isnan(no_calls.tcr) and math.isnan(no_calls.f)
    no_noise = wb.window_scores(table(["a"]), table(["a"]))
    assert no_noise.tcr == 1 and math.isnan(no_noise.nmr) and math.isnan(no_noise.f)


def test_partial_windows_count_for_nothing():
    calls = pd.DataFrame({"start_s": [1], "end_s": [4], "label": ["a"]})
    assert wb.window_scores(wb.label_windows(calls, 20), table(["a", "a", ""], "a")).f == 1


@pytest.mark.parametrize(
    ("predicted", "message"),
    [
        (table(["a"]), "2 windows, but the prediction has 1"),
        (table(["a", ""], "ab"), "classes"),
        (table(["a", ""]).drop(columns="Noise"), "no column 'Noise'"),
        (table(["a", ""]) * 0.7, "holds 0.7"),
        (table(["a", ""]).assign(b=[0, None]), "holds nan"),
        (np.zeros((2, 4)), "must be a DataFrame"),
    ],
)
def test_bad_tables_are_named(predicted, message):
    with pytest.raises(wb.InputError, match=message):
        wb.window_scores(table(["a", ""]), predicted)


levels = st.tuples(*[st.integers(0, 5)] * 3)


@given(st.lists(st.tuples(windows, levels), min_size=2, max_size=20), st.sampled_from([0, 0.3, 4]))
def test_tcr_at_nmr_is_the_best_of_all_thresholds(rows, limit):
    truth = table([row[0] for row in rows])
    assume(truth["Noise"].nunique() == 2)
    scores = pd.DataFrame([row[1] for row in rows], columns=list("abc"))
    curve = [wb.window_scores(truth, (scores >= t).assign(Noise=False)) for t in range(7)]
    best = max(point.tcr for point in curve if point.nmr <= limit + 1e-12)
    assert tcr_at_nmr(truth, scores, nmr=limit) == pytest.approx(best)


def validation_windows(separations, seed=0, n=1000):
    """Windows whose score for their own class lies so many standard deviations above the rest."""
    names = [f"class {number}" for number in range(len(separations))]
    truth = pd.get_dummies(np.repeat([*names, "Noise"], n)).astype(int)
    noise = np.random.default_rng(seed).normal(size=(len(truth), len(names)))
    return truth, truth[names] * separations + noise


def scores_at(truth, scores, **options):
    predicted = scores >= pd.Series(wb.choose_thresholds(truth, scores, **options))
    return wb.window_scores(truth, predicted.assign(Noise=0).astype(int))


def test_a_threshold_lies_where_a_false_alarm_costs_twice_a_miss():
    truth, scores = validation_windows([2], n=20_000)
    [threshold] = wb.choose_thresholds(truth, scores).values()
    assert threshold == pytest.approx(1 + np.log(2) / 2, abs=0.1)


def test_a_faint_class_speaks_and_a_hopeless_one_does_not():
    truth, scores = validation_windows([4, 1.1, 0])
    assert scores_at(truth, scores, least_recall=0).tcr_by_class["class 1"] < 0.25
    found = scores_at(truth, scores).tcr_by_class
    assert found["class 1"] >= 0.4 and found["class 2"] < 0.05


@given(st.lists(st.floats(0, 3), min_size=1, max_size=3), st.sampled_from([1e-12, 1, 1e6]))
@settings(max_examples=20)
def test_chosen_thresholds_never_lose_to_silence_on_any_scale(separations, scale):
    truth, scores = validation_windows(separations, n=200)
    assert scores_at(truth, scale * scores).f >= 0.75 - 0.004


@pytest.mark.parametrize(("n_recordings", "expected"), [(2, 0.575), (8, 0.8), (50, 0.8)])
def test_few_recordings_move_a_threshold_only_a_part_of_the_way(n_recordings, expected):
    truth = pd.DataFrame({"A": [1] * 50 + [0] * 50, "Noise": [0] * 50 + [1] * 50})
    scores = pd.DataFrame({"A": [0.9] * 50 + [0.7] * 50})
    chosen = wb.choose_thresholds(truth, scores, n_recordings=n_recordings)
    assert chosen == {"A": pytest.approx(expected)}


def test_few_recordings_do_not_silence_a_class_whose_scores_are_all_low():
    truth, scores = validation_windows([3])
    assert scores_at(truth, 0.1 + scores / 100, n_recordings=1).tcr >= 0.4


def test_a_class_with_no_validation_window_gets_the_default_threshold():
    truth, scores = validation_windows([3])
    assert wb.choose_thresholds(truth, scores.assign(other=0.0))["other"] == 0.5
    assert wb.choose_thresholds(truth[:0], scores[:0]) == {"class 0": 0.5}
