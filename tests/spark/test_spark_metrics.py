import json

import numpy as np
import pytest

from conformal_cases import draw
from tripspan.spark.metrics import MEDIAN_ERROR, interval_metrics


def test_every_grouping_has_the_figures_that_pandas_gives(spark, tmp_path):
    rows = draw(1_001).assign(half=lambda rows: rows.a > 0.5)
    rows = rows.assign(lower_80=rows.prediction - rows.spread, upper_80=rows.prediction + 2 * rows.spread)
    rows.loc[:4, "label"], rows.loc[5:9, "upper_80"], rows.loc[10, ["label", "prediction"]] = np.nan, np.nan, 0
    rows.to_parquet(tmp_path / "rows")
    by = [["half"], [], ["city", "half"]]
    found = interval_metrics(spark.read.parquet(str(tmp_path / "rows")), "label", "prediction", [0.8], by)

    assert [list(each["by"]) for each in found] == [by[0]] * 2 + [by[1]] + [by[2]] * 8
    assert json.loads(json.dumps(found, allow_nan=False)) == found
    for each in found:
        group = rows
        for name, value in each["by"].items():
            group = group[group[name].isna() if value is None else group[name] == value]
        own = group.dropna(subset="label")
        error, width = abs(own.label - own.prediction), own.upper_80 - own.lower_80
        miss = (own.lower_80 - own.label).clip(0) + (own.label - own.upper_80).clip(0)
        assert (each["rows"], each["unlabelled_rows"]) == (len(own), len(group) - len(own))
        assert [each["mae"], each["rmse"] ** 2, each["smape"], each["mean_prediction"]] == pytest.approx(
            [
                error.mean(),
                (error**2).mean(),
                (200 * error / (abs(own.label) + abs(own.prediction))).fillna(0).mean(),
                own.prediction.mean(),
            ]
        )
        assert each["levels"]["80"] == {
            "coverage": pytest.approx((miss == 0).mean()),
            "mean_width": pytest.approx(width.mean()),
            "median_width": pytest.approx(width.median(), rel=MEDIAN_ERROR) if list(each["by"]) == by[0] else None,
            "interval_score": pytest.approx((width + 10 * miss).mean()),
            "missing_bounds": width.isna().sum(),
        }


def test_empty_and_infinite_widths_have_a_median_too(spark):
    upper = "case when id < 2 then 0d when id < 3 then 4d else double('inf') end as upper_90"
    df = spark.range(5).selectExpr("1 as y", "0 as lower_90", upper)
    (found,) = interval_metrics(df, "y", None, [0.9])
    assert found["mae"] is None
    assert [found["levels"]["90"][name] for name in ("coverage", "median_width", "mean_width")] == [0.6, 4, np.inf]
