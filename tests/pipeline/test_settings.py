import pytest

from tripspan.errors import SettingsError
from tripspan.pipeline.methods import METHODS
from tripspan.pipeline.settings import load_settings, parse_assignments


def test_single_values_beat_a_file_which_beats_the_defaults(tmp_path):
    (tmp_path / "mine.toml").write_text("\ufeffseed = 3\nsplit = 'time'\n[training]\nrows = 500\n", "utf-8")
    changes = parse_assignments(["seed=4", "clean.date_order=day-first", "confidence=0.9,0.5", "methods=ALL"])
    settings = load_settings(str(tmp_path / "mine.toml"), changes)
    assert (settings.seed, settings.split, settings.training.rows, settings.training.where) == (4, "time", 500, "auto")
    assert (settings.clean.date_order, settings.confidence) == ("day-first", (0.5, 0.9))
    assert settings.methods == tuple(METHODS)


def test_the_paper_has_its_own_rules_features_and_models():
    paper, default = load_settings("paper"), load_settings()
    assert (len(paper.methods), paper.clean.max_duration_s, paper.features.hourly) == (7, 72_000, "same-hour")
    assert (paper.models.forest.trees, paper.models.boosting.trees, paper.models.network.units) == (1_000,) * 3
    assert (default.methods, default.features.hourly) == (("adaptive", "boosting-knn"), "finished")


def test_stored_settings_load_back_the_same():
    settings = load_settings("paper", {"neighbours.k": 7})
    assert load_settings(settings.model_dump(mode="json")) == settings


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"methods": "adaptiv"}, "Did you mean adaptive"),
        ({"methods": ""}, "at least one method"),
        ({"history_delay": 5}, "Did you mean features.history_delay"),
        ({"training": {"row": 5}}, "Did you mean training.rows"),
        ({"confidence": "90"}, "write 0.9"),
        ({"confidence": "high"}, "numbers such as"),
        ({"split": "tim"}, "split cannot be 'tim'.*'time'"),
        ({"training.rows": 10**9}, "training.rows cannot be"),
        ({"neighbours.k": 10**6}, "k must be"),
    ],
)
def test_a_wrong_setting_is_refused_with_the_remedy(changes, message):
    with pytest.raises(SettingsError, match=message):
        load_settings(None, changes)
