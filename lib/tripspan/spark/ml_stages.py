"""The plain stages as Spark ML ones, for pipelines and parameter grids."""

from typing import Any

from pyspark.errors import AnalysisException
from pyspark.ml import Estimator, Model
from pyspark.ml.evaluation import Evaluator
from pyspark.ml.param import Param, Params
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame

from tripspan.errors import StorageError
from tripspan.spark import stages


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
        return self.state_type(**{param.name: value for param, value in self.extractParamMap().items()})

    @state.setter
    def state(self, options: Any) -> None:
        for name in vars(options):
            setattr(self, name, Param(self, name, f"see {self.state_type.__name__}"))
        self._set(**vars(options))


class _Model(Model):
    _transform = stages.Transforming.transform


class _Estimator(Estimator):
    _fit = stages.Fitting.fit


class ConformalIntervalsModel(_Model, stages.ConformalIntervalsModel, _Stage):
    __doc__ = stages.ConformalIntervalsModel.__doc__


class VarianceIntervalsModel(_Model, stages.VarianceIntervalsModel, _Stage):
    pass


class ConformalIntervals(_Estimator, stages.ConformalIntervals, _Tunable):
    __doc__ = stages.ConformalIntervals.__doc__
    model_type = ConformalIntervalsModel


class VarianceIntervals(_Estimator, stages.VarianceIntervals, _Tunable):
    __doc__ = stages.VarianceIntervals.__doc__
    model_type = VarianceIntervalsModel


class IntervalEvaluator(Evaluator, stages.IntervalEvaluator, _Tunable):
    __doc__ = stages.IntervalEvaluator.__doc__

    def _evaluate(self, dataset: DataFrame) -> float:
        return stages.IntervalEvaluator.evaluate(self, dataset)

    def isLargerBetter(self) -> bool:
        return self.state.metric == "coverage"
