"""The general kernel, which needs no layout and handles every kind of split.

It is used for a few events, and for forests that suit neither `shallow.py` nor `deep.py`. A *walk*
is the path of one event down one tree. Many walks advance in turn, one step each, so that the
processor need not wait for memory or for a branch.
"""

import numpy as np

from mvakit.arrays import Float32, Float64, Int32
from mvakit.predictors.trees.nodes import ForestArrays
from mvakit.runtime.jit import kernel

_BATCH_WALKS = 256


@kernel
def find_leaves(x: Float32, nodes: ForestArrays, leaves: Int32) -> None:
    """Fill `leaves`, of shape (n_trees, n_events), with the node at which each walk ends.

    Indices are unsigned, so that Numba does not test each for a negative value.
    """
    feature, threshold, special = nodes.feature, nodes.threshold, nodes.special
    current = leaves.ravel()  # the node that each walk has reached
    left, right, missing_left = nodes.left, nodes.right, nodes.missing_left
    linear, term_starts, terms = nodes.linear, nodes.term_starts, nodes.terms
    walks, rows = np.empty(_BATCH_WALKS, np.uint64), np.empty(_BATCH_WALKS, np.uint64)
    tree = row = 0
    for start in range(0, len(current), _BATCH_WALKS):
        n_active = 0
        for walk in range(start, min(start + _BATCH_WALKS, len(current))):
            current[walk], walks[n_active], rows[n_active] = nodes.starts[tree], walk, row
            n_active += feature[nodes.starts[tree]] >= 0
            tree, row = (tree, row + 1) if row + 1 < len(x) else (tree + 1, 0)
        while n_active:
            n_remaining = np.uint64(0)
            for i in range(np.uint64(n_active)):
                walk_index, event = walks[i], rows[i]
                node = np.uint32(current[walk_index])
                value = np.float64(x[event, np.uint32(feature[node])])
                test = special[node] if len(special) else -1
                if test >= 0 and not linear[test]:
                    low, high = np.int64(term_starts[test]), np.int64(term_starts[test + 1])
                    while low < high:
                        middle = (low + high) // 2
                        low, high = (middle + 1, high) if terms[middle] < value else (low, middle)
                    inside = nodes.intervals and (low - term_starts[test]) % 2 == 1
                    goes_left = inside or (low < term_starts[test + 1] and terms[low] == value)
                else:
                    if test >= 0:
                        value = terms[term_starts[test + 1] - 1]
                        for column in range(x.shape[1]):
                            value += terms[term_starts[test] + column] * x[event, column]
                    goes_left = value <= threshold[node]
                if np.isnan(value):
                    goes_left = missing_left[node]
                # `left if goes_left else right`, without a branch.
                child = right[node] ^ (left[node] ^ right[node]) & -np.int32(goes_left)
                current[walk_index], walks[n_remaining], rows[n_remaining] = (
                    child,
                    walk_index,
                    event,
                )
                n_remaining += np.uint64(feature[np.uint32(child)] >= 0)
            n_active = int(np.int64(n_remaining))


@kernel
def add_leaves(leaves: Int32, value: Float64, output: Int32, out: Float64) -> None:
    """Add the values of `leaves` (n_trees, n_events) to `out` (n_events, n_outputs)."""
    for tree in range(len(output)):
        for row in range(len(out)):
            for k in range(value.shape[1]):
                out[row, output[tree] + k] += value[leaves[tree, row], k]


def mean_around_median(values: Float64, weights: Float64) -> Float64:
    """For each row, the plain mean of the third of its values around their weighted median."""
    order = np.argsort(values, axis=1, kind="stable")
    cumulative = np.cumsum(weights[order], axis=1)
    middle = np.argmax(cumulative > cumulative[:, -1:] / 2, axis=1, keepdims=True)
    near = np.abs(np.arange(len(weights)) - middle) <= len(weights) // 6
    chosen = np.where(near, np.take_along_axis(values, order, axis=1), 0.0)
    return np.cumsum(chosen, axis=1)[:, -1] / near.sum(axis=1)
