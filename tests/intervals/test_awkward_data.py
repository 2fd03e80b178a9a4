"""Ties, missing and textual features, respelt and small groups, zero spreads and crossed limits. All simulated."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conformal_cases import draw
from tripspan.errors import InputError
from tripspan.intervals.conformal import calibrate
from tripspan.intervals.options import IntervalOptions
from tripspan.intervals.variance import VarianceOptions, VarianceRule

RULES = {
    "plain": {},
    "two-tailed": {"two_tailed": True},
    "spread": {"spread_col": "spread"},
    "neighbours": {"difficulty_cols": ["kind"]},
    "groups": {"group_col": "kind", "two_tailed": True},
    "weights": {"weight_col": "spread"},
    "quantiles": {"quantile_cols": ["prediction", "high"]},
    "quantiles, two-tailed": {"quantile_cols": ["prediction", "high"], "two_tailed": True, "spread_col": "spread"},
}
AMOUNTS = st.integers(-(10**6), 10**6).map(lambda cents: cents / 100) | st.floats(-1e9, 1e9).filter(
    lambda x: abs(x) > 1e-9
)


def held(fitted, rows, level=0.9):
    lower, upper = fitted.bounds(rows, [level]).values()
    return (lower <= rows.label) & (rows.label <= upper)


@pytest.mark.parametrize("rule", RULES)
@given(st.lists(st.tuples(AMOUNTS, AMOUNTS, st.floats(0.5, 2)), min_size=1, max_size=2))
def test_labels_that_tie_lie_inside_their_bounds(rule, kinds):
    rows = pd.DataFrame(kinds * 100, columns=["label", "prediction", "spread"])
    rows = rows.assign(high=rows.prediction + 0.7, kind=rows.index % len(kinds))
    assert held(calibrate(rows, IntervalOptions(**RULES[rule])), rows).all()


@pytest.mark.parametrize("rule", RULES)
@given(st.integers(0, 999), st.floats(0.01, 50), st.floats(0.5, 2))
def test_mostly_zero_labels_are_covered(rule, seed, prediction, spread):
    random = np.random.default_rng(seed)
    label = np.where(random.uniform(size=400) < 0.98, 0, 6.94)
    rows = pd.DataFrame({"label": label, "prediction": prediction, "high": 2 * prediction, "spread": spread, "kind": 0})
    assert held(calibrate(rows, IntervalOptions(floor=0, **RULES[rule])), rows)[label == 0].all()


@given(st.lists(AMOUNTS, min_size=1, max_size=3), AMOUNTS)
def test_labels_that_tie_lie_between_the_outer_percentiles(labels, prediction):
    rows = pd.DataFrame({"label": labels * 40, "prediction": prediction})
    low, high = calibrate(rows, IntervalOptions()).percentiles(rows, [5, 95]).values()
    assert ((low <= rows.label) & (rows.label <= high)).all()


@pytest.mark.parametrize("kind", ["null", "text", "category", "boolean", "date", "list"])
def test_a_difficulty_column_of_any_type_finds_the_noisy_rows(kind):
    def sales(seed):
        random = np.random.default_rng(seed)
        noisy = pd.Series(random.uniform(size=6_000) < 0.45)
        column = {
            "null": pd.Series(random.normal(2_000, 5, 6_000)).mask(noisy),
            "text": noisy.map({True: "web", False: "shop"}),
            "category": pd.Categorical(noisy.map({True: None, False: "shop"}), ["unused", "shop"][:: 1 - 2 * seed]),
            "boolean": noisy.astype("boolean").mask(noisy),
            "date": pd.to_datetime(noisy.map({True: "2024-12-24", False: "2024-03-01"})),
            "list": noisy.map({True: [1.0, 0.0], False: [0.0, 1.0]}),
        }[kind]
        label = random.normal(0, 1 + 9 * noisy)
        return pd.DataFrame({"x": column, "u": random.uniform(size=6_000), "label": label, "prediction": 0.0}), noisy

    fitted, (new, noisy) = calibrate(sales(0)[0], IntervalOptions(difficulty_cols=["x", "u"])), sales(1)
    assert fitted.bad_rows == 0
    assert held(fitted, new).groupby(noisy).mean().tolist() == pytest.approx([0.9, 0.9], abs=0.035)


def test_unseen_and_wholly_missing_values_get_bounds():
    fitted = calibrate(draw(500), IntervalOptions(difficulty_cols=["a", "city"]))
    bounds = fitted.bounds({"prediction": [0, 0], "a": [None, None], "city": ["new", None]})
    assert np.isfinite(list(bounds.values())).all()


@pytest.mark.parametrize(
    ("fitted_as", "given_as"),
    [
        ([False, True], [0, 1]),
        ([False, True], [0.0, 1.0]),
        ([False, True], ["False", "TRUE"]),
        ([False, True], ["0", "1.0"]),
        ([False, True], ["N", "Y"]),
        ([0, 1], [False, True]),
        (["no", "yes"], [False, True]),
        (["007", "012"], [7, 12]),
        (["Leeds", "York"], ["leeds ", "YORK"]),
        (np.array(["2024-01-01", "2024-01-02"], "M8[D]"), ["2024-01-01 00:00:00", "2024-01-02T00:00"]),
    ],
)
def test_a_group_is_recognised_in_another_type_or_spelling(fitted_as, given_as):
    rows = {"g": np.tile(fitted_as, 60), "label": np.tile([1, 30], 60), "prediction": np.zeros(120)}
    found = calibrate(rows, IntervalOptions(group_col="g")).bounds({"g": pd.Series(given_as), "prediction": [0, 0]})
    assert found["upper_90"] == pytest.approx([1, 30])


def test_groups_that_differ_only_in_spelling_stay_apart():
    rows = {"g": ["a", "A", "01", "1"] * 20, "label": [1, 2, 3, 4] * 20, "prediction": np.zeros(80)}
    assert calibrate(rows, IntervalOptions(group_col="g")).bounds(rows)["upper_90"] == pytest.approx(rows["label"])


def test_codes_in_place_of_named_groups_are_refused():
    rows = draw(500)
    with pytest.raises(InputError, match="were names at fitting"):
        calibrate(rows, IntervalOptions(group_col="city")).bounds(rows.assign(city=rows.city.factorize()[0]))


@pytest.mark.parametrize("options", [{}, {"confidence": [0.9, 0.99]}, {"two_tailed": True}])
def test_many_short_series_each_cover(options):
    def series(rows_each, seed):
        scale = np.repeat(np.geomspace(1, 1e4, 300), rows_each)
        return pd.DataFrame({"g": scale, "prediction": 0.0, "label": np.random.default_rng(seed).normal(0, scale)})

    fitted, new = calibrate(series(30, 0), IntervalOptions(group_col="g", **options)), series(100, 1)
    assert held(fitted, new).groupby(pd.qcut(new.g, 10, labels=False)).mean().between(0.87, 0.96).all()
    assert held(fitted, new, 0.99).mean() > 0.99
    assert held(fitted, new, 0.99)[new.g > 4_000].mean() > 0.92
    bounds = np.column_stack(list(fitted.bounds(new, [0.9, 0.95, 0.99]).values()))
    percentiles = np.column_stack(list(fitted.percentiles(new, [1, 5, 50, 95, 99]).values()))
    assert (np.diff(bounds[:, [4, 2, 0, 1, 3, 5]]) >= 0).all()
    assert (np.diff(percentiles) >= 0).all()


@pytest.mark.parametrize("zero", [0, 1e-9])
@pytest.mark.parametrize(("share", "noise"), [(0.08, 1), (0.12, 1), (0.12, 6), (0.6, 0.1), (1, 2)])
def test_rows_with_no_spread_cover_like_the_others(zero, share, noise):
    def rows(seed):
        random = np.random.default_rng(seed)
        spread, lacking = random.uniform(0.5, 2, 20_000), random.uniform(size=20_000) < share
        label = random.normal(0, np.where(lacking, noise, spread))
        return pd.DataFrame({"spread": np.where(lacking, zero, spread), "label": label, "prediction": 0.0})

    fitted, new = calibrate(rows(0), IntervalOptions(spread_col="spread")), rows(1)
    assert held(fitted, new).groupby(new.spread > zero).mean().between(0.875, 0.925).all()
    assert fitted.bounds(new)["upper_90"].max() < 1.1 * 1.645 * max(noise, 2)


def test_rows_with_no_spread_that_are_exact_leave_the_others_their_coverage():
    def tolls(seed):
        random = np.random.default_rng(seed)
        spread = random.uniform(0.5, 2, 20_000) * (random.uniform(size=20_000) < 0.1)
        return pd.DataFrame({"spread": spread, "label": random.normal(0, spread), "prediction": 0.0})

    fitted, new = calibrate(tolls(0), IntervalOptions(spread_col="spread")), tolls(1)
    assert held(fitted, new).groupby(new.spread > 0).mean().tolist() == pytest.approx([1, 0.9], abs=0.025)
    assert fitted.bounds(new)["upper_90"][new.spread == 0].max() < 1e-4


def test_a_limit_that_many_labels_pass_is_refused():
    rows = draw(2_000)
    with pytest.raises(InputError, match=r"of the 2,000 calibration labels lie under floor=8"):
        calibrate(rows, IntervalOptions(floor=8))
    with pytest.raises(InputError, match="over ceiling=12"):
        VarianceRule.fit(rows, VarianceOptions(ceiling=12))


@pytest.mark.parametrize("rule", ["plain", "two-tailed", "quantiles", "quantiles, two-tailed"])
def test_a_few_labels_beyond_the_limits_are_made_up_for(rule):
    old, new = (draw(30_000, seed).assign(high=lambda rows: rows.prediction + 1) for seed in (0, 1))
    floor, ceiling = old.label.quantile([0.04, 0.995])
    fitted = calibrate(old, IntervalOptions(floor=floor, ceiling=ceiling, **RULES[rule]))
    assert held(fitted, new).mean() == pytest.approx(0.9, abs=0.006)


def test_a_group_with_labels_under_the_floor_keeps_finite_bounds():
    rows = {"g": [0] * 90 + [1] * 10, "label": [2] * 98 + [-1] * 2, "prediction": np.ones(100)}
    fitted = calibrate(rows, IntervalOptions(group_col="g", floor=0, crps=True))
    assert fitted.bounds(rows)["upper_90"] == pytest.approx(np.full(100, 2))
    assert np.isfinite(fitted.crps(rows)).all()
