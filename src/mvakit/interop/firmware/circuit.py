"""An integer core as a circuit of alkaid, which shares adders, pipelines it and writes it out."""

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from alkaid.trace import FVariable, FVArray, trace

from mvakit.arrays import Int64
from mvakit.interop.firmware.cores import Core, Tree, as_network, cuts_of, trees_of
from mvakit.interop.firmware.cost import LUT_INPUTS, split_by_sign
from mvakit.predictors.fixed_point import IntegerNetwork
from mvakit.predictors.forest import Forest

# Adders are shared only where that makes no sum deeper than it must be.
_SOLVER = {"hard_dc": 0, "search_all_decompose_dc": False}


def circuit_of(core: Core, input_bits: Int64) -> Any:
    """The `CombLogic` from the codes of the ports to the outputs."""
    ones = np.ones(len(input_bits))
    inputs = FVArray.from_lhs(0 * ones, 2.0**input_bits - 1, ones, solver_options=_SOLVER)
    if isinstance(core, Forest):
        return trace(inputs, _forest(core, inputs))
    return trace(inputs, _network(as_network(core, input_bits), inputs))


def _network(network: IntegerNetwork, inputs: FVArray) -> list[FVariable]:
    values = [FVariable.from_const(0, inputs.hwconf), *inputs]
    zero = FVArray(np.array(values[:1]))
    for taps, weights, biases, shifts, bits in network.layers:
        used = weights.any(axis=1)
        # Unsigned adders are narrower, so each unit subtracts only once.
        parts = np.tile(np.append(biases, -biases).clip(0), (len(taps), 1)) + zero
        if used.any():
            read = FVArray(np.array(values)[taps[:, used]], _SOLVER)
            parts = parts + read @ np.hstack(split_by_sign(weights[used]))
        sums = parts[:, : len(biases)] - parts[:, len(biases) :]
        for unit, shift in enumerate(shifts):
            scaled = [total >> int(shift) for total in sums[:, unit]]
            values += [_floor(v) if bits is None else _limited(v, int(bits[unit])) for v in scaled]
    return values[-network.n_outputs :]


def _floor(value: FVariable) -> FVariable:
    signed, integers, _ = value.kif
    return value.quantize(signed, max(integers, 1), 0)


def _limited(value: FVariable, bits: int) -> FVariable:
    """floor(value), limited to 0 ... 2^bits - 1. Any upper bit shows an overflow."""
    top = 2**bits - 1
    if value.low == value.high or value.high < 1 or value.low >= top or not bits:
        return FVariable.from_const(np.clip(np.floor(value.low), 0, top), value.hwconf)
    if bits == 1:
        return ~(value - 1).is_negative()
    value = _floor(value).relu()
    if value.high <= top:
        return value
    overflow = value.quantize(0, value.kif[1], -bits).unary_bit_op("any")
    return overflow.msb_mux(top, value.quantize(0, bits, 0))


def _forest(forest: Forest, inputs: FVArray) -> list[FVariable]:
    exceeds = cache(lambda port, threshold: _exceeds(inputs[port], threshold))
    terms = [[FVariable.from_const(base, inputs.hwconf)] for base in forest.base]
    for output, tree in trees_of(forest):
        terms[output].append(_tree(tree, exceeds))
    return [np.sum(FVArray(np.array(some))) for some in terms]


def _exceeds(code: FVariable, threshold: int) -> FVariable:
    """code > threshold, from the lowest bits up, with one look-up table for every five."""
    result, start = FVariable.from_const(threshold < 0, code.hwconf), 0
    while start < code.kif[1] and 0 <= threshold < code.high:
        stop = start + LUT_INPUTS - (start > 0)
        part = code.quantize(0, stop, -start) >> start
        limit = 2 * (threshold % 2**stop >> start)
        result, start = _looked_up(2 * part + result, partial(operator.lt, limit)), stop
    return result


def _tree(tree: Tree, exceeds: Callable[[int, int], FVariable]) -> FVariable | int:
    if isinstance(tree, int):
        return tree
    if len(cuts := cuts_of(tree)) > LUT_INPUTS:
        return exceeds(*tree[:2]).msb_mux(_tree(tree.right, exceeds), _tree(tree.left, exceeds))
    key = sum(exceeds(*cut) << bit for bit, cut in enumerate(cuts))
    return _looked_up(key, lambda key: _leaf(tree, cuts, key))


def _leaf(tree: Tree, cuts: Sequence[tuple[int, int]], key: int) -> int:
    """The value that is reached where bit k of `key` is the result of cut k."""
    while not isinstance(tree, int):
        tree = tree.right if key >> cuts.index(tree[:2]) & 1 else tree.left
    return tree


def _looked_up(key: FVariable, function: Callable[[int], int]) -> FVariable:
    if key.low == key.high:
        return FVariable.from_const(function(int(key.low)), key.hwconf)
    keys = range(int(key.low), int(key.high) + 1, int(key.step))
    return key.lookup(np.array([function(k) for k in keys], float))
