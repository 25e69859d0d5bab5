"""The accidents of field work cost no scores, and effort is what was really heard."""

import json
import shutil
import warnings
from contextlib import suppress

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import whalebench_nb as wb
from whalebench_nb.monitoring import export, results
from whalebench_nb.monitoring.scan.folder import StoredScan
from whalebench_nb.monitoring.scanning import inference, update

from support import Listener, raven_text, snapshot, table_of, write_recording

NOON = "20150301_120000.wav"
CALLS = [(20, 24, "A"), (40, 43, "D")]


def scan(audio, out, **options):
    return wb.detect(audio, model=Listener(), out=out, **options)


def effort_s(out):
    return wb.load_scan(out).presence().query("label == 'ABZ'")["effort_s"].sum()


@pytest.fixture
def audio(tmp_path):
    return write_recording(tmp_path / "audio" / NOON, CALLS, table=False).parent


def test_an_unplugged_disk_costs_no_scores(audio, tmp_path):
    (links := tmp_path / "links").mkdir()
    (links / NOON).symlink_to(audio / NOON)
    calls = scan(links, tmp_path / "out")
    audio.rename(tmp_path / "away")
    with pytest.warns(wb.InputWarning, match="earlier scores are kept"):
        assert scan(links, tmp_path / "out").equals(calls) and len(calls) == 2
    (tmp_path / "away").rename(audio)
    wb.detect(links, model=(model := Listener()), out=tmp_path / "out")
    assert model.heard_s == [] and wb.load_scan(tmp_path / "out").failures == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "",
        lambda text: text[:-40],
        lambda text: text.replace('"home": "', '"home": null, "x": "'),
    ],
)
def test_a_damaged_record_is_restored_from_its_copy(audio, tmp_path, damage):
    calls, record = scan(audio, tmp_path / "out"), tmp_path / "out/run.json"
    record.write_text(damage(record.read_text()))
    with pytest.raises(wb.InputError, match="damaged"):
        wb.load_scan(tmp_path / "out")
    with pytest.warns(wb.InputWarning, match="was damaged"):
        assert wb.detect(audio, model=(model := Listener()), out=tmp_path / "out").equals(calls)
    assert model.heard_s == []


def test_a_damaged_record_with_no_copy_changes_nothing_and_asks_for_no_deletion(audio, tmp_path):
    scan(audio, tmp_path / "out")
    (tmp_path / "out/raw/run.json").unlink()
    (record := tmp_path / "out/run.json").write_text(record.read_text()[:-40])
    before = snapshot(tmp_path / "out")
    with pytest.raises(wb.InputError, match="Restore it from a backup") as caught:
        scan(audio, tmp_path / "out")
    assert snapshot(tmp_path / "out") == before and "elete" not in caught.value.args[0][-120:]


def test_an_interrupted_export_can_be_followed_by_another(audio, tmp_path, whalebench, monkeypatch):
    write_recording(audio / "20150302_120000.wav", CALLS, table=False)
    scan(audio, tmp_path / "out")
    command, move = ("export", tmp_path / "out", "--format", "raven", "--threshold"), shutil.move

    def move_and_die(source, target):
        move(source, target)
        raise KeyboardInterrupt

    assert whalebench(*command, 0.5)[0] == 0
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "move", move_and_die)
        for threshold in (0.95, 0.01):
            assert whalebench(*command, threshold)[0] != 0
    assert whalebench(*command, 0.5)[0] == 0
    tables = (tmp_path / "out/raven").rglob("*.txt")
    assert [len(wb.read_annotations(table)) for table in tables] == [2, 2]


def test_a_renamed_folder_keeps_its_clock(audio, tmp_path):
    before = scan(audio, tmp_path / "out", timezone="UTC-5")
    after = scan(audio.rename(tmp_path / "renamed"), tmp_path / "out")
    assert after["start_utc"].equals(before["start_utc"]) and after["start_utc"][0].hour == 17


