"""Coverage of every option over repeated splits of public data, beside MAPIE and crepes where they have the option.

    python benchmarks/public_data.py [--splits 200]

The data is the RAND Health Insurance Experiment as statsmodels ships it: doctor visits in 20,190 person-years.
Models are trained once, on 5,000 rows. Each split draws 1,000 scores and 2,000 test rows from the others.
"""

import argparse
import logging
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from crepes import ConformalPredictiveSystem
from crepes import ConformalRegressor as Crepes
from mapie.conformity_scores import AbsoluteConformityScore
from mapie.regression import ConformalizedQuantileRegressor, CrossConformalRegressor, SplitConformalRegressor
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from statsmodels.datasets import randhie

from tripspan.intervals.conformal import calibrate
from tripspan.intervals.neighbours import Neighbours
from tripspan.intervals.options import IntervalOptions
from tripspan.regressor import ConformalRegressor

LEVEL = 0.9
TRAIN_ROWS, SCORES, TEST_ROWS = 5_000, 1_000, 2_000


class Rows(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    health: np.ndarray
    # How much likelier a row is after the simulated shift, toward people with more chronic diseases.
    shift: np.ndarray

    def take(self, index: np.ndarray) -> "Rows":
        return Rows(*(each[index] for each in self))


class Trial(NamedTuple):
    option: str
    y: np.ndarray
    bounds: Any
    peer: str = ""
    peer_bounds: Any = None


def load() -> Rows:
    data = randhie.load_pandas()
    health = np.select([data.exog.hlthg > 0, data.exog.hlthf + data.exog.hlthp > 0], ["good", "worse"], "excellent")
    shift = np.exp(np.minimum(data.exog.disea.to_numpy(), 30) / 10)
    return Rows(data.exog.to_numpy(float), data.endog.to_numpy(float), health, shift)


def against_mapie(model: Any, quantiles: list[Any], old: Rows, new: Rows) -> Iterator[Trial]:
    for two_tailed, kind in [(False, "symmetric"), (True, "two-tailed")]:
        ours = ConformalRegressor(model, two_tailed=two_tailed).conformalize(old.X, old.y)
        peer = SplitConformalRegressor(model, LEVEL, AbsoluteConformityScore(sym=not two_tailed))
        theirs = peer.conformalize(old.X, old.y).predict_interval(new.X)[1]
        yield Trial(kind, new.y, ours.predict_interval(new.X), "MAPIE", theirs[:, :, 0])

        ours = ConformalRegressor(quantiles[:2], two_tailed=two_tailed).conformalize(old.X, old.y)
        peer = ConformalizedQuantileRegressor(quantiles, LEVEL, prefit=True).conformalize(old.X, old.y)
        theirs = peer.predict_interval(new.X, symmetric_correction=not two_tailed)[1]
        yield Trial(f"quantile models, {kind}", new.y, ours.predict_interval(new.X), "MAPIE", theirs[:, :, 0])

    ours = ConformalRegressor(LinearRegression(), cv=KFold(5)).fit(old.X, old.y)
    peer = CrossConformalRegressor(LinearRegression(), LEVEL, cv=KFold(5)).fit_conformalize(old.X, old.y)
    yield Trial("CV+", new.y, ours.predict_interval(new.X), "MAPIE", peer.predict_interval(new.X)[1][:, :, 0])


def against_crepes(model: Any, references: Rows, old: Rows, new: Rows) -> Iterator[Trial]:
    known, predicted = model.predict(old.X), model.predict(new.X)

    def crepes(name: str, before: Any, after: Any, **limits: float) -> np.ndarray:
        fitted = Crepes().fit(old.y - known, **{name: before})
        return fitted.predict_int(predicted, confidence=LEVEL, **{name: after}, **limits)

    def ours(name: str, before: Any, after: Any, **options: Any) -> pd.DataFrame:
        fitted = ConformalRegressor(model, **options).conformalize(old.X, old.y, **{name: before})
        return fitted.predict_interval(new.X, **{name: after})

    limited = ours("spread", None, None, floor=0, ceiling=77), crepes("sigmas", None, None, y_min=0, y_max=77)
    yield Trial("floor and ceiling", new.y, limited[0], "crepes", limited[1])
    spreads = np.abs(known) + 0.5, np.abs(predicted) + 0.5
    yield Trial("own spread", new.y, ours("spread", *spreads), "crepes", crepes("sigmas", *spreads))
    grouped, binned = ours("groups", old.health, new.health).to_numpy(), crepes("bins", old.health, new.health)
    for health in ("excellent", "good", "worse"):
        own = new.health == health
        yield Trial(f"groups: {health} health", new.y[own], grouped[own], "crepes", binned[own])

    neighbours = Neighbours.fit(references.X, np.abs(references.y - model.predict(references.X)))
    names = tuple(map(str, range(old.X.shape[1])))
    before = dict(zip(names, old.X.T, strict=True), prediction=known, label=old.y)
    after = dict(zip(names, new.X.T, strict=True), prediction=predicted)
    bounds = pd.DataFrame(calibrate(before, IntervalOptions(difficulty_cols=names), neighbours).bounds(after))
    theirs = crepes("sigmas", neighbours.difficulty(old.X), neighbours.difficulty(new.X))
    yield Trial("kNN, given references", new.y, bounds, "crepes, given our difficulties", theirs)

    percentiles = ConformalRegressor(model).conformalize(old.X, old.y).predict_percentiles(new.X, [5, 95])
    system = ConformalPredictiveSystem().fit(old.y - known)
    theirs = system.predict(predicted, lower_percentiles=[5], higher_percentiles=[95])
    yield Trial("percentiles 5 to 95", new.y, percentiles, "crepes", theirs)


def without_peers(model: Any, both: Rows, old: Rows, new: Rows, shifted: Rows) -> Iterator[Trial]:
    ours = ConformalRegressor(model, difficulty_cols="all").conformalize(both.X, both.y)
    yield Trial("kNN, 2,000 rows halved", new.y, ours.predict_interval(new.X))
    ours = ConformalRegressor(model).conformalize(old.X, old.y, weights=old.shift)
    yield Trial("shifted rows, weighted", shifted.y, ours.predict_interval(shifted.X, weights=shifted.shift))
    ours = ConformalRegressor(model).conformalize(old.X, old.y)
    yield Trial("shifted rows, unweighted", shifted.y, ours.predict_interval(shifted.X))
    ours.update(shifted.X[:SCORES], shifted.y[:SCORES])
    yield Trial("shifted rows, after an update", shifted.y[SCORES:], ours.predict_interval(shifted.X[SCORES:]))


def measure(trial: Trial) -> dict[str, Any]:
    found: dict[str, Any] = {"option": trial.option, "peer": trial.peer}
    for prefix, bounds in [("", trial.bounds), ("peer_", trial.peer_bounds)]:
        if bounds is not None:
            lower, upper = np.asarray(bounds).T
            # Labels are whole numbers, and a bound that should equal one can be a rounding error off it.
            found[f"{prefix}coverage"] = np.mean((lower - 1e-9 <= trial.y) & (trial.y <= upper + 1e-9))
            found[f"{prefix}width"] = np.mean(upper - lower)
    if trial.peer:
        found["equal"] = np.mean(np.abs(np.asarray(trial.bounds) - trial.peer_bounds) < 1e-9)
    return found


def compare(splits: int) -> pd.DataFrame:
    """By option: mean coverage and its standard error, mean width, and the share of bounds equal to the peer's."""
    random, rows = np.random.default_rng(0), load()
    train, rest = (rows.take(part) for part in np.split(random.permutation(len(rows.y)), [TRAIN_ROWS]))
    model = GradientBoostingRegressor(random_state=0).fit(train.X, train.y)
    quantiles = [
        GradientBoostingRegressor(loss="quantile", alpha=alpha, random_state=0).fit(train.X, train.y)
        for alpha in (0.05, 0.95, 0.5)
    ]
    found = []
    for _ in range(splits):
        first, second, others = np.split(random.permutation(len(rest.y)), [SCORES, 2 * SCORES])
        old, references, new = rest.take(first), rest.take(second), rest.take(others[:TEST_ROWS])
        chances = rest.shift[others] / rest.shift[others].sum()
        shifted = rest.take(random.choice(others, SCORES + TEST_ROWS, p=chances))
        found += map(measure, against_mapie(model, quantiles, old, new))
        found += map(measure, against_crepes(model, references, old, new))
        found += map(measure, without_peers(model, rest.take(np.r_[first, second]), old, new, shifted))
    by_option = pd.DataFrame(found).groupby(["option", "peer"], sort=False)
    return by_option.mean().assign(error=by_option.coverage.sem()).reset_index("peer")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--splits", type=int, default=200)
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="mapie")
    print(compare(parser.parse_args().splits).round(4).to_string(na_rep=""))
