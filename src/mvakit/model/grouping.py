"""The score of an event of several rows. An analysis and `apply` both compute it here."""

import numpy as np

from mvakit.arrays import Float64, Int64


def event_means(
    event: Int64, weights: Float64, scores: Float64, logarithmic: bool = False
) -> Float64:
    """Events by outputs: weighted means of the rows. One without a score or weight is left out."""
    means = np.empty((event.max(initial=-1) + 1, scores.shape[1]))
    with np.errstate(all="ignore"):
        for output, values in enumerate((np.log(scores) if logarithmic else scores).T):
            counted = np.isfinite(weights) & np.isfinite(values)
            weight, values = np.where(counted, weights, 0), np.where(counted, values, 0)
            means[:, output] = np.bincount(event, weight * values) / np.bincount(event, weight)
        return np.exp(means) if logarithmic else means


def leading_rows(event: Int64, weights: Float64) -> Int64:
    """The row that counts most in each event, or the first of equals."""
    order = np.lexsort((-weights, event))
    return order[np.unique(event[order], return_index=True)[1]]


def mean_values(event: Int64, weights: Float64, values: Float64, leading: Int64) -> Float64:
    """Weighted means of the differences from one row, so a value that all share stays exact."""
    base = np.nan_to_num(values[leading])
    return base + event_means(event, weights, (values - base[event])[:, None])[:, 0]
