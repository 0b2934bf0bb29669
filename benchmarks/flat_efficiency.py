"""Flat efficiency: `bdt` with `decorrelate`, beside hep_ml's uniform boosting (pip install hep_ml).

Both train once on the same events, and are judged on others. The distance from flatness is the
root mean square of a bin's efficiency less the overall one, at five cuts, without its noise.
"""

import sys
import time

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import mvakit

LIFETIME = 0.42
FEATURES = ["displacement", "vertex", "pointing", "pt", "daughter_pt", "isolation", "noise"]
CASES = {
    "signal in the decay time": {"signal": ["time"]},
    "background in the mass": {"background": ["mass"]},
    "signal in the Dalitz plot": {"signal": ["m12", "m13"]},
    "signal in three variables": {"signal": ["time", "m12", "m13"]},
}
BOTH = {"signal": ["time"], "background": ["mass"]}


def decays(n, seed):
    """A three-body decay. Each variable to be kept flat shapes some of the features."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    decay_time = rng.exponential(np.where(y, LIFETIME, 0.2))
    mass = np.where(y, rng.normal(1.87, 0.03, n), 1.6 + 0.6 * rng.beta(1, 1.6, n))
    m12, m13, m23 = np.where(y, *(rng.dirichlet([a] * 3, n).T for a in (1.0, 0.6)))
    noise = rng.normal(size=(7, n))
    softest = np.min([m12, m13, m23], axis=0)
    features = [
        np.log(decay_time + 0.03) + 0.5 * noise[0] + 0.3 * y,
        (1 + decay_time) * y + noise[1],
        noise[2] * np.where(y, 0.5, 1.2) / np.sqrt(decay_time + 0.2),
        0.6 * y + 4 * (mass - 1.87) + noise[3],
        np.log(softest + 0.02) + 0.5 * y + 0.6 * noise[4] + 2 * (mass - 1.87),
        y * (0.3 + m12) + noise[5],
        noise[6],
    ]
    columns = {"time": decay_time, "mass": mass, "m12": m12, "m13": m13, "y": y}
    return pd.DataFrame(dict(zip(FEATURES, features, strict=True)) | columns)


def unevenness(events, score, label, variables):
    own, score = events[events.y == label], score[events.y == label]
    n_bins = {1: 10, 2: 5, 3: 3}[len(variables)]
    cell = sum(n_bins**k * pd.qcut(own[v], n_bins, labels=False) for k, v in enumerate(variables))
    squares = []
    for efficiency in (0.5, 0.6, 0.7, 0.8, 0.9) if label else (0.5, 0.4, 0.3, 0.2, 0.1):
        bins = pd.Series(score >= np.quantile(score, 1 - efficiency), own.index).groupby(cell)
        excess = (bins.mean() - efficiency) ** 2 - efficiency * (1 - efficiency) / bins.size()
        squares.append(np.average(excess, weights=bins.size()))
    return np.sqrt(max(np.mean(squares), 0))


def ours(training, flat):
    """The model of a split that trains on nearly all events, and the seconds of its training."""
    results = mvakit.train(
        {
            "samples": [{"files": training, "label_from": "y"}],
            "features": FEATURES,
            "methods": {"bdt": {"decorrelate": flat}},
            "split": [0.88, 0.1, 0.02],
            "cut": False,
        }
    )
    return results.models["bdt"].score, results.methods["bdt"]["training_seconds"]


def theirs(training, flat, strength):
    """With the options of hep_ml's own example, on the ranks of the variables, as its bins need."""
    from hep_ml.gradientboosting import UGradientBoostingClassifier
    from hep_ml.losses import BinFlatnessLossFunction, KnnFlatnessLossFunction

    ((name, variables),) = flat.items()
    kind = BinFlatnessLossFunction if len(variables) == 1 else KnnFlatnessLossFunction
    loss = kind(variables, uniform_label=int(name == "signal"), fl_coefficient=strength)
    model = UGradientBoostingClassifier(
        loss=loss, max_depth=4, n_estimators=150, learning_rate=0.4, train_features=FEATURES
    )
    ranked = training.assign(**{v: training[v].rank(pct=True) for v in variables})
    start = time.perf_counter()
    model.fit(ranked, training.y.to_numpy())
    return (lambda events: model.predict_proba(events)[:, 1]), time.perf_counter() - start


def main(n_events=40_000, strengths=(15,)):
    training, fresh = decays(n_events, 0), decays(400_000, 1)
    ours(training[:4000], BOTH)  # loads the kernels
    print("| Flat | Method | AUC | Distance from flat | Seconds |\n|---|---|---|---|---|")
    for case, flat in (CASES | {"both": BOTH}).items():
        rivals = {f"hep_ml, strength {c}": (theirs, c) for c in strengths if len(flat) == 1}
        for name, (fit, *options) in ({"`bdt`": (ours,)} | rivals).items():
            score, seconds = fit(training, flat, *options)
            scores = score(fresh)
            gaps = [unevenness(fresh, scores, int(k == "signal"), v) for k, v in flat.items()]
            cells = f"{roc_auc_score(fresh.y, scores):.4f} | {', '.join(f'{g:.1%}' for g in gaps)}"
            print(f"| {case} | {name} | {cells} | {seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
