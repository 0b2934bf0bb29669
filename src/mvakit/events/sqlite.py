"""SQLite databases, which are only ever read."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from mvakit.arrays import Array
from mvakit.events import storage
from mvakit.events.source import Column, FileSource, RawChunk, split_range
from mvakit.expressions.table import as_column

_SAMPLED_ROWS = 1000
_CHUNK_CELLS = 1 << 17  # each is a Python object for a moment
_WRITE_AHEAD_MARK = 18  # the byte of the file's header that is 2 in that mode
_TABLES = (
    "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 "
    r"AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"
)


@contextmanager
def _connected(location: str) -> Iterator[sqlite3.Connection]:
    path = os.path.realpath(storage.on_disk(location))
    with open(path, "rb") as file:
        has_log = file.read(_WRITE_AHEAD_MARK + 1)[-1:] == b"\2"
    # Even a reader would create a write-ahead log, or fail in a folder where it cannot.
    mode = "immutable=1" if has_log and not os.path.exists(f"{path}-wal") else "mode=ro"
    uri = f"{Path(path).as_uri()}?{mode}"
    with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as connection:
        connection.execute("PRAGMA trusted_schema = OFF")
        yield connection


def _quoted(name: str) -> str:
    """In double quotes, an unknown name would silently be a text."""
    return "`" + name.replace("`", "``") + "`"


class SqliteSource(FileSource):
    format, ignores_case = "sqlite", True

    @staticmethod
    def trees(path: str) -> list[str]:
        with _connected(path) as connection:
            return [name for (name,) in connection.execute(_TABLES)]

    def _read_schema(self, file: IO[bytes]) -> None:
        if os.path.exists(log := f"{os.path.realpath(self._path)}-wal"):
            self.fingerprint += "+" + storage.fingerprint(log)
        page_bytes = int.from_bytes(file.read(18)[16:])  # 1 stands for 65536
        if file.seek(0, 2) % (65536 if page_bytes == 1 else page_bytes):
            raise ValueError("it ends within a page")  # which SQLite would fill up with zeros
        table = _quoted(self.tree or "")
        with _connected(self._path) as connection:
            self._rows_in_order = f"{table} {_order(connection, self.tree or '')}"
            (self.n_entries,) = connection.execute(f"SELECT count(*) FROM {table}").fetchone()
            self.schema = {}
            for name, declared in connection.execute(
                "SELECT name, type FROM pragma_table_xinfo(?)", [self.tree]
            ).fetchall():
                query = f"SELECT {_quoted(name)} FROM {self._rows_in_order} LIMIT {_SAMPLED_ROWS}"
                values = [value for (value,) in connection.execute(query) if value is not None]
                self.schema[name] = _column(values, declared.upper())

    def ranges(self) -> list[tuple[int, int | None]]:
        return [(0, self.n_entries)]  # a row is found only by counting from the first

    def _read_chunks(
        self, file: IO[bytes], names: list[str], start: int, stop: int
    ) -> Iterator[RawChunk]:
        query = f"SELECT {', '.join(map(_quoted, names))} FROM {self._rows_in_order}"
        with _connected(self._path) as connection:
            rows = connection.execute(f"{query} LIMIT ? OFFSET ?", [stop - start, start])
            for begin, end in split_range(start, stop, max(_CHUNK_CELLS // len(names), 1)):
                cells = list(chain.from_iterable(islice(rows, end - begin)))
                columns = {
                    name: _values(cells[k :: len(names)], self.schema[name])
                    for k, name in enumerate(names)
                }
                yield columns, end - begin


def _order(connection: sqlite3.Connection, table: str) -> str:
    """The clause that gives rows as they are stored. An index would reorder some columns."""
    stored_key = connection.execute(
        "SELECT name, coll, desc FROM pragma_index_xinfo(?) WHERE key", [table]
    ).fetchall()  # only a table WITHOUT ROWID has one
    terms = [f"{_quoted(n)} COLLATE {_quoted(c)} {'DESC' * down}" for n, c, down in stored_key]
    return f"ORDER BY {', '.join(terms)}" if terms else "NOT INDEXED"


def _column(first_values: list[Any], declared: str) -> Column:
    """Any column may hold anything. Importing a CSV file stores even numbers as text."""
    if any(isinstance(value, bytes) for value in first_values):
        return Column("other", "blob", refusal="It holds binary objects, not numbers or text.")
    if texts := [value for value in first_values if isinstance(value, str)]:
        from mvakit.events.cells import looks_numeric
        from mvakit.events.layout import Layout

        present = [text.strip() for text in texts if text.strip() not in Layout().missing_words]
        n_words = sum(not looks_numeric(text) for text in present)
        is_text = 2 * n_words > len(first_values) - len(texts) + len(present)
    else:
        is_text = not first_values and any(word in declared for word in ("CHAR", "CLOB", "TEXT"))
    return Column("text", "text") if is_text else Column("number", "number")


def _values(cells: list[Any], column: Column) -> Array:
    kinds = set(map(type, cells)) - {type(None)}
    if column.kind == "text":
        texts = (cell if cell is None else str(cell) for cell in cells)
        return np.fromiter(cells if kinds <= {str} else texts, object, len(cells))
    if kinds == {int}:
        try:
            return np.fromiter(cells, np.int64, len(cells))
        except TypeError:  # some are null
            return as_column(cells)
    if kinds <= {int, float}:
        return np.fromiter(cells, np.float64, len(cells))  # a null becomes NaN
    import pyarrow as pa

    from mvakit.events.cells import NumberFormat
    from mvakit.events.layout import Layout

    spelled = pa.array(["" if cell is None else str(cell) for cell in cells], pa.large_string())
    return NumberFormat(".", None, Layout().missing_words).column(spelled)
