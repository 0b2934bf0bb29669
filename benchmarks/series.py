"""Time slices and the functions of a series, beside NumPy, SciPy, pandas and awkward.

python benchmarks/series.py
"""

import time

import awkward as ak
import numpy as np
import pandas as pd
from scipy import fft, ndimage

from mvakit.expressions import Table, parse

ON_ARRAYS = {
    "Median(x)": lambda x: np.median(x, axis=1),
    "StdDev(x)": lambda x: x.std(axis=1, ddof=1, dtype=np.float64),
    "Max(CumSum(x))": lambda x: x.cumsum(axis=1, dtype=np.float64).max(axis=1),
    "Max(Diff(x))": lambda x: np.diff(x.astype(np.float64)).max(axis=1),
    "Max(Smooth(x, 5)[2:-2])": lambda x: ndimage.uniform_filter1d(x, 5, output=float)[:, 2:-2].max(
        1
    ),
    "Sum(Spectrum(x))": lambda x: np.abs(fft.rfft(x.astype(np.float64))).sum(axis=1),
    "Sum(x[5:-5])": lambda x: x[:, 5:-5].sum(axis=1, dtype=np.float64),
}


def by_event(x):
    event = np.arange(len(x)).repeat(ak.num(x).to_numpy())
    return pd.Series(ak.flatten(x).to_numpy().astype(np.float64)).groupby(event)


ON_LISTS = {
    "Median(x)": lambda x: by_event(x).median(),
    "StdDev(x)": lambda x: ak.std(ak.values_astype(x, np.float64), axis=1, ddof=1),
    "Max(CumSum(x))": lambda x: ak.max(
        ak.unflatten(by_event(x).cumsum().values, ak.num(x)), axis=1
    ),
    "Max(Diff(x))": lambda x: ak.max(x[:, 1:] - x[:, :-1], axis=1),
    "Sum(x[5:-5])": lambda x: ak.sum(x[:, 5:-5], axis=1),
}


def seconds(function, *arguments):
    tries = []
    for _ in range(5):
        start = time.perf_counter()
        function(*arguments)
        tries.append(time.perf_counter() - start)
    return min(tries)


def main():
    rng = np.random.default_rng(0)
    lengths = 12 + rng.poisson(20, 60_000)
    samples = {
        "60,000 × 64": (rng.normal(size=(60_000, 64)).astype("f4"), ON_ARRAYS),
        "4,000 × 1,000": (rng.normal(size=(4_000, 1_000)).astype("f4"), ON_ARRAYS),
        "60,000 lists": (
            ak.unflatten(rng.normal(size=lengths.sum()).astype("f4"), lengths),
            ON_LISTS,
        ),
    }
    for name, (x, peers) in samples.items():
        table = Table.of({"x": x})
        for text, peer in peers.items():
            evaluate = parse(text).numbers
            np.testing.assert_allclose(evaluate(table), np.asarray(peer(x)), atol=1e-4)
            ours, theirs = seconds(evaluate, table), seconds(peer, x)
            print(f"{name}, {text}: {1e3 * ours:.1f} ms, speed over the peer's {theirs / ours:.1f}")


if __name__ == "__main__":
    main()
