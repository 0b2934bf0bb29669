"""What the leaves of a Hoeffding tree predict: their purities, refined by naive Bayes.

Naive Bayes adds a term for each feature to the logarithm of a leaf's purity. Each term is stored as
a tree of its own, a copy of the Hoeffding tree with eight cells of one feature below each leaf. So
the result is an ordinary forest, which every export knows.
"""

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int64
from mvakit.methods.hoeffding import growth
from mvakit.methods.hoeffding.growth import GrowingTree
from mvakit.methods.hoeffding.tracking import MEAN, N_CELLS, by_cell
from mvakit.predictors.base import Predictor
from mvakit.predictors.links import with_probabilities
from mvakit.predictors.trees.assemble import TreeArrays, assemble
from mvakit.runtime.jit import kernel

_N_TERMS = 8  # each leaf uses this many features, those that separate best in it
_DAMPING = 0.6  # correlated features say the same thing several times
_SMALLEST_PURITY = 1e-7

# The tree below a leaf. Node 0 sends missing values to node 16. Below it, node i has the children
# 2i and 2i + 1, so that the cells are the nodes 8 to 15.
CELL_DEPTH = 4
_LEFT, _RIGHT = np.r_[1, 2:16:2, [0] * 9], np.r_[16, 3:16:2, [0] * 9]
_LAST_CELL_ON_THE_LEFT = np.r_[7, 3, 1, 5, 0, 2, 4, 6, [0] * 9]


def to_predictor(
    tree: GrowingTree, edges: Float32, class_totals: Float64, smoothing: float, naive_bayes: bool
) -> Predictor:
    """A predictor of each class's probability, or the second's of two."""
    main, purity = _main_tree(tree, edges, class_totals, smoothing)
    if not naive_bayes:
        return assemble([main], len(edges), np.zeros(np.shape(main.value)[1]))
    features, terms = _naive_bayes(tree, edges, purity, smoothing)
    return _with_terms(main._replace(value=_log_odds(purity)), tree, edges, features, terms)


def adaptive_predictor(tree: GrowingTree, edges: Float32, class_totals: Float64) -> Predictor:
    """The same for the logistic leaves of `tracking`, which have a term for every feature."""
    main, _ = _main_tree(tree, edges, class_totals, 0.0)
    slots = tree.nodes[: tree.n_nodes[0], growth.SLOT]
    constants, terms = by_cell(tree, slots[is_leaf := np.less(main.feature, 0)])
    values = np.zeros((len(slots), constants.shape[1]))
    values[is_leaf] = constants
    features = np.tile(np.arange(len(edges)), (len(terms), 1))
    return _with_terms(main._replace(value=values), tree, edges, features, terms)


def start_tracking(
    tree: GrowingTree, edges: Float32, class_totals: Float64, smoothing: float, naive_bayes: bool
) -> None:
    """Set the terms of `tracking`, so that they predict what `to_predictor` does."""
    main, purity = _main_tree(tree, edges, class_totals, smoothing)
    leaves = np.flatnonzero(np.less(main.feature, 0))
    slots, means = tree.nodes[leaves, growth.SLOT], np.moveaxis(tree.terms[:, MEAN], 1, -1)
    means[slots, -1, 0] = _log_odds(purity[leaves])
    if naive_bayes:
        features, terms = _naive_bayes(tree, edges, purity, smoothing)
        means[slots[:, None], features, : N_CELLS + 1] = terms


def _main_tree(
    tree: GrowingTree, edges: Float32, class_totals: Float64, smoothing: float
) -> tuple[TreeArrays, Float64]:
    """The tree that predicts the purities, and those of all classes in each node."""
    nodes, totals = tree.nodes[: tree.n_nodes[0]], tree.totals[: tree.n_nodes[0]].copy()
    feature, left = nodes[:, growth.FEATURE], nodes[:, growth.LEFT]
    totals[0, :-1] = class_totals
    purity = _purities(totals, left, smoothing)
    main = TreeArrays(
        feature=np.where(left > 0, feature, -1),
        threshold=edges[feature, nodes[:, growth.SPLIT_BIN]],
        left=left,
        right=left + 1,
        value=purity[:, 1:] if len(class_totals) == 2 else purity,
        missing_left=nodes[:, growth.MISSING_LEFT],
        cover=totals[:, :-1].sum(axis=1),
    )
    return main, purity


def _naive_bayes(
    tree: GrowingTree, edges: Float32, purity: Float64, smoothing: float
) -> tuple[Int64, Float64]:
    leaves = np.flatnonzero(tree.nodes[: tree.n_nodes[0], growth.LEFT] == 0)
    cell_of_bin, _ = cells_of_bins(edges, tree.histograms.shape[2] - 1)
    sums = _cell_sums(tree, tree.nodes[leaves, growth.SLOT], cell_of_bin)
    return _best_terms(sums, purity[leaves], smoothing)


def _with_terms(
    main: TreeArrays, tree: GrowingTree, edges: Float32, features: Int64, terms: Float64
) -> Predictor:
    _, cell_edges = cells_of_bins(edges, tree.histograms.shape[2] - 1)
    trees, base = [main], np.zeros(terms.shape[-1])
    for k in range(features.shape[1]):
        trees.append(_with_cells(main, features[:, k], cell_edges[features[:, k]], terms[:, k]))
    return with_probabilities(assemble(trees, len(edges), base))


