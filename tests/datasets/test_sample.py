import itertools
import shutil
import zipfile
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import whalebench_nb as wb
from whalebench_nb.audio import library
from whalebench_nb.datasets import download
from whalebench_nb.datasets.inspection import describe_dataset

from library_server import biodcase_members, hurry, serving, zip64
from support import ToneDetector, snapshot, write_recording

# Each site-year has 20 minutes: its number of files, their seconds, and their sampling rate.
SITES = {"casey2014": (20, 60, 250), "elephantisland2013": (40, 30, 500), "mine": (10, 120, 250)}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """An hour of audio over a year. Every other file has calls, but none in the block `mine`."""
    root = tmp_path_factory.mktemp("whole")
    for name, (n_files, duration_s, rate) in SITES.items():
        for number in range(n_files):
            start = datetime(2014, 1, 1) + timedelta(days=360 * number // n_files)
            calls = [(2 + number / 4, 20, "A"), (22, 24, "D")] * (number % 2 and name != "mine")
            path = root / name / f"{start:%Y%m%d_%H%M%S}.wav"
            write_recording(path, calls, duration_s=duration_s, rate=rate)
    return wb.open_data(root)


@pytest.fixture(scope="module")
def members(whole):
    return biodcase_members(whole)


@pytest.fixture
def server(members, monkeypatch, tmp_path):
    hurry(monkeypatch)
    with serving(zip64(members)) as server:
        monkeypatch.setenv("WHALEBENCH_LIBRARY_URL", server.url)
        monkeypatch.setenv("WHALEBENCH_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("WHALEBENCH_OFFLINE")
        yield server


def calls_by_file(dataset):
    columns = ["start_s", "end_s", "label"]
    return {one.sha256: one.calls[columns].to_numpy().tolist() for one in dataset.recordings}


def test_a_fifth_of_the_hours_takes_under_a_third_of_the_bytes(server, whole, whalebench, tmp_path):
    assert b"PK\x06\x06" in server.content[-200:]  # the zip64 end record
    server.rate_limit = (10, 1)
    server.faults = itertools.cycle(["break", None, None, None, "hang up", None, None])
    status, printed, _ = whalebench("download", tmp_path / "out", "--hours", 0.2)
    assert status == 0 and "CC BY 4.0" in printed
    assert server.bytes_sent <= len(server.content) / 3
    assert server.refused == 2  # No request came earlier than Retry-After allows.

    dataset = wb.open_data(tmp_path / "out")
    found = describe_dataset(dataset)
    assert found["problems"] == []
    assert {name: block["files"] for name, block in found["blocks"].items()} == {
        "casey2014": 4, "elephantisland2013": 8, "mine": 2,
    }  # fmt: skip
    assert sum(one.duration_s for one in dataset.recordings) == 0.2 * 3600
    assert [one.start_utc.month for one in dataset.blocks["casey2014"]] == [1, 4, 6, 9]
    assert calls_by_file(dataset).items() <= calls_by_file(whole).items()
    assert [len(one.calls) for one in dataset.blocks["casey2014"]] == [0, 2, 0, 2]


def test_a_run_on_a_sample_says_that_it_is_not_the_full_protocol(server, tmp_path):
    with pytest.warns(wb.InputWarning, match="same prediction"):  # since `mine` has no calls
        wb.run_fold(wb.library_sample(0.6), "mine", model=ToneDetector(), out=tmp_path / "run")
    run = wb.load_run(tmp_path / "run")
    assert run[0].record["data"]["sample_hours"] == 0.6
    assert "the data is a sample of the library" in run.departures


def test_requests_are_spaced_and_there_is_at_most_one_for_each_member(server, monkeypatch):
    pauses = []
    clock = SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append)
    monkeypatch.setattr(download, "time", clock)
    monkeypatch.setattr(download, "REQUESTS_PER_S", 1.5)
    wb.library_sample(hours=0.2)
    assert len(server.requests) == 1 + 14 + 3  # the directory, the audio and the tables
    assert pauses == pytest.approx([0] + [1 / 1.5] * 17)


def test_the_sample_does_not_depend_on_the_folder_or_the_order_in_the_archive(
    server, members, tmp_path
):
    first = wb.open_data(wb.library_sample(hours=0.2))
    server.content = zip64(dict(reversed(members.items())) | {"__MACOSX/audio/a/._b.wav": b"?"})
    second = wb.open_data(download.download_sample(tmp_path / "out", 0.2))
    assert first.fingerprint == second.fingerprint and first.name == "library-0.2h"


def test_a_cached_sample_needs_no_network_and_a_lost_file_is_fetched_again(server, monkeypatch):
    before = snapshot(folder := wb.library_sample(hours=0.2))
    server.requests.clear()
    assert wb.library_sample(hours=0.2) == folder
    with monkeypatch.context() as offline:
        offline.setenv("WHALEBENCH_OFFLINE", "1")
        assert wb.library_sample(hours=0.2) == folder
        with pytest.raises(wb.InputError, match=r"not in the cache.*Unset that variable"):
            wb.library_sample(hours=0.3)
    assert server.requests == []
    min(folder.rglob("*.wav")).unlink()
    assert snapshot(wb.library_sample(hours=0.2)) == before and len(server.requests) == 1 + 1 + 3


@pytest.mark.parametrize(("hours", "n_files"), [(0.001, 3), (1, 70), (500, 70)])
def test_a_sample_has_every_site_year_and_at_most_all_files(server, whole, hours, n_files):
    dataset = wb.open_data(wb.library_sample(hours=hours))
    assert (list(dataset.blocks), len(dataset.recordings)) == (list(SITES), n_files)
    assert calls_by_file(dataset).items() <= calls_by_file(whole).items()
    assert dataset.problems == []


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (403, "answers 403 Forbidden.*another network.*WHALEBENCH_LIBRARY_URL"),
        (404, "answers 404 Not Found. Check the address"),
        (503, "answers 503.*is kept.*try again"),
        ("hang up", "Connection aborted.*try again"),
        ("login page", "a web page.*log in with a browser"),
        ("no ranges", "does not support range requests.*without --hours"),
        ("corrupt", "damaged.*Try again"),
    ],
)
def test_a_fault_is_explained_and_the_next_command_continues(
    server, whalebench, tmp_path, fault, message
):
    server.faults = itertools.chain([None] * 8, itertools.repeat(fault))
    with pytest.raises(wb.InputError, match=message):
        download.download_sample(tmp_path / "out", 0.2)
    assert wb.open_data(tmp_path / "out").recordings == []
    server.faults, server.requests = iter(()), []
    assert whalebench("download", tmp_path / "out", "--hours", 0.2)[0] == 0
    assert len(server.requests) == 1 + (14 - 7) + 3
    fresh = wb.open_data(wb.library_sample(hours=0.2))
    assert wb.open_data(tmp_path / "out").fingerprint == fresh.fingerprint


