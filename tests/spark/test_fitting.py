from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from pyspark.errors import PySparkException

from model_data import SMALL, draw, training
from tripspan.spark import fitting
from tripspan.spark.fitting import fit_models
from tripspan.storage import Location


def test_workers_train_the_same_models_as_the_driver(spark, tmp_path):
    names = ["forest", "bootstrap", *(["dropout"] if find_spec("tensorflow") else [])]
    data, scratch = training(600), Location.of(tmp_path / "scratch")
    here, there = (fit_models(spark, names, data, SMALL, where, 3, scratch) for where in ("driver", "workers"))
    x, _ = draw(200, seed=5)
    for name in names:
        np.testing.assert_allclose(there[name].predict_with_variance(x), here[name].predict_with_variance(x), rtol=1e-5)
    assert scratch.is_folder()
    assert scratch.children() == []


@pytest.mark.parametrize(
    ("master", "rows", "sent"),
    [("yarn", 50_000, True), ("yarn", 500, False), ("local[8]", 50_000, False), (None, 50_000, False)],
)
def test_auto_sends_only_large_work_and_only_to_a_cluster(master, rows, sent, monkeypatch, tmp_path):
    def get(name):
        if master is None:
            raise PySparkException("refused")
        return master

    monkeypatch.setattr(fitting, "run_tasks", lambda spark, work, jobs: ["workers"] * len(jobs))
    monkeypatch.setattr(fitting, "run_in_threads", lambda jobs, data: ["driver"] * len(jobs))
    session = SimpleNamespace(conf=SimpleNamespace(get=get))
    models = fit_models(session, ["bootstrap"], training(rows), SMALL, "auto", 0, Location.of(tmp_path))
    assert set(models["bootstrap"].members) == {"workers" if sent else "driver"}
