"""Wrap another tool's ONNX graph, so that it takes a matrix of features and gives the scores."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from mvakit.arrays import Array
from mvakit.errors import Error
from mvakit.interop.onnx.builder import GraphBuilder
from mvakit.interop.onnx_import.inputs import (
    Signature,
    checked_features,
    default_features,
    model_inputs,
    signature_of,
)
from mvakit.interop.onnx_import.outputs import Results, Score, chosen_scores, try_graph
from mvakit.interop.onnx_import.reading import read_graph, take_out_classes
from mvakit.limits import NETWORK_VALUES
from mvakit.model.model import Model
from mvakit.model.summary import provenance
from mvakit.predictors.imported_graph import (
    FEWEST_IN_A_BATCH,
    ImportedGraph,
    contents,
    values_computed,
)

_MOST_IN_A_BATCH = 512
_VALUES_IN_A_BATCH = 1 << 20  # so that a batch stays in the cache
_EXACT_BELOW = 2**24  # the whole numbers that float32 tells apart


class _Wrapper(GraphBuilder):
    """Its names differ from all in the graph, which may itself have been wrapped before."""

    prefix = ""

    def name(self, stem: str) -> str:
        return self.prefix + super().name(stem)


def from_onnx(content: bytes, path: Path, features: Any, outputs: Any) -> Model:
    proto = read_graph(content, path)
    if any(isinstance(v.name, bytes) for v in (*proto.graph.input, *proto.graph.output)):
        raise Error("This is not a whole ONNX model. Copy or export it again.")
    classes = take_out_classes(proto)
    given = None if features is None else checked_features(features)
    signature = signature_of(proto, len(given) if given else None)
    inputs = model_inputs(signature, given or default_features(proto, signature))
    values_per_event = _values_per_event(proto, signature)
    signature, results = try_graph(proto, signature)
    scores, classes = chosen_scores(proto, results, classes, outputs)

    g = _Wrapper(exact_sums=False)
    g.prefix = hashlib.sha256(content).hexdigest()[:8] + "_"
    wrapped = np.frombuffer(_wrapped(proto, signature, results, scores, g), np.uint8)
    batch_size = _batch_size(values_per_event, signature.fixed_batch)
    graph = ImportedGraph(wrapped, signature.width, len(scores), batch_size, signature.fixed_batch)
    origin = provenance(
        source=f"ONNX, from {proto.producer_name or 'an unknown tool'} {proto.producer_version}",
        graph_inputs=str(signature),
        graph_outputs=", ".join(f"{name} ({r.shape[1]})" for name, r in results.items()),
    )
    are_named = classes or len(scores) == 1
    suffixes = () if are_named else tuple(f"_{score.name}" for score in scores)
    if len(set(suffixes)) < len(suffixes):
        raise Error("Two of its outputs would get the same name. Choose one with outputs=[...].")
    return Model(inputs, (graph,), "foreign", tuple(classes), provenance=origin, suffixes=suffixes)


def _values_per_event(proto: Any, signature: Signature) -> int:
    n_events = signature.fixed_batch or 1
    shapes = [signature.shape_for(item, n_events) for item in signature.inputs]
    n_values = values_computed(proto, shapes)
    NETWORK_VALUES.check(n_values // min(n_events, FEWEST_IN_A_BATCH), "The network")
    return n_values // n_events


def _batch_size(values_per_event: int, fixed_batch: int) -> int:
    size = _MOST_IN_A_BATCH
    while size > FEWEST_IN_A_BATCH and size * values_per_event > _VALUES_IN_A_BATCH:
        size //= 2
    return size + -size % (fixed_batch or 1)


def _wrapped(
    proto: Any, signature: Signature, results: Results, scores: list[Score], g: GraphBuilder
) -> bytes:
    x = g.name("events")
    unusable = _add_inputs(signature, x, g)
    g.nodes += proto.graph.node
    y = _add_scores(results, scores, g)
    for is_unusable in unusable:
        y = g("Where", is_unusable, np.nan, y)
    if size := signature.fixed_batch:
        # The graph is run for each group of events, within ONNX Runtime.
        body = _graph(g, x, y, [size, signature.width], [size, len(scores)])
        g.nodes, x = [], g.name("events")
        groups = g("Reshape", x, np.array([-1, size, signature.width]))
        y = g("Scan", groups, body=body, num_scan_inputs=1)
        y = g("Reshape", y, np.array([-1, len(scores)]))
    graph = _graph(g, x, y, [None, signature.width], [None, len(scores)])
    graph.initializer.extend([*proto.graph.initializer, *g.constants])
    graph.sparse_initializer.extend(proto.graph.sparse_initializer)
    for node in contents(graph, "NodeProto"):  # their stack traces reveal the author's file paths
        node.ClearField("doc_string")
        node.ClearField("metadata_props")
    model = helper.make_model(graph, opset_imports=proto.opset_import, ir_version=proto.ir_version)
    return model.SerializeToString()


def _graph(g: GraphBuilder, x: str, y: str, x_shape: list[Any], y_shape: list[Any]) -> Any:
    given = helper.make_tensor_value_info(x, TensorProto.FLOAT, x_shape)
    result = helper.make_tensor_value_info(y, TensorProto.DOUBLE, y_shape)
    return helper.make_graph(g.nodes, g.name("graph"), [given], [result])


def _float32(value: float) -> Array:
    return np.array(value, np.float32)


def _add_inputs(signature: Signature, x: str, g: GraphBuilder) -> list[str]:
    """Make the graph's inputs. Returns flags of the events that cannot fill one of integers."""
    start, unusable = 0, []
    for item in signature.inputs:
        values = x if item.size == signature.width else g.columns(x, start + np.arange(item.size))
        start += item.size
        if item.is_text:  # a text that the graph does not know arrives as NaN
            codes = g("Where", g("IsNaN", values), _float32(len(signature.words)), values)
            words = np.array([*signature.words, ""], object)
            values = g("Gather", words, g.cast(codes, np.int64))
        elif item.dtype.kind == "f":
            values = g.cast(values, item.dtype)
        else:
            is_exact = g("Less", g("Abs", values), _float32(_EXACT_BELOW))
            whole = g.cast(g("Where", is_exact, values, _float32(0)), item.dtype)
            change = g("Abs", g("Sub", g.cast(whole, np.float32), values))
            total = g("MatMul", change, np.ones((item.size, 1), np.float32))
            unusable.append(g("Not", g("Less", total, _float32(1e-37))))
            values = whole
        shape = g.constant(np.array(signature.shape_for(item, -1), np.int64))
        g.nodes.append(helper.make_node("Reshape", [values, shape], [item.name]))
    return unusable


def _add_scores(results: Results, scores: list[Score], g: GraphBuilder) -> str:
    matrices, starts, start = [], {}, 0
    for name in dict.fromkeys(score.output for score in scores):
        width = results[name].shape[1]
        matrices.append(g("Reshape", g.cast(name), np.array([-1, width])))
        starts[name], start = start, start + width
    columns = [starts[score.output] + score.column for score in scores]
    return g.columns(g("Concat", *matrices, axis=1), columns)
