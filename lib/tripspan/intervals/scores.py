"""Conformity scores and the bounds that undo them, in arithmetic that serves NumPy arrays and Spark columns alike."""

import math
import operator
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tripspan.intervals.options import IntervalOptions, as_tuple
from tripspan.intervals.zero_spread import ZeroSpread

# Nothing is divided by less.
SMALLEST_SCALE = 1e-12
# More than the relative error of the roundings between a label, its score and its bound.
_ROUNDING = 2.0**-50
# Stands in for an infinite bound where two must be averaged.
_FAR = 1e308

# Looks a column of numbers up by its name.
Lookup = Callable[[str], Any]


class Arithmetic(NamedTuple):
    """The operations for which arrays and columns share no operator."""

    least: Callable[[Any, Any], Any]
    greatest: Callable[[Any, Any], Any]
    where: Callable[[Any, Any, Any], Any]

    def clip(self, values: Any, floor: float | None, ceiling: float | None) -> Any:
        values = values if floor is None else self.greatest(values, float(floor))
        return values if ceiling is None else self.least(values, float(ceiling))


ARRAYS = Arithmetic(np.minimum, np.maximum, np.where)


def outward(score: Any, side: int) -> Any:
    """A score moved down (-1) or up (1) by a rounding error, so that its bound holds the labels that tie with it."""
    return score * (1 + side * np.sign(score) * _ROUNDING)


def held_finite(scores: np.ndarray) -> np.ndarray:
    """Where a group has too many labels beyond a limit, its widest finite score is the most that can be done."""
    rest = scores[np.isfinite(scores)]
    return np.clip(scores, *((rest.min(), rest.max()) if len(rest) else (0.0, 0.0)))


def finite(*columns: Any) -> Any:
    """NaN fails too: Spark sorts it above infinity, and NumPy compares it with nothing."""
    return reduce(operator.and_, ((values > -math.inf) & (values < math.inf) for values in columns))


def usable(options: IntervalOptions, number: Lookup, labelled: bool = False) -> Any:
    """Which rows can be given bounds or, if `labelled`, be ranked."""
    good = finite(*map(number, options.input_cols + (options.label_col, *as_tuple(options.time_col)) * labelled))
    for name in as_tuple(options.spread_col) + as_tuple(options.weight_col):
        good = good & (number(name) >= 0)
    return good


class Band(NamedTuple):
    """What the model says of each row: two quantiles, or its prediction twice, and the scale of its error."""

    low: Any
    high: Any
    scale: Any
    options: IntervalOptions
    arithmetic: Arithmetic

    @classmethod
    def of(
        cls, options: IntervalOptions, number: Lookup, arithmetic: Arithmetic = ARRAYS, zero: ZeroSpread | None = None
    ) -> "Band":
        edges = [number(name) for name in options.edge_cols]
        # Quantile models are fitted apart, and can cross.
        band = cls(reduce(arithmetic.least, edges), reduce(arithmetic.greatest, edges), 1.0, options, arithmetic)
        if not options.spread_col:
            return band
        spread = number(options.spread_col)
        return band.scaled(spread if zero is None else arithmetic.where(spread <= zero.limit, zero.substitute, spread))

    def scaled(self, difficulty: Any) -> "Band":
        return self._replace(scale=self.arithmetic.greatest(difficulty, SMALLEST_SCALE))

    def signed_score(self, label: Any) -> Any:
        return (label - self.low) / self.scale

    def absolute_error(self, label: Any) -> Any:
        error = label - (self.low + self.high) / 2
        return self.arithmetic.greatest(error, -error)

    def scores(self, label: Any) -> dict[str, Any]:
        """`low` and `high` are signed errors from the two edges; `outside` is the distance beyond the nearer one.

        With a point prediction the edges are one, and `low` is the predictive distribution. Where that must not hold
        the infinite scores of `missed`, they are in `tails`.
        """
        options, signed = self.options, self.signed_score(label)
        low, high = self.missed(label, signed), self.missed(label, (label - self.high) / self.scale)
        distribution = {} if options.quantile_cols else {"low": signed}
        if not options.two_tailed:
            return {"outside": self.arithmetic.greatest(-low, high), **distribution}
        if options.quantile_cols:
            return {"low": low, "high": high}
        return distribution if low is signed else {"tails": low, **distribution}

    def missed(self, label: Any, score: Any) -> Any:
        """No interval holds a label beyond the floor or the ceiling, so its score is infinite."""
        floor, ceiling, where = self.options.floor, self.options.ceiling, self.arithmetic.where
        score = score if floor is None else where(label < floor, -math.inf, score)
        return score if ceiling is None else where(label > ceiling, math.inf, score)

    def at(self, score: Any) -> Any:
        """The label that has this signed score."""
        return self._limit(self.low + score * self.scale)

    def bounds(self, scores: Iterable[tuple[Any, Any]]) -> list[Any]:
        """The lower and the upper bound of each level in turn, from its low and high score."""
        pairs = [(self.low + low * self.scale, self.high + high * self.scale) for low, high in scores]
        if self.options.quantile_cols:
            # A narrow band that must shrink would turn inside out. It stops at a point that all wider ones hold.
            least, greatest, _ = self.arithmetic
            left = reduce(greatest, (least(*pair) for pair in pairs))
            right = reduce(least, (greatest(*pair) for pair in pairs))
            point = greatest(left, -_FAR) / 2 + least(right, _FAR) / 2
            pairs = [(least(lower, point), greatest(upper, point)) for lower, upper in pairs]
        return [self._limit(bound) for pair in pairs for bound in pair]

    def _limit(self, values: Any) -> Any:
        return self.arithmetic.clip(values, self.options.floor, self.options.ceiling)


def interval_score(label: Any, lower: Any, upper: Any, level: float, arithmetic: Arithmetic = ARRAYS) -> Any:
    """Winkler's score: the width, plus a price for each unit by which the label is missed."""
    miss = arithmetic.greatest(arithmetic.greatest(lower - label, label - upper), 0.0)
    return upper - lower + 2 / (1 - level) * miss
