"""How a box passes through each kind of predictor."""

from collections.abc import Callable
from functools import singledispatch

import numpy as np

from mvakit.arrays import Array, Float64
from mvakit.errors import Error
from mvakit.predictors.base import Predictor
from mvakit.predictors.bounds.box import Box, hull, side_by_side
from mvakit.predictors.bounds.forests import forest_bounds
from mvakit.predictors.compose import Beside, Chain, Sum, Switch
from mvakit.predictors.decorrelate import Decorrelate
from mvakit.predictors.dense import LEAK, Dense, Quantised
from mvakit.predictors.fixed_point import IntegerNetwork, Ports
from mvakit.predictors.forest import Forest
from mvakit.predictors.linear import Constant, Linear
from mvakit.predictors.links import Link
from mvakit.predictors.transforms import Columns, Fill, Indicators, Interpolate, Project, Scale

_RISING_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda a: a,
    "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
    "tanh": np.tanh,
    "relu": lambda a: np.maximum(a, 0),
    "leaky_relu": lambda a: np.where(a < 0, LEAK * a, a),
    "elu": lambda a: np.where(a < 0, np.expm1(np.minimum(a, 0)), a),
}
_ACTIVATION_ERROR = 1000.0  # as a scale for `widened`: the kernel has an exponential of its own


@singledispatch
def bounds(predictor: Predictor, box: Box) -> Box:
    """A box that holds the predictor's results for every input in this one."""
    raise Error(
        "Bounds can be proven for trees, dense networks, linear models and what is made of them, "
        f"but this model has a part of the kind {predictor.kind!r}."
    )


bounds.register(Forest, forest_bounds)


@bounds.register
def _chain(predictor: Chain, box: Box) -> Box:
    for step in predictor.steps:
        box = bounds(step, box)
    return box


@bounds.register
def _beside(predictor: Beside, box: Box) -> Box:
    return side_by_side([bounds(member, box) for member in predictor.members])


@bounds.register
def _sum(predictor: Sum, box: Box) -> Box:
    terms = side_by_side([bounds(term, box) for term in predictor.terms])
    width = predictor.n_outputs
    weights = np.kron(predictor.weights[:, None], np.eye(width))
    return terms.affine(weights, np.full(width, predictor.offset))


@bounds.register
def _switch(predictor: Switch, box: Box) -> Box:
    return hull([bounds(branch, box) for branch in predictor.branches])


@bounds.register
def _constant(predictor: Constant, box: Box) -> Box:
    values = predictor.score(box.low)
    return Box(values, values, np.zeros(values.shape, bool))


@bounds.register
def _linear(predictor: Linear, box: Box) -> Box:
    return box.affine(predictor.weights, predictor.bias)


@bounds.register
def _project(predictor: Project, box: Box) -> Box:
    centred = box.mapped(lambda end: end - predictor.centre)
    return centred.affine(predictor.matrix, np.zeros(predictor.n_outputs)).as_float32()


@bounds.register
def _columns(predictor: Columns, box: Box) -> Box:
    return box.take(predictor.columns)


@bounds.register
def _scale(predictor: Scale, box: Box) -> Box:
    a, b, missing = box.mapped(predictor.score)
    return Box(np.minimum(a, b), np.maximum(a, b), missing)


@bounds.register
def _fill(predictor: Fill, box: Box) -> Box:
    surely = np.isnan(box.low) | (box.low == np.inf) | (box.high == -np.inf)
    maybe = box.maybe_missing | ~np.isfinite(box.low) | ~np.isfinite(box.high)
    values = np.where(maybe, predictor.values, np.nan)
    low = np.fmin(np.where(surely, np.nan, box.low), values)
    high = np.fmax(np.where(surely, np.nan, box.high), values)
    never = np.zeros(low.shape, bool)
    flags = Box(surely.astype(float), maybe.astype(float), never).take(predictor.flagged)
    return side_by_side([Box(low, high, never).as_float32(), flags])


@bounds.register
def _indicators(predictor: Indicators, box: Box) -> Box:
    box = box.as_float32()
    low, high, missing = box.take(predictor.columns)
    maybe = (low <= predictor.values) & (predictor.values <= high)
    surely = maybe & (low == high) & ~missing
    flags = Box(surely.astype(float), maybe.astype(float), np.zeros(low.shape, bool))
    return side_by_side([box.take(predictor.kept), flags])


@bounds.register
def _interpolate(predictor: Interpolate, box: Box) -> Box:
    exact = Interpolate(predictor.starts, predictor.knots, predictor.values, rounded=False)
    a, b, missing = box.mapped(exact.score)
    low, high = np.minimum(a, b), np.maximum(a, b)
    for column in range(predictor.n_inputs):
        span = slice(*predictor.starts[column : column + 2])
        knots, values = predictor.knots[span], predictor.values[span]
        if (np.diff(values) < 0).any():  # its extremes may lie at the knots
            for knot, value in zip(knots, values, strict=True):
                inside = (box.low[:, column] <= knot) & (knot <= box.high[:, column])
                low[inside, column] = np.minimum(low[inside, column], value)
                high[inside, column] = np.maximum(high[inside, column], value)
    largest = np.maximum.reduceat(np.abs(predictor.values), predictor.starts[:-1])
    result = Box(low, high, missing).widened(largest)
    return result.as_float32() if predictor.rounded else result


