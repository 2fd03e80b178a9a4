"""The X of scikit-learn, whether a frame, an array or a sparse matrix, read by the names that it had at fitting."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from tripspan.errors import InputError
from tripspan.intervals.columns import row_count
from tripspan.intervals.options import as_tuple


def take(values: Any, rows: np.ndarray) -> Any:
    return _safe_indexing(values.tocsr() if sparse.issparse(values) else values, rows)


def take_parameters(parameters: Mapping[str, Any], rows: np.ndarray, count: int) -> dict[str, Any]:
    """A fit parameter with a value for each of `count` rows, such as `sample_weight`, is split along with them."""

    def per_row(value: Any) -> bool:
        return (isinstance(value, list) or bool(getattr(value, "shape", ()))) and row_count(value) == count

    return {name: take(value, rows) if per_row(value) else value for name, value in parameters.items()}


def has_sorted_column(X: Any) -> bool:
    """Whether the rows are in the order of one of their features, or in runs of its values."""

    def explains(values: pd.Series) -> bool:
        codes, distinct = pd.factorize(values)
        in_runs = len(distinct) <= len(codes) / 2 and (np.diff(codes) >= 0).all()
        return len(distinct) > 1 and (in_runs or values.is_monotonic_increasing or values.is_monotonic_decreasing)

    if not isinstance(X, pd.DataFrame) and (sparse.issparse(X) or np.ndim(X) != 2):
        return False
    return any(explains(values) for _, values in pd.DataFrame(X).items())


@dataclass(frozen=True)
class FeatureTable:
    """`names` are those of a frame's columns. `time` and `difficulty` hold positions among the columns."""

    names: tuple[Any, ...] | None
    time: int | None
    # None stands for the whole of a sparse matrix.
    difficulty: tuple[int | None, ...]
    # The columns that the estimator reads, if not all of them in their order.
    inputs: tuple[Any, ...] | None = None

    @classmethod
    def of(cls, X: Any, time_col: Any, difficulty_cols: Any) -> "FeatureTable":
        names = tuple(X.columns) if hasattr(X, "columns") else None

        def position(key: Any, option: str) -> int:
            width = np.shape(X)[1] if np.ndim(X) == 2 else 0
            if isinstance(key, int | np.integer) and -width <= key < width:
                return int(key) % width
            if names is None or key not in names:
                raise InputError(f"{option} must be names or positions of columns of X, and {key!r} is neither.")
            return names.index(key)

        time = None if time_col is None else position(time_col, "time_col")
        if not (isinstance(difficulty_cols, str) and difficulty_cols == "all"):
            return cls(names, time, tuple(position(key, "difficulty_cols") for key in as_tuple(difficulty_cols)))
        if sparse.issparse(X):
            return cls(names, time, (None,))
        return cls(names, time, tuple(at for at in range(position(-1, "difficulty_cols") + 1) if at != time))

    def read_by(self, model: Any) -> "FeatureTable":
        """For a model that is trained already. Some go by position, whatever the columns are called."""
        own = tuple(getattr(model, "feature_names_in_", ()))
        return replace(self, inputs=own) if own and set(own) <= set(self.names or ()) else self

    def without_time(self) -> "FeatureTable":
        assert self.names is not None
        return replace(self, inputs=tuple(name for at, name in enumerate(self.names) if at != self.time))

    def for_estimator(self, X: Any) -> Any:
        wanted = self.inputs or self.names
        if wanted and isinstance(X, pd.DataFrame) and tuple(X.columns) != wanted and set(wanted) <= set(X.columns):
            return X[list(wanted)]
        return X

    def _column(self, X: Any, at: int | None) -> Any:
        if at is None:
            return X if sparse.issparse(X) else np.asarray(X)
        if self.names is not None and hasattr(X, "columns"):
            if self.names[at] not in X.columns:
                raise InputError(f"X had a column {self.names[at]!r} at fitting, and has none now.")
            at = list(X.columns).index(self.names[at])
        if sparse.issparse(X):
            return X.tocsr()[:, [at]].toarray().ravel()
        return _safe_indexing(X if hasattr(X, "shape") else np.array(X, object), at, axis=1)

    @property
    def difficulty_names(self) -> tuple[str, ...]:
        return tuple("X" if at is None else f"X[{self.names[at] if self.names else at!r}]" for at in self.difficulty)

    def difficulty_columns(self, X: Any) -> dict[str, Any]:
        return {name: self._column(X, at) for name, at in zip(self.difficulty_names, self.difficulty, strict=True)}

    def times(self, X: Any) -> Any:
        """The time column, else an index of times that differ, else None."""
        if self.time is not None:
            return self._column(X, self.time)
        if not isinstance(X, pd.DataFrame | pd.Series):
            return None
        levels = map(X.index.get_level_values, range(X.index.nlevels))
        timed = (level for level in levels if isinstance(level, pd.DatetimeIndex | pd.PeriodIndex))
        return next((level for level in timed if level.min() < level.max()), None)
