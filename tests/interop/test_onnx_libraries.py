"""Models as their libraries write them, and the lines that mvakit gives to convert them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import refused
from numpy.testing import assert_allclose
from onnx_files import runtime_results
from sklearn import compose, ensemble, linear_model, neighbors, neural_network, preprocessing, svm
from sklearn.pipeline import make_pipeline

import mvakit

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]

X = np.random.default_rng(0).normal(size=(200, 4)).astype("f4")
TWO, THREE = (
    (X[:, 0] > X[:, 1]).astype(int),
    np.array(["b", "c", "u"])[np.digitize(X[:, 0], [-1, 1])],
)


def converted(name, **known):
    """Run the line from mvakit's message, and load what it writes."""
    exec(refused(f"inspect {name}").strip().split("\n")[-1].strip(), known)
    return mvakit.load("net.onnx")


def assert_scores(model, of_library, *inputs, batch=None):
    scores = model.score(np.hstack([x.reshape(len(x), -1) for x in inputs]))
    of_runtime = np.column_stack(runtime_results("net.onnx", *inputs, batch=batch))
    assert_allclose(scores, of_runtime.squeeze(), atol=1e-6, rtol=0)
    assert_allclose(scores, np.squeeze(of_library), atol=1e-5)


@pytest.mark.parametrize("form", ["module", "weights", "script", "program", "default export"])
def test_pytorch(form):
    torch = pytest.importorskip("torch")
    nn = torch.nn

    def built():
        layers = nn.Linear(4, 300), nn.BatchNorm1d(300), nn.Dropout(), nn.ReLU(), nn.Linear(300, 1)
        return nn.Sequential(*layers)

    net, example = built(), (torch.zeros(2, 4),)
    if form == "program":
        torch.export.save(torch.export.export(net.eval(), example), "saved.pt2")
        model = converted("saved.pt2")
    elif form == "script":
        torch.jit.script(net).save("saved.pt")
        model = converted("saved.pt", N=4)
    elif form == "module":
        torch.save(net, "saved.pt")
        model = converted("saved.pt", N=4)
    elif form == "weights":
        torch.save(net.state_dict(), "saved.pt")
        model = converted("saved.pt", N=4, net=built())
    else:
        torch.onnx.export(net.eval(), example, "net.onnx")
        assert Path("net.onnx.data").stat().st_size
        model = mvakit.load("net.onnx")
    assert_scores(model, net.eval()(torch.tensor(X)).detach(), X, batch=2)


@pytest.fixture
def keras(monkeypatch, tmp_path):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    import keras

    return keras


@pytest.mark.external
@pytest.mark.parametrize("name", ["saved.keras", "saved.h5", "saved.weights.h5", "saved.json"])
def test_keras(keras, name):
    def built():
        layers = keras.layers
        hidden = layers.Dense(8, "relu"), layers.BatchNormalization(), layers.Dropout(0.5)
        return keras.Sequential([keras.Input((4,)), *hidden, layers.Dense(1, "sigmoid")])

    net = built()
    net.compile("adam", "mse")
    net.save("saved.keras"), net.save("saved.h5"), net.save_weights("saved.weights.h5")
    Path("saved.json").write_text(net.to_json())
    model = converted(name, net=built(), WEIGHTS="saved.weights.h5")
    assert_scores(model, net.predict(X, verbose=0), X)


@pytest.mark.external
def test_keras_with_masked_tracks_and_two_outputs(keras):
    layers, inputs = keras.layers, [keras.Input((3, 2)), keras.Input((4,))]
    joined = layers.Concatenate()([layers.LSTM(4)(layers.Masking()(inputs[0])), inputs[1]])
    net = keras.Model(inputs, [layers.Dense(3, "softmax")(joined), layers.Dense(1)(joined)])
    net.save("saved.keras")
    tracks = np.random.default_rng(0).normal(size=(len(X), 3, 2)).astype("f4")
    tracks[::2, 1:] = 0
    expected = np.hstack(net.predict([tracks, X], verbose=0))
    assert_scores(converted("saved.keras"), expected, tracks, X)


@pytest.mark.external
@pytest.mark.parametrize(("y", "form"), [(TWO, "cbm"), (THREE, "cbm"), (X[:, 0], "json")])
def test_catboost(y, form):
    import catboost

    kind = catboost.CatBoostRegressor if y.dtype.kind == "f" else catboost.CatBoostClassifier
    trees = kind(iterations=10, verbose=0, allow_writing_files=False, thread_count=1).fit(X, y)
    trees.save_model("saved", form)
    expected = trees.predict(X) if y.dtype.kind == "f" else trees.predict_proba(X)
    model = converted("saved")
    assert_allclose(model.score(X), expected[:, 1] if y is TWO else expected, atol=1e-6)
    assert y is not THREE or model.classes == ["b", "c", "u"]


def through_onnx(estimator, example, **options):
    from skl2onnx import to_onnx

    opsets = {"": 18, "ai.onnx.ml": 3}
    proto = to_onnx(estimator, example[:1], target_opset=opsets, options=options or None)
    Path("net.onnx").write_bytes(proto.SerializeToString())
    return mvakit.load("net.onnx")


NETWORK = neural_network.MLPClassifier((5,), max_iter=5, random_state=0)


@pytest.mark.external
@pytest.mark.parametrize(
    ("estimator", "y", "method", "options"),
    [
        (ensemble.RandomForestClassifier(5, random_state=0), TWO, "predict_proba", {}),
        (ensemble.GradientBoostingClassifier(n_estimators=5), THREE, "predict_proba", {}),
        (linear_model.LogisticRegression(), TWO, "predict_proba", {"zipmap": False}),
        (make_pipeline(preprocessing.StandardScaler(), NETWORK), THREE, "predict_proba", {}),
        (NETWORK, TWO, "predict_proba", {"zipmap": False}),
        (neighbors.KNeighborsClassifier(), TWO, "predict_proba", {}),
        (svm.SVC(), TWO, "decision_function", {}),
        (svm.SVC(), np.where(TWO, "b", "s"), "decision_function", {}),
        (svm.LinearSVC(), TWO, "decision_function", {}),
        (linear_model.Ridge(), X[:, :2] + 1, "predict", {}),
    ],
)
def test_scikit_learn(estimator, y, method, options):
    expected = getattr(estimator.fit(X, y), method)(X)
    if y is TWO and method == "predict_proba":
        expected = expected[:, 1]
    model = through_onnx(estimator, X, **options)
    assert_allclose(model.score(X), expected, atol=1e-5)
    assert model.classes == [str(label) for label in getattr(estimator, "classes_", ())]


@pytest.mark.external
def test_scikit_learn_on_a_data_frame_keeps_its_columns_and_categories():
    frame = pd.DataFrame({"pt": X[:, 0], "pdg": np.where(X[:, 1] > 0, 11, -13), "kind": THREE})
    columns = compose.make_column_transformer(
        (preprocessing.StandardScaler(), ["pt"]), (preprocessing.OneHotEncoder(), ["pdg", "kind"])
    )
    frame = frame.astype({"kind": object})
    pipeline = make_pipeline(columns, linear_model.LogisticRegression()).fit(frame, TWO)
    through_onnx(pipeline, frame).save("net.mva")
    scores = mvakit.load("net.mva").score(frame[["kind", "pdg", "pt"]])
    assert_allclose(scores, pipeline.predict_proba(frame)[:, 1], atol=1e-6)
