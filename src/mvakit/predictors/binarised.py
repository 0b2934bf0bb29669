"""Networks whose weights and activations are ±1, scored with XOR and popcount."""

from functools import cached_property
from typing import Any

import numpy as np
from numba import types

from mvakit.arrays import Array, Bool, Float32, Float64, Int8, Int32, Int64, UInt64
from mvakit.predictors.base import Predictor
from mvakit.runtime.jit import intrinsic, kernel
from mvakit.runtime.threads import over_rows


class Binarised(Predictor, kind="binarised"):
    """A binarised network. A set bit stands for +1, and a clear bit for -1.

    Input bit i is x[columns[i]] > cuts[i], and so is clear for NaN. `weights[k]` has the shape
    (n_units, n_words). A unit's weight i is bit i % 64 of its word i // 64, and spare bits are 0.

    Let d = popcount(bits XOR weights), the number of inputs that differ from a unit's weights. A
    hidden unit is set if d <= limits[k][unit]. An output is bias + scale * (n_bits - 2 * d).
    """

    n_features: int
    columns: Int32
    cuts: Float32
    weights: tuple[UInt64, ...]
    limits: tuple[Int32, ...]
    scale: Float64
    bias: Float64

    @property
    def n_inputs(self) -> int:
        return self.n_features

    @property
    def n_outputs(self) -> int:
        return len(self.bias)

    @property
    def widths(self) -> list[int]:
        """The number of bits that enter each layer."""
        return [len(self.cuts), *map(len, self.limits)]

    def signs(self, layer: int) -> Int8:
        """A layer's weights as ±1, of shape (n_inputs, n_units)."""
        return unpack(self.weights[layer])[:, : self.widths[layer]].T.astype(np.int8) * 2 - 1

    def check(self) -> None:
        self.need(
            self.cuts.ndim == 1 and self.columns.shape == self.cuts.shape, "one column per cut"
        )
        self.need(
            ((self.columns >= 0) & (self.columns < self.n_features)).all(), "existing columns"
        )
        self.need(len(self.weights) == len(self.limits) + 1, "limits for each hidden layer")
        self.need(self.scale.shape == self.bias.shape, "one scale per output")
        by_unit: list[Array] = [*self.limits, self.bias]
        for words, width, units in zip(self.weights, self.widths, by_unit, strict=True):
            self.need(width and units.ndim == 1 and units.size, "an input and a unit in a layer")
            self.need(words.shape == (len(units), -(-width // 64)), "layers that fit")
            self.need(not unpack(words[:, -1:])[:, (width - 1) % 64 + 1 :].any(), "spare bits of 0")

    def score(self, x: Array) -> Array:
        self.need(x.shape[1] == self.n_inputs, f"{self.n_inputs} inputs")
        counts = np.empty((len(x), self.n_outputs), np.int64)
        x = np.require(x, np.float32, ["C", "W"])
        over_rows(lambda rows: _count_mismatches(x[rows], *self._layout, counts[rows]), len(x), 512)
        return self.bias + self.scale * (self.widths[-1] - 2 * counts)

    @cached_property
    def _layout(self) -> tuple[Array, ...]:
        words = np.concatenate([layer.T.ravel() for layer in self.weights])
        limits = np.concatenate([*self.limits, np.zeros(self.n_outputs)]).astype(np.int64)
        shapes = np.array([layer.shape for layer in self.weights], np.int64)
        return self.columns.astype(np.uint32), self.cuts, words, limits, shapes


def pack(bits: Bool) -> UInt64:
    """Pack each row of bits into 64-bit words."""
    padded = np.pad(bits, [(0, 0), (0, -bits.shape[1] % 64)])
    return np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view("<u8")


def unpack(words: UInt64) -> Bool:
    """The inverse of `pack`, including the spare bits."""
    as_bytes = np.ascontiguousarray(words, "<u8").view(np.uint8)
    return np.unpackbits(as_bytes, axis=1, bitorder="little").view(bool)


@kernel
def _count_mismatches(
    x: Float32,
    columns: Array,
    cuts: Float32,
    words: UInt64,
    limits: Int64,
    shapes: Int64,
    out: Int64,
) -> None:
    """Fill `out`, of shape (n_events, n_outputs), with d for each unit of the last layer.

    `words` holds each layer's weights as a flattened (n_words, n_units) array, `limits` those of
    all units, and `shapes` has a row (n_units, n_words) for each layer.
    """
    flags = np.zeros(max(shapes[:, 0].max(), 64 * shapes[:, 1].max()), np.uint8)
    flag_words = flags[: len(flags) // 8 * 8].view(np.uint64)
    counts = np.zeros(len(flags), np.int64)
    for row in range(len(x)):
        width, first_word, first_unit = len(cuts), 0, 0
        for i in range(width):
            flags[i] = x[row, columns[i]] > cuts[i]
        for layer in range(len(shapes)):
            units, n_words = shapes[layer, 0], shapes[layer, 1]
            for i in range(width, 64 * n_words):
                flags[i] = 0
            for unit in range(units):
                counts[unit] = 0
            for word in range(n_words):
                bits = np.uint64(0)
                for k in range(8):  # the product gathers the lowest bits of eight bytes
                    gathered = flag_words[8 * word + k] * np.uint64(0x0102040810204080)
                    bits |= (gathered >> np.uint64(56)) << np.uint64(8 * k)
                unit_words = words[first_word : first_word + units]
                for unit in range(units):
                    counts[unit] += _popcount(bits ^ unit_words[unit])
                first_word += units
            layer_limits = limits[first_unit : first_unit + units]
            for unit in range(units):
                flags[unit] = counts[unit] <= layer_limits[unit]
            width, first_unit = units, first_unit + units
        for unit in range(width):
            out[row, unit] = counts[unit]


@intrinsic
def _popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, _, words: builder.ctpop(words[0])
