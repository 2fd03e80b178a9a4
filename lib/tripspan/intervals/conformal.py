"""Split conformal calibration on arrays."""

from typing import Any

import numpy as np

from tripspan.errors import InputError
from tripspan.intervals.calibration import Calibration
from tripspan.intervals.columns import Columns, column, numbers
from tripspan.intervals.groups import Groups
from tripspan.intervals.halves import choose_references
from tripspan.intervals.neighbours import Neighbours
from tripspan.intervals.new_rows import band_of, features_of
from tripspan.intervals.options import IntervalOptions
from tripspan.intervals.ranked import RankedScores
from tripspan.intervals.ranks import OrderStatistics
from tripspan.intervals.scores import Band, usable


def calibrate(columns: Columns, options: IntervalOptions, neighbours: Any = None) -> Calibration:
    """Rank labelled rows that the model has not seen. If it takes neighbours and none are given, half become those."""
    rows, bad_rows = usable_rows(columns, options)
    reference_rows = 0
    if options.difficulty_cols and neighbours is None:
        chosen = choose_references(rows, options)
        references, rows, reference_rows = _take(rows, chosen), _take(rows, ~chosen), int(chosen.sum())
        options.require_rows(len(chosen) - reference_rows, bad_rows, reference_rows)
        error = Band.of(options, lambda name: numbers(references, name)).absolute_error(references[options.label_col])
        neighbours = Neighbours.fit(features_of(references, options), error, options.neighbours)
    label = rows[options.label_col]
    options.require_rows(len(label), bad_rows, reference_rows)
    scores = band_of(rows, options, neighbours)[0].scores(label)
    weight = numbers(rows, options.weight_col) if options.weight_col else None

    def rank(index: Any) -> RankedScores:
        own, levels = None if weight is None else weight[index], options.ranked_levels
        return RankedScores({kind: OrderStatistics.from_scores(scores[kind][index], levels, own) for kind in scores})

    groups, members = group_rows(rows, options)
    return Calibration(options, groups, tuple(map(rank, members)), neighbours, bad_rows, reference_rows)


def usable_rows(columns: Columns, options: IntervalOptions) -> tuple[dict[str, Any], int]:
    """The rows that can be ranked, and the number that cannot."""
    rows: dict[str, Any] = {name: numbers(columns, name) for name in (options.label_col, *options.input_cols)}
    if options.group_col:
        groups = column(columns, options.group_col)
        rows[options.group_col] = groups if hasattr(groups, "dtype") else np.array(groups, object)
    lengths = {name: len(values) for name, values in rows.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The columns differ in length: {lengths}.")
    good = usable(options, lambda name: numbers(rows, name), labelled=True)
    return rows if good.all() else _take(rows, good), int((~good).sum())


def group_rows(rows: dict[str, Any], options: IntervalOptions) -> tuple[Groups, list[Any]]:
    """The groups, and an index of the rows that each ranks."""
    if not options.group_col:
        return Groups(other_rows=len(rows[options.label_col])), [slice(None)]
    groups = Groups.fit(rows[options.group_col], options.group_rows)
    return groups, groups.ranked_members(rows[options.group_col])


def _take(rows: dict[str, Any], chosen: np.ndarray) -> dict[str, Any]:
    return {name: values[chosen] for name, values in rows.items()}
