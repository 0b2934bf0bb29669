"""Large trees: a block of events goes down one tree together, a level at a time.

The events' steps do not wait for each other, so the processor overlaps their cache misses, and no
branch depends on an event. Siblings lie side by side, and the children of the one that training
events reached more often follow at once: the usual paths are a few cache lines long.
"""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int32
from mvakit.jit import inline, kernel
from mvakit.predictors.trees.nodes import Nodes, leaf_counts, splits_by_level

_VALUES_A_BLOCK = 1 << 17  # half of a second-level cache of 1 MB
_MOST_EVENTS = 4096
_LEVELS_A_SWEEP = 4  # between sweeps that drop the events which have reached a leaf


class Deep(NamedTuple):
    """A node is three numbers: its cut's key, twice its feature plus a shift, and its left child.

    Keys are unsigned integers in the order of their floats, and 0 for NaN. Where NaN goes right,
    the shift is 1 and is taken off both keys, so that NaN wraps round to the top. A leaf is its
    own left child, and its cut is the highest.
    """

    nodes: Array
    values: Float64
    starts: Int32
    output: Int32

    def add(self, x: Float32, out: Float64) -> None:
        """Add the trees' values to `out`."""
        step = min(max(_VALUES_A_BLOCK // x.shape[1], 256), _MOST_EVENTS)
        for start in range(0, len(x), step):
            _add(_keys(x[start : start + step].view(np.uint32)), self, out[start : start + step])


def deep_layout(nodes: Nodes) -> Deep | None:
    """None for a forest that does not suit this kernel."""
    if len(nodes.special):
        return None
    place, split = _places(nodes), nodes.feature >= 0
    cuts = (nodes.threshold + np.float32(0)).view(np.uint32)[:, None]  # -0 becomes +0
    cuts.flags.writeable = False
    shift = ~nodes.missing_left & split
    table, values = np.empty((len(place), 3), np.uint32), np.empty_like(nodes.value)
    table[place, 0] = np.where(split, _keys(cuts) - shift, np.uint32(2**32 - 1))
    table[place, 1] = 2 * nodes.feature * split + shift
    table[place, 2] = np.where(split, place[nodes.left * split], place)
    values[place] = nodes.value
    return Deep(table.ravel(), values, nodes.starts, nodes.output)


def _places(nodes: Nodes) -> Array:
    levels = splits_by_level(nodes)
    below = 2 * leaf_counts(nodes, levels) - 2  # the number of nodes under each
    place = np.arange(len(below))
    children_at = place + 1
    for level in levels:
        left, right, pair = nodes.left[level], nodes.right[level], children_at[level]
        place[left], place[right] = pair, pair + 1
        right_first = nodes.cover[right] > nodes.cover[left]
        children_at[left] = pair + 2 + below[right] * right_first
        children_at[right] = pair + 2 + below[left] * ~right_first
    return place


@kernel
def _keys(bits: Array) -> Array:
    flat, keys = bits.reshape(-1), np.empty(bits.size, np.uint32)
    for i in range(len(flat)):
        key = ~flat[i] if flat[i] >> 31 else flat[i] | 0x80000000
        keys[i] = 0 if flat[i] & 0x7FFFFFFF > 0x7F800000 else key
    return keys


@kernel
def _add(keys: Array, layout: Deep, out: Float64) -> None:
    """Indices are unsigned, so that Numba does not test each for a negative value."""
    nodes, values, n = layout.nodes, layout.values, len(out)
    at, events, leaves = np.empty(n, np.uint32), np.empty(n, np.uint32), np.empty(n, np.uint32)
    width = np.uint64(len(keys) // n)
    for tree in range(len(layout.output)):
        for event in range(n):
            at[event], events[event] = layout.starts[tree], event
        walking = np.uint64(n)
        while walking:
            for _ in range(_LEVELS_A_SWEEP):
                for i in range(walking):
                    at[i] = _child(nodes, at[i], keys, events[i] * width)
            kept = np.uint64(0)
            for i in range(walking):
                node, event = at[i], events[i]
                leaves[event], at[kept], events[kept] = node, node, event
                kept += np.uint64(nodes[np.uint64(3) * node + np.uint64(2)] != node)
            walking = kept
        for k in range(values.shape[1]):
            column = np.uint64(layout.output[tree] + k)
            for event in range(n):
                out[event, column] += values[leaves[event], k]


@inline
def _child(nodes: Array, node: int, keys: Array, row: int) -> int:
    one, at = np.uint64(1), np.uint64(3) * node
    test = np.uint64(nodes[at + one])
    key = np.uint32(keys[row + (test >> one)] - (test & one))
    return nodes[at + one + one] + np.uint32(key > nodes[at])
