"""Evaluates all distinct splits of a forest on a block of 512 events, giving one bit per event.

A *mask* is a vector of 512 bits, in which an event's bit is set if the event goes left. Event e has
bit e // 64 of byte e % 64. The masks of a block are the rows of one array.

The cuts on a feature are sorted, and each has a row. Each event is first marked only in the row of
the lowest cut that it passes. A running OR over the rows then completes all their masks. So there
is no limit on the number of cuts, and each costs very little.

To find that lowest cut quickly, the feature's range is divided into *buckets* of equal width. A
table gives the first cut of each bucket, and only a small *window* of cuts from there is searched.
"""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Int64, UInt8
from mvakit.predictors.trees.nodes import ForestArrays, at_most, below, left_ranges
from mvakit.predictors.trees.vectors import (
    VECTOR_BYTES,
    any_bit_set,
    bitwise_or,
    bitwise_xor,
    load,
    repeat_byte,
    store,
)
from mvakit.runtime.jit import inline
from mvakit.runtime.searching import make_count_below

BLOCK_EVENTS = 8 * VECTOR_BYTES
_MIN_WINDOW = 8  # this many cuts are compared at once
_BUCKETS_PER_CUT = 2
_BUCKET_LIMIT = 1e30  # buckets stay within ± this, so that their arithmetic cannot overflow

# The columns of `MaskTables.features`.
_COLUMN, _FIRST_ROW, _NAN_ROW, _FIRST_BUCKET, _NAN_BUCKET, _WINDOW = range(6)

_count_below = make_count_below(_MIN_WINDOW)


class MaskTables(NamedTuple):
    """What `fill_masks` needs to know about a forest's splits.

    Each feature has a row for each of its cuts, one for values above them all, and one for NaN.
    After the rows of all features come the *derived* masks, each of which is the XOR of some
    earlier ones. They serve categorical splits first, and then splits that send NaN left.
    """

    features: Int64  # (n_used_features, 6), with the columns named above
    buckets: Float32  # (n_used_features, 3): lowest value, highest value, buckets per unit
    bucket_rows: Array  # (n_buckets,): the first row whose cut is not in a lower bucket
    cuts: Float32  # (n_rows,): the cut of each row; a window of infinities follows each feature
    operand_starts: Int64  # (n_derived + 1,): where each derived mask starts in `operands`
    operands: Int64  # the rows to be combined by XOR
    n_categorical: int  # a block without NaN needs only the first so many derived masks

    @property
    def n_masks(self) -> int:
        return len(self.cuts) + len(self.operand_starts) - 1


def mask_tables(nodes: ForestArrays, splits: Int64) -> tuple[MaskTables, Int64]:
    """The tables for these split nodes, and the row of each split's mask.

    The rows have the shape (2, n_splits): first for a block without NaN, then for one with NaN.
    """
    special = nodes.special[splits] if len(nodes.special) else np.full(len(splits), -1)
    ordinary, categorical = np.flatnonzero(special < 0), np.flatnonzero(special >= 0)
    edges = [_range_edges(left_ranges(nodes, test)) for test in special[categorical]]
    n_edges = np.array([len(each) for each in edges], np.int64)
    feature = nodes.feature[splits]
    features, buckets, bucket_rows, cuts, cut_rows, nan_rows = _rank_cuts(
        np.r_[feature[ordinary], np.repeat(feature[categorical], n_edges)],
        np.concatenate([nodes.threshold[splits[ordinary]], *edges]),
        feature,
    )
    first_derived = len(cuts)
    mask_rows = np.empty((2, len(splits)), np.int64)
    mask_rows[:, ordinary] = cut_rows[: len(ordinary)]
    mask_rows[:, categorical] = first_derived + np.arange(len(categorical))
    nan_left = np.flatnonzero(nodes.missing_left[splits])
    distinct, index, inverse = np.unique(
        mask_rows[0, nan_left], return_index=True, return_inverse=True
    )
    mask_rows[1, nan_left] = first_derived + len(categorical) + inverse
    operand_starts = np.cumsum(np.r_[0, n_edges, np.full(len(distinct), 2)])
    operands = np.r_[cut_rows[len(ordinary) :], np.c_[distinct, nan_rows[nan_left[index]]].ravel()]
    tables = MaskTables(
        features, buckets, bucket_rows, cuts, operand_starts, operands, len(categorical)
    )
    return tables, mask_rows


def _range_edges(ranges: Array) -> Float32:
    """One or more cuts. A value passes an odd number of them exactly if it is in these ranges."""
    edges = np.r_[below(ranges[:, 0]), at_most(ranges[:, 1])]
    return edges[~np.isnan(edges)] if len(ranges) else np.zeros(2, np.float32)


