"""Pulls of unfolded spectra, iterative Bayes beside pyunfold, and FACT's simulated showers.

pip install pyunfold
python benchmarks/unfolding.py [pulls] [whole] [pyunfold] [fact]
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import lognorm

import mvakit
from mvakit.analysis.unfolding import binning
from mvakit.analysis.unfolding.binning import Counts, TrueBins, estimate_bin
from mvakit.analysis.unfolding.iterative import IterativeBayes, iterates
from mvakit.analysis.unfolding.simulation import Problem, Simulation
from mvakit.analysis.unfolding.spectrum import unfold
from mvakit.analysis.unfolding.tikhonov import Tikhonov

SHARED = Path(os.environ.get("MVAKIT_SHARED", Path(__file__).parents[2] / "shared"))
EDGES = np.geomspace(1, 100, 9)
SIMULATED, OBSERVED, POOL = 50_000, 50_000, 400_000
SPECTRA = {"index 2.7": 0.0, "index 2.7 and a bump": 0.03}  # the share of events in the bump
EXPERIMENTS, WHOLE_ANALYSES, FACT_SPLITS = 300, 24, 20
FILLED = 25  # expected events in a bin
FACT_ENERGY, FACT_EDGES = "MCorsikaEvtHeader.fTotalEnergy", np.geomspace(400, 12_800, 6)
FACT_FEATURES = ["Size", "Length", "Width", "Leakage", "Leakage2", "numPixelInShower", "Distance"]
FACT_FEATURES += ["ConcCore", "concCOG", "numIslands", "Slope_long", "Timespread", "ZdPointing"]


def energies(rng, n, index, bump=0.0):
    """A power law from 0.5 to 300, and a bump at 10 that is 0.12 decades wide."""
    low, high = 0.5 ** (1 - index), 300 ** (1 - index)
    energy = (low + rng.random(n) * (high - low)) ** (1 / (1 - index))
    return np.where(rng.random(n) < bump, 10 ** rng.normal(1, 0.12, n), energy)


def density(energy, index, bump=0.0):
    power_law = (index - 1) * energy**-index / (0.5 ** (1 - index) - 300 ** (1 - index))
    return (1 - bump) * power_law + bump * lognorm.pdf(energy, 0.12 * np.log(10), scale=10)


def observe(rng, energy):
    """A detector whose light depends on the energy and on a distance that it measures poorly."""
    distance, n = rng.uniform(0, 2, len(energy)), len(energy)
    return pd.DataFrame(
        {
            "size": energy * np.exp(0.25 * rng.normal(size=n) - distance),
            "distance": distance + 0.2 * rng.normal(size=n),
            "length": np.log(energy) + 0.5 * rng.normal(size=n),
        }
    )


def analysis(simulation, data, target="energy", edges=EDGES, **keys):
    samples = [{"files": simulation}, {"files": data, "data": True}]
    keys |= {"target": target, "edges": list(edges), "blind": False}
    return mvakit.train({"task": "unfolding", "samples": samples, **keys})


def row(title, values, form="6.2f"):
    print(f"{title:<24}", *(f"{value:{form}}" for value in values))


def pulls():
    """The regressor and the classifier are trained once, on events that no experiment uses.

    Each experiment draws its own simulation and data from one pool, the data with other chances.
    Two pools would differ in their response by chance, and that would look like a bias.
    """
    rng, edges = np.random.default_rng(0), np.log(EDGES)
    energy = energies(rng, SIMULATED, 2.0)
    x, bins = observe(rng, energy), TrueBins.around(edges, np.log(energy), np.ones(SIMULATED))
    regressor = mvakit.GradientBoostingRegressor(random_state=0).fit(x, np.log(energy))
    label = bins.bin_of_slice[bins.slice_of(np.log(energy))]
    rows = np.concatenate([np.flatnonzero(label == k)[:3000] for k in np.unique(label)])
    classifier = mvakit.GradientBoostingClassifier(random_state=0)
    classifier.fit(
        x.iloc[rows], label[rows], sample_weight=1 / np.bincount(label[rows])[label[rows]]
    )

    pool = energies(rng, POOL, 2.0)
    x = observe(rng, pool)
    estimates, keys = (
        regressor.predict(x),
        binning.probability_keys(classifier.predict_proba(x), POOL),
    )
    print(f"Resolution: {np.std(estimates - np.log(pool)):.2f} in ln E")
    for title, bump in SPECTRA.items():
        expected = density(pool, 2.7, bump) / density(pool, 2.0) * OBSERVED / POOL
        truth = np.histogram(pool, EDGES, weights=expected)[0]
        found = {"tikhonov": [], "ibu": [], "dsea": []}
        for _ in range(EXPERIMENTS):
            simulated = rng.integers(POOL, size=SIMULATED)
            observed = np.repeat(np.arange(POOL), rng.poisson(expected))
            true = np.log(pool[simulated])
            for method, results in found.items():
                values = keys if method == "dsea" else estimates
                results.append(one(method, true, values[simulated], values[observed]))
        print(title)
        row("  parent", truth, "6.0f")
        for method, results in found.items():
            spectra, errors = np.transpose(results, (1, 0, 2))
            row(f"  {method}: mean pull", ((spectra - truth) / errors).mean(axis=0))
            row(f"  {method}: width", ((spectra - truth) / errors).std(axis=0))
            row(f"  {method}: error in %", 100 * errors.mean(axis=0) / truth, "6.1f")


def one(method, true, simulated, observed):
    weight = np.ones(len(true))
    bins = TrueBins.around(np.log(EDGES), true, weight)
    if method == "dsea":
        cells = binning.filled_edges(np.arange(simulated.max() + 2), simulated, weight, None)
    else:
        cells = bins.estimate_edges(simulated, weight, None)
    solver = IterativeBayes(adaptive=method == "dsea")
    if method == "tikhonov":
        bins, solver = bins.with_halves(true, simulated, weight), Tikhonov()
    simulation = Simulation.of(bins, true, estimate_bin(simulated, cells), weight)
    data = Counts.of(estimate_bin(observed, cells), np.ones(len(observed)), len(cells) - 1)
    result = unfold(simulation, data, None, solver)
    return result.spectrum, result.errors


def whole():
    """Whole default analyses, each with its own training, as a check of the shortcut above."""
    rng, found = np.random.default_rng(1), []
    for bump in SPECTRA.values():
        truth = np.histogram(energies(rng, 10_000_000, 2.7, bump), EDGES)[0] * 20_000 / 10_000_000
        for _ in range(WHOLE_ANALYSES // len(SPECTRA)):
            energy = energies(rng, 20_000, 2.0)
            data = observe(rng, energies(rng, rng.poisson(20_000), 2.7, bump))
            record = analysis(observe(rng, energy).assign(energy=energy), data).methods["tikhonov"]
            pull = (record["spectrum"] - truth) / np.sqrt(np.diag(record["covariance"]))
            found += list(pull[truth >= FILLED])
    print(
        f"Whole analyses: {len(found)} pulls, mean {np.mean(found):.2f}, width {np.std(found):.2f}"
    )


def pyunfold():
    from pyunfold import iterative_unfold

    bins = np.arange(10)
    response = np.exp(-0.5 * (bins[:, None] - bins) ** 2)
    response /= response.sum(axis=0)
    prior = np.exp(-0.3 * bins)
    observed = np.random.default_rng(2).poisson(response @ (20_000 * np.exp(-0.5 * bins))) * 1.0
    theirs = iterative_unfold(
        data=observed,
        data_err=np.sqrt(observed),
        response=response,
        response_err=0 * response,
        efficiencies=np.ones(10),
        efficiencies_err=np.zeros(10),
        prior=prior / prior.sum(),
        ts_stopping=0,
        max_iter=20,
        cov_type="poisson",
        return_iterations=True,
    )
    ours = iterates(
        Problem(response, observed, 0 * observed, prior, np.zeros((0, 10)), np.zeros(0))
    )
    for step, counts, errors in zip(ours, theirs["unfolded"], theirs["stat_err"], strict=False):
        if step.regularisation in (1, 4, 20):
            differences = (
                step.counts / counts - 1,
                np.sqrt(step.jacobian**2 @ observed) / errors - 1,
            )
            row(f"{step.regularisation} iterations", np.abs(differences).max(axis=1), ".1e")


def fact():
    """Half of the showers are the simulation. The others are the data, as they are or steepened."""
    showers = pd.read_parquet(SHARED / "data/fact/gamma_5000.parquet")
    showers, rng = showers[[*FACT_FEATURES, FACT_ENERGY]], np.random.default_rng(3)
    for steeper in (0, 0.4):
        kept = np.minimum((showers[FACT_ENERGY] / 500) ** -steeper, 1).to_numpy()
        found = []
        for split in range(FACT_SPLITS // 2):
            simulated = rng.random(len(showers)) < 0.5
            data = showers[~simulated & (rng.random(len(showers)) < kept)]
            run = analysis(showers[simulated], data[FACT_FEATURES], f"`{FACT_ENERGY}`", FACT_EDGES)
            record, truth = run.methods["tikhonov"], np.histogram(data[FACT_ENERGY], FACT_EDGES)[0]
            errors = np.sqrt(np.diag(record["covariance"]))
            found.append((record["spectrum"] - truth) / errors)
            if not split:
                print(f"FACT, index steeper by {steeper}; resolution {record['resolution']:.2f}")
                row("  true", truth, "6.0f")
                row("  unfolded", record["spectrum"], "6.0f")
                row("  error", errors, "6.0f")
        row("  mean pull", np.mean(found, axis=0))
        row("  RMS and largest pull", [np.sqrt(np.mean(np.square(found))), np.abs(found).max()])


if __name__ == "__main__":
    for part in (pulls, whole, pyunfold, fact):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
