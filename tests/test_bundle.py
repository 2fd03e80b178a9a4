import re
from importlib.metadata import distribution
from pathlib import Path

import pytest
import yaml

from tripspan import commands
from tripspan.pipeline.settings import load_settings

CONF = Path(__file__).parents[1] / "conf"
TEXT = (CONF / "databricks.yml").read_text()
VARIABLES = {name: given.get("default", "given") for name, given in yaml.safe_load(TEXT)["variables"].items()}
BUNDLE = yaml.safe_load(re.sub(r"\$\{var\.(\w+)\}", lambda found: VARIABLES[found[1]], TEXT))
JOBS = BUNDLE["resources"]["jobs"]
TASKS = {task["task_key"]: task for job in JOBS.values() for task in job["tasks"]}


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_jobs_use_only_fields_of_the_jobs_api(job):
    api = pytest.importorskip("databricks.sdk.service.jobs")
    assert api.JobSettings.from_dict(job).as_dict() == job  # it drops what it does not know
    for task in job["tasks"]:
        assert task["job_cluster_key"] in {cluster["job_cluster_key"] for cluster in job["job_clusters"]}
        assert all(before["task_key"] in TASKS for before in task.get("depends_on", ()))


def test_tasks_install_only_the_wheel_that_the_bundle_builds():
    assert (CONF / BUNDLE["artifacts"]["tripspan"]["path"] / "pyproject.toml").is_file()
    assert all(task["libraries"] == [{"whl": "../dist/*.whl"}] for task in TASKS.values())
    assert not [line for line in distribution("tripspan").requires if "pyspark" in line and "extra ==" not in line]


def call_of(task_key, command, monkeypatch):
    """What the command line makes of a wheel task, started as Databricks starts it."""
    task, calls = TASKS[task_key]["python_wheel_task"], []
    monkeypatch.setattr(commands, command, lambda *arguments: calls.append(arguments))
    monkeypatch.setattr("sys.argv", [task["package_name"], *task["parameters"]])
    distribution(task["package_name"]).entry_points[task["entry_point"]].load()()
    return calls[0]


def test_the_training_task_runs_every_stage_into_the_folder(monkeypatch):
    stages, folder, inputs, config, changes, _ = call_of("run", "stages", monkeypatch)
    assert (len(stages), folder, inputs) == (5, VARIABLES["folder"], [VARIABLES["source"]])
    assert load_settings(config, changes).predictions_table == "main.default.trip_predictions"


def test_the_scheduled_job_recalibrates_the_folder_on_recent_trips(monkeypatch):
    assert JOBS["score_and_recalibrate"]["schedule"]
    folder, inputs, *_ = call_of("recalibrate", "recalibrate", monkeypatch)
    assert (folder, inputs) == (VARIABLES["folder"], ["table:main.default.recent_trips"])


def test_the_scoring_task_fills_each_widget_of_a_synced_notebook():
    task = TASKS["score"]["notebook_task"]
    assert str(Path(task["notebook_path"]).parent) in BUNDLE["sync"]["paths"]
    widgets = re.findall(r'widgets\.text\("(\w+)"', (CONF / task["notebook_path"]).read_text())
    assert set(task["base_parameters"]) == set(widgets)
