"""A calibration's outputs as columns: native ones where a score per group is all it takes, else one vectorized UDF."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, StructField, StructType

from tripspan.intervals.calibration import Calibration
from tripspan.intervals.scores import Band, usable
from tripspan.spark.columns import (
    COLUMNS,
    by_position,
    check_groups,
    constant,
    group_name,
    group_number,
    number,
    require_free,
    spare_name,
)
from tripspan.spark.coordinates import coordinates
from tripspan.spark.neighbours import with_difficulty_of


def with_bounds(df: DataFrame, calibration: Calibration) -> DataFrame:
    """`df` with `options.output_cols` added: null in rows that lack a prediction, a spread or a weight."""
    options = calibration.options
    require_free(df, options.output_cols)
    if options.difficulty_cols:
        spread = spare_name(df, "difficulty")
        searched = with_difficulty_of(
            df, calibration.neighbours, coordinates(df, options.difficulty_cols, calibration.kinds), spread
        )
        given = replace(options, difficulty_cols=(), spread_col=spread)
        return with_bounds(searched, replace(calibration, options=given, kinds=(), neighbours=None)).drop(spread)
    if options.group_col:
        check_groups(df, options.group_col, calibration.groups)
    if options.weight_col or options.thresholds or options.crps:
        return _from_udf(df, replace(calibration, seen=None, seen_by_neighbours=None, seen_in_training=None))
    return _native(df, calibration)


def _native(df: DataFrame, calibration: Calibration) -> DataFrame:
    options, groups, ranked = calibration.options, calibration.groups, calibration.group_scores
    by_output = [
        *ranked.bounds(options.confidence).reshape(-1, groups.other + 1),
        *ranked.percentiles(options.percentiles),
    ]
    value, found = partial(number, df), spare_name(df, "scores")
    band, good = Band.of(options, value, COLUMNS, calibration.zero_spread), usable(options, value)
    group = group_name(df, options.group_col) if options.group_col else None
    table = constant(np.transpose(by_output).tolist(), "array<array<double>>")
    df = df.withColumn(found, table[group_number(group, groups) if group is not None and groups.names else 0])
    in_turn = (F.col(found)[place] for place in range(len(by_output)))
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
