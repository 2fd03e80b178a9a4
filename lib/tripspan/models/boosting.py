"""Gradient boosting, trained by XGBoost or scikit-learn, with the variance of its staged predictions."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tripspan.models.base import (
    VALIDATION_ROWS,
    MeanAndVariance,
    TrainingData,
    ensemble_moments,
    in_blocks,
    random_numbers,
)
from tripspan.models.options import BoostingOptions
from tripspan.models.scaling import TargetScale
from tripspan.models.trees import Tree, Trees, just_above
from tripspan.saving import saved

# Above this, scikit-learn's exact boosting takes minutes and its histogram boosting stands in.
EXACT_ROWS = 5_000
_BLOCK_ROWS = 8_192


@saved("boosting")
@dataclass(frozen=True)
class Boosting:
    """The trees add up to the standardised target, whose mean is 0."""

    trees: Trees
    target: TargetScale

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.target.restore(self.trees.total(x))

    def predict_with_variance(self, x: np.ndarray) -> MeanAndVariance:
        """A single tree predicts only a correction, so the members are the predictions after each tree."""
        return self.predict(x), in_blocks(lambda block: ensemble_moments(self._stages(block)), x, _BLOCK_ROWS)[1]

    def _stages(self, x: np.ndarray) -> Iterator[np.ndarray]:
        so_far = np.zeros(len(x), np.float32)
        for corrections in self.trees.in_groups(x):
            # A running sum along short rows, which is several times faster as a product than as `cumsum`.
            stages = np.tri(corrections.shape[1], dtype=np.float32) @ corrections.T + so_far
            so_far = stages[-1]
            yield self.target.restore(stages).T


def fit_boosting(data: TrainingData, options: BoostingOptions, seed: int) -> Boosting:
    x, y = data.x[: options.max_rows], data.y[: options.max_rows]
    target = TargetScale.fit(y, options.log_target)
    state = int(random_numbers(seed).integers(2**31))
    if options.library == "xgboost":
        validation = data.x_validation[:VALIDATION_ROWS], target.apply(data.y_validation[:VALIDATION_ROWS])
        trees = _by_xgboost(x, target.apply(y), validation, options, state)
    else:
        trees = (_exact if len(y) <= EXACT_ROWS else _by_histogram)(x, target.apply(y), options, state)
    return Boosting(Trees.of(trees, x.shape[1]), target)


def _by_xgboost(
    x: np.ndarray, y: np.ndarray, validation: tuple[np.ndarray, np.ndarray], options: BoostingOptions, seed: int
) -> list[Tree]:
    import xgboost

    settings = {
        "max_depth": options.depth,
        "learning_rate": options.learning_rate,
        "min_child_weight": 20,
        "colsample_bynode": 0.6,
        "base_score": 0,
        "eval_metric": "mae",
        "seed": seed,
    }
    rows = xgboost.QuantileDMatrix(x, y)
    watched = [(xgboost.DMatrix(*validation), "validation")]
    booster = xgboost.train(settings, rows, options.trees, evals=watched, early_stopping_rounds=30, verbose_eval=False)
    model = json.loads(booster[: booster.best_iteration + 1].save_raw("json"))["learner"]["gradient_booster"]["model"]
    fields = ("left_children", "right_children", "split_indices", "split_conditions")
    return [Tree.of(*(np.array(tree[field]) for field in fields)) for tree in model["trees"]]


def _exact(x: np.ndarray, y: np.ndarray, options: BoostingOptions, seed: int) -> list[Tree]:
    from sklearn.ensemble import GradientBoostingRegressor

    rate = options.learning_rate
    model = GradientBoostingRegressor(
        n_estimators=options.trees, max_depth=options.depth, learning_rate=rate, init="zero", random_state=seed
    ).fit(x, y)
    return [Tree.from_sklearn(stage, weight=rate) for stage in model.estimators_[:, 0]]


def _by_histogram(x: np.ndarray, y: np.ndarray, options: BoostingOptions, seed: int) -> list[Tree]:
    from sklearn.ensemble import HistGradientBoostingRegressor

    model = HistGradientBoostingRegressor(
        max_iter=options.trees,
        max_depth=options.depth,
        max_leaf_nodes=None,
        learning_rate=options.learning_rate,
        early_stopping=False,
        random_state=seed,
    ).fit(x, y)
    trees = []
    # scikit-learn has no public view of these trees.
    for nodes in (stage[0].nodes for stage in model._predictors):
        value = np.where(nodes["is_leaf"], nodes["value"], just_above(nodes["num_threshold"]))
        trees.append(Tree.of(nodes["left"], nodes["right"], nodes["feature_idx"], value))
    return trees
