"""A spread of zero says nothing of a row's error, so such rows get the spread at which they cover like the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tripspan.intervals.options import IntervalOptions
from tripspan.intervals.ranks import OrderStatistics
from tripspan.saving import saved

# The spread of equal predictions is seldom exactly zero. Up to this share of a large spread, it is rounding error.
_NEGLIGIBLE = 1e-6
_MIN_ROWS = 9  # with fewer such rows to go by, they get the median spread
_FEW_MISSES = 0.8  # of those that the level allows

# Ranks some values, in the rows for which a condition holds: both are arrays, or both are Spark columns.
Rank = Callable[[Any, Any, Sequence[float]], OrderStatistics]


@saved("zero_spread")
@dataclass(frozen=True)
class ZeroSpread:
    """A spread of `limit` or less counts as `substitute`.

    Where such rows really are exact, they cover at any spread, and ranking them would leave the others too narrow. Then
    `unranked_rows` says how many are left out.
    """

    limit: float
    substitute: float
    unranked_rows: int = 0

    @classmethod
    def fit(cls, error: Any, spread: Any, rows: int, options: IntervalOptions, rank: Rank) -> "ZeroSpread":
        spreads, levels = rank(spread, spread > 0, ()), options.confidence
        if not spreads.count:
            return cls(0.0, 1.0)
        large, median = _at(spreads, 0.9), _at(spreads, 0.5)
        limit = _NEGLIGIBLE * large
        typical = median if median > limit else large
        if rows - spreads.count < _MIN_ROWS and spreads.scores[0] > limit:
            return cls(limit, typical)
        errors = rank(error, spread <= limit, levels)
        if errors.count < _MIN_ROWS:
            return cls(limit, typical)
        # Adding the limit keeps a division by zero out of the rows that are not ranked.
        scores = rank(error / (spread + limit), spread > limit, levels)
        needed = [_at(errors, level) / _at(scores, level) for level in levels if _at(scores, level) > 0]
        substitute = max(*needed, limit) if needed else typical
        held = errors.cdf([substitute * _at(scores, level) * (1 + _NEGLIGIBLE) for level in levels])
        exact = (1 - held < _FEW_MISSES * (1 - np.array(levels))).any() and scores.count >= options.rows_needed
        return cls(limit, substitute, errors.count if exact else 0)


def _at(ranked: OrderStatistics, level: float) -> float:
    return float(ranked.finite_quantile(level))
