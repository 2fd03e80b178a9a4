import runpy
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from conformal_cases import draw
from tripspan.errors import InputError, SettingsError, TooFewRowsError
from tripspan.intervals.conformal import calibrate
from tripspan.intervals.options import IntervalOptions
from tripspan.regressor import ConformalRegressor

pytestmark = pytest.mark.filterwarnings("ignore:Small and null groups")
OLD, NEW = draw(3_000), draw(3_000, 1).set_index(np.arange(3_000)[::-1])
X, NEW_X = OLD[["a", "b"]], NEW[["a", "b"]]


def hits(bounds):
    return NEW.label.between(bounds.lower_90, bounds.upper_90)


def test_fit_calibrates_on_rows_that_a_memorising_model_has_not_seen():
    bounds = ConformalRegressor(KNeighborsRegressor(1)).fit(X, OLD.label).predict_interval(NEW_X)
    assert bounds.index.equals(NEW.index)
    assert hits(bounds).mean() == pytest.approx(0.9, abs=0.03)


def test_conformalize_is_the_calibration_of_the_model_as_it_is():
    model = LinearRegression().fit(NEW_X, NEW.label)
    wrapper = ConformalRegressor(model, difficulty_cols=["a", "b"], floor=0).conformalize(X, OLD.label, groups=OLD.city)
    options = IntervalOptions(difficulty_cols=["a", "b"], group_col="city", floor=0, percentiles=[20], thresholds=[9])
    expected = calibrate(OLD.assign(prediction=model.predict(X)), options)
    new = NEW.assign(prediction=model.predict(NEW_X))
    found = wrapper.predict_interval(NEW_X, groups=NEW.city).join(
        wrapper.predict_percentiles(NEW_X, 20, groups=NEW.city)
    )
    found["probability_below_9"] = wrapper.probability_below(NEW_X, 9, groups=list(NEW.city))
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected.outputs(new), NEW.index))
    np.testing.assert_allclose(wrapper.crps(NEW_X, NEW.label, groups=NEW.city), expected.crps(new))


def test_it_is_cloned_tuned_and_piped_like_any_regressor():
    pipeline = make_pipeline(StandardScaler(), ConformalRegressor(KNeighborsRegressor(), difficulty_cols="all"))
    search = GridSearchCV(pipeline, {"conformalregressor__estimator__n_neighbors": [1, 30]}, cv=2).fit(X, OLD.label)
    scaler, wrapper = search.best_estimator_
    assert wrapper.estimator.n_neighbors == 30
    assert hits(wrapper.predict_interval(scaler.transform(NEW_X)).set_index(NEW.index)).mean() > 0.86
    with pytest.raises(NotFittedError):
        clone(wrapper).predict_interval(NEW_X)


@pytest.mark.filterwarnings("ignore")
def test_it_passes_the_estimator_checks_of_scikit_learn():
    pytest.importorskip("sklearn", minversion="1.6")
    # The checks fit on a handful of rows, too few for 90%.
    check_estimator(ConformalRegressor(LinearRegression(), confidence=0.5))


def test_an_update_reports_drift_and_replaces_the_calibration():
    wrapper = ConformalRegressor(LinearRegression(), two_tailed=True).fit(X, OLD.label - 5)
    assert wrapper.update(X, OLD.label).drifted
    assert not wrapper.update(NEW_X, NEW.label).drifted


@pytest.mark.parametrize("two_tailed", [False, True])
def test_cv_plus_with_one_model_for_all_folds_is_split_conformal(two_tailed):
    model = DummyRegressor(strategy="constant", constant=9).fit(X, OLD.label)
    options = {"confidence": [0.6, 0.9], "two_tailed": two_tailed, "floor": 4.5}
    cross = ConformalRegressor(model, cv=3, **options).fit(X, OLD.label, groups=OLD.city, spread=OLD.spread)
    split = ConformalRegressor(model, **options).conformalize(X, OLD.label, groups=OLD.city, spread=OLD.spread)
    per_row = {"groups": NEW.city[:300], "spread": NEW.spread[:300].where(NEW.a > 0.1)}
    pd.testing.assert_frame_equal(*(each.predict_interval(NEW_X[:300], **per_row) for each in (cross, split)))


