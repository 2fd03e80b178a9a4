"""What the counts of trips per hour decide: which days are stray, and where the slices of trips/ are cut."""

import heapq
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tripspan.taxi.tally import FEW_ROWS

Counts = tuple[np.ndarray, np.ndarray]  # ascending hours or days since 1970, and the trips in each

SLICE_ROWS = 400_000
MIN_SLICES = 4
FAR_DAYS = 31
LULL_DAYS = 7
STEADY_DAYS = 14


def add_up(parts: Sequence[Counts], unit: int = 1) -> Counts:
    """The sum of several counts, in periods of `unit` times their own."""
    keys, counts = (np.concatenate([np.zeros(0, np.int64), *(part[at] for part in parts)]) for at in (0, 1))
    periods, index = np.unique(keys // unit, return_inverse=True)
    return periods, np.bincount(index, counts, len(periods)).astype(np.int64)


def less(whole: Counts, part: Counts) -> Counts:
    periods, counts = add_up([whole, (part[0], -part[1])])
    return periods[counts > 0], counts[counts > 0]


def _runs(days: np.ndarray, gap: int) -> np.ndarray:
    """A number per day that goes up after each step of more than `gap` days."""
    return np.cumsum(np.diff(days, prepend=days[:1]) > gap)


def _is_stray(days: np.ndarray, counts: np.ndarray, share: float) -> np.ndarray:
    by_size = np.sort(counts)
    typical = by_size[np.searchsorted(np.cumsum(by_size), counts.sum() / 2)]  # the day of the median trip
    thin = counts < share * typical
    # A thin day between busy ones is a blizzard, not a wrong clock.
    busy = np.concatenate([[-np.inf], days[~thin], [np.inf]])
    following = np.searchsorted(busy, days)
    thin &= busy[following] - busy[following - 1] > LULL_DAYS + 1

    island = _runs(days, FAR_DAYS)
    thin &= np.bincount(island, counts * thin)[island] < share * counts.sum()  # many thin days are a sample
    sizes = np.bincount(island, counts)
    remote = sizes[island] < share * sizes.max()

    # Weeks on end of daily trips are a small service or a quiet year, however large the rest.
    steady = (thin | remote) & (counts >= FEW_ROWS)
    streak = _runs(days[steady], 1)
    steady[steady] = np.bincount(streak)[streak] >= STEADY_DAYS
    stray = (thin | remote) & ~steady
    return stray & (2 * counts[stray].sum() < counts.sum())  # scattered all over, no day is more stray than another


def stray_days(files: Sequence[Counts], share: float) -> np.ndarray:
    """The days that hold only a trace of the trips, given each file's counts per hour.

    The files are judged together, so it does not matter how rows are dealt among them. The exception is a file with
    more than a trace of its own rows on such days: it is a small sample of another time, and is judged by itself.
    """
    days, counts = add_up(files, 24)
    stray = days[_is_stray(days, counts, share)]
    vouched = [stray[:0]]
    for days, counts in (add_up([file], 24) for file in files):
        if counts[np.isin(days, stray)].sum() >= max(FEW_ROWS, share * counts.sum()):
            vouched.append(days[~_is_stray(days, counts, share)])
    return np.setdiff1d(stray, np.concatenate(vouched))


def cut_slices(hours: np.ndarray, counts: np.ndarray) -> list[tuple[int, int]]:
    """Ranges of hours, [start, end): the fullest is halved until all are small enough and there are enough."""
    before = np.concatenate([[0], np.cumsum(counts)])

    def entry(first: int, stop: int) -> tuple[int, int, int]:
        return (-int(before[stop] - before[first]) if stop - first > 1 else 0, first, stop)

    gaps = np.flatnonzero(np.diff(hours) > FAR_DAYS * 24) + 1
    heap = sorted(entry(first, stop) for first, stop in pairwise([0, *gaps, len(hours)]))
    while -heap[0][0] > (SLICE_ROWS if len(heap) >= MIN_SLICES else 0):
        _, first, stop = heapq.heappop(heap)
        middle = first + 1 + int(np.abs(2 * before[first + 1 : stop] - before[first] - before[stop]).argmin())
        heapq.heappush(heap, entry(first, middle))
        heapq.heappush(heap, entry(middle, stop))
    return sorted((int(hours[first]), int(hours[stop - 1]) + 1) for _, first, stop in heap)
