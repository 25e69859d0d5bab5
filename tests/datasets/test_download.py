import io
import itertools
import json
import shutil
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import tenacity

import whalebench_nb as wb
from whalebench_nb._version import __version__
from whalebench_nb.cli import main
from whalebench_nb.datasets import download as library

from layouts import write_biodcase
from library_server import hurry, serving, zip64
from support import snapshot

NOISE = np.random.default_rng(0).bytes(300_000)


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


@pytest.fixture
def server(monkeypatch, tmp_path):
    hurry(monkeypatch)
    with serving(zipped({"set/a/x.bin": NOISE})) as server:
        monkeypatch.setenv("WHALEBENCH_LIBRARY_URL", server.url)
        server.out = tmp_path / "a/out"
        server.download = lambda: library.download(server.out, md5=server.md5)
        yield server


def asked_from(server):
    return [int((asked or "bytes=0-")[6:-1]) for asked in server.requests]


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in snapshot(folder))


def test_from_nothing_to_a_benchmark_in_two_commands(server, data, tmp_path, capsys):
    tree = write_biodcase(wb.open_data(data), tmp_path / "tree")
    server.content = zipped(
        {path.relative_to(tree).as_posix(): content for path, content in snapshot(tree).items()}
    )
    fetch = ["download", server.out, "--url", server.url, "--md5", server.md5]
    run = ["benchmark", server.out, "--out", tmp_path / "run", "--model", "support:ToneDetector"]
    for command in (fetch, fetch, run):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, command)))
        assert ending.value.code == 0
    printed = capsys.readouterr().out
    assert "CC BY 4.0" in printed and "Miller, B. S. et al. (2021)" in printed
    assert (
        asked_from(server) == [0] and wb.load_run(tmp_path / "run").results["f"].tolist() == [1] * 3
    )


@pytest.mark.parametrize(
    ("faults", "offsets"),
    [
        (["break"] * 4, [0, 150_060, 225_090, 262_605, 281_362]),
        (["break", 503, "hang up"], [0, 150_060, 150_060, 150_060]),
        (["break", "no ranges"], [0, 150_060]),
    ],
)
def test_a_broken_connection_is_resumed(server, faults, offsets):
    server.faults = iter(faults)
    server.download()
    assert asked_from(server) == offsets and files(server.out) == ["download.json", "set/a/x.bin"]
    assert (server.out / "set/a/x.bin").read_bytes() == NOISE


def test_a_shared_limit_is_waited_out_with_random_pauses_and_named_if_it_stays(server, monkeypatch):
    pauses = []
    clock = SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append)
    monkeypatch.setattr(tenacity, "time", clock)
    monkeypatch.setattr(tenacity.nap, "time", clock)
    server.faults = itertools.repeat(429)
    with pytest.raises(wb.InputError, match="limit of requests, which everyone on your network"):
        server.download()
    assert 1800 <= sum(pauses) < 1920

    pauses.clear()
    server.faults = iter([429] * 12 + ["hang up"])
    server.download()
    assert len(set(pauses[:12])) == 12 and all(59 <= pause <= 118 for pause in pauses[:12])
    assert (server.out / "set/a/x.bin").read_bytes() == NOISE


def test_requests_name_the_version(server):
    server.download()
    assert server.agents == {f"whalebench/{__version__}"}


@pytest.mark.parametrize("url", ["library.zip", "ftp://127.0.0.1/a.zip", "http://"])
def test_what_is_no_address_is_refused_at_once(tmp_path, url):
    with pytest.raises(wb.InputError, match="not an http or https address"):
        library.download(tmp_path, url=url)


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        (itertools.repeat(500), "answers 500.*What has arrived is kept"),
        ([403], "answers 403.*another network"),
        (["login page"], "a web page.*log in"),
    ],
)
def test_a_second_command_goes_on_where_the_first_gave_up(server, faults, message):
    server.faults = itertools.chain(["break"], faults)
    with pytest.raises(wb.InputError, match=message):
        server.download()
    server.faults = iter(())
    server.download()
    assert asked_from(server)[-1] == 150_060 and (server.out / "set/a/x.bin").read_bytes() == NOISE


@pytest.mark.parametrize(
    ("fault", "message"), [("corrupt", "the checksum is"), (404, "answers 404")]
)
def test_a_wrong_answer_leaves_nothing(server, fault, message):
    server.faults = iter([fault])
    with pytest.raises(wb.InputError, match=message):
        server.download()
    assert files(server.out) == []


