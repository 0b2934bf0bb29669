"""Build a run in a hidden folder, and rename that folder to the run's name when it is complete."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from mvakit.errors import Error
from mvakit.runtime.outputs import flush, locked, writing

# A later run may read the demo's event files, so replacing the run must not remove them.
_DEMO_DATA = "data"
_METADATA = ".mvakit"  # a hidden folder inside the run
_MANIFEST = f"{_METADATA}/files"  # lists the files that mvakit wrote; the others are the user's
CHECKPOINTS = f"{_METADATA}/checkpoints"
DISPENSABLE = ".extra"  # the ending of a checkpoint that alone is not worth keeping after a failure


@dataclass(frozen=True)
class StagingFolders:
    folder: Path  # starts empty, and becomes the run
    checkpoints: Path  # is kept after a failure, and is also stored in the finished run
    target: Path  # where the run goes
    inputs: list[str] = field(default_factory=list)

    def protect(self, inputs: Iterable[str]) -> None:
        """Raise an error, now or when the run is complete, if it would replace such a file."""
        self.inputs.extend(inputs)
        self.check_inputs_survive(_generated_files(self.target))

    def keep_all_but(self, folder: str) -> None:
        """Take over the earlier run's files that are not written anew, except in this folder."""
        for name in _generated_files(self.target):
            old, new = self.target / name, self.folder / name
            if (
                old.is_file()
                and not new.exists()
                and Path(name).parts[0] not in (folder, _METADATA)
            ):
                new.parent.mkdir(parents=True, exist_ok=True)
                _link(str(old), str(new))

    def check_inputs_survive(self, replaced: Iterable[str | Path]) -> None:
        lost = {self.target / name for name in replaced}
        for name in self.inputs:
            if Path(os.path.realpath(name)) in lost:
                raise Error(
                    f"{name} is one of the inputs, and the new run would replace it. "
                    "Choose another folder for the run."
                )


def check_run_folder(path: Path, replace: bool) -> None:
    """Raise an error if a run at `path` would destroy something, or could not be moved there."""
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
        if (path / _MANIFEST).is_file():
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
) -> Iterator[StagingFolders]:
    """Yield the folders to work in, and move the run to `path` if the block succeeds.

    With `resume`, the checkpoint folder starts with those of an interrupted or finished run.
    Those of interrupted runs are kept until a run is complete, with or without `resume`.
    """
    path, replace = Path(path), force or resume
    check_run_folder(path, replace)
    target = path.resolve()
    work = target.with_name(f".{target.name}.partial")
    stage = StagingFolders(work / "new", work / "checkpoints", target)
    earlier = work / "earlier-checkpoints"
    with writing(path), locked(work, path):
        _recover(work / "old", target)
        try:
            check_run_folder(path, replace)
            _prepare(stage, earlier, resume)
            yield stage
            check_run_folder(path, replace)
            _publish(stage, work / "old", target)
            _remove(stage.checkpoints)
            _remove(earlier)
        finally:
            _recover(work / "old", target)
            _remove(stage.folder)
            kept = [*stage.checkpoints.glob("*"), *earlier.glob("*")]
            if all(file.suffix == DISPENSABLE for file in kept):
                _remove(work)


def _recover(old: Path, target: Path) -> None:
    """Restore the previous run if its replacement was interrupted, and otherwise delete it."""
    if old.exists() and old.with_name("new").exists():
        old.rename(target)
    elif old.exists():
        _remove(old.rename(old.with_name(f"replaced-{os.urandom(4).hex()}")))


def _prepare(stage: StagingFolders, earlier: Path, resume: bool) -> None:
    _remove(stage.folder)
    earlier.mkdir(exist_ok=True)
    for file in list(stage.checkpoints.glob("[!.]*")):
        file.replace(earlier / file.name)
    _remove(stage.checkpoints)
    stage.folder.mkdir()
    stage.checkpoints.mkdir(exist_ok=True)
    for folder in earlier, stage.target / CHECKPOINTS:
        if resume and folder.is_dir():
            _link_tree(folder, stage.checkpoints)


def _generated_files(run: Path) -> list[str]:
    manifest = run / _MANIFEST
    return manifest.read_text("utf-8").split("\n") if manifest.exists() else []


def _publish(stage: StagingFolders, old: Path, target: Path) -> None:
    """Move the new run to `target`, keeping the files that the user added to the previous run."""
    new = stage.folder
    _link_tree(stage.checkpoints, new / CHECKPOINTS)
    files = [file.relative_to(new) for file in sorted(new.rglob("*")) if file.is_file()]
    stage.check_inputs_survive(files)
    generated = [str(file) for file in files if file.parts[0] != _DEMO_DATA]
    (new / _MANIFEST).write_text("\n".join(generated), "utf-8")
    for file in [*files, Path(_MANIFEST)]:
        flush(new / file)
    if target.exists():
        _link_tree(target, new, {target / name for name in [_METADATA, *_generated_files(target)]})
        target.rename(old)
    new.rename(target)


def _link_tree(source: Path, destination: Path, skipped: set[Path] | None = None) -> None:
    """Hard-link, or else copy, each file of `source` that `destination` lacks."""

    def ignored(folder: str, names: list[str]) -> list[str]:
        counterpart = destination / Path(folder).relative_to(source)
        return [
            n for n in names if Path(folder, n) in (skipped or ()) or (counterpart / n).is_file()
        ]

    shutil.copytree(source, destination, True, ignored, _link, dirs_exist_ok=True)


def _link(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
