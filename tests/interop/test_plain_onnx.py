"""`export --plain`: float32 and standard layers, as hls4ml takes them."""

import numpy as np
import pytest
from net_helpers import blobs, tracks

import mvakit

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

STANDARD = {"MatMul", "Add", "Mul", "Relu", "Elu", "Tanh", "LeakyRelu", "Sigmoid", "Softmax"}
STANDARD |= {"Reshape", "Conv", "MaxPool", "AveragePool", "BatchNormalization", "Flatten"}
SMALL = {"hidden_layer_sizes": [8], "max_iter": 3}
MODELS = {
    "mlp": lambda: (mvakit.MLPClassifier(**SMALL), *blobs()),
    "classes": lambda: (mvakit.MLPClassifier(activation="tanh", **SMALL), *blobs(n_classes=3)),
    "regression": lambda: (
        mvakit.MLPRegressor(activation="leaky_relu", scaling="standardise", **SMALL),
        *blobs(),
    ),
    "fisher": lambda: (mvakit.FisherDiscriminant(), *blobs()),
    "cnn": lambda: (mvakit.CNNClassifier(width=2, separable=True, **SMALL), *tracks(60)),
    "average": lambda: (mvakit.CNNClassifier(width=2, pooling="average", **SMALL), *tracks(60)),
}


def exported(name, folder):
    estimator, x, y = MODELS[name]()
    model = estimator.fit(x, y).to_model()
    assert mvakit.export(model, folder / "plain.onnx", plain=True)[-1].startswith("Checked")
    x = 1.1 * x[:50].reshape(50, -1)
    return onnx.load(folder / "plain.onnx"), x, model.score(x).reshape(50, -1)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_standard_layers_in_float32_give_the_scores(name, tmp_path):
    proto, x, scores = exported(name, tmp_path)
    onnx.checker.check_model(proto, full_check=True)
    assert {node.op_type for node in proto.graph.node} <= STANDARD
    types = {value.type.tensor_type.elem_type for value in proto.graph.value_info}
    assert onnx.TensorProto.DOUBLE not in types
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    np.testing.assert_allclose(session.run(None, {"features": x})[0], scores, atol=1e-5)


def test_a_network_that_learned_from_missing_values_is_refused(tmp_path):
    x, y = blobs(60)
    x[::5, 0] = np.nan
    model = mvakit.MLPClassifier(**SMALL).fit(x, y).to_model()
    with pytest.raises(mvakit.Error, match="no layer for the missing values"):
        mvakit.export(model, tmp_path / "plain.onnx", plain=True)


@pytest.mark.external
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["mlp", "classes"])
def test_hls4ml_converts_it_and_its_emulation_gives_the_scores(name, tmp_path):
    import hls4ml

    proto, x, scores = exported(name, tmp_path)
    config = hls4ml.utils.config_from_onnx_model(proto, default_precision="fixed<32,12>")
    # Its usual softmax reads only the upper ten bits of so wide a number.
    config["LayerType"] = {"Softmax": {"Implementation": "legacy"}}
    converted = hls4ml.converters.convert_from_onnx_model(
        proto, hls_config=config, output_dir=str(tmp_path / "hls")
    )
    converted.compile()
    # hls4ml looks its activations up in tables.
    np.testing.assert_allclose(converted.predict(x).reshape(50, -1), scores, atol=0.03)
