"""Masks and the list functions of ROOT's RVec, as they are written in RDataFrame.

Where ROOT would throw or read past the end of a list, the result here is missing. It is flagged
MISSING and not PAST_END, so that `nJet > 0 ? Max(Jet_pt) : -1` works as it does in RDataFrame.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mvakit.arrays import Array, Bool, Int64
from mvakit.errors import Error
from mvakit.expressions import kinematics, lists, series
from mvakit.expressions.arithmetic import OPERATORS, Function, truncate
from mvakit.expressions.flat import (
    common_length,
    count_flags,
    event_indices,
    local_indices,
    ranges,
)
from mvakit.expressions.values import (
    INVALID,
    MISSING,
    VALID,
    Value,
    align_lists,
    broadcast,
    has_flags,
    select,
)

MAX_PADDING = 1000  # the elements that Take may add to a list


@dataclass(frozen=True)
class ListFunction:
    """A function of RVec. Its first `n_lists` operands must be lists of numbers."""

    arities: tuple[int, ...]
    n_lists: int
    evaluate: Callable[..., Value]
    in_step: bool = False  # whether it pairs the elements of its lists, which must be equally long

    def apply(self, name: str, values: list[Value], n_events: int) -> Value:
        if any(len(value.list_lengths) > 1 for value in values):
            raise Error(f"{name} does not take nested lists. Index them first, or use Sum$.")
        if not all(value.list_lengths for value in values[: self.n_lists]):
            raise Error(f"{name} needs a list in each event, but is given one value.")
        return self.evaluate(*(broadcast(value, n_events) for value in values))


def masked(values: Value, mask: Value, n_events: int) -> Value:
    """`values[mask]`: the elements for which the mask is true."""
    if not values.list_lengths:
        raise Error("It applies a mask to something that is not a list.")
    if len(mask.list_lengths) > 1:
        raise Error("A mask cannot be a nested list.")
    if len(values.list_lengths) == 1:
        values, mask = align_lists([values, mask])
    kept = _passes(broadcast(mask, n_events))
    if len(values.list_lengths) == 1:
        return broadcast(values, n_events).pick(np.flatnonzero(kept), (_count(mask, kept),))
    positions = local_indices(mask.list_lengths[0])[kept]
    return lists.element(values, Value(positions, VALID, (_count(mask, kept),)), n_events)


def _passes(value: Value) -> Bool:
    if value.data.dtype == bool and not has_flags(value.state):
        return value.data
    return (value.data != 0) & ~value.missing()


def _count(value: Value, flags: Bool) -> Int64:
    """How many elements of each event's list have the flag."""
    return count_flags(flags, value.list_lengths[0])


def _reduce(function: str, value: Value) -> Value:
    """Reduce each list. A missing element makes the result missing."""
    missing = value.missing()
    state = value.state & INVALID | missing * MISSING if missing.any() else VALID
    return lists.reduce_lists(function, replace(value, state=state), len(value.list_lengths[0]))


def _sum(value: Value) -> Value:
    if value.data.dtype == bool:  # so that Sum(mask) is the length of x[mask]
        return Value(_count(value, _passes(value)))
    return _reduce("Sum$", value)


def _mean(value: Value) -> Value:
    count = Value(np.maximum(value.list_lengths[0], 1))
    return OPERATORS["/"].apply([_sum(value), count], root_guards=False)


def _extreme(function: str, value: Value) -> Value:
    result = _reduce(function, value)
    return replace(result, state=result.state | (value.list_lengths[0] == 0) * MISSING)


def _position_of_extreme(function: str, value: Value) -> Value:
    extreme = _reduce(function, value)
    if length := common_length(value.list_lengths[0]):
        search = np.argmax if function == "Max$" else np.argmin
        return Value(search(value.data.reshape(-1, length), axis=1), extreme.state)
    rows = event_indices(value.list_lengths)
    matches = np.flatnonzero(value.data == extreme.data[rows])
    events, first = np.unique(rows[matches], return_index=True)
    positions = np.zeros(len(extreme.data), np.int64)
    positions[events] = local_indices(value.list_lengths[0])[matches[first]]
    return Value(positions, extreme.state)


def _any(value: Value) -> Value:
    return Value(_count(value, _passes(value)) > 0)


def _all(value: Value) -> Value:
    return Value(_count(value, ~_passes(value)) == 0)


def _rising_order(value: Value) -> Int64:
    """Flat indices that sort each list. Ties keep their order, and missing elements come last."""
    missing = value.missing()
    keys = np.where(missing, np.zeros((), value.data.dtype), value.data)
    return np.lexsort((keys, missing, event_indices(value.list_lengths)))


def _argsort(value: Value) -> Value:
    positions = local_indices(value.list_lengths[0])
    return Value(positions[_rising_order(value)], VALID, value.list_lengths)


def _sort(value: Value) -> Value:
    return value.pick(_rising_order(value), value.list_lengths)


def _reverse(value: Value) -> Value:
    (lengths,) = value.list_lengths
    return value.pick(ranges(np.cumsum(lengths) - 1, lengths, step=-1), value.list_lengths)


