import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm

from model_data import coverage, draw, training, truth
from tripspan.errors import TooFewRowsError
from tripspan.intervals.analytic import student_bounds
from tripspan.intervals.noise import InherentNoise, normal_bounds
from tripspan.models.catalogue import fit_named
from tripspan.models.options import DeltaOptions, LinearOptions, ModelOptions
from tripspan.models.regression import fit_delta, fit_linear
from tripspan.models.small_network import jacobian

X, Y = draw(5000, seed=5)


def test_the_example_prints_the_tutorials_figures_and_draws_its_plot(tmp_path, capsys):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "linear_regression.py"))
    example["main"](str(tmp_path / "plot.png"))
    printed = capsys.readouterr().out
    assert "intercept 49.117, slope 1.011" in printed
    assert "prediction 183.124" in printed
    assert "z times sigma: 162.920 to 203.328, half-width 20.204" in printed
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_t_intervals_equal_statsmodels_despite_constant_and_repeated_columns():
    x, y = draw(15, seed=1)
    model = fit_linear(x[:, [0, 1, 2, 1]], y, LinearOptions())
    new = 3 * X[:50, [0, 1, 2, 1]]
    expected = sm.OLS(y, sm.add_constant(x[:, :2].astype(float))).fit().get_prediction(sm.add_constant(new[:, :2]))
    mean, variance = model.predict_with_variance(new)
    assert model.degrees_of_freedom == 12
    for spread, one_outcome in ((variance, True), (model.variance_of_mean(new), False)):
        bounds = np.column_stack(student_bounds(mean, spread, model.degrees_of_freedom, 0.9))
        np.testing.assert_allclose(bounds, expected.conf_int(obs=one_outcome, alpha=0.1), rtol=1e-8)


def test_linear_regression_says_how_many_rows_it_takes():
    with pytest.raises(TooFewRowsError, match="at least 4"):
        fit_linear(X[:3], Y[:3], LinearOptions())


def test_the_jacobian_matches_finite_differences():
    network = fit_delta(training(200), DeltaOptions(units=3, iterations=20), seed=0).network
    x, differences = X[:20], []
    for name in ("hidden_weights", "hidden_biases", "output_weights", "output_biases"):
        values = getattr(network, name).astype(float)
        for step in 1e-3 * np.eye(values.size).reshape(-1, *values.shape):
            up, down = (replace(network, **{name: values + sign * step}).output(x) for sign in (1, -1))
            differences.append((up - down) / 2e-3)
    np.testing.assert_allclose(jacobian(network, x), np.transpose(differences), atol=1e-3)


def test_the_delta_method_covers_on_small_samples_and_widens_away_from_them():
    covered = []
    for seed in range(30):
        model = fit_delta(training(80, seed + 10), DeltaOptions(units=4, iterations=200), seed)
        covered.append(coverage(Y, student_bounds(*model.predict_with_variance(X), model.degrees_of_freedom, 0.9)))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)
    _, (inside, outside) = model.predict_with_variance(np.array([[0, 0, 3], [6, 6, 3]], np.float32))
    assert outside > 1.2 * inside


def test_bootstrap_variance_is_about_the_squared_error_of_the_fitted_mean():
    options = ModelOptions(bootstrap={"members": 10, "units": 5, "iterations": 100})
    fits = [fit_named(["bootstrap"], training(300, seed + 10), options, seed)["bootstrap"] for seed in range(4)]
    mean, variance = np.moveaxis([fit.predict_with_variance(X) for fit in fits], 1, 0)
    assert 0.5 < variance.mean() / np.mean((mean - truth(X)) ** 2) < 2


@pytest.mark.parametrize("name", ["bootstrap", "forest", "boosting"])
def test_model_variance_plus_noise_covers_at_least_its_level(name):
    options = ModelOptions(forest={"trees": 32}, bootstrap={"members": 5, "units": 5})
    model = fit_named([name], training(2000), options, seed=0)[name]
    x, y = draw(5000, seed=6)
    mean, variance = model.predict_with_variance(X)
    noise = InherentNoise.fit(model.predict(x), y).variance(mean)
    assert 0.885 < coverage(Y, normal_bounds(mean, variance + noise, 0.9)) < (0.92 if name == "bootstrap" else 0.97)
