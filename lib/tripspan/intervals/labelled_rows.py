"""The rows that a calibration can rank, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tripspan.errors import InputError
from tripspan.intervals.columns import Columns, column, numbers, row_count, times
from tripspan.intervals.coordinates import Kind, coordinates, kinds_of
from tripspan.intervals.groups import Groups
from tripspan.intervals.options import IntervalOptions, beyond_limits, require_within_limits
from tripspan.intervals.ranks import OrderStatistics
from tripspan.intervals.scores import ARRAYS, Band, usable
from tripspan.intervals.seen import SeenRows, hash_named, hash_scored, identifying
from tripspan.intervals.zero_spread import ZeroSpread


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """`places` says which rows of `source` these are, and `bad_rows` how many of those could not be used."""

    options: IntervalOptions
    source: Columns
    places: np.ndarray
    bad_rows: int
    numbers: dict[str, np.ndarray]
    groups: Any
    kinds: tuple[Kind, ...]
    features: np.ndarray

    @classmethod
    def of(cls, columns: Columns, options: IntervalOptions, kinds: Sequence[Kind] | None = None) -> "LabelledRows":
        """The `kinds` of the difficulty columns are given where the neighbours are fitted already."""
        values = {name: numbers(columns, name) for name in (options.label_col, *options.input_cols)}
        if options.time_col:
            values[options.time_col] = times(columns, options.time_col)
        groups = column(columns, options.group_col) if options.group_col else None
        groups = groups if groups is None or hasattr(groups, "dtype") else np.array(groups, object)
        read = filter(None, (*values, *options.difficulty_cols, options.group_col))
        lengths = {name: row_count(column(columns, name)) for name in read}
        if len(set(lengths.values())) > 1:
            raise InputError(f"The columns differ in length: {lengths}.")
        good, names = usable(options, values.__getitem__, labelled=True), options.difficulty_cols
        kinds = kinds_of(columns, names) if kinds is None else tuple(kinds)
        features = coordinates(columns, names, kinds) if names else np.empty((len(good), 0))
        rows = cls(options, columns, np.arange(len(good)), int((~good).sum()), values, groups, kinds, features)
        return rows if good.all() else rows[good]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, chosen: np.ndarray) -> "LabelledRows":
        return replace(
            self,
            places=self.places[chosen],
            numbers={name: values[chosen] for name, values in self.numbers.items()},
            groups=None if self.groups is None else self.groups[chosen],
            features=self.features[chosen],
        )

    @property
    def label(self) -> np.ndarray:
        return self.numbers[self.options.label_col]

    def band(self, zero: ZeroSpread | None = None) -> Band:
        return Band.of(self.options, self.numbers.__getitem__, ARRAYS, zero)

    def require_within_limits(self) -> None:
        beyond = beyond_limits(self.label, self.options.floor, self.options.ceiling)
        require_within_limits(int(beyond.sum()), len(self), self.options)

    def with_zero_spread(self) -> tuple["LabelledRows", ZeroSpread | None]:
        """The rows to rank, and what to make of a spread of zero."""
        if not self.options.spread_col:
            return self, None
        spread = self.numbers[self.options.spread_col]
        zero = ZeroSpread.fit(
            self.band().absolute_error(self.label),
            spread,
            len(self),
            self.options,
            lambda values, chosen, levels: OrderStatistics.from_scores(values[chosen], levels),
        )
        return self[spread > zero.limit] if zero.unranked_rows else self, zero

    def by_group(self) -> tuple[Groups, list[Any]]:
        """The groups, and an index of the rows that each ranks."""
        if self.groups is None:
            return Groups(other_rows=len(self)), [slice(None)]
        groups = Groups.fit(self.groups, self.options)
        return groups, groups.ranked_members(self.groups)

    def feature_hashes(self) -> np.ndarray:
        """Of the label and the difficulty columns."""
        return hash_scored(self.label, self.features, ())

    def hashes(self, names: Sequence[str] = ()) -> np.ndarray:
        """Of the named columns, or else of the label, the difficulty columns and the predictions."""
        if names:
            return hash_named(self.source, names)[self.places]
        return hash_scored(self.label, self.features, (self.numbers[name] for name in self.options.edge_cols))

    def seen(self) -> SeenRows:
        """Where what calibration reads does not tell the rows apart, their other columns may."""
        seen, names = SeenRows.of(self.hashes()), identifying(self.source)
        return seen if seen.tells_rows_apart else SeenRows.of(self.hashes(names), names)

    def status(self, seen: SeenRows | None) -> np.ndarray | None:
        """None where there is no telling which rows were seen."""
        if seen is None or any(name not in self.source for name in seen.columns):
            return None
        return seen.status(self.hashes(seen.columns))
