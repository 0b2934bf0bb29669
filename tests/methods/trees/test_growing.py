import numpy as np
import pytest
from tree_helpers import all_rows, binned, blobs, signed_weights

from mvakit.methods.trees import growing
from mvakit.methods.trees.assembly import to_forest
from mvakit.methods.trees.growing import Grower, grow
from mvakit.methods.trees.nodes import GINI, SQUARED_ERROR, GrowthParams
from mvakit.methods.trees.routing import find_leaves
from mvakit.runtime import threads


def sample(size):
    x, y = blobs(size, 6, missing=0.1)
    x[:, 1] = np.round(2 * x[:, 1])
    return x, y, signed_weights(size)


@pytest.mark.parametrize("categorical", [(), (1,)])
@pytest.mark.parametrize(("depth", "max_features"), [(5, 6), (30, 6), (30, 1)])
def test_leaves_hold_the_sums_of_the_events_that_reach_them(depth, max_features, categorical):
    x, y, w = sample(9000)
    bins, events, units = binned(x, y, w, categorical=categorical)
    tree = grow(events, all_rows(x), units, GrowthParams(GINI, depth, 3, max_features), 1)
    leaves = np.empty(len(x), np.uint32)
    find_leaves(tree.nodes, bins.by_column, 0, leaves)
    sums, is_leaf = np.zeros_like(tree.sums), tree.nodes["feature"] < 0
    np.add.at(sums, leaves, events.stats)
    np.testing.assert_array_equal(sums[is_leaf], tree.sums[is_leaf])
    assert tree.nodes["depth"].max() <= depth
    assert tree.nodes["count"].min() >= 3
    assert units.weights(tree.sums).min() > 0

    numbers = np.arange(len(tree.nodes), dtype=float)
    np.testing.assert_array_equal(
        to_forest([tree.nodes], [numbers], bins, 0).score(x)[:, 0], leaves
    )


@pytest.mark.parametrize(("depth", "max_features"), [(1, 4), (3, 4), (12, 4), (40, 6), (12, 1)])
@pytest.mark.parametrize("n_threads", [2, 7])
def test_the_tree_is_the_same_on_any_number_of_threads(monkeypatch, depth, max_features, n_threads):
    monkeypatch.setattr(growing, "_CODES_A_THREAD", 1)
    x, y, w = sample(60_000)
    _, events, units = binned(x, y, w, categorical=(1,))
    params = GrowthParams(SQUARED_ERROR, depth, 20, max_features, 1.0, gain_noise=0.5)
    rows = all_rows(x)[::-1].copy()
    with threads.limit(1):
        alone = grow(events, rows, units, params, 1)
    with threads.limit(n_threads):
        grower = Grower(events, params)
    for _ in range(5):  # the threads share the work differently each time
        shared = grower.grow(rows, units, 1)
        np.testing.assert_array_equal(alone.nodes, shared.nodes)
        np.testing.assert_array_equal(alone.sums, shared.sums)
    np.testing.assert_array_equal(rows, all_rows(x)[::-1])


def test_the_tree_is_the_same_when_the_room_for_histograms_runs_out():
    x, y, w = sample(30_000)
    _, events, units = binned(x, y, w)
    params = GrowthParams(SQUARED_ERROR, 10, 5, 6)
    with threads.limit(2):
        cramped = Grower(events, params)
    cramped._histograms = cramped._histograms[:4].copy()
    expected = grow(events, all_rows(x), units, params, 1).nodes
    np.testing.assert_array_equal(cramped.grow(all_rows(x), units, 1).nodes, expected)


def test_features_are_drawn_afresh_at_each_node():
    x, y = blobs(3000, 6)
    _, events, units = binned(x, y, np.ones(len(y)))
    features = grow(events, all_rows(x), units, GrowthParams(GINI, 50, 1, 1), 0).nodes["feature"]
    counts = np.bincount(features[features >= 0], minlength=6)
    assert counts.min() > 0.6 * counts.mean()
