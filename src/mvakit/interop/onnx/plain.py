"""ONNX in float32 with standard layers only, as hls4ml and small runtimes need it.

A dense layer is a MatMul and an Add, and the file states the shape of every tensor.
"""

import json
from collections.abc import Iterator
from functools import partial, singledispatch
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper, shape_inference

from mvakit import limits
from mvakit.arrays import Array, Float32
from mvakit.errors import Error, listing
from mvakit.interop.draft import ExportDraft
from mvakit.interop.onnx.builder import GraphBuilder
from mvakit.interop.onnx.writing import run_graph
from mvakit.model.model import Model
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import Chain
from mvakit.predictors.dense import LEAK, Dense
from mvakit.predictors.graph import Graph
from mvakit.predictors.linear import Linear
from mvakit.predictors.links import Link
from mvakit.predictors.transforms import Columns, Fill, Interpolate, Project, Scale

_OPSET, _IR_VERSION = 18, 8
_TOLERANCE = 1e-3
_ACTIVATIONS = {
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "relu": "Relu",
    "leaky_relu": "LeakyRelu",
    "elu": "Elu",
    "softmax": "Softmax",
}
_ATTRIBUTES: dict[str, dict[str, float]] = {
    "LeakyRelu": {"alpha": LEAK},
    "Elu": {"alpha": 1.0},
    "Softmax": {"axis": -1},
}
_IMAGE_OPERATORS = {"Reshape", "Transpose", "Flatten", "Conv", "BatchNormalization", "Relu", "Add"}
_IMAGE_OPERATORS |= {"MatMul", "MaxPool", "AveragePool"}


def draft_plain(model: Model, path: Path) -> ExportDraft:
    """The model has one fold."""
    g = GraphBuilder(exact_sums=False)
    _add(model.predictors[0], "features", g)
    g.nodes[-1].output[0] = "score"
    content = _with_shapes(model, g).SerializeToString()
    run = partial(run_graph, content)
    adapt = partial(_within_training, model)
    return ExportDraft(
        {path: content}, list(_notes(model)), "ONNX Runtime", run, _TOLERANCE, False, adapt
    )


def _with_shapes(model: Model, g: GraphBuilder) -> ModelProto:
    declare = helper.make_tensor_value_info
    features = declare("features", TensorProto.FLOAT, ["events", model.inputs.width])
    score = declare("score", TensorProto.FLOAT, ["events", model.n_outputs])
    graph = helper.make_graph(g.nodes, "mvakit_model", [features], [score], g.constants)
    opsets = [helper.make_opsetid("", _OPSET)]
    proto = helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets)
    written = list(map(model.inputs.written, model.features))
    helper.set_model_props(proto, {"features": json.dumps(written)})
    proto = shape_inference.infer_shapes(proto, strict_mode=True, data_prop=True)
    proto.graph.value_info.extend(declare(c.name, c.data_type, c.dims) for c in g.constants)
    return proto


def _notes(model: Model) -> Iterator[str]:
    yield (
        f"The graph takes 'features' (float32, events by {model.inputs.width}) and gives 'score'. "
        "No value may be missing or infinite."
    )
    if shifted := list(map(model.inputs.written, model.inputs.shifts)):
        yield f"So that float32 can hold them, pass these features as {listing(shifted)}."
    parts = model.predictors[0].parts()
    if n_knots := sum(len(part.knots) for part in parts if isinstance(part, Interpolate)):
        yield (
            f"Its curves, such as those that make the inputs Gaussian, take {n_knots:,} ReLU "
            "units. For a smaller graph, train mlp with scaling: standardise."
        )


def _within_training(model: Model, probes: Float32) -> Float32:
    low, high = (-1e3, 1e3) if model.ranges is None else np.nan_to_num(model.ranges).clip(-1e9, 1e9)
    probes = np.nan_to_num(probes).clip(low, high).astype(np.float32)
    is_mark = np.isin(probes, np.array(model.inputs.missing, np.float32))
    return np.where(is_mark, np.nextafter(probes, np.float32(np.inf)), probes)


def _lacking(what: str, advice: str = "Export it without --plain.") -> Error:
    return Error(f"Plain ONNX has no layer for {what}. {advice}")


@singledispatch
def _add(part: Predictor, x: str, g: GraphBuilder) -> str:
    """Add the layers that compute `part` from x, and return the name of the result."""
    firmware = "For an FPGA, train with fixed_point and export with --format verilog, vhdl or hls."
    raise _lacking(f"a part of the kind {part.kind!r}", firmware)


def _dense_layer(x: str, weights: Array, bias: Array, g: GraphBuilder) -> str:
    return g("Add", g("MatMul", x, weights.astype(np.float32)), bias.astype(np.float32))


