"""A small dense network that tells processes apart. It is trained in NumPy, without PyTorch."""

from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from mvakit.arrays import Array, Float32, Float64
from mvakit.methods.base import Classifier
from mvakit.methods.data import TrainingSet
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.predictors.dense import Activation, Dense
from mvakit.predictors.linear import Linear
from mvakit.predictors.links import Link

_HIDDEN = (48, 48, 48)
_ELU: Activation = "elu"
_RATE, _DECAY, _WARM_UP_STEPS = 0.02, 0.1, 30
_CHECKS = 12  # of the validation loss
_MOST_SEEN = 4_000_000  # events, over all epochs


class ProcessNetwork(Classifier):
    """`hidden_` gives its last hidden layer, and `logits_` takes that to one value a class."""

    _takes_missing = True  # the transformations fill them
    _transform = ("gaussianise", "fill", "decorrelate")

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def _train(self, data: TrainingSet) -> Predictor:
        with threadpool_limits(1, "blas"):  # the matrices are small
            *hidden, last = _trained_layers(data, self._rng())
        weights, biases = tuple(m[:-1] for m in hidden), tuple(m[-1] for m in hidden)
        self.hidden_ = Dense(weights, biases, (_ELU,) * len(hidden))
        self.logits_ = Linear(last[:-1].astype(float), last[-1].astype(float))
        return chain(self.hidden_, self.logits_, Link("softmax", data.n_classes))


def _trained_layers(data: TrainingSet, rng: np.random.Generator) -> list[Float32]:
    """The last row of each layer holds its biases."""
    sizes = data.x.shape[1], *_HIDDEN, data.n_classes
    layers = [
        np.vstack([rng.normal(0, n**-0.5, (n, m)), np.zeros(m)]).astype(np.float32)
        for n, m in pairwise(sizes)
    ]
    layers[-1][:] = 0
    is_validation = data.validation_rows(0.1, rng, fewest=20)
    validation, rows = data.take(is_validation), np.flatnonzero(~is_validation)
    # Events are drawn by the root of their weight, so that neither heavy nor light ones dominate.
    roots = np.sqrt(np.abs(data.w))
    weights, cumulative = np.copysign(roots, data.w).astype(np.float32), roots[rows].cumsum()
    power = 0.5 if (data.w < 0).any() else 0.0
    batch_size = int(np.clip(2 * len(rows) ** 0.5, 32, 1024))
    n_seen = min(len(rows) * min(3 + 1000 / len(rows) ** 0.5, 30), _MOST_SEEN)
    n_batches = int(n_seen / batch_size / _CHECKS) + 1
    optimiser, best, least = _Optimiser(layers, n_batches * _CHECKS), layers, np.inf
    for _ in range(_CHECKS):
        places = (np.arange(size := n_batches * batch_size) + rng.random()) / size
        drawn = rng.permutation(rows[np.searchsorted(cumulative, places * cumulative[-1])])
        for batch in drawn.reshape(n_batches, batch_size):
            optimiser.step(gradients(layers, data.x[batch], data.y[batch], weights[batch], power))
        if len(validation):
            found = loss(layers, validation.x, validation.y, validation.w, power)
            if found < least:
                best, least = [layer.copy() for layer in layers], found
    return best


def _forward(layers: list[Float32], x: Array) -> tuple[list[Array], list[Array], Array]:
    """Each layer's inputs, the slopes of the ELU units, and the probabilities."""
    inputs, slopes = [x], []
    for layer in layers[:-1]:
        sums = inputs[-1] @ layer[:-1]
        sums += layer[-1]
        slopes.append(np.exp(np.minimum(sums, 0)))
        inputs.append(np.maximum(sums, slopes[-1] - 1, out=sums))
    logits = inputs[-1] @ layers[-1][:-1] + layers[-1][-1]
    odds = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -50))
    return inputs, slopes, odds / odds.sum(axis=1, keepdims=True)


def loss(layers: list[Float32], x: Array, y: Array, w: Float64, power: float) -> float:
    """The density power divergence (Basu et al., Biometrika 85 (1998) 549).

    At the power 0 it is the cross entropy. Above, it is bounded, as negative weights need.
    """
    p = _forward(layers, x)[2]
    own = p[np.arange(len(y)), y]
    if not power:
        return float(-w @ np.log(own))
    return float(w @ ((p ** (1 + power)).sum(axis=1) / (1 + power) - own**power / power))


def gradients(layers: list[Float32], x: Array, y: Array, w: Array, power: float) -> list[Array]:
    """Of `loss`, by each layer."""
    inputs, slopes, p = _forward(layers, x)
    change = p.copy()
    change[np.arange(len(y)), y] -= 1
    if power:
        change *= p**power
        change -= p * change.sum(axis=1, keepdims=True)
    change *= w[:, None]
    found, ones = [], np.ones(len(x), x.dtype)
    for index in reversed(range(len(layers))):
        found.append(np.vstack([inputs[index].T @ change, ones @ change]))
        if index:
            change = change @ layers[index][:-1].T
            change *= slopes[index - 1]
    return found[::-1]


class _Optimiser:
    """Muon for the inner layers and Adam for the outer ones, on a cosine schedule, as in `mlp`."""

    def __init__(self, layers: list[Float32], n_steps: int) -> None:
        self.layers, self.n_steps, self.done = layers, n_steps, 0
        self.means = [np.zeros_like(layer) for layer in layers]
        self.squares = [np.zeros_like(layer) for layer in layers]

    def step(self, found: list[Array]) -> None:
        self.done += 1
        rate = _RATE * min(self.done / _WARM_UP_STEPS, 1)
        rate *= float(np.cos(np.pi / 2 * self.done / self.n_steps)) ** 2
        for index, (layer, gradient) in enumerate(zip(self.layers, found, strict=True)):
            mean, square = self.means[index], self.squares[index]
            mean += 0.1 * (gradient - mean)
            if 0 < index < len(self.layers) - 1:
                direction = 0.2 * len(layer) ** 0.5 * _orthogonalised(mean + 0.1 * gradient)
            else:
                square += 0.01 * (gradient**2 - square)
                direction = mean / (np.sqrt(square / (1 - 0.99**self.done)) + 1e-8)
            layer[:-1] *= 1 - rate * _DECAY
            layer -= rate * direction


def _orthogonalised(matrix: Array) -> Array:
    """Newton-Schulz steps, which bring every singular value near 1."""
    matrix = matrix / (np.linalg.norm(matrix) + 1e-12)
    for _ in range(4):
        square = matrix.T @ matrix
        matrix = 3.4445 * matrix + matrix @ (2.0315 * square @ square - 4.775 * square)
    return matrix
