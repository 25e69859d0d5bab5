"""Fetches the Antarctic library's BioDCASE edition, within its host's limit of requests.

The whole archive comes as one stream that can be resumed, and is then verified and unpacked. A
sample is read from the archive file by file, with range requests.
"""

import csv
import hashlib
import io
import math
import os
import random
import re
import shutil
import stat
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from numbers import Real
from pathlib import Path, PureWindowsPath
from typing import Any, TypeVar

import remotezip
import requests
import tenacity
import urllib3

from .._utils.cache import cache_folder
from .._utils.console import progress, say
from .._utils.files import atomic, locked, read_json, validated, write_json
from .._version import __version__
from ..audio.reading import probe_audio
from ..audio.timestamps import Clock
from ..errors import InputError, warn
from .layouts import biodcase_splits

URL = "https://zenodo.org/records/18832958/files/2026_BioDCASE_development_set.zip?download=1"
MD5 = "1105fa1f707fe9f270ccc3ad05ddb7d0"
TERMS = """\
The Annotated Library is under the licence CC BY 4.0. If you use it, cite:
  Miller, B. S. et al. (2021). An open access dataset for developing automated detectors of
  Antarctic baleen whale sounds and performance evaluation of two commonly used detectors.
  Scientific Reports 11. Data: doi:10.26179/5e6056035c01b
and the BioDCASE 2026 task 2 development set, https://zenodo.org/records/18832958"""
RECEIPT, FORMAT_VERSION = "download.json", 1
MIRROR = "name a mirror of the archive with --url or WHALEBENCH_LIBRARY_URL"
REQUESTS_PER_S = 1.5  # Zenodo allows 100 to 133 requests a minute, and counts every range.
PAUSE_S, FAILING_S, REFUSED_S = 1, 60, 1800  # the first pause, and how long to go on trying
# zipfile raises a RuntimeError for a password or an unknown compression.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, remotezip.RemoteZipError)
_BROKEN = (requests.RequestException, urllib3.exceptions.HTTPError, remotezip.RemoteIOError)
_LIMIT = "its limit of requests, which everyone on your network shares"
_UNPACKED = 1.5  # times the archive's size: an estimate, until the archive's directory is known
T = TypeVar("T")


class _TooManyRequests(Exception):
    """The server has answered 429. The argument is the pause that it asks for, in seconds."""


class Host(requests.Session):
    """A session for one archive, which spaces its requests and explains the server's refusals."""

    def __init__(self, url: str) -> None:
        super().__init__()
        try:
            self.get_adapter(str(requests.Request("GET", url).prepare().url))
        except ValueError:
            raise InputError(f"{url}: not an http or https address.") from None
        self.url, self._next_request = url, time.monotonic()
        self.headers.update(
            {"User-Agent": f"whalebench/{__version__}", "Accept-Encoding": "identity"}
        )

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        time.sleep(max(0, self._next_request - time.monotonic()))
        self._next_request = time.monotonic() + 1 / REQUESTS_PER_S
        response = super().send(request, **options | {"timeout": (15, 60)})
        status, pause = response.status_code, response.headers.get("Retry-After", "")
        answer = f"the server answers {status} {response.reason}"
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            raise _TooManyRequests(int(pause) if pause.isdecimal() else 60)
        if status == HTTPStatus.REQUEST_TIMEOUT or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise requests.HTTPError(answer)
        if not response.ok and status != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            advice = "Try another network" if status == 403 else "Check the address"
            raise InputError(f"{self.url}: {answer}. {advice}, or {MIRROR}.")
        if status == HTTPStatus.OK and "html" in response.headers.get("Content-Type", ""):
            raise self.not_an_archive()
        return response

    def patiently(self, fetch: Callable[[], T]) -> T:
        """Call `fetch` until it succeeds. Random pauses keep a class from returning all at once."""
        while_failing = tenacity.retry(
            retry=tenacity.retry_if_exception_type(_BROKEN),
            wait=tenacity.wait_random_exponential(PAUSE_S, max=20),
            stop=tenacity.stop_after_delay(FAILING_S),
            before_sleep=lambda _: say("note: the request has failed. Trying again."),
            reraise=True,
        )
        while_refused = tenacity.retry(
            retry=tenacity.retry_if_exception_type(_TooManyRequests),
            wait=_pause_after_refusal,
            stop=tenacity.stop_after_delay(REFUSED_S),
            before_sleep=lambda _: say(f"note: the server is at {_LIMIT}. Waiting."),
            reraise=True,
        )
        try:
            return while_refused(while_failing(fetch))()
        except (_TooManyRequests, *_BROKEN) as error:
            cause = f"the server stays at {_LIMIT}" if type(error) is _TooManyRequests else error
            raise InputError(
                f"{self.url}: cannot be fetched: {cause}. What has arrived is kept. Check the "
                f"network and try again to continue, or {MIRROR}."
            ) from None

    def not_an_archive(self) -> InputError:
        return InputError(
            f"{self.url}: the server sent a web page or another file that is not a zip archive. If "
            f"the network has a login page, log in with a browser and try again, or {MIRROR}."
        )


