"""The base class of the feature selectors, and helpers that they share."""

from abc import abstractmethod
from collections.abc import Iterable
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from mvakit.arrays import Array, Bool, Float32, Float64, Int64
from mvakit.methods.base import Learner, class_indices
from mvakit.methods.constraints import POSITIVE_INTEGER, Constraints, Interval
from mvakit.methods.data import TrainingSet, finite_means
from mvakit.runtime.threads import parallel
from mvakit.stats.information import discretise

N_BINS = Interval(Integral, 2, 250, closed="both")
_MAX_INTEGER_CLASSES = 20


class Selector(SelectorMixin, Learner):
    """A feature selector. Subclasses supply `_select`, which returns columns, best first."""

    _parameter_constraints: ClassVar[Constraints] = {"n_features": [POSITIVE_INTEGER]}

    def _learn(self, data: TrainingSet) -> None:
        self.selected_ = [int(column) for column in self._select(data)]

    @abstractmethod
    def _select(self, data: TrainingSet) -> Iterable[Any]: ...

    def _targets(self, y: Array, w: Float64) -> tuple[Array, tuple[str, ...]]:
        if y.dtype.kind in "iuf":
            values = np.unique(y[w != 0])
            if len(values) > _MAX_INTEGER_CLASSES or (values % 1).any():
                return super()._targets(y, w)
        classes, index = class_indices(y, w)
        return index, tuple(map(str, classes))

    def _suits_one_thread(self) -> bool:
        """Whether it may run in a forked process."""
        return True

    def _get_support_mask(self) -> Bool:
        check_is_fitted(self, "selected_")
        return np.isin(np.arange(self.n_features_in_), self.selected_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def top_indices(scores: Float64, n_wanted: int) -> Int64:
    """The indices of the highest scores, highest first. Ties keep their order."""
    return np.argsort(-scores, kind="stable")[:n_wanted]


def fill_missing(data: TrainingSet) -> Float32:
    """The events with the mean in place of each missing value."""
    with np.errstate(over="ignore", invalid="ignore"):
        incomplete = np.flatnonzero(~np.isfinite(data.x.sum(axis=0)))
    if not len(incomplete):
        return data.x
    x, columns = data.x.copy(), data.x[:, incomplete]
    x[:, incomplete] = np.where(np.isfinite(columns), columns, finite_means(columns, data.w))
    return x


def discretise_events(data: TrainingSet, bins: int) -> tuple[list[Array], Array]:
    """The bin indices of each feature and of the target. NaN has its own bin."""

    def discretise_column(j: int) -> Array:
        column = np.ascontiguousarray(data.x[:, j])
        if j in data.categorical:
            return np.unique(column, return_inverse=True)[1]
        return discretise(column, data.w, bins).astype(np.uint8)

    target = data.y if data.classes else discretise(data.y, data.w, bins)
    return parallel(discretise_column, range(data.x.shape[1])), target
