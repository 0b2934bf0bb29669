"""What each cut of a node would gain. `left[lane, i]` is the sum on the left of cut i.

Loops run over an unsigned range and without branches, so that they are compiled to vectors.
"""

import numpy as np

from mvakit.arrays import Float64, Int64
from mvakit.jit import inline
from mvakit.methods.trees.intrinsics import lean
from mvakit.methods.trees.nodes import ENTROPY, GINI, SQUARES, Node, Rules
from mvakit.methods.trees.sums import Units

REFUSED = -1e300


@inline
def weight_of(lane: int, units: Units) -> float:
    return (lane >> units.count_bits) * units.weight


@inline
def count_of(lane: int, units: Units) -> int:
    return lane & ((1 << units.count_bits) - 1)


@inline
def best_value(
    target: float, weight: float, low: float, high: float, penalty: float
) -> tuple[float, float]:
    """The best value within bounds, and the squared error that it saves."""
    value = min(max(target / (weight + penalty), low), high)
    return value, value * (2 * target - value * (weight + penalty))


@inline
def _class_cost(part: float, weight: float, criterion: int) -> float:
    """A class's term in weight times impurity. Signed weights can take a share out of [0, 1]."""
    part = min(max(part, 0.0), weight)
    if criterion == GINI:
        return part * (1 - part / weight)
    return -part * np.log2(max(part / weight, 1e-300)) if criterion == ENTROPY else part


@lean
def cost(left: Int64, i: int, total: Int64, sign: int, units: Units, criterion: int) -> float:
    """Weight times impurity: left of cut i for the sign 1, right of it for -1, and whole for 0."""
    whole = sign <= 0
    weight = weight_of(whole * total[0] + sign * left[0, i], units)
    added = largest = 0.0
    for k in range(max(units.n_targets, 2)):
        lane = min(k + 1, units.n_targets)
        part = (whole * total[lane] + sign * left[lane, i]) * units.target
        term = _class_cost(part if lane > k else weight - part, weight, criterion)
        added, largest = added + term, max(largest, term)
    return added if criterion in (GINI, ENTROPY) else weight - largest


@lean
def fill_gains(
    gains: Float64,
    left: Int64,
    first: int,
    stop: int,
    total: Int64,
    node: Node,
    direction: int,
    units: Units,
    rules: Rules,
) -> None:
    """Of the cuts from `first` to `stop`. Those that leave too little on a side are `REFUSED`."""
    if rules.criterion == GINI:
        _gini(gains, left, first, stop, total, units, rules.criterion)
    elif rules.criterion != SQUARES:
        _any_impurity(gains, left, first, stop, total, units, rules.criterion)
    elif direction or node.low > -np.inf or node.high < np.inf:
        _bounded(gains, left, first, stop, total, node, direction, units, rules.penalty)
    else:
        _squares(gains, left, first, stop, total, units, rules.penalty)
    if units.square:
        lane, whole = 1 + units.n_targets, total[0]
        squares, needed = total[lane], rules.min_leaf * units.square * (1 - 1e-9)
        for i in range(first, stop):
            u, v = _weights(left[0, i], whole, units)
            large = (u * u >= needed * left[lane, i]) & (
                v * v >= needed * (squares - left[lane, i])
            )
            gains[i] = gains[i] if large else REFUSED


@inline
def _weights(left: int, whole: int, units: Units) -> tuple[float, float]:
    return weight_of(left, units), weight_of(whole - left, units)


@inline
def _squares(
    gains: Float64, left: Int64, first: int, stop: int, total: Int64, units: Units, penalty: float
) -> None:
    whole, target = total[0], total[1]
    before = (target * units.target) ** 2 / (weight_of(whole, units) + penalty)
    for i in range(first, stop):
        u, v = _weights(left[0, i], whole, units)
        s, t = left[1, i] * units.target, (target - left[1, i]) * units.target
        saved = (s * s * (v + penalty) + t * t * (u + penalty)) / ((u + penalty) * (v + penalty))
        gains[i] = saved - before if u * v > 0 else REFUSED


@inline
def _bounded(
    gains: Float64,
    left: Int64,
    first: int,
    stop: int,
    total: Int64,
    node: Node,
    direction: int,
    units: Units,
    penalty: float,
) -> None:
    whole, target, low, high = total[0], total[1], node.low, node.high
    before = best_value(target * units.target, weight_of(whole, units), low, high, penalty)[1]
    for i in range(first, stop):
        u, v = _weights(left[0, i], whole, units)
        s, t = left[1, i] * units.target, (target - left[1, i]) * units.target
        on_left, saved_left = best_value(s, u, low, high, penalty)
        on_right, saved_right = best_value(t, v, low, high, penalty)
        allowed = (u * v > 0) & ((on_right - on_left) * direction >= 0)
        gains[i] = saved_left + saved_right - before if allowed else REFUSED


@inline
def _gini(
    gains: Float64, left: Int64, first: int, stop: int, total: Int64, units: Units, criterion: int
) -> None:
    whole, before = total[0], cost(left, first, total, np.int64(0), units, criterion)
    for i in range(first, stop):
        gains[i] = before
    times = 2.0 if units.n_targets == 1 else 1.0  # of two classes, both add the same
    for k in range(1, 1 + units.n_targets):
        target = total[k]
        for i in range(first, stop):
            u, v = _weights(left[0, i], whole, units)
            s = min(max(left[k, i] * units.target, 0.0), u)
            t = min(max((target - left[k, i]) * units.target, 0.0), v)
            after = (s * (u - s) * v + t * (v - t) * u) / (u * v)
            gains[i] = gains[i] - times * after if u * v > 0 else REFUSED


@inline
def _any_impurity(
    gains: Float64, left: Int64, first: int, stop: int, total: Int64, units: Units, criterion: int
) -> None:
    before = cost(left, first, total, np.int64(0), units, criterion)
    for i in range(first, stop):
        u, v = _weights(left[0, i], total[0], units)
        gain = before
        for sign in range(-1, 2, 2):
            gain -= cost(left, i, total, sign, units, criterion)
        gains[i] = gain if u * v > 0 else REFUSED
