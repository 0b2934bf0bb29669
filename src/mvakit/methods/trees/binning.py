"""Each value as one byte: 0 if it is missing, and else its bin or category, counted from 1."""

from dataclasses import dataclass

import numpy as np

from mvakit import limits, threads
from mvakit.arrays import Bool, Float32, UInt8
from mvakit.jit import kernel
from mvakit.methods.data import TrainingSet
from mvakit.predictors.trees.vectors import counter

MOST_BINS = 255
_SAMPLE = 100_000  # events from which quantiles are taken
_LARGEST = np.finfo(np.float32).max

_count_below = counter(16)


@dataclass(frozen=True)
class Bins:
    """Bin b of feature j ends at `edges[j, b - 1]`, inclusive; for a category that is its value."""

    edges: Float32  # features by 256, padded with infinity
    categorical: Bool
    by_row: UInt8  # events by features, for histograms
    by_column: UInt8  # features by events, for following cuts

    @classmethod
    def of(cls, data: TrainingSet, max_bins: int, rng: np.random.Generator) -> "Bins":
        x = data.x
        chosen = np.sort(rng.choice(len(x), _SAMPLE, replace=False)) if len(x) > _SAMPLE else None
        sample = x if chosen is None else x[chosen]
        edges = np.full((x.shape[1], MOST_BINS + 1), np.inf, np.float32)
        categorical = np.isin(np.arange(x.shape[1]), data.categorical)

        def find_edges(j: int) -> None:
            if categorical[j]:
                found = _categories(x[:, j], data.features[j] if data.features else str(j))
            else:
                found = cuts(sample[:, j], max_bins)
            edges[j, : len(found)] = found

        threads.parallel(find_edges, range(x.shape[1]))
        by_row, by_column = np.empty(x.shape, np.uint8), np.empty(x.shape[::-1], np.uint8)
        coarse, frozen = edges[:, 15::16].copy(), x.view()
        frozen.flags.writeable = False  # or the kernel is compiled for both kinds of array
        threads.over_rows(
            lambda rows: _encode(frozen, coarse, edges, rows.start, rows.stop, by_row, by_column),
            len(x),
        )
        return cls(edges, categorical, by_row, by_column)


def cuts(column: Float32, max_bins: int) -> Float32:
    """Cuts midway between neighbouring values, leaving about as many events in each bin."""
    ordered = np.sort(np.clip(column[~np.isnan(column)], -_LARGEST, _LARGEST))
    steps = np.flatnonzero(ordered[1:] != ordered[:-1])
    if len(steps) >= max_bins:
        # A value shared by many events fills one bin, and leaves the others to the rest.
        counts = np.diff(steps, prepend=-1, append=len(ordered) - 1).astype(float)
        for _ in range(8 if counts.max() * max_bins > len(ordered) else 0):
            counts = np.minimum(counts, counts.sum() / max_bins)
        filled = np.cumsum(counts)
        wanted = filled[-1] * np.arange(1, max_bins) / max_bins
        steps = steps[np.unique(np.searchsorted(filled[:-2], wanted))]
    below, above = ordered[steps], ordered[steps + 1]
    middle = below / 2 + above / 2
    return np.where((below <= middle) & (middle < above), middle, below)


def _categories(column: Float32, name: str) -> Float32:
    values = np.unique(column[~np.isnan(column)])
    limits.CATEGORIES.check(len(values), f"{name}, with {len(values):,} different values,")
    return values


@kernel
def _encode(
    x: Float32,
    coarse: Float32,
    edges: Float32,
    start: int,
    stop: int,
    by_row: UInt8,
    by_column: UInt8,
) -> None:
    """`coarse` holds every 16th edge, so that two vector comparisons find a bin."""
    for first in range(start, stop, 256):
        for j in range(x.shape[1]):
            for i in range(np.uint64(first), np.uint64(min(first + 256, stop))):
                value = x[i, j]
                found = 16 * np.int64(_count_below(coarse, 16 * j, value))
                found += np.int64(_count_below(edges, 256 * j + found, value))
                by_row[i, j] = by_column[j, i] = 0 if np.isnan(value) else found + 1
