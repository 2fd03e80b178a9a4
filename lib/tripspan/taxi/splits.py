"""Who sees which trips: a split into train, calibration and test, and within it a role."""

from dataclasses import dataclass

import numpy as np

from tripspan.hashing import uniform
from tripspan.taxi.trips import Trips

ROLES = ("fit", "validation", "reference", "rank", "test")
FIT, VALIDATION, REFERENCE, RANK, TEST = range(len(ROLES))
SPLIT_OF_ROLE = ("train", "train", "calibration", "calibration", "test")
TRAIN_SHARE, CALIBRATION_SHARE = 0.6, 0.2
CUT_SHARES = (TRAIN_SHARE, TRAIN_SHARE + CALIBRATION_SHARE)
FIT_SHARE, REFERENCE_SHARE = 0.9, 0.5
MIN_DAYS_FOR_TIME_SPLIT = 14


@dataclass(frozen=True)
class Splitter:
    """`starts` holds the first pickup times of calibration and of test; without them the split is random."""

    seed: int
    starts: np.ndarray | None = None

    def roles(self, trips: Trips) -> np.ndarray:
        ids = trips["trip_id"]
        if self.starts is None:
            split = np.searchsorted(CUT_SHARES, uniform(ids, "split", self.seed), side="right")
        else:
            split = np.searchsorted(self.starts, trips["pickup_time"], side="right")
        second_role_from = np.array([FIT_SHARE, REFERENCE_SHARE, 1.0])[split]
        return (2 * split + (uniform(ids, "role", self.seed) >= second_role_from)).astype(np.int8)


def is_train(roles: np.ndarray) -> np.ndarray:
    return roles <= VALIDATION


def is_calibration(roles: np.ndarray) -> np.ndarray:
    return (roles == REFERENCE) | (roles == RANK)
