"""Regression trees of any origin as plain arrays, scored by XGBoost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tripspan.models.xgboost_format import build_booster
from tripspan.saving import saved

# Trees that are scored together: few enough to stay in the CPU's cache while the rows stream past.
GROUP = 16


@saved("tree")
@dataclass(frozen=True)
class Tree:
    """Node i sends a row to `left[i]` if `x[feature[i]] < value[i]`, and otherwise to `left[i] + 1`.

    A leaf has a `left` of -1, and `value` is then its prediction.
    """

    left: np.ndarray
    feature: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, left: np.ndarray, right: np.ndarray, feature: np.ndarray, value: np.ndarray) -> "Tree":
        """From nodes in any order that has parents before their children."""
        splits = np.flatnonzero(left > 0)
        order = np.concatenate([[0], np.column_stack([left[splits], right[splits]]).ravel()]).astype(np.intp)
        new_left = np.full(len(left), -1, np.int32)
        new_left[splits] = 1 + 2 * np.arange(len(splits))
        return cls(new_left[order], np.where(left > 0, feature, 0)[order].astype(np.int16), value[order].astype("f4"))

    @classmethod
    def from_sklearn(cls, estimator: Any, weight: float = 1) -> "Tree":
        tree = estimator.tree_
        value = np.where(tree.children_left > 0, just_above(tree.threshold), weight * tree.value[:, 0, 0])
        return cls.of(tree.children_left, tree.children_right, tree.feature, value)


def just_above(threshold: np.ndarray) -> np.ndarray:
    """The float32 for which `x < it` decides as scikit-learn's `x <= threshold` does."""
    rounded = threshold.astype(np.float32)
    return np.where(rounded > threshold, rounded, np.nextafter(rounded, np.float32(np.inf)))


@saved("trees")
@dataclass(frozen=True)
class Trees:
    """Trees end to end, each of `sizes[i]` nodes, over a matrix of `columns` columns."""

    nodes: Tree
    sizes: np.ndarray
    columns: int

    @classmethod
    def of(cls, trees: Sequence[Tree], columns: int) -> "Trees":
        nodes = (np.concatenate([getattr(tree, name) for tree in trees]) for name in ("left", "feature", "value"))
        return cls(Tree(*nodes), np.array([len(tree.left) for tree in trees]), columns)

    def __len__(self) -> int:
        return len(self.sizes)

    def __reduce__(self) -> tuple[type, tuple]:
        # Each process builds its own boosters.
        return Trees, (self.nodes, self.sizes, self.columns)

    def total(self, x: np.ndarray) -> np.ndarray:
        """The sum over all trees, for each row."""
        return self._summing.inplace_predict(x).astype(np.float64).reshape(len(x))

    def in_groups(self, x: np.ndarray) -> Iterator[np.ndarray]:
        """Each tree's own predictions, in order, as matrices of rows by at most `GROUP` trees."""
        for booster, count in self._separate:
            yield booster.inplace_predict(x).reshape(len(x), count)

    def split(self) -> list[Tree]:
        ends = np.cumsum(self.sizes)[:-1]
        parts = (np.split(array, ends) for array in (self.nodes.left, self.nodes.feature, self.nodes.value))
        return [Tree(*arrays) for arrays in zip(*parts, strict=True)]

    @cached_property
    def _summing(self) -> Any:
        return build_booster(self.split(), self.columns, outputs=1)

    @cached_property
    def _separate(self) -> list[tuple[Any, int]]:
        trees = self.split()
        groups = [trees[start : start + GROUP] for start in range(0, len(trees), GROUP)]
        return [(build_booster(group, self.columns, outputs=len(group)), len(group)) for group in groups]
