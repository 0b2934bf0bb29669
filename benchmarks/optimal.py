"""How much of the data a fit uses, on measurements whose best possible error is known.

    python benchmarks/optimal.py design DESIGN [EVENTS [SIMULATIONS]]
    python benchmarks/optimal.py htautau FOLDER

Both set the default run beside XGBoost. The first also makes pseudo-experiments.
The share of the data that is used is (Cramér-Rao bound / error)², on fresh events.
"""

import sys
import time
from math import hypot
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import yaml
from measurement import COLUMNS, RATES, SCALE, SCALED, TILT, YIELDS, Measurement
from scipy.interpolate import interp1d
from threadpoolctl import threadpool_limits

import mvakit
from mvakit.analysis.fit import binning, spacing
from mvakit.analysis.fit.inference import Fit
from mvakit.analysis.fit.workspace import workspace

EXAMPLE = Path(__file__).parents[1] / "examples" / "htautau.yaml"
POOL = 200_000  # events of each process, which stand for the truth in the pseudo-experiments
SIGMAS = np.array([-3, -1, 0, 1, 3])  # of the scale, at which they are scored
DATA_SETS = 10  # for each simulation


def usual_xgboost():
    from xgboost import XGBClassifier

    return XGBClassifier(n_estimators=300, max_depth=6, learning_rate=0.1, n_jobs=1)


def share(measurement, score, edges, n=300_000):
    error = measurement.precision(lambda t: np.searchsorted(edges[1:-1], score(t), "right"), n)[1]
    return (measurement.bound()[1] / error) ** 2


def xgboost_share(measurement, n):
    """Trained on equal class totals, and fitted in 20 bins of equal signal."""
    tables = [measurement.events(name, n)[COLUMNS] for name in YIELDS]
    totals = np.array(list(YIELDS.values()))
    weights = np.r_[1, totals[1:] / totals[1:].sum()]
    trees = usual_xgboost()
    trees.fit(pd.concat(tables), np.repeat([1, 0, 0], n), sample_weight=np.repeat(weights, n))

    def score(table):
        return trees.predict_proba(table[COLUMNS])[:, 1]

    return share(measurement, score, np.quantile(score(tables[0]), np.linspace(0, 1, 21)))


class Population:
    """Scored events that stand for the truth. Simulations and data are both drawn from them."""

    def __init__(self, measurement, model, size=POOL):
        self.scores, self.eta = {}, measurement.events("top", size, seed=5)["eta1"].to_numpy()
        for name in YIELDS:
            events = measurement.events(name, size, seed=5)
            shifted = (
                events.assign(**{COLUMNS[j]: events[COLUMNS[j]] * SCALE**sigmas for j in SCALED})
                for sigmas in SIGMAS.tolist()
            )
            self.scores[name] = np.array([model.score(table) for table in shifted])
        self.sorted = {name: np.sort(scores) for name, scores in self.scores.items()}
        self.sorted_eta = self.eta[np.argsort(self.scores["top"])]

    def channel(self, n, rng):
        """The fit's own bins and smoothed histograms, from a new simulation."""
        analysis = Measurement().analysis(1)
        for sample in analysis["samples"]:
            rows = rng.integers(len(self.eta), size=n)
            down, nominal, up = self.scores[sample["name"]][1:4, rows]
            columns = {"score": nominal, "up": up, "down": down, "eta1": self.eta[rows]}
            sample["files"] = columns | {"event": np.arange(n), "one": np.ones(n)}
        analysis["systematics"]["scale"] = {"up": {"score": "up"}, "down": {"score": "down"}}
        keys = {"features": ["score"], "methods": [], "fit": {"variable": "score"}}
        keys["trust_event_id"] = True  # an event that is drawn twice is two events
        fit = mvakit.train(analysis | keys, threads=1)["fit"]
        return as_arrays(*fit["channels"].values())

    def counts(self, edges, rng):
        """Of data with μ = 1, and with each nuisance drawn from its constraint."""
        scale, tilt, *rates = rng.normal(size=4)
        factors = {name: RATES[name] ** theta for name, theta in zip(RATES, rates, strict=True)}
        expected = 0
        for name, total in YIELDS.items():
            places = [np.r_[0, s.searchsorted(edges[1:-1]), len(s)] for s in self.sorted[name]]
            if name == "top":
                sums = np.exp(TILT * tilt * self.sorted_eta).cumsum(axis=1)
                places = np.take_along_axis(np.pad(sums, [(0, 0), (1, 0)]), np.array(places), 1)
            yields = np.diff(places) * total / len(self.eta)
            shape = interp1d(SIGMAS, yields, "quadratic", axis=0, fill_value="extrapolate")
            expected += factors.get(name, 1) * shape(scale).clip(0)
        return rng.poisson(expected).astype(float)


