"""Binning: each feature value becomes a one-byte code, from 1 to 255, or 0 if it is missing."""

from dataclasses import dataclass

import numpy as np

from mvakit import limits
from mvakit.arrays import Bool, Float32, UInt8
from mvakit.methods.data import TrainingSet
from mvakit.runtime import threads
from mvakit.runtime.jit import kernel
from mvakit.runtime.memory import transposed
from mvakit.runtime.searching import make_count_below

MAX_BINS = 255
_QUANTILE_SAMPLE_SIZE = 100_000  # the most events from which quantiles are computed
_FEATURES_A_CACHE_LINE = 16
_FLOAT32_MAX = np.finfo(np.float32).max

_count_below = make_count_below(16)


@dataclass(frozen=True)
class BinnedFeatures:
    """The bin edges of all features, and the bin codes of the training events.

    `edges[j, b - 1]` is the inclusive upper edge of bin b of feature j. For a categorical feature,
    it is the category that has the code b.
    """

    edges: Float32  # (n_features, 256), padded with infinity
    categorical: Bool  # (n_features,)
    by_row: UInt8  # bin codes, (n_events, n_features), for filling histograms
    by_column: UInt8  # the same codes, (n_features, n_events), for applying splits

    @classmethod
    def from_data(
        cls, data: TrainingSet, max_bins: int, rng: np.random.Generator
    ) -> "BinnedFeatures":
        x = data.x
        subset = (
            np.sort(rng.choice(len(x), _QUANTILE_SAMPLE_SIZE, replace=False))
            if len(x) > _QUANTILE_SAMPLE_SIZE
            else None
        )
        sample = x if subset is None else x.take(subset, axis=0)
        edges = np.full((x.shape[1], MAX_BINS + 1), np.inf, np.float32)
        categorical = np.isin(np.arange(x.shape[1]), data.categorical)

        def find_edges(first: int) -> None:
            columns = transposed(sample[:, first : first + step])
            for j, column in enumerate(columns, first):
                if categorical[j]:
                    found = _categories(x[:, j], data.features[j] if data.features else str(j))
                else:
                    found = quantile_edges(column, max_bins)
                edges[j, : len(found)] = found

        step = min(_FEATURES_A_CACHE_LINE, -(-x.shape[1] // threads.count()))
        threads.parallel(find_edges, range(0, x.shape[1], step))
        by_row, by_column = np.empty(x.shape, np.uint8), np.empty(x.shape[::-1], np.uint8)
        coarse_edges, read_only = edges[:, 15::16].copy(), x.view()
        read_only.flags.writeable = False  # avoids compiling a second kernel for writable input
        threads.over_rows(
            lambda rows: _encode(
                read_only, coarse_edges, edges, rows.start, rows.stop, by_row, by_column
            ),
            len(x),
        )
        return cls(edges, categorical, by_row, by_column)


def quantile_edges(column: Float32, max_bins: int) -> Float32:
    """Bin edges that leave about equal numbers of events in each bin, midway between two values."""
    ordered = column.clip(-_FLOAT32_MAX, _FLOAT32_MAX)
    ordered.sort()  # NaN comes last
    ordered = ordered[: ordered.searchsorted(np.float32(np.inf))]
    boundaries = np.flatnonzero(ordered[1:] != ordered[:-1])
    if len(boundaries) >= max_bins:
        steps, n_repeats = np.arange(1, max_bins), len(ordered) - len(boundaries)
        chosen = boundaries[:-1].searchsorted(-(-len(ordered) * steps // max_bins) - 1)
        if n_repeats * max_bins > len(ordered):
            # A very common value fills only one bin. Capping its count frees the others.
            counts = np.diff(boundaries, prepend=-1, append=len(ordered) - 1).astype(float)
            if counts.max() * max_bins > len(ordered):
                for _ in range(8):
                    counts = np.minimum(counts, counts.sum() / max_bins)
                cumulative = np.cumsum(counts)
                chosen = cumulative[:-2].searchsorted(cumulative[-1] * steps / max_bins)
        boundaries = boundaries[chosen[np.diff(chosen, prepend=-1) > 0]]
    below, above = ordered[boundaries], ordered[boundaries + 1]
    middle = below / 2 + above / 2
    return np.where((below <= middle) & (middle < above), middle, below)


def _categories(column: Float32, name: str) -> Float32:
    values = np.unique(column[~np.isnan(column)])
    limits.CATEGORIES.check(len(values), f"{name}, with {len(values):,} different values,")
    return values


@kernel
def _encode(
    x: Float32,
    coarse_edges: Float32,
    edges: Float32,
    start: int,
    stop: int,
    by_row: UInt8,
    by_column: UInt8,
) -> None:
    """Write the codes of the events `start` to `stop` of `x` (n_events, n_features).

    `coarse_edges` (n_features, 16) holds every 16th of the `edges` (n_features, 256), so two
    comparisons with a vector of 16 edges find a bin.
    """
    for first in range(start, stop, 256):
        for j in range(x.shape[1]):
            for i in range(np.uint64(first), np.uint64(min(first + 256, stop))):
                value = x[i, j]
                n_below = 16 * np.int64(_count_below(coarse_edges, 16 * j, value))
                n_below += np.int64(_count_below(edges, 256 * j + n_below, value))
                by_row[i, j] = by_column[j, i] = 0 if np.isnan(value) else n_below + 1
