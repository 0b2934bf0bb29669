"""Checks for events that arrive in chunks, where one chunk need not hold every class."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from mvakit import limits
from mvakit.arrays import Array, Int32
from mvakit.errors import Error, listing
from mvakit.expressions import quote
from mvakit.methods.base import _ARRAY, Learner, _as_our_errors, class_indices
from mvakit.methods.data import TrainingSet, checked_weights
from mvakit.model.shifts import as_float32, shifts_by_column


def checked_chunk(
    learner: Learner, X: Any, y: Any, weight: Any, first: bool, sets_shifts: bool = False
) -> TrainingSet:
    """Check one chunk, and drop its events of weight zero. Labels and weights are not converted."""
    with _as_our_errors():
        x, y = validate_data(learner, X, y, reset=first, ensure_min_samples=0, **_ARRAY)
        if sets_shifts:
            learner._shifts = shifts_by_column(x)
        chunk = TrainingSet(as_float32(x, learner._shifts), y, checked_weights(weight, len(x)))
    limits.FEATURES.check(x.shape[1], "The array of events")
    names = getattr(learner, "feature_names_in_", [f"x{j}" for j in range(x.shape[1])])
    chunk = replace(chunk, features=tuple(map(quote, names)))
    return chunk if chunk.w.all() else chunk.take(chunk.w != 0)


def declared_classes(labels: Array) -> tuple[Array, Int32]:
    """Like `class_indices`, but for a list of classes, in which each may appear only once."""
    # Each is repeated, or scikit-learn would warn that the labels look like a regression target.
    classes, index = class_indices(np.repeat(labels, 2), np.ones(2 * len(labels)))
    return classes, index[::2]


def index_among(classes: Array, labels: Array) -> Int32:
    """The index of each label among the sorted classes."""
    if not (known := np.isin(labels, classes)).all():
        raise Error(
            f"The label {str(labels[~known][0])!r} is none of the classes, {listing(classes)}. "
            "Name them all in classes= with the first chunk."
        )
    return np.searchsorted(classes, labels).astype(np.int32)
