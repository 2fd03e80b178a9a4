"""A distribution per row, given by a few quantiles: straight lines between them on the normal scale, and beyond.

A label's place on that scale is a conformity score. Whatever the quantiles' faults, calibrating the scores gives
bounds that cover, lean the way the row's distribution leans, and nest across levels.
"""

from statistics import NormalDist

import numpy as np

PROBABILITIES = np.array([0.005, 0.025, 0.05, 0.12, 0.27, 0.5, 0.73, 0.88, 0.95, 0.975, 0.995])
MEDIAN = len(PROBABILITIES) // 2
NORMAL_SCORES = np.array([NormalDist().inv_cdf(probability) for probability in PROBABILITIES])
_WIDTHS = np.diff(NORMAL_SCORES)


def _segment(quantiles: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    flat = quantiles.reshape(-1)
    first = np.arange(0, flat.size, quantiles.shape[1]) + index
    start = flat[first].astype(np.float64)
    return start, (flat[first + 1] - start) / _WIDTHS[index]


def value_at(quantiles: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The value of each row at its score; `scores` may have a leading axis of several scores per row."""
    index = np.searchsorted(NORMAL_SCORES[1:-1], scores)
    start, slope = _segment(quantiles, index)
    return start + slope * (scores - NORMAL_SCORES[index])


def score_of(quantiles: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The inverse of `value_at`. Each row's quantiles must rise strictly."""
    index = (quantiles[:, 1:-1] < values[:, None]).sum(axis=1)
    start, slope = _segment(quantiles, index)
    return NORMAL_SCORES[index] + (values - start) / slope
