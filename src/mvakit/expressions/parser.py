"""Parse the text of an expression into a syntax tree."""

import math
import re
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np
from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from mvakit import limits
from mvakit.errors import Error, suggest
from mvakit.expressions.evaluator import ARITIES
from mvakit.expressions.nodes import Call, Name, Node, Number, OperatorChain, Text, walk

_CONSTANTS = {"pi": math.pi, "true": True, "false": False, "kTRUE": True, "kFALSE": False}
_END = 2**31  # past the end of any list

_HINTS = {
    r"(?<![=!<>])=(?!=)": "Equality is written ==.",
    r"\b(and|or|not)\b": "Write && for and, || for or, and ! for not.",
    r"<<|>>": "Put a shift in parentheses, as in (flags >> 2) > 0.",
    r"~": "Negation is written !.",
    r"\[\s*\]\s*\[": "An index cannot follow [].",
    r"": "A column whose name holds spaces or signs goes in backticks, as in `E (GeV)`.",
}


def parse_tree(text: str) -> Node:
    try:
        tree: Any = _parser().parse(text)
    except UnexpectedInput as error:
        raise Error(_syntax_message(text, error)) from None
    limits.EXPRESSION_DEPTH.check(max(depth for _, depth in walk(tree)), "It")
    return tree


def _syntax_message(text: str, error: UnexpectedInput) -> str:
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return "It ends too soon. Look for an open bracket or an absent operand."
    position = error.pos_in_stream or 0
    hint = next(hint for pattern, hint in _HINTS.items() if re.search(pattern, text))
    return f"{text[position : position + 12]!r} is not expected at character {position + 1}. {hint}"


@cache
def _parser() -> Lark:
    return Lark.open("grammar.lark", rel_to=__file__, parser="lalr", transformer=_TreeBuilder())


@v_args(inline=True)
class _TreeBuilder(Transformer[Token, Node]):
    """Builds the nodes. Lark calls the method that has the name of a rule in grammar.lark."""

    def chain(self, *parts: Any) -> Node:
        return OperatorChain(
            tuple(str(symbol).replace("**", "^") for symbol in parts[1::2]), parts[::2]
        )

    def comparison(self, *parts: Any) -> Node:
        if len(parts) > 3:
            raise Error("Comparisons cannot be chained. For 1 < x < 2, write 1 < x && x < 2.")
        return self.chain(*parts)

    def prefix(self, symbol: Token, operand: Node) -> Node:
        return operand if symbol == "+" else Call(str(symbol), (operand,))

    def choice(self, *operands: Node) -> Node:
        return Call("?:", operands)

    def index(self, *operands: Node) -> Node:
        return Call("[]", operands)

    def slice(self, sliced: Node, start: Node | None, stop: Node | None, step: Node | None) -> Node:
        if step is not None and not _is_count(step):
            raise Error(
                "The step of a slice must be a whole number from 1 up. Reverse turns a list."
            )
        return Call("[:]", (sliced, start or Number(0), stop or Number(_END), step or Number(1)))

    def number(self, token: Token) -> Node:
        if token[:2].lower() == "0x":
            if len(token) > 18:
                raise Error(f"{token[:20]} has more than 64 bits.")
            return Number(int(token, 16))
        if token[-1] in "fF":
            with np.errstate(over="ignore"):
                return Number(float(np.float32(token[:-1])))
        value = float(token)
        # Whole numbers stay exact however they are spelled, for ids such as run*1e10 + event.
        if 1 <= value <= 2**64 and (exact := Decimal(token)) == int(exact):
            return Number(int(exact))
        return Number(value or 0)

    def text(self, token: Token) -> Node:
        return Text(token[1:-1])

    def name(self, token: Token) -> Node:
        if token in _CONSTANTS:
            return Number(_CONSTANTS[token])
        return self.call(token) if token.endswith("$") else Name(str(token))

    def quoted(self, token: Token) -> Node:
        return Name(token[1:-1].replace("``", "`"))

    def size(self, token: Token) -> Node:
        return Call("@", (Name(token[1:].removesuffix(".size()")),))

    def length(self, operand: Node, _: Token) -> Node:
        return Call("@", (operand,))

    def call(self, token: Token, *operands: Node) -> Node:
        name = re.sub(r"^(std|(ROOT::)?VecOps)::", "", token)
        if name.endswith(".size") and not operands:
            return Call("@", (Name(name.removesuffix(".size")),))
        if name not in ARITIES:
            advice = suggest(name, ARITIES)
            near = f"{advice} " if advice.startswith("Did") else ""
            raise Error(f"There is no function {name[:60]!r}. {near}{_HINTS['']}")
        if len(operands) not in ARITIES[name]:
            counts = " or ".join(map(str, ARITIES[name]))
            noun = "argument" if counts == "1" else "arguments"
            raise Error(f"{name} takes {counts} {noun}, not {len(operands)}.")
        if name == "Smooth" and not all(map(_is_count, operands[1:])):
            raise Error("The width in Smooth must be a whole number from 1 up, as in Smooth(x, 5).")
        return Call(name, operands)


def _is_count(node: Node) -> bool:
    return isinstance(node, Number) and isinstance(node.value, int) and 1 <= node.value < _END
