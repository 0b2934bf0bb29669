"""One descent loop for all linear methods: Newton-Raphson, or gradient steps with momentum."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from sklearn.exceptions import ConvergenceWarning

from mvakit.arrays import Float32, Float64, Int64
from mvakit.errors import Error
from mvakit.jit import inline, kernel
from mvakit.methods import moments
from mvakit.methods.linear.risk import CROSS_ENTROPY, HINGE, MISTAKES, Risk, sweep

SOLVERS = ("newton", "batch", "minibatch", "sgd")
_SETTLING_EPOCHS = 5
# Only negative weights take a risk below zero. Past this share of its start, it is running away.
_LOWEST = -0.1

Steps = Iterator[tuple[Float64, float]]


@dataclass(frozen=True)
class Optimiser:
    solver: str = "newton"
    max_iter: int = 200
    tol: float = 1e-8
    learning_rate: Any = "auto"
    momentum: float = 0.9
    decay: Any = "auto"
    batch_size: int = 64

    def minimise(
        self, risk: Risk, rng: np.random.Generator, start: Float64 | None = None
    ) -> tuple[Float64, list[float]]:
        """The best `beta` seen, and the risk after each step or epoch."""
        best = risk.start() if start is None else start
        scale = risk.at(risk.start())[0]
        newton = self.solver == "newton"
        steps = _newton(risk, best, scale, self.tol) if newton else self._descent(risk, best, rng)
        history: list[float] = []
        for beta, value in islice(steps, self.max_iter):
            if not value <= 1e6 * scale:
                raise Error(
                    f"The descent diverged at learning_rate={self.learning_rate!r}. "
                    "Lower it or the momentum, or use solver: newton."
                )
            if value < _LOWEST * scale:
                _warn_of_runaway()
                break
            if value <= min(history, default=np.inf):
                best = beta
            history.append(value)
            recent = history[-_SETTLING_EPOCHS:]
            if value == 0 or (len(history) > len(recent) and np.ptp(recent) <= self.tol * scale):
                break
        stopped = self.max_iter == len(history) > 1
        if stopped and min(history[:-1]) - history[-1] > 1e-4 * scale and risk.loss != MISTAKES:
            message = f"The loss was still falling after max_iter={self.max_iter} steps. Raise it."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return best, history

    def _descent(self, risk: Risk, start: Float64, rng: np.random.Generator) -> Steps:
        """Each epoch gives the mean of its iterates, in which their noise cancels."""
        n = len(risk.x)
        size = {"batch": n, "minibatch": min(self.batch_size, n), "sgd": 1}[self.solver]
        rate = self.learning_rate
        rate = _safe_rate(risk, size, self.momentum) if rate == "auto" else float(rate)
        decay = 0.2 * (size < n) if self.decay == "auto" else self.decay
        beta, last_step = start.copy(), np.zeros_like(start)
        for epoch in count():
            order = rng.permutation(n) if size < n else np.arange(n)
            rule = size, rate / (1 + decay * epoch), float(self.momentum), *risk.penalties
            mean = _epoch(*risk.events, order, risk.loss, risk.width, *rule, beta, last_step)
            with np.errstate(over="ignore", invalid="ignore"):
                value = risk.at(mean)[0]
            yield mean, value


def _safe_rate(risk: Risk, batch_size: int, momentum: float) -> float:
    """One over the steepest curvature of a batch, which has a part from its noise."""
    n = len(risk.x)
    rows = np.arange(0, n, max(n // 2000, 1))
    z = risk.standardised(rows) * np.sqrt(np.abs(risk.w[rows]))[:, None]
    noise = _noise(risk) / batch_size / (1 - momentum) if batch_size < n else 0.0
    bend = {CROSS_ENTROPY: 0.5, HINGE: 0.5 / (risk.width or 1)}.get(risk.loss, 2.0)
    return float(1 / (bend * (np.linalg.norm(z, 2) ** 2 / len(rows) + noise)))


def _noise(risk: Risk) -> float:
    """Of one event's curvature. The heaviest events set it, and weights that cancel raise it."""
    every = np.arange(len(risk.x))
    parts = (every[rows] for rows in moments.blocks(*risk.x.shape))
    lengths = np.concatenate([np.square(risk.standardised(rows)).sum(axis=1) for rows in parts])
    lengths *= np.abs(risk.w)
    return float(lengths @ lengths / lengths.sum() * np.abs(risk.w).mean())


