"""One method's coverage and width in colour: by pickup zone, and by hour of the week."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tripspan.intervals.levels import level_percent
from tripspan.report import canvas, verdict
from tripspan.report.text import WEEKDAYS, Metrics, value

_SHORT_TO_OVER = LinearSegmentedColormap.from_list("coverage", [canvas.VERMILION, "#ececec", canvas.BLUE], 63)
_LANDMARKS = {"JFK": (-73.78, 40.625), "Bronx": (-73.86, 40.915), "Brooklyn": (-73.95, 40.562)}
_LANDMARKS |= {"Manhattan": (-74.045, 40.79), "Queens": (-73.715, 40.785)}
_KEY_MARGIN = 0.75


def _colours(axes: Axes, groups: list[dict[str, Any]], level: float, what: str) -> np.ndarray:
    """A colour for each group, and their key beside the axes. Small groups fade, since they are mostly noise."""
    figures = np.array([value(verdict.at(group, level)[what]) for group in groups])
    rows = np.array([group["rows"] for group in groups])
    if what == "coverage":
        figures, reach = 100 * figures, 100 * min(level, 1 - level)
        scale = ScalarMappable(Normalize(100 * level - reach, 100 * level + reach), _SHORT_TO_OVER)
        solid_rows = verdict.FEWEST_MISSES / (1 - level)
    else:
        figures = figures / 60
        known = figures[np.isfinite(figures)]
        limits = np.quantile(known, [0.02, 0.95]) if len(known) else (0, 1)
        scale, solid_rows = ScalarMappable(Normalize(*limits), colormaps["viridis_r"].resampled(48)), 10
    box = axes.get_position(original=True)
    figure = axes.figure
    key = figure.add_axes((box.x1 + 0.025, box.y0, 0.022, box.height))
    ticks = MaxNLocator(4, steps=[1, 2, 5, 10])
    figure.colorbar(scale, cax=key, ticks=ticks, format="{x:g}%" if what == "coverage" else "{x:g}")
    key.spines["outline"].set_visible(False)
    colours = scale.to_rgba(figures)
    colours[:, 3] *= np.clip(rows / solid_rows, 0.12, 1)
    return colours


def _titles(name: str, level: float) -> dict[str, str]:
    return {
        "coverage": f"Coverage of {name} at {level_percent(level)}",
        "mean_width": f"Mean width of {name}, minutes",
    }


def _map(metrics: Metrics, method: str | None, what: str) -> Figure:
    name, level = verdict.chosen(metrics, method)[0], verdict.lead_level(metrics)
    figure, (axes,) = canvas.frame(metrics, {_titles(name, level)[what]: 3.9}, right=_KEY_MARGIN)
    placed = [zone for zone in verdict.groups(metrics, name, "zone") if not math.isnan(value(zone["lon"]))]
    zones = sorted(placed, key=lambda zone: -zone["rows"])
    lon, lat, rows = (np.array([zone[key] for zone in zones], float) for key in ("lon", "lat", "rows"))
    areas = 10 + 130 * np.sqrt(rows / rows.max(initial=1))
    axes.scatter(lon, lat, areas, _colours(axes, zones, level, what), edgecolors="#9aa3ad", linewidths=0.4)
    for place, point in _LANDMARKS.items():
        axes.text(*point, place, color=canvas.GREY, size=9, ha="center", va="center")
    axes.update_datalim([(-74.1, 40.555), (-73.69, 40.92)])
    axes.set_aspect(1 / math.cos(math.radians(40.7)))
    axes.margins(0.02)
    axes.set_axis_off()
    return figure


@canvas.style()
def coverage_map(metrics: Metrics, method: str | None = None) -> Figure:
    """Coverage by pickup zone."""
    return _map(metrics, method, "coverage")


@canvas.style()
def width_map(metrics: Metrics, method: str | None = None) -> Figure:
    """Mean width by pickup zone."""
    return _map(metrics, method, "mean_width")


@canvas.style()
def by_hour_of_week(metrics: Metrics, method: str | None = None) -> Figure:
    """Coverage and width for each hour of each weekday."""
    name, level = verdict.chosen(metrics, method)[0], verdict.lead_level(metrics)
    titles, groups = _titles(name, level), verdict.groups(metrics, name, "hour_of_week")
    figure, panels = canvas.frame(metrics, dict.fromkeys(titles.values(), 1.45), "Hour of pickup", right=_KEY_MARGIN)
    for axes, what in zip(panels, titles, strict=True):
        cells = np.zeros((7, 24, 4))
        for group, colour in zip(groups, _colours(axes, groups, level, what), strict=True):
            cells[group["weekday"], group["hour"]] = colour
        axes.imshow(cells, aspect="auto", interpolation="none")
        axes.set_yticks(range(7), WEEKDAYS, size=9)
        axes.set_xticks(range(0, 24, 3) if axes is panels[-1] else [])
        axes.grid(False)
    return figure
