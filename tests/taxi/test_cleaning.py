import json
import os
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trip_files import ZONE_HEADER, read, write, zone_rows
from tripspan.errors import InputError
from tripspan.storage import Location
from tripspan.taxi import cleaning, delimited, passes, pieces
from tripspan.taxi.reading import read_history
from tripspan.taxi.rules import Rules
from tripspan.taxi.simulator import simulate
from tripspan.taxi.sources import find_files
from tripspan.taxi.trips import to_table

GOOD = zone_rows(120)
STRAY = zone_rows(1, datetime(2009, 1, 1))[0]
DIRT = {
    GOOD[0].replace("n0", "refund"): "repeat",
    GOOD[1].replace(",2.25,", ",0,"): "distance too short",
    GOOD[2].replace(",3,4,", ",264,4,"): "unknown zone",
    GOOD[3] + ',"a/""b""\\"': "malformed row",
    "soon,later,1,4,7,x": "unreadable time",
    STRAY: "stray date",
}


def clean(folder, files, spark=None, **rules):
    """Small input is cleaned on the driver, so most tests need no Spark."""
    out = Location.of(folder)
    summary = cleaning.clean(spark, files, Rules(**rules), out / "trips", out / "rejected", out / "scratch")
    trips = pa.concat_tables(pq.read_table(folder / "trips" / part["name"]) for part in summary["parts"])
    return json.loads(json.dumps(summary)), trips.to_pylist(), pq.read_table(folder / "rejected").to_pylist()


