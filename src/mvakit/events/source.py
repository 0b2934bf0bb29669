"""What every reader of events has in common."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import Any, Literal

import numpy as np

from mvakit.errors import Error, suggest
from mvakit.events import storage
from mvakit.expressions import Table
from mvakit.expressions.table import is_awkward

CHUNK_EVENTS = 1 << 16
CHUNK_VALUES = 1 << 22
RANGE_EVENTS = 1 << 20
_LIST_LENGTH = 8  # assumed, to size chunks

Block = tuple[dict[str, Any], int]  # some columns, and their length


@dataclass(frozen=True)
class Column:
    """`type` is for people. `refusal` says why a column cannot be read at all."""

    kind: Literal["number", "text", "list", "array", "other"]
    type: str
    shape: tuple[int, ...] = ()
    refusal: str = ""

    @classmethod
    def stored(cls, dtype: np.dtype, shape: tuple[int, ...] = ()) -> "Column":
        dtype, shape = dtype.base, (*shape, *dtype.shape)
        size = "".join(f"[{length}]" for length in shape)
        if dtype.kind in "biuf":
            return cls("array" if shape else "number", dtype.name + size, shape)
        if dtype.kind in "SUTO":
            return cls("other" if shape else "text", "text" + size, shape)
        return cls("other", dtype.name + size, shape)

    @classmethod
    def holding(cls, values: Any) -> "Column":
        """The description of a table's column."""
        if is_awkward(values):
            return cls("list" if values.ndim > 1 else "other", str(values.type.content))
        if values.dtype == object and values.ndim == 1:
            present = [item for item in values[:1000] if item is not None]
            if 2 * sum(isinstance(item, int | float) for item in present) >= max(len(present), 1):
                return cls("number", "number")  # with some text, which using it will point out
        return cls.stored(values.dtype, values.shape[1:])


class Source:
    """Events that can be read in chunks. It keeps no file open, and can be sent to a worker."""

    name: str
    schema: dict[str, Column]
    n_entries: int | None = None  # None if not known before reading
    layout: str = ""  # a sentence on what was found or chosen
    fingerprint: str = ""  # changes when the events may have
    aliases: Mapping[str, str] = {}  # further spellings of the names in `schema`
    edges: Sequence[int] = ()  # entries at which reading can start cheaply; none means any

    def check(self, names: Iterable[str]) -> None:
        for name in (self.aliases.get(given, given) for given in names):
            if name not in self.schema:
                raise Error(f"{self.name} has no column {name!r}. {self._advice(name)}")
            if refusal := self.schema[name].refusal:
                raise Error(f"{self.name}: the column {name!r} cannot be read. {refusal}")

    def chunks(
        self, names: Iterable[str], start: int = 0, stop: int | None = None
    ) -> Iterator[Table]:
        """Tables of these columns alone, in order. None is empty."""
        meant = {name: self.aliases.get(name, name) for name in names}
        wanted = list(dict.fromkeys(meant.values()))
        self.check(wanted)
        step = self._step(wanted)
        for table in self._tables(wanted, start, stop):
            if list(meant) != wanted:
                table = table.with_columns({name: table.column(own) for name, own in meant.items()})
            for first in range(0, len(table), step):
                part = table if len(table) <= step else table.take(slice(first, first + step))
                part.invalid = Counter()
                yield part

    def ranges(self) -> list[tuple[int, int | None]]:
        """Pieces of the file for workers. They depend on the file alone."""
        if not self.n_entries:
            return [(0, None)]
        return list(spans(0, self.n_entries, RANGE_EVENTS, self.edges))

    def _tables(self, names: list[str], start: int, stop: int | None) -> Iterator[Table]:
        raise NotImplementedError

    def _advice(self, name: str) -> str:
        return suggest(name, self.schema)

    def _step(self, names: list[str]) -> int:
        columns = [self.schema[name] for name in names if name in self.schema]
        width = sum(_LIST_LENGTH if c.kind == "list" else prod(c.shape) for c in columns)
        return max(1, min(CHUNK_EVENTS, CHUNK_VALUES // max(width, 1)))


class FileSource(Source):
    """A file that knows the lengths of its columns."""

    lengths: dict[str, int] | None = None  # where each column has its own

    def __init__(self, path: str, tree: str | None = None) -> None:
        self.name, self.tree = path, tree
        self._path = storage.anchored(path)
        self.fingerprint = storage.fingerprint(self._path)
        with storage.reading(path), storage.open_binary(self._path) as file:
            self._survey(file)
        if self.lengths is not None:
            found = set(self.lengths.values())
            self.n_entries = found.pop() if len(found) == 1 else None

    @staticmethod
    def trees(file: Any) -> list[str] | None:
        """The tables in a file, or None for a format that holds just one."""
        return None

    def _survey(self, file: Any) -> None:
        """Set `schema`, and `n_entries` or `lengths`."""
        raise NotImplementedError

    def _blocks(self, file: Any, names: list[str], start: int, stop: int) -> Iterator[Block]:
        raise NotImplementedError

    def _tables(self, names: list[str], start: int, stop: int | None) -> Iterator[Table]:
        length = self._length(names)
        stop = length if stop is None else min(stop, length)
        if start >= stop:
            return
        with storage.reading(self.name), storage.open_binary(self._path) as file:
            bare: Iterator[Block] = (({}, b - a) for a, b in spans(start, stop, CHUNK_EVENTS))
            for columns, size in self._blocks(file, names, start, stop) if names else bare:
                table = Table(columns, np.arange(start, start := start + size), self.name)
                if any(len(table.column(name)) != size for name in names):
                    raise storage.damaged(self.name, "a column ends early")
                yield table
        if start != stop:
            raise storage.damaged(self.name, f"it ends at entry {start:,} of {length:,}")

    def _length(self, names: list[str]) -> int:
        if self.lengths is None:
            return self.n_entries or 0
        found = {self.lengths[name]: name for name in reversed(names or list(self.lengths))}
        if len(found) > 1:
            sizes = ", ".join(f"{name!r} has {size:,}" for size, name in list(found.items())[:4])
            raise Error(
                f"{self.name} has columns of different lengths: {sizes} entries. "
                "Name the features, or `exclude` those that do not belong."
            )
        return next(iter(found), 0)


def spans(start: int, stop: int, step: int, edges: Sequence[int] = ()) -> Iterator[tuple[int, int]]:
    """Consecutive ranges of about `step` entries, which break at `edges` if there are any."""
    cuts = [start]
    for edge in edges or range(start, stop, step):
        if cuts[-1] + step <= edge < stop:
            cuts.append(edge)
    return pairwise([*cuts, stop])


def fields(
    dtype: np.dtype, path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], np.dtype]]:
    """The innermost fields of a record type, each with the way to it."""
    if not dtype.names:
        yield path, dtype
    for name in dtype.names or ():
        yield from fields(dtype[name], (*path, name))


def follow(values: Any, path: Iterable[Any]) -> Any:
    for key in path:
        values = values[key]
    return values
