import numpy as np
import pytest
from pyspark.sql import functions as F

from tripspan.intervals.ranks import OrderStatistics
from tripspan.spark import ranks

LEVELS = [0.9, 0.99]


@pytest.mark.parametrize("few_rows", [100_000, 10], ids=["collected", "distributed"])
def test_statistics_equal_those_of_the_sorted_array_despite_ties_gaps_and_sorted_input(spark, monkeypatch, few_rows):
    monkeypatch.setattr(ranks, "FEW_ROWS", few_rows)
    monkeypatch.setattr(ranks, "BUCKET_ROWS", 2_000)
    score = "case when id < 9000 then 7d when id % 50 = 0 then double('nan') when id % 51 > 0 then sqrt(id) - 120 end"
    df = spark.range(30_000, numPartitions=3).select(F.expr(score).alias("a.b"), F.expr("nullif(id % 3, 2) as g"))
    found = ranks.order_statistics(df, "a.b", LEVELS, "g")

    ids = np.arange(30_000)
    ids = ids[(ids < 9000) | ((ids % 50 > 0) & (ids % 51 > 0))]
    assert set(found) == {0, 1, None}
    for remainder, group in enumerate([0, 1, None]):
        own = ids[ids % 3 == remainder]
        expected = OrderStatistics.from_scores(np.where(own < 9000, 7, np.sqrt(own) - 120), LEVELS)
        assert found[group].count == expected.count
        np.testing.assert_array_equal(found[group].ranks, expected.ranks)
        np.testing.assert_array_equal(found[group].scores, expected.scores)


def test_no_rows_give_empty_statistics(spark):
    assert ranks.order_statistics(spark.range(0), "id", LEVELS)[None].count == 0
