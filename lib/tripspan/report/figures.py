"""The report's figures, one by one.

Each takes the contents of a run's metrics.json and returns a matplotlib Figure that shows itself in a notebook.
With `method` it draws that method alone; without, the leading method or methods.
"""

from collections.abc import Callable

from matplotlib.figure import Figure

from tripspan.report.group_figures import by_airport, by_borough, by_day, by_hour, by_predicted_duration, by_weekday
from tripspan.report.map_figures import by_hour_of_week, coverage_map, width_map
from tripspan.report.method_figures import promised_coverage, sample_trips, width_against_coverage

FIGURES: dict[str, Callable[..., Figure]] = {
    draw.__name__: draw
    for draw in (
        promised_coverage,
        width_against_coverage,
        sample_trips,
        by_predicted_duration,
        by_hour,
        by_weekday,
        by_hour_of_week,
        by_day,
        by_borough,
        by_airport,
        coverage_map,
        width_map,
    )
}
