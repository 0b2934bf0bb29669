"""Small trees of any shape: every node on 512 events at once, with no branch on an event.

Number a tree's leaves from the left. Each split stands between two neighbouring leaves, k - 1 and
k, and its mask P[k] holds the events that end in leaf k or past it. If the split leads to the
leaves from a up to b, then P[k] is P[b] for events that it would send left and P[a] for the rest:
one instruction. Bit i of an event's leaf number is the parity of P[k] over the multiples k of 2^i.
"""

from typing import Any, NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int64, UInt8
from mvakit.jit import inline, kernel
from mvakit.predictors.trees.masks import BLOCK, Tests, fill_masks, tests_of
from mvakit.predictors.trees.nodes import Nodes, leaf_counts, splits_by_level
from mvakit.predictors.trees.vectors import (
    both,
    differ,
    down,
    empty_rows,
    load,
    repeated,
    store,
    up,
)

MOST_LEAVES = 256  # a leaf's number is one byte
_MOST_MASKS = 1 << 19  # 32 MB a thread
_GROUP = 8  # trees whose values are added in one pass over the events


class Shallow(NamedTuple):
    tests: Tests
    steps: Array  # without NaN and with, by split in order of tree and level: mask, a, b, k
    trees: Int64  # by group and member: first step, number of leaves, first leaf's place in values
    outputs: Int64  # of each group
    values: Float64  # by output of a leaf, then by leaf

    def add(self, x: Float32, out: Float64) -> None:
        """Add the trees' values to `out`."""
        room = empty_rows(self.tests.n_masks), empty_rows(MOST_LEAVES + 1), empty_rows(8 * _GROUP)
        _add(x, self, *room, out)


def shallow_layout(nodes: Nodes) -> Shallow | None:
    """None for a forest that does not suit this kernel."""
    n_leaves = (np.diff(nodes.starts).astype(np.int64) + 1) // 2
    if n_leaves.max(initial=0) > MOST_LEAVES or nodes.linear.any():
        return None
    levels = splits_by_level(nodes)
    counts, first = leaf_counts(nodes, levels), np.zeros(len(nodes.feature), np.int64)
    for level in levels:
        first[nodes.left[level]] = first[level]
        first[nodes.right[level]] = first[level] + counts[nodes.left[level]]
    owner = np.repeat(np.arange(len(n_leaves)), np.diff(nodes.starts))
    splits = np.concatenate([np.empty(0, np.int64), *levels])
    splits = splits[np.argsort(owner[splits], kind="stable")]
    tests, masks = tests_of(nodes, splits)
    if tests.n_masks > _MOST_MASKS:
        return None
    end = first[splits] + counts[splits]
    end[end == n_leaves[owner[splits]]] = MOST_LEAVES  # no event is past the last leaf
    steps = [np.c_[mask, first[splits], end, first[nodes.right[splits]]] for mask in masks]
    places, leaves = np.cumsum(n_leaves) - n_leaves, np.flatnonzero(nodes.feature < 0)
    values = np.full((nodes.value.shape[1], len(leaves) + 1), -0.0)
    values[:, places[owner[leaves]] + first[leaves]] = nodes.value[leaves].T
    trees = np.c_[places - np.arange(len(places)), n_leaves, places]
    filler = [0, 1, len(leaves)]  # a tree of one leaf, whose -0.0 changes no bit of any sum
    groups, outputs = _groups(nodes)
    return Shallow(
        tests, np.array(steps, np.uint32), np.vstack([trees, filler])[groups], outputs, values
    )


def _groups(nodes: Nodes) -> tuple[Int64, Int64]:
    """Trees of one output, filled up with -1. Each output keeps the order of its own trees."""
    order = np.arange(len(nodes.output))
    if nodes.value.shape[1] == 1:
        order = np.argsort(nodes.output, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(nodes.output[order])) + 1)
    padded = np.concatenate([np.r_[run, np.full(-len(run) % _GROUP, -1)] for run in runs])
    groups = padded.reshape(-1, _GROUP)
    return groups, nodes.output[groups[:, 0]].astype(np.int64)


