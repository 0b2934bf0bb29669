"""Read another tool's model file, plain or gzipped, within the size limit."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mvakit import limits
from mvakit.errors import Error

_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 16 << 20


def read_model_bytes(path: Path) -> bytes:
    """The uncompressed contents of the file.

    The size is measured first, so that a file past the limit is never held in memory.
    """
    with model_file(path) as file:
        while isinstance(file, gzip.GzipFile) and file.read(_CHUNK_BYTES):
            limits.MODEL_TEXT_BYTES.check(file.tell(), "The file")
        limits.MODEL_TEXT_BYTES.check(size := file.seek(0, 2), "The file")
        file.seek(0)
        return file.read(size)


def weights_file(path: Path) -> Path:
    """Where PyTorch puts the weights of an ONNX model."""
    return path.with_name(f"{path.name}.data")


def files_of_model(path: str | Path) -> list[str]:
    """The files on which a model depends. Training again may change only that of the weights."""
    weights = weights_file(Path(path))
    return [str(path), str(weights)] if weights.is_file() else [str(path)]


@contextmanager
def model_file(path: Path) -> Iterator[Any]:
    """The open file, or what is inside it if it is gzipped."""
    try:
        if path.exists() and not path.is_file():
            raise Error("This is not a plain file. Give the file that holds the model.")
        with path.open("rb") as file:
            is_packed = file.read(2) == _GZIP_MAGIC
            file.seek(0)
            yield gzip.GzipFile(fileobj=file) if is_packed else file
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise Error(f"This is not a whole gzip file ({error}). Copy it again.") from None
    except OSError as error:
        raise Error(f"Cannot read it: {error.strerror or error}.") from None
