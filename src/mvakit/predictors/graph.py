"""Networks of any shape, stored as an ONNX graph and run by ONNX Runtime."""

import json
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from mvakit import limits
from mvakit.arrays import Array, Int64, UInt8
from mvakit.errors import Error
from mvakit.extras import require
from mvakit.predictors.base import Predictor
from mvakit.runtime.threads import over_rows

# ONNX Runtime picks its routines by the batch size, so every batch is padded to the same size.
_BATCH_SIZE = 16
PURPOSE = "Applying a network that is stored as ONNX"
_RANDOM_OPERATORS = ("Random", "Bernoulli", "Multinomial", "Dropout")


class OnnxPredictor(Predictor, kind=None):
    """A serialised ONNX model, from float32 (n_events, n_features) to (n_events, width)."""

    graph: UInt8
    n_features: int
    width: int

    @property
    def n_inputs(self) -> int:
        return self.n_features

    @property
    def n_outputs(self) -> int:
        return self.width

    def proto(self) -> Any:
        """A fresh `onnx.ModelProto`."""
        return parsed_graph(self.graph.tobytes())


class Graph(OnnxPredictor, kind="onnx"):
    """A network that mvakit has trained.

    The graph may hold only standard operators on tensors of known size. It may have no loops,
    random numbers, functions or references to other files.

    A constant that depends on the number of slots of a collection has a doc string. For each of its
    values, that lists in JSON the terms [factor, j, ...] of a polynomial, in which j stands for the
    number of inputs that are inserted after input j.
    """

    def check(self) -> None:
        self.need(self.n_features > 0 and self.width > 0, "an input and an output")
        model = self.proto()
        graph = model.graph
        self.need(len(graph.input) == len(graph.output) == 1, "one input and one output")
        self.need(not (model.functions or model.training_info), "a graph without functions")
        self.need(not graph.sparse_initializer, "dense weights")
        tensors = list(graph.initializer)
        for node in graph.node:
            standard = node.domain in ("", "ai.onnx") and not node.op_type.startswith(
                _RANDOM_OPERATORS
            )
            self.need(standard, f"standard, repeatable operators, not {node.op_type!r}")
            for item in node.attribute:
                nested = item.HasField("g") or item.graphs
                self.need(not nested, f"a graph without loops or branches, not {node.op_type!r}")
                self.need(not (item.HasField("sparse_tensor") or item.sparse_tensors), "dense data")
                tensors += [item.t, *item.tensors]
        outside = any(tensor.external_data or tensor.data_location for tensor in tensors)
        self.need(not outside, "weights inside the graph, not in other files")
        self._check_sizes(model)

    def _check_sizes(self, model: Any) -> None:
        """Infer the shape of every tensor, ignoring the shapes that the graph declares."""
        onnx = require("onnx", PURPOSE)
        graph, result = model.graph, model.graph.output[0].name
        del graph.value_info[:], graph.output[:]
        given = graph.input[0].name, onnx.TensorProto.FLOAT, (_BATCH_SIZE, self.n_features)
        graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info(*given))
        try:
            graph = onnx.shape_inference.infer_shapes(model, True, True, True).graph
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise Error(f"The model's ONNX graph is not valid: {error}") from None
        shapes = {
            value.name: [size.dim_value for size in value.type.tensor_type.shape.dim]
            for value in graph.value_info
            if value.type.tensor_type.HasField("shape")
            and all(size.HasField("dim_value") for size in value.type.tensor_type.shape.dim)
        }
        for node in graph.node:
            known = all(name in shapes for name in node.output if name)
            self.need(known, f"tensors whose size is fixed, unlike that from {node.op_type!r}")
        self.need(
            shapes.get(result) == [_BATCH_SIZE, self.width], f"{self.width} outputs per event"
        )
        values = sum(abs(prod(shape)) for shape in shapes.values()) // _BATCH_SIZE
        limits.NETWORK_VALUES.check(values, "The network")

    def with_more_inputs(self, extra: Int64) -> "Graph":
        """The graph that takes `extra[j]` further inputs after its input j."""
        onnx, model = require("onnx", PURPOSE), self.proto()
        for tensor in model.graph.initializer:
            if not tensor.doc_string:
                continue
            old = onnx.numpy_helper.to_array(tensor)
            try:
                sizes = [
                    sum(factor * extra[inputs].prod() for factor, *inputs in terms)
                    for terms in json.loads(tensor.doc_string)
                ]
                new = np.rint(sizes).astype(old.dtype).reshape(old.shape)
            except (TypeError, ValueError, IndexError):
                raise Error("The model's ONNX graph is damaged. Copy the model again.") from None
            tensor.CopyFrom(onnx.numpy_helper.from_array(new, tensor.name))
        width = self.n_features + int(extra.sum())
        model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = width
        return Graph(np.frombuffer(model.SerializeToString(), np.uint8), width, self.width)

    def score(self, x: Array) -> Array:
        out = np.empty((len(x), self.width))
        session = self._session
        name = session.get_inputs()[0].name

        def run(rows: slice) -> None:
            batch = np.zeros((_BATCH_SIZE, self.n_features), np.float32)
            for start in range(rows.start, rows.stop, _BATCH_SIZE):
                size = min(_BATCH_SIZE, rows.stop - start)
                batch[:size] = x[start : start + size]
                out[start : start + size] = session.run(None, {name: batch})[0][:size]

        try:
            over_rows(run, len(x), 2 * _BATCH_SIZE)
        except runtime_errors() as error:
            raise Error(f"ONNX Runtime cannot run the model's network: {error}") from None
        return out

    @cached_property
    def _session(self) -> Any:
        return open_session(self.graph.tobytes())


def parsed_graph(content: bytes) -> Any:
    onnx = require("onnx", PURPOSE)
    from google.protobuf.message import DecodeError

    try:
        return onnx.ModelProto.FromString(content)
    except DecodeError:
        raise Error("The model's ONNX graph is damaged. Copy the model again.") from None


def open_session(content: bytes) -> Any:
    """A session of ONNX Runtime on one thread. Several threads may run it at once."""
    runtime = require("onnxruntime", PURPOSE)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        return runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except runtime_errors() as error:
        raise Error(f"ONNX Runtime cannot load the model's network: {error}") from None


def runtime_errors() -> tuple[type[Exception], ...]:
    """ONNX Runtime's exceptions, which share no base class, and the built-in ones it raises."""
    state = vars(require("onnxruntime.capi.onnxruntime_pybind11_state", PURPOSE)).values()
    own = (item for item in state if isinstance(item, type) and issubclass(item, Exception))
    return (*own, ValueError, RuntimeError)
