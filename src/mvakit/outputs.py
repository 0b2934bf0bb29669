"""Outputs appear whole or not at all, and replace nothing unasked."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mvakit.errors import Error

_NAME_CHARACTERS = 56  # of an output's name in its hidden twin, which must fit in 255 bytes
_PARTIAL = re.compile(r"\.(.+)\.[0-9a-f]{8}\.partial")


def check_free(path: Path, force: bool) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise Error(f"{path} is a folder or a device. Give the name of a file to write.")
    if os.path.lexists(path) and not force:
        raise Error(f"{path} exists already. Choose another name, or replace it with --force.")


@contextmanager
def writing(path: object) -> Iterator[None]:
    """Turn a full disk or a refused permission into an `Error`."""
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise Error(f"Cannot write {path}: {reason}.") from None


@contextmanager
def whole_file(path: str | os.PathLike[str], force: bool = False) -> Iterator[Path]:
    """Yield a hidden path beside `path`, which takes its place once the block has succeeded."""
    path = Path(path)
    check_free(path, force)
    partial = path.with_name(f".{path.name[:_NAME_CHARACTERS]}.{secrets.token_hex(4)}.partial")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            flush(partial)
            check_free(path, force)  # it may have appeared meanwhile
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def flush(path: Path) -> None:
    """Wait for the disk. Network file systems report a full quota only now."""
    with path.open("rb") as written:
        os.fsync(written.fileno())


def remove_leftovers(folder: Path, names: Iterable[str]) -> None:
    """Remove what killed writers of these outputs left behind."""
    wanted = {name for name in names if len(name) < _NAME_CHARACTERS}
    for partial in folder.glob(".*.partial"):
        if (match := _PARTIAL.fullmatch(partial.name)) and match[1] in wanted:
            with suppress(OSError):
                partial.unlink()
