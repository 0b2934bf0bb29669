"""The kernels of `series`. Each takes floats of the shape (n_events, length)."""

import numpy as np

from mvakit.arrays import Array
from mvakit.runtime.jit import kernel


@kernel
def running_sums(x: Array) -> Array:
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
