"""The gain of each candidate split of a node: how much it lowers weight times impurity.

The kernels share these arguments:

- `gains` (STRIDE,) receives the gain of candidate i, for `first <= i < stop`;
- `left_sums` (n_stats, STRIDE) holds in column i the statistics to the left of candidate i;
- `node_sums` (n_stats,) holds those of the whole node.

The loops run over unsigned ranges and avoid branches, so that LLVM vectorises them.
"""

import numpy as np

from mvakit.arrays import Float64, Int64
from mvakit.methods.trees.nodes import ENTROPY, GINI, SQUARED_ERROR, GrowthParams, NodeRecord
from mvakit.methods.trees.sums import StatUnits
from mvakit.runtime.jit import has_avx512, inline, kernel, without_allocation

_HAS_AVX512 = has_avx512()
_INVALID = -1e300  # the gain of a split that is not allowed


@inline
def _as_float(integer: int) -> float:
    """`float(integer)`. AVX2 cannot convert vectors, but can put each half into a float's bits."""
    if _HAS_AVX512:
        return float(integer)
    bits = np.uint64(integer)
    high = np.uint64(bits >> np.uint64(32) ^ np.uint64(0x4530000080000000)).view(np.float64)
    low = np.uint64(bits & np.uint64(0xFFFFFFFF) | np.uint64(0x4330000000000000)).view(np.float64)
    return float(high - (2.0**84 + 2.0**63 + 2.0**52) + low)


@inline
def weight_of(packed: int, units: StatUnits) -> float:
    """The sum of weights in column 0 of the statistics."""
    return float(_as_float(packed >> units.count_bits) * units.weight)


@inline
def padded(stop: int) -> np.uint64:
    """A loop of this length fills its vectors. The rest of a loop would be several times slower."""
    return (np.uint64(stop) + np.uint64(31)) & ~np.uint64(31)


@inline
def count_of(packed: int, units: StatUnits) -> int:
    """The number of events in column 0 of the statistics."""
    return packed & ((1 << units.count_bits) - 1)


@inline
def best_value(
    sum_targets: float, sum_weights: float, lower: float, upper: float, l2: float
) -> tuple[float, float]:
    """A node's best value between two bounds, and how much it lowers the squared error."""
    value = min(max(sum_targets / (sum_weights + l2), lower), upper)
    return value, value * (2 * sum_targets - value * (sum_weights + l2))


@inline
def _class_term(class_weight: float, weight: float, criterion: int) -> float:
    """One class's term in weight times impurity. For misclassification, the class's weight."""
    # Negative weights can take a class's fraction outside [0, 1].
    class_weight = min(max(class_weight, 0.0), weight)
    if criterion == GINI:
        return class_weight * (1 - class_weight / weight)
    if criterion == ENTROPY:
        return -class_weight * np.log2(max(class_weight / weight, 1e-300))
    return class_weight


@kernel
def weighted_impurity(
    left_sums: Int64, i: int, node_sums: Int64, side: int, units: StatUnits, criterion: int
) -> float:
    """Weight times impurity of one side of candidate i.

    `side` is 1 for the left side, -1 for the right side and 0 for the whole node.
    """
    from_node = side <= 0
    weight = weight_of(from_node * node_sums[0] + side * left_sums[0, i], units)
    sum_terms = max_term = 0.0
    for k in range(max(units.n_targets, 2)):
        # Of two classes only the signal has a column, and the background is the remainder.
        stat = min(k + 1, units.n_targets)
        stored = (from_node * node_sums[stat] + side * left_sums[stat, i]) * units.target
        term = _class_term(stored if stat > k else weight - stored, weight, criterion)
        sum_terms, max_term = sum_terms + term, max(max_term, term)
    return sum_terms if criterion in (GINI, ENTROPY) else weight - max_term


@without_allocation
def fill_gains(
    gains: Float64,
    left_sums: Int64,
    first: int,
    stop: int,
    node_sums: Int64,
    node: NodeRecord,
    direction: int,
    units: StatUnits,
    params: GrowthParams,
) -> None:
    """Compute the gains for one feature, whose monotonic constraint is `direction`.

    A split is invalid if a side has no positive weight, or too few effective events.
    """
    l2 = params.l2_regularization
    if params.criterion == GINI:
        _gini_gains(gains, left_sums, first, stop, node_sums, units, params.criterion)
    elif params.criterion != SQUARED_ERROR:
        _impurity_gains(gains, left_sums, first, stop, node_sums, units, params.criterion)
    elif direction or node.lower_bound > -np.inf or node.upper_bound < np.inf:
        _monotonic_gains(gains, left_sums, first, stop, node_sums, node, direction, units, l2)
    else:
        _squared_error_gains(gains, left_sums, stop, node_sums, units, l2)
    if units.squared_weight:
        # Each side needs (Σw)² / Σw² >= min_samples_leaf.
        stat = 1 + units.n_targets
        packed, node_squares = node_sums[0], node_sums[stat]
        min_size = params.min_samples_leaf * units.squared_weight * (1 - 1e-9)
        for i in range(first, stop):
            w_left, w_right = _side_weights(left_sums[0, i], packed, units)
            left_ok = w_left * w_left >= min_size * left_sums[stat, i]
            right_ok = w_right * w_right >= min_size * (node_squares - left_sums[stat, i])
            gains[i] = gains[i] if left_ok & right_ok else _INVALID


