"""Writes the layers of the built-in networks as ONNX.

PyTorch's exporter could do the same, but would take seconds for each fold.
"""

import json
from itertools import product
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from torch import Tensor, nn

from mvakit.methods.nets.convolution import (
    ConvolutionalNetwork,
    ImageLayout,
    ImageUnpacker,
    Resample,
    Residual,
)

OPSET, _IR_VERSION = 18, 8
INPUT, OUTPUT = "events", "raw"


def network_to_onnx(
    network: ImageUnpacker, body: ConvolutionalNetwork, n_inputs: int, n_outputs: int
) -> onnx.ModelProto:
    writer = GraphWriter()
    parts = [
        writer.node("Flatten", writer.layer(tower, writer.image(image)))
        for tower, image in zip(body.towers, network.images, strict=True)
    ]
    if len(network.scalars):
        parts.append(writer.node("Gather", INPUT, network.scalars, axis=1))
    writer.layer(body.head, writer.node("Concat", *parts, axis=1))
    return writer.model(n_inputs, n_outputs)


class Size(int):
    """A size with its polynomial in the number of further inputs, as `Graph` describes it."""

    terms: list[list[float]]

    def __new__(cls, value: int, terms: list[list[float]] | None = None) -> "Size":
        size = super().__new__(cls, value)
        size.terms = terms or getattr(value, "terms", [[value]])
        return size

    def __add__(self, other: int) -> "Size":
        return Size(int(self) + int(other), self.terms + Size(other).terms)

    def __mul__(self, other: int) -> "Size":
        pairs = product(self.terms, Size(other).terms)
        return Size(int(self) * int(other), [[a[0] * b[0], *a[1:], *b[1:]] for a, b in pairs])

    __radd__, __rmul__ = __add__, __mul__


class GraphWriter:
    """Collects an ONNX graph. Each method adds nodes and returns the name of their output."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def model(self, n_inputs: int, n_outputs: int) -> onnx.ModelProto:
        """The finished model. Its result is that of the last node."""
        self.nodes[-1].output[0] = OUTPUT
        inputs, result = (
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n_events", width])]
            for name, width in ((INPUT, n_inputs), (OUTPUT, n_outputs))
        )
        graph = helper.make_graph(self.nodes, "network", inputs, result, self.constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        result = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def further_output(self) -> str:
        """Give the last node one more output, and return its name."""
        outputs = self.nodes[-1].output
        outputs.append(f"{outputs[0]}_{len(outputs)}")
        return outputs[-1]

    def slice(self, x: str, start: int, stop: int, axis: int) -> str:
        return self.node("Slice", x, [start], [stop], [axis])

    def image(self, image: ImageLayout) -> str:
        flat = self.slice(INPUT, image.columns.start, image.columns.stop, axis=1)
        if not image.channels_last:
            return self.node("Reshape", flat, [-1, image.channels, *image.sides])
        shaped = self.node("Reshape", flat, [-1, *image.sides, image.channels])
        rank = len(image.sides)
        return self.node("Transpose", shaped, perm=[0, rank + 1, *range(1, rank + 1)])

    def layer(self, layer: nn.Module, x: str) -> str:
        match layer:
            case nn.Sequential():
                for inner in layer:
                    x = self.layer(inner, x)
                return x
            case Residual():
                return self.node("Add", x, self.layer(layer.branch, x))
            case nn.Conv1d() | nn.Conv2d() | nn.Conv3d():
                pads = 2 * list(layer.padding)
                return self.node("Conv", x, layer.weight, pads=pads, group=layer.groups)
            case Resample():
                matrices = list(layer.buffers())
                order = [0, 1, len(matrices) + 1, *range(2, len(matrices) + 1)]
                for matrix in matrices:
                    x = self.node("Transpose", self.node("MatMul", x, matrix), perm=order)
                return x
            case nn.BatchNorm1d() | nn.BatchNorm2d() | nn.BatchNorm3d():
                state = layer.weight, layer.bias, layer.running_mean, layer.running_var
                return self.node("BatchNormalization", x, *state, epsilon=layer.eps)
            case nn.MaxPool1d() | nn.MaxPool2d() | nn.MaxPool3d():
                return self._pool("MaxPool", x, layer.kernel_size)
            case nn.AvgPool1d() | nn.AvgPool2d() | nn.AvgPool3d():
                return self._pool("AveragePool", x, layer.kernel_size)
            case nn.Linear():
                bias = [] if layer.bias is None else [layer.bias]
                return self.node("Gemm", x, layer.weight, *bias, transB=1)
            case nn.LayerNorm():
                return self.node(
                    "LayerNormalization", x, layer.weight, layer.bias, epsilon=layer.eps
                )
            case nn.ReLU():
                return self.node("Relu", x)
            case nn.Dropout():
                return x
        raise NotImplementedError(type(layer).__name__)

    def _pool(self, operator: str, x: str, window: Any) -> str:
        return self.node(operator, x, kernel_shape=window, strides=window, ceil_mode=1)

    def _constant(self, value: Tensor | float | list[int]) -> str:
        if isinstance(value, Tensor):
            array = value.detach().numpy()
        else:
            array = np.array(value, np.int64 if isinstance(value, list) else np.float32)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        sizes: list[Any] = value if isinstance(value, list) else [value]
        if any(isinstance(size, Size) for size in sizes):
            self.constants[-1].doc_string = json.dumps([Size(size).terms for size in sizes])
        return self.constants[-1].name
