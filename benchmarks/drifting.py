"""The adaptive Hoeffding tree against river's, on streams that change halfway.

    pip install river
    python benchmarks/drifting.py [EVENTS]

Every event is scored and then learned, in CPU time. mvakit goes through `mvakit.watch`,
from a model of the first 5,000 events and with its scores written to the disk. river is given one
event at a time as a dict; making those is not timed.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from workloads import collisions

import mvakit

SEED_EVENTS, TABLE, SOON = 5000, 10_000, 10_000


def showers(n, change):
    x, y, _ = collisions(n, 16)
    x[n // 2 :], y[n // 2 :] = change(x[n // 2 :].copy(), y[n // 2 :].copy())
    return x, y


def plane(n, turned):
    """A noisy plane in ten features, whose normal has `turned` by an angle at each event."""
    rng = np.random.default_rng(1)
    x, (first, second) = rng.normal(size=(n, 10)), rng.normal(size=(2, 10))
    height = np.cos(turned) * (x @ first) + np.sin(turned) * (x @ second)
    return x.astype(np.float32), (height + rng.normal(size=n) > 0).astype(np.int8)


def sea(n):
    """Street and Kim's stream: a threshold on the sum of two features, with 10% of noise."""
    rng = np.random.default_rng(2)
    x = rng.uniform(0, 10, (n, 3)).astype(np.float32)
    y = x[:, 0] + x[:, 1] > np.where(np.arange(n) < n // 2, 7, 9.5)
    return x, (y ^ (rng.random(n) < 0.1)).astype(np.int8)


def rare_signal(n):
    x, y, _ = collisions(2 * n, 16)
    kept = (np.arange(2 * n) < n // 2) | (y == 0) | (np.arange(2 * n) % 20 == 0)
    return x[kept][:n], y[kept][:n]


STREAMS = {
    "No change": lambda n: showers(n, lambda x, y: (x, y)),
    "Features shrink by 30%": lambda n: showers(n, lambda x, y: (0.7 * x, y)),
    "Features leave their range": lambda n: showers(n, lambda x, y: (x + 6 * x.std(axis=0), y)),
    "Features are swapped": lambda n: showers(n, lambda x, y: (np.roll(x, 3, axis=1), y)),
    "Classes swap in a region": lambda n: showers(n, lambda x, y: (x, y ^ (x[:, 2] > 0.5))),
    "Signal gets 20 times rarer": rare_signal,
    "A plane turns at once": lambda n: plane(n, np.pi / 2 * (np.arange(n) >= n // 2)),
    "A plane turns slowly": lambda n: plane(n, np.linspace(0, np.pi, n)),
    "A threshold moves (SEA)": sea,
}


def ours(x, y):
    events = pd.DataFrame(x).add_prefix("x")
    seed = mvakit.HoeffdingTreeClassifier().partial_fit(events[:SEED_EVENTS], y[:SEED_EVENTS])
    events["kind"] = y
    tables = (events[first : first + TABLE] for first in range(SEED_EVENTS, len(y), TABLE))
    with tempfile.TemporaryDirectory() as out:
        start = time.process_time()
        mvakit.watch({"source": tables, "models": {"s": seed}, "learn": {"label": "kind"}}, out)
        seconds = time.process_time() - start
        scores = pd.read_parquet(Path(out, "scores")).s.to_numpy()
    return len(scores) / seconds, np.r_[np.zeros(SEED_EVENTS), scores]


def rivers(x, y):
    from river import tree

    estimator, scores = tree.HoeffdingAdaptiveTreeClassifier(seed=0), []
    events = [dict(enumerate(row)) for row in x.tolist()]
    start = time.process_time()
    for event, label in zip(events, y.tolist(), strict=True):
        scores.append(estimator.predict_proba_one(event).get(1, 0.0))
        estimator.learn_one(event, label)
    return len(y) / (time.process_time() - start), np.array(scores)


def aucs(y, scores):
    """Of the events just after the change, and of all those after it."""
    parts = slice(len(y) // 2, len(y) // 2 + SOON), slice(len(y) // 2, None)
    return [mvakit.stats.roc_auc(y[part], scores[part]).value for part in parts]


def main(n_events=100_000):
    ours(*STREAMS["A plane turns at once"](20_000))  # compiles the kernels, or loads them
    print(f"| Stream | Next {SOON:,} | river | Second half | river | Times faster |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, make in STREAMS.items():
        x, y = make(n_events)
        (rate, scores), (their_rate, their_scores) = ours(x, y), rivers(x, y)
        pairs = zip(aucs(y, scores), aucs(y, their_scores), strict=True)
        cells = " | ".join(f"{mine:.3f} | {theirs:.3f}" for mine, theirs in pairs)
        print(f"| {name} | {cells} | {rate / their_rate:.0f} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