@bounds.register
def _link(predictor: Link, box: Box) -> Box:
    if predictor.function == "argmax":
        # The argmax of missing values is an ordinary index.
        unknown = box.maybe_missing.any(axis=1, keepdims=True)
        possible = unknown | (box.high >= box.low.max(axis=1, keepdims=True))
        first, last = (
            possible.argmax(axis=1),
            predictor.width - 1 - possible[:, ::-1].argmax(axis=1),
        )
        return Box(first[:, None] * 1.0, last[:, None] * 1.0, np.zeros((len(first), 1), bool))
    if predictor.function != "softmax":
        return box.mapped(predictor.score).widened()

    def share(own: Float64, others: Float64) -> Float64:
        rest = [
            np.logaddexp.reduce(np.delete(others, k, axis=1), axis=1)
            for k in range(predictor.width)
        ]
        return 1 / (1 + np.exp(np.column_stack(rest) - own))

    return Box(share(box.low, box.high), share(box.high, box.low), box.maybe_missing).widened(1.0)


@bounds.register
def _decorrelate(predictor: Decorrelate, box: Box) -> Box:
    """It rises with the inner score. In the spectator, its extremes lie at knots or at the ends."""
    inner, (low, high, missing) = (
        bounds(predictor.inner, box.take(slice(-1))),
        box.take(slice(-1, None)),
    )
    identity = Linear(np.ones((1, 1)), np.zeros(1))
    outer = Decorrelate(identity, predictor.knots, predictor.levels, predictor.quantiles)
    spectators = [low, high, np.where(missing, np.nan, low)]
    spectators += [np.clip(knot, low, high) for knot in predictor.knots]
    results = [inner.mapped(lambda end, m=m: outer.score(np.hstack([end, m]))) for m in spectators]  # type: ignore[misc]
    return hull(results).widened(1000.0)


@bounds.register
def _dense(predictor: Dense, box: Box) -> Box:
    for weights, bias, name in zip(
        predictor.weights, predictor.biases, predictor.activations, strict=True
    ):
        box = _activated(box.affine(weights.astype(float), bias), name)
    return box


@bounds.register
def _quantised(predictor: Quantised, box: Box) -> Box:
    for k, name in enumerate(predictor.activations):
        a, b = (
            np.rint((end - predictor.centres[k]) * predictor.factors[k]).clip(-127, 127)
            for end in (box.low, box.high)
        )
        levels = Box(np.minimum(a, b), np.maximum(a, b), box.maybe_missing)
        weights = predictor.weights[k] * predictor.scales[k].astype(float)
        box = _activated(levels.affine(weights, predictor.biases[k]), name)
    return box


def _activated(box: Box, name: str) -> Box:
    if name == "maxout":
        even, odd = box.take(slice(0, None, 2)), box.take(slice(1, None, 2))
        return Box(*(np.maximum(a, b) for a, b in zip(even, odd, strict=True)))
    if name == "radial":
        nearest, furthest = np.clip(0, box.low, box.high), np.maximum(-box.low, box.high)
        box = Box(np.exp(-(furthest**2) / 2), np.exp(-(nearest**2) / 2), box.maybe_missing)
    else:
        box = box.mapped(_RISING_ACTIVATIONS[name])
    return box.widened(_ACTIVATION_ERROR)


@bounds.register
def _ports(predictor: Ports, box: Box) -> Box:
    low, high, _ = box.mapped(predictor.score)
    missing = np.where(box.maybe_missing[:, predictor.columns], predictor.missing, np.nan)
    return Box(np.fmin(low, missing), np.fmax(high, missing), np.zeros(low.shape, bool))


@bounds.register
def _integer_network(predictor: IntegerNetwork, box: Box) -> Box:
    tops = 2.0**predictor.input_bits - 1
    low = np.where(box.maybe_missing, 0, np.floor(box.low).clip(0, tops))
    values = np.nan_to_num([low, np.floor(box.high).clip(0, tops)])
    values = np.pad(values, [(0, 0), (0, 0), (1, 0)])
    for taps, weights, biases, shifts, bits in predictor.layers:
        read = values[..., taps]
        sums = biases + read @ np.maximum(weights, 0) + read[::-1] @ np.minimum(weights, 0)
        ends = np.floor(sums / 2.0**shifts)
        ends = ends if bits is None else ends.clip(0, 2.0**bits - 1)
        ends = ends.swapaxes(2, 3).reshape(2, len(low), len(taps) * len(biases))
        values = np.concatenate([values, ends], axis=2)
    return Box(ends[0], ends[1], np.zeros(ends[0].shape, bool))
