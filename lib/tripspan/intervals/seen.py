"""Which labelled rows a model has met before, told by hashes of their values, of which a bounded sample is kept."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tripspan.errors import InputError
from tripspan.hashing import hash_columns, uniform, xxhash64
from tripspan.intervals.columns import Columns
from tripspan.saving import saved

MAX_HASHES = 2**18
NEW, SEEN, UNSAMPLED = STATUSES = range(3)
# Where more rows than this equal another by chance, setting the matches aside would leave the unusual ones.
_MAX_CHANCE = 0.05
_BLOCK_CELLS = 2**20


def canonical(values: np.ndarray) -> np.ndarray:
    """The bits of some doubles. Spark takes -0.0 for 0.0, and has one null for all that is missing."""
    return np.where(np.isfinite(values), values + 0.0, np.nan).view(np.int64)


def _rounded(values: np.ndarray) -> np.ndarray:
    """A prediction's last digits depend on the machine and the batch."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(float)


def hash_scored(label: np.ndarray, features: np.ndarray, predictions: Iterable[np.ndarray]) -> np.ndarray:
    return xxhash64(*map(canonical, [label, *features.T, *map(_rounded, predictions)]))


def hash_values(values: Any) -> np.ndarray:
    """A column of any type. Equal numbers agree, whether they are held as integers or as floats."""
    import pandas as pd

    if len(getattr(values, "shape", ())) > 1:
        return hash_rows(values)
    series = pd.Series(values)
    if series.dtype.kind in "biuf":
        floats = series.to_numpy(float, na_value=np.nan)
        return hash_columns(canonical(np.where(floats == np.rint(floats), floats, _rounded(floats))))
    if series.dtype.kind in "mM":
        return series.to_numpy(f"{series.dtype.kind}8[us]").view(np.int64)
    return pd.util.hash_array(series.astype(str).to_numpy(object)).view(np.int64)


def hash_rows(table: Any) -> np.ndarray:
    """A frame, an array, a sparse matrix or a list of texts."""
    import pandas as pd

    if hasattr(table, "tocsr"):
        return hash_values(table.tocsr() @ uniform(np.arange(table.shape[1]), "column"))
    if not isinstance(table, pd.DataFrame):
        cells = np.asarray(table) if hasattr(table, "__array__") else np.array(table, object)
        table = pd.DataFrame(cells.reshape(len(cells), -1)).infer_objects()
    numeric = np.array([kind.kind in "biuf" for kind in table.dtypes], bool)
    factors = hash_columns(np.arange(numeric.sum())).view(np.uint64) | np.uint64(1)
    sums, step = np.empty(len(table), np.uint64), max(1, _BLOCK_CELLS // len(numeric))
    for start in range(0, len(table), step):
        bits = canonical(table.iloc[start : start + step].iloc[:, numeric].to_numpy(float, na_value=np.nan))
        # A round number's low bits are all zero, and a product would keep them so.
        sums[start : start + step] = (bits ^ bits >> 32).view(np.uint64) @ factors
    return hash_columns(sums.view(np.int64), *(hash_values(values) for _, values in table.iloc[:, ~numeric].items()))


def identifying(names: Iterable[Any]) -> list[str]:
    """The columns that belong to a row. A leading underscore marks one that describes how or when it was read."""
    return [name for name in names if isinstance(name, str) and not name.startswith("_")]


def hash_named(columns: Columns, names: Sequence[str]) -> np.ndarray:
    return hash_columns(*(hash_values(columns[name]) for name in names))


def sample_share(rows: int) -> float:
    return min(1.0, MAX_HASHES / max(rows, 1))


def in_sample(hashes: Any, share: float) -> Any:
    """For an array or a Spark column."""
    return hashes / 2.0**64 + 0.5 <= share


@saved("seen_rows")
@dataclass(frozen=True, eq=False)
class SeenRows:
    """The distinct hashes among `share` of all possible ones. `chance` is how often a row equals another one."""

    hashes: np.ndarray
    share: float
    chance: float
    # The columns that were hashed, where those that calibration reads did not tell the rows apart.
    columns: tuple[str, ...] = ()

    @classmethod
    def of(cls, hashes: np.ndarray, columns: Sequence[str] = ()) -> "SeenRows":
        sample = hashes[in_sample(hashes, sample_share(len(hashes)))]
        return cls.from_sample(*np.unique(sample, return_counts=True), len(hashes), columns)

    @classmethod
    def from_sample(cls, hashes: np.ndarray, counts: np.ndarray, rows: int, columns: Sequence[str] = ()) -> "SeenRows":
        share = sample_share(rows)
        # A very common row is in the sample with all its copies or with none, so only the single ones are counted.
        return cls(hashes, share, max(0.0, 1 - int((counts == 1).sum()) / (share * max(rows, 1))), tuple(columns))

    @property
    def tells_rows_apart(self) -> bool:
        return self.chance <= _MAX_CHANCE

    def status(self, hashes: np.ndarray) -> np.ndarray:
        return np.where(in_sample(hashes, self.share), np.isin(hashes, self.hashes), UNSAMPLED).astype(np.int8)

    def overlaps(self, counts: Sequence[int]) -> bool:
        """Whether more rows match than chance explains. `counts` has the rows of each status."""
        sampled = counts[NEW] + counts[SEEN]
        variance = sampled * self.chance * (1 - self.chance) * (1 + sampled / max(len(self.hashes), 1))
        return counts[SEEN] > sampled * self.chance + 4 * math.sqrt(variance) + 0.01 * sampled

    def new_statuses(self, counts: Sequence[int]) -> tuple[int, ...] | None:
        """The statuses of the rows that count as new, or None if that cannot be told."""
        if self.tells_rows_apart and (self.share == 1 or self.overlaps(counts)):
            return (NEW,)
        # Where most rows match by chance, an overlap would not show.
        return None if self.overlaps(counts) or self.chance > 0.5 else tuple(STATUSES)

    def joined(self, other: "SeenRows") -> "SeenRows":
        hashes, share = np.union1d(self.hashes, other.hashes), min(self.share, other.share)
        share *= sample_share(int(in_sample(hashes, share).sum()))
        return replace(
            self, hashes=hashes[in_sample(hashes, share)], share=share, chance=max(self.chance, other.chance)
        )


def count_statuses(status: np.ndarray) -> list[int]:
    return np.bincount(status, minlength=len(STATUSES)).tolist()


def training_rows_error(counts: Sequence[int], remedy: str) -> InputError:
    share = counts[SEEN] / (counts[NEW] + counts[SEEN])
    return InputError(
        f"The model was trained on about {share:.0%} of these rows, and their errors are smaller than those of "
        f"new rows. {remedy}"
    )


def drops_training_rows(trained: SeenRows, counts: Sequence[int]) -> bool:
    """Whether an update can leave its training rows out. If it has some and cannot, it is refused."""
    exact = trained.share == 1 and trained.tells_rows_apart and counts[NEW] > 0
    if not exact and trained.overlaps(counts):
        raise training_rows_error(counts, "Give `update` only rows that came after them.")
    return exact and counts[SEEN] > 0
