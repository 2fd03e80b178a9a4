"""A run's 90% intervals beside MAPIE's and crepes' on its own split, or its model on a later month.

python benchmarks/accuracy.py RUN_DIR
python benchmarks/accuracy.py RUN_DIR --later MONTH.parquet [--before EARLIER.parquet]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import tripspan
from tripspan.intervals.scores import interval_score
from tripspan.storage import Location
from tripspan.taxi.reading import read_history
from tripspan.taxi.trips import to_table

LEVEL = 0.9


def figures(actual: np.ndarray, answered: pd.DataFrame) -> dict[str, float]:
    """A trip without bounds is a miss, is counted as unanswered, and has no error, width or score."""
    prediction, lower, upper = (answered[name].to_numpy(float) for name in ("prediction", "lower_90", "upper_90"))
    covered = pd.Series((lower <= actual) & (actual <= upper))
    return {
        "MAE": np.nanmean(np.abs(actual - prediction)),
        "coverage": 100 * covered.mean(),
        "worst tenth": 100 * covered.groupby(pd.qcut(prediction, 10, labels=False, duplicates="drop")).mean().min(),
        "width": np.nanmean(upper - lower),
        "score": np.nanmean(interval_score(actual, lower, upper, LEVEL)),
        "unanswered": int(np.isnan(upper).sum()),
    }


def against_peers(run: Path) -> dict[str, dict[str, float]]:
    import peers

    trips = pd.read_parquet(run / "features").sort_values(["pickup_time", "trip_id"], ignore_index=True)
    splits, test_ids = peers.by_split(trips), trips.trip_id[trips.split == "test"]
    ours = {
        name: rows.set_index("trip_id").loc[test_ids]
        for name, rows in pd.read_parquet(run / "predictions").groupby("method")
    }
    answers = ours | {"MAPIE": peers.mapie(splits), "crepes": peers.crepes(splits)}
    return {name: figures(splits["test"][1], answered) for name, answered in answers.items()}


def on_a_later_month(run: Path, later: Path, before: Path | None) -> dict[str, dict[str, float]]:
    model = tripspan.load(run)

    def finished(*files: Path | None) -> pd.DataFrame:
        return to_table(read_history([Location.of(file) for file in files if file], model.rules)).to_pandas()

    trips, history = finished(later), finished(later, before)
    asked = trips.drop(columns=["dropoff_time", "duration_s"])
    month_old = history.assign(
        **{name: history[name] - pd.Timedelta(days=63) for name in ("pickup_time", "dropoff_time")}
    )
    error = np.random.default_rng(0).choice([0.9, 1.1], len(asked))
    cases = {
        "full history": (asked, history),
        "a 10% sample of it": (asked, history.sample(frac=0.1, random_state=0)),
        "month-old history": (asked, month_old),
        "no history": (asked, None),
        "no distance": (asked.drop(columns="distance_km"), history),
        "no distance, nor in the history": (asked.drop(columns="distance_km"), history.drop(columns="distance_km")),
        "no distance, no history": (asked.drop(columns="distance_km"), None),
        "distance 10% short": (asked.assign(distance_km=0.9 * asked.distance_km), history),
        "distance 10% long": (asked.assign(distance_km=1.1 * asked.distance_km), history),
        "distance 10% off either way": (asked.assign(distance_km=error * asked.distance_km), history),
    }
    return {name: figures(trips.duration_s.to_numpy(), model.predict(*case)) for name, case in cases.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--later", type=Path, help="finished trips after those of the run")
    parser.add_argument("--before", type=Path, help="the month before --later, as history for its first days")
    args = parser.parse_args()
    found = on_a_later_month(args.run, args.later, args.before) if args.later else against_peers(args.run)
    print(pd.DataFrame(found).T.round(1).to_string())


if __name__ == "__main__":
    main()
