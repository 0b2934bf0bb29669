"""What unlabelled events, prototypes and the autoencoder gain over not using them.

python benchmarks/few_labels.py [unlabelled] [prototypes] [anomalies]

The digits are reduced to 14 by 14 pixels, to save time.
"""

import copy
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import mvakit
from mvakit.stats.metrics import Auc

SHARED = Path(os.environ.get("MVAKIT_SHARED", Path(__file__).parents[2] / "shared"))
UNLABELLED, TEST, REST = slice(6000), slice(6000, 10_000), slice(10_000, None)
DRAWS = 3


def mnist():
    data = np.load(SHARED / "data/mnist/mnist.npz")
    x = data["x_train"][:16_000].reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4))
    return x.reshape(len(x), -1), data["y_train"][:16_000]


def magic():
    table = pd.read_csv(SHARED / "data/magic/magic04.data", header=None)
    table = table.sample(frac=1, random_state=0)
    return table.iloc[:, :10].to_numpy(), (table[10] == "g").to_numpy().astype(int)


def examples(y, classes, count, draw):
    """The rows of `count` events of each class, which are others in each draw."""
    rows = np.arange(len(y))[REST]
    return np.concatenate([rows[y[rows] == k][draw * count :][:count] for k in classes])


def unlabelled():
    """One fold's training on 100 labels, with its own decisions, and tested on other events."""
    from mvakit.analysis.config.methods import MethodSettings
    from mvakit.analysis.training.recipes import Recipe
    from mvakit.analysis.training.unlabelled import fit_method
    from mvakit.methods.data import TrainingSet

    network = mvakit.MLPClassifier((64, 64), max_iter=15, learning_rate_init=0.01)
    methods = {"mlp": network, "bdt": mvakit.GradientBoostingClassifier()}
    trials = [
        ("MNIST", mnist(), "mlp", [["pretrain"], ["self_training"]]),
        ("MNIST", mnist(), "bdt", [["pretrain"]]),
        ("MAGIC", magic(), "mlp", [["pretrain", "self_training"]]),
    ]
    for name, (x, y), method, choices in trials:
        x, y, classes = x.astype(np.float32), y.astype(np.int32), np.unique(y)
        features, metric = tuple(f"x{j}" for j in range(x.shape[1])), Auc(len(classes))
        more = TrainingSet(x[UNLABELLED], np.zeros(6000), np.ones(6000), features=features)
        for steps in ([], *choices):
            given, found, kept = MethodSettings(**dict.fromkeys(steps, True)), [], []
            keys = features, (), None, None, None, False, "subtract", given
            recipe = Recipe(
                method, method, methods[method], *keys, unlabelled=more if steps else None
            )
            for draw in range(DRAWS):
                rows = examples(y, classes, 100 // len(classes), draw)
                labels = tuple(map(str, classes))
                data = TrainingSet(x[rows], y[rows], np.ones(100), labels, features=features)
                fit = fit_method(recipe.seeded(draw), data, np.random.default_rng(draw).random(100))
                scores = fit.predictor.score(x[TEST])
                predicted = scores.argmax(axis=1) if len(classes) > 2 else scores[:, 0] > 0.5
                auc = metric.estimate(y[TEST], scores, np.ones(len(scores))).value
                found.append([auc, np.mean(predicted == y[TEST])])
                kept.append([trial["kept"] for trial in getattr(fit, "trials", [])])
            auc, accuracy = np.mean(found, axis=0)
            print(
                f"{name}, {method}, {' and '.join(steps) or 'labels alone'}: AUC {auc:.3f} "
                f"{np.round(found, 3)[:, 0]}, accuracy {accuracy:.1%}, "
                f"kept in {np.sum(kept, axis=0)} of {DRAWS}",
                flush=True,
            )


def prototypes():
    """The digits 7, 8 and 9 get a few examples each, and the others about 600."""
    x, y = mnist()
    known, new = np.flatnonzero(y[UNLABELLED] < 7), (7, 8, 9)
    is_new = y[TEST] >= 7
    spaces = {
        space: mvakit.PrototypeClassifier(space).fit(x[known], y[known])
        for space in ("features", "classes")
    }
    spaces["masking"] = mvakit.PrototypeClassifier().fit(
        x[known], y[known], unlabelled=x[UNLABELLED][y[UNLABELLED] >= 7]
    )

    def with_prototypes(space, rows):
        classifier = copy.copy(spaces[space])
        for digit in new:
            classifier.add_class(digit, x[rows[y[rows] == digit]])
        return classifier

    def retrained(_, rows):
        rows = np.append(known, rows)
        weight = 1 / np.bincount(y[rows])[y[rows]]
        network = mvakit.MLPClassifier((64, 64), max_iter=10, early_stopping=False)
        return network.fit(x[rows], y[rows], weight)

    for count in (1, 5):
        for name in (*spaces, "mlp"):
            fit, draws = (with_prototypes, 20) if name in spaces else (retrained, DRAWS)
            fits = (fit(name, examples(y, new, count, draw)) for draw in range(draws))
            right = np.mean([fitted.predict(x[TEST]) == y[TEST] for fitted in fits], axis=0)
            print(
                f"{count} example(s), {name}: {right[is_new].mean():.1%} of the new digits are "
                f"right, {right[~is_new].mean():.1%} of the others, {right.mean():.1%} of all",
                flush=True,
            )


def decays(size, mass, rng):
    """The p_T and η of two massless daughters, and the angle in φ between them."""
    pt, eta = 25 + rng.exponential(25, size), rng.uniform(-2.4, 2.4, (2, size))
    delta_phi = np.pi * rng.beta(4, 1, size)
    other = rng.normal(mass, 0.02 * mass, size) ** 2 / (2 * pt)
    other /= np.cosh(eta[0] - eta[1]) - np.cos(delta_phi)
    return np.column_stack([np.log(pt), np.log(other), *eta, delta_phi])


def anomaly_problems():
    """The ordinary events to train on, the test events, which of those are unusual, and options."""
    rng = np.random.default_rng(0)
    test = np.vstack([decays(2000, 91, rng), decays(2000, 110, rng)])
    yield "Decays", decays(6000, 91, rng), test, np.arange(4000) >= 2000, {}
    x, y = magic()
    yield "MAGIC", x[UNLABELLED][y[UNLABELLED] == 1], x[TEST], y[TEST] == 0, {}
    x, y = mnist()
    for digit in (2, 9):
        ordinary = x[UNLABELLED][y[UNLABELLED] != digit]
        yield f"MNIST, digit {digit}", ordinary, x[TEST], y[TEST] == digit, {"scaling": "range"}


def anomalies():
    for name, ordinary, test, unusual, options in anomaly_problems():
        detectors = {
            "isolation_forest": mvakit.IsolationForest(),
            "mahalanobis": mvakit.MahalanobisDistance(),
            "autoencoder": mvakit.Autoencoder(),
        }
        if options:
            detectors[f"with {options}"] = mvakit.Autoencoder(**options)
        aucs = {
            method: mvakit.stats.roc_auc(unusual, detector.fit(ordinary).anomaly_score(test)).value
            for method, detector in detectors.items()
        }
        print(f"{name}: " + ", ".join(f"{k} {auc:.3f}" for k, auc in aucs.items()), flush=True)


if __name__ == "__main__":
    parts = {"unlabelled": unlabelled, "prototypes": prototypes, "anomalies": anomalies}
    for part in sys.argv[1:] or parts:
        parts[part]()
