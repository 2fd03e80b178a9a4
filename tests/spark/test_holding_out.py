import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.regression import DecisionTreeRegressor, LinearRegression
from pyspark.ml.tuning import TrainValidationSplit

from conformal_cases import draw, drifting
from tripspan.errors import SettingsError
from tripspan.spark import ConformalIntervals, ConformalIntervalsModel, IntervalEvaluator, VarianceIntervals


def frame(spark, rows, path):
    rows.to_parquet(path, index=False, coerce_timestamps="us")
    return spark.read.parquet(str(path))


@pytest.fixture(scope="module")
def df(spark, tmp_path_factory):
    return frame(spark, draw(4_000).drop(columns="prediction").reset_index(), tmp_path_factory.mktemp("rows") / "rows")


def steps(regressor, columns="ab"):
    return [VectorAssembler(inputCols=list(columns), outputCol="features"), regressor]


def bounds_of(df):
    return np.array(df.select("lower_90", "upper_90").collect(), float)


def test_a_pipeline_that_would_calibrate_on_its_training_rows_is_refused(df):
    assembler, regressor = steps(LinearRegression())
    tuned = TrainValidationSplit(estimator=regressor, estimatorParamMaps=[{}], evaluator=RegressionEvaluator())
    for stages in (
        [assembler, regressor, ConformalIntervals()],
        [Pipeline(stages=[assembler, tuned]), Pipeline(stages=[ConformalIntervals()])],
    ):
        with pytest.raises(SettingsError, match=r"just trained on.*ConformalIntervals\(estimator="):
            Pipeline(stages=stages).fit(df)
    with pytest.raises(SettingsError, match="Train it first"):
        Pipeline(stages=[assembler, regressor, VarianceIntervals()]).fit(df)
    trained = Pipeline(stages=[assembler, regressor]).fit(df.where("index < 2000"))
    fitted = Pipeline(stages=[*trained.stages, ConformalIntervals()]).fit(df.where("index >= 2000"))
    assert fitted.stages[-1].summary["rows"] == 2_000


def test_an_estimator_is_trained_on_other_rows_than_it_is_calibrated_on(df):
    old, new = df.where("index < 2000"), df.where("index >= 2000")
    model = ConformalIntervals(estimator=Pipeline(stages=steps(DecisionTreeRegressor(maxDepth=12)))).fit(old)
    assert model.summary["rows"] == pytest.approx(500, abs=60)
    assert IntervalEvaluator(metric="coverage").evaluate(model.transform(new)) == pytest.approx(0.9, abs=0.04)
    renewed, drift = model.update(df)
    assert (drift.rows, drift.drifted) == (2_000, False)
    assert renewed.summary["rows"] == 2_000 + model.summary["rows"]
    assert renewed.regressor is model.regressor


def test_a_pipeline_with_an_estimator_is_tuned_saved_and_loaded(df, tmp_path):
    assembler, regressor = steps(LinearRegression())
    intervals = ConformalIntervals(estimator=regressor, difficulty_cols=["features"], shuffle=True)
    fitted = Pipeline(stages=[assembler, intervals]).fit(df, {regressor.fitIntercept: False})
    assert fitted.stages[-1].regressor.intercept == 0
    fitted.save(str(tmp_path / "pipeline"))
    loaded = PipelineModel.load(str(tmp_path / "pipeline"))
    assert loaded.stages[-1].uid == fitted.stages[-1].uid
    assert isinstance(loaded.stages[-1], ConformalIntervalsModel)
    np.testing.assert_array_equal(bounds_of(loaded.transform(df)), bounds_of(fitted.transform(df)))
    intervals.save(tmp_path / "estimator")
    assert ConformalIntervals.load(tmp_path / "estimator").getOrDefault("estimator").uid == regressor.uid


def test_the_latest_rows_are_held_out_by_time_or_where_errors_correlate(spark, tmp_path):
    rows = drifting(2_000)
    rows.loc[1_500:, "label"] += 2
    df, estimator = frame(spark, rows, tmp_path / "rows"), Pipeline(stages=steps(LinearRegression(), "a"))
    with pytest.warns(UserWarning, match="taken to be in time order"):
        by_order = ConformalIntervals(estimator=estimator).fit(df)
    by_time = ConformalIntervals(estimator=estimator, time_col="at").fit(df.repartition(3))
    slope, _ = np.polyfit(rows.a[:1_500], rows.label[:1_500], 1)
    for model in (by_order, by_time):
        assert model.summary["rows"] == 500
        assert model.regressor.stages[-1].coefficients[0] == pytest.approx(slope)
