"""Parquet files."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from mvakit.errors import Error
from mvakit.events import arrow
from mvakit.events.source import Block, Column, FileSource

_READ_BUFFER = 1 << 18  # for each column, so that a huge row group is never held whole
_LIST_LEVELS = re.compile(r"\.list\.(element|item)(?=\.|$)")


class ParquetSource(FileSource):
    def _survey(self, file: Any) -> None:
        parquet = pq.ParquetFile(file)
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        self.edges = [0, *accumulate(group.num_rows for group in groups)]
        self.n_entries = self.edges[-1]
        self.schema, self._ways = {}, {}
        for field in parquet.schema_arrow:
            for way, column in _columns(field.type, (field.name,)):
                if (name := ".".join(way)) in self.schema:
                    column = Column("other", column.type, refusal="Two columns have this name.")
                elif name.startswith("__index_level_"):
                    column = Column("other", "row index")
                self.schema[name], self._ways[name] = column, way

    def _blocks(self, file: Any, names: list[str], start: int, stop: int) -> Iterator[Block]:
        with pa.OSFile(file.name) if hasattr(file, "raw") else pa.PythonFile(file, "r") as native:
            parquet = pq.ParquetFile(
                native, pre_buffer=False, buffer_size=_READ_BUFFER, page_checksum_verification=True
            )
            leaves = {_LIST_LEVELS.sub("", leaf.path): leaf.path for leaf in parquet.schema}
            paths = [leaves.get(name, self._ways[name][0]) for name in names]
            step, threaded = self._step(names), arrow.use_threads()
            for group in range(bisect_right(self.edges, start) - 1, parquet.num_row_groups):
                at = self.edges[group]
                for batch in parquet.iter_batches(step, [group], paths, use_threads=threaded):
                    part = batch.slice(first := max(start - at, 0), max(stop - at - first, 0))
                    if len(part):
                        yield {name: _values(part, self._ways[name]) for name in names}, len(part)
                    if (at := at + len(batch)) >= stop:
                        return


def _columns(kind: Any, way: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Column]]:
    if isinstance(kind, pa.FixedShapeTensorType) and (dtype := arrow.number_dtype(kind.value_type)):
        yield way, Column.stored(dtype, tuple(kind.shape))
    elif isinstance(kind, pa.BaseExtensionType):
        yield from _columns(kind.storage_type, way)
    elif pa.types.is_dictionary(kind):
        yield from _columns(kind.value_type, way)
    elif pa.types.is_struct(kind):
        for field in kind:
            yield from _columns(field.type, (*way, field.name))
    elif arrow.is_list(kind):
        yield from ((inner, _list_of(kind, c)) for inner, c in _columns(kind.value_type, way))
    elif (dtype := arrow.number_dtype(kind)) is not None:
        yield way, Column.stored(dtype)
    elif pa.types.is_decimal(kind) or pa.types.is_null(kind):
        yield way, Column("number", str(kind))
    else:
        yield way, Column("text", "text") if arrow.is_text(kind) else Column("other", str(kind))


def _list_of(kind: Any, item: Column) -> Column:
    if pa.types.is_fixed_size_list(kind) and item.kind in ("number", "array"):
        stem, bracket, sizes = item.type.partition("[")
        name = f"{stem}[{kind.list_size}]{bracket}{sizes}"
        return Column("array", name, (kind.list_size, *item.shape))
    return Column("list", f"list of {item.type}")


def _values(batch: Any, way: tuple[str, ...]) -> Any:
    return arrow.from_arrow(batch.column(way[0]), way[1:])


class ParquetSink:
    has_nulls = True

    def __init__(self, path: Path, tree: str) -> None:
        self._file = path.open("wb")
        self._writer: Any = None

    def write(self, columns: dict[str, Any]) -> None:
        batch = arrow.batch_of({name: arrow.to_arrow(values) for name, values in columns.items()})
        if self._writer is None:
            repetitive = [name for name in columns if arrow.is_text(batch.schema.field(name).type)]
            self._writer = pq.ParquetWriter(
                self._file, batch.schema, use_dictionary=repetitive, write_page_checksum=True
            )
        if batch.schema != self._writer.schema:
            try:
                batch = batch.cast(self._writer.schema)
            except (pa.ArrowException, ValueError) as error:
                raise Error(f"A column changes its type from event to event: {error}.") from None
        if len(batch):
            self._writer.write_batch(batch)

    def close(self) -> None:
        with self._file:
            if self._writer is not None:
                self._writer.close()
