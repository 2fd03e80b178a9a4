"""Live traffic: sums and counts of finished trips by place, direction and route, over trailing windows.

Time is cut into buckets, and a pickup sees only buckets that closed before it. Values are summed as integers, so
a figure is the same whichever other trips are computed along with it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

from tripspan.hashing import hash_columns, uniform
from tripspan.taxi import geometry, week, zones
from tripspan.taxi.trips import Trips

BUCKET_S = 300
HOUR_BUCKETS = week.HOUR_S // BUCKET_S
WINDOWS = (4, 12, 48)  # in buckets: 20 minutes, an hour, four hours
SPEED_UNITS_PER_KMH = 100
PLACES = {"city": 1, "pickup": 1, "dropoff": 1, "route": 3, "district": 3}  # with the keys that a trip has in each
COLUMNS = tuple(f"{place}_{window * BUCKET_S // 60}min" for place in (*PLACES, "evidence") for window in WINDOWS)

_ROUTE_CELL_KM, _DISTRICT_CELL_KM = 1.0, 2.5
_SLOWNESS_UNITS = 1024
_MAX_SLOWNESS = 0.7  # a trip that took twice as long as usual says no more about traffic
# A mean is pulled toward "as usual" as if by this many ordinary trips, so that sparse places fall back smoothly.
_PRIOR_TRIPS = 5
_COUNT_SHIFT = 32
_CHUNK_BUCKETS = 24 * HOUR_BUCKETS


@cache
def _keys_by_pair() -> np.ndarray:
    """A row of keys for each of PLACES' keys, and a column per pair of zones. A route is the line between centroids."""
    pickup, dropoff = np.indices((zones.ZONE_COUNT + 1,) * 2).reshape(2, -1)
    centres = np.nan_to_num(geometry.on_grid(*zones.centroids(np.arange(zones.ZONE_COUNT + 1))))
    centres -= centres.min(axis=1, keepdims=True)
    start, move = centres[:, pickup], centres[:, dropoff] - centres[:, pickup]
    along = np.stack([start + move * share for share in (1 / 6, 1 / 2, 5 / 6)], axis=1)
    kinds = [np.zeros_like(pickup)[None], pickup[None], dropoff[None]]
    for size in (_ROUTE_CELL_KM, _DISTRICT_CELL_KM):
        across, up = (along / size).astype(np.intp)
        kinds.append((across * (up.max() + 1) + up) * 4 + geometry.heading(*move))
    firsts = np.cumsum([0, *(kind.max() + 1 for kind in kinds[:-1])])
    return np.concatenate([kind + first for kind, first in zip(kinds, firsts, strict=True)]).astype(np.int16, "C")


def _distinct(keys: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.bincount(keys.ravel()))


@cache
def _every_key() -> np.ndarray:
    return _distinct(_keys_by_pair())


def zone_pairs(trips: Trips) -> np.ndarray:
    return trips["pickup_zone"].astype(np.int32) * (zones.ZONE_COUNT + 1) + trips["dropoff_zone"]


