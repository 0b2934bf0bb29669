"""Evaluate a syntax tree on a table of events."""

import operator
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

import numpy as np

from mvakit.errors import Error
from mvakit.expressions import lists, rvec
from mvakit.expressions.arithmetic import FUNCTIONS, NEGATIVE, OPERATORS, integer_operation
from mvakit.expressions.dialects import Dialect
from mvakit.expressions.flat import event_indices, local_indices
from mvakit.expressions.marks import without_marks
from mvakit.expressions.masks import MaskOrIndices, Role, looks_like_flags, role_of
from mvakit.expressions.nodes import Call, Name, Node, Number, OperatorChain, Text, is_negated
from mvakit.expressions.table import Table, UnparsedText
from mvakit.expressions.values import (
    MISSING,
    PAST_END,
    VALID,
    Value,
    align_lists,
    as_int64_if_possible,
    broadcast,
    from_column,
    of_one_kind,
    select,
)

_REDUCTIONS = {"Sum$": 1, "Min$": 1, "Max$": 1, "Length$": 1, "MinIf$": 2, "MaxIf$": 2}
_NAN_TESTS = {"isnan": 1, "TMath::IsNaN": 1, "isfinite": 1, "TMath::Finite": 1}
_COUNTERS = {"Entry$": 0, "LocalEntry$": 0, "Iteration$": 0}
ARITY = {name: f.arity for name, f in FUNCTIONS.items()}
ARITY |= _REDUCTIONS | _NAN_TESTS | _COUNTERS | {"Alt$": 2}
ARITIES: dict[str, tuple[int, ...]] = {name: (arity,) for name, arity in ARITY.items()}
ARITIES |= {name: function.arities for name, function in rvec.LIST_FUNCTIONS.items()}

