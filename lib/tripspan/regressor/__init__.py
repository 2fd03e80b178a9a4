"""Intervals on arrays and frames, with the API of scikit-learn and without Spark."""

from tripspan.intervals.neighbours import NeighbourOptions
from tripspan.regressor.conformal import ConformalRegressor

__all__ = ["ConformalRegressor", "NeighbourOptions"]
