"""FITS tables. Astropy parses the headers, and the rows are read in chunks.

Astropy itself maps or reads a table whole, which takes memory for all of it.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np

from mvakit.arrays import Array, Int64
from mvakit.errors import Error
from mvakit.events import storage
from mvakit.events.fits_headers import Checksum, fits, quietly, tables_of
from mvakit.events.source import Column, FileSource, RawChunk, as_lists, split_range

# The stored type of each letter of TFORM. L is a logical value, and X holds eight bits a byte.
STORED_TYPES = {
    "B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8",
    "C": ">c8", "M": ">c16", "A": "S1", "L": "u1", "X": "u1",
}  # fmt: skip
# FITS stores the other integers as those of the opposite signedness, with this TZERO.
SHIFTED_TYPES = {
    "B": ("i1", -(2**7)),
    "I": ("u2", 2**15),
    "J": ("u4", 2**31),
    "K": ("u8", 2**63),
}
CHUNK_BYTES = 1 << 22
# A gamma-ray event list (GADF) keeps these in its header, as all its events share them.
_OF_THE_RUN = "OBS_ID", "RA_PNT", "DEC_PNT", "RA_OBJ", "DEC_OBJ"


@dataclass(frozen=True)
class Field:
    """How a column is stored."""

    offset: int  # within a row
    stored: np.dtype  # of a row's value; for a list, of its length and its place in the heap
    letter: str
    is_list: bool
    is_ascii: bool
    n_bits: int
    scale: float
    zero: float
    null: int | str | None

    def in_rows(self, rows: Array) -> Array:
        """Its stored values, as a view of a matrix with the bytes of each row."""
        cells = rows[:, self.offset : self.offset + self.stored.itemsize]
        return cells.view(self.stored.base).reshape(len(rows), *self.stored.shape)

    def decoded(self, stored: Array) -> Array:
        if self.letter == "A":
            return _text(stored)
        if self.is_ascii:
            return self._scaled(self._parsed(stored))
        if self.letter == "X":
            bits = np.unpackbits(stored.reshape(len(stored), self.stored.itemsize), axis=1)
            return bits[:, 0 if self.n_bits == 1 else slice(self.n_bits)].view(bool)
        if self.letter == "L":
            return _masked(stored == ord("T"), stored == 0)
        native = stored.astype(stored.dtype.newbyteorder("="))
        shifted, shift = SHIFTED_TYPES.get(self.letter, ("", None))
        is_shifted = (self.scale, self.zero) == (1, shift)
        values = (
            native.view(shifted) ^ np.array(shift, shifted) if is_shifted else self._scaled(native)
        )
        if not isinstance(self.null, int) or native.dtype.kind not in "iu":
            return values
        # TNULL is a stored value. For an unsigned column, astropy gives the shifted one instead.
        is_stored = self.null < 0 or self.null == np.iinfo(native.dtype).max
        by_astropy = values.dtype.kind == "u" and not is_stored
        return _masked(values, (values if by_astropy else native) == self.null)

    def _scaled(self, values: Array) -> Array:
        if (self.scale, self.zero) == (1, 0):
            return values
        return values.astype(np.result_type(values, np.float64)) * self.scale + self.zero

    def _parsed(self, cells: Array) -> Array:
        cells = np.strings.strip(cells)
        absent = (cells == b"") | (cells == str(self.null).strip().encode())
        digits = np.where(absent, b"0", cells)
        if self.letter == "I":
            return _masked(digits.astype(np.int64), absent)
        digits = np.strings.replace(digits, b"D", b"E") if len(digits) else digits
        return _masked(digits.astype(np.float64), absent)


def _masked(values: Array, absent: Array) -> Array:
    if not absent.any():
        return values
    masked = np.ma.array(values, mask=absent)
    return masked.filled(np.nan) if values.dtype.kind == "f" else masked


def _text(cells: Array) -> Array:
    """A text ends at its first zero byte, and spaces at its end do not count."""
    octets = np.ascontiguousarray(cells)[..., None].view(np.uint8)
    octets = octets * np.logical_and.accumulate(octets != 0, axis=-1)
    if octets.max(initial=0) > 127:
        return np.strings.rstrip(octets.view(cells.dtype)[..., 0])
    return np.strings.rstrip(octets.astype(np.uint32).view(f"U{cells.itemsize}")[..., 0])


class FitsSource(FileSource):
    format, default_tree, ignores_case = "fits", "EVENTS", True

    @staticmethod
    def trees(path: str) -> list[str]:
        if not (names := list(tables_of(path))):
            raise Error(f"{path} is a FITS file that holds no table, only images or a header.")
        return names

    def _read_schema(self, file: IO[bytes]) -> None:
        extension = tables_of(self._path)[self.tree or ""]
        header = extension.header
        if header.get("ZTABLE"):
            raise Error(f"{self.title} is a tile-compressed FITS table. Unpack it with funpack.")
        self.n_entries, self._row_bytes = int(header["NAXIS2"]), int(header["NAXIS1"])
        self._start, self._end = extension.data_start, extension.data_start + header.data_size
        self._heap_start = self._start + (header.get("THEAP") or self.n_entries * self._row_bytes)
        stated_sum = str(header.get("DATASUM") or "").strip()
        is_binary = header["XTENSION"] == "BINTABLE"
        self._checksum = int(stated_sum) if stated_sum.isdigit() and is_binary else 0
        self._is_packed = storage.is_packed(file)
        self.schema, self._fields = {}, {}
        for number, field in fields_of(header):
            name = str(header.get(f"TTYPE{number}") or "").strip() or f"column{number}"
            column = replace(_column(field), unit=str(header.get(f"TUNIT{number}") or "").strip())
            if name in self.schema:
                column = Column("other", column.type, refusal="Two columns have this name.")
            self.schema[name], self._fields[name] = column, field
        self._constants = {
            name: np.array([header[name]])
            for name in _OF_THE_RUN
            if header.get("HDUCLAS1") == "EVENTS"
            and isinstance(header.get(name), int | float)
            and not self.column(name)
        }
        self.schema |= {name: Column.from_dtype(v.dtype) for name, v in self._constants.items()}

    def ranges(self) -> list[tuple[int, int | None]]:
        """Unpacking and checking the sum both start from the first row."""
        return [(0, self.n_entries)] if self._is_packed or self._checksum else super().ranges()

    def _read_chunks(
        self, file: IO[bytes], names: list[str], start: int, stop: int
    ) -> Iterator[RawChunk]:
        fields = {name: self._fields[name] for name in names if name in self._fields}
        checksum = Checksum() if self._checksum and stop - start == self.n_entries else None
        event_bytes = (self._end - self._start) // (self.n_entries or 1)
        step = max(1, min(self._chunk_size(names), CHUNK_BYTES // max(event_bytes, 1)))
        with ExitStack() as stack:
            stream = stack.enter_context(storage.unpacked(file))
            stream.seek(self._start + start * self._row_bytes)
            # Each list has its own stream, since a packed one is quick only forwards.
            heaps = {
                name: stack.enter_context(storage.open_unpacked(self._path))
                for name, field in fields.items()
                if field.is_list
            }
            for begin, end in split_range(start, stop, step):
                data = stream.read((end - begin) * self._row_bytes)
                rows = np.frombuffer(data, np.uint8).reshape(end - begin, self._row_bytes)
                if checksum:
                    checksum.add(data)
                    if end == stop:
                        self._verify(checksum, stream)
                columns = {
                    name: self._lists(field, field.in_rows(rows), heaps[name])
                    if field.is_list
                    else field.decoded(field.in_rows(rows))
                    for name, field in fields.items()
                }
                for name in self._constants.keys() & names:
                    columns[name] = self._constants[name].repeat(end - begin)
                yield columns, end - begin

    def _verify(self, checksum: Checksum, rest: IO[bytes]) -> None:
        while data := rest.read(min(self._end - self._start - checksum.n_bytes, CHUNK_BYTES)):
            checksum.add(data)
        checksum.add(bytes(-checksum.n_bytes % 4))
        if checksum.value != self._checksum:
            raise storage.Damaged(
                f"{self.title} is damaged: its bytes do not give its DATASUM. Copy it again or, "
                "if it was changed on purpose, run astropy's fitscheck --force on it."
            )

    def _lists(self, field: Field, descriptors: Array, heap: IO[bytes]) -> Any:
        item = np.dtype(STORED_TYPES[field.letter])
        lengths, offsets = descriptors.astype(np.int64).T
        sizes, starts = lengths * item.itemsize, offsets + self._heap_start
        if ((lengths < 0) | (lengths > 0) & ((offsets < 0) | (starts + sizes > self._end))).any():
            raise ValueError("a list lies outside its heap")
        data = _gathered(heap, starts[sizes > 0], sizes[sizes > 0])
        if field.letter == "A":
            ends = np.cumsum(sizes).tolist()
            texts = (data[end - size : end] for end, size in zip(ends, sizes.tolist(), strict=True))
            return np.fromiter((text.partition(b"\0")[0].rstrip() for text in texts), object)
        stored = np.frombuffer(data, item)
        if field.letter == "L":  # astropy up to 7.2 writes 0 and 1 in a heap, not F and T
            return as_lists((stored == ord("T")) | (stored == 1), lengths)
        return as_lists(field.decoded(stored), lengths)


def _gathered(file: IO[bytes], starts: Int64, sizes: Int64) -> bytes:
    """These pieces of a file, joined. Adjacent ones are read at once, and all going forwards."""
    if not len(starts):
        return b""
    first = np.flatnonzero(np.append(True, starts[1:] != (starts + sizes)[:-1]))
    places, lengths = starts[first].tolist(), np.add.reduceat(sizes, first).tolist()
    pieces = [b""] * len(first)
    for k in np.argsort(places).tolist():
        file.seek(places[k])
        pieces[k] = file.read(lengths[k])
    return b"".join(pieces)


def fields_of(header: Any) -> Iterator[tuple[int, Field]]:
    """Each column that takes up any room, with its number."""
    is_ascii = header["XTENSION"] == "TABLE"
    try:
        with quietly():
            columns = _columns(header, fits.TableHDU if is_ascii else fits.BinTableHDU)
            row = columns.dtype.newbyteorder(">")
    except Exception:  # astropy's own words here mean nothing to a user
        raise ValueError("its header does not give the format of each column") from None
    width = header["NAXIS1"]
    if row.itemsize > width or (
        not is_ascii and sum(column.format.dtype.itemsize for column in columns) != width
    ):
        raise ValueError("its columns do not add up to the width of its rows")
    for number, column in enumerate(columns, 1):
        stored, offset = row.fields[column.name]
        item_letter = None if is_ascii else column.format.p_format
        if stored.itemsize:
            field = Field(
                offset,
                stored,
                letter=item_letter or column.format.format,
                is_list=bool(item_letter),
                is_ascii=is_ascii,
                n_bits=0 if is_ascii else column.format.repeat,
                scale=header.get(f"TSCAL{number}", 1),
                zero=header.get(f"TZERO{number}", 0),
                null=header.get(f"TNULL{number}"),
            )
            yield number, field


def _columns(header: Any, kind: Any) -> Any:
    numbered = header.copy()
    for number in range(1, min(header["TFIELDS"], 999) + 1):  # astropy needs distinct names
        numbered[f"TTYPE{number}"] = f"c{number}"
    return kind.fromstring(numbered.tostring().encode()).columns


def _column(field: Field) -> Column:
    if not field.is_list:
        empty = field.decoded(np.empty(0, field.stored))
        return Column.from_dtype(empty.dtype, empty.shape[1:])
    if field.letter == "X":
        return Column("other", "list of bits", refusal="Store lists of bits as logical values.")
    item = Column.from_dtype(field.decoded(np.empty(0, STORED_TYPES[field.letter])).dtype)
    return Column("list", f"list of {item.type}") if item.kind == "number" else item
