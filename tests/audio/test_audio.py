import struct
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import whalebench_nb as wb
from whalebench_nb.audio.reading import ReadingOptions
from whalebench_nb.datasets.inspection import describe_file

from support import write_harp, write_recording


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
        assert len(wb.read_audio(path)) == 15_000
    path.write_bytes(whole + b"LIST" + struct.pack("<I", 4) + b"INFO")
    assert len(wb.read_audio(path)) == 15_000


@pytest.mark.parametrize(
    ("name", "options", "rate", "tolerance"),
    [
        ("a.wav", {"subtype": "PCM_24"}, 384_000, 1e-3),
        ("a.wav", {"subtype": "PCM_32"}, 32_768, 1e-3),
        ("a.wav", {"subtype": "DOUBLE", "format": "WAVEX"}, 2000, 1e-3),
        ("a.wav", {"subtype": "PCM_24", "format": "RF64"}, 2000, 1e-3),
        ("a.aif", {"format": "AIFF"}, 2000, 1e-3),
        ("a.ogg", {}, 8000, 0.05),
        ("a.mp3", {}, 8000, 0.05),
    ],
)
def test_every_format_gives_the_same_samples(tmp_path, name, options, rate, tolerance):
    soundfile.write(path := tmp_path / name, sine(26, rate, 4), rate, **options)
    samples = wb.read_audio(path)
    assert len(samples) == 1000
    assert samples[250:-250] == pytest.approx(sine(26, 250, 4)[250:-250], abs=tolerance)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("declared", [0, 1200, 0xFFFFFFFF])
def test_samples_past_a_wrong_header_are_recovered_and_the_file_is_left(
    tmp_path, subtype, declared
):
    sound = np.column_stack([sine(30, 1000), sine(26, 1000)]) * (np.arange(8000) > 2000)[:, None]
    soundfile.write(path := tmp_path / "a.wav", sound, 1000, subtype)
    expected, whole = wb.read_audio(path, channel=2), path.read_bytes()
    at = whole.index(b"data") + 4
    path.write_bytes(broken := whole[:at] + struct.pack("<I", declared) + whole[at + 4 :])
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        np.testing.assert_array_equal(wb.read_audio(path, channel=2), expected)
    assert len(said) == (declared != 0xFFFFFFFF) and path.read_bytes() == broken


@pytest.mark.parametrize(
    ("name", "kind"), [("a.wav", "RF64"), ("a.aiff", "AIFF"), ("a.mp3", "MP3"), ("a.ogg", "OGG")]
)
def test_other_formats_that_are_cut_short_give_what_is_there(tmp_path, name, kind):
    noise = np.random.default_rng(0).normal(0, 0.1, 8000 * 20)
    soundfile.write(path := tmp_path / name, noise, 8000, format=kind)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.warns(wb.InputWarning, match="cut short"):
        assert len(wb.read_audio(path)) == pytest.approx(2500, abs=250)


def test_loud_faint_offset_and_silent_audio_give_the_images_that_they_should(tmp_path):
    sound = 0.2 * sine(26, 2000, 20) + np.random.default_rng(0).normal(0, 0.02, 40_000)

    def images(samples, subtype):
        soundfile.write(path := tmp_path / "a.wav", samples, 2000, subtype)
        return wb.cnn_images(wb.read_audio(path)).astype(int)

    expected = images(sound, "PCM_16")
    for samples, subtype in [
        (sound, "PCM_24"),
        (sound * 30, "FLOAT"),
        (sound / 25, "PCM_16"),
        (sound - 0.6, "PCM_16"),
    ]:
        assert np.abs(images(samples, subtype) - expected).mean() < 0.2
    assert np.ptp(images(0 * sound, "PCM_16")) == 0


@pytest.mark.parametrize(("version", "channels"), [(0, 1), (1, 1), (2, 4)])
def test_a_harp_file_has_the_times_of_its_segments(tmp_path, version, channels):
    starts = pd.Timestamp("2012-06-22 05:57:31.250") + pd.to_timedelta([0, 30, 900], "s")
    path = write_harp(tmp_path / "a.x.wav", starts, version=version, channels=channels)
    found = describe_file(path, ReadingOptions(timezone="UTC-8"))
    assert (found["duration_s"], found["problems"]) == (90, [])
    assert found["stretches"] == {
        "0": "2012-06-22T05:57:31.250000+00:00",
        "60": "2012-06-22T06:12:31.250000+00:00",
    }
    path.write_bytes(path.read_bytes().replace(bytes([12, 6, 22, 6]), bytes([12, 13, 22, 6]), 1))
    assert "harp chunk is damaged" in describe_file(path, ReadingOptions())["problems"][0]


