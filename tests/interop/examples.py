"""Small random predictors, which together cover every kind that the exports hold or refuse."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from integer_models import random_integer_model
from predictors.forests import random_forest

from mvakit.apply.loading import load
from mvakit.folds import FoldRule
from mvakit.model.formula import Formula
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.predictors.binarised import Binarised, pack
from mvakit.predictors.boxes import Boxes
from mvakit.predictors.compose import Beside, Sum, Switch, chain
from mvakit.predictors.decorrelate import Decorrelate
from mvakit.predictors.dense import Dense, Quantised
from mvakit.predictors.graph import Graph
from mvakit.predictors.grid import Grid
from mvakit.predictors.linear import Constant, Linear
from mvakit.predictors.links import Link, with_probabilities
from mvakit.predictors.neighbours import Neighbours
from mvakit.predictors.objects import Objects
from mvakit.predictors.radial import Distances, KernelSum
from mvakit.predictors.tmva import Complete, Cumulative, Densities, RoundedLinear
from mvakit.predictors.transforms import Columns, Fill, Indicators, Interpolate, Project, Scale

WIDTH = 4
CUTS = np.tile([-np.inf, -2.5, -1, -0.0, 0.1, 1, 2, 3, np.inf], (WIDTH, 1))
AWKWARD_NAMES = ("leptonPt", "jet_pt[0]", '`a "b" */ ??/ \\`', "`two\nlines <&> é {{x}}`")
BY_ID = FoldRule("expression", "event", (0, 2), 7)


def model_of(*predictors, rule=BY_ID, missing=(-999.0,), features=AWKWARD_NAMES):
    return Model(Inputs(features, missing), predictors, "value", fold_rule=rule)


def forest(rng, n_trees=13, most_leaves=9, **fields):
    _, grown = random_forest(rng, n_trees, most_leaves, CUTS, **fields)
    return type(grown)(**grown.stored() | {"value": np.tanh(grown.value)})


def boosted(rng, **fields):
    return with_probabilities(forest(rng, **fields))


def forests(rng):
    return [
        forest(rng),
        forest(rng, n_trees=0),
        forest(rng, most_leaves=1),
        forest(rng, most_leaves=200, n_trees=3),
        forest(rng, n_outputs=3),
        forest(rng, n_outputs=3, width=2),
        forest(rng, n_outputs=2, width=2, special=("categories", "planes")),
        forest(rng, special=("categories",), intervals=True),
        forest(rng, combine="median", tree_weight=rng.random(13)),
    ]


def networks(rng):
    def normal(*shape):
        return rng.normal(size=shape)

    names = ("sigmoid", "tanh", "relu", "leaky_relu", "elu", "maxout", "radial")
    layers = [(normal(WIDTH, 6), normal(3 if name == "maxout" else 6, 1), name) for name in names]
    small = rng.integers(-127, 128, (WIDTH, 6)), rng.integers(-127, 128, (6, 2))
    scales, biases = (normal(6) / 5e3, normal(2) / 5e3), (normal(6), normal(2))
    bits = tuple(pack(rng.random(shape) < 0.5) for shape in ((9, 70), (2, 9)))
    tests = rng.integers(WIDTH, size=70), rng.choice(CUTS[0], 70)
    return [
        *(Dense((a, b), (normal(6), normal(1)), (name, "identity")) for a, b, name in layers),
        Quantised(small, scales, biases, ("relu", "identity"), [0.0, 0.3], [40.0, 25.0]),
        random_integer_model(rng, "network", WIDTH),
        Binarised(WIDTH, *tests, bits, (rng.integers(32, 38, 9),), normal(2), normal(2)),
    ]


def transformations(rng):
    def normal(*shape):
        return rng.normal(size=shape)

    line = Linear(normal(WIDTH, 3), normal(3))
    curves = [(np.sort(normal(count)), normal(count)) for count in (1, 2, 8, 33)]
    lower = np.where(rng.random((5, WIDTH)) < 0.5, -np.inf, -abs(normal(5, WIDTH)))
    upper = np.where(rng.random((5, WIDTH)) < 0.5, np.inf, abs(normal(5, WIDTH)))
    links = ("sigmoid", "softmax", "logit", "log", "exp", "tanh", "clip", "argmax", "sort")
    return [
        *(chain(line, Link(function, 3)) for function in links),
        Fill(normal(WIDTH), [3, 1]),
        Indicators(WIDTH, [0, 1], [2, 2, 3], [0, 1, 2]),
        Scale(normal(WIDTH), normal(WIDTH)),
        Project(normal(WIDTH), normal(WIDTH, 2)),
        Interpolate.through(curves),
        Boxes(lower, upper, normal(5)),
        Complete(RoundedLinear(normal(WIDTH, 2), normal(2)), 2),
        Objects(chain(Fill(normal(2), [1]), Linear(normal(3, 2), normal(2))), 2, "sum"),
        Objects(Linear(normal(1, 2), normal(2)), WIDTH, "none"),
        Switch(Formula(WIDTH, "(x0 > 0) + (x1 > 1)"), (Constant(WIDTH, normal(3)), line)),
        Sum((forest(rng), chain(Columns(WIDTH, [3, 1, 1, 0]), forest(rng))), normal(2), 0.25),
    ]


def formulas(rng):
    of_one = (
        "sq sqrt exp log log10 log2 log1p sin cos tan atan sinh cosh tanh asinh floor ceil sign"
    )
    of_one += " asin acos cbrt TMath::Log TMath::Sqrt TMath::Abs TVector2::Phi_mpi_pi isnan"
    of_two = "min max pow hypot atan2 fmod DeltaPhi"
    texts = [
        "(x0 > 0 && !(x1 <= -1) || x2 == 0) - abs(x3) / x0 + int(x1) % 3 + x2^2",
        "x0 != x1 ? -x2 * pi : TMath::E()",
        "DeltaR(x0, x1, x2, x3)",
        *(f"{name}(x{k % WIDTH})" for k, name in enumerate(of_one.split())),
        *(f"{name}(x1, x2)" for name in of_two.split()),
    ]
    return [Formula(WIDTH, text) for text in texts]


def sensitive_to_rounding(rng):
    """A decorrelation and a calibration whose knots equal some scores, as with few trees."""
    inner = chain(Columns(WIDTH - 1, [0, 1, 2, 0]), forest(rng, n_trees=2))
    scores = inner.score(rng.normal(size=(4 * 17, WIDTH - 1)))
    quantiles = np.sort(scores.reshape(4, 17))
    knots = np.unique(scores)
    return [
        Decorrelate(inner, [-1.0, 0.0, 2.0], np.linspace(0, 1, 17), quantiles),
        chain(
            Columns(WIDTH, [0, 1, 2]),
            inner,
            Interpolate.through([(knots, rng.random(len(knots)))], rounded=False),
        ),
        *forests(rng),
    ]


def tmva_cumulatives(rng):
    samples = np.sort(rng.random((WIDTH, 12)))
    low, high = np.full(WIDTH, -2.0), np.full(WIDTH, 3.0)
    return [Cumulative(low, high, samples, gaussian) for gaussian in (False, True)]


def onnx_graphs(rng):
    onnx = pytest.importorskip("onnx")
    helper, declare = onnx.helper, onnx.helper.make_tensor_value_info
    graph = helper.make_graph(
        [helper.make_node("Mul", ["x", "factors"], ["y"])],
        "network",
        [declare("x", onnx.TensorProto.FLOAT, ["events", WIDTH])],
        [declare("y", onnx.TensorProto.FLOAT, ["events", WIDTH])],
        [onnx.numpy_helper.from_array(rng.random(WIDTH, np.float32), "factors")],
    )
    proto = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])
    return [Graph(np.frombuffer(proto.SerializeToString(), np.uint8), WIDTH, WIDTH)]


def imported_graphs(rng):
    """One takes three events at a time and has old operators, and the other any number."""
    pytest.importorskip("onnxruntime")
    from onnx_files import dense

    with TemporaryDirectory() as folder:
        paths = [dense(Path(folder, "a"), rng, 3, opset=11), dense(Path(folder, "b"), rng)]
        return [load(path).predictors[0] for path in paths]


def never_exported(rng):
    points, ones = rng.normal(size=(3, WIDTH)), np.ones((3, 1))
    return [
        Distances(points, np.ones((3, WIDTH, WIDTH))),
        Grid((np.zeros(1),) * WIDTH, (2,) * WIDTH, np.ones((2**WIDTH, 1))),
        KernelSum(points, 1.0, ones, np.ones(1)),
        Neighbours(points, np.ones(3), ones, 2),
        Densities(np.zeros(WIDTH), np.ones(WIDTH), np.ones((WIDTH, 5)), (0,) * WIDTH, False),
    ]


# The families whose exports are run and compared with the model, for each format.
FAMILIES = [forests, networks, transformations, formulas, sensitive_to_rounding]
EXPORTED = {
    ".hpp": [*FAMILIES, tmva_cumulatives],
    ".onnx": [*FAMILIES, onnx_graphs, imported_graphs],
}


def side_by_side(family, seed=0):
    return model_of(Beside(tuple(family(np.random.default_rng(seed)))))