def test_cv_plus_covers_without_a_matrix_of_all_pairs():
    wrapper = ConformalRegressor(LinearRegression(), cv=5).fit(X, OLD.label)
    tracemalloc.start()
    bounds = wrapper.predict_interval(NEW_X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * len(OLD) * len(NEW) * 0.6
    assert hits(bounds).mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"cv": 3, "difficulty_cols": "a"}, SettingsError, "CV. works without"),
        ({"cv": ShuffleSplit(2, random_state=0)}, SettingsError, "exactly once"),
        ({"difficulty_cols": ["nope"]}, InputError, "columns of X"),
        ({"calibration_share": 25}, SettingsError, "calibration_share"),
        ({"confidence": 0.9999}, TooFewRowsError, "9,999"),
    ],
)
def test_what_cannot_work_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        ConformalRegressor(LinearRegression(), **options).fit(X, OLD.label)


def test_values_per_row_must_match_the_calibration():
    wrapper = ConformalRegressor(LinearRegression()).fit(X, OLD.label, weights=OLD.w)
    with pytest.raises(InputError, match="weights"):
        wrapper.predict_interval(NEW_X)
    with pytest.raises(InputError, match="1 values for 3,000 rows"):
        wrapper.predict_interval(NEW_X, weights=[1])


def test_it_imports_neither_spark_nor_tensorflow():
    code = "import sys, tripspan.regressor; print([name for name in ('pyspark', 'tensorflow') if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_on_public_data_every_option_covers_and_has_the_bounds_of_its_peer():
    for peer in ("crepes", "mapie", "statsmodels"):
        pytest.importorskip(peer)
    found = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "public_data.py"))["compare"](splits=8)
    assert found.coverage["shifted rows, unweighted"] < 0.87
    found = found.drop("shifted rows, unweighted")
    assert (found.coverage > 0.9 - 3 * found.error).all()
    # A group's size is left to chance, and crepes ranks one too wide at sizes that end in 9.
    grouped = found.index.str.startswith("groups")
    assert (found[~grouped].equal.dropna() == 1).all()
    assert (found[grouped].equal >= 0.5).all()
    assert (found[grouped].width <= found[grouped].peer_width + 1e-9).all()


def test_training_rows_are_refused_for_calibration_and_left_out_of_an_update():
    wrapper = ConformalRegressor(KNeighborsRegressor(1)).fit(X, OLD.label)
    for rows, labels in [(X, OLD.label), (X[["b", "a"]][:400], OLD.label[:400])]:
        with pytest.raises(InputError, match=r"trained on about 7\d% of these rows.*`fit\(X, y\)` alone"):
            wrapper.conformalize(rows, labels)
    other = draw(2_000, 2)
    verdict = wrapper.update(pd.concat([X, other[["a", "b"]]]), pd.concat([OLD.label, other.label]))
    assert (verdict.rows, verdict.drifted, wrapper.calibration_.rows) == (2_000, False, 2_750)
    assert hits(wrapper.predict_interval(NEW_X)).mean() == pytest.approx(0.9, abs=0.02)
    wrapper.conformalize(NEW_X, NEW.label)


def test_new_rows_that_equal_training_rows_by_chance_are_not_refused():
    wrapper = ConformalRegressor(LinearRegression()).fit(X.round(1), OLD.label.round())
    assert wrapper.conformalize(NEW_X.round(1), NEW.label.round()).calibration_.rows == len(NEW)


