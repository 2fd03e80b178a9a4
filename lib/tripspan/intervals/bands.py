"""Scores ranked apart by size of prediction, so that the smallest and the largest cover as well as the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tripspan.intervals.levels import rows_needed
from tripspan.intervals.ranks import OrderStatistics
from tripspan.saving import saved

CUT_SHARES = (0.1, 0.35, 0.65, 0.9)
# With fewer rows, a band's own quantiles are noisier than the differences that they would mend.
MIN_BAND_ROWS = 3_000


@saved("bands")
@dataclass(frozen=True)
class Bands:
    edges: np.ndarray
    ranked: tuple[OrderStatistics, ...]

    @classmethod
    def fit(cls, prediction: np.ndarray, scores: np.ndarray, levels: Sequence[float]) -> "Bands":
        edges = np.quantile(prediction, CUT_SHARES)
        least = max(MIN_BAND_ROWS, rows_needed(max(levels), two_tailed=True))
        if np.bincount(edges.searchsorted(prediction), minlength=len(edges) + 1).min() < least:
            edges = edges[:0]
        band = edges.searchsorted(prediction)
        return cls(
            edges, tuple(OrderStatistics.from_scores(scores[band == at], levels) for at in range(len(edges) + 1))
        )

    @property
    def count(self) -> int:
        return sum(ranked.count for ranked in self.ranked)

    def members(self, prediction: np.ndarray, rows: np.ndarray) -> Iterator[tuple[OrderStatistics, np.ndarray]]:
        """Each band that holds any of `rows`, with those that it holds."""
        band = self.edges.searchsorted(prediction[rows])
        for at in np.flatnonzero(np.bincount(band)):
            yield self.ranked[at], rows[band == at]
