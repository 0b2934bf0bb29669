"""Bounds for trees: each gives between the least and the greatest leaf that the box can reach."""

import numpy as np

from mvakit import limits
from mvakit.arrays import Bool, Float64
from mvakit.errors import Error
from mvakit.predictors.bounds.box import Box
from mvakit.predictors.forest import Forest
from mvakit.predictors.trees.nodes import ForestArrays
from mvakit.runtime.jit import kernel
from mvakit.runtime.threads import over_rows


def forest_bounds(forest: Forest, box: Box) -> Box:
    if forest.combine != "sum":
        raise Error("Bounds cannot be proven for trees that are combined by their median.")
    box = Box._make(map(np.ascontiguousarray, box.as_float32()))
    low, high = (np.tile(forest.base, (len(box.low), 1)) for _ in range(2))

    def run(rows: slice) -> None:
        stack = np.empty(limits.TREE_DEPTH.most + 2, np.int32)
        ends = box.low[rows], box.high[rows], box.maybe_missing[rows]
        _add_reachable(*ends, forest._nodes, stack, low[rows], high[rows])

    over_rows(run, len(low), 64)
    return Box(low, high, np.zeros(low.shape, bool)).widened(np.abs(forest.value).max(initial=0))


@kernel
def _add_reachable(
    low: Float64,
    high: Float64,
    maybe_missing: Bool,
    nodes: ForestArrays,
    stack: np.ndarray,
    least: Float64,
    greatest: Float64,
) -> None:
    """The box is (n_events, n_features), and `least` and `greatest` are (n_events, n_outputs)."""
    width = nodes.value.shape[1]
    smallest, largest = np.empty(width), np.empty(width)
    for tree in range(len(nodes.starts) - 1):
        for event in range(len(low)):
            for k in range(width):
                smallest[k], largest[k] = np.inf, -np.inf
            stack[0], size = nodes.starts[tree], 1
            while size:
                size -= 1
                node = stack[size]
                feature = nodes.feature[node]
                if feature < 0:
                    for k in range(width):
                        smallest[k] = min(smallest[k], nodes.value[node, k])
                        largest[k] = max(largest[k], nodes.value[node, k])
                    continue
                a, b = low[event, feature], high[event, feature]
                test = nodes.special[node] if len(nodes.special) else -1
                if test >= 0 and nodes.linear[test]:
                    left = right = True
                elif np.isnan(a):
                    left = right = False
                elif test < 0:
                    left, right = a <= nodes.threshold[node], not b <= nodes.threshold[node]
                else:  # a set of values, or of ranges, goes left
                    left, right, step = False, True, 2 if nodes.intervals else 1
                    for term in range(nodes.term_starts[test], nodes.term_starts[test + 1], step):
                        first, last = nodes.terms[term], nodes.terms[term + step - 1]
                        left |= a <= last and b >= first
                        right &= a < first or b > last
                if maybe_missing[event, feature]:
                    left |= nodes.missing_left[node]
                    right |= not nodes.missing_left[node]
                if left:
                    stack[size] = nodes.left[node]
                    size += 1
                if right:
                    stack[size] = nodes.right[node]
                    size += 1
            for k in range(width):
                least[event, nodes.output[tree] + k] += smallest[k]
                greatest[event, nodes.output[tree] + k] += largest[k]
