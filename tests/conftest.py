import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

DATA = Path(os.environ.get("TRIPSPAN_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.spark)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One session for every test. TRIPSPAN_TEST_MASTER picks another master, or `connect`."""
    from pyspark.sql import SparkSession

    from tripspan.spark.java import ensure_java

    ensure_java()
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    master = os.environ.get("TRIPSPAN_TEST_MASTER", "local[2]")
    builder = SparkSession.builder.remote("local[2]") if master == "connect" else SparkSession.builder.master(master)
    session = (
        builder.config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
        .config("spark.connect.grpc.binding.address", "127.0.0.1")
        .config("spark.sql.shuffle.partitions", "2")
        .config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        .getOrCreate()
    )
    yield session
    session.stop()


@pytest.fixture(scope="session")
def real_data():
    if not DATA.is_dir():
        pytest.skip("real TLC files not found: set TRIPSPAN_DATA to their folder")
    return DATA


@pytest.fixture(scope="session")
def small_run(spark, tmp_path_factory):
    """A run on the first three weeks of `simulated.MONTH`, with a method of each rule. Copy it to change it."""
    import simulated
    import tripspan

    folder = tmp_path_factory.mktemp("run [1] é")
    simulated.early().to_parquet(folder / "early.parquet")
    return tripspan.run(spark, folder / "early.parquet", folder / "out", settings=simulated.SETTINGS)
