"""Time and memory of `mvakit apply` from Parquet to Parquet, and how soon commands answer.

    python benchmarks/apply.py [FOLDER]

The events take 2.7 GB. In FOLDER they are kept for the next run.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import workloads

import mvakit

MILLION = 1_000_000
SMALL, LARGE = 2, 20  # millions of events
THREADS = 2
REPEATS = 3
COMMAND = Path(sys.executable).with_name("mvakit")
# A child's peak starts at its parent's size, so a small process in between measures it.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def prepare(folder):
    sample = workloads.collisions(MILLION)
    table = pa.table({f"x{j}": column for j, column in enumerate(sample.x.T)})
    pq.write_table(table[:1000], folder / "small.parquet")
    for millions in SMALL, LARGE:
        with pq.ParquetWriter(folder / f"{millions}M.parquet", table.schema) as writer:
            for _ in range(millions):
                writer.write_table(table)
    bdt = mvakit.GradientBoostingClassifier(n_estimators=300, max_depth=6, early_stopping=False)
    bdt.fit(table[:200_000].to_pandas(), sample.y[:200_000]).to_model().save(folder / "bdt.mva")


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def run(*words):
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout


def stages(folder):
    """Read columns with pyarrow, score such columns, write with pyarrow: each alone, and warm."""
    model = mvakit.load(folder / "bdt.mva")
    events = pq.ParquetFile(folder / f"{LARGE}M.parquet")
    x = events.read_row_group(0).to_pandas()
    scores = pa.table({"score": model.score(x)})

    def read():
        for group in range(events.num_row_groups):
            events.read_row_group(group)

    def score():
        for _ in range(LARGE):
            model.score(x, n_jobs=THREADS)

    def write():
        with pq.ParquetWriter(
            folder / "plain.parquet", scores.schema, use_dictionary=False
        ) as file:
            for _ in range(LARGE):
                file.write_table(scores)

    return {"reading": read, "scoring in memory": score, "writing": write}


def main(folder):
    folder.mkdir(exist_ok=True)
    if not (folder / "bdt.mva").exists():
        prepare(folder)
    pa.set_cpu_count(THREADS)

    def apply(name):
        files = folder / "bdt.mva", folder / f"{name}.parquet", "-o", folder / "scores.parquet"
        return COMMAND, "apply", *files, "--force", "--threads", THREADS

    run(*apply("small"))  # compiles
    steps = stages(folder)
    actions = steps | {
        f"mvakit apply, {LARGE}M events": lambda: run(*apply(f"{LARGE}M")),
        "mvakit apply, 1,000 events": lambda: run(*apply("small")),
        "mvakit --help": lambda: run(COMMAND, "--help"),
    }
    rounds = [[seconds(action) for action in actions.values()] for _ in range(REPEATS)]
    times = dict(zip(actions, np.median(rounds, axis=0), strict=True))
    for name, value in times.items():
        print(f"{name:28} {value:6.2f} s")
    ratio = times[f"mvakit apply, {LARGE}M events"] / sum(times[name] for name in steps)
    print(f"apply over the sum of the three steps: {ratio:.2f}")

    unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    peaks = [run(sys.executable, "-c", PEAK, *apply(f"{n}M")).split()[-1] for n in (SMALL, LARGE)]
    small, large = (int(peak) / unit for peak in peaks)
    print(
        f"peak memory: {small:.0f} MB on {SMALL}M, {large:.0f} MB on {LARGE}M ({large / small:.2f})"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