def buckets(times: np.ndarray) -> np.ndarray:
    return (week.seconds(times) // BUCKET_S).astype(np.int32)


@dataclass(frozen=True)
class Traffic:
    """Finished trips, in order of the bucket in which they ended. `speed` is -1 where there is no distance."""

    bucket: np.ndarray
    pair: np.ndarray
    slowness: np.ndarray
    speed: np.ndarray

    @classmethod
    def of(cls, trips: Trips, slowness: np.ndarray) -> "Traffic":
        """`slowness` is each trip's log duration over the usual for such a trip."""
        bucket = buckets(trips["dropoff_time"])
        speed = np.rint(trips["distance_km"] / trips["duration_s"] * (week.HOUR_S * SPEED_UNITS_PER_KMH))
        slowness = np.rint(np.clip(slowness, -_MAX_SLOWNESS, _MAX_SLOWNESS) * _SLOWNESS_UNITS).astype(np.int16)
        unordered = cls(bucket, zone_pairs(trips), slowness, np.nan_to_num(speed, nan=-1).astype(np.int32))
        return unordered[np.argsort(bucket, kind="stable")]

    @classmethod
    def none(cls) -> "Traffic":
        return cls(*np.zeros((4, 0), np.int32))

    def __getitem__(self, rows: np.ndarray | slice) -> "Traffic":
        return Traffic(self.bucket[rows], self.pair[rows], self.slowness[rows], self.speed[rows])

    def __len__(self) -> int:
        return len(self.bucket)

    def thinned(self, share: float) -> "Traffic":
        return self[uniform(hash_columns(self.bucket, self.pair, self.speed), "thin") < share]

    def _before(self, buckets: ArrayLike) -> np.ndarray:
        # Given wider integers, NumPy would first convert the whole history to them.
        return self.bucket.searchsorted(np.asarray(buckets, self.bucket.dtype))

    def counts(self, end: np.ndarray) -> np.ndarray:
        """For each of WINDOWS, the trips that ended in it, up to but not including the bucket `end`."""
        return self._before(end) - self._before([end - size for size in WINDOWS])

    def last_hour(self, end: np.ndarray) -> np.ndarray:
        """Three rows: the trips of the hour before each `end`, those of them with a speed, and their speeds' sum."""
        first, last = self._before([end - HOUR_BUCKETS, end])
        speed = self.speed[first.min() : last.max()]
        running = np.pad(np.cumsum([speed >= 0, np.maximum(speed, 0)], axis=1, dtype=np.int64), ((0, 0), (1, 0)))
        return np.array([last - first, *(running[:, last - first.min()] - running[:, first - first.min()])])

    def features(self, pair: np.ndarray, end: np.ndarray) -> np.ndarray:
        """A row for each of COLUMNS: mean slowness, then how much evidence there is about the districts crossed."""
        found = np.zeros((len(PLACES) + 1, len(WINDOWS), len(pair)), np.float32)
        for rows in _days(end) if len(self) else ():
            found[:, :, rows] = self._features_of_day(pair[rows], end[rows])
        return found.reshape(len(COLUMNS), -1)

    def _running_sums(self, asked: np.ndarray, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        """A table of running sums from bucket `first`, and each key's column in it. Keys not `asked` share column 0."""
        column, width = np.zeros(np.iinfo(np.int16).max, np.int32), len(asked) + 1
        column[asked] = np.arange(1, width)
        recent = self[slice(*self._before([first, last]))]
        # A count and a sum share one integer, which halves the passes over the table.
        running = np.zeros((last - first + 1) * width, np.int64)
        entries, row = recent.slowness.astype(np.int64) + (1 << _COUNT_SHIFT), (recent.bucket - first + 1) * width
        for by_pair in _keys_by_pair():
            np.add.at(running, row + column[by_pair[recent.pair]], entries)
        return running.reshape(-1, width).cumsum(axis=0), column

    @cached_property
    def _latest(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        return {}

    def _sums_for(self, keys: np.ndarray, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        if last - first > WINDOWS[-1]:
            return self._running_sums(_distinct(keys), first, last)
        # A service asks about many trips in the same five minutes, so their table has every key, and is kept.
        if (sums := self._latest.get(last)) is None:
            self._latest.clear()
            sums = self._latest[last] = self._running_sums(_every_key(), first, last)
        return sums

    def _features_of_day(self, pair: np.ndarray, end: np.ndarray) -> np.ndarray:
        keys, first = _keys_by_pair().take(pair, axis=1), int(end.min()) - WINDOWS[-1]
        table, column = self._sums_for(keys, first, int(end.max()))
        running, width = table.ravel(), table.shape[1]
        found = np.zeros((len(PLACES) + 1, len(WINDOWS), len(pair)), np.float32)
        places = [(place, count) for place, count in enumerate(PLACES.values()) for _ in range(count)]
        for key, (place, points) in zip(keys, places, strict=True):
            now = (end - first) * width + column[key]
            for window, size in enumerate(WINDOWS):
                both = running[now] - running[now - size * width]
                total = both.astype(np.int32)
                count = ((both - total) >> _COUNT_SHIFT).astype(np.float32)
                share = 1 / (points * (count + _PRIOR_TRIPS))
                found[place, window] += total.astype(np.float32) * share / _SLOWNESS_UNITS
                if place == len(PLACES) - 1:
                    found[-1, window] += count * share
        return found


def _days(end: np.ndarray) -> Iterator[np.ndarray | slice]:
    """The rows of each day, so that a table of buckets by keys stays small."""
    day = end // _CHUNK_BUCKETS
    if (day[1:] >= day[:-1]).all():
        cuts = [0, *np.flatnonzero(np.diff(day)) + 1, len(day)]
        yield from map(slice, cuts, cuts[1:])
    else:
        order = np.argsort(day, kind="stable")
        yield from np.split(order, np.flatnonzero(np.diff(day[order])) + 1)
