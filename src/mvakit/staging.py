"""A run folder is built in a hidden folder beside it, and then takes its place whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mvakit.errors import Error
from mvakit.outputs import flush, locked, writing

_EVENTS = "data"  # the demo's, which may be a later run's input, and must outlast it
_RECORDS = ".mvakit"  # within a run: the list of its own files, and its checkpoints
_LIST = f"{_RECORDS}/files"
_CHECKPOINTS = f"{_RECORDS}/checkpoints"


class Stage(NamedTuple):
    folder: Path  # starts empty, and becomes the run
    checkpoints: Path  # outlives a failure, and is published with the run


def check_run_folder(path: Path, replace: bool) -> None:
    """Refuse a place where a run would destroy something, or which cannot be renamed."""
    with writing(path):
        if not path.exists():
            return
        if not path.is_dir():
            raise Error(f"{path} is a file. Give the name of a new folder for the run.")
        if os.path.ismount(path.resolve()) or Path.cwd().is_relative_to(path.resolve()):
            raise Error(
                f"{path} is a mount point or holds the working folder, so a run cannot take its "
                f"place. Give a new folder, such as {path / 'run'}."
            )
        if (path / _LIST).is_file():
            if not replace:
                raise Error(
                    f"{path} exists already. Choose another name, replace the run with --force, "
                    "or bring it up to date with --resume."
                )
        elif any(path.iterdir()):
            raise Error(
                f"{path} exists already and is not a run of mvakit, so even --force leaves it "
                "alone. Give a new or empty folder."
            )


@contextmanager
def staged_run(
    path: str | os.PathLike[str], *, force: bool = False, resume: bool = False
) -> Iterator[Stage]:
    """Yield the folders to work in, and publish the run once the block has succeeded.

    With `resume`, the checkpoints of an interrupted or finished run are there to start with.
    """
    path, replace = Path(path), force or resume
    check_run_folder(path, replace)
    target = path.resolve()
    work = target.with_name(f".{target.name}.partial")
    stage = Stage(work / "new", work / "checkpoints")
    with writing(path), locked(work, path):
        _recover(work / "old", target)
        try:
            check_run_folder(path, replace)
            _prepare(stage, target, resume)
            yield stage
            check_run_folder(path, replace)
            _publish(stage, work / "old", target)
            _remove(stage.checkpoints)
        finally:
            _recover(work / "old", target)
            _remove(stage.folder)
            if not any(stage.checkpoints.glob("*")):
                _remove(work)


def _recover(old: Path, target: Path) -> None:
    """Put back a run that was moved aside for one that never arrived."""
    if old.exists() and old.with_name("new").exists():
        old.rename(target)
    elif old.exists():
        _remove(old.rename(old.with_name(f"replaced-{os.urandom(4).hex()}")))


def _prepare(stage: Stage, target: Path, resume: bool) -> None:
    _remove(stage.folder)
    if not resume:
        _remove(stage.checkpoints)
    stage.folder.mkdir()
    stage.checkpoints.mkdir(exist_ok=True)
    if resume and (target / _CHECKPOINTS).is_dir():
        _link_tree(target / _CHECKPOINTS, stage.checkpoints)


def _publish(stage: Stage, old: Path, target: Path) -> None:
    new = stage.folder
    _link_tree(stage.checkpoints, new / _CHECKPOINTS)
    files = [file.relative_to(new) for file in sorted(new.rglob("*")) if file.is_file()]
    own = [str(file) for file in files if file.parts[0] != _EVENTS]
    (new / _LIST).write_text("\n".join(own), "utf-8")
    for file in [*files, Path(_LIST)]:
        flush(new / file)
    if target.exists():
        earlier = (target / _LIST).read_text("utf-8") if (target / _LIST).exists() else ""
        _link_tree(target, new, {target / name for name in [_RECORDS, *earlier.split("\n")]})
        target.rename(old)
    new.rename(target)


def _link_tree(source: Path, destination: Path, skipped: set[Path] | None = None) -> None:
    """Give `destination` each file of `source` that it lacks, without a copy where links work."""

    def ignored(folder: str, names: list[str]) -> list[str]:
        twin = destination / Path(folder).relative_to(source)
        return [n for n in names if Path(folder, n) in (skipped or ()) or (twin / n).is_file()]

    shutil.copytree(source, destination, True, ignored, _link, dirs_exist_ok=True)


def _link(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
