import matplotlib
import pytest

from report.made_up_metrics import made_up, unmeasured
from tripspan.errors import SettingsError
from tripspan.report.figures import FIGURES


@pytest.mark.parametrize("name", FIGURES)
@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
def test_every_figure_carries_the_label_as_text_and_shows_in_a_notebook(name):
    figure = FIGURES[name](unmeasured() | {"data_label": "simulated $\\frac{$"})
    assert [text.get_text() for text in figure.texts] == ["Data: simulated $\\frac{$"]
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_promised_coverage_plots_the_gap_in_points():
    axes = FIGURES["promised_coverage"](made_up(gap=-0.02), "adaptive").axes[0]
    assert axes.lines[0].get_ydata() == pytest.approx([-2, -2, -2])


def test_sample_trips_are_in_minutes_with_misses_apart():
    inside, outside = FIGURES["sample_trips"](made_up()).axes[0].lines
    assert inside.get_xydata().tolist() == [[0, 4], [1, 15]]
    assert outside.get_xydata().tolist() == [[2, 50]]


def test_a_group_figure_draws_the_method_asked_for_and_keeps_tiny_groups_off_its_scale():
    metrics = made_up({"adaptive": {}, "linear": {"gap": -0.03}})
    tiny = metrics["methods"]["linear"]["groups"]["hour"][0]
    tiny["rows"], tiny["levels"]["90"]["coverage"] = 2, 0.0
    below, above = FIGURES["by_hour"](metrics, "linear").axes
    assert above.lines[0].get_xydata()[1:].ravel() == pytest.approx([8, 87, 17, 87])
    assert below.lines[0].get_ydata()[1:] == pytest.approx([10, 10])
    assert above.get_ylim()[0] > 80


def test_an_unknown_method_is_refused_with_those_there_are():
    with pytest.raises(SettingsError, match="It has boosting-knn, adaptive"):
        FIGURES["by_hour"](made_up(), "adaptiv")


def test_drawing_leaves_the_callers_style_alone():
    with matplotlib.rc_context({"font.size": 23}):
        FIGURES["by_hour"](made_up())
        assert matplotlib.rcParams["font.size"] == 23
        assert matplotlib.rcParams["text.parse_math"]
