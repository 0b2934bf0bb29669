"""The tree methods beside their peers, on `workloads.collisions` with 28 features and 2 threads.

    python benchmarks/trees.py [--without PEER]... [ROW...]

Rows are bdt, weighted, small, forest, adaboost, threads, memory and compile; the default is all.
Training times include binning. CatBoost, YDF (pip install catboost ydf) and TMVA (`root` on the
PATH) are left out where absent.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from workloads import collisions

import mvakit
from mvakit.runtime import threads
from mvakit.stats import roc_auc

THREADS, N_TREES, DEPTH, LEARNING_RATE = 2, 300, 6, 0.1
BOOSTING = {
    "n_estimators": N_TREES,
    "max_depth": DEPTH,
    "learning_rate": LEARNING_RATE,
    "n_jobs": THREADS,
}
WITHOUT = set()

TMVA = """
void boost_in_tmva() {
  TMVA::Factory factory("job", "Silent:!DrawProgressBar:Transformations=I:!ModelPersistence");
  TMVA::DataLoader loader("data");
  for (int j = 0; j < 28; ++j) loader.AddVariable(Form("x%d", j), 'F');
  std::ifstream in("events.bin", std::ios::binary);
  std::vector<double> x(28);
  double tags[2];  // the class, and whether it is a test event
  while (in.read((char*)x.data(), 28 * 8) && in.read((char*)tags, 16))
    loader.AddEvent(tags[0] ? "Signal" : "Background",
                    tags[1] ? TMVA::Types::kTesting : TMVA::Types::kTraining, x, 1);
  loader.PrepareTrainingAndTestTree("", "NormMode=None:!V");
  auto* method = factory.BookMethod(&loader, TMVA::Types::kBDT, "BDT",
      "NTrees=800:MaxDepth=3:BoostType=AdaBoost:AdaBoostBeta=0.5");
  factory.TrainAllMethods();
  factory.TestAllMethods();
  std::cout << "\\n" << method->GetTrainTime() << " " << factory.GetROCIntegral(&loader, "BDT");
}
"""


@cache
def events(size, seed=0):
    return collisions(size, seed=seed)[:2]


def held_out_events():
    return events(200_000, seed=1)


def available(peer):
    return peer not in WITHOUT and (shutil.which("root") if peer == "tmva" else find_spec(peer))


def timed(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def bdt(**options):
    return mvakit.GradientBoostingClassifier(early_stopping=False, **BOOSTING | options)


def boosters():
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    yield "mvakit", bdt()
    yield "mvakit, subsample=1", bdt(subsample=1.0)
    if available("xgboost"):
        yield "xgboost", XGBClassifier(**BOOSTING)
    if available("lightgbm"):
        yield "lightgbm", LGBMClassifier(num_leaves=2**DEPTH, verbose=-1, **BOOSTING)


def compare(title, contenders, training, test, scoring=False, repeats=1):
    """Print each contender's times, and their ratios to those of the first."""
    print(f"\n{title}", flush=True)
    first = None
    for name, estimator in contenders:
        if name.startswith("mvakit"):  # load the kernels
            warm = type(estimator)(**estimator.get_params() | {"n_estimators": 2})
            warm.fit(training[0][:70_000], training[1][:70_000])
        options = {"sample_weight": training[2]} if training[2:] else {}
        seconds = min(timed(estimator.fit, *training[:2], **options) for _ in range(repeats))
        auc = roc_auc(test[1], estimator.predict_proba(test[0])[:, 1]).value
        per_event = np.nan
        if scoring:
            scoring_time = min(timed(estimator.predict_proba, test[0]) for _ in range(2))
            per_event = scoring_time / len(test[0])
        first = first or (seconds, per_event)
        line = training_line(name, seconds, first[0], auc)
        if scoring:
            line += f"  scores in {1e6 * per_event:6.3f} µs {per_event / first[1]:5.1f}×"
        print(line, flush=True)
    return first[0]


def training_line(name, seconds, ours, auc):
    return f"  {name:20} trains in {seconds:6.2f} s {seconds / ours:5.2f}×  AUC {auc:.4f}"


def row_bdt():
    contenders = list(boosters())
    if available("catboost"):
        from catboost import CatBoostClassifier

        quiet = {"verbose": False, "allow_writing_files": False, "thread_count": THREADS}
        contenders.append(("catboost", CatBoostClassifier(N_TREES, LEARNING_RATE, DEPTH, **quiet)))
    title = "300 boosted trees of depth 6, 1,000,000 events"
    compare(title, contenders, events(1_000_000), held_out_events(), scoring=True)


def row_weighted():
    rng = np.random.default_rng(0)

    def with_missing(x, y):
        return np.where(rng.random(x.shape, np.float32) < 0.1, np.float32("nan"), x), y

    x, y = with_missing(*events(1_000_000))
    training = x, y, rng.lognormal(size=len(y))
    title = "The same with log-normal weights and 10% of values missing"
    compare(title, boosters(), training, with_missing(*held_out_events()))


def row_small():
    contenders = [pair for pair in boosters() if "subsample" not in pair[0]]
    compare(
        "300 boosted trees of depth 6, 20,000 events",
        contenders,
        events(20_000),
        held_out_events(),
        repeats=2,
    )


