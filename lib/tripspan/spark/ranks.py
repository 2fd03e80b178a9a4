"""Exact order statistics of any number of rows, of which no process holds more than about a million.

A sample cuts each group's scores into buckets. Every task then sends each bucket its share of the scores together
with the number that it saw below them, so a bucket learns its place in the whole order from its own input and picks
out the ranks that fall in it. Ties travel as one score and a count. The sample shapes the work, never the result.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tripspan.errors import InputError
from tripspan.intervals.groups import MAX_GROUPS
from tripspan.intervals.ranks import OrderStatistics, Tally, grid_ranks
from tripspan.spark.blocks import gather
from tripspan.spark.columns import kept, named, number

FEW_ROWS = 200_000
BUCKET_ROWS = 1_000_000
SAMPLES_PER_BUCKET = 64

_SHARE = "key long, kind long, bucket long, count long, rows_below long, weight_below double, tally binary"
_PICKS = "key long, kind long, bucket long, count long, picks binary"

# For each group's key, the scores at which its buckets begin: an array for each score column.
Splits = dict[int, list[np.ndarray]]
RanksToKeep = Callable[[int], np.ndarray]


def order_statistics(
    df: DataFrame, score_col: str, levels: Sequence[float], group_col: str | None = None
) -> dict[Any, OrderStatistics]:
    """The statistics of each group, or under None of all rows. Null and NaN scores are left out."""
    score = number(df, score_col)
    group = named(group_col) if group_col else F.lit(None).cast("int")
    # Filtering first would make Spark compute a UDF behind the score twice.
    with kept(df.select(group.alias("group"), F.when(~F.isnan(score), score).alias("score"))) as rows:
        lists = rows.limit(FEW_ROWS + 1).groupBy("group").agg(F.count("*"), F.collect_list("score")).collect()
        if sum(count for _, count, _ in lists) <= FEW_ROWS:
            found = {group: OrderStatistics.from_scores(scores, levels) for group, _, scores in lists if scores}
        else:
            by_group = select_ranks(rows, ["score"], partial(grid_ranks, levels=tuple(levels)))
            found = {group: statistics["score"] for group, statistics in by_group.items()}
    return found if found or group_col else {None: OrderStatistics.from_scores([])}


def select_ranks(
    rows: DataFrame, score_cols: Sequence[str], ranks_to_keep: RanksToKeep, weighted: bool = False
) -> dict[Any, dict[str, OrderStatistics]]:
    """Two passes over `group`, the score columns (null where a row has none) and, if weighted, `weight`."""
    keyed = rows.withColumn("key", F.xxhash64("group"))
    groups, splits = _sample_splits(keyed, score_cols)
    names, weight = list(score_cols), ["weight"] if weighted else []

    def share(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for run in gather(batches, chunk_rows):
            yield from pa.Table.from_pylist(list(_shares(pa.Table.from_batches(run), names, splits))).to_batches()

    def pick(shares: pd.DataFrame) -> pd.DataFrame:
        return _pick(shares, ranks_to_keep)

    chunk_rows = BUCKET_ROWS
    shares = keyed.select("key", *names, *weight).mapInArrow(share, _SHARE)
    picked = shares.groupBy("key", "kind", "bucket").applyInPandas(pick, _PICKS).collect()
    parts: dict[tuple[int, int, int], list[np.ndarray]] = {}
    for row in sorted(picked, key=lambda row: row.bucket):
        parts.setdefault((row.key, row.kind, row["count"]), []).append(pickle.loads(row.picks))
    found: dict[Any, dict[str, OrderStatistics]] = {}
    for (key, kind, count), pieces in parts.items():
        picks = np.hstack(pieces)
        statistics = OrderStatistics(count, ranks_to_keep(count), picks[0], picks[1:] if weighted else None)
        found.setdefault(groups[key], {})[names[kind]] = statistics
    return found


def _sample_splits(keyed: DataFrame, score_cols: Sequence[str]) -> tuple[dict[int, Any], Splits]:
    # Rows that are not drawn all but vanish in `distinct`, leaving one to name their group.
    drawn = keyed.withColumn("drawn", F.rand(0) < SAMPLES_PER_BUCKET / BUCKET_ROWS)
    sample = drawn.select("key", "group", *(F.when(F.col("drawn"), F.col(name)).alias(name) for name in score_cols))
    lists = sample.distinct().groupBy("key", "group").agg(*map(F.collect_list, score_cols))
    found = lists.limit(MAX_GROUPS + 2).collect()
    # One more is allowed for "other".
    if len(found) > MAX_GROUPS + 1:
        raise InputError(f"There are more than {MAX_GROUPS:,} groups to rank. Merge the small ones.")
    every = slice(SAMPLES_PER_BUCKET, None, SAMPLES_PER_BUCKET)
    splits = {row.key: [np.unique(scores)[every] for scores in row[2:]] for row in found}
    return {row.key: row.group for row in found}, splits


def _shares(chunk: pa.Table, score_cols: Sequence[str], splits: Splits) -> Iterator[dict[str, Any]]:
    frame = chunk.to_pandas()
    for key, rows in frame.groupby("key", sort=False):
        for kind, name in enumerate(score_cols):
            scores = rows[name].to_numpy()
            present = ~np.isnan(scores)
            if not present.any():
                continue
            tally = Tally.of(scores[present], weight=rows["weight"].to_numpy()[present] if "weight" in rows else None)
            cuts = np.searchsorted(tally.scores, splits[key][kind])
            # Counts mostly fit in a byte.
            sent = [tally.scores, tally.rows.astype(np.min_scalar_type(tally.rows.max()))]
            sent += [tally.weight] if "weight" in rows else []
            count, rows_below, weight_below = int(present.sum()), 0, 0.0
            # An empty share is sent too: its bucket needs the counts.
            for bucket, (start, end) in enumerate(pairwise([0, *cuts, len(tally.scores)])):
                yield {
                    "key": int(key),
                    "kind": kind,
                    "bucket": bucket,
                    "count": count,
                    "rows_below": rows_below,
                    "weight_below": weight_below,
                    "tally": pickle.dumps([each[start:end] for each in sent]),
                }
                rows_below += int(tally.rows[start:end].sum())
                weight_below += float(tally.weight[start:end].sum())


def _pick(shares: pd.DataFrame, ranks_to_keep: RanksToKeep) -> pd.DataFrame:
    tally = Tally.of(*map(np.concatenate, zip(*map(pickle.loads, shares["tally"]), strict=True)))
    count = int(shares["count"].sum())
    ranks = ranks_to_keep(count) - int(shares["rows_below"].sum())
    scores, weights = tally.at(ranks[(ranks >= 1) & (ranks <= tally.rows.sum())])
    picks = np.vstack([scores, weights + shares["weight_below"].sum()])
    return shares[["key", "kind", "bucket"]].head(1).assign(count=count, picks=[pickle.dumps(picks)])
