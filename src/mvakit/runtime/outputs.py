"""Write files atomically, and replace existing ones only on request."""

import fcntl
import os
import secrets
import socket
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from mvakit.errors import Error

_MAX_NAME_LENGTH = 56  # characters kept in a temporary name, which must fit in 255 bytes


def check_can_write(path: Path, force: bool) -> None:
    """Raise an error if `path` exists, unless it is a file and `force` is set."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise Error(f"{path} is a folder or a device. Give the name of a file to write.")
    if os.path.lexists(path) and not force:
        raise Error(f"{path} exists already. Choose another name, or replace it with --force.")


def check_distinct(outputs: Iterable[Path], inputs: Iterable[str]) -> None:
    """Raise an error if an output is also an input, even through a link or with `--force`."""
    read = {_inode(name) for name in inputs} - {None}
    for path in outputs:
        if _inode(path) in read:
            raise Error(
                f"{path} is one of the inputs, which are never replaced. Choose another name."
            )
        if any(_inode(folder) in read for folder in Path(os.path.realpath(path)).parents):
            raise Error(f"{path} would become a part of the folder that is read. Write elsewhere.")


def _inode(path: str | Path) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


@contextmanager
def writing(path: object) -> Iterator[None]:
    """Turn a full disk or a refused permission into an `Error`."""
    try:
        yield
    except OSError as error:
        if "temporary directory" in str(error.strerror):  # some library has found none
            raise _no_temporary_room(error) from None
        reason = os.strerror(error.errno) if error.errno else error
        raise Error(f"Cannot write {path}: {reason}.") from None


@contextmanager
def writing_temporary() -> Iterator[None]:
    """The same for temporary files, which are seldom on the disk of the output."""
    try:
        yield
    except OSError as error:
        raise _no_temporary_room(error) from None


@contextmanager
def temporary_folder() -> Iterator[Path]:
    with writing_temporary(), tempfile.TemporaryDirectory(prefix="mvakit-") as name:
        yield Path(name)


def _no_temporary_room(error: OSError) -> Error:
    place = f" in {tempfile.tempdir}" if tempfile.tempdir else ""
    return Error(
        f"Cannot write temporary files{place}: {error.strerror or error}. "
        "Set TMPDIR to a folder with more room."
    )


@contextmanager
def atomic_write(path: str | os.PathLike[str], force: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write, and rename it to `path` if the block succeeds."""
    path = Path(path)
    check_can_write(path, force)
    partial = path.with_name(f".{path.name[:_MAX_NAME_LENGTH]}.{secrets.token_hex(4)}.partial")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            flush(partial)
            if force or not _link_if_absent(partial, path):
                check_can_write(path, force)  # it may have appeared meanwhile
                partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def _link_if_absent(file: Path, name: Path) -> bool:
    """Unlike a rename, a link fails if another process has just taken the name."""
    try:
        os.link(file, name)
    except OSError:  # also on file systems without hard links
        return False
    return True


def flush(path: Path) -> None:
    """Wait until the file is on the disk. Network file systems report a full quota only then."""
    with path.open("rb") as written:
        os.fsync(written.fileno())


@contextmanager
def locked(work: Path, output: Path) -> Iterator[None]:
    """Create and lock the hidden folder `work`, in which `output` is built."""
    busy = Error(f"Another mvakit is writing {output}. Choose another name.")
    work.mkdir(parents=True, exist_ok=True)
    with (work / "lock").open("w") as lock:
        with suppress(OSError):  # some cluster file systems have no locks
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise busy from None
        status = os.fstat(lock.fileno())
        if _inode(work / "lock") != (status.st_dev, status.st_ino):
            raise busy  # the other has just finished, and removed the folder with this lock
        yield


@dataclass(frozen=True)
class Marker:
    """A file by which a worker can tell that it sees the same folder, not one of the same name."""

    path: Path

    def check(self) -> None:
        with suppress(OSError):
            os.listdir(self.path.parent)  # refreshes the cache of a network file system
        if not os.path.exists(self.path):
            raise Error(
                f"A worker on {socket.gethostname()} cannot see the folder of the output, "
                f"{str(self.path.parent)!r}. Write to a file system that all workers share, "
                "under the same path."
            )


@contextmanager
def marked(output: Path) -> Iterator[Marker]:
    """Put a marker into the folder of `output` or, if that is yet to be made, the one above."""
    folder = next((folder for folder in output.parents if os.path.exists(folder)), output.parent)
    path = folder / f".mvakit.{secrets.token_hex(8)}.partial"
    with writing(output):
        path.touch()
    try:
        yield Marker(path)
    finally:
        path.unlink(missing_ok=True)
