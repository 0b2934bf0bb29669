"""Friends with a row for each pulse, hit or track. Each of their columns becomes a list.

If both tables are sorted by the key, they are read side by side in constant memory. Otherwise the
friend's rows are first put in order by counting them, on the disk if they are many.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from mvakit.arrays import Array, Int64
from mvakit.events.join import Held, KeyedFriend, concatenate
from mvakit.events.keys import KeyIndex
from mvakit.events.source import CHUNK_VALUES, Source, as_lists
from mvakit.expressions import ColumnValues, Table
from mvakit.expressions.table import is_awkward
from mvakit.runtime import memory
from mvakit.runtime.jit import kernel

_SHARE_OF_MEMORY = 0.25  # beyond this share of what is free, the sorted rows go to the disk


class _Rows(NamedTuple):
    """Some rows of the friend, as runs of rows that follow each other with one key."""

    keys: list[Array]  # of each run
    lengths: Int64
    columns: dict[str, ColumnValues]

    def split(self, run: int) -> tuple["_Rows", "_Rows"]:
        def part(runs: slice, rows: slice) -> _Rows:
            columns = {name: values[rows] for name, values in self.columns.items()}
            return _Rows([array[runs] for array in self.keys], self.lengths[runs], columns)

        row = self.lengths[:run].sum()
        return part(slice(run), slice(row)), part(slice(run, None), slice(row, None))


class ListFriend(KeyedFriend):
    """An event's list holds the rows with its key, in the friend's order. It may be empty."""

    def __init__(self, main: Source, friend: Source, by: Sequence[str]) -> None:
        super().__init__(main, friend, by)
        self.schema = {
            name: replace(
                column,
                kind="other" if column.kind == "other" else "list",
                type=f"list of {column.type}",
                shape=(),
                counter="",
            )
            for name, column in self.schema.items()
        }

    def _joined(self, names: list[str], start: int, stop: int | None) -> Iterator[Table]:
        held, events = self._held(), partial(self._main.chunks, self._key.columns, start, stop)
        if self._can_stream(held, events()):
            yield from self._side_by_side(names, events())
            return
        if absent := [name for name in names if name not in held.columns]:
            self._load(held, absent)
        for table in events():
            yield from self._lists(names, held, table)

    def _can_stream(self, held: Held, events: Iterable[Table]) -> bool:
        """A friend that a second file asks for is held instead, so that it is not read for each."""
        if held.index or held.streamed_for not in ("", self._main.title):
            return False
        keys_of_events = (self._key.arrays(table) for table in events)
        if not _ascend(arrays if whole.all() else None for arrays, whole in keys_of_events):
            return False
        if held.streamed_for or _ascend(rows.keys for rows in self._rows([])):
            held.streamed_for = self._main.title
        return bool(held.streamed_for)

    def _rows(self, names: list[str]) -> Iterator[_Rows]:
        """The friend in chunks, without the rows that lack a key or only stand in for none."""
        flag = self._friend.presence
        for table in self._friend.chunks([*self._key.columns, *names, *filter(None, [flag])]):
            if flag and not (exists := np.ma.filled(table.column(flag), 0) != 0).all():
                table = table.take(exists)
            starts = _run_starts([table.column(name) for name in self._key.columns], len(table))
            keys, complete = self._key.arrays(table.take(starts))
            lengths = np.diff(starts, append=len(table))
            if complete.any():
                table = table if complete.all() else table.take(complete.repeat(lengths))
                yield _Rows(keys, lengths[complete], {name: table.column(name) for name in names})

    def _side_by_side(self, names: list[str], events: Iterable[Table]) -> Iterator[Table]:
        blocks = _whole_keys(self._rows(names))
        held, last_key = next(blocks, (Held(columns=dict.fromkeys(names, np.empty(0))), None))
        for table in events:
            keys, done = self._key.arrays(table)[0], 0
            while done < len(table):
                end = len(table)
                if last_key is not None:
                    end = bisect_right(range(end), last_key, done, key=partial(_key_at, keys))
                yield from self._lists(names, held, table.take(slice(done, end)))
                if (done := end) < len(table):
                    held, last_key = next(blocks, (held, None))
        for _ in blocks:  # a checksum is known only at the end
            pass

    def _load(self, held: Held, names: list[str]) -> None:
        """Count the rows of each key, and then put every row in its place."""
        index = held.index
        if index is None:
            index, counts = _counted(self._rows([]))
            held.rows, held.index = np.append(0, np.cumsum(counts)), index
        n_rows, next_place = int(held.rows[-1]), held.rows[:-1].copy()
        n_bytes = 8 * n_rows * len(names)
        on_disk = _SHARE_OF_MEMORY * memory.available_bytes() < n_bytes < memory.disk_bytes()
        columns: dict[str, Any] = dict.fromkeys(names)
        for rows in self._rows(names):
            places = _places(index.find(rows.keys), rows.lengths, next_place)
            for name, values in rows.columns.items():
                columns[name] = _put(columns[name], places, values, n_rows, on_disk)
        held.columns |= {name: np.empty(0) if a is None else a for name, a in columns.items()}

    def _lists(self, names: list[str], held: Held, events: Table) -> Iterator[Table]:
        """The lists of these events, in tables of a bounded number of values."""
        starts, lengths = np.zeros((2, len(events)), np.int64)
        if held.index and held.index.n_keys and len(events):
            arrays, complete = self._key.arrays(events)
            ranks = held.index.find(arrays)
            found, ranks = np.flatnonzero(complete)[ranks >= 0], ranks[ranks >= 0]
            starts[found] = held.rows[ranks]
            lengths[found] = held.rows[ranks + 1] - held.rows[ranks]
        chunk_of_event = np.cumsum(lengths) * len(names) // CHUNK_VALUES
        edges = np.flatnonzero(np.diff(chunk_of_event, prepend=-1, append=-1))
        for first, end in pairwise(edges.tolist()):
            rows = _rows_of_lists(starts[first:end], lengths[first:end])
            columns = {n: as_lists(held.columns[n][rows], lengths[first:end]) for n in names}
            yield Table(columns, events.entries[first:end], self.name)


def _key_at(keys: list[Array], row: int) -> tuple[Any, ...]:
    return tuple(array[row].item() for array in keys)


def _ascend(chunks: Iterable[list[Array] | None]) -> bool:
    """Whether no key is smaller than the one before it. None stands for keys with gaps."""
    last: tuple[Any, ...] = ()
    for keys in chunks:
        if keys is None or _key_at(keys, 0) < last:
            return False
        descends = np.zeros(len(keys[0]) - 1, bool)
        for array in reversed(keys):
            descends = (array[1:] < array[:-1]) | (descends & (array[1:] == array[:-1]))
        if descends.any():
            return False
        last = _key_at(keys, -1)
    return True


def _run_starts(columns: list[Any], n_rows: int) -> Int64:
    """The first row, and all in which one of these columns may differ from the row before."""
    changes = np.zeros(n_rows, bool)
    changes[:1] = True
    for values in columns:
        is_plain = type(values) is np.ndarray and values.ndim == 1
        changes[1:] |= values[1:] != values[:-1] if is_plain else True
    return np.flatnonzero(changes)


def _whole_keys(chunks: Iterable[_Rows]) -> Iterator[tuple[Held, tuple[Any, ...] | None]]:
    """Sorted rows in blocks that part no key's rows, each with its last key."""
    waiting: list[_Rows] = []
    n_values = 0
    for rows in chunks:
        n_values += rows.lengths.sum() * (1 + sum(map(_width, rows.columns.values())))
        if n_values >= CHUNK_VALUES // 2:
            before, rows = rows.split(_run_starts(rows.keys, len(rows.lengths))[-1])
            waiting += [before] if len(before.lengths) else []
            if waiting and _key_at(waiting[-1].keys, -1) != _key_at(rows.keys, -1):
                yield _block(waiting)
                waiting, n_values = [], 0
        waiting.append(rows)
    if waiting:
        yield _block(waiting)