class Ydf:
    def fit(self, x, y):
        import ydf

        ydf.verbose(0)
        options = {"num_trees": 100, "min_examples": 5, "max_depth": -1, "num_threads": THREADS}
        options |= {"winner_take_all": False, "compute_oob_performances": False}
        self.model = ydf.RandomForestLearner(label="y", **options).train({"x": x, "y": y})

    def predict_proba(self, x):
        signal = self.model.predict({"x": x}, num_threads=THREADS)
        return np.column_stack([1 - signal, signal])


def row_forest():
    from sklearn.ensemble import RandomForestClassifier

    same = {"n_estimators": 100, "min_samples_leaf": 5, "n_jobs": THREADS}
    kinds = {"mvakit": mvakit.RandomForestClassifier, "sklearn": RandomForestClassifier}
    contenders = [
        (f"{name}, seed {seed}", kind(random_state=seed, **same))
        for name, kind in kinds.items()
        for seed in range(3)  # the seed alone moves a forest's AUC by 0.001
        if available(name)
    ]
    contenders += [("ydf", Ydf())] if available("ydf") else []
    title = "A forest of 100 trees, at least 5 events a leaf, 200,000 events"
    compare(title, contenders, events(200_000), events(100_000, seed=1), scoring=True)


def row_adaboost():
    training, test = events(100_000), events(50_000, seed=1)
    ours = mvakit.AdaBoostClassifier(n_estimators=800, max_depth=3, n_jobs=THREADS)
    title = "AdaBoost, 800 trees of depth 3, 100,000 events"
    seconds = compare(title, [("mvakit", ours)], training, test)
    if available("tmva"):
        rows = [
            np.column_stack([x, y, np.full(len(y), k)]) for k, (x, y) in enumerate([training, test])
        ]
        with tempfile.TemporaryDirectory() as folder:
            np.vstack(rows).astype(np.float64).tofile(Path(folder, "events.bin"))
            Path(folder, "boost_in_tmva.C").write_text(TMVA)
            command = ["root", "-l", "-b", "-q", "boost_in_tmva.C"]
            printed = subprocess.check_output(command, cwd=folder, text=True)
        theirs, auc = map(float, printed.split()[-2:])
        print(training_line("tmva, one thread", theirs, seconds, auc))


def row_threads():
    from xgboost import XGBClassifier

    for size in (100_000, 1_000_000):
        x, y = events(size)
        bdt(n_estimators=2).fit(x, y)
        print(f"\n300 boosted trees of depth 6, {size:,} events", flush=True)
        alone = None
        for n in (n for n in (1, 2, 4, 8, 16) if n <= threads.cores()):
            peer = XGBClassifier(n_estimators=300, max_depth=6, learning_rate=0.1, n_jobs=n)
            ours, theirs = timed(bdt(n_jobs=n).fit, x, y), timed(peer.fit, x, y)
            alone = alone or (ours, theirs)
            print(
                f"  {n:2} threads {ours:6.2f} s, {alone[0] / ours:.2f}× one thread; "
                f"XGBoost {theirs:6.2f} s, {alone[1] / theirs:.2f}×",
                flush=True,
            )


def train_on_file(folder, size):
    """In a new process, so that its peak is that of training alone. `ru_maxrss` is inherited."""
    x = np.fromfile(Path(folder, "x"), np.float32, 28 * size).reshape(size, 28)
    y = np.fromfile(Path(folder, "y"), np.int8, size)
    bdt(n_estimators=2).fit(x[:70_000], y[:70_000])
    seconds = timed(bdt().fit, x, y)
    return seconds, 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def row_memory():
    print("\n300 boosted trees of depth 6, 10,000,000 events", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        with open(Path(folder, "x"), "wb") as x_file, open(Path(folder, "y"), "wb") as y_file:
            x, y = events(1_000_000)
            for k in range(10):  # simulating them all would take longer than training on them
                (x * np.float32(1 + k / 100)).tofile(x_file)
                y.tofile(y_file)
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            (short, _), (long, peak) = pool.map(train_on_file, [folder] * 2, [10**6, 10**7])
    print(f"  {long:.1f} s, which is {long / short:.1f}× the {short:.2f} s for 1,000,000")
    print(f"  {peak / 1e9:.2f} GB at the peak, which is {peak / 1.12e9:.2f}× the input")


def row_compile():
    script = (
        "import time, numpy as np; from mvakit import GradientBoostingClassifier as Bdt\n"
        "x = np.random.default_rng(0).random((70_000, 4)); start = time.perf_counter()\n"
        "Bdt(n_estimators=2).fit(x, x[:, 0] > 0.5).predict(x); print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        cold, warm = (
            float(subprocess.check_output([sys.executable, "-c", script], env=environment))
            for _ in range(2)
        )
    print(f"\nThe first fit and score of a process\n  {cold:.1f} s compiling, {warm:.1f} s cached")


ROWS = {name.removeprefix("row_"): row for name, row in vars().items() if name.startswith("row_")}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW")
    peers = ["xgboost", "lightgbm", "catboost", "sklearn", "ydf", "tmva"]
    parser.add_argument("--without", action="append", default=[], choices=peers)
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {unknown.pop()!r}; choose from {', '.join(ROWS)}")
    WITHOUT.update(arguments.without)
    for name in arguments.rows or ROWS:
        ROWS[name]()
