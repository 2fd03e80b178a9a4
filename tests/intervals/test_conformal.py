from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformal_cases import CASES, draw
from tripspan.errors import InputError, SettingsError, TooFewRowsError
from tripspan.intervals import groups
from tripspan.intervals.calibration import Calibration
from tripspan.intervals.conformal import calibrate
from tripspan.intervals.options import IntervalOptions
from tripspan.saving import from_bytes, to_bytes

LEVELS = [0.1, 0.5, 0.8, 0.9]


def fit(label, **columns_and_options):
    """Calibrate on these labels, around a prediction of 0. A list or array is a column; anything else an option."""
    columns = {name: each for name, each in columns_and_options.items() if isinstance(each, list | np.ndarray)}
    options = {name: each for name, each in columns_and_options.items() if name not in columns}
    return calibrate({"label": label, "prediction": np.zeros(len(label)), **columns}, IntervalOptions(**options))


def limited(fitted, floor, ceiling):
    return replace(fitted, options=replace(fitted.options, floor=floor, ceiling=ceiling))


def pairs(bounds):
    """Without the rounding error by which a bound lies outward."""
    return np.column_stack(list(bounds.values())).round(11).tolist()


def covered(calibration, rows):
    lower, upper = calibration.bounds(rows, [0.9]).values()
    return (lower <= rows.label) & (rows.label <= upper)


@pytest.mark.parametrize("case", CASES)
def test_every_option_covers_over_repeated_exchangeable_draws(case):
    options = IntervalOptions(**CASES[case] | {"floor": None, "ceiling": None})
    shares = [covered(calibrate(draw(600, seed), options), draw(400, 1_000 + seed)).mean() for seed in range(60)]
    assert 0.89 < np.mean(shares) < 0.915


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=8)
@given(seed=st.integers(0, 999), oddity=st.sampled_from(["none", "constant", "identical", "outlier"]))
def test_bounds_are_finite_ordered_nested_and_blind_to_row_order(case, seed, oddity):
    old, new = draw(300, seed), draw(50, seed + 1)
    if oddity == "constant":
        old["label"] = old["prediction"] = 7.0
    elif oddity == "identical":
        old[["a", "b", "label"]] = 1.0
    elif oddity == "outlier":
        old.loc[0, "label"] = 1e15
    options = IntervalOptions(confidence=LEVELS, **CASES[case])
    bounds = np.array(pairs(calibrate(old, options).bounds(new)))
    assert np.isfinite(bounds).all()
    assert (np.diff(np.hstack([bounds[:, -2::-2], bounds[:, 1::2]])) >= 0).all()
    np.testing.assert_allclose(pairs(calibrate(old.sample(frac=1, random_state=seed), options).bounds(new)), bounds)


@pytest.mark.parametrize("case", CASES)
def test_a_saved_calibration_gives_the_same_outputs_for_all_rows_one_or_none(case):
    fitted, new = calibrate(draw(400), IntervalOptions(**CASES[case])), draw(20, 1)
    loaded, expected = from_bytes(to_bytes(fitted), Calibration), pd.DataFrame(fitted.outputs(new))
    assert tuple(expected) == fitted.options.output_cols
    for count in (20, 1, 0):
        pd.testing.assert_frame_equal(pd.DataFrame(loaded.outputs(new[:count])), expected[:count])


def test_bounds_are_the_ranked_errors_times_the_spread_within_the_limits():
    fitted = fit(np.arange(1, 20) * 2, s=[2] * 19, spread_col="s", floor=-10, ceiling=150)
    new = {"prediction": [0, 100, np.nan, 0, 0, 0], "s": [1, 3, 1, None, -1, 0]}
    expected = [[-10, 18], [46, 150], *[[np.nan] * 2] * 3, [-10, 36]]  # a spread of 0 counts as the median, 2
    np.testing.assert_allclose(pairs(fitted.bounds(new)), expected, atol=1e-9)


