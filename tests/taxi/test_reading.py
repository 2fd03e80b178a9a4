import gzip
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from trip_files import ZONE_HEADER, read, write, zone_rows
from tripspan.errors import InputError
from tripspan.taxi import delimited, zones
from tripspan.taxi.reading import read_history, read_table
from tripspan.taxi.rules import REASONS, Rules
from tripspan.taxi.trips import COLUMNS, to_arrays, to_table

TRIP = {
    "pickup_datetime": "2024-05-01 08:00:00",
    "dropoff_datetime": "2024-05-01 08:10:00",
    "trip_distance": "2",
    "pickup_longitude": "-73.9855",
    "pickup_latitude": "40.758",
    "dropoff_longitude": "-73.9665",
    "dropoff_latitude": "40.7812",
    "PULocationID": "",
    "fare_amount": "-5",
    "passenger_count": "",
}
NO_POINT = {"pickup_longitude": "", "pickup_latitude": ""}


def one(finished=True, rules=None, **changes):
    batch = read_table(pa.Table.from_pylist([TRIP | changes]), rules or Rules(), "trips", finished)
    return to_table(batch.trips).to_pylist()[0], REASONS[batch.reason[0]]


def between(start, end):
    return {"pickup_datetime": start, "dropoff_datetime": end}


def test_a_trip_has_kilometres_seconds_and_looked_up_zones():
    trip, reason = one()
    assert reason is None
    assert list(trip) == list(COLUMNS)
    assert (trip["pickup_time"], trip["duration_s"], trip["distance_km"]) == (datetime(2024, 5, 1, 8), 600, 3.218688)
    assert (trip["pickup_zone"], trip["dropoff_zone"], trip["by_zone"]) == (230, 43, False)  # Times Sq, Central Park


def test_a_zone_stands_in_only_where_coordinates_are_missing():
    assert one(PULocationID="132")[0] == one()[0]
    trip, reason = one(PULocationID="132", **NO_POINT)
    assert (reason, trip["pickup_zone"], trip["by_zone"]) == (None, 132, True)
    assert (trip["pickup_lon"], trip["pickup_lat"]) == pytest.approx((-73.787, 40.647), abs=0.005)


@pytest.mark.parametrize(
    ("changes", "when_finished", "at_pickup"),
    [
        ({"pickup_datetime": "soon"}, "unreadable time", "unreadable time"),
        ({"dropoff_datetime": ""}, "unreadable time", None),
        ({"pickup_latitude": "north"}, "unreadable place", "unreadable place"),
        ({"PULocationID": "JFK"} | NO_POINT, "unreadable place", "unreadable place"),
        ({"trip_distance": "far"}, "unreadable distance", "unreadable distance"),
        ({"trip_distance": ""}, None, None),
        ({"PULocationID": "264"} | NO_POINT, "unknown zone", "unknown zone"),
        ({"PULocationID": "4.5"} | NO_POINT, "unknown zone", "unknown zone"),
        ({"PULocationID": "65540"} | NO_POINT, "unknown zone", "unknown zone"),
        ({"pickup_longitude": "0", "pickup_latitude": "0"}, "missing coordinates", "missing coordinates"),
        ({"pickup_longitude": "40.7", "pickup_latitude": "-74"}, *["latitude and longitude swapped"] * 2),
        ({"dropoff_latitude": "1e300"}, "outside the city", "outside the city"),
        (between("3019-05-01 08:00:00", "3019-05-01 08:10:00"), "impossible date", "impossible date"),
        (between("2024-11-03 01:10:00", "2024-11-03 01:20:00"), "clock change", None),
        (between("2024-11-03 00:50:00", "2024-11-03 01:00:00"), "clock change", None),
        (between("2024-03-10 01:55:00", "2024-03-10 02:05:00"), "clock change", None),
        ({"dropoff_datetime": "2024-05-01 08:00:09"}, "duration too short", None),
        ({"dropoff_datetime": "2024-05-01 08:00:10", "trip_distance": "0.1"}, None, None),
        ({"dropoff_datetime": "2024-05-01 11:00:00"}, None, None),
        ({"dropoff_datetime": "2024-05-01 11:00:01"}, "duration too long", None),
        ({"trip_distance": "0"}, "distance too short", "distance too short"),
        ({"trip_distance": "200"}, "distance too long", "distance too long"),
        ({"trip_distance": "10.3"}, None, None),
        ({"trip_distance": "10.4"}, "too fast", None),
    ],
)
def test_each_rule_gives_its_reason(changes, when_finished, at_pickup):
    assert (one(**changes)[1], one(finished=False, **changes)[1]) == (when_finished, at_pickup)


