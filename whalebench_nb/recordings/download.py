"""Fetches the library's BioDCASE edition, verifies it, and unpacks it."""

import hashlib
import http.client
import re
import shutil
import stat
import time
import urllib.error
import urllib.request
import zipfile
import zlib
from pathlib import Path, PureWindowsPath
from typing import Any

from ..errors import InputError, warn
from ..progress import progress
from ..storage import read_json, write_json

URL = "https://zenodo.org/records/18832958/files/2026_BioDCASE_development_set.zip?download=1"
MD5, SIZE = "1105fa1f707fe9f270ccc3ad05ddb7d0", 5_591_313_490
TERMS = """\
The Annotated Library is under the licence CC BY 4.0. If you use it, cite:
  Miller, B. S. et al. (2021). An open access dataset for developing automated detectors of
  Antarctic baleen whale sounds and performance evaluation of two commonly used detectors.
  Scientific Reports 11. Data: doi:10.26179/5e6056035c01b
and the BioDCASE 2026 task 2 development set, https://zenodo.org/records/18832958"""
RECEIPT, FORMAT_VERSION = "download.json", 1
MOST_MEMBERS = 1_000_000
_UNPACKED = 1.5  # times the archive's size, until the archive itself says
_PAUSES_S = (1, 2, 4, 8, 16)  # between attempts that bring nothing new
_TIMEOUT_S, _PIECE = 60, 2**16


def download(out: Path, *, url: str = URL, md5: str = MD5) -> Path:
    """Put the library into `out`, and return that. Run again, it goes on where it stopped."""
    if not re.fullmatch("[0-9a-f]{32}", md5 := md5.lower().removeprefix("md5:")):
        raise InputError(f"{md5!r} is not an MD5 checksum, which has 32 hexadecimal digits.")
    if not url.lower().startswith(("https://", "http://")):
        raise InputError(f"{url}: not an http or https address.")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file. Name a folder.")
    earlier = _unpacked_earlier(out, md5)
    if earlier and all((out / name).exists() for name in earlier):
        return out

    out.mkdir(parents=True, exist_ok=True)
    archive = out / f".{md5}.zip.part"
    _fetch(url, archive, SIZE if md5 == MD5 else None)
    with archive.open("rb") as file:
        found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if found != md5:
        archive.unlink()
        raise InputError(
            f"{url}: the checksum is {found}, not {md5}. The download is deleted; try again."
        )
    try:
        _unpack(archive, out, earlier, {"url": url, "md5": md5})
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise InputError(f"{url}: not a zip archive that can be unpacked ({error}).") from None
    archive.unlink()
    return out


def _unpacked_earlier(out: Path, md5: str) -> list[str]:
    if not (out / RECEIPT).exists():
        return []
    receipt = read_json(out / RECEIPT, version=FORMAT_VERSION, keys=("md5", "entries"))
    if receipt["md5"] != md5:
        raise InputError(f"{out}: holds another download. Name a new folder.")
    return list(receipt["entries"])


def _require_room(folder: Path, needed: float) -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        raise InputError(
            f"{folder}: {needed / 1e9:.1f} GB of disk space are needed, and {free / 1e9:.1f} GB "
            "are free. Make room or name another folder, and run the command again."
        )


def _size(archive: Path) -> int:
    return archive.stat().st_size if archive.exists() else 0


def _fetch(url: str, archive: Path, size: int | None) -> None:
    """Complete `archive`, trying again for as long as the attempts get anywhere."""
    if size is not None:
        if _size(archive) == size:
            return
        _require_room(archive.parent, size * (1 + _UNPACKED) - _size(archive))
    pauses, most = iter(_PAUSES_S), _size(archive)
    while (cause := _fetch_rest(url, archive)) is not None:
        if _size(archive) > most:
            pauses, most = iter(_PAUSES_S), _size(archive)
        elif (pause_s := next(pauses, None)) is None:
            raise InputError(
                f"{url}: cannot be fetched ({cause}). The {_size(archive):,} bytes so far are "
                "kept: run the command again to go on."
            )
        else:
            time.sleep(pause_s)
        warn(f"{url}: {cause}. Trying again from byte {_size(archive):,}.")


