import shutil

import pytest

from report.made_up_metrics import crowded, made_up, unmeasured
from tripspan.report.figures import FIGURES
from tripspan.report.page import render_page

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def test_the_page_opens_with_the_label_and_the_answer_and_holds_the_run():
    page = render_page(made_up(label="simulated"))
    body = page[page.index("<body>") :]
    wanted = [
        "Data: simulated",
        "<h1>Use adaptive</h1>",
        "14 min, 90% between 10 and 21",
        "the meter&#39;s distance",
        "90.0% ± 0.20",
    ]
    wanted += ["too fast", "1,300", "6.0 s", "a.csv", "clean.max_speed_kmh", "0.1.0"]
    places = [body.index(text) for text in wanted]
    assert places == sorted(places)
    assert all(f'<figure id="{name}">' in page for name in FIGURES)
    assert "Beside the paper" not in page


def test_one_day_of_null_figures_still_makes_a_page():
    page = render_page(unmeasured())
    assert "<h1>Coverage could not be measured</h1>" in page
    assert 'id="by_day"' not in page
    assert ">None<" not in page
    assert ">nan" not in page


def test_in_a_browser_the_page_is_offline_fits_a_phone_and_keeps_hostile_names_as_text(tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on the PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    report = tmp_path / "report.html"
    report.write_text(render_page(crowded()), encoding="utf-8")
    complaints, requests = [], []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.set_viewport_size({"width": 360, "height": 740})
        for event in ("console", "pageerror"):
            page.on(event, lambda complaint: complaints.append(str(complaint)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * len(FIGURES)
        assert page.locator("script").count() == 0
        for place in (".label", "[aria-label=Input]", "[aria-label=Settings]"):
            assert "<script>document.title='ran'</script>" in page.inner_text(place)
            assert "{{7*7}}" in page.inner_text(place)
        assert "not the paper's month" in page.inner_text("main")
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
