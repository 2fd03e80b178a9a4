"""Conformal intervals around any scikit-learn regressor, without Spark."""

import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.model_selection import KFold, check_cv, train_test_split
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import check_is_fitted, column_or_1d

from tripspan.errors import InputError, SettingsError
from tripspan.intervals import conformal, drift
from tripspan.intervals.calibration import Calibration
from tripspan.intervals.columns import numbers
from tripspan.intervals.cv_plus import CrossScores
from tripspan.intervals.levels import check_levels
from tripspan.intervals.neighbours import NeighbourOptions
from tripspan.intervals.options import IntervalOptions, as_tuple

__all__ = ["ConformalRegressor", "NeighbourOptions"]


class ConformalRegressor(RegressorMixin, BaseEstimator):
    """`fit` trains and calibrates; `conformalize` calibrates a model that is already trained.

    `estimator` is a regressor, or a pair of them for a low and a high quantile. `difficulty_cols` are names or
    positions of columns of X, or "all". With `cv`, a number of folds or a splitter, `fit` runs CV+ and holds nothing
    out. The keywords `groups`, `spread` and `weights` give a value for each row, and once used are always needed.
    """

    estimators_: list[Any]
    calibration_: Calibration | CrossScores

    def __init__(
        self,
        estimator: Any,
        *,
        confidence: float | Sequence[float] = 0.9,
        difficulty_cols: Sequence[str | int] | str | None = None,
        two_tailed: bool = False,
        floor: float | None = None,
        ceiling: float | None = None,
        neighbours: NeighbourOptions | None = None,
        min_group_rows: int = IntervalOptions.min_group_rows,
        calibration_share: float = 0.25,
        cv: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.confidence = confidence
        self.difficulty_cols = difficulty_cols
        self.two_tailed = two_tailed
        self.floor = floor
        self.ceiling = ceiling
        self.neighbours = neighbours
        self.min_group_rows = min_group_rows
        self.calibration_share = calibration_share
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, groups: Any = None, spread: Any = None, weights: Any = None) -> Self:
        X, y = indexable(X, column_or_1d(y, warn=True))
        given = _per_row(len(y), groups=groups, spread=spread, weights=weights)
        options = self._options(X, given)
        # If training fails, the old calibration must not be left to serve new models.
        self.__dict__.pop("calibration_", None)
        self.trained_ = True
        if self.cv is not None:
            return self._cross_fit(X, y, given, options)
        if not (isinstance(self.calibration_share, Real) and 0 < self.calibration_share < 1):
            raise SettingsError(f"calibration_share must be above 0 and below 1, not {self.calibration_share!r}.")
        rows = np.arange(len(y))
        train, held = train_test_split(rows, test_size=self.calibration_share, random_state=self.random_state)
        options.require_rows(len(held))
        self.estimators_ = [clone(each).fit(_safe_indexing(X, train), y[train]) for each in self._given_estimators()]
        return self._calibrate(_safe_indexing(X, held), y[held], {name: each[held] for name, each in given.items()})

    def conformalize(self, X: Any, y: Any, *, groups: Any = None, spread: Any = None, weights: Any = None) -> Self:
        """Calibrate on rows that the model has not seen: the one that `fit` trained, or else `estimator` as it is."""
        if self.cv is not None:
            raise SettingsError("CV+ calibrates as it trains. Call fit, or leave cv out to calibrate a trained model.")
        self.__dict__.pop("calibration_", None)
        if not hasattr(self, "trained_"):
            self.estimators_ = self._given_estimators()
        return self._calibrate(X, y, _per_row(len(y), groups=groups, spread=spread, weights=weights))

    def predict(self, X: Any) -> np.ndarray:
        """With two quantile models, their middle; with CV+, the mean of the folds' models."""
        return self._predictions(X).mean(axis=1)

    def predict_interval(self, X: Any, confidence: Any = None, **per_row: Any) -> pd.DataFrame:
        """`lower_90`, `upper_90`, ... at the fitted levels or at others."""
        check_is_fitted(self, "calibration_")
        levels = self.calibration_.options.confidence if confidence is None else check_levels(confidence)
        if isinstance(self.calibration_, CrossScores):
            predictions = self._predictions(X)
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
        """Calibrate on newly labelled rows instead, and say how the old bounds covered them."""
        renewed, found = drift.update(self._split_calibration(), self._new_rows(X, per_row) | {"y": column_or_1d(y)})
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

    def _options(self, X: Any, given: dict[str, Any]) -> IntervalOptions:
        return IntervalOptions(
            label_col="y",
            confidence=check_levels(self.confidence),
            difficulty_cols=tuple(_features(X, self.difficulty_cols)),
            quantile_cols=("low", "high") if len(self._given_estimators()) == 2 else (),
            spread_col="spread" if "spread" in given else None,
            group_col="groups" if "groups" in given else None,
            weight_col="weights" if "weights" in given else None,
            two_tailed=self.two_tailed,
            floor=self.floor,
            ceiling=self.ceiling,
            neighbours=self.neighbours or NeighbourOptions(),
            min_group_rows=self.min_group_rows,
        )

    def _calibrate(self, X: Any, y: Any, given: dict[str, Any]) -> Self:
        options = self._options(X, given)
        columns = self._model_columns(X, options) | given | {"y": column_or_1d(y)}
        return self._keep(conformal.calibrate(columns, options))

    def _cross_fit(self, X: Any, y: np.ndarray, given: dict[str, Any], options: IntervalOptions) -> Self:
        if options.difficulty_cols or options.quantile_cols or options.weight_col:
            raise SettingsError("CV+ works without difficulty_cols, quantile models and weights. Leave out cv or them.")
        shuffled = isinstance(self.cv, int | np.integer)
        splitter = KFold(self.cv, shuffle=True, random_state=self.random_state) if shuffled else check_cv(self.cv)
        splits = list(splitter.split(X, y))
        if not np.array_equal(np.sort(np.concatenate([held for _, held in splits])), np.arange(len(y))):
            raise SettingsError("CV+ needs a splitter that holds each row out exactly once, such as KFold.")
        self.estimators_ = [clone(self.estimator).fit(_safe_indexing(X, train), y[train]) for train, _ in splits]
        folds, prediction = np.empty(len(y), int), np.empty(len(y))
        for fold, (model, (_, held)) in enumerate(zip(self.estimators_, splits, strict=True)):
            folds[held], prediction[held] = fold, np.ravel(model.predict(_safe_indexing(X, held)))
        return self._keep(CrossScores.fit({**given, "y": y, "prediction": prediction}, folds, options))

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

    def _predictions(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "estimators_")
        return np.column_stack([column_or_1d(model.predict(X)) for model in self.estimators_]).astype(float)

    def _model_columns(self, X: Any, options: IntervalOptions) -> dict[str, Any]:
        return dict(zip(options.edge_cols, self._predictions(X).T, strict=True)) | _features(X, self.difficulty_cols)

    def _new_rows(self, X: Any, per_row: dict[str, Any]) -> dict[str, Any]:
        columns = self._model_columns(X, self.calibration_.options)
        return columns | self._given(len(next(iter(columns.values()))), per_row)

    def _given(self, rows: int, per_row: dict[str, Any]) -> dict[str, Any]:
        given, options = _per_row(rows, **per_row), self.calibration_.options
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


def _features(X: Any, wanted: Any) -> dict[str, Any]:
    chosen = range(np.shape(X)[1]) if isinstance(wanted, str) and wanted == "all" else as_tuple(wanted)
    try:
        table = X if hasattr(X, "shape") or not chosen else np.asarray(X)
        return {f"X[{each}]": _safe_indexing(table, each, axis=1) for each in chosen}
    except (ValueError, IndexError, KeyError) as error:
        raise InputError(f"difficulty_cols must be names or positions of columns of X, not {wanted!r}.") from error


def _frame(columns: dict[str, np.ndarray], X: Any) -> pd.DataFrame:
    return pd.DataFrame(columns, index=X.index if isinstance(X, pd.DataFrame | pd.Series) else None)
