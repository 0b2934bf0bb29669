"""The kernel for trees of up to 256 leaves. It evaluates every split on 512 events at once.

No branch depends on an event. Sets of events are bit masks, as in `masks.py`.

Number a tree's leaves from the left, and let P[k] be the set of events that end in leaf k or a
later one. Each split separates two neighbouring leaves, k - 1 and k. If it leads to the leaves from
a up to but not including b, then P[k] equals P[b] for the events that the split would send left,
and P[a] for the rest. That is one instruction per split. Bit i of an event's leaf number is then
the XOR of P[k] over the multiples k of 2^i.
"""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int64, UInt8
from mvakit.predictors.trees.masks import BLOCK_EVENTS, MaskTables, fill_masks, mask_tables
from mvakit.predictors.trees.nodes import ForestArrays, leaf_counts, splits_by_level
from mvakit.predictors.trees.planes import add_eight_trees, value_planes
from mvakit.predictors.trees.vectors import (
    bitwise_xor,
    empty_vectors,
    load,
    repeat_byte,
    select_bits,
    store,
    transpose_bits,
)
from mvakit.runtime.intrinsics import CACHE_LINE_BYTES, prefetch_to_l2
from mvakit.runtime.jit import inline, kernel

_MAX_LEAVES = 256  # a leaf's number is one byte
_MAX_MASKS = 1 << 19  # 32 MB per thread
_GROUP_SIZE = 8  # the values of this many trees are added in one pass over the events
_FLOATS_PER_LINE = CACHE_LINE_BYTES // 4


class ShallowLayout(NamedTuple):
    """A forest, arranged for this kernel.

    `splits` has one row for blocks without NaN and one for blocks with NaN, sorted by tree and
    then by depth. An entry packs the row of the split's mask (from bit 32 on) and the bytes k,
    b - 1 and a. For each tree, `groups` has the index of its first split, its number of leaves,
    and the index of its first leaf in `values`.
    """

    tables: MaskTables
    splits: Int64  # (2, n_splits)
    groups: Int64  # (n_groups, 8, 3)
    outputs: Int64  # (n_groups,): the first output that the group's trees add to
    values: Float64  # (n_values_per_leaf, n_leaves + 1)
    planes: UInt8  # the same values as `planes.py` wants them, or empty

    def add(self, x: Float32, out: Float64) -> None:
        """Add the trees' values to `out`, of shape (n_events, n_outputs)."""
        scratch = (
            empty_vectors(self.tables.n_masks),
            empty_vectors(_MAX_LEAVES + 1),
            empty_vectors(8 * _GROUP_SIZE),
            np.empty(BLOCK_EVENTS, np.float32),
            np.empty(BLOCK_EVENTS, np.uint32),
        )
        totals = out.T.copy()
        _add_trees(x, self, scratch, totals)
        out[:] = totals.T


def shallow_layout(nodes: ForestArrays) -> ShallowLayout | None:
    """The layout, or None if the trees are too large or have linear splits."""
    n_leaves = (np.diff(nodes.starts).astype(np.int64) + 1) // 2
    if n_leaves.max(initial=0) > _MAX_LEAVES or nodes.linear.any():
        return None
    levels = splits_by_level(nodes)
    counts = leaf_counts(nodes, levels)
    first_leaf = np.zeros(len(nodes.feature), np.int64)  # under each node, counted within its tree
    for level in levels:
        first_leaf[nodes.left[level]] = first_leaf[level]
        first_leaf[nodes.right[level]] = first_leaf[level] + counts[nodes.left[level]]
    tree_of_node = np.repeat(np.arange(len(n_leaves)), np.diff(nodes.starts))
    splits = np.concatenate([np.empty(0, np.int64), *levels])
    splits = splits[np.argsort(tree_of_node[splits], kind="stable")]
    tables, mask_rows = mask_tables(nodes, splits)
    if tables.n_masks > _MAX_MASKS:
        return None

    a, k = first_leaf[splits], first_leaf[nodes.right[splits]]
    b = a + counts[splits]
    b[b == n_leaves[tree_of_node[splits]]] = _MAX_LEAVES  # that row is always the empty set
    packed = mask_rows << 32 | k << 16 | (b - 1) << 8 | a

    leaf_offsets, leaves = np.cumsum(n_leaves) - n_leaves, np.flatnonzero(nodes.feature < 0)
    values = np.full((nodes.value.shape[1], len(leaves) + 1), -0.0)
    values[:, leaf_offsets[tree_of_node[leaves]] + first_leaf[leaves]] = nodes.value[leaves].T
    trees = np.c_[leaf_offsets - np.arange(len(leaf_offsets)), n_leaves, leaf_offsets]
    padding = [0, 1, len(leaves)]  # a tree of one leaf, whose -0.0 changes no bit of any sum
    groups, outputs = _group_trees(nodes)
    groups = np.vstack([trees, padding])[groups]
    planes = value_planes(values, groups[:, :, 2], n_leaves.max(initial=0))
    return ShallowLayout(tables, packed, groups, outputs, values, planes)


