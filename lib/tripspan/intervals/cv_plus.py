"""CV+ (Barber et al., 2021): every row both trains and calibrates, at the price of a weaker guarantee."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tripspan.intervals.calibration import notes_on
from tripspan.intervals.columns import Columns, numbers
from tripspan.intervals.conformal import group_rows, usable_rows
from tripspan.intervals.groups import Groups
from tripspan.intervals.levels import bound_names, conformal_rank, require_rows
from tripspan.intervals.options import IntervalOptions
from tripspan.intervals.scores import ARRAYS, Band, usable

# Each new row is compared with every training row. This many pairs are held at a time.
BLOCK_PAIRS = 2**20


@dataclass(frozen=True, eq=False)
class CrossScores:
    """For each group, the fold of each training row and its signed score under the model that left that fold out."""

    options: IntervalOptions
    groups: Groups
    folds: tuple[np.ndarray, ...]
    scores: tuple[np.ndarray, ...]
    bad_rows: int

    @classmethod
    def fit(cls, columns: Columns, folds: np.ndarray, options: IntervalOptions) -> "CrossScores":
        """`columns` holds out-of-fold predictions."""
        rows, bad_rows = usable_rows(columns, options)
        folds = folds[usable(options, lambda name: numbers(columns, name), labelled=True)]
        options.require_rows(len(folds), bad_rows)
        scores = Band.of(options, lambda name: numbers(rows, name)).signed_score(rows[options.label_col])
        groups, members = group_rows(rows, options)
        own_folds, own_scores = (tuple(each[own] for own in members) for each in (folds, scores))
        return cls(options, groups, own_folds, own_scores, bad_rows)

    @property
    def notes(self) -> list[str]:
        return notes_on(self.options, self.groups, self.bad_rows)

    def bounds(self, predictions: np.ndarray, columns: Columns, levels: tuple[float, ...]) -> dict[str, np.ndarray]:
        """`predictions` has a column for each fold's model."""
        options, rows = self.options, np.arange(len(predictions))
        values = {**columns, options.prediction_col: predictions.mean(axis=1)}
        good = usable(options, lambda name: numbers(values, name))
        scale = np.where(good, Band.of(options, lambda name: numbers(values, name)).scale, np.nan)
        found = np.full((len(levels), 2, len(rows)), np.nan)
        for number, own in self.groups.members(columns.get(options.group_col)):
            members = rows[own][good[own]]
            size = max(1, BLOCK_PAIRS // len(self.folds[number]))
            for block in np.split(members, range(size, len(members), size)):
                found[:, :, block] = self._block(number, predictions[block], scale[block, None], levels)
        found = ARRAYS.clip(found, options.floor, options.ceiling)
        return {
            name: bound
            for level, pair in zip(levels, found, strict=True)
            for name, bound in zip(bound_names(level), pair, strict=True)
        }

    def _block(self, number: int, predictions: np.ndarray, scale: np.ndarray, levels: tuple[float, ...]) -> Any:
        scores, two_tailed = self.scores[number], self.options.two_tailed
        require_rows(len(scores), levels, two_tailed)
        centres = predictions[:, self.folds[number]]
        highs = np.sort(centres + scale * (scores if two_tailed else np.abs(scores)))
        lows = highs if two_tailed else np.sort(centres - scale * np.abs(scores))
        ranks = [conformal_rank(len(scores), level, two_tailed) for level in levels]
        # Under 50%, the two ranks can pass each other; the medians never do.
        middle = (lows[:, (len(scores) - 1) // 2] + highs[:, len(scores) // 2]) / 2
        return [(np.minimum(lows[:, -rank], middle), np.maximum(highs[:, rank - 1], middle)) for rank in ranks]
