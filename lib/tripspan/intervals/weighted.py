"""Ranks under covariate shift (Tibshirani et al., 2019): the weight of the new row counts as a score at infinity."""

import numpy as np

from tripspan.intervals.ranks import OrderStatistics

# Sums of weights carry float error, which must not push equal weights on to the next rank.
_SLACK = 1e-12


def _needed(total: float, share: float, weight: np.ndarray) -> np.ndarray:
    return share * (total + weight) * (1 - _SLACK) if total > 0 else np.full(len(weight), np.inf)


def upper(statistics: OrderStatistics, share: float, weight: np.ndarray) -> np.ndarray:
    """For each new row, the smallest score with `share` of all weight at or under it; infinite if there is none."""
    _, at_or_under = statistics.running_weights
    return statistics.padded[np.searchsorted(at_or_under, _needed(at_or_under[-1], share, weight)) + 1]


def lower(statistics: OrderStatistics, share: float, weight: np.ndarray) -> np.ndarray:
    """The mirror of `upper`: the largest score with `share` of all weight at or over it."""
    under, at_or_under = statistics.running_weights
    total = at_or_under[-1]
    return statistics.padded[np.searchsorted(under, total - _needed(total, share, weight), side="right")]
