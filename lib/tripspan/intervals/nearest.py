"""The k nearest lattice points within chosen cells: one matrix product per cell, and one sort for them all."""

from collections.abc import Iterator

import numpy as np

# Distances per matrix product: few enough to stay in the processor's cache.
TILE = 2**16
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


def _visits(probes: np.ndarray, cells: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each probed cell with the queries that probe it. A negative probe is no probe."""
    flat = probes.ravel().astype(np.int16)
    order = flat.argsort(kind="stable")
    edges = flat[order].searchsorted(np.arange(cells + 1, dtype=np.int16))
    order //= max(1, probes.shape[1])
    for cell in np.flatnonzero(np.diff(edges)).tolist():
        yield cell, order[edges[cell] : edges[cell + 1]]


def _candidates(
    queries: np.ndarray, probes: np.ndarray, points: np.ndarray, starts: np.ndarray, k: int, point_bits: int
) -> Iterator[np.ndarray]:
    """Sort keys for a superset of each query's k nearest points."""
    left, limits = _left(queries), np.full(len(queries), np.inf)
    # The closest cell goes first, because its k-th distance rules out most points of the others.
    for stage in (probes[:, :1], probes[:, 1:]):
        for cell, visitors in _visits(stage, len(starts) - 1):
            first, size = int(starts[cell]), int(starts[cell + 1] - starts[cell])
            if not size:
                continue
            right, step = _right(points[first : first + size]), max(4, TILE // size)
            for start in range(0, len(visitors), step):
                rows = visitors[start : start + step]
                squares = left.take(rows, axis=0) @ right
                limit = limits[rows]
                near = squares <= limit[:, None]
                if np.count_nonzero(near) > k * len(rows):
                    limits[rows] = limit = np.minimum(limit, np.partition(squares, k - 1)[:, k - 1] * _SLACK)
                    near = squares <= limit[:, None]
                places = near.ravel().nonzero()[0]
                keys = squares.ravel().take(places).view(np.int64) >> _DROPPED_BITS << point_bits
                offsets = (((rows << DISTANCE_BITS) - _ONE) << point_bits) + np.arange(
                    first, first - squares.size, -size
                )
                keys += places
                keys += offsets.take(places // size)
                yield keys


def nearest(
    queries: np.ndarray, probes: np.ndarray, points: np.ndarray, starts: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Positions and squared distances of each query's k nearest points, closest first and earliest among equals.

    Cell `c` is `points[starts[c]:starts[c + 1]]`, and `probes` lists the cells to search for each query.
    Where they hold fewer than k points, the distances left over are infinite.
    """
    positions = np.zeros((len(queries), k), np.int64)
    squares = np.full((len(queries), k), np.inf, np.float32)
    point_bits = len(points).bit_length()
    step = min(max(1, BLOCK // (k * probes.shape[1])), 2 ** (62 - DISTANCE_BITS - point_bits))
    for start in range(0, len(queries), step):
        block = slice(start, start + step)
        found = list(_candidates(queries[block], probes[block], points, starts, k, point_bits))
        if not found:
            continue
        keys = np.concatenate(found)
        del found
        keys.sort()
        edges = keys.searchsorted(np.arange(len(queries[block]) + 1) << (DISTANCE_BITS + point_bits))
        best = keys.take(edges[:-1, None] + np.arange(k), mode="clip")
        np.bitwise_and(best, 2**point_bits - 1, out=positions[block])
        best >>= point_bits
        best &= 2**DISTANCE_BITS - 1
        best += _ONE
        best <<= _DROPPED_BITS
        np.subtract(best.view(np.float64), 1, out=squares[block], where=np.arange(k) < np.diff(edges)[:, None])
    return positions, squares
