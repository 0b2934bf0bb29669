"""The bytes of another tool's model file."""

import gzip
import zlib
from pathlib import Path

from mvakit import limits
from mvakit.errors import Error

_GZIP = b"\x1f\x8b"
_PIECE = 16 << 20


def read_unpacked(path: Path) -> bytes:
    """Its size is measured first, so that a decompression bomb is never held in memory."""
    try:
        if path.exists() and not path.is_file():
            raise Error("This is not a plain file. Give the file that holds the model.")
        with path.open("rb") as file:
            if file.read(2) != _GZIP:
                limits.MODEL_TEXT_BYTES.check(path.stat().st_size, "The file")
                return path.read_bytes()
        with gzip.open(path) as unpacked:
            while unpacked.read(_PIECE):
                limits.MODEL_TEXT_BYTES.check(unpacked.tell(), "The file")
            size = unpacked.tell()
            unpacked.seek(0)
            return unpacked.read(size)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise Error(f"This is not a whole gzip file ({error}). Copy it again.") from None
    except OSError as error:
        raise Error(f"Cannot read it: {error.strerror or error}.") from None
