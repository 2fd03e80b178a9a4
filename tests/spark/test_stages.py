import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import PipelineModel
from pyspark.sql import functions as F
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
from tripspan.storage import Location

FORMAT_1 = Path(__file__).parent / "format_1"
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
    assert IntervalEvaluator(metric="crps").evaluate(scored.dropna(subset="crps")) == pytest.approx(
        expected.crps.mean()
    )
    table = IntervalEvaluator().table(scored, by="city")
    own = expected[expected.city == "y"]
    assert table.loc[("y", 0.5), "coverage"] == own.label.between(own.lower_50, own.upper_50).mean()
    assert table.rows.sum() == 2 * len(ROWS)
    assert [IntervalEvaluator(metric=each).isLargerBetter() for each in ("coverage", "crps")] == [True, False]
    with pytest.raises(InputError, match="crps=True"):
        IntervalEvaluator(metric="crps").evaluate(df)
    with pytest.raises(InputError, match="nothing to evaluate"):
        IntervalEvaluator().evaluate(scored.limit(0))


def test_giving_up_on_hard_rows_never_improves_a_score(df, model):
    scored = model.transform(df.dropna(subset="prediction"))
    whole = IntervalEvaluator().evaluate(scored)
    assert whole == IntervalEvaluator(confidence=0.9).evaluate(scored) < np.inf
    easy_only = scored.withColumn("upper_90", F.when(F.col("label") <= F.col("upper_90"), F.col("upper_90")))
    for metric in ("interval_score", "mean_width"):
        with pytest.warns(UserWarning, match="rows have no bounds"):
            assert IntervalEvaluator(metric=metric).evaluate(easy_only) == np.inf
    assert IntervalEvaluator().table(easy_only).interval_score.map(np.isinf).to_dict() == {0.5: False, 0.9: True}


@pytest.mark.parametrize("step", ["write", "move"])
def test_a_failed_save_leaves_the_old_model_as_it_was(model, tmp_path, monkeypatch, step):
    def fail(*_):
        raise OSError("the disk is full")

    model.save(tmp_path / "model")
    before = sorted(tmp_path.rglob("*"))
    monkeypatch.setattr(Location, step, fail)
    for name in ("model", "new"):
        with pytest.raises(StorageError, match="disk is full"):
            ConformalIntervalsModel(calibrate(ROWS, IntervalOptions())).save(tmp_path / name, overwrite=True)
    assert sorted(tmp_path.rglob("*")) == before
    assert ConformalIntervalsModel.load(tmp_path / "model").calibration.options == model.calibration.options


def test_a_save_that_fails_after_its_last_copy_leaves_the_new_model(model, tmp_path, monkeypatch):
    def copy_and_fail(source, target):
        target.write(source.read())
        raise OSError("the connection was lost")

    model.save(tmp_path)
    monkeypatch.setattr(Location, "move", copy_and_fail)
    with pytest.raises(StorageError, match="connection was lost"):
        ConformalIntervalsModel(calibrate(ROWS, IntervalOptions())).save(tmp_path, overwrite=True)
    assert ConformalIntervalsModel.load(tmp_path).calibration.options == IntervalOptions()


def test_a_pipeline_of_format_1_gives_the_bounds_that_it_gave_when_saved(spark, tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "saved")
    saved = pd.read_csv(folder / "answers.csv")
    rows = spark.createDataFrame(saved[["a", "b", "city"]].to_numpy().tolist(), "a double, b double, city string")
    pipeline = PipelineModel.load(str(folder / "pipeline"))
    np.testing.assert_allclose(bounds_of(pipeline.transform(rows)), saved[["lower_90", "upper_90"]])
    (stage,) = folder.glob("pipeline/stages/*Conformal*")
    pipeline.stages[-1].save(stage, overwrite=True)
    found = ConformalIntervalsModel.load(stage).calibration.bounds(saved)
    np.testing.assert_allclose(pd.DataFrame(found), saved[["lower_90", "upper_90"]])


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
        ("*/state.zip", "cut off", "damaged"),
        ("metadata/part-00000", "[]", "damaged"),
        ("metadata/part-00000", json.dumps({"tripspan_format": 3, "uid": None}), "Upgrade tripspan"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(model, tmp_path, name, content, message):
    model.save(tmp_path)
    next(tmp_path.glob(name)).write_text(content)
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
