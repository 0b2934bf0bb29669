"""Make the efficiency of the background, of the signal or of both flat in some variables.

In one variable, the score becomes its rank among the events of that class at the same value. That
is a rising map at each value, so it loses no separation there. In several variables such maps
follow each other: along the combinations in which the score's mean and its spread change most, and
then along each variable. For both classes, their maps take turns.
"""

from collections.abc import Mapping
from itertools import product

import numpy as np
from scipy.special import ndtri

from mvakit.analysis.training.quantile_regression import (
    IDENTITY,
    LEAST_EVENTS,
    enough,
    fit_quantiles,
    in_units_of_the_score,
    rank_curve,
)
from mvakit.arrays import Array, Float32, Float64
from mvakit.errors import Error
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import Beside, chain
from mvakit.predictors.decorrelate import Decorrelate
from mvakit.predictors.linear import Linear
from mvakit.predictors.links import Link, with_log_odds
from mvakit.predictors.transforms import Columns, Fill, Interpolate
from mvakit.stats.weighted import effective_size

_TURNS = 2  # of each class, where both are to be flat
_GRIDS = {2: (2, 3, 5, 8, 12), 3: (2, 3, 4, 6)}  # kernels along each of two or three variables
_RIDGES = 10.0 ** np.arange(-4, 3.5, 0.5)
_TRIAL_EVENTS = 50_000


def decorrelated(
    inner: Predictor, x: Float32, y: Array, w: Float64, flat: Mapping[int, list[int]]
) -> Predictor:
    """`x` holds the inputs of `inner`, then the variables.

    `flat` has, for the signal (1) or the background (0), the places of its own among those.
    """
    if inner.n_outputs != 1 or y.dtype.kind == "f":
        raise Error("decorrelate needs one score for signal against background. Remove it.")
    width = inner.n_inputs
    rows = np.isin(y, list(flat)) & (w != 0)
    inner, raw = on_unbounded_scale(inner, np.ascontiguousarray(x[rows, :width]))
    usable = np.isfinite(raw)
    maps = _Maps(np.column_stack([raw, x[rows, width:]])[usable], y[rows][usable], w[rows][usable])
    for label, places in flat.items():
        for place in places:
            known = np.isfinite(maps.values[:, 1 + place]) & (maps.y == label)
            check_enough(maps.w[known], label)
    turns = sorted(flat, reverse=True) * (_TURNS if len(flat) > 1 else 1)
    for turn, label in enumerate(turns, 1):
        columns = [1 + place for place in flat[label]]
        for power in (1, 2, 1) if len(columns) > 1 else ():
            maps.add(label, maps.combination(label, columns, power))
        for column in columns[: -1 if turn == len(turns) else None]:
            maps.add(label, _columns(maps.width, column))
    values = maps.values[maps.y == label]
    last = fit_quantiles(values[:, 0], values[:, columns[-1]], maps.w[maps.y == label])
    if maps.width == 2 and not maps.steps:
        return Decorrelate(inner, *last)
    score = chain(_columns(x.shape[1], *range(width)), inner)
    first = Beside((score, _columns(x.shape[1], *range(width, x.shape[1]))))
    return chain(
        first, *maps.steps, _columns(maps.width, 0, columns[-1]), Decorrelate(IDENTITY, *last)
    )


class _Maps:
    """The steps so far. Each takes and gives the score, followed by the variables."""

    def __init__(self, values: Float64, y: Array, w: Float64) -> None:
        self.values, self.y, self.w, self.width = values, y, w, values.shape[1]
        self.steps: list[Predictor] = []

    def add(self, label: int, variable: Predictor | None) -> None:
        """Flatten this class along a function of the variables, if it is not flat already."""
        if variable is None:
            return
        values, w = self.values[self.y == label], self.w[self.y == label]
        along = variable.score(values)[:, 0].astype(float)
        found = fit_quantiles(values[:, 0], along, w)
        if found.is_flat and np.isfinite(along).all():
            return
        flatten = Decorrelate(IDENTITY, *in_units_of_the_score(found, values[:, 0], w))
        score = chain(Beside((_columns(self.width, 0), variable)), flatten)
        self.steps.append(Beside((score, _columns(self.width, *range(1, self.width)))))
        self.values = self.steps[-1].score(self.values)

    def combination(self, label: int, columns: list[int], power: int) -> Predictor | None:
        """A smooth function of these variables that predicts a power of the Gaussianised score."""
        values, w = self.values[self.y == label], self.w[self.y == label]
        curves = [
            rank_curve(own[np.isfinite(own)], w[np.isfinite(own)]) for own in values[:, columns].T
        ]
        centre = Fill(np.full(len(columns), 0.5, np.float32), np.empty(0, np.int32))
        ranks = chain(_columns(self.width, *columns), Interpolate.through(curves), centre)
        shares = np.interp(values[:, 0], *rank_curve(values[:, 0], w))
        some = slice(None, None, -(-len(w) // _TRIAL_EVENTS))
        target = ndtri(shares[some].clip(0.004, 0.996)) ** power
        surface = _smooth_surface(ranks.score(values[some]), target, w[some])
        return surface and chain(ranks, surface)


def _smooth_surface(ranks: Float32, target: Float64, w: Float64) -> Predictor | None:
    """Ridge regression on a grid of normalised Gaussians, chosen by generalised cross-validation.

    None if a constant does as well. The size of a negative weight counts, since only the direction
    of the change is needed.
    """
    size = np.abs(w)
    n_events = effective_size(size)
    size *= n_events / size.sum()
    target = target - np.average(target, weights=size)
    total = size @ target**2
    best: Predictor | None = None
    least = total / (1 - 1 / n_events) ** 2
    for n in _GRIDS[ranks.shape[1]]:
        centres = np.array(list(product(np.linspace(0, 1, n), repeat=ranks.shape[1])))
        if len(centres) * LEAST_EVENTS > n_events:
            break
        exponents = (n - 1) ** 2 * centres.T, -((n - 1) ** 2) * (centres**2).sum(axis=1) / 2
        gaussians = chain(Linear(*exponents), Link("softmax", len(centres)))
        basis = gaussians.score(ranks)
        basis -= np.average(basis, axis=0, weights=size)
        squares, axes = np.linalg.eigh(basis.T @ (size[:, None] * basis))
        overlaps = axes.T @ (basis.T @ (size * target))
        for ridge in _RIDGES:
            weights = overlaps / (squares + ridge)
            residual = total - weights @ (2 * overlaps - squares * weights)
            freedom = 1 + (squares / (squares + ridge)).sum()
            if (loss := residual / (1 - 1.4 * freedom / n_events) ** 2) < least:
                best, least = chain(gaussians, Linear((axes @ weights)[:, None], np.zeros(1))), loss
    return best


def _columns(width: int, *chosen: int) -> Columns:
    return Columns(width, np.array(chosen, np.int32))


def check_enough(weight: Float64, label: int) -> None:
    if not enough(weight):
        raise Error(
            f"decorrelate needs {LEAST_EVENTS} effective {'signal' if label else 'background'} "
            f"events with a value of the spectator, but has {effective_size(weight):.3g}. Supply "
            "more events."
        )


def on_unbounded_scale(inner: Predictor, x: Float32) -> tuple[Predictor, Float64]:
    """A score in [0, 1] as log-odds, in which shifts are nearly linear, and its values on `x`."""
    score = inner.score(x)[:, 0].astype(float)
    if (score < 0).any() or (score > 1).any():
        return inner, score
    inner = with_log_odds(inner)
    return inner, inner.score(x)[:, 0].astype(float)
