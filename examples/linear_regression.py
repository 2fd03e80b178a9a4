"""The worked example of Brownlee's "Prediction Intervals for Machine Learning", on arrays.

python examples/linear_regression.py [PICTURE.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from tripspan.intervals.analytic import student_bounds
from tripspan.models.options import LinearOptions
from tripspan.models.regression import Linear, fit_linear

LEVEL = 0.95
Bounds = tuple[np.ndarray, np.ndarray]


def tutorial_data() -> tuple[np.ndarray, np.ndarray]:
    # The tutorial's figures come from NumPy's legacy generator.
    first, second = np.random.RandomState(1).standard_normal((2, 1000))
    x = 100 + 20 * first
    return x[:, None], 50 + x + 10 * second


def prediction_interval(model: Linear, x: np.ndarray) -> Bounds:
    """Where one new outcome falls."""
    return student_bounds(*model.predict_with_variance(x), model.degrees_of_freedom, LEVEL)


def confidence_interval(model: Linear, x: np.ndarray) -> Bounds:
    """Where the mean outcome lies. More data shrinks this one to nothing, and hardly changes the other."""
    return student_bounds(model.predict(x), model.variance_of_mean(x), model.degrees_of_freedom, LEVEL)


def plot(model: Linear, x: np.ndarray, y: np.ndarray) -> Figure:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    grid = np.linspace(x.min(), x.max(), 200)
    predicted, confident = (interval(model, grid[:, None]) for interval in (prediction_interval, confidence_interval))
    axes.fill_between(grid, *predicted, color="#56b4e9", alpha=0.3, lw=0, label="95% prediction interval: one outcome")
    axes.scatter(x, y, s=6, color="#666666", alpha=0.5, lw=0)
    axes.fill_between(grid, *confident, color="#e69f00", lw=0, label="95% confidence interval: the mean")
    axes.plot(grid, model.predict(grid[:, None]), color="black", lw=0.6, label="Fitted line")
    centre, upper = model.predict(x[:1]), prediction_interval(model, x[:1])[1]
    axes.errorbar(x[0], centre, upper - centre, fmt="o", color="black", capsize=4, label="First row: predicted")
    axes.plot(x[0], y[0], "D", color="#d55e00", ms=5, zorder=3, label="First row: observed")
    axes.set(xlabel="x", ylabel="y", title="Linear regression on the tutorial's simulated data")
    axes.legend(frameon=False)
    return figure


def main(picture: str = "linear_regression.png") -> None:
    x, y = tutorial_data()
    exact, simple = fit_linear(x, y, LinearOptions(interval="t")), fit_linear(x, y, LinearOptions(interval="z"))
    intercept, at_one = exact.predict(np.array([[0.0], [1.0]]))
    prediction = exact.predict(x[:1])[0]
    print(f"intercept {intercept:.3f}, slope {at_one - intercept:.3f}")
    print(f"first row: prediction {prediction:.3f}, observed {y[0]:.3f}")
    for name, (lower, upper) in {
        "prediction interval, z times sigma": prediction_interval(simple, x[:1]),
        "prediction interval, t with leverage": prediction_interval(exact, x[:1]),
        "confidence interval for the mean": confidence_interval(exact, x[:1]),
    }.items():
        print(f"95% {name}: {lower[0]:.3f} to {upper[0]:.3f}, half-width {upper[0] - prediction:.3f}")
    plot(exact, x, y).savefig(picture, dpi=130)
    print(f"plot: {picture}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
