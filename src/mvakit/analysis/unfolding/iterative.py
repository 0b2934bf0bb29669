"""Iterating Bayes' rule, with the derivatives carried through every iteration.

D'Agostini, Nucl. Instrum. Meth. A 362 (1995) 487; Adye, arXiv:1105.1160, for the errors; Bunse
and others, IEEE DSAA (2018) 21, for DSEA+.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import ClassVar

import numpy as np

from mvakit.analysis.unfolding.simulation import ErrorLimit, Problem, Solution
from mvakit.arrays import Float64

MOST_ITERATIONS = 2000
_SETTLED = 1e-3  # the change in an iteration, in counting errors
# From a step size of 2 on, a fluctuation of the total would grow with each iteration.
_STEP_SIZES = np.linspace(0.2, 1.8, 9)
_NO_GAIN = 1e-6  # in the logarithm of the likelihood


@dataclass(frozen=True)
class IterativeBayes:
    """Starts from the simulated spectrum.

    Without `iterations`, it stops when the result has settled, or before an error passes its limit.
    """

    least_share: ClassVar[float] = 0.6
    iterations: int | None = None
    adaptive: bool = False  # whether the likelihood chooses the size of each step, as in DSEA+

    def solve(self, problem: Problem, limit: ErrorLimit) -> Solution:
        steps = iterates(problem, self.adaptive)
        if self.iterations:
            return next(islice(steps, self.iterations - 1, None))
        last = next(steps)
        for step in islice(steps, MOST_ITERATIONS - 1):
            if not limit.allows(step.jacobian):
                break
            change = np.abs(step.counts - last.counts) + limit.errors(step.jacobian - last.jacobian)
            last = step
            if (change < _SETTLED * limit.counting_errors).all():
                break
        return last

    def for_errors(self, problem: Problem, solution: Solution, smooth: Float64) -> Solution:
        """Each iteration multiplies, so a bin that has fluctuated low stops following the data.

        Its own derivatives would call it precise. Those for a `smooth` number of events do not.
        """
        counts = np.maximum(solution.counts, smooth)
        steps = iterates(replace(problem, observed=problem.expected(counts)), self.adaptive)
        last = next(islice(steps, int(solution.regularisation) - 1, None))
        return last._replace(counts=counts)


def iterates(problem: Problem, adaptive: bool = False) -> Iterator[Solution]:
    """Each bin gets the sum of its posterior probability over the observed events."""
    response, counts = problem.response, problem.start
    jacobian = np.outer(counts / counts.sum(), np.ones(len(response)))
    for iteration in count(1):
        expected = problem.expected(counts)
        ratios = problem.observed / expected
        factors, posterior = ratios @ response, (response * counts).T / expected
        step = counts * (factors - 1)
        by_counts = np.diag(factors - 1) - (posterior * ratios) @ response
        size = _likeliest_step_size(problem, counts, step) if adaptive else 1.0
        counts = counts + size * step
        jacobian = jacobian + size * (posterior + by_counts @ jacobian)
        yield Solution(counts, jacobian, iteration)


def _likeliest_step_size(problem: Problem, counts: Float64, step: Float64) -> float:
    trials = counts + _STEP_SIZES[:, None] * step
    expected = np.maximum(trials @ problem.response.T + problem.background, 1e-200)
    likelihood = np.log(expected) @ problem.observed - expected.sum(axis=1)
    # Once the result has settled, rounding must not choose.
    likelihood += _NO_GAIN * np.isclose(_STEP_SIZES, 1)
    possible = (trials >= counts / 10).all(axis=1) | (_STEP_SIZES <= 1)
    return float(_STEP_SIZES[np.where(possible, likelihood, -np.inf).argmax()])
