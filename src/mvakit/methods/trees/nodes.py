"""The records of tree growing: the binned events, the parameters, a node and a tree."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mvakit.arrays import Array, Bool, Int8, Int64, UInt8
from mvakit.methods.trees.sums import StatUnits
from mvakit.runtime.jit import inline, kernel

SQUARED_ERROR, GINI, ENTROPY, MISCLASSIFICATION = range(4)

NODE_DTYPE = np.dtype(
    [
        ("feature", "i4"),  # -1 at a leaf
        ("left", "i4"),  # the index of the left child; the right child follows it
        ("bin_threshold", "i2"),  # the last bin that goes left, or -1 for a categorical split
        ("missing_left", "?"),
        ("depth", "i4"),
        ("count", "i8"),  # the number of training events
        ("seed", "u8"),
        ("gain", "f8"),
        ("value", "f8"),  # the prediction, if the criterion is SQUARED_ERROR
        ("lower_bound", "f8"),  # the bounds on `value` that monotonic constraints impose
        ("upper_bound", "f8"),
        ("left_categories", "u1", 32),  # one bit for each bin, set if the bin goes left
    ],
    align=True,
)
_NODE_BYTES = np.dtype((np.void, NODE_DTYPE.itemsize))  # NumPy copies these faster than fields
NodeRecord = Any  # one element of NODE_DTYPE; inside a kernel its fields are attributes


class BinnedEvents(NamedTuple):
    """The training events, as the kernels read them."""

    by_row: UInt8  # bin codes, (n_events, n_features)
    by_column: UInt8  # the same codes, (n_features, n_events)
    categorical: Bool  # (n_features,)
    monotonic_cst: Int8  # (n_features,): +1 or -1 if the prediction must rise or fall, else 0
    stats: Int64  # (n_events, n_stats), as described in `sums`


class GrowthParams(NamedTuple):
    """The parameters that control the growth of one tree.

    With SQUARED_ERROR, a node's value is Σtarget / (Σweight + l2_regularization). That is a
    weighted mean, or in boosting a Newton step.
    """

    criterion: int
    max_depth: int
    min_samples_leaf: int
    max_features: int  # the number of features drawn at each node
    l2_regularization: float = 0.0
    gain_noise: float = 0.0  # the standard deviation of noise added to √gain of each split
    min_gain: float = 0.0


class BinnedTree(NamedTuple):
    """A tree whose splits refer to bin codes. Children are stored after their parent."""

    nodes: Array  # (n_nodes,) of NODE_DTYPE
    sums: Int64  # (n_nodes, n_stats): the statistics summed over each node's events
    units: StatUnits

    def select(self, keep: Bool) -> "BinnedTree":
        """The root and the nodes marked in `keep`. One that loses its children becomes a leaf."""
        nodes, sums = _select(self.nodes, self.sums, keep)
        return BinnedTree(nodes, sums, self.units)


@kernel
def _select(nodes: Array, sums: Int64, keep: Bool) -> tuple[Array, Int64]:
    new_index, n_kept = np.empty(len(nodes), np.int64), 0
    for index in range(len(nodes)):
        new_index[index] = n_kept
        n_kept += keep[index] or index == 0
    new_nodes, new_sums = np.empty(n_kept, NODE_DTYPE), np.empty((n_kept, sums.shape[1]), np.int64)
    for index in range(len(nodes)):
        if keep[index] or index == 0:
            new_nodes[new_index[index]] = nodes[index]
            for stat in range(sums.shape[1]):
                new_sums[new_index[index], stat] = sums[index, stat]
            node = new_nodes[new_index[index]]
            if node.feature >= 0 and keep[node.left]:
                node.left = new_index[node.left]
            else:
                node.feature, node.left = -1, 0
    return new_nodes, new_sums


def joined(trees: Sequence[Array]) -> Array:
    """The nodes of several trees in one array."""
    return np.concatenate([nodes.view(_NODE_BYTES) for nodes in trees]).view(NODE_DTYPE)


@inline
def goes_left(node: NodeRecord, code: int) -> bool:
    """Whether an event with this bin code goes to the left child."""
    if node.bin_threshold < 0:
        return (node.left_categories[code >> 3] >> (code & 7)) & 1 != 0
    return (code <= node.bin_threshold) & ((code != 0) | node.missing_left)


@inline
def max_descendants(count: int, depth: int, params: GrowthParams) -> int:
    """The largest number of descendants that a node of `count` events at this depth can have.

    Each node reserves that many places in the array of nodes, so threads never compete for one.
    """
    max_leaves = min(count // params.min_samples_leaf, 1 << min(params.max_depth - depth, 40))
    return 2 * max(max_leaves - 1, 0)


@inline
def random_bits(seed: int, counter: int) -> np.uint64:
    """64 random bits (SplitMix64). They depend on the arguments alone, not on earlier calls."""
    z = np.uint64(seed) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def random_index(bits: int, n: int) -> np.int64:
    """An integer from 0 to n - 1, made from 64 random bits."""
    return np.int64(((bits >> np.uint64(32)) * np.uint64(n)) >> np.uint64(32))
