from datetime import date

import numpy as np
import pandas as pd
import pytest
from pyspark import StorageLevel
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
    unsure = frame.b > 0.12
    return frame.assign(often_zero=frame.spread * unsure, often_exact=frame.label.where(unsure, frame.prediction))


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
        {"difficulty_cols": ["a", "city"], "time_col": "b"},
        {"spread_col": "often_zero", "floor": 4.5, "two_tailed": True},
        {"spread_col": "often_zero", "label_col": "often_exact", "group_col": "city"},
    ],
    ids=["pooled and weighted", "neighbours of repeated rows", "earlier neighbours, by text", "zero spreads", "exact"],
)
def test_calibrating_without_gathering_the_rows_changes_nothing(data, monkeypatch, changes):
    old, old_df, new, new_df = data
    monkeypatch.setattr(ranks, "FEW_ROWS", 10)
    monkeypatch.setattr(ranks, "BUCKET_ROWS", 1_500)
    options = IntervalOptions(confidence=[0.8, 0.95], **changes)
    fitted, expected = calibrate(old_df, options), conformal.calibrate(old, options)
    assert fitted.summary() == expected.summary()
    assert_same_outputs(fitted.outputs(new), expected.outputs(new))
    assert_same_outputs(as_frame(with_bounds(new_df, fitted)), expected.outputs(new))
    if options.difficulty_cols:
        np.testing.assert_array_equal(fitted.seen_by_neighbours.hashes, expected.seen_by_neighbours.hashes)
    with pytest.raises(InputError, match="under floor=8"):
        calibrate(old_df, IntervalOptions(floor=8))


def test_given_references_that_stay_in_spark_give_the_same_bounds(data, tmp_path):
    old, old_df, new, new_df = data
    options = IntervalOptions(difficulty_cols=["a", "b"], max_local_rows=100)
    fitted = calibrate(new_df, options, references=old_df, folder=tmp_path / "references")
    assert isinstance(fitted.neighbours, PartitionedNeighbours)
    known = old[np.isfinite(old[["label", "prediction"]]).all(axis=1)].replace(-np.inf, np.nan)
    errors = abs(known.label - known.prediction).to_numpy()
    local = conformal.Neighbours.fit(known[["a", "b"]].to_numpy(), errors, options.search_options)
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
    assert {tuple(np.round(row[2:], 9)) for row in result.collect()} == {(0, 1, 2, 3, 0, 0), (1, 1, 2, 3, -61, 61)}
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


@pytest.mark.parametrize("few_rows", [ranks.FEW_ROWS, 10], ids=["gathered", "in Spark"])
def test_an_update_on_a_trailing_window_is_that_of_arrays(spark, tmp_path, monkeypatch, few_rows):
    monkeypatch.setattr(ranks, "FEW_ROWS", few_rows)
    rows, options = draw(2_200).reset_index(), IntervalOptions(difficulty_cols=["a", "city"])
    rows.loc[2_000:, "label"] += 5
    rows.to_parquet(tmp_path / "rows")
    df = spark.read.parquet(str(tmp_path / "rows"))
    renewed, verdict = update(df.where("index >= 200"), calibrate(df.where("index < 2000"), options))
    expected, expected_verdict = drift.update(conformal.calibrate(rows[:2_000], options), rows[200:])
    assert (verdict, verdict.rows, verdict.drifted) == (expected_verdict, 200, True)
    assert_same_outputs(renewed.outputs(rows), expected.outputs(rows))


def test_rows_that_repeat_are_told_apart_by_their_other_columns(spark):
    df = spark.range(2_200).selectExpr("id", "map(1, 2) as m", "0 as prediction", "if(id < 2000, id % 10, 20) as label")
    _, verdict = update(df.where("id >= 200"), calibrate(df.where("id < 2000"), IntervalOptions()))
    assert (verdict.rows, verdict.coverage) == (200, {0.9: 0})


def test_tied_labels_lie_inside_their_bounds(spark):
    df = spark.range(400).selectExpr("6.5d as prediction", "array(0.99d, 4.99d, 9.99d, 9.99d)[id % 4] as label")
    bounded = with_bounds(df, calibrate(df, IntervalOptions(percentiles=[5, 95])))
    assert (
        bounded.where("label between greatest(lower_90, percentile_5) and least(upper_90, percentile_95)").count()
        == 400
    )


def test_difficulty_columns_of_any_type_give_the_bounds_of_arrays(spark):
    from pyspark.ml.linalg import Vectors

    rows = draw(300).reset_index()[["index", "label", "prediction", "city", "a"]]
    rows["day"] = [date(2024, 1, 1 + at % 28) for at in rows.index]
    rows["pair"] = [None if at % 7 == 0 else [a, 1.0] for at, a in enumerate(rows.a)]
    rows["short"] = [Vectors.dense(a, 0) if at % 2 else Vectors.sparse(2, {1: a}) for at, a in enumerate(rows.a)]
    rows["long"] = [Vectors.sparse(5_000, {at % 40 * 100: 1.0}) for at in rows.index]
    df = spark.createDataFrame(list(zip(*(rows[name].tolist() for name in rows), strict=True)), list(rows))
    options = IntervalOptions(difficulty_cols=["city", "day", "pair", "short", "long"])
    fitted, expected = calibrate(df, options), conformal.calibrate(rows, options).outputs(rows)
    assert fitted.kinds == ("text", "time", 2, 2, 5_000)
    assert np.isfinite(expected["upper_90"]).all()
    assert_same_outputs(as_frame(with_bounds(df, fitted)), expected)


@pytest.mark.parametrize("spelling", ["int(noisy)", "double(noisy)", "initcap(noisy)", "if(noisy, ' Y', 'N')"])
def test_groups_are_recognised_in_another_type_and_keep_the_sort_order(spark, spelling):
    rows = {"noisy": np.arange(200) % 2 == 1, "prediction": np.zeros(200), "label": np.arange(200) % 2 * 9 + 1}
    fitted = conformal.calibrate(rows, IntervalOptions(group_col="noisy"))
    df = spark.range(0, 50, 1, 3).withColumn("noisy", F.expr("id % 2 = 1")).orderBy(F.desc("id"))
    found = with_bounds(df.selectExpr("id", f"{spelling} as noisy", "0 as prediction"), fitted).collect()
    assert [(row.id, round(row.upper_90)) for row in found] == [(at, at % 2 * 9 + 1) for at in range(49, -1, -1)]


def test_numbers_in_place_of_named_groups_are_refused(data):
    old, old_df, _, _ = data
    with pytest.raises(InputError, match="were names at fitting"):
        with_bounds(old_df.withColumn("city", F.lit(1)), conformal.calibrate(old, IntervalOptions(group_col="city")))


def test_fitting_leaves_nothing_cached(data):
    _, old_df, _, _ = data
    fitted = calibrate(old_df, IntervalOptions(difficulty_cols=["a", "b"], max_local_rows=100))
    assert fitted.neighbours.table(old_df.sparkSession).storageLevel == StorageLevel.NONE
