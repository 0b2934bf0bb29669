"""Fisher's discriminant, and linear discriminant analysis for more classes."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np

from mvakit.arrays import Float64
from mvakit.methods import moments
from mvakit.methods.base import MarginClassifier
from mvakit.methods.constraints import (
    Constraints,
    Interval,
    SearchSpace,
)
from mvakit.methods.data import TrainingSet
from mvakit.methods.fixed_point.base import FIXED_POINT
from mvakit.methods.linear.base import FixedPointLinearModel
from mvakit.predictors.base import Predictor
from mvakit.predictors.links import with_probabilities

# With more features than events, or weights that cancel, a direction can have no variance within
# the classes. This fraction of its total variance is used instead, so no probability is 0 or 1.
_FALLBACK_VARIANCE = 0.2


class FisherDiscriminant(FixedPointLinearModel, MarginClassifier):
    """Fisher's linear discriminant, or linear discriminant analysis for more classes.

    It is the best classifier for Gaussian classes that share one covariance V, which is
    estimated as the unweighted mean of the classes' covariances. `decision_function` is the log
    likelihood ratio (μ_s − μ_b)ᵀV⁻¹(x − (μ_s + μ_b)/2), plus the log of the ratio of the
    classes' total weights.

    Parameters
    ----------
    shrinkage : float, default=0.0
        The correlations in V are multiplied by 1 − `shrinkage`, which helps with few events.
    fixed_point : bool or dict, default=False
        Make the model compute in integers, for a trigger. A dict is a budget: `luts`, the number
        of an FPGA's look-up tables, `latency_ns`, and `clock_mhz`, which is 200 unless given.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients of the features. There is one row for two classes.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant term of `decision_function`.
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    cost_ : dict
        With `fixed_point`, the estimated `luts`, clock `cycles` and `latency_ns`.
    n_features_in_ : int
        The number of features seen by `fit`.

    Examples
    --------
    >>> from mvakit import FisherDiscriminant
    >>> fisher = FisherDiscriminant().fit([[-2], [0], [0], [2]], [0, 0, 1, 1])
    >>> fisher.coef_.round(6)
    array([[2.]])

    References
    ----------
    R. A. Fisher, The use of multiple measurements in taxonomic problems, Ann. Eugenics 7 (1936)
    179.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **FIXED_POINT,
        "shrinkage": [Interval(Real, 0, 1, closed="both")],
    }
    _transform = ("fill",)
    _search_space: ClassVar[SearchSpace] = {"shrinkage": {"low": 1e-4, "high": 1.0, "log": True}}

    def __init__(self, *, shrinkage: float = 0.0, fixed_point: Any = False) -> None:
        self.shrinkage = shrinkage
        self.fixed_point = fixed_point

    def _train(self, data: TrainingSet) -> Predictor:
        means, within = _class_moments(data)
        whitening = self._whitening_matrix(data, within)
        centre = means.mean(axis=0)
        offsets = (means - centre) @ whitening
        weights = whitening @ offsets.T
        class_weights = np.bincount(data.y, data.w)
        bias = (
            np.log(class_weights / class_weights.sum())
            - np.square(offsets).sum(axis=1) / 2
            - centre @ weights
        )
        if data.n_classes == 2:
            weights, bias = np.diff(weights), np.diff(bias)
        return with_probabilities(self._linear_predictor(data, weights, bias))

    def _whitening_matrix(self, data: TrainingSet, within: Float64) -> Float64:
        """A matrix R for which R·Rᵀ inverts the shrunk covariance, where the events vary."""
        if self.shrinkage:
            within = (1 - self.shrinkage) * within + self.shrinkage * np.diag(np.diag(within))
            basis = np.diag(1 / moments.spread(data.x, np.abs(data.w)))
        else:
            basis = moments.varying_directions(
                data.x, data.w / np.bincount(data.y, np.abs(data.w))[data.y]
            )
        values, vectors = np.linalg.eigh(basis.T @ within @ basis)
        return basis @ vectors / np.sqrt(np.where(values > 1e-9, values, _FALLBACK_VARIANCE))


def _class_moments(data: TrainingSet) -> tuple[Float64, Float64]:
    """The mean of each class, and the unweighted mean of the classes' covariances."""
    means, within = [], np.zeros(())
    for label in range(data.n_classes):
        w = data.w * (data.y == label)
        means.append(moments.mean(data.x, w))
        within = within + moments.covariance(data.x, w, means[-1]) / data.n_classes
    return np.array(means), within
