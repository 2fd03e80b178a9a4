import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simulated
import tripspan
from simulated import DROPOFF, MONTH, PICKUP, coverage, durations
from tripspan.errors import InputError, SettingsError, TooFewRowsError
from tripspan.taxi import zones

LATER = simulated.later()
ASKED = LATER.drop(columns=DROPOFF)
BOUNDS = ["lower_90", "lower_80", "prediction", "upper_80", "upper_90"]


@pytest.fixture(scope="module")
def model(small_run):
    return small_run.model


@pytest.fixture(scope="module")
def history(model):
    return model.prepare_history(MONTH.records)


@pytest.mark.parametrize("method", simulated.SETTINGS["methods"])
def test_replaying_the_test_trips_reproduces_the_predictions(small_run, model, method):
    stored = pd.read_parquet((small_run.folder / "predictions").path).query("method == @method").set_index("trip_id")
    trips = pd.read_parquet((small_run.folder / "trips").path).set_index("trip_id").loc[stored.index]
    replayed = model.predict(trips.drop(columns=["dropoff_time", "duration_s"]), simulated.early(), method=method)
    np.testing.assert_allclose(replayed[BOUNDS], stored[BOUNDS], rtol=2e-3)


@pytest.mark.parametrize("method", ["adaptive", "boosting-knn"])
def test_knowing_less_gives_wider_intervals_that_still_cover(model, history, method):
    answers = {
        "all": model.predict(ASKED, history, method=method),
        "thin": model.predict(ASKED, MONTH.records.sample(frac=0.1, random_state=0), method=method),
        "none": model.predict(ASKED, method=method),
        "no distance": model.predict(ASKED.drop(columns="trip_distance"), method=method),
    }
    # Simulated jams last for hours, so nine days hold few independent draws.
    assert {name: coverage(answer, durations(LATER)) for name, answer in answers.items()} == pytest.approx(
        dict.fromkeys(answers, 0.9), abs=0.045
    )
    width = {name: (answer.upper_90 - answer.lower_90).mean() for name, answer in answers.items()}
    assert width["no distance"] > 1.05 * width["none"]
    assert method != "adaptive" or width["none"] > width["all"]


def test_history_without_distances_serves_adaptive_and_not_a_model_of_speeds(model):
    untimed = MONTH.records.drop(columns="trip_distance")
    assert coverage(model.predict(ASKED, untimed), durations(LATER)) == pytest.approx(0.9, abs=0.03)
    pd.testing.assert_frame_equal(*(model.predict(ASKED, given, method="boosting-knn") for given in (untimed, None)))


def test_month_old_history_counts_as_none(model):
    next_month = ASKED.assign(**{PICKUP: ASKED[PICKUP] + pd.Timedelta(days=42)})
    pd.testing.assert_frame_equal(model.predict(next_month, MONTH.records), model.predict(next_month))


def test_tracking_wins_back_coverage_after_trips_get_less_predictable(model):
    noisy = durations(LATER) * np.random.default_rng(0).lognormal(0, 0.2, len(LATER))
    drifted = LATER.assign(**{DROPOFF: LATER[PICKUP] + pd.to_timedelta(noisy.round(), "s")})
    last_day = drifted[drifted[PICKUP] > "2024-04-29"]
    assert coverage(model.predict(last_day), durations(last_day)) < 0.8
    assert coverage(model.predict(last_day, drifted), durations(last_day)) > 0.86


def test_bounds_use_no_trip_that_ends_after_the_pickup(model, history):
    trip = ASKED.iloc[[-500]]
    known = MONTH.records[MONTH.records[DROPOFF] <= trip[PICKUP].iloc[0]]
    np.testing.assert_allclose(model.predict(trip, known)[BOUNDS], model.predict(trip, history)[BOUNDS], rtol=1e-4)


@pytest.mark.parametrize("method", ["adaptive", "boosting-variance"])
def test_the_chance_of_arriving_agrees_with_the_bounds(model, history, method):
    trip = ASKED.iloc[[-1]]
    upper_s = model.predict(trip, history, method=method, confidence=0.7).upper_70.iloc[0]
    chance = model.predict(trip, history, method=method, within=upper_s / 60).probability_within.iloc[0]
    assert chance == pytest.approx(0.85, abs=0.003)


def test_every_row_comes_back_in_place_with_bounds_or_a_reason(model):
    trips = pd.DataFrame(
        {
            "note": [{"any": "object"}, None, 3, "x", "y"],
            "pickup_time": ["2024-05-01 08:00", "soon", "2024-05-01 09:00", "2024-05-01 09:00", "2024-05-01 09:00"],
            "pickup_zone": [161, 161, 264, "161", 161],
            "dropoff_zone": 132,
            "distance_km": [28.0, 28.0, 28.0, None, 28.0],
            "service": [None, None, None, "yellow", "fhv"],
        },
        index=[9, 9, 2, 1, 0],
    )
    answered = model.predict(trips)
    pd.testing.assert_frame_equal(answered[trips.columns], trips)
    assert answered.reason.tolist() == [
        None,
        "unreadable time",
        "unknown zone",
        None,
        "the model has seen no fhv trips",
    ]
    assert answered[BOUNDS].isna().all(axis=1).tolist() == answered.reason.notna().tolist()
    assert model.predict(trips.head(0)).columns.equals(answered.columns)


