"""Intermediate results of an expression: a number or a list for each event, in flat arrays."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from mvakit.arrays import Array, Bool, Int64
from mvakit.errors import Error
from mvakit.expressions.flat import list_starts, ranges
from mvakit.expressions.table import is_awkward

# The flags in `Value.state`: a missing input, invalid arithmetic, and an index past the end of a
# list. They are cleared when the other side of && or || decides the result, or when ?: takes the
# other branch. In the dialects that follow TTree::Draw, only Alt$ clears PAST_END.
MISSING, INVALID, PAST_END = np.uint8(1), np.uint8(2), np.uint8(4)
VALID: Any = np.uint8(0)

INT64_RANGE = range(-(2**63), 2**63)


@dataclass(frozen=True)
class Value:
    """The result of an expression, or of a part of one, for all the events of a table.

    Attributes
    ----------
    data : ndarray of shape (n_elements,), or () for a constant
        One element for each event, or the elements of all lists end to end. They are bool,
        int64, float64, text, or Python integers where int64 is too narrow.
    state : uint8 ndarray of shape (n_elements,), or () if it is the same for all
        The flags MISSING, INVALID and PAST_END of each element.
    list_lengths : tuple of int64 ndarrays
        The lengths of the lists at each level of nesting, outermost first. Empty for scalars.
    text : bool
        Whether `data` holds strings.
    padded : bool
        Whether this is a list that went through Alt$. ROOT would pad it to match a longer list.
    """

    data: Array
    state: Array = VALID
    list_lengths: tuple[Int64, ...] = ()
    text: bool = False
    padded: bool = False

    def pick(self, index: Array, list_lengths: tuple[Int64, ...] = ()) -> "Value":
        """Select elements by an index array or a mask, and give them new list lengths."""
        data = self.data[index] if self.data.ndim else self.data
        state = self.state
        if state.ndim:
            state = state[index] if has_flags(state) else np.broadcast_to(VALID, data.shape)
        return replace(self, data=data, state=state, list_lengths=list_lengths)

    def missing(self) -> Bool:
        """Which elements are flagged or NaN."""
        if self.data.dtype.kind != "f":
            return self.state != 0 if has_flags(self.state) else np.zeros(self.state.shape, bool)
        nans = np.isnan(self.data)
        return nans if nans.ndim and not has_flags(self.state) else nans | (self.state != 0)

    def floats(self) -> Array:
        """The data as float64, with NaN for the flagged elements."""
        data = self.data.astype(np.float64, copy=False)
        return np.where(self.state != 0, np.nan, data) if has_flags(self.state) else data


def from_column(column: Any) -> Value:
    """Convert a table's column, and flag its missing elements."""
    column, list_lengths = _flatten(column)
    state = VALID
    if np.ma.isMaskedArray(column):
        column, state = column.data, np.ma.getmaskarray(column) * MISSING
    if column.dtype.kind in "OUT":
        if column.dtype == object:
            state = state | (np.equal(column, np.array(None)) | (column != column)) * MISSING
        return Value(column, state | (column == "") * MISSING, list_lengths, text=True)
    if column.dtype.kind == "M":
        column = (column - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if column.dtype.kind not in "biuf":
        raise Error(f"Values of the type {column.dtype} cannot be used in an expression.")
    if column.dtype.kind == "f":
        column = column.astype(np.float64, copy=False)
    elif column.dtype.kind != "b":
        column = as_int64_if_possible(column)
    return Value(column, state, list_lengths)


def _flatten(column: Any) -> tuple[Array, tuple[Int64, ...]]:
    """Split a column into its flat elements and the lengths of its lists."""
    if not is_awkward(column):
        shape = column.shape
        list_lengths = tuple(np.full(prod(shape[:k]), shape[k]) for k in range(1, len(shape)))
        return column.reshape(-1), list_lengths
    import awkward as ak

    layout = column.layout
    if isinstance(layout, ak.contents.ListOffsetArray) and layout.content.is_numpy:
        offsets, elements = layout.offsets.data, layout.content.data
        if elements.ndim == 1 and not layout.parameters:  # plain lists of numbers need no copy
            return elements[offsets[0] : offsets[-1]], (
                np.diff(offsets).astype(np.int64, copy=False),
            )
    lengths = []
    try:
        while column.ndim > 1:
            lengths.append(ak.to_numpy(ak.fill_none(ak.num(column), 0)).astype(np.int64))
            column = ak.flatten(column)
        return ak.to_numpy(column), tuple(lengths)
    except (TypeError, ValueError):
        raise Error(f"Values of the type {column.type.content} cannot be used.") from None


def as_int64_if_possible(integers: Array) -> Array:
    """Convert to int64 if all the integers fit, and otherwise to Python integers."""
    low, high = integer_range(integers)
    return integers.astype(
        np.int64 if low in INT64_RANGE and high in INT64_RANGE else object, copy=False
    )


def of_one_kind(a: Array, b: Array) -> tuple[Array, Array]:
    """Both as float64 if either is a float."""
    if "f" in (a.dtype.kind, b.dtype.kind):
        return a.astype(np.float64, copy=False), b.astype(np.float64, copy=False)
    return a, b


def select(condition: Array, a: Array, b: Array) -> Array:
    return np.where(condition, *of_one_kind(a, b))


def integer_range(integers: Array) -> tuple[int, int]:
    """The minimum and the maximum, or (0, 0) for an empty array."""
    return (int(integers.min()), int(integers.max())) if integers.size else (0, 0)


def has_flags(state: Array) -> bool:
    """`state.any()`, which is quick also for a constant that has been broadcast."""
    return bool(state[:1].any() if state.strides == (0,) else state.any())


def align_lists(values: list[Value]) -> list[Value]:
    """Give operands the same list lengths, so that they can be combined element by element.

    A scalar is repeated for each element, and lists are cut to the shortest. The evaluator has
    refused those that may not be.
    """
    lists = [value for value in values if value.list_lengths]
    if not lists:
        return values
    list_lengths = lists[0].list_lengths
    if not all(same_lengths(value.list_lengths, list_lengths) for value in lists):
        if any(len(value.list_lengths) > 1 for value in lists):
            raise Error("It combines nested lists of different shapes. Index them first.")
        if any(value.padded for value in lists):
            raise Error(
                "Alt$ cannot lengthen a list. Apply it to one element, as in Alt$(x[1], 0)."
            )
        list_lengths = (np.minimum.reduce([value.list_lengths[0] for value in lists]),)
    return [_match_lengths(value, list_lengths) for value in values]


def _match_lengths(value: Value, list_lengths: tuple[Int64, ...]) -> Value:
    """Repeat a scalar, or shorten a list, to the given lengths."""
    if same_lengths(value.list_lengths, list_lengths):
        return value
    if value.list_lengths:
        return value.pick(ranges(list_starts(value.list_lengths[0]), list_lengths[0]), list_lengths)
    data, state = value.data, value.state
    for lengths in list_lengths:
        data = data.repeat(lengths) if data.ndim else data
        state = state.repeat(lengths) if state.ndim and has_flags(state) else state.max(initial=0)
    return replace(value, data=data, state=state, list_lengths=list_lengths)


def same_lengths(a: tuple[Int64, ...], b: tuple[Int64, ...]) -> bool:
    return len(a) == len(b) and all(
        x is y or np.array_equal(x, y) for x, y in zip(a, b, strict=True)
    )


def broadcast(value: Value, n_events: int) -> Value:
    """Expand constant `data` and `state` to one entry for each element."""
    size = int(value.list_lengths[-1].sum()) if value.list_lengths else n_events
    data, state = (np.broadcast_to(part, size) for part in (value.data, value.state))
    return replace(value, data=data, state=state)
