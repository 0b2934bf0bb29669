"""The base classes of all event readers."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import Any, Literal

import numpy as np

from mvakit.arrays import Int64
from mvakit.errors import Error, suggest
from mvakit.events import storage
from mvakit.expressions import ColumnValues, Table
from mvakit.expressions.table import as_column, is_awkward

CHUNK_EVENTS = 1 << 16
CHUNK_VALUES = 1 << 22
RANGE_EVENTS = 1 << 20
_TYPICAL_LIST_LENGTH = 8  # an assumption, used only to choose the size of chunks

RawChunk = tuple[dict[str, ColumnValues], int]  # some columns, and their length


class Undecodable(Error):
    """The file is intact, but its library cannot make values of one column's bytes."""

    REASON = "uproot cannot decode it. Leave it out, or write its numbers to a plain branch."
    column = ""

    @classmethod
    def of(cls, file_name: str, column: str) -> "Undecodable":
        error = cls(f"{file_name}: the column {column!r} cannot be read. {cls.REASON}")
        error.column = column
        return error


@dataclass(frozen=True)
class Column:
    """The description of a column, without its values.

    `type` is the text shown to users, and `shape` that of one event's array. If the column cannot
    be read, `refusal` says why.
    """

    kind: Literal["number", "text", "list", "array", "other"]
    type: str
    shape: tuple[int, ...] = ()
    refusal: str = ""
    counter: str = ""  # the branch that holds the length of a list in a TTree
    unit: str = ""

    @classmethod
    def from_dtype(cls, dtype: np.dtype, shape: tuple[int, ...] = ()) -> "Column":
        """Describe a column that a file stores with this type, and this shape for each event."""
        dtype, shape = dtype.base, (*shape, *dtype.shape)
        size = "".join(f"[{length}]" for length in shape)
        if dtype.kind in "biuf":
            return cls("array" if shape else "number", dtype.name + size, shape)
        if dtype.kind in "SUTO":
            return cls("other" if shape else "text", "text" + size, shape)
        return cls("other", dtype.name + size, shape)

    @classmethod
    def from_values(cls, values: Any) -> "Column":
        """Describe a column that is in memory."""
        if is_awkward(values):
            return cls("list" if values.ndim > 1 else "other", str(values.type.content))
        if values.dtype == object and values.ndim == 1:
            present = [item for item in values[:1000] if item is not None]
            if 2 * sum(isinstance(item, int | float) for item in present) >= max(len(present), 1):
                return cls("number", "number")  # any text in it is reported when it is used
        return cls.from_dtype(values.dtype, values.shape[1:])


