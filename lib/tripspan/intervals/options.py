"""What to calibrate and what to return, the same for Spark and for arrays."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from tripspan.errors import InputError, SettingsError, TooFewRowsError
from tripspan.intervals.levels import bound_names, check_levels, level_name, require_rows, rows_needed
from tripspan.intervals.neighbours import NeighbourOptions
from tripspan.saving import saved

MAX_THRESHOLDS = 100
# Enough for a 90% interval. A pool of groups can hide any difference between them, so each stands alone when it can.
MIN_GROUP_ROWS = 9
# For "other", which also answers for unseen groups; and for weighted groups, which a single new row can outweigh.
MIN_STEADY_ROWS = 50
# The share of the promised miss rate that may go to labels beyond the floor or the ceiling: one tail's worth.
_LIMIT_TOLERANCE = 0.5


def as_tuple(values: Any) -> tuple[Any, ...]:
    """Wherever a list is expected, None is an empty one, and a single name or number is a list of one."""
    if values is None:
        return ()
    return tuple(values) if isinstance(values, Iterable) and not isinstance(values, str) else (values,)


def check_limits(floor: Any, ceiling: Any) -> None:
    for name, limit in [("floor", floor), ("ceiling", ceiling)]:
        if limit is not None and not (isinstance(limit, Real) and math.isfinite(limit)):
            raise SettingsError(f"{name} must be a finite number or None, not {limit!r}.")
    if floor is not None and ceiling is not None and floor > ceiling:
        raise SettingsError(f"floor ({floor}) is above ceiling ({ceiling}).")


def beyond_limits(label: Any, floor: float | None, ceiling: float | None) -> Any:
    """For an array or a Spark column."""
    return (label < (-math.inf if floor is None else floor)) | (label > (math.inf if ceiling is None else ceiling))


def require_within_limits(beyond: int, rows: int, options: Any) -> None:
    """No interval can hold such a label, and wider ones make up for only a few."""
    if beyond > _LIMIT_TOLERANCE * (1 - options.confidence[-1]) * rows:
        limits = [("under floor", options.floor), ("over ceiling", options.ceiling)]
        where = " or ".join(f"{side}={limit:g}" for side, limit in limits if limit is not None)
        raise InputError(
            f"{beyond:,} of the {rows:,} calibration labels lie {where}, where no interval could hold them. "
            "Move the limit or leave it out, or clip the labels to it if they are wrong."
        )


def check_names(*names: Any) -> None:
    for name in names:
        if not isinstance(name, str):
            raise SettingsError(f"A column is given by its name, not by {name!r}.")


def check_percentiles(percentiles: Any) -> tuple[float, ...]:
    given = as_tuple(percentiles)
    for percentile in given:
        if not (isinstance(percentile, Real) and 0 < float(percentile) < 100):
            raise SettingsError(f"A percentile must be above 0 and below 100, such as 5 or 97.5, not {percentile!r}.")
    shares = check_levels([float(each) / 100 for each in given], "percentile") if given else ()
    return tuple(round(100 * share, 7) for share in shares)


def percentile_name(percentile: float) -> str:
    return f"percentile_{level_name(percentile / 100)}"


def threshold_name(threshold: float | str) -> str:
    if not isinstance(threshold, str):
        threshold = np.format_float_positional(float(threshold), trim="-").replace(".", "_").replace("-", "minus_")
    return f"probability_below_{threshold}"


@dataclass(frozen=True)
class CommonOptions:
    label_col: str = "label"
    prediction_col: str = "prediction"
    confidence: tuple[float, ...] = (0.9,)

    def __post_init__(self) -> None:
        object.__setattr__(self, "confidence", check_levels(self.confidence))
        check_names(self.label_col, self.prediction_col)


@saved("interval_options")
@dataclass(frozen=True)
class IntervalOptions(CommonOptions):
    # Difficulty: from the errors of the nearest reference rows over these columns, or from a column of one's own.
    difficulty_cols: tuple[str, ...] = ()
    spread_col: str | None = None
    group_col: str | None = None
    # A low and a high predicted quantile, read in place of the prediction.
    quantile_cols: tuple[str, ...] = ()
    weight_col: str | None = None
    two_tailed: bool = False
    floor: float | None = None
    ceiling: float | None = None
    # From the predictive distribution: percentiles (5, 50, 95), and P(label <= a number or a column).
    percentiles: tuple[float, ...] = ()
    thresholds: tuple[float | str, ...] = ()
    crps: bool = False
    neighbours: NeighbourOptions = field(default_factory=NeighbourOptions)
    # More references than this stay in Spark. None stands for as many as can travel to the workers.
    max_local_rows: int | None = None
    min_group_rows: int | None = None
    # With a time, the rows that are ranked come after those that train the model or serve as neighbours.
    time_col: str | None = None
    # Where a model is trained too: the rows held out from it, and whether at random. None lets the errors decide.
    calibration_share: float = 0.25
    shuffle: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "percentiles", check_percentiles(self.percentiles))
        for name in ("difficulty_cols", "quantile_cols", "thresholds"):
            object.__setattr__(self, name, as_tuple(getattr(self, name)))
        self._check_values()
        self._check_combinations()

    def _check_values(self) -> None:
        optional = [
            name for name in (self.spread_col, self.group_col, self.weight_col, self.time_col) if name is not None
        ]
        check_names(*self.difficulty_cols, *self.quantile_cols, *optional)
        if self.two_tailed not in (True, False) or self.crps not in (True, False):
            raise SettingsError("two_tailed and crps are either True or False.")
        check_limits(self.floor, self.ceiling)
        for name, rows in [("max_local_rows", self.max_local_rows), ("min_group_rows", self.min_group_rows)]:
            if rows is not None and not (isinstance(rows, Integral) and int(rows) >= 0):
                raise SettingsError(f"{name} must be a whole number of rows, not {rows!r}.")
        if not (isinstance(self.calibration_share, Real) and 0 < self.calibration_share < 1):
            raise SettingsError(f"calibration_share must be above 0 and below 1, not {self.calibration_share!r}.")
        if self.shuffle not in (True, False, None):
            raise SettingsError(f"shuffle is True, False or None, not {self.shuffle!r}.")
        if not isinstance(self.neighbours, NeighbourOptions):
            raise SettingsError(f"neighbours must be like NeighbourOptions(k=25), not {self.neighbours!r}.")
        if len(self.quantile_cols) not in (0, 2):
            raise SettingsError("quantile_cols takes two columns: a low quantile and a high one.")
        if len(self.thresholds) > MAX_THRESHOLDS:
            raise SettingsError(f"Give at most {MAX_THRESHOLDS} thresholds, or a column with one for each row.")
        for threshold in self.thresholds:
            if not (isinstance(threshold, str) or (isinstance(threshold, Real) and math.isfinite(threshold))):
                raise SettingsError(f"A threshold is a finite number or a column's name, not {threshold!r}.")

    def _check_combinations(self) -> None:
        if self.difficulty_cols and self.spread_col:
            raise SettingsError("difficulty_cols and spread_col are two sources of one scale. Give one of them.")
        if self.percentiles or self.thresholds or self.crps:
            self.require_distribution()
        if self.time_col and self.shuffle:
            raise SettingsError(
                "time_col holds out the latest rows, and shuffle=True a random share. Give one of them."
            )
        if self.label_col in (*self.input_cols, *self.difficulty_cols, self.group_col):
            raise SettingsError(f"The label {self.label_col!r} is unknown when predicting, so it cannot be an input.")

    def require_distribution(self) -> None:
        if self.quantile_cols:
            raise SettingsError(
                "Percentiles, thresholds and CRPS need a point prediction, and quantile_cols gives two quantiles. "
                "Use their distance as spread_col instead."
            )

    @property
    def limits(self) -> tuple[float, float]:
        return -math.inf if self.floor is None else self.floor, math.inf if self.ceiling is None else self.ceiling

    @property
    def search_options(self) -> NeighbourOptions:
        return replace(self.neighbours, allow_missing=True)

    @property
    def edge_cols(self) -> tuple[str, ...]:
        return self.quantile_cols or (self.prediction_col,)

    @property
    def input_cols(self) -> tuple[str, ...]:
        """The numbers without which a row has no bounds."""
        return (*self.edge_cols, *as_tuple(self.spread_col), *as_tuple(self.weight_col))

    @property
    def output_cols(self) -> tuple[str, ...]:
        return (
            *(name for level in self.confidence for name in bound_names(level)),
            *map(percentile_name, self.percentiles),
            *dict.fromkeys(map(threshold_name, self.thresholds)),
            *(["crps"] if self.crps else []),
        )

    @property
    def ranked_levels(self) -> tuple[float, ...]:
        """The levels whose ranks must be kept exactly."""
        return (*self.confidence, *(max(each, 100 - each) / 100 for each in self.percentiles))

    @property
    def rows_needed(self) -> int:
        return max(rows_needed(self.confidence[-1], self.two_tailed), *map(rows_needed, self.ranked_levels))

    @property
    def group_rows(self) -> int:
        """The fewest rows with which a group is calibrated alone."""
        if self.weight_col:
            return self.other_rows
        if self.min_group_rows is None:
            return MIN_GROUP_ROWS
        return max(self.min_group_rows, min(MIN_GROUP_ROWS, self.rows_needed))

    @property
    def other_rows(self) -> int:
        """The fewest with which small and null groups are calibrated together, without the rest."""
        return max(MIN_STEADY_ROWS if self.min_group_rows is None else self.min_group_rows, self.rows_needed)

    def require_rows(self, count: int, bad_rows: int = 0, reference_rows: int = 0) -> None:
        reasons = {"unusable": bad_rows, "as neighbours": reference_rows}
        aside = [f"{rows:,} {reason}" for reason, rows in reasons.items() if rows]
        what = "calibration rows" + (f" besides those set aside ({', '.join(aside)})" if aside else "")
        require_rows(count, self.confidence, self.two_tailed, what)
        if count < self.rows_needed:
            raise TooFewRowsError(
                f"These percentiles need at least {self.rows_needed:,} {what}, and there are {count:,}. "
                "Give more rows or ask for percentiles nearer to 50."
            )
