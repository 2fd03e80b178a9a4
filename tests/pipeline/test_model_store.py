import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tripspan
from tripspan.cli import main
from tripspan.errors import StorageError
from tripspan.report.page import render_page
from tripspan.saving import from_bytes

FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FORMAT_1 / "model", tmp_path / "model")


def test_a_model_of_format_1_gives_the_answers_that_it_gave_when_saved():
    model, saved = tripspan.load(FORMAT_1), pd.read_csv(FORMAT_1 / "answers.csv")
    assert set(saved.method) == set(model.methods)
    for method, rows in saved.groupby("method"):
        answers = ["prediction", "lower_80", "upper_80"]
        found = model.predict(rows.drop(columns=answers), method=method)
        np.testing.assert_allclose(found[answers], rows[answers], rtol=1e-2)


@pytest.mark.parametrize("name", ["manifest.json", "context.zip", "models/adaptive.zip", "rules/linear.zip"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[:-9])])
def test_a_damaged_model_is_refused(folder, name, harm):
    harm(folder / name)
    with pytest.raises(StorageError, match="damaged"):
        tripspan.load(folder)


def test_a_newer_format_is_refused(folder):
    (folder / "manifest.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(StorageError, match=r"format 2.*upgrade"):
        tripspan.load(folder)


@pytest.mark.parametrize("tree", [{"class": "os.system", "fields": {"command": "true"}}, {"array": 0}])
def test_loading_builds_no_foreign_class_and_unpickles_nothing(tree):
    pickled, content = io.BytesIO(), io.BytesIO()
    np.save(pickled, np.array([{}], object))
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("tree.json", json.dumps(tree))
        archive.writestr("0", pickled.getvalue())
    with pytest.raises(StorageError, match="damaged"):
        from_bytes(content.getvalue(), object)


def test_a_run_folder_of_format_1_opens_and_its_later_stages_run_again(spark, tmp_path):
    shutil.unpack_archive(FORMAT_1 / "run.tar.xz", tmp_path)

    def predictions():
        return pd.read_parquet(tmp_path / "predictions").sort_values(["method", "trip_id"], ignore_index=True)

    saved, metrics = predictions(), json.loads((tmp_path / "metrics.json").read_text())
    assert "80% between" in render_page(metrics)
    (tmp_path / ".tripspan" / "score.json").unlink()
    for stage in ("score", "evaluate"):
        main([stage, str(tmp_path)])
    pd.testing.assert_frame_equal(predictions(), saved, rtol=1e-3)
    main(["train", str(tmp_path), "--set", "adaptive.max_steps=50"])
    assert tripspan.load(tmp_path).context.allows_for_drift
