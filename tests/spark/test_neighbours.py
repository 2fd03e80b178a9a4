import pickle

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

from tripspan import saving
from tripspan.errors import InputError, SettingsError, StorageError, TooFewRowsError
from tripspan.intervals.neighbours import NeighbourOptions, Neighbours, PartitionedNeighbours
from tripspan.spark.neighbours import fit_neighbours, with_difficulty
from tripspan.spark.parcels import task_keys
from tripspan.storage import Location

COLUMNS = ["from.x", "to `y`", "hour"]


def zone_like(rows, seed):
    """Few distinct values in each column, so that repeats and ties abound, and one crowded point."""
    rng = np.random.default_rng(seed)
    features = rng.integers(0, [40, 40, 12], (rows, 3)).astype(float)
    features[rng.random(rows) < 0.3] = 7
    return features


FEATURES = zone_like(30_000, 0)
ERRORS = np.random.default_rng(1).exponential(1 + FEATURES[:, 0])
QUERIES = np.concatenate([zone_like(3_000, 2), [[np.nan, 1, 1], [1, np.inf, 1], [7, 7, 7]]])
ON_ARRAYS = Neighbours.fit(FEATURES, ERRORS)


@pytest.fixture(scope="module")
def references(spark):
    frame = pd.DataFrame(np.column_stack([FEATURES, ERRORS])[::-1], columns=["a", "b", "c", "error"])
    return spark.createDataFrame(frame).toDF(*COLUMNS, "error")


@pytest.fixture(scope="module")
def partitioned(references):
    return fit_neighbours(references, COLUMNS, "error", max_local_rows=1_000)


@pytest.fixture(scope="module")
def stored(partitioned, tmp_path_factory):
    return partitioned.write(Location.of(tmp_path_factory.mktemp("cells [1]")))


@pytest.fixture(scope="module")
def queries(spark):
    frame = pd.DataFrame(QUERIES, columns=["a", "b", "c"]).assign(row=np.arange(len(QUERIES)))
    return spark.createDataFrame(frame).toDF(*COLUMNS, "row")


def test_a_local_fit_is_the_fit_on_arrays(references):
    assert saving.to_bytes(fit_neighbours(references, COLUMNS, "error")) == saving.to_bytes(ON_ARRAYS)


@pytest.mark.parametrize("way", ["local", "partitioned"])
def test_every_row_and_column_comes_back_with_the_difficulty_of_the_arrays(queries, partitioned, way):
    df = queries.select(
        "*",
        F.expr("map('k', array(named_struct('a.b', row)))").alias("nested", metadata={"note": "kept"}),
        F.expr("timestamp_seconds(row * 1000)").alias("twice"),
        F.expr("cast(row / 7 as decimal(20, 3))").alias("twice"),
        F.expr("cast(null as string)").alias("difficulty"),
        F.expr("row + 9007199254740993").alias("c0"),
        F.lit(None).alias("void"),
    )
    df = df.union(df)
    scored = with_difficulty(df, ON_ARRAYS if way == "local" else partitioned, COLUMNS, "how.hard")

    assert scored.schema.fields[:-1] == df.schema.fields
    assert scored.columns[-1] == "how.hard"
    rows = sorted(scored.collect(), key=lambda row: row.row)
    assert repr([row[:-1] for row in rows]) == repr([row[:] for row in sorted(df.collect(), key=lambda row: row.row)])
    expected = [None if np.isnan(value) else value for value in ON_ARRAYS.difficulty(QUERIES).repeat(2)]
    assert [row[-1] for row in rows] == expected
    assert expected.count(None) == 4


def test_columns_that_arrow_cannot_carry_are_kept_too(queries, partitioned):
    df = queries.withColumn("odd", F.expr("array(named_struct('x', make_ym_interval(1, 2), 'x', row))"))
    scored = with_difficulty(df, partitioned, COLUMNS, "d")
    assert scored.schema.fields[:-1] == df.schema.fields
    found = scored.select("row", "d").toPandas().sort_values("row")
    np.testing.assert_array_equal(found["d"], ON_ARRAYS.difficulty(QUERIES))


def test_every_lane_gets_a_partition_of_its_own(spark):
    keys = spark.range(1).select(F.explode(F.lit(task_keys(13).tolist())).alias("task"))
    assert sorted(row[0] for row in keys.select(F.expr("pmod(hash(task), 13)")).collect()) == list(range(13))


def test_references_are_split_into_several_shards(partitioned):
    assert isinstance(partitioned, PartitionedNeighbours)
    assert len(partitioned.shards.edges) > 3
    assert partitioned.shards.cell_rows.sum() == len(FEATURES)


def test_saved_and_moved_references_serve_spark_and_arrays(stored, queries, tmp_path):
    moved = Location.of(tmp_path / "moved [2]")
    stored.write(moved)
    loaded = saving.from_bytes(saving.to_bytes(stored), PartitionedNeighbours).at(moved)

    expected = ON_ARRAYS.difficulty(QUERIES)
    np.testing.assert_array_equal(loaded.difficulty(QUERIES), expected)
    scored = with_difficulty(queries, loaded, COLUMNS, "d").select("row", "d").toPandas().sort_values("row")
    np.testing.assert_array_equal(scored["d"], expected)


def test_references_in_no_folder_say_so_without_spark(partitioned):
    with pytest.raises(StorageError, match="in no folder"):
        pickle.loads(pickle.dumps(partitioned)).difficulty(QUERIES)


def test_a_folder_in_use_is_left_alone(references, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(StorageError, match="new or empty folder"):
        fit_neighbours(references, COLUMNS, "error", max_local_rows=10, folder=Location.of(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_a_stream_is_scored_locally_and_refused_when_partitioned(spark, queries, partitioned, tmp_path):
    queries.toDF("a", "b", "c", "row").coalesce(1).write.parquet(f"file:{tmp_path}/in")
    stream = spark.readStream.schema("a double, b double, c double, row long").parquet(f"file:{tmp_path}/in")
    with pytest.raises(SettingsError, match="streaming"):
        with_difficulty(stream, partitioned, ["a", "b", "c"], "d")

    writer = with_difficulty(stream, ON_ARRAYS, ["a", "b", "c"], "d").writeStream.trigger(availableNow=True)
    writer.start(f"file:{tmp_path}/out", "parquet", checkpointLocation=f"file:{tmp_path}/state").awaitTermination()
    scored = pd.read_parquet(tmp_path / "out").sort_values("row")
    np.testing.assert_array_equal(scored["d"], ON_ARRAYS.difficulty(QUERIES))


def test_bad_columns_and_rows_are_refused(references, queries):
    with pytest.raises(InputError, match="'missing'"):
        fit_neighbours(references, ["missing"], "error")
    with pytest.raises(InputError, match="fitted on 3 columns"):
        with_difficulty(queries, ON_ARRAYS, COLUMNS[:2], "d")
    with pytest.raises(InputError, match="already has"):
        with_difficulty(queries, ON_ARRAYS, COLUMNS, "row")
    with pytest.raises(TooFewRowsError):
        fit_neighbours(references.limit(0), COLUMNS, "error")
    with pytest.raises(SettingsError, match="max_local_rows"):
        fit_neighbours(references, COLUMNS, "error", NeighbourOptions(exact=True), max_local_rows=10)
    with pytest.raises(InputError, match="missing or infinite"):
        fit_neighbours(queries, COLUMNS, "row", max_local_rows=10)
