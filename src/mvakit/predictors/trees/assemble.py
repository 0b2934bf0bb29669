"""From trees whose nodes come in any order to a `Forest`, and back."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mvakit import limits
from mvakit.arrays import Array, Int64
from mvakit.errors import Error
from mvakit.predictors.forest import Forest
from mvakit.predictors.trees.nodes import at_most, below

__all__ = ["Tree", "assemble", "at_most", "below", "trees_of"]


class Tree(NamedTuple):
    """One entry a node, with the meanings of `Forest`, but children count within this tree.

    Any negative `feature` marks a leaf. Nodes that the root does not lead to are dropped.
    """

    feature: ArrayLike
    threshold: ArrayLike  # rounded down to float32, which changes no event's way
    left: ArrayLike
    right: ArrayLike
    value: ArrayLike  # one number or one row a node
    missing_left: ArrayLike = False
    cover: ArrayLike = 1.0
    output: int = 0
    root: int = 0
    categories: Mapping[int, ArrayLike] = MappingProxyType({})  # by node: the values that go left
    planes: Mapping[int, ArrayLike] = MappingProxyType({})  # by node: a linear test's terms


def assemble(trees: Sequence[Tree], n_features: int, base: ArrayLike, **fields: Any) -> Forest:
    """A checked forest. Further `fields` are `combine`, `tree_weight` and `intervals`."""
    sizes = np.array([np.size(tree.feature) for tree in trees], np.int64)
    firsts = np.cumsum(sizes) - sizes
    owner = np.repeat(np.arange(len(trees)), sizes)
    feature, threshold, left, right, missing_left, cover, value = _columns(trees, sizes)
    roots = np.array([tree.root for tree in trees], np.int64)
    split = feature >= 0
    stray = split & ((np.minimum(left, right) < 0) | (np.maximum(left, right) >= sizes[owner]))
    if ((roots < 0) | (roots >= sizes)).any() or stray.any():
        raise Error("A tree of the model refers to a node that it does not have.")
    left, right = left + firsts[owner], right + firsts[owner]
    order = _reached(roots + firsts, split, left, right)
    order = order[np.argsort(owner[order], kind="stable")]
    place = np.full(len(feature) + 1, -1)  # the extra entry keeps a leaf's children at -1
    place[order] = np.arange(len(order))
    left, right = (place[np.where(split, side, -1)[order]] for side in (left, right))
    split, missing_left = split[order], missing_left[order]
    tests = _tests(trees, firsts, place, split)
    threshold = np.where(split, at_most(threshold[order]), 0)
    never = np.isnan(threshold)  # stored as a cut that passes everything, with the sides swapped
    swapped = never.copy()
    if tests:
        swapped[np.flatnonzero(tests["special"] >= 0)[~tests["linear"]]] = False
    return Forest(
        n_features=n_features,
        starts=np.cumsum([0, *np.bincount(owner[order], minlength=len(trees))]),
        feature=np.clip(feature[order], -1, limits.FEATURES.most),
        threshold=np.where(never, np.inf, threshold),
        left=np.where(swapped, right, left),
        right=np.where(swapped, left, right),
        missing_left=split & (missing_left ^ swapped),
        cover=at_most(cover[order]),
        value=value[order],
        output=np.clip([tree.output for tree in trees], -1, 2**31 - 1),
        base=np.atleast_1d(base),
        **tests,
        **fields,
    )


def trees_of(forest: Forest) -> list[Tree]:
    """The inverse of `assemble`, for changing or choosing trees."""
    return [_tree(forest, number) for number in range(forest.n_trees)]


def _tree(forest: Forest, number: int) -> Tree:
    nodes = slice(first := forest.starts[number], forest.starts[number + 1])
    categories: dict[int, Array] = {}
    planes: dict[int, Array] = {}
    for node in np.flatnonzero(forest.special[nodes] >= 0).tolist():
        test = forest.special[first + node]
        (planes if forest.linear[test] else categories)[node] = forest.terms_of(test)
    return Tree(
        forest.feature[nodes],
        forest.threshold[nodes],
        forest.left[nodes] - first,
        forest.right[nodes] - first,
        forest.value[nodes],
        forest.missing_left[nodes],
        forest.cover[nodes],
        int(forest.output[number]),
        categories=categories,
        planes=planes,
    )


def _columns(trees: Sequence[Tree], sizes: Int64) -> list[Array]:
    kinds: dict[str, type] = {"feature": np.int64, "threshold": float, "left": np.int64}
    kinds |= {"right": np.int64, "missing_left": bool, "cover": float}
    pairs = list(zip(trees, sizes, strict=True))
    try:
        columns = [
            np.concatenate(
                [np.empty(0, kind), *(_full(getattr(t, name), n, kind) for t, n in pairs)]
            )
            for name, kind in kinds.items()
        ]
        rows = [np.asarray(tree.value, float).reshape(size, -1) for tree, size in pairs]
        return [*columns, np.concatenate(rows or [np.empty((0, 1))])]
    except (TypeError, ValueError, OverflowError):
        raise Error("A tree of the model does not have one entry of each kind a node.") from None


def _full(values: ArrayLike, size: int, kind: type) -> Array:
    array: Array = np.asarray(values, kind)
    return array.reshape(size) if array.ndim else np.full(size, array)


def _reached(roots: Int64, split: Array, left: Int64, right: Int64) -> Int64:
    """The nodes that the roots lead to, level by level."""
    levels, seen = [roots], np.zeros(len(split), bool)
    seen[roots] = True
    while len(parents := levels[-1][split[levels[-1]]]):
        limits.TREE_DEPTH.check(len(levels), "A tree of the model")
        children = np.sort(np.concatenate([left[parents], right[parents]]))
        if seen[children].any() or (children[1:] == children[:-1]).any():
            raise Error("A tree of the model has a cycle, or a node with two parents.")
        seen[children] = True
        levels.append(children)
    return np.concatenate(levels)


def _tests(trees: Sequence[Tree], firsts: Int64, place: Int64, split: Array) -> dict[str, Any]:
    """The fields for special splits, which are numbered in the order of their nodes."""
    found: dict[int, tuple[bool, Array]] = {}
    for tree, first in zip(trees, firsts, strict=True):
        for linear, given in ((False, tree.categories), (True, tree.planes)):
            for node, numbers in given.items():
                if not 0 <= node < np.size(tree.feature):
                    raise Error("A tree of the model has a test for a node that it does not have.")
                if (at := place[first + node]) >= 0 and split[at]:
                    terms = np.asarray(numbers, float).ravel()
                    found[at] = linear, terms if linear else np.sort(terms)
    if not found:
        return {}
    nodes = sorted(found)
    special = np.full(len(split), -1)
    special[nodes] = np.arange(len(nodes))
    return {
        "special": special,
        "linear": np.array([found[node][0] for node in nodes]),
        "term_starts": np.cumsum([0, *(len(found[node][1]) for node in nodes)]),
        "terms": np.concatenate([found[node][1] for node in nodes]),
    }
