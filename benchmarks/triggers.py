"""AUC against LUTs on MAGIC, for mvakit's fixed-point models beside HGQ2 and conifer.

python benchmarks/triggers.py magic04.data [mlp] [bdt] [bnn] [logistic] [hgq2] [conifer]

Yosys counts every circuit in the same way. `hgq2` needs that package and Keras 3.15. `conifer`
needs that package, GHDL, nlohmann/json.hpp, and XILINX_AP_INCLUDE naming the folder of ap_fixed.h.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split

import mvakit

OURS = {
    "mlp": (mvakit.MLPClassifier, (600, 1200, 2500, 5000)),
    "bdt": (mvakit.GradientBoostingClassifier, (600, 1200, 2500, 5000)),
    "bnn": (mvakit.BinarizedClassifier, (2500,)),
    "logistic": (mvakit.LogisticRegression, (100,)),
}


def count_cells(sources, top):
    """The LUTs, with those that serve as inverters or shift registers, and the DSPs."""
    with tempfile.TemporaryDirectory() as folder:
        script = f"read_verilog -sv {' '.join(map(str, sources))}; synth_xilinx -flatten -top {top}"
        script += f"; tee -o {folder}/cells.json stat -json"
        subprocess.run(["yosys", "-q", "-p", script], check=True, capture_output=True)
        cells = json.loads(Path(folder, "cells.json").read_text())["design"]["num_cells_by_type"]
    kinds = "LUT|INV|SRL", "DSP"
    return [sum(n for name, n in cells.items() if re.match(kind, name)) for kind in kinds]


def show(name, auc, sources, top, seconds, more=""):
    luts, dsps = count_cells(sources, top)
    print(f"{name}: AUC {auc:.4f}, {luts} LUTs, {dsps} DSPs, {seconds:.0f} CPU s{more}", flush=True)


def ours(name, x, x_test, y, y_test, folder):
    estimator, budgets = OURS[name]
    auc = roc_auc_score(y_test, estimator().fit(x, y).decision_function(x_test))
    print(f"{name} in floating point: AUC {auc:.4f}")
    for luts in budgets:
        start = time.process_time()
        model = estimator(fixed_point={"luts": luts}).fit(x, y)
        seconds = time.process_time() - start
        mvakit.export(model.to_model(), folder / str(luts), format="verilog")
        auc = roc_auc_score(y_test, model.decision_function(x_test))
        sources = (folder / str(luts)).glob("src/**/*.v")
        show(f"{name}, {luts}", auc, sources, "mvakit_model", seconds, f"; estimated {model.cost_}")


def standardised(x, x_test):
    return [(some - x.mean(axis=0)) / x.std(axis=0) for some in (x, x_test)]


def hgq2(x, x_test, y, y_test, folder):
    """One training with a rising price of bits. Validation events choose among its stages."""
    os.environ["KERAS_BACKEND"] = "torch"
    import keras
    from alkaid.codegen import RTLModel
    from alkaid.converter import trace_model
    from alkaid.trace import trace
    from hgq.config import LayerConfigScope, QuantizerConfigScope
    from hgq.layers import QDense
    from hgq.utils import trace_minmax
    from hgq.utils.sugar import BetaScheduler

    x, x_test = standardised(x, x_test)
    x, x_valid, y, y_valid = train_test_split(x, y, test_size=0.1, random_state=0)
    keras.utils.set_random_seed(0)
    with (
        QuantizerConfigScope(place=("weight", "bias"), overflow_mode="SAT_SYM", b0=6, i0=1),
        QuantizerConfigScope(place="datalane", f0=5),
        LayerConfigScope(enable_ebops=True),
    ):
        hidden = [QDense(32, activation="relu") for _ in range(2)]
        model = keras.Sequential([keras.Input(x.shape[1:]), *hidden, QDense(1)])
    epochs, batch_size = 60, 512
    steps = epochs * -(-len(x) // batch_size)
    rate = keras.optimizers.schedules.CosineDecayRestarts(0.01, steps, t_mul=1.0, alpha=0.01)
    model.compile(keras.optimizers.Adam(rate), keras.losses.BinaryCrossentropy(from_logits=True))
    stages, start = [], time.process_time()
    for price in np.geomspace(5e-6, 6e-5, 24):
        schedule = BetaScheduler(lambda _, price=price: price)
        model.fit(x, y, batch_size, epochs, verbose=0, callbacks=[schedule])
        trace_minmax(model, x)
        circuit = trace(*trace_model(model))
        scores = 1 / (1 + np.exp(-circuit.predict(x_valid.astype(float))[:, 0]))
        stages.append((log_loss(y_valid, scores), circuit))
    seconds = time.process_time() - start
    within = ([s for s in stages if s[1].cost <= luts] for luts in (600, 1200, 2500, 5000))
    chosen = dict(min(some, key=lambda stage: stage[0]) for some in within if some)
    for k, circuit in enumerate(chosen.values()):
        RTLModel(circuit, folder / str(k), "top", latency_cutoff=4, ternary_fuse=False).write()
        auc = roc_auc_score(y_test, circuit.predict(x_test.astype(float))[:, 0])
        show("HGQ2", auc, (folder / str(k)).glob("src/**/*.v"), "top", seconds)


def conifer_trees(x, x_test, y, y_test, folder):
    """scikit-learn's boosted trees, in conifer's VHDL with only 10 bits for every number."""
    import conifer
    from sklearn.ensemble import GradientBoostingClassifier

    x, x_test = (some.clip(-7.9, 7.9) for some in standardised(x, x_test))
    for n_trees, depth, rate in (10, 3, 0.7), (20, 3, 0.5), (25, 4, 0.4), (60, 4, 0.25):
        start = time.process_time()
        bdt = GradientBoostingClassifier(
            n_estimators=n_trees, max_depth=depth, learning_rate=rate, min_samples_leaf=20
        ).fit(x, y)
        seconds, place = time.process_time() - start, folder / str(n_trees)
        emulation, firmware = (
            conifer.converters.convert_from_sklearn(
                bdt, backend.auto_config() | {"OutputDir": str(where), "Precision": precision}
            )
            for backend, where, precision in (
                (conifer.backends.cpp, place / "cpp", "ap_fixed<10,4>"),
                (conifer.backends.vhdl, place, "ap_fixed<10,4>"),
            )
        )
        emulation.compile()
        firmware.write()
        auc = roc_auc_score(y_test, emulation.decision_function(x_test))
        names = "Constants Types Arrays0 Split Tree AddReduce BDT BDTTop"
        files = [f"firmware/{name}.vhd" for name in names.split()]
        command = [
            "ghdl",
            "synth",
            "--std=08",
            "-frelaxed",
            "--out=verilog",
            *files,
            "-e",
            "BDTTop",
        ]
        (place / "top.v").write_bytes(subprocess.check_output(command, cwd=place))
        show(
            f"conifer, {n_trees} trees of depth {depth}", auc, [place / "top.v"], "BDTTop", seconds
        )


def main(path, *names):
    table = pd.read_csv(path, header=None)
    x, y = table.iloc[:, :10].to_numpy(np.float32), (table[10] == "g").to_numpy(int)
    events = train_test_split(x, y, test_size=1 / 3, random_state=0)
    peers = {"hgq2": hgq2, "conifer": conifer_trees}
    for name in names or [*OURS, *peers]:
        with tempfile.TemporaryDirectory() as folder:
            if name in peers:
                peers[name](*events, Path(folder))
            else:
                ours(name, *events, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
