"""Accuracy, coverage and width for several groupings at once, in one Spark action."""

import math
from collections.abc import Sequence
from typing import Any

from pyspark.sql import Column, DataFrame, Row, Window
from pyspark.sql import functions as F

from tripspan.errors import InputError
from tripspan.intervals.levels import bound_names, check_levels, level_name
from tripspan.intervals.scores import finite, interval_score
from tripspan.spark.columns import COLUMNS, named, number, require_batch, type_of

# Widths are counted in bins this far apart, relatively, which bounds the error of their median.
MEDIAN_ERROR = 0.001
MAX_RESULTS = 200_000


def interval_metrics(
    df: DataFrame,
    label_col: str,
    prediction_col: str | None,
    levels: Sequence[float],
    by: Sequence[Sequence[str]] = ((),),
    crps_col: str | None = None,
    medians: bool = True,
) -> list[dict[str, Any]]:
    """A dict for each group of each grouping, in order; `[]` groups all rows. SMAPE is a percentage.

    `rows` counts the labelled rows. One without bounds is a miss for `coverage`, is counted in `missing_bounds`, and
    is left out of the widths and the score. Only the first grouping has a `median_width`, and only with `medians`,
    which takes a second pass.
    """
    require_batch(df)
    levels, by = check_levels(levels), list(by) or [()]
    keys = {name: f"key_{place}" for place, name in enumerate(dict.fromkeys(name for each in by for name in each))}
    for name in keys:
        type_of(df, name)
    key_columns = [named(name).alias(key) for name, key in keys.items()]
    label = number(df, label_col)
    terms = _accuracy_terms(label, number(df, prediction_col) if prediction_col else F.lit(None).cast("double"))
    if crps_col:
        crps = number(df, crps_col)
        terms |= {"crps": F.when(finite(crps), crps), "crps_rows": finite(crps).cast("long")}
    for place, level in enumerate(levels):
        bounds = [number(df, name) for name in bound_names(level)]
        terms |= {f"{name}_{place}": term for name, term in _interval_terms(label, bounds, level).items()}
    labelled = [F.when(finite(label), term).alias(name) for name, term in terms.items()]
    rows = df.select(*key_columns, *labelled, F.lit(1).alias("all_rows"))

    # Sum once over the finest groups, and roll those few rows up into each grouping.
    sums = [F.sum(name).alias(name) for name in (*terms, "all_rows")]
    finest = rows.groupBy(*keys.values()).agg(*sums).withColumn("grouping", _each(len(by)))
    own_keys = [
        F.when(F.col("grouping").isin([place for place, each in enumerate(by) if name in each]), F.col(key)).alias(key)
        for name, key in keys.items()
    ]
    totals = finest.groupBy("grouping", *own_keys).agg(*sums)
    first_keys = [keys[name] for name in dict.fromkeys(by[0])]
    both = totals.unionByName(
        _median_widths(rows.where(F.lit(medians)), first_keys, len(levels)), allowMissingColumns=True
    )
    found = both.groupBy("grouping", *keys.values()).agg(*sums, *_median_columns(len(levels)))
    collected = found.orderBy("grouping", *keys.values()).limit(MAX_RESULTS + 1).collect()
    if len(collected) > MAX_RESULTS:
        raise InputError(f"These groupings make more than {MAX_RESULTS:,} groups. Group by something coarser.")
    return [_describe(row, {name: row[keys[name]] for name in by[row.grouping]}, levels) for row in collected]


def _each(count: int) -> Column:
    return F.explode(F.array(*map(F.lit, range(count))))


def _accuracy_terms(label: Column, prediction: Column) -> dict[str, Column]:
    known = F.when(finite(prediction), prediction)
    error, size = F.abs(known - label), (F.abs(known) + F.abs(label)) / 2
    return {
        "rows": F.lit(1),
        "predicted": known.isNotNull().cast("long"),
        "prediction": known,
        "error": error,
        "square": error * error,
        "relative": F.when(size > 0, error / size),
    }


def _interval_terms(label: Column, bounds: Sequence[Column], level: float) -> dict[str, Column]:
    lower, upper = bounds
    bounded = ~F.isnan(upper - lower) & (upper - lower).isNotNull()
    return {
        "bounded": bounded.cast("long"),
        "covered": (bounded & (lower <= label) & (label <= upper)).cast("long"),
        "width": F.when(bounded, upper - lower),
        "score": F.when(bounded, interval_score(label, lower, upper, level, COLUMNS)),
    }


def _median_widths(rows: DataFrame, keys: Sequence[str], levels: int) -> DataFrame:
    widths = rows.select(*keys, F.posexplode(F.array(*(f"width_{place}" for place in range(levels)))))
    width = F.col("col")
    # The logarithm of zero is null, which sorts first; that of infinity is capped, to fit a long.
    bin_of = F.floor(F.least(F.log(width), F.when(width > 0, 1e6)) / MEDIAN_ERROR).alias("bin")
    bins = widths.where(width.isNotNull()).groupBy(*keys, "pos", bin_of)
    counted = bins.agg(F.count("*").alias("count"), F.min(width).alias("median"))
    group = Window.partitionBy(*keys, "pos").orderBy("bin")
    up_to = F.sum("count").over(group.rowsBetween(Window.unboundedPreceding, Window.currentRow))
    total = F.sum("count").over(group.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing))
    # The bins of the two middle rows, which are one row when the count is odd.
    holds = [(up_to - F.col("count") < rank) & (rank <= up_to) for rank in (F.ceil(total / 2), F.floor(total / 2) + 1)]
    middle = counted.withColumn("middle", holds[0] | holds[1]).where("middle")
    return middle.select(F.lit(0).alias("grouping"), *keys, "pos", "median")


def _median_columns(levels: int) -> list[Column]:
    return [F.avg(F.when(F.col("pos") == place, F.col("median"))).alias(f"median_{place}") for place in range(levels)]


def _describe(row: Row, group: dict[str, Any], levels: Sequence[float]) -> dict[str, Any]:
    def mean(total: str, count: str, factor: float = 1) -> float | None:
        return factor * (row[total] or 0) / row[count] if row[count] else None

    rows, square = row["rows"] or 0, mean("square", "predicted")
    return {
        "by": {name: _plain(value) for name, value in group.items()},
        "rows": rows,
        "unlabelled_rows": (row["all_rows"] or 0) - rows,
        "mae": mean("error", "predicted"),
        "rmse": None if square is None else math.sqrt(square),
        "smape": mean("relative", "predicted", 100),
        "mean_prediction": mean("prediction", "predicted"),
        **({"crps": mean("crps", "crps_rows")} if "crps" in row else {}),
        "levels": {
            level_name(level): {
                "coverage": mean(f"covered_{place}", "rows"),
                "mean_width": mean(f"width_{place}", f"bounded_{place}"),
                "median_width": row[f"median_{place}"],
                "interval_score": mean(f"score_{place}", f"bounded_{place}"),
                "missing_bounds": rows - (row[f"bounded_{place}"] or 0),
            }
            for place, level in enumerate(levels)
        },
    }


def _plain(value: Any) -> Any:
    """Dates and decimals become text, which JSON can hold."""
    return value if value is None or isinstance(value, bool | int | float | str) else str(value)
