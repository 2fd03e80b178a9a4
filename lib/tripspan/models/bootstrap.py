"""Small networks, each fitted to its own resample of the rows, with the variance across them."""

from dataclasses import dataclass

import numpy as np

from tripspan.models.base import MeanAndVariance, TrainingData, ensemble_moments, in_blocks, random_numbers
from tripspan.models.network import Network
from tripspan.models.options import BootstrapOptions
from tripspan.models.small_network import fit_small_network
from tripspan.saving import saved

_BLOCK_ROWS = 8_192


@saved("bootstrap")
@dataclass(frozen=True)
class Bootstrap:
    members: list[Network]

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.predict_with_variance(x)[0]

    def predict_with_variance(self, x: np.ndarray) -> MeanAndVariance:
        def moments(block: np.ndarray) -> MeanAndVariance:
            return ensemble_moments(member.predict(block)[:, None] for member in self.members)

        mean, variance = in_blocks(moments, x, _BLOCK_ROWS)
        return mean, variance * len(self.members) / (len(self.members) - 1)


def fit_member(data: TrainingData, options: BootstrapOptions, seed: int, number: int) -> Network:
    rng = random_numbers(seed, number)
    count = min(len(data.y), options.max_rows)
    rows = rng.integers(count, size=count)
    return fit_small_network(data.x[rows], data.y[rows], options.units, options.iterations, options.log_target, rng)
