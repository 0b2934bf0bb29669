"""What kind of values each feature takes, and which values and states go together."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.ndimage import median_filter, percentile_filter
from scipy.optimize import isotonic_regression
from scipy.special import ndtr, ndtri

from mvakit import limits
from mvakit.arrays import Bool, Float32, Float64, Int32, Int64
from mvakit.predictors.densities import States
from mvakit.predictors.marginal import MOST_DECIMALS, Marginal

_FEW_VALUES = 12  # with no more than these, each value of a feature is a state of its own
_GRID_POINTS = 40  # the same for a condition
_MOST_STEPS, _SINGLE_SHARE = 4096, 0.005  # of a feature whose values nearly all recur
_MOST_SPIKES, _SPIKE_SHARE, _SPIKE_HEIGHT = 12, 0.001, 4
_MOST_KNOTS, _LEAST_DRAWS = 512, 1000
_SIGNIFICANT = 1.5  # chance gives such a Kolmogorov distance in 2% of the intervals
_GAP = 30  # in units of the typical distance between the values nearby
_SURELY_SEEN = 8  # events that chance would give; if there is none, they are taken as impossible


def fit_marginal(
    name: str, x: Float32, w: Float64, is_category: bool, rng: np.random.Generator
) -> Marginal:
    """The marginal distribution of a feature that is to be drawn."""
    finite = np.isfinite(x)
    values, counts = np.unique(x[finite], return_counts=True)
    decimals = _decimals(values)
    if is_category or len(values) <= _FEW_VALUES:
        return _all_special(name, x, decimals)
    spikes = values[_are_spikes(counts)]
    special = np.unique(np.append(spikes, x[~finite]))
    on_curve = finite & ~np.isin(x, spikes)
    stepped = len(values) <= _MOST_STEPS and np.sum(counts == 1) < _SINGLE_SHARE * counts.sum()
    rest = x[on_curve].astype(np.float64)
    if decimals >= 0 and not stepped:
        rest += rng.uniform(-0.49, 0.49, len(rest)) / 10**decimals
    points, low, high = _cumulative(rest, w[on_curve])
    if stepped or len(points) < 2:
        fractions = np.column_stack([low, high]).ravel()
        return Marginal(special, fractions, points.repeat(2), decimals, stepped=True)
    return Marginal(special, *_knots(points, low, high), decimals)


def fit_condition(name: str, x: Float32, w: Float64, is_category: bool) -> Marginal:
    """A condition has a z unless it is a category. The points of a grid are states as well."""
    finite = np.isfinite(x)
    values, low, high = _cumulative(x[finite].astype(np.float64), np.abs(w[finite]))
    if is_category or len(values) < 2:
        return _all_special(name, x, -1)
    if len(values) <= _GRID_POINTS:
        return Marginal(np.unique(x), (low + high) / 2, values)
    return Marginal(np.unique(x[~finite]), *_knots(values, low, high))


def _all_special(name: str, x: Float32, decimals: int) -> Marginal:
    special = np.unique(x)
    limits.CATEGORIES.check(np.isfinite(special).sum(), f"The feature {name!r}")
    return Marginal(special, np.empty(0), np.empty(0), decimals)


def _decimals(values: Float32) -> int:
    """To how many decimals these values are rounded, or -1 if float32 itself is as coarse."""
    exact = values.astype(np.float64)
    for decimals in range(MOST_DECIMALS + 1 if len(values) else 0):
        if np.median(np.abs(exact)) * 10**decimals > 2**22:
            break
        if (np.round(exact, decimals).astype(np.float32) == values).all():
            return decimals
    return -1


def _are_spikes(counts: Int64) -> Bool:
    """The values that are much more frequent than their neighbours."""
    nearby = percentile_filter(counts, 75, 13, mode="mirror")
    spikes = (counts >= _SPIKE_SHARE * counts.sum()) & (counts >= _SPIKE_HEIGHT * (nearby + 1))
    spikes[np.argsort(-counts * spikes, kind="stable")[_MOST_SPIKES:]] = False
    return spikes


def _cumulative(x: Float64, w: Float64) -> tuple[Float64, Float64, Float64]:
    """The distinct values, and the fraction of the weight below each, without and with it.

    Negative weights subtract. Where that makes the fraction fall, it is levelled.
    """
    values, index = np.unique(x, return_inverse=True)
    if not len(values):
        return values, values, values
    w = w if w.sum() > 0 else np.abs(w)
    high = np.cumsum(np.bincount(index, w)) / w.sum()
    high = np.append(isotonic_regression(high).x[:-1].clip(0, 1), 1.0)
    return values, np.append(0.0, high[:-1]), high


def _knots(values: Float64, low: Float64, high: Float64) -> tuple[Float64, Float64]:
    """Knots at even steps of z, which keeps the tails, at each gap, and wherever else needed.

    More knots than that would only repeat the sample's fluctuations.
    """
    middle = (low + high) / 2
    reach = ndtri(0.5 / len(values))
    steps = np.linspace(reach, -reach, int(2.5 * np.cbrt(len(values))) + 1)
    chosen = np.zeros(len(values), bool)
    chosen[np.searchsorted(middle, ndtr(steps)).clip(max=len(values) - 1)] = True
    distances = np.diff(values)
    gaps = np.flatnonzero(distances > _GAP * median_filter(distances, 41, mode="mirror"))
    gaps = gaps[np.argsort(-distances[gaps], kind="stable")[:_MOST_KNOTS]]
    chosen[[0, -1]] = chosen[gaps] = chosen[gaps + 1] = True
    middle[gaps] = high[gaps]
    middle[gaps + 1] = low[gaps + 1]
    middle[[0, -1]] = 0, 1
    intervals = list(pairwise(np.flatnonzero(chosen)))
    for first, last in intervals:  # grows as they are split
        inside = slice(first + 1, last)
        line = np.interp(values[inside], values[[first, last]], middle[[first, last]])
        misses, error = np.abs(line - middle[inside]), np.linalg.norm((high - low)[first:last])
        if len(intervals) < 2 * _MOST_KNOTS and misses.max(initial=0) > _SIGNIFICANT * error:
            knot = first + 1 + misses.argmax()
            chosen[knot] = True
            intervals += [(first, knot), (knot, last)]
    return middle[chosen], values[chosen]


def calibrated(marginal: Marginal, z: Float64, w: Float64) -> Marginal:
    """The marginal that gives its own distribution, where a density draws these z in state 0."""
    if not marginal.has_curve or len(z) < _LEAST_DRAWS:
        return marginal
    values, low, high = _cumulative(ndtr(z), w)
    drawn = np.interp(marginal.fractions, [0, *(low + high) / 2, 1], [0, *values, 1])
    return replace(marginal, fractions=np.where(marginal.fractions % 1, drawn, marginal.fractions))


def fit_states(marginals: list[Marginal], n_given: int, state: Int64) -> States:
    """`state` is events by columns."""
    counts = np.array([marginal.n_states for marginal in marginals])
    starts = np.append(0, np.cumsum(counts))
    seen = np.bincount((state + starts[:-1]).ravel(), minlength=starts[-1])
    allowed = np.ones((starts[-1], starts[-1]), bool)
    varying = np.flatnonzero(counts > 1)
    for b in varying[varying >= n_given]:
        for a in varying[varying < b]:
            pairs = np.bincount(state[:, a] * counts[b] + state[:, b], None, counts[a] * counts[b])
            of_a, of_b = slice(*starts[a : a + 2]), slice(*starts[b : b + 2])
            by_chance = np.outer(seen[of_a], seen[of_b]) / len(state)
            allowed[of_a, of_b] = (pairs.reshape(by_chance.shape) > 0) | (by_chance < _SURELY_SEEN)
    np.fill_diagonal(allowed, seen > 0)
    return States(counts, np.array([marginal.has_curve for marginal in marginals]), allowed)


def ordered_pairs(x: Float32, n_given: int, rng: np.random.Generator) -> Int32:
    """The pairs of columns (a, b) with a ≤ b in every event, other than by chance."""
    some = x[rng.permutation(len(x))[:2000]]
    pairs = []
    for a in range(x.shape[1]):
        never_above = ~(some[:, a, None] > some).any(axis=0)
        by_chance = (np.roll(some[:, a], 1)[:, None] > some).sum(axis=0)
        for b in np.flatnonzero(never_above & (by_chance >= 3 * _SURELY_SEEN)).tolist():
            if a != b and max(a, b) >= n_given and not (x[:, a] > x[:, b]).any():
                pairs.append((a, b))
    return np.array(sorted(pairs, key=lambda pair: max(pair)), np.int32).reshape(-1, 2)
