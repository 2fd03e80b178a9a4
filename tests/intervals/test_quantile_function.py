import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tripspan.intervals.quantile_function import NORMAL_SCORES, score_of, value_at


def test_a_normal_distribution_is_exact_beyond_its_outer_quantiles_too():
    quantiles = np.array([10 + 2 * NORMAL_SCORES, -3 + NORMAL_SCORES / 2])
    np.testing.assert_allclose(value_at(quantiles, np.array([[-4.0, 0.3], [1.0, 4.0]])), [[2, -2.85], [12, -1]])


@given(st.integers(0, 1_000), st.floats(-8, 8))
def test_score_and_value_are_inverses(seed, score):
    quantiles = np.random.default_rng(seed).uniform(0.01, 1, (5, len(NORMAL_SCORES))).cumsum(axis=1)
    np.testing.assert_allclose(score_of(quantiles, value_at(quantiles, np.full(5, score))), score, atol=1e-9)
