import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import whalebench_nb as wb
from whalebench_nb.datasets.plan import make_plan
from whalebench_nb.models.fcn import model as fcn
from whalebench_nb.models.fcn.examples import (
    ConcatenatedFeatures,
    Crops,
    concatenate_features,
    split_segments,
)
from whalebench_nb.models.fcn.front_end import FrontEnd
from whalebench_nb.models.fcn.layers import Dilated, RunningMaximum, bin_weights
from whalebench_nb.models.fcn.model import window_thresholds
from whalebench_nb.training import tensorflow

from support import short_fcn, table_of, write_recording

CLASSES = ["ABZ", "DDswp"]


def write_data(root):
    for number, block in enumerate(["east", "west"]):
        starts = 20 + 45 * np.arange(20) + np.random.default_rng(number).uniform(0, 20, 20).round(1)
        calls = [(at, at + (8, 1.5)[i % 2], "AD"[i % 2]) for i, at in enumerate(starts)]
        table = table_of(write_recording(root / block / "a.wav", calls, duration_s=940))
        table.write_text(table.read_text().replace("20\t30\tD", "55\t65\tD"))
    return root


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    data = write_data(tmp_path_factory.mktemp("fcn") / "data")
    return data, wb.run_fold(data, "west", model=short_fcn(100), out=data.with_name("run"))


@pytest.fixture
def recordings(trained):
    return make_plan(trained[0], profile="quick", seed=0, merge=CLASSES).split()[0]


def split(recordings, hours=24):
    recipe = replace(fcn.RECIPES["quick"], most_hours=hours)
    return split_segments(recordings, CLASSES, recipe, np.random.default_rng(0))


def test_it_finds_times_and_bands_the_calls_of_another_block(trained):
    data, fold = trained
    assert fold.metrics["f"] > 0.97
    calls = wb.detect(data / "west", model=fold.folder / "model")
    scores = wb.event_scores(wb.read_annotations(table_of(data / "west/a.wav")), calls)
    assert scores.f1 > 0.9
    assert (scores.by_class["onset_error_s"] < [1, 0.3]).all()
    bands = calls.groupby("label")[["low_hz", "high_hz"]].median()
    np.testing.assert_allclose(bands, [[20, 30], [55, 65]], rtol=0.2)


def test_scores_depend_neither_on_cuts_nor_on_gain(trained, monkeypatch):
    model, samples = trained[1].model, wb.read_audio(trained[0] / "west/a.wav")
    period = model.design.front_end.period
    whole, reach = model.scores(samples), math.ceil(10 * model.context_s / period) * period
    for gain in (1e-4, 300):
        np.testing.assert_allclose(model.scores(samples * gain).values, whole.values, atol=1e-4)
    for first in (140 * period, 141 * period):
        cut = model.scores(samples[25 * (first - reach) : 25 * (first + 900 + reach)])
        np.testing.assert_allclose(cut.values[reach:-reach], whole.values[first:][:900], atol=1e-4)
    monkeypatch.setattr(fcn, "_CHUNK", 1234)
    np.testing.assert_allclose(model.scores(samples).values, whole.values, atol=1e-4)


def test_it_takes_audio_of_any_length_and_says_what_is_none(trained):
    model = trained[1].model
    assert [len(model.scores(np.zeros(count)).values) for count in (0, 1, 26)] == [0, 1, 2]
    with pytest.raises(wb.InputError, match="NaN"):
        model.scores(np.full(99, np.nan))
    with pytest.raises(wb.InputError, match="not been fitted"):
        wb.make_model("fcn").scores(np.zeros(99))


