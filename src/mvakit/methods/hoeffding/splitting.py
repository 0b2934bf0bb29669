"""The best split of a leaf, and whether Hoeffding's bound allows it yet.

Every loop over cuts runs over all features at once, so that the compiler vectorises it.
"""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Float64
from mvakit.jit import inline, kernel

_LEAST_GAIN = 1e-8  # what rounding can feign
_ROOT_HALF = 0x3FE6A09E667F3BCD  # the bits of √½


class Rules(NamedTuple):
    entropy: bool
    spread: float  # n ε² in Hoeffding's bound
    tie_threshold: float
    grace_period: int
    least_leaf: float
    max_depth: int


@kernel
def allowed_split(
    histograms: Float64, rules: Rules, sides: Float64
) -> tuple[float, int, int, bool]:
    """Its gain times the leaf's weight (0 for none), feature, cut and whether NaN goes left.

    `sides` gets the sums of the two children. Where no value was missing, NaN takes the heavier.
    """
    n_sums, n_cuts, n_features = histograms.shape[0], histograms.shape[1] - 1, histograms.shape[2]
    whole, weight, any_missing = np.zeros(n_sums), 0.0, False
    for k in range(n_sums):
        for value in range(n_cuts + 1):
            whole[k] += histograms[k, value, 0]
        weight += whole[k] * (k < n_sums - 1)
    for j in range(n_features):
        any_missing |= histograms[-1, -1, j] > 0
    parent = _impurities(whole, whole.reshape(-1, 1), np.bool_(False), rules)[0]
    if not 0 < parent < np.inf:
        return 0.0, 0, 0, False
    least, where = np.full(n_features, np.inf), np.zeros(n_features, np.int64)
    for with_missing in range(1 + any_missing):
        left = _running_sums(histograms, with_missing)
        a = _impurities(whole, left, np.bool_(False), rules)
        b = _impurities(whole, left, np.bool_(True), rules)
        for cut in range(n_cuts):
            for j in range(n_features):
                at = np.uint64(cut * n_features + j)
                where[j] = 2 * cut + with_missing if a[at] + b[at] < least[j] else where[j]
                least[j] = min(least[j], a[at] + b[at])
    best, second, feature = 0.0, 0.0, 0
    for j in range(n_features):
        gain = (parent - least[j]) / weight
        second = max(second, min(gain, best))
        if gain > best:
            best, feature = gain, j
    bound = np.sqrt(rules.spread * whole[-1]) / weight
    if not (best > _LEAST_GAIN and (best - second > bound or bound < rules.tie_threshold)):
        return 0.0, 0, 0, False
    cut, missing_left, left_weight = where[feature] // 2, where[feature] % 2 == 1, 0.0
    for k in range(n_sums):
        sides[0, k] = histograms[k, -1, feature] * missing_left
        for value in range(cut + 1):
            sides[0, k] += histograms[k, value, feature]
        sides[1, k] = whole[k] - sides[0, k]
        left_weight += sides[0, k] * (k < n_sums - 1)
    heavier_left = histograms[-1, -1, feature] == 0 and left_weight > weight / 2
    return best * weight, feature, cut, missing_left or heavier_left


@inline
def _running_sums(histograms: Float64, with_missing: int) -> Float64:
    """What lies left of each cut: by sum, then by cut and feature."""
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
def _impurities(whole: Float64, left: Float64, right: bool, rules: Rules) -> Float64:
    """Weight times impurity on one side of each cut, or infinity where too little is there."""
    n, sign = left.shape[1], 1.0 - 2.0 * right
    weight, clipped, terms = np.zeros(n), np.zeros(n), np.zeros(n)
    for k in range(len(whole) - 1):
        rest = whole[k] * right
        for i in range(n):
            value = rest + sign * left[k, i]
            part = max(value, 0.0)
            weight[i] += value
            clipped[i] += part
            terms[i] += part * (_log2(part) if rules.entropy else part)
    rest, tiny, last = whole[-1] * right, 1e-12 * whole[-1], len(whole) - 1
    for i in range(n):
        squares, total = rest + sign * left[last, i], clipped[i]
        impurity = _log2(total) - terms[i] / total if rules.entropy else 1 - terms[i] / total**2
        enough = (weight[i] > 0) & (squares > tiny) & (weight[i] ** 2 >= rules.least_leaf * squares)
        terms[i] = weight[i] * impurity if enough else np.inf
    return terms


@inline
def _log2(value: float) -> float:
    """Within 1e-10, and finite at 0. The library's would keep the loop from being vectorised."""
    bits = np.float64(value).view(np.int64)
    exponent = (bits - _ROOT_HALF) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    z = s * s
    series = 1 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * (1 / 11)))))
    return np.int32(exponent) + s * series * 2.8853900817779268
