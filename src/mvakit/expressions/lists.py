"""Index lists, and reduce them to one number for each event."""

from dataclasses import replace

import numpy as np

from mvakit import limits
from mvakit.errors import Error
from mvakit.expressions.arithmetic import truncate
from mvakit.expressions.values import (
    INVALID,
    MISSING,
    PAST_END,
    VALID,
    Value,
    as_int64_if_possible,
    broadcast,
    common_length,
    event_indices,
    has_flags,
    integer_range,
    list_starts,
    local_indices,
    select,
)


def element(lists: Value, index: Value, n_events: int) -> Value:
    """`lists[index]`. A list of indices, as in `Jet_pt[Muon_jetIdx]`, gives a list."""
    if not lists.list_lengths:
        raise Error("It takes an element of something that is not a list.")
    lists, index = broadcast(lists, n_events), broadcast(truncate(index), n_events)
    lengths, *inner = lists.list_lengths
    first = list_starts(lengths)
    if index.list_lengths:
        rows = event_indices(index.list_lengths)
        lengths, first = lengths[rows], first[rows]
    found = (index.state == 0) & (index.data >= 0) & (index.data < lengths)
    chosen = first[found] + index.data[found].astype(np.int64)
    if inner:
        return _sublists(lists, chosen, found, index)
    data = np.zeros(len(found), lists.data.dtype)
    state = np.where(index.state == 0, PAST_END, index.state)
    data[found], state[found] = lists.data[chosen], lists.state[chosen]
    return Value(data, state, index.list_lengths, lists.text)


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
        places = start.repeat(counts) + local_indices(counts) * step
        state = np.where(unknown == 0, VALID, unknown & INVALID | MISSING).repeat(counts)
        return element(lists, Value(places, state, (counts,)), n_events)
    if all(common_length(part) is not None for part in (lengths, start, stop)):
        window = slice(start[0], stop[0], step)
        data = lists.data.reshape(n_events, lengths[0])[:, window].ravel()
        if not has_flags(lists.state):
            return Value(data, VALID, (counts,), lists.text)
    first = list_starts(lengths) + start - list_starts(counts) * step
    return lists.pick(first.repeat(counts) + np.arange(0, counts.sum() * step, step), (counts,))


def _sublists(lists: Value, chosen: np.ndarray, found: np.ndarray, index: Value) -> Value:
    """Index nested lists, whose elements are lists themselves."""
    limits.LIST_DEPTH.check(len(index.list_lengths) + len(lists.list_lengths) - 1, "It")
    list_lengths = []
    for lengths in lists.list_lengths[1:]:
        list_lengths.append(lengths[chosen])
        chosen = np.repeat(list_starts(lengths)[chosen], list_lengths[-1]) + local_indices(
            list_lengths[-1]
        )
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
    result, state = np.zeros(n_events, data.dtype), np.zeros(n_events, np.uint8)
    first, filled = list_starts(counts)[counts > 0], counts > 0
    combine = {"Sum$": np.add, "Min$": np.minimum, "Max$": np.maximum}[function]
    result[filled] = combine.reduceat(data, first)
    if has_flags(value.state):
        state[filled] = np.bitwise_or.reduceat(value.state, first)
    return Value(as_int64_if_possible(result) if result.dtype == object else result, state)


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
