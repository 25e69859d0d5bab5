import numpy as np
import pytest
from scipy import signal

from whalebench_nb.models.animal_spot import animal_spot_inputs
from whalebench_nb.models.koogu import koogu_inputs

T = np.arange(3750) / 250
NOISE = np.random.default_rng(0).normal(0, 0.01, 3750)
WINDOW = (NOISE + np.sin(2 * np.pi * 40 * T) * (np.abs(T - 7.5) < 2))[None]


def test_koogus_input_is_the_power_density_in_decibels():
    centred = WINDOW[0] - WINDOW.mean()
    taper = signal.windows.hann(250, sym=True)
    hz, _, density = signal.spectrogram(
        centred / np.abs(centred).max(), 250, taper, noverlap=242, detrend=False
    )
    expected = 10 * np.log10(density[(hz >= 5) & (hz <= 124)] + 1e-10)
    assert expected.shape == (120, 438)
    np.testing.assert_allclose(koogu_inputs(WINDOW)[0], expected, atol=1e-3)


def test_animal_spots_input_is_scaled_and_padded():
    [image] = animal_spot_inputs(WINDOW)
    assert image.shape == (60, 90) and (image[1:58].min(), image.max()) == (0, 1)
    assert np.flatnonzero(image.any(axis=1)).tolist() == list(range(1, 58))
    assert image[30].argmax() == pytest.approx((40 * 256 / 250 - 5) * 90 / 122, abs=1)
    assert not animal_spot_inputs(np.zeros((1, 3750))).any()


def test_augmentation_scales_pitch_and_length_within_their_ranges():
    images = animal_spot_inputs(np.repeat(WINDOW, 300, axis=0), np.random.default_rng(0))
    loud = images > 0.9
    hz = (loud.sum(axis=1).argmax(axis=1) * 122 / 90 + 5) * 250 / 256
    seconds = loud.any(axis=2).sum(axis=1) * 62 / 250
    assert np.percentile(hz / 40, [1, 50, 99]) == pytest.approx([0.5, 0.75**0.5, 1.5], abs=0.08)
    assert np.percentile(seconds / 4, [3, 50, 97]) == pytest.approx([0.5, 1, 2], rel=0.2)


@pytest.mark.parametrize("front_end", [animal_spot_inputs, koogu_inputs])
def test_gain_and_offset_do_not_matter(front_end):
    np.testing.assert_allclose(front_end(0.001 * WINDOW + 0.2), front_end(WINDOW), atol=1e-3)
