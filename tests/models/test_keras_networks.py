import numpy as np
import pytest

from model_data import coverage, draw, training, truth
from tripspan.intervals.analytic import student_bounds
from tripspan.intervals.noise import normal_bounds
from tripspan.models.keras_training import fit_gaussian, train
from tripspan.models.network import DropoutNetwork
from tripspan.models.options import BayesianOptions, NetworkOptions
from tripspan.models.regression import fit_bayesian

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
X, Y = draw(10_000, seed=5)
IN_SECONDS = NetworkOptions(units=32, steps=1500, log_target=False)


@pytest.fixture(scope="module")
def plain():
    return train(training(4000), IN_SECONDS, seed=0)


def test_exported_weights_predict_as_keras_does(plain):
    network, model = plain
    np.testing.assert_allclose(network.output(X), model(network.inputs.apply(X)).numpy()[:, 0], atol=1e-5)


def test_the_network_learns_the_mean(plain):
    assert np.abs(plain[0].predict(X) - truth(X)).mean() < 6


def test_the_bayesian_last_layer_covers_under_normal_noise(plain):
    model = fit_bayesian(training(4000), BayesianOptions(), plain[0])
    bounds = student_bounds(*model.predict_with_variance(X), model.degrees_of_freedom, 0.9)
    assert coverage(Y, bounds) == pytest.approx(0.9, abs=0.02)


def test_closed_form_dropout_equals_real_keras_passes():
    network, model = train(training(2000), NetworkOptions(units=200, steps=300), seed=0, dropout=0.3)
    count, x = 20_000, X[:5]
    outputs = model(np.repeat(network.inputs.apply(x), count, axis=0), training=True).numpy()
    passes = network.target.restore(outputs.astype(float).reshape(len(x), count))
    mean, variance = DropoutNetwork(network, 0.3).predict_with_variance(x)
    np.testing.assert_allclose(mean, passes.mean(axis=1), rtol=0.003)
    np.testing.assert_allclose(variance, passes.var(axis=1), rtol=0.05)


def test_the_gaussian_network_covers_both_quiet_and_noisy_rows():
    def noise(x):
        return 20 * np.exp(x[:, 1] / 2)

    x, y = draw(10_000, seed=5, noise=noise)
    model = fit_gaussian(training(8000, noise=noise), IN_SECONDS, seed=0)
    for rows in (x[:, 1] < -1, x[:, 1] > 1):
        bounds = normal_bounds(*model.predict_with_variance(x[rows]), 0.9)
        assert coverage(y[rows], bounds) == pytest.approx(0.9, abs=0.03)
