"""The city's ride count and mean speed by the hour, as Spark aggregates and windows over all trips."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tripspan.taxi.traffic import BUCKET_S, HOUR_BUCKETS, SPEED_UNITS_PER_KMH
from tripspan.taxi.week import HOUR_S

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_DAY_BUCKETS = 24 * HOUR_BUCKETS
_SUMS = ("rides", "timed", "speeds")


@dataclass(frozen=True)
class HourlySums:
    """The rows of `Traffic.last_hour`, for each bucket in which a trip was picked up."""

    pickup_buckets: np.ndarray
    sums: np.ndarray

    def at(self, pickup_bucket: np.ndarray) -> np.ndarray:
        return self.sums[:, self.pickup_buckets.searchsorted(pickup_bucket)]


def hourly_sums(trips: "DataFrame", delay_buckets: int, same_hour: bool) -> HourlySums:
    """Over the trips that finished in the hour before a pickup or, as in the paper, began in its clock hour."""
    from pyspark.sql import Column, Window
    from pyspark.sql import functions as F

    def bucket_of(name: str) -> Column:
        # A difference of wall-clock times is free of the session's time zone.
        return F.floor(F.expr(f"CAST({name} - TIMESTAMP_NTZ'1970-01-01 00:00:00' AS BIGINT)") / BUCKET_S)

    speed = F.rint(F.col("distance_km") / F.col("duration_s") * (HOUR_S * SPEED_UNITS_PER_KMH)).cast("long")
    totals = [F.count("*").alias("rides"), F.count(speed).alias("timed"), F.sum(speed).alias("speeds")]
    picked_up = bucket_of("pickup_time").alias("bucket")
    if same_hour:
        buckets = trips.groupBy(picked_up).agg(*totals)
        window = Window.partitionBy(F.floor(F.col("bucket") / HOUR_BUCKETS))
        wanted = F.lit(True)
    else:
        known_from = (bucket_of("dropoff_time") + 1 + delay_buckets).alias("bucket")
        finished = trips.groupBy(known_from).agg(*totals)
        asked = trips.select(picked_up).distinct()
        # Each day is a partition of its own, and takes a copy of the hour before it.
        day, day_ahead = (F.floor((F.col("bucket") + ahead) / _DAY_BUCKETS) for ahead in (0, HOUR_BUCKETS - 1))
        buckets = finished.unionByName(asked, allowMissingColumns=True)
        buckets = buckets.withColumn("day", F.explode(F.sequence(day, day_ahead)))
        window = Window.partitionBy("day").orderBy("bucket").rangeBetween(1 - HOUR_BUCKETS, 0)
        wanted = F.col("rides").isNull() & (F.col("day") == day)
    sums = [F.coalesce(F.sum(name).over(window), F.lit(0)).alias(f"hour_{name}") for name in _SUMS]
    rows = buckets.select("bucket", *sums, wanted.alias("wanted")).where("wanted").drop("wanted").collect()
    table = np.array(sorted(rows), np.int64).T
    return HourlySums(table[0], table[1:])
