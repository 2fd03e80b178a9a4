from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tripspan.errors import InputError
from tripspan.taxi.clock import to_instants
from tripspan.taxi.dates import PRESUMED_DAY_FIRST, date_order, parse_times

NEW_YORK = ZoneInfo("America/New_York")


def parsed(cells, order=None, kind=None):
    return parse_times(pa.chunked_array([cells], kind), order).view("datetime64[us]").tolist()


def order_of(*blocks):
    return date_order([[pa.chunked_array([cells]) for cells in block] for block in blocks], "trips.csv")


@pytest.mark.parametrize("beside", [[], ["nonsense"]], ids=["alone", "beside dirt"])
@pytest.mark.parametrize(
    "text",
    [
        "2024-07-15 18:05:00",
        "2024-07-15T18:05",
        " 2024-07-15 18:05:00.000000000 ",
        "2024-07-15T22:05:00Z",
        "2024-07-15 22:05:00 UTC",
        "2024-07-15 18:05:00-04:00",
        "2024-07-16T03:35:00+0530",
        "2024-07-15 18:05:00 EDT",
        "2024/07/15 18:05:00",
        "07/15/2024 06:05:00 PM",
        "7/15/24 6:05pm",
        "15/07/2024 18:05",
        "15.07.2024, 18:05:00",
        "15-Jul-2024 18:05",
        "Mon, July 15, 2024 6:05 PM",
        "2024 Jul 15 06:05:00 PM",
        "45488.753472",
    ],
)
def test_every_spelling_gives_the_same_wall_clock_time(text, beside):
    assert parsed([text, *beside])[0] == datetime(2024, 7, 15, 18, 5)


@pytest.mark.parametrize(
    "text",
    ["", "2024-07-15", "18:05", "2023-02-29 10:00", "2024-13-01 10:00", "7/15/2024 13:05 PM", "2024-07-15 25:00:00",
     "15 Foo 2024 10:00", "2024-07-15 18:05 CET", "1721066700", "01/02/2024 10:00"],
)  # fmt: skip
def test_what_is_not_surely_a_time_is_not_read(text):
    assert parsed([text]) == [None]


def test_twelve_o_clock_and_fractions():
    assert parsed(["1/13/2024 12:01:02.5 AM", "1/13/2024 12:01 PM"]) == [
        datetime(2024, 1, 13, 0, 1, 2, 500_000),
        datetime(2024, 1, 13, 12, 1),
    ]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_timestamps_are_wall_clock_unless_they_have_a_zone(unit):
    cells = [datetime(2024, 1, 15, 12), None]
    assert parsed(cells, kind=pa.timestamp(unit)) == cells
    assert parsed(cells, kind=pa.timestamp(unit, "Europe/Paris")) == [datetime(2024, 1, 15, 7), None]


def test_a_date_column_has_no_time_of_day():
    assert parsed([date(2024, 1, 15)]) == [None]


@given(st.integers(2000, 2098), st.sampled_from([60, 90, 295, 303]), st.integers(0, 3599))
def test_the_clock_agrees_with_zoneinfo_around_its_changes(year, day, second):
    start = datetime(year, 1, 1, tzinfo=UTC) + timedelta(days=day, seconds=second)
    instants = [start + timedelta(hours=hour) for hour in range(15 * 24)]
    local = [instant.astimezone(NEW_YORK) for instant in instants]
    wall = parsed(instants)
    assert wall == [time.replace(tzinfo=None) for time in local]
    back, unclear = to_instants(np.array(wall, "datetime64[us]").view(np.int64))
    assert unclear.tolist() == [time.replace(fold=0).utcoffset() != time.replace(fold=1).utcoffset() for time in local]
    assert (back == [int(instant.timestamp()) * 10**6 for instant in instants])[~unclear].all()


def test_a_later_block_settles_the_order():
    assert order_of([["01/02/2024 10:00"]], [["13/02/2024 10:00"]]) == "day-first"
    assert order_of([["01/02/2024 10:00"]], [["01/13/2024 10:00"]]) == "month-first"


def test_a_trip_through_midnight_settles_the_order():
    assert order_of([["01/02/2024 11:55 PM"], ["01/03/2024 12:05 AM"]]) == "month-first"
    assert order_of([["01/02/2024 23:55"], ["02/02/2024 00:05"]]) == "day-first"


def test_dots_mean_day_first_unless_the_file_shows_otherwise():
    assert order_of([["01.02.2024 10:00"]]) == PRESUMED_DAY_FIRST
    assert order_of([["01.02.2024 10:00", "01.13.2024 10:00"]]) == "month-first"


def test_ambiguous_dates_name_the_file_and_the_setting():
    with pytest.raises(InputError, match=r"trips.csv.*01/02/2024.*--set clean.date_order=day-first"):
        order_of([["01/02/2024 10:00 AM"]])
    assert order_of([["02/02/2024 10:00"]]) is None


def test_a_mix_of_orders_is_refused():
    with pytest.raises(InputError, match="mixes dates"):
        order_of([["13/02/2024 10:00", "02/14/2024 10:00"]])


def test_a_two_digit_year_that_comes_first_is_not_taken_for_the_day():
    with pytest.raises(InputError, match="begin with a two-digit year"):
        order_of([["24-05-13 10:00", "24-05-14 10:00"]])
    assert order_of([["31-12-23 10:00", "01-01-24 10:00"]]) == "day-first"
    assert order_of([["1/15/24 10:00", "1/1/09 10:00"]]) == "month-first"
    assert order_of([["15/01/24 10:00"] * 500 + ["15/01/09 10:00"]]) == "day-first"
