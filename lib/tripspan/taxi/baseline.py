"""How long a trip usually takes, against which finished trips tell of the traffic."""

from dataclasses import dataclass, replace

import numpy as np

from tripspan.hashing import uniform
from tripspan.models.perceptron import Examples, Perceptron, Schedule, train
from tripspan.saving import saved
from tripspan.taxi.encoding import Encoder
from tripspan.taxi.situations import COARSE_PLACES, NO_DISTANCE, with_gaps
from tripspan.taxi.trips import Trips, concat, select

_MAX_STEPS, _EPOCHS, _BATCH_ROWS = 1_200, 12, 256
_HUBER_WIDTH = 0.3
_CHUNK_ROWS = 8_192


def _examples(encoder: Encoder, trips: Trips) -> Examples:
    encoded = encoder.encode(trips)
    target = np.log(trips["duration_s"]).astype(np.float32) - encoded.rough_log_s
    return Examples(encoded.numbers.T, encoded.categories, target[:, None])


def _second_fold(trips: Trips) -> np.ndarray:
    return uniform(trips["trip_id"], "fold") >= 0.5


def _with_some_gaps(trips: Trips) -> Trips:
    """A user's history may lack distances or coordinates too, and must still be judged fairly."""
    gaps = np.array([NO_DISTANCE, COARSE_PLACES, 0])[np.searchsorted([0.1, 0.2], uniform(trips["trip_id"], "gaps"))]
    return concat([with_gaps(select(trips, gaps == gap), gap) for gap in np.unique(gaps)])


def _huber_gradient(outputs: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.clip(outputs - target, -_HUBER_WIDTH, _HUBER_WIDTH)


@saved("baseline")
@dataclass(frozen=True)
class Baseline:
    """Two small networks. Each judges the trips of the fold that it never saw, so no residual is flattered."""

    judges: tuple[Perceptron, ...]

    @classmethod
    def fit(cls, encoder: Encoder, trips: Trips, seed: int) -> "Baseline":
        def fit_on(fold: np.ndarray) -> Perceptron:
            steps = min(_MAX_STEPS, _EPOCHS * len(fold) // _BATCH_ROWS)
            schedule = Schedule((48, 32), 4, steps, _BATCH_ROWS, learning_rate=8e-3)
            return train(examples, lambda _: fold, encoder.category_count, 1, _huber_gradient, schedule, seed)

        trips = _with_some_gaps(trips)
        examples, second = _examples(encoder, trips), _second_fold(trips)
        examples = replace(examples, numbers=np.ascontiguousarray(examples.numbers))  # batches pick rows
        return cls((fit_on(np.flatnonzero(second)), fit_on(np.flatnonzero(~second))))

    def slowness(self, encoder: Encoder, trips: Trips) -> np.ndarray:
        """Each trip's log duration over the usual."""
        found, second = np.empty(len(trips["trip_id"]), np.float32), _second_fold(trips)
        for judge, rows in zip(self.judges, (np.flatnonzero(~second), np.flatnonzero(second)), strict=True):
            for start in range(0, len(rows), _CHUNK_ROWS):
                chunk = rows[start : start + _CHUNK_ROWS]
                examples = _examples(encoder, select(trips, chunk))
                found[chunk] = (examples.target - judge.predict(examples.numbers, examples.categories))[:, 0]
        return found
