"""A spread of zero says nothing of a row's error, so such rows get the spread at which they cover like the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tripspan.intervals.ranks import OrderStatistics
from tripspan.saving import saved

# The spread of equal predictions is seldom exactly zero. Up to this share of a large spread, it is rounding error.
_NEGLIGIBLE = 1e-6
_MIN_ROWS = 9  # with fewer such rows to go by, they get the median spread

# Ranks some values, in the rows for which a condition holds: both are arrays, or both are Spark columns.
Rank = Callable[[Any, Any, Sequence[float]], OrderStatistics]


@saved("zero_spread")
@dataclass(frozen=True)
class ZeroSpread:
    """A spread of `limit` or less counts as `substitute`."""

    limit: float
    substitute: float

    @classmethod
    def fit(cls, error: Any, spread: Any, levels: Sequence[float], rank: Rank) -> "ZeroSpread":
        spreads = rank(spread, spread > 0, ())
        if not spreads.count:
            return cls(0.0, 1.0)
        large, median = _at(spreads, 0.9), _at(spreads, 0.5)
        limit = _NEGLIGIBLE * large
        typical = median if median > limit else large
        errors = rank(error, spread <= limit, levels)
        if errors.count < _MIN_ROWS:
            return cls(limit, typical)
        # Adding the limit keeps a division by zero out of the rows that are not ranked.
        scores = rank(error / (spread + limit), spread > limit, levels)
        needed = [_at(errors, level) / _at(scores, level) for level in levels if _at(scores, level) > 0]
        return cls(limit, max(needed, default=typical))


def _at(ranked: OrderStatistics, level: float) -> float:
    return float(np.clip(ranked.quantile(level), ranked.scores[0], ranked.scores[-1]))
