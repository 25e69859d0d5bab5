"""Rates: their periods, their corrections for misses and false alarms, and the report."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

import whalebench_nb as wb
from whalebench_nb.chapters.season import judge_by_truth, true_calls, true_rates
from whalebench_nb.monitoring.pages import sun_elevation

from support import Listener, write_recording

HEADER = (
    "deployment,period,label,effort_s,calls,calls_per_h,noise_db,standardised_per_h,"
    "corrected_per_h,corrected_low,corrected_high,precision,verdicts,p_detection,chorus_db,"
    "above_db,calls_above,note"
)
# January and February have whales, and February 8 dB more noise. March has only a machine whose
# tone fools the detector, and a hum at 60 Hz. April has one short recording.
MONTHS = {1: (0, 6), 2: (8, 6), 3: (0, 6), 4: (0, 1)}  # more noise, and recordings


class SnrDetector(Listener):
    """Scores a tone by its SNR, so that noise hides faint calls as it does from a network."""

    def scores(self, samples):
        power = np.abs(np.fft.rfft(samples[: len(samples) // 250 * 250].reshape(-1, 250))) ** 2
        snr_db = 10 * np.log10(power[:, [26, 60]] / np.median(power[:, 20:70]))
        self.heard_s.append(len(samples) / 250)
        return wb.Scores(0.0, 1.0, 1.0, 1 / (1 + np.exp((15 - snr_db) / 3)))


def detector():
    (model := SnrDetector()).trained_on = {"bands": {"ABZ": [22, 30], "DDswp": [56, 64]}}
    return model


@pytest.fixture(scope="module")
def _season(tmp_path_factory):
    rng, root, truth = np.random.default_rng(0), tmp_path_factory.mktemp("season"), []
    (root / "casey").mkdir()
    t = np.arange(500) / 250
    for month, (noise_db, count) in MONTHS.items():
        for day in range(1, count + 1):
            name, samples = f"2015{month:02}{day:02}_000000.wav", rng.normal(0, 0.002, (30, 5000))
            samples *= 10 ** (noise_db / 20)
            levels_db = -64 - 10 * np.log10(rng.uniform(0.002, 1, 30))
            tone = 2**0.5 * np.sin(2 * np.pi * 26 * t) * np.hanning(500) ** 0.25
            samples[:, 1000:1500] += 10 ** (levels_db[:, None] / 20) * tone
            samples = samples.ravel()
            if month == 3:
                samples += 4e-4 * np.sin(2 * np.pi * 60 * np.arange(len(samples)) / 250)
                samples[2500:3000] += 0.01 * np.sin(2 * np.pi * 60 * t)
            soundfile.write(root / "casey" / name, samples, 250, "FLOAT")
            times = {"start_s": 20 * np.arange(30) + 4, "end_s": 20 * np.arange(30) + 6}
            calls = pd.DataFrame({"file": name, "label": "ABZ", **times, "level_db": levels_db})
            truth += [calls] * (month != 3)
    return root / "casey", pd.concat(truth, ignore_index=True)


@pytest.fixture
def season(_season, tmp_path):
    """The audio, its scan and its truth."""
    audio = shutil.copytree(_season[0], tmp_path / "casey")
    wb.detect(audio, model=detector(), out=tmp_path / "found", position=(-63.8, 111.8))
    return audio, wb.load_scan(tmp_path / "found"), _season[1]


def review(scan, truth, count=40):
    judge_by_truth(table := wb.export_sample(scan, count), truth)
    wb.review(table, model=detector())
    return scan.rates("month").query("label == 'ABZ'").reset_index(drop=True)


def test_the_corrected_rate_follows_the_truth_where_the_raw_rate_follows_the_noise(season):
    _, scan, truth = season
    rates = review(scan, truth)
    true = true_rates(rates, true_calls(scan, scan.calls(), truth))
    assert rates["calls_per_h"][1] < 0.5 * rates["calls_per_h"][0]
    assert rates["p_detection"][1] < 0.5 < 0.7 < rates["p_detection"][0]
    assert rates["corrected_per_h"][:2].tolist() == pytest.approx(true[:2].tolist(), rel=0.45)
    assert true.between(rates["corrected_low"], rates["corrected_high"]).all()
    assert rates["standardised_per_h"][2] > 50 and rates["corrected_low"][2] == 0
    assert rates["note"].tolist() == ["", "", "none confirmed", "little effort"]
    assert rates["above_db"].nunique() == 1

    days = scan.rates("day").query("label == 'ABZ'")
    months = days.groupby(days["period"].dt.month)[["corrected_per_h", "p_detection"]].mean()
    np.testing.assert_allclose(months, rates[list(months)], rtol=1e-3)
    chorus_db = scan.rates("month").query("label == 'DDswp'")["chorus_db"].tolist()
    assert chorus_db[2] > 1 > max(np.abs(chorus_db[:2]))


def test_the_added_calls_are_bounded_stored_and_follow_a_threshold_without_the_audio(season):
    audio, scan, truth = season
    judge_by_truth(table := wb.export_sample(scan, 20), truth)
    wb.review(table, model=(model := detector()))
    assert 0 < sum(model.heard_s) < scan.timeline.segments["length_s"].sum()
    wb.review(table, model=(model := detector()))
    assert not model.heard_s
    shutil.rmtree(audio)
    usual, higher = (scan.rates("month", threshold=limit)[:1] for limit in (None, 0.8))
    assert higher["above_db"][0] > usual["above_db"][0] and higher["corrected_per_h"][0] > 0


def test_a_new_month_is_blank_with_its_reason_until_it_is_judged(season):
    audio, scan, truth = season
    before = review(scan, truth)
    samples = soundfile.read(audio / "20150101_000000.wav")[0]
    soundfile.write(audio / "20150501_000000.wav", 1.01 * samples, 250, "FLOAT")
    wb.detect(audio, model=detector(), out=scan.path)
    after = wb.load_scan(scan.path).rates("month").query("label == 'ABZ'")
    assert after["verdicts"].tolist() == [*before["verdicts"], 0]
    assert after["corrected_per_h"].isna().tolist() == [False] * 4 + [True]
    assert after["standardised_per_h"].notna().all() and "no verdicts" in after["note"].iloc[-1]
    drawn = pd.read_csv(wb.export_sample(scan.path, 5), sep="\t")
    assert set(drawn["Begin File"]) == {"20150501_000000.wav"}


def test_calibrated_moorings_share_one_level(season, tmp_path):
    audio, _, _ = season
    for name, gain in (("loud", 1), ("soft", 0.1)):
        (tmp_path / name).mkdir()
        for path in audio.glob("201501*"):
            soundfile.write(
                tmp_path / name / path.name, gain * soundfile.read(path)[0], 250, "FLOAT"
            )
        sensitivity = -170 + 20 * np.log10(gain)
        wb.detect(tmp_path / name, model=detector(), out=tmp_path / "two", sensitivity=sensitivity)
    rates = wb.load_scan(tmp_path / "two").rates("month", model=detector()).query("label == 'ABZ'")
    assert rates["above_db"].nunique() == 1 and rates["corrected_per_h"].isna().all()
    assert rates["standardised_per_h"].max() < 1.02 * rates["standardised_per_h"].min()


def test_the_same_audio_saved_in_another_format_gives_the_same_rates(season, tmp_path):
    audio, scan, _ = season
    (again := tmp_path / "again" / "casey").mkdir(parents=True)
    for path in audio.iterdir():
        soundfile.write(again / path.name, soundfile.read(path)[0], 250, "DOUBLE")
    wb.detect(again, model=detector(), out=tmp_path / "found again")
    first, second = (
        one.rates("month", model=detector())
        for one in (scan, wb.load_scan(tmp_path / "found again"))
    )
    assert first["p_detection"].notna().any()
    pd.testing.assert_frame_equal(first, second)


def text_of(scan):
    page = (scan.path / "report.html").read_text(encoding="utf-8")
    return page, " ".join(re.sub("<[^>]*>", "", page.partition("<main>")[2]).split())


@pytest.mark.report
def test_the_report_says_only_what_was_done_and_keeps_its_sounds(whalebench, season):
    audio, scan, truth = season
    page, text = text_of(scan)
    assert "Nobody has checked" in text and "not corrected" in text and "Helble" not in text
    assert "from 1 January 2015 to 1 April 2015" in text and "gaps of up to 0.1 s" in text
    assert "<details open" not in page and (n_sounds := page.count("<audio")) >= 3
    review(scan, truth)
    shutil.rmtree(audio)
    assert whalebench("rates", scan.path, "--by", "month")[0] == 0
    page, text = text_of(scan)
    assert "An analyst judged 40 detections" in text and "Marques et al. 2013" in text
    assert "Not drawn, as every judged detection was false: Blue or fin whale downsweep" in text
    assert page.count('<g class="little">') == 1 and 3 == page.count("<audio") < n_sounds
    assert re.findall(r'class="x"[^>]*>(\w+)<', page)[:4] == ["Jan", "Feb", "Mar", "Apr"]
    links = re.findall(r'href="([^#:"]+)"', page)
    assert "rates.csv" in links and all((scan.path / name).is_file() for name in links)


@pytest.mark.report
def test_the_methods_claim_no_date_and_no_class_that_the_audio_lacks(tmp_path):
    write_recording(tmp_path / "a/undated.wav", [(10, 14, "A")], rate=100)
    wb.detect(tmp_path / "a", model=detector(), out=tmp_path / "found")
    methods = text_of(wb.load_scan(tmp_path / "found"))[1].partition("We analysed")[2]
    assert "sampling rate of 100 Hz, and were analysed at 250 Hz" in methods
    assert "Blue whale song" in methods and not re.search("downsweep|UTC|each day", methods)


def test_the_figures_show_the_rates_and_local_time(season):
    _, scan, _ = season
    table = scan.rates("month", model=detector()).query("label == 'ABZ'")
    above, noise, _effort = wb.plots.rates(scan, table).axes
    for line, name in zip(above.lines, ["calls_per_h", "standardised_per_h"], strict=False):
        assert line.get_ydata().tolist() == table[name].tolist()
    assert noise.patches[0].get_data().values.tolist() == table["noise_db"].tolist()
    ax = wb.plots.date_by_hour(scan).axes[0]
    hours = np.nonzero(~np.ma.getmaskarray(ax.collections[0].get_array()))[0]
    assert (ax.get_ylabel(), set(hours), len(ax.collections) > 1) == ("Hour (UTC+7)", {7}, True)


@pytest.mark.parametrize("time", ["2015-06-21 03:43", "2015-06-21 20:21", "2015-12-22 15:53"])
def test_the_sun_rises_and_sets_in_london_at_the_almanacs_times(time):
    days = pd.Timestamp(time).timestamp() / 86_400
    assert sun_elevation(days, 51.51, -0.13) == pytest.approx(-0.83, abs=0.3)


def test_periods_add_up_and_an_undated_file_has_its_own_row(whalebench, tmp_path):
    calls = [(10, 14, "A"), (40, 44, "A"), (50, 54, "A")]
    for name in ("20150228_235930", "20150302_120000", "undated"):  # a Saturday and a Monday
        write_recording(tmp_path / f"a/{name}.wav", calls)
    wb.detect(tmp_path / "a", model=Listener(), out=(found := tmp_path / "found"))

    def rows(by):
        assert whalebench("rates", found, "--by", by, "--module", "support:Listener")[0] == 0
        table = pd.read_csv(found / "rates.csv")
        assert ",".join(table) == HEADER and table.filter(like="corrected").isna().all(axis=None)
        assert table.query("label == 'DDswp'")["note"].str.contains("no known call").all()
        assert table["calls"].tolist() == wb.load_scan(found).rates(by=by)["calls"].tolist()
        table = table.query("label == 'ABZ'").fillna({"period": ""})
        return table[["period", "effort_s", "calls_per_h"]].to_numpy().tolist()

    undated = ["", 60, 180]
    assert rows("day") == [
        ["2015-02-28", 30, 120], ["2015-03-01", 30, 240], ["2015-03-02", 60, 180], undated,
    ]  # fmt: skip
    assert rows("week") == [["2015-02-23", 60, 180], ["2015-03-02", 60, 180], undated]
    assert rows("month") == [["2015-02-01", 30, 120], ["2015-03-01", 90, 200], undated]
    assert "Unknown period 'year'" in whalebench("rates", found, "--by", "year")[2]


def test_rates_follow_the_last_export(whalebench, data, tmp_path):
    wb.detect(data, model=Listener(), out=(found := tmp_path / "found"))
    whalebench("rates", found, "--by", "month")
    whalebench("export", found, "--threshold", "ABZ=0.99")
    table = pd.read_csv(found / "rates.csv")
    assert (table["calls"].tolist(), set(table["period"])) == ([0, 2] * 3, {"2014-03-01"})
    rows = json.loads(whalebench("rates", found, "--json")[1])["rates"]
    assert [row["calls"] for row in rows] == [0, 2] * 3
