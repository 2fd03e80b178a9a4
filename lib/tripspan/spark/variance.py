"""The variance-plus-noise rule on a DataFrame."""

from functools import partial

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from tripspan.intervals.noise import InherentNoise, cut_ranks, group_edges
from tripspan.intervals.options import beyond_limits, require_within_limits
from tripspan.intervals.scores import finite
from tripspan.intervals.variance import VarianceOptions, VarianceRule
from tripspan.spark.columns import COLUMNS, constant, kept, number, require_batch, require_free
from tripspan.spark.ranks import select_ranks


def fit_variance(df: DataFrame, options: VarianceOptions) -> VarianceRule:
    """Measure inherent noise on labelled rows that the model has not seen."""
    require_batch(df)
    prediction, label = number(df, options.prediction_col), number(df, options.label_col)
    good, square = finite(prediction, label), (label - prediction) * (label - prediction)
    columns = F.when(good, prediction).alias("prediction"), F.when(good, square).alias("square")
    beyond = (good & beyond_limits(label, options.floor, options.ceiling)).alias("beyond")
    with kept(df.select(F.lit(0).alias("group"), *columns, beyond)) as rows:
        ((total, count, outside),) = rows.agg(F.count("*"), F.count("square"), F.count_if("beyond")).collect()
        require_within_limits(outside, count, options)
        edges = np.empty(0)
        if len(cuts := cut_ranks(count, options.noise_groups)) > 1:
            edges = group_edges(select_ranks(rows, ["prediction"], lambda _: cuts)[0]["prediction"].scores)
        groups = rows.where(F.col("square").isNotNull()).groupBy(_group(F.col("prediction"), edges))
        variances = [variance for _, variance in sorted(groups.avg("square").collect())]
    return VarianceRule(options, InherentNoise(edges, np.array(variances)), total - count)


def with_variance_bounds(df: DataFrame, rule: VarianceRule) -> DataFrame:
    group = _group(number(df, rule.options.prediction_col), rule.noise.edges)
    noise = constant(rule.noise.variances.tolist(), "array<double>")[group]
    bounds, good = rule.options.bounds(partial(number, df), noise, COLUMNS)
    require_free(df, bounds)
    return df.withColumns({name: F.when(good, bound) for name, bound in bounds.items()})


def _group(prediction: Column, edges: np.ndarray) -> Column:
    return F.size(F.filter(constant(edges.tolist(), "array<double>"), lambda edge: edge < prediction))
