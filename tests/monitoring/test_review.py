"""Samples, spans, and the review that adds them up."""

import json
import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import whalebench_nb as wb
from whalebench_nb.monitoring import reviewing
from whalebench_nb.monitoring.review.precision import Estimate, precision_by_step
from whalebench_nb.monitoring.review.sample import draw_sample
from whalebench_nb.monitoring.review.store import Review, read_review

from support import Listener, raven_text, snapshot, table_of, write_recording


@pytest.fixture(autouse=True)
def _no_added_calls(monkeypatch):
    """They have their own tests, and take longer than all else here."""
    monkeypatch.setattr(reviewing, "measure", lambda *_: None)


@pytest.fixture
def found(data, tmp_path):
    wb.detect(data, model=Listener(), out=tmp_path / "found")
    return tmp_path / "found"


def read(path):
    return pd.read_csv(path, sep="\t", keep_default_na=False)


def save(table, path):
    table.to_csv(path, sep="\t", index=False)
    return path


def judge(path, saved_as=None):
    """Accept the blue whale song of a sample, and reject the rest."""
    table = read(path)
    table["Verdict"] = np.where(table["Annotation"] == "ABZ", "Y", "n")
    return save(table, saved_as or path)


def judged(found, threshold=None):
    scan = wb.load_scan(found)
    return read_review(scan).judge(scan.calls_by(scan.rules(threshold)))


def test_a_sample_is_blind_and_is_judged_in_its_own_table(whalebench, found):
    files = json.loads(whalebench("export", found, "--sample", 12, "--json")[1])["files"]
    assert files == ["sample.selections.txt", "review.html"]
    table = read(path := found / "sample" / files[0])
    assert not table["Begin Time (s)"].is_monotonic_increasing
    assert table.filter(regex="Score|SNR|Level").empty
    assert "no verdict yet" in whalebench("review", path)[2]
    table = read(judge(path))
    save(pd.concat([table, table.assign(View="Waveform 1", Verdict="")]), path)
    assert "at most 1, got 90" in whalebench("review", path, "--precision", 90)[2]
    assert not (found / "review.json").exists()
    result = json.loads(whalebench("review", path, "--json")[1])
    assert [result["classes"][name]["precision"] for name in Listener.classes] == [1, 0]
    assert result["classes"]["ABZ"]["low"] == pytest.approx(0.025 ** (1 / 6))
    assert result["for_precision"]["DDswp"]["threshold"] is None
    assert "No detection is left" in whalebench("export", found, "--sample", 6)[2]
    save(table.assign(Verdict="perhaps"), path)
    assert "line 2: the verdict 'perhaps'" in whalebench("review", path)[2]
    save(pd.concat([table, table.assign(Verdict="n")]), path)
    assert "listed twice, with two verdicts" in whalebench("review", path)[2]


def test_a_later_sample_goes_where_verdicts_are_fewest_and_overwrites_nothing(found):
    first = wb.export_sample(found, 4)
    assert wb.export_sample(found, 4) == first
    wb.review(judge(first))
    before, second = snapshot(first.parent), wb.export_sample(found, 2)
    assert (second.parent.name, snapshot(first.parent)) == ("sample-2", before)
    assert wb.review(judge(second))["judged"].tolist() == [3, 3]
    assert set(judged(found).groupby(["deployment", "label"])["correct"].count()) == {1}
    with pytest.raises(wb.InputError, match="exists and is not empty"):
        wb.export_sample(found, 3, out=first.parent)


def test_two_judges_add_up_and_the_later_verdict_wins(found, tmp_path):
    table = read(wb.export_sample(found, 12))
    wb.review(save(table.assign(Verdict=["y"] * 8 + [""] * 4), tmp_path / "mine.txt"))
    with pytest.warns(wb.InputWarning, match="2 detections had another verdict"):
        result = wb.review(save(table.assign(Verdict=[""] * 6 + ["n"] * 6), tmp_path / "hers.txt"))
    assert (result["judged"].sum(), judged(found)["correct"].sum()) == (12, 6)
    assert sum(one.verdict == "y" for one in read_review(wb.load_scan(found)).verdicts) == 8


def test_a_verdict_holds_for_each_copy_of_its_recording(tmp_path):
    for month in (1, 2):
        write_recording(tmp_path / f"a/20140{month}01_120000.wav", [(5, 9, "A")], seed=0)
    wb.detect(tmp_path / "a", model=Listener(), out=tmp_path / "found")
    wb.review(judge(wb.export_sample(tmp_path / "found", 1)))
    assert judged(tmp_path / "found")["correct"].tolist() == [1, 1]