def _width(values: Any) -> int:
    return 1 if is_awkward(values) else prod(values.shape[1:])


def _block(parts: list[_Rows]) -> tuple[Held, tuple[Any, ...]]:
    index, (*keys, counts) = _merged([[*part.keys, part.lengths] for part in parts])
    columns = {n: concatenate([part.columns[n] for part in parts]) for n in parts[0].columns}
    return Held(index, np.append(0, np.cumsum(counts)), columns), _key_at(keys, -1)


def _counted(chunks: Iterable[_Rows]) -> tuple[KeyIndex, Int64]:
    """The distinct keys and the number of rows of each, in memory for a few times those keys."""
    piles: list[list[Array]] = []  # each holds the arrays of some keys, and then their counts
    n_piled = 0
    for keys, lengths, _ in chunks:
        piles.append([*keys, lengths])
        if (n_piled := n_piled + len(lengths)) > 2 * len(piles[0][0]) + CHUNK_VALUES // 4:
            piles = [_merged(piles)[1]]
            n_piled = len(piles[0][0])
    index, pile = _merged(piles or [[np.empty(0, np.int64)] * 2])
    return index, pile[-1]


def _merged(piles: list[list[Array]]) -> tuple[KeyIndex, list[Array]]:
    *keys, counts = (np.concatenate(arrays) for arrays in zip(*piles, strict=True))
    index = KeyIndex(keys)
    examples = np.empty(index.n_keys, np.int64)
    examples[index.ranks] = np.arange(len(counts))
    totals = np.bincount(index.ranks, counts).astype(np.int64)
    return index, [*(array[examples] for array in keys), totals]