def cut_small(patch, block=700, piece=2000):
    patch.setattr(delimited, "BLOCK_BYTES", block)
    patch.setattr(pieces, "PIECE_BYTES", piece)
    patch.setattr(pieces, "BLOCK_CELLS", block // 10)
    patch.setattr(passes, "SPILL_ROWS", 15)


@pytest.fixture
def dirty(tmp_path):
    return write(tmp_path / "dirty.csv", ZONE_HEADER, *GOOD, *DIRT)


def test_each_rejected_row_has_its_reason_place_and_values(tmp_path, dirty, monkeypatch):
    cut_small(monkeypatch)
    summary, trips, rejected = clean(tmp_path, [dirty])
    assert (summary["rows_read"], summary["rows_kept"], len(trips)) == (126, 120, 120)
    assert summary["rejected"] == dict.fromkeys(DIRT.values(), 1)
    assert summary["files"] == [{"name": str(dirty), "rows_read": 126, "rows_kept": 120}]
    assert (summary["first_pickup"], summary["last_pickup"]) == ("2024-05-13T00:00:00", "2024-05-13T19:50:00")
    rejected.sort(key=lambda row: row["row"])
    assert [(row["row"], row["reason"]) for row in rejected] == list(enumerate(DIRT.values(), 121))
    assert {row["source_file"] for row in rejected} == {str(dirty)}
    assert [json.loads(row["values"]) for row in rejected] == read(dirty)[0][120:].to_pylist()
    assert json.loads(rejected[3]["values"])["note"] == 'n3,a/"b"\\'


def test_each_part_is_a_sorted_slice_of_time(tmp_path):
    twins = [row.replace(".25", ".5") for row in GOOD]
    summary, trips, rejected = clean(tmp_path, [write(tmp_path / "a.csv", ZONE_HEADER, *GOOD[::-1], *twins)])
    assert trips == sorted(trips, key=lambda trip: (trip["pickup_time"], trip["trip_id"]))
    assert (len(summary["parts"]), len(trips), rejected) == (4, 240, [])
    for part in summary["parts"]:
        seconds = pq.read_table(tmp_path / "trips" / part["name"])["pickup_time"].to_numpy().astype("M8[s]").astype(int)
        assert (len(seconds), seconds[0] - part["start"], part["end"] - seconds[-1]) == (part["rows"], 0, 600)


@settings(max_examples=20)
@given(
    rows=st.permutations([*GOOD, *DIRT, STRAY, *GOOD[:9]]),
    cuts=st.lists(st.integers(0, 136), max_size=3),
    block=st.integers(300, 3000),
    piece=st.integers(1500, 9000),
)
def test_rows_add_up_whatever_their_order_and_partitioning(tmp_path_factory, rows, cuts, block, piece):
    folder = tmp_path_factory.mktemp("dealt")
    whole = write(folder / "whole.csv", ZONE_HEADER, *sorted(rows))
    expected, expected_trips, _ = clean(folder / "whole", [whole])
    edges = [0, *sorted(cuts), len(rows)]
    files = [write(folder / f"{at}.csv", ZONE_HEADER, *rows[edges[at] : edges[at + 1]]) for at in range(len(cuts) + 1)]
    with pytest.MonkeyPatch.context() as patch:
        cut_small(patch, block, piece)
        summary, trips, rejected = clean(folder / "dealt", files[::-1])
    assert summary["rows_read"] == len(rows) == len(trips) + len(rejected)
    assert sum(summary["rejected"].values()) == len({(row["source_file"], row["row"]) for row in rejected}) == 16
    assert summary | {"files": None} == expected | {"files": None}
    assert trips == expected_trips


def test_overlapping_files_of_other_layouts_keep_one_copy_whichever_comes_first(tmp_path, monkeypatch):
    cut_small(monkeypatch)
    yellow = write(tmp_path / "m.csv", ZONE_HEADER, *GOOD)
    unmarked = pa.csv.read_csv(yellow.path).rename_columns(ZONE_HEADER.replace("tpep_", "").split(","))
    unmarked = unmarked.append_column("note", pa.array([[1]] * 120)).append_column("bytes", pa.array([b"\xff"] * 120))
    for name in ("a", "z"):
        pq.write_table(unmarked, tmp_path / f"{name}.parquet", row_group_size=50)
        summary, trips, rejected = clean(tmp_path / name, [yellow, Location.of(tmp_path / f"{name}.parquet")])
        assert summary["rejected"] == {"repeat": 120}
        assert {trip["service"] for trip in trips} == {"yellow"}
        assert [json.loads(row["values"])["note"] for row in rejected] == [f"n{row}" for row in range(120)]


def test_history_is_what_cleaning_keeps_and_trips_clean_to_themselves(tmp_path, dirty):
    _, trips, _ = clean(tmp_path, [dirty], stray_share=0)
    assert to_table(read_history([dirty], Rules())).to_pylist() == trips
    assert clean(tmp_path / "again", find_files([str(tmp_path / "trips")]), stray_share=0)[1:] == (trips, [])


def test_trips_without_distance_are_kept_and_counted(tmp_path):
    summary, trips, _ = clean(
        tmp_path, [write(tmp_path / "a.csv", ZONE_HEADER.replace("trip_distance", "fare"), *GOOD)]
    )
    assert (summary["rows_without_distance"], {trip["distance_km"] for trip in trips}) == (120, {None})


def test_a_mostly_rejected_file_stops_the_run_with_an_example(tmp_path, dirty):
    rows = [*GOOD[:10], *(row.replace(".25", " miles") for row in GOOD[10:30])]
    files = [dirty, write(tmp_path / "bad.csv", ZONE_HEADER, *rows)]
    with pytest.raises(
        InputError, match=r"bad.csv: 20 of 30 rows.*'unreadable distance'.*row 11.*trip_distance=4 miles"
    ):
        clean(tmp_path, files)
    assert clean(tmp_path, files, max_rejected_share=1)[0]["rows_kept"] == 120


def test_unknown_zones_and_repeats_do_not_stop_the_run(tmp_path):
    no_zone = GOOD[2].replace(",3,4,", ",,4,")
    summary, _, _ = clean(tmp_path, [write(tmp_path / "a.csv", ZONE_HEADER, *[GOOD[0], no_zone] * 50)])
    assert summary["rejected"] == {"unknown zone": 50, "repeat": 49}


@pytest.mark.parametrize(("rows", "cause"), [([], "no rows"), ([GOOD[2].replace(",3,4,", ",264,4,")], "unknown zone")])
def test_input_without_trips_is_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=rf"a.csv holds no trips.*{cause}"):
        clean(tmp_path, [write(tmp_path / "a.csv", ZONE_HEADER, *rows)])


