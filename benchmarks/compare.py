"""Every speed comparison on one month of your own, side by side on the same cores. Run it on an idle machine.

python benchmarks/compare.py MONTH.csv|MONTH.parquet [--only job,scoring,neighbours,variance] [--out DIR]
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import pandas as pd

import neighbours
import peers
import tripspan
import variance
from measuring import TRIPSPAN, call_seconds, process_cost
from tripspan.pipeline.interval_rules import Question
from tripspan.pipeline.scorer import Scorer
from tripspan.pipeline.workspace import parquet_files
from tripspan.spark.session import command_session
from tripspan.storage import Location
from tripspan.taxi.slices import read_trips
from tripspan.taxi.trips import concat

Row = tuple[str, str, str, float]  # work, ours, the peer's, how many times faster
SCORED_ROWS = 300_000
# MAPIE's 300 trees score as fast whatever they were trained on, so a part of the month will do.
PEER_TRAINING_FILES = 2


def job(month: Path, run: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        ours = process_cost(*TRIPSPAN, "run", month, "--out", Path(scratch) / "run", "--methods", "adaptive")
        theirs = process_cost(sys.executable, peers.__file__, month, Path(scratch) / "peer.parquet")
    yield "whole job, against pandas and MAPIE", str(ours), str(theirs), theirs.seconds / ours.seconds


def scoring(month: Path, run: Path) -> Iterator[Row]:
    files = parquet_files(Location.of(run / "features"))
    trips = pd.concat(pd.read_parquet(file.path) for file in files[-PEER_TRAINING_FILES:]).tail(2 * SCORED_ROWS)
    splits = peers.by_split(
        trips.assign(
            split=pd.cut(
                range(len(trips)),
                [-1, len(trips) // 3, len(trips) // 2, len(trips)],
                labels=["train", "calibration", "test"],
            )
        )
    )
    peer, x = peers.fit_mapie(splits), splits["test"][0]
    model = tripspan.load(run)
    scorer, question = Scorer.of(model.parts, "adaptive"), Question((0.9, 0.95, 0.99))
    features = concat([read_trips(file) for file in files[-PEER_TRAINING_FILES:]])
    features = model.context.featurizer.usable({name: column[-len(x) :] for name, column in features.items()})
    ours, theirs = (
        call_seconds(lambda: scorer.answer(features, question), 3),
        call_seconds(lambda: peer.predict_interval(x), 3),
    )
    yield (
        "adaptive, 3 levels, against MAPIE's 1",
        f"{len(x) / ours:,.0f} rows/s",
        f"{len(x) / theirs:,.0f} rows/s",
        theirs / ours,
    )

    known = ["pickup_time", "pickup_lon", "pickup_lat", "dropoff_lon", "dropoff_lat", "distance_km"]
    trip, history = trips[known].tail(1), model.prepare_history(trips)
    theirs = call_seconds(lambda: peer.predict_interval(x[:1]), 500)
    moments = cycle([trip, trip.assign(pickup_time=trip.pickup_time - pd.Timedelta(minutes=5))])
    for label, ask in {
        "no history": lambda: model.predict(trip),
        "prepared history": lambda: model.predict(trip, history),
        "the first in its five minutes": lambda: model.predict(next(moments), history),
    }.items():
        ours = call_seconds(ask, 500)
        yield (
            f"one raw trip, {label}, against MAPIE's ready row",
            f"{1e3 * ours:.2f} ms",
            f"{1e3 * theirs:.2f} ms",
            theirs / ours,
        )


def nearest(month: Path, run: Path) -> Iterator[Row]:
    problem = neighbours.load(run, min(1_000_000, tripspan_rows(run) // 2))
    arrays = neighbours.on_arrays(problem)
    with command_session() as spark:
        ways = {"arrays": arrays} | neighbours.through_spark(spark, problem, arrays["crepes_rows_per_cpu_s"])
    for way, found in ways.items():
        work = f"kNN, {way}, {arrays['references']:,} references, recall {arrays['recall']:.3f}, against crepes"
        rates = (f"{rate:,.0f} rows/CPU s" for rate in (found["rows_per_cpu_s"], arrays["crepes_rows_per_cpu_s"]))
        yield work, *rates, found["times_crepes"]


def tripspan_rows(run: Path) -> int:
    return len(pd.read_parquet(run / "trips", columns=["trip_id"]))


def variances(month: Path, run: Path) -> Iterator[Row]:
    data, x = variance.load(str(run))
    for work, measure in (
        ("dropout variance, against 100 Keras passes", variance.dropout_variance),
        ("forest variance, against a loop over scikit-learn's trees", variance.forest_variance),
    ):
        found = measure(data, x)
        yield work, *(f"{found[name]:,.0f} rows/CPU s" for name in ("rows_per_s", "peer_rows_per_s")), found["speedup"]


COMPARISONS = {"job": job, "scoring": scoring, "neighbours": nearest, "variance": variances}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("month", type=Path)
    parser.add_argument("--only", default=",".join(COMPARISONS))
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"), help="for the run that the others read")
    args = parser.parse_args()
    chosen = [COMPARISONS[name] for name in args.only.split(",")]
    if chosen != [job]:
        process_cost(*TRIPSPAN, "run", args.month, "--out", args.out, "--methods", "adaptive")
    print("| Work | tripspan | Peer | Times faster |\n|---|---|---|---|")
    for comparison in chosen:
        for work, ours, theirs, ratio in comparison(args.month, args.out):
            print(f"| {work} | {ours} | {theirs} | {ratio:.1f} |", flush=True)


if __name__ == "__main__":
    main()
