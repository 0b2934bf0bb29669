"""The Poisson likelihood with a penalty on the curvature of the spectrum's logarithm."""

from collections import deque
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar

import numpy as np
from scipy.special import kl_div

from mvakit.analysis.unfolding.simulation import ErrorLimit, Problem, Solution
from mvakit.arrays import Float64
from mvakit.methods.linear.objective import ObjectiveValue
from mvakit.methods.linear.optimiser import newton_iterates

# The weakest lets the logarithm bend by 2 from one bin to the next, for half a unit of likelihood.
_STRENGTHS = 0.25 * 2 ** (np.arange(60) / 2)
_MOST_STEPS, _TOLERANCE = 200, 1e-9
_LONGEST_STEP = 2.0  # in the logarithm: an overshoot towards zero would end where it is flat


@dataclass(frozen=True)
class Tikhonov:
    """Minimises −log L(f) + ½·strength·Σ (second difference of log f)².

    Without a `strength`, it takes the weakest that keeps the errors within their limit.
    """

    least_share: ClassVar[float] = 0.0
    strength: float | None = None

    def solve(self, problem: Problem, limit: ErrorLimit) -> Solution:
        strength = self.strength
        if strength is None:
            allowed = (s for s in _STRENGTHS if limit.allows(_jacobian(problem, s, limit.counts)))
            strength = next(allowed, _STRENGTHS[-1])
        return fit(problem, strength, limit.counts)

    def for_errors(self, problem: Problem, solution: Solution, smooth: Float64) -> Solution:
        return solution


def fit(problem: Problem, strength: float, start: Float64) -> Solution:
    """Newton-Raphson in log f, with the expected Hessian, which is never indefinite."""

    def evaluate(logarithms: Float64) -> ObjectiveValue:
        counts = np.exp(logarithms)
        expected = problem.expected(counts)
        bend = problem.curvature @ logarithms - problem.straight
        value = kl_div(problem.observed, expected).sum() + strength * (bend @ bend) / 2
        gradient = counts * ((1 - problem.observed / expected) @ problem.response)
        return ObjectiveValue(value, gradient + strength * bend @ problem.curvature, expected)

    def newton_step(logarithms: Float64, gradient: Float64, expected: Float64) -> Float64:
        step = -np.linalg.solve(_hessian(problem, strength, np.exp(logarithms), expected), gradient)
        return step / max(np.abs(step).max() / _LONGEST_STEP, 1)

    # The objective is half a χ², so its tolerance is absolute.
    steps = newton_iterates(evaluate, newton_step, np.log(start), 1.0, _TOLERANCE)
    counts = np.exp(deque(islice(steps, _MOST_STEPS), maxlen=1)[0][0])
    return Solution(counts, _jacobian(problem, strength, counts), strength)


def _hessian(problem: Problem, strength: float, counts: Float64, expected: Float64) -> Float64:
    slopes = problem.response * counts
    hessian = (slopes.T / expected) @ slopes + strength * problem.curvature.T @ problem.curvature
    return hessian + np.diag(1e-12 * (1 + hessian.diagonal()))


def _jacobian(problem: Problem, strength: float, counts: Float64) -> Float64:
    expected = problem.expected(counts)
    hessian = _hessian(problem, strength, counts, expected)
    return counts[:, None] * np.linalg.solve(hessian, (problem.response * counts).T / expected)
