"""The kernel that scores dense networks.

It takes 8 or 32 events at a time, one in each lane of a vector, through all layers while they are
in the cache. Every lane does the same operations in the same order. So an event's result depends
neither on its position in the batch nor on the number of threads, which BLAS does not promise.
"""

from collections.abc import Sequence
from math import factorial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from mvakit.arrays import Array, Float64, Int64
from mvakit.predictors.base import for_kernel
from mvakit.runtime.intrinsics import broadcast
from mvakit.runtime.jit import cgutils, has_avx512, inline, intrinsic, kernel
from mvakit.runtime.threads import over_rows

LEAK = 0.01
_PRODUCTS_A_THREAD = 1 << 22
# The units of a group are computed together. Their sums for all lanes fill most of the registers.
LANES, GROUP_UNITS = 32 if has_avx512() else 8, 6
_ACTIVATIONS = ("identity", "sigmoid", "tanh", "relu", "leaky_relu", "elu", "maxout", "radial")
_SIGMOID, _TANH, _RELU, _LEAKY_RELU, _ELU, _MAXOUT, _RADIAL = range(1, 8)
_ODD_TERMS = tuple(1 / factorial(n) for n in range(13, 1, -2))  # of the exponential series
_EVEN_TERMS = tuple(1 / factorial(n) for n in range(12, 1, -2))
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding this rounds, and leaves a biased exponent in the low bits


class DenseLayout(NamedTuple):
    """A network, arranged for the kernel. The last two arrays are empty unless it is 8-bit."""

    parameters: Float64  # for each group of units, their biases and then their weights by input
    layers: Int64  # (n_layers, 3): the number of inputs, the number of units, the activation
    grids: Float64  # (n_layers, 2): the centre and factor with which the inputs are quantised
    scales: Float64  # (n_units, 2): the scale and bias of each unit


def dense_layout(
    weights: Sequence[Array], biases: Sequence[Array], activations: Sequence[str]
) -> DenseLayout:
    groups = []
    for matrix, bias in zip(weights, biases, strict=True):
        padded = np.zeros((1 + len(matrix), len(bias) + -len(bias) % GROUP_UNITS))
        padded[0, : len(bias)], padded[1:, : len(bias)] = bias, matrix
        groups.append(padded.reshape(len(padded), -1, GROUP_UNITS).transpose(1, 0, 2).ravel())
    layers = [
        (*w.shape, _ACTIVATIONS.index(name)) for w, name in zip(weights, activations, strict=True)
    ]
    empty = np.empty((0, 2))
    return DenseLayout(
        np.concatenate(groups, dtype=float), np.array(layers, np.int64), empty, empty
    )


