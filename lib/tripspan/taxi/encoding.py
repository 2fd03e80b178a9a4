"""A trip's route and time as the inputs of a network."""

from dataclasses import dataclass

import numpy as np

from tripspan.saving import saved
from tripspan.taxi import geometry, week, zones
from tripspan.taxi.traffic import zone_pairs
from tripspan.taxi.trips import Trips

_PAIRS = (zones.ZONE_COUNT + 1) ** 2
_MIN_PAIR_TRIPS = 5
_MIN_CATEGORY_TRIPS = 20
# With fewer dates to a weekday, a network learns those dates' jams by heart, and then neglects the live features.
_MIN_DATES_A_WEEKDAY = 5
_PLACE_WAVES = (2 * np.pi / np.array([1.5, 4], np.float32))[:, None, None]  # wavelengths in km
_DAY_WAVES = (2 * np.pi / week.DAY_S * np.array([1, 2, 3, 4, 6, 8], np.float32))[:, None]
# About a block each way; points beyond the busy part of town share the cells at its edge.
_CELL_KM, _CELLS = np.array([[0.14], [0.24]] * 2, np.float32), 192
# Pickup zone, drop-off zone, weekday, hour of a working or free day, pickup cell, drop-off cell.
_FIRST_IDS = np.cumsum([0, zones.ZONE_COUNT + 1, zones.ZONE_COUNT + 1, 7, 48, _CELLS**2, _CELLS**2])


@dataclass(frozen=True)
class Encoded:
    """`numbers` has a row per input and a column per trip. Networks predict log duration less `rough_log_s`."""

    numbers: np.ndarray
    categories: np.ndarray
    rough_log_s: np.ndarray


def _log_km(km: np.ndarray) -> np.ndarray:
    return np.log(km.astype(np.float32) + 0.1)


def _guessed_log_km(straight_km: np.ndarray) -> np.ndarray:
    return np.log(straight_km + 0.3) + 0.25


def _is_free_day(time_s: np.ndarray) -> np.ndarray:
    return (week.weekday(time_s) >= 5) | week.is_holiday(time_s)


def _ids(trips: Trips, ends: np.ndarray, time_s: np.ndarray, free_day: np.ndarray) -> np.ndarray:
    cells = np.clip(ends / _CELL_KM + _CELLS // 2, 1, _CELLS - 1).astype(np.intp)
    cells = (cells[::2] * _CELLS + cells[1::2]) * ~trips["by_zone"]
    day, hour = np.divmod(week.hour_of_week(time_s), 24)
    return (
        np.array([trips["pickup_zone"], trips["dropoff_zone"], day, hour + 24 * free_day, *cells]).T + _FIRST_IDS[:-1]
    )


@saved("encoder")
@dataclass(frozen=True)
class Encoder:
    category_of_id: np.ndarray  # 0 for any id that is too rare to learn
    usual_detour: np.ndarray  # by pair of zones: mean log distance over the guess from the straight line
    familiarity: np.ndarray  # by pair of zones: log count of training trips
    zone_trips: np.ndarray  # training trips by pickup zone, then by drop-off zone

    @classmethod
    def fit(cls, trips: Trips) -> "Encoder":
        ends, time_s, pair = geometry.ends(trips), week.seconds(trips["pickup_time"]), zone_pairs(trips)
        ids = _ids(trips, ends, time_s, _is_free_day(time_s))
        counts = np.bincount(ids.ravel(), minlength=_FIRST_IDS[-1])
        common, zone_trips = counts >= _MIN_CATEGORY_TRIPS, counts[: _FIRST_IDS[2]].reshape(2, -1)
        dates = np.bincount(week.weekday(np.unique(time_s // week.DAY_S) * week.DAY_S), minlength=7)
        common[_FIRST_IDS[2] : _FIRST_IDS[3]] &= dates >= _MIN_DATES_A_WEEKDAY
        detour = np.clip(_log_km(trips["distance_km"]) - _guessed_log_km(np.hypot(*(ends[2:] - ends[:2]))), -1, 1.5)
        measured = ~np.isnan(detour)
        count = np.bincount(pair[measured], minlength=_PAIRS)
        # In a rare pair, a training trip would mostly be told its own distance.
        usual = np.bincount(pair[measured], detour[measured], _PAIRS) / (count + 2) * (count >= _MIN_PAIR_TRIPS)
        familiarity = np.log(np.maximum(np.bincount(pair, minlength=_PAIRS), _MIN_PAIR_TRIPS)) / 3 - 1
        tables = (table.astype(np.float32) for table in (usual, familiarity, zone_trips))
        return cls((np.cumsum(common) * common).astype(np.int32), *tables)

    @property
    def category_count(self) -> int:
        return int(self.category_of_id.max()) + 1

    def encode(self, trips: Trips) -> Encoded:
        ends, time_s, pair = geometry.ends(trips), week.seconds(trips["pickup_time"]), zone_pairs(trips)
        move = ends[2:] - ends[:2]
        straight, by_street = np.sqrt((move * move).sum(axis=0)), np.abs(move).sum(axis=0)
        direction = move / (straight + 0.05)
        measured, usual = ~np.isnan(trips["distance_km"]), _guessed_log_km(straight) + self.usual_detour[pair]
        log_km = np.where(measured, _log_km(trips["distance_km"]), usual)
        km = np.exp(log_km)
        detours = 2 * np.clip(log_km - _log_km(np.array([straight, by_street])), -1.5, 2.5)
        free_day = _is_free_day(time_s)
        flags = [~measured, free_day, week.weekday(time_s) == 6]
        angles = np.concatenate([*(ends * _PLACE_WAVES), (time_s % week.DAY_S).astype(np.float32) * _DAY_WAVES])
        scalars = [np.log(straight + 0.2) - 0.7, log_km - 1, np.sqrt(km) / 1.5 - 1, self.familiarity[pair]]
        squashed = np.concatenate([ends / 2, move, [2 * (km - by_street), 6 * (log_km - usual)]])
        rows = [np.arcsinh(squashed), direction, np.abs(direction), detours, scalars, flags]
        numbers = np.concatenate([*rows, 0.6 * np.sin(angles), 0.6 * np.cos(angles)], dtype=np.float32)
        return Encoded(numbers, self.category_of_id[_ids(trips, ends, time_s, free_day)], 5.7 + 0.7 * log_km)
