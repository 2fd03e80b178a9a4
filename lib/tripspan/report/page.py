"""report.html: one page that holds its own style and figures, and runs no script."""

import base64
import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from jinja2 import Environment, PackageLoader, StrictUndefined

from tripspan.intervals.levels import level_percent
from tripspan.report import published, tables, text, verdict
from tripspan.report.text import Metrics

_NEED_SEVERAL_DAYS = ("by_weekday", "by_hour_of_week", "by_day")


@contextmanager
def _quiet_fonts() -> Iterator[None]:
    """Matplotlib talks while it builds its font cache, and of glyphs that it lacks but the browser will draw."""
    logger = logging.getLogger("matplotlib")
    before = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            yield
    finally:
        logger.setLevel(before)


@_quiet_fonts()
def _pictures(metrics: Metrics) -> dict[str, dict[str, str]]:
    from tripspan.report import canvas
    from tripspan.report.figures import FIGURES

    several_days = len(verdict.groups(metrics, verdict.ranked(metrics)[0], "day")) > 1
    pictures = {}
    for name, draw in FIGURES.items():
        if several_days or name not in _NEED_SEVERAL_DAYS:
            svg = io.BytesIO()
            with canvas.style():
                draw(metrics).savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
            source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
            pictures[name] = {"source": source, "description": draw.__doc__ or name}
    return pictures


def render_page(metrics: Metrics) -> str:
    templates = Environment(
        loader=PackageLoader("tripspan.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(number=text.number, percent=text.percent, minutes=text.minutes, level=level_percent)
    lead = verdict.lead_level(metrics)
    others = [level for level in metrics["levels"] if level != lead]
    return templates.get_template("page.html").render(
        metrics=metrics,
        verdict=verdict,
        tables=tables,
        published=published,
        lead=lead,
        others=others,
        pictures=_pictures(metrics),
    )
