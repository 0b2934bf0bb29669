"""Means, covariances and cumulative distributions under signed weights."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtr

from mvakit.arrays import Array, Float64
from mvakit.limits import Limit
from mvakit.predictors.base import for_kernel
from mvakit.runtime import threads
from mvakit.runtime.jit import kernel

MATRIX_SIDE = Limit(10_000, "rows in a covariance or Hessian matrix")
_BLOCK_VALUES, _CACHED_VALUES = 1 << 19, 1 << 16
_FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
_KNOT_RANKS = ndtr(np.linspace(-4.5, 4.5, 255))  # evenly spaced in σ, which resolves the tails
# Negative weights can cancel a variance. Below this fraction of the variance with absolute
# weights, what is left is taken to be a fluctuation.
_MIN_SIGNED_VARIANCE = 1e-3


def blocks(n_events: int, width: int) -> Iterator[slice]:
    """Slices of events small enough to copy in float64."""
    block_size = max(_BLOCK_VALUES // max(width, 1), 256)
    return (slice(start, start + block_size) for start in range(0, n_events, block_size))


def mean(x: Array, w: Float64) -> Float64:
    """The weighted mean of each column, whose values must be finite. Exact for a constant."""
    origin = x[0].astype(float)
    return origin + _power_sums(x, w, origin)[0] / w.sum()


def variance(x: Array, w: Float64, centre: Float64) -> Float64:
    return _power_sums(x, w, centre)[1] / w.sum()


def summed_over_blocks(term: Callable[[slice], Float64], n_events: int, width: int) -> Float64:
    """The blocks share the threads, and are added in order. So the threads change no bit."""
    terms = threads.parallel(term, blocks(n_events, width))
    return terms[0] if len(terms) == 1 else np.sum(terms, axis=0)


def _power_sums(x: Array, w: Float64, origin: Float64) -> Float64:
    """Σw·(x − origin) and Σw·(x − origin)²."""
    x, w, origin = map(for_kernel, (x, w.astype(float, copy=False), origin.astype(float)))
    return summed_over_blocks(lambda rows: _add_powers(x[rows], w[rows], origin), *x.shape)


@kernel
def _add_powers(x: Array, w: Float64, origin: Float64) -> Float64:
    first, second = np.zeros(len(origin)), np.zeros(len(origin))
    for row in range(len(x)):
        weight = w[row]
        for j in range(len(origin)):
            offset = x[row, j] - origin[j]
            first[j] += weight * offset
            second[j] += weight * offset * offset
    sums = np.empty((2, len(origin)))
    for j in range(len(origin)):
        sums[0, j], sums[1, j] = first[j], second[j]
    return sums


def spread(x: Array, w: Float64) -> Float64:
    """The weighted standard deviation of each column, for use as a divisor.

    Absolute weights are used where negative weights cancel the variance, and a constant column
    gets 1.
    """
    abs_weights = np.abs(w)
    variances = variance(x, abs_weights, mean(x, abs_weights))
    if (w < 0).any():
        signed = variance(x, w, mean(x, w))
        variances = np.where(signed > _MIN_SIGNED_VARIANCE * variances, signed, variances)
    return np.sqrt(np.where(variances > 0, variances, 1.0))


def covariance(x: Array, w: Float64, centre: Float64) -> Float64:
    """Σw(x − centre)(x − centre)ᵀ/Σw, which negative weights can make indefinite."""
    MATRIX_SIDE.check(x.shape[1], f"A method that relates all {x.shape[1]:,} features")
    return scatter(x, w, centre)[:-1, :-1] / w.sum()


def scatter(x: Array, w: Float64, centre: Float64) -> Float64:
    """Σw·zzᵀ, where z is x − centre, and then a 1."""
    x, w, centre = map(for_kernel, (x, w.astype(float, copy=False), centre.astype(float)))
    total = np.zeros((len(centre) + 1, len(centre) + 1))
    scaled = np.empty((min(max(_CACHED_VALUES // len(total), 1024), len(x)), len(total)))
    for sign in (1.0, -1.0) if w.min(initial=0) < 0 else (1.0,):
        start = np.int64(0)
        while start < len(x):
            start, filled = _fill_scaled(x, w, sign, centre, start, scaled)
            total += sign * (scaled[:filled].T @ scaled[:filled])
    return total


@kernel
def _fill_scaled(
    x: Array, w: Float64, sign: float, centre: Float64, start: int, scaled: Float64
) -> tuple[np.int64, np.int64]:
    """Write z·√|w| of the next events of this sign. Returns where to go on, and their number."""
    filled = np.uint64(0)
    for row in range(np.uint64(start), np.uint64(len(x))):
        if sign * w[row] > 0:
            if filled == len(scaled):
                return np.int64(row), np.int64(filled)
            root = scaled[filled, len(centre)] = np.sqrt(sign * w[row])
            for j in range(len(centre)):
                scaled[filled, j] = (x[row, j] - centre[j]) * root
            filled += np.uint64(1)
    return np.int64(len(x)), np.int64(filled)


def gram(x: Array, w: Float64) -> Float64:
    """The weighted Gram matrix Σw·x·xᵀ.

    It is computed as a matrix times its own transpose, for which BLAS needs half the work.
    """
    scaled = x * np.sqrt(np.abs(w), dtype=x.dtype)[:, None]
    negative = scaled[w < 0]
    total = scaled.T @ scaled
    return total - 2 * (negative.T @ negative) if len(negative) else total


def varying_directions(x: Array, w: Float64) -> Float64:
    """A basis (n_features, rank) of the directions in which the events vary.

    With absolute weights, x @ basis has unit covariance. Constant features are left out, and so
    are combinations of features that vary only by float32 rounding. If nothing varies, the basis
    is one column of zeros.
    """
    abs_weights = np.abs(w)
    centre = mean(x, abs_weights)
    matrix = covariance(x, abs_weights, centre)
    std = np.sqrt(np.diag(matrix))
    inverse_std = np.divide(1, std, out=np.zeros_like(std), where=std > 0)
    values, vectors = np.linalg.eigh(matrix * np.outer(inverse_std, inverse_std))
    rounding = np.square(_FLOAT32_EPSILON * centre * inverse_std) @ np.square(vectors)
    significant = values > rounding + 1e-12 * len(values)
    if not significant.any():
        return np.zeros((len(values), 1))
    return inverse_std[:, None] * vectors[:, significant] / np.sqrt(values[significant])


def whitening_matrix(x: Array, w: Float64) -> Float64:
    """A matrix M (n_features, rank) for which x @ M has unit covariance with signed weights."""
    basis = varying_directions(x, w)
    if (w >= 0).all():
        return basis
    values, vectors = np.linalg.eigh(basis.T @ covariance(x, w, mean(x, w)) @ basis)
    return basis @ vectors / np.sqrt(np.where(values > _MIN_SIGNED_VARIANCE, values, 1.0))


def distinct_values(column: Array, w: Float64) -> tuple[Float64, Float64, Float64]:
    """The different finite values in order, with the sum of w and of |w| at each."""
    order = np.argsort(column)
    order = order[np.isfinite(column[order])]
    values, w = column[order].astype(float), w[order]
    firsts = np.flatnonzero(np.diff(values, prepend=-np.inf))
    return values[firsts], np.add.reduceat(w, firsts), np.add.reduceat(np.abs(w), firsts)


def mid_ranks(totals: Float64) -> Float64:
    """The fraction of the weight below each value, plus half of the fraction at that value.

    Where negative weights would make the ranks fall, isotonic regression keeps them in order.
    """
    ranks = (np.cumsum(totals) - totals / 2) / totals.sum()
    return np.clip(isotonic_regression(ranks).x, 0, 1) if (totals < 0).any() else ranks


def cumulative_distribution(column: Array, w: Float64) -> tuple[Float64, Float64]:
    """The weighted cumulative distribution, as knots and their ranks.

    The ranks rise strictly, and lie between 0 and 1.
    """
    values, totals, abs_totals = distinct_values(column, w)
    if len(values) < 2:
        return np.zeros(1), np.full(1, 0.5)
    ranks = mid_ranks(abs_totals)
    knots = np.arange(len(values))
    if len(values) > len(_KNOT_RANKS):
        jumps = np.flatnonzero(np.diff(ranks) > 1 / len(_KNOT_RANKS))  # a value that many share
        even = np.searchsorted(ranks[:-1], _KNOT_RANKS)
        knots = np.unique(np.r_[0, even, jumps, jumps + 1, len(values) - 1])
    if (totals != abs_totals).any() and totals.sum() > 0:
        # Mixing in the distribution of |w| keeps the ranks distinct where weights cancel.
        ranks = 0.999 * mid_ranks(totals) + 0.001 * ranks
    return values[knots], np.clip(ranks[knots], 1e-9, 1 - 1e-9)


def values_around_edges(values: Float64, abs_totals: Float64, bins: int) -> tuple[Float64, Float64]:
    """The values just below and just above each edge of up to `bins` bins of equal |weight|.

    `values` and `abs_totals` come from `distinct_values`.
    """
    if len(values) <= bins:
        return values[:-1], values[1:]
    below = np.cumsum(abs_totals)[:-1] / abs_totals.sum()
    nearest = np.interp(np.arange(1, bins) / bins, below, np.arange(len(below)))
    edges = np.unique(np.rint(nearest)).astype(int)
    return values[edges], values[edges + 1]