def test_a_model_of_zones_answers_for_coordinates_as_for_their_zone(model):
    by_zone = ASKED.head(1).assign(PULocationID=161, DOLocationID=132)
    (pickup_lon, dropoff_lon), (pickup_lat, dropoff_lat) = np.array(zones.centroids(np.array([161, 132]))) + 3e-4
    by_point = by_zone.drop(columns=["PULocationID", "DOLocationID"]).assign(
        pickup_lon=pickup_lon, pickup_lat=pickup_lat, dropoff_lon=dropoff_lon, dropoff_lat=dropoff_lat
    )
    np.testing.assert_array_equal(model.predict(by_point)[BOUNDS], model.predict(by_zone)[BOUNDS])


@given(st.integers(1, 263), st.integers(1, 263), st.none() | st.floats(0.01, 290), st.integers(0, 10**9))
def test_any_trip_gets_finite_nested_bounds(model, history, pickup, dropoff, km, second):
    time = pd.Timestamp("2024-04-25") + pd.Timedelta(seconds=second)
    trip = pd.DataFrame([{"pickup_time": time, "pickup_zone": pickup, "dropoff_zone": dropoff, "distance_km": km}])
    for method in model.methods:
        bounds = model.predict(trip, history, method=method)[BOUNDS].to_numpy()
        assert np.isfinite(bounds).all()
        assert (np.diff(bounds, prepend=0) >= 0).all()


def test_spark_and_pandas_agree(spark, model):
    trips = ASKED.tail(300).assign(**{"my.id": range(300)})
    trips.loc[trips.index[0], "PULocationID"] = 265
    frames = (spark.createDataFrame(frame).repartition(2) for frame in (trips, LATER))
    found = model.predict(*frames, within=20).toPandas().sort_values("my.id")
    expected = model.predict(trips, LATER, within=20)
    assert list(found) == list(expected)
    assert found.reason.fillna("").tolist() == expected.reason.fillna("").tolist()
    np.testing.assert_allclose(found[BOUNDS], expected[BOUNDS], rtol=1e-4)


def test_predicting_from_pandas_imports_neither_spark_nor_tensorflow(small_run):
    script = (
        "import sys, pandas, tripspan\n"
        "trip = pandas.DataFrame([dict(pickup_time='2024-05-01 08:00', pickup_zone=161, dropoff_zone=132)])\n"
        "model = tripspan.load(sys.argv[1])\n"
        "assert all(model.predict(trip, method=method).upper_90[0] > 0 for method in model.methods)\n"
        "print(sorted({'pyspark', 'tensorflow', 'keras'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, small_run.folder.path], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("trips", "options", "error", "message"),
    [
        (ASKED.assign(Reason="late"), {}, InputError, "already has a column named 'reason'"),
        (ASKED, {"method": "boosting-kn"}, SettingsError, "Did you mean boosting-knn"),
        (ASKED, {"within": -1}, SettingsError, "minutes above 0"),
        (ASKED, {"confidence": 0.99999}, TooFewRowsError, "needs at least"),
        ([1, 2], {}, InputError, "pandas or Spark"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(model, trips, options, error, message):
    with pytest.raises(error, match=message):
        model.predict(trips, **options)


def test_recalibration_is_quiet_until_coverage_drifts_and_then_mends_it(spark, small_run, tmp_path):
    shutil.copytree(small_run.folder.path, tmp_path, dirs_exist_ok=True)
    assert tripspan.recalibrate(spark, tmp_path, LATER).warnings == []

    noisy = durations(LATER) * np.random.default_rng(0).lognormal(0.1, 0.25, len(LATER))
    slower = LATER.assign(**{DROPOFF: LATER[PICKUP] + pd.to_timedelta(noisy.round(), "s")})
    result = tripspan.recalibrate(spark, tmp_path, slower.iloc[::2])
    assert result.drifted == ("adaptive", "boosting-knn")
    assert "Coverage had drifted: adaptive" in result.warnings[0]
    renewed, held_out = tripspan.load(tmp_path), slower.iloc[1::2]
    assert renewed.parts["models/adaptive"].checksum == small_run.model.parts["models/adaptive"].checksum
    for method in ("adaptive", "boosting-knn"):
        assert coverage(renewed.predict(held_out, method=method), durations(held_out)) == pytest.approx(0.9, abs=0.02)
    with pytest.raises(InputError, match="None of these trips is later"):
        tripspan.recalibrate(spark, tmp_path, simulated.early().head(3_000))
