from decimal import Decimal
from math import inf, nan

import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tripspan.taxi.numbers import decimal_mark, parse_numbers


@pytest.mark.parametrize(
    ("mark", "cells", "numbers"),
    [
        (
            ".",
            [".79", " 2.5 ", "1,234.5", "1,234", "1.234", "2E1", "\N{MINUS SIGN}3"],
            [0.79, 2.5, 1234.5, 1234, 1.234, 20, -3],
        ),
        (",", ["2,5", "1.234,5", "1\N{NO-BREAK SPACE}234,5", "1,234", "1.234"], [2.5, 1234.5, 1234.5, 1.234, 1234]),
        (",", ["1.234"], [1234]),
        (None, ["1,234", "1,23", "1.234"], [inf, 1.23, 1.234]),
        (".", [None, "", "n/a", "NULL", "NaN"], [nan] * 5),
        (".", ["about 3", "#DIV/0!", "1.2.3", "3 km", "1 2"], [inf] * 5),
    ],
)
def test_numbers_follow_the_files_decimal_mark(mark, cells, numbers):
    assert_array_equal(parse_numbers(pa.chunked_array([cells]), mark, thousands=True), numbers)


def test_a_coordinate_has_no_thousands():
    assert_array_equal(parse_numbers(pa.chunked_array([["-73,991", "-73.991"]])), [-73.991, -73.991])


@pytest.mark.parametrize(
    ("cells", "mark"), [(["1,234", "0,850"], ","), (["1,234", "2.5"], "."), (["1,234", "3"], None)]
)
def test_only_numbers_with_one_reading_tell_the_mark(cells, mark):
    assert decimal_mark([pa.chunked_array([cells])]) == mark


def test_typed_columns_keep_their_values():
    assert_array_equal(parse_numbers(pa.chunked_array([[Decimal("-73.991957"), None]])), [-73.991957, nan])
    assert_array_equal(parse_numbers(pa.chunked_array([pa.array(["7", "8"]).dictionary_encode()])), [7, 8])
    assert_array_equal(parse_numbers(pa.chunked_array([pa.nulls(1)])), [nan])
    assert_array_equal(parse_numbers(pa.chunked_array([[[1.0]]])), [inf])
