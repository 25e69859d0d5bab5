import struct

import numpy as np
import pytest
import soundfile

import whalebench_nb as wb
from whalebench_nb.recordings.clock import start_from_name

from support import write_recording


def sine(hz, rate, seconds=8):
    return 0.5 * np.sin(2 * np.pi * hz * np.arange(seconds * rate) / rate)


@pytest.mark.parametrize("rate", [100, 240, 250, 253, 1000, 5333, 48_000])
@pytest.mark.parametrize(
    ("suffix", "subtype"), [("wav", "PCM_16"), ("WAV", "FLOAT"), ("flac", "PCM_24")]
)
def test_any_rate_keeps_level_pitch_and_timing(tmp_path, rate, suffix, subtype):
    soundfile.write(path := tmp_path / f"å.{suffix}", sine(26, rate), rate, subtype=subtype)
    samples = wb.read_audio(path)
    assert (samples.dtype, samples.shape) == (np.float32, (2000,))
    assert samples[250:-250] == pytest.approx(sine(26, 250)[250:-250], abs=1e-3)


def test_what_250_hz_cannot_hold_does_not_fold_down(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", sine(224, 2000), 2000)
    assert np.abs(wb.read_audio(path)[250:-250]).max() < 1e-3


def test_an_offset_stays_and_does_not_thump_at_the_ends(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.full(8000, 0.25), 2000)
    assert wb.read_audio(path) == pytest.approx(0.25, abs=1e-5)


def test_channels_count_from_one(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.tile([0.25, -0.5], (500, 1)), 250)
    assert set(wb.read_audio(path)) == {0.25}
    assert set(wb.read_audio(path, channel=2)) == {-0.5}
    for channel in (0, 3):
        with pytest.raises(wb.InputError, match=f"no channel {channel}"):
            wb.read_audio(path, channel=channel)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_text("Begin Time (s)" * 9), "not audio"),
        (lambda path: soundfile.write(path, np.zeros(0), 250), "no samples"),
        (lambda path: soundfile.write(path, [0] * 500 + [np.nan], 250, "FLOAT"), "2.000 s is not"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, damage, message):
    damage(path := write_recording(tmp_path / "bad.wav"))
    with pytest.raises(wb.InputError, match=rf"bad\.wav: .*{message}"):
        wb.read_audio(path)


def test_a_flac_that_is_cut_short_is_refused(tmp_path):
    path = write_recording(tmp_path / "a.flac", duration_s=200)
    path.write_bytes(path.read_bytes()[:40_000])
    with pytest.raises(wb.InputError, match="damaged"):
        wb.read_audio(path)


def test_a_header_that_misstates_the_length_is_reported(tmp_path):
    path = write_recording(tmp_path / "a.wav")
    whole = path.read_bytes()
    path.write_bytes(whole[: 44 + 10_000])
    with pytest.warns(wb.InputWarning, match="cut short: 10,000 of its 30,000 bytes"):
        assert len(wb.read_audio(path)) == 5000
    path.write_bytes(whole[:40] + struct.pack("<I", 1000) + whole[44:])
    with pytest.warns(wb.InputWarning, match="declares 1,000 bytes of audio where 30,000"):
        wb.read_audio(path)
    path.write_bytes(whole + b"LIST" + struct.pack("<I", 4) + b"INFO")
    assert len(wb.read_audio(path)) == 15_000


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("2014-02-18T21-00-00_250.wav", "2014-02-18T21:00:00.250000"),
        ("20130117_090000_AWI251-01_AU0231_250Hz.wav", "2013-01-17T09:00:00"),
        ("20150102-140944.wav", "2015-01-02T14:09:44"),
        ("SanctSound_CI01_01_671379494_20181031T120000Z.flac", "2018-10-31T12:00:00"),
        ("67674121.181018013806.wav", None),
        ("20151302_140944.wav", None),
        ("93-001-1217.ch04.wav", None),
    ],
)
def test_start_times_are_read_and_never_guessed(name, start):
    found = start_from_name(name)
    assert (found and found.isoformat()) == (start and f"{start}+00:00")
