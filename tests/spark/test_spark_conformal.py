import numpy as np
import pandas as pd
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from conformal_cases import CASES, draw
from tripspan.errors import InputError, TooFewRowsError
from tripspan.intervals import conformal, drift
from tripspan.intervals.neighbours import PartitionedNeighbours
from tripspan.intervals.options import IntervalOptions
from tripspan.spark import ranks
from tripspan.spark.conformal import calibrate, update, with_bounds


def dirty(rows, seed):
    frame = draw(rows, seed)
    for place, name in enumerate(["label", "prediction", "a", "spread", "q_low", "w"]):
        frame.loc[2 * place : 2 * place + 1, name] = [np.nan, -np.inf]
    return frame


@pytest.fixture(scope="module")
def data(spark, tmp_path_factory):
    """Each set of rows in pandas and in Spark. A third of the old ones repeat another's features and label."""
    old, new = dirty(6_000, 0), dirty(200, 1)
    old.loc[4_000:, ["a", "b", "label"]] = np.tile(old.loc[100:119, ["a", "b", "label"]], (100, 1))
    new.loc[20, "city"], new.loc[21, "w"] = "unseen", 1e9
    folder = tmp_path_factory.mktemp("rows")
    old.sample(frac=1, random_state=0).to_parquet(folder / "old", index=False)
    new.reset_index().to_parquet(folder / "new")
    # Parquet holds pandas' NaN as null, so put a real one back.
    with_nan = F.when(F.col("index") == 3, float("nan")).otherwise(F.col("prediction"))
    new_df = spark.read.parquet(str(folder / "new")).withColumn("prediction", with_nan)
    return old, spark.read.parquet(str(folder / "old")).repartition(2), new, new_df


def as_frame(df):
    return pd.DataFrame(df.collect(), columns=df.columns).sort_values("index")


def assert_same_outputs(found, expected):
    for name, values in expected.items():
        np.testing.assert_allclose(np.asarray(found[name], float), values, rtol=1e-9, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("case", CASES)
def test_spark_gives_the_outputs_of_arrays(data, case):
    old, old_df, new, new_df = data
    options = IntervalOptions(confidence=[0.5, 0.95], **CASES[case])
    fitted, expected = calibrate(old_df, options), conformal.calibrate(old, options)
    result = with_bounds(new_df, fitted)
    assert result.columns == [*new_df.columns, *options.output_cols]
    assert fitted.summary() == expected.summary()
    rows = result.collect()
    assert not any(value != value for row in rows for value in row[len(new_df.columns) :]), "NaN rather than null"
    assert_same_outputs(pd.DataFrame(rows, columns=result.columns).sort_values("index"), expected.outputs(new))


@pytest.mark.parametrize(
    "changes",
    [
        {"group_col": "city", "min_group_rows": 500, "weight_col": "w", "two_tailed": True, "percentiles": [30]},
        {"group_col": "city", "difficulty_cols": ["a", "b"], "quantile_cols": ["q_low", "q_high"]},
    ],
    ids=["pooled and weighted", "neighbours of repeated rows"],
)
def test_calibrating_without_gathering_the_rows_changes_nothing(data, monkeypatch, changes):
    old, old_df, new, _ = data
    monkeypatch.setattr(ranks, "FEW_ROWS", 10)
    monkeypatch.setattr(ranks, "BUCKET_ROWS", 1_500)
    options = IntervalOptions(confidence=[0.8, 0.95], **changes)
    fitted, expected = calibrate(old_df, options), conformal.calibrate(old, options)
    assert fitted.summary() == expected.summary()
    assert_same_outputs(fitted.outputs(new), expected.outputs(new))


def test_given_references_that_stay_in_spark_give_the_same_bounds(data, tmp_path):
    old, old_df, new, new_df = data
    options = IntervalOptions(difficulty_cols=["a", "b"], max_local_rows=100)
    fitted = calibrate(new_df, options, references=old_df, folder=tmp_path / "references")
    assert isinstance(fitted.neighbours, PartitionedNeighbours)
    known = old[np.isfinite(old[["a", "label", "prediction"]]).all(axis=1)]
    local = conformal.Neighbours.fit(known[["a", "b"]].to_numpy(), abs(known.label - known.prediction).to_numpy())
    assert_same_outputs(as_frame(with_bounds(new_df, fitted)), conformal.calibrate(new, options, local).outputs(new))


def test_the_update_is_that_of_arrays_even_where_caching_is_refused(data, monkeypatch):
    old, _, new, new_df = data

    def refuse(*_):
        raise PySparkException("PERSIST TABLE is not supported on serverless compute")

    monkeypatch.setattr(type(new_df), "persist", refuse)
    fitted = conformal.calibrate(old.assign(label=old.prediction + 0.5), IntervalOptions(group_col="city"))
    (renewed, verdict), (expected, expected_verdict) = update(new_df, fitted), drift.update(fitted, new)
    assert verdict == expected_verdict
    assert verdict.drifted
    assert_same_outputs(renewed.outputs(new), expected.outputs(new))


def test_awkward_names_and_repeated_columns_pass_through_with_no_python_worker(spark, capsys):
    names = ["the.label", "p`red", "g r'oup", "twin", "twin", "_tripspan_scores"]
    df = spark.range(120).selectExpr("id % 2 * id", "0", "cast(id % 2 as double)", "1", "2", "3").toDF(*names)
    options = IntervalOptions(label_col=names[0], prediction_col=names[1], group_col=names[2], confidence=0.5)
    fitted = calibrate(df, options)
    result = with_bounds(df, fitted)
    assert fitted.groups.names == ("0", "1")
    assert result.columns == [*names, "lower_50", "upper_50"]
    assert {tuple(row[2:]) for row in result.collect()} == {(0, 1, 2, 3, 0, 0), (1, 1, 2, 3, -61, 61)}
    result.explain()
    plan = capsys.readouterr().out
    assert "Range" in plan
    assert not any(word in plan for word in ["Python", "Arrow", "ExistingRDD"])


def test_a_stream_is_scored_but_not_calibrated_on(spark, data, tmp_path):
    old, _, new, new_df = data
    options = IntervalOptions(difficulty_cols=["a", "b"], group_col="city")
    fitted = conformal.calibrate(old, options)
    new_df.write.parquet(str(tmp_path / "in"))
    stream = spark.readStream.schema(new_df.schema).parquet(str(tmp_path / "in"))
    writer = with_bounds(stream, fitted).writeStream.format("memory").queryName("bounded")
    writer.option("checkpointLocation", str(tmp_path / "state")).trigger(availableNow=True).start().awaitTermination()
    assert_same_outputs(as_frame(spark.table("bounded")), fitted.outputs(new))
    with pytest.raises(InputError, match="stream"):
        calibrate(stream, options)


def test_columns_that_cannot_be_used_are_named(data):
    old, old_df, _, _ = data
    with pytest.raises(InputError, match="no column 'y'"):
        calibrate(old_df, IntervalOptions(label_col="y"))
    with pytest.raises(InputError, match="'city' holds string"):
        calibrate(old_df, IntervalOptions(spread_col="city"))
    with pytest.raises(InputError, match="already has upper_90"):
        with_bounds(old_df.withColumn("upper_90", F.lit(1)), conformal.calibrate(old, IntervalOptions()))
    with pytest.raises(TooFewRowsError, match="at least 9 calibration rows, and there are 0"):
        calibrate(old_df.limit(0), IntervalOptions())