def _rank_cuts(cut_feature: Array, cut: Float32, split_feature: Array) -> tuple[Array, ...]:
    """The first four fields of `MaskTables`, the row of each cut, and each split's row for NaN."""
    order = np.argsort(cut_feature, kind="stable")
    columns, starts = np.unique(cut_feature[order], return_index=True)
    features = np.empty((len(columns), 6), np.int64)
    buckets = np.empty((len(columns), 3), np.float32)
    bucket_rows, cuts = [np.empty(0, np.uint32)], [np.empty(0, np.float32)]
    cut_rows = np.empty(len(cut), np.int64)
    first_row = first_bucket = 0
    for j, cut_indices in enumerate(np.split(order, starts)[1:]):
        distinct, rank = np.unique(cut[cut_indices], return_inverse=True)
        buckets[j], counts = _make_buckets(distinct)
        window = max(_MIN_WINDOW, 1 << int(counts.max() - 1).bit_length())
        nan_row, nan_bucket = first_row + len(distinct) + 1, len(counts)
        features[j] = columns[j], first_row, nan_row, first_bucket, nan_bucket, window
        bucket_rows.append(np.r_[first_row + np.cumsum(counts) - counts, nan_row].astype(np.uint32))
        cuts += [distinct, np.full(window + 1, np.inf, np.float32)]
        cut_rows[cut_indices] = first_row + rank
        first_row, first_bucket = nan_row + window, first_bucket + nan_bucket + 1
    nan_rows = features[np.searchsorted(columns, split_feature), _NAN_ROW]
    return features, buckets, np.concatenate(bucket_rows), np.concatenate(cuts), cut_rows, nan_rows


def _make_buckets(cuts: Float32) -> tuple[Float32, Int64]:
    """Equal buckets over all but the outermost cuts, and how many cuts fall in each."""
    n_outside = min(_MIN_WINDOW // 2, (len(cuts) - 1) // 2)
    n_buckets = _BUCKETS_PER_CUT * len(cuts)
    low, high = np.clip(cuts[[n_outside, -1 - n_outside]], -_BUCKET_LIMIT, _BUCKET_LIMIT)
    scale = np.float32(n_buckets / max(float(high - low), 1 / _BUCKET_LIMIT * n_buckets))
    bucket = ((np.clip(cuts, low, high) - low) * scale).astype(np.int64)  # as in `_mark_events`
    return np.array([low, high, scale], np.float32), np.bincount(bucket)


@inline
def fill_masks(x: Float32, tables: MaskTables, masks: UInt8, values: Float32, rows: Array) -> bool:
    """Fill `masks`, of shape (n_masks, 64), for up to 512 events `x`.

    `values` and `rows` are scratch arrays of shape (512,). Returns whether any feature that the
    forest uses is NaN in these events.
    """
    nan_mask = repeat_byte(0)
    for j in range(len(tables.features)):
        first_row, nan_row = tables.features[j, _FIRST_ROW], tables.features[j, _NAN_ROW]
        for row in range(first_row, nan_row + 1):
            store(masks, row, repeat_byte(0))
        _mark_events(x, tables, j, values, rows, masks)
        running = repeat_byte(0)
        for row in range(first_row, nan_row - 1):
            running = bitwise_or(running, load(masks, row))
            store(masks, row, running)
        nan_mask = bitwise_or(nan_mask, load(masks, nan_row))
    has_nan = any_bit_set(nan_mask)
    for derived in range(len(tables.operand_starts) - 1 if has_nan else tables.n_categorical):
        running = repeat_byte(0)
        for i in range(tables.operand_starts[derived], tables.operand_starts[derived + 1]):
            running = bitwise_xor(running, load(masks, tables.operands[i]))
        store(masks, len(tables.cuts) + derived, running)
    return has_nan


@inline
def _mark_events(
    x: Float32, tables: MaskTables, j: int, values: Float32, rows: Array, masks: UInt8
) -> None:
    """Set each event's bit in the row of the lowest cut on feature `j` that it passes.

    Indices are unsigned, so that Numba does not test each for a negative value.
    """
    column, window = np.uint64(tables.features[j, _COLUMN]), tables.features[j, _WINDOW]
    first_bucket = np.uint64(tables.features[j, _FIRST_BUCKET])
    nan_bucket = np.int32(tables.features[j, _NAN_BUCKET])
    low, high, scale = tables.buckets[j, 0], tables.buckets[j, 1], tables.buckets[j, 2]
    cuts, bucket_rows, n_events = tables.cuts, tables.bucket_rows, np.uint64(len(x))
    for event in range(n_events):
        values[event] = x[event, column]
    for event in range(n_events):
        value = values[event]
        clipped = value if value > low else low
        clipped = clipped if clipped < high else high
        rows[event] = np.int32((clipped - low) * scale) if value == value else nan_bucket
    for event in range(n_events):
        rows[event] = bucket_rows[first_bucket + rows[event]]
    while window > _MIN_WINDOW:  # a binary search, for buckets with many cuts
        window //= 2
        half, least = np.uint64(window), np.uint64(_MIN_WINDOW)
        for event in range(n_events):  # a single comparison would become a branch
            n_below = _count_below(cuts, rows[event] + half - least, values[event])
            rows[event] += half * (n_below // least)
    mask_bytes = masks.reshape(-1)
    for start in range(0, len(x), VECTOR_BYTES):
        bit = np.uint8(1 << start // VECTOR_BYTES)
        for byte in range(np.uint64(min(VECTOR_BYTES, len(x) - start))):
            index = np.uint64(start) + byte
            row = rows[index] + _count_below(cuts, rows[index], values[index])
            mask_bytes[row * np.uint64(VECTOR_BYTES) + byte] |= bit
