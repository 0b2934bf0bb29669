"""Store small runs, as users of a release have them on disk. With that release installed:

    python tests/release/make_runs.py tests/release/runs/VERSION

Runs that a release has written are never replaced.
"""

import json
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

import mvakit

SAMPLE = {"files": "events.csv", "weight": "w"}
LABELLED = {**SAMPLE, "label_from": "kind"}
FEATURES = ["pt / mass", "eta", "met"]
BDT = {"method": "bdt", "n_estimators": 4, "max_depth": 2}
ANALYSES = {
    "classification": {
        "samples": [LABELLED, {"files": "data.csv", "data": True}],
        "features": [*FEATURES, "channel"],
        "categorical": ["channel"],
        "missing": [-999],
        "spectators": ["mass"],
        "event_id": "event",
        "folds": 2,
        "methods": {
            "bdt": BDT,
            "fisher": {"transform": ["standardise"], "calibrate": True},
            "flat": {**BDT, "decorrelate": "mass"},
            "blend": {},
        },
    },
    "classes": {
        "samples": [{**SAMPLE, "label_from": "process"}],
        "features": FEATURES,
        "missing": [-999],
        "folds": 2,
        "methods": {"bdt": BDT, "fisher": {}, "blend": {}},
    },
    "split": {
        "samples": [LABELLED],
        "features": FEATURES,
        "missing": [-999],
        "split": [0.5, 0.2, 0.3],
        "methods": {"bdt": {**BDT, "select": {"method": "mrmr", "n_features": 2}}},
    },
    "regression": {
        "samples": [SAMPLE],
        "target": "energy",
        "features": ["pt", "met"],
        "folds": 2,
        "methods": {"bdt": BDT, "linear": {}, "blend": {}},
    },
    "anomaly": {
        "task": "anomaly",
        "samples": [LABELLED],
        "features": ["pt", "met"],
        "folds": 2,
        "methods": {
            "isolation_forest": {"n_estimators": 3, "negative_weights": "absolute"},
            "mahalanobis": {},
        },
    },
    "clustering": {
        "task": "clustering",
        "samples": [SAMPLE],
        "features": ["pt", "met"],
        "negative_weights": "ignore",
        "folds": 2,
        "methods": {"kmeans": {"n_clusters": 2}, "mixture": {"n_components": 2}},
    },
    "search": {
        "samples": [LABELLED, {"files": "data.csv", "data": True}],
        "define": {"ratio": {"expr": "pt / mass", "title": "Ratio"}},
        "features": ["ratio", "met"],
        "event_id": "event",
        "folds": 2,
        "methods": {"bdt": BDT},
        "systematics": {"scale": {"up": {"pt": "1.125 * pt"}}, "lumi": {"rate": 0.05}},
        "fit": {"bins": 4},
        "blind": "pt > 60",
    },
    "groups": {
        "samples": [SAMPLE],
        "target": "2 + floor(event / 2) % 7",
        "target_transform": "log",
        "features": ["pt", "met"],
        "event_id": "floor(event / 2)",
        "group": {"weight": "pt"},
        "folds": 2,
        "methods": {"bdt": BDT},
    },
    "on_off": {
        "samples": [{"files": "events.csv", "data": True}],
        "features": ["pt", "met"],
        "cut": {"on_region": "energy > 70", "off_region": "energy <= 70", "alpha": 0.5},
        "blind": False,
        "folds": 2,
        "methods": {"bdt": {**BDT, "min_samples_leaf": 20}},
    },
    "reweighting": {
        "task": "reweighting",
        "samples": [{**SAMPLE, "label": "original"}, {"files": "data.csv", "label": "target"}],
        "features": ["pt", "met"],
        "folds": 2,
        "methods": {"bdt": {**BDT, "min_samples_leaf": 20}},
    },
    "unfolding": {
        "task": "unfolding",
        "samples": [SAMPLE, {"files": "data.csv", "data": True}],
        "target": "energy",
        "edges": [20, 50, 100, 190],
        "features": ["pt"],
        "blind": False,
        "folds": 2,
        "methods": {"tikhonov": {"regressor": "linear"}, "ibu": {"regressor": "linear"}},
    },
}


def events(n, seed):
    """Events with signed weights, missing values and a column of text.

    The weights are eighths, whose sums are exact, so that every processor trains alike.
    """
    rng = np.random.default_rng(seed)
    process = rng.choice(["signal", "top", "qcd"], n, p=[0.4, 0.3, 0.3])
    signal = process == "signal"
    pt = rng.lognormal(3 + signal, 0.7).round(1)
    columns = {
        "event": 1000 + np.arange(n),
        "pt": pt,
        "eta": np.where(rng.random(n) < 0.1, -999, rng.normal(signal)).round(2),
        "met": rng.normal(40 + 20 * (process == "top"), 10).round(1),
        "channel": rng.choice(["ee", "mm"], n),
        "mass": rng.normal(90, 5, n).round(1),
        "energy": (2 * pt + rng.normal(0, 5, n)).round(1),
        "w": np.round(8 * rng.normal(1, 0.6, n)) / 8,
        "kind": np.where(signal, "signal", "other"),
        "process": process,
    }
    return pd.DataFrame(columns)


def write_events():
    events(600, seed=0).to_csv("events.csv", index=False)
    events(200, seed=1).drop(columns=["w", "kind", "process"]).to_csv("data.csv", index=False)


def shrink(run):
    """Remove the large files that no later release reads."""
    for name in "report.html", "histograms.root", "workspace.json":
        (run / name).unlink(missing_ok=True)
    for name in "plots", ".mvakit/checkpoints":
        shutil.rmtree(run / name)
    results = run / "results.json"
    results.write_text(json.dumps(json.loads(results.read_text()), separators=(",", ":")) + "\n")


def main(folder):
    folder.mkdir(parents=True)
    with chdir(folder):
        write_events()
        for name, analysis in ANALYSES.items():
            mvakit.train(analysis, output=name)
            shrink(Path(name))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
