"""Split conformal calibration of a DataFrame, without pyspark.ml."""

from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tripspan.errors import SettingsError
from tripspan.intervals import conformal, drift
from tripspan.intervals.calibration import Calibration
from tripspan.intervals.neighbours import PartitionedNeighbours
from tripspan.intervals.options import IntervalOptions
from tripspan.intervals.scores import usable
from tripspan.spark import ranks
from tripspan.spark.bounds import with_bounds
from tripspan.spark.columns import group_name, kept, number, require_batch
from tripspan.spark.ranking import neighbours_of, rank_in_spark, with_halves
from tripspan.storage import Location

__all__ = ["calibrate", "update", "with_bounds"]

# With `ranks.FEW_ROWS`, the most that the driver gathers to calibrate by itself.
FEW_VALUES = 2_000_000


def calibrate(
    df: DataFrame, options: IntervalOptions, *, references: DataFrame | None = None, folder: Location | None = None
) -> Calibration:
    """Rank labelled rows that the model has not seen.

    With `difficulty_cols`, neighbours come from `references`, which must share no row with `df`, or else from half
    of `df`. References too many for a worker are written to `folder`, or without one stay a DataFrame.
    """
    rows, plain = _narrow(df, options)
    neighbours = None
    if references is not None:
        if not options.difficulty_cols:
            raise SettingsError("References are neighbours to search among, so they need difficulty_cols.")
        known, theirs = _narrow(references, replace(options, group_col=None, weight_col=None))
        with kept(known):
            neighbours = neighbours_of(known.where("good"), theirs, folder)
    with kept(rows):
        return replace(_fit(rows, plain, neighbours, folder), options=options)


def update(df: DataFrame, calibration: Calibration) -> tuple[Calibration, drift.Drift]:
    """As `intervals.drift.update`: rank the new rows in place of the old, and say how the old bounds did on them."""
    drift.require_unweighted(calibration.options)
    rows, plain = _narrow(df, calibration.options)
    with kept(rows):
        renewed = replace(_fit(rows, plain, calibration.neighbours, None), options=calibration.options)
        bounded = with_bounds(rows.where("good"), replace(calibration, options=plain))
        hits = [hit for level in plain.confidence for hit in drift.hits(F.col(plain.label_col), bounded, level)]
        (sums,) = bounded.agg(*(F.sum(hit.cast("long")) for hit in hits)).collect()
    counts = {level: sums[2 * place : 2 * place + 2] for place, level in enumerate(plain.confidence)}
    return renewed, drift.judge(calibration, renewed.rows, counts)


def _narrow(df: DataFrame, options: IntervalOptions) -> tuple[DataFrame, IntervalOptions]:
    """Only what calibration reads, under plain names, and `good`; with the options that use those names."""
    require_batch(df)
    names = {name: f"x{place}" for place, name in enumerate(dict.fromkeys((options.label_col, *options.input_cols)))}
    plain = replace(
        options,
        label_col=names[options.label_col],
        prediction_col=names[options.edge_cols[0]],
        difficulty_cols=tuple(names[name] for name in options.difficulty_cols),
        quantile_cols=tuple(names[name] for name in options.quantile_cols),
        spread_col=options.spread_col and names[options.spread_col],
        weight_col=options.weight_col and names[options.weight_col],
        group_col=options.group_col and "group",
        thresholds=(),
        crps=False,
    )
    group = group_name(df, options.group_col) if options.group_col else F.lit(None).cast("string")
    rows = df.select(group.alias("group"), *(number(df, name).alias(alias) for name, alias in names.items()))
    return rows.withColumn("good", F.coalesce(usable(plain, F.col, labelled=True), F.lit(False))), plain


def _fit(rows: DataFrame, options: IntervalOptions, neighbours: Any, folder: Location | None) -> Calibration:
    few = _gather(rows, options, neighbours)
    if few is not None:
        return conformal.calibrate(few, options, neighbours)
    if options.difficulty_cols and neighbours is None:
        with kept(with_halves(rows, options)) as marked:
            return rank_in_spark(marked, options, None, folder)
    return rank_in_spark(rows.withColumn("reference", F.lit(False)), options, neighbours, folder)


def _gather(rows: DataFrame, options: IntervalOptions, neighbours: Any) -> dict[str, np.ndarray] | None:
    """The rows as arrays, if they are few: one action then does what would take several."""
    if isinstance(neighbours, PartitionedNeighbours):
        return None
    names = [name for name in rows.columns if name not in ("group", "good")]
    most = min(ranks.FEW_ROWS, FEW_VALUES // len(names))
    if options.difficulty_cols and neighbours is None and options.max_local_rows is not None:
        most = min(most, options.max_local_rows)
    lists = rows.limit(most + 1).groupBy("group").agg(F.flatten(F.collect_list(F.array(*names))).alias("values"))
    whole = lists.agg(F.collect_list(F.struct("group", "values")).alias("all"), F.sum(F.size("values")).alias("size"))
    # Rows that turn out to be too many are not worth sending.
    ((found,),) = whole.select(F.when(F.coalesce("size", F.lit(0)) <= most * len(names), F.col("all"))).collect()
    if found is None:
        return None
    table = np.array([value for _, values in found for value in values], float).reshape(-1, len(names))
    groups = np.array([group for group, _ in found], object).repeat([len(values) // len(names) for _, values in found])
    return {"group": groups, **dict(zip(names, table.T, strict=True))}