def as_arrays(record):
    if isinstance(record, dict):
        return {key: as_arrays(value) for key, value in record.items()}
    return np.array(record) if isinstance(record, list) else record


def pseudo_experiments(population, n, simulations):
    """The fitted μ and the ends of its interval."""
    found = []
    for seed in range(simulations):
        rng = np.random.default_rng(seed)
        channel = population.channel(n, rng)
        for _ in range(DATA_SETS):
            data = {"recorded": {"yields": population.counts(channel["edges"], rng)}}
            with np.errstate(all="ignore"), threadpool_limits(1):
                strength = Fit(workspace({"c": channel | data})).signal_strength
            found.append([strength[key] for key in ("value", "low", "high")])
    return np.transpose(found)


def design(number, n=200_000, simulations=100):
    """The models are trained once. Each simulation of the pseudo-experiments has its own bins."""
    measurement, n, start = Measurement(int(number)), int(n), time.process_time()
    results = mvakit.train(measurement.analysis(n), threads=1)
    print(
        f"The default run takes {time.process_time() - start:.0f} CPU s, and fits {results.best}."
    )
    print(f"XGBoost uses {xgboost_share(measurement, n):.2f} of the data.")
    classifiers = (name for name in results.methods if name != "optimal")
    rival = min(classifiers, key=lambda name: results.methods[name]["precision"])
    print("| Method | Share | Expected error | Covers | Mean μ | Scatter | Mean error |")
    print("|---" * 7 + "|")
    for name in "optimal", rival:
        model, edges = results.models[name], results["histograms"][name]["edges"]
        cells = [share(measurement, model.score, edges), results.methods[name]["precision"]]
        print(f"| {name} | {' | '.join(f'{cell:.3f}' for cell in cells)} |", end="", flush=True)
        mu, low, high = pseudo_experiments(Population(measurement, model), n, int(simulations))
        cells = [np.mean((low <= 1) & (high >= 1)), mu.mean(), mu.std(), np.mean(high - low) / 2]
        print(f" {' | '.join(f'{cell:.3f}' for cell in cells)} |", flush=True)


def htautau(folder):
    """The example, on the files in this folder."""
    analysis = yaml.safe_load(EXAMPLE.read_text())
    for sample in (sample for sample in analysis["samples"] if "files" in sample):
        sample["files"] = str(Path(folder, sample["files"]))
    xgboost = {"method": "xgboost", "n_estimators": 300, "max_depth": 6, "learning_rate": 0.1}
    usual = analysis | {"methods": {"xgboost": xgboost}}
    with patch.object(spacing, "trial_edges", equal_signal_edges):
        methods = mvakit.train(usual).methods
    del analysis["methods"]
    results = mvakit.train(analysis)
    print("| Method | AUC | Error of μ | Statistics | Simulation | Systematics |")
    print("|---" * 6 + "|")
    for name, method in {**methods, **results.methods}.items():
        parts = method["error_parts"]
        sizes = [parts["statistics"], parts["simulation"], hypot(*parts["systematics"].values())]
        cells = [f"{method['auc']:.3f}", *(f"{s:.2f}" for s in (method["precision"], *sizes))]
        print(f"| {name} | {' | '.join(cells)} |")
    print(*results.verdict[:3], sep="\n")


def equal_signal_edges(entries, is_signal, bins, ends):
    return binning.equal_yield_edges(entries, is_signal[entries.source], bins, *ends)


if __name__ == "__main__":
    {"design": design, "htautau": htautau}[sys.argv[1]](*sys.argv[2:])
