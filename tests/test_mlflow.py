import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simulated
import tripspan
from tripspan.errors import SettingsError, StorageError
from tripspan.intervals.conformal import calibrate
from tripspan.intervals.options import IntervalOptions
from tripspan.pipeline.model_store import MANIFEST, Part, seal
from tripspan.spark import ConformalIntervals, ConformalIntervalsModel
from tripspan.storage import Location

NEW_ROWS = pd.DataFrame({"prediction": [100.0, 0.0, np.nan]}, index=[7, 8, 9])


@pytest.fixture(autouse=True)
def mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setattr(sys, "path", list(sys.path))  # loading a pyfunc puts its code first
    module = pytest.importorskip("mlflow")
    module.set_tracking_uri((tmp_path / "store").as_uri())
    with module.start_run():
        yield module
    module.set_tracking_uri(None)


@pytest.fixture
def flavor(mlflow):
    import tripspan.mlflow

    return tripspan.mlflow


@pytest.fixture
def intervals():
    """Errors of 1 to 99, so the 90% half-width is 90."""
    rows = pd.DataFrame({"label": np.arange(1.0, 100), "prediction": 0.0})
    return ConformalIntervalsModel(calibrate(rows, IntervalOptions()))


def test_intervals_come_back_for_spark_and_as_a_pyfunc(spark, mlflow, flavor, intervals):
    uri = flavor.log_model(intervals, example=NEW_ROWS).model_uri
    expected = pd.DataFrame({"lower_90": [10, -90, np.nan], "upper_90": [190, 90, np.nan]}, NEW_ROWS.index)
    pd.testing.assert_frame_equal(mlflow.pyfunc.load_model(uri).predict(NEW_ROWS), expected)
    (row,) = flavor.load_model(uri).transform(spark.sql("select 100d as prediction")).collect()
    assert (row.lower_90, row.upper_90) == pytest.approx((10, 190))


def test_a_taxi_model_predicts_the_same_from_the_registry(mlflow, flavor, small_run, tmp_path):
    trips = simulated.later().head(50).drop(columns=simulated.DROPOFF)
    flavor.log_model(small_run.model, example=trips, registered_model_name="trips")
    expected = small_run.model.predict(trips)

    loaded = flavor.load_model("models:/trips/1", tmp_path / "volume")
    assert Path(loaded.folder.address).is_relative_to(tmp_path / "volume")
    pd.testing.assert_frame_equal(loaded.predict(trips), expected)

    pyfunc = mlflow.pyfunc.load_model("models:/trips/1")
    added = ["prediction", "lower_80", "upper_80", "lower_90", "upper_90", "reason", "known"]
    assert pyfunc.metadata.get_output_schema().input_names() == added
    pd.testing.assert_frame_equal(pyfunc.predict(trips), expected[added])


def test_the_logged_folder_serves_by_its_own_code_without_spark_or_pickles(mlflow, flavor, intervals, tmp_path):
    folder = Path(mlflow.artifacts.download_artifacts(flavor.log_model(intervals).model_uri, dst_path=tmp_path / "m"))
    data = {file.name for file in (folder / "data").rglob("*") if file.is_file()}
    assert data == {"part-00000", "state.zip"}
    assert not list(folder.rglob("*.pkl"))
    assert "tripspan" not in (folder / "requirements.txt").read_text()
    script = (
        "import sys; sys.modules['pyspark'] = None; import mlflow, pandas;"
        "print(mlflow.pyfunc.load_model(sys.argv[1]).predict(pandas.DataFrame({'prediction': [1.0]})).upper_90[0]);"
        "print(sys.modules['tripspan'].__file__)"
    )
    upper, code = subprocess.check_output([sys.executable, "-c", script, folder], text=True).splitlines()
    assert float(upper) == pytest.approx(91)
    assert Path(code).is_relative_to(folder)


@pytest.mark.slow
def test_neighbours_that_stay_in_spark_are_logged_only_from_a_saved_folder(spark, mlflow, flavor, tmp_path):
    rows = spark.range(400, numPartitions=1).selectExpr("rand(1) as a", "0d as prediction", "randn(2) as label")
    model = ConformalIntervals(difficulty_cols=["a"], max_local_rows=0).fit(rows)
    with pytest.raises(StorageError, match="neighbours are in Spark"):
        flavor.log_model(model)
    model.save(tmp_path / "saved")
    saved, new = ConformalIntervalsModel.load(tmp_path / "saved"), pd.DataFrame({"a": [0.5], "prediction": [3.0]})
    uri, expected = flavor.log_model(saved).model_uri, pd.DataFrame(saved.calibration.bounds(new))
    shutil.rmtree(tmp_path / "saved")
    pd.testing.assert_frame_equal(mlflow.pyfunc.load_model(uri).predict(new), expected)
    assert expected.lower_90[0] < 3 < expected.upper_90[0]


def test_a_model_replaced_since_it_was_loaded_is_not_logged_in_its_place(flavor, small_run, tmp_path):
    folder = Location.of(shutil.copytree(small_run.model.folder.address, tmp_path / "model"))
    model = tripspan.load(folder.address)
    (folder / MANIFEST).delete()
    Part.save("something newer", folder / "extra.zip")
    seal(folder)
    with pytest.raises(StorageError, match="has changed since it was loaded"):
        flavor.log_model(model)


def test_other_models_are_refused(mlflow, flavor, tmp_path):
    with pytest.raises(SettingsError, match="not a ConformalIntervals"):
        flavor.log_model(ConformalIntervals())
    mlflow.pyfunc.save_model(tmp_path / "other", loader_module="another", pip_requirements=[])
    with pytest.raises(StorageError, match="not logged by tripspan"):
        flavor.load_model(str(tmp_path / "other"))
