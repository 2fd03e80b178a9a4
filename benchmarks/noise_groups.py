"""The paper's grouped inherent noise against the classic single figure, on a run's variance methods, at 90%.

python benchmarks/noise_groups.py RUN_DIR
"""

import sys

import numpy as np
import pandas as pd

import tripspan
from accuracy import LEVEL, figures
from tripspan.intervals.noise import InherentNoise, normal_bounds
from tripspan.pipeline.methods import METHODS
from tripspan.pipeline.workspace import parquet_files
from tripspan.storage import Location
from tripspan.taxi.slices import read_trips
from tripspan.taxi.trips import concat


def main(run: str) -> None:
    saved, files = tripspan.load(run), parquet_files(Location.of(run) / "features")
    usable = saved.context.featurizer.usable
    held_out, test = (usable(concat([read_trips(file, role=role) for file in files])) for role in ("reference", "test"))
    found = {}
    for method in (name for name in saved.methods if METHODS[name].rule == "noise"):
        model = saved.parts[f"models/{METHODS[method].model}"].value
        known, (prediction, variance) = (
            model.predict(model.columns(held_out)),
            model.predict_with_variance(model.columns(test)),
        )
        for groups in (1, 10):
            noise = InherentNoise.fit(known, held_out["duration_s"], groups)
            lower, upper = normal_bounds(prediction, variance + noise.variance(prediction), LEVEL)
            answered = pd.DataFrame({"prediction": prediction, "lower_90": np.maximum(lower, 0), "upper_90": upper})
            found[method, groups] = figures(test["duration_s"], answered)
    print(pd.DataFrame(found).T.round(1).to_string())


if __name__ == "__main__":
    main(sys.argv[1])
