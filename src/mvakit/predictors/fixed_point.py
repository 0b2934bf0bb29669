"""Models that compute in integers: their input ports, and networks of sums and shifts.

Such a model is a chain of `Ports`, a core that takes and gives whole numbers, and a diagonal
`Linear` that gives these their unit. The core is an `IntegerNetwork`, a `Forest` or a `Binarised`.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mvakit import limits
from mvakit.arrays import Array, Float32, Float64, Int32, Int64
from mvakit.predictors.base import Predictor
from mvakit.runtime.jit import kernel
from mvakit.runtime.threads import over_rows

MAX_BITS = 16  # of a port or a hidden unit
_EVENTS_AT_ONCE = 64
_VALUES = limits.Limit(500_000, "values that a fixed-point network computes for an event")
_PRODUCTS = limits.Limit(50_000_000, "products in a fixed-point network")


class Ports(Predictor, kind="ports"):
    """Turns features into the unsigned integers that enter a circuit, `clock_mhz` times a µs.

    Port k reads x = column `columns[k]`. Its code is `missing[k]` for NaN, and otherwise
    floor((x - offsets[k]) / steps[k]) in float64, limited to `lowest[k]` ... `highest[k]`.
    """

    n_features: int
    columns: Int32
    offsets: Float64
    steps: Float64
    lowest: Int32
    highest: Int32
    missing: Int32
    clock_mhz: float

    @property
    def n_inputs(self) -> int:
        return self.n_features

    @property
    def n_outputs(self) -> int:
        return len(self.columns)

    @property
    def bits(self) -> Int64:
        """The width of each port."""
        return bit_length(np.maximum(self.highest, self.missing))

    def check(self) -> None:
        columns, codes = self.columns, (self.lowest, self.highest, self.missing)
        shapes = {array.shape for array in (columns, self.offsets, self.steps, *codes)}
        self.need(shapes == {(columns.size,)} and columns.size, "one entry for each port")
        self.need(((columns >= 0) & (columns < self.n_features)).all(), "existing columns")
        finite = np.isfinite([self.offsets, self.steps]).all()
        self.need(finite and (self.steps > 0).all(), "finite offsets and positive steps")
        in_range = 0 <= np.min(codes) <= np.max(codes) < 2**MAX_BITS
        self.need(in_range and (self.lowest <= self.highest).all(), f"codes of {MAX_BITS} bits")
        self.need(0 < self.clock_mhz < np.inf, "a clock")

    def score(self, x: Array) -> Array:
        self.need(x.shape[1] == self.n_inputs, f"{self.n_inputs} inputs")
        codes = np.empty((len(x), self.n_outputs), np.float32)
        ports = self.columns, self.offsets, self.steps, self.lowest, self.highest, self.missing
        over_rows(lambda rows: _encode(x[rows].astype(float, "C"), *ports, codes[rows]), len(x))
        return codes


class IntegerLayer(NamedTuple):
    """One layer of an `IntegerNetwork`. The last layer has no `bits`."""

    taps: Array  # (n_positions, n_taps)
    weights: Array  # (n_taps, n_units)
    biases: Array  # (n_units,), like the rest
    shifts: Array
    bits: Array | None


class IntegerNetwork(Predictor, kind="integer_network"):
    """Dense and convolutional layers, in integers that fit into 32 bits.

    The layers fill one list v of values, which starts with a 0 and the inputs. Input i is limited
    to 0 ... 2^input_bits[i] - 1. For each unit u, and within it each position p, layer k appends

        (biases[k][u] + v[taps[k][p]] @ weights[k][:, u]) >> shifts[k][u]

    limited to 0 ... 2^bits[k][u] - 1. The last layer's values are the outputs, and are not limited.
    A dense layer has one position. A convolution has many, and its padding taps the 0.
    """

    input_bits: Int32
    taps: tuple[Int32, ...]
    weights: tuple[Int32, ...]
    biases: tuple[Int32, ...]
    shifts: tuple[Int32, ...]
    bits: tuple[Int32, ...]

    @classmethod
    def of(cls, input_bits: Array, layers: list[IntegerLayer]) -> "IntegerNetwork":
        taps, weights, biases, shifts, bits = zip(*layers, strict=True)
        return cls(input_bits, taps, weights, biases, shifts, bits[:-1])

    @property
    def n_inputs(self) -> int:
        return len(self.input_bits)

    @property
    def n_outputs(self) -> int:
        return len(self.taps[-1]) * len(self.biases[-1])

    @property
    def layers(self) -> Iterator[IntegerLayer]:
        arrays = self.taps, self.weights, self.biases, self.shifts, (*self.bits, None)
        return map(IntegerLayer, *arrays)

    @cached_property
    def value_bits(self) -> Int32:
        """The width of each value in v, without the outputs."""
        hidden = (bits.repeat(len(taps)) for taps, bits in zip(self.taps, self.bits, strict=False))
        return np.concatenate([[0], self.input_bits, *hidden])

    def check(self) -> None:
        lengths = {len(self.weights), len(self.biases), len(self.shifts), len(self.bits) + 1}
        self.need(lengths == {len(self.taps)} and self.input_bits.ndim == 1, "whole layers")
        n_values, n_products = 1 + self.n_inputs, 0
        for taps, weights, biases, shifts, bits in self.layers:
            matrices = taps.ndim == weights.ndim == 2 and taps.size and weights.size
            self.need(matrices and taps.shape[1] == len(weights), "one weight for each tap")
            by_unit = {array.shape for array in (biases, shifts, bits) if array is not None}
            self.need(by_unit == {weights.shape[1:]}, "one bias, shift and width for each unit")
            self.need(0 <= taps.min() <= taps.max() < n_values, "taps on earlier values")
            self.need(0 <= shifts.min() <= shifts.max() < 31, "shifts from 0 to 30")
            n_values += len(taps) * len(biases)
            n_products += len(taps) * weights.size
        _VALUES.check(n_values, "The network")
        _PRODUCTS.check(n_products, "The network")
        widths = self.value_bits
        self.need(0 <= widths.min() <= widths.max() <= MAX_BITS, f"at most {MAX_BITS} bits")
        for taps, weights, biases, *_ in self.layers:
            largest = 2.0 ** widths[taps].max(axis=0) @ abs(1.0 * weights) + abs(1.0 * biases)
            self.need(largest.max() < 2**31, "sums that fit into 32 bits")

    def score(self, x: Array) -> Array:
        self.need(x.shape[1] == self.n_inputs, f"{self.n_inputs} inputs")
        x, out = np.require(x, np.float32, ["C", "W"]), np.empty((len(x), self.n_outputs))
        tops, program = (1 << self.input_bits) - 1, self.program
        over_rows(lambda rows: _run(x[rows], tops, *program, out[rows]), len(x), 256)
        return out

    @cached_property
    def program(self) -> tuple[Int32, Int32]:
        """The layers, unrolled and without the weights that are 0.

        The first array has a row for each value: its number of terms, its bias, its shift, and its
        limits. The second has a row for each term: the index into v, and the weight.
        """
        values, terms = [], []
        for taps, weights, biases, shifts, bits in self.layers:
            for unit, column in enumerate(weights.T):
                used = np.flatnonzero(column)
                ends = (1 - 2**31, 2**31 - 1) if bits is None else (0, 2 ** bits[unit] - 1)
                values += [(len(used), biases[unit], shifts[unit], *ends)] * len(taps)
                terms.append([taps[:, used].ravel(), np.tile(column[used], len(taps))])
        return np.array(values, np.int32), np.hstack(terms).T.astype(np.int32, order="C")


def bit_length(values: Array) -> Int64:
    """The bits that each of these whole numbers needs, without a sign."""
    return np.frexp(np.abs(values))[1].astype(np.int64)


@kernel
def _encode(
    x: Float64,
    columns: Int32,
    offsets: Float64,
    steps: Float64,
    lowest: Int32,
    highest: Int32,
    missing: Int32,
    codes: Float32,
) -> None:
    for row in range(len(x)):
        for k in range(len(columns)):
            value = x[row, columns[k]]
            code = min(max(np.floor((value - offsets[k]) / steps[k]), lowest[k]), highest[k])
            codes[row, k] = missing[k] if np.isnan(value) else code


@kernel
def _run(x: Float32, tops: Int32, values: Int32, terms: Int32, out: Float64) -> None:
    """Follow `IntegerNetwork.program`, for a block of events at a time so that it vectorises."""
    first = 1 + len(tops)
    v = np.zeros((first + len(values), _EVENTS_AT_ONCE), np.int32)
    sums = np.empty(_EVENTS_AT_ONCE, np.int32)
    for start in range(0, len(x), _EVENTS_AT_ONCE):
        n_events, term = min(_EVENTS_AT_ONCE, len(x) - start), 0
        for e in range(n_events):
            for i in range(len(tops)):
                v[1 + i, e] = min(x[start + e, i], tops[i]) if x[start + e, i] > 0 else 0
        for k in range(len(values)):
            n_terms, bias, shift, low, high = values[k]
            for e in range(_EVENTS_AT_ONCE):
                sums[e] = bias
            for _ in range(n_terms):
                index, weight = np.uint32(terms[term, 0]), terms[term, 1]
                for e in range(_EVENTS_AT_ONCE):
                    sums[e] += weight * v[index, e]
                term += 1
            for e in range(_EVENTS_AT_ONCE):
                v[first + k, e] = min(max(sums[e] >> shift, low), high)
        for e in range(n_events):
            for j in range(out.shape[1]):
                out[start + e, j] = v[len(v) - out.shape[1] + j, e]
