"""Finds the best split of a leaf, and tests it against Hoeffding's bound.

The innermost loops run over the features, so that the compiler can vectorise them.
"""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Float64
from mvakit.runtime.jit import inline, kernel

_MIN_GAIN = 1e-8  # a smaller gain may be a rounding error
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD  # √½ as a float64


class HoeffdingParams(NamedTuple):
    entropy: bool  # otherwise the Gini index
    bound_factor: float  # n ε² in Hoeffding's bound
    tie_thresholds: tuple[float, float]  # while the tree is small, and later
    grace_period: int
    min_samples_leaf: float
    max_depth: int


@kernel
def allowed_split(
    histograms: Float64, params: HoeffdingParams, tie_threshold: float, child_sums: Float64
) -> tuple[float, int, int, bool]:
    """The leaf's best split, if the bound allows one yet.

    `histograms` has the shape (n_sums, n_bins + 1, n_features), as in `GrowingTree`. The sums of
    the two children are written into `child_sums` (2, n_sums).

    Returns the gain times the leaf's weight (0 for no split), the feature, the last bin on the
    left, and whether missing values go left. If none was seen, they go to the heavier child.
    """
    n_sums, n_cuts, n_features = histograms.shape[0], histograms.shape[1] - 1, histograms.shape[2]
    leaf_sums, weight, any_missing = np.zeros(n_sums), 0.0, False
    for k in range(n_sums):
        for bin_index in range(n_cuts + 1):
            leaf_sums[k] += histograms[k, bin_index, 0]
        weight += leaf_sums[k] * (k < n_sums - 1)
    for j in range(n_features):
        any_missing |= histograms[-1, -1, j] > 0
    parent_impurity = _impurities(leaf_sums, leaf_sums.reshape(-1, 1), np.bool_(False), params)[0]
    if not 0 < parent_impurity < np.inf:
        return 0.0, 0, 0, False
    # For each feature: the least impurity, and its cut as 2 * bin + (missing values go left).
    min_impurity, best_cut = np.full(n_features, np.inf), np.zeros(n_features, np.int64)
    for with_missing in range(1 + any_missing):
        left = _left_sums(histograms, with_missing)
        left_impurity = _impurities(leaf_sums, left, np.bool_(False), params)
        right_impurity = _impurities(leaf_sums, left, np.bool_(True), params)
        for cut in range(n_cuts):
            for j in range(n_features):
                index = np.uint64(cut * n_features + j)
                best_cut[j] = (
                    2 * cut + with_missing
                    if left_impurity[index] + right_impurity[index] < min_impurity[j]
                    else best_cut[j]
                )
                min_impurity[j] = min(min_impurity[j], left_impurity[index] + right_impurity[index])
    best_gain, second_gain, feature = 0.0, 0.0, 0
    for j in range(n_features):
        gain = (parent_impurity - min_impurity[j]) / weight
        second_gain = max(second_gain, min(gain, best_gain))
        if gain > best_gain:
            best_gain, feature = gain, j
    bound = np.sqrt(params.bound_factor * leaf_sums[-1]) / weight
    if not (best_gain > _MIN_GAIN and (best_gain - second_gain > bound or bound < tie_threshold)):
        return 0.0, 0, 0, False
    cut, missing_left, left_weight = best_cut[feature] // 2, best_cut[feature] % 2 == 1, 0.0
    for k in range(n_sums):
        child_sums[0, k] = histograms[k, -1, feature] * missing_left
        for bin_index in range(cut + 1):
            child_sums[0, k] += histograms[k, bin_index, feature]
        child_sums[1, k] = leaf_sums[k] - child_sums[0, k]
        left_weight += child_sums[0, k] * (k < n_sums - 1)
    heavier_left = histograms[-1, -1, feature] == 0 and left_weight > weight / 2
    return best_gain * weight, feature, cut, missing_left or heavier_left


@inline
def _left_sums(histograms: Float64, with_missing: int) -> Float64:
    """The sums to the left of each cut, with the shape (n_sums, n_cuts * n_features)."""
    n_sums, n_cuts, n_features = histograms.shape[0], histograms.shape[1] - 1, histograms.shape[2]
    left, running = np.empty((n_sums, n_cuts, n_features)), np.empty(n_features)
    for k in range(n_sums):
        for j in range(n_features):
            running[j] = histograms[k, -1, j] * with_missing
        for cut in range(n_cuts):
            for j in range(n_features):
                running[j] += histograms[k, cut, j]
                left[k, cut, j] = running[j]
    return left.reshape(n_sums, -1)


@kernel
def _impurities(leaf_sums: Float64, left: Float64, right: bool, params: HoeffdingParams) -> Float64:
    """Weight times impurity, on the left or the `right` of each cut.

    `leaf_sums` has the shape (n_sums,), and `left` comes from `_left_sums`. The result is infinite
    where that side has too few effective events.
    """
    n, sign = left.shape[1], 1.0 - 2.0 * right
    weight, clipped, impurities = np.zeros(n), np.zeros(n), np.zeros(n)
    for k in range(len(leaf_sums) - 1):
        offset = leaf_sums[k] * right
        for i in range(n):
            value = offset + sign * left[k, i]
            part = max(value, 0.0)
            weight[i] += value
            clipped[i] += part
            impurities[i] += part * (_log2(part) if params.entropy else part)
    offset, tiny, last = leaf_sums[-1] * right, 1e-12 * leaf_sums[-1], len(leaf_sums) - 1
    for i in range(n):
        squares, total = offset + sign * left[last, i], clipped[i]
        impurity = (
            _log2(total) - impurities[i] / total if params.entropy else 1 - impurities[i] / total**2
        )
        enough = (
            (weight[i] > 0)
            & (squares > tiny)
            & (weight[i] ** 2 >= params.min_samples_leaf * squares)
        )
        impurities[i] = weight[i] * impurity if enough else np.inf
    return impurities


@inline
def _log2(value: float) -> float:
    """A logarithm that can be vectorised, unlike NumPy's. Accurate to 1e-10, and finite at 0."""
    bits = np.float64(value).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    z = s * s
    series = 1 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * (1 / 11)))))
    return np.int32(exponent) + s * series * 2.8853900817779268
