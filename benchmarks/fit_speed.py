"""The time and memory of a fit with many systematics, beside cabinetry.

    python benchmarks/fit_speed.py ours SYSTEMATICS SAMPLES BINS
    python benchmarks/fit_speed.py cabinetry SYSTEMATICS SAMPLES BINS [BACK_END]
    python benchmarks/fit_speed.py run SYSTEMATICS SAMPLES BINS

`ours` computes all the results of a workspace. `cabinetry` fits it, and ranks the systematics with
two further fits each. `run` is a whole analysis from its events, with its files and its report.
"""

import logging
import resource
import sys
import tempfile
import time

import numpy as np


def random_workspace(
    n_systematics, n_samples, n_bins, channels=1, size=1000, change=0.03, free=False, seed=0
):
    """Each systematic changes the rate and the shape of every sample, by about `change`.

    `size` is a background's typical yield in a bin. With `free`, one has a free factor, and the
    signal has factors for the size of its simulation.
    """
    rng, x = np.random.default_rng(seed), np.linspace(-1, 1, n_bins)

    def modifier(name, kind, data):
        return {"name": name, "type": kind, "data": data}

    def sample(channel, index):
        yields = size * np.exp(x * (rng.uniform(-2, 0) if index else 2) - 2 * (not index))
        modifiers = [] if index else [modifier("mu", "normfactor", None)]
        if index or free:
            name = f"{'signal_' * (not index)}staterror_{channel}"
            modifiers.append(modifier(name, "staterror", (0.05 * yields).tolist()))
        if free and index == 1:
            modifiers.append(modifier("free", "normfactor", None))
        for name in (f"s{k}" for k in range(n_systematics)):
            high, bend = rng.normal(0, change), rng.normal(1, 0.3)
            modifiers.append(
                modifier(name, "normsys", {"hi": np.exp(high), "lo": np.exp(-high * bend)})
            )
            shape = np.polynomial.legendre.legval(x, [0, *rng.normal(0, change / 2, 3)])
            up, down = (yields * np.exp(k * shape) for k in (1, -bend))
            sides = {"hi_data": up.tolist(), "lo_data": down.tolist()}
            modifiers.append(modifier(name, "histosys", sides))
        return {"name": f"p{index}", "data": yields.tolist(), "modifiers": modifiers}

    names = [f"c{k}" for k in range(channels)]
    samples = {name: [sample(name, index) for index in range(n_samples)] for name in names}
    totals = {name: np.sum([one["data"] for one in samples[name]], axis=0) for name in names}
    return {
        "version": "1.0.0",
        "channels": [{"name": name, "samples": samples[name]} for name in names],
        "observations": [{"name": n, "data": rng.poisson(totals[n]).tolist()} for n in names],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
    }


def ours(*sizes):
    from threadpoolctl import threadpool_limits

    from mvakit.analysis.fit.inference import Fit

    spec, start = random_workspace(*sizes), time.perf_counter()
    with np.errstate(all="ignore"), threadpool_limits(1):
        results = Fit(spec).results()
    return start, results["signal_strength"]["value"], results["impacts"]["s0"]


def cabinetry(n_systematics, n_samples, n_bins, back_end="jax"):
    import cabinetry
    import pyhf

    logging.disable()
    pyhf.set_backend(back_end, "minuit", precision="64b")
    spec, start = random_workspace(n_systematics, n_samples, n_bins), time.perf_counter()
    model, data = cabinetry.model_utils.model_and_data(spec)
    best, impacts = cabinetry.fit.fit(model, data), []
    # `cabinetry.fit.ranking` would make four fits for every parameter, also for those of the bins.
    for index in (best.labels.index(f"s{k}") for k in range(n_systematics)):
        for side in -1, 1:
            values, fixed = best.bestfit.tolist(), model.config.suggested_fixed()
            values[index], fixed[index] = values[index] + side * best.uncertainty[index], True
            try:
                found = cabinetry.fit.fit(model, data, init_pars=values, fix_pars=fixed).bestfit
            except pyhf.exceptions.FailedMinimization:  # it is not tried again
                found = np.nan
            impacts.append((found - best.bestfit)[model.config.poi_index])
    if n_failed := np.isnan(impacts).sum():
        print(f"{n_failed} of {len(impacts)} fits failed")
    return start, best.bestfit[model.config.poi_index], impacts[:2]


def run(n_systematics, n_samples, n_bins, n_events=20_000):
    import mvakit

    rng, start = np.random.default_rng(0), time.perf_counter()
    samples = []
    for index in range(n_samples):
        x = rng.normal(1 - 0.1 * index if index else 2, 1, n_events)
        table = {"x": x, "m": rng.beta(1 + (not index), 1 + 0.1 * index, n_events), "w": 0 * x + 1}
        keys = (
            {"label": "background", "total": 5000} if index else {"label": "signal", "total": 500}
        )
        samples.append({"name": f"p{index}", "files": table, "weight": "w", **keys})
    shapes = (f"w * (1 + 0.02 * sin({k / 30 + 1} * m + {k}))" for k in range(n_systematics))
    analysis = {
        "samples": samples,
        "features": ["x"],
        "methods": ["fisher"],
        "cut": False,
        "systematics": {f"s{k}": {"up": {"w": shape}} for k, shape in enumerate(shapes)},
        "fit": {"variable": "m", "edges": np.linspace(0, 1, n_bins + 1).tolist()},
    }
    with tempfile.TemporaryDirectory() as folder:
        fit = mvakit.train(analysis, f"{folder}/run")["fit"]
    return start, fit["signal_strength"]["value"], fit["impacts"]["s0"]


if __name__ == "__main__":
    arguments = [int(word) if word.isdigit() else word for word in sys.argv[2:]]
    start, mu, impact = {"ours": ours, "cabinetry": cabinetry, "run": run}[sys.argv[1]](*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{time.perf_counter() - start:.2f} s, {peak:.0f} MB; μ {mu:.4f}, {np.round(impact, 5)}")
