from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tripspan.taxi.periods import SLICE_ROWS, cut_slices, stray_days

MONTH = dict.fromkeys(range(19_000, 19_030), 300_000)
LONG_AGO = 14_245


def strays(*files, share=0.02):
    counts = [(np.array(sorted(file)) * 24, np.array([file[day] for day in sorted(file)])) for file in files]
    return stray_days(counts, share).tolist()


def sample_of_a_year(rows):
    return dict(
        zip(*np.unique(np.random.default_rng(0).integers(19_000, 19_365, rows), return_counts=True), strict=True)
    )


def test_a_few_rows_far_from_a_month_or_just_beside_it_are_stray():
    dirt = {LONG_AGO: 400, 18_999: 50, 19_030: 9, 19_045: 1}
    assert strays(MONTH | dirt) == list(dirt)
    assert strays(MONTH | dirt, share=0) == []


def test_one_day():
    assert strays({19_000: 5000}) == []
    assert strays({19_000: 5000, 19_020: 2}) == [19_020]


@pytest.mark.parametrize("rows", [100, 1000])
def test_a_thin_sample_of_a_year_keeps_every_day(rows):
    assert strays(sample_of_a_year(rows)) == []
    assert strays(sample_of_a_year(rows) | {LONG_AGO: 1}) == [LONG_AGO]
    assert strays(sample_of_a_year(1000) | {19_100: 5000}) == []


def test_a_blizzard_is_not_stray():
    assert strays(MONTH | {19_010: 30, 19_011: 900}) == []


def test_a_small_month_of_another_year_is_kept_even_in_the_same_file():
    assert strays(MONTH | dict.fromkeys(range(17_000, 17_030), 1000)) == []


def test_a_small_file_of_another_time_vouches_for_its_own_days_only():
    assert strays(MONTH | {LONG_AGO: 200}, {16_000: 60, 16_001: 38, 15_000: 1}) == [LONG_AGO, 15_000]


def test_a_sample_that_overlaps_a_full_month_keeps_its_other_days():
    assert strays(MONTH, dict.fromkeys(range(19_000, 19_040), 10)) == []


def test_strays_are_the_same_however_rows_are_dealt_among_files():
    parts = [dict.fromkeys(MONTH, 9) for _ in range(50)]
    assert strays(parts[0] | {19_030: 1}, *parts[1:], {LONG_AGO: 3}) == [LONG_AGO, 19_030]


@given(st.dictionaries(st.integers(0, 3000), st.integers(1, 500_000), min_size=1, max_size=60))
def test_slices_hold_every_hour_once_and_are_small_and_many_enough(counts):
    hours = sorted(counts)
    slices = cut_slices(np.array(hours), np.array([counts[hour] for hour in hours]))
    held = [[hour for hour in hours if start <= hour < end] for start, end in slices]
    assert [hour for part in held for hour in part] == hours
    assert all(one[1] <= following[0] for one, following in pairwise(slices))
    assert len(slices) >= min(4, len(hours))
    assert all(len(part) == 1 or 0 < sum(counts[hour] for hour in part) <= SLICE_ROWS for part in held)
