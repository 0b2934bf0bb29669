"""The few instructions that the histogram kernels need and Numba does not emit unasked."""

from typing import Any

from llvmlite import ir
from numba import types

from mvakit.jit import intrinsic, kernel

# Histograms of this many features about fill the first-level cache.
TILE = 14
# Cells from one feature's histogram to the next: 256, padded so that they share no cache sets.
STRIDE = 260

_BYTE, _INT, _LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_PAIR = ir.VectorType(_LONG, 2)


def lean(function: Any) -> Any:
    """A kernel that makes no array, and so need not count references, which is slow."""
    compiled = kernel(function)
    compiled.targetoptions["_nrt"] = False
    return compiled


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, to: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), to.as_pointer())


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line of an element of the flattened array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, array, values[0], values[1], _BYTE)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp), generate


def _adder(n_features: int) -> Any:
    @intrinsic
    def add(_: Any, cells: Any, i: Any, bins: Any, j: Any, terms: Any, k: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            histogram = _address(context, builder, cells, values[0], values[1], _PAIR)
            row = _address(context, builder, bins, values[2], values[3], _BYTE)
            pair = _address(context, builder, terms, values[4], values[5], _PAIR)
            pair = builder.load(pair, align=8)
            for feature in range(n_features):
                code = builder.zext(builder.load(builder.gep(row, [_LONG(feature)])), _LONG)
                cell = builder.gep(builder.gep(histogram, [_LONG(feature * STRIDE)]), [code])
                builder.store(builder.add(builder.load(cell, align=8), pair), cell, align=8)

        return types.void(cells, types.intp, bins, types.intp, terms, types.intp), generate

    return add


# add(cells, i, bins, j, terms, k) adds the pair at terms.flat[k] to one cell in each of several
# histograms of pairs. These start at cells.flat[i], and the cells' numbers at bins.flat[j].
add_to_one = _adder(1)
add_to_four = _adder(4)
add_to_tile = _adder(TILE)
