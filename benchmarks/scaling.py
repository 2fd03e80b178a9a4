"""Time and memory of whole runs, and of the small end.

python benchmarks/scaling.py run MONTH [RUN OPTIONS]    one run
python benchmarks/scaling.py cores MONTH                one core against two, and the serial share (Linux)
python benchmarks/scaling.py tasks MONTH                the largest task against the median, by stage
python benchmarks/scaling.py small RUN_DIR              --help, predict and ConformalIntervals, small and large
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pandas as pd

from measuring import TRIPSPAN, call_seconds, process_cost
from tripspan.pipeline.folder import RunFolder
from tripspan.pipeline.runner import Host, run_stages
from tripspan.pipeline.settings import load_settings
from tripspan.spark.session import command_session
from tripspan.storage import Location


def run(scratch: Path, *arguments: str) -> None:
    print(process_cost(*TRIPSPAN, "run", *arguments, "--out", scratch))
    for name, method in json.loads((scratch / "metrics.json").read_text())["methods"].items():
        print(name, {level: round(found["coverage"], 4) for level, found in method["levels"].items()})


def cores(scratch: Path, month: str) -> None:
    command = (*TRIPSPAN, "run", month, "--methods", "adaptive", "--out")
    one, two = (process_cost(*command, scratch / str(count), cores=range(count)) for count in (1, 2))
    print(f"one core: {one}; two: {two}; serial share by Amdahl's law: {2 * two.seconds / one.seconds - 1:.0%}")


def tasks(scratch: Path, month: str) -> None:
    from neighbours import largest_over_median

    with command_session() as spark:

        @contextmanager
        def watch(stage: str, reused: bool) -> Iterator[None]:
            spark.sparkContext.setJobGroup(stage, stage)
            yield
            print(f"{stage}: {largest_over_median(spark, stage):.2f}")

        host = Host(lambda: nullcontext(spark), on_cluster=False, progress=watch)
        run_stages(host, RunFolder(Location.of(scratch)), load_settings(), source=month)


def small(scratch: Path, folder: str) -> None:
    from tripspan.spark import ConformalIntervals

    print("--help:", process_cost(*TRIPSPAN, "--help"))
    trips = pd.read_parquet(
        Path(folder) / "trips", columns=["pickup_time", "pickup_zone", "dropoff_zone", "distance_km"]
    )
    for rows in (3, 1_000_000):
        trips.sample(rows, replace=True, random_state=0).to_csv(scratch / "trips.csv", index=False)
        for history in ((), ("--history", Path(folder) / "trips")):
            cost = process_cost(
                *TRIPSPAN, "predict", folder, scratch / "trips.csv", "--out", scratch / "out.csv", *history
            )
            print(f"predict, {rows:,} rows, {'with' if history else 'no'} history: {cost}")
    with command_session() as spark:
        for rows in (1_000, 1_000, 10_000_000):  # the first is cold
            frame = spark.range(rows).selectExpr("rand(1) as prediction", "rand(1) + randn(2) as label")
            fitted = []
            fit = call_seconds(lambda frame=frame, into=fitted: into.append(ConformalIntervals().fit(frame)))
            bounded = fitted[0].transform(frame).write.format("noop").mode("append")
            print(f"{rows:,} simulated rows: fit {fit:.1f} s, transform {call_seconds(bounded.save):.1f} s")


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (run, cores, tasks, small)}
    if len(sys.argv) < 3 or sys.argv[1] not in measures:
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        measures[sys.argv[1]](Path(temporary), *sys.argv[2:])
