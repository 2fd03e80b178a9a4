"""New York's wall clock. Times here are microseconds since 1970."""

from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
NO_TIME = np.iinfo(np.int64).min  # NumPy's NaT
FIRST_YEAR, LAST_YEAR = 2000, 2099

_EARLIEST, _LATEST = np.array([str(FIRST_YEAR), str(LAST_YEAR + 1)], "datetime64[us]").view(np.int64)
_WINTER_OFFSET = -5 * HOUR


def is_possible(times: np.ndarray) -> np.ndarray:
    return (times >= _EARLIEST) & (times < _LATEST)


@cache
def _changes_in(year: int) -> list[int]:
    """The instants at which summer time begins and ends."""
    zone = ZoneInfo("America/New_York")

    def steps_before_a_change(start: datetime, step: timedelta, count: int) -> list[datetime]:
        moments = (start + step * index for index in range(count + 1))
        return [a for a, b in pairwise(moments) if a.astimezone(zone).dst() != b.astimezone(zone).dst()]

    weeks = steps_before_a_change(datetime(year, 1, 1, tzinfo=UTC), timedelta(weeks=1), 52)
    hours = (hour for week in weeks for hour in steps_before_a_change(week, timedelta(hours=1), 7 * 24))
    return [int(hour.timestamp()) * SECOND + HOUR for hour in hours]


def _changes_around(times: np.ndarray) -> np.ndarray:
    possible = times[is_possible(times)]
    if not len(possible):
        return np.zeros(0, np.int64)
    first, last = (int(np.datetime64(int(time), "us").item().year) for time in (possible.min(), possible.max()))
    return np.array([change for year in range(first, last + 1) for change in _changes_in(year)], np.int64)


def to_wall_clock(instants: np.ndarray) -> np.ndarray:
    in_summer = np.searchsorted(_changes_around(instants), instants, side="right") & 1
    return np.where(is_possible(instants), instants + _WINTER_OFFSET + in_summer * HOUR, instants)


def to_instants(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each wall-clock time's instant, and whether it has none or two: in the hour that is skipped or repeated."""
    # In spring and in autumn alike, that hour starts at the change's instant as read in winter time.
    starts = _changes_around(times) + _WINTER_OFFSET
    passed = np.searchsorted(np.column_stack([starts, starts + HOUR]).ravel(), times, side="right")
    return times - _WINTER_OFFSET - (passed >> 1 & 1) * HOUR, passed & 1 == 1
