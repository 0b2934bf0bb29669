"""The vector additions that fill histograms, written in LLVM because Numba does not emit them."""

from typing import Any

from llvmlite import ir
from numba import types

from mvakit.runtime.intrinsics import element_pointer
from mvakit.runtime.jit import intrinsic

# The histograms of this many features about fill the first-level cache.
FEATURES_PER_TILE = 14
# The length of one feature's histogram: 256 bins, padded so that the same bin of different
# features falls into different cache sets.
STRIDE = 260

_INT8, _INT64 = ir.IntType(8), ir.IntType(64)
_PAIR = ir.VectorType(_INT64, 2)


def _make_add(n_features: int) -> Any:
    """An intrinsic `add(histograms, i, codes, j, stats, k)` for `n_features` features in a row.

    It adds the two integers at `stats.flat[k]` to one bin of each feature's histogram. The first
    histogram starts at `histograms.flat[i]`, and the bin codes start at `codes.flat[j]`.
    """

    @intrinsic
    def add(_: Any, histograms: Any, i: Any, codes: Any, j: Any, stats: Any, k: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            first_bin = element_pointer(context, builder, histograms, args[0], args[1], _PAIR)
            first_code = element_pointer(context, builder, codes, args[2], args[3], _INT8)
            pair_pointer = element_pointer(context, builder, stats, args[4], args[5], _PAIR)
            pair = builder.load(pair_pointer, align=8)
            for feature in range(n_features):
                code = builder.load(builder.gep(first_code, [_INT64(feature)]))
                histogram = builder.gep(first_bin, [_INT64(feature * STRIDE)])
                bin_pointer = builder.gep(histogram, [builder.zext(code, _INT64)])
                new_sums = builder.add(builder.load(bin_pointer, align=8), pair)
                builder.store(new_sums, bin_pointer, align=8)

        return types.void(histograms, types.intp, codes, types.intp, stats, types.intp), emit

    return add


add_to_one = _make_add(1)
add_to_four = _make_add(4)
add_to_tile = _make_add(FEATURES_PER_TILE)
