import shutil
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import simulated
import tripspan
from simulated import DROPOFF, MONTH, PICKUP, TINY_SETTINGS
from tripspan.errors import TooFewRowsError
from tripspan.intervals.scores import interval_score
from tripspan.pipeline.folder import RunFolder
from tripspan.pipeline.runner import Host, run_stages
from tripspan.pipeline.settings import load_settings
from tripspan.pipeline.training import train
from tripspan.pipeline.workspace import Workspace
from tripspan.report import verdict
from tripspan.storage import Location
from tripspan.taxi.simulator import simulate, true_quantile


def read(run, name):
    return pd.read_parquet((run.folder / name).path)


def sorted_predictions(run):
    return read(run, "predictions").sort_values(["method", "trip_id"], ignore_index=True)


def test_every_row_is_accounted_for_and_the_split_is_by_time(small_run):
    features, stages = read(small_run, "features"), small_run.metrics["stages"]
    assert len(features) + len(read(small_run, "rejected")) == len(simulated.early()) == stages["clean"]["rows_read"]
    assert set(read(small_run, "trips")) < set(features)
    assert features.split.value_counts().to_dict() == stages["features"]["rows"]
    times = features.groupby("split").pickup_time.agg(["min", "max", "size"]).loc[["train", "calibration", "test"]]
    assert (times["max"].to_numpy()[:-1] < times["min"].to_numpy()[1:]).all()
    np.testing.assert_allclose(times["size"] / len(features), [0.6, 0.2, 0.2], atol=1e-3)


def test_features_of_slices_equal_those_of_all_trips_at_once(small_run):
    features = read(small_run, "features").sort_values(["pickup_time", "trip_id"])
    featurizer, trips = small_run.model.context.featurizer, simulated.as_trips(read(small_run, "trips"))
    for name, expected in featurizer.features(trips, featurizer.traffic(trips)).items():
        np.testing.assert_allclose(features[name], expected, atol=1e-3, err_msg=name)


def test_each_method_bounds_every_test_trip_in_nested_order(small_run):
    predictions, test_ids = read(small_run, "predictions"), read(small_run, "features").query("split == 'test'").trip_id
    assert {name: sorted(rows.trip_id) for name, rows in predictions.groupby("method")} == dict.fromkeys(
        simulated.SETTINGS["methods"], sorted(test_ids)
    )
    bounds = predictions[["lower_90", "lower_80", "prediction", "upper_80", "upper_90"]].to_numpy()
    assert np.isfinite(bounds).all()
    assert (np.diff(bounds, prepend=0) >= 0).all()


def test_metrics_equal_those_worked_out_from_the_predictions(small_run):
    for name, rows in read(small_run, "predictions").groupby("method"):
        found, covered = small_run.metrics["methods"][name], rows.duration_s.between(rows.lower_90, rows.upper_90)
        assert found["mae"] == pytest.approx((rows.duration_s - rows.prediction).abs().mean())
        assert found["levels"]["90"]["coverage"] == pytest.approx(covered.mean())
        by_hour = {group["hour"]: group["levels"]["90"]["coverage"] for group in found["groups"]["hour"]}
        assert by_hour == pytest.approx(covered.groupby(rows.pickup_time.dt.hour).mean().to_dict())
    rows = read(small_run, "predictions").query("method == 'adaptive'")
    frozen = rows.duration_s.between(rows.frozen_lower_90, rows.frozen_upper_90).mean()
    assert small_run.metrics["methods"]["adaptive"]["frozen"]["90"]["coverage"] == pytest.approx(frozen)


def test_the_typical_trip_is_at_the_level_of_the_other_cards(small_run):
    assert small_run.metrics["levels"] == [0.8, 0.9]
    assert "min, 90% between" in verdict.typical(small_run.metrics)


def test_adaptive_covers_and_comes_closest_to_the_oracle(small_run):
    truth = MONTH.truth[
        MONTH.truth[PICKUP].between(small_run.metrics["stages"]["features"]["starts"][1], simulated.LATER)
    ]
    oracle = interval_score(
        simulated.durations(truth), true_quantile(truth, 0.05), true_quantile(truth, 0.95), 0.9
    ).mean()
    found = {name: method["levels"]["90"] for name, method in small_run.metrics["methods"].items()}
    scores = {name: level["interval_score"] for name, level in found.items()}
    assert oracle < scores["adaptive"] == min(scores.values()) < 1.3 * oracle
    assert found["adaptive"]["coverage"] == pytest.approx(0.9, abs=0.04)


