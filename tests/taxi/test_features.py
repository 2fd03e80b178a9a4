import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulated import dense_days, featurizer
from tripspan.storage import Location
from tripspan.taxi import situations, splits, traffic
from tripspan.taxi.hourly import hourly_sums
from tripspan.taxi.slices import write_table
from tripspan.taxi.traffic import Traffic
from tripspan.taxi.trips import select, to_table

MINUTE = np.timedelta64(1, "m")


def features_of(rows, history, delay=0):
    fitted = featurizer(delay)
    return fitted.features(select(dense_days(), rows), fitted.traffic(history))


def assert_same(found, expected):
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], err_msg=name)


@pytest.mark.parametrize("delay", [0, 3])
@given(row=st.integers(0, 11_000))
def test_trips_that_end_after_a_pickup_do_not_touch_its_features(delay, row):
    trips = dense_days()
    unknown = trips["dropoff_time"] > trips["pickup_time"][row] - 5 * delay * MINUTE
    changed = trips | {
        "dropoff_time": trips["dropoff_time"] + unknown * 30 * MINUTE,
        "duration_s": trips["duration_s"] + unknown * 1800,
        "distance_km": trips["distance_km"] * (1 + unknown),
    }
    assert_same(features_of([row], changed, delay), features_of([row], trips, delay))


def test_slow_trips_just_before_a_pickup_show_in_its_features():
    trips, row = dense_days(), 9_000
    slow = trips | {"duration_s": trips["duration_s"] * 1.5}
    before, after = features_of([row], trips), features_of([row], slow)
    assert after["city_60min"] - before["city_60min"] == pytest.approx(np.log(1.5), abs=0.04)
    assert after["hour_speed_kmh"] == pytest.approx(before["hour_speed_kmh"] / 1.5, rel=1e-3)


def test_features_do_not_depend_on_the_other_trips_asked_about():
    rows = np.random.default_rng(0).permutation(11_000)[:300]
    assert_same(features_of(rows, dense_days()), select(features_of(slice(None), dense_days()), rows))


def test_window_means_equal_a_plain_loop():
    trips = dense_days()
    slowness = np.random.default_rng(0).uniform(-0.5, 0.5, len(trips["trip_id"]))
    end, ended = traffic.buckets(trips["pickup_time"]), traffic.buckets(trips["dropoff_time"])
    found = dict(
        zip(traffic.COLUMNS, Traffic.of(trips, slowness).features(traffic.zone_pairs(trips), end), strict=True)
    )
    for row in range(0, len(end), 397):
        alike = (trips["pickup_zone"] == trips["pickup_zone"][row]) & (ended < end[row]) & (ended >= end[row] - 48)
        assert found["pickup_240min"][row] == pytest.approx(slowness[alike].sum() / (alike.sum() + 5), abs=1e-3)


@pytest.mark.parametrize(
    ("kept", "expected"),
    [
        (lambda trips, now: trips["trip_id"] % 1 == 0, situations.FULL_HISTORY),
        (lambda trips, now: trips["trip_id"] % 8 == 0, situations.THIN_HISTORY),
        (lambda trips, now: trips["dropoff_time"] < now - 90 * MINUTE, situations.NO_HISTORY),
        (lambda trips, now: trips["dropoff_time"] > now - 40 * MINUTE, situations.THIN_HISTORY),
    ],
    ids=["whole", "sampled", "stale", "short"],
)
def test_history_is_judged_against_the_usual_volume(kept, expected):
    trips, row = dense_days(), 9_000
    found = features_of([row], select(trips, kept(trips, trips["pickup_time"][row])))
    assert found["situation"].tolist() == [expected]
    assert (found["city_240min"][0] == 0) == (expected == situations.NO_HISTORY)


def test_roles_have_their_shares_and_a_time_split_is_in_order():
    trips = dense_days()
    shares = np.bincount(splits.Splitter(seed=5).roles(trips)) / len(trips["trip_id"])
    np.testing.assert_allclose(shares, [0.54, 0.06, 0.1, 0.1, 0.2], atol=0.012)
    by_time = splits.Splitter(5, trips["pickup_time"][[7_000, 9_000]]).roles(trips) // 2
    assert (np.diff(by_time) >= 0).all()
    assert by_time[[6_990, 7_000, 9_000]].tolist() == [0, 1, 2]


@pytest.fixture
def across_the_spring_change(spark, tmp_path):
    trips = dense_days() | {"distance_km": np.where(dense_days()["trip_id"] % 5, dense_days()["distance_km"], np.nan)}
    for name in ("pickup_time", "dropoff_time"):
        trips[name] = trips[name] - np.timedelta64(23, "D")
    write_table(to_table(trips), Location.of(tmp_path / "trips.parquet"))
    zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    yield trips, spark.read.parquet(Location.of(tmp_path).for_spark).repartition(3)
    spark.conf.set("spark.sql.session.timeZone", zone)


def test_spark_and_arrays_give_the_same_hourly_sums(across_the_spring_change):
    trips, frame = across_the_spring_change
    bucket, history = traffic.buckets(trips["pickup_time"]), Traffic.of(trips, np.zeros(len(trips["trip_id"])))
    np.testing.assert_array_equal(hourly_sums(frame, 2, same_hour=False).at(bucket), history.last_hour(bucket - 2))


def test_the_papers_hour_counts_every_trip_that_begins_in_it(across_the_spring_change):
    trips, frame = across_the_spring_change
    _, hour, counts = np.unique(trips["pickup_time"].astype("M8[h]"), return_inverse=True, return_counts=True)
    rides, _, _ = hourly_sums(frame, 0, same_hour=True).at(traffic.buckets(trips["pickup_time"]))
    np.testing.assert_array_equal(rides, counts[hour])
