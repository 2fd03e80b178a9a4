import pytest

from tripspan.errors import SettingsError
from tripspan.intervals.options import IntervalOptions


def test_outputs_are_named_after_what_was_asked():
    options = IntervalOptions(confidence=0.975, percentiles=[50, 2.5], thresholds=[-1.5, 600, "due"], crps=True)
    assert options.output_cols == (
        *("lower_97_5", "upper_97_5", "percentile_2_5", "percentile_50"),
        *("probability_below_minus_1_5", "probability_below_600", "probability_below_due", "crps"),
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confidence": [90]}, "write 0.9"),
        ({"difficulty_cols": ["a"], "spread_col": "s"}, "Give one of them"),
        ({"quantile_cols": ["a"]}, "two columns"),
        ({"quantile_cols": ["a", "b"], "percentiles": [50]}, "point prediction"),
        ({"quantile_cols": ["a", "b"], "crps": True}, "point prediction"),
        ({"difficulty_cols": ["a", "label"]}, "unknown when predicting"),
        ({"group_col": ["a", "b"]}, "by its name"),
        ({"spread_col": ["a"]}, "by its name"),
        ({"floor": 2, "ceiling": 1}, "above ceiling"),
        ({"floor": float("nan")}, "finite number"),
        ({"percentiles": [100]}, "below 100"),
        ({"thresholds": [float("nan")]}, "finite number"),
        ({"thresholds": range(101)}, "at most 100"),
        ({"min_group_rows": 0.5}, "whole number"),
        ({"neighbours": 25}, "NeighbourOptions"),
        ({"two_tailed": "no"}, "True or False"),
    ],
)
def test_what_cannot_work_is_refused_with_its_reason(options, message):
    with pytest.raises(SettingsError, match=message):
        IntervalOptions(**options)
