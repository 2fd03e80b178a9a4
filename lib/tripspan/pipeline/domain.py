"""The trips that a model can answer for: those like the ones that it learnt from."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tripspan.taxi import distances, week, zones
from tripspan.taxi.trips import SERVICES, Trips

_BOROUGHS = tuple(sorted(set(zones.boroughs().values())))
REASONS = (
    None,
    *(f"the model has seen no {name} trips" for name in SERVICES),
    *(f"the model has seen no {name}s" for name in week.WEEKDAYS),
    *(f"the model has seen no pickups in the hour from {hour:02}:00" for hour in range(24)),
    *(f"the model has seen no trips from or to {name}" for name in _BOROUGHS),
    "the model has seen no trips this long",
    "the distance does not fit the places",
)
_SERVICE, _WEEKDAY, _HOUR, _BOROUGH, TOO_LONG, _MISFIT = np.cumsum(
    [1, len(SERVICES), 7, 24, len(_BOROUGHS), 1]
).tolist()
_BOROUGH_OF_ZONE = np.array([0, *map(_BOROUGHS.index, zones.boroughs().values())])

_SEEN_SHARE = 0.01  # of the trips, for a weekday or a service to count as seen; of the busiest hour's, for an hour
_REACH = 1.5  # times the longest straight line in training


def _common(codes: np.ndarray) -> list[int]:
    return np.flatnonzero(np.bincount(codes) >= _SEEN_SHARE * len(codes)).tolist()


def hours_of(trips: Trips) -> list[int]:
    """The hours of the day that have trips. In a small sample, one between two that do counts as well."""
    counts = np.bincount(week.hour_of_week(week.seconds(trips["pickup_time"])) % 24, minlength=24)
    seen = counts >= _SEEN_SHARE * counts.max()
    return np.flatnonzero(seen | np.roll(seen, 1) & np.roll(seen, -1)).tolist()


def describe(train: Trips, calibration: Trips) -> dict[str, Any]:
    """For the manifest of the features stage."""
    both = {name: np.concatenate([train[name], calibration[name]]) for name in ("pickup_time", "service")}
    boroughs = np.unique(_BOROUGH_OF_ZONE[[train["pickup_zone"], train["dropoff_zone"]]])
    return {
        "weekdays": _common(week.weekday(week.seconds(both["pickup_time"]))),
        "services": [SERVICES[code] for code in _common(both["service"])],
        "hours": hours_of(train),
        "boroughs": [_BOROUGHS[code] for code in boroughs],
        "longest_km": float(distances.straight_km(train).max()),
    }


@dataclass(frozen=True)
class Domain:
    """None sets no limit."""

    services: tuple[int, ...]
    weekdays: tuple[int, ...]
    hours: list[int] | None
    boroughs: list[str] | None
    longest_km: float | None
    uses_distance: bool

    @property
    def served(self) -> tuple[int, ...]:
        """Where either the trip or the model's data does not name its service, there is nothing to object to."""
        return tuple(range(len(SERVICES))) if 0 in self.services else (0, *self.services)

    def serves(self, trips: Trips) -> np.ndarray:
        return self._reasons_by_value[0][trips["service"]] == 0

    @cached_property
    def _reasons_by_value(self) -> list[np.ndarray]:
        def codes(first: int, count: int, seen: Any) -> np.ndarray:
            return np.array([0 if seen is None or each in seen else first + each for each in range(count)], np.int16)

        boroughs = self.boroughs and tuple(map(_BOROUGHS.index, self.boroughs))
        weekday, hour = codes(_WEEKDAY, 7, self.weekdays).repeat(24), np.tile(codes(_HOUR, 24, self.hours), 7)
        by_zone = codes(_BOROUGH, len(_BOROUGHS), boroughs)[_BOROUGH_OF_ZONE]
        return [codes(_SERVICE, len(SERVICES), self.served), np.where(weekday, weekday, hour), by_zone]

    def reasons(self, trips: Trips) -> np.ndarray:
        """For each trip, 0 or its place in REASONS."""
        by_service, by_hour, by_zone = self._reasons_by_value
        straight = distances.straight_km(trips)
        found = (self.uses_distance & distances.misfits(trips["distance_km"], straight)) * _MISFIT
        for code in (
            (straight > _REACH * (math.inf if self.longest_km is None else self.longest_km + 1)) * TOO_LONG,
            by_zone[trips["dropoff_zone"]],
            by_zone[trips["pickup_zone"]],
            by_hour[week.hour_of_week(week.seconds(trips["pickup_time"]))],
            by_service[trips["service"]],
        ):
            found = np.where(code, code, found)
        return found
