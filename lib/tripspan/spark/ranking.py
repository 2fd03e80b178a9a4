"""Calibration of more rows than the driver should gather, on the plain columns of `CalibrationRows`."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from tripspan.intervals import halves
from tripspan.intervals.calibration import Calibration
from tripspan.intervals.groups import MAX_GROUPS, Groups
from tripspan.intervals.options import IntervalOptions, beyond_limits, require_within_limits
from tripspan.intervals.ranked import RankedScores
from tripspan.intervals.ranks import OrderStatistics, grid_ranks
from tripspan.intervals.scores import Band
from tripspan.intervals.time_order import is_late
from tripspan.intervals.zero_spread import ZeroSpread
from tripspan.spark import ranks
from tripspan.spark.columns import COLUMNS, by_position, kept, looked_up
from tripspan.spark.neighbours import fit_neighbours, with_difficulty
from tripspan.storage import Location


def ranked_column(rows: DataFrame, values: Column, chosen: Column, levels: Sequence[float] = ()) -> OrderStatistics:
    return ranks.order_statistics(rows.select(F.when(chosen, values).alias("value")), "value", levels)[None]


def with_halves(rows: DataFrame, options: IntervalOptions) -> DataFrame:
    """Add `reference`, as `halves.choose_references` would."""
    if options.time_col:
        late = is_late(F.col(options.time_col), ranked_column(rows, F.col(options.time_col), F.col("good")), 0.5)
        return rows.withColumn("reference", F.col("good") & ~late)
    identity, seed = (options.label_col, *options.difficulty_cols), options.neighbours.seed
    copies = Window.partitionBy("good", *identity).orderBy(*options.input_cols, "group")

    def choose(values: pd.DataFrame, copy: pd.Series) -> pd.Series:
        return pd.Series(halves.is_reference(halves.identities(values.to_numpy(float).T), copy.to_numpy(), seed))

    chosen = F.pandas_udf(choose, "boolean")(by_position(map(F.col, identity)), "copy")  # type: ignore[call-overload]
    return rows.withColumn("copy", F.row_number().over(copies) - 1).withColumn("reference", chosen & F.col("good"))


def neighbours_of(rows: DataFrame, options: IntervalOptions, folder: Location | None) -> Any:
    errors = rows.withColumn("error", Band.of(options, F.col, COLUMNS).absolute_error(F.col(options.label_col)))
    return fit_neighbours(
        errors,
        options.difficulty_cols,
        "error",
        options.search_options,
        max_local_rows=options.max_local_rows,
        folder=folder,
    )


def _count(rows: DataFrame, options: IntervalOptions) -> tuple[Groups, int, int, int]:
    """The groups, and the numbers of rows to rank, of unusable rows and of references."""
    beyond = F.col("good") & beyond_limits(F.col(options.label_col), options.floor, options.ceiling)
    counts = rows.groupBy("good", "reference", "group").agg(
        F.count("*").alias("count"), F.count_if(beyond).alias("beyond")
    )
    role = F.when(~F.col("good"), "bad").when(F.col("reference"), "reference").otherwise("rank")
    large = F.when((role == "rank") & (F.col("count") >= options.group_rows), F.col("group"))
    totals = counts.groupBy(role.alias("role"), large.alias("large")).agg(
        F.sum("count").alias("rows"), F.sum("beyond").alias("beyond")
    )
    # The totals without a name sort first, and enough groups follow to tell when there are too many.
    found = totals.orderBy("large").limit(MAX_GROUPS + 4).collect()
    ranked, bad, references = (
        sum(row.rows for row in found if row.role == each) for each in ("rank", "bad", "reference")
    )
    options.require_rows(ranked, bad, references)
    require_within_limits(sum(row.beyond for row in found), ranked + references, options)
    named = {row.large: row.rows for row in found if row.large is not None}
    return Groups.from_counts(named, ranked, options), ranked, bad, references


def rank_in_spark(rows: DataFrame, options: IntervalOptions, neighbours: Any, folder: Location | None) -> Calibration:
    (groups, count, bad_rows, reference_rows), zero = _count(rows, options), None
    if options.spread_col:
        spread, error = (
            F.col(options.spread_col),
            Band.of(options, F.col, COLUMNS).absolute_error(F.col(options.label_col)),
        )
        zero = ZeroSpread.fit(error, spread, count, options, partial(ranked_column, rows.where("good")))
        if zero.unranked_rows:
            rows = rows.where(F.col("good") & (spread > zero.limit))
            groups = _count(rows, replace(options, floor=None, ceiling=None))[0]
    ranked = rows.where("good and not reference")
    band = Band.of(options, F.col, COLUMNS, zero)
    if options.difficulty_cols:
        neighbours = neighbours or neighbours_of(rows.where("reference"), options, folder)
        ranked = with_difficulty(ranked, neighbours, options.difficulty_cols, "difficulty")
        band = band.scaled(F.col("difficulty"))
    place = F.lit(groups.other)
    if groups.names:
        place = F.coalesce(looked_up(F.col("group"), groups.numbers), place)
    if groups.pooled:
        place = F.explode(F.array_distinct(F.array(place, F.lit(groups.other))))
    scores = band.scores(F.col(options.label_col))
    weight = [F.col(options.weight_col).alias("weight")] if options.weight_col else []
    scored = ranked.select(place.alias("group"), *(score.alias(kind) for kind, score in scores.items()), *weight)
    # Only a neighbour search is worth a second cache.
    with kept(scored) if options.difficulty_cols else nullcontext():
        found = ranks.select_ranks(
            scored, list(scores), partial(grid_ranks, levels=options.ranked_levels), bool(weight)
        )
    by_group = tuple(RankedScores.of({kind: found[each][kind] for kind in scores}) for each in range(groups.other + 1))
    return Calibration(options, groups, by_group, neighbours, bad_rows, reference_rows, zero_spread=zero)
