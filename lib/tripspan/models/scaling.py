"""Inputs and targets brought to unit scale for fitting, and predictions brought back."""

from dataclasses import dataclass

import numpy as np

from tripspan.errors import InputError
from tripspan.saving import saved


@saved("input-scale")
@dataclass(frozen=True)
class InputScale:
    """A column that was constant in training has a factor of 0: nothing is known about its other values."""

    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, dtype: type = np.float32) -> "InputScale":
        spread = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0, dtype=np.float64), np.inf)
        return cls(x.mean(axis=0, dtype=np.float64).astype(dtype), (1 / spread).astype(dtype))

    def apply(self, x: np.ndarray) -> np.ndarray:
        return (x.astype(self.mean.dtype, copy=False) - self.mean) * self.factor


@saved("target-scale")
@dataclass(frozen=True)
class TargetScale:
    """The target, or log(1 + target), at mean 0 and deviation 1. `lowest` and `highest` are before standardising."""

    logarithmic: bool
    mean: float
    deviation: float
    lowest: float
    highest: float

    @classmethod
    def fit(cls, y: np.ndarray, logarithmic: bool = False) -> "TargetScale":
        z = cls(logarithmic, 0.0, 1.0, 0.0, 0.0).apply(y)
        return cls(logarithmic, float(z.mean()), float(z.std()), float(z.min()), float(z.max()))

    def apply(self, y: np.ndarray) -> np.ndarray:
        z = y.astype(np.float64)
        if self.logarithmic:
            if z.min() < 0:
                raise InputError("A negative target has no logarithm. Set log_target to false for this model.")
            z = np.log1p(z)
        return (z - self.mean) / (self.deviation if self.deviation > 1e-12 * abs(self.mean) else 1)

    def restore(self, output: np.ndarray) -> np.ndarray:
        z = output * self.deviation + self.mean
        # The exponential would turn a slight extrapolation into an absurd one.
        return np.expm1(z.clip(self.lowest, self.highest)) if self.logarithmic else z

    def restore_moments(self, output: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In the target's units: after a logarithmic fit, the median and variance of a log-normal."""
        prediction, variance = self.restore(output), variance * self.deviation**2
        if not self.logarithmic:
            return prediction, variance
        # No quantity within the target's range can vary by more than this.
        growth = np.expm1(np.minimum(variance, (self.highest - self.lowest) ** 2 / 4))
        return prediction, (prediction + 1) ** 2 * growth * (growth + 1)
