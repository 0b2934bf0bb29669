"""How good and how fast the generators are, and whether analyses of their events quote true errors.

python benchmarks/generation.py DATA [tables | classifier | resolution | speed | errors]

DATA is the folder of the public files.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

import mvakit

MAGIC = "length width size conc conc1 asym m3long m3trans alpha dist".split()  # noqa: SIM905
FACT = """Size Width Length Concentration_onePixel Concentration_twoPixel ConcCore concCOG Leakage
Leakage2 numIslands numPixelInShower Distance""".split()  # noqa: SIM905
METHODS = {"flow": mvakit.NormalisingFlow, "mixture": mvakit.MixtureGenerator}


def read(data, name):
    """A fifth of the events is held out."""
    if name.startswith("MAGIC"):
        events = pd.read_csv(data / "magic/magic04.data", names=[*MAGIC, "kind"])
        events = events[events.kind == name[6]][MAGIC]
    elif name == "HiggsML":
        events = pd.read_csv(data / "higgsml/train_sml_sig.csv").filter(regex="^(DER|PRI)")
    else:
        events = pd.read_parquet(data / "fact/gamma_5000.parquet")
        events = events[FACT].assign(energy=events["MCorsikaEvtHeader.fTotalEnergy"])
    events = events.sample(frac=1, random_state=1).astype("f4")
    return events[len(events) // 5 :], events[: len(events) // 5]


def told_apart(real, generated):
    """The AUC of scikit-learn's boosted trees, for each of three generated samples."""
    trees, y = HistGradientBoostingClassifier(early_stopping=False), np.repeat([0, 1], len(real))
    aucs = []
    for start in range(0, 3 * len(real), len(real)):
        x = np.vstack([real, generated[list(real)][start : start + len(real)]])
        aucs.append(roc_auc_score(y, cross_val_predict(trees, x, y, method="predict_proba")[:, 1]))
    return np.mean(aucs)


def fitted(data, name, method, **options):
    """Models are kept in the current folder, so that the parts of this benchmark share them."""
    path = Path(f"{name} {method} {len(options)}.mva")
    if not path.exists():
        start = time.process_time()
        one_core = {"n_jobs": 1} if method == "flow" else {}
        METHODS[method](**options, **one_core).fit(read(data, name)[0]).to_model().save(path)
        print(f"{name}, {method}: trained in {time.process_time() - start:.0f} s of CPU time")
    return mvakit.load(path)


def tables(data, names=("MAGIC gammas", "MAGIC hadrons", "HiggsML", "FACT")):
    for name in names:
        held_out = read(data, name)[1]
        for method in METHODS:
            auc = told_apart(held_out, fitted(data, name, method).sample(3 * len(held_out)))
            print(f"{name}, {method}: AUC {auc:.3f}", flush=True)


def classifier(data):
    """A `bdt` that learns from as many generated events as there were real ones, tested on real."""
    names = "MAGIC hadrons", "MAGIC gammas"
    training, held_out = zip(*(read(data, name) for name in names), strict=True)

    def auc(samples):
        x, y = pd.concat(samples)[MAGIC], np.repeat([0, 1], list(map(len, samples)))
        scores = mvakit.GradientBoostingClassifier().fit(x, y).predict_proba(pd.concat(held_out))
        return roc_auc_score(np.repeat([0, 1], list(map(len, held_out))), scores[:, 1])

    print(f"real: {auc(training):.4f}")
    for method in METHODS:
        for times in 1, 5:
            pairs = zip(names, training, strict=True)
            drawn = [fitted(data, name, method).sample(times * len(real)) for name, real in pairs]
            print(f"{method}, {times} times as many: {auc(drawn):.4f}")


def resolution(data):
    """An energy estimator that learned from the training events, on real and on generated ones."""
    training, held_out = read(data, "FACT")
    regressor = mvakit.GradientBoostingRegressor().fit(training[FACT], np.log(training.energy))

    def width(events):
        residual = np.exp(regressor.predict(events[FACT])) / events.energy.to_numpy() - 1
        return np.diff(np.quantile(residual, [0.1587, 0.8413]))[0] / 2

    ranges = {"all": (0, np.inf), "< 0.8": (0, 800), "0.8-2": (800, 2000), "> 2": (2000, np.inf)}
    models = {method: fitted(data, "FACT", method, given=["energy"]) for method in METHODS}
    for title, limits in ranges.items():
        real = held_out[held_out.energy.between(*limits)]
        error = np.std(
            [width(real.sample(frac=1, replace=True, random_state=k)) for k in range(200)]
        )
        energies = {"energy": real.energy.to_numpy().repeat(20)}
        drawn = [f"{name} {width(model.sample(energies)):.3f}" for name, model in models.items()]
        print(f"{title} TeV: real {width(real):.3f} ± {error:.3f},", ", ".join(drawn))


def speed(data):
    """Events a second on all cores, beside zuko's spline flow, whose speed needs no training."""
    import torch
    import zuko

    def rate(draw, size):
        draw(1000)
        start = time.perf_counter()
        draw(size)
        return f"{size / (time.perf_counter() - start):,.0f}"

    for name in "MAGIC gammas", "HiggsML", "FACT":
        peer = zuko.flows.NSF(read(data, name)[0].shape[1])()
        with torch.no_grad():
            found = {"zuko": rate(lambda size, peer=peer: peer.sample((size,)), 5000)}
        found |= {method: rate(fitted(data, name, method).sample, 300_000) for method in METHODS}
        print(name, found)


def error_trial(seed, size, uneven=False, flow=False, marks=True):
    """The pulls of an AUC and of the yield in a tail, from twenty times as many events."""
    rng, drawn = np.random.default_rng(seed), []
    for shift in 1, 0:
        # Uneven weights: x is thrown with a shift, and weighted back.
        x, tilt = rng.normal(shift - 0.5 * uneven, 1, size), 0.5 * uneven
        events = pd.DataFrame({"x": x, "y": rng.normal(x)})
        weight = np.exp(tilt * x) * rng.lognormal(0, tilt, size)
        generator = mvakit.NormalisingFlow() if flow else mvakit.MixtureGenerator()
        sample = generator.fit(events, sample_weight=weight).sample(20 * size, seed)
        sample = sample if marks else sample[["x", "y"]]
        drawn.append({"files": sample, "label": "signal" if shift else "background"})
    keys = {"samples": drawn, "features": ["x"], "methods": ["fisher"], "folds": 2}
    record = mvakit.train(keys).methods["fisher"]
    tail = mvakit.train(keys | {"selection": "x > 1"})["samples"][1]
    return {
        "auc": (record["auc"] - ndtr(0.5**0.5)) / record["auc_error"],
        "tail": (tail["yield"] - 20 * size * ndtr(-1)) / tail["yield_error"],
    }


def errors(_, size=1000):
    for trials, options in (
        (100, {}),
        (200, {"uneven": True}),
        (30, {"marks": False}),
        (30, {"flow": True}),
    ):
        pulls = pd.DataFrame([error_trial(seed, size, **options) for seed in range(trials)])
        print(trials, options, pulls.agg(["mean", "std"]).round(2).to_dict(), flush=True)


if __name__ == "__main__":
    parts = [tables, classifier, resolution, speed, errors]
    for part in (part for part in parts if part.__name__ in sys.argv[2:] or not sys.argv[2:]):
        part(Path(sys.argv[1]))
