"""Small analyses with a known truth."""

import numpy as np
import pandas as pd

import mvakit


def gaussians(n, shift, seed):
    """Two features that are `shift` higher in total, one of noise, and an unrelated mass."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(shift / 2**0.5, 1, (2, n))
    return pd.DataFrame(
        {"a": a, "b": b, "noise": rng.normal(size=n), "mass": rng.uniform(50, 150, n)}
    )


def analysis(signal=None, background=None, recorded=None, weight=None, output=None, **keys):
    signal = gaussians(3000, 1.5, 1) if signal is None else signal
    background = gaussians(6000, 0, 2) if background is None else background
    weights = {"weight": weight} if weight else {}
    samples = [
        {"name": "sig", "files": signal, "label": "signal", "total": 50, **weights},
        {"name": "bkg", "files": background, "label": "background", "total": 5000, **weights},
    ]
    if recorded is not None:
        samples.append({"name": "recorded", "files": recorded, "data": True})
    defaults = {"features": ["a", "b", "noise"], "methods": {"fisher": {}}, "folds": 2}
    return mvakit.train({"samples": samples, **defaults, **keys}, output)


def warned(results, code):
    return " ".join(w["message"] for w in results["warnings"] if w["code"] == code)
