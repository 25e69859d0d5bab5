"""Audio that is played k times faster, and analysed at k times the rate, gives the same results.

Only their times are divided by k, and their frequencies are multiplied by it.
"""

import json
import shutil
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import soundfile

import whalebench_nb as wb

from support import Listener, ToneDetector, short_cnn, short_fcn, snapshot, write_recording

K, SAMPLE_RATE = 4, 1000
BANDS = {"A": (20, 30), "D": (55, 65)}


def write_faster(root, k):
    """Write two blocks of two back-to-back files. The samples are the same for any `k`."""
    for seed, (block, part) in enumerate((block, part) for block in "ab" for part in range(2)):
        start = datetime(2014, 3, 1 + seed // 2) + timedelta(seconds=part * 240 / k)
        path = root / block / f"{start:%Y%m%d_%H%M%S}.wav"
        calls = [(20.3 + 35 * i + seed, 24.3 + 35 * i + seed, "AD"[i % 2]) for i in range(6)]
        write_recording(path, calls, duration_s=240, seed=seed, table=False)
        soundfile.write(path, soundfile.read(path, dtype="int16")[0], round(250 * k))
        boxes = [(a / k, b / k, *(k * np.array(BANDS[label])), label) for a, b, label in calls]
        table = pd.DataFrame(boxes, columns=["start_s", "end_s", "low_hz", "high_hz", "label"])
        table.to_csv(path.with_suffix(".csv"), index=False)
    return root


def assert_faster(fast, usual, k=K):
    """Compare the numeric columns. Tables have frequencies to 0.1 Hz and intervals to 1 ms."""
    assert len(fast) == len(usual) > 0
    for name in usual.select_dtypes("number"):
        factor = 1 / k if name.endswith("_s") else k if name.endswith(("_hz", "_per_h")) else 1
        tolerance = 0.1 * k if name.endswith("_hz") else 1e-3
        np.testing.assert_allclose(fast[name], factor * usual[name], atol=tolerance, err_msg=name)


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return wb.open_data(write_faster(tmp_path_factory.mktemp("usual"), 1))


@pytest.fixture(scope="module")
def fast(tmp_path_factory):
    return wb.open_data(write_faster(tmp_path_factory.mktemp("fast"), K), rate=SAMPLE_RATE)


@pytest.fixture(scope="module")
def models(tmp_path_factory, fast, usual):
    """The folders of an fcn at each rate."""
    root = tmp_path_factory.mktemp("models")
    for name, data in (("fast", fast), ("usual", usual)):
        with pytest.warns(wb.InputWarning, match="Under five calls"):
            wb.train(data, model=short_fcn(60), out=root / name)
    return root / "fast", root / "usual"


@pytest.fixture(scope="module")
def scans(tmp_path_factory, models, fast, usual):
    root = tmp_path_factory.mktemp("scans")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "whalebench_nb.monitoring.report.write_report", lambda *args: args[-1].write_text("")
        )
        for model, data in zip(models, (fast, usual), strict=True):
            wb.detect(data.path / "a", model=model, out=root / model.name)
    return wb.load_scan(root / "fast"), wb.load_scan(root / "usual")


@pytest.mark.parametrize("k", [0.4, 3, 4])
def test_a_model_written_for_250_hz_gives_the_same_fold_at_any_rate(k, usual, tmp_path):
    data = wb.open_data(write_faster(tmp_path, k), rate=round(250 * k))
    fold, expected = (wb.run_fold(each, "a", model=ToneDetector()) for each in (data, usual))
    assert fold.metrics == expected.metrics and fold.metrics["tcr"] == 1
    assert fold.record["checks"] == expected.record["checks"]
    assert_faster(fold.scores, expected.scores, k)
    assert [file["duration_s"] for file in fold.record["files"]] == [240 / k] * 2
    assert wb.window_counts(data)["call"].equals(wb.window_counts(usual)["call"])


def test_a_window_classifier_gives_the_same_fold_and_true_seconds(fast, usual, tmp_path):
    fold = wb.run_fold(fast, "a", model=short_cnn(), out=tmp_path)
    assert_faster(fold.scores, wb.run_fold(usual, "a", model=short_cnn()).scores)
    scores = wb.load_run(tmp_path)[0].model.scores(fast.recordings[0].samples())
    assert (scores.hop_s, scores.span_s) == (0.625, 3.75)


