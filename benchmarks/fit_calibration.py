"""Pseudo-experiments for the fit: false discoveries, and the coverage of its limit and interval.

    python benchmarks/fit_calibration.py score [RUNS [WEIGHTS]]   fits of a score
    python benchmarks/fit_calibration.py mass [RUNS]              fits of a mass, past the cut
    python benchmarks/fit_calibration.py cost                     what a well-filled analysis loses

Each run simulates its own samples, chooses a method and bins from them, and is given two sets of
data: without a signal, and with one. Nothing is trained, as the scores are known functions.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy.special import ndtr, ndtri
from threadpoolctl import threadpool_limits

from mvakit.analysis.fit import binning, spacing, variances
from mvakit.analysis.fit.choice import first_as_good, trial_fits
from mvakit.analysis.fit.inference import Fit
from mvakit.analysis.fit.precision import Expected, precision
from mvakit.analysis.fit.workspace import workspace
from mvakit.stats.cut import PARTS, CutEvents, Merit, choose_cut
from mvakit.stats.inputs import Scored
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
    """The default bins and their contents, for a signal of this many events. NaN is outside."""
    source = np.r_[np.zeros(len(values), int), np.ones(len(signal), int)]
    weights = np.r_[weight, np.full(len(signal), size / len(signal))]
    entries = binning.Entries(np.r_[values, signal], weights, source, None, 2)
    is_signal, tails = np.array([False, True]), binning.tail_weights(entries.inside())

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

    trial, channel = filled(spacing.trial_edges(entries.inside(), is_signal, 20, (-99, 99)))
    fits = trial_fits({"c": channel})["c"]
    return filled(spacing.precise_edges(entries.inside(), is_signal, 20, trial, fits))[1]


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
    return outcome(channel, total * shares[0], size * shares[1], rng)


def mass_experiment(kind, total, steady, seed, n=3000):
    """The same for a peak on a flat background, past a cut that is chosen on the same events."""
    rng = np.random.default_rng([seed, WEIGHTS.index(kind), int(100 * total)])
    (x, weight), size, row = (
        background(kind, n, total, rng),
        signal_for(total, n),
        np.arange(n + 1000),
    )
    both, weights = np.r_[x, rng.normal(SHIFT, 1, 1000)], np.r_[weight, np.full(1000, size / 1000)]
    events = CutEvents(Scored(row >= n, both, weights), row % PARTS, 0 * row)
    cut = choose_cut(events, Merit(), 10, steady=steady).cut
    mass = np.where(x >= cut.threshold, rng.uniform(-5, 5, n), np.nan)
    peak = rng.normal(size=round(1000 * cut.signal_efficiency))
    channel = channel_of(peak, mass, weight, cut.signal)
    flat = total * ndtr(-cut.threshold) * np.diff(channel["edges"].clip(-5, 5)) / 10
    signal = size * ndtr(SHIFT - cut.threshold) * np.diff(ndtr(channel["edges"]))
    return outcome(channel, flat, signal, rng)


def outcome(channel, background, signal, rng):
    """From the true yields. A run that calls its fit bad has excluded and discovered nothing."""

    def fit(mu):
        counts = rng.poisson(background + mu * signal).astype(float)
        return Fit(workspace({"c": channel | {"recorded": {"yields": counts}}}))

    with np.errstate(all="ignore"):
        significance, with_signal = fit(0).observed_significance(), fit(1)
        limit, strength = with_signal.observed_limit(), with_signal.signal_strength
    covers = strength["low"] <= 1 <= strength["high"]
    return significance or 0, limit is None or limit >= 1, covers, significance is None


def rates(one_run, runs):
    """The shares beyond 2σ and 3σ, of limits and intervals that cover, and of fits called bad."""
    with threadpool_limits(1):
        z, *others = np.array([one_run(seed) for seed in range(runs)], float).T
    return [np.mean(z > 2), np.mean(z > 3), *np.mean(others, axis=1)]


def print_table(header, rows):
    """Each row has its experiment and its number of runs."""
    header += ["Runs", "Beyond 2σ", "Beyond 3σ", "Limit covers", "Interval covers", "Called bad"]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    with ProcessPoolExecutor(2) as pool:
        found = pool.map(rates, *zip(*rows.values(), strict=True))
        for (names, (_, runs)), shares in zip(rows.items(), found, strict=True):
            cells = [*names, f"{runs:,}", *(f"{100 * share:.1f}" for share in shares)]
            print(f"| {' | '.join(cells)} |", flush=True)


def score(runs=400, *kinds):
    """Where the simulation is smaller than the data, a calibration is hardest and a run fastest."""
    rows = {
        (kind, f"{total:,g}", str(n_methods)): (
            partial(experiment, kind, total, n_methods),
            int(runs) * (3 if total > 3000 else 1),
        )
        for kind in kinds or WEIGHTS
        for total in BACKGROUNDS
        for n_methods in (1, 3)
    }
    print_table(["Weights", "Background", "Methods"], rows)


def mass(runs=400):
    rows = {
        (kind, name): (partial(mass_experiment, kind, 1e5, name == "smoothed"), int(runs))
        for kind in WEIGHTS
        for name in ("smoothed", "highest")
        if name == "smoothed" or kind in WEIGHTS[:2]
    }
    print_table(["Weights", "Cut"], rows)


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
    {"score": score, "mass": mass, "cost": cost}[sys.argv[1]](*sys.argv[2:])
