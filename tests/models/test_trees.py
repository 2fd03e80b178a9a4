from dataclasses import replace

import numpy as np
import pytest
import xgboost
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from model_data import draw, training, truth
from tripspan.errors import StorageError
from tripspan.models.base import ensemble_moments
from tripspan.models.boosting import EXACT_ROWS, fit_boosting
from tripspan.models.catalogue import fit_named
from tripspan.models.forest import grow_trees
from tripspan.models.options import BoostingOptions, ForestOptions, ModelOptions
from tripspan.models.trees import Tree, Trees

X, Y = draw(500, seed=5)


def test_forest_gives_the_mean_and_variance_of_scikit_learns_trees():
    options = ForestOptions(log_target=False, linear_trend=False)
    forest, grown = grow_trees(training(800), options, seed=0, numbers=range(33))
    each = forest.target.restore(np.array([tree.predict(X) for tree in grown]))
    mean, variance = forest.predict_with_variance(X)
    np.testing.assert_allclose(mean, each.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(variance, each.var(axis=0), rtol=1e-4)


def test_a_forest_fitted_on_logarithms_reports_its_variance_in_seconds_squared():
    forest, grown = grow_trees(training(800), ForestOptions(), seed=0, numbers=range(40))
    each = forest.target.restore(np.array([tree.predict(X) + forest.trend.predict(X) for tree in grown]))
    assert np.median(forest.predict_with_variance(X)[1] / each.var(axis=0)) == pytest.approx(1, abs=0.02)


def test_forest_keeps_its_tree_count_and_its_size_limit():
    options = ModelOptions(forest={"trees": 35, "max_leaves": 10})
    assert fit_named(["forest"], training(500), options, 0)["forest"].trees.sizes.tolist() == [19] * 35


def test_a_value_on_or_next_to_a_threshold_goes_the_way_scikit_learn_sends_it():
    x = np.array([[1], [2], [2.7], [4]], np.float32)
    tree = DecisionTreeRegressor().fit(x, [1, 2, 3, 4])
    on = tree.tree_.threshold[tree.tree_.children_left > 0].astype(np.float32)
    probes = np.concatenate([on, np.nextafter(on, np.float32(9)), np.nextafter(on, np.float32(0))])[:, None]
    np.testing.assert_array_equal(Trees.of([Tree.from_sklearn(tree)], 1).total(probes), tree.predict(probes))


@pytest.mark.parametrize(("field", "value"), [("left", 99), ("left", 0), ("feature", 7)])
def test_a_tree_that_points_outside_itself_is_refused(field, value):
    tree = Tree.from_sklearn(DecisionTreeRegressor(max_depth=2).fit(X, Y))
    getattr(tree, field)[0] = value
    with pytest.raises(StorageError, match="damaged"):
        Trees.of([tree], 3).total(X)


@pytest.mark.parametrize(
    ("rows", "reference"),
    [
        (600, GradientBoostingRegressor(n_estimators=37, max_depth=3)),
        (EXACT_ROWS + 1, HistGradientBoostingRegressor(max_iter=37, max_depth=3, early_stopping=False)),
    ],
)
def test_boosting_variance_is_that_of_scikit_learns_staged_predictions(rows, reference):
    data = training(rows)
    options = BoostingOptions(library="scikit-learn", trees=37, depth=3, learning_rate=0.1, log_target=False)
    stages = np.array(list(reference.fit(data.x, data.y).staged_predict(data.x)))
    mean, variance = fit_boosting(data, options, seed=0).predict_with_variance(data.x)
    np.testing.assert_allclose(mean, stages[-1], rtol=1e-5)
    np.testing.assert_allclose(variance, stages.var(axis=0), rtol=1e-3, atol=1e-3)


def test_saved_trees_predict_as_the_booster_that_xgboost_trained(monkeypatch):
    trained, train = [], xgboost.train
    monkeypatch.setattr(xgboost, "train", lambda *args, **more: trained.append(train(*args, **more)) or trained[0])
    model = fit_boosting(training(2000), BoostingOptions(), seed=0)
    expected = trained[0].inplace_predict(X, iteration_range=(0, trained[0].best_iteration + 1))
    np.testing.assert_allclose(model.trees.total(X), expected, atol=1e-5)
    assert np.abs(model.predict(X) - truth(X)).mean() < 12


def test_boosting_stops_early_when_there_is_nothing_to_learn():
    data = training(1000)
    assert len(fit_boosting(replace(data, y=data.y[::-1]), BoostingOptions(), seed=0).trees) < 100


def test_a_small_spread_survives_a_large_mean_in_single_precision():
    members = (1e5 + np.random.default_rng(0).normal(size=(50, 40))).astype(np.float32)
    _, variance = ensemble_moments(np.split(members, 5, axis=1))
    np.testing.assert_allclose(variance, members.astype(float).var(axis=1), rtol=1e-4)
