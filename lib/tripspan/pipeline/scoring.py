"""The score stage: every method's prediction and bounds for every test trip."""

from functools import partial

import numpy as np
import pyarrow as pa

from tripspan.pipeline.calibrating import write_knn_inputs
from tripspan.pipeline.featurizing import slices_of
from tripspan.pipeline.folder import Manifest
from tripspan.pipeline.interval_rules import KnnRule, Question
from tripspan.pipeline.model_store import Part, open_parts
from tripspan.pipeline.scorer import Cohorts, Outcomes, Scorer, cohorts_of
from tripspan.pipeline.workspace import Workspace, parquet_files
from tripspan.storage import Location
from tripspan.taxi.slices import named, read_trips, write_table
from tripspan.taxi.trips import Trips

KEPT = ["trip_id", "pickup_time", "pickup_zone", "dropoff_zone", "duration_s"]


def _outcomes(scorer: Scorer, file: Location) -> Outcomes:
    return scorer.outcomes(read_trips(file, role="test"))


def _score_file(
    scorer: Scorer, method: str, question: Question, cohorts: Cohorts, out: Location, file: Location
) -> None:
    trips = read_trips(file, role="test")
    if not (rows := len(trips["trip_id"])):
        return
    columns = {"method": named(np.zeros(rows, np.int8), [method]), **{name: trips[name] for name in KEPT}}
    columns |= scorer.answer(scorer.context.featurizer.usable(trips), question, cohorts)
    for name in question.bound_names if question.frozen_too else ():
        columns.setdefault(f"frozen_{name}", pa.nulls(rows, pa.float64()))
    write_table(pa.table(columns), out / f"{method}-{file.name}")


def _widening(context: Part, trips: Trips) -> np.ndarray:
    """Without the scorer, whose neighbours each worker would have to load."""
    return 1 + context.value.allowance(trips, KnnRule.DRIFT_IN_A_YEAR)


def _score_by_neighbours(
    work: Workspace, scorer: Scorer, method: str, question: Question, featurizer: Part, files: list[Location]
) -> None:
    """As DataFrames, so that references too many for a worker can stay in Spark."""
    from pyspark.sql import functions as F

    from tripspan.spark.columns import COLUMNS
    from tripspan.spark.conformal import with_bounds

    rule, inputs, bounded = scorer.rule, work.folder.scratch(), work.folder.scratch() / "bounds"
    assert isinstance(rule, KnnRule)
    work.each(
        partial(
            write_knn_inputs,
            featurizer,
            scorer.parts[1],
            "test",
            KEPT,
            inputs,
            widening=partial(_widening, scorer.parts[0]),
        ),
        files,
    )
    frozen = [
        F.lit(None).cast("double").alias(f"frozen_{name}") for name in question.bound_names if question.frozen_too
    ]
    frame = with_bounds(work.frame(inputs), rule.calibration)
    prediction, widening = F.col("prediction"), F.col("widening")
    bounds = [rule.widened(F.col(name), prediction, widening, COLUMNS).alias(name) for name in question.bound_names]
    frame = frame.select(F.lit(method).alias("method"), *KEPT, "prediction", *bounds, *frozen)
    frame.write.parquet(bounded.for_spark)
    for number, file in enumerate(parquet_files(bounded)):
        file.move(work.staged / "predictions" / f"{method}-part-{number:05}.parquet")
    inputs.delete()


def score(work: Workspace) -> Manifest:
    parts, out, settings = open_parts(work.folder.model), work.output("predictions"), work.settings
    scorers = {method: Scorer.of(parts, method) for method in settings.methods}
    by_time, test_rows = work.earlier["features"]["split"] == "time", work.earlier["features"]["rows"]["test"]
    first_s = parts["context"].value.calibrated_until if by_time else 0
    files = [work.folder / "features" / part.name for part in slices_of(work.earlier["clean"]) if part.end > first_s]
    # A random split leaves no later trips to track drift on.
    question = Question(settings.confidence, frozen_too=by_time and "adaptive" in scorers)
    for method, scorer in scorers.items():
        if isinstance(scorer.rule, KnnRule):
            featurizer = Part.open(work.folder / "samples" / "featurizer.zip")
            _score_by_neighbours(work, scorer, method, question, featurizer, files)
            continue
        cohorts: Cohorts = ()
        if by_time and scorer.tracks:
            cohorts = cohorts_of(work.each(partial(_outcomes, scorer), files))
        work.each(partial(_score_file, scorer, method, question, cohorts, out), files)
    return {"test_rows": test_rows, "tracked": ["adaptive"] if question.frozen_too else []}
