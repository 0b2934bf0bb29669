"""How much of a learner's residuals one new column could explain, found without training.

Both measures are on the scale of a χ². Neither uses BLAS, so threads do not change them.
"""

from collections.abc import Callable

import numpy as np

from mvakit.arrays import Float32, Float64, Int32
from mvakit.runtime.jit import kernel
from mvakit.stats.weighted import effective_size

Fitness = Callable[[Float32], float]

_EVENTS_PER_BIN, _FEWEST_BINS, _MOST_BINS = 60, 4, 32
_EVENTS_PER_EDGE = 32
_CLIPPED = 0.005  # of a target's residuals at each end, so that outliers do not steer the search
_LEAST_NEW = 1e-6  # of a column's variance; less than this beyond the other columns is rounding


def binned_fitness(residuals: Float64, w: Float64, of_classes: bool) -> Fitness:
    """For learners that can use any shape: Σ (Σwr)² / variance, over quantile bins of the column.

    A negative weight subtracts in the sum and adds to its variance. Missing values have a bin of
    their own. `residuals` is events by outputs, with the events in random order.
    """
    n_bins = int(np.clip(len(w) // _EVENTS_PER_BIN, _FEWEST_BINS, _MOST_BINS))
    if of_classes:
        variances = (w[:, None] * residuals) ** 2
    else:
        # With each bin's own variance, only the bins near the mean of a target would count.
        residuals = np.clip(residuals, *np.quantile(residuals, [_CLIPPED, 1 - _CLIPPED], axis=0))
        residuals = residuals - np.average(residuals, axis=0, weights=w)
        variances = np.outer(np.abs(w), np.mean(np.abs(w)[:, None] * residuals**2, axis=0))
    terms = np.ascontiguousarray(np.stack([w * residuals.T, variances.T], axis=-1))
    bins = np.empty(len(w), np.int32)

    def fitness(values: Float32) -> float:
        sample = np.sort(values[: n_bins * _EVENTS_PER_EDGE])
        explained = chi_square(values, sample, n_bins, terms, bins) / residuals.size
        return _log_likelihood_ratio(explained, len(w))

    return fitness


@kernel
def chi_square(values: Float32, sample: Float32, n_bins: int, terms: Float64, bins: Int32) -> float:
    """`sample` is sorted, with NaN last, and gives the edges. `bins` is working space.

    `terms` has the shape (n_outputs, n_events, 2): a weighted residual and its variance.
    """
    n_known = len(sample)
    while n_known and np.isnan(sample[n_known - 1]):
        n_known -= 1
    bins[:] = 0
    # Comparing all events with each edge in turn is vectorised, and beats a binary search.
    for k in range(1, n_bins if n_known else 0):
        edge = sample[k * n_known // n_bins]
        for i in range(len(values)):
            bins[i] += np.int32(values[i] > edge)
    for i in range(len(values)):
        bins[i] = bins[i] if np.isfinite(values[i]) else n_bins
    total = 0.0
    for output in range(len(terms)):
        sums = np.zeros((n_bins + 1, 2))
        for i in range(len(values)):
            index = np.uint32(bins[i])
            sums[index, 0] += terms[output, i, 0]
            sums[index, 1] += terms[output, i, 1]
        for k in range(n_bins + 1):
            if sums[k, 1] > 0:
                total += sums[k, 0] ** 2 / sums[k, 1]
    return total


def linear_fitness(residuals: Float64, w: Float64, x: Float32) -> Fitness:
    """For linear learners: from the residuals' correlation with what the column adds to `x`."""
    root = np.sqrt(np.abs(w))
    basis = (root / np.sqrt(np.sum(root**2)))[None]

    def new_direction(values: Float32) -> Float64 | None:
        known = np.isfinite(values)
        if not known.any():
            return None
        column = root * np.where(known, values - values[known].mean(dtype=float), 0)
        new = column - np.einsum("k,kn->n", np.einsum("kn,n->k", basis, column), basis)
        length = np.einsum("n,n", new, new)
        is_new = length > _LEAST_NEW * np.einsum("n,n", column, column)
        return new / np.sqrt(length) if is_new else None

    for column in x.T:
        if (direction := new_direction(column.astype(float))) is not None:
            basis = np.vstack([basis, direction])
    terms = np.ascontiguousarray(np.sign(w) * root * residuals.T)
    terms /= np.sqrt(np.sum(terms**2)) or 1.0
    n_events = effective_size(np.abs(w))

    def fitness(values: Float32) -> float:
        if (direction := new_direction(values)) is None:
            return 0.0
        return _log_likelihood_ratio(np.sum(np.einsum("kn,n->k", terms, direction) ** 2), n_events)

    return fitness


def _log_likelihood_ratio(explained: float, n_events: float) -> float:
    """Unlike the share explained, this still tells an exact formula from a nearly exact one."""
    return float(-n_events * np.log(max(1 - explained, 1e-6)))
