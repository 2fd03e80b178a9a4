"""Mondrian groups: each large group is calibrated alone, and small, null and unseen ones together, as "other"."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tripspan.errors import InputError
from tripspan.intervals.columns import group_names
from tripspan.saving import saved

MAX_GROUPS = 10_000


@saved("groups")
@dataclass(frozen=True)
class Groups:
    """Group i is `names[i]`, and "other" comes last. If `pooled`, "other" was small too, and ranks every row."""

    names: tuple[str, ...] = ()
    other_rows: int = 0
    pooled: bool = False

    @classmethod
    def from_counts(cls, counts: Mapping[str, int], total: int, least_rows: int) -> "Groups":
        names = tuple(sorted(name for name, count in counts.items() if count >= least_rows))
        if len(names) > MAX_GROUPS:
            raise InputError(
                f"More than {MAX_GROUPS:,} groups have {least_rows:,} rows or more. "
                "Raise min_group_rows, or group by something coarser."
            )
        other_rows = total - sum(counts[name] for name in names)
        return cls(names, other_rows, pooled=bool(names) and other_rows < least_rows)

    @classmethod
    def fit(cls, groups: Any, least_rows: int) -> "Groups":
        codes, names = group_names(groups)
        counts: dict[str, int] = {}
        for name, count in zip(names, np.bincount(codes + 1, minlength=len(names) + 1)[1:], strict=True):
            counts[name] = counts.get(name, 0) + int(count)
        return cls.from_counts(counts, len(codes), least_rows)

    @property
    def other(self) -> int:
        return len(self.names)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    def members(self, groups: Any) -> Iterator[tuple[int, Any]]:
        """The number of each group present, and an index of its rows."""
        if not self.names:
            yield self.other, slice(None)
            return
        codes, names = group_names(groups)
        # The code of a missing group is -1, which picks the last entry.
        numbers = np.array([*(self.numbers.get(name, self.other) for name in names), self.other], np.int16)[codes]
        order, counts = np.argsort(numbers, kind="stable"), np.bincount(numbers)
        ends = np.cumsum(counts)
        for number in np.flatnonzero(counts):
            yield int(number), order[ends[number] - counts[number] : ends[number]]

    def ranked_members(self, groups: Any) -> list[Any]:
        """For each group in order, an index of the calibration rows that it ranks."""
        found = dict(self.members(groups))
        if self.pooled:
            found[self.other] = slice(None)
        return [found[number] for number in range(self.other + 1)]
