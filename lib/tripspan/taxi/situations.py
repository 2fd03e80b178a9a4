"""What is known about a trip at its pickup. Each situation is calibrated on trips about which just as much is known.

A situation is a small integer: a state of history, plus NO_DISTANCE, plus COARSE_PLACES.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from tripspan.saving import saved
from tripspan.taxi import week, zones
from tripspan.taxi.traffic import BUCKET_S, HOUR_BUCKETS, WINDOWS
from tripspan.taxi.trips import Trips

Codes = TypeVar("Codes", int, np.ndarray)

FULL_HISTORY, THIN_HISTORY, NO_HISTORY = HISTORIES = (0, 1, 2)
NO_DISTANCE = 4
COARSE_PLACES = 8  # zones, for a model of coordinates
GAPS = (0, NO_DISTANCE, COARSE_PLACES, NO_DISTANCE | COARSE_PLACES)

THIN_SHARE = 0.1  # of the history, kept when practising for a thin one
_THIN_UNDER, _NONE_UNDER = 0.35, 0.02  # of the usual count
_TELLING_COUNT = 25  # where fewer trips are usual, a short count may be chance


def history_of(situation: Codes) -> Codes:
    return situation & 3


def gaps_of(situation: Codes) -> Codes:
    return situation & ~3


def describe(situation: int) -> str:
    lacks = [
        (situation & THIN_HISTORY, "thin history"),
        (situation & NO_HISTORY, "no history"),
        (situation & NO_DISTANCE, "no distance"),
        (situation & COARSE_PLACES, "zones in place of coordinates"),
    ]
    return " and ".join(text for lacking, text in lacks if lacking) or "everything known"


def what_is_known(situation: int) -> str:
    history = ("full history", "thin history", "no history", "")[history_of(situation)]
    places = " and zones in place of coordinates" if situation & COARSE_PLACES else ""
    return f"{history} and {'no' if situation & NO_DISTANCE else 'a'} distance{places}"


def with_gaps(trips: Trips, gaps: int) -> Trips:
    """The trips as they would be given by someone who lacks their distance, their coordinates or both."""
    trips = dict(trips)
    if gaps & NO_DISTANCE:
        trips["distance_km"] = np.full_like(trips["distance_km"], np.nan)
    if gaps & COARSE_PLACES:
        trips["by_zone"] = np.ones_like(trips["by_zone"])
        for end in ("pickup", "dropoff"):
            trips[f"{end}_lon"], trips[f"{end}_lat"] = zones.centroids(trips[f"{end}_zone"])
    return trips


def gaps_in(trips: Trips) -> np.ndarray:
    return (NO_DISTANCE * np.isnan(trips["distance_km"]) + COARSE_PLACES * trips["by_zone"]).astype(np.int8)


@saved("usual_volume")
@dataclass(frozen=True)
class UsualVolume:
    """For each of WINDOWS and each bucket of the week, how many trips usually end in the window before it."""

    counts: np.ndarray

    @classmethod
    def fit(cls, dropoff_time: np.ndarray, sampled_share: float) -> "UsualVolume":
        ended_s = week.seconds(dropoff_time)
        trips = np.bincount(week.hour_of_week(ended_s), minlength=week.WEEK_HOURS)
        days, counts = np.unique(ended_s // week.DAY_S, return_counts=True)
        # A few trips that run past the last midnight do not make another day.
        weekdays = np.bincount(week.weekday(days[counts >= 0.1 * counts.mean()] * week.DAY_S), minlength=7)
        rate = np.repeat(trips / np.maximum(np.repeat(weekdays, 24), 1) / sampled_share / HOUR_BUCKETS, HOUR_BUCKETS)
        usual = [sum(np.roll(rate, back) for back in range(1, size + 1)) for size in WINDOWS]
        return cls(np.array(usual, np.float32))

    def history(self, counts: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The state of history, by the window that is emptiest against the usual: a stale one fails the shortest."""
        usual = self.counts[:, week.hour_of_week(end.astype(np.int64) * BUCKET_S) * HOUR_BUCKETS + end % HOUR_BUCKETS]
        share = np.where(usual >= _TELLING_COUNT, counts / np.maximum(usual, 1), counts[-1] > 0).min(axis=0)
        return (share < _THIN_UNDER).astype(np.int8) + (share < _NONE_UNDER)
