"""The ranked scores of one group, and the scores at which its bounds and percentiles lie."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tripspan.intervals import weighted
from tripspan.intervals.levels import tail_level
from tripspan.intervals.ranks import OrderStatistics
from tripspan.saving import saved


@saved("ranked_scores")
@dataclass(frozen=True, eq=False)
class RankedScores:
    """Statistics for each score of `Band.scores`. Given the weights of new rows, a method answers for each row."""

    statistics: dict[str, OrderStatistics]

    @property
    def count(self) -> int:
        return next(iter(self.statistics.values())).count

    @property
    def signed(self) -> OrderStatistics:
        return self.statistics["low"]

    def bounds(self, level: float, weight: np.ndarray | None = None) -> tuple[Any, Any]:
        """The low and the high score."""
        if outside := self.statistics.get("outside"):
            score = outside.upper(level) if weight is None else weighted.upper(outside, level, weight)
            return -score, score
        low, high = self.signed, self.statistics.get("high", self.signed)
        if weight is None:
            return low.tails(level)[0], high.tails(level)[1]
        share = float(tail_level(level, two_tailed=True))
        return weighted.lower(low, share, weight), weighted.upper(high, share, weight)

    def percentile(self, percentile: float, weight: np.ndarray | None = None) -> Any:
        share = percentile / 100
        if weight is None:
            return float(self.signed.quantile(share))
        if share < 0.5:
            return weighted.lower(self.signed, 1 - share, weight)
        return weighted.upper(self.signed, share, weight)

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
