import numpy as np
import pytest

from tripspan.errors import SettingsError, TooFewRowsError
from tripspan.intervals.levels import bound_names, check_levels, conformal_rank, require_rows, rows_needed


def test_levels_come_back_sorted_without_repeats_or_float_error():
    assert check_levels([0.99, 0.9, 0.3 * 3, np.float64(0.95)]) == (0.9, 0.95, 0.99)
    assert check_levels(0.8) == (0.8,)


@pytest.mark.parametrize("level", [90, 0, 1, -0.1, float("nan"), float("inf"), "0.9", None, True, 1 - 1e-15])
def test_what_is_not_a_share_is_refused(level):
    with pytest.raises(SettingsError, match="above 0 and below 1"):
        check_levels([level])


def test_a_percentage_is_told_its_share():
    with pytest.raises(SettingsError, match=r"write 0\.95"):
        check_levels(95)


@pytest.mark.parametrize("count", [0, 101])
def test_no_levels_and_too_many_are_refused(count):
    with pytest.raises(SettingsError, match="between 1 and 100"):
        check_levels(np.linspace(0.1, 0.9, count))


@pytest.mark.parametrize(("level", "name"), [(0.9, "90"), (0.975, "97_5"), (0.07, "7"), (0.9999, "99_99")])
def test_bounds_are_named_by_percentage(level, name):
    assert bound_names(level) == (f"lower_{name}", f"upper_{name}")


@pytest.mark.parametrize("two_tailed", [False, True])
@pytest.mark.parametrize("level", [0.5, 2 / 3, 0.9, 0.93, 0.999])
def test_rows_needed_is_the_first_count_with_a_finite_rank(level, two_tailed):
    needed = rows_needed(level, two_tailed)
    assert conformal_rank(needed, level, two_tailed) <= needed
    assert conformal_rank(needed - 1, level, two_tailed) > needed - 1


def test_too_few_rows_says_how_many_the_highest_level_needs():
    require_rows(199, [0.9, 0.99], two_tailed=True)
    with pytest.raises(TooFewRowsError, match="99% interval needs at least 199 trips, and there are 198"):
        require_rows(198, [0.9, 0.99], two_tailed=True, what="trips")
