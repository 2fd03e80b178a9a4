"""The k nearest lattice points within chosen cells: one matrix product per cell, and one sort for them all."""

from collections.abc import Iterator

import numpy as np

# Distances per matrix product: few enough to stay in the processor's cache.
TILE = 2**16
TILE_POINTS = 2**12
# Likewise, rows of k neighbours.
CACHED_ROWS = 1_000
# Candidates per sort, roughly, which bounds memory.
BLOCK = 2**24

# A candidate is sorted as one integer: its query, then its squared distance as a small float, then its point.
FRACTION_BITS = 16
DISTANCE_BITS = 6 + FRACTION_BITS
_DROPPED_BITS = 52 - FRACTION_BITS
_ONE = 1023 << FRACTION_BITS
# Whatever ties with the k-th distance once it is rounded must stay in the race.
_SLACK = 1 + 2.0 ** (1 - FRACTION_BITS)


def _left(queries: np.ndarray) -> np.ndarray:
    """`_left(a) @ _right(b)` is one more than each squared distance, which spares the small float a zero."""
    factor = np.ones((len(queries), queries.shape[1] + 2))
    factor[:, 2:] = queries
    factor[:, 0] += np.einsum("ij,ij->i", factor[:, 2:], factor[:, 2:])
    factor[:, 2:] *= -2
    return factor


def _right(points: np.ndarray) -> np.ndarray:
    factor = np.ones((points.shape[1] + 2, len(points)))
    factor[2:] = points.T
    np.einsum("ij,ij->j", factor[2:], factor[2:], out=factor[1])
    return factor


def closest(queries: np.ndarray, points: np.ndarray, count: int) -> np.ndarray:
    """The positions of each query's few closest points, closest first and earliest among equals."""
    found = np.empty((len(queries), count), np.int32)
    right, step = _right(points), max(1, TILE // len(points))
    for block in range(0, len(queries), TILE):
        left, out = _left(queries[block : block + TILE]), found[block : block + TILE]
        for start in range(0, len(left), step):
            squares = left[start : start + step] @ right
            rows = np.arange(len(squares))
            for rank in range(count):
                out[start : start + step, rank] = best = squares.argmin(axis=1)
                squares[rows, best] = np.inf
    return found


def _tiles(probes: np.ndarray, points: np.ndarray, starts: np.ndarray) -> Iterator[tuple[np.ndarray, int, np.ndarray]]:
    """Some queries that probe one cell, where a run of its points starts, and that run's `_right`."""
    flat = probes.ravel().astype(np.int16)
    order = flat.argsort(kind="stable")
    edges = flat[order].searchsorted(np.arange(len(starts), dtype=np.int16))
    order //= max(1, probes.shape[1])
    for cell in np.flatnonzero(np.diff(edges)).tolist():
        visitors, end = order[edges[cell] : edges[cell + 1]], starts[cell + 1]
        for first in range(starts[cell], end, TILE_POINTS):
            right = _right(points[first : min(first + TILE_POINTS, end)])
            step = TILE // right.shape[1]
            for start in range(0, len(visitors), step):
                yield visitors[start : start + step], first, right


def _candidates(
    queries: np.ndarray, probes: np.ndarray, points: np.ndarray, starts: np.ndarray, k: int, point_bits: int
) -> Iterator[np.ndarray]:
    """Sort keys for a superset of each query's k nearest points."""
    left, limits = _left(queries), np.full(len(queries), np.inf)
    bases = ((np.arange(len(queries)) << DISTANCE_BITS) - _ONE) << point_bits
    # The closest cell goes first, because its k-th distance rules out most points of the others.
    for stage in (probes[:, :1], probes[:, 1:]):
        for rows, first, right in _tiles(stage, points, starts):
            squares, limit, size = left.take(rows, axis=0) @ right, limits[rows], right.shape[1]
            near = None if size > k and limit[0] == np.inf else squares <= limit[:, None]
            if near is None or np.count_nonzero(near) > 2 * k * len(rows):
                # Positive floats are ordered as their bits are, and integers are quicker to select from.
                kth = np.partition(squares.view(np.int64), k - 1)[:, k - 1].view(np.float64)
                limits[rows] = limit = np.minimum(limit, kth * _SLACK)
                near = squares <= limit[:, None]
            places = near.ravel().nonzero()[0]
            keys = squares.ravel().take(places).view(np.int64) >> _DROPPED_BITS << point_bits
            keys += places
            keys += (bases[rows] + np.arange(first, first - squares.size, -size)).take(places // size)
            yield keys


def nearest(
    queries: np.ndarray, probes: np.ndarray, points: np.ndarray, starts: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Positions and squared distances of each query's k nearest points, closest first and earliest among equals.

    Cell `c` is `points[starts[c]:starts[c + 1]]`, and `probes` lists the cells to search for each query,
    where -1 is none. If they hold fewer than k points, the distances left over are infinite.
    """
    positions = np.zeros((len(queries), k), np.int32)
    squares = np.full((len(queries), k), np.inf, np.float32)
    point_bits = len(points).bit_length()
    runs = probes.shape[1] + int(np.diff(starts).max()) // TILE_POINTS
    step = min(max(1, BLOCK // (k * runs)), 2 ** (62 - DISTANCE_BITS - point_bits))
    for start in range(0, len(queries), step):
        block = slice(start, start + step)
        found = list(_candidates(queries[block], probes[block], points, starts, k, point_bits))
        if not found:
            continue
        keys = np.concatenate(found)
        del found
        keys.sort()
        edges = keys.searchsorted(np.arange(len(queries[block]) + 1) << (DISTANCE_BITS + point_bits))
        for first in range(0, len(edges) - 1, CACHED_ROWS):
            own = edges[first : first + CACHED_ROWS + 1]
            rows = slice(start + first, start + first + len(own) - 1)
            best = keys.take(own[:-1, None] + np.arange(k), mode="clip")
            positions[rows] = best & (2**point_bits - 1)
            bits = ((best >> point_bits & (2**DISTANCE_BITS - 1)) + _ONE) << _DROPPED_BITS
            np.subtract(bits.view(np.float64), 1, out=squares[rows], where=np.arange(k) < np.diff(own)[:, None])
    return positions, squares
