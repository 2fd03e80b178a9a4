"""Follow drift by reading each quantile at the level that recent outcomes say it really has.

An outcome's conformal probability (the calibrated chance of a value at or under it) is uniform while nothing drifts.
Its recent distribution, pulled toward uniform, maps a promised probability to the one to look up, and back.
"""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

# Even on the normal scale, so fine in the tails.
EDGES = np.array([0, *map(NormalDist().cdf, np.linspace(-3.6, 3.6, 73)), 1])
PRIOR_ROWS = 1_000
_YEAR_S = 365 * 86_400


def drift_allowance(age_s: np.ndarray, in_a_year: float) -> np.ndarray:
    """The share by which to widen bounds for drift that no outcome has shown. It grows as a random walk does."""
    return in_a_year * np.sqrt(np.maximum(age_s, 0) / _YEAR_S)


@dataclass(frozen=True)
class Tally:
    """Outcomes counted by period (in rising order) and by bin of conformal probability."""

    periods: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, period: np.ndarray, probability: np.ndarray) -> "Tally":
        periods, row = np.unique(period, return_inverse=True)
        counts = np.zeros((len(periods), len(EDGES) - 1), np.int64)
        np.add.at(counts, (row, np.searchsorted(EDGES[1:-1], probability)), 1)
        return cls(periods, counts)

    @cached_property
    def _running(self) -> np.ndarray:
        return np.pad(self.counts, ((1, 0), (1, 0))).cumsum(axis=0).cumsum(axis=1)

    def window(self, end: np.ndarray, length: int) -> "Tracked":
        """For each row, the outcomes of the `length` periods before its `end`."""
        ends, row = np.unique(end, return_inverse=True)
        before, until = self._running[self.periods.searchsorted([ends - length, ends])]
        recent = until - before
        weight = recent[:, -1] + PRIOR_ROWS
        return Tracked((recent + PRIOR_ROWS * EDGES) / weight[:, None], row, PRIOR_ROWS / weight[row])


@dataclass(frozen=True)
class Tracked:
    """`achieved[row]` is the share of that row's recent outcomes under each of EDGES."""

    achieved: np.ndarray
    row: np.ndarray
    # For each row, the share of a drift that the pull toward uniform leaves uncorrected.
    untracked: np.ndarray

    def to_look_up(self, promised: np.ndarray) -> np.ndarray:
        """An array of promised probabilities by rows."""
        return np.array([np.interp(promised, shares, EDGES) for shares in self.achieved]).T[:, self.row]

    def really(self, looked_up: np.ndarray) -> np.ndarray:
        """The inverse, for one probability per row."""
        left = np.searchsorted(EDGES[1:-1], looked_up)
        start, end = self.achieved[self.row, left], self.achieved[self.row, left + 1]
        return start + (end - start) * (looked_up - EDGES[left]) / np.diff(EDGES)[left]
