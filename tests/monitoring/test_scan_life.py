"""What a scan keeps from one command to the next: its rule, its model and its deployments."""

import errno
import json
import os
import shutil

import pandas as pd
import pytest
import soundfile

import whalebench_nb as wb
from whalebench_nb.monitoring import export, results
from whalebench_nb.monitoring.scan.folder import StoredScan
from whalebench_nb.monitoring.scanning import model as scan_model
from whalebench_nb.monitoring.scanning.inference import scan_clips

from support import Listener, snapshot, write_recording

NOON = "20150301_120000.wav"
CALLS = [(20, 24, "A"), (40, 43, "D")]


def write(path, calls=CALLS, **options):
    return write_recording(path, calls, table=False, **options)


def detect(audio, found, **options):
    return wb.detect(audio, model=Listener(), out=found, **options)


@pytest.fixture
def audio(tmp_path):
    return write(tmp_path / "audio" / NOON).parent


@pytest.fixture
def found(audio, tmp_path):
    detect(audio, tmp_path / "found")
    return tmp_path / "found"


def labels_in(found):
    return pd.read_csv(found / "detections.csv")["label"].tolist()


@pytest.mark.parametrize("form", ["csv", "audacity"])
def test_a_threshold_holds_until_the_user_changes_it(whalebench, audio, found, form):
    assert whalebench("export", found, "--threshold", "ABZ=0.99", "--format", form)[0] == 0
    assert labels_in(found) == wb.load_scan(found).calls()["label"].tolist() == ["DDswp"]
    write(audio / "20150302_120000.wav")
    assert detect(audio, found)["label"].tolist() == labels_in(found) == ["DDswp"] * 2
    out = whalebench("export", found, "--format", "raven-combined", "--json")[1]
    assert json.loads(out)["calls"] == 2
    whalebench("export", found, "--threshold", "model")
    assert len(labels_in(found)) == 4


def test_an_export_into_another_folder_leaves_the_scan_as_it_is(whalebench, found, tmp_path):
    before = snapshot(found)
    assert whalebench("export", found, "--threshold", 0.99, "--out", tmp_path / "strict")[0] == 0
    assert (labels_in(tmp_path / "strict"), snapshot(found)) == ([], before)


def test_a_released_scan_keeps_the_threshold_of_its_tables(stored):
    scan = wb.load_scan(stored / "at-1000-hz/found")
    assert scan.calls()["label"].tolist() == labels_in(scan.path) == ["DDswp", "ABZ", "DDswp"]


def test_with_nothing_new_no_call_is_formed_and_no_model_loaded(
    whalebench, audio, found, monkeypatch
):
    fresh = json.loads(whalebench("export", found, "--out", found / "copy", "--json")[1])
    before = snapshot(found)
    monkeypatch.setattr(StoredScan, "calls_by", None)
    code, out, _ = whalebench("detect", audio, "--out", found, "--json")  # with no --module
    assert (code, snapshot(found)) == (0, before)
    assert json.dumps(json.loads(out)["deployments"]) == json.dumps(fresh["deployments"])


def test_a_deleted_table_is_written_again_and_an_edited_one_is_kept(audio, found):
    (found / "presence.csv").unlink()
    for number, name in enumerate(["detections.csv", "detections-2.csv"]):
        (found / "detections.csv").write_text(edited := f"my verdicts, round {number}")
        with pytest.warns(wb.InputWarning, match="had been edited"):
            detect(audio, found)
        assert (found / "edited" / name).read_text() == edited
    assert len(labels_in(found)) == 2 and (found / "presence.csv").exists()


def test_the_tables_agree_after_a_killed_export(whalebench, found, monkeypatch):
    move, scan = shutil.move, wb.load_scan(found)
    results.update_results(scan, with_rates=True)

    def move_and_die(source, target):
        move(source, target)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "move", move_and_die)
        assert whalebench("export", found, "--threshold", "ABZ=0.99")[0] != 0
    assert whalebench("rates", found)[0] == 0
    counts = [pd.read_csv(found / name)["calls"].sum() for name in ("rates.csv", "presence.csv")]
    assert (counts, labels_in(found), (found / "edited").exists()) == ([1, 1], ["DDswp"], False)


