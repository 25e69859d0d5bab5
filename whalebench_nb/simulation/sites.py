"""The settings of each simulated site-year: its noise, its chorus and its style of annotation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from ..audio.library import HIGHEST_HZ
from ..published import site_years

CALL_TYPES = tuple(HIGHEST_HZ)
# The real Ross Sea has one call in 100 minutes. That is too few to score a short simulation.
_MIN_CALLS_PER_HOUR = 60


@dataclass(frozen=True)
class Site:
    """A site-year. The levels of a chorus are relative to the ambient noise at 32 to 38 Hz."""

    name: str
    level_db: float  # of the ambient noise, relative to an average site
    slope_db: float  # of the ambient noise, per octave
    blue_chorus_db: float
    fin_chorus_db: float
    upper_note_hz: float  # of the fin whale's 20Plus call
    box_margin_s: float  # the time that a box includes before and after a short call
    rolls_off: bool  # whether the spectrum falls above 103 Hz, as in some resampled recordings
    # Factors by which the probability of a confuser is multiplied at this site.
    confuser_factors: Mapping[str, float] = field(default_factory=dict)
    max_snr_db: float = 15  # the S/N of the nearest whale
    min_calls_per_hour: float = _MIN_CALLS_PER_HOUR

    @property
    def year(self) -> int:
        """The year in the site-year's name."""
        return int(self.name[-4:])

    def call_counts(self, hours: float) -> dict[str, int]:
        """Return the number of calls of each type in `hours`, in the proportions of Table 1."""
        row = site_years().loc[self.name]
        real = row[list(CALL_TYPES)].astype(float)
        total = round(hours * max(self.min_calls_per_hour, real.sum() / row["hours"]))
        exact = real * total / real.sum()
        counts = exact.astype(int)
        counts[(exact - counts).nlargest(total - counts.sum()).index] += 1
        return {kind: int(count) for kind, count in counts.items()}


@dataclass(frozen=True)
class TimeSlot:
    """The start and the duration of one recording."""

    start: datetime
    duration_s: float

    @property
    def year(self) -> float:
        """The date as a fraction, such as 2014.5."""
        new_year = datetime(self.start.year, 1, 1, tzinfo=UTC)
        return self.start.year + (self.start - new_year) / timedelta(days=365.25)

    @property
    def season(self) -> int:
        """0 to 3 for the southern summer (December to February), autumn, winter and spring."""
        return self.start.month % 12 // 3


# fmt: off
SITES = (
    # name, level, slope, blue chorus, fin chorus, upper note, box margin, rolls off
    Site("maudrise2014",       -2, -3.5, 12,  3, 86.2, 0.5, True,
         {"bio-duck": 2}),
    Site("greenwich2015",      -4, -3.0,  8,  2, 86.0, 0.3, False,
         {"electronics": 4, "bio-duck": 2}),
    Site("kerguelen2005",       3, -2.5,  6,  5, 99.0, 0.4, True,
         {"strumming": 4, "earthquakes": 2}),
    Site("kerguelen2014",       4, -3.0,  9,  8, 99.0, 0.6, True,
         {"airguns": 2, "earthquakes": 2}),
    Site("kerguelen2015",       4, -3.2,  8,  7, 99.0, 0.5, True,
         {"airguns": 2, "sei": 2}),
    Site("casey2014",          -1, -2.2, 13,  1, 99.0, 0.6, True,
         {"iceberg tremor": 2}),
    Site("casey2017",           0, -2.6, 12,  3, 99.0, 0.4, True,
         {"iceberg tremor": 2, "ship": 2}),
    Site("rosssea2014",        -9, -2.0,  0, -6, 94.0, 0.4, False,
         {"airguns": 0, "sei": 0}, max_snr_db=0),
    Site("ballenyislands2015",  6, -3.8,  5,  6, 78.5, 0.9, True,
         {"icequakes": 2, "earthquakes": 3}),
    Site("elephantisland2013",  5, -3.6,  6,  9, 86.4, 0.3, False,
         {"humpback": 3, "ship": 2}),
    Site("elephantisland2014",  7, -4.0,  7, 10, 86.2, 1.0, False,
         {"humpback": 3, "mooring knocks": 5}),
)
# fmt: on