@kernel
def _add(
    x: Float32, layout: Shallow, masks: UInt8, past: UInt8, found: UInt8, out: Float64
) -> None:
    trees, values, leaves = layout.trees, layout.values, found.reshape(-1)
    totals = np.empty((out.shape[1], BLOCK))
    store(past, 0, repeated(255))
    store(past, MOST_LEAVES, repeated(0))
    for start in range(0, len(x), BLOCK):
        n = min(BLOCK, len(x) - start)
        steps = layout.steps[1 if fill_masks(x[start : start + n], layout.tests, masks) else 0]
        for output in range(len(totals)):
            for event in range(n):
                totals[output, event] = out[start + event, output]
        for group in range(len(trees)):
            for member in range(_GROUP):
                first, n_leaves = trees[group, member, 0], trees[group, member, 1]
                _split(steps, first, n_leaves, masks, past)
                _number(past, n_leaves, found, 8 * member)
            for k in range(len(values)):
                _gather(values[k], trees[group], leaves, n, totals[layout.outputs[group] + k])
        for output in range(len(totals)):
            for event in range(n):
                out[start + event, output] = totals[output, event]


@inline
def _choose(mask: Any, where_set: Any, elsewhere: Any) -> Any:
    return differ(elsewhere, both(mask, differ(where_set, elsewhere)))


@inline
def _split(steps: Array, first: int, n_leaves: int, masks: UInt8, past: UInt8) -> None:
    flat = steps.reshape(-1)
    for step in range(np.uint64(first), np.uint64(first + n_leaves - 1)):
        at = np.uint64(4) * step
        mask, a = flat[at], flat[at + np.uint64(1)]
        b, k = flat[at + np.uint64(2)], flat[at + np.uint64(3)]
        store(past, k, _choose(load(masks, mask), load(past, b), load(past, a)))


@inline
def _number(past: UInt8, n_leaves: int, found: UInt8, row: int) -> None:
    """From the masks to each event's leaf as a byte: its bits, then their 8 by 8 transpose."""
    b7 = _parity(past, n_leaves, 128, repeated(0))
    b6 = _parity(past, n_leaves, 64, b7)
    b5 = _parity(past, n_leaves, 32, b6)
    b4 = _parity(past, n_leaves, 16, b5)
    b3 = _parity(past, n_leaves, 8, b4)
    b2 = _parity(past, n_leaves, 4, b3)
    b1 = _parity(past, n_leaves, 2, b2)
    b0 = _parity(past, n_leaves, 1, b1)
    (b0, b4), (b1, b5) = _swap(b0, b4, 4, 0x0F), _swap(b1, b5, 4, 0x0F)
    (b2, b6), (b3, b7) = _swap(b2, b6, 4, 0x0F), _swap(b3, b7, 4, 0x0F)
    _store_four(found, row, b0, b1, b2, b3)
    _store_four(found, row + 4, b4, b5, b6, b7)


@inline
def _parity(past: UInt8, n_leaves: int, unit: int, of_even_multiples: Any) -> Any:
    bits, k = of_even_multiples, unit
    while k < n_leaves:
        bits = differ(bits, load(past, k))
        k += 2 * unit
    return bits


@inline
def _swap(a: Any, b: Any, shift: int, low: int) -> tuple[Any, Any]:
    return _choose(repeated(low), a, up(b, shift)), _choose(repeated(low), down(a, shift), b)


@inline
def _store_four(found: UInt8, row: int, a: Any, b: Any, c: Any, d: Any) -> None:
    (a, c), (b, d) = _swap(a, c, 2, 0x33), _swap(b, d, 2, 0x33)
    (a, b), (c, d) = _swap(a, b, 1, 0x55), _swap(c, d, 1, 0x55)
    store(found, row, a)
    store(found, row + 1, b)
    store(found, row + 2, c)
    store(found, row + 3, d)


@inline
def _gather(values: Float64, group: Int64, leaves: UInt8, n: int, total: Float64) -> None:
    v0, v1, v2, v3 = (
        values[group[0, 2] :],
        values[group[1, 2] :],
        values[group[2, 2] :],
        values[group[3, 2] :],
    )
    v4, v5, v6, v7 = (
        values[group[4, 2] :],
        values[group[5, 2] :],
        values[group[6, 2] :],
        values[group[7, 2] :],
    )
    for e in range(n):
        s = total[e] + v0[leaves[e]] + v1[leaves[e + BLOCK]] + v2[leaves[e + 2 * BLOCK]]
        s = s + v3[leaves[e + 3 * BLOCK]] + v4[leaves[e + 4 * BLOCK]] + v5[leaves[e + 5 * BLOCK]]
        total[e] = s + v6[leaves[e + 6 * BLOCK]] + v7[leaves[e + 7 * BLOCK]]
