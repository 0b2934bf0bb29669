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
from mvakit.events.source import Column, FileSource, RawChunk
from mvakit.expressions import ColumnValues

_READ_BUFFER = 1 << 18  # for each column, so that a huge row group is never held whole
_LIST_LEVELS = re.compile(r"\.list\.(element|item)(?=\.|$)")


class ParquetSource(FileSource):
    format = "parquet"

    def _read_schema(self, file: Any) -> None:
        parquet = pq.ParquetFile(file)
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        self.edges = [0, *accumulate(group.num_rows for group in groups)]
        self.n_entries = self.edges[-1]
        self.schema, self._locations = {}, {}
        for field in parquet.schema_arrow:
            for field_path, column in _columns(field.type, (field.name,)):
                if (name := ".".join(field_path)) in self.schema:
                    column = Column("other", column.type, refusal="Two columns have this name.")
                elif name.startswith("__index_level_"):
                    column = Column("other", "row index")
                self.schema[name], self._locations[name] = column, field_path

    def _read_chunks(
        self, file: Any, names: list[str], start: int, stop: int
    ) -> Iterator[RawChunk]:
        with pa.OSFile(file.name) if hasattr(file, "raw") else pa.PythonFile(file, "r") as native:
            parquet = pq.ParquetFile(
                native, pre_buffer=False, buffer_size=_READ_BUFFER, page_checksum_verification=True
            )
            leaves = {_LIST_LEVELS.sub("", leaf.path): leaf.path for leaf in parquet.schema}
            paths = [leaves.get(name, self._locations[name][0]) for name in names]
            step, threaded = self._chunk_size(names), arrow.use_threads()
            for group in range(bisect_right(self.edges, start) - 1, parquet.num_row_groups):
                position = self.edges[group]
                for batch in parquet.iter_batches(step, [group], paths, use_threads=threaded):
                    part = batch.slice(
                        first := max(start - position, 0), max(stop - position - first, 0)
                    )
                    if len(part):
                        yield (
                            {name: _values(part, self._locations[name]) for name in names},
                            len(part),
                        )
                    if (position := position + len(batch)) >= stop:
                        return


def _columns(
    arrow_type: Any, field_path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Column]]:
    """The path and description of each column inside an Arrow type."""
    if isinstance(arrow_type, pa.FixedShapeTensorType) and (
        dtype := arrow.number_dtype(arrow_type.value_type)
    ):
        shape = tuple(arrow_type.shape[axis] for axis in arrow.tensor_axes(arrow_type))
        yield field_path, Column.from_dtype(dtype, shape)
    elif isinstance(arrow_type, pa.BaseExtensionType):
        yield from _columns(arrow_type.storage_type, field_path)
    elif pa.types.is_dictionary(arrow_type):
        yield from _columns(arrow_type.value_type, field_path)
    elif pa.types.is_struct(arrow_type):
        for field in arrow_type:
            yield from _columns(field.type, (*field_path, field.name))
    elif arrow.is_list(arrow_type):
        yield from (
            (inner, _list_of(arrow_type, c))
            for inner, c in _columns(arrow_type.value_type, field_path)
        )
    elif (dtype := arrow.number_dtype(arrow_type)) is not None:
        yield field_path, Column.from_dtype(dtype)
    elif pa.types.is_decimal(arrow_type) or pa.types.is_null(arrow_type):
        yield field_path, Column("number", str(arrow_type))
    else:
        yield (
            field_path,
            Column("text", "text")
            if arrow.is_text(arrow_type)
            else Column("other", str(arrow_type)),
        )


def _list_of(arrow_type: Any, item: Column) -> Column:
    if pa.types.is_fixed_size_list(arrow_type) and item.kind in ("number", "array"):
        stem, bracket, sizes = item.type.partition("[")
        name = f"{stem}[{arrow_type.list_size}]{bracket}{sizes}"
        return Column("array", name, (arrow_type.list_size, *item.shape))
    return Column("list", f"list of {item.type}")


def _values(batch: Any, field_path: tuple[str, ...]) -> Any:
    return arrow.from_arrow(batch.column(field_path[0]), field_path[1:])


class ParquetSink:
    has_nulls = True

    def __init__(self, path: Path, tree: str) -> None:
        self._file = path.open("wb")
        self._writer: Any = None

    def write(self, columns: dict[str, ColumnValues]) -> None:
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
