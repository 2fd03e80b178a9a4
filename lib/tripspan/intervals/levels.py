"""Confidence levels: their checks, their column names and their exact conformal ranks. Standard library only."""

import math
import re
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from numbers import Real

from tripspan.errors import SettingsError, TooFewRowsError

MAX_LEVELS = 100


@lru_cache(maxsize=4096)
def exact(level: float) -> Fraction:
    """The fraction that a float stands for: 0.9 is 9/10, and so is 0.3 * 3."""
    return Fraction(float(level)).limit_denominator(10**9)


def check_levels(levels: float | Iterable[float], what: str = "confidence level") -> tuple[float, ...]:
    """The levels as floats, sorted and without repeats."""
    given = list(levels) if isinstance(levels, Iterable) and not isinstance(levels, str) else [levels]
    if not 1 <= len(given) <= MAX_LEVELS:
        raise SettingsError(f"Give between 1 and {MAX_LEVELS} {what}s, not {len(given)}.")
    by_name = {}
    for level in given:
        number = float(level) if isinstance(level, Real) else math.nan
        if not (0 < number < 1 and 0 < exact(number) < 1):
            hint = f"for {number:g}%, write {number / 100:g}" if 1 < number < 100 else "for 90%, write 0.9"
            raise SettingsError(f"A {what} must be a number above 0 and below 1, not {level!r}: {hint}.")
        by_name[level_name(number)] = float(exact(number))
    return tuple(sorted(by_name.values()))


def lead_level(levels: Iterable[float]) -> float:
    """The level to speak of first: 90%, or else the nearest."""
    return min(levels, key=lambda level: abs(level - 0.9))


def level_name(level: float) -> str:
    """A percentage that can end a column name: 0.975 gives "97_5"."""
    return f"{100 * level:.7f}".rstrip("0").rstrip(".").replace(".", "_")


def level_percent(level: float) -> str:
    """For messages: 0.975 gives "97.5%"."""
    return level_name(level).replace("_", ".") + "%"


def bound_names(level: float) -> tuple[str, str]:
    name = level_name(level)
    return f"lower_{name}", f"upper_{name}"


def levels_among(columns: Iterable[str]) -> tuple[float, ...]:
    """The levels that have both their bounds among these columns."""
    names = {name.lower() for name in columns}
    found = (re.fullmatch(r"lower_(\d\d?(_\d+)?)", name) for name in names)
    levels = [float(match[1].replace("_", ".")) / 100 for match in found if match]
    levels = [level for level in levels if level and set(bound_names(level)) <= names]
    return check_levels(levels) if levels else ()


def tail_level(level: float, two_tailed: bool) -> Fraction:
    """The one-sided level that each bound must hold."""
    return (1 + exact(level)) / 2 if two_tailed else exact(level)


@lru_cache(maxsize=4096)
def conformal_rank(count: int, level: float, two_tailed: bool = False) -> int:
    """Which of `count` sorted scores, from 1, bounds a new one from above. Past `count`, none does."""
    return math.ceil(tail_level(level, two_tailed) * (int(count) + 1))


@lru_cache(maxsize=4096)
def rows_needed(level: float, two_tailed: bool = False) -> int:
    """The fewest scores that give a finite interval."""
    tail = tail_level(level, two_tailed)
    return math.ceil(tail / (1 - tail))


def require_rows(count: int, levels: Iterable[float], two_tailed: bool, what: str = "calibration rows") -> None:
    level = max(levels)
    needed = rows_needed(level, two_tailed)
    if count < needed:
        kind = "two-tailed " if two_tailed else ""
        raise TooFewRowsError(
            f"A {kind}{level_percent(level)} interval needs at least {needed:,} {what}, and there are {count:,}. "
            "Give more rows or ask for a lower level."
        )
