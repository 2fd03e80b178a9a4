"""Split conformal calibration of a DataFrame, without pyspark.ml."""

from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from tripspan.errors import SettingsError
from tripspan.intervals import conformal, drift
from tripspan.intervals.calibration import Calibration
from tripspan.intervals.coordinates import Kind
from tripspan.intervals.labelled_rows import LabelledRows
from tripspan.intervals.neighbours import PartitionedNeighbours
from tripspan.intervals.options import IntervalOptions
from tripspan.intervals.seen import NEW, SEEN, SeenRows, drops_training_rows
from tripspan.spark import ranks
from tripspan.spark.bounds import with_bounds
from tripspan.spark.calibration_rows import (
    CalibrationRows,
    count_statuses,
    hash_named,
    hashable,
    remember,
    status_of,
    sums_by_status,
)
from tripspan.spark.columns import kept, require_batch
from tripspan.spark.coordinates import kinds_of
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
    require_batch(df)
    kinds = kinds_of(df, options.difficulty_cols)
    rows, neighbours = CalibrationRows.of(df, options, kinds), None
    if references is not None:
        if not options.difficulty_cols:
            raise SettingsError("References are neighbours to search among, so they need difficulty_cols.")
        known = CalibrationRows.of(references, replace(options, group_col=None, weight_col=None), kinds)
        with kept(known.frame):
            neighbours = neighbours_of(known.frame.where("good"), known.options, folder)
    with kept(rows.frame):
        fitted = _fit(rows, neighbours, folder, remembering=references is None)
    return _finished(fitted, df, options, kinds)


def rerank(df: DataFrame, calibration: Calibration) -> Calibration:
    """Rank rows that are known to be new to the model and its neighbours, in place of the old ones."""
    rows = CalibrationRows.of(df, calibration.options, calibration.kinds)
    with kept(rows.frame):
        renewed = _fit(rows, calibration.neighbours, None, remembering=False)
    return _finished(renewed, df, calibration.options, calibration.kinds)


def seen_rows(df: DataFrame, calibration: Calibration) -> SeenRows:
    """The labelled rows of `df`, as this calibration would remember them."""
    rows = CalibrationRows.of(df, calibration.options, calibration.kinds)
    with kept(rows.frame):
        good = rows.frame.where("good")
        seen = remember(good, rows.hashes(), good.count())
    return _told_apart(seen, df)


def update(df: DataFrame, calibration: Calibration) -> tuple[Calibration, drift.Drift]:
    """As `intervals.drift.update`."""
    options, references = calibration.options, calibration.seen_by_neighbours
    drift.require_unweighted(options)
    known = {"seen": calibration.seen, "trained": calibration.seen_in_training}
    known = {name: each for name, each in known.items() if each and set(each.columns) <= set(df.columns)}
    wide = {name: hash_named(df, each.columns) for name, each in known.items() if each and each.columns}
    rows = CalibrationRows.of(df, options, calibration.kinds, **wide)

    def status(name: str) -> Column:
        each = known.get(name)
        return F.lit(NEW) if each is None else status_of(F.col(name) if each.columns else rows.hashes(), each)

    with kept(rows.frame):
        trained, good = known.get("trained"), F.col("good")
        if trained and drops_training_rows(trained, count_statuses(rows.frame.where(good), status("trained"))):
            rows = replace(rows, frame=rows.frame.where(status("trained") != SEEN))
        usable = rows.frame.where(good)
        stay = references and not count_statuses(usable, status_of(rows.hashes(False), references))[SEEN]
        renewed = _fit(rows, calibration.neighbours if stay else None, None)
        bounded = with_bounds(usable, replace(calibration, options=rows.options, kinds=()))
        label, prediction = F.col(rows.options.label_col), F.col(rows.options.prediction_col)
        hits = list(drift.hits(label, prediction, bounded, options.confidence))
        sums = sums_by_status(bounded, status("seen"), [bounded[options.output_cols[0]].isNotNull(), *hits])
    return drift.conclude(calibration, _finished(renewed, df, options, calibration.kinds), sums, "seen" in known)


def _told_apart(seen: SeenRows, df: DataFrame) -> SeenRows:
    """Where what calibration reads does not tell the rows apart, their other columns may."""
    if seen.tells_rows_apart:
        return seen
    names = hashable(df)
    return remember(df, hash_named(df, names), df.count(), names)


def _finished(fitted: Calibration, df: DataFrame, options: IntervalOptions, kinds: tuple[Kind, ...]) -> Calibration:
    """What `_fit` gave, under the user's names and with nothing left cached."""
    if isinstance(fitted.neighbours, PartitionedNeighbours):
        fitted.neighbours.release()
    return replace(fitted, options=options, kinds=kinds, seen=fitted.seen and _told_apart(fitted.seen, df))


def _fit(rows: CalibrationRows, neighbours: Any, folder: Location | None, remembering: bool = True) -> Calibration:
    options, few = rows.options, _gather(rows, neighbours)
    if few is not None:
        gathered = LabelledRows.of(few, options)
        return replace(
            conformal.rank(gathered, neighbours), seen=SeenRows.of(gathered.hashes()) if remembering else None
        )
    if options.difficulty_cols and neighbours is None:
        with kept(with_halves(rows.frame, options)) as marked:
            fitted = rank_in_spark(marked, options, None, folder)
            references = remember(marked.where("reference"), rows.hashes(with_predictions=False), fitted.reference_rows)
            fitted = replace(fitted, seen_by_neighbours=references)
    else:
        fitted = rank_in_spark(rows.frame.withColumn("reference", F.lit(False)), options, neighbours, folder)
    if not remembering:
        return fitted
    count = fitted.rows + fitted.reference_rows + (fitted.zero_spread.unranked_rows if fitted.zero_spread else 0)
    return replace(fitted, seen=remember(rows.frame.where("good"), rows.hashes(), count))


def _gather(rows: CalibrationRows, neighbours: Any) -> dict[str, np.ndarray] | None:
    """The rows as arrays, if they are few: one action then does what would take several."""
    if isinstance(neighbours, PartitionedNeighbours):
        return None
    names, options = rows.number_cols, rows.options
    most = min(ranks.FEW_ROWS, FEW_VALUES // len(names))
    if options.difficulty_cols and neighbours is None and options.max_local_rows is not None:
        most = min(most, options.max_local_rows)
    lists = rows.frame.limit(most + 1).groupBy("group").agg(F.flatten(F.collect_list(F.array(*names))).alias("values"))
    whole = lists.agg(F.collect_list(F.struct("group", "values")).alias("all"), F.sum(F.size("values")).alias("size"))
    # Rows that turn out to be too many are not worth sending.
    ((found,),) = whole.select(F.when(F.coalesce("size", F.lit(0)) <= most * len(names), F.col("all"))).collect()
    if found is None:
        return None
    table = np.array([value for _, values in found for value in values], float).reshape(-1, len(names))
    groups = np.array([group for group, _ in found], object).repeat([len(values) // len(names) for _, values in found])
    return {"group": groups, **dict(zip(names, table.T, strict=True))}
