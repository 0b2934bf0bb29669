"""Recognise events that have been scored, by digests of an input's first and last event."""

import json
from collections.abc import Iterator

import numpy as np

from mvakit.apply.jobs import digest
from mvakit.errors import Error
from mvakit.events.source import Source, SourceView
from mvakit.expressions import Table
from mvakit.watching.journal import Input


def mark(table: Table, columns: list[str], row: int) -> str:
    """A number has one mark, whether a text table's column was read as integers or as floats."""
    values = [table.column(name)[row : row + 1].tolist()[0] for name in columns]
    return digest(*(int(v) if isinstance(v, float) and v.is_integer() else v for v in values))


def begins_with(source: Source, earlier: Input) -> bool:
    """Whether a file still has the events that were scored, whatever has been appended."""
    columns = json.loads(earlier.columns)

    def is_at(entry: int, expected: str) -> bool:
        tables = list(source.chunks(columns, entry, entry + 1))
        return bool(tables) and expected in ("", mark(tables[0], columns, 0))

    try:
        source.check(columns)
    except Error:
        return False
    if not earlier.n_events:
        return True
    return is_at(0, earlier.first) and is_at(earlier.n_events - 1, earlier.last)


class Unscored(SourceView):
    """The events from `start` on. Once they have been read, it has the marks of their ends."""

    def __init__(self, source: Source, start: int) -> None:
        super().__init__(source)
        self.start = self.stop = start
        self.columns: list[str] = []
        self.first = self.last = ""

    def _tables(self, names: list[str], start: int, stop: int | None) -> Iterator[Table]:
        self.columns, self.stop, table = names, self.start, None
        for table in self._source.chunks(names, self.start):
            if self.stop == self.start:
                self.first = mark(table, names, 0)
            self.stop += len(table)
            yield table
        if table is not None:
            self.last = mark(table, names, len(table) - 1)


class Events:
    """All the events of a source that fits in memory, with access to each one's mark."""

    def __init__(self, source: Source, columns: list[str]) -> None:
        self._columns, self._tables = columns, list(source.chunks(columns))
        self._starts = np.cumsum([0, *map(len, self._tables)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def mark(self, entry: int) -> str:
        k = int(np.searchsorted(self._starts, entry, "right")) - 1
        return mark(self._tables[k], self._columns, entry - int(self._starts[k]))
