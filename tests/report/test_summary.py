import subprocess
import sys

import pytest

from report.made_up_metrics import PAPER_METHODS, crowded, made_up, unmeasured
from tripspan.report import verdict
from tripspan.report.terminal import summary


def rows(metrics):
    return [" ".join(line.split()) for line in summary(metrics).splitlines()]


def prose(metrics):
    return " ".join(rows(metrics))


def test_a_better_score_does_not_win_with_a_broken_promise():
    methods = {"linear": {"gap": -0.05, "score": 500.0}, "delta": {"score": 950.0}, "adaptive": {"score": 900.0}}
    assert verdict.ranked(made_up(methods)) == ["adaptive", "delta", "linear"]
    assert "Use adaptive: its 90% intervals held 90.0% of 10,000 test trips, as promised." in prose(made_up(methods))


@pytest.mark.parametrize(
    ("split", "gap", "expected"),
    [
        ("random", -0.005, "kept"),
        ("random", -0.007, "falls short"),
        ("random", 0.007, "too wide"),
        ("time", -0.005, "kept"),
        ("time", -0.008, "just short"),
        ("time", -0.012, "falls short"),
    ],
)
def test_a_promise_is_kept_within_three_errors_and_just_missed_within_a_tenth_of_the_misses(split, gap, expected):
    assert verdict.promise(made_up(split=split, gap=gap), "adaptive", 0.9) == expected


@pytest.mark.parametrize(
    ("coverage", "error", "expected"), [(0.882, 0.0037, "falls short"), (0.886, 0.0053, "just short")]
)
def test_a_clear_shortfall_is_never_called_kept(coverage, error, expected):
    metrics = made_up(split="time")
    metrics["methods"]["adaptive"]["levels"]["90"] |= {"coverage": coverage, "coverage_error": error}
    assert verdict.promise(metrics, "adaptive", 0.9) == expected


def test_no_method_is_recommended_when_all_fall_short():
    text = prose(made_up(gap=-0.05))
    assert "No method keeps its 90% promise" in text
    assert "Use " not in text


def test_a_few_dozen_test_trips_give_no_recommendation():
    assert verdict.headline(made_up(rows=40)) == "Too few test trips to judge, but adaptive leads"


def test_a_broken_promise_at_another_level_is_told():
    metrics = made_up()
    metrics["methods"]["adaptive"]["levels"]["99"]["coverage"] = 0.97
    assert "It falls short with 97.0% at 99%." in prose(metrics)


def test_the_answer_leads_with_90_and_the_typical_trip_names_the_level_of_its_sample():
    assert verdict.typical(made_up()) == "14 min, 90% between 10 and 21"
    text = prose(made_up(levels=(0.8, 0.9)))
    assert "its 90% intervals" in text
    assert "14 min, 80% between 10 and 21" in text


def test_the_meters_distance_is_named_only_where_the_models_use_it():
    metrics = made_up()
    assert "the meter's distance" in prose(metrics)
    metrics["stages"]["features"]["uses_distance"] = False
    assert "meter" not in prose(metrics)


def test_weak_spots_leave_out_groups_too_small_to_tell():
    metrics = made_up()
    _, bronx, queens = metrics["methods"]["adaptive"]["groups"]["borough"]
    bronx["levels"]["90"]["coverage"] = 0.8
    queens["rows"], queens["levels"]["90"]["coverage"] = 2, 0.0
    assert verdict.weak_spots(metrics) == ["pickups in Bronx (80.0% of 1,000)"]


def test_the_summary_has_label_notes_counts_and_full_widths():
    lines = rows(made_up(label="simulated"))
    assert lines[:2] == ["Data: simulated", "A note from a stage."]
    assert lines[2] == "52,000 rows read, 50,000 kept. Split at random: 30,000 train, 10,000 calibration, 10,000 test."
    assert "adaptive 90.0% +/- 0.20 10.00 15.00 2.50 kept" in lines
    assert not any("Paper" in line or "Frozen" in line for line in lines)


def test_frozen_coverage_stands_beside_tracked():
    metrics = made_up(levels=(0.9,), split="time")
    metrics["methods"]["adaptive"]["frozen"] = {"90": {"coverage": 0.87, "mean_width": 550.0}}
    assert "adaptive 90% 90.0% 87.0% 10.00 9.17" in rows(metrics)


def test_a_paper_run_halves_its_widths_beside_the_published_ones():
    metrics = made_up({name: {} for name in PAPER_METHODS}, study="paper")
    lines = rows(metrics)
    assert "Random forest 150.00 143.14 240.00 218.24 17.50 18.89" in lines
    assert "3 dropout-variance 90% 90.0% 95.5% 300.0 388.0 250.0 366.9" in lines
    assert "7 network-knn 99% 99.0% 98.9% 330.0 616.2 250.0 541.8" in lines
    assert "These data are not the paper's month" in prose(metrics)


def test_a_run_on_august_2016_is_not_called_another_month():
    metrics = made_up(study="paper")
    metrics["stages"]["clean"] |= {"first_pickup": "2016-08-01T00:00:00", "last_pickup": "2016-08-31T23:00:00"}
    assert "in the paper's month" in prose(metrics)


def test_a_crowded_summary_fits_100_columns_and_cannot_steer_the_terminal():
    lines = summary(crowded()).split("\n")
    assert max(map(len, lines)) <= 100
    assert all(line.isprintable() for line in lines)


def test_null_figures_are_shown_as_missing():
    assert "forest-knn n/a n/a n/a n/a not measured" in rows(unmeasured())
    assert "Coverage could not be measured" in prose(unmeasured())


def test_the_summary_loads_no_heavy_library():
    code = "import sys, tripspan.report.terminal; print({'matplotlib', 'pyspark', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
