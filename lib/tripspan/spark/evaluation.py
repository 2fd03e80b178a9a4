"""What the evaluator reports: one figure to tune by, or a table by group and level."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame

from tripspan.errors import InputError, SettingsError
from tripspan.intervals.levels import check_levels, level_name, levels_among
from tripspan.intervals.options import CommonOptions, as_tuple, check_names
from tripspan.saving import saved
from tripspan.spark.metrics import interval_metrics

METRICS = ("interval_score", "coverage", "mean_width", "median_width", "crps")


@saved("evaluator_options")
@dataclass(frozen=True)
class EvaluatorOptions:
    label_col: str = CommonOptions.label_col
    prediction_col: str = CommonOptions.prediction_col
    # None stands for the levels whose bounds the data holds.
    confidence: tuple[float, ...] | None = None
    metric: str = "interval_score"

    def __post_init__(self) -> None:
        check_names(self.label_col, self.prediction_col)
        if self.confidence is not None:
            object.__setattr__(self, "confidence", check_levels(self.confidence))
        if self.metric not in METRICS:
            raise SettingsError(f"metric must be one of {', '.join(METRICS)}, not {self.metric!r}.")


def metrics_table(df: DataFrame, options: EvaluatorOptions, by: Any = None) -> pd.DataFrame:
    """Indexed by the groups and the level. Point errors and CRPS are there if their columns are."""
    names, levels = list(as_tuple(by)), options.confidence or levels_among(df.columns) or CommonOptions.confidence
    prediction, crps = (name if name in df.columns else None for name in (options.prediction_col, "crps"))
    groups = interval_metrics(df, options.label_col, prediction, levels, [names], crps)
    if not any(group["rows"] for group in groups):
        raise InputError(f"No row has a label in {options.label_col!r}, so there is nothing to evaluate.")
    figures = {
        (*group["by"].values(), level): {
            "rows": group["rows"],
            **group["levels"][level_name(level)],
            **{name: group[name] for name in ("mae", "rmse") * bool(prediction) + ("crps",) * bool(crps)},
        }
        for group in groups
        for level in levels
    }
    keys = pd.DataFrame(list(figures), columns=[*names, "confidence"])
    table = pd.DataFrame(list(figures.values()), keys.set_index(list(keys)).index)
    # A row without bounds says nothing of its label. Leaving it out would reward giving up on the hard rows.
    return table.assign(interval_score=table["interval_score"].mask(table["missing_bounds"] > 0, math.inf))


def evaluate(df: DataFrame, options: EvaluatorOptions) -> float:
    """The metric over all rows, averaged over the levels: by default 90%, or without it, those that are there."""
    if options.metric == "crps" and "crps" not in df.columns:
        raise InputError("There is no crps column to average. Fit with ConformalIntervals(crps=True).")
    if options.confidence is None and set(CommonOptions.confidence) <= set(levels_among(df.columns)):
        options = replace(options, confidence=CommonOptions.confidence)
    table = metrics_table(df, options)
    if options.metric != "coverage" and (missing := table["missing_bounds"].max()):
        warnings.warn(
            f"{missing:,} labelled rows have no bounds, so {options.metric} is infinite. Fill in what they lack, or "
            "leave them out for every model that you compare.",
            stacklevel=3,
        )
        return math.inf
    return float(table[options.metric].astype(float).mean())
