import pytest

from tripspan.errors import StorageError
from tripspan.pipeline.folder import OUTPUTS, STAGES, RunFolder
from tripspan.storage import Location


@pytest.fixture
def folder(tmp_path):
    return RunFolder(Location.of(tmp_path))


def finish(folder, stage, content=b"old"):
    with folder.writing():
        staged = folder.scratch()
        for name in OUTPUTS[stage]:
            file = staged / name if "." in name else staged / name / content.decode()
            file.parent.make_folder()
            file.write(content)
        folder.commit(stage, staged, {})


def names(path):
    return sorted(child.name for child in path.iterdir())


def test_a_new_stage_drops_what_was_built_on_the_old_but_keeps_the_model(folder, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for stage in STAGES:
        finish(folder, stage)
    finish(folder, "clean", b"new")
    assert [stage for stage in STAGES if folder.finished(stage)] == ["clean"]
    assert names(tmp_path) == [".tripspan", "model", "notes.txt", "rejected", "trips"]
    assert names(tmp_path / "trips") == ["new"]


@pytest.mark.parametrize("stranger", ["report.html", "model/weights.h5", "trips/mine.csv", "features"])
def test_a_file_of_the_users_in_the_way_stops_the_run_and_stays(folder, tmp_path, stranger):
    finish(folder, "clean")
    (tmp_path / stranger).parent.mkdir(exist_ok=True)
    (tmp_path / stranger).write_text("mine")
    with pytest.raises(StorageError, match="not written by tripspan"):
        finish(folder, "clean", b"new")
    assert (tmp_path / stranger).read_text() == "mine"


def test_hidden_files_of_a_file_browser_survive(folder, tmp_path):
    finish(folder, "clean")
    finish(folder, "features")
    for name in ("trips", "features"):
        (tmp_path / name / ".DS_Store").write_text("view")
    finish(folder, "clean", b"new")
    assert (names(tmp_path / "trips"), names(tmp_path / "features")) == ([".DS_Store", "new"], [".DS_Store"])


@pytest.mark.parametrize("harm", [lambda file: file.unlink(), lambda file: file.write_text("o")])
def test_a_stage_with_a_lost_or_cut_file_is_not_finished(folder, tmp_path, harm):
    finish(folder, "clean")
    harm(tmp_path / "trips" / "old")
    assert folder.finished("clean") is None


def test_a_second_writer_is_refused(folder):
    with folder.writing(), pytest.raises(StorageError, match="Another tripspan command"):
        finish(RunFolder(folder.root), "clean")


@pytest.mark.parametrize("moves", range(4))
def test_a_commit_cut_short_at_any_move_leaves_a_whole_model_and_can_be_redone(folder, monkeypatch, moves):
    finish(folder, "train")
    move, done = Location.move, []

    def dying(self, target):
        if len(done) == moves:
            raise KeyboardInterrupt
        done.append(move(self, target))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Location, "move", dying)
        finish(folder, "train", b"new")
    assert [file.read() for file in folder.model.children()] == [b"new" if moves == 3 else b"old"]
    assert (folder.finished("train") is not None) == (moves == 0)
    finish(folder, "train", b"new")
    assert [file.name for file in folder.model.children()] == ["new"]