def test_durations_across_clock_changes_are_true():
    assert one(**between("2024-03-10 01:55:00", "2024-03-10 03:05:00"))[0]["duration_s"] == 600
    assert one(**between("2024-11-03 00:55:00", "2024-11-03 02:05:00"))[0]["duration_s"] == 7800


def test_rules_are_settings():
    assert one(rules=Rules(max_speed_kmh=15))[1] == "too fast"
    assert one(rules=Rules(city_box=(-74, 40.7, -73.9, 40.76)))[1] == "outside the city"
    for bad in ({"min_duration_s": 20_000}, {"city_box": (1, 1, 0, 0)}, {"max_speed_kmh": np.nan}, {"speed": 1}):
        with pytest.raises(ValidationError):
            Rules(**bad)


@pytest.mark.parametrize(
    ("column", "service"),
    [({}, None), ({"Ehail_fee": ""}, "green"), ({"dispatching_base_num": ""}, "fhv"), ({"service": "FHVHV"}, "fhvhv")],
)
def test_columns_tell_the_service(column, service):
    assert one(**column)[0]["service"] == service


def test_the_id_ignores_the_format_and_nothing_else():
    table = pa.Table.from_pylist([TRIP])
    narrow = pa.table({name: table[name].cast(pa.float32()) if "itude" in name else table[name] for name in TRIP})
    assert read_table(narrow, Rules()).trips["trip_id"][0] == one(fare_amount="9")[0]["trip_id"]
    changes = (
        {},
        {"trip_distance": "2.01"},
        {"pickup_latitude": "40.7581"},
        {"dropoff_datetime": "2024-05-01 08:10:01"},
    )
    assert len({one(**change)[0]["trip_id"] for change in changes}) == 4


def test_trips_read_back_identically_even_without_their_zones(tmp_path):
    every_zone = [{**TRIP, **NO_POINT, "PULocationID": str(zone), "service": "green"} for zone in range(1, 264)]
    batch = read_table(pa.Table.from_pylist([TRIP | {"service": None, "trip_distance": ""}, *every_zone]), Rules())
    assert not batch.reason.any()
    assert batch.trips["pickup_zone"][1:].tolist() == list(range(1, zones.ZONE_COUNT + 1))
    trips = to_table(batch.trips)
    pq.write_table(trips, tmp_path / "a.parquet")
    pa.csv.write_csv(trips.drop_columns(["pickup_zone", "dropoff_zone", "by_zone"]), tmp_path / "a.csv")
    assert read(tmp_path / "a.parquet")[1] == read(tmp_path / "a.csv")[1] == trips


def test_arrays_and_tables_convert_both_ways_with_extra_columns():
    trips = read_table(pa.Table.from_pylist([TRIP | {"trip_distance": "", "service": "fhv"}]), Rules()).trips
    trips["extra"] = np.float32([1.5])
    table = to_table(trips)
    assert table["distance_km"].null_count == 1
    for again in (to_arrays(table), to_arrays(table.set_column(12, "service", pa.array(["fhv"])))):
        np.testing.assert_equal(again, trips)
        assert [column.dtype for column in again.values()] == [column.dtype for column in trips.values()]


