import json
import os
from datetime import datetime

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
    trips = clean(tmp_path, find_files([str(tmp_path / "table")]))[1]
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
