"""From a dense network to one of 8-bit integers."""

from typing import Any

import numpy as np

from mvakit.arrays import Array, Float32
from mvakit.methods.data import TrainingSet
from mvakit.methods.nets.merit import merit, merit_name
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain, steps_of
from mvakit.predictors.dense import Dense, Quantised

_LEVELS = 127
_CALIBRATION_EVENTS = 8192


def quantised(predictor: Predictor, x: Float32) -> Predictor:
    """The same chain with an 8-bit network, whose grids span the values that `x` produces."""
    values: Array = x[:: -(-len(x) // _CALIBRATION_EVENTS)]
    steps = []
    for step in steps_of(predictor):
        steps.append(_quantise(step, values) if isinstance(step, Dense) else step)
        values = step.score(values)
    return chain(*steps)


def comparison(before: Predictor, after: Predictor, data: TrainingSet) -> dict[str, Any]:
    name = merit_name(data)
    return {
        f"{name}_before": merit(data, before.score(data.x)),
        name: merit(data, after.score(data.x)),
        "bytes_before": _bytes(before),
        "bytes": _bytes(after),
    }


def _quantise(network: Dense, x: Array) -> Quantised:
    """Each layer's inputs share one grid, and each unit's weights one scale."""
    layers = []
    for weights, bias, name in zip(
        network.weights, network.biases, network.activations, strict=True
    ):
        low, high = float(x.min()), float(x.max())
        centre, factor = (low + high) / 2, 2 * _LEVELS / (high - low or 1.0)
        largest = np.abs(weights).max(axis=0).astype(float)
        step = np.where(largest > 0, largest, 1.0) / _LEVELS
        levels = np.rint(weights / step)
        # The bias takes up what rounding the weights would add to the average event.
        mean = x.mean(axis=0, dtype=float)[:, None]
        offset = bias + (mean * weights - (mean - centre) * levels * step).sum(axis=0)
        layers.append((levels.astype(np.int8), step / factor, offset, name, centre, factor))
        x = Dense((weights,), (bias,), (name,)).score(x)
    integers, scales, biases, names, centres, factors = zip(*layers, strict=True)
    return Quantised(integers, scales, biases, names, np.array(centres), np.array(factors))


def _bytes(predictor: Predictor) -> int:
    """Of the network's own arrays, without the scaling of its inputs."""
    network = next(part for part in predictor.parts() if isinstance(part, Dense | Quantised))
    items = [v if isinstance(v, tuple) else (v,) for v in network.stored().values()]
    return sum(item.nbytes for group in items for item in group if isinstance(item, np.ndarray))
