"""Standardised features and errors as whole numbers.

Sums of whole numbers are exact in float64, so no distance or mean depends on the order in which it was added up:
not on the BLAS kernel that a batch size selects, and not on how rows were partitioned.
"""

from dataclasses import dataclass

import numpy as np

from tripspan.saving import saved

# Together these keep every squared distance under 2**53.
MAX_COLUMNS = 256
STEPS_PER_DEVIATION = 2**14
MAX_STEPS = 2**21

STEPS_PER_ERROR = 2**24
# Rows that lack a value lie together, and apart from nearly all that have one.
MISSING_STEPS = -4 * STEPS_PER_DEVIATION


def _fenced(values: np.ndarray) -> np.ndarray:
    """Values far beyond the middle 98% are pulled in, so that one wild row cannot set a column's scale."""
    low, high = np.quantile(values, 0.01, method="higher"), np.quantile(values, 0.99, method="lower")
    margin = 3 * (high - low)
    return values.clip(low - margin, high + margin) if margin > 0 else values


def _steps_per_unit(values: np.ndarray) -> float:
    spread = np.ptp(values)
    # Dividing by the spread first keeps the squares of very large or very small values in range.
    return float(STEPS_PER_DEVIATION / spread / np.std(values / spread)) if 1e-290 < spread < np.inf else 0.0


@saved("lattice")
@dataclass(frozen=True, eq=False)
class Lattice:
    centre: np.ndarray
    steps_per_unit: np.ndarray
    mean_error: float

    @classmethod
    def fit(cls, features: np.ndarray, errors: np.ndarray) -> "Lattice":
        present = (column[np.isfinite(column)] for column in np.ascontiguousarray(features.T))
        scales = [(np.median(each), _steps_per_unit(_fenced(each))) if len(each) else (0.0, 0.0) for each in present]
        centre, steps = np.array(scales).T.copy()
        return cls(centre, steps, float(_fenced(errors).mean()) or 1.0)

    def points(self, features: np.ndarray) -> np.ndarray:
        """Features as int32 coordinates. A column that was constant is 0 throughout."""
        steps = features - self.centre
        with np.errstate(over="ignore", invalid="ignore"):
            steps *= self.steps_per_unit
        np.copyto(steps, MISSING_STEPS, where=~np.isfinite(features))
        return np.rint(steps.clip(-MAX_STEPS, MAX_STEPS, out=steps), out=steps).astype(np.int32)

    @property
    def error_step(self) -> float:
        return self.mean_error / STEPS_PER_ERROR

    def error_steps(self, errors: np.ndarray) -> np.ndarray:
        return np.rint(errors / self.error_step)
