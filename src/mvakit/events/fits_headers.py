"""The headers of a FITS file, as astropy parses them, and the checksums that they hold."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, Any, NamedTuple

import numpy as np

from mvakit.events import storage
from mvakit.extras import require

fits = require("astropy.io.fits", "A FITS file")

BLOCK = 2880  # a header and its data are each padded to a multiple of this many bytes
_ONES = 2**32 - 1


class Extension(NamedTuple):
    """A header and the place of its data, in the unpacked file."""

    header: Any
    header_start: int
    data_start: int

    @property
    def end(self) -> int:
        return self.data_start + self.header.data_size_padded


@contextmanager
def quietly() -> Iterator[None]:
    """Astropy warns of each card that bends the standard, though it reads them all."""
    with warnings.catch_warnings(action="ignore"):
        yield


def tables_of(path: str) -> dict[str, Extension]:
    """Each table, by its EXTNAME. One without a name of its own gets its number in the file."""
    with storage.reading(path):
        return _tables_of(storage.anchored(path), storage.fingerprint(path))


@lru_cache(maxsize=8)
def _tables_of(path: str, version: str) -> dict[str, Extension]:
    """A packed file must be read to its end for this. `version` is only a key for the cache."""
    with storage.open_unpacked(path) as file, quietly():
        tables = {
            number: extension
            for number, extension in enumerate(_extensions(file))
            if extension.header.get("XTENSION") in ("BINTABLE", "TABLE")
            and not extension.header.get("ZIMAGE")
        }
    names = {n: str(table.header.get("EXTNAME") or "").strip() for n, table in tables.items()}
    uses = Counter(names.values())
    return {
        name if name and uses[name] == 1 else f"{name}#{number}".lstrip("#"): tables[number]
        for number, name in names.items()
    }


def _extensions(file: IO[bytes]) -> Iterator[Extension]:
    start = 0
    while (first := file.read(8)).strip(b"\0 \r\n"):
        if first != (b"XTENSION" if start else b"SIMPLE  "):
            raise ValueError(f"no header begins at byte {start:,}")
        # A packed file cannot step back, so the header is gathered before astropy parses it.
        blocks = [first + file.read(BLOCK - 8)]
        while not any(blocks[-1].startswith(b"END     ", at) for at in range(0, BLOCK, 80)):
            blocks.append(file.read(BLOCK))
            if len(blocks[-1]) < BLOCK or not blocks[-1][:8].isascii():
                raise ValueError(f"the header at byte {start:,} has no end")
        header = fits.Header.fromstring(re.sub(rb"[^ -~]", b"?", b"".join(blocks)))  # as fits.open
        extension = Extension(header, start, start + BLOCK * len(blocks))
        if header.data_size:
            file.seek(extension.data_start + header.data_size - 1)
            if header.data_size < 0 or not file.read(1):
                raise ValueError(f"it lacks some of the {extension.end:,} bytes that it declares")
        yield extension
        file.seek(start := extension.end)


class Checksum:
    """The ones' complement sum of 32-bit words, by appendix J of the FITS standard.

    That is the remainder of all the bytes, as one number, after division by 2³² − 1. So they can be
    added in pieces of any length.
    """

    def __init__(self) -> None:
        self.n_bytes, self._remainder, self._all_zero = 0, 0, True

    def add(self, data: Any) -> None:
        octets = np.frombuffer(data, np.uint8)
        n_odd = len(octets) % 4
        total = int.from_bytes(octets[:n_odd].tobytes())
        total += int(octets[n_odd:].view(">u4").sum(dtype=np.uint64))
        self._remainder = ((self._remainder << 8 * n_odd) + total) % _ONES
        self._all_zero &= not total
        self.n_bytes += len(octets)

    @property
    def value(self) -> int:
        return 0 if self._all_zero else self._remainder or _ONES


def sign(header: Any, data: Checksum) -> None:
    """Set DATASUM and CHECKSUM, with which the header and its data sum to all ones."""
    header["DATASUM"], header["CHECKSUM"] = str(data.value), "0" * 16
    whole = Checksum()
    whole.add(header.tostring().encode() + data.value.to_bytes(4))
    # Each byte is spread over four characters, which are moved off the punctuation in pairs.
    columns = []
    for byte in (_ONES - whole.value).to_bytes(4):
        codes = [ord("0") + byte // 4 + byte % 4, *[ord("0") + byte // 4] * 3]
        for k in 0, 2:
            while not bytes(codes[k : k + 2]).isalnum():
                codes[k], codes[k + 1] = codes[k] + 1, codes[k + 1] - 1
        columns.append(codes)
    header["CHECKSUM"] = np.roll(np.array(columns, np.uint8).T, 1).tobytes().decode()
