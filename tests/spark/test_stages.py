import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.regression import LinearRegression
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

from conformal_cases import draw
from tripspan.errors import InputError, SettingsError, StorageError
from tripspan.intervals.conformal import calibrate
from tripspan.intervals.options import IntervalOptions
from tripspan.intervals.variance import VarianceRule
from tripspan.regressor import ConformalRegressor
from tripspan.spark import (
    ConformalIntervals,
    ConformalIntervalsModel,
    IntervalEvaluator,
    VarianceIntervals,
    stages,
    with_predictions,
)

ROWS = draw(1_000)
ROWS.loc[0, "a"] = ROWS.loc[1, "prediction"] = np.nan


@pytest.fixture(scope="module")
def df(spark, tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "rows.parquet"
    ROWS.to_parquet(path)
    return spark.read.parquet(str(path))


@pytest.fixture(scope="module")
def model():
    return ConformalIntervalsModel(calibrate(ROWS, IntervalOptions(confidence=[0.5, 0.9], crps=True)))


def bounds_of(df):
    return np.array(df.select("lower_90", "upper_90").collect(), float)


def test_a_pipeline_is_fitted_saved_and_loaded(df, tmp_path):
    rows = df.drop("prediction").where("a is not null")
    regression = [VectorAssembler(inputCols=["a", "b"], outputCol="features"), LinearRegression()]
    with pytest.warns(UserWarning, match="pooled"):
        fitted = Pipeline(stages=[*regression, ConformalIntervals(group_col="city")]).fit(rows)
    fitted.save(str(tmp_path / "pipeline"))
    loaded = PipelineModel.load(str(tmp_path / "pipeline"))
    assert loaded.stages[-1].uid == fitted.stages[-1].uid
    known = ROWS[1:].assign(
        prediction=ROWS[["a", "b"]] @ fitted.stages[1].coefficients.toArray() + fitted.stages[1].intercept
    )
    expected = calibrate(known, IntervalOptions(group_col="city")).bounds(known)
    np.testing.assert_allclose(bounds_of(loaded.transform(rows)), pd.DataFrame(expected))


def test_options_are_params_that_a_grid_can_vary_and_a_save_keeps(df, tmp_path):
    estimator = ConformalIntervals(confidence=[0.8], floor=0)
    with pytest.warns(UserWarning, match="1 calibration rows were left out"):
        fitted = estimator.fit(df, {estimator.two_tailed: True})
    assert fitted.calibration.options == IntervalOptions(confidence=0.8, floor=0, two_tailed=True)
    estimator.save(tmp_path / "estimator")
    loaded = ConformalIntervals.load(tmp_path / "estimator")
    assert loaded.copy({estimator.floor: 1}).state == IntervalOptions(confidence=0.8, floor=1)


def test_a_mistyped_option_is_told_the_nearest():
    with pytest.raises(SettingsError, match="Did you mean 'label_col'"):
        ConformalIntervals(labelCol="y")


@pytest.mark.filterwarnings("ignore:.*left out")
def test_a_scikit_learn_model_gets_the_same_bounds_in_spark_as_on_arrays(df):
    known = ROWS[1:]
    ridge = Ridge().fit(known[["a", "b"]], known.label)
    scored = with_predictions(df.drop("prediction"), ridge, ["b", "a"])
    fitted = ConformalIntervals(difficulty_cols=["a", "b"]).fit(scored)
    arrays = ConformalRegressor(ridge, difficulty_cols="all").conformalize(known[["a", "b"]], known.label)
    expected = arrays.predict_interval(known[["a", "b"]]).reindex(ROWS.index)
    np.testing.assert_allclose(bounds_of(fitted.transform(scored)), expected)


def test_a_model_that_handles_missing_features_may_be_given_them(df):
    features = ROWS[["a", "b"]].to_numpy()
    boosting = HistGradientBoostingRegressor(max_iter=3).fit(features, ROWS.label)
    scored = with_predictions(df, boosting, ["a", "b"], "boosted", allow_missing=True)
    np.testing.assert_allclose(np.ravel(scored.select("boosted").collect()), boosting.predict(features))
    with pytest.raises(SettingsError, match="give feature_cols"):
        with_predictions(df, boosting)


def test_the_variance_rule_is_that_of_arrays(df):
    estimator = VarianceIntervals(variance_col="a", noise_groups=7, floor=0)
    with pytest.warns(UserWarning, match="1 rows were left out"):
        fitted = estimator.fit(df)
    rule, found = VarianceRule.fit(ROWS, estimator.state), bounds_of(fitted.transform(df))
    np.testing.assert_allclose(found, pd.DataFrame(rule.bounds(ROWS)))
    half_width = 1.6448536 * np.sqrt(ROWS.a + rule.noise.variance(ROWS.prediction))
    np.testing.assert_allclose(found[:, 1], ROWS.prediction + half_width)


def test_the_evaluator_gives_a_figure_and_a_table_by_group(df, model):
    scored, expected = model.transform(df), ROWS.assign(**model.calibration.outputs(ROWS))
    assert IntervalEvaluator(metric="crps").evaluate(scored) == pytest.approx(expected.crps.mean())
    table = IntervalEvaluator(confidence=[0.5, 0.9]).table(scored, by="city")
    own = expected[expected.city == "y"]
    assert table.loc[("y", 0.5), "coverage"] == own.label.between(own.lower_50, own.upper_50).mean()
    assert table.rows.sum() == 2 * len(ROWS)
    assert [IntervalEvaluator(metric=each).isLargerBetter() for each in ("coverage", "crps")] == [True, False]
    with pytest.raises(InputError, match="crps=True"):
        IntervalEvaluator(metric="crps").evaluate(df)
    with pytest.raises(InputError, match="nothing to evaluate"):
        IntervalEvaluator().evaluate(scored.limit(0))


@pytest.mark.filterwarnings("ignore:.*left out")
def test_references_that_stay_in_spark_are_saved_with_the_model_and_survive_saving_over_it(df, tmp_path):
    ConformalIntervals(difficulty_cols=["a", "b"], max_local_rows=100).fit(df).save(tmp_path / "first")
    (tmp_path / "first").rename(tmp_path / "moved")
    loaded = ConformalIntervalsModel.load(tmp_path / "moved")
    loaded.save(tmp_path / "moved", overwrite=True)
    expected = calibrate(ROWS, IntervalOptions(difficulty_cols=["a", "b"])).bounds(ROWS)
    np.testing.assert_allclose(pd.DataFrame(loaded.calibration.bounds(ROWS)), pd.DataFrame(expected))


def test_saving_replaces_only_a_saved_model_and_only_when_told(model, tmp_path):
    model.save(tmp_path / "model")
    with pytest.raises(StorageError, match="overwrite=True"):
        model.save(tmp_path / "model")
    model.save(tmp_path / "model", overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    (tmp_path / "model" / "notes.txt").write_text("mine")
    for path in (tmp_path, tmp_path / "model", tmp_path / "model" / "notes.txt"):
        with pytest.raises(StorageError, match="did not write"):
            model.save(path, overwrite=True)
    assert (tmp_path / "model" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("state.zip", "cut off", "damaged"),
        ("metadata/part-00000", "[]", "damaged"),
        ("metadata/part-00000", json.dumps({"tripspan_format": 2, "uid": None}), "Upgrade tripspan"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(model, tmp_path, name, content, message):
    model.save(tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(StorageError, match=message):
        ConformalIntervalsModel.load(tmp_path)


def test_the_plain_classes_fit_and_transform_too(df):
    rows = df.where("prediction is not null")
    found = bounds_of(stages.ConformalIntervals().fit(rows).transform(rows))
    np.testing.assert_allclose(found, pd.DataFrame(calibrate(ROWS, IntervalOptions()).bounds(ROWS)).dropna())


def test_without_spark_ml_the_plain_classes_stand_in_and_load_the_same_models(model, tmp_path):
    model.save(tmp_path)
    code = (
        "import sys; sys.modules['pyspark.ml'] = None; from tripspan.spark import ConformalIntervalsModel as Model; "
        "print(Model.load(sys.argv[1]).summary['rows'])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).strip() == "999"
