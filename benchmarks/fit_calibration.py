"""Pseudo-experiments for the fit: false discoveries, and the coverage of its limit and interval.

    python benchmarks/fit_calibration.py table [RUNS]     the manual's table
    python benchmarks/fit_calibration.py whole [RUNS]     whole analyses, with their training
    python benchmarks/fit_calibration.py cost             what a well-filled analysis loses

Each run simulates its own samples, chooses a method and bins from them, and is given two sets of
data: without a signal, and with one. `table` needs no training, as its scores are known functions.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy.special import ndtr, ndtri
from threadpoolctl import threadpool_limits

import mvakit
from mvakit.analysis.fit import binning, spacing, variances
from mvakit.analysis.fit.choice import first_as_good, trial_fits
from mvakit.analysis.fit.inference import Fit
from mvakit.analysis.fit.precision import Expected, precision
from mvakit.analysis.fit.workspace import workspace
from mvakit.stats.weighted import bin_index

SHIFT = 2.5  # of the signal in x, where the background is a standard normal
NOISE = 0.3  # that each of several methods adds to x
WEIGHTS = ("unit", "log-normal", "heavy-tailed", "sliced", "signed")
BACKGROUNDS = (0.05, 3, 100, 5000, 1e5)


def background(kind, n, total, rng):
    """Simulated values of x, and weights whose expected sum is `total`."""
    x, w = rng.normal(size=n), np.ones(n)
    if kind == "log-normal":
        w = rng.lognormal(-(1.5**2) / 2, 1.5, n)
    elif kind == "heavy-tailed":  # Pareto's, whose variance is just infinite
        w = (1 + rng.pareto(2, n)) / 2
    elif kind == "signed":
        w = np.where(rng.random(n) < 0.25, -2.0, 2.0)
    elif kind == "sliced":  # equally many events in four slices of a variable that x follows
        ends, piece = np.array([0, 0.8, 0.96, 0.995, 1]), rng.integers(0, 4, n)
        x = 0.9 * ndtri(rng.uniform(ends[piece], ends[piece + 1])) + np.sqrt(1 - 0.9**2) * x
        w = 4 * np.diff(ends)[piece]
    return x, w * total / n


def channel_of(signal, values, weight, size):
    """The default bins and their contents, for a signal of this many events."""
    source = np.r_[np.zeros(len(values), int), np.ones(len(signal), int)]
    weights = np.r_[weight, np.full(len(signal), size / len(signal))]
    entries = binning.Entries(np.r_[values, signal], weights, source, None, 2)
    is_signal, tails = np.array([False, True]), binning.tail_weights(entries)

    def filled(edges):
        bins = binning.merged_bins(entries, edges, ~is_signal, tails, automatic=True)
        samples = {
            name: {
                "signal": name == "s",
                "yields": y,
                "variances": v,
                "variations": {},
                "rates": {},
            }
            for name, y, v in zip("bs", *bins.sums, strict=True)
        }
        return bins, {"edges": bins.edges, "samples": samples, "recorded": None}

    trial, channel = filled(spacing.trial_edges(entries, is_signal, 20, (-99, 99)))
    fits = trial_fits({"c": channel})["c"]
    return filled(spacing.precise_edges(entries, is_signal, 20, trial, fits))[1]


def signal_for(total, n):
    """About four times the error of a run with unit weights: the limit then has little to spare."""
    return 4 + 0.45 * np.sqrt(total + total**2 / n * 2)


def experiment(kind, total, n_methods, seed, n=3000):
    """The significance without a signal; whether the limit and the interval hold a true one."""
    rng = np.random.default_rng([seed, WEIGHTS.index(kind), n_methods, int(100 * total)])
    x, weight = background(kind, n, total, rng)
    both, label = np.r_[x, rng.normal(SHIFT, 1, 1000)], (np.arange(n + 1000) >= n).astype(int)
    noise = NOISE if n_methods > 1 else 0
    scores = both + noise * rng.normal(size=(n_methods, len(both)))
    size = signal_for(total, n)
    channels, judged = [channel_of(s[n:], s[:n], weight, size) for s in scores], []
    for score, channel in zip(scores, channels, strict=True):
        expected, place = Expected({"c": channel}), bin_index(score, channel["edges"])
        weights = np.r_[weight, np.full(1000, size / 1000)]
        judged.append((expected, expected.event_terms(place, weights, label == 1)))
    channel = channels[first_as_good(judged, None)]
    shares = [np.diff(ndtr((channel["edges"] - m) / np.hypot(1, noise))) for m in (0, SHIFT)]

    def fit(mu):
        counts = rng.poisson(total * shares[0] + mu * size * shares[1]).astype(float)
        return Fit(workspace({"c": channel | {"recorded": {"yields": counts}}}))

    with np.errstate(all="ignore"):
        without, with_signal = fit(0), fit(1)
        limit, strength = with_signal.observed_limit(), with_signal.signal_strength
        return outcome(without.observed_significance(), limit, strength)


def outcome(significance, limit, strength):
    """A run that calls its fit bad has excluded nothing, and discovered nothing."""
    covers = strength["low"] <= 1 <= strength["high"]
    return significance or 0, limit is None or limit >= 1, covers, significance is None


def whole_experiment(kind, total, keys, seed, n=3000):
    """The same through `mvakit.train`. Each method has its own noisy copy of x."""
    rng = np.random.default_rng([seed, WEIGHTS.index(kind), 7])

    def table(x, mass, **more):
        noisy = {name: x + NOISE * rng.normal(size=len(x)) for name in "abc"}
        return {**noisy, "mass": mass, **more}

    def drawn(n_background, n_signal):
        x = np.r_[rng.normal(0, 1, n_background), rng.normal(SHIFT, 1, n_signal)]
        return table(x, np.r_[rng.uniform(-5, 5, n_background), rng.normal(0, 1, n_signal)])

    size, (x, weight) = signal_for(total, n), background(kind, n, total, rng)
    samples = [
        {"files": drawn(0, 1000), "label": "signal", "total": size},
        {"files": table(x, rng.uniform(-5, 5, n), w=weight), "label": "background", "weight": "w"},
    ]
    methods = {f"by_{name}": {"method": "fisher", "features": [name]} for name in "abc"}
    analysis = {"methods": methods, "folds": 2, "blind": False, "cut": False, "fit": True} | keys
    fits = []
    for mu in 0, 1:
        data = {"files": drawn(rng.poisson(total), rng.poisson(mu * size)), "data": True}
        fits.append(mvakit.train({"samples": [*samples, data], **analysis}, threads=1)["fit"])
    limit, strength = fits[1]["observed_limit"], fits[1]["signal_strength"]
    return outcome(fits[0]["observed_significance"], limit, strength)


def rates(one_run, runs):
    """The shares beyond 2σ and 3σ, of limits and intervals that cover, and of fits called bad."""
    with threadpool_limits(1):
        z, *others = np.array([one_run(seed) for seed in range(runs)], float).T
    return [np.mean(z > 2), np.mean(z > 3), *np.mean(others, axis=1)]


def print_table(header, rows, runs):
    header += ["Beyond 2σ", "Beyond 3σ", "Limit covers", "Interval covers", "Called bad"]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    with ProcessPoolExecutor(2) as pool:
        found = pool.map(partial(rates, runs=runs), rows.values())
        for names, shares in zip(rows, found, strict=True):
            print(f"| {' | '.join([*names, *(f'{100 * s:.1f}' for s in shares)])} |", flush=True)


def table(runs=1000, kinds=WEIGHTS):
    rows = {
        (kind, f"{total:,g}", str(n_methods)): partial(experiment, kind, total, n_methods)
        for kind in ([kinds] if isinstance(kinds, str) else kinds)
        for total in BACKGROUNDS
        for n_methods in (1, 3)
    }
    print_table(["Weights", "Background", "Methods"], rows, int(runs))


def whole(runs=400):
    fits = {"score": {}, "mass, past the cut": {"cut": True, "fit": {"variable": "mass"}}}
    rows = {
        (kind, name): partial(whole_experiment, kind, 5000, keys)
        for kind in ("unit", "log-normal")
        for name, keys in fits.items()
    }
    print_table(["Weights", "Fitted"], rows, int(runs))


def loss(kind, seed, n=300_000, total=5000):
    """The error of μ, over that from bins that take their own Σw² on trust."""
    rng = np.random.default_rng(seed)
    events = rng.normal(SHIFT, 1, 20_000), *background(kind, n, total, rng)
    ours = channel_of(*events, 30)
    with patch.object(variances, "_UNEVEN", np.inf):
        plain = channel_of(*events, 30)
    return precision({"c": ours}) / precision({"c": plain}) - 1


def cost():
    print("| Weights | Error of μ |\n|---|---|")
    for kind in WEIGHTS:
        print(f"| {kind} | {np.mean([loss(kind, seed) for seed in range(20)]):+.1%} |")


if __name__ == "__main__":
    {"table": table, "whole": whole, "cost": cost}[sys.argv[1]](*sys.argv[2:])