@pytest.mark.parametrize("two_tailed", [False, True])
@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=3), st.floats(-1e6, 1e6), st.floats(1e-3, 1e3))
def test_cv_plus_holds_tied_labels(two_tailed, values, prediction, spread):
    y, model = np.tile(values, 30), DummyRegressor(strategy="constant", constant=prediction)
    rows, spreads = np.zeros((len(y), 1)), np.full(len(y), spread)
    wrapper = ConformalRegressor(model, cv=3, two_tailed=two_tailed, shuffle=True).fit(rows, y, spread=spreads)
    bounds = wrapper.predict_interval(rows, spread=spreads)
    assert ((bounds.lower_90 <= y) & (y <= bounds.upper_90)).all()


def test_cv_plus_gives_small_groups_nested_bounds_of_their_own():
    scale = np.repeat([1.0, 100.0], 15)
    y = scale * np.linspace(-1, 1, 30)[np.random.default_rng(0).permutation(30)]
    wrapper = ConformalRegressor(DummyRegressor(strategy="constant", constant=0), cv=3, confidence=[0.9, 0.95])
    bounds = wrapper.fit(np.zeros((30, 1)), y, groups=scale).predict_interval(np.zeros((2, 1)), groups=[1, 100])
    assert bounds.upper_90.tolist() == pytest.approx([abs(y[:15]).max(), abs(y[15:]).max()])
    assert bounds.upper_95.tolist() == pytest.approx([abs(y).max()] * 2)


def test_a_splitter_gets_its_groups_and_the_estimator_its_fit_parameters():
    site, weight = np.arange(len(X)) % 50, (OLD.label > OLD.prediction).to_numpy(float)
    cross = ConformalRegressor(LinearRegression(), cv=GroupKFold(5)).fit(
        X, OLD.label, groups=site, sample_weight=weight
    )
    trained, _ = next(GroupKFold(5).split(X, groups=site))
    expected = LinearRegression().fit(X.iloc[trained], OLD.label[trained], sample_weight=weight[trained])
    np.testing.assert_allclose(cross.estimators_[0].coef_, expected.coef_)
    pd.testing.assert_frame_equal(cross.predict_interval(X[:9]), cross.predict_interval(X[:9], groups=site[:9]))
    split = ConformalRegressor(DummyRegressor()).fit(X, OLD.label, sample_weight=list(weight))
    assert split.predict(X[:1])[0] == pytest.approx(OLD.label[weight > 0].mean(), abs=0.2)


class ByPosition(LinearRegression):
    """Pays no heed to the columns' names, as LightGBM does not."""

    def fit(self, X, y):
        return super().fit(np.asarray(X), y)

    def predict(self, X):
        return super().predict(np.asarray(X))


def test_columns_go_by_name_whatever_their_order():
    wrapper = ConformalRegressor(ByPosition(), difficulty_cols="all").fit(X, OLD.label)
    pd.testing.assert_frame_equal(wrapper.predict_interval(NEW_X[["b", "a"]]), wrapper.predict_interval(NEW_X))
    with pytest.raises(InputError, match="had a column 'b'"):
        wrapper.predict_interval(NEW_X.rename(columns={"b": "c"}))


@pytest.mark.parametrize("extra_columns", [0, 1_000])
def test_a_sparse_matrix_gives_difficulties(extra_columns):
    def encoded(rows):
        flags = sparse.csr_matrix(np.column_stack([rows.city == "y", rows.a > 0.5, rows.b]))
        return sparse.hstack([flags, sparse.csr_matrix((len(rows), extra_columns))])

    wrapper = ConformalRegressor(Ridge(), difficulty_cols="all").fit(encoded(OLD), OLD.label)
    bounds = wrapper.predict_interval(encoded(NEW)).set_index(NEW.index)
    width = (bounds.upper_90 - bounds.lower_90).groupby(NEW.city == "y").mean()
    assert hits(bounds).mean() == pytest.approx(0.9, abs=0.035)
    assert width[True] > 1.5 * width[False]
