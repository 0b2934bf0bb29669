"""Telling copies of an event from events that coarse features make identical."""

import numpy as np

from mvakit.arrays import Float32, Int64
from mvakit.folds import feature_hash
from mvakit.stats.weighted import distinct

_SAMPLE = 20_000
RARE_BY_CHANCE = 0.1  # chance explains less than this share of identical rows that are copies


def identical_rows(x: Float32) -> tuple[Int64, Int64]:
    """The group of identical rows that each row is in, and the size of each group."""
    group = distinct(feature_hash(x, tuple(range(x.shape[1])), 0))[1]
    return group, np.bincount(group)


def most_copies(n_events: int) -> int:
    """More identical rows than this are a default value, not copies."""
    return max(20, n_events // 200)


def has_fine_feature(x: Float32) -> bool:
    some = x[:: -(-len(x) // _SAMPLE)]
    return any(len(np.unique(column)) >= min(100, len(some) / 8) for column in some.T)


def unrelated(x: Float32) -> Float32:
    """Each feature shuffled on its own, so that rows are identical only by chance."""
    return np.random.default_rng(0).permuted(x, axis=0)
