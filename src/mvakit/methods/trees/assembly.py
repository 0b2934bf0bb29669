"""From trees on bins to the forest that scores real values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mvakit.arrays import Array, Float64
from mvakit.methods.trees.binning import Bins
from mvakit.predictors.forest import Forest


def assemble(
    trees: Sequence[Array], values: Sequence[Float64], bins: Bins, base: Any, n_turns: int = 1
) -> Forest:
    """`values` are each tree's nodes by outputs. Or `n_turns` outputs have a tree each in turn."""
    sizes = [len(nodes) for nodes in trees]
    starts = np.cumsum([0, *sizes])
    nodes = np.concatenate(trees, dtype=trees[0].dtype)
    feature, cut = nodes["feature"], nodes["cut"]
    inner = feature >= 0
    left = nodes["left"] + np.repeat(starts[:-1], sizes)
    return Forest(
        n_features=len(bins.edges),
        starts=starts,
        feature=feature,
        threshold=np.where(inner & (cut > 0), bins.edges[feature, cut - 1], 0),
        left=np.where(inner, left, -1),
        right=np.where(inner, left + 1, -1),
        missing_left=inner & nodes["missing_left"],
        cover=nodes["count"],
        value=np.concatenate(values).reshape(len(nodes), -1) * ~inner[:, None],
        output=np.arange(len(trees), dtype=np.int32) % n_turns,
        base=np.atleast_1d(base),
        **_category_tests(nodes, bins),
    )


def _category_tests(nodes: Array, bins: Bins) -> dict[str, Any]:
    tests = np.flatnonzero((nodes["feature"] >= 0) & (nodes["cut"] < 0))
    if not len(tests):
        return {}
    members = np.unpackbits(nodes["members"][tests], axis=1, bitorder="little")
    test, code = np.nonzero(members)
    special = np.full(len(nodes), -1)
    special[tests] = np.arange(len(tests))
    return {
        "special": special,
        "linear": np.zeros(len(tests), bool),
        "term_starts": np.searchsorted(test, np.arange(len(tests) + 1)),
        "terms": bins.edges[nodes["feature"][tests[test]], code - 1],
    }
