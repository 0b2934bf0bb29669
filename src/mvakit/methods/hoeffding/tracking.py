"""What the leaves of an adaptive tree predict: logistic models that follow the stream.

Naive Bayes starts anew in each leaf, and needs thousands of events to get anywhere. Here the
log-odds are a sum over the features, of a value for the event's cell and a slope times the cell's
place. One such sum is shared by all leaves, and each leaf adds its own, which its children inherit.

A Kalman filter with a diagonal covariance learns the parameters. Their variances grow a little with
each event, so they never stop following. The arrays `terms` and `shared` of `GrowingTree` have the
axes (..., mean or variance, output, feature, parameter). A last "feature" holds the constant.
"""

import numpy as np

from mvakit.arrays import Array, Float64, Int32, Int64, UInt8
from mvakit.methods.hoeffding.growth import SLOT, GrowingTree
from mvakit.runtime.jit import inline, kernel

N_CELLS = 8  # and one more for missing values
SLOPE = N_CELLS + 1  # the parameter after those of the cells
N_PARAMETERS = SLOPE + 1
MEAN, VARIANCE = range(2)
# The mean of a normal variable in each of its octiles. A missing value is in the middle.
PLACES = np.array([-1.65, -0.9, -0.49, -0.16, 0.16, 0.49, 0.9, 1.65, 0.0])
# The variances at the start: of a cell's value, of a slope, and of the constant.
_SHARED_PRIOR, _LEAF_PRIOR = (0.02, 0.1, 0.1), (0.005, 0.01, 0.1)
_DIFFUSION = 1e-4  # the part of those that is regained with each event


def prior_variances(n_features: int) -> Float64:
    """Of the shared terms and of a leaf's, in the shape (2, n_features + 1, n_parameters)."""
    variances = np.zeros((2, n_features + 1, N_PARAMETERS))
    for level, (cell, slope, constant) in zip(variances, (_SHARED_PRIOR, _LEAF_PRIOR), strict=True):
        level[:-1, :SLOPE], level[:-1, SLOPE], level[-1, 0] = cell, slope, constant
    return variances


def by_cell(tree: GrowingTree, slots: Int64) -> tuple[Float64, Float64]:
    """The leaves' constants (n_leaves, n_outputs), and what each cell of each feature adds."""
    means = np.moveaxis(tree.terms[slots, MEAN] + tree.shared[MEAN], 1, -1)
    return means[:, -1, 0], means[:, :-1, :SLOPE] + means[:, :-1, SLOPE:] * PLACES[:, None]


@kernel
def predict(tree: GrowingTree, cells: UInt8, leaves: Array) -> Float64:
    """Each event's probability of each class. `cells` has the shape (n_events, n_features)."""
    found = np.empty((len(cells), tree.totals.shape[1] - 1))
    for event in range(len(cells)):
        _predict_one(tree, tree.nodes[leaves[event], SLOT], cells[event], found[event])
    return found


@kernel
def predict_and_learn(
    tree: GrowingTree, cells: UInt8, leaves: Array, y: Int32, w: Float64, priors: Float64
) -> Float64:
    """The same, learning from each event once it is predicted. A typical weight is 1.

    `priors` holds the variances at the start, of the shared terms and then of a leaf's.
    """
    n_features, n_outputs = cells.shape[1], tree.shared.shape[1]
    found = np.empty((len(cells), tree.totals.shape[1] - 1))
    for event in range(len(cells)):
        slot, size = tree.nodes[leaves[event], SLOT], abs(w[event])
        _predict_one(tree, slot, cells[event], found[event])
        for k in range(n_outputs):
            label = k + found.shape[1] - n_outputs
            p = found[event, label]
            information, uncertainty = size * p * (1 - p), 0.0
            for terms in (tree.shared, tree.terms[slot]):
                uncertainty += terms[VARIANCE, k, n_features, 0]
                for j in range(n_features):
                    cell = cells[event, j]
                    uncertainty += terms[VARIANCE, k, j, cell]
                    uncertainty += terms[VARIANCE, k, j, SLOPE] * PLACES[cell] ** 2
            damping = 1 / (1 + information * uncertainty)
            step, gain = w[event] * ((y[event] == label) - p) * damping, information * damping
            regained = min(size * _DIFFUSION, 1.0)
            for level, terms in enumerate((tree.shared, tree.terms[slot])):
                for j in range(n_features + 1):
                    cell = cells[event, j] if j < n_features else 0
                    for index, factor in ((np.int64(cell), 1.0), (SLOPE, PLACES[cell])):
                        variance = terms[VARIANCE, k, j, index]
                        terms[MEAN, k, j, index] += variance * factor * step
                        variance -= (variance * factor) ** 2 * gain
                        variance += regained * (priors[level, j, index] - variance)
                        terms[VARIANCE, k, j, index] = variance
    return found


@inline
def _predict_one(tree: GrowingTree, slot: int, cells: UInt8, found: Float64) -> None:
    """With two classes, the one output is the log-odds of the second."""
    n_features, n_outputs = len(cells), tree.shared.shape[1]
    found[0], highest, total = 0.0, -np.inf, 0.0
    for k in range(n_outputs):
        value = 0.0
        for terms in (tree.shared, tree.terms[slot]):
            value += terms[MEAN, k, n_features, 0]
            for j in range(n_features):
                value += terms[MEAN, k, j, cells[j]] + terms[MEAN, k, j, SLOPE] * PLACES[cells[j]]
        found[k + len(found) - n_outputs] = value
    for k in range(len(found)):
        highest = max(highest, found[k])
    for k in range(len(found)):
        found[k] = np.exp(found[k] - highest)
        total += found[k]
    for k in range(len(found)):
        found[k] /= total
