"""Simulated trips and quick settings that the tests of the taxi job share."""

from functools import cache

import pyarrow as pa

from tripspan.taxi.features import Featurizer
from tripspan.taxi.reading import read_history
from tripspan.taxi.rules import Rules
from tripspan.taxi.simulator import simulate
from tripspan.taxi.situations import COARSE_PLACES

PICKUP, DROPOFF = "tpep_pickup_datetime", "tpep_dropoff_datetime"
MONTH = simulate(rows=36_000, days=30, seed=1)
LATER = "2024-04-22"
SETTINGS = {
    "methods": ["adaptive", "boosting-knn", "boosting-variance", "linear"],
    "confidence": [0.8, 0.9],
    "adaptive.members": 2,
    "models.boosting.trees": 60,
    "data_label": "simulated",
}
TINY_SETTINGS = {"confidence": 0.8, "adaptive.members": 1, "adaptive.max_steps": 100, "models.boosting.trees": 10}


def early():
    return MONTH.records[MONTH.records[PICKUP] < LATER]


def later():
    """Sound trips after those of `small_run`."""
    return MONTH.truth[MONTH.truth[PICKUP] >= LATER].drop(columns=["median_s", "spread"]).reset_index(drop=True)


def durations(records):
    return (records[DROPOFF] - records[PICKUP]).dt.total_seconds()


def coverage(answered, actual, level="90"):
    assert answered["reason"].isna().all()
    return actual.between(answered[f"lower_{level}"], answered[f"upper_{level}"]).mean()


def as_trips(records):
    return read_history(pa.Table.from_pandas(records, preserve_index=False), Rules())


@cache
def dense_days():
    return as_trips(simulate(rows=12_000, days=2, seed=2).records)


@cache
def featurizer(delay_buckets=0):
    return Featurizer.fit(dense_days(), 1.0, COARSE_PLACES, delay_buckets, seed=0)
