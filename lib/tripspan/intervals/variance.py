"""The variance-plus-noise rule over named columns. It assumes normal errors, and so guarantees nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tripspan.errors import SettingsError
from tripspan.intervals.columns import Columns, numbers
from tripspan.intervals.levels import bound_names
from tripspan.intervals.noise import InherentNoise, check_groups, normal_bounds
from tripspan.intervals.options import (
    CommonOptions,
    as_tuple,
    beyond_limits,
    check_limits,
    check_names,
    require_within_limits,
)
from tripspan.intervals.scores import ARRAYS, Arithmetic, Lookup, finite
from tripspan.saving import saved

MAX_NOISE_GROUPS = 1_000


@saved("variance_options")
@dataclass(frozen=True)
class VarianceOptions(CommonOptions):
    # The model's own variance, such as that across its trees. Without it, the noise alone sets the width.
    variance_col: str | None = None
    noise_groups: int = 1
    floor: float | None = None
    ceiling: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_names(*as_tuple(self.variance_col))
        check_limits(self.floor, self.ceiling)
        check_groups(self.noise_groups)
        if self.noise_groups > MAX_NOISE_GROUPS:
            raise SettingsError(f"noise_groups can be at most {MAX_NOISE_GROUPS:,}, not {self.noise_groups:,}.")

    def bounds(self, number: Lookup, noise: Any, arithmetic: Arithmetic) -> tuple[dict[str, Any], Any]:
        """The bounds, and which rows have the inputs for them."""
        prediction, variance = number(self.prediction_col), number(self.variance_col) if self.variance_col else 0.0
        found = {
            name: arithmetic.clip(bound, self.floor, self.ceiling)
            for level in self.confidence
            for name, bound in zip(bound_names(level), normal_bounds(prediction, variance + noise, level), strict=True)
        }
        return found, finite(prediction, variance) & (variance >= 0)


@saved("variance_plus_noise")
@dataclass(frozen=True, eq=False)
class VarianceRule:
    options: VarianceOptions
    noise: InherentNoise
    bad_rows: int = 0

    @classmethod
    def fit(cls, columns: Columns, options: VarianceOptions) -> "VarianceRule":
        prediction, label = numbers(columns, options.prediction_col), numbers(columns, options.label_col)
        good = finite(prediction, label)
        require_within_limits(beyond_limits(label[good], options.floor, options.ceiling).sum(), good.sum(), options)
        return cls(options, InherentNoise.fit(prediction[good], label[good], options.noise_groups), int((~good).sum()))

    def bounds(self, columns: Columns) -> dict[str, np.ndarray]:
        noise = self.noise.variance(numbers(columns, self.options.prediction_col))
        with np.errstate(invalid="ignore"):
            found, good = self.options.bounds(lambda name: numbers(columns, name), noise, ARRAYS)
        return {name: np.where(good, bound, np.nan) for name, bound in found.items()}

    @property
    def notes(self) -> list[str]:
        return [f"{self.bad_rows:,} rows were left out for a null, NaN or infinite value."] * bool(self.bad_rows)
