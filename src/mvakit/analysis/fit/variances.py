"""The variance that a bin's yield has, where the weights are uneven.

A bin that happens to lack the rare heavy events has a low yield and a small Σw² at once, so a fit
sees an excess there and trusts it. Such a bin gets the variance that its number of events would
have with the weights of its neighbours. A generator may fill a tail with lighter events on purpose,
so neighbours count only as far as their weights could be the bin's own: the window grows until a
test tells them apart (after Lepski, Theory Probab. Appl. 35 (1991) 454).

The rule is ours, and benchmarks/fit_calibration.py checks it in pseudo-experiments.
"""

import numpy as np
from scipy.special import xlogy

from mvakit.arrays import Bool, Float64, Int64

_UNEVEN = 1.25  # the mean of w² over the squared mean of |w|, below which Σw² is good enough
_CLASSES = 60  # of weights, each with half the square of the last
_DIFFERENT = 12  # the χ² at which two sets of weights are told apart


def pooled_variances(bins: Int64, weight: Float64, n_bins: int, rarest: float) -> Float64:
    """For the events of one sample. The bin `n_bins` holds those that lie outside all bins.

    The heaviest weights, of which a bin expects only `rarest` events, count as the next lighter.
    """
    size = np.abs(weight)
    if len(size) * (size @ size) <= _UNEVEN * size.sum() ** 2:
        return np.zeros(n_bins)
    bins, squares = bins[size > 0], size[size > 0] ** 2
    cell = bins * _CLASSES + np.minimum(1 - np.frexp(squares / squares.max())[1], _CLASSES - 1)
    sums = np.array(
        [np.bincount(cell, terms, (n_bins + 1) * _CLASSES) for terms in (None, squares)]
    )
    sums = sums.reshape(2, n_bins + 1, _CLASSES).astype(float)
    counts, summed_squares = _with_neighbours(sums)
    share = sums[0, :-1].sum(axis=1) / counts.sum(axis=1).clip(1)
    cap = (share[:, None] * counts.cumsum(axis=1) > rarest).argmax(axis=1)
    mean_square = (summed_squares / counts.clip(1))[np.arange(n_bins), cap]
    return share * np.minimum(summed_squares, counts * mean_square[:, None]).sum(axis=1)


def _with_neighbours(sums: Float64) -> Float64:
    """`sums` holds the counts and Σw², by bins and classes. Each window doubles while it can."""
    window, outside = sums[:, :-1].copy(), sums[:, -1:]
    below = np.concatenate([0 * outside, window.cumsum(axis=1)], axis=1)
    n_bins = window.shape[1]
    place, is_growing, near = np.arange(n_bins), np.ones((2, n_bins), bool), 1
    while near < n_bins:
        sides = (place - 2 * near + 1, place - near + 1), (place + near, place + 2 * near)
        for growing, (first, end) in zip(is_growing, sides, strict=True):
            ring = below[:, end.clip(0, n_bins)] - below[:, first.clip(0, n_bins)]
            growing &= _are_alike(window[0], ring[0])
            window[:, growing] += ring[:, growing]
        near *= 2
    window[:, is_growing.all(axis=0) & _are_alike(window[0], outside[0])] += outside
    return window


def _are_alike(first: Float64, second: Float64) -> Bool:
    """A likelihood-ratio test of the share of heavy events, at each threshold."""

    def log_likelihood(counts: Float64) -> Float64:
        heavy, total = counts.cumsum(axis=1), counts.sum(axis=1, keepdims=True)
        return xlogy(heavy, heavy) + xlogy(total - heavy, total - heavy) - xlogy(total, total)

    gain = log_likelihood(first) + log_likelihood(second) - log_likelihood(first + second)
    return 2 * gain.max(axis=1) < _DIFFERENT