def test_a_corrected_label_is_a_call_of_the_other_class_whatever_the_verdict(found):
    table = read(path := wb.export_sample(found, 12))
    table = table.assign(Verdict="y", Annotation="Z")  # which is a kind of ABZ
    assert wb.review(save(table, path))["precision"].tolist() == [1, 0]
    assert set(judged(found).query("label == 'DDswp'")["annotation"]) == {"Z"}
    with pytest.warns(wb.InputWarning, match="1 rows of the sample are not there"):
        wb.review(save(table[1:], path))


def test_a_relabelled_yes_in_a_released_table_is_a_false_detection(shared):
    with pytest.warns(wb.InputWarning, match="not stored"):
        result = wb.review(shared / "cases/review-relabelled-yes/judged.selections.txt")
    assert result["precision"].tolist() == [0.75]


def test_a_released_table_that_was_judged_by_score_gives_no_estimate(whalebench, shared):
    path = shared / "cases/review-judged-by-score/judged.selections.txt"
    _, out, err = whalebench("review", path, "--json")
    assert {step["precision"] for step in json.loads(out)["steps"]} == {None}
    assert "not a random part" in err


def test_verdicts_in_order_of_time_count_only_once_the_rest_is_judged(tmp_path):
    calls = [(10 * number + 2, 10 * number + 5, "A") for number in range(24)]
    write_recording(tmp_path / "a/20140301_120000.wav", calls, duration_s=240)
    wb.detect(tmp_path / "a", model=Listener(), out=tmp_path / "found")
    table = read(path := wb.export_sample(tmp_path / "found", 24)).sort_values("Begin Time (s)")
    with pytest.warns(wb.InputWarning, match="not a random part"):
        result = wb.review(save(table.assign(Verdict=["y"] * 12 + [""] * 12), path))
    assert result["precision"].isna().all()
    result = wb.review(save(table.assign(Verdict=[""] * 12 + ["n"] * 12), path))
    assert result["precision"].tolist() == [0.5]


def test_a_table_whose_rows_were_all_deleted_is_named(found):
    path = wb.export_sample(found, 3)
    with pytest.raises(wb.InputError, match="only its headings"):
        wb.review(save(read(path)[:0], path))


def test_only_detections_that_exist_count_and_unsampled_scores_get_no_estimate(found):
    wb.review(judge(wb.export_sample(found, 12)))
    higher = judged(found).query("label == 'ABZ'")["score"].median()
    left = wb.load_scan(found).calls({"ABZ": higher})["label"].eq("ABZ").sum()
    assert 0 < left < 6
    assert precision_by_step(judged(found, {"ABZ": higher}))["judged"].tolist() == [left, 6]
    assert precision_by_step(judged(found, 0.07))["precision"].isna().all()


@pytest.mark.parametrize("count", [30, 200])
def test_the_interval_holds_the_precision_of_months_that_differ(count):
    rng = np.random.default_rng(0)
    month = rng.choice(12, 3000, p=np.arange(1, 13) ** 2 / 650)
    calls = pd.DataFrame({"month": month, "score": rng.random(3000), "level_db": 0, "weight": 1})
    calls = calls.assign(deployment="a", label="ABZ", band=1, is_random=False)
    truth = pd.Series(1.0 * (rng.random(3000) < month / 12))
    samples = (draw_sample(calls, count, seed).index for seed in range(40))
    found = pd.concat(precision_by_step(calls.assign(correct=truth[rows]))[:1] for rows in samples)
    assert found["precision"].mean() == pytest.approx(truth.mean(), abs=0.03)
    assert ((found["low"] <= truth.mean()) & (truth.mean() <= found["high"])).mean() >= 0.9


def test_a_table_of_the_first_release_weighs_its_steps(tmp_path):
    steps = pd.DataFrame({"Step From": [0.5, 0.9], "Step Size": [10, 90], "Step Drawn": 4})
    table = steps.loc[[0] * 4 + [1] * 4].assign(Selection=range(8), Verdict=list("nnnyyyyy"))
    table = table.assign(**{"Begin Time (s)": 0, "Detected As": "ABZ"})
    with pytest.warns(wb.InputWarning, match="the review is not stored"):
        [result] = wb.review(save(table, tmp_path / "old.txt")).to_dict("records")
    assert result["precision"] == pytest.approx(0.925)
    assert result["low"] == pytest.approx(Estimate.of(0.925, 8, 100**2 / (8200 / 4)).low)


