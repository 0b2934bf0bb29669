import errno
import os
import signal
import sys
from itertools import count

import pytest

from mvakit import Error
from mvakit.runtime.staging import staged_run


def run(path, text, models=("bdt",), **options):
    with staged_run(path, **options) as stage:
        (stage.folder / "models").mkdir()
        for name in ["results.json", *(f"models/{model}.mva" for model in models)]:
            (stage.folder / name).write_text(text)
        (stage.checkpoints / text).touch()


def contents(path):
    files = (file for file in path.rglob("*") if file.is_file() and ".mvakit" not in file.parts)
    return {str(file.relative_to(path)): file.read_text() for file in files}


def test_a_run_is_replaced_only_with_force_and_keeps_the_users_files(tmp_path):
    path = tmp_path / "run"
    run(path, "old", models=("bdt", "fisher"))
    (path / "notes.txt").write_text("mine")
    (path / "models/bdt.hpp").write_text("mine")
    with pytest.raises(Error, match="--force"):
        run(path, "new")
    run(path, "new", force=True)
    assert contents(path) == {
        "results.json": "new",
        "models/bdt.mva": "new",
        "models/bdt.hpp": "mine",
        "notes.txt": "mine",
    }
    assert list(tmp_path.iterdir()) == [path]


def test_a_folder_that_is_not_a_run_is_left_alone(tmp_path):
    (tmp_path / "results.json").write_text("thesis")
    with pytest.raises(Error, match="not a run"):
        run(tmp_path, "new", force=True)
    assert contents(tmp_path) == {"results.json": "thesis"}


def test_an_empty_folder_or_a_link_to_one_takes_the_run(tmp_path):
    (tmp_path / "scratch").mkdir()
    (tmp_path / "run").symlink_to("scratch")
    run(tmp_path / "run", "new")
    assert (tmp_path / "run").is_symlink()
    assert contents(tmp_path / "scratch")["results.json"] == "new"


def test_the_working_folder_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Error, match="working folder"):
        run(".", "new", force=True)


def test_a_mistake_leaves_nothing(tmp_path):
    with pytest.raises(Error, match="mistake"), staged_run(tmp_path / "run") as stage:
        (stage.folder / "results.json").touch()
        raise Error("mistake")
    assert not list(tmp_path.iterdir())


def test_checkpoints_survive_a_full_disk_and_return_only_with_resume(tmp_path):
    path = tmp_path / "run"
    run(path, "finished")
    with pytest.raises(Error, match="No space left"), staged_run(path, resume=True) as stage:
        (stage.checkpoints / "interrupted").touch()
        raise OSError(errno.ENOSPC, "full")
    assert contents(path)["results.json"] == "finished"
    with staged_run(path, resume=True) as stage:
        assert sorted(os.listdir(stage.checkpoints)) == ["finished", "interrupted"]
    with staged_run(path, force=True) as stage:
        assert not os.listdir(stage.checkpoints)


@pytest.mark.parametrize("options", [{}, {"force": True}, {"resume": True}])
def test_a_later_attempt_that_fails_keeps_the_checkpoints_of_an_interrupted_one(tmp_path, options):
    path = tmp_path / "run"
    with pytest.raises(KeyboardInterrupt), staged_run(path) as stage:
        (stage.checkpoints / "first").touch()
        raise KeyboardInterrupt
    with pytest.raises(Error, match="mistake"), staged_run(path, **options):
        raise Error("mistake")
    with pytest.raises(Error, match="mistake"), staged_run(path, **options) as stage:
        (stage.checkpoints / "first").unlink(missing_ok=True)  # as another analysis does
        (stage.checkpoints / "second").touch()
        raise Error("mistake")
    with staged_run(path, resume=True) as stage:
        assert sorted(os.listdir(stage.checkpoints)) == ["first", "second"]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["run/results.json", "link.json", "run/spectrum.csv"])
def test_a_run_does_not_replace_its_own_input(tmp_path, name):
    path = tmp_path / "run"
    run(path, "old")
    (path / "spectrum.csv").write_text("mine")
    (tmp_path / "link.json").symlink_to(path / "results.json")
    before = contents(path)
    with pytest.raises(Error, match="one of the inputs"), staged_run(path, force=True) as stage:
        stage.protect([str(tmp_path / name)])
        (stage.folder / "spectrum.csv").write_text("new")
    assert contents(path) == before


def test_two_jobs_cannot_write_one_run(tmp_path):
    with staged_run(tmp_path / "run") as stage:
        (stage.folder / "results.json").write_text("first")
        with pytest.raises(Error, match="Another mvakit"):
            run(tmp_path / "run", "second")
    assert contents(tmp_path / "run") == {"results.json": "first"}


def killed_at(step, path):
    """Replace a run in a child that gets kill -9 at that change to the file system."""
    if child := os.fork():
        return os.WIFSIGNALED(os.waitpid(child, 0)[1])
    changes = count()

    def audit(event, arguments):
        changing = event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link")
        if changing and next(changes) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(audit)
        run(path, "new", force=True)
    finally:
        os._exit(0)


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_the_old_run_or_the_new_one(tmp_path):
    seen = set()
    for step in count():
        path = tmp_path / str(step) / "run"
        run(path, "old")
        (path / "notes.txt").write_text("mine")
        if not killed_at(step, path):
            break
        if not path.exists():  # between two renames; the next command puts the old run back
            with pytest.raises(Error, match="exists already"):
                run(path, "unforced")
        found = contents(path)
        text = found["results.json"]
        assert found == {"results.json": text, "models/bdt.mva": text, "notes.txt": "mine"}
        seen.add(text)
        run(path, "again", force=True)
        assert list(path.parent.iterdir()) == [path]
    assert seen == {"old", "new"}
