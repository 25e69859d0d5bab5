import librosa
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whalebench_nb.models.fcn.front_end import (
    LONG,
    SHORT,
    SHORT_PCEN,
    FrontEnd,
    amplitudes,
    count_frames,
)

SCALINGS = ["median", "pcen", "flat"]


def short(background):
    return FrontEnd(
        tuple(view._replace(background=background, background_s=30) for view in (SHORT, LONG))
    )


def noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.01, round(seconds * 250)).astype(np.float32)


def test_a_pulse_shows_at_its_time_and_its_frequency():
    samples, t = noise(60), np.arange(250) / 250
    samples[round(29.55 * 250) :][:250] += np.hanning(250) * np.sin(2 * np.pi * 100 * t)
    frames = FrontEnd((SHORT,)).frames(samples)
    frame, column = np.unravel_index(np.argmax(frames), frames.shape)
    assert frame == 300
    assert FrontEnd().frequencies[0][column] == pytest.approx(100, abs=0.5)
    assert FrontEnd().frequencies[0][[0, -1]] == pytest.approx([5, 124], abs=0.2)


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("gain", [1e-6, 3e4])
def test_gain_and_offset_do_not_matter(scaling, gain):
    samples, front_end = noise(40), short(scaling)
    changed = front_end.frames((samples + 0.05) * np.float32(gain))
    np.testing.assert_allclose(changed, front_end.frames(samples), atol=1e-3)


@settings(max_examples=15)
@given(st.sampled_from(SCALINGS), st.integers(0, 1999), st.integers(1, 600))
def test_any_frames_are_those_of_the_whole(scaling, first, count):
    samples, front_end = (
        noise(200) * np.repeat([1, 0, 30, 1], 12_500).astype("f4"),
        short(scaling),
    )
    whole = front_end.frames(samples)[first : first + count]
    np.testing.assert_allclose(front_end.frames(samples, first, first + count), whole, atol=1e-5)


@pytest.mark.parametrize("n_samples", [1, 24, 26, 160, 161, 600])
@pytest.mark.parametrize("level", [0, 1])
def test_the_shortest_audio_and_silence_give_finite_frames(n_samples, level):
    frames = FrontEnd().frames(level * noise(n_samples / 250))
    assert frames.shape == (count_frames(n_samples), FrontEnd().width)
    assert np.isfinite(frames).all()


def test_a_dropout_does_not_make_its_surroundings_look_loud():
    samples = noise(200)
    whole = FrontEnd().frames(samples)[:900].mean()
    samples[100 * 250 : 160 * 250] *= 1e-4
    assert FrontEnd().frames(samples)[:900].mean() < whole + 0.01


def test_a_loud_burst_changes_no_frame_that_is_ten_seconds_away():
    samples, front_end = noise(600), FrontEnd((SHORT, LONG))
    before = front_end.frames(samples)
    samples[300 * 250 : 302 * 250] *= 1000
    is_far = np.abs(np.arange(6000) - 3010) > 110
    assert np.abs(front_end.frames(samples) - before)[is_far].mean(axis=1).max() < 0.05


def test_pcen_is_close_to_librosas_on_steady_noise():
    samples = noise(300)
    power = amplitudes(samples, range(3000), 256, slice(5, 128)) ** 2
    expected = librosa.pcen(power.T / power.mean(), b=1 / 600, gain=1, bias=2, power=0.5, eps=1e-9)
    frames = FrontEnd((SHORT_PCEN,)).frames(samples)
    assert np.corrcoef(frames[1500:].ravel(), expected.T[1500:].ravel())[0, 1] > 0.98


@pytest.mark.parametrize("first", [0, 1, 33])
def test_every_third_frame_can_be_computed_alone(first):
    samples = noise(100)
    expected = FrontEnd().frames(samples)[first:800:3]
    np.testing.assert_allclose(FrontEnd().frames(samples, first, 800, 3), expected, atol=1e-5)


def test_a_near_whale_does_not_hide_a_faint_one():
    t = np.arange(600 * 250) / 250
    faint, near = (np.sin(2 * np.pi * 18 * t) * (abs(t % 70 - at) < 7) for at in (15, 50))
    column = 123 + np.abs(FrontEnd().frequencies[1] - 18).argmin()
    alone, together = (
        FrontEnd().frames(
            np.float32(noise(600) + 0.005 * faint * (abs(t - 300) < 35) + level * near)
        )
        for level in (0, 0.5)
    )
    assert together[2900:3000, column].mean() > 0.6 * alone[2900:3000, column].mean() > 1


def test_a_fade_into_an_offset_leaves_no_thump():
    samples = noise(20)
    fade = np.minimum(1, np.minimum(np.arange(5000), np.arange(5000)[::-1]) / 25).astype("f4")
    np.testing.assert_allclose(
        FrontEnd().frames((samples + 0.2) * fade), FrontEnd().frames(samples), atol=1e-3
    )
