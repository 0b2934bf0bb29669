"""NumPy's `.npz` archives: an array for each column, read a piece at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from math import prod
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from mvakit.errors import Error
from mvakit.events.source import Block, Column, FileSource, fields, follow, spans

_PICKLED = "It holds pickled objects, which are not safe to load. Save it as numbers or strings."


class NpzSource(FileSource):
    def _survey(self, file: Any) -> None:
        self.schema, self.lengths, self._ways = {}, {}, {}
        archive = ZipFile(file)
        members = [name for name in archive.namelist() if name.endswith(".npy")]
        if not members:
            raise Error(
                f"{self.name} is a zip archive with no NumPy array in it. Unpack it or, if it is "
                "a spreadsheet, save it as CSV."
            )
        for member in members:
            with archive.open(member) as stream:
                shape, _, dtype = _header(stream)
            stem = [] if dtype.names and len(members) == 1 else [member.removesuffix(".npy")]
            for way, inner in fields(dtype) if shape else ():
                name = ".".join([*stem, *way])
                self.schema[name] = Column.stored(inner, shape[1:])
                self._ways[name], self.lengths[name] = (member, way), shape[0]
                if dtype.hasobject:
                    self.schema[name] = Column("other", "pickle", refusal=_PICKLED)

    def ranges(self) -> list[tuple[int, int | None]]:
        return [(0, self.n_entries)]  # a zip member can be read only from its start

    def _blocks(self, file: Any, names: list[str], start: int, stop: int) -> Iterator[Block]:
        ways = {name: self._ways[name] for name in names}
        pieces = list(spans(start, stop, self._step(names)))
        with ExitStack() as stack:
            archive = stack.enter_context(ZipFile(file))
            members = {member for member, _ in ways.values()}
            readers = {m: _pieces(stack.enter_context(archive.open(m)), pieces) for m in members}
            for a, b in pieces:
                read = {member: next(reader) for member, reader in readers.items()}
                yield {name: follow(read[m], way) for name, (m, way) in ways.items()}, b - a


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    old = npy.read_magic(stream) == (1, 0)
    return npy.read_array_header_1_0(stream) if old else npy.read_array_header_2_0(stream)


def _pieces(stream: IO[bytes], pieces: list[tuple[int, int]]) -> Iterator[Any]:
    shape, by_column, dtype = _header(stream)
    if by_column:
        whole = np.frombuffer(stream.read(), dtype).reshape(shape, order="F")
        yield from (whole[a:b] for a, b in pieces)
        return
    row_bytes = prod(shape[1:]) * dtype.itemsize
    if pieces[0][0]:
        stream.seek(pieces[0][0] * row_bytes, 1)
    for a, b in pieces:
        yield np.frombuffer(stream.read((b - a) * row_bytes), dtype).reshape(b - a, *shape[1:])
