"""A calibration's outputs as columns: native ones where a score per group is all it takes, else one vectorized UDF."""

from dataclasses import replace
from functools import partial

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, StructField, StructType

from tripspan.intervals.calibration import Calibration
from tripspan.intervals.ranked import RankedScores
from tripspan.intervals.scores import Band, usable
from tripspan.spark.columns import (
    COLUMNS,
    by_position,
    constant,
    group_name,
    number,
    require_free,
    spare_name,
    with_lookup,
)
from tripspan.spark.neighbours import with_difficulty


def with_bounds(df: DataFrame, calibration: Calibration) -> DataFrame:
    """`df` with `options.output_cols` added: null in rows with a null, NaN or infinite input."""
    options = calibration.options
    require_free(df, options.output_cols)
    if options.difficulty_cols:
        for name in options.difficulty_cols:
            number(df, name)
        spread = spare_name(df, "difficulty")
        searched = with_difficulty(df, calibration.neighbours, options.difficulty_cols, spread)
        given = replace(calibration, options=replace(options, difficulty_cols=(), spread_col=spread), neighbours=None)
        return with_bounds(searched, given).drop(spread)
    if options.weight_col or options.thresholds or options.crps:
        return _from_udf(df, calibration)
    return _native(df, calibration)


def _native(df: DataFrame, calibration: Calibration) -> DataFrame:
    options, names = calibration.options, calibration.groups.names

    def scores_of(ranked: RankedScores) -> list[float]:
        bounds = [score for level in options.confidence for score in ranked.bounds(level)]
        return bounds + [ranked.percentile(each) for each in options.percentiles]

    *own, other = map(scores_of, calibration.ranked)
    value, found = partial(number, df), spare_name(df, "scores")
    band, good = Band.of(options, value, COLUMNS), usable(options, value)
    scores = constant(other, "array<double>")
    if options.group_col:
        group = group_name(df, options.group_col)
        if names:
            df = with_lookup(df, group, dict(zip(names, own, strict=True)), "array<double>", found)
            scores = F.coalesce(found, scores)
    in_turn = (scores[place] for place in range(len(other)))
    outputs = band.bounds([(next(in_turn), next(in_turn)) for _ in options.confidence]) + list(map(band.at, in_turn))
    named = {name: F.when(good, output) for name, output in zip(options.output_cols, outputs, strict=True)}
    return df.withColumns(named).drop(found)


def _from_udf(df: DataFrame, calibration: Calibration) -> DataFrame:
    options, result = calibration.options, spare_name(df, "outputs")
    names = [*options.input_cols, *(each for each in options.thresholds if isinstance(each, str))]
    if options.crps and options.label_col.lower() in (name.lower() for name in df.columns):
        names.append(options.label_col)
    inputs = {name: number(df, name) for name in names}
    if options.group_col:
        inputs[result] = group_name(df, options.group_col)
        calibration = replace(calibration, options=replace(options, group_col=result))
    names = list(inputs)
    fields = [f"_{place}" for place in range(len(options.output_cols))]

    def outputs(batch: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(calibration.outputs(batch.set_axis(names, axis=1))).set_axis(fields, axis=1)

    udf = F.pandas_udf(outputs, StructType([StructField(field, DoubleType()) for field in fields]))  # type: ignore[call-overload]
    named = {name: F.col(result)[field] for name, field in zip(options.output_cols, fields, strict=True)}
    return df.withColumn(result, udf(by_position(inputs.values()))).withColumns(named).drop(result)
