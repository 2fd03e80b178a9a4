import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tripspan.errors import InputError, TooFewRowsError
from tripspan.intervals.ranks import OrderStatistics, grid_ranks


def counting(count, levels=()):
    """Scores that equal their own ranks."""
    return OrderStatistics.from_scores(np.random.default_rng(count).permutation(count) + 1, levels)


def ceiling(numerator, denominator):
    return -(-numerator // denominator)


@pytest.mark.parametrize("per_mille", [100, 500, 550, 700, 800, 900, 950, 975, 990])
def test_the_rank_is_exact_for_every_size_from_1_to_200(per_mille):
    level = per_mille / 1000
    for count in range(1, 201):
        statistics = counting(count)
        one, two = ceiling(per_mille * (count + 1), 1000), ceiling((1000 + per_mille) * (count + 1), 2000)
        for rank, method, expected in [(one, statistics.upper, one), (two, statistics.tails, (count + 1 - two, two))]:
            if rank <= count:
                assert method(level) == expected
            else:
                with pytest.raises(TooFewRowsError):
                    method(level)
        expected = [count + 1 - two, two] if two <= count else [-np.inf, np.inf]
        assert statistics.quantile([(1 - level) / 2, (1 + level) / 2]).tolist() == expected


@given(st.integers(4_000, 60_000), st.integers(1, 999))
def test_a_thinned_grid_is_exact_at_fitted_levels_and_rounds_others_slightly_outward(count, per_mille):
    level, rank = per_mille / 1000, ceiling((1000 + per_mille) * (count + 1), 2000)
    assert counting(count, [level]).tails(level) == (count + 1 - rank, rank)
    assert counting(count, [level]).upper(level) == ceiling(per_mille * (count + 1), 1000)
    low, high = counting(count).tails(level)
    assert low + high == count + 1
    assert 0 <= high - rank <= min(count / 2048 + 1, (count + 1 - rank) / 99)


def test_the_grid_stays_small_for_a_trillion_rows():
    ranks = grid_ranks(10**12, [0.9])
    assert len(ranks) < 7_000
    assert (ranks[0], ranks[-1]) == (1, 10**12)


@given(st.lists(st.integers(-3, 3) | st.floats(-1e300, 1e300), min_size=11, max_size=40))
def test_leaving_each_score_out_in_turn_covers_the_promised_share(scores):
    """This is the guarantee itself, with no sampling error: ties and outliers included."""
    covered = [
        score <= OrderStatistics.from_scores(np.delete(scores, index)).upper(0.9) for index, score in enumerate(scores)
    ]
    assert 10 * sum(covered) >= 9 * len(scores)


def test_the_cdf_is_the_middle_of_the_conformal_range():
    statistics = OrderStatistics.from_scores([1, 2, 2, 3])
    np.testing.assert_allclose(statistics.cdf([0, 1, 2, 2.5, 9, np.nan]), [0.1, 0.3, 0.7, 0.7, 0.9, np.nan])


def test_the_cdf_of_a_thinned_grid_is_close():
    scores = np.arange(0, 100_001, 7)
    np.testing.assert_allclose(counting(100_000).cdf(scores), (scores + 0.5) / 100_001, atol=1 / 4_000)


def test_nan_is_never_ranked():
    with pytest.raises(InputError, match="NaN"):
        OrderStatistics.from_scores([1.0, np.nan])
