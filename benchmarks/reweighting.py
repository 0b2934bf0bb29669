"""How far the log weights are from a known ratio, beside hep_ml's GBReweighter.

pip install hep_ml
python benchmarks/reweighting.py
"""

import time

import numpy as np
import pandas as pd
from hep_ml.reweight import GBReweighter
from scipy.stats import multivariate_normal

import mvakit
from mvakit.analysis.reweighting.task import _DEFAULT_OPTIONS

EVENTS, WIDTH = 50_000, 6
TUNED = {
    "n_estimators": 200,
    "learning_rate": 0.1,
    "max_depth": 4,
    "min_samples_leaf": 200,
    "gb_args": {"subsample": 0.5},
}


def samples(negative):
    """Two Gaussians, a fresh draw of the original, and the true log ratio there."""
    rng = np.random.default_rng(0)
    mixing = np.eye(WIDTH) + 0.1 * rng.normal(size=(WIDTH, WIDTH))
    original = multivariate_normal(np.zeros(WIDTH), seed=1)
    target = multivariate_normal(np.full(WIDTH, 0.25), 0.9 * mixing @ mixing.T, seed=2)
    x, weight = target.rvs(EVENTS), np.ones(EVENTS)
    if negative:  # a background that is added and subtracted again, as with sWeights
        size = round(EVENTS * negative / (1 - 2 * negative))
        x = np.vstack([x, rng.normal(-0.2, 1, (2 * size, WIDTH))])
        weight = np.r_[weight, np.ones(size), -np.ones(size)]
    fresh = original.rvs(EVENTS)
    return original.rvs(EVENTS), x, weight, fresh, target.logpdf(fresh) - original.logpdf(fresh)


def table(x):
    return pd.DataFrame(x).add_prefix("x")


def ours(original, target, weight, fresh, **keys):
    """Each fresh event is scored by one fold's model, as `apply` does by default."""
    analysis = {
        "task": "reweighting",
        "samples": [
            {"files": table(original), "label": "original"},
            {"files": table(target).assign(w=weight), "label": "target", "weight": "w"},
        ],
    }
    results = mvakit.train(analysis | keys)
    return results.models[results.best].score(table(fresh))


def bare_bdt(original, target, weight, fresh):
    """One model with the task's options on all events, which is the work that GBReweighter does."""
    y = np.r_[np.zeros(len(original)), np.ones(len(target))]
    weight = np.r_[np.full(len(original), weight.sum() / len(original)), weight]
    bdt = mvakit.GradientBoostingClassifier(**_DEFAULT_OPTIONS["bdt"])
    bdt.fit(np.vstack([original, target]), y, weight)
    return np.exp(bdt.decision_function(fresh))


def theirs(original, target, weight, fresh, **options):
    reweighter = GBReweighter(**options).fit(original, target, target_weight=weight)
    return reweighter.predict_weights(fresh)


def main():
    for negative in 0, 0.2:
        *events, truth = samples(negative)
        bare_bdt(*(array[:2000] for array in events))  # loads the kernels
        print(f"{negative:.0%} negative target weights, true spread {truth.std():.2f}")
        contenders = {
            "GBReweighter, default": (theirs, {}),
            "GBReweighter, tuned": (theirs, TUNED),
            "bdt, one model": (bare_bdt, {}),
            "bdt, whole analysis": (ours, {"methods": ["bdt"]}),
            "defaults, whole analysis": (ours, {}),
        }
        for name, (function, options) in contenders.items():
            start = time.perf_counter()
            factors = function(*events, **options)
            seconds = time.perf_counter() - start
            print(
                f"  {name:26} distance {np.std(np.log(factors) - truth):.3f}  {seconds:6.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
