"""Exact order statistics of conformity scores, on a grid whose size does not grow with the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tripspan.errors import InputError
from tripspan.intervals.levels import conformal_rank, require_rows
from tripspan.saving import saved

KEEP_ALL_ROWS = 4_096
EVEN_STEPS = 2_048
# In the tails, neighbouring ranks are 1% apart, so a miss rate is never rounded by more than 1% of itself.
TAIL_RATIO = 1.01


def grid_ranks(count: int, levels: Sequence[float]) -> np.ndarray:
    """The ranks to keep, from 1: the same from either end, with those of each level, one- and two-tailed."""
    if count <= KEEP_ALL_ROWS:
        return np.arange(1, count + 1)
    tail = [1]
    while tail[-1] < count // 16:
        tail.append(max(tail[-1] + 1, int(tail[-1] * TAIL_RATIO)))
    asked = [min(conformal_rank(count, level, both), count) for level in levels for both in (False, True)]
    even = np.arange(1, EVEN_STEPS // 2 + 1) * (count + 1) // EVEN_STEPS
    ranks = np.concatenate([np.array(tail + asked, np.int64), even])
    return np.union1d(ranks, count + 1 - ranks)


class Tally(NamedTuple):
    """Distinct scores in rising order, with the rows and the weight that each stands for."""

    scores: np.ndarray
    rows: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, rows: np.ndarray | None = None, weight: np.ndarray | None = None) -> "Tally":
        if rows is None and weight is None:
            distinct, counts = np.unique(scores, return_counts=True)
            return cls(distinct, counts, counts.astype(float))
        # Asking for the first indices makes NumPy merge, which is quick on the sorted runs that Spark's tasks send.
        distinct, _, place = np.unique(scores, return_index=True, return_inverse=True)
        counts = np.bincount(place, rows).astype(np.int64)
        return cls(distinct, counts, (counts if weight is None else np.bincount(place, weight)).astype(float))

    def at(self, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The score at each rank, and two rows of weights: that of the scores under it, and at or under it."""
        place = np.searchsorted(np.cumsum(self.rows), ranks)
        running = np.concatenate([[0.0], np.cumsum(self.weight)])
        return self.scores[place], np.stack([running[place], running[place + 1]])


@saved("order_statistics")
@dataclass(frozen=True, eq=False)
class OrderStatistics:
    """`scores[i]` is the `ranks[i]`-th smallest of `count` scores. A rank that is not kept rounds outward."""

    count: int
    ranks: np.ndarray
    scores: np.ndarray
    # Only where rows are weighted, as `Tally.at` gives them.
    weights: np.ndarray | None = None

    @classmethod
    def from_scores(
        cls, scores: ArrayLike, levels: Sequence[float] = (), weights: np.ndarray | None = None
    ) -> "OrderStatistics":
        values = np.asarray(scores, float).ravel()
        if np.isnan(values).any():
            raise InputError("A conformity score is NaN, and cannot be ranked. Leave such rows out.")
        ranks = grid_ranks(len(values), levels)
        kept, running = Tally.of(values, weight=weights).at(ranks)
        return cls(len(values), ranks, kept, None if weights is None else running)

    def upper(self, level: float) -> float:
        """A new score is at or under this with probability `level` or more."""
        return float(self.scores[self._place(level, two_tailed=False)])

    def tails(self, level: float) -> tuple[float, float]:
        """A new score is between these with probability `level` or more, and misses as seldom on either side."""
        place = self._place(level, two_tailed=True)
        return float(self.scores[-1 - place]), float(self.scores[place])

    def _place(self, level: float, two_tailed: bool) -> int:
        require_rows(self.count, (level,), two_tailed)
        return int(self.ranks.searchsorted(conformal_rank(self.count, level, two_tailed)))

    def cdf(self, scores: ArrayLike, weight: np.ndarray | float = 1.0) -> np.ndarray:
        """The chance that a new score is at or under each: the middle of what the ranks allow, so never 0 or 1."""
        values = np.asarray(scores, float)
        passed = self.steps[np.searchsorted(self.scores, values, side="right")]
        return np.where(np.isnan(values), np.nan, (passed + weight / 2) / (self.steps[-1] + weight))

    def quantile(self, probabilities: ArrayLike) -> np.ndarray:
        """Conformal quantiles, rounded away from the median: `tails(c)` is `quantile([(1-c)/2, (1+c)/2])`.

        They are infinite under 1 / (count + 1) and over count / (count + 1).
        """
        shares = np.asarray(probabilities, float)
        # Rounding takes out the float error, which would otherwise push a whole rank on to the next.
        position = np.round(shares * (self.count + 1), 6)
        up = np.searchsorted(self.ranks, position) + 1
        down = np.searchsorted(self.ranks, position, side="right")
        return np.where(np.isnan(shares), np.nan, self.padded[np.where(shares < 0.5, down, up)])

    def finite_quantile(self, probabilities: ArrayLike) -> np.ndarray:
        """As `quantile`, with the extreme score where the rows are too few for more."""
        return np.clip(self.quantile(probabilities), self.scores[0], self.scores[-1])

    @property
    def running_weights(self) -> np.ndarray:
        """The weight before each kept score, and up to it. Unweighted rows weigh 1."""
        return np.stack([self.ranks - 1, self.ranks]) if self.weights is None else self.weights

    @cached_property
    def steps(self) -> np.ndarray:
        """The weight under each gap between kept scores, from below the first to above the last."""
        under, at_or_under = self.running_weights
        return np.concatenate([[0], (at_or_under[:-1] + under[1:]) / 2, at_or_under[-1:]])

    @cached_property
    def padded(self) -> np.ndarray:
        """The scores between the two infinities, which stand for the ranks 0 and count + 1."""
        return np.concatenate([[-np.inf], self.scores, [np.inf]])