def test_a_released_review_opens_whole_and_its_tables_add_nothing_twice(stored):
    scan = wb.load_scan(found := stored / "starter/found")

    def figures():
        calls, review = judged(found), read_review(scan)
        counts = calls.groupby("label")["correct"].agg(["sum", "count"]).to_numpy().tolist()
        return counts, [(one.value, one.n) for one in review.recalls(scan, calls).values()]

    assert figures() == (released := ([[5, 6], [4, 5]], [(1, 6), (1, 3)]))
    table = read(found / "sample/judged.selections.txt").round({"Score": 2})  # by a spreadsheet
    wb.review(save(table, found / "sample/rounded.txt"))
    wb.review(found / "spans")
    assert json.loads((found / "review.json").read_text())["format_version"] == 2
    assert figures() == released


def test_a_damaged_review_is_named_and_kept(whalebench, found):
    (found / "review.json").write_text(text := '{"format_version": 2, "verdicts": 1, "spans": []}')
    code, _, err = whalebench("export", found, "--sample", 2)
    assert (code, "review.json: damaged" in err, "Delete" in err) == (2, True, False)
    assert (found / "review.json").read_text() == text


def test_a_copy_of_a_scan_keeps_its_own_review_and_another_model_gets_none(data, found, tmp_path):
    judge(wb.export_sample(found, 8))
    copy = shutil.copytree(found, tmp_path / "copy")
    wb.review(table := copy / "sample/sample.selections.txt")
    assert (copy / "review.json").exists() and not (found / "review.json").exists()
    (other := Listener()).thresholds["ABZ"] = 0.4
    wb.detect(data, model=other, out=tmp_path / "other")
    with pytest.raises(wb.InputError, match="not a sample of the detections of this scan"):
        wb.review(table, scan=tmp_path / "other")