def test_a_stored_fcn_is_rebuilt_from_its_own_design(trained, tmp_path):
    fold, samples = trained[1], wb.read_audio(trained[0] / "west/a.wav")[:20_000]
    loaded = wb.load_model(fold.folder / "model")
    assert loaded.design == fold.model.design != fcn.Design()
    assert (loaded.thresholds, loaded.call_rules) == (fold.model.thresholds, fold.model.call_rules)
    np.testing.assert_array_equal(loaded.scores(samples).values, fold.model.scores(samples).values)
    card = shutil.copytree(fold.folder / "model", tmp_path / "model") / "model.json"
    assert json.loads(card.read_text())["format_version"] == 2
    card.write_text(card.read_text().replace('"dilations"', '"dilate"'))
    with pytest.raises(wb.InputError, match="damaged, as dilate is missing or wrong"):
        wb.load_model(card.parent)


@pytest.mark.filterwarnings("ignore:.*same prediction")
def test_one_seed_gives_one_model_whatever_the_held_out_block_holds(trained, tmp_path):
    data = shutil.copytree(trained[0], tmp_path / "data")
    first = wb.run_fold(data, "west", model=short_fcn(4)).model
    write_recording(data / "west/a.wav", [(5, 50, "D")], duration_s=100)
    second = wb.run_fold(data, "west", model=short_fcn(4)).model
    assert (first.thresholds, first.training) == (second.thresholds, second.training)
    np.testing.assert_equal(first.network.get_weights(), second.network.get_weights())


def test_fine_tuning_keeps_what_was_learnt_and_takes_the_new_classes(trained, tmp_path):
    start = trained[1].model
    before = start.network.get_weights()
    path = write_recording(
        tmp_path / "mine/a.wav", [(20, 21.5, "D"), (70, 74, "Minke")], duration_s=90
    )
    with pytest.warns(wb.InputWarning, match="Under five calls .* of Minke on"):
        tuned = wb.train(path.parent, model=short_fcn(4), start_from=start, out=tmp_path / "tuned")
    assert tuned.classes == ["DDswp", "Minke"]
    scores = tuned.scores(wb.read_audio(path)).values[:, 0]
    assert 200 <= scores.argmax() <= 215 and scores.max() > 0.8
    np.testing.assert_equal(start.network.get_weights(), before)
    card = json.loads((tmp_path / "tuned/model.json").read_text())
    assert card["trained_on"]["fine_tuned_from"]["blocks"] == ["east"]


def test_training_and_validation_share_no_audio_and_both_have_every_class(recordings):
    frames = [
        {(one.recording, at) for one in part.itertuples() for at in range(one.first, one.last)}
        for part in split(recordings)
    ]
    assert not frames[0] & frames[1] and sum(map(len, frames)) == 2 * 9400
    for features in concatenate_features(recordings, split(recordings), CLASSES, FrontEnd(), 0.25):
        assert set(features.calls["label"]) == set(CLASSES)
        for call in features.calls.itertuples():
            assert features.targets[
                round(5 * (call.start_s + call.end_s)), CLASSES.index(call.label)
            ]
    assert 0.15 < (part := split(recordings, 0.2)[0]).eval("last - first").sum() / 36_000 <= 0.2
    assert not set(part["recording"]) & set(split(recordings)[1]["recording"])


def test_unsure_and_unreviewed_audio_is_not_taught_as_noise(recordings):
    one = recordings[0]
    labels = ["?", "(excluded)", "Noise", "ABZ"]
    calls = one.calls[:4].assign(start_s=[10, 470, 30, 50], end_s=[20, 940, 40, 60], label=labels)
    parts = split([replace(one, calls=calls)])
    parts = concatenate_features([replace(one, calls=calls)], parts, CLASSES, FrontEnd(), 0.25)
    assert sum(int(features.known.astype(int).sum()) for features in parts) == 4600
    assert parts[0].targets[:, [0, 2]].sum(axis=0).tolist() == [100, 60]


