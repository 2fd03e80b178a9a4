"""Rows to be given intervals, with their difficulties and groups looked up once for any number of outputs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tripspan.intervals.groups import members
from tripspan.intervals.levels import bound_names
from tripspan.intervals.options import percentile_name
from tripspan.intervals.ranked import GroupScores, RankedScores
from tripspan.intervals.scores import Band


class NewRows:
    """`band` is NaN in the rows that are unusable, and `group` holds the number of each row's group."""

    def __init__(self, band: Band, weight: np.ndarray | None, group: np.ndarray, scores: GroupScores) -> None:
        self.band, self.group, self.scores, self.weighted = band, group, scores, weight is not None
        self.weight = np.ones(len(group)) if weight is None else weight

    def _by_group(self, outputs: int, answer: Callable[[RankedScores, Any], Iterable[Any]]) -> Any:
        if len(self.scores.ranked) == 1:
            return answer(self.scores.ranked[0], slice(None))
        found = np.empty((outputs, len(self.group)))
        for number, index in members(self.group):
            for output, values in zip(found, answer(self.scores.ranked[number], index), strict=True):
                output[index] = values
        return found

    def _of_each_row(self, table: np.ndarray) -> Any:
        return table if table.shape[-1] == 1 else table[..., self.group]

    def bounds(self, levels: Sequence[float]) -> dict[str, np.ndarray]:
        def weighted(level: float) -> Any:
            return self._by_group(2, lambda scores, rows: scores.bounds(level, self.weight[rows]))

        pairs = map(weighted, levels) if self.weighted else map(self._of_each_row, self.scores.bounds(levels))
        names = [name for level in levels for name in bound_names(level)]
        return dict(zip(names, self.band.bounds(pairs), strict=True))

    def percentiles(self, percentiles: Sequence[float]) -> dict[str, np.ndarray]:
        def weighted(each: float) -> Any:
            return self._by_group(1, lambda scores, rows: [scores.percentile(each, self.weight[rows])])[0]

        found = (
            map(weighted, percentiles)
            if self.weighted
            else map(self._of_each_row, self.scores.percentiles(percentiles))
        )
        return dict(zip(map(percentile_name, percentiles), map(self.band.at, found), strict=True))

    def probability_below(self, threshold: np.ndarray) -> np.ndarray:
        score, (floor, ceiling) = self.band.signed_score(threshold), self.band.options.limits
        (chance,) = self._by_group(1, lambda scores, rows: [scores.signed.cdf(score[rows], self.weight[rows])])
        return np.select([np.isnan(chance), threshold < floor, threshold >= ceiling], [np.nan, 0.0, 1.0], chance)

    def crps(self, label: np.ndarray) -> np.ndarray:
        known = np.where(np.isfinite(label), label, np.nan)
        points = [self.band.signed_score(each) for each in (known, *self.band.options.limits)]
        (crps,) = self._by_group(1, lambda scores, rows: [scores.crps(*(each[rows] for each in points))])
        return crps * self.band.scale
