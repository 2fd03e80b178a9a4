"""Mondrian groups: each large group is calibrated alone, and small, null and unseen ones together, as "other"."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tripspan.errors import InputError
from tripspan.intervals.columns import group_names
from tripspan.intervals.levels import require_rows, rows_needed
from tripspan.intervals.options import IntervalOptions
from tripspan.intervals.ranks import KEEP_ALL_ROWS
from tripspan.saving import saved

MAX_GROUPS = 10_000
# Files and joins change a column's type, and with it how a group is spelt. In lower case, these undo that.
RESPELLINGS = (
    (r"^\s+|\s+$", ""),
    (r"^(true|yes)$", "1"),
    (r"^(false|no)$", "0"),
    (r"^0*(\d+)(\.0*)?$", r"\1"),
    (r"[ t]00:00(:00)?(\.0*)?$", ""),
)
_FLAG_LETTERS = {"t": "1", "y": "1", "f": "0", "n": "0"}


def _respelt(name: str) -> str:
    name = name.lower()
    for pattern, replacement in RESPELLINGS:
        name = re.sub(pattern, replacement, name)
    return name


@saved("groups")
@dataclass(frozen=True)
class Groups:
    """Group i is `names[i]`, and "other" comes last. If `pooled`, "other" was small too, and ranks every row."""

    names: tuple[str, ...] = ()
    other_rows: int = 0
    pooled: bool = False

    @classmethod
    def from_counts(cls, counts: Mapping[str, int], total: int, options: IntervalOptions) -> "Groups":
        least_rows = options.group_rows
        names = tuple(sorted(name for name, count in counts.items() if count >= least_rows))
        if len(names) > MAX_GROUPS:
            raise InputError(
                f"More than {MAX_GROUPS:,} groups have {least_rows:,} rows or more. "
                "Raise min_group_rows, or group by something coarser."
            )
        other_rows = total - sum(counts[name] for name in names)
        return cls(names, other_rows, pooled=bool(names) and other_rows < options.other_rows)

    @classmethod
    def fit(cls, groups: Any, options: IntervalOptions) -> "Groups":
        codes, names = group_names(groups)
        counts: dict[str, int] = {}
        for name, count in zip(names, np.bincount(codes + 1, minlength=len(names) + 1)[1:], strict=True):
            counts[name] = counts.get(name, 0) + int(count)
        return cls.from_counts(counts, len(codes), options)

    @property
    def other(self) -> int:
        return len(self.names)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    @cached_property
    def respelt_numbers(self) -> dict[str, int]:
        """For new rows whose group is not in `numbers`. A spelling that several groups share stands for none."""
        keys = list(map(_respelt, self.names))
        sharing = Counter(keys)
        found = {key: number for number, key in enumerate(keys) if sharing[key] == 1}
        if set(found) == {"0", "1"}:
            found |= {letter: found[digit] for letter, digit in _FLAG_LETTERS.items()}
        return found

    def require_numbered(self) -> None:
        """Called for new rows whose groups are numbers."""
        if self.names and not any(re.fullmatch(r"-?[\d.]+(e[+-]?\d+)?", key) for key in map(_respelt, self.names)):
            raise InputError(
                f"The groups were names at fitting, such as {self.names[0]!r}, and these are numbers or booleans, so "
                "none would be recognised. Give the names."
            )

    def number_of(self, groups: Any, rows: int, respell: bool = True) -> np.ndarray:
        """The number of each row's group."""
        if not self.names:
            return np.full(rows, self.other, np.int16)
        codes, names = group_names(groups)
        numbers = [self.numbers.get(name, self.other) for name in names]
        if respell and self.other in numbers:
            if getattr(getattr(groups, "dtype", None), "kind", "O") in "biuf":
                self.require_numbered()
            numbers = [self.numbers.get(name, self.respelt_numbers.get(_respelt(name), self.other)) for name in names]
        # The code of a missing group is -1, which picks the last entry.
        return np.array([*numbers, self.other], np.int16)[codes]

    def ranked_members(self, groups: Any) -> list[Any]:
        """For each group in order, an index of the calibration rows that it ranks."""
        found: dict[int, Any] = dict(members(self.number_of(groups, len(groups), respell=False)))
        if self.pooled:
            found[self.other] = slice(None)
        return [found[number] for number in range(self.other + 1)]


def members(numbers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each number present, and an index of its rows."""
    order, counts = np.argsort(numbers, kind="stable"), np.bincount(numbers)
    ends = np.cumsum(counts)
    for number in np.flatnonzero(counts):
        yield int(number), order[ends[number] - counts[number] : ends[number]]


def pool_for(counts: Sequence[int], level: float, two_tailed: bool) -> list[int]:
    """Whose scores answer for groups with too few rows for a level: theirs together, else "other", else the largest."""
    needed = rows_needed(level, two_tailed)
    small = [number for number, count in enumerate(counts[:-1]) if count < min(needed, KEEP_ALL_ROWS + 1)]
    for pool in (small, [len(counts) - 1]):
        if sum(counts[number] for number in pool) >= needed:
            return pool
    require_rows(max(counts), (level,), two_tailed)
    return [int(np.argmax(counts))]
