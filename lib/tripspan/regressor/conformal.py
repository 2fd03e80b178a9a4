"""Conformal intervals around any scikit-learn regressor."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.model_selection import check_cv
from sklearn.utils import indexable
from sklearn.utils.validation import check_is_fitted, column_or_1d

from tripspan.errors import InputError, SettingsError
from tripspan.intervals import conformal, drift, seen
from tripspan.intervals.calibration import Calibration
from tripspan.intervals.columns import numbers, times
from tripspan.intervals.cv_plus import CrossScores
from tripspan.intervals.levels import check_levels
from tripspan.intervals.neighbours import NeighbourOptions
from tripspan.intervals.options import IntervalOptions
from tripspan.regressor.feature_table import FeatureTable, take, take_parameters
from tripspan.regressor.splitting import Training, needs_groups, with_order


class ConformalRegressor(RegressorMixin, BaseEstimator):
    """`fit` trains and calibrates; `conformalize` calibrates a model that is already trained.

    `estimator` is a regressor, or a pair of them for a low and a high quantile. `difficulty_cols` are names or
    positions of columns of X, or "all". With `cv`, a number of folds or a splitter, `fit` runs CV+ and holds nothing
    out. The keywords `groups`, `spread` and `weights` give a value for each row, and once used are always needed.

    With `time_col` or an index of times, `fit` holds out the latest rows. `shuffle=False` says that the rows are in
    time order, and `shuffle=True` that their order means nothing. By default, the errors tell which it is.
    """

    estimators_: list[Any]
    calibration_: Calibration | CrossScores
    features_: FeatureTable
    seen_in_training_: seen.SeenRows

    def __init__(
        self,
        estimator: Any,
        *,
        confidence: float | Sequence[float] = 0.9,
        difficulty_cols: Sequence[str | int] | str | None = None,
        time_col: str | int | None = None,
        two_tailed: bool = False,
        floor: float | None = None,
        ceiling: float | None = None,
        neighbours: NeighbourOptions | None = None,
        min_group_rows: int | None = None,
        calibration_share: float = IntervalOptions.calibration_share,
        shuffle: bool | None = None,
        cv: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.confidence = confidence
        self.difficulty_cols = difficulty_cols
        self.time_col = time_col
        self.two_tailed = two_tailed
        self.floor = floor
        self.ceiling = ceiling
        self.neighbours = neighbours
        self.min_group_rows = min_group_rows
        self.calibration_share = calibration_share
        self.shuffle = shuffle
        self.cv = cv
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, *, groups: Any = None, spread: Any = None, weights: Any = None, **fit_params: Any
    ) -> Self:
        """`fit_params`, such as `sample_weight`, go to the estimator. `groups` go to a splitter that needs them."""
        X, y = indexable(X, column_or_1d(y, warn=True))
        # If training fails, the old calibration must not be left to serve new models.
        self.__dict__.pop("calibration_", None)
        self.features_ = FeatureTable.of(X, self.time_col, self.difficulty_cols)
        given = _per_row(len(y), groups=groups, spread=spread, weights=weights) | self._time(X)

        def train(rows: np.ndarray) -> list[Any]:
            return self._train(take(X, rows), y[rows], take_parameters(fit_params, rows, len(y)))

        training = Training(X, y, given.get("time"), self._options(given), self.random_state, train, self._predictions)
        if self.cv is not None:
            return self._cross_fit(training, given)
        (self.estimators_, trained, held, predictions), in_order = training.split()
        identity = self._identity(X, y)
        self.seen_in_training_ = seen.SeenRows.of(seen.hash_named(identity, list(identity))[trained], list(identity))
        columns = {name: each[held] for name, each in (given | identity).items()}
        return self._calibrate(columns | self._model_columns(take(X, held), predictions), in_order)

    def conformalize(self, X: Any, y: Any, *, groups: Any = None, spread: Any = None, weights: Any = None) -> Self:
        """Calibrate on rows that the model has not seen: the one that `fit` trained, or else `estimator` as it is."""
        if self.cv is not None:
            raise SettingsError("CV+ calibrates as it trains. Call fit, or leave cv out to calibrate a trained model.")
        y, features = column_or_1d(y), FeatureTable.of(X, self.time_col, self.difficulty_cols)
        if hasattr(self, "seen_in_training_"):
            identity = self._identity(X, y)
            self._refuse_training_rows(identity)
            self.features_ = replace(features, inputs=self.features_.inputs or self.features_.names)
        else:
            self.estimators_ = self._given_estimators()
            self.features_ = features.read_by(self.estimators_[0])
            identity = self._identity(X, y)
        self.__dict__.pop("calibration_", None)
        given = _per_row(len(y), groups=groups, spread=spread, weights=weights) | self._time(X)
        return self._calibrate(given | identity | self._model_columns(X, self._predictions(self.estimators_, X)))

    def predict(self, X: Any) -> np.ndarray:
        """With two quantile models, their middle; with CV+, the mean of the folds' models."""
        check_is_fitted(self, "estimators_")
        return self._predictions(self.estimators_, X).mean(axis=1)

    def predict_interval(self, X: Any, confidence: Any = None, **per_row: Any) -> pd.DataFrame:
        """`lower_90`, `upper_90`, ... at the fitted levels or at others."""
        check_is_fitted(self, "calibration_")
        levels = self.calibration_.options.confidence if confidence is None else check_levels(confidence)
        if isinstance(self.calibration_, CrossScores):
            predictions = self._predictions(self.estimators_, X)
            return _frame(self.calibration_.bounds(predictions, self._given(len(predictions), per_row), levels), X)
        return _frame(self.calibration_.bounds(self._new_rows(X, per_row), levels), X)

    def predict_percentiles(self, X: Any, percentiles: Any, **per_row: Any) -> pd.DataFrame:
        return _frame(self._split_calibration().percentiles(self._new_rows(X, per_row), percentiles), X)

    def probability_below(self, X: Any, threshold: Any, **per_row: Any) -> np.ndarray:
        """The chance that the label is at or under a threshold: one for all rows, or one for each."""
        return self._split_calibration().probability_below(self._new_rows(X, per_row), threshold)

    def crps(self, X: Any, y: Any, **per_row: Any) -> np.ndarray:
        return self._split_calibration().crps(self._new_rows(X, per_row) | {"y": column_or_1d(y)})

    def update(self, X: Any, y: Any, **per_row: Any) -> drift.Drift:
        """Calibrate on these labelled rows instead, and say how the old bounds covered those that are new."""
        old = self._split_calibration()
        columns = self._new_rows(X, per_row) | self._time(X) | self._identity(X, column_or_1d(y))
        columns, options = with_order(columns, old.options)
        renewed, found = drift.update(replace(old, options=options), columns)
        self._keep(renewed)
        return found

    def __sklearn_tags__(self) -> Any:
        # Only scikit-learn 1.6 and later have tags, or call this.
        from sklearn.utils import get_tags

        tags, own = super().__sklearn_tags__(), self._given_estimators()[0]
        if isinstance(own, BaseEstimator):
            tags.input_tags = get_tags(own).input_tags
        return tags

    def _given_estimators(self) -> list[Any]:
        if not isinstance(self.estimator, tuple | list):
            return [self.estimator]
        if len(self.estimator) != 2:
            raise SettingsError("estimator is one regressor, or two: for a low quantile and a high one.")
        return list(self.estimator)

    def _options(self, given: dict[str, Any]) -> IntervalOptions:
        return IntervalOptions(
            label_col="y",
            confidence=check_levels(self.confidence),
            difficulty_cols=self.features_.difficulty_names,
            quantile_cols=("low", "high") if len(self._given_estimators()) == 2 else (),
            spread_col="spread" if "spread" in given else None,
            group_col="groups" if "groups" in given and not needs_groups(self.cv) else None,
            weight_col="weights" if "weights" in given else None,
            time_col="time" if "time" in given else None,
            two_tailed=self.two_tailed,
            floor=self.floor,
            ceiling=self.ceiling,
            neighbours=self.neighbours or NeighbourOptions(),
            min_group_rows=self.min_group_rows,
            calibration_share=self.calibration_share,
            shuffle=self.shuffle,
        )

    def _time(self, X: Any) -> dict[str, np.ndarray]:
        values = None if self.shuffle and self.time_col is None else self.features_.times(X)
        if values is None:
            return {}
        name = "the index" if self.time_col is None else str(self.time_col)
        time = times({name: values}, name)
        if missing := int((~np.isfinite(time)).sum()):
            raise InputError(f"{missing:,} rows have no time in {name}, so their order is unknown. Leave them out.")
        return {"time": time}

    def _train(self, X: Any, y: np.ndarray, parameters: dict[str, Any]) -> list[Any]:
        features = self.features_
        try:
            return [clone(each).fit(features.for_estimator(X), y, **parameters) for each in self._given_estimators()]
        except (TypeError, ValueError):
            if features.inputs or not features.names or features.time is None:
                raise
        # A pipeline may make features of a column of dates, but few regressors take one.
        self.features_ = features.without_time()
        return self._train(X, y, parameters)

    def _cross_fit(self, training: Training, given: dict[str, Any]) -> Self:
        options, y = training.options, training.y
        if options.difficulty_cols or options.quantile_cols or options.weight_col:
            raise SettingsError("CV+ works without difficulty_cols, quantile models and weights. Leave out cv or them.")
        if isinstance(self.cv, int | np.integer):
            folds = training.in_folds(int(self.cv))
        else:
            groups = [np.asarray(given["groups"])] if "groups" in given and needs_groups(self.cv) else []
            folds = training.across(check_cv(self.cv).split(training.X, y, *groups))
        self.estimators_ = folds.models
        return self._keep(
            CrossScores.fit({**given, "y": y, "prediction": folds.prediction}, folds.fold_of_row, options)
        )

    def _identity(self, X: Any, y: np.ndarray) -> dict[str, np.ndarray]:
        return {"y": y, "row": seen.hash_rows(self.features_.for_estimator(X))}

    def _refuse_training_rows(self, identity: dict[str, np.ndarray]) -> None:
        trained = self.seen_in_training_
        counts = seen.count_statuses(trained.status(seen.hash_named(identity, trained.columns)))
        if trained.overlaps(counts):
            raise seen.training_rows_error(
                counts, "`fit(X, y)` alone trains and calibrates: give `conformalize` other rows, or leave it out."
            )

    def _calibrate(self, columns: dict[str, Any], in_order: bool = False) -> Self:
        calibration = conformal.calibrate(*with_order(columns, self._options(columns), in_order))
        return self._keep(replace(calibration, seen_in_training=getattr(self, "seen_in_training_", None)))

    def _keep(self, calibration: Calibration | CrossScores) -> Self:
        for note in calibration.notes:
            warnings.warn(note, stacklevel=4)
        self.calibration_ = calibration
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.estimators_[0], name):
                setattr(self, name, getattr(self.estimators_[0], name))
        return self

    def _split_calibration(self) -> Calibration:
        check_is_fitted(self, "calibration_")
        if isinstance(self.calibration_, CrossScores):
            raise SettingsError("CV+ gives intervals only. Leave cv out for percentiles, thresholds, CRPS and updates.")
        return self.calibration_

    def _predictions(self, models: list[Any], X: Any) -> np.ndarray:
        inputs = self.features_.for_estimator(X)
        return np.column_stack([column_or_1d(model.predict(inputs)) for model in models]).astype(float)

    def _model_columns(self, X: Any, predictions: np.ndarray) -> dict[str, Any]:
        names = ("low", "high") if predictions.shape[1] == 2 else ("prediction",)
        return dict(zip(names, predictions.T, strict=True)) | self.features_.difficulty_columns(X)

    def _new_rows(self, X: Any, per_row: dict[str, Any]) -> dict[str, Any]:
        predictions = self._predictions(self.estimators_, X)
        return self._model_columns(X, predictions) | self._given(len(predictions), per_row)

    def _given(self, rows: int, per_row: dict[str, Any]) -> dict[str, Any]:
        given, options = _per_row(rows, **per_row), self.calibration_.options
        if "groups" in given and needs_groups(self.cv):
            del given["groups"]
        wanted = [name for name in (options.group_col, options.spread_col, options.weight_col) if name]
        if set(given) != set(wanted):
            raise InputError(f"Give the values per row that calibration had: {wanted}, not {list(given)}.")
        return given


def _per_row(rows: int, **values: Any) -> dict[str, Any]:
    """By position, whatever index they came with."""
    given = {name: pd.Series(each).array for name, each in values.items() if each is not None}
    for name, each in given.items():
        if len(each) != rows:
            raise InputError(f"{name} has {len(each):,} values for {rows:,} rows.")
    return {name: each if name == "groups" else numbers({name: pd.Series(each)}, name) for name, each in given.items()}


def _frame(columns: dict[str, np.ndarray], X: Any) -> pd.DataFrame:
    return pd.DataFrame(columns, index=X.index if isinstance(X, pd.DataFrame | pd.Series) else None)