def test_the_whole_file_settles_the_date_order(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100)
    lines = ["pickup_time,pickup_zone,dropoff_zone", *(f"{day}/02/2024 10:00,4,7" for day in range(1, 14))]
    assert read(write(tmp_path / "a.csv", *lines), False)[1]["pickup_time"][0].as_py() == datetime(2024, 2, 1, 10)
    unsettled = write(tmp_path / "b.csv", *lines[:-1])
    with pytest.raises(InputError, match="date_order"):
        read(unsettled, False)
    assert read(unsettled, False, date_order="month-first")[1]["pickup_time"][0].as_py() == datetime(2024, 1, 2, 10)


def parquet_bytes():
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist([TRIP]), sink)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\n<!DOCTYPE html><html>403</html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"PK\x03\x04", "workbook"),
        (ZONE_HEADER.encode("utf-16"), "UTF-16"),
        (b"\x01\x00\x02", "neither Parquet nor CSV"),
        (parquet_bytes()[:-30], "cut off"),
        (gzip.compress("\n".join([ZONE_HEADER, *zone_rows(9000)]).encode())[:-30], "cut off"),
        (zone_rows(1)[0].encode(), "no header"),
        (ZONE_HEADER.replace("DOLocationID", "x").encode(), "no column for dropoff_zone"),
        (",".join(TRIP).replace("dropoff_latitude", "x").encode(), "no column for dropoff_lat"),
        (ZONE_HEADER.replace("note", "lpep_pickup_datetime").encode(), "two columns for pickup_time"),
        (ZONE_HEADER.replace("trip_distance", "Distance").encode(), "name it distance_km or distance_miles"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "bad.csv").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.csv.*{cause}"):
        read(tmp_path / "bad.csv")


def test_a_file_without_rows_still_has_its_columns(tmp_path):
    pq.write_table(pa.Table.from_pylist([TRIP])[:0], tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet")[0].column_names == list(TRIP)
    header = write(tmp_path / "a.csv", ZONE_HEADER)
    assert read(header)[0].column_names == ZONE_HEADER.split(",")
    for source in ([header], [], pa.table({})):
        assert {name: len(column) for name, column in read_history(source, Rules()).items()} == dict.fromkeys(
            COLUMNS, 0
        )


def test_history_that_is_mostly_rejected_is_refused():
    swapped = TRIP | {"pickup_longitude": "40.7", "pickup_latitude": "-74"}
    with pytest.raises(InputError, match="swapped"):
        read_history(pa.Table.from_pylist([swapped] * 30), Rules())


@pytest.mark.parametrize(
    ("name", "rows", "service", "by_zone", "first_pickup"),
    [
        ("yellow_2009-01.csv", 98, "yellow", False, "2009-01-04 02:52:00"),
        ("yellow_2014-01.csv", 98, "yellow", False, "2014-01-09 20:45:25"),
        ("yellow_2015-01.csv", 999, "yellow", False, "2015-01-15 19:05:39"),
        ("yellow_2016-08.csv", 99, "yellow", True, "2016-08-01 00:00:02"),
        ("green_2014-01.csv", 97, "green", False, "2014-01-01 00:00:00"),
        ("portal_green_2015.csv", 1000, "green", False, "2015-10-03 18:46:04"),
        ("azure_yellow_2016-01.csv", 5000, "yellow", False, "2016-01-06 12:09:13"),
        ("fhvhv_2020-04.csv", 1000, "fhvhv", True, "2020-04-24 08:23:22"),
        ("fhv_2020-04.csv", 1000, "fhv", True, "2020-04-24 08:20:17"),
        ("kaggle_duration.csv", 1000, None, False, "2016-03-14 17:24:55"),
    ],
)
def test_real_layouts(real_data, name, rows, service, by_zone, first_pickup):
    _, trips, reasons = read(real_data / "layouts" / name)
    assert (len(trips), str(trips["pickup_time"][0])) == (rows, first_pickup)
    kept = trips.filter([reason is None for reason in reasons])
    assert len(kept) > 0.8 * (rows - reasons.count("unknown zone"))
    assert (set(kept["service"].to_pylist()), set(kept["by_zone"].to_pylist())) == ({service}, {by_zone})
