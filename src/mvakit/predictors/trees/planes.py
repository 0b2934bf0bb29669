"""Looking up the leaf values of 64 events at once, on processors that can permute 64 bytes.

A tree of up to 64 leaves has eight *planes*: plane k holds byte k of each leaf's float64 value. One
permutation by the events' leaf numbers gives that byte for all of them.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from mvakit.arrays import Float64, Int64, UInt8
from mvakit.predictors.trees.vectors import VECTOR_BYTES, empty_vectors
from mvakit.runtime.intrinsics import element_pointer
from mvakit.runtime.jit import cgutils, has_avx512, intrinsic

_CAN_PERMUTE = has_avx512("vbmi")
_BYTES, _DOUBLES = ir.VectorType(ir.IntType(8), VECTOR_BYTES), ir.VectorType(ir.DoubleType(), 8)
_INT64, _ORDER = ir.IntType(64), ir.VectorType(ir.IntType(32), VECTOR_BYTES)
# Events that start in this order end in their own, once `_interleaved` has joined their bytes.
_BEFORE_JOINING = _ORDER([8 * (k % 16 // 2) + 2 * (k // 16) + k % 2 for k in range(VECTOR_BYTES)])


def value_planes(values: Float64, first_leaves: Int64, most_leaves: int) -> UInt8:
    """The planes of the trees whose leaves start at these places, or none if they do not suit."""
    if not _CAN_PERMUTE or most_leaves > VECTOR_BYTES or len(values) > 1:
        return empty_vectors(0)
    leaves = values[0].take(first_leaves.reshape(-1, 1) + np.arange(VECTOR_BYTES), mode="clip")
    planes = empty_vectors(8 * len(leaves))
    by_tree = planes.reshape(len(leaves), 8, VECTOR_BYTES)
    by_tree[:] = leaves.view(np.uint8).reshape(len(leaves), VECTOR_BYTES, 8).transpose(0, 2, 1)
    return planes


@intrinsic
def add_eight_trees(
    typing_context: Any, totals: Any, planes: Any, first_tree: Any, leaf_numbers: Any, row: Any
) -> Any:
    """Add to the 64 totals from `64 * row` on. Tree k has its leaves in the row `8 * k + row`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if not _CAN_PERMUTE:  # then there are no planes, and this is never reached
            return

        def vector_at(argument: int, base: Any, scale: int, offset: int, kind: Any) -> Any:
            vector = builder.add(builder.mul(base, _INT64(scale)), _INT64(offset))
            index, array = builder.mul(vector, _INT64(kind.count)), signature.args[argument]
            return element_pointer(context, builder, array, args[argument], index, kind)

        permute = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_BYTES, [_BYTES] * 2), "llvm.x86.avx512.permvar.qi.512"
        )
        places = [vector_at(0, args[4], 8, k, _DOUBLES) for k in range(8)]
        sums = [builder.load(place, align=8) for place in places]
        for tree in range(8):
            leaves = builder.load(vector_at(3, args[4], 1, 8 * tree, _BYTES), align=1)
            leaves = builder.shuffle_vector(leaves, leaves, _BEFORE_JOINING)
            own = [vector_at(1, args[2], 8, 8 * tree + k, _BYTES) for k in range(8)]
            parts = [[builder.call(permute, [builder.load(p, align=1), leaves])] for p in own]
            for width in (1, 2, 4):
                pairs = zip(parts[::2], parts[1::2], strict=True)
                parts = [_interleaved(builder, low, high, width) for low, high in pairs]
            values = [builder.bitcast(vector, _DOUBLES) for vector in parts[0]]
            sums = list(map(builder.fadd, sums, values))
        for place, total in zip(places, sums, strict=True):
            builder.store(total, place, align=8)

    return types.void(totals, planes, types.intp, leaf_numbers, types.intp), emit


def _interleaved(builder: Any, low: list[Any], high: list[Any], width: int) -> list[Any]:
    """Join items of `width` bytes from two lists of vectors, within each 16 bytes as x86 does."""
    halves = np.arange(2 * VECTOR_BYTES).reshape(2, 4, 2, 8 // width, width)
    orders = halves.transpose(2, 1, 3, 0, 4).reshape(2, VECTOR_BYTES).tolist()
    pairs = zip(low, high, strict=True)
    return [builder.shuffle_vector(a, b, _ORDER(order)) for a, b in pairs for order in orders]
