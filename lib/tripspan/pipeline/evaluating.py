"""The evaluate stage: metrics in Spark, overall and by group, into metrics.json and report.html."""

import json
import math
import platform
import time
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

import tripspan
from tripspan.intervals.levels import bound_names, lead_level, level_name
from tripspan.pipeline.folder import Manifest
from tripspan.pipeline.methods import METHODS
from tripspan.pipeline.workspace import Workspace
from tripspan.spark.metrics import interval_metrics
from tripspan.taxi import zones

SAMPLE_TRIPS = 20_000  # per method, from which the tenths by predicted duration are cut
SHOWN_TRIPS = 300
_LIBRARIES = ("numpy", "pandas", "pyarrow", "scikit-learn", "tensorflow")
GROUPINGS = {
    "predicted": ["predicted"],
    "hour": ["hour"],
    "weekday": ["weekday"],
    "hour_of_week": ["weekday", "hour"],
    "day": ["day"],
    "borough": ["borough"],
    "airport": ["airport"],
    "zone": ["zone"],
}


def _borough(zone: Column) -> Column:
    zones_of: dict[str, list[int]] = {}
    for code, name in zones.boroughs().items():
        zones_of.setdefault(name, []).append(code)
    return F.coalesce(*(F.when(zone.cast("int").isin(codes), name) for name, codes in zones_of.items()))


def _with_groups(predictions: DataFrame, sample: pd.DataFrame) -> DataFrame:
    tenth = F.lit(None)
    for method, rows in sample.groupby("method"):
        edges = np.quantile(rows["prediction"], np.arange(1, 10) / 10)
        above = sum(((F.col("prediction") > float(edge)).cast("int") for edge in edges), F.lit(1))
        tenth = F.when(F.col("method") == method, above).otherwise(tenth)
    airports = [
        F.when(F.col(end) == code, name)
        for end in ("pickup_zone", "dropoff_zone")
        for code, name in zones.AIRPORTS.items()
    ]
    day = F.col("pickup_time").cast("date")
    return predictions.withColumns(
        {
            "predicted": tenth,
            "hour": F.hour("pickup_time"),
            "weekday": F.weekday(day),
            "day": day,
            "borough": _borough(F.col("pickup_zone")),
            "airport": F.coalesce(*airports, F.lit("none")),
            "zone": F.col("pickup_zone"),
        }
    )


def _frozen(predictions: DataFrame, method: str, levels: tuple[float, ...]) -> dict[str, Any]:
    bounds = [F.col(f"frozen_{name}").alias(name) for level in levels for name in bound_names(level)]
    frozen = predictions.where(F.col("method") == method).select("duration_s", *bounds)
    return interval_metrics(frozen, "duration_s", None, levels, medians=False)[0]["levels"]


def _sample(predictions: DataFrame, test_rows: int, levels: tuple[float, ...]) -> pd.DataFrame:
    names = ["method", "trip_id", "duration_s", "prediction", *bound_names(lead_level(levels))]
    chosen = F.pmod(F.col("trip_id"), F.lit(max(1, round(test_rows / SAMPLE_TRIPS)))) == 0
    return pd.DataFrame(predictions.where(chosen).select(*names).collect(), columns=names).sort_values("trip_id")


def _methods(work: Workspace, predictions: DataFrame) -> dict[str, Any]:
    levels = work.settings.confidence
    sample = _sample(predictions, work.earlier["score"]["test_rows"], levels)
    by = [["method"], *(["method", *columns] for columns in GROUPINGS.values())]
    methods: dict[str, Any] = dict.fromkeys(work.settings.methods)
    for row in interval_metrics(_with_groups(predictions, sample), "duration_s", "prediction", levels, by):
        group = row.pop("by")
        name = group.pop("method")
        if group:
            grouping = next(grouping for grouping, columns in GROUPINGS.items() if columns == list(group))
            figures = {key: row[key] for key in ("rows", "mae", "mean_prediction")}
            kept = {key: {what: at[what] for what in ("coverage", "mean_width")} for key, at in row["levels"].items()}
            methods[name]["groups"].setdefault(grouping, []).append({**group, **figures, "levels": kept})
            continue
        ranked = work.earlier["train"]["calibration_rows"][name]
        for level in levels:
            variance = level * (1 - level) * (1 / row["rows"] + 1 / ranked)
            row["levels"][level_name(level)]["coverage_error"] = math.sqrt(variance)
        shown = sample[sample["method"] == name].head(SHOWN_TRIPS).drop(columns=["method", "trip_id"])
        methods[name] = {**METHODS[name]._asdict(), **row, "calibration_rows": ranked}
        methods[name] |= {"groups": {}, "sample": shown.round(1).to_dict("list")}
    for name in work.earlier["score"]["tracked"]:
        methods[name]["frozen"] = _frozen(predictions, name, levels)
    for zone in (zone for method in methods.values() for zone in method["groups"]["zone"]):
        zone["lon"], zone["lat"] = map(float, zones.centroids(zone["zone"]))
    return methods


def _versions(work: Workspace) -> dict[str, str]:
    found = {"tripspan": tripspan.__version__, "python": platform.python_version(), "spark": work.spark.version}
    for name in _LIBRARIES:
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            continue
    return found


def evaluate(work: Workspace) -> Manifest:
    from tripspan.report.page import render_page

    started, settings = time.perf_counter(), work.settings
    predictions = work.frame(work.folder / "predictions")
    methods = _methods(work, predictions)
    if settings.predictions_table:
        predictions.withColumn("run_at", F.current_timestamp()).write.saveAsTable(
            settings.predictions_table, mode="append"
        )
    private = ("fingerprint", "before", "outputs", "parts", "notes")
    stages = {
        name: {key: manifest[key] for key in manifest if key not in private} for name, manifest in work.earlier.items()
    }
    metrics = {
        "data_label": settings.data_label,
        "notes": [note for manifest in work.earlier.values() for note in manifest.get("notes", ())],
        "levels": settings.confidence,
        "stages": stages | {"evaluate": {"seconds": round(time.perf_counter() - started, 2)}},
        "settings": settings.model_dump(mode="json"),
        "versions": _versions(work),
        "methods": methods,
    }
    text = json.dumps(metrics, indent=1)
    (work.staged / "metrics.json").write(text.encode())
    (work.staged / "report.html").write(render_page(json.loads(text)).encode())
    return {}
