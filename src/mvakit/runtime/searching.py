"""Searching sorted numbers without a branch, by comparing with many of them at once.

A binary search mispredicts every second step, which makes it ten times slower.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from mvakit.arrays import Array, Float64, Int64, UInt64
from mvakit.runtime.intrinsics import broadcast, element_pointer
from mvakit.runtime.jit import inline, intrinsic, kernel
from mvakit.runtime.threads import over_rows

SEARCHED_TOGETHER = 128  # values that take each step at once, so that none waits for its last
_WINDOW = 16
_VALUES_A_THREAD = 100_000


def make_count_below(window: int, comparison: str = "<") -> Any:
    """Make `count_below(cuts, first, value)`, which is `sum(cuts[first:first + window] < value)`.

    The cuts are all compared at once, with the value converted to their type.
    """

    @intrinsic
    def count_below(typing_context: Any, cuts: Any, first: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            floats = ir.VectorType(context.get_value_type(cuts.dtype), window)
            index = context.cast(builder, args[1], first, types.intp)
            pointer = element_pointer(context, builder, cuts, args[0], index, floats)
            loaded = builder.load(pointer, align=4)
            is_below = builder.fcmp_ordered(comparison, loaded, broadcast(builder, args[2], floats))
            word = builder.zext(builder.bitcast(is_below, ir.IntType(window)), ir.IntType(64))
            return builder.ctpop(word)

        return types.uint64(cuts, first, cuts.dtype), emit

    return count_below


_count_up_to = make_count_below(_WINDOW, "<=")


def search_tables(edges: list[Float64]) -> tuple[Float64, Int64]:
    """Tables for several lists of rising edges, and for each list where its tables start.

    A list's last table has all its edges, and each other has every 16th entry of the next. All end
    in NaN, which no value reaches.
    """
    n_levels = (max(map(len, edges)).bit_length() + 3) // 4
    tables: list[Float64] = []
    for own in edges:
        entries, levels = np.append(own, np.nan), []
        for _ in range(n_levels):
            levels.append(np.append(entries, [np.nan] * (-len(entries) % _WINDOW)))
            entries = levels[-1][_WINDOW - 1 :: _WINDOW]
        tables += levels[::-1]
    starts = np.cumsum([0, *map(len, tables)])[:-1]
    return np.concatenate([[], *tables]), starts.reshape(len(edges), n_levels)


@inline
def search(tables: Float64, starts: Int64, values: Float64, counts: UInt64, n: int) -> None:
    """Count the edges of one list at or below each of the first `n` values. NaN gives 0."""
    for i in range(n):
        counts[i] = 0
    for start in starts:
        for i in range(n):
            passed = np.uint64(_WINDOW) * counts[i]
            counts[i] = passed + _count_up_to(tables, np.uint64(start) + passed, values[i])


def count_at_or_below(edges: Float64, values: Array) -> Int64:
    """`np.searchsorted(edges, values, side="right")` for one-dimensional values."""
    tables, starts = search_tables([edges])
    counts = np.empty(len(values), np.int64)

    def fill(rows: slice) -> None:
        given = np.require(values[rows], np.float64, ["C", "W"])
        _count(tables, starts[0], len(edges), given, counts[rows].view(np.uint64))

    over_rows(fill, len(values), _VALUES_A_THREAD)
    return counts


@kernel
def _count(tables: Float64, starts: Int64, n_edges: int, values: Float64, counts: UInt64) -> None:
    for first in range(0, len(values), SEARCHED_TOGETHER):
        block, found = values[first : first + SEARCHED_TOGETHER], counts[first:]
        search(tables, starts, block, found, len(block))
        for i in range(len(block)):
            found[i] = np.uint64(n_edges) if np.isnan(block[i]) else found[i]
