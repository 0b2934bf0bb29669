"""Copy a Parquet file, with its types, metadata, compression and row groups."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from mvakit.apply.copying.base import InputCopy
from mvakit.events import storage

_GROUP_BYTES = 1 << 26  # larger row groups are split, to bound the memory
_READ_BUFFER = 1 << 18
_AWKWARD_KEY = b"awkward_array_metadata"


class ParquetCopy(InputCopy):
    format = "parquet"

    def taken_names(self) -> set[str]:
        with self._open() as file:
            return {*file.schema_arrow.names, *self.source.schema}

    def _write(self, new_columns: Path, output: Path) -> None:
        with pq.ParquetFile(new_columns, pre_buffer=False) as new, output.open("wb") as handle:
            with self._open() as file:
                old, stored = file.schema_arrow, file.metadata
            schema = _joined_schema(old, new.schema_arrow, new_columns.with_suffix(".empty"))
            settings = _column_settings(stored, schema)
            batches, waiting = new.iter_batches(), new.schema_arrow.empty_table()
            with pq.ParquetWriter(handle, schema, write_page_checksum=True, **settings) as writer:
                for batch in self._batches():
                    while len(waiting) < len(batch):
                        waiting = pa.concat_tables([waiting, pa.table(next(batches))])
                    added, waiting = waiting[: len(batch)], waiting[len(batch) :]
                    table = pa.table([*batch.columns, *added.columns], schema=schema)
                    writer.write_table(table, row_group_size=len(table))

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with storage.reading(self.path), storage.open_binary(self.path) as file:
            yield pq.ParquetFile(
                file, pre_buffer=False, buffer_size=_READ_BUFFER, page_checksum_verification=True
            )

    def _batches(self) -> Iterator[Any]:
        with self._open() as file:
            for number in range(file.num_row_groups):
                group = file.metadata.row_group(number)
                # Encoding can pack a column into far less than the memory that it takes.
                n_values = sum(group.column(k).num_values for k in range(group.num_columns))
                size = max(group.total_byte_size, 8 * n_values, 1)
                rows = max(min(group.num_rows * _GROUP_BYTES // size, group.num_rows), 1)
                yield from filter(len, file.iter_batches(rows, [number], use_threads=False))


def _joined_schema(old: Any, new: Any, scratch: Path) -> Any:
    metadata = dict(old.metadata or {})
    if _AWKWARD_KEY in metadata:  # awkward reads the file only if this describes every column
        import awkward as ak

        ak.to_parquet(ak.from_arrow(new.empty_table()), scratch)
        entries = [
            json.loads(m[_AWKWARD_KEY]) for m in (metadata, pq.read_schema(scratch).metadata)
        ]
        metadata[_AWKWARD_KEY] = json.dumps(entries[0] | entries[1]).encode()
    return pa.schema([*old, *new], metadata)


def _column_settings(stored: Any, schema: Any) -> dict[str, object]:
    """The writer's arguments that give each column the codec and dictionary which it had."""
    if not stored.num_row_groups:
        return {}
    group = stored.row_group(0)
    columns = [group.column(k) for k in range(group.num_columns)]
    codecs = [
        {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}.get(c.compression, c.compression)
        for c in columns
    ]
    # The writer may spell the path of a list's elements in another way than the input does.
    empty = pa.BufferOutputStream()
    pq.write_metadata(schema, empty)
    written = pq.read_metadata(pa.BufferReader(empty.getvalue())).schema
    paths = [written.column(k).path for k in range(len(written))]
    return {
        "compression": dict.fromkeys(paths, codecs[-1]) | dict(zip(paths, codecs, strict=False)),
        "use_dictionary": [
            p for p, c in zip(paths, columns, strict=False) if c.has_dictionary_page
        ],
    }
