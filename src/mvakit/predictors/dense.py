"""Fully connected networks as plain arrays."""

from collections.abc import Callable
from itertools import pairwise
from typing import Literal

import numpy as np

from mvakit.arrays import Array, Float32, Float64
from mvakit.predictors.base import Predictor
from mvakit.predictors.linear import affine_map

Activation = Literal["identity", "sigmoid", "tanh", "relu", "leaky_relu", "elu", "maxout", "radial"]
LEAK = 0.01

_ACTIVATIONS: dict[str, Callable[[Float64], Float64]] = {
    "identity": lambda a: a,
    "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
    "tanh": np.tanh,
    "relu": lambda a: np.maximum(a, 0.0),
    "leaky_relu": lambda a: np.maximum(a, LEAK * a),
    "elu": lambda a: np.where(a > 0, a, np.expm1(a)),
    "maxout": lambda a: np.maximum(a[:, 0::2], a[:, 1::2]),
    "radial": lambda a: np.exp(-0.5 * a * a),
}


class Dense(Predictor, kind="dense"):
    """Layer k is activations[k](biases[k] + x @ weights[k]), in float64.

    `maxout` keeps the larger of each adjacent pair of units, and so halves the width.
    """

    weights: tuple[Float32, ...]
    biases: tuple[Float32, ...]
    activations: tuple[Activation, ...]

    @property
    def n_inputs(self) -> int:
        return self.weights[0].shape[0]

    @property
    def n_outputs(self) -> int:
        return self._widths()[-1][1]

    def check(self) -> None:
        self.need(0 < len(self.weights) == len(self.biases) == len(self.activations), "layers")
        for weights, bias, name in zip(self.weights, self.biases, self.activations, strict=True):
            self.need(weights.ndim == 2 and bias.shape == weights.shape[1:], "one bias a unit")
            self.need(weights.size and (name != "maxout" or len(bias) % 2 == 0), "whole units")
        self.need(all(a[1] == b[0] for a, b in pairwise(self._widths())), "layers that fit")

    def score(self, x: Array) -> Array:
        for weights, bias, name in zip(self.weights, self.biases, self.activations, strict=True):
            with np.errstate(over="ignore", invalid="ignore"):
                x = _ACTIVATIONS[name](affine_map(x, weights.astype(float), bias.astype(float)))
        return x

    def _widths(self) -> list[tuple[int, int]]:
        return [
            (weights.shape[0], weights.shape[1] // (2 if name == "maxout" else 1))
            for weights, name in zip(self.weights, self.activations, strict=True)
        ]