def test_a_rerun_reuses_what_it_can(spark, small_run, tmp_path):
    shutil.copytree(small_run.folder.path, tmp_path / "out")
    seen = []
    host = Host(lambda: nullcontext(spark), False, lambda *stage_and_reuse: nullcontext(seen.append(stage_and_reuse)))
    settings = load_settings(None, simulated.SETTINGS | {"methods": "linear"})
    run_stages(
        host, RunFolder(Location.of(tmp_path / "out")), settings, source=small_run.folder.parent / "early.parquet"
    )
    assert [stage for stage, reused in seen if reused] == ["clean", "features"]
    assert set(pd.read_parquet(tmp_path / "out" / "predictions").method) == {"linear"}


@pytest.fixture(scope="module")
def days():
    return simulate(rows=4_000, days=3, seed=3).records


@pytest.fixture(scope="module")
def tiny_run(spark, days, tmp_path_factory):
    return tripspan.run(spark, days, tmp_path_factory.mktemp("tiny"), settings=TINY_SETTINGS)


def test_a_few_days_are_split_at_random_and_the_run_says_so(tiny_run):
    assert tiny_run.metrics["stages"]["features"]["split"] == "random"
    assert "split at random" in " ".join(tiny_run.metrics["notes"])


def test_order_partitions_fares_and_where_references_live_change_no_prediction(spark, days, tiny_run, tmp_path):
    blank = dict.fromkeys(["fare_amount", "tolls_amount", "tip_amount", "payment_type", "RatecodeID"], 0.0)
    shuffled = days.sample(frac=1, random_state=0).assign(**blank).astype({PICKUP: str, DROPOFF: str})
    spark.createDataFrame(shuffled).repartition(3).createOrReplaceTempView("shuffled_trips")
    settings = TINY_SETTINGS | {"neighbours.max_local_rows": 100}
    again = tripspan.run(spark, "table:shuffled_trips", tmp_path / "run", settings=settings)
    assert (tmp_path / "run" / "model" / "references" / "boosting-knn").is_dir()
    pd.testing.assert_frame_equal(sorted_predictions(again), sorted_predictions(tiny_run), rtol=1e-5)

    shutil.move(tmp_path / "run" / "model", tmp_path / "moved")
    models = tripspan.load(tmp_path / "moved"), tiny_run.model
    pd.testing.assert_frame_equal(*(model.predict(days.head(50), method="boosting-knn") for model in models))


def test_rank_and_test_labels_change_no_weight_and_no_difficulty(spark, tiny_run, tmp_path):
    shutil.copytree(tiny_run.folder.path, tmp_path, dirs_exist_ok=True)
    for file in [*tmp_path.glob("features/*.parquet"), *tmp_path.glob("samples/*/*.parquet")]:
        rows = pd.read_parquet(file)
        rows.loc[rows.role.isin(["rank", "test"]), "duration_s"] *= 3
        rows.to_parquet(file)
    folder, settings = RunFolder(Location.of(tmp_path)), load_settings(None, TINY_SETTINGS)
    with folder.writing():
        train(Workspace(spark, settings, folder, {"features": folder.read_record("features")}, folder / "again"))
    first, second = tiny_run.model, tripspan.load(tmp_path / "again")
    for name in ("adaptive", "boosting"):
        assert first.parts[f"models/{name}"].checksum == second.parts[f"models/{name}"].checksum
    old, new = (model.parts["rules/boosting-knn"].value.calibration for model in (first, second))
    points = np.random.default_rng(0).normal(size=(50, len(old.options.difficulty_cols)))
    np.testing.assert_array_equal(old.neighbours.difficulty(points), new.neighbours.difficulty(points))
    assert first.parts["rules/boosting-knn"].checksum != second.parts["rules/boosting-knn"].checksum


def test_trips_without_distance_get_bounds_and_the_run_says_so(spark, days, tmp_path):
    run = tripspan.run(spark, days.drop(columns="trip_distance"), tmp_path, settings=TINY_SETTINGS)
    assert read(run, "features").distance_km.isna().all()
    assert np.isfinite(read(run, "predictions").upper_80).all()
    assert "do without" in " ".join(run.metrics["notes"])


def test_a_failed_rerun_leaves_the_earlier_model_usable(spark, days, tiny_run, tmp_path):
    shutil.copytree(tiny_run.folder.path, tmp_path, dirs_exist_ok=True)
    with pytest.raises(TooFewRowsError, match="99% interval needs at least"):
        tripspan.run(spark, days.head(300), tmp_path)
    assert not (tmp_path / "predictions").exists()
    pd.testing.assert_frame_equal(tripspan.load(tmp_path).predict(days.head()), tiny_run.model.predict(days.head()))