def test_dead_audio_is_no_effort_and_clipping_is_named(tmp_path):
    path = write_recording(tmp_path / "audio/a" / NOON, CALLS, duration_s=100, table=False)
    samples, _ = soundfile.read(path)
    samples[70 * 250 :], samples[:125] = 0, -1
    soundfile.write(path, samples, 250)
    (tmp_path / "audio/b").mkdir()
    soundfile.write(tmp_path / "audio/b" / NOON, np.zeros(60 * 250), 250)
    assert len(scan(tmp_path / "audio", tmp_path / "out")) == 2
    assert effort_s(tmp_path / "out") == 70
    dead, clipped = wb.load_scan(tmp_path / "out").remarks
    assert "90 s of audio are dead" in dead and f"{NOON} (0.5%)" in clipped


def flac_copy(audio):
    soundfile.write((audio / NOON).with_suffix(".flac"), *soundfile.read(audio / NOON))


def overlapping_file(audio):
    samples, _ = soundfile.read(audio / NOON)
    soundfile.write(audio / "20150301_120030.wav", np.append(samples[7500:], samples[:2500]), 250)


def linked_folder(audio):
    (audio.parent / "again").symlink_to(audio)


def another_hydrophone(audio):
    write_recording(audio / f"b_{NOON}", CALLS, table=False)


@pytest.mark.parametrize(
    ("add", "n_calls", "seconds"),
    [
        (flac_copy, 2, 60),
        (overlapping_file, 2, 70),
        (linked_folder, 2, 60),
        (another_hydrophone, 4, 120),
    ],
)
def test_the_same_sound_counts_once(audio, tmp_path, tmp_path_factory, add, n_calls, seconds):
    add(audio)
    out = tmp_path_factory.mktemp("out")
    assert (len(scan(tmp_path, out)), effort_s(out)) == (n_calls, seconds)
    assert bool(wb.load_scan(out).remarks) == (add is not another_hydrophone)


def test_a_copy_without_a_time_in_its_name_is_known_by_its_samples(audio, tmp_path, capfd):
    (audio / NOON).rename(audio / "a.wav")
    soundfile.write(audio / "b.flac", *soundfile.read(audio / "a.wav", dtype="int16"))
    assert (len(scan(audio, tmp_path / "out")), effort_s(tmp_path / "out")) == (2, 60)
    assert "Give --time-format" in capfd.readouterr().err


def test_a_call_that_is_not_annotated_is_not_said_to_be_unfound(audio, tmp_path, whalebench):
    table_of(audio / NOON).write_text(raven_text(CALLS[:1]))
    scan(audio, tmp_path / "out")
    errors = whalebench("sweep", tmp_path / "out", "--truth", audio)[2]
    assert "no call of DDswp is annotated" in errors


def test_each_site_year_of_a_split_is_a_deployment(tmp_path, whalebench, capfd):
    for site in ("casey2017", "newsite2021"):
        write_recording(tmp_path / "validation/audio" / site / NOON, CALLS)
    calls = scan(tmp_path / "validation", tmp_path / "out")
    assert sorted(set(calls["deployment"])) == ["casey2017", "newsite2021"]
    assert "not audio, and not read: 20150301_120000.Table" in capfd.readouterr().err
    assert whalebench("export", tmp_path / "out", "--format", "raven")[0] == 0
    assert len(list((tmp_path / "out/raven").glob("*/*.txt"))) == 2


def test_a_judged_sample_is_never_taken_for_annotations(audio, stored):
    table = shutil.copy(stored / "starter/found/sample/judged.selections.txt", audio)
    dataset = wb.open_data(audio)
    assert not dataset.recordings and "a sample of detections" in dataset.problems[0].message
    with pytest.warns(wb.InputWarning, match="Verdict is"):
        assert 0 < len(wb.read_annotations(table)) < 12


def test_nor_is_a_sample_that_was_exported_just_now(audio, tmp_path):
    scan(audio, tmp_path / "out")
    shutil.copy(wb.export_sample(tmp_path / "out", 2), audio)
    dataset = wb.open_data(audio)
    assert not dataset.recordings and "a sample of detections" in dataset.problems[0].message


@pytest.mark.parametrize("form", ["csv", "raven", "raven-combined", "audacity", "biodcase"])
def test_an_export_into_the_data_adds_no_annotation(data, tmp_path, whalebench, form):
    before = wb.open_data(data)
    scan(data, tmp_path / "out")
    options = ("--format", form, "--out", data / "east/exported")
    assert whalebench("export", tmp_path / "out", *options)[0] == 0
    after = wb.open_data(data)
    assert after.fingerprint == before.fingerprint
    assert "exported: passed over" in after.problems[0].message


