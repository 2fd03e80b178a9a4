"""Bounds and probabilities from Student's t law, which is the normal law at infinite degrees of freedom."""

import math

import numpy as np

from tripspan.intervals.levels import check_levels
from tripspan.intervals.noise import normal_bounds


def student_bounds(
    prediction: np.ndarray, variance: np.ndarray, degrees_of_freedom: float, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """The central interval. `variance` is the estimate that scales the t law."""
    from scipy.special import stdtrit

    check_levels(level)
    if math.isinf(degrees_of_freedom):
        return normal_bounds(prediction, variance, level)
    half_width = stdtrit(degrees_of_freedom, (1 + level) / 2) * np.sqrt(variance)
    return prediction - half_width, prediction + half_width


def probability_below(
    prediction: np.ndarray, variance: np.ndarray, degrees_of_freedom: float, threshold: float | np.ndarray
) -> np.ndarray:
    """The chance that the outcome is at most `threshold`."""
    from scipy.special import ndtr, stdtr

    with np.errstate(divide="ignore", invalid="ignore"):
        score = (threshold - prediction) / np.sqrt(variance)
    chance = ndtr(score) if math.isinf(degrees_of_freedom) else stdtr(degrees_of_freedom, score)
    return np.where((variance == 0) & (prediction == threshold), 1.0, chance)
