"""k nearest neighbours."""

from numbers import Integral
from typing import ClassVar

import numpy as np

from mvakit.methods import moments
from mvakit.methods.base import Classifier, Estimator, Regressor, other_parameters_as_in
from mvakit.methods.constraints import (
    POSITIVE_INTEGER,
    Constraints,
    SearchSpace,
    StrOptions,
)
from mvakit.methods.data import TrainingSet
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.predictors.neighbours import Neighbours
from mvakit.predictors.transforms import Project


class _KNeighbors(Estimator):
    _parameter_constraints: ClassVar[Constraints] = {
        "n_neighbors": [POSITIVE_INTEGER],
        "metric": [StrOptions({"euclidean", "mahalanobis"})],
        "n_jobs": [Integral, None],
    }
    _transform = ("gaussianise", "fill")
    _search_space: ClassVar[SearchSpace] = {
        "n_neighbors": [5, 10, 20, 40, 80, 160],
        "metric": ["euclidean", "mahalanobis"],
    }

    def __init__(
        self, n_neighbors: int = 5, *, metric: str = "euclidean", n_jobs: int | None = None
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.n_jobs = n_jobs

    def _train(self, data: TrainingSet) -> Predictor:
        whitening: list[Predictor] = []
        points = data.x
        if self.metric == "mahalanobis":
            whitening.append(
                Project(moments.mean(points, data.w), moments.whitening_matrix(points, data.w))
            )
            points = whitening[0].score(points)
        targets = np.eye(data.n_classes)[data.y] if data.n_classes > 2 else data.y[:, None]
        return chain(
            *whitening, Neighbours(points, data.w, targets, min(self.n_neighbors, len(data)))
        )


class KNeighborsClassifier(_KNeighbors, Classifier):
    """Classification by the k nearest neighbours.

    The probability of a class is its fraction of the weight among the nearest training events. A
    saved model contains the training events, so take care before sharing one.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours. Events that tie for the last places share them, so the order of
        the training events does not matter.
    metric : {"euclidean", "mahalanobis"}, default="euclidean"
        The Euclidean distance between the features as given, or the Mahalanobis distance for the
        covariance of all training events.
    n_jobs : int or None, default=None
        The number of threads. None uses the cores that the job was given.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    n_features_in_ : int
        The number of features seen by `fit`.

    Examples
    --------
    >>> from mvakit import KNeighborsClassifier
    >>> knn = KNeighborsClassifier(2).fit([[0], [1], [9]], [0, 1, 1], sample_weight=[3, 1, 1])
    >>> knn.predict_proba([[0.5]]).round(3)
    array([[0.75, 0.25]])

    References
    ----------
    T. Cover and P. Hart, Nearest neighbor pattern classification, IEEE Trans. Inf. Theory 13
    (1967) 21.
    """


@other_parameters_as_in(KNeighborsClassifier)
class KNeighborsRegressor(_KNeighbors, Regressor):
    """Regression by the k nearest neighbours.

    The prediction is the weighted mean target of the nearest training events. A saved model
    contains the training events, so take care before sharing one.

    Attributes
    ----------
    n_features_in_ : int
        The number of features seen by `fit`.

    Examples
    --------
    >>> from mvakit import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.5]])
    array([15.])

    References
    ----------
    T. Cover and P. Hart, Nearest neighbor pattern classification, IEEE Trans. Inf. Theory 13
    (1967) 21.
    """
