"""Index lists, and reduce them to one number for each event."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from mvakit import limits
from mvakit.arrays import Array, Bool, Int64
from mvakit.errors import Error
from mvakit.expressions.arithmetic import truncate
from mvakit.expressions.flat import common_length, event_indices, list_starts, ranges
from mvakit.expressions.values import (
    INVALID,
    MISSING,
    PAST_END,
    VALID,
    Value,
    as_int64_if_possible,
    broadcast,
    has_flags,
    integer_range,
    select,
)


def element(lists: Value, index: Value, n_events: int) -> Value:
    """`lists[index]`. A list of indices, as in `Jet_pt[Muon_jetIdx]`, gives a list."""
    if not lists.list_lengths:
        raise Error("It takes an element of something that is not a list.")
    lists, index = broadcast(lists, n_events), broadcast(truncate(index), n_events)
    places, found = _places(lists.list_lengths[0], index)
    if lists.list_lengths[1:]:
        return _sublists(lists, places[found], found, index)
    return _gathered(lists, places, found, index, np.where(index.state == 0, PAST_END, index.state))


def taken(lists: Value, index: Value) -> tuple[Value, Bool]:
    """`element` for lists of numbers, and which were found. The others are simply missing."""
    places, found = _places(lists.list_lengths[0], index)
    return _gathered(lists, places, found, index, MISSING), found


def _places(lengths: Int64, index: Value) -> tuple[Int64, Bool]:
    """Where each index points in the flat array, and whether that is within its list."""
    first = list_starts(lengths)
    for counts in index.list_lengths:
        first, lengths = ranges(first, counts, step=0), ranges(lengths, counts, step=0)
    found = (index.data >= 0) & (index.data < lengths)
    if has_flags(index.state):
        found &= index.state == 0
    return first + (index.data * found).astype(np.int64, copy=False), found


def _gathered(
    lists: Value, places: Int64, found: Bool, index: Value, otherwise: ArrayLike
) -> Value:
    if not len(lists.data):
        lists = Value(np.zeros(1, lists.data.dtype), text=lists.text)
    data = lists.data.take(places, mode="clip")
    state = lists.state.take(places, mode="clip") if has_flags(lists.state) else VALID
    if not found.all():
        data[~found], state = np.zeros((), data.dtype), np.where(found, state, otherwise)
    return Value(data, np.broadcast_to(state, data.shape), index.list_lengths, lists.text)


def sliced(
    lists: Value, bounds: list[Value], from_end: list[bool], step: int, n_events: int
) -> Value:
    """`lists[start:stop:step]`. A missing bound gives a list of one missing element."""
    if not lists.list_lengths or any(bound.list_lengths for bound in bounds):
        raise Error("A slice needs a list, and one number for each of its ends.")
    lists, lengths = broadcast(lists, n_events), lists.list_lengths[0]
    bounds = [truncate(bound) for bound in bounds]
    start, stop = (
        np.clip(bound.data + lengths * counts_back, 0, lengths).astype(np.int64)
        for bound, counts_back in zip(bounds, from_end, strict=True)
    )
    unknown = np.broadcast_to(bounds[0].state | bounds[1].state, n_events)
    counts = np.where(unknown == 0, np.maximum(-((start - stop) // step), 0), 1)
    if len(lists.list_lengths) > 1 or unknown.any():
        places = ranges(start, counts, step)
        state = np.where(unknown == 0, VALID, unknown & INVALID | MISSING).repeat(counts)
        return element(lists, Value(places, state, (counts,)), n_events)
    if all(common_length(part) is not None for part in (lengths, start, stop)):
        window = slice(start[0], stop[0], step)
        data = lists.data.reshape(n_events, lengths[0])[:, window].ravel()
        if not has_flags(lists.state):
            return Value(data, VALID, (counts,), lists.text)
    return lists.pick(ranges(list_starts(lengths) + start, counts, step), (counts,))


def _sublists(lists: Value, chosen: np.ndarray, found: np.ndarray, index: Value) -> Value:
    """Index nested lists, whose elements are lists themselves."""
    limits.LIST_DEPTH.check(len(index.list_lengths) + len(lists.list_lengths) - 1, "It")
    list_lengths = []
    for lengths in lists.list_lengths[1:]:
        list_lengths.append(lengths[chosen])
        chosen = ranges(list_starts(lengths)[chosen], list_lengths[-1])
    outer = np.zeros(len(found), np.int64)
    outer[found] = list_lengths[0]
    return lists.pick(chosen, (*index.list_lengths, outer, *list_lengths[1:]))


def reduce_lists(function: str, value: Value, n_events: int) -> Value:
    """Apply `Sum$`, `Min$`, `Max$` or `Length$` to each event's list.

    Elements flagged PAST_END are skipped, and an empty list gives 0.
    """
    value = broadcast(value, n_events)
    if len(value.list_lengths) == 1 and not has_flags(value.state):
        counts = value.list_lengths[0]
    else:
        rows = event_indices(value.list_lengths) if value.list_lengths else np.arange(n_events)
        if (beyond := value.state & PAST_END != 0).any():
            value, rows = value.pick(~beyond), rows[~beyond]
        counts = np.bincount(rows, minlength=n_events)
    if function == "Length$":
        return Value(counts)
    data = value.data.astype(np.int64) if value.data.dtype == bool else value.data
    if (
        data.dtype.kind == "i"
        and max(map(abs, integer_range(data))) * int(counts.max(initial=0)) >= 2**63
    ):
        data = data.astype(object)
    combine = {"Sum$": np.add, "Min$": np.minimum, "Max$": np.maximum}[function]
    result = _combined(combine, data, counts)
    state = _combined(np.bitwise_or, value.state, counts) if has_flags(value.state) else VALID
    return Value(as_int64_if_possible(result) if result.dtype == object else result, state)


def _combined(combine: np.ufunc, data: Array, counts: Int64) -> Array:
    """Each list's elements combined, or 0 if it has none."""
    if common_length(counts) == 2:  # pairs, as of the leading jets, are far quicker like this
        return np.asarray(combine(data[::2], data[1::2]))
    result, filled = np.zeros(len(counts), data.dtype), counts > 0
    result[filled] = combine.reduceat(data, list_starts(counts)[filled])
    return result


def mask_elements(value: Value, condition: Value) -> Value:
    """Flag the elements that fail a condition as PAST_END, so that a reduction skips them."""
    fails = condition.missing() | (condition.data == 0)
    return replace(value, state=value.state | fails * PAST_END)


def alternative(value: Value, other: Value, root_guards: bool) -> Value:
    """`Alt$(value, other)`. With `root_guards`, a NaN is kept, as it is in ROOT."""
    absent = value.state & (PAST_END | MISSING) != 0 if root_guards else value.missing()
    state = np.where(absent, other.state, value.state)
    return Value(
        select(absent, other.data, value.data),
        state,
        value.list_lengths,
        padded=bool(value.list_lengths),
    )
