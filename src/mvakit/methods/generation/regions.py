"""How many events of the training sample stand behind a generated one.

The sample is cut into regions, by the conditions and by the size of the weights. An analysis then
knows that all the events which were drawn in a region are worth no more than those that lay there.
"""

from hashlib import sha256

import numpy as np
from scipy.special import ndtri
from sklearn.tree import DecisionTreeRegressor

from mvakit.arrays import Array, Float32, Float64, Int64
from mvakit.predictors.base import Predictor
from mvakit.predictors.trees.assemble import TreeArrays, assemble
from mvakit.stats.events import binned_variance, numbered
from mvakit.stats.weighted import mid_ranks

_MOST_REGIONS, _LEAST_EVENTS, _MOST_EVENTS = 64, 50, 50_000
_IDS = 1 << 24  # float32 holds them exactly, should a file store them so


def fit_regions(x: Float32, w: Float64, given: Array, cluster: Int64 | None = None) -> Predictor:
    """A predictor of an event's region: its id, and its effective number of events."""
    w = w / np.abs(w).mean()
    nodes = _grown(x, w, given)
    n_nodes = np.size(nodes.feature)
    leaf = assemble([nodes], x.shape[1], 0.0).score(x)[:, 0].astype(np.int64)
    totals, variances = np.bincount(leaf, w, n_nodes), binned_variance(leaf, w, n_nodes, cluster)
    sizes = np.square(totals.clip(0)) / np.where(variances > 0, variances, 1)
    # Generators that learned from the same events share the ids, and so share those events.
    first_id = int.from_bytes(sha256(x[:1000].tobytes()).digest()[:3])
    ids = 1 + (first_id + np.arange(n_nodes)) % (_IDS - 1)
    value = np.column_stack([ids, sizes.clip(1)])
    return assemble([nodes._replace(value=value)], x.shape[1], np.zeros(2))


def _grown(x: Float32, w: Float64, given: Array) -> TreeArrays:
    """A tree in whose leaves the conditions and the weights vary little. Its values number them."""
    step = len(x) // _MOST_EVENTS + 1
    x, w = x[::step], w[::step]
    ranks = [mid_ranks(numbered(column)) / len(x) for column in x.T[given]]
    targets = np.column_stack([*map(ndtri, ranks), np.log(np.abs(w)), np.sign(w)])
    tree = DecisionTreeRegressor(
        max_leaf_nodes=_MOST_REGIONS,
        min_samples_leaf=_LEAST_EVENTS,
        min_impurity_decrease=1e-6,
        random_state=0,
    )
    nodes = tree.fit(x.clip(-1e30, 1e30), targets).tree_
    return TreeArrays(
        nodes.feature,
        nodes.threshold,
        nodes.children_left,
        nodes.children_right,
        np.arange(nodes.node_count),
        nodes.missing_go_to_left.astype(bool),
    )
