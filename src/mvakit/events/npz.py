"""NumPy's `.npz` archives, with an array for each column, and structured `.npy` files."""

from collections.abc import Iterator
from contextlib import ExitStack
from math import prod
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from mvakit.errors import Error
from mvakit.events import storage
from mvakit.events.source import Column, FileSource, RawChunk, get_field, leaf_fields, split_range

_PICKLED = "It holds pickled objects, which are not safe to load. Save it as numbers or strings."
_HEADER_BYTES = 1 << 20  # NumPy's own limit allows only a few hundred fields
_CHUNK_BYTES = 1 << 22


class NpySource(FileSource):
    format = "npy"

    def _read_schema(self, file: Any) -> None:
        shape, _, dtype = _header(file)
        if dtype.hasobject:
            raise Error(f"{self.name} cannot be read. {_PICKLED}")
        if not dtype.names or not shape:
            raise Error(
                f"{self.name} is a NumPy array of shape {shape}, not a table with named columns. "
                "Save it under a name with numpy.savez, or as a structured array."
            )
        declared = file.tell() + prod(shape) * dtype.itemsize
        if (size := file.seek(0, 2)) < declared:
            raise storage.damaged(self.name, f"it has {size:,} of {declared:,} bytes")
        self.n_entries, self._row_bytes = shape[0], prod(shape[1:]) * dtype.itemsize
        self.schema, self._locations = {}, {}
        for field_path, inner in leaf_fields(dtype):
            name = ".".join(field_path)
            self.schema[name] = Column.from_dtype(inner, shape[1:])
            self._locations[name] = field_path

    def _read_chunks(
        self, file: Any, names: list[str], start: int, stop: int
    ) -> Iterator[RawChunk]:
        step = max(1, min(self._chunk_size(names), _CHUNK_BYTES // max(self._row_bytes, 1)))
        for rows in _read_ranges(file, list(split_range(start, stop, step))):
            yield {name: get_field(rows, self._locations[name]) for name in names}, len(rows)


class NpzSource(FileSource):
    format = "npz"

    def _read_schema(self, file: Any) -> None:
        self.schema, self.lengths, self._locations = {}, {}, {}
        archive = ZipFile(file)
        members = [name for name in archive.namelist() if name.endswith(".npy")]
        for member in members:
            with archive.open(member) as stream:
                shape, _, dtype = _header(stream)
            stem = [] if dtype.names and len(members) == 1 else [member.removesuffix(".npy")]
            for field_path, inner in leaf_fields(dtype) if shape else ():
                name = ".".join([*stem, *field_path])
                self.schema[name] = Column.from_dtype(inner, shape[1:])
                self._locations[name], self.lengths[name] = (member, field_path), shape[0]
                if dtype.hasobject:
                    self.schema[name] = Column("other", "pickle", refusal=_PICKLED)

    def ranges(self) -> list[tuple[int, int | None]]:
        return [(0, self.n_entries)]  # a zip member can be read only from its start

    def _read_chunks(
        self, file: Any, names: list[str], start: int, stop: int
    ) -> Iterator[RawChunk]:
        locations = {name: self._locations[name] for name in names}
        entry_ranges = list(split_range(start, stop, self._chunk_size(names)))
        with ExitStack() as stack:
            archive = stack.enter_context(ZipFile(file))
            members = {member for member, _ in locations.values()}
            readers = {
                m: _read_ranges(stack.enter_context(archive.open(m)), entry_ranges) for m in members
            }
            for begin, end in entry_ranges:
                read = {member: next(reader) for member, reader in readers.items()}
                yield (
                    {
                        name: get_field(read[m], field_path)
                        for name, (m, field_path) in locations.items()
                    },
                    end - begin,
                )


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    version, _ = npy.read_magic(stream)
    read = npy.read_array_header_1_0 if version == 1 else npy.read_array_header_2_0
    shape, fortran_order, dtype = read(stream, max_header_size=_HEADER_BYTES)
    if version == 3:  # which differs from 2 only in that its names are UTF-8
        _decode_names(dtype)
    return shape, fortran_order, dtype


def _decode_names(dtype: np.dtype) -> None:
    if dtype.names:
        dtype.names = tuple(name.encode("latin-1").decode() for name in dtype.names)
        for name in dtype.names:
            _decode_names(dtype[name].base)


def _read_ranges(stream: IO[bytes], entry_ranges: list[tuple[int, int]]) -> Iterator[Any]:
    """Yield consecutive ranges of rows from a `.npy` stream."""
    shape, fortran_order, dtype = _header(stream)
    if fortran_order:
        whole = np.frombuffer(stream.read(), dtype).reshape(shape, order="F")
        yield from (whole[begin:end] for begin, end in entry_ranges)
        return
    row_bytes = prod(shape[1:]) * dtype.itemsize
    if entry_ranges[0][0]:
        stream.seek(entry_ranges[0][0] * row_bytes, 1)
    for begin, end in entry_ranges:
        yield np.frombuffer(stream.read((end - begin) * row_bytes), dtype).reshape(
            end - begin, *shape[1:]
        )
