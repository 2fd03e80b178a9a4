"""What every figure shares: its style, its frame, its legend and the label of its data."""

import io
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from tripspan.report import verdict
from tripspan.report.text import Metrics, one_line

INK, GREY, LIGHT = "#1d2733", "#5c6773", "#e3e7eb"
# Okabe and Ito's palette for colour-blind readers. Markers differ too, so colour is never the only cue.
BLUE, ORANGE, VERMILION, SKY = "#0072b2", "#e69f00", "#d55e00", "#56b4e9"
_COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", SKY, VERMILION, "#333333")
_MARKERS = "os^DvPX<>p*h"
# In inches. Narrow enough that the text can be read when a phone shows the whole figure.
WIDTH, _LEFT, _RIGHT, _GAP, _LEGEND_ROW = 5.0, 0.62, 0.15, 0.42, 0.2
_STYLE: Any = {
    "font.size": 10,
    "text.color": INK,
    "text.parse_math": False,
    "text.usetex": False,
    "figure.facecolor": "white",
    "figure.autolayout": False,
    "axes.facecolor": "white",
    "axes.edgecolor": GREY,
    "axes.labelcolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "grid.color": LIGHT,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "savefig.bbox": None,
    "svg.fonttype": "none",
    "svg.hashsalt": "tripspan",
    "svg.image_inline": True,
}


@contextmanager
def style() -> Iterator[None]:
    """A context, or a decorator, in which figures are built and drawn. It puts the caller's settings back."""
    with matplotlib.rc_context(_STYLE):
        yield


class ReportFigure(Figure):
    """Shows itself in a notebook, which a plain Figure does only once pyplot has been set up."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        with style():
            self.savefig(picture, format="png", dpi=130)
        return picture.getvalue()


def look(metrics: Metrics, name: str) -> dict[str, Any]:
    """A method's colour and marker, the same in every figure of a run."""
    place = verdict.ranked(metrics).index(name)
    return {"color": _COLOURS[place % len(_COLOURS)], "marker": _MARKERS[place % len(_MARKERS)]}


def method_keys(metrics: Metrics, names: Sequence[str]) -> list[Line2D]:
    return [Line2D([], [], label=name, **look(metrics, name)) for name in names]


def frame(
    metrics: Metrics, panels: dict[str, float], x_label: str = "", keys: Sequence[Line2D] = (), right: float = _RIGHT
) -> tuple[Figure, list[Axes]]:
    """Panels by title and height, one above another. Margins are fixed, since a layout engine draws all twice."""
    columns = 3
    legend_height = _LEGEND_ROW * -(-len(keys) // columns)
    label = metrics["data_label"]
    bottom = 0.2 + 0.47 * bool(x_label) + legend_height
    height = bottom + sum(panels.values()) + _GAP * len(panels) - 0.1 + 0.22 * bool(label)
    figure = ReportFigure(figsize=(WIDTH, height))
    found: list[Axes] = []
    for title, tall in reversed(panels.items()):
        box = (_LEFT / WIDTH, bottom / height, 1 - (_LEFT + right) / WIDTH, tall / height)
        axes = figure.add_axes(box)
        axes.set_title(title, x=(0.08 - _LEFT) / (WIDTH - _LEFT - right), pad=8, fontweight="bold")
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.tick_params(labelbottom=not found, length=3)
        axes.grid(axis="y")
        found.insert(0, axes)
        bottom += tall + _GAP
    found[-1].set_xlabel(x_label)
    if keys:
        spacing = {"columnspacing": 1.0, "handlelength": 1.5, "handletextpad": 0.4, "borderaxespad": 0.1}
        figure.legend(handles=keys, loc="lower center", ncols=columns, fontsize=9, labelspacing=0.4, **spacing)
    if label:
        shown = textwrap.wrap(one_line(f"Data: {label}"), 55, max_lines=1, placeholder="...")[0]
        figure.text(0.08 / WIDTH, 1 - 0.05 / height, shown, va="top", color="#a34700", fontweight="bold", size=9)
    return figure, found


def promised_line(axes: Axes, height: float) -> None:
    axes.axhline(height, color=INK, linewidth=0.9, linestyle=(0, (4, 3)), zorder=1.8)
