"""What every model is given, and what it offers."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol, TypeVar, runtime_checkable

import numpy as np
from threadpoolctl import threadpool_limits

from tripspan.errors import InputError, TooFewRowsError
from tripspan.saving import saved

Item = TypeVar("Item")
Result = TypeVar("Result")
MeanAndVariance = tuple[np.ndarray, np.ndarray]

# More rows than this would not change where training stops.
VALIDATION_ROWS = 20_000


@saved("training-data")
@dataclass(frozen=True)
class TrainingData:
    """Rows in random order, so that the first of them are a fair sample. Validation rows only stop training."""

    x: np.ndarray
    y: np.ndarray
    x_validation: np.ndarray
    y_validation: np.ndarray

    def __post_init__(self) -> None:
        if len(self.y) < 2 or not len(self.y_validation):
            raise TooFewRowsError(
                f"A model takes at least 2 training rows and 1 validation row, and there are {len(self.y)} "
                f"and {len(self.y_validation)}. Give it more data."
            )
        if not all(np.isfinite(array).all() for array in (self.x, self.y, self.x_validation, self.y_validation)):
            raise InputError("The training rows hold missing or infinite values. Fill them in or drop those rows.")


class Model(Protocol):
    def predict(self, x: np.ndarray) -> np.ndarray: ...


@runtime_checkable
class VarianceModel(Model, Protocol):
    def predict_with_variance(self, x: np.ndarray) -> MeanAndVariance: ...


def allowed_threads() -> int:
    from joblib import cpu_count

    return int(os.environ.get("OMP_NUM_THREADS") or cpu_count())


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """An item to a core, which beats BLAS's own threads on small matrices. `work` must release the interpreter lock."""
    if len(items) < 2:
        return list(map(work, items))
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(allowed_threads()) as pool:
        return list(pool.map(work, items))


def random_numbers(seed: int, *purpose: int) -> np.random.Generator:
    """A stream of its own for each tree or member, whichever process trains it."""
    return np.random.default_rng([seed % 2**64, *purpose])


def blocks(rows: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, rows, size)]


def in_blocks(score: Callable[[np.ndarray], MeanAndVariance], x: np.ndarray, size: int) -> MeanAndVariance:
    """Score `size` rows at a time, so that working memory does not grow with the input."""
    mean, variance = np.empty((2, len(x)))
    for rows in blocks(len(x), size):
        mean[rows], variance[rows] = score(x[rows])
    return mean, variance


def values_in_blocks(score: Callable[[np.ndarray], np.ndarray], x: np.ndarray, size: int) -> np.ndarray:
    return np.concatenate([np.empty(0), *(score(x[rows]) for rows in blocks(len(x), size))])


def ensemble_moments(groups: Iterable[np.ndarray]) -> MeanAndVariance:
    """Each row's mean and variance over members, which arrive a few at a time as rows-by-members matrices."""
    count = 0
    for group in groups:
        if not count:
            # Measuring from one member keeps the sum of squares from cancelling.
            origin = group[:, :1].copy()
            total, squares = np.zeros((2, len(group)))
        offsets = group - origin
        total += np.einsum("ij->i", offsets)
        squares += np.einsum("ij,ij->i", offsets, offsets)
        count += group.shape[1]
    return origin[:, 0] + total / count, np.maximum(squares / count - (total / count) ** 2, 0)
