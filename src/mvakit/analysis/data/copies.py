"""Identical rows: which are copies of one event, and which are alike by chance."""

import numpy as np

from mvakit.analysis.data.columns import COPY
from mvakit.analysis.data.dataset import Dataset
from mvakit.arrays import Array, Bool, Float32, Int64
from mvakit.folds import feature_hash
from mvakit.stats.weighted import distinct

# Fewer copies than these shares, of all rows and of any one class, move no result much.
_OF_ALL, _OF_A_CLASS = 0.02, 0.1
_FEWEST_COPIED = 5  # events
_RARE = 0.1  # identical rows are taken for copies if chance explains less than this share
_SAMPLE = 20_000


def own_rows(events: Dataset) -> Bool:
    """The rows that have a weight, without those that a `count` has repeated."""
    return (events.weight != 0) & (events.columns.get(COPY, 0) == 0)


def identical_rows(x: Float32) -> tuple[Int64, Int64]:
    """The group of identical rows that each row is in, and the size of each group."""
    group = distinct(feature_hash(x, tuple(range(x.shape[1])), 0))[1]
    return group, np.bincount(group)


def could_be_copies(sizes: Int64) -> Bool:
    """For groups of identical rows. One that is far larger than the others is a default value."""
    typical = np.median(sizes[sizes > 1]) if (sizes > 1).sum() >= _FEWEST_COPIED else 0
    return (sizes > 1) & (sizes <= max(20, sizes.sum() // 200, 5 * typical))


def has_copies(events: Dataset) -> bool:
    """Whether many rows are identical, and coarse features do not explain that."""
    rows = own_rows(events)
    x, y = (events.x, events.y) if rows.all() else (events.x[rows], events.y[rows])
    group, sizes = identical_rows(x)
    copied = could_be_copies(sizes)
    if copied.sum() < _FEWEST_COPIED or not are_noticeable(copied[group], y, events):
        return False
    first = np.unique(group, return_index=True)[1]
    different, answer = x[first], y.reshape(len(y), -1)[:, 0]
    fine = [
        column
        for column in different.T
        if _is_fine(column) and len(np.unique(column[copied])) >= min(100, copied.sum() / 2)
    ]
    # Copies share their label or target. Events that are alike by chance often do not.
    mixed = np.mean(np.bincount(group, answer != answer[first][group])[copied] > 0)
    if not fine or mixed > _RARE:
        return False
    if not all(_in_same_order(fine[0], column) for column in fine[1:]):
        by_chance = np.count_nonzero(identical_rows(shuffled_features(different))[1] > 1)
        return bool(by_chance < _RARE * copied.sum())
    # Shuffling cannot judge one fine feature and its functions. The next value shows
    # how often chance would mix the labels.
    order = np.argsort(fine[0])
    next_differs = (np.diff(answer[first][order]) != 0)[copied[order][1:]]
    return bool(next_differs.sum() >= 20 and mixed < _RARE * next_differs.mean())


def _in_same_order(a: Float32, b: Float32) -> bool:
    """Whether one only rises, or only falls, with the other."""
    steps = np.diff(b[np.argsort(a)])
    return bool(not (steps < 0).any() or not (steps > 0).any())


def are_noticeable(copies: Bool, y: Array, events: Dataset) -> bool:
    """A small class may have been oversampled, so each is judged too."""
    of_class = np.bincount(y, copies) / np.bincount(y).clip(1) if events.classes else np.zeros(1)
    return bool(copies.mean() >= _OF_ALL or of_class.max() >= _OF_A_CLASS)


def copy_groups(events: Dataset) -> Int64:
    """Equal for the copies of one event, and different for all other rows."""
    group = identical_rows(events.x)[0]
    copied = could_be_copies(np.bincount(group, own_rows(events)).astype(np.int64))
    return np.where(copied[group], group, len(events) + np.arange(len(events)))


def has_fine_feature(x: Float32) -> bool:
    """Whether some feature takes many different values."""
    return any(map(_is_fine, x.T))


def _is_fine(values: Float32) -> bool:
    some = values[:: -(-len(values) // _SAMPLE)]
    return len(np.unique(some)) >= min(100, len(some) / 8)


def shuffled_features(x: Float32) -> Float32:
    """Each feature shuffled on its own, so that rows are identical only by chance."""
    return np.random.default_rng(0).permuted(x, axis=0)
