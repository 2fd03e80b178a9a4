"""Save a tiny model of every method, trained on simulated trips, with its answers: run once for each new format.

python scripts/save_model_fixture.py tests/pipeline/format_N
"""

import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd

import tripspan
from tripspan.spark.session import command_session
from tripspan.taxi.simulator import simulate

TINY = {
    "methods": "all",
    "confidence": 0.8,
    "training.calibration_rows": 100,
    "adaptive": {"members": 1, "max_steps": 200},
    "models.forest": {"trees": 4, "max_leaves": 16},
    "models.boosting": {"trees": 10, "depth": 3},
    "models.network": {"units": 8, "steps": 100},
    "models.delta.units": 2,
    "models.bootstrap": {"members": 2, "units": 2},
}


def main(target: Path) -> None:
    records = simulate(rows=1_500, days=7).records
    with tempfile.TemporaryDirectory() as scratch, command_session() as spark:
        model = tripspan.run(spark, records, scratch, settings=TINY).model
        shutil.copytree(Path(scratch) / "model", target / "model")
    trips = records.drop(columns=["tpep_dropoff_datetime", "passenger_count", "fare_amount"]).iloc[[100, 700]]
    answers = (model.predict(trips, method=method).assign(method=method) for method in model.methods)
    pd.concat(answers).drop(columns=["reason", "known"]).to_csv(
        target / "answers.csv", index=False, float_format="%.2f"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