def test_a_shift_of_pitch_moves_the_sound_and_its_band_together(recordings):
    front_end = FrontEnd()
    [features] = concatenate_features(recordings, split(recordings)[:1], CLASSES, front_end, 0)
    recipe = replace(fcn.RECIPES["quick"], pitch_shift=0.2, mixed_share=0, swells=0, noise=0)
    crops = Crops(features, fcn.Design(), recipe, count=8)
    frames, targets, _ = next(crops.shuffled(8, np.random.default_rng(0), augmented=1))
    pitches = []
    for crop in range(8):
        inside = targets[:, crop, 1] == 1
        heard = front_end.frequencies[0][frames[inside, crop, :123].mean(axis=0).argmax()]
        assert heard / np.exp(targets[inside, crop, 5]).mean() == pytest.approx(60 / 55, abs=0.03)
        pitches.append(heard)
    assert np.ptp(pitches) > 8


@pytest.mark.parametrize(("length_s", "gets_singers"), [(8, True), (1, False)])
def test_song_is_crowded_with_other_singers_and_their_targets(length_s, gets_singers):
    calls = pd.DataFrame({"start_s": np.arange(20, 2000, 60), "label": "A"})
    calls["end_s"] = calls["start_s"] + length_s
    inside = np.isin(np.arange(20_400) // 10 % 60, range(20, 20 + length_s))[:, None]
    design, known = fcn.Design(), np.ones_like(inside)
    frames, targets = (inside * np.ones(width) for width in (design.front_end.width, 4))
    features = ConcatenatedFeatures(3 * frames, targets, known, calls)
    recipe = replace(fcn.RECIPES["quick"], crowded_share=1, mixed_share=0, swells=0, noise=0)
    batches = Crops(features, design, recipe, 8).shuffled(8, np.random.default_rng(0), augmented=1)
    frames, targets, _ = next(batches)
    np.testing.assert_array_equal(frames[..., 20] > 1, targets[..., 0] == 1)
    assert (targets[..., 0].mean() > 1.5 * inside.mean()) == gets_singers


@pytest.mark.parametrize(("lengths_s", "sees_pcen"), [([22, 1], True), ([22, 15], False)])
def test_pcen_is_left_out_if_all_classes_are_long(lengths_s, sees_pcen):
    calls = pd.DataFrame({"start_s": 0, "end_s": lengths_s, "label": CLASSES})
    weights = bin_weights(FrontEnd(), calls, [np.log([[20, 30]])], off_band=0.3)
    short, _, pcen = np.split(weights, [123, -123])
    assert short[[0, 20, 60]].tolist() == [0.3, 1, 0.3]
    np.testing.assert_array_equal(pcen, short * sees_pcen)


def test_window_thresholds_separate_calls_from_noise_and_ignore_unknown_frames():
    starts_s = np.arange(100, 4000, 200)
    calls = pd.DataFrame({"start_s": starts_s, "end_s": starts_s + 1, "label": "A"})
    values, known = np.full((40_000, 1), 0.125, np.float32), np.ones((40_000, 1))
    values[10 * starts_s + 5] = 0.25
    unknown = np.add.outer(10 * starts_s, range(-900, 1000, 200)).ravel()
    values[unknown], known[unknown] = 0.9, 0
    features = ConcatenatedFeatures(values, values, known, calls)
    assert window_thresholds(values, features, ["A"], least_recall=0) == {"A": 0.1875}


def test_the_layers_are_a_dilated_convolution_and_a_running_maximum():
    tf = tensorflow()
    x, above = (tf.random.stateless_normal((50, 2, 4), (seed, 0)) for seed in (1, 2))
    layer, results = Dilated(3), []

    def plain(x):
        active = tf.transpose(tf.nn.relu(x), (1, 0, 2))
        return x + tf.transpose(
            tf.nn.conv1d(active, layer.kernel, 1, "SAME", dilations=3), (1, 0, 2)
        )

    for function in (layer, plain):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        results.append([y, *tape.gradient(y, [x, layer.kernel], above)])
    for own, expected in zip(*results, strict=True):
        np.testing.assert_allclose(own, expected, atol=1e-4)
    level = np.abs(x.numpy())
    expected = [
        [level[max(0, t - reach) : t + reach + 1].max(axis=0) for t in range(50)]
        for reach in (2, 17)
    ]
    np.testing.assert_array_equal(RunningMaximum((2, 17))(level), np.concatenate(expected, axis=-1))
