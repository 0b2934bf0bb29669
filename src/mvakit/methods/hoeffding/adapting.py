"""Find the branches of a Hoeffding tree that a drift has made stale, and renew them.

Each event is tested before it is learned. If it gets the probabilities p and its class is y, then
Σp² − p[y] is zero on average while the tree is right, and positive where it promises too much.
Every node keeps a cumulative sum of this deficit, which starts again whenever it falls below zero
(Page's CUSUM). So a node's sums cover the events since the likeliest time of a change.

The procedure is ours. `benchmarks/drifting.py` compares it with Bifet and Gavaldà's adaptive tree.
"""

import numpy as np

from mvakit.arrays import Array, Bool, Float64, Int32, Int64
from mvakit.methods.hoeffding import growth, tracking
from mvakit.methods.hoeffding.growth import DEPTH, LEFT, N_SEEN, NEXT_ATTEMPT, SLOT, GrowingTree
from mvakit.runtime.jit import kernel

# The columns of `GrowingTree.tests`, all of them sums over weighted events. They are followed by
# the weight of each class, and then by the predicted weight of each.
WEIGHT, DEFICIT, VARIANCE, SQUARED_PURITY = range(4)
_SLACK = 0.003  # the mean deficit that is put down to the fluctuations of young leaves
_STALE, _SUSPECT = 5.0, 1.5  # in standard deviations
_NEGLIGIBLE_SHARE = 0.1  # a child with less of its parent's events has no say


def n_test_sums(n_classes: int) -> int:
    return 4 + 2 * n_classes


@kernel
def stale_nodes(tree: GrowingTree, leaves: Array, p: Float64, y: Int32, w: Float64) -> Int64:
    """Test the predictions `p` for events in these `leaves`. Return stale nodes, parents first."""
    n_nodes, n_classes = tree.n_nodes[0], p.shape[1]
    new = np.zeros((n_nodes, tree.tests.shape[1]))
    for event in range(len(y)):
        leaf, weight, squared = leaves[event], w[event], 0.0
        for k in range(n_classes):
            squared += p[event, k] ** 2
            new[leaf, 4 + n_classes + k] += weight * p[event, k]
        deficit = weight * (squared - p[event, y[event]])
        new[leaf, WEIGHT] += weight
        new[leaf, DEFICIT] += deficit
        new[leaf, VARIANCE] += deficit**2
        new[leaf, SQUARED_PURITY] += weight * squared
        new[leaf, 4 + y[event]] += weight
    sigmas, is_stale = np.zeros(n_nodes), np.zeros(n_nodes, np.bool_)
    for node in range(n_nodes - 1, -1, -1):  # children come after their parent
        left, sums = tree.nodes[node, LEFT], tree.tests[node]
        for k in range(len(sums)):
            if left:
                new[node, k] = new[left, k] + new[left + 1, k]
            sums[k] += new[node, k]
        excess = sums[DEFICIT] - _SLACK * sums[WEIGHT]
        if excess <= 0 or sums[WEIGHT] <= 0:
            for k in range(len(sums)):
                sums[k] = 0.0
            continue
        sigmas[node] = excess / np.sqrt(sums[VARIANCE])
        is_stale[node] = sigmas[node] > _STALE
        # Where one child is sound, the fault lies further down.
        for child in range(left, left + 2 if left else 0):
            has_a_say = new[child, WEIGHT] >= _NEGLIGIBLE_SHARE * new[node, WEIGHT]
            if has_a_say and sigmas[child] < _SUSPECT:
                is_stale[node] = False
    return np.flatnonzero(is_stale)


def is_useless(sums: Float64) -> bool:
    """Whether a branch has lately done no better than one purity for all its events would have."""
    weight = sums[WEIGHT]
    found, predicted = np.split(sums[4:] / weight, 2)
    squared_error = 1 + (2 * sums[DEFICIT] - sums[SQUARED_PURITY]) / weight
    return bool(squared_error - np.sum((found - predicted) ** 2) >= 1 - found @ found - 1e-9)


