"""Train a Spark ML estimator on some rows and calibrate it on the others, never on the same ones."""

import inspect
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from tripspan.errors import InputError, SettingsError
from tripspan.intervals.calibration import Calibration
from tripspan.intervals.options import IntervalOptions
from tripspan.intervals.scores import finite
from tripspan.intervals.time_order import ROWS_TO_JUDGE, HeldOut, hold_out, is_late
from tripspan.spark import conformal
from tripspan.spark.calibration_rows import hash_named, hashable
from tripspan.spark.columns import kept, number, require_batch, spare_name, time_of
from tripspan.spark.ranking import ranked_column

_SHARES = 2**20


def _at_random(df: DataFrame, share: float) -> Column:
    """By a hash of the row, which no partitioning changes. Its copies are numbered, so that they fall on both sides."""
    row = hash_named(df, hashable(df))
    copy = F.row_number().over(Window.partitionBy(row).orderBy(row))
    return F.pmod(F.xxhash64(row, copy), F.lit(_SHARES)) < share * _SHARES


def _latest(df: DataFrame, time: Column, share: float) -> Column:
    if missing := df.where(~F.coalesce(finite(time), F.lit(False))).count():
        raise InputError(f"{missing:,} rows have no time in time_col, so their order is unknown. Leave them out.")
    return is_late(time, ranked_column(df, time, F.lit(True)), share)


def train_and_calibrate(df: DataFrame, estimator: Any, options: IntervalOptions) -> tuple[Any, Calibration]:
    require_batch(df)
    position, held, share = spare_name(df, "position"), spare_name(df, "held"), options.calibration_share
    label, rows = number(df, options.label_col), df.withColumn(position, F.monotonically_increasing_id())
    with ExitStack() as caches:

        def train(in_order: bool) -> HeldOut:
            time = time_of(df, options.time_col) if options.time_col else F.col(position).cast("double")
            chosen = _latest(rows, time, share) if in_order else _at_random(df, share)
            marked = caches.enter_context(kept(rows.withColumn(held, chosen)))
            training = marked.where(~F.col(held) & finite(label)).drop(held, position)
            model = estimator.fit(training)
            scored = model.transform(marked.where(held).drop(held))
            fitted = model, model.transform(training), scored
            if options.time_col or options.shuffle is not None:
                return HeldOut(fitted, *np.zeros((3, 0)))
            first = scored.select(position, label, label - number(scored, options.edge_cols[0])).orderBy(position)
            places, labels, errors = np.array(first.limit(int(share * ROWS_TO_JUDGE)).collect(), float).reshape(-1, 3).T
            # From one partition to the next, the ids leap.
            steps = np.diff(places, prepend=places[:1])
            return HeldOut(fitted, labels, errors, np.where(steps > 2**31, 1, steps).cumsum().astype(np.int64))

        (model, trained, scored), in_order = hold_out(train, options)
        by_position = in_order and not options.time_col
        fitted = conformal.calibrate(scored, replace(options, time_col=position) if by_position else options)
        fitted = replace(fitted, options=options)
        return model, replace(fitted, seen_in_training=conformal.seen_rows(trained, fitted))


def _learns_labels(stage: Any) -> bool:
    if not hasattr(stage, "fit") or not hasattr(stage, "hasParam"):
        return False
    if stage.hasParam("stages"):
        return any(map(_learns_labels, stage.getStages()))
    if stage.hasParam("estimator"):
        inner = stage.getOrDefault("estimator")
        return inner is not None and _learns_labels(inner)
    return stage.hasParam("labelCol") and stage.hasParam("predictionCol")


def refuse_training_rows(stage: Any, remedy: str) -> None:
    """Stop a `Pipeline.fit` that has just trained a regressor on the rows that it now hands to `stage`.

    A stage is given nothing but the rows, so the pipeline can only be found among its callers.
    """
    frame, inner = inspect.currentframe(), stage
    while frame := frame and frame.f_back:
        pipeline = frame.f_locals.get("self") if frame.f_code.co_name == "_fit" else None
        stages = pipeline.getStages() if pipeline is not None and hasattr(pipeline, "getStages") else []
        uids = [each.uid for each in stages]
        if inner.uid not in uids:
            continue
        if trained := next(filter(_learns_labels, stages[: uids.index(inner.uid)]), None):
            raise SettingsError(
                f"Pipeline.fit gives {type(stage).__name__} the rows that {type(trained).__name__} was just trained "
                f"on, whose errors are smaller than those of new rows. {remedy}"
            )
        inner = pipeline
