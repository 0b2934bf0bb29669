"""Summaries of values with signed weights. Events whose value is NaN are left out."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mvakit.arrays import Array, Float64, Int64
from mvakit.stats.events import binned_variance, per_event, select
from mvakit.stats.inputs import checked_groups, checked_weights

_BLOCK_VALUES = 1 << 20
_MANY_VALUES = 1 << 16


class Estimate(NamedTuple):
    """A value and its standard error."""

    value: float
    error: float


def effective_size(weight: ArrayLike, *, event_id: ArrayLike | None = None) -> float:
    """The effective number of events, (Σw)²/Σw².

    That many unweighted events would give the total the same relative error.

    Parameters
    ----------
    weight : array-like of shape (n_events,)
        Event weights, of any sign.
    event_id : array-like of shape (n_events,), default=None
        Rows with equal ids belong to one event, whose weight is the sum of theirs.

    Returns
    -------
    float
        0 if there are no events, or all weights are zero.

    References
    ----------
    Kish, Survey Sampling (Wiley, 1965).

    Examples
    --------
    >>> effective_size([2, 2, 2, -2])
    1.0
    """
    w = checked_weights("weight", weight, None)
    if event_id is not None:
        w = per_event(w[w != 0], checked_groups("event_id", event_id, w))
    if not w.any():
        return 0.0
    w = w / np.abs(w).max()
    return float(w.sum() ** 2 / np.square(w).sum())


def distinct(values: Array) -> tuple[Array, Int64]:
    """The distinct values in rising order, and each event's index among them."""
    return np.unique(values, return_inverse=True)


def count_distinct(values: Array) -> int:
    """By sorting, which is ten times faster for many values than the hashing of `np.unique`."""
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + (len(values) > 0)


def quantiles(values: Array, weight: Float64, fractions: Any) -> Float64:
    """The lowest values at or below which these fractions of the weight lie; NaN without events.

    They never fall as the fraction rises, even where negative weights make the running sum fall.
    """
    used = ~np.isnan(values) & (weight != 0)
    points, index = distinct(values[used])
    below = np.cumsum(np.bincount(index, weight[used]))
    if not len(points) or not below[-1] > 0:
        return np.full(np.shape(fractions), np.nan)
    first = np.searchsorted(np.maximum.accumulate(below), np.multiply(fractions, below[-1]))
    return points[np.where(np.greater_equal(fractions, 1), len(points) - 1, first)].astype(float)


def inner_edges(values: Array, weight: Float64, bins: int) -> Float64:
    """The distinct values that cut the weight into up to this many equal parts."""
    return np.unique(quantiles(values, weight, np.arange(1, bins) / bins))


def mid_ranks(values: Array) -> Float64:
    """Ranks from 0 to n, in which equal values share the middle of their places. NaN stays NaN."""
    index = distinct(values)[1]
    tied = np.bincount(index)
    return np.where(np.isnan(values), np.nan, (tied.cumsum() - tied / 2)[index])


def equal_edges(values: Float64, weight: Float64, bins: int) -> Float64:
    """Edges of bins of equal weight, for finite values. Few distinct values get a bin each."""
    points = np.unique(values)
    if len(points) <= bins:
        inner = (points[1:] + points[:-1]) / 2
    else:
        inner = inner_edges(values, weight, bins)
        inner = inner[(inner > points[0]) & (inner < points[-1])]
    return np.r_[points[0], inner, points[-1]]


def terms_of_mean(residual: Float64, weight: Float64, cluster: Int64 | None = None) -> Float64:
    """Each row's term in the error of a weighted mean, w·r/Σw · √(n/(n − 1)), from its residual r.

    n is the effective size of |w|. That of signed weights could be near zero.
    """
    n = effective_size(per_event(np.abs(weight), cluster))
    return weight / weight.sum() * residual * (n / max(n - 1, 1)) ** 0.5