_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Evaluator:
    """Evaluates the nodes of one expression, and caches its columns and reductions."""

    def __init__(
        self, table: Table, dialect: Dialect, roles: Mapping[str, Role], is_settled: bool
    ) -> None:
        """`roles` and `is_settled` are those of an `Expression`."""
        self._table = table
        self._dialect = dialect
        self._guards = dialect.has_root_guards
        self._lasting = PAST_END if dialect.follows_draw else VALID  # what no condition clears
        self._roles = roles
        self._is_settled = is_settled
        self._columns: dict[Name, Value] = {}
        self._reductions: dict[int, Value] = {}
        self._iteration: Value | None = None
        self._iteration_used = False
        # The conditions before the present node, each with the truth value that makes it needless.
        self._conditions: list[tuple[Value, bool]] = []

    def value(self, node: Node) -> Value:
        match node:
            case Number(float(number)):
                return Value(np.array(number))
            case Number(integer):
                return Value(as_int64_if_possible(np.array(int(integer), object)))
            case Text(text):
                return Value(np.array(text, object), text=True)
            case Name():
                if node not in self._columns:
                    self._columns[node] = self._column(node)
                return self._columns[node]
            case OperatorChain(symbols, operands):
                result = self.value(operands[0])
                for symbol, operand in zip(symbols, operands[1:], strict=True):
                    if symbol in ("&&", "||"):
                        right = self._unless(result, symbol == "||", operand)
                    else:
                        right = self.value(operand)
                    result = self._elementwise(symbol, [result, right])
                return result
        return self._call(node)

    def _column(self, node: Name) -> Value:
        if not node.marks:
            return from_column(self._table.column(node.name))
        if (computed := self._table.unmarked(node.name, node.marks)) is not None:
            return from_column(computed)
        return without_marks(self.value(Name(node.name)), node.marks)

    def _unless(self, condition: Value, truth: bool, node: Node) -> Value:
        """The value of a node that is not needed in the events where the condition has `truth`."""
        self._conditions.append((condition, truth))
        value = self.value(node)
        self._conditions.pop()
        return value

    def _check_lengths(self, what: str, values: list[Value]) -> None:
        """Refuse lists of different lengths, except in events that a condition has ruled out."""
        for first, second in pairwise(v.list_lengths[0] for v in values if v.list_lengths):
            if not (differs := first != second).any():
                continue
            for condition, truth in () if self._dialect.follows_draw else self._conditions:
                if not condition.list_lengths:
                    condition = self.number(condition)
                    differs &= condition.missing() | ((condition.data != 0) != truth)
            if differs.any():
                row = int(differs.argmax())
                raise Error(
                    f"{what} must have the same length, but have {first[row]} and {second[row]} "
                    f"elements at {self._table.place(row)}. Apply the same mask to each, or take "
                    "as many elements of each, as in x[:2]."
                )

    def _aligned(self, values: list[Value]) -> list[Value]:
        if not self._dialect.follows_draw:
            self._check_lengths("Lists that are combined", values)
        return align_lists(values)

    def number(self, value: Value) -> Value:
        """Convert a value to numbers. Text is accepted only if it spells a number or a date."""
        if not value.text:
            return value
        full = broadcast(value, len(self._table))
        numbers: list[Any] = [0] * len(full.data)
        for index in np.flatnonzero(full.state == 0):
            if (number := _parse_number(full.data[index])) is None:
                row = int(event_indices(value.list_lengths)[index] if value.list_lengths else index)
                raise _not_a_number_error(
                    full.data[index], self._table.place(row) if value.data.ndim else ""
                )
            numbers[index] = number
        exact = all(isinstance(number, int) for number in numbers)
        data = (
            as_int64_if_possible(np.array(numbers, object))
            if exact
            else np.array(numbers, np.float64)
        )
        return Value(data, value.state, value.list_lengths)

    def _call(self, node: Call) -> Value:
        name = node.function
        if name in _REDUCTIONS:
            if id(node) not in self._reductions:
                self._reductions[id(node)] = self._reduction(node)
            return self._reductions[id(node)]
        if name in _COUNTERS:
            return self._counter(name)
        if name == "?:":
            test = self.value(node.operands[0])
            branches = zip((False, True), node.operands[1:], strict=True)
            values = [test, *(self._unless(test, truth, branch) for truth, branch in branches)]
        else:
            values = [self.value(operand) for operand in node.operands]
        if any(value.list_lengths for value in values):
            values = list(map(_keep_boolean, node.operands, values))
        if function := rvec.LIST_FUNCTIONS.get(name):
            if function.in_step:
                self._check_lengths(f"The lists given to {name}", values)
            return function.apply(name, [self.number(v) for v in values], len(self._table))
        if name == "[]":
            return self._indexed(values[0], self.number(values[1]), node.operands[1])
        if name == "[:]":
            bounds = [self.number(value) for value in values[1:3]]
            from_end = [is_negated(bound) for bound in node.operands[1:3]]
            return lists.sliced(values[0], bounds, from_end, int(values[3].data), len(self._table))
        if name == "@":
            return Value(values[0].list_lengths[0] if values[0].list_lengths else np.array(1))
        return self._elementwise(name, values)

    def _indexed(self, indexed: Value, index: Value, written: Node) -> Value:
        is_mask = self._dialect.has_masks and index.data.dtype == bool
        if index.list_lengths and not is_mask and not self._dialect.follows_draw:
            role = role_of(written, self._roles)
            is_mask = role == "mask"
            if role is None and not self._is_settled and looks_like_flags(index, indexed):
                raise MaskOrIndices.of(written)
        if not (is_mask and index.list_lengths):
            return lists.element(indexed, index, len(self._table))
        self._check_lengths("A list and its mask", [indexed, index])
        return rvec.masked(indexed, index, len(self._table))

    def _counter(self, name: str) -> Value:
        if name != "Iteration$":
            return Value(self._table.entries)
        if self._iteration is None:
            raise Error("Iteration$ has a meaning only inside a reduction such as Sum$ or Max$.")
        self._iteration_used = True
        return self._iteration

    def _reduction(self, node: Call) -> Value:
        outer = self._iteration, self._iteration_used
        self._iteration, self._iteration_used = Value(np.array(0)), False
        value = self._elements(node)
        if self._iteration_used and value.list_lengths:
            # The first pass found which list Iteration$ runs over. Now it can get its values.
            counts = np.bincount(event_indices(value.list_lengths), minlength=len(self._table))
            self._iteration = Value(local_indices(counts), list_lengths=value.list_lengths)
            value = self._elements(node)
        self._iteration, self._iteration_used = outer
        return lists.reduce_lists(node.function.replace("If", ""), value, len(self._table))

    def _elements(self, node: Call) -> Value:
        """The list elements that a reduction such as Sum$ runs over."""
        values = [self.value(operand) for operand in node.operands]
        if node.function == "Length$":
            return values[0]
        values = self._aligned([self.number(value) for value in values])
        return lists.mask_elements(*values) if len(values) == 2 else values[0]

    def _elementwise(self, name: str, values: list[Value]) -> Value:
        values = self._aligned(values)
        literal = any(value.text and not value.data.ndim for value in values)
        if name in ("==", "!=") and (literal or all(value.text for value in values)):
            result = self._compare_text(name, *values)
        elif name == "?:" and values[1].text and values[2].text:
            result = replace(self._choice(self.number(values[0]), *values[1:]), text=True)
        else:
            result = self._on_numbers(name, [self.number(value) for value in values])
        if not values:
            return result
        padded = self._dialect.follows_draw and any(v.padded for v in (result, *values))
        data, state = np.asarray(result.data), np.asarray(result.state)
        if name in ("&", "|", "*") and values[0].list_lengths:
            # Masks are also combined in these ways, and must stay masks.
            data = data.astype(bool) if all(v.data.dtype == bool for v in values) else data
        return Value(data, state, values[0].list_lengths, result.text, padded)

    def _on_numbers(self, name: str, values: list[Value]) -> Value:
        match name, values:
            case "-", [_]:
                return NEGATIVE.apply(values, self._guards)
            case "!", [a]:
                return Value(a.data == 0, self._state_with_nans(a))
            case "&&" | "||", [a, b]:
                return self._logic(name == "||", a, b)
            case "%" | "&" | "|" | "<<" | ">>", [a, b]:
                return integer_operation(name, a, b, self._guards)
            case "?:", _:
                return self._choice(*values)
            case "Alt$", [a, b]:
                return lists.alternative(a, b, self._guards)
            case _, [a, b] if name in _COMPARISONS:
                return Value(
                    _COMPARISONS[name](*of_one_kind(a.data, b.data)),
                    self._state_with_nans(a) | self._state_with_nans(b),
                )
            case _, [a] if name in _NAN_TESTS:
                test = np.isnan if "nan" in name.lower() else np.isfinite
                return Value(test(a.floats()), a.state & PAST_END)
        return (OPERATORS.get(name) or FUNCTIONS[name]).apply(values, self._guards)

    def _state_with_nans(self, value: Value) -> np.ndarray:
        """The state with NaN flagged as missing, since a boolean result cannot hold a NaN.

        With `root_guards` nothing is flagged, because ROOT compares NaN like any other number.
        """
        if self._guards or value.data.dtype.kind != "f":
            return value.state
        nans = np.isnan(value.data)
        return value.state | nans * MISSING if nans.any() else value.state

    def _logic(self, is_or: bool, a: Value, b: Value) -> Value:
        """`a || b` or `a && b`. One side may be missing if the other decides the result."""
        x, y, state_x, state_y = (
            a.data != 0,
            b.data != 0,
            self._state_with_nans(a),
            self._state_with_nans(b),
        )
        state = state_x | state_y
        if state.any():
            decided = ((x == is_or) & (state_x == 0)) | ((y == is_or) & (state_y == 0))
            state = np.where(decided, state & self._lasting, state)
        return Value(x | y if is_or else x & y, state)

    def _choice(self, condition: Value, a: Value, b: Value) -> Value:
        """`condition ? a : b`."""
        taken, condition_state = condition.data != 0, self._state_with_nans(condition)
        state = np.where(condition_state == 0, np.where(taken, a.state, b.state), condition_state)
        return Value(select(taken, a.data, b.data), state | (a.state | b.state) & self._lasting)

    def _compare_text(self, symbol: str, a: Value, b: Value) -> Value:
        for side, other in ((a, b), (b, a)):
            if not side.text and not side.missing().all():
                raise Error(f"It compares numbers with the text {str(other.data)[:60]!r}.")
        equal = np.asarray(a.data.astype(object) == b.data.astype(object), bool)
        blank = any(not side.data.ndim and side.data == "" for side in (a, b))
        state = self._state_with_nans(a) | self._state_with_nans(b)
        if blank:  # x == "" asks whether x is missing
            equal, state = state != 0, VALID
        return Value(equal if symbol == "==" else ~equal, state)


