"""Linear regression, the delta method and a Bayesian last layer: models that state their whole predictive variance."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tripspan.intervals.linearised import Linearised, Spectrum, posterior, sampling_variance
from tripspan.models.base import MeanAndVariance, TrainingData, blocks, in_blocks, random_numbers
from tripspan.models.network import Network
from tripspan.models.options import BayesianOptions, DeltaOptions, LinearOptions
from tripspan.models.scaling import InputScale, TargetScale
from tripspan.models.small_network import WEIGHT_DECAY, fit_small_network, jacobian, with_intercept
from tripspan.saving import saved

_BLOCK_ROWS = 2_048


class _Analytic:
    """A model whose standardised output has the variance that `uncertainty` gives to its `design`."""

    uncertainty: Linearised

    @property
    def degrees_of_freedom(self) -> float:
        return self.uncertainty.degrees_of_freedom

    def predict(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _variance(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def predict_with_variance(self, x: np.ndarray) -> MeanAndVariance:
        return in_blocks(lambda block: (self.predict(block), self._variance(block)), x, _BLOCK_ROWS)


@saved("linear")
@dataclass(frozen=True)
class Linear(_Analytic):
    """`coefficients` are on the standardised scales, the intercept last."""

    inputs: InputScale
    coefficients: np.ndarray
    target: TargetScale
    uncertainty: Linearised

    def predict(self, x: np.ndarray) -> np.ndarray:
        output = np.empty(len(x))
        for rows in blocks(len(x), _BLOCK_ROWS):
            output[rows] = self._design(x[rows]) @ self.coefficients
        return self.target.restore(output)

    def variance_of_mean(self, x: np.ndarray) -> np.ndarray:
        """For a confidence interval on the fitted line. The z interval takes the line as known, and gives 0."""
        return self.uncertainty.variance_of_mean(self._design(x)) * self.target.deviation**2

    def _design(self, x: np.ndarray) -> np.ndarray:
        return with_intercept(self.inputs.apply(x))

    def _variance(self, x: np.ndarray) -> np.ndarray:
        return self.uncertainty.variance(self._design(x)) * self.target.deviation**2


@saved("delta")
@dataclass(frozen=True)
class Delta(_Analytic):
    network: Network
    uncertainty: Linearised

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.network.predict(x)

    def _variance(self, x: np.ndarray) -> np.ndarray:
        return self.uncertainty.variance(jacobian(self.network, x)) * self.network.target.deviation**2


@saved("bayesian")
@dataclass(frozen=True)
class Bayesian(_Analytic):
    """`network` ends in the posterior mean of its last layer."""

    network: Network
    uncertainty: Linearised

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.network.predict(x)

    def _variance(self, x: np.ndarray) -> np.ndarray:
        return self.uncertainty.variance(with_intercept(self.network.hidden(x))) * self.network.target.deviation**2


def fit_linear(x: np.ndarray, y: np.ndarray, options: LinearOptions) -> Linear:
    inputs, target = InputScale.fit(x, np.float64), TargetScale.fit(y)
    spectrum = Spectrum.of(
        (with_intercept(inputs.apply(x[rows])), target.apply(y[rows])) for rows in blocks(len(y), _BLOCK_ROWS)
    )
    coefficients, squared_residuals = spectrum.solve(ridge=0)
    uncertainty = sampling_variance(spectrum, squared_residuals)
    if options.interval == "z":
        uncertainty = Linearised(uncertainty.root[:, :0], uncertainty.noise_variance, math.inf)
    return Linear(inputs, coefficients, target, uncertainty)


def fit_delta(data: TrainingData, options: DeltaOptions, seed: int) -> Delta:
    x, y = data.x[: options.max_rows], data.y[: options.max_rows]
    network = fit_small_network(x, y, options.units, options.iterations, log_target=False, rng=random_numbers(seed))
    residuals = network.target.apply(y) - network.target.apply(network.predict(x))
    spectrum = Spectrum.of((jacobian(network, x[rows]), residuals[rows]) for rows in blocks(len(y), _BLOCK_ROWS))
    return Delta(network, _single_precision(sampling_variance(spectrum, spectrum.squares, WEIGHT_DECAY)))


def fit_bayesian(data: TrainingData, options: BayesianOptions, network: Network) -> Bayesian:
    """Keep the hidden layer and refit the last, on the target's own scale, where the posterior is exactly normal."""
    x, y = data.x[: options.max_rows], data.y[: options.max_rows]
    target = TargetScale.fit(y)
    spectrum = Spectrum.of(
        (with_intercept(network.hidden(x[rows])), target.apply(y[rows])) for rows in blocks(len(y), _BLOCK_ROWS)
    )
    mean, uncertainty = posterior(spectrum)
    refitted = replace(network, output_weights=mean[:-1, None], output_biases=mean[-1:], target=target)
    return Bayesian(refitted, _single_precision(uncertainty))


def _single_precision(uncertainty: Linearised) -> Linearised:
    """A network's design is float32, and a wide product with it is twice as fast if it stays so."""
    return replace(uncertainty, root=uncertainty.root.astype(np.float32))