def test_an_export_that_was_corrected_is_read_as_annotations(audio, tmp_path, whalebench):
    scan(audio, tmp_path / "out")
    whalebench("export", tmp_path / "out", "--format", "raven", "--out", audio / "annotations")
    assert not wb.open_data(audio).recordings
    [table] = audio.rglob("*.selections.txt")
    table.write_text(table.read_text().replace("DDswp", "Minke"))
    assert wb.open_data(audio).recordings[0].calls["label"].tolist() == ["ABZ", "Minke"]


def test_saved_thresholds_are_checked_and_change_only_what_they_name(audio, tmp_path):
    scan(audio, tmp_path / "out")
    stored = wb.load_scan(tmp_path / "out")
    stored.model["rules"]["ABZ"]["shortest_s"] = 2.0

    def rules_with(saved):
        content = {"format_version": 1, "model": stored.model["fingerprint"], "rules": saved}
        (tmp_path / "out/thresholds.json").write_text(json.dumps(content))
        return stored.rules(tmp_path / "out/thresholds.json")

    rule = rules_with({"ABZ": {"threshold": 0.3}})["ABZ"]
    assert (rule.threshold, rule.shortest_s) == (0.3, 2)
    with pytest.raises(wb.InputError, match="Did you mean 'ABZ'"):
        rules_with({"AZB": {"threshold": 0.3}})
    stored.model["name"] = "fcn"
    for threshold in (80, -1):
        with pytest.raises(wb.InputError, match="of at least 0 and at most 1"):
            stored.rules({"ABZ": threshold})


def test_a_model_with_too_many_classes_is_refused_before_it_scans(audio, tmp_path):
    model = Listener()
    model.classes = [f"label {number}" for number in range(500)]
    with pytest.raises(wb.InputError, match="500 classes, over the limit of 100"):
        wb.detect(audio, model=model, out=tmp_path / "out")
    assert model.heard_s == []


class Killed(BaseException):
    pass


KILL_POINTS = [
    (inference, "scan_file"),
    (inference, "scan_join"),
    (StoredScan, "store"),
    (update, "keep_copy"),
    (update, "remove_raw"),
    (results, "publish"),
    (export.shutil, "move"),
]
STEPS = st.one_of(
    st.tuples(st.sampled_from(["add", "remove", "rename", "unplug"]), st.integers(0, 3)),
    st.tuples(st.sampled_from(["scan", "kill"]), st.integers(0, len(KILL_POINTS) - 1)),
)


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    """Four files that follow each other without a gap."""
    folder = tmp_path_factory.mktemp("disk")
    return [
        write_recording(
            folder / f"20150301_120{minute}00.wav", [(5 + minute, 60, "A")], table=False
        )
        for minute in range(4)
    ]


@settings(max_examples=15)
@given(steps=st.lists(STEPS, max_size=10))
def test_any_history_ends_with_the_calls_and_effort_of_one_clean_scan(
    disk, tmp_path_factory, steps
):
    root = tmp_path_factory.mktemp("history")
    (audio := root / "audio").mkdir()

    def place(number, target, prefix=""):
        for old in audio.glob(f"*{disk[number].name}"):
            old.unlink()
        if target:
            (audio / f"{prefix}{disk[number].name}").symlink_to(target)

    def die(*_, **__):
        raise Killed

    with warnings.catch_warnings(action="ignore"), pytest.MonkeyPatch.context() as patch:
        for step, number in steps:
            if step in ("scan", "kill"):
                # There may be no readable audio yet, which is an InputError.
                with patch.context() as kill, suppress(Killed, wb.InputError):
                    if step == "kill":
                        kill.setattr(*KILL_POINTS[number], die)
                    scan(audio, root / "out")
            else:
                targets = {"add": disk[number], "rename": disk[number], "unplug": root / "nowhere"}
                place(number, targets.get(step), "renamed_" * (step == "rename"))
        for number, path in enumerate(disk):
            place(number, path)
        assert scan(audio, root / "out").equals(scan(audio, None))
    assert effort_s(root / "out") == 240