def _activation(name: str, x: str, g: GraphBuilder) -> str:
    if name == "identity":
        return x
    if name not in _ACTIVATIONS:
        raise _lacking(f"the function {name!r}")
    return g(_ACTIVATIONS[name], x, **_ATTRIBUTES.get(_ACTIVATIONS[name], {}))


@_add.register
def _chain(part: Chain, x: str, g: GraphBuilder) -> str:
    for step in part.steps:
        x = _add(step, x, g)
    return x


@_add.register
def _dense(part: Dense, x: str, g: GraphBuilder) -> str:
    for weights, bias, name in zip(part.weights, part.biases, part.activations, strict=True):
        x = _activation(name, _dense_layer(x, weights, bias, g), g)
    return x


@_add.register
def _linear(part: Linear, x: str, g: GraphBuilder) -> str:
    return _dense_layer(x, part.weights, part.bias, g)


@_add.register
def _link(part: Link, x: str, g: GraphBuilder) -> str:
    return _activation(part.function, x, g)


@_add.register
def _columns(part: Columns, x: str, g: GraphBuilder) -> str:
    return g("MatMul", x, (np.arange(part.n_inputs)[:, None] == part.columns).astype(np.float32))


@_add.register
def _fill(part: Fill, x: str, g: GraphBuilder) -> str:
    if len(part.flagged):
        raise _lacking(
            "the missing values that the model has learned from",
            "Replace them in the features' expressions, or train with fixed_point, whose firmware "
            "has a code for them.",
        )
    return x


@_add.register
def _scale(part: Scale, x: str, g: GraphBuilder) -> str:
    centre = part.centre.astype(np.float32)
    scaled = g("Mul", g("Add", x, -centre), part.factor.astype(np.float32))
    return g("Add", scaled, ((centre - part.centre) * part.factor).astype(np.float32))


@_add.register
def _project(part: Project, x: str, g: GraphBuilder) -> str:
    centre = part.centre.astype(np.float32)
    return _dense_layer(g("Add", x, -centre), part.matrix, (centre - part.centre) @ part.matrix, g)


@_add.register
def _interpolate(part: Interpolate, x: str, g: GraphBuilder) -> str:
    """From its last value, a curve falls by each segment's slope times the length that x lacks.

    Two ReLUs limit that length to the segment's, so no large terms cancel in float32.
    """
    lasts = part.starts[1:] - 1
    lows = np.delete(np.arange(len(part.knots)), lasts)
    limits.NETWORK_WEIGHTS.check(2 * len(lows) * part.n_inputs, "The graph of its curves")
    columns = np.searchsorted(lasts, lows)
    lengths, rises = (values[lows + 1] - values[lows] for values in (part.knots, part.values))
    reads = np.arange(part.n_inputs)[:, None] == columns
    beyond = g("Relu", _dense_layer(x, reads, -part.knots[lows], g))
    negated = g("Mul", beyond, np.full(len(lows), -1, np.float32))
    lacking = g("Relu", g("Add", negated, lengths.astype(np.float32)))
    return _dense_layer(lacking, reads.T * (-rises / lengths)[:, None], part.values[lasts], g)


@_add.register
def _graph(part: Graph, x: str, g: GraphBuilder) -> str:
    """A convolutional network on one image, which then needs no slicing and no joining."""
    graph = shape_inference.infer_shapes(part.proto(), data_prop=True).graph
    shapes = {
        value.name: [size.dim_value for size in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info)
    }
    tensors: dict[str, str | Array] = {c.name: numpy_helper.to_array(c) for c in graph.initializer}
    tensors[graph.input[0].name] = x
    for node in graph.node:
        kind, inputs = node.op_type, [tensors[name] for name in node.input]
        options = {item.name: helper.get_attribute_value(item) for item in node.attribute}
        given, result = (shapes.get(names[0], [])[1:] for names in (node.input, node.output))
        if kind in ("Slice", "Concat") and given == result:
            x = str(inputs[0])
        elif kind == "Gemm" and options.get("transB") and len(inputs) == 3:
            x = _dense_layer(str(inputs[0]), np.transpose(inputs[1]), np.asarray(inputs[2]), g)
        elif kind in _IMAGE_OPERATORS:
            if options.pop("ceil_mode", 0):  # padding does the same
                windows = zip(given[1:], options["kernel_shape"], strict=True)
                options["pads"] = [0] * len(given[1:]) + [-side % size for side, size in windows]
            if kind == "Conv":
                ones, sides = [1] * len(given[1:]), np.shape(inputs[1])[2:]
                options = {"strides": ones, "dilations": ones, "kernel_shape": sides, **options}
            x = g(kind, *inputs, **options)
        else:
            raise _lacking(f"this network's {kind}; it holds a cnn on one image without scalars")
        tensors[node.output[0]] = x
    return x
