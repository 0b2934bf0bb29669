"""Outputs appear whole or not at all, and replace nothing unasked."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mvakit.errors import Error


def check_free(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise Error(f"{path} exists already. Choose another name, or replace it with --force.")


@contextmanager
def whole_file(path: str | os.PathLike[str], force: bool = False) -> Iterator[Path]:
    """Yield a hidden path beside `path`, which takes its place once the block has succeeded."""
    path = Path(path)
    check_free(path, force)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        if partial.exists():
            partial.unlink()
