"""A fitted scikit-learn-style model as a column of predictions."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tripspan.errors import InputError, SettingsError
from tripspan.intervals.options import as_tuple
from tripspan.spark.columns import by_position, named, require_free, type_of
from tripspan.spark.tasks import task_threads


def with_predictions(
    df: DataFrame,
    model: Any,
    feature_cols: Sequence[str] | None = None,
    output_col: str = "prediction",
    *,
    allow_missing: bool = False,
) -> DataFrame:
    """`df` with `model.predict` of its features in `output_col`, from a vectorized UDF.

    `feature_cols` defaults to the names that the model was fitted with. A row with a missing or infinite feature gets
    null, unless `allow_missing` says that the model handles such rows.
    """
    if not callable(getattr(model, "predict", None)):
        raise SettingsError(f"The model must have a predict method, and a {type(model).__name__} has none.")
    fitted_names = list(getattr(model, "feature_names_in_", []))
    names = list(as_tuple(feature_cols)) or fitted_names
    if not names:
        raise SettingsError("The model does not know its features' names: give feature_cols, in the order of fitting.")
    if len(names) != getattr(model, "n_features_in_", len(names)):
        raise SettingsError(f"The model takes {model.n_features_in_} features, and feature_cols has {len(names)}.")
    if sorted(names) == sorted(fitted_names):
        names = fitted_names
    for name in names:
        type_of(df, name)
    require_free(df, [output_col])

    def predict(batches: Iterator[pd.DataFrame]) -> Iterator[pd.Series]:
        with task_threads() as threads:
            _limit_jobs(model, threads)
            for batch in batches:
                yield pd.Series(_predict(model, batch.set_axis(fitted_names or names, axis=1), allow_missing))

    # Without the mark, the optimiser may copy the model into every filter and column that uses its result.
    udf = F.pandas_udf(predict, "double").asNondeterministic()  # type: ignore[call-overload]
    return df.withColumn(output_col, udf(by_position(map(named, names))))


def _limit_jobs(model: Any, threads: int) -> None:
    """`n_jobs=-1` would start a thread per core in every task. This is the worker's own copy of the model."""
    if hasattr(model, "get_params"):
        jobs = {name: threads for name, value in model.get_params().items() if name.endswith("n_jobs") and value}
        if jobs:
            model.set_params(**jobs)


def _predict(model: Any, features: pd.DataFrame, allow_missing: bool) -> np.ndarray:
    good = np.ones(len(features), bool)
    if not allow_missing:
        good = features.notna().to_numpy().all(axis=1) & ~np.isinf(features.select_dtypes("floating")).to_numpy(
            bool
        ).any(axis=1)
    predictions = np.full(len(features), np.nan)
    if good.any():
        rows = features[good]
        found = np.asarray(model.predict(rows if hasattr(model, "feature_names_in_") else rows.to_numpy()), float)
        if found.size != len(rows):
            raise InputError(f"The model must predict one number per row, but gave shape {found.shape}.")
        predictions[good] = found.ravel()
    return predictions
