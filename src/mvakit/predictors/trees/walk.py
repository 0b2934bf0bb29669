"""The kernel that needs no layout and takes every kind of split. It serves single events too.

Many walks of an event down a tree advance in turn, so that none waits for memory or a branch.
"""

import numpy as np

from mvakit.arrays import Float32, Float64, Int32
from mvakit.jit import kernel
from mvakit.predictors.trees.nodes import Nodes

_TOGETHER = 256


@kernel
def find_leaves(x: Float32, nodes: Nodes, leaves: Int32) -> None:
    """Fills trees by events. Unsigned indices spare Numba's test for negative ones."""
    feature, threshold, special, found = (
        nodes.feature,
        nodes.threshold,
        nodes.special,
        leaves.ravel(),
    )
    left, right, missing_left = nodes.left, nodes.right, nodes.missing_left
    linear, term_starts, terms = nodes.linear, nodes.term_starts, nodes.terms
    walks, rows = np.empty(_TOGETHER, np.uint64), np.empty(_TOGETHER, np.uint64)
    tree = row = 0
    for start in range(0, len(found), _TOGETHER):
        n = 0
        for walk in range(start, min(start + _TOGETHER, len(found))):
            found[walk], walks[n], rows[n] = nodes.starts[tree], walk, row
            n += feature[nodes.starts[tree]] >= 0
            tree, row = (tree, row + 1) if row + 1 < len(x) else (tree + 1, 0)
        while n:
            kept = np.uint64(0)
            for i in range(np.uint64(n)):
                place, event = walks[i], rows[i]
                node = np.uint32(found[place])
                value = np.float64(x[event, np.uint32(feature[node])])
                test = special[node] if len(special) else -1
                if test >= 0 and not linear[test]:
                    low, high = np.int64(term_starts[test]), np.int64(term_starts[test + 1])
                    while low < high:
                        half = (low + high) // 2
                        low, high = (half + 1, high) if terms[half] < value else (low, half)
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
                child = right[node] ^ (left[node] ^ right[node]) & -np.int32(goes_left)
                found[place], walks[kept], rows[kept] = child, place, event
                kept += np.uint64(feature[np.uint32(child)] >= 0)
            n = int(np.int64(kept))


@kernel
def add_leaves(leaves: Int32, value: Float64, output: Int32, out: Float64) -> None:
    for tree in range(len(output)):
        for row in range(len(out)):
            for k in range(value.shape[1]):
                out[row, output[tree] + k] += value[leaves[tree, row], k]


def around_median(values: Float64, weights: Float64) -> Float64:
    """For each row, the plain mean of the third of its values around their weighted median."""
    order = np.argsort(values, axis=1, kind="stable")
    running = np.cumsum(weights[order], axis=1)
    middle = np.argmax(running > running[:, -1:] / 2, axis=1, keepdims=True)
    near = np.abs(np.arange(len(weights)) - middle) <= len(weights) // 6
    chosen = np.where(near, np.take_along_axis(values, order, axis=1), 0.0)
    return np.cumsum(chosen, axis=1)[:, -1] / near.sum(axis=1)
