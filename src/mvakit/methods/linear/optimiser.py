"""The optimiser of the linear methods: Newton-Raphson, or gradient descent with momentum."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, islice

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from sklearn.exceptions import ConvergenceWarning

from mvakit.arrays import Float32, Float64, Int64
from mvakit.errors import Error
from mvakit.methods import moments
from mvakit.methods.linear.objective import (
    CROSS_ENTROPY,
    HINGE,
    ZERO_ONE,
    Objective,
    ObjectiveValue,
    loss_and_gradient,
)
from mvakit.runtime.jit import inline, kernel

SOLVERS = ("newton", "batch", "minibatch", "sgd")
_CONVERGENCE_WINDOW = 5  # steps or epochs
# Only negative weights can make the objective negative. Below this multiple of its initial
# value, it is taken to have no minimum.
_UNBOUNDED_BELOW = -0.1

Iterates = Iterator[tuple[Float64, float]]  # `beta` and the objective's value there


@dataclass(frozen=True)
class Optimiser:
    """A solver and its settings, which mean what they do in `LogisticRegression`."""

    solver: str = "newton"
    max_iter: int = 200
    tol: float = 1e-8
    learning_rate: float | str = "auto"
    momentum: float = 0.9
    decay: float | str = "auto"
    batch_size: int = 64

    def minimise(
        self, objective: Objective, rng: np.random.Generator, start: Float64 | None = None
    ) -> tuple[Float64, list[float]]:
        """The best `beta` seen, and the objective's value after each step or epoch."""
        best = objective.initial_beta() if start is None else start
        initial_value = objective.evaluate(objective.initial_beta()).value
        if self.solver == "newton":
            step = partial(_newton_step, objective)
            steps = newton_iterates(objective.evaluate, step, best, initial_value, self.tol)
        else:
            steps = self._gradient_descent(objective, best, rng)
        history: list[float] = []
        for beta, value in islice(steps, self.max_iter):
            if not value <= 1e6 * initial_value:
                raise Error(
                    f"The descent diverged at learning_rate={self.learning_rate!r}. "
                    "Lower it or the momentum, or use solver: newton."
                )
            if value < _UNBOUNDED_BELOW * initial_value:
                _warn_unbounded()
                break
            if value <= min(history, default=np.inf):
                best = beta
            history.append(value)
            recent = history[-_CONVERGENCE_WINDOW:]
            settled = len(history) > len(recent) and np.ptp(recent) <= self.tol * initial_value
            if value == 0 or settled:
                break
        reached_limit = self.max_iter == len(history) > 1
        if (
            reached_limit
            and min(history[:-1]) - history[-1] > 1e-4 * initial_value
            and objective.loss != ZERO_ONE
        ):
            message = f"The loss was still falling after max_iter={self.max_iter} steps. Raise it."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return best, history

    def _gradient_descent(
        self, objective: Objective, start: Float64, rng: np.random.Generator
    ) -> Iterates:
        """Yield the mean `beta` of each epoch. Averaging cancels the noise of single batches."""
        n = len(objective.x)
        batch_size = {"batch": n, "minibatch": min(self.batch_size, n), "sgd": 1}[self.solver]
        if self.learning_rate == "auto":
            rate = _stable_learning_rate(objective, batch_size, self.momentum)
        else:
            rate = float(self.learning_rate)
        automatic_decay = 0.2 if batch_size < n else 0.0
        decay = automatic_decay if self.decay == "auto" else float(self.decay)
        beta, last_step = start.copy(), np.zeros_like(start)
        for epoch in count():
            order = rng.permutation(n) if batch_size < n else np.arange(n)
            mean = _run_epoch(
                *objective.kernel_arguments,
                order,
                objective.loss,
                objective.width,
                batch_size,
                rate / (1 + decay * epoch),
                float(self.momentum),
                *objective.penalties,
                beta,
                last_step,
            )
            with np.errstate(over="ignore", invalid="ignore"):
                value = objective.evaluate(mean).value
            yield mean, value


