"""Reference rows as a table of distinct points, and the neighbours that queries find in it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tripspan.hashing import hash_columns
from tripspan.intervals.nearest import CACHED_ROWS, nearest
from tripspan.saving import saved

# The ε of the weights 1 / (d + ε), as a share of the distance to the k-th neighbour. A tiny fixed ε would
# hand all the weight to a single exact match, and the estimate would be one noisy error.
SOFTENING = 0.25

# A neighbour: its squared distance, how many references share its point, and their mean error in lattice steps.
MATCH = np.dtype([("square", "<f4"), ("count", "<f4"), ("error", "<f4")])


def record_type(columns: int) -> np.dtype:
    """A point with its cell, its number of references, and the sum of their errors in lattice steps."""
    return np.dtype([("point", "<i4", (columns,)), ("cell", "<i4"), ("count", "<u4"), ("total", "<f8")])


def collapse(records: np.ndarray) -> np.ndarray:
    """One record per point, ordered by cell and then by a hash of the point, which is what breaks ties."""
    order = hash_columns(*records["point"].T).argsort()
    records = records.take(order[records["cell"][order].astype(np.int16).argsort(kind="stable")])
    firsts = np.flatnonzero(np.r_[True, (records["point"][1:] != records["point"][:-1]).any(axis=1)])
    distinct = records.take(firsts)
    for field in ("count", "total"):
        distinct[field] = np.add.reduceat(records[field], firsts)
    return distinct


@saved("references")
@dataclass(frozen=True, eq=False)
class References:
    """Collapsed records, of all cells or of some, laid out for searching."""

    points: np.ndarray
    counts: np.ndarray
    errors: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, records: np.ndarray, cells: int) -> "References":
        errors = np.minimum(records["total"] / records["count"], np.finfo(np.float32).max)
        starts = records["cell"].searchsorted(np.arange(cells + 1))
        return cls(records["point"].copy(), records["count"].astype(np.float32), errors.astype(np.float32), starts)

    def search(self, points: np.ndarray, probes: np.ndarray, k: int) -> np.ndarray:
        """The k best matches of each point within its probed cells."""
        positions, squares = nearest(points, probes, self.points, self.starts, k)
        matches = np.empty(squares.shape, MATCH)
        matches["square"] = squares
        matches["count"] = self.counts.take(positions)
        matches["error"] = self.errors.take(positions)
        return matches


def merge(parts: Iterable[Sequence[np.ndarray]], queries: int, k: int) -> np.ndarray:
    """The best of the (query positions, matches) found in separate ranges of cells, given in order of cell."""
    best = np.zeros((queries, k), MATCH)
    best["square"] = np.inf
    # NumPy moves plain bytes much faster than records.
    lines = best.view(np.uint8)
    for rows, matches in parts:
        unseen = np.isinf(best["square"][rows, 0])
        lines[rows[unseen]] = matches.view(np.uint8)[unseen]
        contested = ~unseen & (matches["square"][:, 0] < best["square"][rows, -1])
        both = np.hstack([lines[rows[contested]], matches.view(np.uint8)[contested]]).view(MATCH)
        order = both["square"].argsort(axis=1, kind="stable")[:, :k] + np.arange(0, both.size, 2 * k)[:, None]
        lines[rows[contested]] = both.take(order).view(np.uint8)
    return best


def places(matches: np.ndarray) -> np.ndarray:
    """How many of the k places each match fills: a shared point takes one for each of its references."""
    counts = np.where(np.isfinite(matches["square"]), matches["count"], 0)
    filled = np.minimum(counts.cumsum(axis=1), matches.shape[1])
    return np.diff(filled, axis=1, prepend=np.float32(0))


def weighted_error(matches: np.ndarray) -> np.ndarray:
    """The inverse-distance-weighted mean error of the k nearest references, in lattice steps."""
    errors = np.empty(len(matches))
    for start in range(0, len(matches), CACHED_ROWS):
        some = matches[start : start + CACHED_ROWS]
        taken = places(some)
        distances = np.sqrt(np.where(taken > 0, some["square"], 0), dtype=np.float64)
        # One lattice step more, for when all k are exact matches.
        distances += SOFTENING * distances.max(axis=1, keepdims=True) + 1
        weights = taken / distances
        errors[start : start + CACHED_ROWS] = (weights * some["error"]).sum(axis=1) / weights.sum(axis=1)
    return errors
