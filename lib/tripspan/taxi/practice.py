"""Copies of trips with less known about them, on which models train and are calibrated for such trips."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tripspan.hashing import uniform
from tripspan.taxi import situations
from tripspan.taxi.features import Featurizer
from tripspan.taxi.situations import FULL_HISTORY, GAPS, HISTORIES, NO_HISTORY, THIN_HISTORY
from tripspan.taxi.traffic import Traffic
from tripspan.taxi.trips import COLUMNS, Trips, select

# Trips that really lack something may differ from those that are made to, so where there are enough they count alone.
COMMON_SHARE = 0.05


@dataclass(frozen=True)
class Practice:
    featurizer: Featurizer
    common_gaps: tuple[int, ...]

    @staticmethod
    def common_gaps_of(featurizer: Featurizer, trips: Trips) -> tuple[int, ...]:
        gaps = situations.gaps_in(trips) & ~featurizer.gaps
        return tuple(gap for gap in GAPS if (gaps == gap).mean() >= COMMON_SHARE)

    @property
    def situations(self) -> list[int]:
        possible = [gaps | history for gaps in GAPS if not gaps & self.featurizer.gaps for history in HISTORIES]
        return [situation for situation in possible if situation not in self.common_gaps]

    def copies(self, trips: Trips, in_each: np.ndarray, in_one: np.ndarray, history: Traffic) -> Iterator[Trips]:
        """With features: the rows `in_each` in every situation, and the rows `in_one` in one drawn for them."""
        used = in_each | in_one
        trips, in_each = select(trips, used), in_each[used]
        drawn = (uniform(trips["trip_id"], "situation") * len(self.situations)).astype(int)
        own_gaps = situations.gaps_in(trips) & ~self.featurizer.gaps
        histories = {FULL_HISTORY: history, THIN_HISTORY: history.thinned(situations.THIN_SHARE)}
        histories[NO_HISTORY] = Traffic.none()
        for number, situation in enumerate(self.situations):
            gaps = situations.gaps_of(situation)
            suited = own_gaps == gaps if gaps in self.common_gaps else own_gaps & ~gaps == 0
            rows = suited & (in_each | (drawn == number))
            if rows.any():
                copy = situations.with_gaps(select(trips, rows), gaps)
                known = {name: copy[name] for name in COLUMNS}
                copy |= self.featurizer.features(known, histories[situations.history_of(situation)])
                yield copy | {"situation": np.full(rows.sum(), situation, np.int8)}
