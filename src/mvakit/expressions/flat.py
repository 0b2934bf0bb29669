"""Indices into lists whose elements lie end to end in one flat array."""

import numpy as np

from mvakit.arrays import Array, Bool, Int64


def list_starts(lengths: Int64) -> Int64:
    """The index of each list's first element in the flat array."""
    return np.cumsum(lengths) - lengths


def common_length(lengths: Int64) -> int | None:
    """The length of all the lists, if they share one, as fixed arrays do."""
    return int(lengths[0]) if len(lengths) and (lengths == lengths[0]).all() else None


def ranges(firsts: Array, counts: Int64, step: int = 1) -> Int64:
    """For each list, `counts` integers from its first on.

    >>> ranges(np.array([5, 0, 20]), np.array([2, 0, 3])).tolist()
    [5, 6, 20, 21, 22]
    """
    from mvakit.expressions import kernels

    return kernels.ranges(_plain(firsts), _plain(counts), int(step))


def local_indices(lengths: Int64) -> Int64:
    """The index of each element within its list."""
    return ranges(np.zeros(len(lengths), np.int64), lengths)


def event_indices(list_lengths: tuple[Int64, ...]) -> Int64:
    """The index of the event that each element belongs to."""
    rows = np.arange(len(list_lengths[0]))
    for lengths in list_lengths:
        rows = ranges(rows, lengths, step=0)
    return rows


def count_flags(flags: Bool, lengths: Int64) -> Int64:
    """How many elements of each list have the flag."""
    from mvakit.expressions import kernels

    return kernels.count_flags(_plain(flags, bool), _plain(lengths))


def _plain(array: Array, dtype: type = np.int64) -> Array:
    """A kernel would be compiled again for an array that is strided or read-only."""
    return np.require(array, dtype, ["C", "W"])
