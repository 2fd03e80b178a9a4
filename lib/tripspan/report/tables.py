"""The run's own tables, as text."""

from collections.abc import Iterator
from typing import Any

from tripspan.intervals.levels import level_name, level_percent
from tripspan.report import verdict
from tripspan.report.text import MISSING, Metrics, Table, minutes, number, percent, value


def _coverage(figures: dict[str, Any]) -> str:
    coverage = percent(figures["coverage"])
    return coverage if coverage == MISSING else f"{coverage} ± {number(100 * value(figures['coverage_error']), 2)}"


def ranking(metrics: Metrics, level: float) -> Table:
    rows, unbounded = [], []
    for name in verdict.ranked(metrics):
        method = metrics["methods"][name]
        figures = verdict.at(method, level)
        sizes = (figures["mean_width"], figures["interval_score"], method["mae"])
        rows.append(
            [name, _coverage(figures), *(minutes(size, 2) for size in sizes), verdict.promise(metrics, name, level)]
        )
        if figures["missing_bounds"]:
            unbounded.append(f" {name} gave {figures['missing_bounds']:,} trips no interval; they count as misses.")
    note = "Width (mean), score (lower is better) and MAE are in minutes; ± is one standard error, in points."
    header = ["Method", "Coverage", "Width", "Score", "MAE", "Promise"]
    return Table(f"{level_percent(level)} intervals", header, rows, note + "".join(unbounded), words=(0, 5))


def drift(metrics: Metrics, levels: list[float]) -> Table:
    """Has rows only where a method tracked drift."""
    rows = []
    for name, method in metrics["methods"].items():
        for level in levels if "frozen" in method else ():
            pair = verdict.at(method, level), method["frozen"][level_name(level)]
            coverages, widths = (
                (percent(each["coverage"]) for each in pair),
                (minutes(e["mean_width"], 2) for e in pair),
            )
            rows.append([name, level_percent(level), *coverages, *widths])
    header = ["Method", "Level", "Tracked coverage", "Frozen coverage", "Tracked width", "Frozen width"]
    note = "Tracked intervals adjust to the misses of trips already finished; frozen ones stay as calibrated."
    note += " Widths are in minutes."
    return Table("With and without drift tracking", header, rows, note)


def split_sentence(metrics: Metrics) -> str:
    clean, rows = metrics["stages"]["clean"], metrics["stages"]["features"]["rows"]
    parts = ", ".join(f"{count:,} {part}" for part, count in rows.items())
    how = "by time" if verdict.split_by_time(metrics) else "at random"
    return f"{clean['rows_read']:,} rows read, {clean['rows_kept']:,} kept. Split {how}: {parts}."


def distance_sentence(metrics: Metrics) -> str:
    """Empty where the models do without distances."""
    clean = metrics["stages"]["clean"]
    if not metrics["stages"]["features"].get("uses_distance", clean["rows_without_distance"] < clean["rows_kept"]):
        return ""
    return (
        "These figures take the meter's distance as known at the pickup. With a planned distance, or none, expect "
        "larger errors."
    )


def period(metrics: Metrics) -> str:
    first, last = (metrics["stages"]["clean"][end][:10] for end in ("first_pickup", "last_pickup"))
    return first if first == last else f"{first} to {last}"


def files(metrics: Metrics, most: int = 200) -> Table:
    found = metrics["stages"]["clean"]["files"]
    rows = [[file["name"], number(file["rows_read"]), number(file["rows_kept"])] for file in found[:most]]
    note = f"The other {len(found) - most:,} files are listed in metrics.json." if len(found) > most else ""
    return Table("Input", ["File", "Read", "Kept"], rows, note)


def _flattened(settings: dict[str, Any], prefix: str = "") -> Iterator[list[str]]:
    for key, setting in settings.items():
        if isinstance(setting, dict):
            yield from _flattened(setting, f"{prefix}{key}.")
        elif isinstance(setting, list):
            yield [prefix + key, ", ".join(map(str, setting))]
        else:
            yield [prefix + key, "not set" if setting is None else str(setting)]


def settings(metrics: Metrics) -> Table:
    return Table("Settings", ["Setting", "Value"], list(_flattened(metrics["settings"])), words=(0, 1))


def versions(metrics: Metrics) -> Table:
    return Table("Versions", ["Package", "Version"], list(_flattened(metrics["versions"])), words=(0, 1))
