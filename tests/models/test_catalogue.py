import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from model_data import SMALL, draw, training
from tripspan.errors import InputError, SettingsError, TooFewRowsError
from tripspan.models import catalogue
from tripspan.models.base import VarianceModel
from tripspan.models.catalogue import MODELS, fit_named, require_installed
from tripspan.models.options import ModelOptions
from tripspan.saving import from_bytes, to_bytes

X, _ = draw(9000, seed=5)


@pytest.fixture(scope="module")
def models():
    return fit_named(MODELS, training(600), SMALL, seed=0)


def scores(model, x):
    return np.array(model.predict_with_variance(x) if isinstance(model, VarianceModel) else [model.predict(x)])


@pytest.mark.parametrize("name", MODELS)
def test_a_row_scores_the_same_in_any_batch(models, name):
    together = scores(models[name], X)
    assert together.dtype == models[name].predict(X).dtype == np.float64
    np.testing.assert_allclose(together[0], models[name].predict(X), rtol=1e-6)
    np.testing.assert_allclose(scores(models[name], X[-1:]), together[:, -1:], rtol=1e-4)
    assert scores(models[name], X[:0]).shape == (len(together), 0)


@pytest.mark.parametrize("name", MODELS)
def test_a_used_model_survives_saving_and_pickling(models, name):
    model, expected = models[name], scores(models[name], X[:100])
    for copy in (from_bytes(to_bytes(model), type(model)), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(scores(copy, X[:100]), expected, rtol=1e-6)


def test_a_column_that_was_constant_in_training_is_ignored(models):
    for model in models.values():
        np.testing.assert_array_equal(scores(model, X[:50] + np.float32([0, 0, 4])), scores(model, X[:50]))


def test_a_constant_target_is_predicted_with_no_variance():
    data = replace(training(50), y=np.full(50, 300.1), y_validation=np.full(10, 300.1))
    for model in fit_named(MODELS, data, SMALL, seed=0).values():
        mean, *variance = scores(model, X[:20])
        np.testing.assert_allclose(mean, 300.1)
        np.testing.assert_allclose(variance, 0, atol=1e-9)


def test_the_plain_network_is_trained_once_for_itself_and_the_posterior(models):
    assert models["bayesian"].network.hidden_weights is models["network"].hidden_weights


def test_importing_is_light_and_scoring_needs_no_tensorflow(models, tmp_path):
    (tmp_path / "models").write_bytes(to_bytes(models))
    script = """
import sys, numpy, tripspan.models.catalogue, tripspan.saving
assert not {"sklearn", "scipy", "xgboost", "pyspark"} & set(sys.modules)
for model in tripspan.saving.from_bytes(open(sys.argv[1], "rb").read(), dict).values():
    getattr(model, "predict_with_variance", model.predict)(numpy.ones((2, 3), "float32"))
assert not {"tensorflow", "keras"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "models"], check=True)


def test_without_tensorflow_only_the_keras_models_are_refused(monkeypatch):
    monkeypatch.setattr(catalogue, "find_spec", lambda name: None)
    require_installed(["forest", "boosting", "linear", "delta", "bootstrap"])
    with pytest.raises(SettingsError, match=r"bayesian.*tripspan\[neural\]"):
        require_installed(["forest", "bayesian"])


def test_bad_training_rows_are_refused():
    data = training(50)
    with pytest.raises(InputError, match="missing"):
        replace(data, y=np.full(50, np.nan))
    with pytest.raises(TooFewRowsError):
        replace(data, y_validation=np.empty(0))
    with pytest.raises(InputError, match="log_target"):
        fit_named(["boosting"], replace(data, y=-data.y), SMALL, seed=0)


@pytest.mark.parametrize(
    "options", [{"forest": {"tres": 5}}, {"forest": {"trees": 10**6}}, {"network": {"dropout": 1}}]
)
def test_unknown_or_excessive_options_are_refused(options):
    with pytest.raises(ValidationError):
        ModelOptions(**options)