def renew(
    tree: GrowingTree, stale: Int64, grace_period: int, priors: Float64, unit: float, is_lost: bool
) -> None:
    """Make a leaf of each useless branch, and let other stale ones forget most of their events.

    The tests count weights in this `unit`. With `is_lost`, each of them counts as useless.
    """
    nodes = tree.nodes
    is_kept, is_done = np.ones(tree.n_nodes[0], bool), np.zeros(tree.n_nodes[0], bool)
    for node in stale:
        if is_done[node]:
            continue
        branch = _branch(nodes, node)
        leaves = branch[nodes[branch, LEFT] == 0]
        for slot in nodes[leaves, SLOT]:
            growth.flush_queue(tree, slot)
        if is_lost or is_useless(tree.tests[node]):
            leaves, factor = _cut_back(tree, branch, leaves), 0.0
            is_kept[branch[1:]] = False
        else:  # the old events keep as much weight as those that have contradicted them
            recent = unit * tree.tests[node, WEIGHT]
            factor = recent / max(tree.totals[leaves, :-1].sum(), 2 * recent)
        tree.totals[leaves] *= factor
        tree.histograms[nodes[leaves, SLOT]] *= factor
        tree.terms[nodes[leaves, SLOT], tracking.VARIANCE] = priors[1]
        if node == 0:
            tree.shared[tracking.VARIANCE] = priors[0]
        nodes[leaves, N_SEEN], nodes[leaves, NEXT_ATTEMPT] = 0, grace_period
        tree.tests[branch], tree.tests[_ancestors(nodes[: len(is_kept)], node)] = 0, 0
        is_done[branch] = True
    if not is_kept.all():
        _close_gaps(tree, is_kept)


def _cut_back(tree: GrowingTree, branch: Int64, leaves: Int64) -> Int64:
    """Make the first node of a branch a leaf that knows nothing, and return it."""
    slot = tree.nodes[leaves[0], SLOT]
    tree.nodes[branch[0], LEFT], tree.nodes[branch[0], SLOT] = 0, slot
    if branch[0] == 0:
        tree.shared[tracking.MEAN] = 0.0
    tree.terms[slot, tracking.MEAN] = -tree.shared[tracking.MEAN]
    return branch[:1]


def _branch(nodes: Int64, node: int) -> Int64:
    """The node, and then all those below it."""
    levels = [np.array([node])]
    while len(left := (children := nodes[levels[-1], LEFT])[children > 0]):
        levels.append(np.r_[left, left + 1])
    return np.concatenate(levels)


def _ancestors(nodes: Int64, node: int) -> list[int]:
    found = []
    for _ in range(nodes[node, DEPTH]):
        left = node - 1 + node % 2  # left children have odd numbers
        node = int(np.argmax(nodes[:, LEFT] == left))
        found.append(node)
    return found


def _close_gaps(tree: GrowingTree, is_kept: Bool) -> None:
    """Number the remaining nodes and leaves in a row, and clear the room behind them."""
    n_before, n_nodes = len(is_kept), int(is_kept.sum())
    for array in tree.nodes, tree.totals, tree.tests:
        array[:n_nodes], array[n_nodes:n_before] = array[:n_before][is_kept], 0
    nodes = tree.nodes[:n_nodes]
    nodes[:, LEFT] = (np.cumsum(is_kept) - 1)[nodes[:, LEFT]]
    leaves = np.flatnonzero(nodes[:, LEFT] == 0)
    # Only the leaves whose slots now lie beyond the end have to move.
    moving = leaves[nodes[leaves, SLOT] >= len(leaves)]
    free = np.setdiff1d(np.arange(len(leaves)), nodes[leaves, SLOT])
    for array in tree.by_leaf:
        array[free] = array[nodes[moving, SLOT]]
        array[len(leaves) : (n_before + 1) // 2] = 0
    nodes[moving, SLOT], tree.n_nodes[0] = free, n_nodes
