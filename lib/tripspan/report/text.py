"""Figures as text, and the table that both the page and the terminal lay out."""

import math
from dataclasses import dataclass
from typing import Any

Metrics = dict[str, Any]
MISSING = "n/a"
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    words: tuple[int, ...] = (0,)  # the columns that hold words, not figures


def value(figure: float | None) -> float:
    """NaN for a figure that is null or infinite: it draws as a gap and fails every comparison."""
    return figure if figure is not None and math.isfinite(figure) else math.nan


def number(figure: float | None, digits: int = 0) -> str:
    return MISSING if math.isnan(value(figure)) else f"{figure:,.{digits}f}"


def percent(share: float | None, digits: int = 1) -> str:
    return MISSING if math.isnan(value(share)) else f"{share:.{digits}%}"


def minutes(seconds: float | None, digits: int = 0) -> str:
    return number(value(seconds) / 60, digits if value(seconds) >= 180 else max(digits, 1))


def one_line(text: str) -> str:
    """Without control characters, which would steer a terminal or break an SVG."""
    return "".join(character if character.isprintable() else " " for character in text)