class Source:
    """Events that can be read in chunks. It keeps no file open, and can be sent to a worker."""

    name: str
    tree: str | None = None
    schema: dict[str, Column]
    n_entries: int | None = None  # None if not known before reading
    layout: str = ""  # tells the user how the file was understood
    fingerprint: str = ""  # changes whenever the events may have changed
    aliases: Mapping[str, str] = {}  # alternative names for the columns in `schema`
    edges: Sequence[int] = ()  # entries at which reading starts cheaply; empty if it always does
    reshuffled = False  # ROOT's mark on a tree whose entries are not in the order of its input
    lengths: dict[str, int] | None = None  # for formats in which columns can differ in length
    presence = ""  # a column that is 0 in the rows which only stand in for an absent object
    format = ""  # of a binary file
    ignores_case = False  # whether a name may be given in another letter case

    @property
    def title(self) -> str:
        """Names the file and its tree in a message."""
        return f"{self.name}:{self.tree}" if self.tree else self.name

    @property
    def tables(self) -> list[str]:
        """The trees or tables of the file that are read, in order."""
        return [self.tree] if self.tree else []

    def index_key(self) -> list[str]:
        """The expressions by which the file itself says that its rows are to be looked up."""
        return []

    def stored_name(self, name: str) -> str:
        """The name under which `schema` has a column, or else the name as it is."""
        name = self.aliases.get(name, name)
        return in_any_case(name, self.schema) if self.ignores_case else name

    def column(self, name: str) -> Column | None:
        """The description of a column, by any of its names."""
        return self.schema.get(self.stored_name(name))

    def check(self, names: Iterable[str]) -> None:
        """Raise an error unless all these columns exist and can be read.

        A source without events has every column, since a job that selects none may book none.
        """
        if self.n_entries == 0:
            return
        for name in map(self.stored_name, names):
            if name not in self.schema:
                raise Error(f"{self.name} has no column {name!r}. {self._advice(name)}")
            if refusal := self.schema[name].refusal:
                raise Error(f"{self.name}: the column {name!r} cannot be read. {refusal}")

    def chunks(
        self, names: Iterable[str], start: int = 0, stop: int | None = None
    ) -> Iterator[Table]:
        """Yield non-empty tables with these columns, for the entries from `start` to `stop`."""
        stored_names = {name: self.stored_name(name) for name in names}
        wanted = list(dict.fromkeys(stored_names.values()))
        if self.n_entries == 0:
            return
        self.check(wanted)
        step = self._chunk_size(wanted)
        for table in self._tables(wanted, start, stop):
            if any(name != stored_name for name, stored_name in stored_names.items()):
                table = table.with_columns(
                    {name: table.column(stored_name) for name, stored_name in stored_names.items()}
                )
            for first in range(0, len(table), step):
                part = table if len(table) <= step else table.take(slice(first, first + step))
                part.invalid = Counter()
                yield part

    def ranges(self) -> list[tuple[int, int | None]]:
        """Split the entries into ranges for workers. The split depends only on the file."""
        if not self.n_entries:
            return [(0, None)]
        return list(split_range(0, self.n_entries, RANGE_EVENTS, self.edges))

    def _tables(self, names: list[str], start: int, stop: int | None) -> Iterator[Table]:
        """Yield the entries as tables of any size, which `chunks` cuts down if needed."""
        raise NotImplementedError

    def _advice(self, name: str) -> str:
        """What to suggest when a column is not found."""
        return suggest(name, self.schema)

    def _chunk_size(self, names: list[str]) -> int:
        """The number of events in a chunk, which is smaller if each has many values."""
        columns = [self.schema[name] for name in names if name in self.schema]
        width = sum(_TYPICAL_LIST_LENGTH if c.kind == "list" else prod(c.shape) for c in columns)
        return max(1, min(CHUNK_EVENTS, CHUNK_VALUES // max(width, 1)))


class SourceView(Source):
    """Another source, as it is. A subclass changes what it needs to."""

    def __init__(self, source: Source) -> None:
        self._source, self.schema, self.layout = source, source.schema, source.layout
        self.name, self.tree, self.format = source.name, source.tree, source.format
        self.n_entries, self.edges, self.lengths = source.n_entries, source.edges, source.lengths
        self.aliases, self.ignores_case = source.aliases, source.ignores_case
        self.reshuffled, self.presence = source.reshuffled, source.presence

    @property
    def fingerprint(self) -> str:  # type: ignore[override]
        return self._source.fingerprint

    @property
    def tables(self) -> list[str]:
        return self._source.tables

    def index_key(self) -> list[str]:
        return self._source.index_key()

    def stored_name(self, name: str) -> str:
        return self._source.stored_name(name)

    def check(self, names: Iterable[str]) -> None:
        self._source.check(names)

    def ranges(self) -> list[tuple[int, int | None]]:
        return self._source.ranges()

    def _tables(self, names: list[str], start: int, stop: int | None) -> Iterator[Table]:
        return self._source.chunks(names, start, stop)


class FileSource(Source):
    """A binary file whose metadata give the number of entries."""

    default_tree = ""  # the table that is read if the file has several

    def __init__(self, path: str, tree: str | None = None) -> None:
        self.name, self.tree = path, tree
        self._path = storage.anchored(path)
        self.fingerprint = storage.fingerprint(self._path)
        with storage.reading(path), storage.open_binary(self._path) as file:
            self._read_schema(file)
        if self.lengths is not None:
            found = set(self.lengths.values())
            self.n_entries = found.pop() if len(found) == 1 else None

    @staticmethod
    def trees(path: str) -> list[str] | None:
        """The tables in a file, or None for a format that holds just one."""
        return None

    def _read_schema(self, file: Any) -> None:
        """Set `schema`, and `n_entries` or `lengths`."""
        raise NotImplementedError

    def _read_chunks(
        self, file: Any, names: list[str], start: int, stop: int
    ) -> Iterator[RawChunk]:
        """Yield the columns and the length of each chunk, from `start` to `stop`."""
        raise NotImplementedError

    def _tables(self, names: list[str], start: int, stop: int | None) -> Iterator[Table]:
        length = self._length(names)
        stop = length if stop is None else min(stop, length)
        if start >= stop:
            return
        with storage.reading(self.name), storage.open_binary(self._path) as file:
            empty_chunks: Iterator[RawChunk] = (
                ({}, end - begin) for begin, end in split_range(start, stop, CHUNK_EVENTS)
            )
            for columns, size in (
                self._read_chunks(file, names, start, stop) if names else empty_chunks
            ):
                table = Table(columns, np.arange(start, start := start + size), self.name)
                if any(len(table.column(name)) != size for name in names):
                    raise storage.damaged(self.name, "a column ends early")
                yield table
        if start != stop:
            raise storage.damaged(self.name, f"it ends at entry {start:,} of {length:,}")

    def _length(self, names: list[str]) -> int:
        """The length that these columns share. It is an error if they differ."""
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


def in_any_case(name: str, known: Collection[str]) -> str:
    """The only known name that differs from this in letter case alone, or else this one."""
    if name in known:
        return name
    fitting = [other for other in known if other.casefold() == name.casefold()]
    return fitting[0] if len(fitting) == 1 else name


def split_range(
    start: int, stop: int, step: int, edges: Sequence[int] = ()
) -> Iterator[tuple[int, int]]:
    """Consecutive ranges of about `step` entries, which break at `edges` if there are any."""
    boundaries = [start]
    for edge in edges or range(start, stop, step):
        if boundaries[-1] + step <= edge < stop:
            boundaries.append(edge)
    return pairwise([*boundaries, stop])


def in_step(streams: list[Iterator[Table]]) -> Iterator[list[Any]]:
    """Yield the same entries from every stream, even if their chunks differ in size.

    If some streams end before the others, the last item has None for those.
    """
    current: list[Any] = [None] * len(streams)
    used = [0] * len(streams)
    while True:
        for k, stream in enumerate(streams):
            if current[k] is None or used[k] == len(current[k]):
                current[k], used[k] = next(stream, None), 0
        if None in current:
            yield from [current] if any(current) else []
            return
        size = min(len(table) - offset for table, offset in zip(current, used, strict=True))
        yield [
            table if size == len(table) else table.take(slice(offset, offset + size))
            for table, offset in zip(current, used, strict=True)
        ]
        used = [offset + size for offset in used]


def as_lists(items: Any, lengths: Int64) -> Any:
    """An awkward array of lists, from the items of all events in a row."""
    import awkward as ak

    items = as_column(items)
    if isinstance(items, np.ndarray) and items.dtype == np.float16:  # which awkward cannot sum
        items = items.astype(np.float32)
    if type(items) is np.ndarray and items.ndim == 1 and items.dtype.kind in "biuf":
        content = ak.contents.NumpyArray(items)  # as below, but much quicker
    else:
        is_objects = isinstance(items, np.ndarray) and items.dtype == object
        content = ak.to_layout(ak.from_iter(items) if is_objects else items)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(offsets), content))


def leaf_fields(
    dtype: np.dtype, path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], np.dtype]]:
    """The path and type of each innermost field of a structured type."""
    if not dtype.names:
        yield path, dtype
    for name in dtype.names or ():
        yield from leaf_fields(dtype[name], (*path, name))


def get_field(values: Any, path: Iterable[Any]) -> Any:
    """Index `values` with each key of `path` in turn."""
    for key in path:
        values = values[key]
    return values
