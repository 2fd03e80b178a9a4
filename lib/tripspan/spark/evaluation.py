"""What the evaluator reports: one figure to tune by, or a table by group and level."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame

from tripspan.errors import InputError, SettingsError
from tripspan.intervals.levels import level_name
from tripspan.intervals.options import CommonOptions, as_tuple
from tripspan.saving import saved
from tripspan.spark.metrics import interval_metrics

METRICS = ("interval_score", "coverage", "mean_width", "median_width", "crps")


@saved("evaluator_options")
@dataclass(frozen=True)
class EvaluatorOptions(CommonOptions):
    metric: str = "interval_score"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metric not in METRICS:
            raise SettingsError(f"metric must be one of {', '.join(METRICS)}, not {self.metric!r}.")


def metrics_table(df: DataFrame, options: EvaluatorOptions, by: Any = None) -> pd.DataFrame:
    """Indexed by the groups and the level. Point errors and CRPS are there if their columns are."""
    names = list(as_tuple(by))
    prediction, crps = (name if name in df.columns else None for name in (options.prediction_col, "crps"))
    groups = interval_metrics(df, options.label_col, prediction, options.confidence, [names], crps)
    if not any(group["rows"] for group in groups):
        raise InputError(f"No row has a label in {options.label_col!r}, so there is nothing to evaluate.")
    figures = {
        (*group["by"].values(), level): {
            "rows": group["rows"],
            **group["levels"][level_name(level)],
            **{name: group[name] for name in ("mae", "rmse") * bool(prediction) + ("crps",) * bool(crps)},
        }
        for group in groups
        for level in options.confidence
    }
    keys = pd.DataFrame(list(figures), columns=[*names, "confidence"])
    return pd.DataFrame(list(figures.values()), keys.set_index(list(keys)).index)


def evaluate(df: DataFrame, options: EvaluatorOptions) -> float:
    """The metric over all rows, averaged over the levels."""
    if options.metric == "crps" and "crps" not in df.columns:
        raise InputError("There is no crps column to average. Fit with ConformalIntervals(crps=True).")
    return float(metrics_table(df, options)[options.metric].astype(float).mean())