def test_an_interrupted_larger_sample_leaves_nothing_in_a_smaller_one(server, tmp_path):
    server.faults = itertools.chain([None] * 30, itertools.repeat(403))
    with pytest.raises(wb.InputError):
        download.download_sample(tmp_path / "out", 1)
    server.faults = iter(())
    assert len(snapshot(download.download_sample(tmp_path / "out", 0.2))) == 14 + 3 + 1


def test_a_folder_with_other_contents_is_left_alone(server, whalebench, tmp_path):
    before = snapshot(out := download.download_sample(tmp_path / "out", 0.2))
    status, _, errors = whalebench("download", out, "--hours", 0.3)
    assert status == 2 and "holds a 0.2-hour sample" in errors
    status, _, errors = whalebench("download", out, "--md5", server.md5)
    assert status == 2 and "holds a sample of the library" in errors
    (out / "download.json").rename(tmp_path / "receipt")
    status, _, errors = whalebench("download", out, "--hours", 0.2)
    assert status == 2 and "is in the way" in errors
    (tmp_path / "receipt").rename(out / "download.json")
    assert snapshot(out) == before


@pytest.mark.parametrize("hours", [0, -1, float("nan"), float("inf"), "110", None, True])
def test_hours_must_be_a_positive_number(server, hours):
    with pytest.raises(wb.InputError, match="hours must be a number above 0"):
        wb.library_sample(hours=hours)
    assert server.requests == []


def test_an_archive_that_cannot_be_sampled_is_named(server, members, monkeypatch):
    table = next(name for name in members if name.endswith("casey2014.csv"))
    for content, message in [
        (b"<html>" * 20_000, "not a zip archive"),
        (zip64({"notes/a.txt": b"a"}), "not in the BioDCASE layout"),
        (zip64(members | {"../x": b"a"}), "leads outside the folder"),
        (zip64(members | {table: b"a,b\n1,2\n"}), r"casey2014\.csv has no column 'filename'"),
        (zip64(members | {table: b"filename\nx.wav\n"}), "no row of .* names a file of casey2014"),
    ]:
        server.content = content
        with pytest.raises(wb.InputError, match=message):
            wb.library_sample(hours=0.2)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100_000))
    with pytest.raises(wb.InputError, match="disk space"):
        wb.library_sample(hours=1)


def test_rows_that_name_their_file_in_another_way_are_kept(server, members, whole):
    table = next(name for name in members if name.endswith("casey2014.csv"))
    server.content = zip64(members | {table: members[table].replace(b"_000.wav", b"_AWI.WAV")})
    dataset = wb.open_data(wb.library_sample(hours=0.2))
    assert [len(one.calls) for one in dataset.blocks["casey2014"]] == [0, 2, 0, 2]


def test_110_hours_of_the_librarys_shape_take_the_same_share_of_every_site_year():
    contents, members = library.contents(), []
    for name, row in contents.iterrows():
        starts = pd.date_range("2014-01-01", "2014-12-31", periods=row["files"])
        audio = [f"train/audio/{name}/{start:%Y-%m-%dT%H-%M-%S}_000.wav" for start in starts]
        for path in [*audio, f"train/annotations/{name}.csv"]:
            members.append(member := zipfile.ZipInfo(path))
            member.file_size = round(row["hours"] * 3600 / row["files"]) * 1000
    sites = download.find_site_years(SimpleNamespace(infolist=lambda: members), "archive")
    chosen = download.choose_files(dict.fromkeys(sites, 1 / 1000), 110)
    hours = np.array([sum(one.file_size for one in chosen[site]) / 3.6e6 for site in sites])
    assert hours.sum() == pytest.approx(110, abs=0.05)
    assert hours == pytest.approx(contents["hours"] * 110 / contents["hours"].sum(), abs=0.6)
    assert sum(map(len, chosen.values())) == 382
    for files in chosen.values():
        assert len({Path(member.filename).name[5:7] for member in files}) >= 10  # months


def test_real_recordings_of_unequal_length(server, shared):
    moby = wb.open_data(shared / "data/moby-fin", time_format="%y-%j-%H%M")
    server.content = zip64(biodcase_members(moby))
    dataset = wb.open_data(wb.library_sample(hours=10))
    assert list(dataset.blocks) == list(moby.blocks) and dataset.problems == []
    assert sum(one.duration_s for one in dataset.recordings) / 3600 == pytest.approx(10, abs=1)
    n_calls = {one.sha256: len(one.calls) for one in moby.recordings}
    assert all(len(one.calls) == n_calls[one.sha256] for one in dataset.recordings)
