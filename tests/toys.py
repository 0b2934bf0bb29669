"""Small analyses whose answers are known."""

import numpy as np
import pandas as pd

import mvakit

SHIFT = np.array([1.2, 0.8, 0.0])
QUICK_BDT = {"method": "bdt", "n_estimators": 20, "learning_rate": 0.3, "max_depth": 3}


def gaussians(size=2000, seed=0):
    """Unit Gaussians in a, b and c, the signal shifted by SHIFT."""
    rng = np.random.default_rng(seed)
    label = rng.integers(0, 2, size)
    x = rng.normal(size=(size, 3)) + np.outer(label, SHIFT)
    return pd.DataFrame(x, columns=["a", "b", "c"]).assign(label=label)


def analyse(table, output=None, sample=None, options=None, **keys):
    """Fisher on three folds, unless the keys say otherwise."""
    keys = {"methods": {"fisher": {}}, **({} if "split" in keys else {"folds": 3}), **keys}
    labelled = {"label_from": "label"} if "label" in table else {}
    samples = [{"files": table, **labelled, **(sample or {})}]
    return mvakit.train({"samples": samples, **keys}, output, **(options or {}))


def codes(results):
    return [warning["code"] for warning in results.warnings]
