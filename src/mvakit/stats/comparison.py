"""Whether one method is better than another, and not only one trained model than another.

A model trained with another seed is a little better or worse. Each fold has models of its own, so
the gap varies more among the folds than the test events alone would make it. This test is ours,
and is validated in `benchmarks/method_comparisons.py`.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from mvakit.arrays import Float64, Int64
from mvakit.stats.metrics import Metric
from mvakit.stats.weighted import error_of

_FALSE_ALARMS = 0.05  # the chance that a run calls any gap between equal methods real
_NEVER_REAL = 0.1  # of the metric's own error
# A loss is negligible below this share of the metric's own error, and this of its shortfall.
_OF_THE_ERROR, _OF_THE_SHORTFALL = 0.5, 0.05


class GapErrors(NamedTuple):
    error: float  # from the test events and the training together
    test_error: float  # from the test events alone
    margin: float  # what a gap must exceed to be real


def gap_errors(
    terms: Float64, fold: Int64, cluster: Int64 | None, metric_error: float, n_comparisons: int
) -> GapErrors:
    """The errors of the gap in a metric between two methods, as one of `n_comparisons`.

    `terms` is the difference of the two methods' `Metric.event_terms`, one for each row.
    `metric_error` is the error that the metric itself has on as many events as were trained on.
    Training seldom varies more than that, so it stands in where folds are too few to tell.
    """
    level = 1 - _FALSE_ALARMS / (2 * n_comparisons)
    sigmas, test_error = float(ndtri(level)), error_of(terms, cluster)
    cautious = float(np.hypot(test_error, metric_error))
    n_folds = np.count_nonzero(np.bincount(fold))
    if n_folds < 2:
        return GapErrors(cautious, test_error, 2 * sigmas * cautious)
    among_folds = error_of(terms, fold) * (n_folds / (n_folds - 1)) ** 0.5
    # Student's factor grows without bound for few folds and many methods.
    for_training = min(
        float(stdtrit(n_folds - 1, level)) * among_folds, 2 * sigmas * max(cautious, among_folds)
    )
    margin = max(sigmas * test_error, for_training, _NEVER_REAL * metric_error)
    return GapErrors(max(test_error, among_folds), test_error, margin)


def is_negligible(loss: float, metric: Metric, value: float, metric_error: float) -> bool:
    """Whether it would not matter if the metric were worse than `value` by this much."""
    worse = metric.shortfall(value - metric.direction * loss)
    allowed = (1 + _OF_THE_SHORTFALL) * metric.shortfall(value)
    return bool(loss <= _OF_THE_ERROR * metric_error and worse <= allowed)
