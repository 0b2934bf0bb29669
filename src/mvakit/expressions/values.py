"""What part of an expression evaluates to: a number or a list for each event, as flat arrays."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from mvakit.arrays import Array, Bool, Int64
from mvakit.errors import Error
from mvakit.expressions.table import is_awkward

# The bits of a value's state. A missing value is harmless where the other side of && or || decides,
# or on the side of ?: not taken. An index past the end is not: as in ROOT, only Alt$ repairs it.
MISSING, INVALID, PAST_END = np.uint8(1), np.uint8(2), np.uint8(4)
FINE: Any = np.uint8(0)

INT64 = range(-(2**63), 2**63)


@dataclass(frozen=True)
class Value:
    """`data` is bool, int64, float64, text, or Python integers where int64 is too narrow.

    `levels` holds the lengths of the lists, outermost first. `data` and `state` have no dimension
    where they are the same throughout.
    """

    data: Array
    state: Array = FINE
    levels: tuple[Int64, ...] = ()
    text: bool = False
    padded: bool = False  # by Alt$, which in ROOT would lengthen a list

    def pick(self, index: Array, levels: tuple[Int64, ...] = ()) -> "Value":
        data, state = (part[index] if part.ndim else part for part in (self.data, self.state))
        return replace(self, data=data, state=state, levels=levels)

    def missing(self) -> Bool:
        flagged = self.state != 0
        return flagged | np.isnan(self.data) if self.data.dtype.kind == "f" else flagged

    def floats(self) -> Array:
        data = self.data.astype(np.float64, copy=False)
        return np.where(self.state != 0, np.nan, data) if self.state.any() else data


def load(column: Any) -> Value:
    column, levels = _flatten(column)
    state = FINE
    if np.ma.isMaskedArray(column):
        column, state = column.data, np.ma.getmaskarray(column) * MISSING
    if column.dtype.kind in "OUT":
        if column.dtype == object:
            state = state | (np.equal(column, np.array(None)) | (column != column)) * MISSING
        return Value(column, state | (column == "") * MISSING, levels, text=True)
    if column.dtype.kind not in "biuf":
        raise Error(f"Values of the type {column.dtype} cannot be used in an expression.")
    if column.dtype.kind == "f":
        column = column.astype(np.float64, copy=False)
    elif column.dtype.kind != "b":
        column = narrowed(column)
    return Value(column, state, levels)


def _flatten(column: Any) -> tuple[Array, tuple[Int64, ...]]:
    if not is_awkward(column):
        shape = column.shape
        levels = tuple(np.full(prod(shape[:k]), shape[k]) for k in range(1, len(shape)))
        return column.reshape(-1), levels
    import awkward as ak

    lengths = []
    try:
        while column.ndim > 1:
            lengths.append(ak.to_numpy(ak.fill_none(ak.num(column), 0)).astype(np.int64))
            column = ak.flatten(column)
        return ak.to_numpy(column), tuple(lengths)
    except (TypeError, ValueError):
        raise Error(f"Values of the type {column.type.content} cannot be used.") from None


def narrowed(integers: Array) -> Array:
    """Integers as int64 if all fit, else as Python's."""
    low, high = span(integers)
    return integers.astype(np.int64 if low in INT64 and high in INT64 else object, copy=False)


def either(first: Array, a: Array, b: Array) -> Array:
    if "f" in (a.dtype.kind, b.dtype.kind):
        a, b = a.astype(np.float64, copy=False), b.astype(np.float64, copy=False)
    return np.where(first, a, b)


def span(integers: Array) -> tuple[int, int]:
    return (int(integers.min()), int(integers.max())) if integers.size else (0, 0)


def starts(lengths: Int64) -> Int64:
    return np.cumsum(lengths) - lengths


def positions(lengths: Int64) -> Int64:
    """The index of each element within its list."""
    return np.arange(lengths.sum()) - np.repeat(starts(lengths), lengths)


def owners(levels: tuple[Int64, ...]) -> Int64:
    """The event that each element belongs to."""
    rows = np.arange(len(levels[0]))
    for lengths in levels:
        rows = np.repeat(rows, lengths)
    return rows


def aligned(values: list[Value]) -> list[Value]:
    """Values paired element by element. As in ROOT, lists are cut to the shortest."""
    lists = [value for value in values if value.levels]
    if not lists:
        return values
    levels = lists[0].levels
    if not all(_same(value.levels, levels) for value in lists):
        if any(len(value.levels) > 1 for value in lists):
            raise Error("It combines nested lists of different shapes. Index them first.")
        if any(value.padded for value in lists):
            raise Error(
                "Alt$ cannot lengthen a list. Apply it to one element, as in Alt$(x[1], 0)."
            )
        levels = (np.minimum.reduce([value.levels[0] for value in lists]),)
    return [_fitted(value, levels) for value in values]


def _fitted(value: Value, levels: tuple[Int64, ...]) -> Value:
    if _same(value.levels, levels):
        return value
    if value.levels:
        first = np.repeat(starts(value.levels[0]), levels[0])
        return value.pick(first + positions(levels[0]), levels)
    if value.data.ndim or value.state.ndim:
        return value.pick(owners(levels), levels)
    return replace(value, levels=levels)


def _same(a: tuple[Int64, ...], b: tuple[Int64, ...]) -> bool:
    return len(a) == len(b) and all(map(np.array_equal, a, b))


def spread(value: Value, n_events: int) -> Value:
    """The value with its data and state written out for every element."""
    size = int(value.levels[-1].sum()) if value.levels else n_events
    data, state = (np.broadcast_to(part, size) for part in (value.data, value.state))
    return replace(value, data=data, state=state)
