"""The one figure by which a network is compared with an altered copy of itself."""

import numpy as np

from mvakit.arrays import Array
from mvakit.errors import Error
from mvakit.methods.data import TrainingSet
from mvakit.stats import roc_auc


def merit_name(data: TrainingSet) -> str:
    return "auc" if data.classes else "rmse"


def merit(data: TrainingSet, scores: Array) -> float:
    """The RMSE, the AUC, or with more classes the mean AUC of each against the rest."""
    if not data.classes:
        squared = np.average(np.square(scores[:, 0] - data.y), weights=data.w)
        return float(np.sqrt(max(squared, 0.0)))
    totals = np.bincount(data.y, data.w, data.n_classes)
    columns = enumerate(scores.T) if scores.shape[1] > 1 else [(1, scores[:, 0])]
    areas = [
        roc_auc(data.y == k, column, data.w).value
        for k, column in columns
        if totals[k] > 0 and np.delete(totals, k).sum() > 0
    ]
    return float(np.mean(areas)) if areas else np.nan


def class_index(classes: Array, y: Array) -> Array:
    """The place of each label among the classes of a fitted classifier."""
    known = {label: index for index, label in enumerate(classes.tolist())}
    found, inverse = np.unique(y, return_inverse=True)
    for label in found.tolist():
        if label not in known:
            raise Error(f"The label {label!r} is not among the trained classes, {list(known)}.")
    return np.array([known[label] for label in found.tolist()], np.int32)[inverse]
