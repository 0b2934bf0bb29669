"""Weighted quantiles, and trees whose leaves hold them."""

import numpy as np

from mvakit.arrays import Array, Float64, Int8
from mvakit.methods.trees.routing import find_leaves
from mvakit.methods.trees.splitting import Events


def quantile(values: Array, w: Float64, level: float) -> float:
    """The value of least pinball loss, which is well defined for signed weights too."""
    order = np.argsort(values, kind="stable")
    ordered, below = values[order].astype(float), np.cumsum(w[order])
    rise = np.cumsum((below[:-1] - level * below[-1]) * np.diff(ordered))
    return float(ordered[np.argmin(np.append(0.0, rise))])


def leaf_quantiles(
    nodes: Array, events: Events, rows: Array, residuals: Array, w: Float64, level: float
) -> Float64:
    """For each leaf, that quantile of the residuals of those `rows` that reach it."""
    leaves = np.empty(len(w), np.uint32)
    find_leaves(nodes, events.by_column, 0, leaves)
    rows = rows[np.lexsort([rows, leaves[rows]])]
    steps = np.zeros(len(nodes))
    for own in np.split(rows, np.flatnonzero(np.diff(leaves[rows])) + 1):
        if w[own].sum() > 0:
            steps[leaves[own[0]]] = quantile(residuals[own], w[own], level)
    return _in_order(steps, nodes, events.directions)


def _in_order(steps: Float64, nodes: Array, directions: Int8) -> Float64:
    """The leaves' steps, clipped so that they obey the monotonic constraints again."""
    if not directions.any():
        return steps
    inner, counts, means = np.flatnonzero(nodes["feature"] >= 0), nodes["count"], steps.copy()
    children = nodes["left"][:, None] + [0, 1]
    for at in inner[::-1]:
        means[at] = np.average(means[children[at]], weights=counts[children[at]])
    low, high = np.full(len(nodes), -np.inf), np.full(len(nodes), np.inf)
    for at in inner:
        low[children[at]], high[children[at]] = low[at], high[at]
        if direction := directions[nodes["feature"][at]]:
            lower, upper = children[at, ::direction]
            high[lower] = low[upper] = np.clip(means[children[at]].mean(), low[at], high[at])
    return steps.clip(low, high)