def _stable_learning_rate(objective: Objective, batch_size: int, momentum: float) -> float:
    """One over the largest curvature that a batch is expected to have, including its noise."""
    n = len(objective.x)
    rows = np.arange(0, n, max(n // 2000, 1))
    z = objective.standardised(rows) * np.sqrt(np.abs(objective.w[rows]))[:, None]
    noise = _curvature_noise(objective) / batch_size / (1 - momentum) if batch_size < n else 0.0
    by_loss = {CROSS_ENTROPY: 0.5, HINGE: 0.5 / (objective.width or 1)}
    loss_curvature = by_loss.get(objective.loss, 2.0)
    return float(1 / (loss_curvature * (np.linalg.norm(z, 2) ** 2 / len(rows) + noise)))


def _curvature_noise(objective: Objective) -> float:
    """How much the curvature varies between events.

    The events with the largest weights dominate it, and weights that cancel raise it.
    """
    all_rows = np.arange(len(objective.x))
    parts = (all_rows[rows] for rows in moments.blocks(*objective.x.shape))
    curvatures = np.concatenate(
        [np.square(objective.standardised(rows)).sum(axis=1) for rows in parts]
    )
    curvatures *= np.abs(objective.w)
    return float(curvatures @ curvatures / curvatures.sum() * np.abs(objective.w).mean())


def newton_iterates(
    evaluate: Callable[[Float64], ObjectiveValue],
    newton_step: Callable[[Float64, Float64, Float64], Float64],
    beta: Float64,
    initial_value: float,
    tol: float,
) -> Iterates:
    """Yield Newton steps, each halved until the objective does not rise.

    `newton_step` takes `beta`, and the gradient and the curvatures that `evaluate` gives there.
    """
    value, gradient, curvatures = evaluate(beta)
    while True:
        step = newton_step(beta, gradient, curvatures)
        previous_value, unbounded = value, False
        for halvings in range(50):
            trial = beta + step / 2**halvings
            at_trial = evaluate(trial)
            unbounded |= at_trial.value < _UNBOUNDED_BELOW * initial_value
            if _UNBOUNDED_BELOW * initial_value <= at_trial.value <= value:
                beta, (value, gradient, curvatures) = trial, at_trial
                break
            if abs(at_trial.value - value) <= 1e-14 * initial_value:
                break
        yield beta, value
        if unbounded:
            _warn_unbounded()
        if unbounded or previous_value - value <= tol * initial_value:
            return


def _newton_step(
    objective: Objective, beta: Float64, gradient: Float64, curvatures: Float64
) -> Float64:
    """Solve hessian·step = −gradient, adding to the diagonal until that is possible.

    Collinear features, separable classes and negative weights can all leave the Hessian not
    positive definite.
    """
    hessian = objective.hessian(curvatures)
    damping = min_damping = 1e-10 * max(np.median(np.abs(np.diag(hessian))), 1e-6)
    while True:
        hessian[np.diag_indices_from(hessian)] += damping
        try:
            cholesky = cho_factor(hessian)
            break
        except LinAlgError:
            damping *= 10
    if not objective.lasso:
        step = -cho_solve(cholesky, gradient.ravel())
        if damping == min_damping and objective.loss != HINGE:
            # Remove the part of the step along flat directions, which is only rounding error.
            step -= min_damping * cho_solve(cholesky, step)
        return step.reshape(beta.shape)
    lasso = np.tile(objective.penalties[1], len(beta))
    return lasso_minimum(hessian, gradient.ravel(), lasso, beta.ravel()).reshape(beta.shape) - beta


def _warn_unbounded() -> None:
    message = (
        "Negative weights let the loss fall without limit, so training stopped early. "
        "Raise alpha, or supply more events."
    )
    warnings.warn(message, ConvergenceWarning, stacklevel=2)


@inline
def _soft_threshold(value: float, threshold: float) -> float:
    return np.sign(value) * max(abs(value) - threshold, 0.0)


@kernel
def lasso_minimum(hessian: Float64, gradient: Float64, lasso: Float64, start: Float64) -> Float64:
    """Minimise a quadratic plus Σ lasso·|β| by coordinate descent.

    hessian : (n, n)
    gradient : (n,), of the quadratic at `start`
    lasso, start : (n,)
    """
    beta, current_gradient = start.copy(), gradient.copy()
    for _ in range(1000):
        largest_change = largest_beta = 0.0
        for j in range(len(beta)):
            correlation = beta[j] * hessian[j, j] - current_gradient[j]
            updated = _soft_threshold(correlation, lasso[j]) / hessian[j, j]
            change = updated - beta[j]
            if change != 0:
                for i in range(len(beta)):
                    current_gradient[i] += change * hessian[j, i]
                beta[j] = updated
            largest_change = max(largest_change, abs(change))
            largest_beta = max(largest_beta, abs(updated))
        if largest_change <= 1e-9 * largest_beta:
            break
    return beta


@kernel
def _run_epoch(
    x: Float32,
    y: Float64,
    w: Float64,
    centre: Float64,
    inverse_std: Float64,
    order: Int64,
    loss_kind: int,
    width: float,
    batch_size: int,
    rate: float,
    momentum: float,
    ridge: Float64,
    lasso: Float64,
    beta: Float64,
    last_step: Float64,
) -> Float64:
    """One pass of gradient descent over the events in `order`. Returns the mean of its `beta`s.

    ridge, lasso : (n_features + 1,)
    beta, last_step : (n_outputs, n_features + 1), updated in place

    The other arrays are those of `loss_and_gradient`.
    """
    gradient = np.empty(beta.shape)
    mean_beta = np.zeros(beta.shape)
    curvatures = np.empty((batch_size, len(beta)))
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        loss_and_gradient(
            x, y, w, centre, inverse_std, rows, loss_kind, width, beta, gradient, curvatures
        )
        # A short last batch takes a shorter step, so that every event counts equally.
        step = rate * len(rows) / batch_size
        for k in range(beta.shape[0]):
            for j in range(beta.shape[1]):
                unpenalised = beta[k, j] - step * gradient[k, j] + momentum * last_step[k, j]
                updated = _soft_threshold(unpenalised, step * lasso[j]) / (1 + 2 * step * ridge[j])
                last_step[k, j], beta[k, j] = updated - beta[k, j], updated
                mean_beta[k, j] += updated * len(rows) / len(order)
    return mean_beta