@pytest.mark.parametrize(
    ("at", "claim", "message"),
    [
        (24, struct.pack("<I", 1), "claims 1 Hz"),
        (24, struct.pack("<I", 2_000_000_000), "claims 2,000,000,000 Hz"),
        (22, struct.pack("<H", 1000), "claims 1,000 channels"),
        (36, b"JUNK\0\0\0\0" * 10_001, "over 10,000 chunks"),
    ],
    ids=range(4),
)
def test_a_header_that_claims_too_much_is_refused(tmp_path, at, claim, message):
    whole = (path := write_recording(tmp_path / "a.wav")).read_bytes()
    path.write_bytes(whole[:at] + claim + whole[at + len(claim) :])
    with pytest.raises(wb.InputError, match=message):
        wb.read_audio(path)


def test_a_flac_that_claims_years_is_refused(tmp_path):
    whole = (path := write_recording(tmp_path / "a.flac")).read_bytes()
    path.write_bytes(whole[:21] + bytes([whole[21] | 15]) + whole[22:])
    with pytest.raises(wb.InputError, match="limit of 400 days"):
        wb.read_audio(path)


def test_a_file_is_never_held_whole(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.zeros(96_000 * 100, "int16"), 96_000)
    tracemalloc.start()
    try:
        wb.read_audio(path)
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def samples_of_formats(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    for kind in ("WAV", "WAVEX", "RF64", "AIFF", "FLAC"):
        soundfile.write(folder / kind, sine(26, 1000, 2), 1000, format=kind)
    write_harp(folder / "HARP", pd.date_range("2012-06-22", periods=2, freq="h"), segment_s=1)
    return folder, [path.read_bytes() for path in sorted(folder.iterdir())]


@settings(max_examples=250)
@given(
    st.integers(0, 5),
    st.lists(st.tuples(st.integers(0, 170), st.binary(min_size=1, max_size=4)), max_size=3),
    st.none() | st.integers(0, 200),
)
@pytest.mark.filterwarnings("ignore::whalebench_nb.errors.InputWarning")
def test_a_damaged_header_ends_in_audio_or_a_clear_error(samples_of_formats, kind, changes, cut):
    folder, samples = samples_of_formats
    content = bytearray(samples[kind])
    for at, junk in changes:
        content[at : at + len(junk)] = junk
    (path := folder / "damaged.wav").write_bytes(content[:cut])
    try:
        found, read = describe_file(path, ReadingOptions()), wb.read_audio(path)
    except wb.InputError as error:
        assert "damaged.wav: " in str(error)
    else:
        assert len(read) == pytest.approx(250 * found["duration_s"], abs=1)


FIELD = {
    "southern_240Hz.wav": (240, 8359.99, None),
    "Samana_PU194_20090111_003000.wav": (2000, 600, "2009-01-11T00:30:00"),
    "Samana_PU194_20090111_025000.wav": (2000, 600, "2009-01-11T02:50:00"),
    "Samana_PU194_20090111_101000.wav": (2000, 600, "2009-01-11T10:10:00"),
    "GSC_2000-05-19_00-00-00.wav": (2000, 900, "2000-05-19T00:00:00"),
    "GSC_2000-05-19_00-15-00.wav": (2000, 900, "2000-05-19T00:15:00"),
    "SanctSound_CI05_04_finwhale_20191228T134133Z.wav": (4000, 60, "2019-12-28T13:41:33"),
    "SanctSound_MB01_01_bluewhale_-20181123T203257.x.wav": (2000, 60, "2018-11-23T20:32:57"),
    "SanctSound_SB02_03_seiwhale_20190402T203828Z.wav": (48_000, 5, "2019-04-02T20:38:28"),
}


def test_every_real_field_file_has_its_length_and_start(shared):
    paths = list(shared.glob("data/field/*/*"))
    assert {path.name for path in paths} == set(FIELD)
    for path in paths:
        rate, seconds, start = FIELD[path.name]
        found, samples = describe_file(path, ReadingOptions()), wb.read_audio(path)
        assert (found["rate_hz"], found["start_utc"]) == (rate, start and f"{start}+00:00")
        assert [found["duration_s"], len(samples) / 250] == pytest.approx([seconds] * 2, abs=0.01)


def test_a_real_offset_clipping_and_a_faint_signal_are_kept_as_they_are(shared):
    offset, clipped, faint, short = (
        wb.read_audio(next(shared.glob(f"data/field/*/*{part}*"))) * 32768
        for part in ("003000", "025000", "finwhale", "seiwhale")
    )
    assert offset.mean() == pytest.approx(-1069, abs=1)
    difference = wb.cnn_images(offset).astype(int) - wb.cnn_images(offset - offset.mean())
    assert np.abs(difference).mean() < 0.01
    assert np.isfinite(clipped).all() and 20 < np.abs(faint).max() < 248
    assert len(wb.cnn_images(short)) == 0  # so the fades at its edges reach no model
