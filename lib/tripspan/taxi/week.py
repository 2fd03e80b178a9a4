"""The week on New York's wall clock: weekdays, hours and holidays of times in whole seconds since 1970."""

from functools import cache

import numpy as np

from tripspan.taxi.clock import LAST_YEAR, SECOND

HOUR_S = 3600
DAY_S = 24 * HOUR_S
WEEK_HOURS = 7 * 24
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def seconds(times: np.ndarray) -> np.ndarray:
    return times.astype("datetime64[us]", copy=False).view(np.int64) // SECOND


def hour_of_week(time_s: np.ndarray) -> np.ndarray:
    """0 from Monday midnight. 1970 began on a Thursday."""
    return (time_s // HOUR_S + 3 * 24) % WEEK_HOURS


def weekday(time_s: np.ndarray) -> np.ndarray:
    return hour_of_week(time_s) // 24


@cache
def _holidays() -> np.ndarray:
    """A flag per day since 1970, for the six holidays on which nearly every office closes."""
    januaries = np.arange("1970", str(LAST_YEAR + 1), dtype="datetime64[Y]").astype("datetime64[M]")

    def first_of(month: int) -> np.ndarray:
        return (januaries + month - 1).astype("datetime64[D]")

    days = [
        first_of(1),
        np.busday_offset(first_of(6), -1, roll="forward", weekmask="Mon"),  # Memorial Day
        first_of(7) + 3,
        np.busday_offset(first_of(9), 0, roll="forward", weekmask="Mon"),  # Labor Day
        np.busday_offset(first_of(11), 3, roll="forward", weekmask="Thu"),  # Thanksgiving
        first_of(12) + 24,
    ]
    return np.bincount(np.concatenate(days).astype(np.int64), minlength=first_of(13)[-1].astype(int)) > 0


def is_holiday(time_s: np.ndarray) -> np.ndarray:
    return _holidays()[time_s // DAY_S]
