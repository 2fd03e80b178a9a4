"""Whether a calibration still covers newly labelled rows, and the calibration that replaces it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tripspan.errors import SettingsError
from tripspan.intervals import conformal
from tripspan.intervals.calibration import Calibration
from tripspan.intervals.columns import Columns
from tripspan.intervals.labelled_rows import LabelledRows
from tripspan.intervals.levels import bound_names, conformal_rank, level_percent
from tripspan.intervals.options import IntervalOptions
from tripspan.intervals.seen import NEW, SEEN, STATUSES, count_statuses, drops_training_rows

FALSE_ALARMS = 0.001
# Real rows come in correlated spells, so among millions any gap is "significant". One counts only past this share of
# the promised miss rate: a point at 90%.
TOLERANCE = 0.1


def _expected(rows: int, level: float, calibration_rows: int) -> tuple[float, float]:
    """The counts of covered rows that chance explains. With the calibration's own luck, they are beta-binomial."""
    from scipy import special, stats

    rank = min(conformal_rank(calibration_rows, level), calibration_rows)
    misses = calibration_rows + 1 - rank
    if rows <= 100_000:
        counts = range(rows + 1)
        chances = stats.betabinom.pmf(counts, rows, rank, misses).cumsum()
        low, high = chances.searchsorted([FALSE_ALARMS / 2, 1 - FALSE_ALARMS / 2])
    else:
        # Summing a term per row would be slow. A beta law of the same mean and variance is as good by now.
        shrink = (rows - 1) / (rows + calibration_rows + 1)
        low, high = rows * special.betaincinv(rank * shrink, misses * shrink, [FALSE_ALARMS / 2, 1 - FALSE_ALARMS / 2])
    slack = TOLERANCE * (1 - level)
    return min(low, rows * (level - slack)), max(high, rows * (level + slack))


def coverage_drifted(covered: int, rows: int, level: float, calibration_rows: int) -> bool:
    """Whether coverage is off its level, either way, by more than chance explains and by enough to matter."""
    low, high = _expected(rows, level, calibration_rows)
    return not low <= covered <= high


@dataclass(frozen=True)
class Drift:
    """How the old bounds did on the new rows, by level. Unless `only_new`, those could not be told from old ones."""

    rows: int
    coverage: dict[float, float]
    drifted_levels: tuple[float, ...]
    only_new: bool = True

    @property
    def drifted(self) -> bool:
        return bool(self.drifted_levels)

    def __str__(self) -> str:
        if not self.rows:
            return "There are no new rows to judge coverage on."
        shares = ", ".join(f"{share:.1%} at {level_percent(level)}" for level, share in self.coverage.items())
        if self.only_new:
            return f"Coverage {'has drifted' if self.drifted else 'holds'}: {shares}, on {self.rows:,} new rows."
        return (
            f"Coverage {'has drifted' if self.drifted else 'over all rows'}: {shares}, on {self.rows:,} rows that "
            "cannot be told from earlier ones. A column with an id or a time would tell the new ones apart."
        )


def require_unweighted(options: IntervalOptions) -> None:
    if options.weight_col:
        raise SettingsError(
            "An update cannot keep weight_col: the weights describe the old calibration rows. "
            "Newly labelled rows need none, so fit on them without it."
        )


def hits(label: Any, prediction: Any, bounds: Columns, levels: Sequence[float]) -> Iterator[Any]:
    """For each level: which rows are covered, and which of those do not lie on a bound. For arrays or Spark columns."""
    for level in levels:
        lower, upper = (bounds[name] for name in bound_names(level))
        rounding = 1e-12 * (lower**2 + upper**2 + prediction**2) ** 0.5
        yield (lower <= label) & (label <= upper)
        yield (lower + rounding < label) & (label < upper - rounding)


def _judge(calibration: Calibration, sums: np.ndarray, only_new: bool) -> Drift:
    """Ties and each group's rounded rank add coverage that is not drift."""
    rows, levels = int(sums[0]), calibration.options.confidence
    rounding = (1 + calibration.options.two_tailed) * len(calibration.ranked) / calibration.rows
    coverage, drifted = {}, []
    for level, (covered, inside) in zip(levels, sums[1:].reshape(-1, 2).tolist(), strict=True):
        low, high = _expected(rows, level, calibration.rows)
        coverage[level] = covered / rows if rows else math.nan
        if covered < low or inside > high + rounding * rows:
            drifted.append(level)
    return Drift(rows, coverage, tuple(drifted), only_new)


def conclude(old: Calibration, renewed: Calibration, sums: np.ndarray, told: bool) -> tuple[Calibration, Drift]:
    """`sums` has a row for each status under `old.seen`, if that could be `told`: its rows, then its sums of `hits`."""
    seen, counts, new = renewed.seen, sums[:, 0].tolist(), None
    if told and old.seen and seen:
        new = old.seen.new_statuses(counts)
        # A window takes the place of the one that it overlaps. Separate batches may come again in a later window.
        if seen.columns == old.seen.columns and not old.seen.overlaps(counts):
            seen = seen.joined(old.seen)
    same_neighbours = renewed.neighbours is old.neighbours
    renewed = replace(
        renewed,
        seen=seen,
        seen_by_neighbours=old.seen_by_neighbours if same_neighbours else renewed.seen_by_neighbours,
        seen_in_training=old.seen_in_training,
    )
    return renewed, _judge(old, sums[list(new or STATUSES)].sum(axis=0), new is not None)


def update(calibration: Calibration, columns: Columns) -> tuple[Calibration, Drift]:
    """Rank these rows in place of the old ones, and say how the old bounds did on those of them that are new.

    The neighbours stay, unless some of the rows are among them, and would find their own errors there.
    """
    options, trained, references = calibration.options, calibration.seen_in_training, calibration.seen_by_neighbours
    require_unweighted(options)
    rows = LabelledRows.of(columns, options, calibration.kinds)
    status = rows.status(trained)
    if trained and status is not None and drops_training_rows(trained, count_statuses(status)):
        rows = rows[status != SEEN]
    stay = references is not None and SEEN not in references.status(rows.feature_hashes())
    renewed = replace(conformal.rank(rows, calibration.neighbours if stay else None), seen=rows.seen())

    bounds = {name: bound[rows.places] for name, bound in calibration.bounds(columns).items()}
    bounded = ~np.isnan(next(iter(bounds.values())))
    terms = [bounded, *hits(rows.label, rows.numbers[options.edge_cols[0]], bounds, options.confidence)]
    status = rows.status(calibration.seen)
    sums = [np.bincount(np.full(len(rows), NEW) if status is None else status, each, len(STATUSES)) for each in terms]
    return conclude(calibration, renewed, np.array(sums, np.int64).T, status is not None)
