"""Squared distances from events to the boxes and the points of a k-d tree.

All arrays are C-ordered. `events` has the shape (n_events, n_features), `low` and `high` (n_nodes,
n_features), and `leaves` (n_leaves, n_features, leaf_size).
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from mvakit.arrays import Array, Float32, Float64
from mvakit.runtime.intrinsics import broadcast, element_pointer
from mvakit.runtime.jit import cgutils, inline, intrinsic

POINTS_AT_ONCE = 32  # a leaf's size is a multiple of this
_LANES = 4


@inline
def box_distance(events: Float64, e: int, low: Float32, high: Float32, node: int) -> float:
    """At most the squared distance from an event to any point of a node's box, or NaN."""
    total, width = 0.0, events.shape[1]
    for j in range(0, width - _LANES + 1, _LANES):
        total += _squares_outside(events, e * width + j, low, high, node * width + j)
    row, own = np.uint64(e), np.uint64(node)
    for j in range(width - width % _LANES, width):
        outside = events[row, j] - min(max(low[own, j], events[row, j]), high[own, j])
        total += outside * outside
    return total * (1 - 1e-11)  # a point's distance is summed in another order


@intrinsic
def _squares_outside(typing_context: Any, events: Any, i: Any, low: Any, high: Any, j: Any) -> Any:
    """Those terms of `box_distance` that start at `events.flat[i]` and `low.flat[j]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        doubles, floats = (ir.VectorType(t, _LANES) for t in (ir.DoubleType(), ir.FloatType()))
        at = element_pointer(context, builder, events, args[0], args[1], doubles)
        nearest = values = builder.load(at, align=8)
        for bounds, beyond in ((args[2], ">"), (args[3], "<")):
            at = element_pointer(context, builder, low, bounds, args[4], floats)
            bound = builder.fpext(builder.load(at, align=4), doubles)
            nearest = builder.select(builder.fcmp_ordered(beyond, bound, nearest), bound, nearest)
        outside = builder.fsub(values, nearest)
        squares = builder.fmul(outside, outside)
        terms = [builder.extract_element(squares, ir.IntType(32)(k)) for k in range(_LANES)]
        while len(terms) > 1:
            terms = list(map(builder.fadd, terms[: len(terms) // 2], terms[len(terms) // 2 :]))
        return terms[0]

    return types.float64(events, types.intp, low, high, types.intp), emit


@inline
def any_within(
    events: Array, e: int, leaves: Float32, leaf: int, max_distance: float, out: Array
) -> bool:
    """Fill in the squared distances to a leaf's points, and say whether any is near enough."""
    own, width = np.uint64(leaf), events.shape[1]
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(0, width - 3, 4):
        j0, j1, j2, j3 = np.uint64(j), np.uint64(j + 1), np.uint64(j + 2), np.uint64(j + 3)
        v0, v1, v2, v3 = events[e, j0], events[e, j1], events[e, j2], events[e, j3]
        for i in range(len(out)):
            a, b = v0 - leaves[own, j0, i], v1 - leaves[own, j1, i]
            c, d = v2 - leaves[own, j2, i], v3 - leaves[own, j3, i]
            out[i] = out[i] + a * a + b * b + c * c + d * d
    for j in range(width - width % 4, width):
        value = events[e, j]
        for i in range(len(out)):
            out[i] += (value - leaves[own, np.uint64(j), i]) ** 2
    count = np.int32(0)
    for i in range(len(out)):
        count = np.int32(count + (out[i] <= max_distance))
    return bool(count > 0)


@inline
def roughly_within(events: Float32, e: int, leaves: Float32, leaf: int, limit: float) -> bool:
    """Whether any of a leaf's squared distances is within the limit, in float32."""
    _, width, size = leaves.shape
    found, rounded = False, np.float32(limit if limit < 1e38 else np.inf)
    for first in range(leaf * width * size, leaf * width * size + size, POINTS_AT_ONCE):
        found |= _any_of_block(events, e * width, leaves, first, width, size, rounded)
    return found


@intrinsic
def _any_of_block(
    _: Any, events: Any, row: Any, leaves: Any, first: Any, width: Any, stride: Any, limit: Any
) -> Any:
    """`roughly_within` for the points from `leaves.flat[first]` on, with the sums in registers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), POINTS_AT_ONCE)
        sums = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, args[4]) as loop:
            feature = builder.add(args[1], loop.index)
            value = element_pointer(context, builder, events, args[0], feature, vector.element)
            place = builder.add(args[3], builder.mul(loop.index, args[5]))
            points = element_pointer(context, builder, leaves, args[2], place, vector)
            values = broadcast(builder, builder.load(value), vector)
            offsets = builder.fsub(values, builder.load(points, align=4))
            squares = builder.fmul(offsets, offsets)
            builder.store(builder.fadd(builder.load(sums), squares), sums)
        near = builder.fcmp_ordered("<=", builder.load(sums), broadcast(builder, args[6], vector))
        bits = builder.bitcast(near, ir.IntType(POINTS_AT_ONCE))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    index = types.intp
    return types.boolean(events, index, leaves, index, index, index, types.float32), emit
