"""Train models on the driver's cores or in Spark tasks, with the same result."""

import uuid
from collections.abc import Iterable
from typing import Any, Literal

from pyspark.sql import SparkSession

from tripspan.models.base import Model, TrainingData
from tripspan.models.catalogue import Job, fit_named, run_in_threads
from tripspan.models.options import ModelOptions
from tripspan.saving import from_bytes, to_bytes
from tripspan.spark.tasks import master_of, run_tasks
from tripspan.storage import Location

Where = Literal["auto", "driver", "workers"]

# With fewer rows, the driver has finished by the time that workers have imported their libraries.
_ROWS_WORTH_SENDING = 50_000


def fit_models(
    spark: SparkSession,
    names: Iterable[str],
    data: TrainingData,
    options: ModelOptions,
    where: Where,
    seed: int,
    scratch: Location,
) -> dict[str, Model]:
    """Each named model, trained once. Workers read the rows from a file in `scratch`, which is then removed.

    Boosting and linear regression are one sequential fit each, and always stay on the driver.
    """

    def run_jobs(jobs: list[Job], data: TrainingData) -> list[Any]:
        worthwhile = where == "auto" and len(jobs) > 1 and len(data.y) >= _ROWS_WORTH_SENDING
        # Serverless compute names no master, and gives a UDF too little memory for training anyway.
        if where == "workers" or (worthwhile and master_of(spark) not in ("local", None)):
            return _run_on_workers(spark, jobs, data, scratch)
        return run_in_threads(jobs, data)

    return fit_named(names, data, options, seed, run_jobs)


def _run_on_workers(spark: SparkSession, jobs: list[Job], data: TrainingData, scratch: Location) -> list[Any]:
    scratch.make_folder()
    file = scratch / f"training-{uuid.uuid4().hex}.zip"
    try:
        file.write(to_bytes(data))
        return run_tasks(spark, lambda job: job(from_bytes(file.read(), TrainingData, "The training sample")), jobs)
    finally:
        file.delete()
