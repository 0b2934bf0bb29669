"""Choosing 30 of 300 features on 100,000 events, against the package mrmr_selection.

pip install mrmr_selection
python benchmarks/selection.py
"""

import time

import pandas as pd
import workloads
from mrmr import mrmr_classif

import mvakit

CHOSEN = 30


def timed(function):
    """The result, and the median time of five."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return result, sorted(times)[2]


def main() -> None:
    x, y, _ = workloads.collisions(100_000, 300)
    table, labels = pd.DataFrame(x), pd.Series(y)
    mvakit.MRMRSelector(2).fit(x[:100], y[:100])  # loads the kernels
    peer = {}
    for jobs in (1, -1):
        theirs, peer[jobs] = timed(
            lambda jobs=jobs: mrmr_classif(table, labels, CHOSEN, n_jobs=jobs, show_progress=False)
        )
        print(f"mrmr_selection, n_jobs={jobs:2}: {peer[jobs]:6.2f} s")
    for subsamples in (1, 20):
        selector = mvakit.MRMRSelector(CHOSEN, n_subsamples=subsamples)
        seconds = timed(lambda s=selector: s.fit(x, y))[1]
        shared = len(set(selector.selected_) & set(theirs))
        print(
            f"mvakit, {subsamples:2} subsample(s): {seconds:6.2f} s, "
            f"{min(peer.values()) / seconds:.0f} times as fast as the faster; {shared} of {CHOSEN} "
            f"features shared, same order: {selector.selected_ == theirs}"
        )


if __name__ == "__main__":
    main()