def _purities(totals: Float64, left: Array, smoothing: float) -> Float64:
    """Each node's class probabilities, smoothed with `smoothing` events at its parent's.

    A node stops counting events once it has split, so the `totals` of the inner nodes below the
    root are first replaced by the sums over their leaves.
    """
    levels = [np.flatnonzero(left[:1])]
    while len(levels[-1]):
        children = np.r_[left[levels[-1]], left[levels[-1]] + 1]
        levels.append(children[left[children] > 0])
    for splits in reversed(levels[1:]):
        totals[splits] = totals[left[splits]] + totals[left[splits] + 1]
    purity = np.empty_like(totals[:, :-1])
    purity[0] = np.maximum(totals[0, :-1], 0) / np.maximum(totals[0, :-1], 0).sum()
    for splits in levels:
        for side in (left[splits], left[splits] + 1):
            purity[side] = _smoothed(totals[side], purity[splits], smoothing)
    return np.minimum(purity, 1)


def _smoothed(sums: Float64, prior: Float64, smoothing: float) -> Float64:
    """The class fractions of `sums` (..., n_sums), mixed with so many events at the `prior`.

    A negative class total counts as zero.
    """
    clipped, weight = np.maximum(sums[..., :-1], 0), sums[..., :-1].sum(axis=-1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        own = 1 / (1 + smoothing * sums[..., -1:] / weight**2)
        mixed = own * (clipped / clipped.sum(axis=-1, keepdims=True)) + (1 - own) * prior
    return np.where(weight > 0, mixed, prior)


def _log_odds(purity: Float64) -> Float64:
    logs = np.log(np.maximum(purity, _SMALLEST_PURITY))
    return logs[..., 1:] - logs[..., :1] if purity.shape[-1] == 2 else logs


def cells_of_bins(edges: Float32, n_bins: int) -> tuple[Int64, Float32]:
    """Each feature's bins joined into cells: the cell of each bin, and each cell's upper edge."""
    n_used = (edges < np.inf).sum(axis=1, keepdims=True) + 1
    last_bins = -(-n_used * np.arange(1, N_CELLS + 1) // N_CELLS) - 1
    cell_of_bin = (last_bins[:, None] < np.arange(n_bins + 1)[:, None]).sum(axis=2)
    return cell_of_bin, np.take_along_axis(edges, last_bins, axis=1)


@kernel
def _cell_sums(tree: GrowingTree, slots: Int64, cell_of_bin: Int64) -> Float64:
    """The sums (n_leaves, n_features, n_cells + 1, n_sums) of the leaves' histograms and queues."""
    _, n_sums, n_bins, n_features = tree.histograms.shape
    sums = np.zeros((len(slots), n_features, N_CELLS + 1, n_sums))
    for leaf, slot in enumerate(slots):
        for k in range(n_sums):
            for bin_index in range(n_bins):
                for j in range(n_features):
                    cell = cell_of_bin[j, bin_index]
                    sums[leaf, j, cell, k] += tree.histograms[slot, k, bin_index, j]
        for event in range(growth.QUEUE_LENGTH):
            label, weight = tree.queued_labels[slot, event], tree.queued_weights[slot, event]
            for j in range(n_features if weight else 0):
                cell = cell_of_bin[j, tree.queued_bins[slot, event, j]]
                sums[leaf, j, cell, label] += weight
                sums[leaf, j, cell, n_sums - 1] += weight * weight
    return sums


def _best_terms(sums: Float64, purity: Float64, smoothing: float) -> tuple[Int64, Float64]:
    """Each leaf's features (n_leaves, n_terms), and what each of their cells adds."""
    # The histograms count only the events since the leaf was made, so they have their own purity.
    overall = _smoothed(sums[:, 0].sum(axis=1), purity, 1.0)[:, None, None]
    in_cell = _smoothed(sums, overall, max(smoothing, 1.0))
    gain = np.einsum("lfck,lfck->lf", sums[..., :-1], in_cell - overall)
    # Rounding keeps the choice among equal features free of the last bits of the weights.
    features = np.argsort(-gain.astype(np.float32), axis=1, kind="stable")[:, :_N_TERMS]
    chosen = in_cell[np.arange(len(sums))[:, None], features]
    return features, _DAMPING * (_log_odds(chosen) - _log_odds(overall))


def _with_cells(main: TreeArrays, features: Int64, edges: Float32, terms: Float64) -> TreeArrays:
    """A copy of the tree, in which leaf i leads on to the cells of `features[i]`."""
    is_leaf = np.less(main.feature, 0)
    roots = len(is_leaf) + len(_LEFT) * np.arange(len(features))
    moved = np.arange(len(is_leaf) + 1)
    moved[np.flatnonzero(is_leaf)] = roots
    values = np.concatenate([np.zeros_like(terms[:, :N_CELLS]), terms], axis=1)
    return TreeArrays(
        feature=np.append(main.feature, np.where(_LEFT > 0, features[:, None], -1)),
        threshold=np.append(main.threshold, edges[:, _LAST_CELL_ON_THE_LEFT]),
        left=np.append(moved[np.asarray(main.left)], roots[:, None] + _LEFT),
        right=np.append(moved[np.asarray(main.right)], roots[:, None] + _RIGHT),
        value=np.vstack([np.zeros_like(main.value), values.reshape(-1, terms.shape[2])]),
        missing_left=np.append(main.missing_left, np.zeros(values.shape[:2], int)),
        root=int(moved[0]),
    )
