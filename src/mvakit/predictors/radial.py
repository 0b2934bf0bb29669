"""Predictors built on distances from fixed centres."""

from functools import cached_property

import numpy as np

from mvakit.arrays import Array, Float32, Float64
from mvakit.predictors.base import Predictor
from mvakit.predictors.linear import affine_map
from mvakit.runtime.jit import kernel
from mvakit.runtime.threads import over_rows

_BLOCK_VALUES = 1 << 17


class Distances(Predictor, kind="distances"):
    """Output k is the length of (x - centres[k]) @ matrices[k], or with `squared` its square."""

    centres: Float64
    matrices: Float64
    squared: bool = False

    @property
    def n_inputs(self) -> int:
        return self.centres.shape[1]

    @property
    def n_outputs(self) -> int:
        return len(self.centres)

    def check(self) -> None:
        self.need(self.matrices.ndim == 3 and self.matrices.size, "matrices")
        self.need(self.centres.shape == self.matrices.shape[:2], "one matrix per centre")

    def score(self, x: Array) -> Array:
        out = np.empty((len(x), self.n_outputs))
        ones = np.ones((self.matrices.shape[2], 1))
        for k, (centre, matrix) in enumerate(zip(self.centres, self.matrices, strict=True)):
            offsets = affine_map(x - centre, matrix, np.zeros(len(ones)))
            out[:, k] = affine_map(np.square(offsets), ones, np.zeros(1))[:, 0]
        return out if self.squared else np.sqrt(out)


class KernelSum(Predictor, kind="kernel_sum"):
    """bias + Σ_i weights[i] · exp(−gamma·|x − centres[i]|²).

    `weights` has the shape (n_centres, n_outputs).
    """

    centres: Float32
    gamma: float
    weights: Float64
    bias: Float64

    @property
    def n_inputs(self) -> int:
        return self.centres.shape[1]

    @property
    def n_outputs(self) -> int:
        return len(self.bias)

    def check(self) -> None:
        self.need(self.centres.ndim == 2 and self.centres.size, "a matrix of centres")
        self.need(self.bias.ndim == 1 and self.bias.size, "one bias per output")
        self.need(
            self.weights.shape == (len(self.centres), len(self.bias)), "weights for each centre"
        )
        self.need(0 < self.gamma < np.inf, "a positive gamma")

    def score(self, x: Array) -> Array:
        out = np.empty((len(x), self.n_outputs))
        block_rows = max(_BLOCK_VALUES // len(self.centres), 1)

        def work(rows: slice) -> None:
            for start in range(rows.start, rows.stop, block_rows):
                block = slice(start, min(start + block_rows, rows.stop))
                _weighted_sums(
                    gaussians(x[block], self._centres_by_feature, self.gamma),
                    *self._weights_and_bias,
                    out[block],
                )

        over_rows(work, len(x), least=block_rows)
        return out

    @cached_property
    def _centres_by_feature(self) -> Float64:
        return np.array(self.centres.T, float, order="C")

    @cached_property
    def _weights_and_bias(self) -> tuple[Float64, Float64]:
        return np.array(self.weights.T, order="C"), self.bias


def gaussians(x: Array, centres_by_feature: Float64, gamma: float) -> Float64:
    """exp(−gamma·distance²), of shape (n_events, n_centres)."""
    values = _exponents(x.astype(float, "C"), centres_by_feature, gamma)
    return np.exp(values, out=values)


@kernel
def _exponents(x: Float64, centres: Float64, gamma: float) -> Float64:
    """−gamma·distance², from `x` (n_events, n_features) and `centres` (n_features, n_centres)."""
    out = np.zeros((len(x), centres.shape[1]))
    for row in range(len(x)):
        total = out[row]
        for j in range(x.shape[1]):
            value, coordinates = x[row, j], centres[j]
            for i in range(len(total)):
                total[i] += (value - coordinates[i]) * (value - coordinates[i])
        for i in range(len(total)):
            total[i] *= -gamma
    return out


@kernel
def _weighted_sums(values: Float64, weights: Float64, bias: Float64, out: Float64) -> None:
    """out = bias + values @ weights.T, summed in the order of the centres."""
    for row in range(len(values)):
        for k in range(len(bias)):
            total = bias[k]
            for i in range(values.shape[1]):
                total += values[row, i] * weights[k, i]
            out[row, k] = total
