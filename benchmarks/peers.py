"""Each feature beside its fastest peer, small and large. Prints the peer's time over ours.

python benchmarks/peers.py [WORD ...] runs only the groups or races with those words in their names.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import uproot
import xgboost
from sklearn import (
    cluster,
    discriminant_analysis,
    ensemble,
    linear_model,
    metrics,
    mixture,
    neighbors,
    preprocessing,
    tree,
)
from workloads import collisions

import mvakit

X, Y, RATIO = collisions(200_000, seed=11)
Z = ((X - X.mean(0)) / X.std(0)).astype("f4")
FRAME = pd.DataFrame(X).add_prefix("x")
SHAPE = {"n_estimators": 100, "max_depth": 6, "learning_rate": 0.1}
SIZES = 2_000, 200_000


def bdt(**options):
    return mvakit.GradientBoostingClassifier(early_stopping=False, **SHAPE | options)


def xgb(**options):
    return xgboost.XGBClassifier(**SHAPE | options)


def lgb(**options):
    return lightgbm.LGBMClassifier(num_leaves=64, verbose=-1, **SHAPE | options)


def fits(ours, theirs, x, y=None):
    return partial(ours.fit, x, y), partial(theirs.fit, x, y)


def boosting():
    five = np.digitize(RATIO, np.quantile(RATIO, [0.2, 0.4, 0.6, 0.8]))
    noise = np.random.default_rng(0).normal(size=(20_000, 500)).astype("f4")
    wide, deep = {"n_estimators": 40}, {"n_estimators": 30, "max_depth": 12}
    regressors = (
        mvakit.GradientBoostingRegressor(early_stopping=False, **SHAPE),
        xgboost.XGBRegressor(**SHAPE),
    )
    yield "bdt, 1,000 events", "LightGBM", *fits(bdt(), lgb(), X[:1000], Y[:1000])
    yield "bdt, 10,000 events", "XGBoost", *fits(bdt(), xgb(), X[:10_000], Y[:10_000])
    yield "bdt, 100,000 events", "XGBoost", *fits(bdt(), xgb(), X[:100_000], Y[:100_000])
    yield "bdt, five classes", "XGBoost", *fits(bdt(), xgb(), X[:100_000], five[:100_000])
    yield "bdt, regression", "XGBoost", *fits(*regressors, X, RATIO)
    x = np.c_[X[:20_000], noise]
    yield "bdt, 528 features", "LightGBM", *fits(bdt(**wide), lgb(**wide), x, Y[:20_000])
    yield "bdt, depth 12", "XGBoost", *fits(bdt(**deep), xgb(**deep), X, Y)


def scoring():
    import torch

    model = bdt(n_estimators=300).fit(X, Y).to_model()
    predict = xgb(n_estimators=300).fit(X, Y).get_booster().inplace_predict
    for n in (1, 100, len(X)):
        yield (
            f"score {n:,}, 300 trees",
            "XGBoost",
            partial(model.score, X[:n]),
            partial(predict, X[:n]),
        )
    ours, theirs = lambda: model.score(FRAME[:10]), lambda: predict(FRAME[:10].to_numpy())
    yield "score a DataFrame of 10", "XGBoost on its array", ours, theirs
    net = mvakit.MLPClassifier([128, 128], max_iter=1).fit(X[:20_000], Y[:20_000]).to_model()
    layer, elu = torch.nn.Linear, torch.nn.ELU()
    twin = torch.nn.Sequential(layer(28, 128), elu, layer(128, 128), elu, layer(128, 1))

    @torch.inference_mode()
    def forward(n):
        return [twin(part) for part in torch.from_numpy(Z[:n]).split(2048)]

    for n in SIZES:
        yield (
            f"score {n:,}, mlp",
            "PyTorch, unscaled",
            partial(net.score, X[:n]),
            partial(forward, n),
        )


def classical():
    lda = discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr")
    classifiers = {
        "logistic": (mvakit.LogisticRegression(), linear_model.LogisticRegression()),
        "fisher": (mvakit.FisherDiscriminant(), lda),
        "tree": (
            mvakit.DecisionTreeClassifier(max_depth=8),
            tree.DecisionTreeClassifier(max_depth=8),
        ),
    }
    knn = mvakit.KNeighborsClassifier(20), neighbors.KNeighborsClassifier(20, n_jobs=-1)
    kmeans = mvakit.KMeans(8), cluster.KMeans(8, n_init=5, tol=1e-6, random_state=0)
    gaussians = (
        mvakit.GaussianMixture(4),
        mixture.GaussianMixture(4, n_init=3, tol=1e-4, random_state=0),
    )
    forests = mvakit.IsolationForest(n_estimators=100), ensemble.IsolationForest(n_estimators=100)

    def neighbours(method, n, width):
        return method.fit(Z[: n // 2, :width], Y[: n // 2]).predict_proba(Z[-n // 40 :, :width])

    for n in SIZES:
        z, y, peer = Z[:n], Y[:n], "scikit-learn"
        for name, pair in classifiers.items():
            yield f"{name}, fit {n:,}", peer, *fits(*pair, z, y)
            yield (
                f"{name}, score {n:,}",
                peer,
                *(partial(one.fit(z[:2000], y[:2000]).predict_proba, z) for one in pair),
            )
        for width in (4, 28):
            yield (
                f"knn, {n // 2:,} by {width}",
                peer,
                *(partial(neighbours, one, n, width) for one in knn),
            )
        yield f"kmeans, {n:,}", peer, *fits(*kmeans, z)
        yield f"mixture, {n // 4:,}", peer, *fits(*gaussians, z[: n // 4, :10])
        ours, theirs = (
            partial(lambda one, z: one.fit(z).score_samples(z), one, z) for one in forests
        )
        yield f"isolation forest, {n:,}", peer, ours, theirs
        rng, y = np.random.default_rng(0), np.tile(y, 10)
        score, w = np.tile(RATIO[:n], 10) + rng.normal(0, 0.1, 10 * n), rng.lognormal(size=10 * n)
        for ours, theirs in (
            (mvakit.stats.roc_auc, metrics.roc_auc_score),
            (mvakit.stats.best_cut, metrics.roc_curve),
        ):
            both = partial(ours, y, score, w), partial(theirs, y, score, sample_weight=w)
            yield f"{ours.__name__}, {10 * n:,}", f"scikit-learn's {theirs.__name__}", *both


def command(*arguments):
    return partial(subprocess.run, arguments, check=True, capture_output=True)


def files():
    """`mvakit apply`, and a script that reads the file with its own library and scores it."""
    import sqlite3

    from astropy.table import Table

    def to_root(table):
        with uproot.recreate("e.root") as file:
            file.mktree("Events", dict.fromkeys(table, "f4")).extend(
                {c: table[c].to_numpy() for c in table}
            )

    def to_sqlite(table):
        with sqlite3.connect("e.db") as database:
            table.to_sql("events", database, index=False, if_exists="replace")

    formats = {  # how to write one and to read it, and the most events
        "parquet": (
            lambda t: t.to_parquet("e.parquet"),
            "pandas.read_parquet('e.parquet')",
            2_000_000,
        ),
        "root": (
            to_root,
            "pandas.DataFrame(__import__('uproot').open('e.root:Events').arrays(library='np'))",
            2_000_000,
        ),
        "fits": (
            lambda t: Table.from_pandas(t).write("e.fits", overwrite=True),
            "__import__('astropy.table').table.Table.read('e.fits').to_pandas()",
            2_000_000,
        ),
        "csv": (
            lambda t: t.to_csv("e.csv", index=False),
            "pandas.read_csv('e.csv', engine='pyarrow')",
            200_000,
        ),
        "db": (
            to_sqlite,
            "pandas.read_sql('select * from events', __import__('sqlite3').connect('e.db'))",
            200_000,
        ),
    }
    bdt(n_estimators=300).fit(X[:50_000], Y[:50_000]).to_model().save("m.mva", force=True)
    xgb(n_estimators=300).fit(X[:50_000], Y[:50_000]).get_booster().save_model("m.ubj")
    for ending, (write, read, most) in formats.items():
        for n in (1000, most):
            write(FRAME.iloc[np.arange(n) % len(FRAME)])
            script = (
                f"import pandas, xgboost; x = {read}.to_numpy(); "
                "s = xgboost.Booster(model_file='m.ubj').inplace_predict(x); "
                "pandas.DataFrame(dict(s=s)).to_parquet('p.parquet')"
            )
            ours = command("mvakit", "apply", "m.mva", f"e.{ending}", "-o", "o.parquet", "--force")
            yield (
                f"apply, {n:,} in .{ending}",
                "a script",
                ours,
                command(sys.executable, "-c", script),
            )


def others():
    """Imported networks, generation, expressions, a live stream, and a fit with its impacts."""
    import awkward as ak
    import fit_speed
    import onnxruntime

    from mvakit.expressions import Table, parse

    net = mvakit.MLPClassifier([64, 64], max_iter=1).fit(X[:20_000], Y[:20_000]).to_model()
    mvakit.export(net, "net.onnx", force=True)
    imported, session = mvakit.load("net.onnx"), onnxruntime.InferenceSession("net.onnx")
    keys = {"task": "generation", "methods": {"mixture": {"n_components": 10}}, "folds": 2}
    generator = mvakit.train({"samples": [{"files": FRAME.iloc[:4000, :10]}], **keys}).models[
        "mixture"
    ]
    gaussianise = preprocessing.QuantileTransformer(output_distribution="normal")
    gaussians = mixture.GaussianMixture(10).fit(gaussianise.fit_transform(X[:4000, :10]))
    trees, slope = bdt().fit(X[:20_000], Y[:20_000]).to_model(), parse("StdDev(Diff(w[4:]))")
    trees.save("trees.mva", force=True)
    jets = parse("Sum(pt[pt > 0 && abs(eta) < 1])")

    def drawn(n):
        return gaussianise.inverse_transform(gaussians.sample(n)[0])

    def watched(tables):
        with tempfile.TemporaryDirectory() as folder:
            mvakit.watch({"source": iter(tables), "models": {"s": "trees.mva"}}, f"{folder}/out")

    def written(tables):
        for k, table in enumerate(tables):
            pd.DataFrame({"s": predict(table.to_numpy())}).to_parquet(f"{k}.parquet")

    predict = xgb().fit(X[:20_000], Y[:20_000]).get_booster().inplace_predict
    for n in SIZES:
        given, waves = {session.get_inputs()[0].name: X[:n]}, np.tile(X[:n], 4)
        both = partial(imported.score, X[:n]), partial(session.run, None, given)
        yield f"imported ONNX, {n:,}", "ONNX Runtime", *both
        yield (
            f"draw {n:,} from a mixture",
            "scikit-learn",
            partial(generator.sample, n),
            partial(drawn, n),
        )
        both = (
            partial(slope.numbers, Table.of({"w": waves})),
            partial(lambda w: np.diff(w[:, 4:].astype(float)).std(axis=1), waves),
        )
        yield f"{n:,} waveforms", "NumPy", *both
        counts = np.random.default_rng(0).poisson(4, n)
        pt, eta = (ak.unflatten(np.resize(Z[:, j], counts.sum()), counts) for j in (0, 1))
        both = (
            partial(jets.numbers, Table.of({"pt": pt, "eta": eta})),
            partial(lambda pt, eta: ak.sum(pt[(pt > 0) & (abs(eta) < 1)], axis=1), pt, eta),
        )
        yield f"{n:,} lists of jets", "Awkward Array", *both
        tables = [FRAME[:n]] * 10
        yield (
            f"watch 10 tables of {n:,}",
            "a loop of XGBoost",
            partial(watched, tables),
            partial(written, tables),
        )
    for sizes in ((2, 2, 4), (5, 3, 10)):
        both = partial(fit_speed.ours, *sizes), partial(fit_speed.cabinetry, *sizes, "numpy")
        yield "fit {} shapes, {} samples, {} bins".format(*sizes), "cabinetry on NumPy", *both


def seconds(work):
    """The best of a first run, which may compile, and as many more as take half a second."""
    times = []
    while sum(times[1:]) < 0.5:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


GROUPS = boosting, scoring, classical, files, others


def main(words):
    warnings.simplefilter("ignore")
    named = [group for group in GROUPS if group.__name__ in words]
    races = [word for word in words if word not in {group.__name__ for group in GROUPS}]
    print("| Work | Peer | Ours | The peer's time over ours |\n|---|---|---|---|")
    for group in named or GROUPS:
        for name, peer, ours, theirs in group():
            if not races or any(word in name for word in races):
                own, other = seconds(ours), seconds(theirs)
                shown = f"{own:.3g} s" if own >= 1 else f"{1000 * own:.3g} ms"
                print(f"| {name} | {peer} | {shown} | {other / own:.2f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(sys.argv[1:])
