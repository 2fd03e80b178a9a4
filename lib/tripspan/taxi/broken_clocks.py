"""Sources whose clock has lost its minutes, so that their trips last whole hours, give or take a minute."""

import zlib
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from tripspan.taxi.clock import DAY, HOUR, SECOND
from tripspan.taxi.numbers import as_text
from tripspan.taxi.periods import Counts, add_up
from tripspan.taxi.trips import Trips

_SLACK_S = 60
# Of a sound source's trips, about one in a thousand lasts a whole hour.
_PLAIN_TRIPS, _PLAIN_SHARE = 10, 0.2
# A day next to a broken week goes with it on less evidence.
_WEEK_DAYS, _DAY_SHARE = 7, 0.1
# A key is a source, and then a day or an hour since 1970. Each source has room for so many days.
_KEY_DAYS = 2**20


def sources(vendor: pa.ChunkedArray | None, trips: Trips) -> np.ndarray:
    """A code for each trip's vendor. Where none is named, the pickup's minute stands in: a stuck clock shares it."""
    minute = trips["pickup_time"].view(np.int64) // (60 * SECOND) % 60
    if vendor is None:
        return minute.astype(np.int32)
    coded = as_text(vendor).combine_chunks().dictionary_encode()
    names = (name.strip().lower() for name in coded.dictionary.to_pylist())
    codes = np.array([*(zlib.crc32(name.encode()) >> 2 | 64 if name else -1 for name in names), -1])
    named = codes[coded.indices.fill_null(-1).to_numpy()]
    return np.where(named < 0, minute, named + trips["service"]).astype(np.int32)


def _keys(trips: Trips, period: int) -> np.ndarray:
    return (
        trips["source"].astype(np.int64) * (_KEY_DAYS * DAY // period) + trips["pickup_time"].view(np.int64) // period
    )


def _lasts_whole_hours(trips: Trips) -> np.ndarray:
    return (trips["duration_s"] + _SLACK_S) % 3600 <= 2 * _SLACK_S


def is_broken(trips: Trips, broken_days: np.ndarray) -> np.ndarray:
    """The trips with a sound duration stay, so a day on which the clock was mended loses none of them."""
    if not len(broken_days):
        return np.zeros(len(trips["source"]), bool)
    return _lasts_whole_hours(trips) & np.isin(_keys(trips, DAY), broken_days)


@dataclass(frozen=True)
class ClockCounts:
    """By source: each day's trips; those of one whole hour or more; and each hour's that `is_broken` may take."""

    trips: Counts = field(default_factory=lambda: add_up([]))
    telling: Counts = field(default_factory=lambda: add_up([]))
    suspect: Counts = field(default_factory=lambda: add_up([]))

    @classmethod
    def of(cls, trips: Trips) -> "ClockCounts":
        days, suspect = _keys(trips, DAY), _lasts_whole_hours(trips)
        keys = days, days[suspect & (trips["duration_s"] > _SLACK_S)], _keys(trips, HOUR)[suspect]
        return cls(*(np.unique(each, return_counts=True) for each in keys))

    @classmethod
    def total(cls, parts: list["ClockCounts"]) -> "ClockCounts":
        return cls(*(add_up([getattr(part, name) for part in parts]) for name in ("trips", "telling", "suspect")))

    def broken_days(self) -> np.ndarray:
        """The keys of the days on which a source's clock was broken."""
        days, trips = self.trips
        telling, suspect = (
            np.bincount(days.searchsorted(keys), counts, len(days))
            for keys, counts in (self.telling, add_up([self.suspect], 24))
        )
        running, plain = np.pad(np.cumsum([trips, telling], axis=1), ((0, 0), (1, 0))), np.zeros(len(days), bool)
        for before, after in ((0, 0), (_WEEK_DAYS - 1, 0), (0, _WEEK_DAYS - 1)):
            every, whole = (
                running[:, days.searchsorted(days + after + 1)] - running[:, days.searchsorted(days - before)]
            )
            plain |= whole >= np.maximum(_PLAIN_TRIPS, _PLAIN_SHARE * every)
        return days[plain & ((suspect == trips) | (suspect >= np.maximum(2, _DAY_SHARE * trips)))]

    def by_hour(self, broken_days: np.ndarray) -> Counts:
        """The trips that `is_broken` takes, in each hour since 1970."""
        keys, counts = self.suspect
        broken = np.isin(keys // 24, broken_days)
        return add_up([(keys[broken] % (24 * _KEY_DAYS), counts[broken])])
