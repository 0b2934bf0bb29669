"""The kernel for large trees. Many events go down one tree together, one level at a time.

One event's step does not depend on another's, so the processor can overlap them, and no branch
depends on an event. A split takes 16 bytes, and is stored just before the child that training
events reached more often. Each tree scores thousands of events while it is in the cache, and the
next tree is prefetched meanwhile.
"""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int32, Int64
from mvakit.predictors.trees.nodes import ForestArrays, leaf_counts, splits_by_level
from mvakit.runtime.intrinsics import prefetch_to_l2
from mvakit.runtime.jit import kernel

_VALUES_PER_BLOCK = 1 << 18
_BATCH_EVENTS = 256  # events that go down together; their keys fit in the first-level cache
_LEAF_FLAG = 1 << 31  # marks a child that is a row of `values`


class DeepLayout(NamedTuple):
    """A forest, arranged for this kernel.

    A row of `splits` holds the key of the cut, 2 * feature + shift, and the two children.

    A *key* is a uint32 that sorts like the float32 that it stands for. The key of NaN is 0, so NaN
    goes left. At a split that sends NaN right, the shift is 1 instead of 0. It is subtracted from
    the keys of both the event and the cut, so that NaN wraps round to the largest key.
    """

    splits: Array  # (n_splits, 4), uint32
    values: Float64  # (n_leaves, n_values_per_leaf)
    first_split: Int64  # (n_trees + 1,)
    output: Int32  # (n_trees,): the first output that each tree adds to

    def add(self, x: Float32, out: Float64) -> None:
        """Add the trees' values to `out`, of shape (n_events, n_outputs)."""
        n_blocks = max(min(x.size // _VALUES_PER_BLOCK, len(x) // _BATCH_EVENTS), 1)
        for events, totals in zip(
            np.array_split(x, n_blocks), np.array_split(out, n_blocks), strict=True
        ):
            _add_trees(_to_keys(events.view(np.uint32)), self, totals)


def deep_layout(nodes: ForestArrays) -> DeepLayout | None:
    """The layout, or None if the forest has categorical or linear splits."""
    if len(nodes.special):
        return None
    first_split = (nodes.starts - np.arange(len(nodes.starts))) // 2
    splits, leaves = np.flatnonzero(nodes.feature >= 0), np.flatnonzero(nodes.feature < 0)
    row_of_node = _split_rows(nodes, first_split)
    row_of_node[leaves] = _LEAF_FLAG + np.arange(len(leaves))
    cuts = (nodes.threshold[splits] + np.float32(0)).view(np.uint32)[:, None]  # -0 becomes +0
    cuts.flags.writeable = False
    shift, rows = ~nodes.missing_left[splits], row_of_node[splits]
    table = np.empty((len(splits), 4), np.uint32)
    table[rows, 0], table[rows, 1] = _to_keys(cuts) - shift, 2 * nodes.feature[splits] + shift
    table[rows, 2], table[rows, 3] = (
        row_of_node[nodes.left[splits]],
        row_of_node[nodes.right[splits]],
    )
    return DeepLayout(table, nodes.value[leaves], first_split, nodes.output)


def _split_rows(nodes: ForestArrays, first_split: Int64) -> Int64:
    """The row of each split node, in depth-first order with the likelier child first."""
    levels = splits_by_level(nodes)
    n_splits, row_of_node = leaf_counts(nodes, levels) - 1, np.zeros(len(nodes.feature), np.int64)
    row_of_node[nodes.starts[:-1]] = first_split[:-1]
    for level in levels:
        left, right = nodes.left[level], nodes.right[level]
        right_first = nodes.cover[right] > nodes.cover[left]
        row_of_node[left] = row_of_node[level] + 1 + n_splits[right] * right_first
        row_of_node[right] = row_of_node[level] + 1 + n_splits[left] * ~right_first
    return row_of_node


@kernel
def _to_keys(bits: Array) -> Array:
    """A flat array of keys, from float32 values viewed as uint32."""
    flat, keys = bits.reshape(-1), np.empty(bits.size, np.uint32)
    for i in range(len(flat)):
        key = ~flat[i] if flat[i] >> 31 else flat[i] | 0x80000000
        keys[i] = 0 if flat[i] & 0x7FFFFFFF > 0x7F800000 else key
    return keys


@kernel
def _add_trees(keys: Array, layout: DeepLayout, out: Float64) -> None:
    """`keys` has the shape (n_events * n_features,), and `out` (n_events, n_outputs).

    Indices are unsigned, so that Numba does not test each for a negative value.
    """
    splits, values, first_split = layout.splits.reshape(-1), layout.values, layout.first_split
    # A pair of split and event for each event that has not reached a leaf yet.
    active, leaves = np.empty(2 * _BATCH_EVENTS, np.uint32), np.empty(_BATCH_EVENTS, np.uint32)
    zero, one, two, four = np.uint64(0), np.uint64(1), np.uint64(2), np.uint64(4)
    n_features = np.uint64(len(keys) // len(out))
    for tree in range(len(layout.output)):
        root, next_root = first_split[tree], first_split[tree + 1]
        prefetched, prefetch_end = next_root, first_split[min(tree + 2, len(first_split) - 1)]
        for start in range(0, len(out), _BATCH_EVENTS):
            n_events = np.uint64(min(_BATCH_EVENTS, len(out) - start))
            block = keys[start * np.int64(n_features) :]
            for event in range(n_events):
                active[two * event], active[two * event + one] = root, event
                leaves[event] = _LEAF_FLAG + root + tree
            end = two * n_events if next_root > root else zero
            while end:
                for _ in range(min(32, (prefetch_end - prefetched) // 4)):
                    prefetch_to_l2(splits, 4 * prefetched)
                    prefetch_to_l2(values, (prefetched + tree) * values.shape[1])
                    prefetched += 4
                next_end = zero
                for i in range(end >> one):
                    offset, row = four * active[two * i], np.uint64(active[two * i + one])
                    packed = np.uint64(splits[offset + one])
                    feature, shift = packed >> one, packed & one
                    key = np.uint32(block[row * n_features + feature] - shift)
                    child = splits[offset + two + np.uint64(key > splits[offset])]
                    leaves[row], active[next_end], active[next_end + one] = child, child, row
                    next_end += two * np.uint64(child < _LEAF_FLAG)
                end = next_end
            for k in range(values.shape[1]):
                first_event, column = np.uint64(start), np.uint64(layout.output[tree] + k)
                for event in range(n_events):
                    out[first_event + event, column] += values[
                        leaves[event] - np.uint64(_LEAF_FLAG), k
                    ]
