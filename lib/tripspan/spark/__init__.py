"""Intervals for any Spark DataFrame. Knows no taxis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tripspan.intervals.neighbours import NeighbourOptions
    from tripspan.spark.ml_stages import (
        ConformalIntervals,
        ConformalIntervalsModel,
        IntervalEvaluator,
        VarianceIntervals,
        VarianceIntervalsModel,
    )
    from tripspan.spark.predictions import with_predictions

__all__ = [
    "ConformalIntervals",
    "ConformalIntervalsModel",
    "IntervalEvaluator",
    "NeighbourOptions",
    "VarianceIntervals",
    "VarianceIntervalsModel",
    "with_predictions",
]
_HOMES = {"NeighbourOptions": "tripspan.intervals.neighbours", "with_predictions": "tripspan.spark.predictions"}


def __getattr__(name: str) -> Any:
    """Import on first use: every Spark worker loads this package, and none needs pyspark.ml."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(_HOMES.get(name, "tripspan.spark.ml_stages")), name)
    except ImportError as error:
        if not (error.name or "").startswith(("pyspark.ml", "py4j")):
            raise
    # The same classes, less only what a Pipeline needs.
    return getattr(import_module("tripspan.spark.stages"), name)
