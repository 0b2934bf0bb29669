"""The kernels of expressions. Callers import them when needed, since Numba is slow to import."""

import numpy as np

from mvakit.arrays import Array, Bool, Int64
from mvakit.runtime.jit import inline, kernel

_SHORT_LIST = 8


@inline
def _n_elements(lengths: Int64) -> int:
    total = signs = 0
    for k in range(len(lengths)):
        total, signs = total + lengths[k], signs | lengths[k]
    if signs < 0:
        raise ValueError("A list has a negative length.")
    return total


@kernel
def ranges(firsts: Int64, counts: Int64, step: int) -> Int64:
    """`firsts[k] + step * arange(counts[k])` for each k, end to end."""
    total = _n_elements(counts)
    if len(firsts) != len(counts):
        raise ValueError("Each list needs a first number.")
    numbers, end = np.empty(total + _SHORT_LIST, np.int64), np.uint64(0)
    for k in range(len(counts)):
        # Writing too many, which the next list overwrites, saves a branch on each list's length.
        first = firsts[k]
        for i in range(_SHORT_LIST):
            numbers[end + np.uint64(i)] = first + step * i
        for i in range(_SHORT_LIST, counts[k]):
            numbers[end + np.uint64(i)] = first + step * i
        end += np.uint64(counts[k])
    return numbers[:total]


@kernel
def count_flags(flags: Bool, lengths: Int64) -> Int64:
    """How many flags are set in each list."""
    if _n_elements(lengths) != len(flags):
        raise ValueError("Each element needs a flag.")
    before, counts = np.empty(len(flags) + 1, np.int64), np.empty(len(lengths), np.int64)
    before[0] = total = 0
    for i in range(len(flags)):
        total += flags[i]
        before[np.uint64(i + 1)] = total
    start = np.uint64(0)
    for k in range(len(lengths)):
        end = start + np.uint64(lengths[k])
        counts[k], start = before[end] - before[start], end
    return counts


@kernel
def running_sums(x: Array) -> Array:
    """`x` has the shape (n_events, length), here and below."""
    sums = np.empty(x.shape, x.dtype)
    for event in range(len(x)):
        total = 0.0
        for k in range(x.shape[1]):
            total += x[event, k]
            sums[event, k] = total
    return sums


@kernel
def window_means(x: Array, before: int, until: int) -> Array:
    """At k, the mean of the samples in [k - before, k + until), or NaN unless all are finite."""
    n = x.shape[1]
    means, sums, gaps = np.empty(x.shape, x.dtype), np.zeros(n + 1), np.zeros(n + 1, np.int64)
    for event in range(len(x)):
        total, n_gaps = 0.0, 0
        for k in range(n):
            if np.isfinite(x[event, k]):
                total += x[event, k]
            else:
                n_gaps += 1
            sums[k + 1], gaps[k + 1] = total, n_gaps
        for k in range(n):
            first, end = np.uint64(max(k - before, 0)), np.uint64(min(k + until, n))
            mean = (sums[end] - sums[first]) / (end - first)
            means[event, k] = mean if gaps[end] == gaps[first] else np.nan
    return means
