"""Cost-complexity pruning (Breiman et al. 1984).

It keeps the subtree with the smallest sum of impurity and `cost_per_leaf` × the number of leaves.
"""

import numpy as np

from mvakit.arrays import Array, Float64, Int64
from mvakit.methods.trees.nodes import BinnedTree
from mvakit.runtime.jit import kernel


def prune(tree: BinnedTree, cost_per_leaf: float) -> BinnedTree:
    """Remove the branches that gain no more than `cost_per_leaf` for each leaf that they add."""
    if not cost_per_leaf:
        return tree
    return tree.select(
        _nodes_after_pruning(tree.nodes, cost_per_leaf) == np.arange(len(tree.nodes))
    )


def best_cost_per_leaf(
    tree: BinnedTree, values: Float64, leaves: Array, targets: Float64, w: Float64
) -> float:
    """The cost per leaf that gives the smallest squared error on validation events.

    `values` (n_nodes, n_outputs) are the tree's predictions. The validation events reach `leaves`
    and have `targets` (n_events, n_outputs). If several costs tie, the middle one is chosen.
    """
    gains = tree.nodes["gain"][tree.nodes["feature"] >= 0]
    if not (gains > 0).any():
        return 0.0
    costs = np.append(gains.max() * 2.0 ** (-np.arange(100) / 4), 0.0)
    reached, leaf_of_event = np.unique(leaves, return_inverse=True)
    sum_weights = np.bincount(leaf_of_event, w)[:, None]
    sum_targets = np.column_stack([np.bincount(leaf_of_event, w * column) for column in targets.T])
    errors = []
    for cost in costs:
        predicted = values[_nodes_after_pruning(tree.nodes, cost)[reached] if cost else reached]
        # This is Σw·(predicted - target)² without the constant Σw·target².
        errors.append(np.sum(predicted * (sum_weights * predicted - 2 * sum_targets)))
    ties = costs[errors == np.min(errors)]
    return float(ties[len(ties) // 2])


@kernel
def _nodes_after_pruning(nodes: Array, cost_per_leaf: float) -> Int64:
    """For each node, its own index if it survives, and else that of the new leaf above it."""
    net_gain = np.empty(len(nodes))  # of the best subtree below each node
    replacement = np.empty(len(nodes), np.int64)
    for i in range(len(nodes) - 1, -1, -1):
        node, net_gain[i], replacement[i] = nodes[i], 0.0, i
        if node.feature >= 0:
            if_kept = node.gain - cost_per_leaf + net_gain[node.left] + net_gain[node.left + 1]
            net_gain[i] = max(if_kept, 0.0)
    for i in range(len(nodes)):
        node = nodes[i]
        if node.feature >= 0 and (replacement[i] != i or net_gain[i] == 0):
            replacement[node.left] = replacement[node.left + 1] = replacement[i]
    return replacement
