import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from matplotlib.figure import Figure

import simulated
from tripspan.spark import ConformalIntervalsModel
from tripspan.taxi.simulator import simulate

pytestmark = pytest.mark.slow
NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


@pytest.fixture
def schema(spark, tmp_path):
    spark.sql(f"create schema notebooks location '{tmp_path / 'tables'}'")
    yield
    spark.sql("drop schema notebooks cascade")


@pytest.fixture
def execute(spark, schema, monkeypatch):
    """Runs a notebook with the given widgets, and returns its variables and all that it displayed."""

    def run(name, **given):
        notebook, widgets, shown = NOTEBOOKS / f"{name}.py", {}, []
        assert notebook.read_text().startswith("# Databricks notebook source\n")

        def text(name, default):
            widgets[name] = str(given.pop(name, default))

        def display(value):
            shown.append(value.toPandas() if hasattr(value, "sparkSession") else value)

        dbutils = SimpleNamespace(widgets=SimpleNamespace(text=text, get=widgets.__getitem__))
        runtime = SimpleNamespace(spark=spark, dbutils=dbutils, display=display, displayHTML=shown.append)
        monkeypatch.setitem(sys.modules, "databricks.sdk.runtime", runtime)
        variables = runpy.run_path(str(notebook))
        assert not given, "the notebook has no such widgets"
        return SimpleNamespace(**variables, shown=shown)

    return run


@pytest.fixture
def as_table(spark, schema, tmp_path):
    def save(name, frame):
        frame.to_parquet(tmp_path / name, index=False)
        spark.catalog.createTable(f"notebooks.{name}", str(tmp_path / name), "parquet")
        return f"notebooks.{name}"

    return save


def test_the_taxi_job_goes_from_a_table_to_a_table(spark, execute, as_table, tmp_path):
    done = execute(
        "taxi_job",
        source="table:" + as_table("trips", simulate(rows=5_000, days=21).records),
        folder=tmp_path / "run",
        predictions_table="notebooks.predictions",
        settings=json.dumps(simulated.TINY_SETTINGS),
    )
    rows, test_trips = spark.table("notebooks.predictions"), done.run.metrics["stages"]["features"]["rows"]["test"]
    assert dict(rows.groupBy("method").count().collect()) == {"adaptive": test_trips, "boosting-knn": test_trips}
    assert done.answers.prediction.between(done.answers.lower_80, done.answers.upper_80).all()
    assert done.answers.prediction[0] < done.answers.prediction[2]
    assert sum(isinstance(each, Figure) for each in done.shown) == 4
    assert "<html" in done.shown[-1]


def test_the_study_puts_seven_methods_beside_the_paper(execute, tmp_path):
    pytest.importorskip("tensorflow")
    simulate(rows=2_000, days=2).records.to_parquet(tmp_path / "trips.parquet")
    models = {"forest": {"trees": 4}, "boosting": {"trees": 5}, "network": {"steps": 20, "units": 8}}
    settings = json.dumps({"confidence": 0.9, "models": models, "training.where": "driver"})
    done = execute("paper_study", source=tmp_path / "trips.parquet", folder=tmp_path / "run", settings=settings)
    points, intervals = (each for each in done.shown if isinstance(each, pd.DataFrame))
    assert (len(points), len(intervals)) == (5, 7)
    assert points.columns.is_unique
    assert intervals.set_index("Method")["Paper's Mean"]["7 network-knn"] == "301.1"


def test_own_model_covers_each_group(spark, execute, tmp_path):
    rows = spark.range(12_000, numPartitions=2).selectExpr("id % 2 as shop", "rand(1) as a", "rand(2) as b")
    rows.selectExpr("*", "10 * b + (1 + 3 * shop) * a * randn(3) as y").write.saveAsTable("notebooks.sales")
    widgets = {"table": "notebooks.sales", "label": "y", "features": "a, b", "group": "shop"}
    done = execute("own_model", **widgets, folder=tmp_path / "intervals", bounds_table="notebooks.bounds")
    assert done.scores.coverage.tolist() == pytest.approx([0.8, 0.9, 0.8, 0.9], abs=0.05)
    assert ConformalIntervalsModel.load(tmp_path / "intervals").summary == done.intervals.summary
    assert spark.table("notebooks.bounds").where("lower_90 < upper_90").count() == done.test.count()


def test_scoring_appends_the_bounds_that_predict_gives(spark, execute, as_table, small_run):
    planned, recent = simulated.later().head(40).drop(columns=simulated.DROPOFF), simulated.early().tail(3_000)
    tables = {"planned_table": as_table("planned", planned), "recent_table": as_table("recent", recent)}
    execute("score_trips", **tables, folder=small_run.folder, bounds_table="notebooks.bounds")
    written = [row.upper_90 for row in spark.table("notebooks.bounds").where("scored_at is not null").collect()]
    assert sorted(written) == pytest.approx(sorted(small_run.model.predict(planned, recent).upper_90), rel=1e-5)
