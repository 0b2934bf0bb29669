"""Functions of a series, such as a waveform. Each takes floats of the shape (n_events, length).

A result is NaN if any sample that enters it is.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mvakit.arrays import Array
from mvakit.expressions.flat import common_length, list_starts
from mvakit.expressions.values import VALID, Value
from mvakit.runtime.threads import over_rows

_BLOCK_VALUES = 1 << 17  # so that each pass finds the series in the cache


def median(x: Array) -> Array:
    """NaN for an empty series."""
    if not (n := x.shape[1]):
        return np.full(len(x), np.nan)
    rising = np.sort(x, axis=1)
    middle = (rising[:, (n - 1) // 2] + rising[:, n // 2]) / 2
    return np.where(np.isnan(rising[:, -1]), np.nan, middle)


def standard_deviation(x: Array) -> Array:
    """With n - 1 in the denominator, and 0 for fewer than two samples, as in ROOT's RVec."""
    n = x.shape[1]
    deviations = x - np.einsum("ij->i", x)[:, None] / max(n, 1)
    return np.sqrt(np.einsum("ij,ij->i", deviations, deviations) / max(n - 1, 1))


def cumulative_sum(x: Array) -> Array:
    from mvakit.expressions.kernels import running_sums  # Numba is slow to import

    return running_sums(np.ascontiguousarray(x))


def smooth(x: Array, width: int = 3) -> Array:
    """The mean of the `width` samples around each. Near the ends, that of those which exist.

    An even width takes one more sample before than after.
    """
    from mvakit.expressions.kernels import window_means

    return window_means(np.ascontiguousarray(x), width // 2, (width + 1) // 2)


def spectrum(x: Array) -> Array:
    """The magnitudes of the discrete Fourier transform, for 0 to n // 2 cycles in the series."""
    if not x.shape[1]:
        return x
    magnitudes = np.abs(np.fft.rfft(x, axis=1))
    magnitudes[~np.isfinite(magnitudes[:, 0])] = np.nan
    return magnitudes


def of_each_list(function: Callable[[Array], Array], value: Value) -> Value:
    """Apply one of these functions to lists of any lengths, those of one length at a time."""
    x, (lengths,) = value.floats(), value.list_lengths
    gives_list = function(np.zeros((0, 1))).ndim == 2
    if (length := common_length(lengths)) is not None:
        result = _in_blocks(function, x.reshape(len(lengths), length))
        sizes = (np.full(len(lengths), result.shape[1]),) if gives_list else ()
        return Value(result.ravel(), VALID, sizes)
    order, starts = (
        np.argsort(lengths.astype(np.min_scalar_type(lengths.max(initial=0))), kind="stable"),
        list_starts(lengths),
    )
    edges = np.flatnonzero(np.diff(lengths[order], prepend=-1, append=-1))
    counts, parts = np.zeros(len(lengths), np.int64), []
    for rows in (order[start:stop] for start, stop in pairwise(edges)):
        result = _in_blocks(function, sliding_window_view(x, lengths[rows[0]])[starts[rows]])
        counts[rows] = result.shape[1]
        parts.append((rows, result))
    data, starts = np.empty(counts.sum()), list_starts(counts)
    for rows, result in parts:
        sliding_window_view(data, result.shape[1], writeable=True)[starts[rows]] = result
    return Value(data, VALID, (counts,) if gives_list else ())


def _in_blocks(function: Callable[[Array], Array], x: Array) -> Array:
    step = _BLOCK_VALUES // max(x.shape[1], 1) + 1
    if len(x) <= 2 * step:
        result = function(x)
        return result if result.ndim == 2 else result[:, None]
    result = np.empty((len(x), function(x[:1]).size))

    @np.errstate(all="ignore")
    def fill(rows: slice) -> None:
        for start in range(rows.start, rows.stop, step):
            block = slice(start, min(start + step, rows.stop))
            result[block] = function(x[block]).reshape(result[block].shape)

    over_rows(fill, len(x), step)
    return result
