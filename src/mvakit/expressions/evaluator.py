"""Evaluate a tree of nodes on a table."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from mvakit.errors import Error
from mvakit.expressions import lists
from mvakit.expressions.arithmetic import FUNCTIONS, NEGATIVE, OPERATORS, on_integers
from mvakit.expressions.nodes import Call, Chain, Name, Node, Number, Text
from mvakit.expressions.table import Stray, Table
from mvakit.expressions.values import (
    FINE,
    MISSING,
    PAST_END,
    Value,
    aligned,
    either,
    load,
    narrowed,
    owners,
    positions,
    spread,
)

_REDUCTIONS = {"Sum$": 1, "Min$": 1, "Max$": 1, "Length$": 1, "MinIf$": 2, "MaxIf$": 2}
_NAN_TESTS = {"isnan": 1, "TMath::IsNaN": 1, "isfinite": 1, "TMath::Finite": 1}
_COUNTERS = {"Entry$": 0, "LocalEntry$": 0, "Iteration$": 0}
ARITY = {name: f.arity for name, f in FUNCTIONS.items()}
ARITY |= _REDUCTIONS | _NAN_TESTS | _COUNTERS | {"Alt$": 2}

_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Evaluator:
    def __init__(self, table: Table, guards: bool) -> None:
        self._table = table
        self._guards = guards
        self._columns: dict[str, Value] = {}
        self._reductions: dict[int, Value] = {}
        self._iteration: Value | None = None
        self._iterated = False

    def value(self, node: Node) -> Value:
        match node:
            case Number(float(number)):
                return Value(np.array(number))
            case Number(whole):
                return Value(narrowed(np.array(whole, object)))
            case Text(text):
                return Value(np.array(text, object), text=True)
            case Name(name):
                if name not in self._columns:
                    self._columns[name] = load(self._table.column(name))
                return self._columns[name]
            case Chain(signs, operands):
                result = self.value(operands[0])
                for sign, operand in zip(signs, operands[1:], strict=True):
                    result = self._elementwise(sign, [result, self.value(operand)])
                return result
        return self._call(node)

    def number(self, value: Value) -> Value:
        """A value that is needed as a number. Text serves only if it spells one."""
        if not value.text:
            return value
        whole = spread(value, len(self._table))
        numbers: list[Any] = [0] * len(whole.data)
        for at in np.flatnonzero(whole.state == 0):
            if (number := _spelled(whole.data[at])) is None:
                row = int(owners(value.levels)[at] if value.levels else at)
                raise _no_number(whole.data[at], self._table.place(row) if value.data.ndim else "")
            numbers[at] = number
        exact = all(isinstance(number, int) for number in numbers)
        data = narrowed(np.array(numbers, object)) if exact else np.array(numbers, np.float64)
        return Value(data, value.state, value.levels)

    def _call(self, node: Call) -> Value:
        name = node.function
        if name in _REDUCTIONS:
            if id(node) not in self._reductions:
                self._reductions[id(node)] = self._reduction(node)
            return self._reductions[id(node)]
        if name in _COUNTERS:
            return self._counter(name)
        values = [self.value(operand) for operand in node.operands]
        if name == "[]":
            return lists.element(values[0], self.number(values[1]), len(self._table))
        if name == "@":
            return Value(values[0].levels[0] if values[0].levels else np.array(1))
        return self._elementwise(name, values)

    def _counter(self, name: str) -> Value:
        if name != "Iteration$":
            return Value(self._table.entries)
        if self._iteration is None:
            raise Error("Iteration$ has a meaning only inside Sum$, Max$ and their kin.")
        self._iterated = True
        return self._iteration

    def _reduction(self, node: Call) -> Value:
        outer = self._iteration, self._iterated
        self._iteration, self._iterated = Value(np.array(0)), False
        value = self._elements(node)
        if self._iterated and value.levels:  # only now is it known what Iteration$ runs over
            counts = np.bincount(owners(value.levels), minlength=len(self._table))
            self._iteration = Value(positions(counts), levels=value.levels)
            value = self._elements(node)
        self._iteration, self._iterated = outer
        return lists.reduced(node.function.replace("If", ""), value, len(self._table))

    def _elements(self, node: Call) -> Value:
        values = [self.value(operand) for operand in node.operands]
        if node.function == "Length$":
            return values[0]
        values = aligned([self.number(value) for value in values])
        return lists.only_where(*values) if len(values) == 2 else values[0]

    def _elementwise(self, name: str, values: list[Value]) -> Value:
        values = aligned(values)
        literal = any(value.text and not value.data.ndim for value in values)
        if name in ("==", "!=") and (literal or all(value.text for value in values)):
            result = self._compare_text(name, *values)
        elif name == "?:" and values[1].text and values[2].text:
            result = replace(self._choice(self.number(values[0]), *values[1:]), text=True)
        else:
            result = self._on_numbers(name, [self.number(value) for value in values])
        if not values:
            return result
        padded = result.padded or any(value.padded for value in values)
        data, state = np.asarray(result.data), np.asarray(result.state)
        return Value(data, state, values[0].levels, result.text, padded)

    def _on_numbers(self, name: str, values: list[Value]) -> Value:
        match name, values:
            case "-", [_]:
                return NEGATIVE.apply(values, self._guards)
            case "!", [a]:
                return Value(a.data == 0, self._state(a))
            case "&&" | "||", [a, b]:
                return self._logic(name == "||", a, b)
            case "%" | "&" | "|" | "<<" | ">>", [a, b]:
                return on_integers(name, a, b, self._guards)
            case "?:", _:
                return self._choice(*values)
            case "Alt$", [a, b]:
                return lists.alternative(a, b, self._guards)
            case _, [a, b] if name in _COMPARISONS:
                return Value(_COMPARISONS[name](a.data, b.data), self._state(a) | self._state(b))
            case _, [a] if name in _NAN_TESTS:
                test = np.isnan if "nan" in name.lower() else np.isfinite
                return Value(test(a.floats()), a.state & PAST_END)
        return (OPERATORS.get(name) or FUNCTIONS[name]).apply(values, self._guards)

    def _state(self, value: Value) -> np.ndarray:
        """The state, with NaN marked before a truth value hides it. To ROOT, NaN is a number."""
        if self._guards or value.data.dtype.kind != "f":
            return value.state
        nans = np.isnan(value.data)
        return value.state | nans * MISSING if nans.any() else value.state

    def _logic(self, deciding: bool, a: Value, b: Value) -> Value:
        x, y, state_x, state_y = a.data != 0, b.data != 0, self._state(a), self._state(b)
        state = state_x | state_y
        if state.any():
            decided = ((x == deciding) & (state_x == 0)) | ((y == deciding) & (state_y == 0))
            state = np.where(decided, state & PAST_END, state)
        return Value(x | y if deciding else x & y, state)

    def _choice(self, condition: Value, a: Value, b: Value) -> Value:
        taken, doubt = condition.data != 0, self._state(condition)
        state = np.where(doubt == 0, np.where(taken, a.state, b.state), doubt)
        return Value(either(taken, a.data, b.data), state | (a.state | b.state) & PAST_END)

    def _compare_text(self, sign: str, a: Value, b: Value) -> Value:
        for side, other in ((a, b), (b, a)):
            if not side.text and not side.missing().all():
                raise Error(f"It compares numbers with the text {str(other.data)[:60]!r}.")
        equal = np.asarray(a.data.astype(object) == b.data.astype(object), bool)
        blank = any(not side.data.ndim and side.data == "" for side in (a, b))
        state = self._state(a) | self._state(b)
        if blank:  # x == "" asks whether x is missing
            equal, state = state != 0, FINE
        return Value(equal if sign == "==" else ~equal, state)


def _no_number(item: Any, place: str) -> Error:
    remedy = 'Text can be compared, as in kind == "g", or listed under `categorical`.'
    if isinstance(item, Stray):
        remedy = "Mend it, or set missing, decimal or thousands in `layout` (--layout)."
    where = f" at {place}" if place else ""
    return Error(f"A number is needed, but{where} there is {str(item)[:60]!r}. {remedy}")


def _spelled(item: Any) -> int | float | None:
    if not isinstance(item, str):
        item = str(int(item) if isinstance(item, bool) else item)
    if isinstance(item, Stray) or "_" in item or len(item) > 70:
        return None
    for kind in (int, float):
        try:
            return kind(item)
        except ValueError:
            continue
    return None
