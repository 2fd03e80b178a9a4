"""Which method to use, whether it keeps its promise, and where it does not."""

import math
from statistics import median
from typing import Any

from tripspan.errors import SettingsError
from tripspan.intervals import levels
from tripspan.intervals.levels import bound_names, exact, level_name, level_percent
from tripspan.report.text import WEEKDAYS, Metrics, minutes, percent, value

KEPT, NEARLY, SHORT = "kept", "just short", "falls short"
WIDE, FEW, UNKNOWN = "too wide", "too few trips", "not measured"
STANDARD_ERRORS = 3
# Trips of one day share their traffic, so on a time split the standard error understates the uncertainty.
DRIFT_SHARE = 0.1
# With fewer expected misses than this, a coverage says little.
FEWEST_MISSES = 10
_WEAK_SPOTS = {
    "predicted": lambda tenth: f"tenth {tenth} of 10 by predicted duration",
    "hour": lambda hour: f"pickups in the hour from {hour:02}:00",
    "weekday": lambda day: f"pickups on {WEEKDAYS[day]}",
    "borough": lambda name: f"pickups in {name}",
    "airport": lambda name: "trips with no airport" if name == "none" else f"trips to or from {name}",
}


def lead_level(metrics: Metrics) -> float:
    return levels.lead_level(metrics["levels"])


def sample_level(metrics: Metrics, name: str) -> float:
    """The level of a method's sample trips: the lead level, or in the metrics of format 1 the first."""
    lead = lead_level(metrics)
    return lead if bound_names(lead)[0] in metrics["methods"][name]["sample"] else metrics["levels"][0]


def at(figures: dict[str, Any], level: float) -> dict[str, Any]:
    """One level's figures, of a method or of a group."""
    return figures["levels"][level_name(level)]


def split_by_time(metrics: Metrics) -> bool:
    return metrics["stages"]["features"]["split"] == "time"


def groups(metrics: Metrics, name: str, grouping: str) -> list[dict[str, Any]]:
    """A method's groups that have a key and trips."""
    found = metrics["methods"][name]["groups"].get(grouping, ())
    key = "hour" if grouping == "hour_of_week" else grouping
    return [group for group in found if group["rows"] and group[key] is not None]


def group_error(level: float, rows: int) -> float:
    """The standard error of a group's coverage if the promise holds there."""
    return math.sqrt(level * (1 - level) / rows)


def _days_allowance(metrics: Metrics, level: float) -> float:
    return DRIFT_SHARE * (1 - level) * split_by_time(metrics)


def _judge(metrics: Metrics, level: float, coverage: float | None, error: float | None) -> str:
    gap, chance = value(coverage) - level, STANDARD_ERRORS * value(error)
    if math.isnan(gap + chance):
        return UNKNOWN
    if abs(gap) > max(chance, _days_allowance(metrics, level)):
        return SHORT if gap < 0 else WIDE
    likely_short = gap < -max(2 * value(error), DRIFT_SHARE * (1 - level))
    return NEARLY if gap < -chance or likely_short else KEPT


def promise(metrics: Metrics, name: str, level: float) -> str:
    method = metrics["methods"][name]
    found = _judge(metrics, level, at(method, level)["coverage"], at(method, level)["coverage_error"])
    return FEW if found in (KEPT, WIDE) and method["rows"] * (1 - exact(level)) < FEWEST_MISSES else found


def ranked(metrics: Metrics) -> list[str]:
    """Methods that keep their promise at the lead level, by interval score, and then the rest."""
    level = lead_level(metrics)

    def place(name: str) -> tuple[bool, float]:
        score = value(at(metrics["methods"][name], level)["interval_score"])
        return promise(metrics, name, level) in (SHORT, UNKNOWN), math.inf if math.isnan(score) else score

    return sorted(metrics["methods"], key=place)


def chosen(metrics: Metrics, method: str | None) -> list[str]:
    """The method asked for, or all of them, best first."""
    if method is None:
        return ranked(metrics)
    if method not in metrics["methods"]:
        raise SettingsError(f"This run has no method {method!r}. It has {', '.join(metrics['methods'])}.")
    return [method]


def headline(metrics: Metrics) -> str:
    best, level = ranked(metrics)[0], lead_level(metrics)
    verdict = promise(metrics, best, level)
    if verdict == UNKNOWN:
        return "Coverage could not be measured"
    if verdict == SHORT:
        return f"No method keeps its {level_percent(level)} promise"
    if verdict == FEW:
        return f"Too few test trips to judge, but {best} leads"
    return f"Use {best}"


def evidence(metrics: Metrics) -> str:
    """What follows the headline, after a colon."""
    best, level = ranked(metrics)[0], lead_level(metrics)
    method, verdict = metrics["methods"][best], promise(metrics, best, level)
    if verdict == UNKNOWN:
        return "no test trip has both a duration and an interval."
    held = f"{level_percent(level)} intervals held {percent(at(method, level)['coverage'])}"
    held += f" of {method['rows']:,} test trips"
    if verdict == SHORT:
        return f"{best} has the best interval score, but its {held}."
    endings = {KEPT: ", as promised", NEARLY: ", just short of the promise", FEW: ""}
    endings[WIDE] = ", more than promised, so they are wider than they need be"
    return f"its {held}{endings[verdict]}."


def other_levels(metrics: Metrics) -> str:
    """How the leading method does at the levels that the headline leaves out."""
    best = ranked(metrics)[0]
    others = [level for level in metrics["levels"] if level != lead_level(metrics)]
    short = [level for level in others if promise(metrics, best, level) == SHORT]
    listed = [
        f"{percent(at(metrics['methods'][best], level)['coverage'])} at {level_percent(level)}"
        for level in short or others
        if promise(metrics, best, level) != UNKNOWN
    ]
    if not listed:
        return ""
    more = f" and {len(listed) - 4} more levels" if len(listed) > 4 else ""
    return f"It {'falls short with' if short else 'also covers'} {', '.join(listed[:4])}{more}."


def typical(metrics: Metrics) -> str:
    """Such as "14 min, 90% between 10 and 21": the medians of the sample."""
    best = ranked(metrics)[0]
    sample, level = metrics["methods"][best]["sample"], sample_level(metrics, best)
    trips = zip(*(map(value, sample[name]) for name in ("prediction", *bound_names(level))), strict=True)
    whole = [trip for trip in trips if not math.isnan(sum(trip))]
    if not whole:
        return ""
    prediction, lower, upper = (minutes(median(column)) for column in zip(*whole, strict=True))
    return f"{prediction} min, {level_percent(level)} between {lower} and {upper}"


def weak_spots(metrics: Metrics) -> list[str]:
    """Groups where the leading method covers less than chance explains, worst first."""
    best, level = ranked(metrics)[0], lead_level(metrics)
    overall = value(at(metrics["methods"][best], level)["coverage_error"])
    found = []
    for grouping, describe in _WEAK_SPOTS.items():
        for group in groups(metrics, best, grouping):
            coverage, rows = at(group, level)["coverage"], group["rows"]
            error = math.hypot(group_error(level, rows), overall)
            # One miss among a handful of trips is many standard errors, and no evidence.
            short = value(coverage) < level - STANDARD_ERRORS * error - _days_allowance(metrics, level)
            if short and rows * (1 - coverage) >= FEWEST_MISSES:
                found.append((coverage, f"{describe(group[grouping])} ({percent(coverage)} of {rows:,})"))
    return [text for _, text in sorted(found)]
