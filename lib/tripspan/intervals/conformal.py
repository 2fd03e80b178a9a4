"""Split conformal calibration on arrays."""

from dataclasses import replace
from typing import Any

from tripspan.intervals.calibration import Calibration
from tripspan.intervals.columns import Columns
from tripspan.intervals.halves import choose_references
from tripspan.intervals.labelled_rows import LabelledRows
from tripspan.intervals.neighbours import Neighbours
from tripspan.intervals.options import IntervalOptions
from tripspan.intervals.ranked import RankedScores
from tripspan.intervals.ranks import OrderStatistics
from tripspan.intervals.seen import SeenRows


def calibrate(columns: Columns, options: IntervalOptions, neighbours: Any = None) -> Calibration:
    """Rank labelled rows that the model has not seen. If it takes neighbours and none are given, half become those."""
    rows = LabelledRows.of(columns, options)
    return replace(rank(rows, neighbours), seen=rows.seen())


def rank(rows: LabelledRows, neighbours: Any = None) -> Calibration:
    options, reference_rows, seen_by_neighbours = rows.options, 0, None
    options.require_rows(len(rows), rows.bad_rows)
    rows.require_within_limits()
    if options.difficulty_cols and neighbours is None:
        chosen = choose_references(rows)
        references, rows, reference_rows = rows[chosen], rows[~chosen], int(chosen.sum())
        options.require_rows(len(rows), rows.bad_rows, reference_rows)
        error = references.band().absolute_error(references.label)
        neighbours = Neighbours.fit(references.features, error, options.search_options)
        seen_by_neighbours = SeenRows.of(references.feature_hashes())
    rows, zero = rows.with_zero_spread()
    band = rows.band(zero)
    if options.difficulty_cols:
        band = band.scaled(neighbours.difficulty(rows.features))
    scores, weight = band.scores(rows.label), rows.numbers[options.weight_col] if options.weight_col else None

    def ranked(index: Any) -> RankedScores:
        own, levels = None if weight is None else weight[index], options.ranked_levels
        return RankedScores.of({kind: OrderStatistics.from_scores(scores[kind][index], levels, own) for kind in scores})

    groups, members = rows.by_group()
    return Calibration(
        options,
        groups,
        tuple(map(ranked, members)),
        neighbours,
        rows.bad_rows,
        reference_rows,
        kinds=rows.kinds,
        zero_spread=zero,
        seen_by_neighbours=seen_by_neighbours,
    )
