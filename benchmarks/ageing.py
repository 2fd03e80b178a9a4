"""Models of single months, each used without history on every later month: 90% coverage and score by age.

python benchmarks/ageing.py RUNS_DIR MONTH.parquet...
"""

import argparse
from itertools import combinations
from pathlib import Path

import pandas as pd

import tripspan
from accuracy import figures
from tripspan.spark.session import command_session

AGES = {"up to 3 months": 3, "4 to 18 months": 18, "older": 1_200}


def pairs(runs: list[Path]) -> pd.DataFrame:
    trips = {run: pd.read_parquet(run / "trips") for run in runs}
    months = {run: each.pickup_time.median().to_period("M") for run, each in trips.items()}
    found = []
    for early, late in combinations(sorted(runs, key=months.__getitem__), 2):
        model, asked = tripspan.load(early), trips[late].drop(columns=["dropoff_time", "duration_s"])
        for method in model.methods:
            pair = {"method": method, "later": months[late], "age": (months[late] - months[early]).n}
            found.append(pair | figures(trips[late].duration_s.to_numpy(), model.predict(asked, method=method)))
    return pd.DataFrame(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", type=Path, help="a folder for one run of each month")
    parser.add_argument("months", type=Path, nargs="+")
    parser.add_argument("--held-back", help="also show the pairs whose later month is this one (2024-07) or after")
    args = parser.parse_args()
    with command_session() as spark:
        runs = [Path(tripspan.run(spark, month, args.runs / month.stem).folder.path) for month in args.months]
    found = pairs(runs)
    parts = [found.assign(pairs="all"), found.assign(pairs=pd.cut(found.age, [0, *AGES.values()], labels=list(AGES)))]
    parts += [found[found.later >= args.held_back].assign(pairs="held back")] if args.held_back else []
    table = pd.concat(parts).groupby(["method", "pairs"], sort=False)
    shown = table.agg(
        count=("score", "size"),
        coverage=("coverage", "mean"),
        worst=("coverage", "min"),
        best=("coverage", "max"),
        score=("score", "mean"),
        unanswered=("unanswered", "mean"),
    )
    print(shown.round(2).to_string())


if __name__ == "__main__":
    main()
