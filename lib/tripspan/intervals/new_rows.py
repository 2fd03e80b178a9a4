"""Rows to be given intervals, with their difficulties and groups looked up once for any number of outputs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tripspan.intervals.columns import Columns, column, numbers
from tripspan.intervals.groups import Groups
from tripspan.intervals.levels import bound_names
from tripspan.intervals.options import IntervalOptions, percentile_name
from tripspan.intervals.ranked import RankedScores
from tripspan.intervals.scores import Band, usable


def features_of(columns: Columns, options: IntervalOptions) -> np.ndarray:
    return np.column_stack([numbers(columns, name) for name in options.difficulty_cols])


def band_of(columns: Columns, options: IntervalOptions, neighbours: Any) -> tuple[Band, np.ndarray]:
    """The band of each row, NaN where it is unusable, and which rows are usable."""
    values = {name: numbers(columns, name) for name in options.input_cols}
    good = usable(options, values.__getitem__)
    if not good.all():
        values = {name: np.where(good, each, np.nan) for name, each in values.items()}
    band = Band.of(options, values.__getitem__)
    if options.difficulty_cols:
        difficulty = np.full(len(good), np.nan)
        difficulty[good] = neighbours.difficulty(features_of(values, options)[good])
        band = band.scaled(difficulty)
    return band, good


class NewRows:
    def __init__(
        self,
        columns: Columns,
        options: IntervalOptions,
        neighbours: Any,
        groups: Groups,
        ranked: Sequence[RankedScores],
    ) -> None:
        self.options = options
        self.band, self.good = band_of(columns, options, neighbours)
        self.weight = numbers(columns, options.weight_col) if options.weight_col else None
        members = groups.members(column(columns, options.group_col) if options.group_col else None)
        self.members = [(ranked[number], index) for number, index in members]

    def _by_group(self, outputs: int, answer: Callable[[RankedScores, Any], Iterable[Any]]) -> Any:
        if len(self.members) == 1:
            return answer(self.members[0][0], slice(None))
        found = np.empty((outputs, len(self.good)))
        for scores, index in self.members:
            for output, values in zip(found, answer(scores, index), strict=True):
                output[index] = values
        return found

    def _weights(self, index: Any) -> np.ndarray | None:
        return None if self.weight is None else self.weight[index]

    def bounds(self, levels: Sequence[float]) -> dict[str, np.ndarray]:
        def at(level: float) -> Any:
            return self._by_group(2, lambda scores, rows: scores.bounds(level, self._weights(rows)))

        names = [name for level in levels for name in bound_names(level)]
        return dict(zip(names, self.band.bounds(map(at, levels)), strict=True))

    def percentiles(self, percentiles: Iterable[float]) -> dict[str, np.ndarray]:
        def at(each: float) -> np.ndarray:
            return self.band.at(*self._by_group(1, lambda scores, rows: [scores.percentile(each, self._weights(rows))]))

        return {percentile_name(each): at(each) for each in percentiles}

    def probability_below(self, threshold: np.ndarray) -> np.ndarray:
        score, (floor, ceiling) = self.band.signed_score(threshold), self.options.limits
        weight = np.ones(len(score)) if self.weight is None else np.where(self.good, self.weight, np.nan)
        (chance,) = self._by_group(1, lambda scores, rows: [scores.signed.cdf(score[rows], weight[rows])])
        return np.select([np.isnan(chance), threshold < floor, threshold >= ceiling], [np.nan, 0.0, 1.0], chance)

    def crps(self, label: np.ndarray) -> np.ndarray:
        known = np.where(np.isfinite(label), label, np.nan)
        points = [self.band.signed_score(each) for each in (known, *self.options.limits)]
        (crps,) = self._by_group(1, lambda scores, rows: [scores.crps(*(each[rows] for each in points))])
        return crps * self.band.scale
