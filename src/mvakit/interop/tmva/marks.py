"""Trees for a reader that knows no missing values: a mark becomes a value with cuts around it.

A split that sends missing values against the way of their mark becomes several cuts, and the
subtrees below it are repeated. Each copy drops the cuts that the path to it has decided.
"""

from collections.abc import Iterator
from itertools import groupby
from math import inf
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Float32
from mvakit.predictors.forest import Forest

Span = tuple[float, float]  # the float32 values from the first to just below the second
_BEYOND = 2.0**129  # stands above infinity, which itself is taken as the next number after any
_INFINITY = 2.0**128
_EVERYTHING = (-inf, _BEYOND)


class Node(NamedTuple):
    """In depth-first order. Its first child takes the values below `cut`."""

    depth: int
    side: str
    feature: int  # -1 at a leaf
    cut: float
    origin: int  # the forest's node


def _above(values: Float32) -> list[float]:
    with np.errstate(over="ignore"):
        following = np.nextafter(values, np.float32(inf)).astype(float)
    return np.where(values == inf, _BEYOND, np.minimum(following, _INFINITY)).tolist()


def spans_of(marks: Float32) -> list[Span]:
    return list(
        zip(np.minimum(marks.astype(float), _INFINITY).tolist(), _above(marks), strict=True)
    )


def widened(spans: list[Span], forest: Forest) -> list[list[Span]]:
    """For each feature, with all values beyond a mark that lies outside the feature's cuts."""
    used = np.isfinite(forest.threshold) & (forest.feature >= 0)
    low, high = np.full(forest.n_inputs, inf), np.full(forest.n_inputs, -inf)
    np.minimum.at(low, forest.feature[used], forest.threshold[used])
    np.maximum.at(high, forest.feature[used], forest.threshold[used])
    return [
        [(-inf if b < least else a, _BEYOND if a > most else b) for a, b in spans]
        if least <= most
        else spans
        for least, most in zip(low, high, strict=True)
    ]


class Unmarked:
    """A forest's trees with `missing[feature]` as the spans of values that stand for NaN."""

    def __init__(self, forest: Forest, missing: list[list[Span]]) -> None:
        self._missing = missing
        self._roots = forest.starts.tolist()
        columns = forest.feature, forest.left, forest.right, forest.missing_left
        self._nodes = list(
            zip(*(c.tolist() for c in columns), _above(forest.threshold), strict=True)
        )

    def tree(self, number: int) -> Iterator[Node]:
        waiting: list[tuple[int, str, int, dict[int, Span]]] = [(0, "s", self._roots[number], {})]
        while waiting:
            depth, side, node, known = waiting.pop()
            if (feature := self._nodes[node][0]) < 0:
                yield Node(depth, side, -1, 0.0, node)
                continue
            low, high = known.get(feature, _EVERYTHING)
            (_, child), *others = self._ways(node, low, high)
            if not others:
                waiting.append((depth, side, child, known))
                continue
            cut = others[-1][0]
            yield Node(depth, side, feature, cut, node)
            waiting.append((depth + 1, "r", node, known | {feature: (cut, high)}))
            waiting.append((depth + 1, "l", node, known | {feature: (low, cut)}))

    def _ways(self, node: int, low: float, high: float) -> list[tuple[float, int]]:
        """From `low` upwards, each value at which another child takes over, and that child."""
        feature, left, right, missing_left, cut = self._nodes[node]
        spans = self._missing[feature]

        def child(value: float) -> int:
            absent = any(start <= value < end for start, end in spans)
            return left if (missing_left if absent else value < cut) else right

        edges = sorted(
            {edge for span in (*spans, (cut, cut)) for edge in span if low < edge < high}
        )
        return [(next(values), way) for way, values in groupby([low, *edges], child)]
