"""Measures the default simulation as a user gets it: from its files, through the reader."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import whalebench_nb as wb
from whalebench_nb.datasets.folders import read_dataset
from whalebench_nb.simulation.confusers import CONFUSERS
from whalebench_nb.simulation.writing import default_data

from measuring import SAMPLE_RATE, level_db, part, peak_hz
from support import snapshot


@pytest.fixture(scope="module")
def dataset():
    return read_dataset(default_data())


@pytest.fixture(scope="module")
def manifest(dataset):
    return json.loads((dataset.path / "simulation.json").read_text())["files"]


def box_snr_db(samples, call, low, high):
    """The band's power during the box, over its typical power at other times."""
    sections = signal.butter(4, [low, high], "bandpass", fs=SAMPLE_RATE, output="sos")
    power = signal.sosfiltfilt(sections, samples) ** 2
    typical = np.median(power.reshape(-1, 5 * SAMPLE_RATE).mean(axis=1))
    return 10 * np.log10(part(power, call.start_s, call.end_s).mean() / typical)


@pytest.fixture(scope="module")
def boxes(dataset):
    rows = []
    for recording in dataset.recordings:
        samples = recording.samples()
        for call in recording.calls.itertuples():
            sound, is_song = part(samples, call.start_s, call.end_s), call.label in ("A", "B", "Z")
            band = (call.low_hz, 32 if call.label == "20Plus" else call.high_hz)
            rows.append(
                call._asdict()
                | {
                    "block": recording.block,
                    "song": is_song,
                    "month": recording.start_utc.month,
                    "length_s": call.end_s - call.start_s,
                    "snr_db": box_snr_db(samples, call, *((25, 29) if is_song else band)),
                    "pitch_hz": peak_hz(sound, 23, 30),
                    "upper_hz": peak_hz(sound, 70, 110),
                    "upper_db": level_db(sound, call.high_hz - 6, call.high_hz - 2)
                    - level_db(samples, call.high_hz - 6, call.high_hz - 2),
                    "unit_c_db": level_db(
                        part(samples, call.start_s + 9, call.start_s + 16), 18, 19.5
                    )
                    - level_db(samples, 18, 19.5)
                    if is_song and call.start_s < 280
                    else np.nan,
                }
            )
    return pd.DataFrame(rows)


def test_there_are_22_hours_spread_over_11_years(dataset):
    assert dataset.problems == []
    assert set(dataset.blocks) == {f"sim-{name}" for name in wb.published.site_years().index}
    assert sum(one.duration_s for one in dataset.recordings) == 22 * 3600
    for name, recordings in dataset.blocks.items():
        dates = {(one.start_utc.year, one.start_utc.month) for one in recordings}
        assert dates == {(int(name[-4:]), month) for month in range(1, 13)}


def test_call_types_keep_the_proportions_of_table_1(boxes):
    for name, real in wb.published.site_years().loc[:, "A":].iterrows():
        labels = boxes.loc[boxes["block"] == f"sim-{name}", "label"]
        counts = labels.value_counts().reindex(real.index, fill_value=0)
        assert len(labels) >= 100
        assert (counts - real / real.sum() * len(labels)).abs().max() < 1


def test_song_is_faint_with_a_tail_of_loud_calls(boxes):
    song, others = boxes.loc[boxes["song"], "snr_db"], boxes.loc[~boxes["song"], "snr_db"]
    assert 2 <= song.median() <= 4 and song.quantile(0.1) < 1.5 and song.max() > 10
    assert 2 <= others.median() <= 4 and others.max() > 10


def test_boxes_have_the_lengths_of_real_ones(boxes):
    lengths = boxes.groupby("label")["length_s"]
    for label, (shortest, longest) in {"A": (6.4, 8.2), "B": (7.7, 9.3), "Z": (11.6, 14.6)}.items():
        assert shortest <= lengths.median()[label] <= longest
    d_calls = lengths.get_group("D").quantile([0.05, 0.5, 0.95])
    assert d_calls.tolist() == pytest.approx([2.0, 3.7, 6.9], rel=0.2)


def test_z_is_the_label_where_the_last_unit_shows(boxes):
    unit_c = boxes.groupby("label")["unit_c_db"].median()
    assert unit_c["Z"] > unit_c["A"] + 1 and unit_c["Z"] > unit_c["B"] > unit_c["A"]


def test_the_pitch_drifts_between_years(boxes):
    song = boxes[boxes["song"]]
    pitch = song.groupby(song["block"].str[-4:])["pitch_hz"].median()
    expected = {"2005": 27.22, "2013": 26.14, "2014": 26.00, "2015": 25.87, "2017": 25.60}
    assert pitch.to_dict() == pytest.approx(expected, abs=0.15)


