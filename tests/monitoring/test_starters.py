import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile

import whalebench_nb as wb
from whalebench_nb.chapters.runs import read_result
from whalebench_nb.models.folder import model_folder
from whalebench_nb.monitoring.scanning import inference
from whalebench_nb.monitoring.scanning.model import open_detector

from starter_checks import STARTERS, starter_checks

RELEASED = {
    "starter-1": "7fb68ab6e501300e9fb7eb516bcdf133c18d257816f7282d376b5bd48e105541",
    "starter-2": "555c1e13ee2533089bd64c408cf9f7575b5e0a2b538f06c0e63358b1de1d0f01",
}


def write_pulses(path, seed=0):
    """Write two minutes of noise, with a fin whale pulse every 12 s."""
    t = np.arange(120 * 250) / 250 % 12 - 6
    pulses = np.cos(np.pi * t) ** 2 * (abs(t) < 0.5) * np.sin(2 * np.pi * (21 - 4 * t) * t)
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, 0.05 * pulses + np.random.default_rng(seed).normal(0, 0.01, len(t)), 250)
    return path


def test_the_earlier_starters_are_those_that_were_released():
    assert {name: open_detector(name).record["fingerprint"] for name in RELEASED} == RELEASED
    assert open_detector("starter").record["fingerprint"] not in RELEASED.values()


@pytest.mark.parametrize("model", [None, "starter"])
def test_a_scan_that_was_begun_with_the_first_starter_goes_on_with_it(tmp_path, model, capfd):
    audio, found = tmp_path / "audio", tmp_path / "found"
    write_pulses(audio / "20200101_000000.wav")
    wb.detect(audio, model="starter-1", out=found)
    write_pulses(audio / "20200102_000000.wav", seed=1)
    calls = wb.detect(audio, model=model, out=found)
    assert len(calls) == 20 and "begun with starter-1" in capfd.readouterr().err
    pd.testing.assert_frame_equal(calls, wb.detect(audio, model="starter-1"))


def test_a_scan_of_the_new_starter_refuses_the_first(tmp_path):
    path = write_pulses(tmp_path / "audio/20200101_000000.wav")
    assert len(wb.detect(path, out=tmp_path / "found")) == 10
    with pytest.raises(wb.InputError, match="another model"):
        wb.detect(path, model="starter-1", out=tmp_path / "found")


@pytest.mark.parametrize("name", ["starter", "starter-1"])
def test_a_long_file_gets_the_same_scores_in_chunks(name, monkeypatch):
    model, samples = wb.load_model(name), np.random.default_rng(0).normal(size=2500 * 250)
    monkeypatch.setattr(inference, "CHUNK_S", 401)
    parts = list(inference.scan_audio(model, np.array_split(samples.astype(np.float32), 37)))
    assert len(parts) > 2
    joined = np.concatenate([part.values for part in parts])
    np.testing.assert_allclose(joined, model.scores(samples).values, atol=1e-5)


def test_detect_with_an_fcn_loads_no_tensorflow(tmp_path):
    path = write_pulses(tmp_path / "audio/20200101_000000.wav")
    command = ["-X", "importtime", "-m", "whalebench_nb", "detect", path, "--out", tmp_path / "out"]
    lines = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in lines.stderr.splitlines()}
    assert "h5py" in imported and not imported & {"tensorflow", "keras", "librosa"}


def test_the_starter_is_small_and_its_card_has_the_measured_figures():
    folder, checks = model_folder("starter"), read_result("starter").table
    assert sum(one.stat().st_size for one in folder.iterdir()) < 1_000_000
    checks = checks[~checks["audio"].str.contains("clip")]
    fingerprints = [open_detector(name).record["fingerprint"] for name in STARTERS]
    sums = checks.groupby(["audio", "check", "model"])[["count", "of"]].sum()
    values = (sums["count"] / sums["of"]).unstack()[fingerprints]
    card = (folder / "README.md").read_text(encoding="utf-8").splitlines()
    for (audio, check), row in values.iterrows():
        figures = " | ".join(f"{one:.1f}" if "an hour" in check else f"{one:.0%}" for one in row)
        assert any(audio in line and f"| {check} | {figures} |" in line for line in card)


def test_the_starter_passes_its_checks_on_real_audio(shared):
    values = starter_checks(shared / "data").set_index(["audio", "check"])["value"]
    found, on_a_box, after_clipping, lost_to_a_burst = values["moby-fin"]
    assert found >= 0.8 and on_a_box >= 0.6 and after_clipping >= 0.85 and lost_to_a_burst < 0.02
    assert values[["humpback", "quiet"]].max() <= 20
    assert values["look-alikes"].item() <= 6
    assert values.xs("best detection on the box is right", level="check").sum() >= 5
    with pytest.warns(wb.InputWarning, match="padded"):
        calls = wb.detect(shared / "data/field/sanctsound")
    fin = calls[calls["file"].str.contains("finwhale") & (calls["label"] == "20Hz20Plus")]
    assert {10, 52} <= set(fin["start_s"].round()) <= {10, 32, 33, 52}  # the second is a low note
    sei = calls[calls["file"].str.contains("seiwhale")]
    assert ((sei["start_s"] > 0.5) & (sei["end_s"] < 4.5)).all()
