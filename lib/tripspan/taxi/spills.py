"""Rows that one task hands to others: fixed-size records in a scratch file, grouped by a key."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tripspan.storage import Location

Span = tuple[Location, int, int]  # a file, its first record and the number of records


@dataclass(frozen=True)
class Spill:
    """The index of one scratch file."""

    location: Location
    keys: np.ndarray
    bounds: np.ndarray  # the records of keys[i] are bounds[i] to bounds[i + 1]

    @property
    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        return self.keys, np.diff(self.bounds)


def scratch_file(scratch: Location) -> Location:
    """A new name for each attempt of a task: only the attempt that succeeds makes its name known."""
    return scratch / uuid.uuid4().hex


def spill(records: np.ndarray, keys: np.ndarray, scratch: Location) -> Spill:
    """Write at least one record."""
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    bounds = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])
    location = scratch_file(scratch)
    with location.create() as file:
        file.write(records.take(order).view(np.uint8))
    return Spill(location, keys[bounds[:-1]], bounds)


def spans(spills: Sequence[Spill], cuts: Sequence[int]) -> list[list[Span]]:
    """Where the records are, for each of the ranges into which `cuts` divide the keys."""
    found: list[list[Span]] = [[] for _ in range(len(cuts) + 1)]
    for index in spills:
        edges = index.bounds[[0, *np.searchsorted(index.keys, cuts), -1]]
        for at in np.flatnonzero(np.diff(edges)):
            found[at].append((index.location, int(edges[at]), int(edges[at + 1] - edges[at])))
    return found


def gather(places: Sequence[Span], dtype: np.dtype) -> np.ndarray:
    content = np.empty(sum(count for _, _, count in places) * dtype.itemsize, np.uint8)
    filled = 0
    for location, first, count in places:
        size = count * dtype.itemsize
        with location.open() as file:
            file.seek(first * dtype.itemsize)
            if file.readinto(content[filled : filled + size]) != size:
                raise OSError(f"{location} is shorter than when it was written")
        filled += size
    return content.view(dtype)
