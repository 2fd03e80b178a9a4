"""Nearest-neighbour difficulty against crepes' DifficultyEstimator: recall, and rows per CPU second.

python benchmarks/neighbours.py RUN_DIR --references 300000
python benchmarks/neighbours.py RUN_DIR --references 1000000 --queries 2000000 --spark
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from crepes.extras import DifficultyEstimator
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from tripspan.intervals.neighbours import Neighbours
from tripspan.intervals.references import places
from tripspan.storage import Location

FEATURES = [
    *("pickup_lon", "pickup_lat", "dropoff_lon", "dropoff_lat", "distance_km", "hour", "weekday"),
    *("hour_speed_kmh", "hour_rides", "direction", "pickup_airport", "dropoff_airport"),
]
CREPES_QUERIES = 3_000
RECALL_QUERIES = 1_000


@dataclass(frozen=True)
class Problem:
    references: np.ndarray
    errors: np.ndarray
    queries: np.ndarray


def load(run: Path, references: int, queries: int = 2_000_000) -> Problem:
    """References are calibration trips, topped up from the other splits. Queries are the test trips left over."""
    parts = []
    for split in ("calibration", "train", "test"):
        if split == "test" or sum(map(len, parts)) < references:
            columns, rows = ["trip_id", "duration_s", *FEATURES], [("split", "==", split)]
            parts.append(pd.read_parquet(run / "features", columns=columns, filters=rows).sort_values("trip_id"))
    first_query = max(references, sum(map(len, parts[:-1])))
    trips = pd.concat(parts)
    if first_query >= len(trips):
        raise SystemExit(f"{run} has {len(trips):,} trips: too few for {references:,} references and some queries.")
    features = trips.assign(distance_km=np.log(trips.distance_km))[FEATURES].to_numpy(float, na_value=np.nan)
    # A feature that is unknown, such as the speed in the first hour, takes its median for both contenders.
    features = np.where(np.isnan(features), np.nan_to_num(np.nanmedian(features[::50], axis=0)), features)
    # Search time does not depend on the errors, so those of the simplest model will do.
    errors = (trips.duration_s - trips.duration_s.median()).abs().to_numpy(float)
    return Problem(features[:references], errors[:references], features[first_query : first_query + queries])


def _cpu_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    with threadpool_limits(1):
        started = time.process_time()
        result = work()
        return time.process_time() - started, result


def recall(neighbours: Neighbours, references: np.ndarray, queries: np.ndarray) -> float:
    """The share of neighbours found that are no farther than the true k-th, by scikit-learn on unrounded features."""
    plan, k = neighbours.plan, neighbours.plan.options.k
    exact = NearestNeighbors(n_neighbors=k, algorithm="brute")
    exact.fit((references - plan.lattice.centre) * plan.lattice.steps_per_unit)
    reach = exact.kneighbors((queries - plan.lattice.centre) * plan.lattice.steps_per_unit)[0][:, -1:]
    points = plan.lattice.points(queries)
    matches = neighbours.references.search(points, plan.cells.to_probe(points), k)
    # Rounding moves a coordinate of a difference by at most one step, which is 1/16,384 of a standard deviation.
    hits = np.sqrt(matches["square"]) <= reach + np.sqrt(plan.columns)
    return float((places(matches) * hits).sum(axis=1).mean() / k)


def on_arrays(problem: Problem) -> dict[str, float]:
    sample = problem.queries[:CREPES_QUERIES]
    peer_fit, peer = _cpu_seconds(lambda: DifficultyEstimator().fit(problem.references, residuals=problem.errors))
    peer_rate = len(sample) / _cpu_seconds(lambda: peer.apply(sample))[0]
    fit, neighbours = _cpu_seconds(lambda: Neighbours.fit(problem.references, problem.errors))
    rate = len(problem.queries) / _cpu_seconds(lambda: neighbours.difficulty(problem.queries))[0]
    return {
        "references": len(problem.references),
        "distinct_references": len(neighbours.references.points),
        "queries": len(problem.queries),
        "recall": recall(neighbours, problem.references, problem.queries[:RECALL_QUERIES]),
        "rows_per_cpu_s": rate,
        "crepes_rows_per_cpu_s": peer_rate,
        "times_crepes": rate / peer_rate,
        "fit_cpu_s": fit,
        "crepes_fit_cpu_s": peer_fit,
    }


def _family_cpu_seconds() -> float:
    """This process, the JVM and its Python workers, the ended ones included."""
    total = 0.0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def largest_over_median(spark: Any, group: str) -> float:
    """Task times in the stage that took longest, from the status store of a classic session."""
    context = spark.sparkContext
    context._jsc.sc().listenerBus().waitUntilEmpty()
    tracker, store = context.statusTracker(), context._jsc.sc().statusStore()
    stages = []
    for stage in {stage for job in tracker.getJobIdsForGroup(group) for stage in tracker.getJobInfo(job).stageIds}:
        tasks = store.taskList(stage, 0, 100_000)
        stages.append([tasks.apply(task).duration().get() for task in range(tasks.size())])
    busiest = max(stages, key=sum)
    return float(max(busiest) / np.median(busiest))


def through_spark(spark: Any, problem: Problem, crepes_rows_per_cpu_s: float) -> dict[str, dict[str, float]]:
    """Read Parquet, add the difficulty and produce every column, each way. Needs a local, classic session."""
    from tripspan.spark.neighbours import fit_neighbours, with_difficulty

    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Location.of(scratch)
        for name, frame in [
            ("references", pd.DataFrame(problem.references, columns=FEATURES).assign(error=problem.errors)),
            ("queries", pd.DataFrame(problem.queries, columns=FEATURES)),
        ]:
            frame.to_parquet((folder / name).path, row_group_size=len(frame) // 16 + 1)
        references, queries = (spark.read.parquet((folder / name).spark_pattern) for name in ("references", "queries"))
        for way, limit in [("local", len(problem.references)), ("partitioned", len(problem.references) - 1)]:
            before_fit = _family_cpu_seconds()
            neighbours = fit_neighbours(references, FEATURES, "error", max_local_rows=limit, folder=folder / way)
            spark.sparkContext.setJobGroup(group := f"{scratch} {way}", "difficulty")
            before, started = _family_cpu_seconds(), time.perf_counter()
            with_difficulty(queries, neighbours, FEATURES, "difficulty").write.save(format="noop", mode="append")
            seconds, rate = time.perf_counter() - started, len(problem.queries) / (_family_cpu_seconds() - before)
            results[way] = {
                "rows_per_cpu_s": rate,
                "times_crepes": rate / crepes_rows_per_cpu_s,
                "seconds": seconds,
                "largest_task_over_median": largest_over_median(spark, group),
                "fit_cpu_s": before - before_fit,
            }
            spark.sparkContext.setLocalProperty("spark.jobGroup.id", None)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path, help="a tripspan run folder with features/")
    parser.add_argument("--references", type=int, default=300_000)
    parser.add_argument("--queries", type=int, default=2_000_000, help="at most this many")
    parser.add_argument("--spark", action="store_true", help="also through Spark, both ways")
    args = parser.parse_args()
    problem = load(args.run, args.references, args.queries)
    results: dict[str, Any] = {"arrays": on_arrays(problem)}
    if args.spark:
        from tripspan.spark.session import command_session

        with command_session() as spark:
            results |= through_spark(spark, problem, results["arrays"]["crepes_rows_per_cpu_s"])
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
