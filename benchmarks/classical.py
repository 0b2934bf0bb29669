"""The classical methods against scikit-learn's, and every classifier on MAGIC.

python benchmarks/classical.py peers
python benchmarks/classical.py magic PATH/magic04.data [RUN_FOLDER]
"""

import sys
import tempfile
import time
from pathlib import Path

import workloads
import yaml
from sklearn import svm
from sklearn.preprocessing import QuantileTransformer

import mvakit
from mvakit.stats import roc_auc

# Training events, our estimator, and scikit-learn's where it finishes in reasonable time.
PAIRS = [
    (10_000, mvakit.SupportVectorClassifier(), svm.SVC()),
    (10_000, mvakit.SupportVectorClassifier(n_components=3000), None),
    (100_000, mvakit.SupportVectorClassifier(), None),
    (100_000, mvakit.ProjectedLikelihood(), None),
    (100_000, mvakit.RectangularCuts(), None),
]


def measure(estimator, x, y, test_x, test_y) -> str:
    score = "decision_function" if hasattr(estimator, "decision_function") else "predict_proba"
    getattr(estimator.fit(x[:300], y[:300]), score)(test_x[:10])  # loads the kernels
    start = time.perf_counter()
    estimator.fit(x, y)
    fitted = time.perf_counter()
    scores = getattr(estimator, score)(test_x).reshape(len(test_x), -1)[:, -1]
    seconds = f"fit {fitted - start:6.2f} s  score {time.perf_counter() - fitted:6.3f} s"
    return f"{seconds}  AUC {roc_auc(test_y, scores).value:.4f}"


def peers() -> None:
    train, test = workloads.collisions(100_000), workloads.collisions(10_000, seed=1)
    gaussianise = QuantileTransformer(output_distribution="normal", random_state=0).fit(train.x)
    x, test_x = gaussianise.transform(train.x), gaussianise.transform(test.x)
    for size, *estimators in PAIRS:
        for library, estimator in zip(("mvakit", "scikit-learn"), estimators, strict=True):
            if estimator is not None:
                metrics = measure(estimator, x[:size], train.y[:size], test_x, test.y)
                print(f"{library:13}{type(estimator).__name__:27}{size:8,}  {metrics}", flush=True)


def magic(data: str, output: str | None = None) -> None:
    example = Path(__file__).parents[1] / "examples" / "magic_all_methods.yaml"
    analysis = yaml.safe_load(example.read_text())
    analysis["samples"][0]["files"] = str(Path(data).resolve())
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        results = mvakit.train(analysis, output or Path(folder, "run"))
        seconds = time.perf_counter() - start
    for name, method in sorted(results.methods.items(), key=lambda item: -item[1]["auc"]):
        auc = f"{method['auc']:.4f} ± {method['auc_error']:.4f}"
        print(f"{name:11} AUC {auc}  training {method['training_seconds']:5.1f} s")
    print(f"With checks and report: {seconds:.0f} s")


if __name__ == "__main__":
    {"peers": peers, "magic": magic}[sys.argv[1]](*sys.argv[2:])
