"""Another tool's ONNX graph, run by ONNX Runtime."""

import threading
from collections.abc import Iterator
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from mvakit import limits
from mvakit.arrays import Array
from mvakit.errors import Error
from mvakit.extras import require
from mvakit.predictors.graph import (
    PURPOSE,
    OnnxPredictor,
    open_session,
    parsed_graph,
    runtime_errors,
)
from mvakit.runtime.threads import over_rows

FEWEST_IN_A_BATCH = 16  # which the limit on a network's values presumes
DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_RANDOM_OPERATORS = ("Random", "Bernoulli", "Multinomial")


class ImportedGraph(OnnxPredictor, kind="imported_onnx"):
    """A graph that another tool has written.

    Unlike a `Graph`, it may hold branches, loops and the operators of ai.onnx.ml, in any version.
    It is run on `batch_size` events at a time. If `fixed_batch` is not 0, it passes through them in
    groups of that size, and needs a whole number of groups.
    """

    batch_size: int
    fixed_batch: int

    def check(self) -> None:
        self.need(self.n_features > 0 and self.width > 0, "an input and an output")
        self.need(0 <= self.fixed_batch <= self.batch_size > 0, "events in a batch")
        model = self.proto()
        self.need(len(model.graph.input) == len(model.graph.output) == 1, "one input and output")
        check_content(model)
        shape = self.batch_size, self.n_features
        n_values = prod(shape) + values_computed(model, [shape])
        limits.NETWORK_VALUES.check(n_values // FEWEST_IN_A_BATCH, "The network")

    def score(self, x: Array) -> Array:
        out = np.empty((len(x), self.width))
        runner = self._runner
        # ONNX Runtime picks its routines by the number of events, so that is always the same.
        group = self.fixed_batch or self.batch_size

        def run(rows: slice) -> None:
            for start in range(rows.start, rows.stop, self.batch_size):
                batch = np.ascontiguousarray(x[start : rows.stop][: self.batch_size], np.float32)
                size = len(batch)
                if size % group:  # with real events, since a graph may fail on made-up ones
                    batch = np.resize(batch, (size + -size % group, self.n_features))
                (result,) = runner.run([batch])
                self.need(np.shape(result) == (len(batch), self.width), "a result for each event")
                out[start : start + size] = result[:size]

        over_rows(run, len(x), 2 * self.batch_size)
        return out

    @cached_property
    def _runner(self) -> "Runner":
        return Runner(self.proto())


class Runner:
    """Runs an `onnx.ModelProto`, and stops a loop that does not end."""

    def __init__(self, model: Any) -> None:
        self._session = open_session(model.SerializeToString())
        self._names = [value.name for value in model.graph.input]
        self._has_loop = any(node.op_type == "Loop" for node in contents(model, "NodeProto"))

    def run(self, inputs: list[Array]) -> list[Array]:
        options = timer = None
        if self._has_loop:
            options = require("onnxruntime", PURPOSE).RunOptions()
            timer = threading.Timer(limits.LOOP_SECONDS.most, setattr, (options, "terminate", True))
            timer.start()
        try:
            return self._session.run(None, dict(zip(self._names, inputs, strict=True)), options)
        except runtime_errors() as error:
            if options and options.terminate:
                limits.LOOP_SECONDS.check(limits.LOOP_SECONDS.most + 1, "The network")
            raise Error(f"ONNX Runtime cannot run the model's network: {error}") from None
        finally:
            if timer:
                timer.cancel()


def contents(message: Any, kind: str) -> Iterator[Any]:
    """All messages of a kind, such as "NodeProto", that lie at any depth in a protobuf message."""
    if kind == message.DESCRIPTOR.name:
        yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type is None or field.message_type.name == "TypeProto":
            continue
        value = getattr(message, field.name)
        if not hasattr(value, "DESCRIPTOR"):
            for item in value:
                yield from contents(item, kind)
        elif message.HasField(field.name):
            yield from contents(value, kind)


def check_content(model: Any) -> None:
    """Refuse a graph that would read a file, need a library or draw random numbers."""
    for node in contents(model, "NodeProto"):
        if node.domain not in DOMAINS:
            raise Error(
                f"The operator {node.op_type!r:.60} of {node.domain!r:.60} is not part of standard "
                "ONNX, and a model may not load a library. Export it with standard operators."
            )
        if str(node.op_type).startswith(_RANDOM_OPERATORS):
            raise Error(
                f"The operator {node.op_type!r:.60} draws random numbers, so an event would have "
                "no fixed score. Export the network in evaluation mode."
            )
    if any(t.external_data or t.data_location for t in contents(model, "TensorProto")):
        raise Error("Its weights are in another file, which a model may not read.")
    if model.functions:
        raise Error("It has functions that cannot be inlined. Export it without functions.")


def values_computed(model: Any, shapes: list[tuple[int, ...]]) -> int:
    """The values that it computes from inputs of these shapes, as far as that can be inferred."""
    onnx = require("onnx", PURPOSE)
    model = parsed_graph(model.SerializeToString())
    for graph in contents(model, "GraphProto"):
        del graph.value_info[:]
    del model.graph.output[:]
    for value, shape in zip(model.graph.input, shapes, strict=True):
        value.type.CopyFrom(
            onnx.helper.make_tensor_type_proto(value.type.tensor_type.elem_type, shape)
        )
    try:
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
        raise Error(f"The model's ONNX graph is not valid: {error}") from None
    return sum(
        abs(prod(size.dim_value or 1 for size in value.type.tensor_type.shape.dim))
        for value in contents(model, "ValueInfoProto")
    )
