"""What every way of searching shares: the options, the scaling and the cells, all fixed by a bounded sample."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from tripspan.errors import InputError, SettingsError, TooFewRowsError
from tripspan.hashing import hash_columns
from tripspan.intervals.cells import Cells
from tripspan.intervals.lattice import MAX_COLUMNS, Lattice
from tripspan.intervals.references import collapse, record_type, weighted_error
from tripspan.saving import saved

MAX_K = 1_000
SAMPLE_ROWS = 2**17
SAMPLE_VALUES = 2**23
# Matches that a process holds at a time. Larger blocks share each cell among more queries.
BLOCK_MATCHES = 2**22


@saved("neighbour_options")
@dataclass(frozen=True)
class NeighbourOptions:
    """`beta` is added to every difficulty as a share of the mean reference error, so it suits any unit."""

    k: int = 25
    beta: float = 0.01
    exact: bool = False
    seed: int = 0
    # Whether a missing feature is a value like any other. If not, such a row has no difficulty.
    allow_missing: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.k, Integral) or not 1 <= self.k <= MAX_K:
            raise SettingsError(f"k must be a whole number from 1 to {MAX_K:,}, not {self.k!r}.")
        if not isinstance(self.beta, Real) or not 0 < self.beta < math.inf:
            raise SettingsError(f"beta must be a finite number above 0, not {self.beta!r}.")
        if not isinstance(self.seed, Integral) or abs(self.seed) >= 2**63:
            raise SettingsError(f"seed must be a whole number of at most 63 bits, not {self.seed!r}.")


def check_size(rows: int, columns: int) -> None:
    if not 1 <= columns <= MAX_COLUMNS:
        raise SettingsError(f"Neighbour search takes 1 to {MAX_COLUMNS} feature columns, not {columns:,}.")
    if not rows:
        raise TooFewRowsError("Neighbour search needs at least 1 reference row, and got none.")


def incomplete(table: np.ndarray, options: NeighbourOptions) -> np.ndarray:
    """A table of references is float64, with a column for each feature and then one of errors."""
    return ~np.isfinite(table[:, -1:] if options.allow_missing else table).all(axis=1)


def check_references(table: np.ndarray, options: NeighbourOptions) -> np.ndarray:
    if incomplete(table, options).any():
        raise InputError("A reference row has a missing or infinite feature or error: drop such rows first.")
    if (table[:, -1] < 0).any():
        raise InputError("A reference error is negative: give absolute errors.")
    return table


def sample_size(columns: int) -> int:
    return min(SAMPLE_ROWS, SAMPLE_VALUES // columns)


def draw_sample(table: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows with the lowest hashes, and those hashes. A sample of samples is the sample of the whole."""
    keys = hash_columns(np.full(len(table), seed), *table.view(np.int64).T)
    order = keys.argsort()
    keys = keys[order]
    firsts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])[: sample_size(table.shape[1] - 1)]
    return table[order[firsts]], keys[firsts]


@saved("search_plan")
@dataclass(frozen=True, eq=False)
class SearchPlan:
    options: NeighbourOptions
    lattice: Lattice
    cells: Cells

    @classmethod
    def fit(cls, sample: np.ndarray, rows: int, options: NeighbourOptions) -> "SearchPlan":
        features = sample[:, :-1]
        lattice = Lattice.fit(features, sample[:, -1])
        if options.exact:
            return cls(options, lattice, Cells.single(features.shape[1]))
        return cls(options, lattice, Cells.fit(lattice.points(features), rows, options.k))

    @property
    def columns(self) -> int:
        return len(self.lattice.centre)

    @property
    def block_rows(self) -> int:
        """How many queries to search at a time."""
        return BLOCK_MATCHES // max(self.options.k, self.cells.probes, self.columns, 16)

    def records(self, table: np.ndarray) -> np.ndarray:
        """A table of references as collapsed records."""
        records = np.empty(len(table), record_type(self.columns))
        records["point"] = self.lattice.points(table[:, :-1])
        records["cell"] = self.cells.home(records["point"])
        records["count"] = 1
        records["total"] = self.lattice.error_steps(table[:, -1])
        return collapse(records)

    def locate(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct points of some rows, the cells to probe for each, and each row's point (-1 if it has none)."""
        finite = np.isfinite(features).all(axis=1) | self.options.allow_missing
        points = self.lattice.points(features[finite])
        point_of_row = np.full(len(features), -1, np.int32)
        hashes = hash_columns(*points.T)
        distinct, point_of_finite = np.unique(hashes, return_inverse=True)
        chosen = np.empty(len(distinct), np.intp)
        chosen[point_of_finite] = np.arange(len(points))
        points = points.take(chosen, axis=0)
        probes = self.cells.to_probe(points)
        # In order of cell, queries that are searched together lie together in memory.
        order = probes[:, 0].astype(np.int16).argsort(kind="stable")
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        point_of_row[finite] = place[point_of_finite]
        return points.take(order, axis=0), probes.take(order, axis=0), point_of_row

    def from_errors(self, errors: np.ndarray, point_of_row: np.ndarray) -> np.ndarray:
        """The difficulty of each row, given the weighted errors of the points that `locate` found."""
        steps = np.append(errors, np.nan)[point_of_row]
        return steps * self.lattice.error_step + self.options.beta * self.lattice.mean_error

    def difficulty(
        self, features: np.ndarray, search: Callable[[np.ndarray, np.ndarray, int], np.ndarray]
    ) -> np.ndarray:
        features = np.asarray(features)
        if features.ndim != 2 or features.shape[1] != self.columns:
            raise InputError(
                f"Expected rows of {self.columns} features, as at fitting, not the shape {features.shape}."
            )
        result = np.empty(len(features))
        for start in range(0, len(features), self.block_rows):
            block = slice(start, start + self.block_rows)
            points, probes, point_of_row = self.locate(features[block].astype(np.float64, copy=False))
            result[block] = self.from_errors(weighted_error(search(points, probes, self.options.k)), point_of_row)
        return result
