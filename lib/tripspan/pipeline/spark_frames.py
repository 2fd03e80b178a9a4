"""Trips in a Spark DataFrame, read as the same rows in a file would be."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from tripspan.taxi.dates import date_order
from tripspan.taxi.layouts import layout_of
from tripspan.taxi.rules import Rules

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame
    from pyspark.sql.types import StructField

_MAX_DATES = 100_000


def wall_clock(field: "StructField", rules: Rules) -> "Column":
    """Spark turns text such as 08:00 into an instant in the session's zone; the time meant is the one that it shows."""
    from pyspark.sql import functions as F

    from tripspan.spark.columns import named

    column = named(field.name)
    if field.dataType.typeName() != "timestamp":
        return column
    if rules.timestamp_zone is None:
        return column.cast("timestamp_ntz").alias(field.name)
    seconds = F.unix_micros(column).cast("decimal(20, 0)") / 1_000_000
    in_utc = F.expr("TIMESTAMP_NTZ'1970-01-01'") + F.make_dt_interval(secs=seconds.cast("decimal(18, 6)"))
    return F.convert_timezone(F.lit("UTC"), F.lit(rules.timestamp_zone), in_utc).alias(field.name)


def trip_columns(frame: "DataFrame", rules: Rules, finished: bool, source: str) -> list["Column"]:
    used = sorted(layout_of(tuple(frame.columns), finished, source).columns.values())
    return [wall_clock(frame.schema[at], rules) for at in used]


def collected(rows: "DataFrame") -> pd.DataFrame:
    return rows.toArrow().to_pandas() if hasattr(type(rows), "toArrow") else rows.toPandas()


def date_order_of(frame: "DataFrame", rules: Rules, source: str) -> str | None:
    """From the pickups of the whole frame: each batch by itself might come to another answer."""
    from pyspark.sql import functions as F

    from tripspan.spark.columns import named

    field = frame.schema[layout_of(tuple(frame.columns), False, source).columns["pickup_time"]]
    if rules.date_order != "auto" or field.dataType.typeName() != "string" or frame.isStreaming:
        return None if rules.date_order == "auto" else rules.date_order
    text = named(field.name)
    numbers = F.regexp_extract(text, r"^\D*(\d\d?\D+\d\d?\D+\d+)", 1)
    dates = frame.groupBy(numbers).agg(F.min(text), F.count("*")).limit(_MAX_DATES).collect()
    counts = np.array([count for *_, count in dates], float)
    repeats = np.ceil(counts * min(1, _MAX_DATES / max(counts.sum(), 1))).astype(int)
    examples = pa.array([example for _, example, _ in dates], pa.string()).take(np.arange(len(dates)).repeat(repeats))
    return date_order([[pa.chunked_array([examples])]], source)