def _take(value: Value, which: Value, default: Value | None = None) -> Value:
    """The elements at a list of indices, or the first `n`, or for a negative `n` the last."""
    (lengths,) = value.list_lengths
    indices = truncate(which) if which.list_lengths else _first_or_last(lengths, truncate(which))
    taken, found = lists.taken(value, indices)
    if default is None:
        return taken
    if default.list_lengths:
        raise Error("The third argument of Take must be one value, not a list.")
    rows = event_indices(indices.list_lengths)
    data = select(found, taken.data, default.data[rows])
    return Value(data, np.where(found, taken.state, default.state[rows]), indices.list_lengths)


def _first_or_last(lengths: Int64, n: Value) -> Value:
    wanted = np.where(n.state == 0, n.data, 0)
    if ((wanted > lengths + MAX_PADDING) | (wanted < -lengths - MAX_PADDING)).any():
        raise Error(f"Take can lengthen a list by at most {MAX_PADDING:,} elements.")
    counts = np.abs(wanted).astype(np.int64)
    first = np.where(wanted < 0, lengths - counts, 0)
    return Value(ranges(first, counts), VALID, (counts,))


def _where(condition: Value, a: Value, b: Value) -> Value:
    condition, a, b = align_lists([condition, a, b])
    taken = _passes(condition)
    state = np.where(taken, a.state, b.state)
    return Value(select(taken, a.data, b.data), state, condition.list_lengths)


def _concatenate(a: Value, b: Value) -> Value:
    rows = np.concatenate([event_indices(a.list_lengths), event_indices(b.list_lengths)])
    floats = "f" in (a.data.dtype.kind, b.data.dtype.kind)
    parts = [value.data.astype(np.float64) if floats else value.data for value in (a, b)]
    joined = Value(np.concatenate(parts), np.concatenate([a.state, b.state]))
    return joined.pick(np.argsort(rows, kind="stable"), (a.list_lengths[0] + b.list_lengths[0],))


def _each(function: Callable[..., Array], *values: Value) -> Value:
    aligned = align_lists(list(values))
    result = Function(len(values), function).apply(aligned, root_guards=False)
    return replace(result, list_lengths=aligned[0].list_lengths)


def _invariant_mass(*values: Value) -> Value:
    aligned = align_lists(list(values))
    lengths = aligned[0].list_lengths
    components = kinematics.four_momentum(*(value.floats() for value in aligned))
    sums = [_reduce("Sum$", Value(part, VALID, lengths)) for part in components]
    return Function(4, kinematics.mass).apply(sums, root_guards=False)


def _differences(value: Value) -> Value:
    """Each element less the one before it. Integers, such as time stamps, stay exact."""
    (lengths,) = value.list_lengths
    if (length := common_length(lengths)) and not has_flags(value.state):
        rows = value.data.reshape(-1, length)
        steps = OPERATORS["-"].apply([Value(rows[:, 1:]), Value(rows[:, :-1])], root_guards=False)
        state = steps.state.ravel() if steps.state.ndim else steps.state
        return Value(steps.data.ravel(), state, (lengths - 1,))
    state = value.state[1:] | value.state[:-1] if has_flags(value.state) else VALID
    later, earlier = Value(value.data[1:], state), Value(value.data[:-1])
    steps = OPERATORS["-"].apply([later, earlier], root_guards=False)
    within_a_list = np.ones(len(value.data), bool)
    within_a_list[np.cumsum(lengths)[lengths > 0] - 1] = False
    return steps.pick(within_a_list[:-1], (np.maximum(lengths - 1, 0),))


def _smooth(value: Value, width: Value | None = None) -> Value:
    function = series.smooth
    if width is not None:
        function = partial(series.smooth, width=int(width.data.max(initial=1)))
    return series.of_each_list(function, value)


LIST_FUNCTIONS = {
    "Sum": ListFunction((1,), 1, _sum),
    "Mean": ListFunction((1,), 1, _mean),
    "Max": ListFunction((1,), 1, partial(_extreme, "Max$")),
    "Min": ListFunction((1,), 1, partial(_extreme, "Min$")),
    "ArgMax": ListFunction((1,), 1, partial(_position_of_extreme, "Max$")),
    "ArgMin": ListFunction((1,), 1, partial(_position_of_extreme, "Min$")),
    "Any": ListFunction((1,), 1, _any),
    "All": ListFunction((1,), 1, _all),
    "Argsort": ListFunction((1,), 1, _argsort),
    "Sort": ListFunction((1,), 1, _sort),
    "Reverse": ListFunction((1,), 1, _reverse),
    "Take": ListFunction((2, 3), 1, _take),
    "Where": ListFunction((3,), 0, _where, in_step=True),
    "Concatenate": ListFunction((2,), 2, _concatenate),
    "InvariantMass": ListFunction((4,), 4, _invariant_mass, in_step=True),
    "DeltaPhi": ListFunction((2, 3), 0, partial(_each, kinematics.delta_phi), in_step=True),
    "DeltaR": ListFunction((4, 5), 0, partial(_each, kinematics.delta_r), in_step=True),
    "InvariantMasses": ListFunction((8,), 0, partial(_each, kinematics.pair_mass), in_step=True),
    "Median": ListFunction((1,), 1, partial(series.of_each_list, series.median)),
    "StdDev": ListFunction((1,), 1, partial(series.of_each_list, series.standard_deviation)),
    "CumSum": ListFunction((1,), 1, partial(series.of_each_list, series.cumulative_sum)),
    "Diff": ListFunction((1,), 1, _differences),
    "Smooth": ListFunction((1, 2), 1, _smooth),
    "Spectrum": ListFunction((1,), 1, partial(series.of_each_list, series.spectrum)),
}
