"""Linear and constant predictors."""

import numpy as np

from mvakit.arrays import Array, Float64
from mvakit.predictors.base import Predictor, for_kernel
from mvakit.runtime.jit import kernel
from mvakit.runtime.threads import over_rows

_FEW_OUTPUTS, _PRODUCTS_A_THREAD = 11, 1 << 18


class Linear(Predictor, kind="linear"):
    """bias + x @ weights, with `weights` of shape (n_inputs, n_outputs)."""

    weights: Float64
    bias: Float64

    @property
    def n_inputs(self) -> int:
        return self.weights.shape[0]

    @property
    def n_outputs(self) -> int:
        return self.weights.shape[1]

    def check(self) -> None:
        self.need(self.weights.ndim == 2 and self.weights.size, "a matrix of weights")
        self.need(self.bias.shape == (self.n_outputs,), "one bias per output")

    def score(self, x: Array) -> Array:
        return affine_map(x, self.weights, self.bias)


class Constant(Predictor, kind="constant"):
    """The same `values` for every event."""

    n_features: int
    values: Float64

    @property
    def n_inputs(self) -> int:
        return self.n_features

    @property
    def n_outputs(self) -> int:
        return len(self.values)

    def check(self) -> None:
        self.need(self.values.ndim == 1 and self.values.size, "a value")

    def score(self, x: Array) -> Array:
        return np.tile(self.values, (len(x), 1))


def affine_map(x: Array, weights: Float64, bias: Float64) -> Float64:
    """bias + x @ weights, summed in input order. With BLAS, the last bit would vary by batch."""
    x, out = for_kernel(x), np.empty((len(x), len(bias)))
    add = _affine if len(bias) > _FEW_OUTPUTS else _affine_of_few_outputs
    least = max(_PRODUCTS_A_THREAD // weights.size, 256)
    over_rows(lambda rows: add(x[rows], weights, bias, out[rows]), len(x), least)
    return out


@kernel
def _affine(x: Array, weights: Float64, bias: Float64, out: Float64) -> None:
    for row in range(x.shape[0]):
        for j in range(len(bias)):
            out[row, j] = bias[j]
        for i in range(x.shape[1]):
            value = np.float64(x[row, i])
            for j in range(len(bias)):
                out[row, j] += value * weights[i, j]


@kernel
def _affine_of_few_outputs(x: Array, weights: Float64, bias: Float64, out: Float64) -> None:
    """Four events at a time, since each addition must wait for the one before."""
    last = len(x) - 1
    for a in range(0, len(x), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for j in range(len(bias)):
            sum_a = sum_b = sum_c = sum_d = bias[j]
            for i in range(x.shape[1]):
                weight = weights[i, j]
                sum_a += x[np.uint64(a), i] * weight
                sum_b += x[np.uint64(b), i] * weight
                sum_c += x[np.uint64(c), i] * weight
                sum_d += x[np.uint64(d), i] * weight
            out[a, j], out[b, j], out[c, j], out[d, j] = sum_a, sum_b, sum_c, sum_d
