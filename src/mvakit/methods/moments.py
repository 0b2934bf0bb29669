"""Means, covariances and cumulative distributions under signed weights."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtr

from mvakit.arrays import Array, Float64
from mvakit.limits import Limit

MATRIX_SIDE = Limit(10_000, "rows in a covariance or Hessian matrix")
_BLOCK_VALUES = 1 << 19
_ROUNDING = float(np.finfo(np.float32).eps)
_KNOT_RANKS = ndtr(np.linspace(-4.5, 4.5, 255))  # even in a Gaussian, so that tails are resolved
_CANCELLED = 1e-3  # a signed variance below this share of the unsigned one is a fluctuation


def blocks(n_events: int, width: int) -> Iterator[slice]:
    """Slices of events small enough to copy in float64."""
    size = max(_BLOCK_VALUES // max(width, 1), 256)
    return (slice(start, start + size) for start in range(0, n_events, size))


def mean(x: Array, w: Float64) -> Float64:
    """Of finite columns. It is exact for a constant one."""
    origin = x[0].astype(float)
    return origin + sum(w[rows] @ (x[rows] - origin) for rows in blocks(*x.shape)) / w.sum()


def variance(x: Array, w: Float64, centre: Float64) -> Float64:
    return sum(w[rows] @ np.square(x[rows] - centre) for rows in blocks(*x.shape)) / w.sum()


def spread(x: Array, w: Float64) -> Float64:
    """Standard deviations: by |weight| where subtraction leaves no variance, 1 for a constant."""
    size = np.abs(w)
    found = variance(x, size, mean(x, size))
    if (w < 0).any():
        signed = variance(x, w, mean(x, w))
        found = np.where(signed > _CANCELLED * found, signed, found)
    return np.sqrt(np.where(found > 0, found, 1.0))


def covariance(x: Array, w: Float64, centre: Float64) -> Float64:
    """Σw(x − centre)(x − centre)ᵀ/Σw, which negative weights can make indefinite."""
    MATRIX_SIDE.check(x.shape[1], f"A method that relates all {x.shape[1]:,} features")
    total = np.zeros((x.shape[1], x.shape[1]))
    for rows in blocks(*x.shape):
        total += gram(x[rows] - centre, w[rows])
    return total / w.sum()


def gram(x: Array, w: Float64) -> Float64:
    """Σw·x·xᵀ. BLAS halves the work for a matrix times its own transpose."""
    scaled = x * np.sqrt(np.abs(w), dtype=x.dtype)[:, None]
    negative = scaled[w < 0]
    total = scaled.T @ scaled
    return total - 2 * (negative.T @ negative) if len(negative) else total


def span(x: Array, w: Float64) -> Float64:
    """Features by the directions in which events vary, scaled to unit covariance by |weight|.

    Constant features and combinations that differ only by float32 rounding are left out. Where
    nothing varies there is one column of zeros.
    """
    size = np.abs(w)
    centre = mean(x, size)
    matrix = covariance(x, size, centre)
    width = np.sqrt(np.diag(matrix))
    scale = np.divide(1, width, out=np.zeros_like(width), where=width > 0)
    values, vectors = np.linalg.eigh(matrix * np.outer(scale, scale))
    rounding = np.square(_ROUNDING * centre * scale) @ np.square(vectors)
    real = values > rounding + 1e-12 * len(values)
    if not real.any():
        return np.zeros((len(values), 1))
    return scale[:, None] * vectors[:, real] / np.sqrt(values[real])


def whitener(x: Array, w: Float64) -> Float64:
    """A matrix M, of features by rank, for which x @ M has unit covariance."""
    basis = span(x, w)
    if (w >= 0).all():
        return basis
    values, vectors = np.linalg.eigh(basis.T @ covariance(x, w, mean(x, w)) @ basis)
    return basis @ vectors / np.sqrt(np.where(values > _CANCELLED, values, 1.0))


def distinct(column: Array, w: Float64) -> tuple[Float64, Float64, Float64]:
    """The different finite values in order, with the sum of w and of |w| at each."""
    order = np.argsort(column)
    order = order[np.isfinite(column[order])]
    values, w = column[order].astype(float), w[order]
    firsts = np.flatnonzero(np.diff(values, prepend=-np.inf))
    return values[firsts], np.add.reduceat(w, firsts), np.add.reduceat(np.abs(w), firsts)


def mid_ranks(totals: Float64) -> Float64:
    """The share of the weight below each value, with half of that at it. It never falls."""
    ranks = (np.cumsum(totals) - totals / 2) / totals.sum()
    return np.clip(isotonic_regression(ranks).x, 0, 1) if (totals < 0).any() else ranks


def distribution(column: Array, w: Float64) -> tuple[Float64, Float64]:
    """Knots of the cumulative distribution, which rises strictly between 0 and 1."""
    values, totals, sizes = distinct(column, w)
    if len(values) < 2:
        return np.zeros(1), np.full(1, 0.5)
    ranks = mid_ranks(sizes)
    knots = np.arange(len(values))
    if len(values) > len(_KNOT_RANKS):
        jumps = np.flatnonzero(np.diff(ranks) > 1 / len(_KNOT_RANKS))  # a value that many share
        even = np.searchsorted(ranks[:-1], _KNOT_RANKS)
        knots = np.unique(np.r_[0, even, jumps, jumps + 1, len(values) - 1])
    if (totals != sizes).any() and totals.sum() > 0:
        # A little of the unsigned distribution keeps values apart where weights cancel.
        ranks = 0.999 * mid_ranks(totals) + 0.001 * ranks
    return values[knots], np.clip(ranks[knots], 1e-9, 1 - 1e-9)


def bin_gaps(values: Float64, sizes: Float64, bins: int) -> tuple[Float64, Float64]:
    """The `distinct` values either side of each edge of up to `bins` bins of equal |weight|."""
    if len(values) <= bins:
        return values[:-1], values[1:]
    below = np.cumsum(sizes)[:-1] / sizes.sum()
    nearest = np.interp(np.arange(1, bins) / bins, below, np.arange(len(below)))
    gaps = np.unique(np.rint(nearest)).astype(int)
    return values[gaps], values[gaps + 1]