def test_disk_space_is_checked_before_the_download_and_before_unpacking(server, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=400_000))
    with pytest.raises(wb.InputError, match="disk space"):
        server.download()
    assert files(server.out) == []
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("set/zeros", bytes(10**6))
    server.content = content.getvalue()
    with pytest.raises(wb.InputError, match="disk space"):
        server.download()
    assert not (server.out / "set").exists()


@pytest.mark.parametrize("name", ["../x", "set/../../x", "..\\x", "ABSOLUTE", "C:\\x", "LINK"])
def test_nothing_is_unpacked_outside_the_folder(server, tmp_path, name):
    member = zipfile.ZipInfo({"ABSOLUTE": str(tmp_path / "x")}.get(name, name))
    member.external_attr = (0o120777 if name == "LINK" else 0o100644) << 16
    server.content = zipped({"set/fine": "a", member: ".."})
    with pytest.raises(wb.InputError, match="is a link or leads outside"):
        server.download()
    assert files(tmp_path) == [f"a/out/.{server.md5}.zip.part"]


def test_the_users_files_are_never_overwritten_and_nothing_is_fetched_twice(server):
    (server.out / "set").mkdir(parents=True)
    (server.out / "set/mine").write_text("mine")
    with pytest.raises(wb.InputError, match="set: is in the way"):
        server.download()
    (server.out / "set").rename(server.out / "moved")
    server.download()
    assert files(server.out) == ["download.json", "moved/mine", "set/a/x.bin"]
    assert asked_from(server) == [0, len(server.content)]


def test_what_is_no_archive_is_named(server):
    server.content = b"<html>Please log in</html>"
    with pytest.raises(wb.InputError, match="not a zip archive"):
        server.download()


def test_a_short_page_in_place_of_the_archive_destroys_no_earlier_part(server):
    md5, server.faults = server.md5, iter(["break", 403])
    with pytest.raises(wb.InputError):
        server.download()
    before, server.content = snapshot(server.out), b"<html>Please log in</html>"
    with pytest.raises(wb.InputError, match="not a zip archive"):
        library.download(server.out, md5=md5)
    assert snapshot(server.out) == before


@pytest.mark.parametrize("stop_at", [None, 4])
@pytest.mark.parametrize("disk", [480_000, 10**9])
def test_unpacking_fits_a_disk_too_small_for_archive_and_contents_and_continues(
    server, monkeypatch, disk, stop_at
):
    members = {f"set/{number}": NOISE[number * 30_000 :][:30_000] for number in range(10)}
    server.content, extract, sizes = zip64(members), library.extract, []

    def used():
        return sum(map(len, snapshot(server.out).values()))

    def watched(*arguments):
        extract(*arguments)
        sizes.append(used())
        if len(sizes) == stop_at:
            raise KeyboardInterrupt

    monkeypatch.setattr(library, "extract", watched)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=disk - used()))
    if stop_at:
        with pytest.raises(KeyboardInterrupt):
            server.download()
    server.download()
    assert files(server.out) == ["download.json", *members] and max(sizes) < disk
    assert all((server.out / name).read_bytes() == member for name, member in members.items())
    fetched_again = server.bytes_sent - len(server.content)
    assert fetched_again < 100_000 if stop_at and disk < 10**6 else fetched_again == 0


@pytest.mark.parametrize("fetched", [1000, None])
def test_a_download_that_a_release_left_half_done_is_finished(server, fetched):
    (server.out / ".unpacking/set/a").mkdir(parents=True)
    (server.out / ".unpacking/set/a/x.bin").write_bytes(NOISE[:10])
    (server.out / f".{server.md5}.zip.part").write_bytes(part := server.content[:fetched])
    server.download()
    assert asked_from(server) == [len(part)] and (server.out / "set/a/x.bin").read_bytes() == NOISE
    assert files(server.out) == ["download.json", "set/a/x.bin"]


def test_a_download_that_a_release_finished_is_recognised(server):
    (server.out / "set").mkdir(parents=True)
    receipt = {"format_version": 1, "url": "https://a.test", "md5": server.md5, "entries": ["set"]}
    (server.out / "download.json").write_text(json.dumps(receipt))
    assert server.download() == server.out and server.requests == []
