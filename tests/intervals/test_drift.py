import numpy as np
import pytest

from conformal_cases import CASES, draw
from tripspan.errors import SettingsError
from tripspan.intervals.conformal import calibrate
from tripspan.intervals.drift import coverage_drifted, update
from tripspan.intervals.options import IntervalOptions


@pytest.mark.parametrize(
    ("covered", "rows", "calibration_rows", "drifted"),
    [
        (17, 20, 10_000, False),
        (10, 20, 10_000, True),
        (8_700, 10_000, 10_000, True),
        (9_300, 10_000, 10_000, True),
        (8_700, 10_000, 200, False),  # a small calibration's own luck
        (870_000, 10**6, 200, False),
        (800_000, 10**6, 200, True),
        (895_000, 10**6, 10**6, False),  # beyond chance, but too slight to matter
        (885_000, 10**6, 10**6, True),
        (0, 0, 100, False),
    ],
)
def test_drift_is_a_gap_that_chance_does_not_explain_and_that_matters(covered, rows, calibration_rows, drifted):
    assert coverage_drifted(covered, rows, 0.9, calibration_rows) is drifted


def test_it_stays_quiet_on_rows_like_the_old_ones():
    options = IntervalOptions(confidence=[0.8, 0.95], group_col="city", two_tailed=True)
    verdicts = [update(calibrate(draw(500, seed), options), draw(1_000, 500 + seed))[1] for seed in range(100)]
    assert sum(verdict.drifted for verdict in verdicts) <= 1


def test_ties_that_cover_every_row_are_no_drift():
    rows = {"label": np.ones(5_000), "prediction": np.ones(5_000)}
    _, verdict = update(calibrate(rows, IntervalOptions()), rows)
    assert str(verdict) == "Coverage holds: 100.0% at 90%, on 5,000 new rows."


@pytest.mark.parametrize("factor", [0.5, 2])
def test_changed_noise_is_reported_and_the_update_covers_again(factor):
    def changed(seed):
        return draw(4_000, seed).assign(label=lambda rows: rows.prediction + factor * (rows.label - rows.prediction))

    old = calibrate(draw(4_000), IntervalOptions(**CASES["neighbours, groups"]))
    renewed, verdict = update(old, changed(1))
    assert verdict.drifted_levels == (0.9,)
    assert (renewed.neighbours, renewed.rows) == (old.neighbours, 4_000)
    assert update(renewed, changed(2))[1].coverage[0.9] == pytest.approx(0.9, abs=0.02)


def test_a_weighted_calibration_is_not_updated():
    with pytest.raises(SettingsError, match="weight_col"):
        update(calibrate(draw(100), IntervalOptions(weight_col="w")), draw(100, 1))
