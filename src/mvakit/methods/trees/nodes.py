"""A tree on binned events, and the rules by which it grows."""

from typing import Any, NamedTuple

import numpy as np

from mvakit.arrays import Array, Bool, Int64
from mvakit.jit import inline
from mvakit.methods.trees.sums import Units

SQUARES, GINI, ENTROPY, MISCLASSIFICATION = range(4)

NODE = np.dtype(
    [
        ("feature", "i4"),  # -1 at a leaf
        ("left", "i4"),  # the right child is the next node
        ("cut", "i2"),  # the last bin that goes left, or -1 if `members` lists those that do
        ("missing_left", "?"),
        ("depth", "i4"),
        ("count", "i8"),
        ("seed", "u8"),
        ("gain", "f8"),
        ("value", "f8"),  # by the criterion SQUARES, which keeps it from `low` to `high`
        ("low", "f8"),
        ("high", "f8"),
        ("members", "u1", 32),  # a bit for each bin
    ],
    align=True,
)
Node = Any  # one such record; in a kernel its fields are attributes


class Rules(NamedTuple):
    """With SQUARES a node's value is Σtarget / (Σweight + penalty): a mean, or a Newton step."""

    criterion: int
    max_depth: int
    min_leaf: int
    n_tried: int  # features drawn at each node
    penalty: float = 0.0
    noise: float = 0.0  # the spread of a random term added to the root of each cut's gain
    min_gain: float = 0.0


class Tree(NamedTuple):
    """Children come after their parent."""

    nodes: Array
    sums: Int64  # nodes by lanes
    units: Units

    def keeping(self, kept: Bool) -> "Tree":
        """Without the other nodes. One that loses its children becomes a leaf."""
        nodes = self.nodes.compress(kept)
        splits = (nodes["feature"] >= 0) & kept.take(nodes["left"], mode="clip")
        nodes["feature"][~splits] = -1
        nodes["left"] = splits * (kept.cumsum() - 1).take(nodes["left"], mode="clip")
        return Tree(nodes, self.sums.compress(kept, axis=0), self.units)


@inline
def goes_left(node: Node, code: int) -> bool:
    if node.cut < 0:
        return (node.members[code >> 3] >> (code & 7)) & 1 != 0
    return node.missing_left if code == 0 else code <= node.cut


@inline
def n_descendants(count: int, depth: int, rules: Rules) -> int:
    """The most that a node can have. Each reserves as many places, so any thread can grow it."""
    leaves = min(count // rules.min_leaf, 1 << min(rules.max_depth - depth, 40))
    return 2 * max(leaves - 1, 0)


@inline
def scrambled(seed: int, number: int) -> np.uint64:
    """Random 64 bits for each seed and number (SplitMix64), in whatever order they are drawn."""
    z = np.uint64(seed) + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def below(bits: int, n: int) -> np.int64:
    """A number from 0 to n - 1, from random bits."""
    return np.int64(((bits >> np.uint64(32)) * np.uint64(n)) >> np.uint64(32))
