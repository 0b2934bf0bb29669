"""A small run and its events. Run this to save the fixture of a new format:

    python tests/model/small_run.py tests/model/fixtures/NAME

Fixtures that a release has written are never replaced.
"""

import json
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

import mvakit

ANALYSIS = {
    "samples": [{"files": "events.csv", "label_from": "kind", "weight": "w"}],
    "features": ["log(pt)", "eta", "channel"],
    "categorical": ["channel"],
    "missing": [-999],
    "spectators": ["mass"],
    "folds": 2,
    "methods": {"bdt": {"n_estimators": 4, "max_depth": 2}, "fisher": {}, "blend": {}},
}


def events(n=240):
    rng = np.random.default_rng(0)
    signal = rng.random(n) < 0.5
    columns = {
        "pt": rng.lognormal(3 + signal),
        "eta": np.where(rng.random(n) < 0.1, -999, rng.normal(signal)),
        "channel": rng.choice(["ee", "mm"], n),
        "mass": rng.normal(90, 5, n),
        "w": rng.normal(1, 0.5, n),
        "kind": np.where(signal, "signal", "other"),
    }
    return pd.DataFrame(columns).round(2)


def main(folder):
    folder.mkdir()
    with chdir(folder):
        events().to_csv("events.csv", index=False)
        mvakit.train(ANALYSIS, output="run")
        # Left out for their size: no later release reads these.
        for name in "report.html", "histograms.root", "workspace.json":
            Path("run", name).unlink()
        shutil.rmtree("run/plots")
        shutil.rmtree("run/.mvakit/checkpoints")
        results = Path("run/results.json")
        results.write_text(json.dumps(json.loads(results.read_text())) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
