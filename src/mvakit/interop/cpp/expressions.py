"""Expressions as C++ statements, which call the functions of expressions.hpp."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from mvakit.expressions import Expression
from mvakit.expressions.arithmetic import C_NAMES, FUNCTIONS
from mvakit.expressions.marks import as_stored
from mvakit.expressions.masks import role_of
from mvakit.expressions.nodes import Call, Name, Node, Number, OperatorChain, Text, is_negated
from mvakit.expressions.rvec import LIST_FUNCTIONS
from mvakit.interop.cpp.source import CppSource, number, text_literal

ENTRY = "Entry$"  # the name under which the entry number is asked for, as if it were a column


class _Arithmetic(NamedTuple):
    """C++ for a function of `a` and `b`. The fields are those of `arithmetic.Function`."""

    on_floats: str
    on_integers: str = ""
    root_variant: str = ""
    if_integers: str = ""  # a further condition for `on_integers`


def _zero_outside(function: str, outside: str) -> _Arithmetic:
    return _Arithmetic(f"std::{function}(a)", root_variant=f"{outside} ? 0 : std::{function}(a)")


_AS_IN_C = "log2 sin cos tan atan sinh cosh tanh asinh erf erfc tgamma lgamma cbrt log1p expm1"
_ROUNDING = {"int": "trunc", "TMath::Nint": "nearbyint"} | {
    n: n for n in ("floor", "ceil", "round")
}
_ARITHMETIC = {
    **{sign: _Arithmetic(f"a {sign} b", f"a {sign} b") for sign in "+-*"},
    **{name: _Arithmetic(f"std::{name}(a)") for name in _AS_IN_C.split()},
    **{name: _Arithmetic(f"std::{name}(a, b)") for name in ("atan2", "hypot", "copysign", "fmod")},
    **{name: _Arithmetic(f"std::{c_name}(a)", "a") for name, c_name in _ROUNDING.items()},
    **{name: _zero_outside(name, "std::fabs(a) > 1") for name in ("asin", "acos", "atanh")},
    **{name: _zero_outside(name, "!(a > 0)") for name in ("log", "log10")},
    "acosh": _zero_outside("acosh", "a < 1"),
    "/": _Arithmetic("a / b", root_variant="b == 0 ? 0 : a / b"),
    "negative": _Arithmetic("-a", "-a"),
    "pow": _Arithmetic("std::pow(a, b)", "whole_power(a, b)", if_integers="b >= 0 && b <= 64"),
    "abs": _Arithmetic("std::fabs(a)", "a < 0 ? -a : a"),
    "min": _Arithmetic("smaller(a, b)", "a < b ? a : b"),
    "max": _Arithmetic("larger(a, b)", "a > b ? a : b"),
    "sq": _Arithmetic("a * a", "a * a"),
    "sqrt": _Arithmetic("std::sqrt(a)", root_variant="std::sqrt(std::fabs(a))"),
    "exp": _Arithmetic("std::exp(a)", root_variant="a < -700 ? 0 : std::exp(smaller(a, 700))"),
    "sign": _Arithmetic("a < 0 ? -1 : a >= 0 ? 1 : a"),
    "TVector2::Phi_mpi_pi": _Arithmetic("wrapped_phi(a)"),
}
_HIDE_NAN = ("pow", "hypot", "copysign")
_REDUCTIONS = {"Sum$": "sum", "Min$": "min", "Max$": "max", "MinIf$": "min", "MaxIf$": "max"}
_NAN_TESTS = {"isnan": "isnan", "TMath::IsNaN": "isnan"}
_NAN_TESTS |= {"isfinite": "isfinite", "TMath::Finite": "isfinite"}


@dataclass(frozen=True)
class _Scope:
    """What the nodes of one expression are written with."""

    expression: Expression
    reductions: dict[int, str]  # the variable of each reduction, by the id of its node
    iteration: str = ""  # the variable that holds Iteration$
    unless: tuple[str, ...] = ()  # C++ for each condition that makes this part needless

    def guarded_by(self, condition: str, truth: bool) -> "_Scope":
        if self.expression.dialect.follows_draw:
            return self
        return replace(self, unless=(*self.unless, f"rules_out({condition}, {_boolean(truth)})"))

    @property
    def lasting(self) -> str:
        """The flags that no condition clears."""
        return "past_end" if self.expression.dialect.follows_draw else "0"

    @property
    def guards(self) -> str:
        return _boolean(self.expression.dialect.has_root_guards)


class ExpressionWriter:
    """Writes the statements of one C++ function. Equal parts of expressions are computed once.

    `column` gives the C++ for the `Value` of a column that no definition has replaced.
    """

    def __init__(self, source: CppSource, column: Callable[[str], str]) -> None:
        self.statements: list[str] = []
        self._source = source
        self._column = column
        self._defined: dict[Name, str] = {}
        self._checks: set[str] = set()
        self._constants: set[str] = set()
        self._variables: dict[str, str] = {}

    def define(self, name: str, expression: Expression) -> None:
        """Name a column, both with the file's numbers and as features see it."""
        forms = {Name(name, expression.marks): expression.as_feature, Name(name): expression}
        self._defined |= {
            key: self.variable(f"as_column({self.value(form)})") for key, form in forms.items()
        }

    def value(self, expression: Expression) -> str:
        """Add the statements that evaluate an expression, and return the variable that holds it."""
        return self._node(expression.tree, _Scope(expression, {}))

    def variable(self, code: str) -> str:
        if code not in self._variables:
            self._variables[code] = f"v{len(self._variables)}"
            self.statements.append(
                f"[[maybe_unused]] const Value& {self._variables[code]} = {code};"
            )
        return self._variables[code]

    def _node(self, node: Node, scope: _Scope) -> str:
        match node:
            case Number(value):
                self._constants.add(constant := self.variable(_constant(value)))
                return constant
            case Text(text):
                return self.variable(f"Value(Kind::text, text_item({text_literal(text)}))")
            case Name() if node in self._defined:
                return self._defined[node]
            case Name(name, ()):
                return self.variable(self._column(name))
            case Name(name, marks):
                listed = ", ".join(map(number, as_stored(marks)))
                return self.variable(
                    f"without_marks({self._node(Name(name), scope)}, {{{listed}}})"
                )
            case OperatorChain(symbols, operands):
                result = self._node(operands[0], scope)
                for symbol, operand in zip(symbols, operands[1:], strict=True):
                    is_logic = symbol in ("&&", "||")
                    inner = scope.guarded_by(result, symbol == "||") if is_logic else scope
                    pair = [result, self._node(operand, inner)]
                    self._combine(pair, scope)
                    result = self.variable(self._operator(symbol, pair, operands, scope))
                return result
            case Call("Iteration$"):
                misplaced = '(fail("Iteration$ has a meaning only inside a reduction"), Value())'
                return scope.iteration or self.variable(misplaced)
            case Call("Entry$" | "LocalEntry$"):
                return self.variable(self._column(ENTRY))
            case Call(name) if name in _REDUCTIONS or name == "Length$":
                if id(node) not in scope.reductions:
                    scope.reductions[id(node)] = self.variable(self._reduction(node, scope))
                return scope.reductions[id(node)]
        if node.function == "?:":
            test = self._node(node.operands[0], scope)
            branches = zip(node.operands[1:], (False, True), strict=True)
            values = [
                test,
                *(self._node(b, scope.guarded_by(test, truth)) for b, truth in branches),
            ]
        else:
            values = [self._node(operand, scope) for operand in node.operands]
        if node.function in ("[]", "[:]"):
            return self.variable(self._brackets(node, values, scope))
        return self.variable(self._call(node.function, values, scope))

    def _check_lengths(
        self, what: str, values: list[str], scope: _Scope, only_if: str = ""
    ) -> None:
        tests = [*filter(None, [only_if]), *(f"!{condition}" for condition in scope.unless)]
        check = f'need_one_length("{what}", {{{", ".join(f"&{value}" for value in values)}}});'
        statement = f"if ({' && '.join(tests)}) {check}" if tests else check
        if len(set(values)) > 1 and statement not in self._checks:
            self._checks.add(statement)
            self.statements.append(statement)

    def _combine(self, values: list[str], scope: _Scope) -> None:
        """Check operands that are about to be combined element by element."""
        if not scope.expression.dialect.follows_draw:
            varying = [value for value in values if value not in self._constants]
            self._check_lengths("lists that are combined", varying, scope)

    def _brackets(self, node: Call, values: list[str], scope: _Scope) -> str:
        dialect = scope.expression.dialect
        if node.function == "[:]":
            whole, start, stop, step = values
            back = [_boolean(is_negated(bound)) for bound in node.operands[1:3]]
            return f"sliced({whole}, {start}, {back[0]}, {stop}, {back[1]}, {step}.one.whole)"
        if not dialect.has_masks or values[1] in self._constants:
            return f"element({', '.join(values)})"
        role = None if dialect.follows_draw else role_of(node.operands[1], scope.expression.roles)
        index = f"{values[1]}, {_boolean(role == 'mask')}"
        self._check_lengths("a list and its mask", values, scope, f"is_mask({index})")
        return f"element_or_mask({values[0]}, {index})"

    def _reduction(self, node: Call, scope: _Scope) -> str:
        def elements(iteration: str) -> str:
            inner = replace(scope, iteration=self.variable(iteration)) if iteration else scope
            values = [self._node(operand, inner) for operand in node.operands]
            self._combine(values, scope)
            return self.variable(f"passing({', '.join(values)})") if values[1:] else values[0]

        # As in the evaluator, a first pass finds the list that Iteration$ runs over.
        if any(map(_uses_iteration, node.operands)):
            items = elements(f"iteration_over({elements(_constant(0))})")
        else:
            items = elements("")
        if node.function == "Length$":
            return f"length_of({items})"
        return f"reduced(Reduction::{_REDUCTIONS[node.function]}, {items})"

    def _operator(self, symbol: str, pair: list[str], nodes: Iterable[Node], scope: _Scope) -> str:
        both = ", ".join(pair)
        kind = f"bitwise_kind({both})" if symbol in ("&", "|", "*") else "Kind::number"
        match symbol:
            case "==" | "!=":
                texts = [node.value for node in nodes if isinstance(node, Text)]
                against = "blank" if "" in texts else "written_text" if texts else "value"
                equal = _boolean(symbol == "==")
                return f"equality<{scope.guards}, {equal}>({both}, Against::{against})"
            case "<" | "<=" | ">" | ">=":
                test = f"x.exact && y.exact ? x.whole {symbol} y.whole : x.real {symbol} y.real"
                state = f"state_of<{scope.guards}>(x) | state_of<{scope.guards}>(y)"
                return self._test(test, state, pair)
            case "&&" | "||":
                logic = f"logic<{scope.guards}, {scope.lasting}, {_boolean(symbol == '||')}>"
                return f"each(Kind::boolean, {logic}, {both})"
            case "%" | "&" | "|" | "<<" | ">>":
                return f"each({kind}, on_bits<'{symbol[0]}'>, {both})"
        return f"each({kind}, {self._arithmetic(symbol, 2, scope)}, {both})"

    def _call(self, name: str, operands: list[str], scope: _Scope) -> str:
        listed = ", ".join(operands)
        if name not in LIST_FUNCTIONS:
            self._combine(operands, scope)
        elif LIST_FUNCTIONS[name].in_step:
            self._check_lengths(f"the lists given to {name}", operands, scope)
        match name:
            case "@":
                return f"Value({listed}.size())"
            case "?:":
                return f"choice<{scope.guards}, {scope.lasting}>({listed})"
            case "Alt$":
                pads = _boolean(scope.expression.dialect.follows_draw)
                return f"alternative<{scope.guards}, {pads}>({listed})"
            case "!":
                return self._test("x.real == 0", f"state_of<{scope.guards}>(x)", operands)
        if name in _NAN_TESTS:
            return self._test(
                f"std::{_NAN_TESTS[name]}(x.or_nan())", "x.state & past_end", operands
            )
        if name in LIST_FUNCTIONS:
            n_lists = LIST_FUNCTIONS[name].n_lists
            checked = (
                f'rvec_operand({operand}, {_boolean(k < n_lists)}, "{name}")'
                for k, operand in enumerate(operands)
            )
            return f"rvec_{name}({', '.join(checked)})"
        if not operands:
            return _constant(FUNCTIONS[name].on_floats())
        function = self._arithmetic("negative" if name == "-" else name, len(operands), scope)
        return f"each(Kind::number, {function}, {listed})"

    def _test(self, condition: str, state: str, operands: list[str]) -> str:
        statement = f"return whole_item({condition}).flagged({state});"
        function = self._item_function([statement], len(operands))
        return f"each(Kind::boolean, {function}, {', '.join(operands)})"

    def _arithmetic(self, name: str, arity: int, scope: _Scope) -> str:
        """Define an operator or a mathematical function for single items, and return its name."""
        c_name = C_NAMES.get(name, name)
        form, items = _ARITHMETIC[c_name], list("xy"[:arity])
        guarded = scope.expression.dialect.has_root_guards and not name.startswith("TMath::")

        def operands(c_type: str, field: str) -> str:
            return f"const {c_type} {', '.join(map(f'{{}} = {{}}.{field}'.format, 'ab', items))};"

        result = form.root_variant if guarded and form.root_variant else form.on_floats
        statements = [operands("double", "real"), f"const double result = {result};"]
        if form.on_integers:
            tests = [*(f"{x}.exact" for x in items), "std::fabs(result) < whole_limit"]
            exact = form.on_integers.translate({ord("a"): "x.whole", ord("b"): "y.whole"})
            statements += [
                f"if ({' && '.join(filter(None, [*tests, form.if_integers]))})",
                f"  return whole_item({exact}).flagged({' | '.join(f'{x}.state' for x in items)});",
            ]
        value = f"calculated<{scope.guards}>(result, {', '.join(items)})"
        if c_name in _HIDE_NAN:
            value += f".flagged(state_of<{scope.guards}>(x) | state_of<{scope.guards}>(y))"
        return self._item_function([*statements, f"return {value};"], arity)

    def _item_function(self, statements: list[str], arity: int) -> str:
        parameters = ", ".join(f"const Item& {name}" for name in "xy"[:arity])
        return self._source.shared_function("operation", statements, f"Item {{}}({parameters})")


def _uses_iteration(node: Node) -> bool:
    """Whether Iteration$ occurs here, and not only inside a reduction of its own."""
    if isinstance(node, Call) and node.function.endswith("$") and node.function != "Alt$":
        return node.function == "Iteration$"
    return isinstance(node, Call | OperatorChain) and any(map(_uses_iteration, node.operands))


def _boolean(value: bool) -> str:
    return "true" if value else "false"


def _constant(value: float) -> str:
    if isinstance(value, bool):
        return f"Value(Kind::written_boolean, whole_item({value:d}))"
    if isinstance(value, int) and value < 2**64:
        return f"Value({value}ull)"
    return f"Value({number(float(value))})"
