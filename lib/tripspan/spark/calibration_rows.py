"""What calibration reads of a DataFrame, under plain names, and which of its rows a model has met before."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tripspan.intervals import seen
from tripspan.intervals.coordinates import Kind
from tripspan.intervals.options import IntervalOptions
from tripspan.intervals.scores import usable
from tripspan.intervals.seen import SeenRows
from tripspan.spark.columns import group_name, named, number, require_batch, time_of, type_of
from tripspan.spark.coordinates import coordinates

# Spark refuses to hash these, also inside another type.
_UNHASHABLE = ("map<", "variant")


def hashable(df: DataFrame) -> list[str]:
    names = [
        field.name for field in df.schema if not any(word in field.dataType.simpleString() for word in _UNHASHABLE)
    ]
    counts = Counter(name.lower() for name in df.columns)
    return [name for name in seen.identifying(names) if counts[name.lower()] == 1]


def hash_named(df: DataFrame, names: Sequence[str]) -> Column:
    def rounded(name: str) -> Column:
        value = named(name)
        if not isinstance(type_of(df, name), T.DoubleType):
            return value
        return F.when(value == F.rint(value), value).otherwise(value.cast("float"))

    return F.xxhash64(*map(rounded, names))


@dataclass(frozen=True)
class CalibrationRows:
    """`frame` has `group`, `good`, and the columns of `options`, whose difficulty columns all hold numbers."""

    frame: DataFrame
    options: IntervalOptions

    @classmethod
    def of(cls, df: DataFrame, options: IntervalOptions, kinds: Sequence[Kind], **extra: Column) -> "CalibrationRows":
        require_batch(df)
        names = {name: f"x{at}" for at, name in enumerate(dict.fromkeys((options.label_col, *options.input_cols)))}
        values = {alias: number(df, name) for name, alias in names.items()}
        features = {f"d{at}": each for at, each in enumerate(coordinates(df, options.difficulty_cols, kinds))}
        values |= features | ({"time": time_of(df, options.time_col)} if options.time_col else {})
        plain = replace(
            options,
            label_col=names[options.label_col],
            prediction_col=names[options.edge_cols[0]],
            difficulty_cols=tuple(features),
            quantile_cols=tuple(names[name] for name in options.quantile_cols),
            spread_col=options.spread_col and names[options.spread_col],
            weight_col=options.weight_col and names[options.weight_col],
            group_col=options.group_col and "group",
            time_col=options.time_col and "time",
            thresholds=(),
            crps=False,
        )
        group = group_name(df, options.group_col) if options.group_col else F.lit(None).cast("string")
        rows = df.select(group.alias("group"), *(each.alias(name) for name, each in (values | extra).items()))
        return cls(rows.withColumn("good", F.coalesce(usable(plain, F.col, labelled=True), F.lit(False))), plain)

    @property
    def number_cols(self) -> list[str]:
        options = self.options
        names = (options.label_col, *options.input_cols, *options.difficulty_cols, options.time_col)
        return [name for name in dict.fromkeys(names) if name]

    def hashes(self, with_predictions: bool = True) -> Column:
        """As `LabelledRows.hashes`, or without the predictions as its `feature_hashes`."""
        edges = [F.col(name).cast("float").cast("double") for name in self.options.edge_cols if with_predictions]
        values = [*map(F.col, (self.options.label_col, *self.options.difficulty_cols)), *edges]
        return F.xxhash64(*(F.coalesce(each, F.lit(math.nan)) for each in values))


def remember(df: DataFrame, hashes: Column, rows: int, columns: Sequence[str] = ()) -> SeenRows:
    """`df` has so many rows."""
    sample = df.select(hashes.alias("hash")).where(seen.in_sample(F.col("hash"), seen.sample_share(rows)))
    counted = sample.groupBy("hash").count()
    ((pairs,),) = counted.agg(F.flatten(F.collect_list(F.array("hash", "count")))).collect()
    values, counts = np.array(pairs, np.int64).reshape(-1, 2).T
    return SeenRows.from_sample(np.sort(values), counts, rows, columns)


def status_of(hashes: Column, known: SeenRows) -> Column:
    def status(values: pd.Series) -> pd.Series:
        return pd.Series(known.status(values.to_numpy()))

    return F.pandas_udf(status, "byte")(hashes)  # type: ignore[call-overload]


def sums_by_status(rows: DataFrame, status: Column, terms: Sequence[Column]) -> np.ndarray:
    """For each status, the rows in which each term holds."""
    sums = np.zeros((len(seen.STATUSES), len(terms)), np.int64)
    for found, *counts in rows.withColumn("status", status).groupBy("status").agg(*map(F.count_if, terms)).collect():
        sums[found] = counts
    return sums


def count_statuses(rows: DataFrame, status: Column) -> list[int]:
    return sums_by_status(rows, status, [F.lit(True)])[:, 0].tolist()
