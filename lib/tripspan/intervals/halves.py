"""Which calibration rows serve as neighbours, and which are ranked: half each, by time or by a hash of their values.

Hashing the values alone would send all copies of a row to one side, and where rows repeat (few distinct features,
whole-number labels) the ranked rows would then be unlike new ones. So each copy is numbered, and its number hashed too.
Predictions are not hashed: their last digit depends on the machine that made them.
"""

from collections.abc import Iterable

import numpy as np

from tripspan.hashing import hash_columns, uniform
from tripspan.intervals.columns import group_names
from tripspan.intervals.labelled_rows import LabelledRows
from tripspan.intervals.ranks import OrderStatistics
from tripspan.intervals.seen import canonical
from tripspan.intervals.time_order import is_late


def identities(values: Iterable[np.ndarray]) -> np.ndarray:
    return hash_columns(*map(canonical, values))


def is_reference(identity: np.ndarray, copy: np.ndarray, seed: int) -> np.ndarray:
    return uniform(hash_columns(identity, copy), "reference", seed) < 0.5


def choose_references(rows: LabelledRows) -> np.ndarray:
    options = rows.options
    if options.time_col:
        time = rows.numbers[options.time_col]
        return ~is_late(time, OrderStatistics.from_scores(time), 0.5)
    identity = identities([rows.label, *rows.features.T])
    _, place, counts = np.unique(identity, return_inverse=True, return_counts=True)
    repeated = np.flatnonzero(counts[place] > 1)
    # The other inputs, and then the group, order the copies.
    keys = [place[repeated], *(rows.numbers[name][repeated] for name in options.input_cols)]
    if options.group_col:
        codes, names = group_names(rows.groups)
        alphabetical = np.unique(np.array(names, str), return_inverse=True)[1]
        keys.append(np.append(alphabetical, -1)[codes[repeated]])
    order = repeated[np.lexsort(keys[::-1])]
    copy = np.zeros(len(identity), np.int64)
    copy[order] = np.arange(len(order)) - np.searchsorted(place[order], place[order])
    return is_reference(identity, copy, options.neighbours.seed)
