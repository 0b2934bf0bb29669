"""Whether rows in some order resemble their neighbours, as those of a time series do."""

import numpy as np

from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.near_copies import as_ranks
from mvakit.arrays import Array, Float32, Int64
from mvakit.stats.weighted import mid_ranks

_MOST_ROWS = 20_000
_ALIKE, _SIGNIFICANT = 0.1, 6  # a rank correlation, and its standard errors
_NEARER = 0.5  # in the squared distance, than rows with the same answer
_SHORT_LAGS = 40  # lags up to this fraction of the rows can come from series that are interleaved


def middle_of(rows: Int64) -> Int64:
    """Few enough to study. A random choice would part the neighbours."""
    start = max(len(rows) - _MOST_ROWS, 0) // 2
    return rows[start : start + _MOST_ROWS]


def first_answer(events: Dataset, rows: Int64) -> Array:
    return events.y[rows].reshape(len(rows), -1)[:, 0]


def answers_memory(events: Dataset, rows: Int64) -> tuple[int, int]:
    """The lag at which answers are most alike, and the lag from which they no longer are.

    Both are 0 if the answers of these rows are independent.
    """
    ranks = mid_ranks(first_answer(events, rows))
    ranks = np.nan_to_num(ranks - np.nanmean(ranks))
    products = np.fft.irfft(np.abs(np.fft.rfft(ranks, 2 * len(rows))) ** 2)[: len(rows)]
    if len(rows) < 2 * _SHORT_LAGS or not ranks.any():
        return 0, 0
    correlation = products / products[0]
    lag = 1 + int(correlation[1 : len(rows) // _SHORT_LAGS].argmax())
    if correlation[lag] < max(_ALIKE, _SIGNIFICANT / len(rows) ** 0.5):
        return 0, 0
    unrelated = np.append(correlation[::lag], 0) < _ALIKE / 2
    return lag, lag * int(unrelated.argmax())


def features_follow(x: Float32, y: Array, lag: int) -> bool:
    """Whether in some feature, rows are much nearer to their neighbours than their answer explains.

    So it is false for a file that is merely sorted by its label or target.
    """
    ranks, answer = as_ranks(x), y.reshape(len(y), -1)[:, 0]
    by_answer = np.lexsort((np.random.default_rng(0).random(len(y)), answer))
    to_neighbour = np.square(ranks[lag:] - ranks[:-lag]).mean(axis=0)
    to_same_answer = np.square(np.diff(ranks[by_answer], axis=0)).mean(axis=0)
    return bool((to_neighbour < _NEARER * to_same_answer).any())
