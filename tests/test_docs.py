import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from tripspan.cli import main
from tripspan.pipeline.methods import METHODS
from tripspan.pipeline.settings import setting_names

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    exec(compile("\n".join(blocks(page, "python")), page, "exec"), {"spark": spark})


@pytest.mark.slow
def test_the_readme_leads_from_the_demo_to_three_predictions(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["demo"])
    printed = capsys.readouterr().out
    assert "simulated" in printed
    assert printed.splitlines()[-1].strip().startswith("tripspan run green:")

    (script,) = (block for block in blocks(ROOT / "README.md", "sh") if "<<END" in block)
    typed, command = re.fullmatch(r"cat > trips.csv <<END\n(.*)END\n(.*)\n", script, re.DOTALL).groups()
    Path("trips.csv").write_text(typed)
    main(shlex.split(command)[1:])
    bounds = pd.read_csv("bounds.csv")
    assert ((bounds.lower_90 < bounds.prediction) & (bounds.prediction < bounds.upper_90)).tolist() == [True] * 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_setting_and_method_is_documented():
    settings, methods = ((ROOT / "docs" / name).read_text() for name in ("settings.md", "methods.md"))
    assert [name for name in setting_names() if f"`{name.removeprefix('models.')}`" not in settings] == []
    assert [name for name in METHODS if f"`{name}`" not in methods] == []