def test_another_tools_detections_are_in_true_seconds(fast, tmp_path):
    calls = [each.calls.assign(file=each.path.name) for each in fast.recordings]
    pd.concat(calls).drop(columns="call_type").to_csv(tmp_path / "found.csv", index=False)
    assert wb.run_fold(fast, "a", model=wb.Detections(tmp_path / "found.csv")).metrics["f"] == 1


def test_the_worst_mistakes_are_drawn_in_true_units(fast):
    class Deaf(ToneDetector):
        def fit(self, recordings, *, classes, profile, seed):
            self.classes, self.thresholds = classes, dict.fromkeys(classes, 1e9)

    with pytest.warns(wb.InputWarning, match="same prediction"):
        fold = wb.run_fold(fast, "a", model=Deaf())
    missed = wb.plots.mistakes(fold, fast.path).axes[1]
    assert (np.ptp(missed.get_xlim()), missed.get_ylim()) == (3.75, (0, 500))
    left, right, *_ = missed.images[0].get_extent()
    assert (left, right) == pytest.approx(missed.get_xlim(), abs=0.2)


def test_a_run_never_mixes_rates(whalebench, fast, tmp_path):
    command = ["benchmark", fast.path, "--model", "support:ToneDetector", "--out", tmp_path]
    status, printed, _ = whalebench(*command, "--rate", SAMPLE_RATE, "--test", "a")
    assert status == 0 and "analysed at 1000 Hz" in printed
    before = snapshot(tmp_path)
    status, _, errors = whalebench(*command, "--rate", 2000)
    assert status == 2 and "rate 1000, not 2000" in errors
    assert snapshot(tmp_path) == before


def test_the_cache_keeps_the_rates_apart(fast):
    recordings = [wb.open_data(fast.path, rate=rate).recordings[0] for rate in (250, 500, 250)]
    assert [len(recording.samples()) for recording in recordings] == [15_000, 30_000, 15_000]
    assert np.array_equal(wb.read_audio(recordings[1].path, rate=500), recordings[1].samples())


@pytest.mark.parametrize("rate", [0, -250, 49, 48_000, 1000.5, "1000", None, True])
def test_a_wrong_rate_is_refused(rate, fast):
    with pytest.raises(wb.InputError, match=r"--rate .* must be a whole number of hertz from 50"):
        wb.open_data(fast.path, rate=rate)


def test_boxes_above_the_band_are_reported_with_the_rate_that_holds_them(whalebench, fast):
    def problems(path, *options):
        return json.loads(whalebench("inspect", path, "--json", *options)[1])["problems"]

    [problem] = problems(fast.path)
    assert "12 of 24 boxes lie mostly above 125 Hz" in problem and ": 12 D. --rate 1000" in problem
    assert "3 of 6 boxes" in problems(fast.recordings[0].path.with_suffix(".csv"))[0]
    assert problems(fast.path, "--rate", SAMPLE_RATE) == []
    with pytest.warns(wb.InputWarning, match=r"--rate 1000 .* would hold them"):
        wb.train(fast.path, model=ToneDetector())


def test_a_call_that_its_file_cannot_hold_is_not_scored_at_a_higher_rate(tmp_path):
    path = write_recording(tmp_path / "a" / "slow.wav", rate=500, table=False)
    boxes = {"start_s": [5, 20], "end_s": [6, 21], "low_hz": [100, 300], "high_hz": [200, 400]}
    table = pd.DataFrame(boxes).assign(label=["low", "high"])
    table.to_csv(path.with_suffix(".csv"), index=False)
    with pytest.warns(wb.InputWarning, match="inaudible.*: 1 high"):
        assert wb.train(wb.open_data(tmp_path, rate=SAMPLE_RATE), model=Counter()).labels == [
            "low",
            "?",
        ]


class Counter(Listener):
    def fit(self, recordings, *, classes, profile, seed):
        self.classes, self.labels = classes, recordings[0].calls["label"].tolist()


