"""Linear and constant predictors."""

import numpy as np

from mvakit.arrays import Array, Float64
from mvakit.predictors.base import Predictor
from mvakit.runtime.jit import kernel
from mvakit.runtime.threads import over_rows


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
    out = np.empty((len(x), len(bias)))
    over_rows(lambda rows: _affine(x[rows].astype(float, "C"), weights, bias, out[rows]), len(x))
    return out


@kernel
def _affine(x: Float64, weights: Float64, bias: Float64, out: Float64) -> None:
    for row in range(x.shape[0]):
        total = out[row]
        for j in range(len(total)):
            total[j] = bias[j]
        for i in range(x.shape[1]):
            value, weight_row = x[row, i], weights[i]
            for j in range(len(total)):
                total[j] += value * weight_row[j]
