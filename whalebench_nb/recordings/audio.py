"""Audio files at any rate, read in blocks and brought to 250 Hz."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from ..errors import InputError, warn
from ..windows import RATE
from .wav_header import length_fault

AUDIO_SUFFIXES = (".wav", ".flac", ".aif", ".aiff", ".ogg", ".mp3")
_BLOCK = 2**18  # frames


@dataclass(frozen=True)
class AudioInfo:
    """An audio file as it lies on disk. `fault` says how its header is wrong, if it is."""

    rate: int
    channels: int
    frames: int
    fault: str | None

    @property
    def n_samples(self) -> int:
        """The length at 250 Hz."""
        return (2 * self.frames * RATE + self.rate) // (2 * self.rate)


def read_audio(path: str | os.PathLike[str], *, channel: int = 1) -> NDArray[np.float32]:
    """Read one channel of an audio file at 250 Hz.

    Parameters
    ----------
    path : path
        A WAV or FLAC file at any rate.
    channel : int
        Counted from 1, as in Raven.

    Returns
    -------
    float32 array, shape (n,)
        Full scale is 1. Nothing is filtered out but what 250 Hz cannot hold.
    """
    samples, info = decode(Path(path), channel)
    if info.fault:
        warn(f"{path}: {info.fault}")
    return samples


def decode(path: Path, channel: int = 1) -> tuple[NDArray[np.float32], AudioInfo]:
    """Return a channel at 250 Hz, and what the file was like."""
    with _open(path) as sound:
        blocks = _blocks(sound, path, channel)
        if sound.samplerate != RATE:
            blocks = _resampled(blocks, sound.samplerate)
        samples = np.concatenate(list(blocks))
        info = _info(sound, path)
    missing = max(0, info.n_samples - len(samples))  # the resampler may round the other way
    return np.pad(samples[: info.n_samples], (0, missing)), info


def check_audio(path: Path) -> AudioInfo:
    """Read a file to its end, since a damaged one can have a sound header, and describe it."""
    with _open(path) as sound:
        for _ in _blocks(sound, path, 1):
            pass
        return _info(sound, path)


def _info(sound: soundfile.SoundFile, path: Path) -> AudioInfo:
    """Describe a file that has been read to its end."""
    return AudioInfo(sound.samplerate, sound.channels, sound.tell(), length_fault(path))


@contextmanager
def _open(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        with path.open("rb") as file:
            if not file.read(1):
                raise InputError(f"{path}: the file is empty (0 bytes).")
        with soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path) as sound:
            yield sound
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except soundfile.LibsndfileError as error:
        cause = error.error_string.removeprefix("Error : ").rstrip(".") or "unknown cause"
        raise InputError(f"{path}: not audio, or damaged ({cause}).") from None


def _blocks(sound: soundfile.SoundFile, path: Path, channel: int) -> Iterator[NDArray[np.float32]]:
    if not 1 <= channel <= sound.channels:
        raise InputError(
            f"{path}: there is no channel {channel}. It has {sound.channels}, counted from 1."
        )
    while len(block := sound.read(_BLOCK, dtype="float32", always_2d=True)[:, channel - 1]):
        if not (finite := np.isfinite(block)).all():
            at_s = (sound.tell() - len(block) + finite.argmin()) / sound.samplerate
            raise InputError(f"{path}: the sample at {at_s:.3f} s is not a number.")
        yield np.ascontiguousarray(block)
    if sound.tell() == 0:
        raise InputError(f"{path}: {length_fault(path) or 'the file holds no samples.'}")


def _resampled(blocks: Iterator[NDArray[np.float32]], rate: int) -> Iterator[NDArray[np.float32]]:
    """Resample around the recording's DC offset, which would otherwise thump at both ends."""
    stream = soxr.ResampleStream(rate, RATE, 1, dtype="float32", quality="HQ")
    offset = None
    for block in blocks:
        offset = block.mean() if offset is None else offset
        yield stream.resample_chunk(block - offset) + offset
    yield stream.resample_chunk(np.empty(0, np.float32), last=True) + offset