def _group_trees(nodes: ForestArrays) -> tuple[Int64, Int64]:
    """Groups of eight trees that add to the same output, padded with -1, and those outputs.

    The trees of each output keep their order, so the sums keep their bits.
    """
    order = np.arange(len(nodes.output))
    if nodes.value.shape[1] == 1:
        order = np.argsort(nodes.output, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(nodes.output[order])) + 1)
    padded = np.concatenate([np.r_[run, np.full(-len(run) % _GROUP_SIZE, -1)] for run in runs])
    groups = padded.reshape(-1, _GROUP_SIZE)
    return groups, nodes.output[groups[:, 0]].astype(np.int64)


@kernel
def _add_trees(
    x: Float32, layout: ShallowLayout, scratch: tuple[Array, ...], totals: Float64
) -> None:
    """`x` has the shape (n_events, n_features), and `totals` (n_outputs, n_events)."""
    masks, from_leaf, leaf_numbers, column, rows = scratch  # from_leaf[k] is P[k]
    groups, n_events = layout.groups, len(x)
    store(from_leaf, 0, repeat_byte(255))
    store(from_leaf, _MAX_LEAVES, repeat_byte(0))
    lines_per_block = BLOCK_EVENTS * x.shape[1] // _FLOATS_PER_LINE
    lines_per_tree = min(lines_per_block // max(len(groups) * _GROUP_SIZE, 1) + 1, 16)
    for start in range(0, n_events, BLOCK_EVENTS):
        stop = start + min(BLOCK_EVENTS, n_events - start)
        has_nan = fill_masks(x[start:stop], layout.tables, masks, column, rows)
        splits = layout.splits[np.int64(has_nan)]
        line = (start // BLOCK_EVENTS + 1) * lines_per_block
        for group in range(len(groups)):
            for tree in range(_GROUP_SIZE):
                for _ in range(lines_per_tree):  # load the next block while working on this one
                    prefetch_to_l2(x, line * _FLOATS_PER_LINE)
                    line += 1
                first, n_leaves = groups[group, tree, 0], groups[group, tree, 1]
                _find_leaves(splits, first, n_leaves, masks, from_leaf, leaf_numbers, 8 * tree)
            for k in range(len(layout.values)):
                block_totals = totals[layout.outputs[group] + k, start:stop]
                if len(layout.planes) and len(block_totals) == BLOCK_EVENTS:
                    for row in range(8):
                        add_eight_trees(block_totals, layout.planes, 8 * group, leaf_numbers, row)
                else:
                    _add_leaf_values(layout.values[k], groups[group], leaf_numbers, block_totals)


@inline
def _find_leaves(
    splits: Array,
    first_split: int,
    n_leaves: int,
    masks: UInt8,
    from_leaf: UInt8,
    leaf_numbers: UInt8,
    row: int,
) -> None:
    """Write each event's leaf in one tree, as one byte, into `leaf_numbers[row : row + 8]`."""
    for i in range(np.uint64(first_split), np.uint64(first_split + n_leaves - 1)):
        split = splits[i]
        a, b, k = split & 0xFF, (split >> 8 & 0xFF) + 1, split >> 16 & 0xFF
        goes_left = load(masks, split >> 32)
        store(from_leaf, k, select_bits(goes_left, load(from_leaf, b), load(from_leaf, a)))
    parity = repeat_byte(0)
    for bit in range(7, -1, -1):
        k = 1 << bit
        while k < n_leaves:
            parity = bitwise_xor(parity, load(from_leaf, k))
            k += 2 << bit
        store(leaf_numbers, row + bit, parity)
    transpose_bits(leaf_numbers, row)


@inline
def _add_leaf_values(values: Float64, group: Int64, leaf_numbers: UInt8, totals: Float64) -> None:
    """Add the leaf values of a group of eight trees to `totals`, of shape (n_events_in_block,)."""
    leaves, stride = leaf_numbers.reshape(-1), np.uint64(BLOCK_EVENTS)
    v0, v1 = np.uint64(group[0, 2]), np.uint64(group[1, 2])
    v2, v3 = np.uint64(group[2, 2]), np.uint64(group[3, 2])
    v4, v5 = np.uint64(group[4, 2]), np.uint64(group[5, 2])
    v6, v7 = np.uint64(group[6, 2]), np.uint64(group[7, 2])
    for event in range(np.uint64(len(totals))):
        total, index = totals[event], np.uint64(event)
        for first_value in (v0, v1, v2, v3, v4, v5, v6, v7):
            total += values[first_value + leaves[index]]
            index += stride
        totals[event] = total