def test_a_full_disk_gives_one_message_and_keeps_the_tables(whalebench, found, monkeypatch):
    def fail(path, *_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    monkeypatch.setattr(results, "write_csv", fail)
    code, _, err = whalebench("export", found, "--threshold", 0.99)
    assert (code, err.count("\n"), "Make room" in err) == (2, 1, True)
    assert len(labels_in(found)) == 2 and not list(found.glob(f"{export._DRAFT}*"))


def test_a_name_that_is_too_long_for_its_table_costs_only_that_table(whalebench, audio, found):
    for length in (231, 245):
        write(audio / f"{'x' * length}.wav")
    detect(audio, found)
    code, _, err = whalebench("export", found, "--format", "raven")
    assert (code, "x" * 245 in err, len(list(found.glob("raven/*/*.txt")))) == (3, True, 2)


def test_a_scan_goes_on_with_its_own_copy_of_the_model(whalebench, listener, audio, tmp_path):
    whalebench("detect", audio, "--out", found := tmp_path / "found", *listener)
    shutil.rmtree(listener[1])
    write(audio / "20150302_120000.wav")
    code, _, err = whalebench("detect", audio, "--out", found)
    assert (code, "--module" in err) == (2, True)
    assert whalebench("detect", audio, "--out", found, *listener[2:])[0] == 0
    assert len(labels_in(found)) == 4


def test_a_released_scan_goes_on_with_its_starter_also_once_that_is_not_shipped(
    stored, monkeypatch
):
    audio, found = stored / "starter/mooring", stored / "starter/found"
    (found / "review.json").unlink()
    raw_files, expected = snapshot(found / "raw"), pd.read_csv(stored / "starter/calls.csv")
    assert wb.detect(audio, out=found)["score"].tolist() == expected["score"].tolist()
    assert {*found.glob("raw/??/*")} == {path for path in raw_files if path.suffix == ".npz"}
    assert json.loads((found / "run.json").read_text())["format_version"] == 3

    monkeypatch.setattr(scan_model, "SHIPPED", stored)
    shutil.copy(audio / "2021-02/20210210_120000.flac", audio / "2021-02/20210211_120000.flac")
    scores = wb.detect(audio, model="starter", out=found)["score"].tolist()
    assert scores[18:] == pytest.approx(expected["score"][12:].tolist(), abs=1e-4)


def test_the_date_folders_of_a_released_scan_are_one_deployment(stored):
    scan = wb.load_scan(found := stored / "starter/found")
    assert scan.deployments == ["mooring"] and scan.site("mooring").full_scale_db == 170
    record = json.loads((found / "run.json").read_text())
    record["sites"]["2021-02"]["full_scale_db"] = 160.0
    (found / "run.json").write_text(json.dumps(record))
    assert wb.load_scan(found).deployments == ["2021-01", "2021-02"]


@pytest.mark.parametrize(
    ("folders", "given", "deployments"),
    [
        (["2021-01", "2021-02"], "", ["mooring"]),
        (["2021-01", "2021-02"], "*", ["mooring"]),
        (["2021/01/15/wav", "Feb 2021"], "", ["mooring"]),
        (["2021/north", "2022/north", "2022/south"], "", ["north", "south"]),
        (["5678", "67416073"], "", ["5678", "67416073"]),
    ],
)
def test_folders_that_are_only_dates_are_no_deployments(tmp_path, folders, given, deployments):
    root = tmp_path / "mooring"
    for seed, folder in enumerate(folders):
        write(root / folder / "0001.wav", seed=seed)
    calls = detect(sorted(root.glob(given)) if given else root, None)
    assert sorted(set(calls["deployment"])) == deployments and len(calls) == 2 * len(folders)


@pytest.mark.filterwarnings("ignore:No longer there")
def test_a_second_card_in_the_same_slot_deletes_nothing(tmp_path):
    slot, found = tmp_path / "card", tmp_path / "found"
    write(slot / NOON, [(10, 14, "A")], seed=1)
    detect(slot, found)
    slot.rename(tmp_path / "first")
    write(slot / NOON, [(30, 34, "A")], seed=2)
    with pytest.warns(wb.InputWarning, match="as another card would"):
        calls = detect(slot, found)
    assert calls[["deployment", "start_s"]].to_numpy().tolist() == [["card", 10], ["card-2", 30]]
    with pytest.raises(wb.InputError, match="no longer there"):
        wb.load_scan(found).read(0, 0, 10)
    assert detect(slot, found).equals(calls)
    slot.rename(tmp_path / "second")
    (tmp_path / "first").rename(slot)
    assert wb.detect(slot, model=(model := Listener()), out=found).equals(calls)
    assert model.heard_s == []


def test_a_recording_that_has_grown_replaces_its_beginning(audio, found):
    samples, rate = soundfile.read(audio / NOON, dtype="int16")
    soundfile.write(audio / NOON, [*samples, *samples], rate)
    assert detect(audio, found)["start_s"].tolist() == [20, 40, 80, 100]


def test_a_later_year_with_another_hydrophone_does_not_recalibrate_the_first(tmp_path):
    first, second = (
        write(tmp_path / f"mooring/{year}/{year}0301_120000.wav") for year in (2021, 2022)
    )
    before = detect(first.parent, tmp_path / "found", sensitivity=-170)
    with pytest.warns(wb.InputWarning, match="another sensitivity"):
        calls = detect(second.parent, tmp_path / "found", sensitivity=-160)
    assert calls[:2].equals(before) and calls["deployment"][2] == "mooring-2"


def test_clips_give_the_calls_that_a_scan_of_them_gives(audio, found, tmp_path):
    scan = wb.load_scan(found)
    scan_clips(Listener(), [scan.read(0, 30, 60), scan.read(0, 0, 60)], tmp_path, "ab")
    calls = scan.calls_in_clips(tmp_path, "ab", [30, 60], scan.rules())
    assert calls[["clip", "start_s"]].to_numpy().tolist() == [[0, 10], [1, 20], [1, 40]]
    assert calls["level_db"][1:].tolist() == scan.calls()["level_db"].tolist()


@pytest.mark.parametrize(("start_s", "n_calls"), [(57, 1), (53, 2), (60, 2)])
def test_a_call_at_the_end_of_an_overlap_counts_once(tmp_path, start_s, n_calls):
    calls = [(start_s, start_s + 5, "A"), (70 if start_s != 53 else 60, 74, "A")]
    path = write(tmp_path / NOON, calls[:n_calls], duration_s=90)
    samples, rate = soundfile.read(path, dtype="int16")
    soundfile.write(path, samples[: 60 * rate], rate)
    soundfile.write(tmp_path / "20150301_120030.wav", samples[30 * rate :], rate)
    assert len(detect(tmp_path, None)) == n_calls
