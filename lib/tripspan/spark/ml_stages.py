"""The plain stages as Spark ML ones, for pipelines and parameter grids."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, Self

from pyspark.errors import AnalysisException
from pyspark.ml import Estimator, Model, Pipeline, PipelineModel
from pyspark.ml.evaluation import Evaluator
from pyspark.ml.param import Param, Params
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame

from tripspan.errors import SettingsError, StorageError
from tripspan.intervals.drift import Drift
from tripspan.spark import stages
from tripspan.spark.holding_out import refuse_training_rows, train_and_calibrate
from tripspan.storage import Location


class _Writer(MLWriter):
    def __init__(self, stage: stages.Stage) -> None:
        super().__init__()
        self.stage = stage

    def save(self, path: str) -> None:
        self.stage.save(path, self.shouldOverwrite)
        try:
            # A pipeline writes its other parts through Spark, for which a bare path may mean HDFS or DBFS.
            _ = self.sparkSession.read.text(f"{path}/metadata").schema
        except AnalysisException as error:
            raise StorageError(
                f"Spark and Python see different folders at {path}, so a pipeline would not load from it. "
                "Save to a full URI or a volume."
            ) from error


class _Reader(MLReader):
    def __init__(self, stage_type: type[stages.Stage]) -> None:
        super().__init__()
        self.stage_type = stage_type

    def load(self, path: str) -> Any:
        return self.stage_type.load(path)


class _Stage(stages.Stage, Params, MLWritable, MLReadable):
    def __init__(self, state: Any) -> None:
        Params.__init__(self)
        self.state = state

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader:
        return _Reader(cls)

    def _rename(self, uid: str) -> None:
        self._resetUid(uid)


class _Tunable(_Stage):
    """Each option is a Param of the same name, and the state is whatever they hold now."""

    @property
    def state(self) -> Any:
        return self.state_type(**{field.name: self.getOrDefault(field.name) for field in fields(self.state_type)})

    @state.setter
    def state(self, options: Any) -> None:
        for name in vars(options):
            setattr(self, name, Param(self, name, f"see {self.state_type.__name__}"))
        self._set(**vars(options))


class _Model(Model):
    _transform = stages.Transforming.transform


class ConformalIntervalsModel(_Model, stages.ConformalIntervalsModel, _Stage):
    """Adds `lower_90`, `upper_90` and whatever else the options ask for.

    `regressor` is the model that `fit` trained, if it was given an `estimator`. It runs first.
    """

    regressor: Any = None

    def _predicted(self, dataset: DataFrame) -> DataFrame:
        return dataset if self.regressor is None else self.regressor.transform(dataset)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return super()._transform(self._predicted(dataset))

    def update(self, dataset: DataFrame) -> tuple[Self, Drift]:
        scored = set(self.calibration.options.edge_cols) <= set(dataset.columns)
        renewed, drift = super().update(dataset if scored else self._predicted(dataset))
        renewed.regressor = self.regressor
        return renewed, drift

    def _spark_ml_writer(self) -> Callable[[Location], None] | None:
        # Inside a pipeline, a stage of any class can be read back.
        return self.regressor and (lambda folder: PipelineModel([self.regressor]).save(folder.for_spark))

    def _read_spark_ml(self, folder: Location) -> None:
        (self.regressor,) = PipelineModel.load(folder.spark_pattern).stages


class VarianceIntervalsModel(_Model, stages.VarianceIntervalsModel, _Stage):
    pass


class ConformalIntervals(Estimator, stages.ConformalIntervals, _Tunable):
    __doc__ = stages.ConformalIntervals.__doc__
    model_type = ConformalIntervalsModel

    def __init__(self, *, estimator: Estimator | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.estimator: Param = Param(self, "estimator", "a regressor or a pipeline to train on the rows not held out")
        self._set(estimator=estimator)

    def _fit(self, dataset: DataFrame) -> ConformalIntervalsModel:
        estimator = self.getOrDefault(self.estimator)
        refuse_training_rows(self, "Use ConformalIntervals(estimator=...), which trains it and holds rows out itself.")
        if estimator is None:
            return stages.Fitting.fit(self, dataset)
        if not isinstance(estimator, Estimator):
            raise SettingsError(
                f"estimator is an untrained Spark ML regressor or Pipeline, not a {type(estimator).__name__}. For a "
                "trained model, leave it out, and fit on its predictions for rows that it has not seen."
            )
        regressor, calibration = train_and_calibrate(dataset, estimator, self.state)
        model = ConformalIntervalsModel(stages.announced(calibration))
        model.regressor = regressor
        return model

    def copy(self, extra: Any = None) -> Self:
        """A grid may also vary the estimator's own parameters."""
        copied = super().copy(extra)
        estimator = copied.getOrDefault(copied.estimator)
        return copied._set(estimator=estimator.copy(extra)) if isinstance(estimator, Estimator) else copied

    def _spark_ml_writer(self) -> Callable[[Location], None] | None:
        estimator = self.getOrDefault(self.estimator)
        return estimator and (lambda folder: Pipeline(stages=[estimator]).save(folder.for_spark))

    def _read_spark_ml(self, folder: Location) -> None:
        self._set(estimator=Pipeline.load(folder.spark_pattern).getStages()[0])


class VarianceIntervals(Estimator, stages.VarianceIntervals, _Tunable):
    __doc__ = stages.VarianceIntervals.__doc__
    model_type = VarianceIntervalsModel

    def _fit(self, dataset: DataFrame) -> VarianceIntervalsModel:
        refuse_training_rows(
            self, "Train it first, and fit a pipeline of the trained model and this stage on other rows."
        )
        return stages.Fitting.fit(self, dataset)


class IntervalEvaluator(Evaluator, stages.IntervalEvaluator, _Tunable):
    __doc__ = stages.IntervalEvaluator.__doc__

    def _evaluate(self, dataset: DataFrame) -> float:
        return stages.IntervalEvaluator.evaluate(self, dataset)

    def isLargerBetter(self) -> bool:
        return self.state.metric == "coverage"
