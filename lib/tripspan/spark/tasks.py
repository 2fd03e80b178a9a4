"""Python work in Spark tasks, through the DataFrame API alone, so that it also runs on Spark Connect."""

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import pandas as pd
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from threadpoolctl import threadpool_limits

from tripspan.errors import TripspanError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Starting a task costs about a tenth of a second, so many small items share one.
MAX_TASKS = 2_000


@contextmanager
def task_threads() -> Iterator[int]:
    """Hold native libraries to the CPUs of this task, which Spark announces in OMP_NUM_THREADS."""
    threads = int(os.environ.get("OMP_NUM_THREADS", "1"))
    pa.set_cpu_count(threads)
    with threadpool_limits(threads):
        yield threads


def run_tasks(spark: SparkSession, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work(item)` for each item in a pandas UDF, in order. A user's error reaches the driver as itself."""
    if not items:
        return []

    def run(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        with task_threads():
            for index in (index for batch in batches for index in batch["id"]):
                try:
                    outcome: Result | Exception = work(items[index])
                except (TripspanError, OSError) as error:
                    outcome = error
                yield pd.DataFrame({"id": [index], "outcome": [pickle.dumps(outcome)]})

    tasks = spark.range(len(items), numPartitions=min(len(items), MAX_TASKS))
    rows = sorted(tasks.mapInPandas(run, "id long, outcome binary").collect())  # type: ignore[arg-type]
    outcomes = [pickle.loads(row.outcome) for row in rows]
    for outcome in outcomes:
        if isinstance(outcome, TripspanError | OSError):
            raise outcome
    return outcomes


def master_of(spark: SparkSession) -> str | None:
    """Just "local" for any local mode, and None where the platform will not say, as on serverless compute."""
    try:
        return (spark.conf.get("spark.master") or "local").partition("[")[0]
    except PySparkException:
        return None
