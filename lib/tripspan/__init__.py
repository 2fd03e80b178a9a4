"""Calibrated prediction intervals for regression at Spark scale."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from tripspan.pipeline.recalibrating import Recalibration
    from tripspan.pipeline.runner import Run
    from tripspan.pipeline.trip_model import TripModel

__version__ = "0.1.0"

Folder = str | os.PathLike[str]


def run(
    spark: "SparkSession",
    source: Any,
    out: Folder,
    config: Folder | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    **top_level: Any,
) -> "Run":
    """Clean trips, build features, train, score and evaluate, into the folder `out`.

    `source` is a path, glob, URI, `table:NAME`, TLC month, DataFrame, or a list of those. `config` is "paper" or a
    TOML file. `methods`, `confidence`, `split` and `seed` go by keyword, any other setting in `settings`.
    """
    from tripspan.pipeline.folder import RunFolder
    from tripspan.pipeline.runner import Host, Run, run_stages
    from tripspan.pipeline.settings import load_settings
    from tripspan.storage import Location

    chosen = load_settings(os.fspath(config or "default"), {**(settings or {}), **top_level})
    run_stages(Host.of(spark), RunFolder(Location.of(out)), chosen, source=source)
    return Run(Location.of(out))


def load(folder: Folder, settings: Mapping[str, Any] | None = None) -> "TripModel":
    """The model of a run folder, or of a copy of its model/. Loading and predicting from pandas start no JVM.

    `settings` say how to read the trips that it is given, such as `{"clean.date_order": "day-first"}`.
    """
    from tripspan.pipeline.trip_model import TripModel
    from tripspan.storage import Location

    return TripModel(Location.of(folder), settings)


def recalibrate(
    spark: "SparkSession", folder: Folder, source: Any, settings: Mapping[str, Any] | None = None
) -> "Recalibration":
    """Renew a run's calibration from newer finished trips, and say how the old one did on them."""
    from tripspan.pipeline.folder import RunFolder
    from tripspan.pipeline.recalibrating import recalibrate
    from tripspan.pipeline.runner import Host
    from tripspan.storage import Location

    return recalibrate(Host.of(spark), RunFolder(Location.of(folder)), source, settings)