def forward(x: Array, layout: DenseLayout, n_outputs: int) -> Float64:
    """The network's results, of shape (n_events, n_outputs)."""
    x, out = for_kernel(x), np.empty((len(x), n_outputs))
    least = max(_PRODUCTS_A_THREAD // len(layout.parameters), 2 * LANES)
    over_rows(lambda rows: _forward(x[rows], *layout, out[rows]), len(x), least)
    return out


@kernel
def _forward(
    x: Array, parameters: Float64, layers: Int64, grids: Float64, scales: Float64, out: Float64
) -> None:
    """`x` has the shape (n_events, n_inputs), and `out` (n_events, n_outputs).

    `layer_in` and `layer_out` are flattened arrays of shape (n_units, n_lanes).
    """
    size = (layers[:, :2].max() + GROUP_UNITS) * LANES
    layer_in, layer_out = aligned_zeros(size), aligned_zeros(size)
    for start in range(0, len(x), LANES):
        lanes = min(LANES, len(x) - start)
        for lane in range(LANES):
            row = start + min(lane, lanes - 1)
            for j in range(x.shape[1]):
                layer_in[j * LANES + lane] = x[row, j]
        offset = first_unit = 0
        for k in range(len(layers)):
            n_inputs, n_units, activation = layers[k, 0], layers[k, 1], layers[k, 2]
            if len(grids):
                _quantise(layer_in, n_inputs * LANES, grids[k, 0], grids[k, 1])
            for unit in range(0, n_units, GROUP_UNITS):
                sum_group(layer_in, n_inputs, parameters, offset, layer_out, unit * LANES)
                offset += (n_inputs + 1) * GROUP_UNITS
            if len(grids):
                _rescale(layer_out, scales[first_unit : first_unit + n_units])
                first_unit += n_units
            _activate(layer_out, n_units * LANES, activation)
            layer_in, layer_out = layer_out, layer_in
        for lane in range(lanes):
            for j in range(out.shape[1]):
                out[start + lane, j] = layer_in[j * LANES + lane]


@inline
def aligned_zeros(size: int) -> Float64:
    """They start on a cache line, or each vector would straddle two."""
    room = np.zeros(size + 8)
    start = (64 - np.int64(room.ctypes.data) % 64) // 8
    return room[start : start + size]


@inline
def _quantise(a: Float64, size: int, centre: float, factor: float) -> None:
    for i in range(size):
        level = np.rint((a[i] - centre) * factor)
        a[i] = 127.0 if level > 127 else -127.0 if level < -127 else level


@inline
def _rescale(a: Float64, scales: Float64) -> None:
    for unit in range(len(scales)):
        for i in range(unit * LANES, (unit + 1) * LANES):
            a[i] = a[i] * scales[unit, 0] + scales[unit, 1]


@inline
def _activate(a: Float64, size: int, activation: int) -> None:
    """Apply the activation function to `a[:size]` in place. NaN stays NaN."""
    if activation == _RELU:
        for i in range(size):
            a[i] = 0.0 if a[i] < 0 else a[i]
    elif activation == _LEAKY_RELU:
        for i in range(size):
            a[i] = LEAK * a[i] if a[i] < 0 else a[i]
    elif activation == _ELU:
        for i in range(size):
            power, rest = _exp(a[i])
            a[i] = _multiply_add(power, rest, power - 1) if a[i] < 0 else a[i]
    elif activation == _SIGMOID:
        for i in range(size):
            power, rest = _exp(-a[i])
            a[i] = 1 / (1 + power * (1 + rest))
    elif activation == _TANH:
        for i in range(size):
            power, rest = _exp(2 * a[i])
            expm1 = power * rest + (power - 1)
            a[i] = expm1 / (expm1 + 2)
    elif activation == _RADIAL:
        for i in range(size):
            power, rest = _exp(-0.5 * a[i] * a[i])
            a[i] = power * (1 + rest)
    elif activation == _MAXOUT:
        for start in range(0, size // 2, LANES):
            for lane in range(LANES):
                first, second = a[2 * start + lane], a[2 * start + LANES + lane]
                a[start + lane] = np.maximum(first, second)


@inline
def _exp(z: float) -> tuple[float, float]:
    """exp(z) as power * (1 + rest), to the last bit or two. Calls to libm would not vectorise."""
    z = -700.0 if z < -700 else 700.0 if z > 700 else z
    shifted = _multiply_add(z, 1.4426950408889634, _ROUNDER)
    exponent = shifted - _ROUNDER
    r = _multiply_add(exponent, -_LN2_LOW, _multiply_add(exponent, -_LN2_HIGH, z))
    # The odd and even terms are summed apart, so that neither waits for the other.
    square, odd, even = r * r, _ODD_TERMS[0], _EVEN_TERMS[0]
    for k in range(1, len(_ODD_TERMS)):
        odd = _multiply_add(odd, square, _ODD_TERMS[k])
        even = _multiply_add(even, square, _EVEN_TERMS[k])
    return _as_exponent(shifted), _multiply_add(_multiply_add(odd, r, even), square, r)


@intrinsic
def _multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the processor has it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function_type = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 3)
        name = "llvm.fmuladd.f64"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, name), args
        )

    return types.float64(types.float64, types.float64, types.float64), emit


@intrinsic
def _as_exponent(typing_context: Any, value: Any) -> Any:
    """The power of two whose biased exponent is in the low bits of `value`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(64))
        return builder.bitcast(builder.shl(bits, bits.type(52)), ir.DoubleType())

    return types.float64(types.float64), emit


@intrinsic
def sum_group(
    typing_context: Any,
    layer_in: Any,
    n_inputs: Any,
    parameters: Any,
    offset: Any,
    layer_out: Any,
    start: Any,
) -> Any:
    """layer_out[start:] = biases + layer_in @ weights, for one group of units, in registers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), LANES)
        fma_type = ir.FunctionType(vector, [vector] * 3)
        fma = cgutils.get_or_insert_function(builder.module, fma_type, f"llvm.fmuladd.v{LANES}f64")
        int64 = ir.IntType(64)

        def address(argument: int, *offsets: Any) -> Any:
            array = context.make_array(signature.args[argument])
            pointer = array(context, builder, args[argument]).data
            for offset in offsets:
                pointer = builder.gep(pointer, [offset])
            return pointer

        def load_parameter(*offsets: Any) -> Any:
            return broadcast(builder, builder.load(address(2, args[3], *offsets)), vector)

        sums = [
            cgutils.alloca_once_value(builder, load_parameter(int64(u))) for u in range(GROUP_UNITS)
        ]
        with cgutils.for_range(builder, args[1]) as loop:
            source = address(0, builder.mul(loop.index, int64(LANES)))
            values = builder.load(builder.bitcast(source, vector.as_pointer()), align=8)
            for u, total in enumerate(sums):
                weight = load_parameter(
                    builder.mul(loop.index, int64(GROUP_UNITS)), int64(GROUP_UNITS + u)
                )
                builder.store(builder.call(fma, [values, weight, builder.load(total)]), total)
        for u, total in enumerate(sums):
            target = address(4, args[5], int64(u * LANES))
            builder.store(builder.load(total), builder.bitcast(target, vector.as_pointer()), 8)

    return types.void(layer_in, types.int64, parameters, types.int64, layer_out, types.int64), emit
