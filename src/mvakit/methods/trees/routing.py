"""Sending binned events down a tree. `by_column` holds their codes, (n_features, n_events)."""

import numpy as np

from mvakit.arrays import Array, UInt8
from mvakit.methods.trees.nodes import NodeRecord, goes_left
from mvakit.runtime.jit import inline, kernel, without_allocation

_BLOCK_SIZE = 4096


@without_allocation
def partition(
    node: NodeRecord, by_column: UInt8, sample_indices: Array, buffer: Array, is_left: UInt8
) -> np.int64:
    """Move the events that go left to the front of `sample_indices`, and return their number.

    Each side keeps its order. `buffer`, at least as long as `sample_indices`, and `is_left`, with
    an entry for each code, are working space.
    """
    codes = by_column[node.feature]
    for code in range(256):
        is_left[code] = goes_left(node, code)
    n_left = np.uint64(0)
    for i in range(len(sample_indices)):
        # Writing the event to both sides avoids a branch. The wrong copy is overwritten later.
        event = sample_indices[i]
        sample_indices[n_left] = buffer[np.uint64(i) - n_left] = event
        n_left += is_left[codes[event]]
    right = sample_indices[np.int64(n_left) :]
    for i in range(len(right)):
        right[i] = buffer[i]
    return np.int64(n_left)


@kernel
def find_leaves(nodes: Array, by_column: UInt8, start: int, leaves: Array) -> None:
    """Write to `leaves[i]` the index of the leaf that event `start + i` reaches.

    For a small tree without categorical splits, it applies each split to a whole block of events.
    That vectorises, and so is faster than following each event down the tree.
    """
    by_blocks = len(nodes) <= 256
    for node in nodes:
        by_blocks = by_blocks and (node.feature < 0 or node.bin_threshold >= 0)
    current_nodes, on_the_way = np.empty(_BLOCK_SIZE, np.uint8), np.empty(_BLOCK_SIZE, np.uint32)
    for first in range(0, len(leaves), _BLOCK_SIZE):
        block = leaves[first : first + _BLOCK_SIZE]
        if not by_blocks:
            _descend_together(nodes, by_column, start + first, block, on_the_way)
            continue
        for i in range(_BLOCK_SIZE):
            current_nodes[i] = 0
        for index in range(len(nodes)):
            if nodes[index].feature >= 0:
                codes = by_column[nodes[index].feature][start + first : start + first + len(block)]
                _apply_split(current_nodes, np.uint8(index), nodes[index], codes)
        for i in range(len(block)):
            block[i] = current_nodes[i]


@inline
def _descend_together(
    nodes: Array, by_column: UInt8, start: int, leaves: Array, on_the_way: Array
) -> None:
    """All events take one step at a time, so that none waits for another's node to load."""
    for i in range(len(leaves)):
        leaves[i], on_the_way[i] = 0, i
    n_on_the_way = np.uint64(len(leaves))
    while n_on_the_way:
        n_before, n_on_the_way = n_on_the_way, np.uint64(0)
        for k in range(n_before):
            i = on_the_way[n_on_the_way] = on_the_way[k]
            node = nodes[leaves[i]]
            code = by_column[np.uint64(node.feature), np.uint64(start + i)]
            child = leaves[i] = np.uint32(node.left + 1 - goes_left(node, code))
            n_on_the_way += np.uint64(nodes[child].feature >= 0)


@inline
def _apply_split(current_nodes: UInt8, node_index: int, node: NodeRecord, codes: UInt8) -> None:
    """Move the events that are at this node to its children. Both arrays are (n_events,)."""
    # If missing values go right, subtracting 1 wraps their code 0 around to 255.
    shift = np.uint8(not node.missing_left)
    threshold = np.uint8(node.bin_threshold - shift)
    left, right = np.uint8(node.left), np.uint8(node.left + 1)
    for i in range(len(codes)):
        child = left if np.uint8(codes[i] - shift) <= threshold else right
        current_nodes[i] = child if current_nodes[i] == node_index else current_nodes[i]