def _newton(risk: Risk, beta: Float64, scale: float, tol: float) -> Steps:
    """Steps of H·p = −g, halved until the risk falls."""
    value, gradient, bends = risk.at(beta)
    while True:
        step = _newton_step(risk, beta, gradient, risk.hessian(bends))
        before, runaway = value, False
        for halvings in range(50):
            trial = beta + step / 2**halvings
            found = risk.at(trial)
            runaway |= found[0] < _LOWEST * scale
            if _LOWEST * scale <= found[0] <= value:
                beta, (value, gradient, bends) = trial, found
                break
            if abs(found[0] - value) <= 1e-14 * scale:
                break
        yield beta, value
        if runaway:
            _warn_of_runaway()
        if runaway or before - value <= tol * scale:
            return


def _newton_step(risk: Risk, beta: Float64, gradient: Float64, hessian: Float64) -> Float64:
    """Damped as far as collinear features, separable classes or signed weights make it need."""
    added = least = 1e-10 * max(np.median(np.abs(np.diag(hessian))), 1e-6)
    while True:
        hessian[np.diag_indices_from(hessian)] += added
        try:
            factors = cho_factor(hessian)
            break
        except LinAlgError:
            added *= 10
    if not risk.lasso:
        step = -cho_solve(factors, gradient.ravel())
        if added == least and risk.loss != HINGE:
            step -= least * cho_solve(factors, step)  # along a flat direction, it is only rounding
        return step.reshape(beta.shape)
    lasso = np.tile(risk.penalties[1], len(beta))
    return lasso_minimum(hessian, gradient.ravel(), lasso, beta.ravel()).reshape(beta.shape) - beta


def _warn_of_runaway() -> None:
    message = (
        "Negative weights let the loss fall without limit, so training stopped early. "
        "Raise alpha, or supply more events."
    )
    warnings.warn(message, ConvergenceWarning, stacklevel=2)


@inline
def _shrunk(value: float, by: float) -> float:
    return np.sign(value) * max(abs(value) - by, 0.0)


@kernel
def lasso_minimum(hessian: Float64, gradient: Float64, lasso: Float64, start: Float64) -> Float64:
    """Minimise a quadratic, given at `start`, plus Σ lasso·|β|, one coordinate at a time."""
    beta, slope = start.copy(), gradient.copy()
    for _ in range(1000):
        moved = largest = 0.0
        for j in range(len(beta)):
            new = _shrunk(beta[j] * hessian[j, j] - slope[j], lasso[j]) / hessian[j, j]
            change = new - beta[j]
            if change != 0:
                for i in range(len(beta)):
                    slope[i] += change * hessian[j, i]
                beta[j] = new
            moved, largest = max(moved, abs(change)), max(largest, abs(new))
        if moved <= 1e-9 * largest:
            break
    return beta


@kernel
def _epoch(
    x: Float32,
    y: Float64,
    w: Float64,
    centre: Float64,
    factor: Float64,
    order: Int64,
    kind: int,
    width: float,
    size: int,
    rate: float,
    momentum: float,
    ridge: Float64,
    lasso: Float64,
    beta: Float64,
    last_step: Float64,
) -> Float64:
    gradient, mean, bends = np.empty(beta.shape), np.zeros(beta.shape), np.empty((size, len(beta)))
    for start in range(0, len(order), size):
        rows = order[start : start + size]
        sweep(x, y, w, centre, factor, rows, kind, width, beta, gradient, bends)
        step = rate * len(rows) / size  # the events of a short last batch count as all others do
        for k in range(beta.shape[0]):
            for j in range(beta.shape[1]):
                free = beta[k, j] - step * gradient[k, j] + momentum * last_step[k, j]
                new = _shrunk(free, step * lasso[j]) / (1 + 2 * step * ridge[j])
                last_step[k, j], beta[k, j] = new - beta[k, j], new
                mean[k, j] += new * len(rows) / len(order)
    return mean
