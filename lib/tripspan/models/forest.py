"""A random forest of scikit-learn trees, with the variance across them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tripspan.models.base import MeanAndVariance, TrainingData, ensemble_moments, in_blocks, random_numbers
from tripspan.models.options import ForestOptions
from tripspan.models.scaling import TargetScale
from tripspan.models.trees import BLOCK_ROWS, Tree, Trees
from tripspan.saving import saved

_TREES_PER_PART = 16
_LEAF_ROWS = 3


@saved("forest")
@dataclass(frozen=True)
class Forest:
    """The leaves are in the target's own units, whatever scale they were fitted on."""

    trees: Trees

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.predict_with_variance(x)[0]

    def predict_with_variance(self, x: np.ndarray) -> MeanAndVariance:
        return in_blocks(lambda block: ensemble_moments(self.trees.in_groups(block)), x, BLOCK_ROWS)


def forest_parts(options: ForestOptions) -> list[range]:
    """The trees' numbers, in lots that are worth a task."""
    numbers = range(options.trees)
    return [numbers[start : start + _TREES_PER_PART] for start in numbers[::_TREES_PER_PART]]


def grow_trees(data: TrainingData, options: ForestOptions, seed: int, numbers: range) -> Trees:
    from sklearn.tree import DecisionTreeRegressor

    target = TargetScale.fit(data.y, options.log_target)
    trees = []
    for number in numbers:
        rng = random_numbers(seed, number)
        drawn = rng.integers(len(data.y), size=min(len(data.y), options.rows_per_tree))
        rows, repeats = np.unique(drawn, return_counts=True)
        tree = DecisionTreeRegressor(
            max_features=options.feature_share,
            max_leaf_nodes=options.max_leaves,
            min_samples_leaf=_LEAF_ROWS,
            random_state=rng.integers(2**31),
        ).fit(data.x[rows], target.apply(data.y[rows]), sample_weight=repeats)
        trees.append(Tree.from_sklearn(tree.tree_, target.restore(tree.tree_.value[:, 0, 0])))
    return Trees.of(trees, data.x.shape[1])


def join_forest(parts: Sequence[Trees]) -> Forest:
    return Forest(Trees.of([tree for part in parts for tree in part.split()], parts[0].columns))
