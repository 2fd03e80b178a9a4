"""A fitted conformal calibration: the state that the Spark and array faces share, save and score with."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tripspan.intervals.columns import Columns, column, numbers
from tripspan.intervals.coordinates import NUMBER, Kind, coordinates
from tripspan.intervals.groups import Groups
from tripspan.intervals.levels import check_levels
from tripspan.intervals.new_rows import NewRows
from tripspan.intervals.options import IntervalOptions, check_percentiles, threshold_name
from tripspan.intervals.ranked import GroupScores, RankedScores
from tripspan.intervals.scores import ARRAYS, Band, usable
from tripspan.intervals.seen import SeenRows
from tripspan.intervals.zero_spread import ZeroSpread
from tripspan.saving import saved


@saved("calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    """`columns` is a dict of arrays or a pandas frame, with the names in `options`. Unusable rows come back as NaN."""

    options: IntervalOptions
    groups: Groups
    # One for each of `groups.names`, then one for "other", which without groups is every row.
    ranked: tuple[RankedScores, ...]
    # Neighbours or PartitionedNeighbours, where `options.difficulty_cols` is set.
    neighbours: Any = None
    bad_rows: int = 0
    reference_rows: int = 0
    # What each of `options.difficulty_cols` holds. Where none are given, numbers.
    kinds: tuple[Kind, ...] = ()
    zero_spread: ZeroSpread | None = None
    # For `update`: the rows behind this calibration, its neighbours and its model, where they are known.
    seen: SeenRows | None = None
    seen_by_neighbours: SeenRows | None = None
    seen_in_training: SeenRows | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "kinds", self.kinds or (NUMBER,) * len(self.options.difficulty_cols))

    @cached_property
    def group_scores(self) -> GroupScores:
        return GroupScores(self.ranked, self.options.two_tailed)

    @property
    def rows(self) -> int:
        """How many rows were ranked."""
        return self.groups.other_rows + sum(scores.count for scores in self.ranked[:-1])

    def bounds(self, columns: Columns, levels: Iterable[float] | None = None) -> dict[str, np.ndarray]:
        """`lower_90`, `upper_90`, ... at the fitted levels or at any others."""
        return self._rows(columns).bounds(self.options.confidence if levels is None else check_levels(levels))

    def percentiles(self, columns: Columns, percentiles: Iterable[float]) -> dict[str, np.ndarray]:
        asked = replace(self.options, percentiles=check_percentiles(percentiles))
        asked.require_rows(max(scores.count for scores in self.ranked))
        return self._rows(columns).percentiles(asked.percentiles)

    def probability_below(self, columns: Columns, threshold: float | np.ndarray) -> np.ndarray:
        """The chance that the label is at or under a threshold: one for all rows, or one for each."""
        self.options.require_distribution()
        return self._rows(columns).probability_below(np.asarray(threshold, float))

    def crps(self, columns: Columns) -> np.ndarray:
        """The continuous ranked probability score of each labelled row."""
        self.options.require_distribution()
        return self._rows(columns).crps(numbers(columns, self.options.label_col))

    def outputs(self, columns: Columns) -> dict[str, np.ndarray]:
        """All of `options.output_cols`. CRPS is NaN where there is no label."""
        options, rows = self.options, self._rows(columns)
        found = rows.bounds(options.confidence) | rows.percentiles(options.percentiles)
        for threshold in options.thresholds:
            values = numbers(columns, threshold) if isinstance(threshold, str) else np.asarray(threshold, float)
            found[threshold_name(threshold)] = rows.probability_below(values)
        if options.crps:
            labelled = options.label_col in columns
            found["crps"] = rows.crps(numbers(columns, options.label_col) if labelled else np.asarray(np.nan))
        return found

    def _rows(self, columns: Columns) -> NewRows:
        options = self.options
        values = {name: numbers(columns, name) for name in options.input_cols}
        good = usable(options, values.__getitem__)
        if not good.all():
            values = {name: np.where(good, each, np.nan) for name, each in values.items()}
        band = Band.of(options, values.__getitem__, ARRAYS, self.zero_spread)
        if options.difficulty_cols:
            band = band.scaled(self.neighbours.difficulty(coordinates(columns, options.difficulty_cols, self.kinds)))
        group = self.groups.number_of(column(columns, options.group_col) if options.group_col else None, len(good))
        return NewRows(band, values[options.weight_col] if options.weight_col else None, group, self.group_scores)

    @property
    def notes(self) -> list[str]:
        return notes_on(self.options, self.groups, self.bad_rows)

    def summary(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "bad_rows": self.bad_rows,
            "reference_rows": self.reference_rows,
            "groups": {name: scores.count for name, scores in zip(self.groups.names, self.ranked, strict=False)},
            "other_rows": self.groups.other_rows,
            "pooled": bool(self.options.group_col) and (self.groups.pooled or not self.groups.names),
        }


def notes_on(options: IntervalOptions, groups: Groups, bad_rows: int) -> list[str]:
    """What a user should know before trusting the bounds."""
    notes = []
    if bad_rows:
        notes.append(
            f"{bad_rows:,} calibration rows were left out for a null, NaN or infinite value, "
            "or a negative spread or weight."
        )
    if options.group_col and not groups.names:
        notes.append(f"No group has {options.group_rows:,} calibration rows, so all groups are pooled.")
    if groups.pooled and groups.other_rows:
        notes.append(
            f"Small and null groups hold {groups.other_rows:,} calibration rows together, under "
            f"{options.other_rows:,}, so they and unseen groups get the pooled bounds of all rows."
        )
    return notes
