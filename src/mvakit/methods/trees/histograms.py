"""Histograms: the sums of the events' statistics in each bin of each feature.

`event_stats` has the shape (n_events, n_stats), and `sample_indices` lists the events to add.
"""

import numpy as np

from mvakit.arrays import Array, Int64, UInt8
from mvakit.methods.trees.intrinsics import (
    FEATURES_PER_TILE,
    STRIDE,
    add_to_four,
    add_to_one,
    add_to_tile,
)
from mvakit.runtime.intrinsics import prefetch
from mvakit.runtime.jit import inline, without_allocation

_BLOCK_SIZE = 2048  # events that stay in the second-level cache from one tile to the next
_PREFETCH_DISTANCE = 20  # in events


@inline
def clear(histograms: Int64) -> None:
    flat = histograms.flat
    for i in range(histograms.size):
        flat[i] = 0


@without_allocation
def fill_histogram(
    histogram: Int64, codes: UInt8, event_stats: Int64, sample_indices: Array
) -> None:
    """Fill `histogram` (STRIDE, n_stats) for one feature, whose bin `codes` are (n_events,)."""
    clear(histogram)
    add_to_histogram(histogram, codes, event_stats, sample_indices)


@inline
def add_to_histogram(
    histogram: Int64, codes: UInt8, event_stats: Int64, sample_indices: Array
) -> None:
    n_stats = event_stats.shape[1]
    if n_stats == 2:
        for event in sample_indices:
            add_to_one(histogram, 0, codes, event, event_stats, 2 * event)
    else:
        for event in sample_indices:
            # `add_to_one` assumes two statistics in a bin, so the start makes up for the others.
            start = (n_stats - 2) * codes[event]
            add_to_one(histogram, start, codes, event, event_stats, n_stats * event)
            add_to_one(histogram, start + 2, codes, event, event_stats, n_stats * event + 2)
            for k in range(4, n_stats, 2):
                add_to_one(histogram, start + k, codes, event, event_stats, n_stats * event + k)


@without_allocation
def fill_histograms(
    histograms: Int64, by_row: UInt8, by_column: UInt8, event_stats: Int64, sample_indices: Array
) -> None:
    """Fill `histograms` (n_features, STRIDE, n_stats) for all features.

    The bin codes are given as both `by_row` (n_events, n_features) and its transpose `by_column`.
    """
    n_features, n_samples = by_row.shape[1], len(sample_indices)
    if event_stats.shape[1] != 2:
        for feature in range(n_features):
            fill_histogram(histograms[feature], by_column[feature], event_stats, sample_indices)
        return
    clear(histograms)
    for start in range(0, n_samples, _BLOCK_SIZE):
        # Events far apart in memory are slow to load, so each load then serves more features.
        last = min(start + _BLOCK_SIZE, n_samples) - 1
        span = abs(np.int64(sample_indices[last]) - np.int64(sample_indices[start]))
        step = FEATURES_PER_TILE if span <= 2 * (last - start) else 4 * FEATURES_PER_TILE
        for first in range(0, n_features, step):
            stop = min(first + step, n_features)
            _add_block(histograms, by_row, event_stats, sample_indices[start:], first, stop)


@inline
def _add_block(
    histograms: Int64,
    by_row: UInt8,
    event_stats: Int64,
    sample_indices: Array,
    first: int,
    stop: int,
) -> None:
    """Add the first `_BLOCK_SIZE` events to the histograms of the features `first` to `stop`."""
    n_features, last = by_row.shape[1], len(sample_indices) - 1
    for i in range(min(len(sample_indices), _BLOCK_SIZE)):
        upcoming = sample_indices[np.uint64(min(i + _PREFETCH_DISTANCE, last))]
        prefetch(by_row, upcoming * n_features + first)
        prefetch(by_row, upcoming * n_features + stop - 1)
        prefetch(event_stats, 2 * upcoming)
        row_start, stats_start, j = sample_indices[i] * n_features, 2 * sample_indices[i], first
        while j + FEATURES_PER_TILE <= stop:
            add_to_tile(histograms, 2 * STRIDE * j, by_row, row_start + j, event_stats, stats_start)
            j += FEATURES_PER_TILE
        while j + 4 <= stop:
            add_to_four(histograms, 2 * STRIDE * j, by_row, row_start + j, event_stats, stats_start)
            j += 4
        while j < stop:
            add_to_one(histograms, 2 * STRIDE * j, by_row, row_start + j, event_stats, stats_start)
            j += 1


@without_allocation
def subtract_histograms(parent: Int64, child: Int64) -> None:
    """Turn a parent's histograms, in place, into those of its other child."""
    parent_flat, child_flat = parent.flat, child.flat
    for i in range(parent.size):
        parent_flat[i] -= child_flat[i]
