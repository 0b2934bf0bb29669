"""Cost-complexity pruning: the subtree of least impurity + price × leaves (Breiman et al. 1984)."""

import numpy as np

from mvakit.arrays import Array, Float64, Int64
from mvakit.jit import kernel
from mvakit.methods.trees.nodes import Tree


def pruned(tree: Tree, price: float) -> Tree:
    """Without the branches that gain no more than `price` for each leaf that they add."""
    if not price:
        return tree
    return tree.keeping(_stand_ins(tree.nodes, price) == np.arange(len(tree.nodes)))


def best_price(tree: Tree, values: Float64, leaves: Array, truth: Float64, w: Float64) -> float:
    """The price that gives the least squared error on other events, which reach these leaves.

    `values` is nodes by outputs, and `truth` events by outputs. Ties go to the smaller tree.
    """
    gains = tree.nodes["gain"][tree.nodes["feature"] >= 0]
    if not (gains > 0).any():
        return 0.0
    prices = np.append(gains.max() * 2.0 ** (-np.arange(100) / 4), 0.0)
    reached, index = np.unique(leaves, return_inverse=True)
    weights = np.bincount(index, w)[:, None]
    sums = np.column_stack([np.bincount(index, w * column) for column in truth.T])
    errors = []
    for price in prices:
        said = values[_stand_ins(tree.nodes, price)[reached] if price else reached]
        errors.append(np.sum(said * (weights * said - 2 * sums)))
    ties = prices[errors == np.min(errors)]
    return float(ties[len(ties) // 2])


@kernel
def _stand_ins(nodes: Array, price: float) -> Int64:
    """For each node itself if it stays, and else the new leaf above it."""
    profit = np.empty(len(nodes))
    stand_ins = np.empty(len(nodes), np.int64)
    for at in range(len(nodes) - 1, -1, -1):
        node, profit[at], stand_ins[at] = nodes[at], 0.0, at
        if node.feature >= 0:
            profit[at] = max(node.gain - price + profit[node.left] + profit[node.left + 1], 0.0)
    for at in range(len(nodes)):
        node = nodes[at]
        if node.feature >= 0 and (stand_ins[at] != at or profit[at] == 0):
            stand_ins[node.left] = stand_ins[node.left + 1] = stand_ins[at]
    return stand_ins
