import json
import os
import shutil
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import whalebench_nb as wb
from whalebench_nb._utils.files import locked
from whalebench_nb.monitoring.scanning import inference

from support import Listener, snapshot, write_harp, write_recording

NOON = "20150301_120000.wav"


def spans(calls):
    return list(calls[["file", "start_s", "end_s"]].itertuples(index=False, name=None))


def split(path, at_s, second_name):
    samples, rate = soundfile.read(path)
    soundfile.write(path, samples[: round(at_s * rate)], rate)
    soundfile.write(path.with_name(second_name), samples[round(at_s * rate) :], rate)


class Smoother(Listener):
    """Its frames overlap, do not start at 0, and hear their surroundings."""

    context_s = 2.0

    def __init__(self, hop):
        super().__init__()
        self.hop = hop

    def scores(self, samples):
        smooth = np.convolve(samples.astype(float), np.ones(1001), "same")
        starts = (50 + self.hop * np.arange((len(samples) - 350) // self.hop + 1)).astype(int)
        values = np.column_stack([smooth[starts], smooth[starts + 299]])
        return wb.Scores(0.2, self.hop / 250, 1.2, values, np.dstack([values, values]))


@settings(max_examples=25)
@given(st.sampled_from([25, 62.5, 625]), st.integers(3750, 40_000), st.integers(700, 9000))
def test_chunks_give_the_scores_of_the_whole_and_reach_its_end(hop, n_samples, block):
    model, samples = Smoother(hop), np.random.default_rng(0).random(n_samples, np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inference, "CHUNK_S", 20)
        parts = list(inference.scan_audio(model, np.split(samples, range(block, n_samples, block))))
    values, whole = np.concatenate([one.values for one in parts]), model.scores(samples).values
    starts = np.concatenate([one.start_s + one.hop_s * np.arange(len(one.values)) for one in parts])
    np.testing.assert_allclose(values[: len(whole)], whole)
    np.testing.assert_allclose(starts, 0.2 + hop / 250 * np.arange(len(values)))
    assert starts[-1] + 1.2 >= (n_samples - 1) / 250 - 1e-9
    assert len(values) - len(whole) in (0, 1)


def test_a_long_file_never_reaches_the_model_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(inference, "CHUNK_S", 500)
    path = write_recording(tmp_path / "a.wav", [(1040, 1060, "A")], duration_s=4000)
    assert spans(wb.detect(path, model=(model := Listener()))) == [("a.wav", 1040, 1060)]
    assert max(model.heard_s) < 1100


def test_the_table_has_the_columns_of_the_contract(data, tmp_path):
    calls = wb.detect(data, model=Listener(), out=tmp_path / "found")
    stored = pd.read_csv(tmp_path / "found/detections.csv")
    assert ",".join(stored) == ",".join(calls) == (
        "deployment,file,channel,start_s,end_s,low_hz,high_hz,label,score,start_utc,end_utc,"
        "snr_db,level_db,peak_hz,interval_s"
    )  # fmt: skip
    assert stored.iloc[0, :11].drop("score").tolist() == [
        "east", "east/20140301_120000.wav", 1, 20.5, 24.5, 5, 124, "ABZ",
        "2014-03-01T12:00:20.500+00:00", "2014-03-01T12:00:24.500+00:00",
    ]  # fmt: skip
    assert calls["label"].tolist() == ["ABZ", "DDswp"] * 6
    pd.testing.assert_frame_equal(wb.load_scan(tmp_path / "found").calls(), calls)


def test_samples_can_be_given_as_they_are(tmp_path):
    samples = wb.read_audio(write_recording(tmp_path / "a.wav", [(10, 14, "D")]))
    assert spans(wb.detect(samples, model=Listener())) == [("samples.wav", 10, 14)]


def test_a_second_run_scans_only_what_is_new_changed_or_damaged(data, tmp_path):
    def heard_s():
        wb.detect(data, model=(model := Listener()), out=tmp_path / "found")
        return sorted(model.heard_s)

    assert heard_s() == [200] * 3
    assert heard_s() == []
    write_recording(data / "east/new.wav", duration_s=30)
    write_recording(data / "west/20140303_120000.wav", [(5, 9, "D")], duration_s=40)
    assert heard_s() == [30, 40]
    scan = wb.load_scan(tmp_path / "found")
    assert spans(scan.calls().query("deployment == 'west'")) == [("west/20140303_120000.wav", 5, 9)]
    raws = sorted(scan.path.glob("raw/??/*"))
    assert len(raws) == 4
    raws[0].write_bytes(raws[0].read_bytes()[:-200])
    with pytest.raises(wb.InputError, match="missing or damaged"):
        scan.calls()
    assert len(heard_s()) == 1


def test_an_interrupted_run_keeps_its_finished_files(data, tmp_path):
    class Interrupted(Listener):
        def scores(self, samples):
            if len(self.heard_s) == 2:
                raise KeyboardInterrupt
            return super().scores(samples)

    with pytest.raises(KeyboardInterrupt):
        wb.detect(data, model=Interrupted(), out=tmp_path / "found")
    with pytest.raises(wb.InputError, match="Run `whalebench detect` again"):
        wb.load_scan(tmp_path / "found")
    assert len(wb.detect(data, model=(model := Listener()), out=tmp_path / "found")) == 12
    assert model.heard_s == [200]


def test_earlier_files_stay_and_a_renamed_one_counts_once(data, tmp_path):
    wb.detect(data / "east", model=Listener(), out=tmp_path / "found")
    assert len(wb.detect(data / "west", model=Listener(), out=tmp_path / "found")) == 8
    (data / "west/20140303_120000.wav").rename(data / "west/renamed.wav")
    shutil.rmtree(data / "east")
    with pytest.warns(wb.InputWarning, match="kept as they were scanned: 20140301_120000.wav"):
        calls = wb.detect(data, model=Listener(), out=tmp_path / "found")
    assert calls.groupby("deployment").size().to_dict() == {"east": 4, "north": 4, "west": 4}


def test_another_model_or_channel_or_a_second_writer_changes_nothing(data, tmp_path):
    wb.detect(data, model=Listener(), out=(out := tmp_path / "found"))
    before, other = snapshot(out), Listener()
    other.thresholds["ABZ"] = 0.9
    with pytest.raises(wb.InputError, match="scores of another model"):
        wb.detect(data, model=other, out=out)
    with pytest.raises(wb.InputError, match="scores of channel 1"):
        wb.detect(data, model=Listener(), out=out, channel=2)
    if os.name == "posix":
        with locked(out), pytest.raises(wb.InputError, match="another run is writing"):
            wb.detect(data, model=Listener(), out=out)
    assert snapshot(out) == before


def test_a_table_of_the_users_is_not_written_over(data, tmp_path):
    (tmp_path / "detections.csv").write_text("mine")
    with pytest.raises(wb.InputError, match="csv that no scan wrote"):
        wb.detect(data, model=Listener(), out=tmp_path)


def test_namesakes_stay_apart(tmp_path):
    paths = [
        write_recording(tmp_path / folder / NOON, [(at, at + 4, "A")])
        for folder, at in [("2014/site", 10), ("2015/site", 20), ("2015/site/b", 30)]
    ]
    calls = wb.detect([tmp_path / "2014", tmp_path / "2015", paths[0]], model=Listener())
    assert calls[["deployment", "file", "start_s"]].to_numpy().tolist() == [
        ["2014/site", f"site/{NOON}", 10],
        ["2015/site", f"site/{NOON}", 20],
        ["2015/site", f"site/b/{NOON}", 30],
    ]
    assert wb.detect(paths, model=Listener())["deployment"].nunique() == 3


@pytest.mark.parametrize("rate", [250, 5333])
@pytest.mark.parametrize(("at_s", "stamp"), [(60, "120100"), (60.3, "120059"), (60, "120102")])
def test_a_call_across_a_join_is_found_once(tmp_path, rate, at_s, stamp):
    calls = [(45, 52, "A"), (58, 63, "A"), (68, 75, "A")]
    path = write_recording(tmp_path / NOON, calls, duration_s=120, rate=rate)
    split(path, at_s, f"20150301_{stamp}.wav")
    found = wb.detect(tmp_path, model=Listener())
    assert found["file"].tolist() == [NOON, NOON, f"20150301_{stamp}.wav"]
    expected = [[45, 52], [58, 63], [68 - at_s, 75 - at_s]]
    np.testing.assert_allclose(found[["start_s", "end_s"]], expected, atol=0.5)


def test_a_call_that_neither_file_holds_enough_of_is_found_and_a_new_neighbour_is_cheap(tmp_path):
    path = write_recording(tmp_path / "in" / NOON, [(60, 60.5, "D")], duration_s=120.25)
    split(path, 60.25, ".later.wav")
    (model := Listener()).thresholds["DDswp"] = 0.8
    model.scores = lambda samples, own=model.scores: own(np.append(samples, np.zeros(124)))
    assert wb.detect(path.parent, model=model, out=tmp_path / "found").empty
    path.with_name(".later.wav").rename(path.with_name("20150301_120100.wav"))
    assert spans(wb.detect(path.parent, model=model, out=tmp_path / "found")) == [(NOON, 60, 60.5)]
    assert len(model.heard_s) == 3


@pytest.mark.parametrize("second", ["20150301_120105.wav", "../b/20150301_120100.wav", "x.wav"])
def test_nothing_spans_a_gap_or_two_deployments(tmp_path, second):
    write_recording(tmp_path / "in/a" / NOON, [(55, 60, "A")])
    write_recording((tmp_path / "in/a" / second).resolve(), [(0, 5, "A")])
    wb.detect(tmp_path / "in", model=Listener(), out=tmp_path / "found")
    calls = wb.load_scan(tmp_path / "found").calls(gap_s=1e6)
    assert calls[["start_s", "end_s"]].to_numpy().tolist() == [[55, 60], [0, 5]]


def test_two_recorders_on_one_schedule_each_go_on_with_their_own(tmp_path):
    for name, first, second in [("a", [(55, 60, "A")], []), ("b", [], [(0, 5, "A")])]:
        write_recording(tmp_path / f"{name}_{NOON}", first)
        write_recording(tmp_path / f"{name}_20150301_120100.wav", second)
    found = spans(wb.detect(tmp_path, model=Listener()))
    assert found == [(f"a_{NOON}", 55, 60), ("b_20150301_120100.wav", 0, 5)]


def test_a_harp_files_duty_cycle_gives_its_times_and_its_effort(tmp_path):
    write_harp(tmp_path / "in/a.x.wav", [datetime(2015, 3, 1, hour) for hour in (1, 4)])
    wb.detect(tmp_path / "in", model=Listener(), out=tmp_path / "found")
    scan = wb.load_scan(tmp_path / "found")
    calls = scan.calls(0, gap_s=1e6).query("label == 'ABZ'")
    assert spans(calls) == [("a.x.wav", 0, 30), ("a.x.wav", 30, 60)]
    assert calls["start_utc"].dt.strftime("%X").tolist() == ["01:00:00", "04:00:00"]
    hours = scan.presence().query("label == 'ABZ'")
    assert list(zip(hours["hour_utc"].dt.hour, hours["effort_s"], strict=True)) == [
        (1, 30),
        (4, 30),
    ]


def test_the_last_second_and_a_short_file_are_heard(tmp_path):
    write_recording(tmp_path / "long.wav", [(20, 20.4, "A")], duration_s=20.4)
    write_recording(tmp_path / "short.wav", [(3, 5, "D")], duration_s=5)
    (model := Listener()).thresholds["ABZ"] = 0.2
    with pytest.warns(wb.InputWarning, match="padded: short.wav"):
        found = spans(wb.detect(tmp_path, model=model))
    assert found == [("long.wav", 20, 20.4), ("short.wav", 3, 5)]


def test_presence_keeps_silence_gaps_and_unheard_classes_apart(tmp_path):
    write_recording(
        tmp_path / "in/a/20150301_235930.wav", [(10, 14, "A"), (40, 44, "A"), (50, 54, "A")]
    )
    write_recording(tmp_path / "in/a/20150302_030000.wav")
    write_recording(tmp_path / "in/slow/undated.wav", [(10, 14, "A")], rate=100)
    wb.detect(tmp_path / "in", model=Listener(), out=tmp_path / "found")
    hourly = pd.read_csv(tmp_path / "found/presence.csv").fillna("")
    assert ",".join(hourly) == "deployment,hour_utc,label,calls,effort_s"
    assert [(row[1][8:13], *row[3:]) for row in hourly.query("label == 'ABZ'").to_numpy()] == [
        ("01T23", 1, 30), ("02T00", 2, 30), ("02T03", 0, 60), ("", 1, 60),
    ]  # fmt: skip
    assert hourly.query("deployment == 'slow'")["label"].tolist() == ["ABZ"]
    daily = pd.read_csv(tmp_path / "found/presence-daily.csv").query("label == 'ABZ'")
    assert daily[["calls", "effort_s"]].to_numpy().tolist() == [[1, 30], [2, 90], [1, 60]]
    assert wb.load_scan(tmp_path / "found").calls()["high_hz"].tolist() == [124, 124, 124, 50]


def test_a_time_zone_is_remembered_and_can_be_corrected_without_scanning(data, tmp_path):
    def first_hour(**options):
        calls = wb.detect(data, model=model, out=tmp_path / "found", **options)
        return calls["start_utc"][0].hour

    model = Listener()
    assert [first_hour(), first_hour(timezone="UTC-5"), first_hour()] == [12, 17, 17]
    assert len(model.heard_s) == 3
    write_recording(data / "east/20140301_110000.wav", [(5, 9, "A")])
    assert first_hour() == 16


def test_a_second_disk_keeps_the_results_of_the_first_and_a_moved_one_is_not_redone(tmp_path):
    def scan(disk):
        return wb.detect(tmp_path / disk / "audio", model=model, out=tmp_path / "found")

    model = Listener()
    for disk, at_s in [("one", 10), ("two", 20)]:
        write_recording(tmp_path / disk / "audio" / NOON, [(at_s, at_s + 4, "A")])
    scan("one")
    (tmp_path / "one").rename(tmp_path / "shelf")
    with pytest.warns(wb.InputWarning, match="No longer there"):
        assert scan("two")["start_s"].tolist() == [10, 20]
    assert scan("shelf")["deployment"].tolist() == ["audio", "two/audio"]
    assert len(model.heard_s) == 2


@pytest.mark.report
def test_the_report_of_a_run_with_no_dates_and_no_calls(tmp_path):
    wb.detect(write_recording(tmp_path / "a.wav"), model=Listener(), out=tmp_path / "found")
    assert "a.wav" not in (tmp_path / "found/detections.csv").read_text()
    assert "</html>" in (tmp_path / "found/report.html").read_text(encoding="utf-8")


def test_bad_files_are_named_and_the_rest_is_done(whalebench, listener, data, tmp_path):
    (data / "east/empty.wav").touch()
    (data / "east/card.sud").touch()
    (data / "east/._side.wav").touch()
    cut = data / "west/20140303_120000.wav"
    cut.write_bytes(cut.read_bytes()[: 44 + 2 * 250 * 100])
    code, out, err = whalebench("detect", data, "--out", tmp_path / "found", *listener, "--json")
    result = json.loads(out)
    assert (code, result["calls"], len(result["problems"])) == (3, 10, 3)
    assert result["deployments"]["west"]["hours"] == 100 / 3600
    assert all(name in err for name in ("empty.wav", "card.sud", "cut short"))
    files = json.loads((tmp_path / "found/run.json").read_text())["files"]
    assert [one["file"] for one in files if one["outcome"] == "failed"] == ["east/empty.wav"]


def test_with_nothing_to_scan_nothing_is_left_behind(whalebench, listener, tmp_path):
    (tmp_path / "a.wav").write_text("words")
    for audio, why in [("a.wav", "not audio"), ("b.wav", "no such file"), ("listener", "no audio")]:
        code, out, err = whalebench("detect", tmp_path / audio, "--out", tmp_path / "x", *listener)
        assert (code, out, why in err, (tmp_path / "x").exists()) == (2, "", True, False)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda record: record.update(format_version=99), "newer than this whalebench"),
        (lambda record: record["model"].pop("rules"), "damaged"),
        (lambda record: record["files"][0].update(stretches=[[0, "noon"]]), "damaged"),
        (lambda record: record["files"][1].pop("path"), "damaged"),
        (lambda record: record["files"].append(None), "damaged"),
    ],
)
def test_a_damaged_or_newer_run_gets_a_message(data, tmp_path, change, why):
    wb.detect(data, model=Listener(), out=tmp_path / "found")
    change(record := json.loads((path := tmp_path / "found/run.json").read_text()))
    path.write_text(json.dumps(record))
    with pytest.raises(wb.InputError, match=why):
        wb.load_scan(tmp_path / "found")


def test_results_inside_the_data_are_not_taken_for_annotations(data):
    before = wb.open_data(data).fingerprint
    wb.detect(data, model=Listener(), out=data / "east/found")
    assert wb.open_data(data).fingerprint == before


@pytest.mark.report
def test_the_report_escapes_names(whalebench, listener, data, tmp_path):
    (data / "east/<b>.wav").touch()
    whalebench("detect", data / "east", "--out", tmp_path / "found", *listener)
    page = (tmp_path / "found/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;.wav: the file is empty" in page