def test_two_tails_follow_skewed_errors_at_any_level():
    fitted = fit(np.arange(1, 40) ** 2, two_tailed=True)
    assert pairs(fitted.bounds({"prediction": [0]}, [0.5, 0.9])) == [[10**2, 30**2, 2**2, 38**2]]
    with pytest.raises(TooFewRowsError, match="at least 199"):
        fitted.bounds({"prediction": [0]}, [0.99])


def test_crossed_quantiles_are_swapped_and_a_band_shrinks_no_further_than_its_middle():
    fitted = fit(np.zeros(9), low=[3] * 9, high=[-3] * 9, quantile_cols=("low", "high"))
    assert pairs(fitted.bounds({"low": [0, 10, 0], "high": [10, 0, 2]})) == [[3, 7], [3, 7], [1, 1]]


def test_bad_rows_are_counted_and_never_ranked():
    fitted = fit([*range(1, 10), np.nan, np.inf, 500], w=[1] * 11 + [-1], weight_col="w")
    assert (fitted.rows, fitted.bad_rows) == (9, 3)
    assert "3 calibration rows were left out" in fitted.notes[0]
    assert pairs(fitted.bounds({"prediction": [0], "w": [1]})) == [[-9, 9]]
    with pytest.raises(TooFewRowsError, match=r"at least 9 .*\(1 unusable\), and there are 8"):
        fit([*range(8), None])


def test_small_null_and_unseen_groups_share_one_calibration():
    city = ["big"] * 20 + ["a"] * 6 + [None] * 6
    fitted = fit([1] * 20 + [5] * 12, city=city, group_col="city", min_group_rows=10)
    found = fitted.bounds({"prediction": [0] * 4, "city": ["big", "a", None, "new"]})
    assert found["upper_90"] == pytest.approx([1, 5, 5, 5])
    assert (fitted.summary()["pooled"], fitted.notes) == (False, [])


def test_other_is_pooled_only_if_it_is_small_too_which_is_reported():
    fitted = fit([1] * 20 + [3] * 20 + [5], g=[1] * 20 + [2] * 20 + [3], group_col="g", min_group_rows=10)
    # Integers with a gap reach pandas as floats, and are still the same groups.
    assert fitted.bounds({"prediction": [0] * 3, "g": pd.Series([1, 3, None])})["upper_90"] == pytest.approx([1, 3, 3])
    assert (fitted.summary()["pooled"], fitted.rows) == (True, 41)
    assert "pooled" in fitted.notes[0]


def test_a_group_too_small_for_the_level_joins_other_whatever_the_setting():
    assert fit(range(20), g=[0] * 12 + [1] * 8, group_col="g", min_group_rows=1).groups.names == ("0",)


def test_too_many_groups_are_refused(monkeypatch):
    monkeypatch.setattr(groups, "MAX_GROUPS", 2)
    with pytest.raises(InputError, match="Raise min_group_rows"):
        fit(range(150), g=[0, 1, 2] * 50, group_col="g")


@pytest.mark.parametrize("two_tailed", [False, True])
@pytest.mark.parametrize("rows", [19, 99, 1_000, 9_999])
def test_equal_weights_change_nothing(rows, two_tailed):
    label, new = np.random.default_rng(0).normal(size=rows), {"prediction": [0], "w": [0.1], "label": [0.3]}
    options = {"two_tailed": two_tailed, "percentiles": (5, 50, 80), "thresholds": (0.5,), "crps": True}
    weighted = fit(label, w=[0.1] * rows, weight_col="w", **options)
    np.testing.assert_allclose(pairs(weighted.outputs(new)), pairs(fit(label, **options).outputs(new)))


def test_a_row_weighs_against_the_calibration_until_no_bound_is_finite():
    fitted = fit([1, 2, 3], w=[6, 3, 1], weight_col="w", confidence=0.5)
    upper = fitted.bounds({"prediction": [0] * 6, "w": [0, 2, 8, 10, 11, None]})["upper_50"]
    np.testing.assert_allclose(upper, [1, 1, 2, 3, np.inf, np.nan])


