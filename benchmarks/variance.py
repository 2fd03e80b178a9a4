"""Model variance against the usual ways to get it, in rows per CPU second on one thread.

python benchmarks/variance.py RUN_DIR [--trees 1000] [--rows 50000]
"""

import argparse
import json
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tripspan.models.base import MeanAndVariance, TrainingData, blocks
from tripspan.models.forest import grow_trees
from tripspan.models.keras_training import load_tensorflow, train
from tripspan.models.network import DropoutNetwork
from tripspan.models.options import ForestOptions, NetworkOptions
from tripspan.storage import Location

COLUMNS = [
    *("pickup_lon", "pickup_lat", "dropoff_lon", "dropoff_lat", "distance_km", "weekday", "hour", "direction"),
    *("hour_speed_kmh", "hour_rides", "pickup_neighbourhood", "dropoff_neighbourhood"),
    *("pickup_airport", "dropoff_airport"),
]
PASSES = 100


def load(run: str, rows: int = 50_000) -> tuple[TrainingData, np.ndarray]:
    """A run's training trips, and at most `rows` of its test trips."""
    folder = Location.of(run) / "features"
    trips = pd.read_parquet(folder.path, columns=[*COLUMNS, "duration_s", "split"], filesystem=folder.filesystem)
    trips = trips.sample(min(len(trips), 1_000_000), random_state=0)
    x = np.nan_to_num(trips[COLUMNS].to_numpy(np.float32))
    x, y = np.column_stack([x, np.log(x[:, COLUMNS.index("distance_km")] + 0.1)]), trips.duration_s.to_numpy(float)
    fit, validation = (np.flatnonzero(trips.split == split) for split in ("train", "calibration"))
    return TrainingData(x[fit], y[fit], x[validation], y[validation]), x[(trips.split == "test").to_numpy()][:rows]


def compare(
    ours: Callable[[np.ndarray], MeanAndVariance],
    peer: Callable[[np.ndarray], MeanAndVariance],
    x: np.ndarray,
    peer_rows: int,
) -> dict[str, float]:
    """Each side is warmed up first. The median ratio of their variances shows that they did the same work."""
    rates, variances = [], []
    for score, rows in ((ours, x), (peer, x[:peer_rows])):
        score(rows[:10])
        with threadpool_limits(1):
            started = time.process_time()
            variances.append(score(rows)[1][:peer_rows])
            rates.append(len(rows) / (time.process_time() - started))
    return {
        "rows": len(x),
        "peer_rows": len(x[:peer_rows]),
        "rows_per_s": rates[0],
        "peer_rows_per_s": rates[1],
        "speedup": rates[0] / rates[1],
        "variance_ratio": float(np.median(variances[0] / variances[1])),
    }


def dropout_variance(data: TrainingData, x: np.ndarray, units: int = 1_000) -> dict[str, float]:
    """The closed form against 100 passes through the same Keras model, compiled as a graph."""
    options = NetworkOptions(units=units, steps=1_000)
    network, model = train(data, options, seed=0, dropout=options.dropout)
    tf, _ = load_tensorflow()
    one_pass = tf.function(lambda rows: model(rows, training=True), input_signature=[tf.TensorSpec((None, x.shape[1]))])

    def keras_passes(rows: np.ndarray) -> MeanAndVariance:
        batches = [tf.constant(network.inputs.apply(rows[block])) for block in blocks(len(rows), 1_024)]
        passes = np.hstack([np.vstack([one_pass(batch) for batch in batches]) for _ in range(PASSES)])
        return network.target.restore_moments(passes.mean(axis=1), passes.var(axis=1))

    return compare(DropoutNetwork(network, options.dropout).predict_with_variance, keras_passes, x, peer_rows=4_096)


def forest_variance(data: TrainingData, x: np.ndarray, trees: int = 200) -> dict[str, float]:
    """Our scoring against a loop over the same trees in scikit-learn, with its input checks off."""
    forest, estimators = grow_trees(data, ForestOptions(), seed=0, numbers=range(trees))

    def loop(rows: np.ndarray) -> MeanAndVariance:
        total, squares = np.zeros((2, len(rows)))
        for estimator in estimators:
            prediction = estimator.predict(rows, check_input=False)
            total += prediction
            squares += prediction * prediction
        mean = total / trees
        return forest.target.restore_moments(mean + forest.trend.predict(rows), squares / trees - mean**2)

    return {"trees": trees, **compare(forest.predict_with_variance, loop, x, peer_rows=len(x))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", help="the folder of a tripspan run")
    parser.add_argument("--trees", type=int, default=200)
    parser.add_argument("--rows", type=int, default=50_000, help="most test trips to score")
    args = parser.parse_args()
    data, x = load(args.run, args.rows)
    print(json.dumps({"dropout": dropout_variance(data, x), "forest": forest_variance(data, x, args.trees)}, indent=2))


if __name__ == "__main__":
    main()
