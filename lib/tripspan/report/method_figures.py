"""Figures of whole methods: their promises, their widths, and sample trips."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, MaxNLocator

from tripspan.intervals.levels import bound_names, level_percent
from tripspan.report import canvas, verdict
from tripspan.report.text import Metrics, value

SHOWN_TRIPS = 50


def _by_level(metrics: Metrics, name: str, figure: str) -> np.ndarray:
    return np.array([value(verdict.at(metrics["methods"][name], level)[figure]) for level in metrics["levels"]])


@canvas.style()
def promised_coverage(metrics: Metrics, method: str | None = None) -> Figure:
    """Achieved minus promised coverage at each level, with two standard errors."""
    names, levels = verdict.chosen(metrics, method), np.array(metrics["levels"])
    panels = {"Achieved minus promised coverage, points": 2.5}
    figure, (axes,) = canvas.frame(metrics, panels, "Promised coverage", canvas.method_keys(metrics, names))
    for place, name in enumerate(names):
        x = np.arange(len(levels)) + (place - (len(names) - 1) / 2) * min(0.12, 0.7 / len(names))
        gap, error = _by_level(metrics, name, "coverage") - levels, _by_level(metrics, name, "coverage_error")
        look = canvas.look(metrics, name)
        axes.vlines(x, 100 * (gap - 2 * error), 100 * (gap + 2 * error), color=look["color"])
        axes.plot(x, 100 * gap, linestyle="", markersize=5.5, **look)
    canvas.promised_line(axes, 0)
    ticks = range(0, len(levels), -(-len(levels) // 7))
    axes.set_xticks(ticks, [level_percent(levels[tick]) for tick in ticks])
    axes.set_xlim(-0.5, len(levels) - 0.5)
    axes.yaxis.set_major_formatter(lambda gap, _: f"{gap:+g}" if abs(gap) > 1e-9 else "0")
    return figure


@canvas.style()
def width_against_coverage(metrics: Metrics, method: str | None = None) -> Figure:
    """Mean width against achieved coverage, a point for each level."""
    names = verdict.chosen(metrics, method)
    panels = {"Mean width, minutes": 2.5}
    figure, (axes,) = canvas.frame(metrics, panels, "Achieved coverage", canvas.method_keys(metrics, names))
    for name in reversed(names):
        coverage, width = _by_level(metrics, name, "coverage"), _by_level(metrics, name, "mean_width")
        axes.plot(100 * coverage, width / 60, **canvas.look(metrics, name))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:g}%")
    return figure


@canvas.style()
def sample_trips(metrics: Metrics, method: str | None = None) -> Figure:
    """Test trips spread evenly over the ranks of their predictions, with their intervals and true durations."""
    name = verdict.chosen(metrics, method)[0]
    sample, level = metrics["methods"][name]["sample"], verdict.sample_level(metrics, name)
    columns = ("prediction", "duration_s", *bound_names(level))
    trips = np.array([[value(seconds) for seconds in sample[column]] for column in columns]) / 60
    order = np.argsort(trips[0], kind="stable")
    middles = [part[len(part) // 2] for part in np.array_split(order, SHOWN_TRIPS) if len(part)]
    prediction, duration, lower, upper = trips[:, middles]
    x, inside = np.arange(len(duration)), (lower <= duration) & (duration <= upper)
    hit: Any = {"color": canvas.INK, "marker": "o", "markersize": 2.8, "linestyle": ""}
    miss: Any = {"color": canvas.VERMILION, "marker": "X", "markersize": 6, "markeredgewidth": 0, "linestyle": ""}
    keys = [Line2D([], [], color=canvas.BLUE, label="prediction")]
    keys += [Line2D([], [], label="true, inside", **hit), Line2D([], [], label="true, outside", **miss)]
    panels = {f"{level_percent(level)} intervals of {name}, minutes": 3.1}
    figure, (axes,) = canvas.frame(
        metrics, panels, f"{len(x)} test trips, in order of prediction; square-root scale", keys
    )
    axes.xaxis.labelpad = 16
    # On a linear scale, the longest trip would flatten all the others.
    axes.set_yscale("function", functions=(lambda y: np.sqrt(np.maximum(y, 0)), np.square))
    axes.yaxis.set_major_locator(FixedLocator([0, 1, 5, 10, 20, 30, 45, 60, 90, 120, 180, 300, 600, 1200]))
    axes.vlines(x, lower, upper, color="#b5d9f0", linewidth=4.6)
    axes.hlines(prediction, x - 0.4, x + 0.4, color=canvas.BLUE)
    axes.plot(x[inside], duration[inside], **hit)
    axes.plot(x[~inside], duration[~inside], **miss)
    axes.set(xticks=[], xlim=(-1, max(len(x), 1)), ylim=(0, None))
    return figure
