"""Every distinct test of a forest on a block of 512 events, as one bit an event.

Event e is bit e // 64 of byte e % 64 of a mask, which is set if the event goes left. An event is
ranked among the cuts on a feature and marked in the mask of that rank alone; a running OR then
gives the masks of all those cuts. So the number of cuts has no limit and hardly any cost.
"""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Int64, UInt8
from mvakit.jit import inline, kernel
from mvakit.predictors.trees.nodes import Nodes, at_most, below, left_ranges
from mvakit.predictors.trees.vectors import (
    BYTES,
    any_set,
    counter,
    differ,
    either,
    load,
    repeated,
    store,
)

BLOCK = 8 * BYTES
_WINDOW = 8  # cuts that are compared at once
_BUCKETS_A_CUT = 2
_FAR = 1e30  # buckets stay inside this, where their arithmetic cannot overflow

_count_below = counter(_WINDOW)


class Tests(NamedTuple):
    """A feature's rows of masks are its cuts, a row for what is above them, and one for NaN."""

    features: Int64  # rows of column, first mask, row of NaN, first bucket, bucket of NaN, window
    buckets: Float32  # for each feature the lowest and highest value, and buckets per unit
    ranks: Array  # for each bucket, the first row whose cut is not in a lower bucket
    cuts: Float32  # for each row; a window of infinities follows each feature
    part_starts: Int64  # each further mask is the exclusive OR of some earlier ones
    parts: Int64
    n_without_nan: int  # a block without NaN needs only so many of the further masks

    @property
    def n_masks(self) -> int:
        return len(self.cuts) + len(self.part_starts) - 1


def tests_of(nodes: Nodes, splits: Int64) -> tuple[Tests, Int64]:
    """The tests, and the two masks of each split: for a block without NaN and for one with."""
    special = nodes.special[splits] if len(nodes.special) else np.full(len(splits), -1)
    plain, sets = np.flatnonzero(special < 0), np.flatnonzero(special >= 0)
    edges = [_edges(left_ranges(nodes, test)) for test in special[sets]]
    sizes = np.array([len(each) for each in edges], np.int64)
    feature = nodes.feature[splits]
    features, buckets, ranks, cuts, rows, nan_rows = _ranking(
        np.r_[feature[plain], np.repeat(feature[sets], sizes)],
        np.concatenate([nodes.threshold[splits[plain]], *edges]),
        feature,
    )
    masks = np.empty((2, len(splits)), np.int64)
    masks[:, plain] = rows[: len(plain)]
    masks[:, sets] = (first := len(cuts)) + np.arange(len(sets))
    with_nan = np.flatnonzero(nodes.missing_left[splits])
    distinct, one, number = np.unique(masks[0, with_nan], return_index=True, return_inverse=True)
    masks[1, with_nan] = first + len(sets) + number
    part_starts = np.cumsum(np.r_[0, sizes, np.full(len(distinct), 2)])
    parts = np.r_[rows[len(plain) :], np.c_[distinct, nan_rows[with_nan[one]]].ravel()]
    return Tests(features, buckets, ranks, cuts, part_starts, parts, len(sets)), masks


def _edges(ranges: Array) -> Float32:
    """Cuts of which an odd number pass just the values in these ranges. There is at least one."""
    edges = np.r_[below(ranges[:, 0]), at_most(ranges[:, 1])]
    return edges[~np.isnan(edges)] if len(ranges) else np.zeros(2, np.float32)