def _keep_boolean(node: Node, value: Value) -> Value:
    """`true` and `false` as booleans, so that `Where(central, tight, false)` is a mask."""
    is_boolean = isinstance(node, Number) and isinstance(node.value, bool)
    return Value(value.data.astype(bool)) if is_boolean else value


def _not_a_number_error(item: Any, place: str) -> Error:
    remedy = 'Text can be compared, as in kind == "g", or listed under `categorical`.'
    if isinstance(item, UnparsedText):
        remedy = "Correct it, or set missing, decimal or thousands in `layout` (--layout)."
    if re.match(r"\s*\d+[-./ ]\w+[-./ ]\d+", str(item)):
        remedy += (
            " A date counts as a number only if it is written as 2024-01-31 or 2024-01-31 23:59."
        )
    where = f" at {place}" if place else ""
    return Error(f"A number is needed, but{where} there is {str(item)[:60]!r}. {remedy}")


def _parse_number(item: Any) -> int | float | None:
    if not isinstance(item, str):
        item = str(int(item) if isinstance(item, bool) else item)
    if isinstance(item, UnparsedText) or "_" in item or len(item) > 70:
        return None
    for kind in (int, float, _unix_time):
        try:
            return kind(item)
        except ValueError:
            continue
    return None


def _unix_time(text: str) -> float:
    moment = datetime.fromisoformat(text.strip().replace("/", "-"))
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