@kernel
def _places(ranks: Int64, lengths: Int64, next_place: Int64) -> Int64:
    """Where the rows of these runs belong. `next_place`, that of each key, is moved on."""
    places, row = np.empty(lengths.sum(), np.int64), 0
    for run, rank in enumerate(ranks):
        for _ in range(lengths[run]):
            places[row] = next_place[rank]
            next_place[rank] += 1
            row += 1
    return places


def _put(column: Any, places: Int64, values: Any, n_rows: int, on_disk: bool) -> Array:
    """The column with these values in it. It is made anew if they need a wider type."""
    if is_awkward(values):
        values = np.fromiter(values.to_list(), object, len(values))
    dtype = values.dtype if column is None else np.result_type(column.dtype, values.dtype)
    if (
        column is not None
        and dtype.kind == "f"
        and {column.dtype.kind, values.dtype.kind} == {*"iu"}
    ):
        dtype = np.dtype(object)  # in which 64-bit integers stay exact
    if column is None or dtype != column.dtype:
        wider = memory.empty((n_rows, *values.shape[1:]), dtype, on_disk and not dtype.hasobject)
        if column is not None:
            with np.errstate(invalid="ignore"):  # most places hold nothing yet
                wider[:] = np.ma.getdata(column)
        column = np.ma.array(wider, mask=column.mask) if np.ma.isMaskedArray(column) else wider
    if np.ma.is_masked(values):
        column = np.ma.asarray(column)
    column[places] = values
    return column


def _rows_of_lists(starts: Int64, lengths: Int64) -> Int64 | slice:
    starts, lengths = starts[lengths > 0], lengths[lengths > 0]
    shifts = starts - (np.cumsum(lengths) - lengths)
    if not len(starts):
        return slice(0)
    if (shifts == shifts[0]).all():
        return slice(starts[0], starts[-1] + lengths[-1])
    return shifts.repeat(lengths) + np.arange(lengths.sum())
