"""Rosenblatt's perceptron."""

from typing import Any, ClassVar

import numpy as np
from scipy.optimize import minimize_scalar

from mvakit.arrays import Float64
from mvakit.methods.base import MarginClassifier
from mvakit.methods.constraints import (
    POSITIVE_INTEGER,
    Constraints,
    SearchSpace,
)
from mvakit.methods.data import TrainingSet
from mvakit.methods.fixed_point.base import FIXED_POINT
from mvakit.methods.linear.base import FixedPointLinearModel
from mvakit.methods.linear.objective import CROSS_ENTROPY, ZERO_ONE, Objective
from mvakit.methods.linear.optimiser import Optimiser
from mvakit.predictors.base import Predictor
from mvakit.predictors.links import with_probabilities


class Perceptron(FixedPointLinearModel, MarginClassifier):
    """Rosenblatt's perceptron, with averaged coefficients.

    Each misclassified event is added to the coefficients, until no event is misclassified. Where
    the classes overlap that never happens, so the coefficients are averaged over each epoch and
    the average with the fewest mistakes is kept. One fitted factor then turns the margin into
    log-odds. It cannot train on negative weights.

    Parameters
    ----------
    max_iter : int, default=100
        The largest number of epochs.
    fixed_point : bool or dict, default=False
        Make the model compute in integers, for a trigger. A dict is a budget: `luts`, the number
        of an FPGA's look-up tables, `latency_ns`, and `clock_mhz`, which is 200 unless given.
    random_state : int, RandomState or None, default=0
        The seed for the order of the events.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients of the features. There is one row for two classes.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant term of `decision_function`.
    loss_curve_ : list of float
        The weighted fraction of mistakes after each epoch, summed over the outputs.
    n_iter_ : int
        The number of epochs.
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    cost_ : dict
        With `fixed_point`, the estimated `luts`, clock `cycles` and `latency_ns`.
    n_features_in_ : int
        The number of features seen by `fit`.

    Examples
    --------
    >>> from mvakit import Perceptron
    >>> x = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> Perceptron().fit(x, [0, 0, 0, 1]).predict(x)
    array([0, 0, 0, 1])

    References
    ----------
    F. Rosenblatt, The perceptron: a probabilistic model for information storage and organization
    in the brain, Psychol. Rev. 65 (1958) 386.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **FIXED_POINT,
        "max_iter": [POSITIVE_INTEGER],
        "random_state": ["random_state"],
    }
    _subtracts = False  # misclassifying an event of negative weight would gain without limit
    _transform = ("fill",)
    _search_space: ClassVar[SearchSpace] = {"max_iter": [10, 30, 100, 300]}

    def __init__(
        self, *, max_iter: int = 100, fixed_point: Any = False, random_state: Any = 0
    ) -> None:
        self.max_iter = max_iter
        self.fixed_point = fixed_point
        self.random_state = random_state

    def _train(self, data: TrainingSet) -> Predictor:
        objective = Objective.from_events(data.x, data.y, data.w, ZERO_ONE, data.n_classes)
        optimiser = Optimiser(
            "sgd", self.max_iter, -np.inf, learning_rate=1.0, momentum=0.0, decay=0.0
        )
        beta, history = optimiser.minimise(objective, self._rng())
        self._record_history(history, "sgd")
        return with_probabilities(
            self._linear_predictor(data, *objective.unstandardised(_as_log_odds(data, beta)))
        )


def _as_log_odds(data: TrainingSet, beta: Float64) -> Float64:
    """Rescale `beta` by the factor that minimises the cross entropy."""
    cross_entropy = Objective.from_events(data.x, data.y, data.w, CROSS_ENTROPY, data.n_classes)
    direction = beta / (np.linalg.norm(beta) or 1.0)
    best = minimize_scalar(
        lambda log: cross_entropy.evaluate(np.exp(log) * direction).value, bounds=(-7, 3)
    )
    return np.exp(best.x) * direction
