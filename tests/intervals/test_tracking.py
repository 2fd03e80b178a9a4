import numpy as np
from scipy.special import ndtr, ndtri

from tripspan.intervals.tracking import Tally

TAILS = np.array([0.05, 0.95])
PERIOD = np.repeat(np.arange(20), 5_000)
# From period 10, outcomes are half a deviation later than the calibration expects.
TALLY = Tally.of(PERIOD, ndtr(np.random.default_rng(0).normal(0.5 * (PERIOD >= 10), 1)))


def test_levels_stay_put_without_outcomes_or_drift():
    looked_up = TALLY.window(np.array([0, 10, 99]), 10).to_look_up(TAILS)
    np.testing.assert_allclose(looked_up[:, [0, 2]].T, [TAILS, TAILS], atol=1e-12)
    np.testing.assert_allclose(looked_up[:, 1], TAILS, atol=0.003)


def test_levels_follow_a_shift():
    looked_up = TALLY.window(np.array([20]), 10).to_look_up(TAILS)[:, 0]
    np.testing.assert_allclose(ndtri(looked_up), ndtri(TAILS) + 0.5, atol=0.04)


def test_chances_agree_with_bounds():
    tracked = TALLY.window(np.array([13, 20]), 10)
    np.testing.assert_allclose(tracked.really(tracked.to_look_up(TAILS)[1]), 0.95)