def _fetch_rest(url: str, archive: Path) -> str | None:
    """Ask for what `archive` lacks. Return why that failed, if trying again may help."""
    have = _size(archive)
    headers = {"User-Agent": "whalebench"} | ({"Range": f"bytes={have}-"} if have else {})
    try:
        request = urllib.request.Request(url, headers=headers)
        response = urllib.request.urlopen(request, timeout=_TIMEOUT_S)
    except urllib.error.HTTPError as error:
        error.close()
        answer = f"the server answers {error.code} {error.reason}"
        if error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and have:
            return None  # there is no more, and the checksum will tell whether this is all
        if error.code < 500 and error.code not in (408, 429):
            raise InputError(f"{url}: {answer}.") from None
        return answer
    except (ValueError, http.client.InvalidURL) as error:
        raise InputError(f"{url}: not a valid address ({error}).") from None
    except (OSError, http.client.HTTPException) as error:
        return str(getattr(error, "reason", error))
    with response:
        part = re.match(r"bytes (\d+)-\d+/(\d+)?", response.headers.get("Content-Range", ""))
        # A server that ignores the range sends all of it again.
        first = int(part[1]) if part and response.status == http.HTTPStatus.PARTIAL_CONTENT else 0
        if first > have:
            return "the server sent another part than was asked for"
        total = int(part[2]) if part and part[2] else response.length and first + response.length
        if total:
            _require_room(archive.parent, total * (1 + _UNPACKED) - have)
        return _receive(response, archive, first, total)


def _receive(response: Any, archive: Path, first: int, total: int | None) -> str | None:
    archive.touch()
    with archive.open("r+b") as file, progress(None, "Fetching", unit="B", total=total) as bar:
        bar.update(file.seek(first))
        while True:
            try:
                piece = response.read1(_PIECE)
            except (OSError, http.client.HTTPException) as error:
                return f"the connection broke ({error})"
            if not piece:
                break
            bar.update(file.write(piece))
        if total and file.tell() < total:
            return "the connection broke"
        file.truncate()
    return None


def _unpack(archive: Path, out: Path, earlier: list[str], receipt: dict[str, str]) -> None:
    """Unpack into a hidden folder, and move what is whole into place. Nothing is overwritten."""
    staging = out / ".unpacking"
    shutil.rmtree(staging, ignore_errors=True)
    with zipfile.ZipFile(archive) as zipped:
        if len(members := zipped.infolist()) > MOST_MEMBERS:
            raise InputError(f"{receipt['url']}: holds over {MOST_MEMBERS:,} files.")
        paths = {one: path for one in members if (path := _inside(one, receipt["url"])).parts}
        entries = sorted({path.parts[0] for path in paths.values()} - {"__MACOSX", RECEIPT})
        for name in entries:
            if name not in earlier and ((out / name).exists() or (out / name).is_symlink()):
                raise InputError(
                    f"{out / name}: is in the way. Move it, and run the command again."
                )
        _require_room(out, sum(member.file_size for member in members))
        staging.mkdir()
        try:
            for member, path in progress(paths.items(), "Unpacking", unit="file"):
                target = staging / path
                (target if member.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
                if not member.is_dir():
                    with zipped.open(member) as source, target.open("wb") as file:
                        shutil.copyfileobj(source, file)
            write_json(out / RECEIPT, receipt | {"entries": entries}, version=FORMAT_VERSION)
            for name in entries:
                if not (out / name).exists():
                    (staging / name).rename(out / name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _inside(member: zipfile.ZipInfo, url: str) -> Path:
    """Return a member's relative path, if it is a plain one on every system."""
    written = PureWindowsPath(member.filename)
    if written.anchor or ".." in written.parts or stat.S_ISLNK(member.external_attr >> 16):
        raise InputError(
            f"{url}: its entry {member.filename!r} is a link or leads outside the folder. "
            "Nothing was unpacked."
        )
    return Path(*written.parts)