def _ranking(feature: Array, cut: Float32, of_splits: Array) -> tuple[Array, ...]:
    """The first four fields of `Tests`, the row of each cut, and the row of NaN for each split."""
    order = np.argsort(feature, kind="stable")
    columns, starts = np.unique(feature[order], return_index=True)
    features, buckets = np.empty((len(columns), 6), np.int64), np.empty((len(columns), 3), "f4")
    ranks, cuts, rows = [np.empty(0, np.uint32)], [np.empty(0, "f4")], np.empty(len(cut), np.int64)
    first = first_bucket = 0
    for j, own in enumerate(np.split(order, starts)[1:]):
        distinct, rank = np.unique(cut[own], return_inverse=True)
        buckets[j], counts = _buckets(distinct)
        window = max(_WINDOW, 1 << int(counts.max() - 1).bit_length())
        nan_row, nan_bucket = first + len(distinct) + 1, len(counts)
        features[j] = columns[j], first, nan_row, first_bucket, nan_bucket, window
        ranks.append(np.r_[first + np.cumsum(counts) - counts, nan_row].astype(np.uint32))
        cuts += [distinct, np.full(window + 1, np.inf, np.float32)]
        rows[own] = first + rank
        first, first_bucket = nan_row + window, first_bucket + nan_bucket + 1
    nan_rows = features[np.searchsorted(columns, of_splits), 2]
    return features, buckets, np.concatenate(ranks), np.concatenate(cuts), rows, nan_rows


def _buckets(cuts: Float32) -> tuple[Float32, Int64]:
    """Equal buckets over all but the outermost cuts, and how many cuts fall in each."""
    spare, n_buckets = min(_WINDOW // 2, (len(cuts) - 1) // 2), _BUCKETS_A_CUT * len(cuts)
    low, high = np.clip(cuts[[spare, -1 - spare]], -_FAR, _FAR)
    scale = np.float32(n_buckets / max(float(high - low), 1 / _FAR * n_buckets))
    bucket = ((np.clip(cuts, low, high) - low) * scale).astype(np.int64)  # as `_mark` does
    return np.array([low, high, scale], np.float32), np.bincount(bucket)


@kernel
def fill_masks(x: Float32, tests: Tests, masks: UInt8) -> bool:
    """For up to a block of events. Returns whether any that a test reads is NaN."""
    values, rows = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.uint32)
    nan = repeated(0)
    for j in range(len(tests.features)):
        first, nan_row = tests.features[j, 1], tests.features[j, 2]
        for row in range(first, nan_row + 1):
            store(masks, row, repeated(0))
        _mark(x, tests, j, values, rows, masks)
        running = repeated(0)
        for row in range(first, nan_row - 1):
            running = either(running, load(masks, row))
            store(masks, row, running)
        nan = either(nan, load(masks, nan_row))
    has_nan = any_set(nan)
    for mask in range(len(tests.part_starts) - 1 if has_nan else tests.n_without_nan):
        running = repeated(0)
        for part in range(tests.part_starts[mask], tests.part_starts[mask + 1]):
            running = differ(running, load(masks, tests.parts[part]))
        store(masks, len(tests.cuts) + mask, running)
    return has_nan


@inline
def _mark(x: Float32, tests: Tests, j: int, values: Float32, rows: Array, masks: UInt8) -> None:
    """Indices are unsigned, so that Numba does not test each for a negative value."""
    column, window = np.uint64(tests.features[j, 0]), tests.features[j, 5]
    first_bucket, nan_bucket = np.uint64(tests.features[j, 3]), np.int32(tests.features[j, 4])
    low, high, scale = tests.buckets[j, 0], tests.buckets[j, 1], tests.buckets[j, 2]
    cuts, ranks, n = tests.cuts, tests.ranks, np.uint64(len(x))
    for event in range(n):
        values[event] = x[event, column]
    for event in range(n):
        value = values[event]
        inside = value if value > low else low
        inside = inside if inside < high else high
        rows[event] = np.int32((inside - low) * scale) if value == value else nan_bucket
    for event in range(n):
        rows[event] = ranks[first_bucket + rows[event]]
    while window > _WINDOW:
        window //= 2
        half = np.uint64(window)
        for event in range(n):
            rows[event] += half * np.uint64(cuts[rows[event] + half - np.uint64(1)] < values[event])
    flat = masks.reshape(-1)
    for start in range(0, len(x), BYTES):
        bit = np.uint8(1 << start // BYTES)
        for byte in range(np.uint64(min(BYTES, len(x) - start))):
            at = np.uint64(start) + byte
            row = rows[at] + _count_below(cuts, rows[at], values[at])
            flat[row * np.uint64(BYTES) + byte] |= bit
