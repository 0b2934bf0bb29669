"""The Kolmogorov-Smirnov test for samples with signed weights."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mvakit.arrays import Float32, Float64
from mvakit.stats.inputs import check_present, check_total, numbers, weights
from mvakit.stats.weighted import distinct

_STEPS = 256
_DRAWS = 4000
_TAIL_DRAWS = 40


class KsTest(NamedTuple):
    statistic: float
    pvalue: float


def ks_test(a: Any, b: Any, weight_a: Any = None, weight_b: Any = None) -> KsTest:
    """Whether two independent samples share one distribution.

    The statistic is the largest gap between their weighted distribution functions. The p-value
    is from a multiplier bootstrap, in which each event's term w·(1[x ≤ t] − F(t))/Σw gets a
    standard normal factor; that stays valid where the weights depend on the value. The draws are
    fixed, so the same input always gives the same p-value.

    >>> ks_test([1, 2, 3], [1, 2, 3], [1, 1, 2], [2, 1, 1]).statistic
    0.25
    """
    (a, share_a), (b, share_b) = _sample("a", a, weight_a), _sample("b", b, weight_b)
    points, index = distinct(np.concatenate([a, b]))
    parts = (index[: len(a)], share_a), (index[len(a) :], share_b)
    cdf_a, cdf_b = (np.cumsum(np.bincount(i, share, len(points))) for i, share in parts)
    var_a, var_b = (np.cumsum(np.bincount(i, share**2, len(points))) for i, share in parts)
    gap = np.abs(cdf_a - cdf_b)
    gap[gap < 1e-12] = 0.0  # rounding, which must not count where the variance is zero too
    pooled = (cdf_a * var_b[-1] + cdf_b * var_a[-1]) / (var_a[-1] + var_b[-1])
    variance = np.add(var_a, var_b, dtype=np.float64)
    ends = _step_ends(variance)
    return KsTest(float(gap.max()), _pvalue(gap[ends].max(), pooled[ends], variance[ends]))


def _sample(name: str, given: Any, weight: Any) -> tuple[Float64, Float64]:
    values = numbers(name, given)
    w = weights(f"weight_{name}", weight, len(values))
    values, w = values[w != 0], w[w != 0]
    check_present(name, values)
    check_total(f"sample {name}", w)
    return values, w / w.sum()


def _step_ends(variance: Float64) -> Any:
    """The points at which the observed and the drawn gaps are both taken."""
    if len(variance) <= _STEPS:
        return np.arange(len(variance))
    half = _STEPS // 2
    by_variance = np.searchsorted(variance, variance[-1] * np.arange(1, half) / half)
    return np.union1d(by_variance, np.linspace(0, len(variance) - 1, half).astype(int))


def _pvalue(gap: float, cdf: Float64, variance: Float64) -> float:
    if gap == 0:
        return 1.0
    drawn = np.sort(_drawn_gaps(cdf, variance))
    start = drawn[-_TAIL_DRAWS]
    if gap <= start:
        return float(np.mean(drawn >= gap))
    # Too few draws reach this far, but a Gaussian process has the tail of its widest point.
    widest = np.max(variance * (1 - cdf) ** 2 + (variance[-1] - variance) * cdf**2)
    return float(_TAIL_DRAWS / _DRAWS * np.exp((start**2 - gap**2) / (2 * widest)))


def _drawn_gaps(cdf: Float64, variance: Float64) -> Float64:
    """The largest gap of each draw. The factors within a step add up to one normal number."""
    steps = np.sqrt(np.diff(variance, prepend=0.0)).astype(np.float32)
    normals = _normals()[: len(steps)]
    end = np.einsum("s,sd->d", steps, normals)
    walk, peak = np.zeros((2, _DRAWS), np.float32)
    for step, normal, share in zip(steps, normals, cdf.astype(np.float32), strict=True):
        walk += step * normal
        np.maximum(peak, np.abs(walk - share * end), out=peak)
    return peak.astype(float)


@cache
def _normals() -> Float32:
    return np.random.default_rng(0).standard_normal((_STEPS, _DRAWS), np.float32)
