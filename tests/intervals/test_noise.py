import numpy as np
import pytest

from tripspan.errors import InputError, SettingsError, TooFewRowsError
from tripspan.intervals.noise import InherentNoise, normal_bounds


def test_one_group_is_the_mean_squared_error():
    noise = InherentNoise.fit([1, 2, 3], [2, 4, 0])
    np.testing.assert_allclose(noise.variance([-5, 9, np.nan]), [14 / 3, 14 / 3, np.nan])


def test_groups_follow_the_sorted_predictions_and_reach_past_both_ends():
    noise = InherentNoise.fit([4, 1, 3, 2], [7, 2, 0, 1], groups=2)
    assert noise.variance([0, 2, 3, 99]).tolist() == [1, 1, 9, 9]


def test_equal_predictions_stay_in_one_group():
    noise = InherentNoise.fit([1, 1, 1, 1, 1, 2, 2, 2], [1, 1, 1, 1, 6, 4, 4, 4], groups=4)
    assert noise.variances.tolist() == [5, 4]


@pytest.mark.parametrize(
    ("prediction", "groups", "error"),
    [([1], 1, TooFewRowsError), ([1, np.nan], 1, InputError), ([1, 2], 0, SettingsError)],
)
def test_what_gives_no_variance_is_refused(prediction, groups, error):
    with pytest.raises(error):
        InherentNoise.fit(prediction, np.ones(len(prediction)), groups)


def test_normal_bounds_are_z_standard_deviations_away():
    np.testing.assert_allclose(normal_bounds(np.array([10.0]), np.array([4.0]), 0.95), [[6.080072], [13.919928]])
