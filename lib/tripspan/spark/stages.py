"""Estimators, models and the evaluator as plain classes, which work where pyspark.ml does not."""

import dataclasses
import difflib
import os
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

from pyspark.sql import DataFrame

from tripspan.errors import SettingsError, StorageError
from tripspan.intervals.calibration import Calibration
from tripspan.intervals.drift import Drift
from tripspan.intervals.options import IntervalOptions
from tripspan.intervals.variance import VarianceOptions, VarianceRule
from tripspan.spark import conformal
from tripspan.spark.evaluation import EvaluatorOptions, evaluate, metrics_table
from tripspan.spark.stage_folder import load_stage, save_stage
from tripspan.spark.variance import fit_variance, with_variance_bounds
from tripspan.storage import Location


class Stage:
    """All that a stage knows is its `state`, a saved dataclass: options before fitting, the fitted rule after."""

    state_type: ClassVar[type]

    def __init__(self, state: Any) -> None:
        self.state = state

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        uid = getattr(self, "uid", None)
        save_stage(Location.of(path), self.state, type(self).__name__, uid, overwrite, self._spark_ml_writer())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        state, uid, spark_ml = load_stage(Location.of(path), cls.state_type)
        stage = cls._restore(state)
        if spark_ml:
            stage._read_spark_ml(spark_ml)
        if uid:
            stage._rename(uid)
        return stage

    @classmethod
    def _restore(cls, state: Any) -> Self:
        return cls(state)

    def _rename(self, uid: str) -> None:
        """Only in Spark ML does a stage have a uid, by which a saved parameter grid refers to it."""

    def _spark_ml_writer(self) -> Callable[[Location], None] | None:
        """Only in Spark ML can a stage hold a regressor."""
        return None

    def _read_spark_ml(self, folder: Location) -> None:
        raise StorageError(f"{folder} holds a Spark ML regressor, and pyspark.ml cannot be imported here.")


class Unfitted(Stage):
    def __init__(self, **options: Any) -> None:
        known = [field.name for field in dataclasses.fields(self.state_type)]
        for name in options:
            if name not in known:
                (nearest,) = difflib.get_close_matches(name, known, n=1, cutoff=0)
                raise SettingsError(f"{type(self).__name__} has no option {name!r}. Did you mean {nearest!r}?")
        super().__init__(self.state_type(**options))

    @classmethod
    def _restore(cls, state: Any) -> Self:
        return cls(**vars(state))


def announced(fitted: Calibration | VarianceRule) -> Any:
    for note in fitted.notes:
        warnings.warn(note, stacklevel=3)
    return fitted


class Transforming(Stage):
    add_columns: ClassVar[Any]

    def transform(self, dataset: DataFrame) -> DataFrame:
        return self.add_columns(dataset, self.state)


class Fitting(Unfitted):
    fit_state: ClassVar[Any]
    model_type: ClassVar[type]

    def fit(self, dataset: DataFrame) -> Any:
        return self.model_type(announced(self.fit_state(dataset, self.state)))


class ConformalIntervalsModel(Transforming):
    """Adds `lower_90`, `upper_90` and whatever else the options ask for."""

    state_type = Calibration
    add_columns = staticmethod(conformal.with_bounds)

    @property
    def calibration(self) -> Calibration:
        """The fitted state, which also scores pandas frames, without Spark."""
        return self.state

    @property
    def summary(self) -> dict[str, Any]:
        """The rows ranked, left out and used as neighbours, and how the groups were calibrated."""
        return self.calibration.summary()

    def update(self, dataset: DataFrame) -> tuple[Self, Drift]:
        """A model calibrated on these labelled rows instead, and how this one covered those that are new to it."""
        renewed, drift = conformal.update(dataset, self.calibration)
        return type(self)(announced(renewed)), drift


class ConformalIntervals(Fitting):
    """Conformal prediction intervals around any model's predictions. Takes the fields of `IntervalOptions`.

    Fit on labelled rows that the model has not seen:

        model = ConformalIntervals(label_col="y", confidence=[0.9], group_col="city").fit(calibration_df)
        model.transform(df)

    Or give a Spark ML regressor or pipeline as `estimator`, which `fit` trains on some rows and calibrates on the rest.
    """

    state_type = IntervalOptions
    fit_state = staticmethod(conformal.calibrate)
    model_type = ConformalIntervalsModel


class VarianceIntervalsModel(Transforming):
    state_type = VarianceRule
    add_columns = staticmethod(with_variance_bounds)


class VarianceIntervals(Fitting):
    """Normal intervals from a model's variance plus inherent noise. Takes the fields of `VarianceOptions`."""

    state_type = VarianceOptions
    fit_state = staticmethod(fit_variance)
    model_type = VarianceIntervalsModel


class IntervalEvaluator(Unfitted):
    """Scores the intervals in labelled rows. Takes the fields of `EvaluatorOptions`."""

    state_type = EvaluatorOptions

    def evaluate(self, dataset: DataFrame) -> float:
        return evaluate(dataset, self.state)

    def table(self, dataset: DataFrame, by: str | list[str] | None = None) -> Any:
        """Every metric as a pandas frame, with a row for each level in each group of the columns `by`."""
        return metrics_table(dataset, self.state, by)
