"""Under `group`, a formula that chooses events is computed from the event's values of its columns.

So `x > 0` and `x <= 0` divide the events between them, and agree with the plot of x.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mvakit.arrays import Float64, Int64
from mvakit.expressions import Table, parse, substitute
from mvakit.expressions.arithmetic import FUNCTIONS
from mvakit.expressions.nodes import Call, Name, Node, Number, OperatorChain, Text
from mvakit.model.definitions import Definitions
from mvakit.model.grouping import leading_rows, mean_values
from mvakit.model.inputs import Inputs

_LOGIC = {"<", "<=", ">", ">=", "==", "!=", "&&", "||"}


@dataclass(frozen=True)
class EventFormula:
    text: str  # with the named conditions written out

    @classmethod
    def of(cls, text: str, definitions: Definitions) -> "EventFormula":
        conditions: dict[str, str] = {}
        for name, definition in definitions:
            written_out = substitute(definition, conditions)
            conditions.pop(name, None)
            if _is_condition(parse(written_out).tree) and name not in parse(written_out).columns:
                conditions[name] = written_out
        return cls(substitute(text, conditions))

    @cached_property
    def _parts(self) -> tuple[Node, list[Node]]:
        """The formula in the names "0", "1", ..., and what each of those stands for in a row."""
        operands: list[Node] = []

        def outline(node: Node) -> Node:
            if isinstance(node, Number):
                return node
            if isinstance(node, OperatorChain | Call) and _is_arithmetic(node):
                return replace(node, operands=tuple(map(outline, node.operands)))
            operands.append(node)
            return Name(str(len(operands) - 1))

        return outline(parse(self.text).tree), operands

    def operands(self, defined: Table, inputs: Inputs) -> Float64:
        """Rows by the numbers that the formula takes from each."""
        whole = inputs.parse(self.text)
        values = [replace(whole, tree=node).numbers(defined) for node in self._parts[1]]
        return np.array(values, np.float64).reshape(len(values), len(defined)).T

    def of_events(
        self, operands: Float64, event: Int64, weights: Float64, inputs: Inputs
    ) -> Float64:
        """An event has the weighted mean of a number, and a flag of the row that counts most."""
        leading, columns = leading_rows(event, weights), {}
        for number, values in enumerate(operands.T):
            known = np.where(np.isin(values, inputs.missing), np.nan, values)
            means = mean_values(event, weights, known, leading)
            is_flag = np.isin(known[~np.isnan(known)], [0, 1]).all()
            columns[str(number)] = np.where(is_flag | np.isnan(means), values[leading], means)
        events = Table(columns, np.arange(len(leading)), "The events")
        return replace(inputs.parse(self.text), tree=self._parts[0]).numbers(events).astype(float)


def _is_condition(node: Node) -> bool:
    if isinstance(node, OperatorChain):
        return node.operators[0] in _LOGIC
    return isinstance(node, Call) and node.function == "!"


def _is_arithmetic(node: OperatorChain | Call) -> bool:
    """Whether it computes from numbers that can be averaged, and not from lists, text or bits."""
    if any(isinstance(operand, Text) for operand in node.operands):
        return False
    if isinstance(node, OperatorChain):
        return not {"%", "&", "|", "<<", ">>"}.intersection(node.operators)
    return node.function in FUNCTIONS or node.function in ("-", "!", "?:")
