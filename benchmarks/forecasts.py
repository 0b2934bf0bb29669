"""Forecasts beside statsforecast, and pseudo-experiments for their errors and for ordered rows.

pip install statsforecast
OMP_NUM_THREADS=1 python benchmarks/forecasts.py peers PYTHON
OMP_NUM_THREADS=1 python benchmarks/forecasts.py errors
OMP_NUM_THREADS=1 python benchmarks/forecasts.py order

PYTHON is an interpreter that has statsforecast. Its models are fitted where ours are, at the start
of each block, and then make the same forecasts from the same past.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import mvakit

SHARED = Path(os.environ.get("MVAKIT_SHARED", Path(__file__).parents[2] / "shared"))
PEER = """
import json, sys, time, warnings
import numpy as np
from statsforecast.models import AutoARIMA, AutoETS
warnings.simplefilter("ignore")
values, blocks, horizon, season = json.load(sys.stdin)
values, found = np.array(values, float), {}
for kind in (AutoETS, AutoARIMA) if season == 1 else (AutoETS,):
    start, forecasts = time.process_time(), []
    for block in blocks:
        model = kind(season_length=season).fit(values[: block[0] - horizon + 1])
        pasts = (values[: row - horizon + 1] for row in block)
        forecasts += [float(model.forward(past, horizon)["mean"][-1]) for past in pasts]
    found[kind.__name__] = forecasts, time.process_time() - start
json.dump(found, sys.stdout)
"""


def red_noise(rng, size, memory):
    return lfilter([1], [1, -memory], rng.normal(size=size))


def seasonal(rng, size=2400):
    """An hourly rate with a daily cycle, a slow rise and correlated noise."""
    phase = 2 * np.pi * np.arange(size) / 24
    cycle = 6 * np.sin(phase) + 2 * np.cos(2 * phase + 1)
    return 100 + 0.004 * np.arange(size) + cycle + red_noise(rng, size, 0.7)


def icecube_daily_rate():
    """Without the first and last day, which are not whole. A day without events counts 0."""
    days = pd.read_csv(SHARED / "data/neutrinos/icecube_downgoing.txt.gz", sep=r"\s+").MJD
    return np.bincount(days - days.min())[1:-1].astype(float)


def forecast(values, weight=1.0, **keys):
    table = {"t": np.arange(len(values)), "rate": values, "w": weight * np.ones(len(values))}
    samples = [{"files": table, "weight": "w"}]
    keys = {"task": "forecast", "time": "t", "target": "rate", "samples": samples, **keys}
    return mvakit.train(keys, threads=1)


def peers(python):
    rng = np.random.default_rng(0)
    forecast(seasonal(rng, 200))  # so that loading the kernels is not timed
    for name, values, season, keys in [
        ("seasonal", seasonal(rng), 24, {"horizon": 12, "history": 240}),
        ("IceCube, 1 day", icecube_daily_rate(), 1, {"horizon": 1}),
        ("IceCube, 7 days", icecube_daily_rate(), 1, {"horizon": 7}),
        ("random walk", rng.normal(size=2000).cumsum(), 1, {"horizon": 20, "history": 10}),
    ]:
        start = time.process_time()
        results = forecast(values, **keys)
        print(f"{name}: {time.process_time() - start:.1f} s.", *results.verdict[:3], sep="\n  ")
        print("  ", {n: round(method["rmse"], 3) for n, method in results.methods.items()})
        tested = results.scores.query("fold >= 0")
        blocks = [block.entry.tolist() for _, block in tested.groupby("fold")]
        asked = json.dumps([values.tolist(), blocks, keys["horizon"], season])
        done = subprocess.run([python, "-c", PEER], input=asked, text=True, stdout=subprocess.PIPE)
        for peer, (forecasts, seconds) in json.loads(done.stdout).items():
            rmse = np.sqrt(np.mean((forecasts - tested.label) ** 2))
            print(f"  {peer}: RMSE {rmse:.3f} in {seconds:.1f} s", flush=True)


def errors(n_experiments=100):
    """Random walks, whose persistence has the RMSE √horizon and cannot be beaten."""
    for horizon, spread in ((1, 0.0), (10, 0.0), (10, 1.0)):
        rows, rng = [], np.random.default_rng(horizon)
        for _ in range(n_experiments):
            walk, weight = rng.normal(size=3000).cumsum(), rng.lognormal(0, spread, 3000)
            methods = {"linear": {"interval": 0.8}}
            results = forecast(walk, weight, horizon=horizon, history=5, folds=2, methods=methods)
            record, linear = results["forecast"], results.methods["linear"]
            pull = (record["persistence_rmse"] - horizon**0.5) / record["persistence_rmse_error"]
            rows.append((abs(pull) < 1, linear["has_skill"], linear["coverage"]))
        within, skilled, coverage = np.mean(rows, axis=0)
        print(
            f"horizon {horizon}, spread of weights {spread}: {within:.0%} within one error, "
            f"{skilled:.0%} with skill, 80% intervals cover {coverage:.1%}",
            flush=True,
        )


def order(n_experiments=10):
    """How often a regression without `time` gets blocks of time, and the RMSE of its trees."""

    def lagged_walk(rng, size=3000):
        walk = rng.normal(size=size + 29).cumsum()
        return pd.DataFrame({f"lag{k}": walk[k : k + size] for k in range(10)} | {"y": walk[29:]})

    def drifting(rng, size=3000):
        return pd.DataFrame({name: red_noise(rng, size, 0.98) for name in "abcy"})

    def independent(rng, size=3000):
        table = pd.DataFrame(rng.normal(size=(size, 3)), columns=list("abc"))
        return table.assign(y=table.a + table.b * table.c + rng.normal(0, 0.1, size))

    for name, make in {
        "lags of a random walk": lagged_walk,
        "unrelated drifts": drifting,
        "sorted by the target": lambda rng: independent(rng).sort_values("y"),
        "sorted by a feature": lambda rng: independent(rng).sort_values("a"),
        "sorted by a sum": lambda rng: (t := independent(rng)).iloc[np.argsort(t.a + 0.3 * t.b)],
    }.items():
        rows = []
        for seed in range(n_experiments):
            table = make(np.random.default_rng(seed))
            keys = {"samples": [{"files": table}], "target": "y", "methods": ["linear"], "folds": 2}
            rows.append("blocks of time" in " ".join(mvakit.train(keys, threads=1).verdict))
        print(f"{name}: blocks of time in {sum(rows)} of {n_experiments}", flush=True)
    keys = {"samples": [{"files": lagged_walk(np.random.default_rng(0))}], "target": "y"}
    for trusted in (True, False):
        results = mvakit.train(keys | {"methods": ["bdt", "linear"], "trust_event_id": trusted})
        print(f"trust_event_id: {trusted}", {n: m["rmse"] for n, m in results.methods.items()})


if __name__ == "__main__":
    {"peers": peers, "errors": errors, "order": order}[sys.argv[1]](*sys.argv[2:])
