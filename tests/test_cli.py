import json
import subprocess
import sys

import pandas as pd
import pytest

from simulated import TINY_SETTINGS
from tripspan.cli import main
from tripspan.taxi.simulator import simulate

TINY = [word for name, value in TINY_SETTINGS.items() for word in ("--set", f"{name}={value}")]
TYPED = """\
id;pickup_time;pickup_zone;dropoff_zone;distance_km;=note
007;2024-05-01 08:00;161;132;27,5;=SUM(A1)
008;2024-05-01 09:00;161;264;3,5;-12
"""


def refusal(*arguments):
    with pytest.raises(SystemExit) as ending:
        main(list(map(str, arguments)))
    assert ending.value.code.startswith("error: ")
    assert "\n" not in ending.value.code
    return ending.value.code


def test_help_has_examples_and_imports_nothing_heavy():
    script = (
        "import sys; from tripspan.cli import main; main(['--help']); print({'numpy', 'pyspark'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "tripspan demo" in printed
    assert printed.endswith("set()\n")


def test_single_stages_carry_their_settings_forward_to_a_report(spark, tmp_path, capsys):
    simulate(rows=3_000, days=1).records.to_csv(tmp_path / "day.csv", index=False)
    out = str(tmp_path / "out")
    main(["clean", str(tmp_path / "day.csv"), "--out", out, "--methods", "adaptive", *TINY])
    assert "unknown zone" in capsys.readouterr().out
    assert f"Run `tripspan features {out}` first" in refusal("train", out)
    for stage in ("features", "train", "score"):
        main([stage, out])
    assert "out of date" in refusal("evaluate", out, "--seed", 9)
    capsys.readouterr()
    main(["evaluate", out, "--json"])
    assert list(json.loads(capsys.readouterr().out)["methods"]) == ["adaptive"]
    assert (tmp_path / "out" / "report.html").stat().st_size

    (tmp_path / "sunday.csv").write_text("pickup_time,pickup_zone,dropoff_zone\n2024-05-05 08:00,161,132\n")
    main(["predict", out, str(tmp_path / "sunday.csv"), "--out", str(tmp_path / "bounds.csv")])
    assert (
        (tmp_path / "bounds.csv")
        .read_text()
        .endswith("\n2024-05-05 08:00,161,132,,,,the model has seen no Sundays,no history and no distance\n")
    )


def test_mistakes_are_refused_in_one_line_and_leave_nothing_behind(tmp_path):
    out = tmp_path / "out"
    (tmp_path / "names.csv").write_text("name,age\nx,3\n")
    assert "does not exist" in refusal("run", tmp_path / "none.csv", "--out", out)
    assert "no header with trip columns" in refusal("run", tmp_path / "names.csv", "--out", out)
    assert "Did you mean forest-knn" in refusal("run", "x", "--out", out, "--methods", "forrest-knn")
    assert "tripspan clean" in refusal("features", out)
    assert "does not exist" in refusal("predict", out, "x.csv", "--out", "y.csv")
    assert not out.exists()


def test_a_network_method_names_its_extra_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    assert "`neural` extra" in refusal("run", "unread.csv", "--out", tmp_path / "out", "--config", "paper")


@pytest.fixture
def predict(small_run, tmp_path):
    (tmp_path / "typed.csv").write_text(TYPED)
    return lambda name: ["predict", small_run.folder.path, str(tmp_path / "typed.csv"), "--out", str(tmp_path / name)]


def test_csv_output_keeps_the_users_cells_and_none_is_a_formula(predict, tmp_path):
    main([*predict("bounds.csv"), "--confidence", "0.975", "--within", "50"])
    found = pd.read_csv(tmp_path / "bounds.csv", dtype={"id": str})
    assert list(found)[5:] == [
        "'=note",
        "prediction",
        "lower_97_5",
        "upper_97_5",
        "probability_within",
        "reason",
        "known",
    ]
    assert (found.id.tolist(), found["'=note"].tolist()) == (["007", "008"], ["'=SUM(A1)", "-12"])
    assert found.lower_97_5[0] < found.prediction[0] < found.upper_97_5[0]
    assert found.reason.fillna("").tolist() == ["", "unknown zone"]


def test_the_summary_counts_what_was_known_and_names_a_history_of_no_use(predict, small_run, capsys):
    main([*predict("bounds.csv"), "--history", (small_run.folder.parent / "early.parquet").path])
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[1:3] == ["1 with no history and a distance", "1 without bounds: unknown zone"]
    assert lines[3].startswith("The history was of no use")


def test_parquet_output_types_the_columns_that_lose_nothing_by_it(predict, tmp_path):
    main(predict("bounds.parquet"))
    found = pd.read_parquet(tmp_path / "bounds.parquet")
    assert found.iloc[0, :4].tolist() == ["007", pd.Timestamp("2024-05-01 08:00"), 161, 132]


@pytest.mark.parametrize("name", ["bounds.csv", "bounds.parquet"])
def test_predict_replaces_only_its_own_files(predict, tmp_path, name):
    main(predict(name))
    main(predict(name))
    assert "not a file of tripspan's predictions" in refusal(*predict("typed.csv"))
    assert (tmp_path / "typed.csv").read_text() == TYPED
    assert sorted(file.name for file in tmp_path.iterdir()) == [name, "typed.csv"]
