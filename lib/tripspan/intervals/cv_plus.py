"""CV+ (Barber et al., 2021): every row both trains and calibrates, at the price of a weaker guarantee."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tripspan.intervals.calibration import notes_on
from tripspan.intervals.columns import Columns, numbers
from tripspan.intervals.groups import Groups, members, pool_for
from tripspan.intervals.labelled_rows import LabelledRows
from tripspan.intervals.levels import bound_names, conformal_rank, rows_needed
from tripspan.intervals.options import IntervalOptions
from tripspan.intervals.scores import ARRAYS, Band, held_finite, outward, usable
from tripspan.intervals.zero_spread import ZeroSpread

# Each new row is compared with every training row. This many pairs are held at a time.
BLOCK_PAIRS = 2**19


@dataclass(frozen=True, eq=False)
class CrossScores:
    """For each group, the fold of each training row and its score under the model that left that fold out."""

    options: IntervalOptions
    groups: Groups
    folds: tuple[np.ndarray, ...]
    scores: tuple[np.ndarray, ...]
    bad_rows: int
    zero_spread: ZeroSpread | None = None

    @classmethod
    def fit(cls, columns: Columns, folds: np.ndarray, options: IntervalOptions) -> "CrossScores":
        """`columns` holds out-of-fold predictions."""
        rows = LabelledRows.of(columns, options)
        options.require_rows(len(rows), rows.bad_rows)
        rows.require_within_limits()
        rows, zero = rows.with_zero_spread()
        groups, indices = rows.by_group()
        band, folds = rows.band(zero), folds[rows.places]
        scores = band.missed(rows.label, band.signed_score(rows.label))
        scores = scores if options.two_tailed else np.abs(scores)
        own_folds, own_scores = tuple(folds[own] for own in indices), tuple(held_finite(scores[own]) for own in indices)
        return cls(options, groups, own_folds, own_scores, rows.bad_rows, zero)

    @property
    def notes(self) -> list[str]:
        return notes_on(self.options, self.groups, self.bad_rows)

    def bounds(self, predictions: np.ndarray, columns: Columns, levels: tuple[float, ...]) -> dict[str, np.ndarray]:
        """`predictions` has a column for each fold's model."""
        options = self.options
        number = partial(numbers, {**columns, options.prediction_col: predictions.mean(axis=1)})
        good = usable(options, number)
        scale = np.where(good, Band.of(options, number, ARRAYS, self.zero_spread).scale, np.nan)
        found = np.full((len(levels), 2, len(good)), np.nan)
        for group, own in members(self.groups.number_of(columns.get(options.group_col), len(good))):
            rows = own[good[own]]
            found[:, :, rows] = self._of_group(group, predictions[rows], scale[rows, None], levels)
        found = ARRAYS.clip(found, options.floor, options.ceiling)
        return {
            name: bound
            for level, pair in zip(levels, found, strict=True)
            for name, bound in zip(bound_names(level), pair, strict=True)
        }

    def _of_group(self, group: int, predictions: np.ndarray, scale: np.ndarray, levels: tuple[float, ...]) -> Any:
        """Where the group has too few rows for a level: the wider of its own extremes and the bounds of a pool."""
        two_tailed, counts = self.options.two_tailed, list(map(len, self.scores))
        found = self._among([group], predictions, scale, levels)
        for place, level in enumerate(levels):
            if counts[group] < rows_needed(level, two_tailed):
                lower, upper = self._among(pool_for(counts, level, two_tailed), predictions, scale, (level,))[0]
                narrower = found[max(place - 1, 0)]
                found[place, 0] = np.minimum.reduce([found[place, 0], lower, narrower[0]])
                found[place, 1] = np.maximum.reduce([found[place, 1], upper, narrower[1]])
        return found

    def _among(self, groups: list[int], predictions: np.ndarray, scale: np.ndarray, levels: tuple[float, ...]) -> Any:
        folds, scores = (np.concatenate([each[group] for group in groups]) for each in (self.folds, self.scores))
        two_tailed, size = self.options.two_tailed, max(1, BLOCK_PAIRS // len(scores))
        low, high = (scores, scores) if two_tailed else (-scores, scores)
        ranks = [min(conformal_rank(len(scores), level, two_tailed), len(scores)) for level in levels]
        found = np.empty((len(levels), 2, len(predictions)))
        for block in (slice(start, start + size) for start in range(0, len(predictions), size)):
            centres = predictions[block][:, folds]
            lows, highs = (np.sort(centres + scale[block] * each) for each in (outward(low, -1), outward(high, 1)))
            # Under 50%, the two ranks can pass each other; the medians never do.
            middle = (lows[:, (len(scores) - 1) // 2] + highs[:, len(scores) // 2]) / 2
            for place, rank in enumerate(ranks):
                found[place, :, block] = np.minimum(lows[:, -rank], middle), np.maximum(highs[:, rank - 1], middle)
        return found
