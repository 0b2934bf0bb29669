"""The key by which a friend's rows are joined to the events, such as the run and event numbers."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from mvakit.arrays import Array, Bool, Int64
from mvakit.errors import Error, located
from mvakit.events.source import Source
from mvakit.expressions import Expression, Table, parse, quote


class Key:
    """The columns, or expressions, that both sources have and that together identify an event."""

    def __init__(self, by: Sequence[str], main: Source, friend: Source) -> None:
        with located(f"Joining {friend.title} by {', '.join(by)}"):
            self._parts = [_checked_part(text, main, friend) for text in by]
        self.texts = tuple(by)
        self.columns = [name for expression, _ in self._parts for name in expression.columns]

    def values(self, table: Table) -> list[tuple[Array, Bool]]:
        """For each part, its values in the rows that have one, and which rows those are."""
        return [_values(expression, is_text, table) for expression, is_text in self._parts]

    def arrays(self, table: Table) -> tuple[list[Array], Bool]:
        """Arrays that identify and order the rows with a complete key, and which rows those are."""
        parts = self.values(table)
        complete = reduce(np.logical_and, [present for _, present in parts])
        arrays: list[Array] = []
        for values, present in parts:
            kept = values if complete.all() else values[complete[present]]
            # NumPy would compare signed with unsigned integers as floats.
            arrays += [kept] if kept.dtype.kind == "U" else [kept >= 0, kept.astype(np.uint64)]
        return arrays, complete

    def describe(self, table: Table) -> str:
        """The key of the first row."""
        first = table.take(slice(0, 1))
        return ", ".join(f"{e.text} = {e.labels(first)[0] or 'missing'}" for e, _ in self._parts)


def _checked_part(text: str, main: Source, friend: Source) -> tuple[Expression, bool]:
    """Its expression, and whether it is text."""
    expression = parse(quote(text) if friend.column(text) else text)
    kinds = set()
    for source in main, friend:
        source.check(expression.columns)
        if (column := source.column(text)) and source.n_entries != 0:
            kinds.add(column.kind)
    if kinds - {"number"} and kinds != {"text"}:
        raise Error(f"The key {text!r} must be an integer in both tables, or text in both.")
    return expression, kinds == {"text"}


def _values(expression: Expression, is_text: bool, table: Table) -> tuple[Array, Bool]:
    if is_text:
        labels = expression.labels(table)
        return labels[labels != ""], labels != ""
    present = ~np.isnan(expression.numbers(table))
    return expression.integers(table if present.all() else table.take(present)), present


class KeyIndex:
    """Numbers the distinct keys in ascending order, and finds the number of any key.

    The arrays are taken in turn. Each refines a row's rank among the distinct keys so far, so no
    key is hashed or rounded.
    """

    def __init__(self, arrays: list[Array]) -> None:
        self._levels: list[tuple[_Distinct, _Distinct | None]] = []
        self.ranks, self.n_keys = np.zeros(len(arrays[0]), np.int64), 1  # `ranks` is of each row
        for values in arrays:
            own = _Distinct()
            codes, pairs = own.number(values), _Distinct() if self.n_keys > 1 else None
            self.ranks = pairs.number(self.ranks * own.size + codes) if pairs else codes
            self.n_keys = (pairs or own).size
            self._levels.append((own, pairs))

    def find(self, arrays: list[Array]) -> Int64:
        """The rank of each key, or -1 if it is unknown."""
        ranks = np.zeros(len(arrays[0]), np.int64)
        if not self.n_keys:
            return ranks - 1
        for values, (own, pairs) in zip(arrays, self._levels, strict=True):
            codes = own.find(values)
            unknown = (ranks | codes) < 0
            ranks = pairs.find(ranks * own.size + codes) if pairs else codes
            ranks[unknown] = -1
        return ranks


class _Distinct:
    """The distinct values of an array. Integers that lie close together are looked up directly."""

    def number(self, values: Array) -> Int64:
        """Learn these values, none of which is negative, and give the rank of each."""
        self._table: Int64 | None = None
        are_integers = len(values) and values.dtype.kind != "U"
        low, high = (int(values.min()), int(values.max())) if are_integers else (0, 2**64)
        if high - low > 4 * len(values):
            self._sorted, ranks = np.unique(values, return_inverse=True)
            self.size = len(self._sorted)
            return ranks
        self._low, self._table = np.uint64(low), np.full(high - low + 2, -1)
        places = self._places(values, self._table)
        self._table[places] = 0
        taken = np.flatnonzero(self._table == 0)
        self._table[taken], self.size = np.arange(len(taken)), len(taken)
        return self._table[places]

    def find(self, values: Array) -> Int64:
        if self._table is not None:
            return self._table[self._places(values, self._table)]
        ranks = np.searchsorted(self._sorted[:-1], values)
        return np.where(self._sorted[ranks] == values, ranks, -1)

    def _places(self, values: Array, table: Int64) -> Int64:
        """Any value out of range gets the last place, which holds -1."""
        above_low = values.astype(np.uint64, copy=False) - self._low
        return np.minimum(above_low, np.uint64(len(table) - 1)).view(np.int64)
