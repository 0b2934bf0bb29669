"""Indexing lists, and reducing them to one number an event."""

from dataclasses import replace

import numpy as np

from mvakit.errors import Error
from mvakit.expressions.arithmetic import truncated
from mvakit.expressions.values import (
    MISSING,
    PAST_END,
    Value,
    either,
    narrowed,
    owners,
    positions,
    span,
    spread,
    starts,
)


def element(lists: Value, index: Value, n_events: int) -> Value:
    """`lists[index]`. A list of indices, as in `Jet_pt[Muon_jetIdx]`, gives a list."""
    if not lists.levels:
        raise Error("It takes an element of something that is not a list.")
    lists, index = spread(lists, n_events), spread(truncated(index), n_events)
    lengths, *inner = lists.levels
    first = starts(lengths)
    if index.levels:
        rows = owners(index.levels)
        lengths, first = lengths[rows], first[rows]
    found = (index.state == 0) & (index.data >= 0) & (index.data < lengths)
    chosen = first[found] + index.data[found].astype(np.int64)
    if inner:
        return _sublists(lists, chosen, found, index)
    data = np.zeros(len(found), lists.data.dtype)
    state = np.where(index.state == 0, PAST_END, index.state)
    data[found], state[found] = lists.data[chosen], lists.state[chosen]
    return Value(data, state, index.levels, lists.text)


def _sublists(lists: Value, chosen: np.ndarray, found: np.ndarray, index: Value) -> Value:
    levels = []
    for lengths in lists.levels[1:]:
        levels.append(lengths[chosen])
        chosen = np.repeat(starts(lengths)[chosen], levels[-1]) + positions(levels[-1])
    outer = np.zeros(len(found), np.int64)
    outer[found] = levels[0]
    return lists.pick(chosen, (*index.levels, outer, *levels[1:]))


def reduced(function: str, value: Value, n_events: int) -> Value:
    """`Sum$`, `Min$`, `Max$` or `Length$`. Elements past an end do not count, and none give 0."""
    value = spread(value, n_events)
    rows = owners(value.levels) if value.levels else np.arange(n_events)
    if (beyond := value.state & PAST_END != 0).any():
        value, rows = value.pick(~beyond), rows[~beyond]
    counts = np.bincount(rows, minlength=n_events)
    if function == "Length$":
        return Value(counts)
    data = value.data.astype(np.int64) if value.data.dtype == bool else value.data
    if data.dtype.kind == "i" and max(map(abs, span(data))) * int(counts.max(initial=0)) >= 2**63:
        data = data.astype(object)
    result, state = np.zeros(n_events, data.dtype), np.zeros(n_events, np.uint8)
    first, filled = starts(counts)[counts > 0], counts > 0
    combine = {"Sum$": np.add, "Min$": np.minimum, "Max$": np.maximum}[function]
    result[filled] = combine.reduceat(data, first)
    state[filled] = np.bitwise_or.reduceat(value.state, first)
    return Value(narrowed(result) if result.dtype == object else result, state)


def only_where(value: Value, condition: Value) -> Value:
    """The value with the elements that fail a condition put out of a reduction's reach."""
    fails = condition.missing() | (condition.data == 0)
    return replace(value, state=value.state | fails * PAST_END)


def alternative(value: Value, other: Value, guards: bool) -> Value:
    """`Alt$`, which with ROOT's guards leaves NaN alone."""
    absent = value.state & (PAST_END | MISSING) != 0 if guards else value.missing()
    state = np.where(absent, other.state, value.state)
    return Value(
        either(absent, other.data, value.data), state, value.levels, padded=bool(value.levels)
    )