def test_tasks_that_die_or_run_twice_leave_no_trace(tmp_path, dirty, monkeypatch):
    expected = clean(tmp_path / "once", [dirty])

    def dying_before_rename(job):
        with monkeypatch.context() as patch:
            patch.setattr(Location, "move", lambda *_: None)
            job()

    monkeypatch.setattr(
        cleaning, "_run", lambda _, jobs: [(dying_before_rename(job), job(), job())[1] for _, job in jobs]
    )
    assert clean(tmp_path / "retried", [dirty]) == expected
    for folder in ("trips", "rejected"):
        assert sorted(os.listdir(tmp_path / "retried" / folder)) == sorted(os.listdir(tmp_path / "once" / folder))


def test_spark_gives_the_same_result_and_reads_it(spark, tmp_path, dirty, monkeypatch):
    expected = clean(tmp_path / "driver", [dirty])
    monkeypatch.setattr(cleaning, "DRIVER_BYTES", 0)
    assert clean(tmp_path / "spark", [dirty], spark) == expected
    trips = spark.read.parquet(Location.of(tmp_path / "spark" / "trips").spark_pattern)
    assert [row.asDict() for row in trips.orderBy("pickup_time").collect()] == expected[1]


def test_parquet_that_spark_wrote_reads_right(spark, tmp_path):
    spark.sql(
        """select timestamp_ntz '2024-05-13 00:00:00' as pickup_time, timestamp '2024-05-13 04:10:00Z' as dropoff_time,
        1.25bd as trip_distance, '1' as PULocationID, 2s as DOLocationID, 'yellow' as service"""
    ).write.parquet(Location.of(tmp_path / "table").for_spark)
    with pytest.raises(InputError, match=r"'dropoff_time'.*--set clean.timestamp_zone="):
        clean(tmp_path, find_files([str(tmp_path / "table")]))
    trips = clean(tmp_path, find_files([str(tmp_path / "table")]), timestamp_zone="America/New_York")[1]
    assert trips == read(write(tmp_path / "a.csv", ZONE_HEADER, GOOD[0]))[1].to_pylist()


def test_real_files_of_every_layout_clean_together(real_data, tmp_path):
    months = ("2023-01", "2023-02", "2024-03")
    files = find_files([str(real_data / "layouts"), *(f"{real_data}/green/*{month}.parquet" for month in months)])
    out = Location.of(tmp_path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cleaning, "DRIVER_BYTES", 1 << 30)
        summary = cleaning.clean(None, files, Rules(), out / "trips", out / "rejected", out / "scratch")
    assert summary["rows_read"] == len(pq.read_table(tmp_path / "trips")) + len(pq.read_table(tmp_path / "rejected"))
    assert all(file["rows_kept"] > 0.8 * file["rows_read"] for file in summary["files"] if "fhv_" not in file["name"])
    assert 0 < summary["rejected"]["stray date"] < 50


def fleet():
    """Simulated trips of three vendors. One rounds to the minute, and one writes 04 for the minutes until April 9."""
    trips = simulate(rows=9_000, days=12).truth.drop(columns=["median_s", "spread"])
    trips["VendorID"] = np.random.default_rng(0).choice([2, 1, 7], len(trips), p=[0.65, 0.3, 0.05])
    broken = (trips.VendorID == 7) & (trips.tpep_pickup_datetime < "2024-04-09 15:00")
    for name in ("tpep_pickup_datetime", "tpep_dropoff_datetime"):
        stuck = trips[name] + pd.to_timedelta(4 - trips[name].dt.minute, "min")
        trips[name] = trips[name].mask(broken, stuck).mask(trips.VendorID == 1, trips[name].dt.floor("min"))
    return trips, broken


