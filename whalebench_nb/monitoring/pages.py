"""What the report and the review page share: templates, and images and sounds as data URLs.

The images are plain pixels, and the templates draw their axes. That takes a hundredth of the time
of a matplotlib figure, and the text stays readable on a phone.
"""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import soundfile
from numpy.typing import NDArray
from PIL import Image
from scipy import signal

from ..audio.timescale import to_true
from ..datasets.examples import PLAYED_AT, sped_up
from ..errors import InputError
from ..labels import class_name
from ..windows import SAMPLE_RATE, Array
from .scan.folder import StoredScan

SPEED = 16  # at which a slowed clip is played, so that a call of 20 Hz can be heard
DARK_TO_LIGHT = [(0, 0, 4), (81, 18, 124), (183, 55, 121), (252, 137, 97), (252, 253, 191)]
_NO_DATA = 224  # a light grey
_LONGEST_S, _N_FFT, _MOST_FRAMES = 120, 256, 480
_CONTRAST_DB = (15, 35)
_MOST_DAYS = 400
SUNSET_DEGREES = -0.83  # The sun's upper edge is then on the horizon.


def render(template: str, **values: Any) -> str:
    """Fill in one of the templates."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("whalebench_nb.monitoring"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"class_name": class_name, "number": _number, "date": date_as_text}
    return templates.get_template(template).render(**values)


def _number(value: float | None, decimals: int | None = 0) -> str:
    """Format a number. With `decimals=None` it gets about three significant digits."""
    if value is None or pd.isna(value):
        return "–"
    decimals = sum(0 < value < limit for limit in (100, 10)) if decimals is None else decimals
    return f"{round(value, decimals) + 0.0:,.{decimals}f}".replace("-", "−")


def date_as_text(time: pd.Timestamp, by: str = "day") -> str:
    """Write the date on which a day, a week or a month starts."""
    if pd.isna(time):
        return "Unknown date"
    return f"{time:%B %Y}" if by == "month" else f"{time.day} {time:%B %Y}"


def round_ticks(low: float, high: float, most: int = 5) -> list[tuple[float, str]]:
    """Return round values with their places along an axis from `low` to `high`, in percent.

    >>> round_ticks(0, 25, most=3)
    [(0.0, '0'), (40.0, '10'), (80.0, '20')]
    """
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10((high - low) / most))
    step = steps[steps >= (high - low) / most][0]
    values = (step * np.arange(np.ceil(low / step), high / step + 1e-9) + 0.0).tolist()
    return [(round(100 * (v - low) / (high - low), 2), f"{v:g}".replace("-", "−")) for v in values]


def coloured(shares: Array, colours: Sequence[Sequence[int]] = DARK_TO_LIGHT) -> Array:
    """Return the RGB values for numbers from 0 to 1. NaN is light grey."""
    places = np.linspace(0, 1, len(colours))
    rgb = np.stack([np.interp(shares, places, part) for part in np.transpose(colours)], axis=-1)
    return np.asarray(np.nan_to_num(rgb, nan=_NO_DATA))


def image_url(rgb: Array, kind: str = "jpeg") -> str:
    """Return an image, whose first row is its lowest, as a data URL."""
    Image.fromarray(rgb[::-1].astype(np.uint8)).save(buffer := io.BytesIO(), kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def wav_bytes(samples: Array, rate: int, subtype: str = "PCM_16") -> bytes:
    """Return a WAV file with no mean, and with its peak a little under full scale."""
    centred = samples - samples.mean()
    scaled = 0.9 * centred / max(np.abs(centred).max(), 1e-12)
    soundfile.write(buffer := io.BytesIO(), scaled, rate, subtype, format="WAV")
    return buffer.getvalue()


def playing_speed(rate: int) -> str:
    """Say how fast a page plays a clip that has the sampling rate `rate`.

    >>> playing_speed(250), playing_speed(4000)
    ('16 times faster', 'at 100% of its own speed')
    """
    speed = SPEED / to_true(rate).speed
    return f"{speed:.3g} times faster" if speed > 1 else f"at {speed:.0%} of its own speed"


def detection_media(
    scan: StoredScan, call: Mapping[str, Any], around_s: Sequence[float]
) -> dict[str, Any]:
    """Return a detection's `images`, one for each margin of `around_s`, and the first's `sound`.

    If the audio is gone, there is neither.
    """
    scale = to_true(rate := scan.analysis_rate)
    end_s = min(call["end_s"], call["start_s"] + scale.seconds(_LONGEST_S))
    margins_s = scale.seconds(np.array(around_s))
    first_s = max(0, call["start_s"] - margins_s.max())
    try:
        samples = scan.read(call["number"], first_s, end_s + margins_s.max())
    except InputError:
        return {}
    samples = np.pad(samples, (0, max(0, 2 * SAMPLE_RATE - len(samples))), "reflect")
    band = call["low_hz"], call["high_hz"]
    top_hz = min(scan.files[call["number"]].rate / 2, rate / 2, max(scale.hertz(50), 1.6 * band[1]))
    images, clips = [], []
    for margin_s in margins_s:
        from_s = max(first_s, call["start_s"] - margin_s)
        first, last = (round((time_s - first_s) * rate) for time_s in (from_s, end_s + margin_s))
        clips.append(clip := samples[first:last])
        times_s = np.array([0, len(clip) / rate]) + from_s - call["start_s"]
        # The box stands a little clear of the call, so that it does not hide it.
        box_s = np.array([0, end_s - call["start_s"]]) + scale.seconds(np.array([-0.5, 0.5]))
        left, right = np.interp(box_s, times_s, [0, 100]).round(2).tolist()
        low, high = np.interp(band + scale.hertz(np.array([-2, 2])), [0, top_hz], [0, 100]).tolist()
        image = {"url": _spectrogram(clip, rate, band, top_hz), "box": [left, right, low, high]}
        images.append(
            image | {"x": round_ticks(times_s[0], times_s[1], 6), "y": round_ticks(0, top_hz, 4)}
        )
    sound = base64.b64encode(wav_bytes(sped_up(clips[0], SPEED), PLAYED_AT)).decode()
    return {"images": images, "sound": f"data:audio/wav;base64,{sound}"}


def _spectrogram(samples: Array, rate: int, band: tuple[float, float], top_hz: float) -> str:
    """Draw a spectrogram whose contrast is set by the call's own band, and by nothing outside."""
    hop, padded = max(16, len(samples) // _MOST_FRAMES), np.pad(samples, _N_FFT // 2, "reflect")
    hz, _, power = signal.spectrogram(padded, rate, "hann", _N_FFT, _N_FFT - hop, 2 * _N_FFT)
    db = 10 * np.log10(power + 1e-24)
    in_band = db[(hz >= band[0] - 2 * hz[1]) & (hz <= band[1] + 2 * hz[1])]
    low, high = np.percentile(in_band, [35, 99.9])
    return image_url(coloured((db[hz <= top_hz] - low) / np.clip(high - low, *_CONTRAST_DB)))


def by_date_and_hour(
    scan: StoredScan, calls: pd.DataFrame | None, deployment: str
) -> tuple[dict[str, Array], Array]:
    """Return each class's rate by local hour and by day or week, and the edges as Unix days."""
    table = scan.presence(calls, deployment=deployment).dropna(subset="hour_utc")
    local = table["hour_utc"] + pd.Timedelta(hours=scan.utc_offset_h(deployment))
    days = (local - pd.Timestamp(0, tz="UTC")).dt.days
    span = np.ptp(days) + 1
    step = 7 if span > _MOST_DAYS or span > max(60, local.nunique() / 6) else 1
    edges = days.min() + step * np.arange(np.ceil(span / step) + 1)
    cell = ["label", local.dt.hour.rename("hour"), (days - days.min()) // step]
    sums = table.groupby(cell)[["calls", "effort_s"]].sum()
    per_hour = 3600 * sums["calls"] / sums["effort_s"].where(sums["effort_s"] > 0)
    shape = {"index": range(24), "columns": range(len(edges) - 1)}
    grids = {name: per_hour[name].unstack().reindex(**shape) for name in table["label"].unique()}
    return {name: grid.to_numpy(float) for name, grid in grids.items()}, edges


def sun_elevation(days: Array, latitude: float, longitude: float) -> NDArray[np.float64]:
    """Return the sun's angle above the horizon in degrees, at times in days since 1970 in UTC.

    These are the Astronomical Almanac's short formulae. At the equinox, the sun is overhead at
    noon on the equator:

    >>> noon = pd.Timestamp("2015-03-20 12:08").timestamp() / 86_400
    >>> round(float(sun_elevation(noon, 0, 0))), round(float(sun_elevation(noon, -60, 180)))
    (90, -30)
    """
    days = np.asarray(days) - 10_957.5  # since noon on 1 January 2000
    anomaly, tilt = np.radians(357.528 + 0.9856003 * days), np.radians(23.439)
    ecliptic = np.radians(280.460 + 0.9856474 * days + 1.915 * np.sin(anomaly))
    declination = np.arcsin(np.sin(tilt) * np.sin(ecliptic))
    ascension = np.arctan2(np.cos(tilt) * np.sin(ecliptic), np.cos(ecliptic))
    hour_angle = np.radians(280.46062 + 360.98564737 * days + longitude) - ascension
    north = np.radians(latitude)
    sine = np.sin(north) * np.sin(declination)
    sine += np.cos(north) * np.cos(declination) * np.cos(hour_angle)
    return np.asarray(np.degrees(np.arcsin(sine)))