def test_weights_restore_coverage_under_covariate_shift():
    old, new = draw(20_000).assign(w=lambda rows: rows.a**2), draw(60_000, 1).assign(w=lambda rows: rows.a**2)
    new = new[np.random.default_rng(2).uniform(size=len(new)) < new.w]
    assert covered(calibrate(old, IntervalOptions()), new).mean() < 0.85
    assert covered(calibrate(old, IntervalOptions(weight_col="w")), new).mean() == pytest.approx(0.9, abs=0.01)


def test_probabilities_at_the_true_labels_are_uniform():
    fitted, new = calibrate(draw(20_000), IntervalOptions(spread_col="spread", group_col="city")), draw(20_000, 1)
    shares = np.linspace(0.05, 0.95, 19)
    np.testing.assert_allclose(np.quantile(fitted.probability_below(new, new.label), shares), shares, atol=0.015)


def test_probabilities_and_percentiles_respect_the_limits():
    fitted, new = limited(fit(np.arange(1, 10)), 2, 8), {"prediction": [0, 0, 0, 0, np.nan]}
    np.testing.assert_allclose(fitted.probability_below(new, [1.5, 2, 8, np.nan, 1]), [0, 0.25, 1, np.nan, np.nan])
    assert pairs(fitted.percentiles(new, [10, 35, 65, 90]))[0] == [2, 3, 7, 8]
    with pytest.raises(TooFewRowsError, match="percentiles need at least 99"):
        fitted.percentiles(new, [1])


@pytest.mark.parametrize(("floor", "ceiling"), [(None, None), (1.0, 4.0)])
def test_crps_equals_its_definition_by_pairs_of_draws(floor, ceiling):
    errors, labels = np.random.default_rng(0).normal(size=200).round(1), np.array([-9, 0.5, 2.2, 30])
    fitted = limited(fit(errors, s=[1] * 200, spread_col="s"), floor, ceiling)
    draws = np.clip(2 + 3 * errors, *fitted.options.limits)
    expected = abs(draws - labels[:, None]).mean(axis=1) - abs(draws - draws[:, None]).mean() / 2
    np.testing.assert_allclose(fitted.crps({"prediction": [2] * 4, "s": [3] * 4, "label": labels}), expected)


def test_neighbours_cover_where_nearly_every_row_has_copies():
    """Eight distinct rows: a split that kept copies together would rank only some of them."""
    options, shares = IntervalOptions(difficulty_cols="a"), []
    for seed in range(30):
        random = np.random.default_rng(seed)
        label = random.choice([0, 1, 2, 9], 3_000, p=[0.5, 0.3, 0.14, 0.06]) + seed
        rows = pd.DataFrame({"a": random.integers(0, 2, 3_000), "label": label, "prediction": seed})
        fitted = calibrate(rows[:2_000], options)
        assert 900 < fitted.reference_rows == 2_000 - fitted.rows < 1_100
        shares.append(covered(fitted, rows[2_000:]).mean())
    assert min(shares) > 0.85


def test_neighbours_widen_the_hard_rows():
    fitted = calibrate(draw(4_000), IntervalOptions(difficulty_cols=["a"]))
    easy, hard = fitted.bounds({"prediction": [0, 0], "a": [0.05, 0.95]})["upper_90"]
    assert hard > 2.5 * easy


def test_columns_that_cannot_be_used_are_named():
    rows = draw(100)
    with pytest.raises(InputError, match="no column 'y'"):
        calibrate(rows, IntervalOptions(label_col="y"))
    with pytest.raises(InputError, match="'city' must hold numbers"):
        calibrate(rows, IntervalOptions(spread_col="city"))
    with pytest.raises(InputError, match="differ in length"):
        fit(range(20), s=[1], spread_col="s")
    with pytest.raises(SettingsError, match="need a point prediction"):
        calibrate(rows, IntervalOptions(**CASES["quantiles"])).probability_below(rows, 1)
