"""A model with a part of every kind. Run this to save the fixture of a new format or kind:

    python tests/model/every_kind.py tests/model/fixtures/NAME.mva

Fixtures that a release has written are never replaced.
"""

import json
import sys
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from mvakit.folds import FoldRule
from mvakit.model.formula import Formula
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.model.summary import column_ranges, provenance
from mvakit.predictors import tmva
from mvakit.predictors.binarised import Binarised, pack
from mvakit.predictors.boxes import Boxes
from mvakit.predictors.compose import Beside, Sum, Switch, chain
from mvakit.predictors.decorrelate import Decorrelate
from mvakit.predictors.dense import Dense, Quantised
from mvakit.predictors.graph import Graph
from mvakit.predictors.grid import Grid
from mvakit.predictors.linear import Constant, Linear
from mvakit.predictors.links import Link
from mvakit.predictors.neighbours import Neighbours
from mvakit.predictors.radial import Distances, KernelSum
from mvakit.predictors.transforms import Columns, Fill, Indicators, Interpolate, Project, Scale
from mvakit.predictors.trees.assemble import TreeArrays, assemble

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(size=shape)


def linear(width=3):
    return Linear(normal(width, 1), normal(1))


def tree(**tests):
    left, right = [1, 3, -1, -1, -1], [2, 4, -1, -1, -1]
    return TreeArrays(
        [0, rng.integers(3), -1, -1, -1], normal(5) / 2, left, right, normal(5), **tests
    )


def graph():
    events = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 3])
    scores = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 1])
    weights = numpy_helper.from_array(np.float32(normal(3, 1)), "w")
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    body = helper.make_graph(nodes, "net", [events], [scores], [weights])
    proto = helper.make_model(body, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    return Graph(np.frombuffer(proto.SerializeToString(), np.uint8), 3, 1)


def predictors():
    fill = Fill(normal(3), [])
    low, high, shares = np.full(3, -2), np.full(3, 2), np.sort(rng.random((3, 6)))
    layers = [normal(3, 4), normal(4, 1)], [normal(4), normal(1)], ["tanh", "sigmoid"]
    integers = [rng.integers(-127, 128, shape) for shape in [(3, 4), (4, 1)]]
    bits = [pack(normal(5, 6) > 0), pack(normal(1, 5) > 0)]
    return (
        chain(assemble([tree(), tree(missing_left=True)], 3, 0.1), Link("sigmoid")),
        assemble([tree(categories={1: [0, 2]}), tree(planes={0: normal(4)})], 3, 0),
        assemble([tree(), tree(), tree()], 3, 0, combine="median", tree_weight=[1, 2, 2]),
        chain(Fill(normal(3), [0]), Scale(normal(4), normal(4)), linear(4)),
        chain(fill, Project(normal(3), normal(3, 2)), linear(2)),
        chain(Columns(3, [1]), Interpolate.through([([-1, 0, 2], normal(3))], rounded=False)),
        chain(Indicators(3, [1], [2, 2], [0, 1]), linear()),
        Sum((linear(), chain(Beside((linear(), linear())), linear(2))), normal(2), 0.5),
        Switch(Formula(3, "x1 > 0 && x2 < 2"), (Constant(3, [0.25]), linear())),
        chain(fill, Dense(*layers)),
        chain(
            fill,
            Quantised(integers, [normal(4) / 999, [1e-4]], *layers[1:], [0, 0], [40, 127]),
        ),
        chain(fill, graph()),
        Binarised(3, [0, 1, 2] * 2, normal(6), bits, [[2, 3, 3, 2, 3]], [0.5], [0.1]),
        Boxes([[0, -np.inf, 0], [-np.inf, -1, 0]], np.full((2, 3), 1.5), [0.9, 0.4]),
        Grid(([0.0], [-1.0, 1.0], []), (3, 3, 1), normal(9, 1)),
        Neighbours(normal(12, 3), rng.random(12), normal(12, 1), 3),
        chain(fill, Distances(normal(1, 3), normal(1, 3, 3))),
        chain(fill, KernelSum(normal(5, 3), 0.3, normal(5, 1), normal(1))),
        Decorrelate(linear(2), [-1, 1], [0, 0.5, 1], np.sort(normal(3, 3))),
        tmva.Complete(tmva.RoundedLinear(normal(3, 1), normal(1)), 3),
        chain(tmva.Cumulative(low, high, shares, True), linear()),
        chain(Columns(3, [0, 1]), tmva.Densities(low[:2], high[:2], shares[:2], (0, 4), False)),
    )


def main(path):
    parts = predictors()
    n = 8 * len(parts)
    events = {
        "pt": np.where(rng.random(n) < 0.15, -999, normal(n).round(2)),
        "eta": normal(n).round(2),
        "channel": rng.choice(["ee", "mm", "em"], n),
        "event": np.arange(n),
    }
    inputs = Inputs(
        ("pt", "-eta", "channel"), (-999.0,), categories={"channel": ("ee", "em", "mm")}
    )
    ranges = column_ranges(np.float32(normal(4, 3)))
    rule = FoldRule("expression", "event", (0, 1, 2), 7)
    model = Model(inputs, parts, "value", (), rule, ranges, provenance(method="every kind"))
    model.save(path)
    expected = {
        "events": {name: column.tolist() for name, column in events.items()},
        "scores": model.score(events).tolist(),
        "scores_without_id": model.score(events, event_id=False).tolist(),
    }
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
