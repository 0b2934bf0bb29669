"""Features of waveforms that `construct` evolves, beside those of tsfresh.

pip install tsfresh
OMP_NUM_THREADS=1 python benchmarks/pulses.py [--tsfresh PYTHON] [PROBLEM ...]

PYTHON is an interpreter that has tsfresh. Each side is a whole analysis with `bdt` in five folds
of the same events. tsfresh computes its features once, and `construct` searches in each fold.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import mvakit

TSFRESH = """
import sys, time, warnings
import numpy as np, pandas as pd
from tsfresh import extract_features
from tsfresh.feature_extraction import EfficientFCParameters
warnings.simplefilter("ignore")
waves = np.load(sys.argv[1])
long = pd.DataFrame({"id": np.arange(waves.size) // waves.shape[1], "adc": waves.ravel()})
start = time.process_time()
features = extract_features(
    long, EfficientFCParameters(), column_id="id", n_jobs=0, disable_progressbar=True
)
np.savez(sys.argv[2], features=features.to_numpy(), seconds=time.process_time() - start)
"""


def pulse(length, start, rise, fall):
    since = np.maximum(np.arange(length) - start[:, None], 0)
    return np.exp(-since / fall) - np.exp(-since / rise)


def double_pulses(rng, n=4000, length=64):
    """One pulse, or two with the same total charge that come 2 to 10 samples apart."""
    y = rng.integers(0, 2, n)
    start, share = rng.uniform(10, 30, n), y * rng.uniform(0.2, 0.6, n)
    first, second = (pulse(length, t, 1.0, 6.0) for t in (start, start + rng.uniform(2, 10, n)))
    shape = (1 - share[:, None]) * first + share[:, None] * second
    return rng.lognormal(3.2, 0.5, (n, 1)) * shape + rng.normal(0, 1, (n, length)), y


def digitised(rng, n=2000, length=128):
    """Negative pulses of varying width below a wandering pedestal, in whole ADC counts."""
    y = rng.integers(0, 2, n)
    start, share = rng.uniform(25, 70, n), y * rng.uniform(0.1, 0.5, n)
    fall = rng.uniform(7, 13, (n, 1))
    first, second = (pulse(length, t, 2.0, fall) for t in (start, start + rng.uniform(4, 25, n)))
    shape = (1 - share[:, None]) * first + share[:, None] * second
    signal = rng.lognormal(4, 0.6, (n, 1)) * shape
    return np.rint(rng.normal(1000, 10, (n, 1)) - signal + rng.normal(0, 2, (n, length))), y


PROBLEMS = {f.__name__: f for f in (double_pulses, digitised)}


def analysis(columns, y, **keys):
    """The record of `bdt`, and the CPU seconds of the whole analysis."""
    sample = {"files": {**columns, "label": y, "event": np.arange(len(y))}, "label_from": "label"}
    start = time.process_time()
    results = mvakit.train(
        {
            "samples": [sample],
            "event_id": "event",
            "features": list(columns),
            "methods": {"bdt": keys},
        },
        threads=1,
    )
    return results.methods["bdt"], time.process_time() - start


def tsfresh_features(python, waves):
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "waves.npy"), Path(folder, "features.npz")
        np.save(given, waves)
        subprocess.run([python, "-c", TSFRESH, given, found], check=True)
        with np.load(found) as stored:
            return stored["features"], float(stored["seconds"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--tsfresh", metavar="PYTHON")
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    for name in asked.problems:
        waves, y = PROBLEMS[name](np.random.default_rng(asked.seed))

        def say(what, record, seconds, name=name):
            auc = f"{record['auc']:.4f} ± {record['auc_error']:.4f}"
            print(f"{name}, {what}: AUC {auc} in {seconds:.1f} s", flush=True)

        say("the samples", *analysis({"adc": waves}, y))
        record, seconds = analysis({"adc": waves}, y, construct=True)
        say("construct", record, seconds)
        print("".join(f"    {text}\n" for text in record["constructed"]), end="")
        if asked.tsfresh:
            features, extracting = tsfresh_features(asked.tsfresh, waves)
            usable = np.nan_to_num(features, nan=0, posinf=0, neginf=0).clip(-1e30, 1e30)
            record, seconds = analysis({"features": usable[:, None, :]}, y)
            say(
                f"{features.shape[1]} of tsfresh's ({extracting:.1f} s)",
                record,
                extracting + seconds,
            )


if __name__ == "__main__":
    main()
