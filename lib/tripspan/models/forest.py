"""A random forest of scikit-learn trees, with the variance across them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tripspan.models.base import MeanAndVariance, TrainingData, ensemble_moments, in_blocks, random_numbers
from tripspan.models.options import ForestOptions, LinearOptions
from tripspan.models.regression import Linear, fit_linear
from tripspan.models.scaling import TargetScale
from tripspan.models.trees import Tree, Trees
from tripspan.saving import saved

_BLOCK_ROWS = 32_768
_TREES_PER_PART = 16
_LEAF_ROWS = 3
_TREND_ROWS = 100_000


@saved("forest")
@dataclass(frozen=True)
class Forest:
    """Each tree predicts the standardised target, less the `trend` if there is one."""

    trees: Trees
    trend: Linear | None
    target: TargetScale

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.predict_with_variance(x)[0]

    def predict_with_variance(self, x: np.ndarray) -> MeanAndVariance:
        mean, variance = in_blocks(lambda block: ensemble_moments(self.trees.in_groups(block)), x, _BLOCK_ROWS)
        return self.target.restore_moments(mean + (self.trend.predict(x) if self.trend else 0), variance)


def forest_parts(options: ForestOptions) -> list[range]:
    """The trees' numbers, in lots that are worth a task."""
    numbers = range(options.trees)
    return [numbers[start : start + _TREES_PER_PART] for start in numbers[::_TREES_PER_PART]]


def grow_trees(data: TrainingData, options: ForestOptions, seed: int, numbers: range) -> tuple[Forest, list[Any]]:
    """The numbered trees as a forest, and as scikit-learn grew them."""
    from sklearn.tree import DecisionTreeRegressor

    target = TargetScale.fit(data.y, options.log_target)
    trend = None
    if options.linear_trend:
        # A tree of bounded size would spend most of its leaves on a staircase up the trend.
        trend = fit_linear(data.x[:_TREND_ROWS], target.apply(data.y[:_TREND_ROWS]), LinearOptions(interval="z"))
    grown = []
    for number in numbers:
        rng = random_numbers(seed, number)
        drawn = rng.integers(len(data.y), size=min(len(data.y), options.rows_per_tree))
        rows, repeats = np.unique(drawn, return_counts=True)
        x, y = data.x[rows], target.apply(data.y[rows])
        tree = DecisionTreeRegressor(
            max_depth=options.depth,
            max_features=options.feature_share,
            max_leaf_nodes=options.max_leaves,
            min_samples_leaf=_LEAF_ROWS,
            random_state=rng.integers(2**31),
        )
        grown.append(tree.fit(x, y - (trend.predict(x) if trend else 0), sample_weight=repeats))
    return Forest(Trees.of([Tree.from_sklearn(tree) for tree in grown], data.x.shape[1]), trend, target), grown


def fit_part(data: TrainingData, options: ForestOptions, seed: int, numbers: range) -> Forest:
    return grow_trees(data, options, seed, numbers)[0]


def join_forest(parts: Sequence[Forest]) -> Forest:
    trees = [tree for part in parts for tree in part.trees.split()]
    return replace(parts[0], trees=Trees.of(trees, parts[0].trees.columns))
