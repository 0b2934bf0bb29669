"""Build an ONNX graph one operator at a time."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from mvakit.arrays import Array

Operand = str | Array | float  # a float is a float64 constant, and an int an int64 one


@dataclass
class GraphBuilder:
    """Collects the nodes and constants of a graph. By convention an instance is called `g`.

    `g("Add", a, b)` adds an operator and returns the name of its output. Tensors are passed around
    by name, and are float64 matrices unless a function says otherwise.
    """

    exact_sums: bool  # whether forests need float64 results, which ONNX's tree operator lacks
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)
    # The versions of the operators and of the file format, which an imported graph may raise.
    opsets: dict[str, int] = field(default_factory=lambda: {"": 18, "ai.onnx.ml": 3})
    ir_version: int = 8
    _numbers: "count[int]" = field(default_factory=count)

    def name(self, stem: str) -> str:
        return f"{stem}_{next(self._numbers)}"

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), self.name("data")))
        return self.constants[-1].name

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        inputs = [item if isinstance(item, str) else self.constant(item) for item in operands]
        name = self.name(operator)
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def cast(self, value: Operand, dtype: type = np.float64) -> str:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def round_to_float32(self, value: str) -> str:
        """The value rounded to float32, and then held as float64 again."""
        return self.cast(self.cast(value, np.float32))

    def columns(self, x: str, columns: Any) -> str:
        return self("Gather", x, np.asarray(columns, np.int64), axis=1)

    def is_nan(self, x: str) -> str:
        return self("Not", self("Equal", x, x))

    def clip(self, x: str, low: float, high: float) -> str:
        """Unlike Clip, Min and Max, this keeps NaN in every runtime."""
        raised = self("Where", self("Less", x, low), low, x)
        return self("Where", self("Greater", x, high), high, raised)

    def truncate(self, x: str) -> str:
        return self("Mul", self("Sign", x), self("Floor", self("Abs", x)))

    def repeat_for_events(self, x: str, values: Array) -> str:
        """A matrix with one copy of `values` for each row of x."""
        shape = self("Concat", self("Shape", x, end=1), np.array([len(values)]), axis=0)
        return self("Expand", values, shape)

    def binary_search(self, x: str, table: Array, first: Any, last: Any) -> str:
        """The last index from `first` to `last` with `table[index] <= x`, or else `first`."""
        entries, ends = self.constant(table), self.constant(np.asarray(last, np.int64))
        index = self("Expand", np.asarray(first, np.int64), self("Shape", x))
        for power in reversed(range(int(np.max(np.subtract(last, first))).bit_length())):
            further = self("Min", self("Add", index, 1 << power), ends)
            reached = self("LessOrEqual", self("Gather", entries, further), x)
            index = self("Where", reached, further, index)
        return index

    def interpolate(self, low: str, high: str, fraction: str) -> str:
        return self("Add", low, self("Mul", fraction, self("Sub", high, low)))

    def fraction(self, x: str, low: str, high: str) -> str:
        """(x - low) / (high - low), or 0 where `low` equals `high`."""
        span = self("Sub", high, low)
        return self("Where", self("Equal", high, low), 0.0, self("Div", self("Sub", x, low), span))
