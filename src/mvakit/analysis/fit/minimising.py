"""Finding the best parameters of a likelihood.

The steps are those of limited-memory BFGS (Nocedal and Wright, Numerical Optimization, chapter 7),
starting from the inverse of Fisher's information. A fit that starts near an earlier one takes over
its matrix, and then needs about five gradients, however many parameters there are.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from mvakit.analysis.fit.likelihood import Likelihood, Point
from mvakit.analysis.fit.model import MU
from mvakit.arrays import Bool, Float64

_TOLERANCE = 1e-8  # what the deviance may still lie above its minimum
_ROUGH_TOLERANCE = 1e-3  # the same, where rounding or a kink allows no further step
_STEPS, _ROUNDS = 25, 40  # each round starts with a new matrix
_LONGEST_STEP = 1.5  # in σ of any systematic: its effect is far from linear
_LEAST_FACTOR = 1e-9  # a free normalisation stays above it
_RESTARTED = 4  # systematics, of those that can make a second minimum


class FitFailed(Exception):
    """No minimum or no limit was found."""


class Minimum(NamedTuple):
    point: Point
    inverse: Float64  # roughly that of the Hessian, with zeros for what was held


def minimise(
    likelihood: Likelihood,
    start: Float64,
    held: Mapping[int, float],
    hint: Float64 | None = None,
    tolerance: float = _TOLERANCE,
) -> Minimum:
    """The nearest minimum. `held` maps the index of a parameter to its value.

    `hint` is the `inverse` of a similar fit that held the same parameters.
    """
    model, is_held = likelihood.model, np.zeros(len(start), bool)
    is_held[list(held)] = True
    lowest = np.where(model.is_constrained, -np.inf, _LEAST_FACTOR)
    lowest[MU], lowest[is_held] = -np.inf, -np.inf
    start = np.maximum(start, lowest)
    start[is_held] = [held[index] for index in sorted(held)]
    point = likelihood.at(start)
    for done in range(_ROUNDS):
        if not np.isfinite(point.deviance):
            raise FitFailed("the likelihood is not finite")
        stuck = _at_bound(point, lowest)
        is_fresh = hint is None or stuck.any() or not hint.diagonal()[~is_held].all()
        inverse = _metric(point, ~(is_held | stuck), done) if is_fresh else hint
        assert inverse is not None
        before = point.deviance
        point, remaining = _descend(point, inverse, lowest, stuck, tolerance)
        has_stalled = is_fresh and before - point.deviance < _TOLERANCE
        if remaining < (_ROUGH_TOLERANCE if has_stalled else tolerance):
            return Minimum(point, inverse)
        if has_stalled:
            break
        hint = None
    raise FitFailed("it found no minimum")


def _metric(point: Point, free: Bool, round_number: int) -> Float64:
    """The Hessian is better far from a good fit, and the information where bins are empty."""
    if round_number % 2:
        with suppress(FitFailed):
            return inverted(point.hessian(), free)
    return inverted(point.information(), free)


def _at_bound(point: Point, lowest: Float64) -> Bool:
    return (point.parameters <= lowest) & (point.gradient > 0)


def _descend(
    point: Point, inverse: Float64, lowest: Float64, stuck: Bool, tolerance: float
) -> tuple[Point, float]:
    """Some steps downhill, and how much further the deviance is expected to fall."""
    history: list[tuple[Float64, Float64]] = []
    for _ in range(_STEPS):
        step = -_times_inverse(point.gradient, inverse, history)
        remaining = float(-step @ point.gradient)
        if remaining < tolerance or (lower := _line_search(point, step, lowest)) is None:
            break
        moved, change = lower.parameters - point.parameters, lower.gradient - point.gradient
        point = lower
        if (_at_bound(point, lowest) != stuck).any():
            return point, np.inf
        if moved @ change > 0:
            history.append((moved, change))
    return point, remaining


def _times_inverse(
    gradient: Float64, inverse: Float64, history: list[tuple[Float64, Float64]]
) -> Float64:
    shares = []
    for moved, change in reversed(history):
        shares.append(moved @ gradient / (moved @ change))
        gradient = gradient - shares[-1] * change
    step = inverse @ gradient
    for (moved, change), share in zip(history, reversed(shares), strict=True):
        step += (share - change @ step / (moved @ change)) * moved
    return step


def _line_search(point: Point, step: Float64, lowest: Float64) -> Point | None:
    """A lower point along the step, at which the slope has flattened (Wolfe's conditions)."""
    slope, best = step @ point.gradient, None
    longest = _LONGEST_STEP / np.abs(step[point.likelihood.model.is_constrained]).max(initial=1e-99)
    length, short, long = min(1.0, longest), 0.0, np.inf
    for _ in range(50):
        trial = point.likelihood.at(np.maximum(point.parameters + length * step, lowest))
        if not trial.deviance < (best or point).deviance:
            long = length
        elif (
            step @ trial.gradient < 0.9 * slope
            and length < longest
            and (trial.parameters > lowest).all()
        ):
            short, best = length, trial
        else:
            return trial
        length = min((short + long) / 2, 4 * length, longest)
    return best


def inverted(matrix: Float64, free: Bool, ridge: float = 1e-10) -> Float64:
    """The inverse of the part for the free parameters, among zeros. It must not be negative.

    The ridge keeps a fit from moving where nothing tells it to.
    """
    part = matrix[np.ix_(free, free)]
    if not np.isfinite(part).all():
        raise FitFailed("the likelihood is not finite")
    inverse = np.zeros(matrix.shape)
    if free.any():
        sizes = np.sqrt(np.abs(part.diagonal()))
        sizes[sizes == 0] = 1
        scale = np.outer(sizes, sizes)
        factor, failed = lapack.dpotrf(part / scale + ridge * np.eye(len(part)))
        if failed:
            raise FitFailed("its minimum is no true one")
        upper = lapack.dpotri(factor)[0]
        inverse[np.ix_(free, free)] = (upper + np.triu(upper, 1).T) / scale
    return inverse


def given(covariance: Float64, index: int) -> Float64:
    """The covariance once this parameter is held."""
    held = covariance - np.outer(covariance[index], covariance[index] / covariance[index, index])
    held[index] = held[:, index] = 0
    return held


class Profile:
    """The best fit at each μ. Each starts from the nearest that is known.

    A systematic whose two sides move a bin the same way can make a second minimum. So a fit is
    tried again from the other side of the few that bend most, unless one close by has been.
    """

    def __init__(
        self, likelihood: Likelihood, start: Float64, held: Mapping[int, float] | None = None
    ) -> None:
        self.likelihood, self._start, self._held = likelihood, start, dict(held or {})
        self._found: dict[float, Minimum] = {}
        point = likelihood.at(start)
        variances = point.bins.rates + point.bins.variance
        bends = likelihood.model.bends**2 @ (np.isfinite(likelihood.counts) / variances)
        most = np.argsort(-bends, kind="stable")[:_RESTARTED].tolist()
        self._bent = [k for k in most if bends[k] > 0.25 and k not in self._held]
        self._restarted: list[float] = []  # the values of μ
        free = np.isin(np.arange(len(start)), list(self._held), invert=True)
        self._close = inverted(point.information(), free)[MU, MU] ** 0.5 / 2 if self._bent else 0.0

    def at(self, mu: float) -> Point:
        if mu not in self._found:
            held, start, hint = self._held | {MU: mu}, self._start.copy(), None
            start[MU] = mu
            if self._found:
                near, hint = self._found[min(self._found, key=lambda known: abs(known - mu))]
                warm = np.r_[mu, near.parameters[MU + 1 :]]
                if self.likelihood.at(warm).deviance <= self.likelihood.at(start).deviance:
                    start = warm
            found = minimise(self.likelihood, start, held, hint)
            if all(abs(mu - other) > self._close for other in self._restarted):
                self._restarted.append(mu)
                found = self._lowest(found, held)
            self._found[mu] = found
        return self._found[mu].point

    def best(self, guess: float) -> Point:
        """With μ free. It lies below every fit that is known."""
        self.at(guess)
        start = min((found.point for found in self._found.values()), key=lambda p: p.deviance)
        return self._lowest(
            minimise(self.likelihood, start.parameters, self._held), self._held
        ).point

    def _lowest(self, best: Minimum, held: dict[int, float]) -> Minimum:
        for index in self._bent:
            other = best.point.parameters.copy()
            other[index] = -np.copysign(max(abs(other[index]), 0.7), other[index])
            try:
                found = minimise(self.likelihood, other, held, best.inverse, _ROUGH_TOLERANCE)
            except FitFailed:
                continue
            if found.point.deviance < best.point.deviance - _ROUGH_TOLERANCE:
                best = minimise(self.likelihood, found.point.parameters, held, found.inverse)
        return best
