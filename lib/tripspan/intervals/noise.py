"""The variance-plus-noise rule: a model's own variance plus the noise left in its errors, read as a normal law."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tripspan.errors import InputError, SettingsError, TooFewRowsError
from tripspan.saving import saved

# Fewer errors than this say little about a variance, and a single one can put it at zero.
MIN_GROUP_ROWS = 2


@saved("inherent_noise")
@dataclass(frozen=True, eq=False)
class InherentNoise:
    """Mean squared error by size of prediction. Group i takes the predictions in (edges[i-1], edges[i]]."""

    edges: np.ndarray
    variances: np.ndarray

    @classmethod
    def fit(cls, prediction: ArrayLike, actual: ArrayLike, groups: int = 1) -> "InherentNoise":
        """Cut held-out rows, sorted by prediction, into equal groups. Ties stay together, so there may be fewer."""
        check_groups(groups)
        predicted = np.asarray(prediction, float)
        squares = (np.asarray(actual, float) - predicted) ** 2
        if not np.isfinite(squares).all():
            raise InputError("Inherent noise needs finite predictions and labels. Leave the other rows out.")
        ordered = np.sort(predicted)
        edges = group_edges(ordered[cut_ranks(len(ordered), groups) - 1])
        group = np.searchsorted(edges, predicted)
        return cls(edges, np.bincount(group, squares) / np.bincount(group))

    def variance(self, prediction: ArrayLike) -> np.ndarray:
        predicted = np.asarray(prediction, float)
        return np.where(np.isnan(predicted), np.nan, self.variances[np.searchsorted(self.edges, predicted)])


def check_groups(groups: int) -> None:
    if not isinstance(groups, int | np.integer) or groups < 1:
        raise SettingsError(f"The number of noise groups must be a whole number from 1, not {groups!r}.")


def cut_ranks(count: int, groups: int) -> np.ndarray:
    """The rank, from 1, of the last prediction in each group."""
    if count < MIN_GROUP_ROWS:
        raise TooFewRowsError(f"Inherent noise needs at least {MIN_GROUP_ROWS} held-out rows, and there are {count}.")
    groups = min(groups, count // MIN_GROUP_ROWS)
    return np.arange(1, groups + 1) * count // groups


def group_edges(last_predictions: np.ndarray) -> np.ndarray:
    """Groups that end on one prediction become one, and the last is open above."""
    return np.unique(last_predictions)[:-1]


def normal_bounds(prediction: Any, variance: Any, level: float) -> tuple[Any, Any]:
    """The central interval of a normal law, for NumPy arrays or Spark columns."""
    half_width = NormalDist().inv_cdf((1 + level) / 2) * variance**0.5
    return prediction - half_width, prediction + half_width
