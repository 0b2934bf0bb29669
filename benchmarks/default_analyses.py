"""What an analysis reaches with default settings, and how long it takes with its report.

python benchmarks/default_analyses.py DATA_FOLDER [NAME...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import workloads

import mvakit

MAGIC_COLUMNS = "fLength fWidth fSize fConc fConc1 fAsym fM3Long fM3Trans fAlpha fDist class"
# Out-of-fold AUC of other tools with their default settings, on the same folds.
PEERS = {
    "MAGIC": {"TMVA": 0.9293, "XGBoost": 0.9356, "LightGBM": 0.9359, "CatBoost": 0.9408},
    "HiggsML": {"TMVA": 0.9046, "XGBoost": 0.9085, "LightGBM": 0.9169, "CatBoost": 0.9218},
    "TMVA example": {"TMVA": 0.9280, "XGBoost": 0.9230, "LightGBM": 0.9280, "CatBoost": 0.9300},
}


def analyses(data: Path) -> dict[str, dict]:
    """The fold is the row number modulo 5, counting signal first."""
    higgs = pd.concat(pd.read_csv(data / f"higgsml/train_sml_{part}.csv") for part in ("sig", "bg"))
    tmva = data / "tmva_tutorial/tmva_class_example.root"
    magic = {"files": data / "magic/magic04.data", "columns": MAGIC_COLUMNS.split()}
    return {
        "MAGIC": {
            "samples": [magic | {"label_from": "class"}],
            "signal": "g",
            "event_id": "Entry$",
        },
        "HiggsML": {
            "samples": [{"files": higgs, "label_from": "Label", "weight": "Weight"}],
            "signal": "s",
            "features": [name for name in higgs if name.startswith(("DER_", "PRI_"))],
            "missing": [-999],
            "event_id": "Entry$",
        },
        "TMVA example": {
            "samples": [
                {"files": tmva, "tree": "TreeS", "label": "signal"},
                {"files": tmva, "tree": "TreeB", "label": "background"},
            ],
            "event_id": "Entry$",  # each tree has a multiple of 5 events
        },
    }


def collisions() -> dict:
    sample = workloads.collisions(200_000)
    table = pd.DataFrame(sample.x).add_prefix("x").assign(label=sample.y)
    return {"samples": [{"files": table, "label_from": "label"}]}


def demo() -> None:
    with tempfile.TemporaryDirectory() as folder:
        empty_caches = os.environ | {"NUMBA_CACHE_DIR": folder, "MPLCONFIGDIR": folder}
        for state in ("cold", "warm"):
            start = time.perf_counter()
            command = [sys.executable, "-m", "mvakit", "demo", "-o", Path(folder, state)]
            subprocess.run(command, env=empty_caches, check=True, capture_output=True)
            print(f"mvakit demo, {state}: {time.perf_counter() - start:.1f} s", flush=True)


def main(data: str, *names: str) -> None:
    for name in names or ["demo", *PEERS, "collisions"]:
        if name == "demo":
            demo()
            continue
        analysis = collisions() if name == "collisions" else analyses(Path(data))[name]
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            results = mvakit.train(analysis, Path(folder, "run"))
            seconds = time.perf_counter() - start
        found = ", ".join(f"{key} {m['auc']:.4f}" for key, m in results.methods.items())
        best = results.methods[results.best]
        print(
            f"{name}, {seconds:.0f} s: {results.best} {best['auc']:.4f} ± {best['auc_error']:.4f}"
        )
        print(f"  {found}; peers {PEERS.get(name, 'none')}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
