"""What each cut of a node would gain. `left[lane, i]` is the sum on the left of cut i."""

import numpy as np

from mvakit.jit import inline, kernel
from mvakit.methods.trees.nodes import ENTROPY, GINI

REFUSED = -1e300


@inline
def weight_of(lane, units):  # type: ignore
    return (lane >> units.count_bits) * units.weight


@inline
def count_of(lane, units):  # type: ignore
    return lane & ((1 << units.count_bits) - 1)


@inline
def best_value(target, weight, low, high, penalty):  # type: ignore
    """The best value within bounds, and the squared error that it saves."""
    value = min(max(target / (weight + penalty), low), high)
    return value, value * (2 * target - value * (weight + penalty))


@inline
def squares_gains(gains, left, n_cuts, total, node, direction, units, penalty):  # type: ignore
    low, high, whole, target = node.low, node.high, total[0], total[1]
    before = best_value(target * units.target, weight_of(whole, units), low, high, penalty)[1]
    for i in range(n_cuts):
        t, w = left[1, i] * units.target, weight_of(left[0, i], units)
        on_left, saved_left = best_value(t, w, low, high, penalty)
        t, w = (target - left[1, i]) * units.target, weight_of(whole - left[0, i], units)
        on_right, saved_right = best_value(t, w, low, high, penalty)
        allowed = (on_right - on_left) * direction >= 0
        gains[i] = saved_left + saved_right - before if allowed else REFUSED


@inline
def _with_class(impurity, share, criterion):  # type: ignore
    """Weighted shares are clipped, since signed weights can take them out of [0, 1]."""
    p = min(max(share, 0.0), 1.0)
    if criterion == GINI:
        return impurity + p * (1 - p)
    if criterion == ENTROPY:
        return impurity - p * np.log2(max(p, 1e-300))
    return min(impurity, 1 - p)


@inline
def _no_class(criterion):  # type: ignore
    return 0.0 if criterion in (GINI, ENTROPY) else 1.0


@kernel
def cost(sums, units, criterion):  # type: ignore
    """A node's weight times its impurity."""
    weight = weight_of(sums[0], units)
    impurity, rest = _no_class(criterion), 1.0
    for k in range(1, 1 + units.n_targets):
        share = sums[k] * units.target / weight
        impurity, rest = _with_class(impurity, share, criterion), rest - share
    return weight * _with_class(impurity, rest, criterion)


@inline
def impurity_gains(gains, left, n_cuts, total, work, units, criterion):  # type: ignore
    before = cost(total, units, criterion)
    for i in range(n_cuts):
        gains[i] = before
    for side in range(2):
        sign, start = 1 - 2 * side, side * total[0]
        for i in range(n_cuts):
            work[0, i], work[1, i] = _no_class(criterion), 1.0
        for k in range(1, 1 + units.n_targets):
            first = side * total[k]
            for i in range(n_cuts):
                weight = weight_of(start + sign * left[0, i], units)
                share = (first + sign * left[k, i]) * units.target / weight
                work[0, i] = _with_class(work[0, i], share, criterion)
                work[1, i] -= share
        for i in range(n_cuts):
            weight = weight_of(start + sign * left[0, i], units)
            gains[i] -= weight * _with_class(work[0, i], work[1, i], criterion)


@inline
def refuse_small_sides(gains, left, n_cuts, total, units, least):  # type: ignore
    """Each side needs a positive weight, and `least` events, effective ones if these are known."""
    whole = total[0]
    for i in range(n_cuts):
        a, b = left[0, i], whole - left[0, i]
        enough = min(count_of(a, units), count_of(b, units)) >= least
        gains[i] = gains[i] if enough & (min(a, b) >> units.count_bits > 0) else REFUSED
    if units.square:
        lane = 1 + units.n_targets
        squares, needed = total[lane], least * units.square * (1 - 1e-9)
        for i in range(n_cuts):
            u, v = weight_of(left[0, i], units), weight_of(whole - left[0, i], units)
            large = (u * u >= needed * left[lane, i]) & (
                v * v >= needed * (squares - left[lane, i])
            )
            gains[i] = gains[i] if large else REFUSED
