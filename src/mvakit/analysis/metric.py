"""The one figure by which methods, options and studies are judged."""

import numpy as np

from mvakit.analysis.dataset import balanced
from mvakit.arrays import Array, Float64
from mvakit.stats import roc_auc
from mvakit.stats.weighted import Estimate, mean_with_error


def metric_name(classes: tuple[str, ...]) -> str:
    return "AUC" if classes else "RMSE"


def metric(y: Array, scores: Float64, weight: Float64, n_classes: int) -> Estimate:
    """The RMSE, the AUC, or the mean of each class's AUC against the rest at equal totals.

    It is NaN where the weights of a class do not sum to a positive number.
    """
    scores = scores.reshape(len(y), -1)
    if not n_classes:
        square = mean_with_error((scores[:, 0] - y) ** 2, weight)
        root = float(np.sqrt(max(square.value, 0.0)))
        return Estimate(root, square.error / (2 * root) if root else 0.0)
    if not has_all_classes(y, weight, n_classes):
        return Estimate(np.nan, np.nan)
    if n_classes == 2:
        auc = roc_auc(y, scores[:, 0], weight)
        return Estimate(auc.value, auc.error)
    weight = balanced(y, weight)
    each = [roc_auc(y == k, scores[:, k], weight) for k in range(n_classes)]
    # The mean of the errors bounds the error of the mean, whatever their correlation.
    return Estimate(
        float(np.mean([a.value for a in each])), float(np.mean([a.error for a in each]))
    )


def has_all_classes(y: Array, weight: Float64, n_classes: int) -> bool:
    return bool((np.bincount(y, weight, n_classes) > 0).all())


def badness(value: float, n_classes: int) -> float:
    """The metric, turned so that lower is better."""
    return np.inf if np.isnan(value) else -value if n_classes else value
