"""Numbers that stand for a missing value, such as -999.

A feature reads them as missing, except within a comparison, a condition or an index. Those see the
file's number, so that `eta == -999` can be asked.
"""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mvakit.arrays import Array, Bool
from mvakit.expressions.nodes import Call, Name, Node, Number, OperatorChain, written_number
from mvakit.expressions.values import MISSING, Value

Marks = tuple[float, ...]

_SMALLEST_UNAMBIGUOUS = 99
_TESTS = {"==", "!=", "<", "<=", ">", ">=", "&&", "||", "!", "Any", "All", "@", "Length$"}
_TESTS |= {"isnan", "isfinite", "TMath::IsNaN", "TMath::Finite"}
# The operands that choose among values, and those whose values are passed on as they are.
_CHOOSING = {"?:": (0,), "Where": (0,), "MinIf$": (1,), "MaxIf$": (1,), "[:]": (1, 2, 3)}
_CHOOSING |= {"[]": (1,), "Take": (1,), "Smooth": (1,)}
_PASSED_ON = {
    "?:": (1, 2),
    "Where": (1, 2),
    "Alt$": (0, 1),
    "Take": (0, 2),
    "[]": (0,),
    "[:]": (0,),
}


def unambiguous(marks: Marks) -> Marks:
    """A small mark, such as -1 or 0, can also be a real weight, label or default."""
    return tuple(mark for mark in marks if abs(mark) >= _SMALLEST_UNAMBIGUOUS)


def as_stored(marks: Marks) -> Marks:
    """The marks, and what they become in a column of single precision."""
    with np.errstate(over="ignore"):
        rounded = [float(np.float32(mark)) for mark in marks]
    return tuple(dict.fromkeys(m for m in [*map(float, marks), *rounded] if not math.isnan(m)))


def is_mark(data: Array, marks: Marks) -> Bool:
    found = np.zeros(data.shape, bool)
    if data.dtype.kind in "OUT":
        numbers = {item: _spelled(item) for item in set(data.ravel().tolist())}
        data = np.array([numbers[item] for item in data.ravel().tolist()]).reshape(data.shape)
    for mark in as_stored(marks) if data.dtype != bool else ():
        found |= data == np.float64(mark)
    return found


def without_marks(value: Value, marks: Marks) -> Value:
    marked = is_mark(value.data, marks)
    return replace(value, state=value.state | marked * MISSING) if marked.any() else value


def reading_marks(tree: Node, marks: Marks) -> Node:
    """The tree in which the marks are missing wherever they would enter the result.

    So is a mark that is written as the result or as a default, as in `Alt$(x[2], -999)`.
    """

    def rewritten(node: Node, written: Marks) -> Node:
        """A number that is written at this place counts if it is among `written`."""
        if written_number(node) in written:
            return Number(math.nan)
        if isinstance(node, Name):
            return Name(node.name, marks)
        if not isinstance(node, Call | OperatorChain):
            return node
        name = node.function if isinstance(node, Call) else node.operators[0]
        if name in _TESTS:
            return node
        operands = list(node.operands)
        for k, operand in enumerate(operands):
            if k in _PASSED_ON.get(name, ()):
                operands[k] = rewritten(operand, written or unambiguous(marks))
            elif k not in _CHOOSING.get(name, ()):
                operands[k] = rewritten(operand, ())
        return replace(node, operands=tuple(operands))

    return rewritten(tree, marks)


def _spelled(item: object) -> float:
    with suppress(ValueError):
        return float(str(item))
    return math.nan
