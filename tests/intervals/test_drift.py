import numpy as np
import pandas as pd
import pytest

from conformal_cases import CASES, draw
from tripspan.errors import SettingsError
from tripspan.intervals import seen
from tripspan.intervals.conformal import calibrate
from tripspan.intervals.drift import coverage_drifted, update
from tripspan.intervals.neighbours import NeighbourOptions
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
    assert (verdict.coverage, verdict.drifted) == ({0.9: 1}, False)


def test_labels_that_tie_with_a_bound_are_no_drift():
    old, new = (
        {"label": np.tile([0.99, 4.99, 9.99, 9.99], 1_250), "id": np.arange(5_000) + first} for first in (0, 5_000)
    )
    old["prediction"] = new["prediction"] = np.full(5_000, 6.5)
    assert str(update(calibrate(old, IntervalOptions()), new)[1]) == "Coverage holds: 100.0% at 90%, on 5,000 new rows."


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


def days(first, last, rows=400):
    return pd.concat([draw(rows, day).assign(day=day) for day in range(first, last)], ignore_index=True)


def noisier(rows, day, factor):
    error = (rows.label - rows.prediction) * np.where(rows.day == day, factor, 1)
    return rows.assign(label=rows.prediction + error)


def test_a_trailing_window_with_neighbours_covers_and_raises_no_alarm():
    fitted = calibrate(days(0, 30), IntervalOptions(difficulty_cols=["a", "b"], neighbours=NeighbourOptions(k=5)))
    for day in range(1, 4):
        fitted, verdict = update(fitted, days(day, day + 30))
        assert (verdict.rows, verdict.drifted) == (400, False)
    assert update(fitted, draw(40_000, 99))[1].coverage[0.9] == pytest.approx(0.9, abs=0.012)


def test_neighbours_are_renewed_where_the_window_holds_them_with_other_predictions():
    fitted = calibrate(days(0, 5), IntervalOptions(difficulty_cols=["a", "b"]))
    renewed, _ = update(fitted, days(1, 6).assign(prediction=lambda rows: rows.prediction + 0.01))
    assert renewed.neighbours is not fitted.neighbours


@pytest.mark.parametrize("most_hashes", [seen.MAX_HASHES, 6_000], ids=["all remembered", "a sample remembered"])
def test_one_bad_day_in_a_long_window_is_drift(monkeypatch, most_hashes):
    monkeypatch.setattr(seen, "MAX_HASHES", most_hashes)
    fitted = calibrate(days(0, 30), IntervalOptions())
    _, verdict = update(fitted, noisier(days(1, 31), 30, 1.9))
    assert verdict.drifted
    assert verdict.coverage[0.9] < 0.85
    assert verdict.rows == pytest.approx(400 * min(1, most_hashes / 12_000), abs=30)
    assert update(fitted, days(40, 45))[1].rows == 2_000


def test_batches_given_apart_are_not_new_in_a_later_window():
    fitted, _ = update(calibrate(days(0, 3), IntervalOptions()), days(3, 5))
    assert update(fitted, days(0, 6))[1].rows == 400
    assert str(update(fitted, days(0, 5))[1]) == "There are no new rows to judge coverage on."


def test_rows_that_repeat_are_told_apart_by_their_other_columns_or_the_verdict_says_not():
    old, window = (rows.round({"label": 0, "prediction": 0}) for rows in (days(0, 30), noisier(days(1, 31), 30, 1.9)))
    _, verdict = update(calibrate(old, IntervalOptions()), window)
    assert (verdict.rows, verdict.drifted) == (400, True)
    bare = ["label", "prediction"]
    _, verdict = update(calibrate(old[bare], IntervalOptions()), window[bare])
    assert (verdict.rows, verdict.only_new) == (12_000, False)
    assert "holds" not in str(verdict)
