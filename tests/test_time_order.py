"""ConformalRegressor on simulated rows whose features and noise drift slowly."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from conformal_cases import drifting
from tripspan.errors import InputError, SettingsError
from tripspan.intervals.time_order import correlate
from tripspan.regressor import ConformalRegressor, NeighbourOptions

pytestmark = pytest.mark.filterwarnings("ignore:Errors correlate")
FEATURES = list("abcde")
FOREST = RandomForestRegressor(10, max_features=0.4, random_state=0)


def later_coverage(wrapper, prepare=lambda rows: rows[FEATURES], method="fit", seeds=6):
    shares = []
    for seed in range(seeds):
        rows = drifting(6_000, seed)
        old, new = prepare(rows[:4_000]), prepare(rows[4_000:])
        labels = rows.label[old.index] if old.index.dtype.kind == "i" else rows.label[:4_000]
        bounds = getattr(wrapper, method)(old, labels).predict_interval(new).sort_index()
        shares.append(rows.label[4_000:].set_axis(bounds.index).between(bounds.lower_90, bounds.upper_90).mean())
    return np.mean(shares)


@pytest.mark.parametrize("model", [FOREST, KNeighborsRegressor(1)], ids=["forest", "one neighbour"])
def test_the_last_rows_are_held_out_where_errors_correlate(model):
    assert later_coverage(ConformalRegressor(model, shuffle=True)) < 0.7
    with pytest.warns(UserWarning, match="taken to be in time order"):
        assert later_coverage(ConformalRegressor(model)) > 0.84


def test_a_time_column_or_an_index_of_times_orders_shuffled_rows():
    by_order = later_coverage(ConformalRegressor(LinearRegression(), shuffle=False))
    for prepare in (
        lambda rows: rows[[*FEATURES, "at"]].sample(frac=1, random_state=0),
        lambda rows: rows[[*FEATURES, "at"]].astype({"at": str}),
    ):
        assert later_coverage(ConformalRegressor(LinearRegression(), time_col="at"), prepare) == by_order
    with_index = later_coverage(ConformalRegressor(LinearRegression()), lambda rows: rows.set_index("at")[FEATURES])
    assert with_index == by_order


def test_an_index_of_one_date_orders_nothing():
    rows = drifting(400).sample(frac=1, random_state=0).set_axis(pd.DatetimeIndex(["2024-01-01"] * 400))
    assert ConformalRegressor(LinearRegression()).fit(rows[FEATURES], rows.label).calibration_.rows == 100


def test_a_pipeline_that_reads_the_time_column_gets_it():
    rows = drifting(500)
    hour = FunctionTransformer(lambda frame: frame.apply(lambda times: times.dt.hour))
    model = make_pipeline(make_column_transformer((hour, ["at"]), remainder="passthrough"), LinearRegression())
    wrapper = ConformalRegressor(model, time_col="at").fit(rows[["a", "at"]], rows.label)
    assert wrapper.estimators_[0][-1].n_features_in_ == 2


def test_cv_plus_folds_are_stretches_of_time():
    assert later_coverage(ConformalRegressor(FOREST, cv=3), seeds=3) > 0.84


@pytest.mark.parametrize("time_col", [None, "at"])
def test_neighbours_are_not_the_rows_next_to_the_ranked_ones(time_col):
    rows = drifting(4_000, 99)
    model, columns = LinearRegression().fit(rows[FEATURES], rows.label), [*FEATURES, "at"]
    options = {"difficulty_cols": FEATURES, "time_col": time_col, "neighbours": NeighbourOptions(k=5)}
    assert later_coverage(ConformalRegressor(model, **options), lambda rows: rows[columns], "conformalize") > 0.83
    at_random = ConformalRegressor(model, **options | {"time_col": None, "shuffle": True})
    assert later_coverage(at_random, method="conformalize") < 0.75


def test_series_that_take_turns_are_seen_to_correlate():
    rows = pd.concat([drifting(300, seed) for seed in range(12)]).sort_index(kind="stable")
    noise, held = (
        (rows.label - rows.a).to_numpy(),
        np.flatnonzero(np.random.default_rng(0).uniform(size=len(rows)) < 0.25),
    )
    assert correlate(noise[held], held)
    assert not correlate(np.random.default_rng(0).permutation(noise)[held], held)


def test_a_sorted_table_whose_last_rows_are_easy_keeps_its_coverage():
    random = np.random.default_rng(0)
    X, maker = random.uniform(size=(6_000, 1)), np.arange(6_000) // 60
    y = random.normal(size=100)[maker] * (maker < 70) + random.normal(0, 0.3, 6_000)
    bounds = ConformalRegressor(LinearRegression()).fit(X[::2], y[::2]).predict_interval(X[1::2])
    assert pd.Series(y[1::2]).between(bounds.lower_90, bounds.upper_90).mean() == pytest.approx(0.9, abs=0.03)


def test_rows_sorted_by_a_feature_or_in_no_order_are_split_at_random():
    x = np.linspace(0, 10, 2_000)[:, None]
    for seed in range(10):
        y = np.sin(x[:, 0]) + np.random.default_rng(seed).normal(0, 0.3, len(x))
        order = np.arange(len(x)) if seed % 2 else np.random.default_rng(seed).permutation(len(x))
        models = (ConformalRegressor(KNeighborsRegressor(20), shuffle=each) for each in (None, True))
        pd.testing.assert_frame_equal(*(model.fit(x[order], y[order]).predict_interval(x) for model in models))


@pytest.mark.parametrize(
    ("change", "options", "error", "message"),
    [
        (lambda rows: rows.sort_values("label"), {}, InputError, "sorted by label, pass shuffle=True"),
        (lambda rows: rows.assign(b=rows.b.mask(rows.a > 0)), {"time_col": "b"}, InputError, "have no time"),
        (lambda rows: rows.assign(b=1), {"time_col": "b"}, InputError, "no two different times"),
        (lambda rows: rows.assign(b="01/02/2024"), {"time_col": "b"}, InputError, "text like 2024-01-31"),
        (lambda rows: rows, {"time_col": "b", "shuffle": True}, SettingsError, "Give one of them"),
    ],
)
def test_an_order_that_cannot_be_told_is_refused(change, options, error, message):
    rows = change(drifting(1_000))
    with pytest.raises(error, match=message):
        ConformalRegressor(LinearRegression(), **options).fit(rows[FEATURES], rows.label)
