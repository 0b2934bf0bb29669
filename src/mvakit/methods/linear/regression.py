"""Least squares, ridge, lasso and Huber regression."""

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from mvakit.arrays import Float64
from mvakit.methods.base import Regressor, other_parameters_as_in
from mvakit.methods.constraints import (
    Constraints,
    Interval,
    StrOptions,
)
from mvakit.methods.data import TrainingSet
from mvakit.methods.linear.logistic import LogisticRegression
from mvakit.methods.linear.objective import HUBER, SQUARED, Objective
from mvakit.methods.linear.penalised import PenalisedLinearModel
from mvakit.predictors.base import Predictor
from mvakit.predictors.linear import affine_map

_MAX_HUBER_ROUNDS = 20


@other_parameters_as_in(LogisticRegression)
class LinearRegression(PenalisedLinearModel, Regressor):
    """Linear regression by least squares or with Huber's loss, with an optional penalty.

    Parameters
    ----------
    loss : {"squared_error", "huber"}, default="squared_error"
        Huber's loss grows only linearly for large residuals, so outliers pull less on the fit.
    epsilon : float, default=1.35
        Huber's loss is linear beyond this multiple of the fitted scale of the residuals.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients of the features.
    intercept_ : float
        The constant term.
    loss_curve_ : list of float
        The loss, with its penalty, after each step or epoch.
    n_iter_ : int
        The number of steps or epochs.
    cost_ : dict
        With `fixed_point`, the estimated `luts`, clock `cycles` and `latency_ns`.
    n_features_in_ : int
        The number of features seen by `fit`.

    Examples
    --------
    >>> from mvakit import LinearRegression
    >>> line = LinearRegression().fit([[0], [1], [2]], [1, 3, 5])
    >>> line.predict([[10]]).round(3)
    array([21.])

    References
    ----------
    P. J. Huber, Robust estimation of a location parameter, Ann. Math. Stat. 35 (1964) 73.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **PenalisedLinearModel._parameter_constraints,
        "loss": [StrOptions({"squared_error", "huber"})],
        "epsilon": [Interval(Real, 1, None, closed="neither")],
    }

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        epsilon: float = 1.35,
        alpha: float = 0.0,
        penalty: str | None = "l2",
        solver: str = "newton",
        max_iter: int = 200,
        tol: float = 1e-8,
        learning_rate: float | str = "auto",
        momentum: float = 0.9,
        decay: float | str = "auto",
        batch_size: int = 64,
        fixed_point: Any = False,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            alpha=alpha,
            penalty=penalty,
            solver=solver,
            max_iter=max_iter,
            tol=tol,
            learning_rate=learning_rate,
            momentum=momentum,
            decay=decay,
            batch_size=batch_size,
            fixed_point=fixed_point,
            random_state=random_state,
        )
        self.loss = loss
        self.epsilon = epsilon

    def _train(self, data: TrainingSet) -> Predictor:
        objective, optimiser, rng = self._objective(data, SQUARED), self._optimiser(), self._rng()
        beta, history = optimiser.minimise(objective, rng)
        # Huber's loss needs the scale of the residuals, so fit that and `beta` in turn.
        for _ in range(_MAX_HUBER_ROUNDS if self.loss == "huber" else 0):
            width = self.epsilon * _huber_scale(objective, beta, self.epsilon)
            if not width or abs(width - objective.width) <= 1e-4 * width:
                break
            objective = replace(objective, loss=HUBER, width=width)
            beta, new_history = optimiser.minimise(objective, rng, beta)
            history += new_history
        self._record_history(history, self.solver)
        return self._linear_predictor(data, *objective.unstandardised(beta))


def _huber_scale(objective: Objective, beta: Float64, epsilon: float) -> float:
    """The σ at which the mean of min(r², ε²σ²) is σ² (Huber's proposal 2)."""
    squares = np.square(
        objective.y - affine_map(objective.x, *objective.unstandardised(beta))[:, 0]
    )
    variance = np.average(squares, weights=np.abs(objective.w))
    for _ in range(40):
        clipped = np.average(np.minimum(squares, epsilon**2 * variance), weights=objective.w)
        if not clipped > 0:
            break
        variance = clipped
    return float(np.sqrt(variance))
