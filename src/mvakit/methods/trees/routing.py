"""Binned events down a tree."""

import numpy as np

from mvakit.arrays import Array, UInt8
from mvakit.jit import inline, kernel
from mvakit.methods.trees.nodes import Node, goes_left

_BLOCK = 4096


@kernel
def partition(node: Node, by_column: UInt8, rows: Array, spare: Array) -> np.int64:
    """Move the rows that go left to the front, keeping their order. Returns their number."""
    column = by_column[node.feature]
    sides = np.empty(256, np.uint8)
    for code in range(256):
        sides[code] = goes_left(node, code)
    n_left = np.uint64(0)
    for i in range(len(rows)):
        row = rows[i]
        rows[n_left] = spare[np.uint64(i) - n_left] = row
        n_left += sides[column[row]]
    right = rows[np.int64(n_left) :]
    for i in range(len(right)):
        right[i] = spare[i]
    return np.int64(n_left)


@kernel
def find_leaves(nodes: Array, by_column: UInt8, start: int, leaves: Array) -> None:
    """The leaf of each event from `start` on."""
    small = len(nodes) <= 256
    for node in nodes:
        small = small and (node.feature < 0 or node.cut >= 0)
    if not small:
        for i in range(len(leaves)):
            node, at = nodes[0], 0
            while node.feature >= 0:
                at = node.left + (not goes_left(node, by_column[node.feature, start + i]))
                node = nodes[at]
            leaves[i] = at
        return
    places = np.empty(_BLOCK, np.uint8)
    for first in range(0, len(leaves), _BLOCK):
        found = leaves[first : first + _BLOCK]
        for i in range(_BLOCK):
            places[i] = 0
        for at in range(len(nodes)):
            if nodes[at].feature >= 0:
                codes = by_column[nodes[at].feature][start + first : start + first + len(found)]
                _descend(places, np.uint8(at), nodes[at], codes)
        for i in range(len(found)):
            found[i] = places[i]


@inline
def _descend(places: UInt8, at: int, node: Node, codes: UInt8) -> None:
    """Testing all events at each node is quicker than following each, for it works on vectors."""
    shift = np.uint8(not node.missing_left)  # wraps bin 0 round to the far right
    cut, left, right = np.uint8(node.cut - shift), np.uint8(node.left), np.uint8(node.left + 1)
    for i in range(len(codes)):
        child = left if np.uint8(codes[i] - shift) <= cut else right
        places[i] = child if places[i] == at else places[i]
