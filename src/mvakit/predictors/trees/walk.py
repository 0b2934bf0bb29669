"""One event down one tree at a time. Needs no layout, and takes every kind of split."""

import numpy as np

from mvakit.arrays import Float32, Float64, Int32
from mvakit.jit import inline, kernel
from mvakit.predictors.trees.nodes import Nodes


@kernel
def find_leaves(x: Float32, nodes: Nodes, leaves: Int32) -> None:
    starts, feature, threshold = nodes.starts, nodes.feature, nodes.threshold
    special, linear, term_starts, terms = (
        nodes.special,
        nodes.linear,
        nodes.term_starts,
        nodes.terms,
    )
    for tree in range(len(starts) - 1):
        for row in range(len(x)):
            node = starts[tree]
            while feature[node] >= 0:
                value = np.float64(x[row, feature[node]])
                goes_left = value <= threshold[node]
                test = special[node] if len(special) else -1
                if test >= 0:
                    first, end = term_starts[test], term_starts[test + 1]
                    if linear[test]:
                        value = terms[end - 1]
                        for column in range(x.shape[1]):
                            value += terms[first + column] * x[row, column]
                        goes_left = value <= threshold[node]
                    else:
                        at = _first_at_least(terms, first, end, value)
                        inside = nodes.intervals and (at - first) % 2 == 1
                        goes_left = inside or (at < end and terms[at] == value)
                if np.isnan(value):
                    goes_left = nodes.missing_left[node]
                node = nodes.left[node] if goes_left else nodes.right[node]
            leaves[row, tree] = node


@inline
def _first_at_least(terms: Float64, low: int, high: int, value: float) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if terms[middle] < value else (low, middle)
    return low


@kernel
def add_leaves(leaves: Int32, value: Float64, output: Int32, out: Float64) -> None:
    for row in range(len(leaves)):
        for tree in range(len(output)):
            for k in range(value.shape[1]):
                out[row, output[tree] + k] += value[leaves[row, tree], k]


def around_median(values: Float64, weights: Float64) -> Float64:
    """For each row, the plain mean of the third of its values around their weighted median."""
    order = np.argsort(values, axis=1, kind="stable")
    running = np.cumsum(weights[order], axis=1)
    middle = np.argmax(running > running[:, -1:] / 2, axis=1, keepdims=True)
    near = np.abs(np.arange(len(weights)) - middle) <= len(weights) // 6
    chosen = np.where(near, np.take_along_axis(values, order, axis=1), 0.0)
    return np.cumsum(chosen, axis=1)[:, -1] / near.sum(axis=1)
