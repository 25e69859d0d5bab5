"""Packs a data folder as an archive like the Antarctic library's, and serves it on loopback.

As a script, it prints the archive's address and then its MD5 sum, and serves until it is stopped:

    python tests/library_server.py DATA [--time-format FORMAT] [--port N]
"""

import argparse
import hashlib
import io
import re
import tempfile
import threading
import time
import zipfile
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import whalebench_nb as wb
from whalebench_nb.datasets import download

from layouts import write_biodcase

LOGIN_PAGE = b"<!DOCTYPE html><html><body>Please log in.</body></html>"


def zip64(members):
    """Return a compressed archive with the records that an archive over 4 GB has."""
    with (
        mock.patch("zipfile.ZIP64_LIMIT", 0),
        zipfile.ZipFile(content := io.BytesIO(), "w") as archive,
    ):
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED, 1)
    return content.getvalue()


def biodcase_members(dataset):
    """Return the name and the content of each file of `dataset`, in the BioDCASE layout."""
    if undated := [one.file for one in dataset.recordings if one.start_utc is None]:
        raise wb.InputError(f"{undated[0]}: its start is unknown. Give --time-format.")
    with tempfile.TemporaryDirectory() as scratch:
        root = write_biodcase(dataset, Path(scratch))
        paths = sorted(path for path in root.rglob("*") if path.is_file())
        return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        now, asked = time.monotonic(), self.headers.get("Range")
        server.requests.append(asked)
        server.agents.add(self.headers["User-Agent"])
        if server.rate_limit:
            most, pause_s = server.rate_limit
            if server.admitted == most:
                server.admitted, server.closed_until = 0, now + pause_s
            if now < server.closed_until:
                server.refused += 1
                return self.answer(429, b"", {"Retry-After": pause_s})
            server.admitted += 1
        fault = next(server.faults, None)
        if fault == "hang up":
            return None
        if fault == "login page":
            return self.answer(200, LOGIN_PAGE, {"Content-Type": "text/html"})
        if fault == 429:
            return self.answer(429, b"", {"Retry-After": 59})
        if isinstance(fault, int):
            return self.answer(fault, LOGIN_PAGE, {"Content-Type": "text/html"})

        status, body, headers = 200, server.content, {"Content-Type": "application/octet-stream"}
        if asked and fault != "no ranges":
            size, (start, end) = len(body), re.fullmatch(r"bytes=(\d*)-(\d*)", asked).groups()
            first = int(start) if start else max(0, size - int(end))
            last = min(int(end), size - 1) if start and end else size - 1
            if first >= size:
                return self.answer(416, b"", {"Content-Range": f"bytes */{size}"})
            status, body = 206, body[first : last + 1]
            headers["Content-Range"] = f"bytes {first}-{last}/{size}"
        if fault == "corrupt":
            middle = len(body) // 2
            body = body[:middle] + bytes([body[middle] ^ 1]) + body[middle + 1 :]
        return self.answer(status, body, headers, len(body) // 2 if fault == "break" else None)

    def answer(self, status, body, headers, break_after=None):
        self.server.bytes_sent += len(body[:break_after])
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body[:break_after])

    def log_message(self, *_):
        pass


class LibraryServer(ThreadingHTTPServer):
    """Serves `content` with ranges, and counts its `requests`, `refused` and `bytes_sent`.

    `rate_limit` is None, or a number of requests and the seconds of refusals that follow them.
    `faults` is an iterator with an item for each request: None, an HTTP status, "break",
    "hang up", "corrupt", "login page" or "no ranges".
    """

    def __init__(self, content, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.content, self.faults, self.rate_limit = content, iter(()), None
        self.requests, self.refused, self.bytes_sent = [], 0, 0
        self.admitted, self.closed_until, self.agents = 0, 0, set()
        self.url = f"http://127.0.0.1:{self.server_port}/library.zip"

    @property
    def md5(self):
        return hashlib.md5(self.content).hexdigest()


def hurry(monkeypatch):
    """Shorten the pauses between requests, and the time for which failures are retried."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "PAUSE_S", 0.005)
    monkeypatch.setattr(download, "FAILING_S", 1)
    monkeypatch.setattr(download, "REQUESTS_PER_S", 1e6)


@contextmanager
def serving(content):
    """Run a `LibraryServer` in a thread."""
    with LibraryServer(content) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder of blocks")
    parser.add_argument("--time-format", help="the time in file names: %%y-%%j-%%H%%M for moby-fin")
    parser.add_argument("--port", type=int, default=0, help="by default, any free port")
    options = parser.parse_args()
    try:
        members = biodcase_members(wb.open_data(options.data, time_format=options.time_format))
    except wb.InputError as error:
        parser.error(str(error))
    with LibraryServer(zip64(members), options.port) as server, suppress(KeyboardInterrupt):
        print(server.url, server.md5, sep="\n", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