def test_song_peaks_in_winter(boxes):
    assert boxes.loc[boxes["song"], "month"].isin([6, 7, 8]).mean() == pytest.approx(0.59, abs=0.1)


def test_20plus_has_its_regions_upper_note(boxes):
    plus = boxes[boxes["label"] == "20Plus"]
    upper = plus.groupby("block")["upper_hz"].median()
    assert upper["sim-kerguelen2014"] == pytest.approx(99, abs=1.5)
    assert upper["sim-elephantisland2014"] == pytest.approx(86, abs=1.5)
    assert plus["upper_db"].median() > 3


def test_noise_and_chorus_differ_by_site(dataset, manifest):
    rows = []
    for one in dataset.recordings:
        if one.calls.empty and manifest[one.file] == {"confusers": [], "unboxed_calls": 0}:
            samples = one.samples()
            floor, line = level_db(samples, 32, 38), peak_hz(samples, 24.5, 28.5)
            rows.append(
                {
                    "block": one.block,
                    "floor": floor,
                    "slope": level_db(samples, 72, 76) - level_db(samples, 35, 39),
                    "hump": level_db(samples, 17, 25) - floor,
                    "line": level_db(samples, line - 0.4, line + 0.4) - floor,
                    "line_hz": line,
                }
            )
    sites = pd.DataFrame(rows).groupby("block").median()
    assert 10 <= np.ptp(sites["floor"]) <= 22
    assert sites["slope"].between(-4.7, -1.5).all()
    assert sites["hump"].between(1.5, 14).all() and sites["line"].between(0, 16).all()
    assert sites.loc["sim-casey2014", "line"] > sites.loc["sim-rosssea2014", "line"] + 6
    assert sites.loc["sim-kerguelen2005", "line_hz"] > sites.loc["sim-casey2017", "line_hz"] + 1


def test_every_confuser_occurs_and_faint_calls_go_unboxed(manifest):
    files = Counter(name for file in manifest.values() for name in file["confusers"])
    assert set(files) == set(CONFUSERS) and min(files.values()) >= 5
    assert sum(file["unboxed_calls"] for file in manifest.values()) > 100


def test_confusers_reach_the_audio(dataset, manifest):
    def measure(one):
        samples = one.samples()
        return abs(samples.mean()), level_db(samples, 2, 7) - level_db(samples, 32, 38)

    table = pd.DataFrame(map(measure, dataset.recordings), columns=["offset", "low_db"])
    faulty, strums = (
        np.array([name in manifest[one.file]["confusers"] for one in dataset.recordings])
        for name in ("electronics", "strumming")
    )
    assert ((table["offset"] > 0.005) == faulty).all()
    assert table["low_db"][strums].median() > table["low_db"][~strums].median() + 10


def test_the_default_keeps_the_fingerprint_that_stored_runs_know_it_by(dataset):
    assert dataset.fingerprint == "7da7428b71d9187547124bcc3f31c8d471f3564086f7ce2792cc5592cea02f64"


def test_the_default_is_generated_once(dataset):
    written = (dataset.path / "simulation.json").stat().st_mtime_ns
    assert (default_data() / "simulation.json").stat().st_mtime_ns == written


def test_one_seed_gives_one_data_set(tmp_path):
    one, same, other = (
        read_dataset(wb.simulate(tmp_path / name, hours=0.1, seed=seed)).fingerprint
        for name, seed in [("a", 1), ("b", 1), ("c", 2)]
    )
    assert one == same != other


def test_nothing_is_overwritten(data, tmp_path):
    before = snapshot(data)
    with pytest.raises(wb.InputError, match="holds something else"):
        wb.simulate(data, hours=0.1)
    assert snapshot(data) == before
    with pytest.raises(wb.InputError, match=r"--hours .* must be"):
        wb.simulate(tmp_path / "new", hours=0)


def test_the_starter_preset_is_another_data_set_with_varied_recorders(tmp_path):
    folder = wb.simulate(tmp_path / "starter", hours=0.8, preset="starter")
    assert wb.simulate(folder, hours=0.8, preset="starter") == folder
    recordings = read_dataset(folder).blocks["sim-starter"]
    assert {"A", "20Hz"} <= {label for one in recordings for label in one.calls["label"]}
    tops = [level_db(one.samples(), 70, 90) - level_db(one.samples(), 20, 35) for one in recordings]
    assert min(tops) < -40 < -10 < max(tops)
    with pytest.raises(wb.InputError, match="holds something else"):
        wb.simulate(folder, hours=0.8)
    with pytest.raises(wb.InputError, match="Unknown preset"):
        wb.simulate(tmp_path / "other", preset="varied")
