"""Checks a WAV header against the file's size, which the audio library does not report."""

import struct
from pathlib import Path
from typing import BinaryIO

_TO_THE_END = 0xFFFFFFFF


def length_fault(path: Path) -> str | None:
    """Say how a WAV's header misstates the length of its audio, or return None."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(12)
        if (head[:4], head[8:]) != (b"RIFF", b"WAVE"):
            return None
        while (chunk := _next_chunk(file)) and chunk[0] != b"data":
            file.seek(chunk[1] + chunk[1] % 2, 1)
        if chunk is None or chunk[1] == _TO_THE_END:
            return None
        declared, present = chunk[1], size - file.tell()
        if declared > present:
            return f"cut short: {present:,} of its {declared:,} bytes of audio are there."
        file.seek(declared + declared % 2, 1)
        tail = file.read(4096)
    if len(tail) < 8 or not any(tail) or _is_metadata(tail, present - declared):
        return None
    return (
        f"its header declares {declared:,} bytes of audio where {present:,} follow, "
        "and the rest is not read. Repair the header."
    )


def _next_chunk(file: BinaryIO) -> tuple[bytes, int] | None:
    head = file.read(8)
    return struct.unpack("<4sI", head) if len(head) == 8 else None


def _is_metadata(tail: bytes, room: int) -> bool:
    name, length = struct.unpack_from("<4sI", tail)
    is_chunk = name.strip(b" _").isalnum() and length <= room
    return bool(is_chunk or name[:3] in (b"ID3", b"TAG"))
