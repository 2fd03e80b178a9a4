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
from tripspan.taxi.simulator import simulate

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
def test_any_trip_gets_finite_nested_bounds_or_a_reason(model, history, pickup, dropoff, km, second):
    time = pd.Timestamp("2024-04-25") + pd.Timedelta(seconds=second)
    trip = pd.DataFrame([{"pickup_time": time, "pickup_zone": pickup, "dropoff_zone": dropoff, "distance_km": km}])
    for method in model.methods:
        answered = model.predict(trip, history, method=method)
        bounds = answered[BOUNDS].to_numpy()
        if answered.reason[0]:
            assert km is not None or "this long" in answered.reason[0]
            assert np.isnan(bounds).all()
            continue
        assert 0 < answered.upper_90[0] - answered.lower_90[0] < np.inf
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


@pytest.mark.parametrize(("method", "in_a_year"), [("adaptive", 0.16), ("boosting-knn", 0.27)])
def test_without_history_intervals_grow_with_the_models_age_and_the_chance_agrees(model, method, in_a_year):
    def asked(weeks, **options):
        trip = {"pickup_zone": 161, "dropoff_zone": 132, "distance_km": 28}
        times = [pd.Timestamp("2024-04-10 12:00") + pd.Timedelta(weeks=each) for each in weeks]
        return model.predict(pd.DataFrame(trip | {"pickup_time": times}), method=method, **options)

    found = asked([0, 53, 209, -53])
    width = np.log(found.upper_90 / found.lower_90) if method == "adaptive" else found.upper_90 - found.lower_90
    assert (width / width[0]).tolist() == pytest.approx(1 + in_a_year * np.array([0, 1, 2, 1]), abs=0.005)
    assert found.prediction.nunique() == 1
    chances = [asked([weeks], within=found.upper_90[at] / 60).probability_within[0] for at, weeks in ((0, 0), (2, 209))]
    assert chances[0] == pytest.approx(chances[1], abs=0.002)


@pytest.mark.parametrize(
    ("name", "per_mile", "likely"),
    [("distance_km", 1, "miles"), ("trip_distance", 1.609, "kilometres"), ("distance_km", 1_609, "metres")],
)
def test_distances_in_another_unit_stop_predict(spark, model, name, per_mile, likely):
    trips = ASKED.head(40).drop(columns="trip_distance").assign(**{name: ASKED.trip_distance * per_mile})
    for frame in (trips, spark.createDataFrame(trips)):
        with pytest.raises(InputError, match=f"look like {likely}"):
            model.predict(frame)


def test_a_distance_that_cannot_be_gets_a_reason(model):
    trips = {"pickup_time": "2024-04-25 08:00", "pickup_zone": 161, "dropoff_zone": [132, 237, 237]}
    answered = model.predict(pd.DataFrame(trips | {"distance_km": [0.01, 250, 0.9]}))
    assert answered.reason.tolist() == ["the distance does not fit the places"] * 2 + [None]


def test_a_model_answers_only_for_the_hours_places_and_lengths_that_it_has_seen(spark, tmp_path):
    trips = simulate(rows=150_000, days=3).truth.query("trip_distance < 3")
    manhattan = [zone for zone, borough in zones.boroughs().items() if borough == "Manhattan"]
    trips = trips[
        (trips[PICKUP].dt.hour == 4) & trips.PULocationID.isin(manhattan) & trips.DOLocationID.isin(manhattan)
    ]
    model = tripspan.run(spark, trips, tmp_path, methods="adaptive", settings=simulated.TINY_SETTINGS).model
    times = ["2024-04-09 04:30", "2024-04-09 18:00", "2024-04-09 04:30", "2024-04-09 04:30"]
    asked = pd.DataFrame(
        {"pickup_time": times, "pickup_zone": [161, 161, 161, 12], "dropoff_zone": [237, 237, 145, 127]}
    )
    assert model.predict(asked).reason.tolist() == [
        None,
        "the model has seen no pickups in the hour from 18:00",
        "the model has seen no trips from or to Queens",
        "the model has seen no trips this long",
    ]


