"""The ranked scores of each group, and the scores at which its bounds and percentiles lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tripspan.intervals import weighted
from tripspan.intervals.groups import pool_for
from tripspan.intervals.levels import rows_needed, tail_level
from tripspan.intervals.ranks import OrderStatistics
from tripspan.intervals.scores import held_finite, outward
from tripspan.saving import saved


@saved("ranked_scores")
@dataclass(frozen=True, eq=False)
class RankedScores:
    """Statistics for each score of `Band.scores`. Given the weights of new rows, a method answers for each row."""

    statistics: dict[str, OrderStatistics]

    @classmethod
    def of(cls, statistics: dict[str, OrderStatistics]) -> "RankedScores":
        return cls({kind: replace(each, scores=held_finite(each.scores)) for kind, each in statistics.items()})

    @property
    def count(self) -> int:
        return next(iter(self.statistics.values())).count

    @property
    def signed(self) -> OrderStatistics:
        return self.statistics["low"]

    @property
    def _tails(self) -> tuple[OrderStatistics, OrderStatistics]:
        low = self.statistics.get("tails", self.signed)
        return low, self.statistics.get("high", low)

    def bounds(self, level: float, weight: np.ndarray | None = None) -> tuple[Any, Any]:
        """The low and the high score."""
        low, high = self._exact_bounds(level, weight)
        return outward(low, -1), outward(high, 1)

    @property
    def extremes(self) -> tuple[float, float]:
        """The widest bounds that these scores can give."""
        if outside := self.statistics.get("outside"):
            return outward(-outside.scores[-1], -1), outward(outside.scores[-1], 1)
        low, high = self._tails
        return outward(low.scores[0], -1), outward(high.scores[-1], 1)

    def _exact_bounds(self, level: float, weight: np.ndarray | None) -> tuple[Any, Any]:
        if outside := self.statistics.get("outside"):
            score = outside.upper(level) if weight is None else weighted.upper(outside, level, weight)
            return -score, score
        low, high = self._tails
        if weight is None:
            return low.tails(level)[0], high.tails(level)[1]
        share = float(tail_level(level, two_tailed=True))
        return weighted.lower(low, share, weight), weighted.upper(high, share, weight)

    def percentile(self, percentile: float, weight: np.ndarray | None = None) -> Any:
        share = percentile / 100
        if weight is None:
            score = self.signed.quantile(share)
        elif share < 0.5:
            score = weighted.lower(self.signed, 1 - share, weight)
        else:
            score = weighted.upper(self.signed, share, weight)
        return outward(score, -1 if share < 0.5 else 1)

    def crps(self, score: np.ndarray, floor: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
        """The integral of (F(t) - [score <= t])^2, for the signed scores' distribution F held between the limits."""
        knots, steps = self.signed.scores, self.signed.steps
        shares, gaps = steps[1:-1] / steps[-1], np.diff(knots)
        rising = np.concatenate([[0], np.cumsum(shares**2 * gaps)])
        falling = np.concatenate([np.cumsum(((1 - shares) ** 2 * gaps)[::-1])[::-1], [0]])

        def left_of(point: np.ndarray) -> np.ndarray:
            return np.interp(point, knots, rising) + np.maximum(point - knots[-1], 0)

        def right_of(point: np.ndarray) -> np.ndarray:
            return np.interp(point, knots, falling) + np.maximum(knots[0] - point, 0)

        inside = np.clip(score, floor, ceiling)
        return np.abs(score - inside) + left_of(inside) - left_of(floor) + right_of(inside) - right_of(ceiling)


class GroupScores:
    """The unweighted scores of every group's bounds and percentiles, as arrays by the group's number.

    A group with too few rows for a level gets the wider of its own extreme score and that of a pool of groups.
    """

    def __init__(self, ranked: Sequence[RankedScores], two_tailed: bool) -> None:
        self.ranked, self.two_tailed = ranked, two_tailed
        self._counts = np.array([own.count for own in ranked])
        self._bounds: dict[float, np.ndarray] = {}
        self._percentiles: dict[float, np.ndarray] = {}

    def bounds(self, levels: Sequence[float]) -> np.ndarray:
        """For each of some rising levels, a row of low scores and a row of high ones."""
        table = np.array([self._at_level(level) for level in levels])
        # The pool differs from level to level, and must not undo their nesting.
        return np.stack([np.minimum.accumulate(table[:, 0]), np.maximum.accumulate(table[:, 1])], axis=1)

    def percentiles(self, percentiles: Sequence[float]) -> np.ndarray:
        """A row of scores for each of some rising percentiles."""
        table = np.array([self._at_percentile(each) for each in percentiles]).reshape(-1, len(self.ranked))
        low, high = np.split(table, [sum(each < 50 for each in percentiles)])
        return np.concatenate([np.minimum.accumulate(low[::-1])[::-1], np.maximum.accumulate(high)])

    def _at_level(self, level: float) -> np.ndarray:
        if level not in self._bounds:
            small, (low, high) = self._small(level, self.two_tailed), self._pool(level, self.two_tailed).bounds(level)
            pairs = [own.extremes if few else own.bounds(level) for own, few in zip(self.ranked, small, strict=True)]
            table = np.array(pairs).T
            table[:, small] = np.minimum(table[0, small], low), np.maximum(table[1, small], high)
            self._bounds[level] = table
        return self._bounds[level]

    def _at_percentile(self, percentile: float) -> np.ndarray:
        if percentile not in self._percentiles:
            level = max(percentile, 100 - percentile) / 100
            side, extreme = (-1, min) if percentile < 50 else (1, max)
            table = np.array([own.percentile(percentile) for own in self.ranked])
            pooled = self._pool(level, False).percentile(percentile)
            for group in np.flatnonzero(self._small(level, False)).tolist():
                table[group] = extreme(pooled, *outward(self.ranked[group].signed.scores, side))
            self._percentiles[percentile] = table
        return self._percentiles[percentile]

    def _small(self, level: float, two_tailed: bool) -> np.ndarray:
        return self._counts < rows_needed(level, two_tailed)

    def _pool(self, level: float, two_tailed: bool) -> RankedScores:
        first, *rest = pool = [self.ranked[group] for group in pool_for(self._counts.tolist(), level, two_tailed)]
        if not rest:
            return first
        scores = {kind: np.concatenate([own.statistics[kind].scores for own in pool]) for kind in first.statistics}
        return RankedScores({kind: OrderStatistics.from_scores(values) for kind, values in scores.items()})
