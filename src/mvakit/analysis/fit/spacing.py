"""Where the edges of automatic bins lie, so that the fit measures μ best.

A fit of very fine bins would give each event a coefficient t. A bin replaces t by its mean, which
adds v·(Δt)²/12 to the variance of μ, where v is the bin's variance and Δt the range of t in it.
Each bin also biases μ by up to t times the weight of one simulated event, for a fit trusts the bins
whose background happens to fall low. The bins get the density that makes the two together least.

Trial bins give v and t. To compare single edges would pick those next to which the simulation falls
low. Here t is smoothed and the density integrated, so no edge follows that noise. The rule is ours,
and benchmarks/fit_calibration.py and benchmarks/optimal.py check it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import brentq
from scipy.special import expit, logit

from mvakit.analysis.fit.binning import Entries, Sums
from mvakit.arrays import Bool, Float64
from mvakit.stats.weighted import quantiles

_TRIAL_BINS, _REACH = 40, 7.0  # they are equally wide in the log-odds of the rank, up to ± this
_FOR_STEPS, _FOR_WEIGHTS = 1.0, 3.0  # the trial bins over which these are smoothed
_EVEN = 0.1  # the share of the bins that is spread evenly over the trial bins
# The effective background events that a bin is planned to have, where the data make up all of its
# variance, and where the simulation does. With fewer, the interval covers too little.
_PLANNED = 10, 50


class TrialFit(NamedTuple):
    """What an expected fit makes of one channel's trial bins."""

    coefficients: Float64  # t, in units of the error of μ
    variances: Float64  # v
    simulation: Float64  # the part of v that is due to the size of the simulation


def trial_edges(entries: Entries, is_signal: Bool, bins: int, ends: tuple[float, float]) -> Float64:
    """Fine in both tails. `is_signal` has a value for each source."""
    places = np.linspace(-_REACH, _REACH, max(_TRIAL_BINS, 2 * bins) - 1)
    return _edges_at(entries, is_signal, expit(places), ends)


def precise_edges(
    entries: Entries,
    is_signal: Bool,
    bins: int,
    trial: tuple[Float64, Sums],
    fits: Sequence[TrialFit],
) -> Float64:
    """For at most `bins` bins. `trial` has the trial bins after merging, and all `fits` count."""
    edges, (yields, variances) = trial
    signal, background = (yields[rows].sum(axis=0) for rows in (is_signal, ~is_signal))
    if len(edges) < 3 or not fits or not signal.sum() > 0:
        return np.unique(edges[np.linspace(0, len(edges) - 1, bins + 1, dtype=int)])
    own = variances[~is_signal].sum(axis=0)
    # A bin that happens to lack the heavy events of its neighbours must not look well filled.
    weights = np.maximum(
        own / background, _smoothed(own, _FOR_WEIGHTS) / _smoothed(background, _FOR_WEIGHTS)
    )
    simulated = np.mean([fit.simulation / fit.variances for fit in fits], axis=0)
    losses = np.mean([_losses(fit) for fit in fits], axis=0)
    biases = np.mean([np.abs(t) * weights * simulation / v for t, v, simulation in fits], axis=0)
    most = background / weights / np.interp(simulated, [0, 1], _PLANNED)
    counts = np.r_[0, _shared_out(bins, losses, biases, most).cumsum()]
    ranks = np.r_[0, (signal / signal.sum() + background / background.sum()).cumsum() / 2]
    places = logit(np.maximum.accumulate(ranks).clip(1e-9, 1 - 1e-9))
    places[[0, -1]] = places[1] - 1, places[-2] + 1
    wanted = np.linspace(0, counts[-1], max(round(counts[-1]), min(bins, 2)) + 1)[1:-1]
    ranks = expit(np.interp(wanted, counts, places))
    return _edges_at(entries, is_signal, ranks, (edges[0], edges[-1]))


def _smoothed(values: Float64, width: float) -> Float64:
    return gaussian_filter1d(values, width, mode="nearest")


def _losses(fit: TrialFit) -> Float64:
    """What each trial bin adds to the variance of μ, as a share of that."""
    steps = _smoothed(np.gradient(fit.coefficients), _FOR_STEPS)
    roots = np.cbrt(fit.variances * steps**2 / 12)
    return (roots + _EVEN * roots.mean() + 1e-6) ** 3


def _shared_out(total: int, losses: Float64, biases: Float64, most: Float64) -> Float64:
    """The bins n of each trial bin that minimise Σ losses/n² + (Σ biases·n)², up to this total."""

    def counts(price: float, bias: float) -> Float64:
        return np.minimum(np.cbrt(losses / (np.exp(price) + bias * biases)), most)

    def within_total(bias: float) -> Float64:
        if counts(-100, bias).sum() <= total:
            return counts(-100, bias)
        return counts(brentq(lambda p: counts(p, bias).sum() - total, -100, 100, xtol=1e-3), bias)

    highest = biases @ within_total(0) * 1.01 + 1e-9
    return within_total(brentq(lambda b: biases @ within_total(b) - b, 0, highest, xtol=1e-4))


def _edges_at(
    entries: Entries, is_signal: Bool, ranks: Float64, ends: tuple[float, float]
) -> Float64:
    """At these ranks among the signal and the background, which count equally."""
    group = is_signal[entries.source].astype(int)
    totals = np.bincount(group, entries.weight, 2)
    weight = entries.weight / np.where(totals > 0, totals, np.inf)[group]
    inner = quantiles(entries.value, weight, ranks)
    return np.unique(np.r_[ends[0], inner[np.isfinite(inner)], ends[1]])
