"""Fine-tuning on all that was reviewed."""

import shutil

import numpy as np
import pandas as pd
import pytest

import whalebench_nb as wb
from whalebench_nb.chapters.season import judge_by_truth
from whalebench_nb.models.fcn.model import _with_bands
from whalebench_nb.monitoring import train as training
from whalebench_nb.monitoring.review.spans import read_clips

from support import Listener, short_fcn, write_recording
from true_season import annotate_spans

CALLS = [(20, 28, "A"), (70, 72, "D")]  # and the second half of each file is empty


@pytest.fixture
def reviewed(tmp_path):
    """A scan of a folder with an odd name, its judged table, its annotated spans, and the audio."""
    audio, rows = tmp_path / "I\u0302le  two spaces", []
    for day in range(1, 9):
        write_recording(audio / f"2014030{day}_120000.wav", CALLS, duration_s=240, table=False)
        rows.append((f"2014030{day}_120000.wav", "ABZ", 20, 28))
    truth = pd.DataFrame(rows, columns=["file", "label", "start_s", "end_s"])
    wb.detect(audio, model=Listener(), out=(found := tmp_path / "found"))
    judge_by_truth(table := wb.export_sample(found, 16), truth)
    annotate_spans(spans := wb.export_spans(found, 3, seed=1), truth)
    return found, table, spans, audio


@pytest.fixture
def examples(monkeypatch):
    """Return what `train` would fit a model to."""

    def stop(_, recordings, *, classes, **__):
        raise StopIteration(recordings, classes)

    def of(*args, **options):
        with pytest.raises(StopIteration) as stopped:
            wb.train(*args, start_from="starter", **options)
        return stopped.value.args

    monkeypatch.setattr(training, "fit_model", stop)
    return of


def reviewed_s(recordings):
    excluded = (one.calls.query("label == '(excluded)'") for one in recordings)
    return [
        round(one.duration_s - (rows["end_s"] - rows["start_s"]).sum())
        for one, rows in zip(recordings, excluded, strict=True)
    ]


def test_each_door_leads_to_the_whole_review_with_its_empty_clips(reviewed, examples):
    found, table, spans, _ = reviewed
    recordings, classes = examples(spans)
    assert reviewed_s(recordings) == [120] * 3 and classes == ["20Hz20Plus", "ABZ", "DDswp"]
    assert sum(one.calls.empty for one in recordings) == 3 - len(list(spans.glob("*.csv"))) > 0
    by_table = sorted(reviewed_s(examples(verdicts=table)[0]))
    assert set(by_table) == {2, 8, 120} and len(by_table) == 3 + 16 - 2  # two are set aside
    assert sorted(reviewed_s(examples(found)[0])) == by_table


def test_other_audio_at_the_same_path_is_not_learnt_from(reviewed, examples):
    found, table, _, audio = reviewed
    write_recording(audio / "20140301_120000.wav", duration_s=240, seed=1, table=False)
    with pytest.warns(wb.InputWarning, match="no longer at .*20140301_120000.wav"):
        assert len(examples(verdicts=table)[0]) == 12
    table = shutil.copy(table, audio.parent / "judged.txt")
    shutil.rmtree(found)
    shutil.rmtree(audio)
    with pytest.raises(wb.InputError, match="audio that was reviewed is no longer at"):
        wb.train(start_from="starter", verdicts=table)


def test_few_calls_keep_the_thresholds_and_later_checks_avoid_what_was_learnt(reviewed, tmp_path):
    _, table, spans, audio = reviewed
    model = wb.train(
        spans, verdicts=table, model=short_fcn(1), start_from="starter", out=tmp_path / "m"
    )
    old = wb.load_model("starter").call_rules
    assert all(rule.threshold == old[name].threshold for name, rule in model.call_rules.items())
    assert model.trained_on["bands"].keys() == set(model.classes)
    scores = pd.DataFrame(model.training["verdicts"])
    assert scores[["correct", "false"]].to_numpy().tolist() == [[8, 0], [0, 8]]
    assert {"f1_before", "f1_after"} < set(scores)

    wb.detect(audio, model=tmp_path / "m", out=tmp_path / "again")
    left = read_clips(wb.export_spans(tmp_path / "again", 99)).spans
    learnt = {(clip.content, clip.start_s) for clip in read_clips(spans).spans}
    assert left and not learnt & {(clip.content, clip.start_s) for clip in left}
    assert np.sum([clip.start_s == 0 for clip in left]) == 1  # the recording that was set aside


def test_calls_with_no_band_teach_the_band_that_their_class_has(reviewed):
    model = wb.train(reviewed[2], model=short_fcn(1), start_from="starter")
    assert model.trained_on["bands"]["ABZ"] == wb.load_model("starter").trained_on["bands"]["ABZ"]
    [recording] = wb.open_data(reviewed[2]).recordings[:1]
    filled = _with_bands(recording, {"ABZ": [24, 28]}).calls
    assert recording.calls["low_hz"].isna().all() and len(filled)
    assert (filled[["low_hz", "high_hz"]] == [24, 28]).all(axis=None)
