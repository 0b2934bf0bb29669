"""Rows that are nearly copies of each other, such as smeared ones."""

import numpy as np

from mvakit.analysis.data.copies import identical_rows, own_rows, shuffled_features
from mvakit.analysis.data.dataset import Dataset
from mvakit.arrays import Array, Float32, Float64, Int64
from mvakit.stats.events import numbered
from mvakit.stats.weighted import mid_ranks

_MOST_ROWS, _QUERIES, _MOST_FEATURES = 8000, 400, 64
_NEIGHBOURS, _LEAST_ROWS = 256, 200
_CLOSER = 0.3  # a near-copy is at most this far, in units of the last neighbour's distance
# The rows that chance would put as close as a near-copy, and the share of rows that must have one
# beyond chance. The first pair finds rare, close copies; the second finds many among few features.
_LEVELS = ((0.02, 0.06), (0.3, 0.25))
_SMALL_CLASS, _MOST_OF_IT = 0.25, 0.3  # such a class is searched alone, for this share of copies


def near_copy_share(events: Dataset) -> float:
    """The share of rows with a near-copy in another fold, unless coarse features explain them."""
    own = own_rows(events)
    rows = _dense_region(events.x, events.rows_where(own))
    answer = events.y[rows].reshape(len(rows), -1)[:, 0]
    if share := share_across_folds(events.x[rows], events.fold[rows], answer, bool(events.classes)):
        return share
    if events.classes and (sizes := np.bincount(events.y[own])).min() < _SMALL_CLASS * own.sum():
        rows = _dense_region(events.x, events.rows_where(own & (events.y == sizes.argmin())))
        share = share_across_folds(events.x[rows], events.fold[rows])
    return share if share > _MOST_OF_IT else 0.0


def share_across_folds(
    x: Float32, fold: Int64, y: Array | None = None, is_label: bool = True
) -> float:
    rows = _dense_region(x, np.arange(len(x)))
    # Identical rows are judged in `copies.py`, which can tell them from those of coarse features.
    rows = rows[np.sort(np.unique(identical_rows(x[rows])[0], return_index=True)[1])]
    if len(rows) < _LEAST_ROWS:
        return 0.0
    x, fold, y = as_ranks(x[rows]), fold[rows], np.zeros(len(rows)) if y is None else y[rows]
    asked = np.random.default_rng(0).permutation(len(x))[:_QUERIES]
    expected, nearest, farthest = _closest_in_other_folds(x, fold, asked)
    found = [level for level, least in _LEVELS if _beyond_chance(expected, level) >= least]
    if not found:
        return 0.0
    close = expected < found[-1]

    def mismatch(others: Int64) -> float:
        difference = y[asked[close]] - y[others[close]]
        return float(np.mean(difference != 0 if is_label else np.abs(difference)))

    # Copies share their label. Different events that merely lie in a clump do not.
    if mismatch(nearest) > mismatch(farthest) / 2:
        return 0.0
    shuffled = _closest_in_other_folds(shuffled_features(x), fold, asked)[0]
    share = _beyond_chance(expected, found[-1])
    return share if share > 3 * _beyond_chance(shuffled, found[-1]) else 0.0


def _beyond_chance(expected: Float64, level: float) -> float:
    """Among independent rows, `expected` follows an exponential distribution."""
    return float(1 - np.mean(expected >= level) / np.exp(-level))


def _dense_region(x: Float32, rows: Int64) -> Int64:
    """Few enough rows to search. A random choice would part the copies, so it halves the space."""
    rng = np.random.default_rng(0)
    for step in range(4 * x.shape[1] + 40):
        if len(rows) <= _MOST_ROWS:
            return rows
        values = np.nan_to_num(x[rows, step % x.shape[1]])
        upper = values > np.partition(values, len(values) // 2)[len(values) // 2]
        if upper.mean() > 0.25:
            rows = rows[upper == bool(rng.integers(2))]
    return rows[:_MOST_ROWS]


def as_ranks(x: Float32) -> Float32:
    """Each feature's rank from 0 to 1, so that neither units nor outliers decide a distance."""
    columns = [mid_ranks(numbered(values)) for values in x.T[:: -(-x.shape[1] // _MOST_FEATURES)]]
    return (np.column_stack(columns) / len(x)).astype(np.float32)


def _closest_in_other_folds(x: Float32, fold: Int64, asked: Int64) -> tuple[Float64, Int64, Int64]:
    """For each row `asked`: how many rows chance would put as close as its closest one in another
    fold, that closest row, and the last of its neighbours.
    """
    from scipy.spatial.distance import cdist

    distances = cdist(x[asked], x)
    distances[np.arange(len(asked)), asked] = np.inf
    k = min(_NEIGHBOURS, len(x) // 4)
    order = np.argpartition(distances, k, axis=1)[:, :k]
    radii = np.take_along_axis(distances, order, axis=1)
    rising = np.argsort(radii, axis=1)
    order, radii = (np.take_along_axis(a, rising, axis=1) for a in (order, radii))
    elsewhere = fold[order] != fold[asked, None]
    first = np.arange(len(asked)), elsewhere.argmax(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        # The count of events within r grows as r to the power of the data's own dimension.
        growth = np.log(radii[:, -1] / radii[:, k // 4 - 1])
        dimension = np.clip(np.log(4) / np.mean(np.nan_to_num(growth, posinf=0)), 1, x.shape[1])
        ratio = radii[first] / radii[:, -1]
    possible = elsewhere.any(axis=1) & (ratio < _CLOSER)
    return np.where(possible, k * ratio**dimension, np.inf), order[first], order[:, -1]
