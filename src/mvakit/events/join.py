"""Friends whose rows are found by a key, such as the run and event numbers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mvakit.arrays import Array, Int64
from mvakit.errors import Error
from mvakit.events.keys import Key, KeyIndex
from mvakit.events.source import RANGE_EVENTS, Source, split_range
from mvakit.expressions import ColumnValues, Table
from mvakit.expressions.table import as_column, is_awkward
from mvakit.runtime.reuse import reused


@dataclass
class Held:
    """What has been read of a friend. The next file that has the same friend gets it too."""

    index: KeyIndex | None = None
    rows: Int64 = field(default_factory=lambda: np.empty(0, np.int64))  # the first of each key
    columns: dict[str, ColumnValues] = field(default_factory=dict)
    streamed_for: str = ""  # the file for which a sorted long table was read in passing


class KeyedFriend(Source):
    """A friend's columns, with one row for each entry of the main source."""

    # Its place among the friends of its file, and all the keys with which it was opened.
    identity: tuple[int, str] = (0, "")

    def __init__(self, main: Source, friend: Source, by: Sequence[str]) -> None:
        self._main, self._friend, self._key = main, friend, Key(by, main, friend)
        self.name, self.tree, self.layout = friend.name, friend.tree, friend.layout
        self.n_entries, self.aliases = main.n_entries, friend.aliases
        self.ignores_case = friend.ignores_case
        key_columns = set(map(friend.stored_name, by))
        self.schema = {name: c for name, c in friend.schema.items() if name not in key_columns}

    @property
    def fingerprint(self) -> str:  # type: ignore[override]
        return self._friend.fingerprint

    def check(self, names: Iterable[str]) -> None:
        self._friend.check(names)

    def ranges(self) -> list[tuple[int, int | None]]:
        """A worker may read the whole friend for a range, so none is shorter than the friend."""
        if len(self._main.ranges()) == 1 or not self.n_entries or self._friend.n_entries is None:
            return [(0, None)]
        step = max(RANGE_EVENTS, self._friend.n_entries)
        return list(split_range(0, self.n_entries, step, self._main.edges))

    def _tables(self, names: list[str], start: int, stop: int | None) -> Iterator[Table]:
        return self._joined(names, start, stop) if names else self._main.chunks([], start, stop)

    def _joined(self, names: list[str], start: int, stop: int | None) -> Iterator[Table]:
        raise NotImplementedError

    def _held(self) -> Held:
        place, keys = self.identity
        same = keys, self._friend.name, self._friend.tables, self.fingerprint, self._key.texts
        return reused(("rows of a friend", place), same, Held)


class JoinedFriend(KeyedFriend):
    """The friend has one row for each key. Its keys and wanted columns are held in memory."""

    def __init__(
        self, main: Source, friend: Source, by: Sequence[str], allow_missing: bool = False
    ) -> None:
        super().__init__(main, friend, by)
        self._allow_missing = allow_missing

    def _joined(self, names: list[str], start: int, stop: int | None) -> Iterator[Table]:
        held, step = self._held(), self._chunk_size(names)
        if absent := [name for name in names if name not in held.columns]:
            self._load(held, absent)
        for table in self._main.chunks(self._key.columns, start, stop):
            rows = self._find(held, table)
            if (rows < 0).any() and (not self._allow_missing or not len(held.rows)):
                raise self._missing_error(held)
            for first in range(0, len(table), step):
                part = slice(first, first + step)
                taken = {name: _take(held.columns[name], rows[part]) for name in names}
                yield Table(taken, table.entries[part], self.name)

    def _load(self, held: Held, names: list[str]) -> None:
        """Index the friend's rows, and read these columns of it. Rows without a key are left."""
        keys: list[list[Array]] = []
        entries: list[Int64] = []
        parts: dict[str, list[ColumnValues]] = {name: [] for name in names}
        for table in self._friend.chunks([*self._key.columns, *names]):
            arrays, present = self._key.arrays(table)
            keys.append(arrays)
            entries.append(table.entries[present])
            for name in parts:
                parts[name].append(table.column(name)[present])  # a copy, which frees the chunk
        if not sum(map(len, entries)):
            return
        if held.index is None:
            index = KeyIndex([np.concatenate(chunks) for chunks in zip(*keys, strict=True)])
            rows = np.empty(index.n_keys, np.int64)
            rows[index.ranks] = np.arange(len(index.ranks))
            if len(repeated := rows[np.bincount(index.ranks) > 1]):
                entry = int(np.concatenate(entries)[repeated.min()])
                raise self._repeated_error(len(repeated), entry)
            held.rows, held.index = rows, index
        held.columns |= {name: concatenate(parts.pop(name)) for name in names}

    def _find(self, held: Held, table: Table) -> Int64:
        """The friend's row for each of these, or -1."""
        arrays, present = self._key.arrays(table)
        rows = np.full(len(table), -1)
        if held.index:
            ranks = held.index.find(arrays)
            rows[present] = np.where(ranks < 0, -1, held.rows[ranks])
        return rows

    def _missing_error(self, held: Held) -> Error:
        """Count in the whole file, so that every range of entries gives the same message."""
        n_missing, n_rows, example = 0, 0, ""
        for table in self._main.chunks(self._key.columns):
            missing = self._find(held, table) < 0
            n_missing, n_rows = n_missing + int(missing.sum()), n_rows + len(table)
            if missing.any() and not example:
                example = self._key.describe(table.take(missing))
        remedy = (
            "The friend is empty."
            if self._allow_missing
            else "If that is expected, give the friend `allow_missing: true` in an analysis file "
            "(for apply, with --read-as)."
        )
        return Error(
            f"{n_missing:,} of the {n_rows:,} rows of {self._main.title} have a key that is "
            f"missing from the friend {self.title}, such as {example}. {remedy}"
        )

    def _repeated_error(self, count: int, entry: int) -> Error:
        example = self._key.describe(next(self._friend.chunks(self._key.columns, entry, entry + 1)))
        return Error(
            f"{count:,} key(s) are repeated in the friend {self.title}, such as {example}. "
            "If its rows are the hits or tracks of an event, give the friend `as: list` in an "
            "analysis file (for apply, with --read-as). Otherwise add a column to `by` "
            "(--friend-by)."
        )


def concatenate(parts: list[Any]) -> Any:
    if any(map(is_awkward, parts)):
        import awkward as ak

        return ak.concatenate(parts)
    if {"i", "u"} <= {part.dtype.kind for part in parts}:  # which NumPy would join as floats
        return as_column([value for part in parts for value in part.tolist()])
    masked = any(map(np.ma.isMaskedArray, parts))
    return np.ma.concatenate(parts) if masked else np.concatenate(parts)


def _take(values: Any, rows: Int64) -> Any:
    """These rows of a column. A row of -1 gives a missing value."""
    taken, missing = values[rows], rows < 0
    if not missing.any():
        return taken
    if is_awkward(taken):
        return taken.mask[~missing]
    if taken.dtype.kind not in "biuf":
        return np.where(missing, np.array(None), taken)
    taken = np.ma.array(taken)
    taken[missing] = np.ma.masked
    return taken
