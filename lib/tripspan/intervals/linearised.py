"""Predictive variance of a model that is linear in its parameters, or is treated as if it were.

Linear regression, the delta method and a Bayesian last layer differ only in their design matrix (the inputs, a
network's gradients, its hidden units) and in the covariance that they give the parameters.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tripspan.errors import TooFewRowsError
from tripspan.saving import saved

# A direction with less than this share of the largest one's sum of squares is collinearity and rounding.
_RANK_TOLERANCE = 1e-12


@saved("linearised")
@dataclass(frozen=True)
class Linearised:
    """The parameters' covariance is `root @ root.T`."""

    root: np.ndarray
    noise_variance: float
    degrees_of_freedom: float

    def variance_of_mean(self, design: np.ndarray) -> np.ndarray:
        """Uncertainty about the fitted mean alone: what a confidence interval is made from."""
        spread = design @ self.root
        return np.einsum("ij,ij->i", spread, spread)

    def variance(self, design: np.ndarray) -> np.ndarray:
        """Uncertainty about one new outcome: what a prediction interval is made from."""
        return self.noise_variance + self.variance_of_mean(design)


@dataclass(frozen=True)
class Spectrum:
    """All that a fit needs of design X and target y: X'X as eigenvalues and axes, X'y along those axes, and y'y."""

    eigenvalues: np.ndarray
    axes: np.ndarray
    projections: np.ndarray
    squares: float
    rows: int

    @classmethod
    def of(cls, blocks: Iterable[tuple[np.ndarray, np.ndarray]]) -> "Spectrum":
        """From (design, target) a block of rows at a time."""
        rows, products = 0, np.zeros(())
        for design, target in blocks:
            both = np.column_stack([design, target]).astype(np.float64, copy=False)
            rows, products = rows + len(both), products + both.T @ both
        eigenvalues, axes = np.linalg.eigh(products[:-1, :-1])
        eigenvalues[eigenvalues < _RANK_TOLERANCE * eigenvalues[-1]] = 0
        return cls(eigenvalues, axes, axes.T @ products[:-1, -1], float(products[-1, -1]), rows)

    def inverse(self, ridge: float) -> np.ndarray:
        """The eigenvalues of the pseudo-inverse of X'X + ridge I."""
        shifted = self.eigenvalues + ridge
        return 1 / np.where(shifted > 0, shifted, np.inf)

    def solve(self, ridge: float) -> tuple[np.ndarray, float]:
        """The ridge regression's coefficients and its sum of squared residuals."""
        along = self.projections * self.inverse(ridge)
        return self.axes @ along, max(self.squares - along @ (2 * self.projections - self.eigenvalues * along), 0.0)


def sampling_variance(spectrum: Spectrum, squared_residuals: float, ridge: float = 0) -> Linearised:
    """How a least-squares fit varies between samples: s^2 (X'X)^-1, or its sandwich form under weight decay."""
    inverse = spectrum.inverse(ridge)
    fitted_share = spectrum.eigenvalues * inverse
    parameters = float(np.sum(2 * fitted_share - fitted_share**2))
    freedom = round(spectrum.rows - parameters, 6)
    if freedom < 1:
        raise TooFewRowsError(
            f"{spectrum.rows} rows leave nothing over to estimate the noise of this model. "
            f"It takes at least {math.ceil(round(parameters, 6)) + 1}."
        )
    noise = squared_residuals / freedom
    return Linearised(spectrum.axes * np.sqrt(noise * fitted_share * inverse), noise, freedom)


def posterior(spectrum: Spectrum) -> tuple[np.ndarray, Linearised]:
    """Mean coefficients and predictive variance under the Gaussian prior and noise that make the data likeliest."""

    def noise_given(ridge: float) -> float:
        return max(spectrum.squares - spectrum.projections**2 @ spectrum.inverse(ridge), 1e-30) / spectrum.rows

    def log_evidence(ridge: float) -> float:
        return -spectrum.rows * math.log(noise_given(ridge)) - np.log1p(spectrum.eigenvalues / ridge).sum()

    # The ridge is the noise variance over the prior variance.
    ridge = max(spectrum.eigenvalues[-1] * np.logspace(-10, 1, 111), key=log_evidence)
    noise = noise_given(ridge)
    root = spectrum.axes * np.sqrt(noise * spectrum.inverse(ridge))
    return spectrum.solve(ridge)[0], Linearised(root, noise, math.inf)