def test_each_row_says_what_was_known(model, history):
    trips = ASKED.iloc[[1_000] * 2].assign(trip_distance=[ASKED.trip_distance[1_000], None])
    assert model.predict(trips, history).known.tolist() == [
        "full history and a distance",
        "full history and no distance",
    ]
    for useless in (None, simulated.early().head(2_000), MONTH.records.assign(service="green")):
        assert model.predict(trips, useless).known.iloc[0] == "no history and a distance"


def test_a_spark_frame_and_its_own_parquet_file_give_the_same_trips_or_name_the_setting(
    spark, small_run, model, tmp_path
):
    frame = spark.createDataFrame(LATER.head(2_000).astype({PICKUP: str, DROPOFF: str}))
    frame = frame.withColumns({name: frame[name].cast("timestamp") for name in (PICKUP, DROPOFF)})
    frame.write.parquet(str(tmp_path / "trips"))
    with pytest.raises(InputError, match=r"clean\.timestamp_zone"):
        model.prepare_history(tmp_path / "trips")
    shown = model.prepare_history(frame).traffic.bucket
    np.testing.assert_array_equal(shown, model.prepare_history(LATER.head(2_000)).traffic.bucket)
    for zone in (spark.conf.get("spark.sql.session.timeZone"), "Asia/Tokyo"):
        told = tripspan.load(small_run.folder.path, {"clean.timestamp_zone": zone})
        from_frame, from_file = (told.prepare_history(each).traffic.bucket for each in (frame, tmp_path / "trips"))
        np.testing.assert_array_equal(from_frame, from_file)
        assert np.array_equal(from_file, shown) == (zone != "Asia/Tokyo")


def test_a_spark_frame_has_one_date_order_in_every_batch(spark, model):
    trips = pd.DataFrame(
        {"pickup_time": ["05.01.2024 08:00", "05.13.2024 08:00"], "pickup_zone": 161, "dropoff_zone": 132}
    )
    frames = [spark.createDataFrame(trips[at : at + 1]) for at in (0, 1)]
    found = model.predict(frames[0].union(frames[1])).toPandas()
    expected = model.predict(trips.assign(pickup_time=["2024-05-01 08:00", "2024-05-13 08:00"]))
    np.testing.assert_allclose(found[BOUNDS], expected[BOUNDS], rtol=1e-4)


def test_recalibration_takes_only_what_predict_answers_and_never_moves_back(spark, small_run, tmp_path):
    shutil.copytree(small_run.folder.path, tmp_path, dirs_exist_ok=True)
    first, second = LATER[LATER[PICKUP] < "2024-04-25"], LATER[LATER[PICKUP] >= "2024-04-25"]
    green = second.assign(service="green", **{DROPOFF: second[DROPOFF] + pd.Timedelta(minutes=20)})
    with pytest.raises(InputError, match="has seen no green trips"):
        tripspan.recalibrate(spark, tmp_path, green)
    with pytest.raises(InputError, match="only 3 hours of the day"):
        tripspan.recalibrate(spark, tmp_path, second[second[PICKUP].dt.hour < 3])
    window = second[second[PICKUP] < "2024-04-30"]
    result = tripspan.recalibrate(spark, tmp_path, pd.concat([window, green]))
    alone = tripspan.recalibrate(spark, shutil.copytree(small_run.folder.path, tmp_path / "alone"), window)
    assert (result.trips, result.levels) == (len(window), alone.levels)
    assert result.left_out == {"the model has seen no green trips": len(green)}
    assert f"adaptive: {result.coverage['adaptive']:.1%} at 80%, {result.levels['adaptive']['90']:.1%} at 90%" in str(
        result
    )
    with pytest.raises(InputError, match="calibrated on newer ones"):
        tripspan.recalibrate(spark, tmp_path, first)

    last_day = LATER[PICKUP] >= "2024-04-30"
    noise = np.random.default_rng(0).lognormal(0, 0.3 * last_day)
    slower = LATER.assign(**{DROPOFF: LATER[PICKUP] + pd.to_timedelta((durations(LATER) * noise).round(), "s")})
    result = tripspan.recalibrate(spark, tmp_path, slower)
    assert (result.trips, result.judged) == pytest.approx((len(second), last_day.sum()), abs=3)
    assert result.drifted == ("adaptive", "boosting-knn")