@inline
def _side_weights(left_packed: int, node_packed: int, units: StatUnits) -> tuple[float, float]:
    left = weight_of(left_packed, units)
    return left, weight_of(node_packed, units) - left


@inline
def _side_targets(left_sum: int, node_sum: int, units: StatUnits) -> tuple[float, float]:
    left = _as_float(left_sum) * units.target
    return left, node_sum * units.target - left


@inline
def _squared_error_gains(
    gains: Float64,
    left_sums: Int64,
    stop: int,
    node_sums: Int64,
    units: StatUnits,
    l2: float,
) -> None:
    """Each side scores (Σtarget)² / (Σweight + l2), and the gain is their excess over the node."""
    packed, node_target = node_sums[0], node_sums[1]
    node_score = (node_target * units.target) ** 2 / (weight_of(packed, units) + l2)
    for i in range(padded(stop)):
        w_left, w_right = _side_weights(left_sums[0, i], packed, units)
        target_left, target_right = _side_targets(left_sums[1, i], node_target, units)
        # A common denominator saves one division.
        numerator = target_left * target_left * (w_right + l2)
        numerator += target_right * target_right * (w_left + l2)
        children_score = numerator / ((w_left + l2) * (w_right + l2))
        gains[i] = children_score - node_score if w_left * w_right > 0 else _INVALID


@inline
def _monotonic_gains(
    gains: Float64,
    left_sums: Int64,
    first: int,
    stop: int,
    node_sums: Int64,
    node: NodeRecord,
    direction: int,
    units: StatUnits,
    l2: float,
) -> None:
    """Squared-error gains for values kept within the node's bounds and ordered by `direction`."""
    packed, node_target = node_sums[0], node_sums[1]
    lower, upper, node_weight = node.lower_bound, node.upper_bound, weight_of(packed, units)
    node_score = best_value(node_target * units.target, node_weight, lower, upper, l2)[1]
    for i in range(first, stop):
        w_left, w_right = _side_weights(left_sums[0, i], packed, units)
        target_left, target_right = _side_targets(left_sums[1, i], node_target, units)
        value_left, score_left = best_value(target_left, w_left, lower, upper, l2)
        value_right, score_right = best_value(target_right, w_right, lower, upper, l2)
        valid = (w_left * w_right > 0) & ((value_right - value_left) * direction >= 0)
        gains[i] = score_left + score_right - node_score if valid else _INVALID


@inline
def _gini_gains(
    gains: Float64,
    left_sums: Int64,
    first: int,
    stop: int,
    node_sums: Int64,
    units: StatUnits,
    criterion: int,
) -> None:
    """`_impurity_gains` for the Gini index, with the classes in the outer loop to vectorise it."""
    packed = node_sums[0]
    node_impurity = weighted_impurity(left_sums, first, node_sums, np.int64(0), units, criterion)
    for i in range(first, stop):
        gains[i] = node_impurity
    factor = 2.0 if units.n_targets == 1 else 1.0  # two classes have equal terms
    for stat in range(1, 1 + units.n_targets):
        node_target = node_sums[stat]
        for i in range(first, stop):
            w_left, w_right = _side_weights(left_sums[0, i], packed, units)
            class_left, class_right = _side_targets(left_sums[stat, i], node_target, units)
            class_left = min(max(class_left, 0.0), w_left)
            class_right = min(max(class_right, 0.0), w_right)
            numerator = class_left * (w_left - class_left) * w_right
            numerator += class_right * (w_right - class_right) * w_left
            term = numerator / (w_left * w_right)
            gains[i] = gains[i] - factor * term if w_left * w_right > 0 else _INVALID


@inline
def _impurity_gains(
    gains: Float64,
    left_sums: Int64,
    first: int,
    stop: int,
    node_sums: Int64,
    units: StatUnits,
    criterion: int,
) -> None:
    """The gains for any classification criterion."""
    node_impurity = weighted_impurity(left_sums, first, node_sums, np.int64(0), units, criterion)
    for i in range(first, stop):
        w_left, w_right = _side_weights(left_sums[0, i], node_sums[0], units)
        gain = node_impurity
        for side in range(-1, 2, 2):
            gain -= weighted_impurity(left_sums, i, node_sums, side, units, criterion)
        gains[i] = gain if w_left * w_right > 0 else _INVALID
