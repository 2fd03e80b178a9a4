"""Coverage above width, group by group, for the leading methods."""

from collections.abc import Callable
from datetime import date
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tripspan.intervals.levels import level_percent
from tripspan.report import canvas, verdict
from tripspan.report.text import WEEKDAYS, Metrics, value

MOST_METHODS = 3
# A smaller group is drawn faint and does not set the scale, unless all are that small.
SOLID_ROWS = 30
_CHANCE = "#e8ebef"


def _by_group(
    metrics: Metrics,
    method: str | None,
    grouping: str,
    x_label: str,
    tick: Callable[[Any], str] = str,
    position: Callable[[Any], int] | None = None,
    most_ticks: int = 10,
) -> Figure:
    """Groups with a `position` are joined by lines; the others stand side by side, largest first."""
    names, level = verdict.chosen(metrics, method)[:MOST_METHODS], verdict.lead_level(metrics)
    panels = {f"Coverage of {level_percent(level)} intervals": 1.55, "Mean width, minutes": 1.15}
    chance_key = Line2D([], [], color=_CHANCE, linewidth=8, solid_capstyle="butt", label="range of chance")
    figure, (above, below) = canvas.frame(metrics, panels, x_label, [*canvas.method_keys(metrics, names), chance_key])
    found = {name: verdict.groups(metrics, name, grouping) for name in names}
    sizes = {group[grouping]: group["rows"] for name in reversed(names) for group in found[name]}
    keys = sorted(sizes, key=position or (lambda key: -sizes[key]))
    places = {key: position(key) if position else place for place, key in enumerate(keys)}
    solid_rows = SOLID_ROWS if max(sizes.values(), default=0) >= SOLID_ROWS else 0
    scale = [100 * level]
    for order, name in reversed(list(enumerate(names))):
        groups = sorted(found[name], key=lambda group: places[group[grouping]])
        x = np.array([places[group[grouping]] for group in groups], float)
        x += 0 if position else 0.16 * (order - (len(names) - 1) / 2)
        solid = np.array([group["rows"] >= solid_rows for group in groups], bool)
        look = canvas.look(metrics, name)
        look["markersize"] = 5 if len(x) <= 12 else 3.2 if len(x) <= 60 else 1.5
        for axes, what, unit in ((above, "coverage", 100), (below, "mean_width", 1 / 60)):
            y = unit * np.array([value(verdict.at(group, level)[what]) for group in groups])
            axes.plot(x, np.where(solid, y, np.nan), linestyle="-" if position else "", **look)
            axes.plot(x[~solid], y[~solid], linestyle="", alpha=0.3, **look)
            if axes is above:
                scale += list(y[solid])

    # The range in which a kept promise lands 95 times in 100, given each group's size.
    x = np.array(list(places.values()), float)
    chance = 200 * np.array([verdict.group_error(level, sizes[key]) for key in keys])
    thickness = 0.8 * 72 * 4.2 / (np.ptp(x) + 1) if keys else 0
    above.vlines(x, 100 * level - chance, np.minimum(100 * level + chance, 100), _CHANCE, lw=thickness, zorder=0)
    canvas.promised_line(above, 100 * level)
    margin = max(0.12 * (np.nanmax(scale) - np.nanmin(scale)), 10 * (1 - level), min(chance, default=0))
    above.set_ylim(np.nanmin(scale) - margin, min(np.nanmax(scale) + margin, 100 + margin / 4))
    above.yaxis.set_major_formatter("{x:g}%")
    below.set_ylim(0, 1.12 * max(below.dataLim.y1, 1))
    ticked = keys[:: max(1, -(-len(keys) // most_ticks))]
    labels = [tick(key) if position else f"{tick(key)}\n{sizes[key]:,}" for key in ticked]
    below.set_xticks([places[key] for key in ticked], labels, size=10 if position else 8.5)
    above.set_xticks([])
    for axes in (above, below):
        axes.set_xlim(min(x, default=0) - 0.5, max(x, default=0) + 0.5)
    return figure


@canvas.style()
def by_predicted_duration(metrics: Metrics, method: str | None = None) -> Figure:
    """Coverage and width in each tenth of the trips by predicted duration."""
    return _by_group(metrics, method, "predicted", "Tenth by predicted duration, shortest first", position=int)


@canvas.style()
def by_hour(metrics: Metrics, method: str | None = None) -> Figure:
    """Coverage and width by hour of pickup."""
    return _by_group(metrics, method, "hour", "Hour of pickup", position=int, most_ticks=8)


@canvas.style()
def by_weekday(metrics: Metrics, method: str | None = None) -> Figure:
    """Coverage and width by day of the week."""
    return _by_group(metrics, method, "weekday", "Day of the week", WEEKDAYS.__getitem__, position=int)


@canvas.style()
def by_day(metrics: Metrics, method: str | None = None) -> Figure:
    """Coverage and width day by day."""
    day = date.fromisoformat
    return _by_group(
        metrics, method, "day", "Day of pickup", lambda key: f"{day(key):%d %b}", lambda key: day(key).toordinal(), 6
    )


@canvas.style()
def by_borough(metrics: Metrics, method: str | None = None) -> Figure:
    """Coverage and width by borough of pickup."""
    return _by_group(
        metrics, method, "borough", "Borough of pickup, and test trips", lambda key: key.replace("Island", "Is.")
    )


@canvas.style()
def by_airport(metrics: Metrics, method: str | None = None) -> Figure:
    """Coverage and width by the airport at either end."""
    return _by_group(metrics, method, "airport", "Airport at either end, and test trips")