def error_of(terms: Float64, cluster: Int64 | None = None) -> float:
    """The standard error that these terms of the rows add up to."""
    return float(np.sqrt(np.square(per_event(terms, cluster)).sum()))


def mean_with_error(values: Array, weight: Float64, cluster: Int64 | None = None) -> Estimate:
    """The weighted mean, or NaN if the total is not positive. For booleans it is an efficiency."""
    values = np.asarray(values, np.float64)
    used = ~np.isnan(values) & (weight != 0)
    values, weight, cluster = values[used], weight[used], select(cluster, used)
    if not weight.sum() > 0:
        return Estimate(np.nan, np.nan)
    mean = float((weight * values).sum() / weight.sum())
    return Estimate(mean, error_of(terms_of_mean(values - mean, weight, cluster), cluster))


def bin_index(values: Array, edges: Any) -> Int64:
    """Each value's bin. A bin includes its lower edge, and the end bins under- and overflow."""
    return edges_passed(values, np.asarray(edges, np.float64)[1:-1])


def edges_passed(values: Array, edges: Float64) -> Int64:
    """How many of the rising edges lie at or below each value."""
    if np.size(values) < _MANY_VALUES or np.isnan(edges).any():
        return np.searchsorted(edges, values, side="right")
    from mvakit.runtime.searching import count_at_or_below  # Numba is slow to import

    return count_at_or_below(edges, values.reshape(-1)).reshape(values.shape)


def first_passed(scores: Float64, thresholds: Float64) -> Int64:
    """The first of the falling thresholds that each score reaches, or else their number."""
    n_passed = edges_passed(scores, thresholds[::-1])
    n_passed[np.isnan(scores)] = 0  # a search puts NaN above every edge
    return len(thresholds) - n_passed


def histogram(
    values: Array, weight: Float64, edges: Any, cluster: Int64 | None = None
) -> tuple[Float64, Float64]:
    """Σw and its variance in each bin. The end bins include underflow and overflow."""
    if not (present := ~np.isnan(values)).all():
        values, weight, cluster = values[present], weight[present], select(cluster, present)
    index, bins = bin_index(values, edges), len(edges) - 1
    variances = binned_variance(index, weight, bins, cluster)
    return np.bincount(index, weight, bins).astype(float), variances


def correlation(x: Array, weight: Float64) -> Float64:
    """Pearson's r of each pair of columns, over the events in which both are finite.

    It is NaN where a column does not vary among those, and clipped to [−1, 1].
    """
    width = x.shape[1]
    origin = np.array([_typical_value(column, weight) for column in x.T])
    sum_w, sum_x, sum_xx, sum_xy = np.zeros((4, width, width))
    step = max(_BLOCK_VALUES // max(width, 1), 256)
    for start in range(0, len(x), step):
        block, w = x[start : start + step] - origin, weight[start : start + step, None]
        finite = np.isfinite(block)
        present = np.ones((len(block), 1)) if finite.all() else finite.astype(float)
        block[~finite] = 0
        weighted = block * w
        sum_w += (present * w).T @ present
        sum_x += weighted.T @ present
        sum_xx += (weighted * block).T @ present
        sum_xy += weighted.T @ block
    with np.errstate(divide="ignore", invalid="ignore"):
        mean, square = sum_x / sum_w, sum_xx / sum_w
        variance = square - mean**2
        deviation = np.sqrt(
            np.where((sum_w > 0) & (variance > 1e-12 * abs(square)), variance, np.nan)
        )
        return np.clip((sum_xy / sum_w - mean * mean.T) / (deviation * deviation.T), -1, 1)


def _typical_value(column: Array, weight: Float64) -> float:
    """A typical value of the column. Subtracting it keeps the sums of squares precise."""
    for rows in (slice(1024), slice(None)):
        if len(found := column[rows][np.isfinite(column[rows]) & (weight[rows] != 0)]):
            return float(np.median(found))
    return 0.0
