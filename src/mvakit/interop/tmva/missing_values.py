"""Rewrite trees for `TMVA::Reader`, which has no missing values, by cutting around each mark.

A mark is a number such as -999 that stands for a missing value. If a split sends missing values one
way and the mark's own value the other way, it becomes several cuts, and the subtrees below it are
repeated. Each copy leaves out the cuts that the path to it has already decided.
"""

from collections.abc import Iterator
from itertools import groupby
from math import inf
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Float32
from mvakit.predictors.forest import Forest

ValueRange = tuple[float, float]  # the half-open range [start, end) of float32 values
# Two numbers too large for float32 stand for +inf and for the end of a range that includes it.
_INFINITY = 2.0**128
_PAST_INFINITY = 2.0**129
_ALL_VALUES = (-inf, _PAST_INFINITY)


class XmlNode(NamedTuple):
    """A node to be written, in depth-first order. Its first child takes the values below `cut`."""

    depth: int
    side: str  # "l" or "r", and "s" at the root
    feature: int  # -1 at a leaf
    cut: float
    forest_node: int  # the node of the forest that it comes from


def _next_above(values: Float32) -> list[float]:
    with np.errstate(over="ignore"):
        following = np.nextafter(values, np.float32(inf)).astype(float)
    return np.where(values == inf, _PAST_INFINITY, np.minimum(following, _INFINITY)).tolist()


def ranges_of_marks(marks: Float32) -> list[ValueRange]:
    """For each mark, the range that holds its value alone."""
    return list(
        zip(np.minimum(marks.astype(float), _INFINITY).tolist(), _next_above(marks), strict=True)
    )


def widen_ranges(
    exact: list[list[ValueRange]], forest: Forest, trained: Float32 | None
) -> list[list[ValueRange]]:
    """The ranges that count as missing for each feature, widened to need fewer cuts.

    A mark below or above all of a feature's cuts, and all its values in training, takes in every
    value further out. `trained` has the lowest and the highest of those values, if they are known.
    """
    used = np.isfinite(forest.threshold) & (forest.feature >= 0)
    low, high = np.full(forest.n_inputs, inf), np.full(forest.n_inputs, -inf)
    np.minimum.at(low, forest.feature[used], forest.threshold[used])
    np.maximum.at(high, forest.feature[used], forest.threshold[used])
    if trained is not None:
        low, high = np.fmin(low, trained[0]), np.fmax(high, trained[1])
    return [
        [
            (-inf if end < lowest_cut else start, _PAST_INFINITY if start > highest_cut else end)
            for start, end in ranges
        ]
        if lowest_cut <= highest_cut
        else ranges
        for ranges, lowest_cut, highest_cut in zip(exact, low, high, strict=True)
    ]


class TreeRewriter:
    """Rewrites a forest's trees so that the values in `missing[feature]` go the way of NaN."""

    def __init__(self, forest: Forest, missing: list[list[ValueRange]]) -> None:
        self._missing = missing
        self._roots = forest.starts.tolist()
        columns = forest.feature, forest.left, forest.right, forest.missing_left
        self._nodes = list(
            zip(*(c.tolist() for c in columns), _next_above(forest.threshold), strict=True)
        )

    def tree(self, index: int) -> Iterator[XmlNode]:
        stack: list[tuple[int, str, int, dict[int, ValueRange]]] = [
            (0, "s", self._roots[index], {})
        ]
        while stack:
            depth, side, node, bounds = stack.pop()
            if (feature := self._nodes[node][0]) < 0:
                yield XmlNode(depth, side, -1, 0.0, node)
                continue
            low, high = bounds.get(feature, _ALL_VALUES)
            (_, child), *others = self._child_boundaries(node, low, high)
            if not others:
                stack.append((depth, side, child, bounds))
                continue
            cut = others[-1][0]
            yield XmlNode(depth, side, feature, cut, node)
            stack.append((depth + 1, "r", node, bounds | {feature: (cut, high)}))
            stack.append((depth + 1, "l", node, bounds | {feature: (low, cut)}))

    def _child_boundaries(self, node: int, low: float, high: float) -> list[tuple[float, int]]:
        """Split [low, high) by the child that its values go to, as rising (start, child) pairs."""
        feature, left, right, missing_left, cut = self._nodes[node]
        ranges = self._missing[feature]

        def child(value: float) -> int:
            is_missing = any(start <= value < end for start, end in ranges)
            return left if (missing_left if is_missing else value < cut) else right

        edges = sorted(
            {
                edge
                for value_range in (*ranges, (cut, cut))
                for edge in value_range
                if low < edge < high
            }
        )
        return [(next(values), taken) for taken, values in groupby([low, *edges], child)]