STEPS = st.one_of(
    st.tuples(st.just("sample"), st.integers(1, 6)),
    st.tuples(st.just("judge"), st.lists(st.sampled_from(["y", "n", "?", ""]), min_size=6)),
    st.tuples(st.just("threshold"), st.sampled_from([0.3, 0.5, 0.89, 0.99])),
    st.tuples(st.sampled_from(["add", "move audio", "move scan"]), st.none()),
)


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(STEPS, min_size=3, max_size=6))
def test_no_verdict_is_lost(whalebench, steps):
    calls = [(5, 9, "A"), (20, 24, "D"), (35, 39, "A"), (50, 54, "A")]
    everything = [("sample", 4), *steps, ("judge", list("ynyyny"))]
    with tempfile.TemporaryDirectory() as root, warnings.catch_warnings(action="ignore"):
        audio, found, tables, expected = Path(root, "0/east"), Path(root, "found"), [], {}
        write_recording(audio / "20140101_120000.wav", calls, table=False)
        wb.detect(audio, model=Listener(), out=found)
        for number, (step, value) in enumerate(everything, 1):
            if step == "sample" and not judged(found)["is_random"].all():
                tables.append(read(wb.export_sample(found, value, seed=number)))
            elif step == "judge" and tables:  # the oldest sample, which may be from before a move
                table = tables.pop(0)
                table["Verdict"] = ["y", *value][: len(table)]
                wb.review(save(table, Path(root, f"{number}.txt")), scan=found)
                for _, row in table[table["Verdict"] != ""].iterrows():
                    expected[row["Begin File"], row["File Offset (s)"] // 15] = row["Verdict"]
            elif step == "threshold":
                assert whalebench("export", found, "--threshold", value)[0] == 0
            elif step == "move scan":
                found = found.rename(Path(root, f"found-{number}"))
            elif step == "move audio":
                audio = audio.parent.rename(Path(root, str(number))) / "east"
            elif step == "add":
                write_recording(audio / f"2014{number:02}15_120000.wav", calls, table=False)
            if step in ("add", "move audio"):
                wb.detect(audio, model=Listener(), out=found)
        kept = judged(found, 0.5).query("verdict != ''")
        sounds = zip(kept["file"].str[-19:], kept["start_s"] // 15, strict=True)
        assert dict(zip(sounds, kept["verdict"], strict=True)) == expected


@pytest.fixture
def half_missed(tmp_path):
    """A scan that finds a call 10 s into each two minutes, and nothing at 50 s."""
    calls = [(120 * number + 10, 120 * number + 14, "A") for number in range(12)]
    write_recording(tmp_path / "audio/20140301_120000.wav", calls, duration_s=1440, table=False)
    wb.detect(tmp_path / "audio", model=Listener(), out=tmp_path / "found")
    return tmp_path / "found"


def test_annotated_spans_add_up_and_give_recall(whalebench, half_missed, tmp_path):
    result = json.loads(whalebench("export", half_missed, "--spans", 4, "--json")[1])
    folder = half_missed / "spans"
    clips = [folder / name for name in result["files"]]
    assert wb.detect(clips[0], model=Listener())["start_s"].tolist() == [10]
    assert wb.export_spans(half_missed, 4) == folder
    assert "has no table yet" in whalebench("review", folder)[2]
    table_of(clips[0]).write_text(raven_text([(10, 14, "A"), (50, 54, "Z")]))
    (folder / "tables").mkdir()  # Two calls, and one detection:
    (folder / "tables" / table_of(clips[1]).name).write_text(
        raven_text([(10, 12, "A"), (12, 14, "B")])
    )
    clips[2].with_suffix(".txt").write_text("12\t12\tABZ\n70\t72\tD\n")  # a point, from Audacity
    table_of(clips[3]).write_text(raven_text([]))
    write_recording(tmp_path / "audio/20140401_120000.wav", duration_s=20, table=False)
    wb.detect(tmp_path / "audio", model=Listener(), out=half_missed)
    classes = json.loads(whalebench("review", folder, "--json")[1])["classes"]
    assert [(one["calls"], one["found"]) for one in classes.values()] == [(5, 3), (1, 0)]
    assert wb.review(table_of(clips[0])).to_dict("index") == classes

    more = wb.export_spans(half_missed, 99)
    assert (more.name, min(path.name for path in more.glob("*.wav"))) == ("spans-2", "span-005.wav")
    assert len(list(more.glob("*.wav"))) == 9
    (more / "span-005.txt").write_text("1\t2\tD\n")
    (more / "span-006.txt").write_text("1\t2\tD\n")
    with pytest.warns(wb.InputWarning, match="the last 7 clips have no table"):
        assert wb.review(more)["calls"].tolist() == [5, 3]
    shutil.copy(clips[0], more / "span-005.wav")
    assert "not the clip that was exported" in whalebench("review", more)[2]


def test_clips_among_the_recordings_are_not_taken_for_recordings(data):
    before = wb.detect(data, model=Listener(), out=data / "found")
    wb.export_spans(data / "found", 2)
    wb.export_spans(data / "found", 2, out=data / "clips")
    assert wb.detect(data, model=Listener(), out=data / "found").equals(before)
    assert len(wb.open_data(data).recordings) == 3


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("span-009.txt", (1, 2, "A"), "none of this folder's clips"),
        ("span-001.txt", (500, 502, "A"), "after the end of its clip"),
        ("span-001.txt", (1, 2, "ship"), "the calls labelled 'ship' give no recall"),
        ("span-002.txt", (1, 2, "A"), "two tables have calls of span-002.wav"),
    ],
)
def test_a_table_that_does_not_fit_the_spans_is_named(whalebench, half_missed, name, call, message):
    folder = wb.export_spans(half_missed, 2)
    table_of(folder / "span-002.wav").write_text(raven_text([(10, 14, "A")]))
    (folder / name).write_text(raven_text([call]))
    assert message in whalebench("review", folder)[2]


@pytest.mark.parametrize("method", ["write_bytes", "replace"])
def test_a_full_disk_ends_with_one_true_message(whalebench, found, monkeypatch, method):
    table = judge(wb.export_sample(found, 4))

    def refuse(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, method, refuse)
    command = ["export", found, "--spans", 2] if method == "write_bytes" else ["review", table]
    code, out, err = whalebench(*command)
    assert (code, out, err.count("No space left"), "stored" in err) == (2, "", 1, False)
    assert read_review(wb.load_scan(found)) == Review([], []) and not (found / "spans").exists()


def test_the_interval_of_recall_allows_for_calls_that_are_missed_together():
    rng = np.random.default_rng(0)
    calls = 1 + rng.poisson(8 * rng.exponential(size=5000))
    found = rng.binomial(calls, rng.beta(1, 0.5, 5000))
    drawn = rng.integers(5000, size=(200, 15))
    estimates = [Estimate.of_clips(found[rows], calls[rows], calls[rows].sum()) for rows in drawn]
    assert np.mean([one.low <= found.sum() / calls.sum() <= one.high for one in estimates]) >= 0.9
    assert np.mean([one.high - one.low for one in estimates]) < 0.5
