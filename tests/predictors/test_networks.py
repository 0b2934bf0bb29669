"""The kernels of dense, 8-bit and binarised networks against naive twins, and stored graphs."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from scipy.special import expit

import mvakit
from mvakit.predictors.binarised import Binarised, pack
from mvakit.predictors.dense import Dense, Quantised
from mvakit.predictors.graph import Graph
from mvakit.runtime import threads

TWINS = {
    "identity": lambda a: a,
    "sigmoid": expit,
    "tanh": np.tanh,
    "relu": lambda a: np.maximum(a, 0),
    "leaky_relu": lambda a: np.maximum(a, 0.01 * a),
    "elu": lambda a: np.where(a > 0, a, np.expm1(np.minimum(a, 0))),
    "maxout": lambda a: np.maximum(a[:, 0::2], a[:, 1::2]),
    "radial": lambda a: np.exp(-a * a / 2),
}
layers = st.lists(
    st.tuples(st.integers(1, 20), st.sampled_from(list(TWINS))), min_size=1, max_size=4
)
seeds = st.integers(0, 2**32)


def random_dense(shape, rng, n_inputs=5):
    weights, biases = [], []
    for size, name in shape:
        units = 2 * size if name == "maxout" else size
        weights.append(rng.normal(size=(n_inputs, units)))
        biases.append(rng.normal(size=units))
        n_inputs = size
    return Dense(weights, biases, [name for _, name in shape])


@given(layers, seeds)
@pytest.mark.slow
def test_a_dense_network_scores_as_numpy_does(shape, seed):
    rng = np.random.default_rng(seed)
    network, x = random_dense(shape, rng), rng.normal(size=(37, 5))
    expected = x
    for weights, bias, name in zip(*network.stored().values(), strict=True):
        expected = TWINS[name](expected @ weights + bias)
    np.testing.assert_allclose(network.score(x), expected, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("name", [name for name in TWINS if name != "maxout"])
def test_activations_are_right_to_rounding_from_tiny_to_infinite(name):
    sizes = np.geomspace(1e-30, 1e5, 400)
    x = np.r_[-np.inf, -sizes, 0, sizes, np.inf, np.nan][:, None]
    found = Dense([[[1.0]]], [[0.0]], [name]).score(x)
    np.testing.assert_allclose(found, TWINS[name](x), rtol=1e-13, atol=1e-300)


def test_a_dense_score_depends_on_neither_batch_nor_threads():
    rng = np.random.default_rng(0)
    network = random_dense([(31, "elu"), (8, "tanh"), (3, "sigmoid")], rng)
    x = rng.normal(size=(4100, 5)).astype(np.float32)
    with threads.limit(3):
        whole = network.score(x)
    parts = [network.score(part) for part in np.split(x, [0, 1, 18, 700])]
    np.testing.assert_array_equal(np.vstack(parts), whole)


@given(layers, seeds)
def test_an_8_bit_network_scores_as_integer_arithmetic_does(shape, seed):
    rng = np.random.default_rng(seed)
    dense, x = random_dense(shape, rng), rng.normal(size=(21, 5))
    network = Quantised(
        [rng.integers(-127, 128, w.shape) for w in dense.weights],
        [rng.uniform(0, 1e-3, len(b)) for b in dense.biases],
        dense.biases,
        dense.activations,
        rng.normal(size=len(shape)),
        rng.uniform(10, 90, len(shape)),
    )
    expected = x
    for weights, scale, bias, name, centre, factor in zip(*network.stored().values(), strict=True):
        levels = np.clip(np.rint((expected - centre) * factor), -127, 127).astype(int)
        expected = TWINS[name]((levels @ weights) * scale.astype(float) + bias)
    np.testing.assert_allclose(network.score(x), expected, rtol=1e-12, atol=1e-13)


def random_binarised(widths, rng):
    bits = [rng.random(shape) < 0.5 for shape in zip(widths[1:], widths, strict=False)]
    limits = [rng.binomial(b.shape[1], 0.5, len(b)) for b in bits[:-1]]
    cuts = rng.integers(0, 4, widths[0]), rng.normal(size=widths[0])
    outputs = rng.normal(size=(2, widths[-1]))
    return Binarised(4, *cuts, list(map(pack, bits)), limits, *outputs), bits


@given(st.lists(st.sampled_from([1, 3, 63, 64, 65, 130]), min_size=2, max_size=4), seeds)
def test_popcount_gives_the_products_of_signs(widths, seed):
    rng = np.random.default_rng(seed)
    network, bits = random_binarised(widths, rng)
    x = rng.normal(size=(30, 4)).astype(np.float32)
    x[::7, 1], x[1, network.columns[0]] = np.nan, network.cuts[0]
    signs = np.where(x[:, network.columns] > network.cuts, 1, -1)
    for layer, limits in zip(bits, network.limits, strict=False):
        signs = np.where(signs @ np.where(layer, 1, -1).T >= layer.shape[1] - 2 * limits, 1, -1)
    expected = network.bias + network.scale * (signs @ np.where(bits[-1], 1, -1).T)
    np.testing.assert_array_equal(network.score(x), expected)
    np.testing.assert_array_equal(network.signs(0), np.where(bits[0], 1, -1).T)


@pytest.mark.parametrize(
    "change",
    [
        {"columns": np.full(70, 4)},
        {"limits": [np.zeros(9, int)]},
        {"weights": [np.full((8, 2), 2**63, np.uint64), np.zeros((2, 1), np.uint64)]},
        {"scale": np.ones(3)},
    ],
)
def test_a_binarised_network_that_does_not_fit_together_is_refused(change):
    network, _ = random_binarised([70, 8, 2], np.random.default_rng(0))
    with pytest.raises(mvakit.Error, match="not valid"):
        replace(network, **change)


WEIGHTS = np.arange(6, dtype=np.float32).reshape(3, 2)
PRODUCT = helper.make_node("MatMul", ["x", "w"], ["y"])


def graph(*nodes, edit=lambda model: None, width=2, **constants):
    tensors = [numpy_helper.from_array(a, name) for name, a in {"w": WEIGHTS, **constants}.items()]
    x, y = (helper.make_tensor_value_info(n, 1, ["n", k]) for n, k in (("x", 3), ("y", 2)))
    opsets = [helper.make_opsetid("", 18)]
    body = helper.make_graph(nodes, "g", [x], [y], tensors)
    model = helper.make_model(body, opset_imports=opsets, ir_version=8)
    edit(model)
    return Graph(np.frombuffer(model.SerializeToString(), np.uint8), 3, width)


def test_a_graph_scores_batches_of_any_size():
    x = np.random.default_rng(0).integers(-9, 9, (83, 3)).astype(np.float32)
    for size in (0, 1, 16, 83):
        np.testing.assert_array_equal(graph(PRODUCT).score(x[:size]), x[:size] @ WEIGHTS)


def test_a_graph_must_hold_its_own_weights():
    def move_out(model):
        onnx.external_data_helper.set_external_data(model.graph.initializer[0], "weights.bin")

    with pytest.raises(mvakit.Error, match="not in other files"):
        graph(PRODUCT, edit=move_out)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (helper.make_node("Mine", ["x"], ["z"], domain="custom"), "standard"),
        (helper.make_node("RandomNormalLike", ["x"], ["z"]), "repeatable"),
        (helper.make_node("Loop", [], ["z"], body=helper.make_graph([], "b", [], [])), "loops"),
        (helper.make_node("NonZero", ["x"], ["z"]), "size is fixed"),
        (helper.make_node("ConstantOfShape", ["huge"], ["z"]), "past the limit"),
        (helper.make_node("MatMul", ["x", "x"], ["z"]), "not valid"),
    ],
)
def test_a_graph_is_plain_arithmetic_of_bounded_size(node, message):
    with pytest.raises(mvakit.Error, match=message):
        graph(node, PRODUCT, huge=np.array([10**6, 10**6]))


def test_a_damaged_graph_or_one_of_another_width_is_refused():
    with pytest.raises(mvakit.Error, match="damaged"):
        replace(graph(PRODUCT), graph=graph(PRODUCT).graph[:-9])
    with pytest.raises(mvakit.Error, match="5 outputs"):
        graph(PRODUCT, width=5)
