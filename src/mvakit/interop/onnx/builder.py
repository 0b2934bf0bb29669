"""An ONNX graph in the making. Values are names, and matrices of float64 unless said otherwise."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from mvakit.arrays import Array

Operand = str | Array | float  # a float is a float64 constant, and an int an int64 one


@dataclass
class Builder:
    exact_sums: bool  # whether forests must give more than the float32 of ONNX's tree operator
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)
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

    def cast(self, value: Operand, kind: type = np.float64) -> str:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(kind)))

    def single(self, value: str) -> str:
        """Rounded to float32."""
        return self.cast(self.cast(value, np.float32))

    def columns(self, x: str, columns: Any) -> str:
        return self("Gather", x, np.asarray(columns, np.int64), axis=1)

    def is_nan(self, x: str) -> str:
        return self("Not", self("Equal", x, x))

    def limited(self, x: str, low: float, high: float) -> str:
        """Unlike Clip, Min and Max, this keeps NaN in every runtime."""
        raised = self("Where", self("Less", x, low), low, x)
        return self("Where", self("Greater", x, high), high, raised)

    def truncated(self, x: str) -> str:
        return self("Mul", self("Sign", x), self("Floor", self("Abs", x)))

    def rows_of(self, x: str, values: Array) -> str:
        """These values, once for each event."""
        shape = self("Concat", self("Shape", x, end=1), np.array([len(values)]), axis=0)
        return self("Expand", values, shape)

    def last_at_most(self, x: str, table: Array, first: Any, last: Any) -> str:
        """The last index from `first` to `last` whose entry is at most x, or else `first`."""
        entries, ends = self.constant(table), self.constant(np.asarray(last, np.int64))
        index = self("Expand", np.asarray(first, np.int64), self("Shape", x))
        for power in reversed(range(int(np.max(np.subtract(last, first))).bit_length())):
            further = self("Min", self("Add", index, 1 << power), ends)
            reached = self("LessOrEqual", self("Gather", entries, further), x)
            index = self("Where", reached, further, index)
        return index

    def between(self, low: str, high: str, share: str) -> str:
        return self("Add", low, self("Mul", share, self("Sub", high, low)))

    def share(self, x: str, low: str, high: str) -> str:
        """How far x lies from `low` to `high`, or 0 where these are the same."""
        span = self("Sub", high, low)
        return self("Where", self("Equal", high, low), 0.0, self("Div", self("Sub", x, low), span))