def test_a_stored_model_has_its_rate_and_true_units(models):
    fast, usual = (json.loads((folder / "model.json").read_text()) for folder in models)
    assert (fast["format_version"], fast["rate"]) == (2, SAMPLE_RATE)
    assert (usual["format_version"], usual["rate"]) == (2, 250)
    assert fast["trained_on"]["bands"] == {"ABZ": [80, 120], "DDswp": [220, 260]}
    for part in ("trained_on", "training"):
        assert fast[part]["hours"] == pytest.approx(usual[part]["hours"] / K)
    assert_faster(*(pd.DataFrame(card["training"]["call_rules"]).T for card in (fast, usual)))
    assert wb.load_model(models[0]).context_s == wb.load_model(models[1]).context_s / K


def test_detect_follows_the_models_rate(scans, models, fast):
    assert_faster(*(scan.calls() for scan in scans))
    rates = [scan.rates() for scan in scans]
    measured = ["effort_s", "calls", "calls_per_h", "noise_db", "chorus_db"]
    assert_faster(*(table[measured] for table in rates))
    drawn = "standardised_per_h"  # from calls that are added at random
    np.testing.assert_allclose(rates[0][drawn], K * rates[1][drawn], rtol=0.25)
    assert scans[0].scores(scans[0].files[0].file).hop_s == 0.025
    assert scans[0].confusion(fast.path / "a").equals(scans[1].confusion(scans[1].files[0].home))

    calls = wb.detect(fast.recordings[0].samples(), model=models[0])
    assert calls.groupby("label")["peak_hz"].median().tolist() == pytest.approx([104, 240], abs=1)


def test_the_long_term_spectrogram_has_levels_in_one_true_hertz(scans):
    fast, usual = (scan.long_term("a")[0] for scan in scans)
    assert fast.columns.tolist() == (K * usual.columns).tolist()
    np.testing.assert_allclose(fast, usual - 10 * np.log10(K))
    assert wb.plots.long_term(scans[0]).axes[0].get_ylim() == (18, 498)


def test_the_report_and_the_review_use_the_rate(whalebench, scans):
    assert whalebench("export", scans[0].path)[0] == 0
    report = (scans[0].path / "report.html").read_text(encoding="utf-8")
    assert "rate of 1,000 Hz" in report and "4 times faster" in report
    page = wb.export_sample(scans[0], 2).with_name("review.html")
    assert "4 times faster" in page.read_text(encoding="utf-8")
    clip = soundfile.info(wb.export_spans(scans[0], 1, span_s=20) / "span-001.wav")
    assert (clip.samplerate, clip.duration) == (SAMPLE_RATE, 20)


def test_fine_tuning_keeps_the_rate_of_the_first_model(whalebench, models, fast, tmp_path):
    tuned = wb.train(fast.path, model=short_fcn(2), start_from=models[0])
    assert tuned.analysis_rate == SAMPLE_RATE
    options = ["--from", "starter", "--rate", SAMPLE_RATE, "--out", tmp_path / "model"]
    status, _, errors = whalebench("train", fast.path, *options)
    assert status == 2 and "works at 250 Hz, and the data is read at 1000 Hz" in errors
    assert not list(tmp_path.iterdir())


def test_your_own_model_is_stored_with_its_rate_and_a_scan_keeps_to_one(fast, usual, tmp_path):
    wb.train(fast, model=Listener(), out=tmp_path / "model")
    model = wb.load_model(tmp_path / "model", model=Listener())
    expected = wb.detect(usual.path / "a", model=wb.train(usual, model=Listener()))
    assert_faster(
        wb.detect(fast.path / "a", model=model)[["start_s", "end_s"]],
        expected[["start_s", "end_s"]],
    )

    wb.detect(fast.recordings[0].path, model=model, out=tmp_path / "scan")
    with pytest.raises(wb.InputError, match="another model"):
        wb.detect(fast.recordings[0].path, model=Listener(), out=tmp_path / "scan")


def test_a_model_with_a_damaged_rate_is_refused(models, tmp_path):
    card = json.loads((models[0] / "model.json").read_text())
    folder = shutil.copytree(models[0], tmp_path / "model")
    (folder / "model.json").write_text(json.dumps(card | {"rate": "fast"}))
    with pytest.raises(wb.InputError, match="damaged, as rate is missing or wrong"):
        wb.load_model(folder)
