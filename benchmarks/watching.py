"""`mvakit watch`: its delay, its speed beside `apply`, its memory, and its false alarms and drifts.

    python benchmarks/watching.py [speed] [delay] [memory] [alarms] [drifts] [real]

`real` needs the MAGIC and FACT files of the shared data, in ../shared or $MVAKIT_SHARED.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import uproot
from workloads import collisions

import mvakit
from mvakit.cli import main

SHARED = Path(os.environ.get("MVAKIT_SHARED", Path(__file__).parents[2] / "shared")).absolute()
YEAR = 365.25 * 86400
KEYS = {"source": "in/*", "models": {"score": "model.mva"}}
EVERYTHING = KEYS | {
    "selection": "score > 0.8",
    "time": "t",
    "monitor": {"by": "run"},
    "alert": {
        "on_region": "u < 0.01",
        "off_region": "u > 0.95",
        "alpha": 0.2,
        "windows": [300, 3600],
    },
}


def showers(n, run=0):
    events = pd.DataFrame(collisions(n, 16, seed=run + 1)[0]).add_prefix("x")
    u = np.random.default_rng(run).random(n)
    return events.assign(t=(run * n + np.arange(n)) / 80, run=run, u=u)


def train():
    """The `bdt` of a default analysis."""
    x, y, _ = collisions(30_000, 16)
    events = pd.DataFrame(x).add_prefix("x").assign(kind=y)
    mvakit.train({"samples": [{"files": events, "label_from": "kind"}], "methods": ["bdt"]}, "run")
    shutil.copy("run/models/bdt.mva", "model.mva")


def emptied(*folders):
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
    os.makedirs("in", exist_ok=True)


def seconds(command):
    emptied("out")
    start = time.perf_counter()
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()), suppress(SystemExit):
        main(command.split())
    assert list(Path("out").rglob("*.parquet"))
    return time.perf_counter() - start


def speed():
    """Each is the best of three tries in one process. `apply` writes the same columns."""
    print("| Files | `apply`, events/s | `watch` | With drift and alerts |\n|---|--:|--:|--:|")
    Path("plain.yaml").write_text(json.dumps(KEYS))
    Path("all.yaml").write_text(json.dumps(EVERYTHING))
    apply = "apply model.mva in/* -o out --format parquet"
    commands = [
        apply,
        "watch plain.yaml -o out --until-idle 0",
        f"{apply} --keep t --compute selected=score>0.8",
        "watch all.yaml -o out --until-idle 0",
    ]
    for n_files, n_events in (4, 1_000_000), (60, 30_000), (200, 1000):
        emptied("in")
        for run in range(n_files):
            showers(n_events, run).to_parquet(f"in/{run}.parquet")
        time.sleep(1)
        best = np.min([[seconds(command) for command in commands] for _ in range(3)], axis=0)
        rate, ratios = n_files * n_events / best[0], best[::2] / best[1::2]
        print(f"| {n_files} × {n_events:,} | {rate:,.0f} | {ratios[0]:.2f} | {ratios[1]:.2f} |")


def delay():
    """From the moment a file is moved into the folder until its scores are there."""
    print("| Format | First file, s | Median | Longest |\n|---|--:|--:|--:|")

    def to_root(events, path):
        with uproot.recreate(path) as file:
            file.mktree("Events", dict(events.dtypes)).extend(dict(events.items()))

    writers = {"parquet": pd.DataFrame.to_parquet, "csv": pd.DataFrame.to_csv, "root": to_root}
    for ending, write in writers.items():
        emptied("in", "out")
        Path("w.yaml").write_text(json.dumps(EVERYTHING | {"source": f"in/*.{ending}"}))
        command = [sys.executable, "-m", "mvakit", "watch", "w.yaml", "-o", "out"]
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        try:
            wait_for("out/status.html")
            delays = []
            for run in range(10):
                write(showers(20_000, run), f"next.{ending}")
                os.rename(f"next.{ending}", f"in/{run}.{ending}")
                delays.append(wait_for(f"out/scores/{run}.parquet"))
        finally:
            process.terminate()
            process.wait()
        print(f"| {ending} | {delays[0]:.2f} | {np.median(delays):.2f} | {max(delays):.2f} |")


def wait_for(path):
    start = time.perf_counter()
    while not os.path.exists(path):
        assert time.perf_counter() < start + 60
        time.sleep(0.005)
    return time.perf_counter() - start


def memory():
    events = showers(2000)

    def tables():
        for run in range(3001):
            if run in (300, 1000, 3000):
                print(f"After {run:,} tables: {psutil.Process().memory_info().rss / 1e6:.0f} MB")
            yield events.assign(t=events.t + 25 * run, run=run)

    emptied("out")
    mvakit.watch(EVERYTHING | {"source": tables()}, "out")


def logged(source, **keys):
    emptied("out")
    found = []
    mvakit.watch({"source": source} | keys, "out", notify=found.append)
    return found


def quiet_sky(duration, hertz, alpha, rng):
    """The rate swings by a factor of three, and comes in 300 tables."""
    for start in np.arange(300) * (length := duration / 300):
        t = start + np.sort(rng.uniform(0, length, rng.poisson(1.5 * hertz * length)))
        t = t[1.5 * rng.random(len(t)) < 1 + 0.5 * np.sin(t / 2000)]
        yield {"t": t, "on": rng.random(len(t)) < alpha / (1 + alpha)}


def alarms():
    print("| Events in 300 s | α | Stated a year | Expected | Found |\n|--:|--:|--:|--:|--:|")
    rng = np.random.default_rng(0)
    cases = [(1500, 1, 1000, 0.1), (100, 1, 1000, 0.2), (100, 0.2, 100, 1), (30, 1, 100, 1)]
    for events, alpha, stated, years in [*cases, (30, 0.2, 10, 5), (10, 1, 100, 1), (3, 1, 100, 1)]:
        alert = {"on_region": "on", "off_region": "!on", "alpha": alpha, "windows": [300, 3600]}
        sky = quiet_sky(years * YEAR, events / 300, alpha, rng)
        found = logged(sky, time="t", alert=alert | {"false_alarms_per_year": stated})
        print(f"| {events:,} | {alpha} | {stated:,} | {stated * years:.0f} | {len(found)} |")


def drifts():
    print("| Events in a block | Blocks | False drifts |\n|--:|--:|--:|")
    for size, n_blocks in (200, 400), (2000, 200), (20_000, 20):
        n_found = 0
        for seed in range(10):  # each has its own reference
            keys = KEYS | {"monitor": {"events": size}, "selection": "score > 0.8"}
            n_found += len(logged(**keys | {"source": showers(size * n_blocks, seed)}))
        print(f"| {size:,} | {10 * n_blocks:,} | {n_found} |")


def real():
    names = "fLength fWidth fSize fConc fConc1 fAsym fM3Long fM3Trans fAlpha fDist"
    events = pd.read_csv(SHARED / "data/magic/magic04.data", names=[*names.split(), "kind"])
    events = events.sample(frac=1, random_state=0)
    trees = mvakit.GradientBoostingClassifier().fit(events.iloc[:9000, :10], events.kind[:9000])
    for size in 200, 1000:
        blocks = [events[9000 + size * k :][:size].assign(run=k) for k in range(10)]
        blocks[9][["fLength", "fWidth"]] *= 0.7
        found = logged(blocks, models={"score": trees}, monitor="run")
        print(f"Blocks of {size}, the last one shrunk:", *(entry["message"] for entry in found))
    crab = pd.read_parquet(SHARED / "data/fact/crab.parquet").sort_values("TIME")
    off = [f"theta_deg_off_{k}**2 < 0.03" for k in range(1, 6)]

    def replay(on_region, off_region, alpha):
        alert = {"on_region": on_region, "off_region": off_region, "alpha": alpha}
        runs = (run for _, run in crab.groupby("OBS_ID"))
        return logged(runs, time="TIME", alert=alert | {"windows": [300, 3600]})

    for entry in replay("theta_deg**2 < 0.03", off, 0.2):
        print(f"Crab, after {entry['time'] - crab.TIME.min():,.0f} s: {entry['message']}")
    n_false = sum(len(replay(a, b, 1)) for a in off for b in off if a != b)
    print(f"Alerts in the 20 ordered pairs of off regions: {n_false}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, delay, memory, alarms, drifts, real)}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        train()
        for name in sys.argv[1:] or parts:
            parts[name]()