def _pause_after_refusal(state: Any) -> float:
    return max(PAUSE_S, float(state.outcome.exception().args[0])) * random.uniform(1, 2)


def library_url() -> str:
    """Return the address of the archive: `WHALEBENCH_LIBRARY_URL`, or else the one at Zenodo."""
    return os.environ.get("WHALEBENCH_LIBRARY_URL") or URL


def read_receipt(out: Path) -> dict[str, Any]:
    """Return the record of an earlier download into `out`, which is empty if there was none."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file. Name a folder.")
    if not (out / RECEIPT).exists():
        return {}
    receipt = read_json(out / RECEIPT, version=FORMAT_VERSION)
    validated(list[str], receipt.get("entries"), out / RECEIPT)
    return receipt


def download(out: Path, *, url: str | None = None, md5: str = MD5) -> Path:
    """Download the whole library into `out`, and unpack it. An interrupted download continues."""
    if not re.fullmatch("[0-9a-f]{32}", md5 := md5.lower().removeprefix("md5:")):
        raise InputError(f"{md5!r} is not an MD5 checksum, which has 32 hexadecimal digits.")
    with Host(url or library_url()) as host:
        return _once(out, lambda: _has_library(out, md5), lambda: _fetch_and_unpack(host, out, md5))


def _once(out: Path, is_complete: Callable[[], bool], fetch: Callable[[], None]) -> Path:
    if not is_complete():  # a finished folder may be one that cannot be locked
        with locked(out, wait=True, waiting="note: waiting for another download into this folder."):
            if not is_complete():
                fetch()
    return out


def _has_library(out: Path, md5: str) -> bool:
    receipt = read_receipt(out)
    if receipt and receipt.get("md5") != md5:
        contents = "a sample of the library" if "hours" in receipt else "another download"
        raise InputError(f"{out}: holds {contents}. Name a new folder.")
    return bool(receipt) and all((out / name).exists() for name in receipt["entries"])


def _fetch_and_unpack(host: Host, out: Path, md5: str) -> None:
    part, hidden = out / f".{md5}.zip.part", out / ".unpacking"
    shutil.rmtree(hidden, ignore_errors=True)
    while not host.patiently(lambda: _fetch_rest(host, part)):
        pass
    with part.open("rb") as whole:
        found = hashlib.file_digest(whole, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if found != md5:
        part.unlink()
        raise InputError(f"{host.url}: the checksum is {found}, not {md5}. Try again.")
    try:
        with part.open("r+b") as file, zipfile.ZipFile(file) as archive:
            paths = member_paths(archive, host.url)
            entries = new_entries(paths.values(), out)
            require_room(out, (needed := sum(m.file_size for m in paths)) - part.stat().st_size)
            # What is left of a shortened archive is its start, so a download can continue it.
            shorten = shutil.disk_usage(out).free < 1.1 * needed
            last_first = sorted(paths, key=lambda member: -member.header_offset)
            for member in progress(last_first, "Unpacking", unit="file"):
                extract(archive, member, hidden / paths[member])
                if shorten:
                    file.truncate(member.header_offset)
    except ZIP_ERRORS as error:
        raise InputError(f"{host.url}: not a zip archive that can be unpacked ({error}).") from None
    move_into(out, hidden, entries, {"url": host.url, "md5": md5, "entries": entries})
    part.unlink()


def _fetch_rest(host: Host, part: Path) -> bool:
    """Append the bytes that `part` lacks, as one stream. Return False if only some have come."""
    have = part.stat().st_size if part.exists() else 0
    with host.get(host.url, headers={"Range": f"bytes={have}-"}, stream=True) as response:
        ranged = re.search(r"/(\d+)", response.headers.get("Content-Range", ""))
        total = int(ranged[1]) if ranged else response.raw.length_remaining
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and not ranged:
            total = have
        if total is not None and total < max(have, 1):
            raise host.not_an_archive()
        if not response.ok:  # There are no more bytes, and the checksum tells if these are all.
            return True
        first = have if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0
        require_room(part.parent, (total or 0) * _UNPACKED - have)
        with (
            part.open("ab" if first else "wb") as file,
            progress(None, "Fetching", unit="B", total=total) as bar,
        ):
            bar.update(first)
            try:
                while piece := response.raw.read1(2**16):
                    bar.update(file.write(piece))
            except _BROKEN:
                if file.tell() <= have:
                    raise
                return False
    return True


def member_paths(archive: zipfile.ZipFile, url: str) -> dict[zipfile.ZipInfo, Path]:
    """Return the relative path of each file in an archive. Refuse one that leaves the folder."""
    paths = {}
    for member in archive.infolist():
        path = PureWindowsPath(member.filename)  # which knows the separators of every system
        if path.anchor or ".." in path.parts or stat.S_ISLNK(member.external_attr >> 16):
            raise InputError(f"{url}: {member.filename!r} is a link or leads outside the folder.")
        if not member.is_dir() and path.parts[:1] not in [(), ("__MACOSX",), (RECEIPT,)]:
            paths[member] = Path(*path.parts)
    return paths


def require_room(folder: Path, needed_bytes: float) -> None:
    """Raise an `InputError` unless the disk that holds `folder` has so much free space."""
    if (free := shutil.disk_usage(folder).free) < needed_bytes:
        raise InputError(
            f"{folder}: {needed_bytes / 1e9:.1f} GB of disk space are needed, and {free / 1e9:.1f} "
            "GB are free. Make room or name another folder, and run the command again."
        )


def new_entries(paths: Iterable[Path], out: Path) -> list[str]:
    """Return the first parts of `paths`, of which `out` may have only those of its own download."""
    entries = sorted({path.parts[0] for path in paths})
    for name in set(entries) - set(read_receipt(out).get("entries", ())):
        if os.path.lexists(out / name):
            raise InputError(f"{out / name}: is in the way. Move it, and run the command again.")
    return entries


def extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, target: Path) -> None:
    """Write a member to `target`. `zipfile` checks its CRC."""
    with atomic(target) as temporary, archive.open(member) as source, temporary.open("wb") as file:
        shutil.copyfileobj(source, file)


def move_into(out: Path, hidden: Path, names: Sequence[str], receipt: dict[str, Any]) -> None:
    """Move what `out` lacks from `hidden`. The receipt comes first, since it claims the names."""
    write_json(out / RECEIPT, receipt, version=FORMAT_VERSION)
    for name in names:
        if not (out / name).exists():
            os.renames(hidden / name, out / name)
    shutil.rmtree(hidden, ignore_errors=True)


@dataclass(frozen=True, eq=False)
class SiteYear:
    """The members of an archive that make up one site-year, with the audio in order of date."""

    name: str
    table: zipfile.ZipInfo
    audio: list[zipfile.ZipInfo]

    def spread(self, n_files: int) -> list[zipfile.ZipInfo]:
        """Return files at equal steps through the year. The middle file is always among them."""
        total = len(self.audio)
        places = sorted((total // 2 + step * total // n_files) % total for step in range(n_files))
        return [self.audio[place] for place in places]


def library_sample(hours: float = 110) -> Path:
    """Fetch a sample of the Antarctic library into the cache, and return its folder.

    Every site-year gives the same share of its hours, and at least one file. The files are spread
    over the year by their dates and not by their calls, so the class imbalance stays natural, and
    every machine gets the same sample. A sample that is in the cache needs no network.

    Parameters
    ----------
    hours : float
        About how many hours of audio to fetch, over all site-years. The library has 1,880 hours,
        and 110 hours take about 330 MB.

    Returns
    -------
    Path
        A folder in the BioDCASE layout, to pass wherever `data` is asked for.

    Raises
    ------
    InputError
        If the sample is not in the cache and cannot be fetched, or `WHALEBENCH_OFFLINE` is set.

    Notes
    -----
    The archive is read from Zenodo, or from the mirror in `WHALEBENCH_LIBRARY_URL`. The library
    is under the licence CC BY 4.0: cite Miller et al. (2021).
    """
    hours, url = _check_hours(hours), library_url()
    source = hashlib.sha256(url.encode()).hexdigest()[:8]  # Another address may hold other data.
    folder = cache_folder() / "library" / source / f"library-{hours:.15g}h"
    if os.environ.get("WHALEBENCH_OFFLINE") and not _has_sample(folder, hours, url):
        raise InputError(
            f"{folder}: the {hours:g}-hour sample of the library is not in the cache, and "
            "WHALEBENCH_OFFLINE forbids fetching it. Unset that variable and try again."
        )
    return download_sample(folder, hours, url=url)


def download_sample(out: Path, hours: float, *, url: str | None = None) -> Path:
    """Download a sample of the library, as `library_sample` does, into the folder `out`."""
    hours, url = _check_hours(hours), url or library_url()

    def fetch() -> None:
        with remote_archive(url) as archive:
            _fetch_sample(archive, url, out, hours)

    return _once(out, partial(_has_sample, out, hours, url), fetch)


@contextmanager
def remote_archive(url: str) -> Iterator[zipfile.ZipFile]:
    """Open the archive at `url`. Reading a member then takes one range request."""

    class Fetcher(remotezip.RemoteFetcher):  # type: ignore[misc]
        def fetch(self, data_range: tuple[int, int | None], stream: bool = False) -> Any:
            # The range is read at once, so that a broken connection is noticed here.
            return host.patiently(partial(super().fetch, data_range, stream=False))

    try:
        with Host(url) as host, remotezip.RemoteZip(url, session=host, fetcher=Fetcher) as archive:
            yield archive
    except remotezip.RangeNotSupported:
        raise InputError(
            f"{url}: the server does not support range requests, so it cannot send single files. "
            f"Run `whalebench download` without --hours, or {MIRROR}."
        ) from None
    except (*ZIP_ERRORS, csv.Error) as error:
        raise InputError(
            f"{url}: damaged, or not a zip archive ({error}). What has arrived is kept. Try again "
            f"to continue, or {MIRROR}."
        ) from None


def find_site_years(archive: zipfile.ZipFile, url: str) -> list[SiteYear]:
    """Pair each `annotations/NAME.csv` of an archive with its `audio/NAME/` or `raw/NAME/`."""

    def date(member: zipfile.ZipInfo) -> tuple[float, str]:
        start = Clock().in_name(_base_name(member.filename))
        return start.timestamp() if start else math.inf, member.filename

    paths = member_paths(archive, url).items()
    members = {path: member for member, path in paths if "/." not in f"/{path.as_posix()}"}
    site_years = []
    for _, sites in sorted(biodcase_splits(members).items()):
        for site in sites:
            if audio := sorted((members[path] for path in site.audio), key=date):
                if site.tables:
                    site_years.append(SiteYear(site.name, members[site.tables[-1]], audio))
                else:
                    warn(f"{url}: {site.name} has no annotation table, and is left out.")
    if not site_years:
        raise InputError(
            f"{url}: the archive is not in the BioDCASE layout, which has annotations/NAME.csv "
            f"beside audio/NAME/. Check the address, or {MIRROR}."
        )
    return sorted(site_years, key=lambda site: site.name.casefold())


def choose_files(
    seconds_per_byte: Mapping[SiteYear, float], hours: float
) -> dict[SiteYear, list[zipfile.ZipInfo]]:
    """Choose the files of each site-year, so that all give about the same share of their hours.

    Whole files rarely add up to that share. The site-years with the longest files therefore
    choose first, and those with shorter files make up the difference.
    """

    def duration_s(site: SiteYear, files: Sequence[zipfile.ZipInfo]) -> float:
        return sum(member.file_size for member in files) * seconds_per_byte[site]

    available_s = {site: duration_s(site, site.audio) for site in seconds_per_byte}
    sites = sorted(available_s, key=lambda site: available_s[site] / len(site.audio), reverse=True)
    chosen, wanted_s = {}, hours * 3600
    for place, site in enumerate(sites):
        remaining_s = math.fsum(available_s[other] for other in sites[place:])
        if wanted_s >= remaining_s:
            chosen[site] = site.audio
        else:
            share = max(wanted_s, 0) / (remaining_s or 1)
            most = min(len(site.audio), math.ceil(2 * share * len(site.audio)) + 1)
            options = [site.spread(n_files) for n_files in range(1, most + 1)]
            errors = [abs(duration_s(site, files) - share * available_s[site]) for files in options]
            chosen[site] = options[errors.index(min(errors))]
        wanted_s -= duration_s(site, chosen[site])
    return chosen


def cut_table(text: str, site: SiteYear, chosen: Sequence[zipfile.ZipInfo], url: str) -> str:
    """Keep the rows that name one of the `chosen` files, or else its time stamp."""
    header, *rows = [row for row in csv.reader(io.StringIO(text, newline="")) if row] or [[]]
    if "filename" not in (columns := [name.strip().casefold() for name in header]):
        raise InputError(f"{url}: its table {site.table.filename} has no column 'filename'.")
    names = [_base_name("".join(row[columns.index("filename") :][:1])) for row in rows]
    by_name = {_base_name(member.filename): member for member in site.audio}
    by_time = {Clock().in_name(name) or name: member for name, member in by_name.items()}
    audio = {
        name: by_name.get(name) or by_time.get(Clock().in_name(name) or "") for name in {*names}
    }
    if rows and not any(audio.values()):
        raise InputError(f"{url}: no row of {site.table.filename} names a file of {site.name}.")
    rows = [row for row, name in zip(rows, names, strict=True) if audio[name] in chosen]
    csv.writer(cut := io.StringIO(), lineterminator="\n").writerows([header, *rows])
    return cut.getvalue()


def _base_name(name: str) -> str:
    return PureWindowsPath(name.strip()).name


def _check_hours(hours: object) -> float:
    if isinstance(hours, bool) or not isinstance(hours, Real) or not 0 < float(hours) < math.inf:
        raise InputError(f"hours must be a number above 0, got {hours!r}.")
    return float(hours)


def _has_sample(out: Path, hours: float, url: str) -> bool:
    receipt = read_receipt(out)
    if receipt and (receipt.get("hours"), receipt.get("url")) != (hours, url):
        contents = (
            f"a {receipt['hours']:g}-hour sample" if "hours" in receipt else "the whole library"
        )
        raise InputError(f"{out}: holds {contents} from {receipt.get('url')}. Name a new folder.")
    return "files" in receipt and all((out / name).exists() for name in receipt["files"])


def _fetch_sample(archive: zipfile.ZipFile, url: str, out: Path, hours: float) -> None:
    """Collect the files in a hidden folder, so that half a sample is never taken for a whole."""
    hidden, paths = out / ".sample", member_paths(archive, url)
    sites = find_site_years(archive, url)
    entries = new_entries((paths[site.table] for site in sites), out)

    def place(member: zipfile.ZipInfo) -> Path:
        return (out if (out / paths[member]).exists() else hidden) / paths[member]

    def fetch(member: zipfile.ZipInfo) -> Path:
        path = place(member)
        if not path.exists() or (hidden in path.parents and path.stat().st_size < member.file_size):
            extract(archive, member, path)
        return path

    # The archive lists sizes and not durations. One file of each site-year relates the two.
    seconds_per_byte = {}
    for site in progress(sites, "Measuring site-years", unit="file"):
        [middle] = site.spread(1)
        seconds_per_byte[site] = probe_audio(fetch(middle)).duration_s / middle.file_size
    chosen = choose_files(seconds_per_byte, hours)

    audio = [member for site in sites for member in chosen[site]]
    require_room(out, sum(file.file_size for file in audio if not place(file).exists()))
    for member in progress(audio, "Fetching the sample", unit="file"):
        fetch(member)
    for site in progress(sites, "Fetching annotations", unit="table"):
        text = archive.read(site.table).decode("utf-8-sig", "surrogateescape")
        (table := hidden / paths[site.table]).parent.mkdir(parents=True, exist_ok=True)
        table.write_text(cut_table(text, site, chosen[site], url), "utf-8", "surrogateescape", "")

    files = [paths[member].as_posix() for member in (*audio, *(site.table for site in sites))]
    receipt = {"url": url, "md5": None, "entries": entries, "hours": hours, "files": files}
    move_into(out, hidden, files, receipt)
