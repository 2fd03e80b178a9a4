"""Networks of one tanh layer, scored in NumPy from exported weights."""

from dataclasses import dataclass

import numpy as np

from tripspan.models.base import MeanAndVariance, in_blocks, values_in_blocks
from tripspan.models.scaling import InputScale, TargetScale
from tripspan.saving import saved

# A block's activations fit in the processor's cache.
_BLOCK_ACTIVATIONS = 131_072
# The Gaussian network's second output, the log-variance of the standardised target, is held within this of 0.
LOG_VARIANCE_LIMIT = 12.0


@saved("network")
@dataclass(frozen=True)
class Network:
    """`output_weights` is units by outputs. The first output is the standardised target."""

    inputs: InputScale
    hidden_weights: np.ndarray
    hidden_biases: np.ndarray
    output_weights: np.ndarray
    output_biases: np.ndarray
    target: TargetScale

    @property
    def block_rows(self) -> int:
        return _BLOCK_ACTIVATIONS // len(self.hidden_biases)

    def hidden(self, x: np.ndarray) -> np.ndarray:
        units = self.inputs.apply(x) @ self.hidden_weights
        units += self.hidden_biases
        return np.tanh(units, out=units)

    def outputs(self, hidden: np.ndarray) -> np.ndarray:
        return (hidden @ self.output_weights + self.output_biases).astype(np.float64)

    def output(self, x: np.ndarray) -> np.ndarray:
        return self.outputs(self.hidden(x))[:, 0]

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.target.restore(values_in_blocks(self.output, x, self.block_rows))


@saved("dropout-network")
@dataclass(frozen=True)
class DropoutNetwork:
    network: Network
    rate: float

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.network.predict(x)

    def predict_with_variance(self, x: np.ndarray) -> MeanAndVariance:
        return self.network.target.restore_moments(*self.output_moments(x))

    def output_moments(self, x: np.ndarray) -> MeanAndVariance:
        """What endless passes with dropout would give: the output is a sum of independently muted terms."""
        weights = self.rate / (1 - self.rate) * self.network.output_weights[:, 0] ** 2

        def moments(block: np.ndarray) -> MeanAndVariance:
            hidden = self.network.hidden(block)
            mean = self.network.outputs(hidden)[:, 0]
            return mean, np.square(hidden, out=hidden) @ weights

        return in_blocks(moments, x, self.network.block_rows)


@saved("gaussian-network")
@dataclass(frozen=True)
class GaussianNetwork:
    network: Network

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.network.predict(x)

    def predict_with_variance(self, x: np.ndarray) -> MeanAndVariance:
        def moments(block: np.ndarray) -> MeanAndVariance:
            mean, log_variance = self.network.outputs(self.network.hidden(block)).T
            return mean, np.exp(log_variance.clip(-LOG_VARIANCE_LIMIT, LOG_VARIANCE_LIMIT))

        return self.network.target.restore_moments(*in_blocks(moments, x, self.network.block_rows))


def initial_layer(x: np.ndarray, units: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Weights and biases that put each unit's bend on a row of the standardised `x`, where it can be of use."""
    weights = rng.normal(0, x.shape[1] ** -0.5, (x.shape[1], units)).astype(np.float32)
    return weights, -np.einsum("uc,cu->u", x[rng.integers(len(x), size=units)], weights)
