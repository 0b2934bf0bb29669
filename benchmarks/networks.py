"""The default dense network: what it reaches, and how soon, against scikit-learn's.

python benchmarks/networks.py [EVENTS]
"""

import sys
import time

import numpy as np
import workloads
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer

import mvakit


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def auc(estimator, test):
    return mvakit.stats.roc_auc(test.y, estimator.predict_proba(test.x)[:, 1]).value


def scikit_learn(train, test):
    """Its AUC, and the time of the epoch that it keeps, which is before it stops."""
    network = MLPClassifier((128, 128), early_stopping=True, random_state=0)
    peer = make_pipeline(QuantileTransformer(output_distribution="normal", random_state=0), network)
    x, scaling = timed(peer[0].fit_transform, train.x)
    _, seconds = timed(network.fit, x, train.y)
    best = 1 + np.argmax(network.validation_scores_)
    reached, final = scaling + seconds * best / network.n_iter_, auc(peer, test)
    print(
        f"scikit-learn 128x128: AUC {final:.4f} from epoch {best}, at {reached:.1f} s; "
        f"stops after {network.n_iter_} epochs, {scaling + seconds:.1f} s"
    )
    return peer, final, reached


def race(train, test, goal, to_beat):
    for epochs in range(1, 11):
        ours, seconds = timed(mvakit.MLPClassifier(max_iter=epochs).fit, train.x, train.y)
        if (found := auc(ours, test)) >= goal:
            break
    print(
        f"mvakit, max_iter={epochs}: AUC {found:.4f} in {seconds:.1f} s, "
        f"{seconds / to_beat:.2f} of scikit-learn's time to {goal:.4f}"
    )


def defaults(name, train, weight, test):
    ours, seconds = timed(mvakit.MLPClassifier().fit, train.x, train.y, weight)
    print(
        f"mvakit, defaults on {name}: AUC {auc(ours, test):.4f} in {seconds:.1f} s, "
        f"{ours.n_iter_} epochs of {ours.loss_}"
    )
    return ours


def main(n_events=200_000):
    train, test = workloads.collisions(n_events), workloads.collisions(n_events, seed=1)
    print(f"optimum: AUC {mvakit.stats.roc_auc(test.y, test.log_ratio).value:.4f}")
    warm = mvakit.MLPClassifier(max_iter=1).fit(train.x[:500], train.y[:500])
    warm.predict(test.x[:5])  # PyTorch is now imported, and the kernels compiled

    peer, goal, to_beat = scikit_learn(train, test)
    race(train, test, goal, to_beat)
    ours = defaults("collisions", train, None, test)
    defaults("interfering", *workloads.interfering(n_events), test)

    small = ours.quantise(train.x[:10_000], train.y[:10_000])
    sizes = small.quantisation_
    print(
        f"8 bits: AUC {auc(ours, test):.5f} to {auc(small, test):.5f}, "
        f"{sizes['bytes_before']:,} to {sizes['bytes']:,} bytes"
    )
    alike = mvakit.MLPClassifier((128, 128), activation="relu", max_iter=1)
    alike.fit(train.x[:10_000], train.y[:10_000])
    scorers = {"scikit-learn 128x128": peer, "mvakit 128x128": alike, "mvakit, defaults": ours}
    for name, estimator in scorers.items():
        seconds = min(timed(estimator.predict_proba, test.x)[1] for _ in range(2))
        print(f"scoring, {name}: {n_events / seconds:,.0f} events/s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
