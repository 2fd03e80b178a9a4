"""Space divided into cells around k-means centroids, and how many of them a search has to probe."""

import math
from dataclasses import dataclass

import numpy as np

from tripspan.intervals.nearest import closest, nearest
from tripspan.saving import saved

# Up to this many references, comparing with them all costs no more than choosing among cells.
EXACT_ROWS = 5_000
MAX_CELLS = 4_096
SAMPLE_ROWS_PER_CELL = 32
ROUNDS = 5

TRIAL_QUERIES = 1_000
# Both leave a margin over a recall of 0.95 for rows that have drifted away from the references.
TRIAL_RECALL = 0.975
MIN_PROBES = 4


@saved("cells")
@dataclass(frozen=True, eq=False)
class Cells:
    """Cells with close numbers lie close together, so a range of them is a region."""

    centroids: np.ndarray
    probes: int

    def __len__(self) -> int:
        return len(self.centroids)

    @classmethod
    def single(cls, columns: int) -> "Cells":
        return cls(np.zeros((1, columns), np.int32), 1)

    @classmethod
    def fit(cls, sample: np.ndarray, rows: int, k: int) -> "Cells":
        """Cells for `rows` references, from a shuffled sample of their points."""
        trials, training = sample[:TRIAL_QUERIES], sample[TRIAL_QUERIES:]
        count = min(math.isqrt(2 * rows), rows // (4 * k), len(training) // SAMPLE_ROWS_PER_CELL, MAX_CELLS)
        if rows <= EXACT_ROWS or count <= MIN_PROBES:
            return cls.single(sample.shape[1])
        centroids = _k_means(training[: 2 * count * SAMPLE_ROWS_PER_CELL], count)
        # The sample is sparser than the references: its few nearest reach as far as their k.
        needed = _probes_needed(centroids, trials, training, math.ceil(k * len(sample) / rows))
        return cls(centroids, min(max(needed, MIN_PROBES), len(centroids)))

    def home(self, points: np.ndarray) -> np.ndarray:
        return closest(points, self.centroids, 1)[:, 0]

    def to_probe(self, points: np.ndarray) -> np.ndarray:
        """The cells to search for each point, closest first."""
        return closest(points, self.centroids, self.probes)


def _k_means(points: np.ndarray, count: int) -> np.ndarray:
    """Lloyd's algorithm, kept on the lattice so that every machine finds the same centroids."""
    from scipy.cluster.hierarchy import leaves_list, ward

    centroids = points[:count]
    for _ in range(ROUNDS):
        homes = closest(points, centroids, 1)[:, 0]
        sizes = np.bincount(homes)
        sums = np.column_stack([np.bincount(homes, column) for column in points.T])
        centroids = np.rint(sums[sizes > 0] / sizes[sizes > 0, None]).astype(np.int32)
    # With no cell empty, every search finds a neighbour.
    centroids = centroids[np.unique(closest(points, centroids, 1))]
    return centroids[leaves_list(ward(centroids))] if len(centroids) > 2 else centroids


def _probes_needed(centroids: np.ndarray, trials: np.ndarray, points: np.ndarray, k: int) -> int:
    """How many cells, closest first, hold nearly all the true neighbours of the trial points."""
    everywhere = np.zeros((len(trials), 1), np.int32)
    neighbours, _ = nearest(trials, everywhere, points, np.array([0, len(points)]), k)
    homes = closest(points[neighbours.ravel()], centroids, 1).reshape(neighbours.shape)
    order, _ = nearest(trials, everywhere, centroids, np.array([0, len(centroids)]), len(centroids))
    ranks = np.take_along_axis(order.argsort(axis=1), homes, axis=1)
    return int(np.quantile(ranks, TRIAL_RECALL, method="higher")) + 1
