"""Rows in time order. Close ones err alike, so a random split would test a model on what it has all but seen."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tripspan.errors import InputError
from tripspan.intervals.options import IntervalOptions
from tripspan.intervals.ranks import OrderStatistics

# Series that take turns, row by row, correlate at the lag of their number.
_MAX_LAG = 1_000
_MIN_PAIRS = 20
# Among very many rows any correlation is significant. One counts from this size.
_LEAST_CORRELATION = 0.1
# No stretch of so many rows needs more to show its order.
ROWS_TO_JUDGE = 200_000


def is_late(time: Any, times: OrderStatistics, share: float) -> Any:
    """About the last `share` of the rows, for an array or a Spark column. Equal times stay together."""
    if not times.count or times.scores[0] == times.scores[-1]:
        raise InputError("time_col has no two different times, so no rows come later than others. Leave it out.")
    return (time >= float(times.finite_quantile(1 - share))) & (time > float(times.scores[0]))


def correlate(values: np.ndarray, positions: np.ndarray) -> bool:
    """Whether values at close positions, given in rising order, are more alike than chance explains."""
    from scipy.fft import irfft, next_fast_len, rfft
    from scipy.stats import rankdata

    used = np.isfinite(values) & (positions < positions[:1].sum() + ROWS_TO_JUDGE)
    values, positions = values[used], positions[used]
    if len(values) < _MIN_PAIRS or np.ptp(values) == 0:
        return False
    ranks = rankdata(values)
    ranks = (ranks - ranks.mean()) / ranks.std()
    products = ranks[1:] * ranks[:-1]
    if products.mean() > max(_LEAST_CORRELATION, 3.5 * products.std() / np.sqrt(len(products))):
        return True
    spaced = np.zeros((3, next_fast_len(int(positions[-1] - positions[0]) + _MAX_LAG + 1)))
    spaced[:, positions - positions[0]] = np.ones(len(ranks)), ranks, ranks**2
    pairs, sums, squares = irfft(np.abs(rfft(spaced)) ** 2, spaced.shape[1])[:, 1 : _MAX_LAG + 1]
    # Five standard errors allow for the many lags.
    return bool(
        ((pairs > _MIN_PAIRS) & (sums > np.maximum(_LEAST_CORRELATION * pairs, 5 * np.sqrt(np.abs(squares))))).any()
    )


class HeldOut(NamedTuple):
    """A trained model, with the labels, errors and positions of the rows that it did not see, in their order."""

    fitted: Any
    label: np.ndarray
    error: np.ndarray
    position: np.ndarray

    @property
    def errors_correlate(self) -> bool:
        exact = np.abs(self.error) <= 1e-9 * np.abs(self.label)
        return correlate(np.where(exact, 0, self.error), self.position)

    def size_of_errors(self, level: float) -> float:
        return float(np.nanquantile(np.abs(self.error), level))


def hold_out(
    train: Callable[[bool], HeldOut], options: IntervalOptions, suspect: Callable[[], bool] = bool
) -> tuple[Any, bool]:
    """The model to keep, and whether the last rows were held out from it. `train(False)` holds out random ones.

    A model that copies a row's label from the next one leaves no trace in its errors at random, so `suspect` can ask
    for a look at the last rows whatever those say.
    """
    if options.time_col or options.shuffle is not None:
        in_order = not options.shuffle
        return train(in_order).fitted, in_order
    at_random = train(False)
    if not (at_random.errors_correlate or suspect()):
        return at_random.fitted, False
    steps = np.diff(at_random.label[np.isfinite(at_random.label)])
    if (steps >= 0).all() or (steps <= 0).all():
        if (steps == 0).mean() > 0.5:  # runs of equal labels come of sorting
            return at_random.fitted, False
        raise InputError(
            "The labels only rise or only fall from row to row. If the rows are sorted by label, pass shuffle=True. "
            "If they are in time order, give time_col or pass shuffle=False."
        )
    forward, level = train(True), options.confidence[-1]
    # In a table that is merely sorted, the last rows may be the easy ones. The larger errors are safe either way.
    easier = forward.size_of_errors(level) < at_random.size_of_errors(level)
    if easier or not (at_random.errors_correlate or forward.errors_correlate):
        return at_random.fitted, False
    warnings.warn(
        "Errors correlate from row to row, so the rows are taken to be in time order, and the last are held out. "
        "Give time_col or shuffle=False to say so, or shuffle=True if new rows are like any of these.",
        stacklevel=4,
    )
    return forward.fitted, True
