"""One example of each call type: a clip of the real library if it can be had, else simulated."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soxr
from numpy.typing import NDArray
from scipy import signal

from .._utils.cache import cache_folder, file_hash
from ..audio.reading import read_audio
from ..errors import InputError, warn
from ..images import normalise
from ..published import DATA
from ..simulation.sites import CALL_TYPES
from ..windows import SAMPLE_RATE, Array

CLIPS = DATA / "library-clips.csv"
CREDIT = "Miller et al. 2021, CC BY 4.0"
PLAYED_AT = 8000  # Hz, the lowest rate that every browser takes


@dataclass(frozen=True, eq=False)
class Example:
    """A clip that shows one call.

    Attributes
    ----------
    samples : float32 array
        The audio, at 250 Hz.
    calls : DataFrame
        One row, with the call's box and its label.
    simulated : bool
        Whether the audio is simulated.
    source : str
        Where it is from, with its licence.
    """

    samples: NDArray[np.float32] = field(repr=False)
    calls: pd.DataFrame = field(repr=False)
    simulated: bool
    source: str

    def audio(self, speed: float = 16) -> Any:
        """Make an audio player for a notebook.

        Parameters
        ----------
        speed : float
            How many times faster to play. At their own speed the calls are too low to hear.

        Returns
        -------
        IPython.display.Audio
        """
        from IPython.display import Audio

        return Audio(sped_up(self.samples, speed), rate=PLAYED_AT)


def sped_up(samples: Array, speed: float) -> Array:
    """Return a clip to be played at `PLAYED_AT`, without the rumble below 5 Hz."""
    high_pass = signal.butter(4, 5, "highpass", fs=SAMPLE_RATE, output="sos")
    filtered = signal.sosfiltfilt(high_pass, normalise(samples), padtype=None)
    return np.asarray(soxr.resample(filtered, SAMPLE_RATE * speed, PLAYED_AT))


def example_calls(folder: str | os.PathLike[str] | None = None) -> dict[str, Example]:
    """Return an example of each of the library's seven call types.

    Six are real clips. A clip that is not available is simulated, as 20Plus always is, and is
    marked as simulated.

    Parameters
    ----------
    folder : path, optional
        A folder with the clips, by default the one in `WHALEBENCH_CLIPS`. Without either, they are
        downloaded into the cache, unless `WHALEBENCH_OFFLINE` is set.

    Returns
    -------
    dict
        An `Example` for each call type, with `samples`, `calls`, `source` and `audio()`.
    """
    from ..simulation.scene import simulate_example

    folder = folder or os.environ.get("WHALEBENCH_CLIPS")
    clips = pd.read_csv(CLIPS, index_col="label")
    if folder and not Path(folder).is_dir():
        raise InputError(f"{folder}: no such folder of clips.")
    paths = _clips_in(Path(folder or _download(clips)), clips)
    examples = {}
    for label in CALL_TYPES:
        if label in paths:
            box = clips.loc[[label], ["start_s", "end_s", "low_hz", "high_hz"]].astype(float)
            source = f"{clips.loc[label, 'site_year']} ({CREDIT})"
            examples[label] = Example(read_audio(paths[label]), box.reset_index(), False, source)
        else:
            examples[label] = Example(*simulate_example(label), True, "SIMULATED audio")
    return examples


def _clips_in(folder: Path, clips: pd.DataFrame) -> dict[str, Path]:
    paths = {}
    for label, clip in clips.iterrows():
        if (path := folder / clip["file"]).is_file():
            if file_hash(path) == clip["sha256"]:
                paths[label] = path
            else:
                warn(f"{path}: its checksum is not the library clip's, so it is not used.")
    return paths


def _download(clips: pd.DataFrame) -> Path:
    import pooch
    import requests

    pooch.get_logger().setLevel("WARNING")
    folder, fetch = cache_folder() / "library-clips", pooch.HTTPDownloader(timeout=10)
    for clip in [] if os.environ.get("WHALEBENCH_OFFLINE") else clips.itertuples():
        try:
            pooch.retrieve(clip.url, clip.sha256, clip.file, folder, downloader=fetch)
        except (OSError, ValueError) as error:  # no network, or a wrong checksum
            warn(f"{clip.url}: cannot be fetched ({type(error).__name__}).")
            if isinstance(error, requests.ConnectionError | requests.Timeout):
                break
    return folder
