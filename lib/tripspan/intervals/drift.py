"""Whether a calibration still covers newly labelled rows, and the calibration that replaces it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tripspan.errors import SettingsError
from tripspan.intervals import conformal
from tripspan.intervals.calibration import Calibration
from tripspan.intervals.columns import Columns
from tripspan.intervals.levels import bound_names, conformal_rank, level_percent
from tripspan.intervals.options import IntervalOptions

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
    """How the old bounds did on the new rows, by level."""

    rows: int
    coverage: dict[float, float]
    drifted_levels: tuple[float, ...]

    @property
    def drifted(self) -> bool:
        return bool(self.drifted_levels)

    def __str__(self) -> str:
        shares = ", ".join(f"{share:.1%} at {level_percent(level)}" for level, share in self.coverage.items())
        return f"Coverage {'has drifted' if self.drifted else 'holds'}: {shares}, on {self.rows:,} new rows."


def require_unweighted(options: IntervalOptions) -> None:
    if options.weight_col:
        raise SettingsError(
            "An update cannot keep weight_col: the weights describe the old calibration rows. "
            "Newly labelled rows need none, so fit on them without it."
        )


def hits(label: Any, bounds: Columns, level: float) -> tuple[Any, Any]:
    """Which rows are covered, and which of those do not lie on a bound; for arrays or Spark columns."""
    lower, upper = (bounds[name] for name in bound_names(level))
    return (lower <= label) & (label <= upper), (lower < label) & (label < upper)


def judge(calibration: Calibration, rows: int, counts: Mapping[float, tuple[int, int]]) -> Drift:
    """`counts` holds the sums of `hits`. Ties and each group's rounded rank add coverage that is not drift."""
    rounding = (1 + calibration.options.two_tailed) * len(calibration.ranked) / calibration.rows
    drifted = []
    for level, (covered, inside) in counts.items():
        low, high = _expected(rows, level, calibration.rows)
        if covered < low or inside > high + rounding * rows:
            drifted.append(level)
    return Drift(rows, {level: covered / rows for level, (covered, _) in counts.items()}, tuple(drifted))


def update(calibration: Calibration, columns: Columns) -> tuple[Calibration, Drift]:
    """Rank the new rows in place of the old ones. The neighbours stay, so every new row is ranked."""
    options = calibration.options
    require_unweighted(options)
    renewed = conformal.calibrate(columns, options, calibration.neighbours)
    rows, _ = conformal.usable_rows(columns, options)
    bounds, counts = calibration.bounds(rows), {}
    for level in options.confidence:
        covered, inside = hits(rows[options.label_col], bounds, level)
        counts[level] = int(covered.sum()), int(inside.sum())
    return renewed, judge(calibration, renewed.rows, counts)
