"""On simulated trips: adaptive's 90% interval score beside the oracle's, by the size of the training sample.

python benchmarks/oracle.py [--trips 5000000] [--samples 100000,300000,1000000,3000000]
"""

import argparse
import tempfile
from pathlib import Path

from tripspan import run
from tripspan.intervals.scores import interval_score
from tripspan.spark.session import command_session
from tripspan.taxi.simulator import simulate, true_quantile


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trips", type=int, default=5_000_000)
    parser.add_argument("--samples", default="100000,300000,1000000,3000000")
    parser.add_argument("--steps", type=int, help="adaptive.max_steps, to let a larger sample train for longer")
    args = parser.parse_args()
    month = simulate(args.trips)
    print("| Training sample | Coverage, % | Interval score | Over the oracle's |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, command_session() as spark:
        month.records.to_parquet(file := Path(scratch) / "month.parquet", row_group_size=500_000)
        for rows in map(int, args.samples.split(",")):
            settings = {"training.rows": rows} | ({"adaptive.max_steps": args.steps} if args.steps else {})
            metrics = run(spark, file, Path(scratch) / "run", methods="adaptive", settings=settings).metrics
            test = month.truth[month.truth.tpep_pickup_datetime >= metrics["stages"]["features"]["starts"][1]]
            actual = (test.tpep_dropoff_datetime - test.tpep_pickup_datetime).dt.total_seconds()
            oracle = interval_score(actual, true_quantile(test, 0.05), true_quantile(test, 0.95), 0.9).mean()
            found, used = metrics["methods"]["adaptive"]["levels"]["90"], metrics["stages"]["train"]["training_rows"]
            score = found["interval_score"]
            print(f"| {used:,} | {100 * found['coverage']:.1f} | {score:.1f} | {score / oracle:.3f} |", flush=True)
    print(f"| The oracle | 90.0 | {oracle:.1f} | 1 |")


if __name__ == "__main__":
    main()
