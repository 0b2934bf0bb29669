"""The quantiles of one class's score along one variable.

They are modelled as piecewise linear in the variable's rank.
They are found by iteration: each round sets the quantiles at a node to those of the events around
it. Once that changes nothing, the equations of quantile regression hold, also for signed weights.
"""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float64
from mvakit.predictors.decorrelate import Decorrelate
from mvakit.predictors.linear import Linear
from mvakit.stats.weighted import distinct, effective_size, quantiles

LEAST_EVENTS = 20
_NODES = (1, 2, 3, 5, 9, 17, 33)
_KNOTS = 129  # so that every node is a knot
_ROUNDS = 5
_FOLDS = 4
_TRIAL_EVENTS = 100_000
IDENTITY = Linear(np.ones((1, 1)), np.zeros(1))


class _Events(NamedTuple):
    raw: Float64
    rank: Float64  # of the spectator, from 0 to 1
    weight: Float64

    def take(self, rows: Array | slice) -> "_Events":
        return _Events(*(column[rows] for column in self))


class Quantiles(NamedTuple):
    """The fields of a `Decorrelate`."""

    knots: Float64
    levels: Float64
    table: Float64

    @property
    def is_flat(self) -> bool:
        return bool((self.table[:-1] == self.table[0]).all())


def fit_quantiles(raw: Float64, spectator: Float64, w: Float64) -> Quantiles:
    """Those events whose spectator is known must be `enough`."""
    known = np.isfinite(spectator)
    knots, ranks = rank_curve(spectator[known], w[known])
    events = _Events(raw[known], np.interp(spectator[known], knots, ranks), w[known])
    levels = _levels(effective_size(events.weight))
    table = _fit(events, levels, _n_nodes(events, levels))
    rows = np.array([np.interp(ranks, _node_positions(len(table)), column) for column in table.T]).T
    others = ~known if enough(w[~known]) else known
    rows = np.vstack([rows, _expected_quantiles(raw[others], w[others], levels)])
    return Quantiles(knots, *_with_outer_levels(levels, rows))


def in_units_of_the_score(found: Quantiles, raw: Float64, w: Float64) -> Quantiles:
    """It then maps each quantile to that of all events, so that another map can follow."""
    pooled = _expected_quantiles(raw, w, found.levels[1:-1])
    margin = found.table[0, 1] - found.table[0, 0]
    levels = np.r_[pooled[0] - margin, np.maximum.accumulate(pooled), pooled.max() + margin]
    return found._replace(levels=levels + 1e-9 * margin * np.arange(len(levels)))


def enough(weight: Float64) -> bool:
    return weight.sum() > 0 and effective_size(weight) >= LEAST_EVENTS


def rank_curve(spectator: Float64, weight: Float64) -> tuple[Float64, Float64]:
    """Knots in the spectator, and the mean rank of each."""
    shares = np.linspace(0, 1, _KNOTS)
    knots, index = distinct(quantiles(spectator, np.abs(weight), shares))
    return knots, np.bincount(index, shares) / np.bincount(index)


def _levels(size: float) -> Float64:
    """Quantile levels that are evenly spaced in log-odds, as far out as there are events."""
    reach = np.log(size)
    return 1 / (1 + np.exp(-np.linspace(-reach, reach, 2 * int(2 * reach) + 1)))


def _expected_quantiles(values: Float64, weight: Float64, levels: Float64) -> Float64:
    """Quantiles that hold for new events: k/(n + 1) of those lie below the kth of n values."""
    return quantiles(values, weight, levels + (levels - 0.5) / effective_size(weight))


def _node_positions(n_nodes: int) -> Float64:
    return np.linspace(0, 1, n_nodes)


def _with_outer_levels(levels: Float64, table: Float64) -> tuple[Float64, Float64]:
    """With levels 0 and 1 far outside, so that events beyond all of the class keep their order."""
    margin = 10 * (np.ptp(table) or 1.0)
    table = np.column_stack([table[:, 0] - margin, table, table[:, -1] + margin])
    return np.r_[0.0, levels, 1.0], np.maximum.accumulate(table, axis=1)


def _shares_below(events: _Events, levels: Float64, table: Float64) -> Float64:
    flatten = Decorrelate(
        IDENTITY,
        _node_positions(len(table)),
        *_with_outer_levels(levels, np.vstack([table, table[0]])),
    )
    return flatten.score(np.column_stack([events.raw, events.rank]))[:, 0]


def _fit(events: _Events, levels: Float64, n_nodes: int) -> Float64:
    """The quantiles of the score, as nodes by levels."""
    table = np.tile(_expected_quantiles(events.raw, events.weight, levels), (n_nodes, 1))
    nearness = (1 - np.abs(events.rank * (n_nodes - 1) - node) for node in range(n_nodes))
    near = [(np.flatnonzero(n > 0), (n * events.weight)[n > 0]) for n in nearness]
    for _ in range(_ROUNDS if n_nodes > 1 else 0):
        shares = _shares_below(events, levels, table)
        outer_levels, outer_table = _with_outer_levels(levels, table)
        for node, (rows, weight) in enumerate(near):
            if enough(weight):
                found = _expected_quantiles(shares[rows], weight, levels)
                row = np.interp(found, outer_levels, outer_table[node])
                table[node] = _with_shared_tails(row, table[node], levels, effective_size(weight))
    return table


def _with_shared_tails(row: Float64, before: Float64, levels: Float64, size: float) -> Float64:
    """Beyond the reach of a node's own events, keep the spacing that all events gave."""
    first, last = np.flatnonzero(np.minimum(levels, 1 - levels) * size >= 2)[[0, -1]]
    anchor = np.clip(np.arange(len(levels)), first, last)
    return row[anchor] + (before - before[anchor])


def _n_nodes(events: _Events, levels: Float64) -> int:
    """The number of nodes that does best in cross-validation. Too many follow fluctuations."""
    events = events.take(slice(None, None, -(-len(events.raw) // _TRIAL_EVENTS)))
    fold = np.arange(len(events.raw)) % _FOLDS
    size = effective_size(events.weight)
    choices = [n for n in _NODES if n * 4 * LEAST_EVENTS <= size] or [1]

    def loss(n_nodes: int) -> float:
        total = 0.0
        for k in range(_FOLDS):
            rest = events.take(fold != k)
            if enough(rest.weight):
                total += _pinball_loss(events.take(fold == k), levels, _fit(rest, levels, n_nodes))
        return total

    return min(choices, key=loss)


def _pinball_loss(events: _Events, levels: Float64, table: Float64) -> float:
    total = 0.0
    for level, column in zip(levels, table.T, strict=True):
        residual = events.raw - np.interp(events.rank, _node_positions(len(table)), column)
        total += (events.weight * residual * (level - (residual < 0))).sum()
    return total
