"""Which rows train a model and which calibrate it: one held-out share, or the folds of CV+."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold, train_test_split
from sklearn.utils.metadata_routing import get_routing_for_object

from tripspan.errors import SettingsError
from tripspan.intervals.columns import numbers
from tripspan.intervals.options import IntervalOptions
from tripspan.intervals.ranks import OrderStatistics
from tripspan.intervals.time_order import HeldOut, correlate, hold_out, is_late
from tripspan.regressor.feature_table import has_sorted_column, take

# Where the rows' order matters and no time is given, neighbours and ranked rows take turns in this many stretches.
_STRETCHES = 4


class Split(NamedTuple):
    models: list[Any]
    trained: np.ndarray
    held: np.ndarray
    predictions: np.ndarray  # of the held rows, a column for each model


class Folds(NamedTuple):
    models: list[Any]
    fold_of_row: np.ndarray
    prediction: np.ndarray  # of each row, by the model that did not see it


def needs_groups(cv: Any) -> bool:
    return hasattr(cv, "split") and bool(get_routing_for_object(cv).consumes("split", ["groups"]))


@dataclass(frozen=True)
class Training:
    """`train` fits the estimators on some rows, and `predict` gives a column for each of some models on some X."""

    X: Any
    y: np.ndarray
    time: np.ndarray | None
    options: IntervalOptions
    random_state: Any
    train: Callable[[np.ndarray], list[Any]]
    predict: Callable[[list[Any], Any], np.ndarray]

    @property
    def _rows(self) -> np.ndarray:
        return np.arange(len(self.y))

    @property
    def _order(self) -> np.ndarray:
        return self._rows if self.time is None else self.time

    def _order_shows(self) -> bool:
        """Whether close rows have close labels, and no feature by which they are sorted explains it."""
        return correlate(self.y.astype(float), self._rows) and not has_sorted_column(self.X)

    def split(self) -> tuple[Split, bool]:
        """Also says whether the last rows were held out."""
        return hold_out(self._split, self.options, self._order_shows)

    def _split(self, in_order: bool) -> HeldOut:
        rows, share = self._rows, self.options.calibration_share
        if in_order:
            late = is_late(self._order, OrderStatistics.from_scores(self._order), share)
            trained, held = rows[~late], rows[late]
        else:
            trained, held = train_test_split(rows, test_size=share, random_state=self.random_state)
        self.options.require_rows(len(held))
        models, held = self.train(trained), np.sort(held)
        label, predictions = self.y[held].astype(float), self.predict(models, take(self.X, held))
        return HeldOut(Split(models, trained, held, predictions), label, label - predictions.mean(axis=1), held)

    def in_folds(self, count: int) -> Folds:
        def folds(in_order: bool) -> HeldOut:
            if in_order:
                order = np.argsort(self._order, kind="stable")
                found = self.across((order[trained], order[held]) for trained, held in KFold(count).split(order))
            else:
                found = self.across(KFold(count, shuffle=True, random_state=self.random_state).split(self._rows))
            label = self.y.astype(float)
            return HeldOut(found, label, label - found.prediction, self._rows)

        return hold_out(folds, self.options, self._order_shows)[0]

    def across(self, splits: Iterable[tuple[np.ndarray, np.ndarray]]) -> Folds:
        splits = list(splits)
        if not np.array_equal(np.sort(np.concatenate([held for _, held in splits])), self._rows):
            raise SettingsError("CV+ needs a splitter that holds each row out exactly once, such as KFold.")
        found = Folds([], np.empty(len(self.y), int), np.empty(len(self.y)))
        for fold, (trained, held) in enumerate(splits):
            found.models.extend(self.train(trained))
            found.fold_of_row[held] = fold
            found.prediction[held] = self.predict(found.models[-1:], take(self.X, held))[:, 0]
        return found


def with_order(
    columns: dict[str, Any], options: IntervalOptions, in_order: bool = False
) -> tuple[dict[str, Any], IntervalOptions]:
    """The row next to a ranked one would tell its error, as none can for a new row: keep neighbours away from it."""
    if "time" in columns or not options.difficulty_cols or options.shuffle:
        return columns, replace(options, time_col="time" if "time" in columns else None)
    error = numbers(columns, options.label_col) - columns[options.edge_cols[0]]
    rows = np.arange(len(error))
    if not (in_order or options.shuffle is False or correlate(error, rows)):
        return columns, replace(options, time_col=None)
    return columns | {"_turn": rows * _STRETCHES // len(rows) % 2}, replace(options, time_col="_turn")
