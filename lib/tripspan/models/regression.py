"""Linear regression, the delta method and a Bayesian last layer: models that state their whole predictive variance."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from tripspan.intervals.linearised import Linearised, Spectrum, posterior, sampling_variance
from tripspan.models.base import MeanAndVariance, TrainingData, blocks, in_blocks, random_numbers, values_in_blocks
from tripspan.models.network import Network
from tripspan.models.options import BayesianOptions, DeltaOptions, LinearOptions
from tripspan.models.scaling import InputScale, TargetScale
from tripspan.models.small_network import WEIGHT_DECAY, fit_small_network, jacobian, with_intercept
from tripspan.saving import saved

_BLOCK_ROWS = 2_048


class _Linearisable(ABC):
    """A model whose standardised output has the variance that `uncertainty` gives to its design matrix."""

    target: TargetScale
    uncertainty: Linearised

    @abstractmethod
    def _output(self, x: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _design(self, x: np.ndarray) -> np.ndarray: ...

    @property
    def degrees_of_freedom(self) -> float:
        return self.uncertainty.degrees_of_freedom

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.target.restore(values_in_blocks(self._output, x, _BLOCK_ROWS))

    def predict_with_variance(self, x: np.ndarray) -> MeanAndVariance:
        def moments(block: np.ndarray) -> MeanAndVariance:
            return self._output(block), self.uncertainty.variance(self._design(block))

        return self.target.restore_moments(*in_blocks(moments, x, _BLOCK_ROWS))


@saved("linear")
@dataclass(frozen=True)
class Linear(_Linearisable):
    """`coefficients` are on the standardised scales, the intercept last."""

    inputs: InputScale
    coefficients: np.ndarray
    target: TargetScale
    uncertainty: Linearised

    def variance_of_mean(self, x: np.ndarray) -> np.ndarray:
        """For a confidence interval on the fitted line. The z interval takes the line as known, and gives 0."""
        return self.uncertainty.variance_of_mean(self._design(x)) * self.target.deviation**2

    def _output(self, x: np.ndarray) -> np.ndarray:
        return self._design(x) @ self.coefficients

    def _design(self, x: np.ndarray) -> np.ndarray:
        return with_intercept(self.inputs.apply(x))


@dataclass(frozen=True)
class _LinearisedNetwork(_Linearisable):
    network: Network
    target: TargetScale
    uncertainty: Linearised

    def _output(self, x: np.ndarray) -> np.ndarray:
        return self.network.output(x)


@saved("delta")
class Delta(_LinearisedNetwork):
    def _design(self, x: np.ndarray) -> np.ndarray:
        return jacobian(self.network, x)


@saved("bayesian")
class Bayesian(_LinearisedNetwork):
    """`network` ends in the posterior mean of its last layer."""

    def _design(self, x: np.ndarray) -> np.ndarray:
        return with_intercept(self.network.hidden(x))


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
    residuals = network.target.apply(y) - values_in_blocks(network.output, x, _BLOCK_ROWS)
    spectrum = Spectrum.of((jacobian(network, x[rows]), residuals[rows]) for rows in blocks(len(y), _BLOCK_ROWS))
    uncertainty = sampling_variance(spectrum, spectrum.squares, WEIGHT_DECAY)
    return Delta(network, network.target, _single_precision(uncertainty))


def fit_bayesian(data: TrainingData, options: BayesianOptions, network: Network) -> Bayesian:
    """Keep the hidden layer and put a posterior on the last, on the scale that the network was trained on."""
    x, y = data.x[: options.max_rows], data.y[: options.max_rows]
    target = network.target
    spectrum = Spectrum.of(
        (with_intercept(network.hidden(x[rows])), target.apply(y[rows])) for rows in blocks(len(y), _BLOCK_ROWS)
    )
    mean, uncertainty = posterior(spectrum)
    refitted = replace(network, output_weights=mean[:-1, None], output_biases=mean[-1:])
    return Bayesian(refitted, target, _single_precision(uncertainty))


def _single_precision(uncertainty: Linearised) -> Linearised:
    """A network's design is float32, and a wide product with it is twice as fast if it stays so."""
    return replace(uncertainty, root=uncertainty.root.astype(np.float32))
