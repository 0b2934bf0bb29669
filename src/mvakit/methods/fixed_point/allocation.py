"""Spending a number of LUTs on the weights and the bits that lower the loss most.

In a circuit a weight is a sum of signed powers of two, its *digits*, and each digit costs one
adder as wide as its input. Each digit, and each bit of a channel, is worth the loss that it saves,
as the curvature predicts it (LeCun et al., "Optimal Brain Damage", 1989). At a given price of a
LUT, those are kept that are worth their LUTs. Bisection finds the price that meets the target.
"""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Int64
from mvakit.methods.fixed_point.student import Curvature, Student

_MOST_DIGITS, _MOST_LINEAR_DIGITS = 3, 6
_LUTS_BESIDE_BITS = 1.5  # an adder has about this many more than its input has bits
_LIMIT_ADDERS = 1.5  # limiting a unit costs, for each bit, as much as this many adders
_FIXED_WORTH = 4.0  # other weights have adapted to a fixed one, so it is worth more
# Rounding adds a variance of step²/12, and half of that times the curvature to the loss. A further
# bit saves 3/24 of step². Training cannot make up for this as for a lost weight, hence three times.
_BIT_WORTH = 3 * 3 / 24


class Allocation(NamedTuple):
    weights: list[Float32]  # rounded, and 0 where they are pruned
    bits: Int64
    price: float  # of a LUT, in units of the loss
    luts: float  # by the simple count of `adder_luts`


def adder_luts(student: Student, bits: Int64) -> list[Array]:
    """For each layer, the cost of one digit on each tap, with the shape (n_taps, 1)."""
    return [
        len(layer.taps) * (bits[layer.sources, None] + _LUTS_BESIDE_BITS)
        for layer in student.layers
    ]


def allocate(
    student: Student, curvature: Curvature, luts: float, most_terms: list[int]
) -> Allocation:
    """No sum of layer k gets more than `most_terms[k]` digits, which limits the latency."""
    roundings, worths = [], []
    n_digits = _MOST_DIGITS if len(student.layers) > 1 else _MOST_LINEAR_DIGITS
    free = (flags[:-1] for flags in student.by_layer(student.free))
    for weights, second, is_free, most in zip(
        student.weights, curvature.weights, free, most_terms, strict=True
    ):
        roundings.append(rounded := _roundings(weights, n_digits))
        saved = -np.diff(np.square(rounded - weights), axis=0) * second / 2
        worth = np.minimum.accumulate(saved) * np.where(is_free, 1, _FIXED_WORTH)
        by_unit = worth.reshape(-1, worth.shape[-1])
        if most < len(by_unit):
            worth *= worth > np.partition(by_unit, -most - 1, axis=0)[-most - 1]
        worths.append(worth)
    n_positions = np.ones(len(student.bits))
    np.add.at(n_positions, student.input_channels, 1)
    for layer in student.layers:
        n_positions[layer.channels] = len(layer.taps)

    def bought_at(price: float) -> tuple[list[Array], Int64, float]:
        bits = student.bits
        for _ in range(2):  # the digits depend on the bits, and the bits on the digits
            costs = adder_luts(student, bits)
            digits = [(w > price * c).sum(axis=0) for w, c in zip(worths, costs, strict=True)]
            adders = sum(
                np.bincount(layer.sources, len(layer.taps) * counts.sum(axis=1), len(bits))
                for layer, counts in zip(student.layers, digits, strict=True)
            )
            bit_price = price * (adders + _LIMIT_ADDERS * n_positions)
            ratio = _BIT_WORTH * curvature.channels * student.ranges**2 / bit_price
            bits = np.minimum(np.log2(np.maximum(ratio, 4)) // 2, student.most_bits).astype(int)
        return digits, bits, float(adders @ (bits + _LUTS_BESIDE_BITS))

    low, high = -45.0, 15.0  # the binary logarithm of the price
    for _ in range(14):
        middle = (low + high) / 2
        low, high = (middle, high) if bought_at(2**middle)[2] > luts else (low, middle)
    digits, bits, spent = bought_at(2**high)
    kept = [np.take_along_axis(r, d[None], 0)[0] for r, d in zip(roundings, digits, strict=True)]
    return Allocation(kept, bits, 2**high, spent)


def _roundings(weights: Float32, n_digits: int) -> Float32:
    """The nearest sums of 0, 1, 2 and so on signed powers of two, along a new first axis."""
    sums = np.zeros((n_digits + 1, *weights.shape), np.float32)
    for k in range(n_digits):
        rest = weights - sums[k]
        exponent = np.frexp(rest * np.float32(4 / 3))[1] - 1
        sums[k + 1] = sums[k] + np.ldexp(np.sign(rest), exponent)
    return sums