@pytest.mark.parametrize("vendor_named", [True, False])
def test_a_broken_clock_is_rejected_and_sound_days_and_rounding_stay(tmp_path, vendor_named):
    trips, broken = fleet()
    trips = trips if vendor_named else trips.drop(columns="VendorID")
    trips[~broken].to_parquet(tmp_path / "sound.parquet")
    sound = clean(tmp_path / "sound", [Location.of(tmp_path / "sound.parquet")])
    assert "broken clock" not in sound[0]["rejected"]
    files = [Location.of(tmp_path / name) for name in ("even.parquet", "odd.csv")]
    trips[::2].to_parquet(files[0].path)
    trips[1::2].to_csv(files[1].path, index=False)
    summary, kept, rejected = clean(tmp_path / "all", files)
    assert kept == to_table(read_history(files, Rules())).to_pylist()
    # Without vendors, a sound trip of a whole hour that began in the stuck minute looks like a broken one.
    kept_ids, sound_ids = ({trip["trip_id"] for trip in each} for each in (kept, sound[1]))
    assert kept_ids <= sound_ids
    assert len(sound_ids - kept_ids) <= (0 if vendor_named else 5)
    assert summary["rejected"]["broken clock"] == sum(row["reason"] == "broken clock" for row in rejected) > 30
    assert summary["rows_read"] == len(kept) + len(rejected)


def test_input_with_nothing_but_a_broken_clock_is_refused(tmp_path):
    trips, broken = fleet()
    trips[broken & (trips.tpep_dropoff_datetime.dt.hour != trips.tpep_pickup_datetime.dt.hour)].to_parquet(
        tmp_path / "a"
    )
    with pytest.raises(InputError, match="the clock is broken"):
        clean(tmp_path, [Location.of(tmp_path / "a")])


def test_the_real_broken_clock_is_found_and_no_other_vendor_is_touched(real_data, tmp_path):
    _, kept, rejected = clean(tmp_path, find_files([f"{real_data}/green/*2025-0[12].parquet"]))
    assert {json.loads(row["values"])["VendorID"] for row in rejected if row["reason"] == "broken clock"} == {"6"}
    assert sum(abs(trip["duration_s"] - 3_600) <= 60 for trip in kept) < 0.002 * len(kept)


def test_another_city_is_refused_whatever_the_box(tmp_path):
    rows = [f"2024-05-13 08:{at:02},2024-05-13 09:{at:02},-87.63,41.88,-87.65,41.9" for at in range(30)]
    chicago = write(tmp_path / "a.csv", "pickup_time,dropoff_time,pickup_lon,pickup_lat,dropoff_lon,dropoff_lat", *rows)
    with pytest.raises(InputError, match=r"'far from every zone'.*New York"):
        clean(tmp_path, [chicago], city_box=(-88, 41, -87, 43))


def test_distances_in_another_unit_stop_the_run_unless_they_are_vouched_for(tmp_path):
    simulate(rows=300, days=1).truth.eval("trip_distance = trip_distance * 1.609").to_parquet(tmp_path / "a")
    with pytest.raises(InputError, match=r"read as miles.*look like kilometres.*Name the column distance_km"):
        clean(tmp_path, [Location.of(tmp_path / "a")])
    assert clean(tmp_path, [Location.of(tmp_path / "a")], check_distance_unit=False)[0]["rows_kept"] > 290


def test_dots_are_not_taken_for_day_first_beside_a_file_with_the_month_first(tmp_path):
    files = [
        write(tmp_path / f"{day}.csv", ZONE_HEADER, f"05.{day}.2024 08:00,05.{day}.2024 08:10,1,4,7,x")
        for day in ("01", "13")
    ]
    for reader in (lambda: clean(tmp_path, files), lambda: read_history(files, Rules())):
        with pytest.raises(InputError, match=r"13.csv has the month first.*clean.date_order"):
            reader()
