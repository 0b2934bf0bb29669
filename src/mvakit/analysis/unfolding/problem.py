"""What a method of unfolding is given, and what it returns.

Observed events are counted in *cells*, such as the bins of an estimate. *Bins* are true ones.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from mvakit.arrays import Float64


@dataclass(frozen=True)
class Problem:
    """`observed` is a Poisson draw from `response @ counts + background`."""

    response: Float64  # cells by bins; each column sums to 1
    observed: Float64
    background: Float64
    simulated: Float64  # the simulation's counts in the bins, to any scale
    curvature: Float64  # rows of second differences over the bins
    straight: Float64  # `curvature @ log(counts)` of a spectrum that has none

    def expected(self, counts: Float64) -> Float64:
        return np.maximum(self.response @ counts + self.background, 1e-200)

    @property
    def start(self) -> Float64:
        """The simulated spectrum, with as many events as were observed."""
        return self.simulated * (self.observed.sum() / self.simulated.sum())


@dataclass(frozen=True)
class ErrorLimit:
    """The errors that the regularisation must not exceed, judged at a smooth first result."""

    counts: Float64  # that result
    cell_variances: Float64
    counting_errors: Float64  # what each bin's error would be without any migration
    to_users: Float64  # adds up the bins to the user's
    limits: Float64  # for the user's bins

    def errors(self, jacobian: Float64) -> Float64:
        return np.sqrt(jacobian**2 @ self.cell_variances)

    def allows(self, jacobian: Float64) -> bool:
        return bool((self.errors(self.to_users @ jacobian) <= self.limits).all())


class Solution(NamedTuple):
    counts: Float64
    jacobian: Float64  # bins by cells: the derivatives of `counts` by `observed`
    regularisation: float  # the strength of the penalty, or the number of iterations


class Solver(Protocol):
    def solve(self, problem: Problem, limit: ErrorLimit) -> Solution: ...
