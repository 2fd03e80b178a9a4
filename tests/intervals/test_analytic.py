import math

import numpy as np
import pytest
from sklearn.linear_model import BayesianRidge

from tripspan.intervals.analytic import probability_below, student_bounds
from tripspan.intervals.linearised import Spectrum, posterior, sampling_variance

RNG = np.random.default_rng(0)
DESIGN = RNG.normal(size=(40, 8))
TARGET = DESIGN @ RNG.normal(size=8) + 2 * RNG.normal(size=40)
SPECTRUM = Spectrum.of([(DESIGN[:25], TARGET[:25]), (DESIGN[25:], TARGET[25:])])


@pytest.mark.parametrize(("freedom", "critical"), [(5, 2.570582), (math.inf, 1.959964)])
def test_bounds_and_probabilities_agree_with_the_tables(freedom, critical):
    prediction, variance = np.array([10.0]), np.array([4.0])
    lower, upper = student_bounds(prediction, variance, freedom, 0.95)
    assert (lower[0], upper[0]) == pytest.approx((10 - 2 * critical, 10 + 2 * critical))
    assert probability_below(prediction, variance, freedom, upper[0]) == pytest.approx([0.975])


def test_without_variance_an_outcome_is_certain():
    assert probability_below(np.array([4.0, 5.0, 6.0]), np.zeros(3), 9, 5).tolist() == [1, 1, 0]


def test_weight_decay_gives_the_sandwich_covariance():
    gram = DESIGN.T @ DESIGN
    inverse = np.linalg.inv(gram + 7 * np.eye(8))
    hat = DESIGN @ inverse @ DESIGN.T
    freedom = 40 - np.trace(2 * hat - hat @ hat)
    fitted = sampling_variance(SPECTRUM, squared_residuals=100, ridge=7)
    assert fitted.degrees_of_freedom == pytest.approx(freedom)
    np.testing.assert_allclose(fitted.root @ fitted.root.T, 100 / freedom * inverse @ gram @ inverse, atol=1e-8)


def test_the_posterior_agrees_with_scikit_learns_evidence_maximisation():
    mean, deviation = BayesianRidge(fit_intercept=False).fit(DESIGN, TARGET).predict(DESIGN, return_std=True)
    coefficients, uncertainty = posterior(SPECTRUM)
    np.testing.assert_allclose(DESIGN @ coefficients, mean, atol=0.1)
    np.testing.assert_allclose(uncertainty.variance(DESIGN), deviation**2, rtol=0.03)
