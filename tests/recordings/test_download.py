import hashlib
import io
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

import whalebench_nb as wb
from whalebench_nb.cli import main
from whalebench_nb.recordings import download as library

from layouts import write_biodcase
from support import snapshot

pytestmark = pytest.mark.filterwarnings("ignore:.*Trying again")
NOISE = np.random.default_rng(0).bytes(300_000)


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


class Handler(BaseHTTPRequestHandler):
    """Serves `content`, with the next of the server's `faults` on each request."""

    def do_GET(self):
        server = self.server
        fault = server.faults.pop(0) if server.faults else None
        first = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.asked_from.append(first)
        size, first = len(server.content), 0 if fault == "no ranges" else first
        if fault == "hang up":
            return
        if isinstance(fault, int) or first >= size:
            self.send_error(fault or 416)
            return
        body = server.content[first:]
        self.send_response(206 if first else 200)
        self.send_header("Content-Length", len(body))
        if first:
            self.send_header("Content-Range", f"bytes {first}-{size - 1}/{size}")
        self.end_headers()
        self.wfile.write({"break": body[:100_000], "corrupt": body[:-1] + b"!"}.get(fault, body))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(library, "_PAUSES_S", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.faults, server.asked_from = zipped({"set/a/x.bin": NOISE}), [], []
        server.url, server.out = f"http://127.0.0.1:{server.server_port}/a.zip", tmp_path / "a/out"
        server.md5 = lambda: hashlib.md5(server.content).hexdigest()
        server.download = lambda: library.download(server.out, url=server.url, md5=server.md5())
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in snapshot(folder))


def test_from_nothing_to_a_benchmark_in_two_commands(server, data, tmp_path, capsys):
    tree = write_biodcase(wb.open_data(data), tmp_path / "tree")
    server.content = zipped(
        {path.relative_to(tree).as_posix(): content for path, content in snapshot(tree).items()}
    )
    fetch = ["download", server.out, "--url", server.url, "--md5", server.md5()]
    run = ["benchmark", server.out, "--out", tmp_path / "run", "--model", "support:ToneDetector"]
    for command in (fetch, fetch, run):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, command)))
        assert ending.value.code == 0
    printed = capsys.readouterr().out
    assert "CC BY 4.0" in printed and "Miller, B. S. et al. (2021)" in printed
    assert (
        server.asked_from == [0] and wb.load_run(tmp_path / "run").results["f"].tolist() == [1] * 3
    )


@pytest.mark.parametrize(
    ("faults", "asked_from"),
    [
        (["break", "break", "break"], [0, 100_000, 200_000, 300_000]),
        (["break", 503, "hang up"], [0, 100_000, 100_000, 100_000]),
        (["break", "no ranges"], [0, 100_000]),
    ],
)
def test_a_broken_connection_is_resumed(server, faults, asked_from):
    server.faults = faults
    server.download()
    assert server.asked_from == asked_from and files(server.out) == ["download.json", "set/a/x.bin"]
    assert (server.out / "set/a/x.bin").read_bytes() == NOISE


def test_a_second_command_goes_on_where_the_first_gave_up(server):
    server.faults = ["break", 500, 500, 500]
    with pytest.raises(wb.InputError, match=r"answers 500.*100,000 bytes so far are kept"):
        server.download()
    server.download()
    assert server.asked_from[-1] == 100_000 and (server.out / "set/a/x.bin").read_bytes() == NOISE


@pytest.mark.parametrize(
    ("fault", "message"), [("corrupt", "the checksum is"), (404, "answers 404")]
)
def test_a_wrong_answer_leaves_nothing(server, fault, message):
    server.faults = [fault]
    with pytest.raises(wb.InputError, match=message):
        server.download()
    assert files(server.out) == []


def test_disk_space_is_checked_before_the_download_and_before_unpacking(server, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=500_000))
    with pytest.raises(wb.InputError, match=r"14\.0 GB of disk space are needed"):
        library.download(server.out, url=server.url)
    assert server.asked_from == []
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
    assert files(tmp_path) == [f"a/out/.{server.md5()}.zip.part"]


def test_the_users_files_are_never_overwritten_and_nothing_is_fetched_twice(server):
    (server.out / "set").mkdir(parents=True)
    (server.out / "set/mine").write_text("mine")
    with pytest.raises(wb.InputError, match="set: is in the way"):
        server.download()
    (server.out / "set").rename(server.out / "moved")
    server.download()
    assert files(server.out) == ["download.json", "moved/mine", "set/a/x.bin"]
    assert server.asked_from == [0, len(server.content)]


def test_what_is_no_archive_is_named(server):
    server.content = b"<html>Please log in</html>"
    with pytest.raises(wb.InputError, match="not a zip archive"):
        server.download()
