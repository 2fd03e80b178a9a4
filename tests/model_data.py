"""Simulated regression problems for the model tests."""

import numpy as np

from tripspan.models.base import TrainingData
from tripspan.models.options import ModelOptions

SMALL = ModelOptions(
    forest={"trees": 20},
    boosting={"trees": 40},
    network={"units": 16, "steps": 100},
    delta={"units": 4, "iterations": 50},
    bootstrap={"members": 3, "units": 4, "iterations": 30},
)


def truth(x):
    return 600 + 150 * np.sin(x[:, 0]) + 60 * x[:, 1]


def draw(rows, seed, noise=lambda x: 30):
    """A smooth mean with normal noise. The last column is constant."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.uniform(-2, 2, (rows, 2)), np.full(rows, 3)]).astype(np.float32)
    return x, truth(x) + noise(x) * rng.normal(size=rows)


def training(rows, seed=0, **how):
    return TrainingData(*draw(rows, seed, **how), *draw(max(rows // 5, 1), seed + 1000, **how))


def coverage(y, bounds):
    return np.mean((bounds[0] <= y) & (y <= bounds[1]))
