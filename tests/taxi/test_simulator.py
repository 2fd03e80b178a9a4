import pytest

from simulated import MONTH, PICKUP, as_trips, durations
from tripspan.taxi.simulator import simulate, true_quantile


@pytest.mark.parametrize("probability", [0.05, 0.5, 0.95])
def test_true_quantiles_are_true(probability):
    below = durations(MONTH.truth) <= true_quantile(MONTH.truth, probability)
    assert below.mean() == pytest.approx(probability, abs=0.006)


def test_a_seed_fixes_the_month():
    assert simulate(500, seed=3).records.equals(simulate(500, seed=3).records)
    assert not simulate(500, seed=3).records.equals(simulate(500, seed=4).records)


def test_cleaning_leaves_the_sound_trips():
    kept = as_trips(MONTH.records[MONTH.records[PICKUP] > "2020"])
    assert len(MONTH.records) > 1.02 * len(MONTH.truth)
    assert len(kept["trip_id"]) == pytest.approx(len(MONTH.truth), rel=0.001)


def test_rush_hours_are_slower_and_less_certain():
    workdays = MONTH.truth[MONTH.truth[PICKUP].dt.day_of_week < 5]
    by_hour = workdays.assign(pace=workdays.median_s / workdays.trip_distance**0.7).groupby(workdays[PICKUP].dt.hour)
    assert by_hour.pace.mean()[17] > 1.5 * by_hour.pace.mean()[3]
    assert by_hour.spread.mean()[17] > 1.2 * by_hour.spread.mean()[3]
