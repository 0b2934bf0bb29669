"""The search of examples/search: one network for all masses, and the cost of systematics.

python benchmarks/search.py [masses|variations] [EVENTS]
"""

import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import uproot
import yaml

import mvakit
from mvakit.expressions import Table, parse

EXAMPLE = Path(__file__).parents[1] / "examples/search"
TOY = runpy.run_path(str(EXAMPLE / "simulate.py"))
BETWEEN = (375, 525, 675)
JET_COLUMNS = ("Jet_pt", "Jet_mass")


def write_samples(folder, size, seed, masses=(*TOY["MASSES"], *BETWEEN)):
    folder.mkdir()
    rng = np.random.default_rng(seed)
    for name, process in TOY["BACKGROUNDS"].items():
        events = TOY["simulate"](process, size if process.cross_section > 0.5 else size // 4, rng)
        TOY["write"](folder / f"{name}.root", events, rng)
    for mass in masses:
        events = TOY["simulate"](TOY["resonance"](mass), size // 4, rng)
        TOY["write"](folder / f"x{mass}.root", events, rng)


def analysis(folder, masses):
    """The example without its data, systematics and fit. One mass needs no parameter."""
    keys = yaml.safe_load((EXAMPLE / "analysis.yaml").read_text())
    signal = next(sample for sample in keys["samples"] if sample.get("label") == "signal")
    samples = [sample for sample in keys["samples"] if sample.get("label") == "background"]
    samples += [{**signal, "files": f"x{mass}.root", "define": {"mX": mass}} for mass in masses]
    keys["samples"] = [{**sample, "files": str(folder / sample["files"])} for sample in samples]
    for key in ("systematics", "fit", "plots"):
        del keys[key]
    if len(masses) == 1:
        del keys["parameters"]
        keys["features"].remove("mjj / mX")
    return keys


def auc(model, folder, selection, mass):
    """On events that no training saw."""
    parts = []
    processes = {**TOY["BACKGROUNDS"], f"x{mass}": TOY["resonance"](mass)}
    for name, process in processes.items():
        with uproot.open(folder / f"{name}.root") as file:
            events = file["Events"].arrays()
        events["mX"] = float(mass)
        table = Table.of(events)
        events = events[parse(selection).passes(model.inputs.define(table, [selection]))]
        weight = np.asarray(events.genWeight * events.puWeight, float)
        weight *= process.cross_section / np.sum(table.column("genWeight"))
        parts.append([np.full(len(weight), process.resonant), model.score(events), weight])
    return mvakit.stats.roc_auc(*np.concatenate(parts, axis=1)).value


def masses(folder, size):
    write_samples(folder / "train", size, seed=1)
    write_samples(folder / "test", size, seed=2)

    def network(trained_on):
        keys = analysis(folder / "train", trained_on)
        keys |= {"methods": ["mlp"], "folds": None, "split": [0.8, 0.1, 0.1]}
        return mvakit.train(keys).models["mlp"], folder / "test", keys["selection"]

    parametrised = network(TOY["MASSES"])
    print("Mass  Trained on  One network for each  Parametrised  Difference")
    for mass in sorted([*TOY["MASSES"], *BETWEEN]):
        own, shared = auc(*network([mass]), mass), auc(*parametrised, mass)
        seen = "no" if mass in BETWEEN else "yes"
        print(
            f"{mass:4}  {seen:10}  {own:20.4f}  {shared:12.4f}  {shared - own:+10.4f}", flush=True
        )


def variations(folder, size):
    """What one more shifted copy of the events costs a run, beside `mvakit apply` of the files."""

    def scaled(factor):
        return {name: f"{name} * {factor}" for name in JET_COLUMNS}

    def seconds(work, *arguments):
        start = time.perf_counter()
        work(*arguments)
        return time.perf_counter() - start

    shifts = {
        f"jes{k}": {"up": scaled(1 + k / 100), "down": scaled(1 - k / 100)} for k in (1, 2, 3)
    }
    write_samples(folder / "large", size, seed=1, masses=[450])
    keys = analysis(folder / "large", [450]) | {"fit": True}
    keys["methods"] = {"bdt": {"n_estimators": 100, "early_stopping": False}}
    first = mvakit.train(keys | {"systematics": {"jes": shifts["jes1"]}})  # which loads the code
    first.models["bdt"].save(folder / "bdt.mva")
    without, with_six = (seconds(mvakit.train, keys | {"systematics": s}) for s in ({}, shifts))
    files = [sample["files"] for sample in keys["samples"]]
    command = [sys.executable, "-m", "mvakit", "apply", folder / "bdt.mva", *files, "-o"]
    applying = min(
        seconds(subprocess.check_call, [*command, folder / name, "--format", "parquet"])
        for name in ("first", "second")
    )
    one = (with_six - without) / 6
    print(f"One variation {one:.2f} s, apply {applying:.2f} s: a ratio of {one / applying:.2f}")


if __name__ == "__main__":
    parts = {"masses": masses, "variations": variations}
    chosen = [parts[word] for word in sys.argv[1:] if word in parts] or parts.values()
    events = next((int(word) for word in sys.argv[1:] if word.isdigit()), 60_000)
    with tempfile.TemporaryDirectory() as temporary:
        for part in chosen:
            part(Path(temporary), events)
