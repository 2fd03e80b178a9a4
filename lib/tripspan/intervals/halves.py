"""Which calibration rows serve as neighbours, and which are ranked: half each, by a hash of their values.

Hashing the values alone would send all copies of a row to one side, and where rows repeat (few distinct features,
whole-number labels) the ranked rows would then be unlike new ones. So each copy is numbered, and its number hashed too.
"""

from collections.abc import Iterable

import numpy as np

from tripspan.hashing import hash_columns, uniform
from tripspan.intervals.columns import Columns, column, group_names, numbers
from tripspan.intervals.options import IntervalOptions


def identity_cols(options: IntervalOptions) -> tuple[str, ...]:
    """Predictions are left out: their last digit depends on the machine that made them."""
    return (options.label_col, *options.difficulty_cols)


def tie_cols(options: IntervalOptions) -> tuple[str, ...]:
    """With the group after them, these order the copies."""
    return tuple(name for name in options.input_cols if name not in options.difficulty_cols)


def identities(values: Iterable[np.ndarray]) -> np.ndarray:
    # Adding zero turns -0.0 into 0.0, which Spark takes for the same value.
    return hash_columns(*((each + 0.0).view(np.int64) for each in values))


def is_reference(identity: np.ndarray, copy: np.ndarray, seed: int) -> np.ndarray:
    return uniform(hash_columns(identity, copy), "reference", seed) < 0.5


def choose_references(columns: Columns, options: IntervalOptions) -> np.ndarray:
    identity = identities([numbers(columns, name) for name in identity_cols(options)])
    _, place, counts = np.unique(identity, return_inverse=True, return_counts=True)
    repeated = np.flatnonzero(counts[place] > 1)
    keys = [place[repeated], *(numbers(columns, name)[repeated] for name in tie_cols(options))]
    if options.group_col:
        codes, names = group_names(column(columns, options.group_col))
        alphabetical = np.unique(np.array(names, str), return_inverse=True)[1]
        keys.append(np.append(alphabetical, -1)[codes[repeated]])
    order = repeated[np.lexsort(keys[::-1])]
    copy = np.zeros(len(identity), np.int64)
    copy[order] = np.arange(len(order)) - np.searchsorted(place[order], place[order])
    return is_reference(identity, copy, options.neighbours.seed)
